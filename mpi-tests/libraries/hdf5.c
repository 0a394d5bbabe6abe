/* Each rank writes its number into one parallel HDF5 file, and reads everyone's back. */
#include <hdf5.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, numbers[64], sum = 0, length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hsize_t all = size, one = 1, place = rank;
    hid_t file = H5Fcreate("numbers.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t whole = H5Screate_simple(1, &all, NULL), mine = H5Screate_simple(1, &one, NULL);
    hid_t data = H5Dcreate2(file, "numbers", H5T_NATIVE_INT, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, &place, NULL, &one, NULL);
    int number = rank + 1;
    if (H5Dwrite(data, H5T_NATIVE_INT, mine, whole, transfer, &number) < 0) return 1;
    H5Fflush(file, H5F_SCOPE_GLOBAL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (H5Dread(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, numbers) < 0) return 1;
    H5Dclose(data);
    H5Fclose(file);

    for (int i = 0; i < size; i++) sum += numbers[i];
    MPI_Get_library_version(version, &length);
    if (rank == 0) printf("%.5s sum %d\n", version, sum);
    return MPI_Finalize();
}
