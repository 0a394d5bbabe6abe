// Writes interleaved blocks and prints the outcome. Args: file, bytes per block, blocks, collective.
#include "check.h"
int main(int argc, char **argv) {
    start();
    int block = arg(argc, argv, 2, 0), blocks = arg(argc, argv, 3, 0), length;
    char *data = calloc(blocks, block), text[MPI_MAX_ERROR_STRING] = "";
    MPI_Datatype view;
    MPI_File f;
    MPI_Type_vector(blocks, block, block * size, MPI_BYTE, &view);
    MPI_Type_commit(&view);
    OK(MPI_File_open(WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &f));
    OK(MPI_File_set_view(f, rank * block, MPI_BYTE, view, "native", MPI_INFO_NULL));
    OK(MPI_File_set_size(f, (MPI_Offset)size * blocks * block));
    long before = rss_kib();
    int e = (arg(argc, argv, 4, 1) ? MPI_File_write_all : MPI_File_write)(
        f, data, blocks * block, MPI_BYTE, MPI_STATUS_IGNORE);
    if (e) MPI_Error_string(e, text, &length);
    printf("full=%d grew=%ld %s\n", class_of(e) == MPI_ERR_NO_SPACE, rss_kib() - before, text);
    OK(MPI_File_close(&f));
    return finish(WORLD, "writer");
}
