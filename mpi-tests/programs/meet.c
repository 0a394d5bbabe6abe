/* Meets another job, checks the intercommunicator, and prints who took part.
 *
 *     meet accept FILE [CLIENTS]    writes its port's name to FILE
 *     meet connect FILE [TIMEOUT]   waits for FILE; prints "refused" after MPI_ERR_PORT
 *     meet publish|lookup SERVICE   the same through the name service
 *     meet spawn COUNT ROUNDS [HOSTS]
 *     meet join                     forks, and joins the two processes
 */
#include "check.h"
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { LONG = 40000, HOST = 32, MOST_RANKS = 16 };

static void exercise(MPI_Comm inter, int is_second) {
    static int data[LONG];
    char host[HOST] = "", hosts[MOST_RANKS][HOST];
    MPI_Comm all;
    int me, n;
    OK(MPI_Intercomm_merge(inter, is_second, &all));
    OK(MPI_Comm_rank(all, &me));
    OK(MPI_Comm_size(all, &n));
    for (int i = 0; i < LONG; i++) data[i] = me + i;
    OK(MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_INT, MPI_SUM, all));
    for (int i = 0; i < LONG; i++) CHECK(data[i] == n * (n - 1) / 2 + n * i, "element %d is %d", i, data[i]);
    gethostname(host, HOST - 1);
    OK(MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, data, 1, MPI_INT, all));
    OK(MPI_Gather(host, HOST, MPI_CHAR, hosts, HOST, MPI_CHAR, 0, all));
    if (me == 0) {
        printf("met");
        for (int r = 0; r < n; r++) printf(" %s", hosts[r]);
        printf("\n");
    }
    OK(MPI_Comm_disconnect(&all));
    OK(MPI_Comm_disconnect(&inter));
}

static void serve(const char *place, int is_published, int clients) {
    char port[MPI_MAX_PORT_NAME];
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        if (is_published) OK(MPI_Publish_name(place, MPI_INFO_NULL, port));
        else CHECK(symlink(port, place) == 0, "cannot write %s", place);
    }
    while (clients--) {
        MPI_Comm inter;
        OK(MPI_Comm_accept(rank == 0 ? port : NULL, MPI_INFO_NULL, 0, WORLD, &inter));
        exercise(inter, 0);
    }
    if (rank > 0) return;
    if (is_published) OK(MPI_Unpublish_name(place, MPI_INFO_NULL, port));
    OK(MPI_Close_port(port));
}

static void call(const char *place, int is_published, const char *timeout) {
    char port[MPI_MAX_PORT_NAME] = "";
    int root = size - 1;
    while (rank == root && (is_published ? MPI_Lookup_name(place, MPI_INFO_NULL, port) != MPI_SUCCESS
                                         : readlink(place, port, sizeof port - 1) < 0))
        usleep(10000);
    MPI_Comm inter;
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "timeout", timeout));
    int e = MPI_Comm_connect(port, info, root, WORLD, &inter);
    CHECK(e == MPI_SUCCESS || class_of(e) == MPI_ERR_PORT, "class %d", class_of(e));
    if (e == MPI_SUCCESS) exercise(inter, 1);
    else printf("refused\n");
}

static void spawn(char *program, int count, int rounds, const char *hosts) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    if (hosts) OK(MPI_Info_set(info, "host", hosts));
    while (rounds-- && !bad) {
        MPI_Comm inter;
        OK(MPI_Comm_spawn(program, (char *[]){"child", NULL}, count, info, 0, WORLD, &inter, MPI_ERRCODES_IGNORE));
        exercise(inter, 0);
    }
}

/* The socket must come back empty and blocking. */
static void join(int socket, int is_second) {
    MPI_Comm inter;
    char word = 'x';
    OK(MPI_Comm_join(socket, &inter));
    CHECK(!(fcntl(socket, F_GETFL) & O_NONBLOCK), "the socket no longer blocks");
    CHECK(write(socket, "!", 1) == 1 && read(socket, &word, 1) == 1 && word == '!', "read '%c'", word);
    exercise(inter, is_second);
}

int main(int argc, char **argv) {
    const char *mode = argv[1], *last = argc > 3 ? argv[3] : "50";
    int pair[2], child = 0, status = 0;
    if (!strcmp(mode, "join") && (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || (child = fork()) < 0)) return 2;
    start();
    MPI_Comm parent;
    OK(MPI_Comm_get_parent(&parent));
    if (parent != MPI_COMM_NULL) exercise(parent, 1);
    else if (!strcmp(mode, "accept") || !strcmp(mode, "publish")) serve(argv[2], *mode == 'p', arg(argc, argv, 3, 1));
    else if (!strcmp(mode, "connect") || !strcmp(mode, "lookup")) call(argv[2], *mode == 'l', last);
    else if (!strcmp(mode, "spawn")) spawn(argv[0], atoi(argv[2]), atoi(argv[3]), argv[4]);
    else join(pair[!child], !child);
    OK(MPI_Finalize());
    if (child) waitpid(child, &status, 0);
    return bad || status;
}
