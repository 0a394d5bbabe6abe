"""Each rank writes one column of a table collectively; rank 0 reads it back without MPI-IO."""

import h5py
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("table.h5", "w", driver="mpio", comm=world) as file:
    table = file.create_dataset("table", (100, world.size), "i8")
    with table.collective:
        table[:, world.rank] = np.arange(100) * world.size + world.rank
world.Barrier()
if world.rank == 0:
    values = h5py.File("table.h5")["table"][:].ravel()
    print("RESULT", int(values @ np.arange(values.size)))
