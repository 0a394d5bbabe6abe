//! Prints the library's name and the sum of 1 to the number of ranks.

use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let mut sum = 0;
    world.all_reduce_into(&(world.rank() + 1), &mut sum, SystemOperation::sum());
    if world.rank() == 0 {
        let library = mpi::environment::library_version().expect("the version is text");
        println!("{library:.5} sum {sum}");
    }
}
