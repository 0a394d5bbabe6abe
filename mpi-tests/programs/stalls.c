/* stalls SCENE: ranks that block, for good or for longer than a deadlock takes to be reported. */
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <time.h>

enum { LONG_SECONDS = 5, CIRCLE_SECONDS = 9, LARGE = 8 << 20 };

static void receive_from(int source, int tag, MPI_Comm comm) {
    int word;
    OK(MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE));
}

static void send_to(int target, int tag, MPI_Comm comm) { OK(MPI_Send(&rank, 1, MPI_INT, target, tag, comm)); }

static void release_everyone(void) {
    for (int target = 0; target < size; target++) send_to(target, 0, WORLD);
}

static void ring(void) { receive_from((rank + 1) % size, 5, WORLD); }

static void wrong_tag(void) {
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");
    if (rank == 0) send_to(1, 6, halo);
    if (rank == 1) receive_from(0, 5, halo);
    MPI_Barrier(WORLD);
}

static void head_to_head(void) { MPI_Ssend(calloc(LARGE, 1), LARGE, MPI_BYTE, rank ^ 1, 3, WORLD); }

static void deserted(void) {
    if (rank == 0) receive_from(1, 0, WORLD);
}

static void *ring_thread(void *unused) {
    ring();
    return unused;
}

static void joined_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, ring_thread, NULL);
    pthread_join(thread, NULL);
}

static void computing(void) {
    if (rank == 0) {
        sleep(LONG_SECONDS);
        release_everyone();
    }
    receive_from(0, 0, WORLD);
}

static void *late_sender(void *unused) {
    sleep(LONG_SECONDS);
    release_everyone();
    return unused;
}

static void other_thread(void) {
    pthread_t thread;
    if (rank == 0) pthread_create(&thread, NULL, late_sender, NULL);
    receive_from(0, 0, WORLD);
    if (rank == 0) pthread_join(thread, NULL);
}

static void polling(void) {
    if (rank == 0) {
        int found;
        for (double end = MPI_Wtime() + LONG_SECONDS; MPI_Wtime() < end; usleep(1000))
            MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
        release_everyone();
    }
    receive_from(0, 0, WORLD);
}

/* Rank 0 spins on a test and rank 1 probes now and then, each for a tag that the other did not send. */
static void polling_in_vain(void) {
    int word = 0, found = 0;
    MPI_Request request;
    MPI_Send(&word, 1, MPI_INT, 1 - rank, 44, WORLD);
    if (rank == 0) MPI_Irecv(&word, 1, MPI_INT, 1, 33, WORLD, &request);
    while (rank == 0 && !found) MPI_Test(&request, &found, MPI_STATUS_IGNORE);
    for (; !found; usleep(50000)) MPI_Iprobe(0, 22, WORLD, &found, MPI_STATUS_IGNORE);
}

/* Each rank is blocked most of the time, so that the launcher holds an old report from every one. */
static void taking_turns(void) {
    for (int turn = 0; turn < size; turn++) {
        if (rank == turn) usleep(2600000);
        MPI_Barrier(WORLD);
    }
}

/* The test opens the other end of the FIFO in its own time. */
static void file_io(void) {
    if (rank == 0) {
        MPI_File file;
        if (MPI_File_open(MPI_COMM_SELF, "fifo", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) == MPI_SUCCESS)
            MPI_File_close(&file);
        release_everyone();
    }
    receive_from(0, 0, WORLD);
}

/* The job of `server` waits at a port, and then for a message from the separate job of `client`. */
static void server(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        OK(MPI_Publish_name(getenv("SERVICE"), MPI_INFO_NULL, port));
    }
    OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other));
    receive_from(0, 0, other);
    OK(MPI_Comm_disconnect(&other));
}

static void client(int seconds_before, int seconds_after) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    int servers;
    while (MPI_Lookup_name(getenv("SERVICE"), MPI_INFO_NULL, port) != MPI_SUCCESS) usleep(10000);
    sleep(seconds_before);
    OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other));
    sleep(seconds_after);
    MPI_Comm_remote_size(other, &servers);
    for (int target = 0; target < servers; target++) send_to(target, 0, other);
    OK(MPI_Comm_disconnect(&other));
}

static void late_client(void) { client(LONG_SECONDS, 0); }

static void slow_client(void) { client(0, LONG_SECONDS); }

/* Under --ft, the death of rank 0 frees the others. */
static void timer(void) {
    if (rank == 0) alarm(LONG_SECONDS);
    int class = class_of(MPI_Recv(NULL, 0, MPI_INT, rank == 0, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(class != MPI_SUCCESS, "a message from nobody");
}

static sem_t due;

static void post(int number) { sem_post(&due); }

static void *release_when_due(void *unused) {
    while (sem_wait(&due)) {}
    release_everyone();
    return unused;
}

/* A thread of rank 0 frees everyone once `number` has come. */
static void await_signal(int number, void (*arrange)(void)) {
    pthread_t thread;
    if (rank == 0) {
        sem_init(&due, 0, 0);
        signal(number, post);
        pthread_create(&thread, NULL, release_when_due, NULL);
        arrange();
    }
    receive_from(0, 0, WORLD);
    if (rank == 0) pthread_join(thread, NULL);
}

static void set_alarm(void) { alarm(LONG_SECONDS); }

static timer_t create_timer(void) {
    timer_t id;
    timer_create(CLOCK_MONOTONIC, NULL, &id);
    return id;
}

static void start_timer(void) { timer_settime(create_timer(), 0, &(struct itimerspec){.it_value = {LONG_SECONDS}}, NULL); }

static void start_child(void) {
    if (fork() == 0) _exit(sleep(LONG_SECONDS));
}

/* The signal comes from a process that is nobody's child. */
static void start_stranger(void) {
    char command[80];
    sprintf(command, "(sleep %d; kill -USR1 %d) &", LONG_SECONDS, getpid());
    CHECK(system(command) == 0, "no shell");
}

static void alarm_handler(void) { await_signal(SIGALRM, set_alarm); }

static void timer_handler(void) { await_signal(SIGALRM, start_timer); }

static void child_handler(void) { await_signal(SIGCHLD, start_child); }

static void outside_signal(void) { await_signal(SIGUSR1, start_stranger); }

static void *die_late(void *unused) {
    sleep(LONG_SECONDS);
    raise(SIGKILL);
    return unused;
}

/* As `timer`, by a thread that may not call MPI. */
static void watchdog(void) {
    pthread_t thread;
    if (rank == 0) pthread_create(&thread, NULL, die_late, NULL);
    CHECK(MPI_Recv(NULL, 0, MPI_INT, rank == 0, 0, WORLD, MPI_STATUS_IGNORE), "a message from nobody");
}

static void ignore_it(int number) {}

/* Like Python with a pool of threads: nothing here can end the deadlock. */
static void idle_pool(void) {
    pthread_t thread;
    sem_init(&due, 0, 0);
    pthread_create(&thread, NULL, release_when_due, NULL);
    for (int *number = (int[]){SIGINT, SIGSEGV, SIGVTALRM, SIGCHLD, 0}; *number; number++) signal(*number, ignore_it);
    create_timer();
    alarm(1000);
    ring();
}

/* Like a program that writes a checkpoint when told to: the handler cannot call MPI. */
static void checkpointing(void) {
    signal(SIGUSR1, ignore_it);
    signal(SIGTERM, ignore_it);
    ring();
}

static void *ring_with_stdout(void *locked) {
    flockfile(stdout);
    sem_post(locked);
    return ring_thread(NULL);
}

/* The last rank's second thread keeps stdout locked. */
static void locked_output(void) {
    pthread_t thread;
    sem_init(&due, 0, 0);
    if (rank == size - 1) {
        pthread_create(&thread, NULL, ring_with_stdout, &due);
        sem_wait(&due);
    }
    ring();
}

static void *load_plugin(void *unused) { return dlopen("./plugin.so", RTLD_NOW); }

/* A second thread blocks in a constructor, and so holds the loader's lock. */
static void locked_loader(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, load_plugin, NULL);
    ring();
}

static void descend(int depth) { depth ? descend(depth - 1) : ring(); }

static inline __attribute__((always_inline)) void inlined(void) { ring(); }

/* One call, reached by two ways. */
static void two_ways(void) { rank == 1 ? inlined() : descend(40); }

static void two_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, ring_thread, NULL);
    MPI_Barrier(rank ? MPI_COMM_SELF : WORLD);
    pthread_join(thread, NULL);
}

static void idle(void) {
    sleep(1000);
    puts("woken");
}

/* Ranks 0 and 1 wait for each other. Rank 0 also has a receive from rank 2, and a wildcard, that it does not wait for. */
static void circle(void) {
    int words[3];
    MPI_Request requests[3];
    if (rank == 0) {
        MPI_Irecv(words, 1, MPI_INT, 2, 1, WORLD, requests);
        MPI_Irecv(words + 1, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, requests + 1);
        MPI_Irecv(words + 2, 1, MPI_INT, 1, 3, WORLD, requests + 2);
        MPI_Wait(requests + 2, MPI_STATUS_IGNORE);
    }
    if (rank == 1) MPI_Ssend(&rank, 1, MPI_INT, 0, 4, WORLD);
    idle();
}

static void get_slots(MPI_Comm comm) {
    for (int round = 0; round < 100; round++) MPI_Barrier(comm);
}

static void circle_with_barrier(void) {
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank / 2, 0, &pair);
    get_slots(pair);
    if (rank == 0) MPI_Barrier(pair);
    if (rank == 1) receive_from(0, 0, WORLD);
    idle();
}

/* In the next three, ranks 0 and 1 seem to wait for each other, until rank 2 frees them. */
static void either_sender(void) {
    int words[2], index;
    MPI_Request requests[2];
    if (rank == 0) {
        for (int i = 0; i < 2; i++) MPI_Irecv(words + i, 1, MPI_INT, 1 + i, 0, WORLD, requests + i);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        send_to(1, 0, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        return;
    }
    rank == 1 ? receive_from(0, 0, WORLD) : (void)sleep(CIRCLE_SECONDS);
    send_to(0, 0, WORLD);
}

static void unawaited_receive(void) {
    int word;
    MPI_Request request;
    if (rank == 0) {
        MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        receive_from(2, 0, WORLD);
        send_to(1, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return;
    }
    rank == 1 ? receive_from(0, 0, WORLD) : (void)sleep(CIRCLE_SECONDS);
    send_to(0, 0, WORLD);
}

/* The root runs out of room. It waits first for rank 1, which then catches up and waits for the root. */
static void late_readers(void) {
    int word = 0;
    get_slots(WORLD);
    for (int round = 0; round < 2000; round++) {
        if (round == 1000) sleep(rank == 2 ? CIRCLE_SECONDS + 1 : rank);
        MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    }
}

static void polling_a_window(void) {
    int *base, done = 0;
    MPI_Win window;
    MPI_Group everyone;
    MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Win_post(everyone, 0, window);
    for (; !done; usleep(1000)) MPI_Win_test(window, &done);
}

#define SCENE(name, level) {#name, name, MPI_THREAD_##level}

int main(int argc, char **argv) {
    const struct { const char *name; void (*play)(void); int level; } scenes[] = {
        SCENE(ring, SINGLE),        SCENE(wrong_tag, SINGLE),       SCENE(head_to_head, SINGLE),
        SCENE(deserted, SINGLE),    SCENE(joined_thread, MULTIPLE), SCENE(computing, SINGLE),
        SCENE(polling, SINGLE),     SCENE(other_thread, MULTIPLE),  SCENE(taking_turns, SINGLE),
        SCENE(file_io, SINGLE),     SCENE(server, SINGLE),          SCENE(late_client, SINGLE),
        SCENE(slow_client, SINGLE), SCENE(timer, SINGLE),           SCENE(watchdog, FUNNELED),
        SCENE(idle_pool, MULTIPLE), SCENE(checkpointing, SINGLE),   SCENE(locked_output, MULTIPLE),
        SCENE(alarm_handler, MULTIPLE), SCENE(timer_handler, MULTIPLE),  SCENE(child_handler, MULTIPLE),
        SCENE(locked_loader, MULTIPLE), SCENE(outside_signal, MULTIPLE), SCENE(polling_in_vain, SINGLE),
        SCENE(two_ways, SINGLE),      SCENE(two_threads, MULTIPLE),       SCENE(circle, SINGLE),
        SCENE(either_sender, SINGLE), SCENE(circle_with_barrier, SINGLE), SCENE(unawaited_receive, SINGLE),
        SCENE(late_readers, SINGLE),  SCENE(polling_a_window, SINGLE),
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name)) continue;
        start_at(scenes[i].level);
        printf("rank %d started\n", rank);
        scenes[i].play();
        MPI_Finalize();
        return bad;
    }
    return 2;
}
