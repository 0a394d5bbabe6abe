// Device memory works wherever a buffer does, on the real driver and on the stand-in. Needs two ranks or more.
// Args: the parts to run, in order; by default all. One program holds them since a real context is slow to make.
#include "../cases/check.h"
#include "../cases/counters.h"
#include "memory.h"
#include <malloc.h>

#include "buffers/scenes.h"
#include "buffers/twins.h"
#include "buffers/layouts.h"

#include "buffers/messages.h"
#include "buffers/datatypes.h"
#include "buffers/collectives.h"
#include "buffers/reductions.h"
#include "buffers/files.h"
#include "buffers/windows.h"
#include "buffers/contexts.h"
#include "buffers/queries.h"
#include "buffers/resources.h"
#include "buffers/failures.h"

#define PART(name) {#name, test_##name}

static const struct {
    const char *name;
    void (*run)(void);
} parts[] = {PART(queries), PART(messages), PART(long_messages), PART(odd_messages), PART(datatypes),
             PART(long_datatypes), PART(packing), PART(collectives), PART(long_collectives), PART(reductions),
             PART(files), PART(windows), PART(contexts), PART(reset),
             /* These three need the stand-in. */
             PART(resources), PART(failures), PART(collective_failures)};

enum { PARTS = COUNT(parts), PARTS_FOR_ANY_DRIVER = PARTS - 3 };

static void run_part(int i) {
    double began = MPI_Wtime();
    begin_part(parts[i].name);
    if (i >= PARTS_FOR_ANY_DRIVER && !driver.counts) give_up("this part needs the stand-in");
    parts[i].run();
    scene("the end");
    if (driver.counts) CHECK(!driver.counts().refusals, "the driver has refused %ld calls", driver.counts().refusals);
    OK(MPI_Barrier(WORLD));
    if (!rank && driver.counts) fprintf(stderr, "%ld kernels were launched by the end of %s\n", driver.counts().launches, parts[i].name);
    if (!rank) fprintf(stderr, "%s took %.2f s\n", parts[i].name, MPI_Wtime() - began);
}

int main(int argc, char **argv) {
    int wants_threads = argc == 1;
    for (int i = 1; i < argc; i++) wants_threads |= !strcmp(argv[i], "contexts") || !strcmp(argv[i], "resources");
    /* Page faults in fresh twins would take most of the time. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB), mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    start_at(wants_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    if (size < 2 || size > MOST_RANKS) give_up("too few or too many ranks");
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    /* The library first meets buffers while there is no driver. */
    OK(MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE));
    open_first_gpu();
    OK(MPI_Barrier(WORLD));
    watch_for_signals();
    for (int i = 0; argc == 1 && i < (driver.counts ? PARTS : PARTS_FOR_ANY_DRIVER); i++) run_part(i);
    for (int word = 1; word < argc; word++) {
        int i = 0;
        while (i < PARTS && strcmp(parts[i].name, argv[word])) i++;
        if (i == PARTS) give_up("there is no such part");
        run_part(i);
    }
    begin_part("MPI_Finalize");
    return finish(WORLD, "buffers on %s", device_name());
}
