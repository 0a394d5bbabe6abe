// Serialised strings travel round a ring of Boost.MPI's, whose library has MPI's types in its symbols.
#include <boost/mpi/collectives/all_reduce.hpp>
#include <boost/mpi/communicator.hpp>
#include <boost/mpi/environment.hpp>
#include <boost/serialization/string.hpp>
#include <iostream>

int main() {
    boost::mpi::environment environment;
    boost::mpi::communicator world(MPI_COMM_WORLD, boost::mpi::comm_duplicate);
    std::string sent(world.rank() + 1, 'x'), received;
    boost::mpi::request request = world.isend((world.rank() + 1) % world.size(), 7, sent);
    if (world.recv(boost::mpi::any_source, boost::mpi::any_tag, received).tag() != 7) return 1;
    request.wait();
    int sum = boost::mpi::all_reduce(world, int(received.size()), std::plus<int>());
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    if (world.rank() == 0) std::cout << std::string(version, 5) << " sum " << sum << "\n";
}
