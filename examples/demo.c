/* Four ranks read a table's columns in one collective call, then sum them in two teams.
 *
 *     mpicc examples/demo.c -o demo && mpiexec -n 4 ./demo table.bin
 */
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 100 };

/* Row by row, the table holds 0, 1, 2 and so on. */
static void write_table(const char *path, int columns) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (long value = 0; value < (long)ROWS * columns; value++) fwrite(&value, sizeof value, 1, file);
    fclose(file);
}

static void read_column(const char *path, int column, int columns, long values[ROWS]) {
    MPI_Datatype every_row;
    MPI_Type_vector(ROWS, 1, columns, MPI_LONG, &every_row);
    MPI_Type_commit(&every_row);

    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, column * sizeof(long), MPI_LONG, every_row, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, values, ROWS, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&every_row);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    const char *path = argc > 1 ? argv[1] : "table.bin";
    if (rank == 0) write_table(path, size);
    MPI_Barrier(MPI_COMM_WORLD);
    long values[ROWS], sum = 0, team_sum;
    read_column(path, rank, size, values);
    for (int row = 0; row < ROWS; row++) sum += values[row];

    MPI_Comm team;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &team);
    MPI_Allreduce(&sum, &team_sum, 1, MPI_LONG, MPI_SUM, team);
    printf("rank %d of %d: my column sums to %ld, and the %s columns to %ld\n", rank, size, sum,
           rank % 2 ? "odd" : "even", team_sum);

    MPI_Comm_free(&team);
    MPI_Finalize();
    return 0;
}
