"""A reduction, a pickled message and a one-sided sum, which add up to 214 on two ranks."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
total = array("d", [world.rank + 1.0])
world.Allreduce(MPI.IN_PLACE, total)
message = world.sendrecv({"value": world.rank + 10}, (world.rank + 1) % world.size)
window = MPI.Win.Allocate(8, 8, comm=world)
cell = memoryview(window.tomemory()).cast("q")
cell[0] = 0
window.Fence()
window.Accumulate(array("q", [100]), 0)
window.Fence()
if world.rank == 0:
    print("RESULT", total[0] + message["value"] + cell[0])
window.Free()
