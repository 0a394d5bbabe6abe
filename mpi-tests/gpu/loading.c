// When the driver comes, if ever. Arg: never | early (before MPI_Init) | idle (loaded, but started only later)
#include "../cases/check.h"
#include "memory.h"
#include <link.h>

enum { INTS = 30011 };

static int ints[INTS];

static int is_driver(struct dl_phdr_info *library, size_t unused, void *nothing) {
    return strstr(library->dlpi_name, "libcuda") != NULL;
}

/* Sums over the ranks and then shifts round the ring, so that both a collective and a message see the buffer. */
static void use(const Block *block) {
    for (int i = 0; i < INTS; i++) ints[i] = i + rank;
    transfer(block, block->start, ints, sizeof ints);
    OK(MPI_Allreduce(MPI_IN_PLACE, block->start, INTS, MPI_INT, MPI_SUM, WORLD));
    transfer(block, block->start, &rank, sizeof rank);
    int previous = (rank + size - 1) % size, wrong = 0;
    OK(MPI_Sendrecv_replace(block->start, INTS, MPI_INT, (rank + 1) % size, 0, previous, 0, WORLD, MPI_STATUS_IGNORE));
    transfer(block, ints, block->start, sizeof ints);
    for (int i = 0; i < INTS; i++) wrong += ints[i] != (i ? i * size + size * (size - 1) / 2 : previous);
    CHECK(!wrong, "%d wrong ints in %s memory", wrong, kind_names[block->kind]);
}

int main(int argc, char **argv) {
    const char *when = argc > 1 ? argv[1] : "";
    Block *device = NULL;
    if (!strcmp(when, "early")) open_first_gpu(), device = take_block(&first_gpu, DEVICE, sizeof ints);
    else if (!strcmp(when, "idle")) load_driver();
    else if (strcmp(when, "never")) return fprintf(stderr, "usage: loading never | early | idle\n"), 2;
    start();
    if (device) use(device);
    use(&(Block){.kind = HOST, .start = malloc(sizeof ints)});
    if (!strcmp(when, "never")) {
        CHECK(!dl_iterate_phdr(is_driver, NULL), "the library has loaded the driver");
        CHECK(MPIX_Query_cuda_support() == 1, "CUDA is denied before the driver is loaded");
        load_driver();
        CHECK(dl_iterate_phdr(is_driver, NULL), "a loaded driver is not seen");
    }
    if (!strcmp(when, "idle")) {
        CHECK(driver.cuDeviceGetCount(&(int){0}) == CUDA_ERROR_NOT_INITIALIZED, "the library has started the driver");
        open_first_gpu();
        use(take_block(&first_gpu, DEVICE, sizeof ints));
    }
    return finish(WORLD, "loading %s", when);
}
