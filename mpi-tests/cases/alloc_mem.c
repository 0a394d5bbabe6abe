// ranks: 2
// The memory of MPI_Alloc_mem behaves like malloc's: across a fork, in great numbers, and when it is used again.
#include "check.h"
#include <sys/resource.h>
#include <sys/wait.h>

static int mappings(void) {
    int lines = 0;
    FILE *list = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(list)) != EOF;) lines += c == '\n';
    fclose(list);
    return lines;
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static void forked_child_has_a_copy(void) {
    enum { BYTES = 1 << 16 };
    char *data, token;
    int gate[2], status;
    OK(MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &data));
    memset(data, 1, BYTES);
    if (pipe(gate)) abort();
    pid_t child = fork();
    if (child == 0) {
        int is_kept = read(gate[0], &token, 1) == 1 && data[0] == 1;
        data[1] = 2;
        _exit(!is_kept);
    }
    data[0] = 3;
    if (write(gate[1], "", 1) != 1 || waitpid(child, &status, 0) != child) abort();
    CHECK(status == 0 && data[1] == 1, "a write crossed the fork");
    OK(MPI_Free_mem(data));
}

static void blocks_take_no_mapping_each(void) {
    enum { BLOCKS = 70000 };
    static void *blocks[BLOCKS];
    int before = mappings();
    for (int i = 0; i < BLOCKS; i++) OK(MPI_Alloc_mem(4096, MPI_INFO_NULL, &blocks[i]));
    CHECK(mappings() < before + 20, "%d mappings, from %d", mappings(), before);
    for (int i = 0; i < BLOCKS; i++) OK(MPI_Free_mem(blocks[i]));
}

static void freed_memory_is_used_again(void) {
    enum { BYTES = 1 << 16, ROUNDS = 2000 };
    static char in[BYTES];
    long before = page_faults();
    for (int round = 0; round < ROUNDS; round++) {
        char *out;
        OK(MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &out));
        memset(out, round, BYTES);
        if (round % 100 == 0) {
            OK(MPI_Sendrecv(out, BYTES, MPI_BYTE, !rank, 0, in, BYTES, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE));
            CHECK(in[BYTES - 1] == (char)round, "round %d got %d", round, in[BYTES - 1]);
        }
        OK(MPI_Free_mem(out));
    }
    CHECK(page_faults() - before < ROUNDS, "%ld page faults in %d rounds", page_faults() - before, ROUNDS);
}

static void alignment_is_kept(void) {
    MPI_Info info;
    void *block;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    OK(MPI_Alloc_mem(10, info, &block));
    CHECK((uintptr_t)block % 65536 == 0, "the block is at %p", block);
    OK(MPI_Free_mem(block));
    MPI_Info_free(&info);
}

int main(void) {
    start();
    forked_child_has_a_copy();
    freed_memory_is_used_again();
    blocks_take_no_mapping_each();
    alignment_is_kept();
    return finish(WORLD, "alloc_mem");
}
