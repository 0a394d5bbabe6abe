/* Two ranks act out the scene that the argument names, for the profile. */
#include "check.h"
#include <dlfcn.h>
#include <pthread.h>

#define ON(name) if (!strcmp(argv[1], name))
#define IGNORE MPI_STATUS_IGNORE
enum { DELAY = 100000 };
static int word;

static _Atomic int unwindings;

int _Unwind_Backtrace(void *visit, void *argument) {
    unwindings++;
    return ((int (*)(void *, void *))dlsym(RTLD_NEXT, "_Unwind_Backtrace"))(visit, argument);
}

/* Rank 0 says that it is about to wait, and answers a synchronous send only once it does. */
static void send_late(int tag) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 9, WORLD, IGNORE);
    MPI_Ssend(NULL, 0, MPI_INT, 0, 9, WORLD);
    usleep(DELAY);
    MPI_Send(&word, 1, MPI_INT, 0, tag, WORLD);
}

static void announce(void) {
    MPI_Request answer;
    MPI_Irecv(NULL, 0, MPI_INT, 1, 9, WORLD, &answer);
    MPI_Request_free(&answer);
    MPI_Send(NULL, 0, MPI_INT, 1, 9, WORLD);
}

static void wait_for_senders(void) {
    MPI_Request request;
    MPI_Message message;
    if (rank == 1) {
        for (int tag = 0; tag < 3; tag++) send_late(tag);
        MPI_Send(&word, 1, MPI_INT, 0, 3, WORLD);
        MPI_Barrier(WORLD);
        return;
    }
    announce();
    MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, IGNORE); /* late receive */
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    announce();
    MPI_Wait(&request, IGNORE); /* late wait */
    announce();
    MPI_Mprobe(1, 2, WORLD, &message, IGNORE); /* late probe */
    MPI_Mrecv(&word, 1, MPI_INT, &message, IGNORE);
    MPI_Barrier(WORLD);
    MPI_Recv(&word, 1, MPI_INT, 1, 3, WORLD, IGNORE);
}

static void pause_and_resume(void) {
    MPI_Barrier(WORLD);
    MPI_Pcontrol(1);
    MPI_Pcontrol(2);
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Pcontrol(0);
    MPI_Pcontrol(2);
    MPI_Sendrecv_replace(&word, 1, MPI_INT, !rank, 0, !rank, 0, WORLD, IGNORE);
    sleep(1);
    MPI_Pcontrol(1);
    MPI_Comm_size(WORLD, &size);
    MPI_Pcontrol(0);
}

/* Rank 0 waits for ever, while rank 1 is outside MPI. */
static void hang(void) {
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 0) MPI_Sendrecv_replace(&word, 1, MPI_INT, 1, 0, 1, 0, WORLD, IGNORE); /* stuck */
    MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    puts("hanging");
    for (;;) pause();
}

static void leave_quietly(int signal) {
    (void)signal;
    _exit(write(1, "handled\n", 8) != 8);
}

static void *ask_often(void *unused) {
    int answer;
    for (int i = 0; i < 100; i++) {
        MPI_Comm_test_inter(WORLD, &answer); /* often */
        if (i % 10 == 0) MPI_Comm_test_inter(WORLD, &answer); /* seldom */
    }
    return unused;
}

int main(int argc, char **argv) {
    (void)argc;
    ON("pauses") MPI_Pcontrol(0);
    ON("handler") signal(SIGTERM, leave_quietly);
    start_at(strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    ON("late") wait_for_senders();
    ON("pauses") pause_and_resume();
    ON("hang") hang();
    ON("handler") hang();
    ON("threads") {
        pthread_t other;
        pthread_create(&other, NULL, ask_often, NULL);
        ask_often(NULL);
        pthread_join(other, NULL);
    }
    ON("long") {
        unwindings = 0;
        for (int i = 0; i < 70000; i++) MPI_Comm_size(WORLD, &size);
        for (int i = 0; i < 1000; i++) MPI_Iprobe(0, 0, WORLD, &word, IGNORE);
        printf("%d unwindings\n", unwindings);
    }
    return MPI_Finalize();
}
