"""mpi4py on a GPU library's arrays, with NumPy as the oracle. Arg: cupy or torch."""

import faulthandler
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
LENGTHS = (1, 4099, 700001)
TYPES = ("uint8", "int32", "int64", "float32", "float64")


class CuPy:
    def __init__(self) -> None:
        self.cupy = import_module("cupy")

    def upload(self, values: Any) -> Any:
        array = self.cupy.asarray(values)
        self.cupy.cuda.runtime.deviceSynchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.get()


class Torch:
    def __init__(self) -> None:
        self.torch = import_module("torch")

    def upload(self, values: Any) -> Any:
        array = self.torch.from_numpy(values).cuda()
        self.torch.cuda.synchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()


GPU: CuPy | Torch = CuPy() if sys.argv[1] == "cupy" else Torch()


def values_of(rank: int, length: int, dtype: str = "float64") -> Any:
    return np.random.default_rng([rank, length]).integers(1, 30, length).astype(dtype)


def zeros(length: int, dtype: str = "float64") -> Any:
    return GPU.upload(np.zeros(length, dtype))


def expect(array: Any, values: Any) -> None:
    np.testing.assert_array_equal(GPU.download(array), values)


def messages(n: int) -> None:
    mine, theirs = values_of(RANK, n), values_of(PREVIOUS, n)
    out, into, on_host = GPU.upload(mine), zeros(n), np.zeros(n)
    MPI.Request.Waitall([WORLD.Irecv(into, PREVIOUS), WORLD.Isend(out, NEXT)])
    expect(into, theirs)
    WORLD.Sendrecv(out, NEXT, recvbuf=on_host, source=PREVIOUS)
    np.testing.assert_array_equal(on_host, theirs)
    longer = zeros(n + 5)
    WORLD.Sendrecv(mine, NEXT, recvbuf=longer[3:], source=PREVIOUS)
    expect(longer, np.pad(theirs, (3, 2)))


def column(n: int) -> None:
    matrix = values_of(RANK, 3 * n)
    array = GPU.upload(matrix)
    strided = MPI.DOUBLE.Create_vector(n, 1, 3).Commit()
    WORLD.Sendrecv_replace([array, 1, strided], NEXT, source=PREVIOUS)
    strided.Free()
    matrix[::3] = values_of(PREVIOUS, 3 * n)[::3]
    expect(array, matrix)


def reductions(n: int) -> None:
    for dtype in TYPES:
        everyone = np.stack([values_of(rank, n, dtype) for rank in range(SIZE)])
        array, total = GPU.upload(everyone[RANK]), zeros(n, dtype)
        WORLD.Allreduce(array, total)
        expect(total, everyone.sum(axis=0))
        WORLD.Iallreduce(MPI.IN_PLACE, array, MPI.MAX).Wait()
        expect(array, everyone.max(axis=0))


def collectives(n: int) -> None:
    everyone = np.stack([values_of(rank, n * SIZE) for rank in range(SIZE)])
    array, into = GPU.upload(everyone[RANK]), zeros(n * SIZE)
    WORLD.Alltoall(array, into)
    expect(into, everyone[:, RANK * n : (RANK + 1) * n].ravel())
    WORLD.Allgather(array[:n], into)
    expect(into, everyone[:, :n].ravel())
    WORLD.Bcast(array, root=1)
    expect(array, everyone[1])


def after_a_kernel(n: int) -> None:
    """The sum is still being made, on the default stream, when MPI is called."""
    array, into = GPU.upload(values_of(RANK, n)), zeros(n)
    for _ in range(50):
        array += 1
    WORLD.Sendrecv(array, NEXT, recvbuf=into, source=PREVIOUS)
    expect(into, values_of(PREVIOUS, n) + 50)


def file(n: int) -> None:
    mode = MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE
    handle, into = MPI.File.Open(WORLD, "arrays.tmp", mode), zeros(n)
    handle.Write_at_all(8 * n * RANK, GPU.upload(values_of(RANK, n)))
    handle.Sync()
    WORLD.Barrier()
    handle.Sync()
    handle.Read_at_all(8 * n * PREVIOUS, into)
    handle.Close()
    expect(into, values_of(PREVIOUS, n))


def window(n: int) -> None:
    memory, mine = zeros(n), GPU.upload(values_of(RANK, n))
    win = MPI.Win.Create(memory, 8, comm=WORLD)
    win.Fence()
    win.Put(mine, NEXT)
    win.Fence()
    win.Accumulate(mine, NEXT)
    win.Fence()
    win.Free()
    expect(memory, 2 * values_of(PREVIOUS, n))


def main() -> None:
    library = MPI.Get_library_version()
    assert "Tutti" in library, library
    faulthandler.enable()
    faulthandler.dump_traceback_later(50, exit=True)
    checks: list[Callable[[int], None]] = [messages, column, reductions, collectives]
    for check in [*checks, after_a_kernel, file, window]:
        for length in LENGTHS:
            check(length)
    WORLD.Barrier()
    if RANK == 0:
        print("PASS arrays of", sys.argv[1])


if __name__ == "__main__":
    main()
