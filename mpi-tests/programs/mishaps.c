/* mishaps SCENE [ARGUMENT...]: correct programs on a network, or under a limit, that lets them down.
 * A scene's shell commands cut and mend the network, so that this happens at a known point of the program. */
#include "check.h"
#include <errno.h>
#include <fcntl.h>

enum { MANY_MESSAGES = 2000, LAST_MESSAGES = 5 };

static char **arguments;

static void shell(int who, const char *command) {
    if (rank == who) CHECK(system(command) == 0, "%s", command);
}

/* Rank 0 sends and rank 1 checks. */
static void stream(int messages, MPI_Comm comm) {
    for (int message = 0; message < messages; message++) {
        int word = rank ? -1 : message;
        if (rank == 0) OK(MPI_Send(&word, 1, MPI_INT, 1, 0, comm));
        else OK(MPI_Recv(&word, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
        CHECK(word == message, "message %d is %d", message, word);
    }
}

static void first_contact(void) {
    shell(0, arguments[0]);
    stream(1, WORLD);
}

/* More messages than a sender has credit for. */
static void connected(void) {
    OK(MPI_Barrier(WORLD));
    stream(1, WORLD);
    shell(0, arguments[0]);
    stream(MANY_MESSAGES, WORLD);
}

/* A question is sent into the trouble, and no later send would show that it is lost. */
static void ask(void) {
    shell(0, arguments[0]);
    stream(1, WORLD);
    shell(0, arguments[1]);
    if (rank == 0) OK(MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
    else OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD));
}

static void question(void) {
    OK(MPI_Barrier(WORLD));
    ask();
}

/* By the time of the question, rank 1 has its credit, and so sends nothing by which it could notice a reset. */
static void late_question(void) {
    int has_come;
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        for (double began = MPI_Wtime(); MPI_Wtime() < began + 4; usleep(1000))
            OK(MPI_Iprobe(1, 1, WORLD, &has_come, MPI_STATUS_IGNORE));
    ask();
}

/* Rank 0 is done while its messages are still in its socket. No barrier holds a session back. */
static int early_exit(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "early", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Comm_rank(comm, &rank));
    OK(MPI_Barrier(comm));
    shell(0, arguments[0]);
    stream(LAST_MESSAGES, comm);
    OK(MPI_Session_finalize(&session));
    return bad;
}

/* The rank that the argument names has no descriptor left when rank 0 first sends to rank 1. */
static void no_descriptor(void) {
    while (rank == atoi(arguments[0]) && open("/dev/null", O_RDONLY) >= 0) {}
    if (rank == 0) sleep(1);
    stream(1, WORLD);
}

/* Without a descriptor to spare, and without need of one. */
static void just_enough(void) {
    OK(MPI_Barrier(WORLD));
    if (rank == 0) sleep(atoi(arguments[0]));
    while (rank == 1 && open("/dev/null", O_RDONLY) >= 0) {}
    stream(1, WORLD);
}

/* Connections are made while the program prints to a standard output that it has closed. */
static int closed_output(void) {
    int is_early = !strcmp(arguments[0], "early");
    if (is_early) close(STDOUT_FILENO);
    start();
    if (!is_early) close(STDOUT_FILENO);
    for (int round = 0; round < 3; round++) {
        CHECK(write(STDOUT_FILENO, "text\n", 5) < 0 && errno == EBADF, "a file of the library has taken the number");
        stream(1, WORLD);
    }
    MPI_Finalize();
    return bad;
}

#define SCENE(name) {#name, name}

int main(int argc, char **argv) {
    const struct { const char *name; void (*play)(void); } scenes[] = {
        SCENE(first_contact), SCENE(connected), SCENE(question), SCENE(late_question), SCENE(no_descriptor),
        SCENE(just_enough),
    };
    arguments = argv + 2;
    if (argc > 1 && !strcmp(argv[1], "early_exit")) return early_exit();
    if (argc > 1 && !strcmp(argv[1], "closed_output")) return closed_output();
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name)) continue;
        start();
        scenes[i].play();
        return finish(WORLD, argv[1]);
    }
    return 2;
}
