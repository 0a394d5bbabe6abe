/* pinned SCENE: rank 0 and the last rank, on a network card.
 *   reuse     2,000 messages from one buffer to another register each once
 *   remap     a buffer that has lost its pages in any way is registered anew, and carries its new data
 *   window    contiguous puts and gets of any length are the card's own reads and writes
 *   swap N    long messages of N bytes, both ways at once */
#include "check.h"
#include "counters.h"
#include <sys/mman.h>

enum { BYTES = 1 << 18 };

static void send_across(char *buffer, int bytes, int value) {
    if (rank == 0) OK(MPI_Send(memset(buffer, value, bytes), bytes, MPI_BYTE, size - 1, 0, WORLD));
    if (rank != size - 1) return;
    OK(MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(buffer[0] == (char)value && !memcmp(buffer, buffer + 1, bytes - 1), "message %d holds %d", value, buffer[0]);
}

static char *map(char *at) {
    return mmap(at, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

static void reuse(int messages) {
    char *buffer = malloc(BYTES);
    OK(MPI_Barrier(WORLD));
    variable("fabric_registrations"), variable("messages_direct");
    for (int message = 0; message < messages; message++) send_across(buffer, 20000, message);
    /* The others are blocks for frames that ask for credit. */
    CHECK(variable("fabric_registrations") <= 3, "%llu registrations", variable("fabric_registrations"));
    CHECK(rank == 0 || variable("messages_direct") == (unsigned)messages, "%llu reads", variable("messages_direct"));
}

static void remap(void) {
    char *buffer = map(NULL);
    variable("fabric_registrations");
    for (int round = 0; round < 12; round++) {
        unsigned long long before = variable("fabric_registrations");
        send_across(buffer, BYTES, round + 1);
        CHECK(variable("fabric_registrations") > before, "a stale registration served in round %d", round);
        if (round % 4 == 0) munmap(buffer, BYTES), map(buffer);
        if (round % 4 == 1) madvise(buffer + BYTES / 2, BYTES / 4, MADV_DONTNEED);
        if (round % 4 == 2) mremap(buffer, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL)), map(buffer);
        if (round % 4 == 3) map(buffer);
    }
}

static void window(void) {
    char *memory = calloc(BYTES, 1), *own = malloc(2 * BYTES);
    MPI_Win window;
    OK(MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &window));
    OK(MPI_Win_lock_all(0, window));
    variable("fabric_rma_operations");
    for (int bytes = 1; rank == 0 && bytes < BYTES; bytes *= 7) {
        OK(MPI_Put(memset(own, bytes, bytes), bytes, MPI_BYTE, size - 1, 3, bytes, MPI_BYTE, window));
        OK(MPI_Win_flush(size - 1, window));
        OK(MPI_Get(own + BYTES, bytes + 1, MPI_BYTE, size - 1, 2, bytes + 1, MPI_BYTE, window));
        OK(MPI_Win_flush(size - 1, window));
        CHECK(!own[BYTES] && !memcmp(own, own + BYTES + 1, bytes), "%d bytes", bytes);
    }
    CHECK(variable("fabric_rma_operations") == (rank ? 0 : 14), "%llu operations", variable("fabric_rma_operations"));
    OK(MPI_Win_unlock_all(window));
    OK(MPI_Win_free(&window));
}

static void swap(int bytes) {
    char *out = memset(malloc(bytes), rank, bytes), *in = malloc(bytes);
    for (int round = 0, other = size - 1 - rank; round < 30; round++) {
        memset(in, -1, bytes);
        OK(MPI_Sendrecv(out, bytes, MPI_BYTE, other, 0, in, bytes, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(in[0] == other && !memcmp(in, in + 1, bytes - 1), "round %d", round);
    }
}

int main(int argc, char **argv) {
    start();
    if (!strcmp(argv[1], "reuse")) reuse(argc > 2 ? atoi(argv[2]) : 2000);
    else if (!strcmp(argv[1], "remap")) remap();
    else if (!strcmp(argv[1], "window")) window();
    else swap(atoi(argv[2]));
    return finish(WORLD, argv[1]);
}
