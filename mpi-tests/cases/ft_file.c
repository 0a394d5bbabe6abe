// ranks: 4
// runs: 1 | 2 | 3
// launch: --ft
// A rank dies at a seeded instant in a loop of interleaved collective writes and reads. The others get an
// error, can close the file, and can use it again after a shrink. Arg: seed.
#include "ft.h"

enum { INTS = 20000 };

static int open_interleaved(MPI_Comm comm, MPI_File *file) {
    int me, all, e;
    MPI_Datatype column, cell;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &all);
    if ((e = MPI_File_open(comm, "ft_file.bin", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, file))) return e;
    MPI_Type_contiguous(4, MPI_INT, &cell);
    MPI_Type_create_resized(cell, 0, 4 * all * sizeof(int), &column);
    MPI_Type_commit(&column);
    e = MPI_File_set_view(*file, 4 * me * sizeof(int), MPI_INT, column, "native", MPI_INFO_NULL);
    MPI_Type_free(&column);
    MPI_Type_free(&cell);
    return e;
}

static int write_and_read(MPI_File file, int round) {
    static int written[INTS], read[INTS];
    for (int i = 0; i < INTS; i++) written[i] = (round * size + rank) * 31 + i;
    int e = MPI_File_write_at_all(file, 0, written, INTS, MPI_INT, MPI_STATUS_IGNORE);
    if (!e) e = MPI_File_read_at_all(file, 0, read, INTS, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(e || !memcmp(written, read, sizeof read), "success with wrong data in round %d", round);
    return e;
}

int main(int argc, char **argv) {
    start();
    unsigned seed = arg(argc, argv, 1, 1);
    int victim = seed % size, e, round = 0;
    MPI_File file;
    MPI_Comm comm = WORLD;
    OK(open_interleaved(WORLD, &file));
    meet(WORLD);
    if (rank == victim) die_in(rand_r(&seed) % 20000);
    while (!(e = write_and_read(file, round))) round++;
    FAILS(MPIX_ERR_PROC_FAILED, e);
    FAILS(MPIX_ERR_PROC_FAILED, MPI_File_set_size(file, 0));
    e = MPI_File_close(&file);
    CHECK(!e || is_fault(e), "close gave class %d", class_of(e));
    FAILS(MPIX_ERR_PROC_FAILED, open_interleaved(WORLD, &file));
    shrink(&comm);
    OK(open_interleaved(comm, &file));
    OK(write_and_read(file, 0));
    OK(MPI_File_close(&file));
    return finish(comm, "ft_file victim=%d", victim);
}
