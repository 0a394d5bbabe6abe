/* client ROLE [WAY]: a server waits for a message from a separately started job on another host, which then dies.
 * named and wild say what the receive is from; under silent, the client's host drops off the network.
 * Under patient, the client stays silent for long and then sends, which must be no error. */
#include "check.h"

static void await(const char *file) {
    while (access(file, F_OK)) usleep(10000);
}

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    int is_patient = !strcmp(argv[2], "patient"), word = 0;
    if (!strcmp(argv[1], "client")) {
        await("port");
        CHECK(fgets(port, sizeof port, fopen("port", "r")), "no port");
        OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other));
        await("joined");
        if (is_patient) return sleep(4), MPI_Send(&word, 1, MPI_INT, 0, 0, other), MPI_Finalize();
        if (!strcmp(argv[2], "silent")) CHECK(!system("sleep 2; ip link set eth0 down"), "no cut");
        raise(SIGKILL);
    }
    OK(MPI_Open_port(MPI_INFO_NULL, port));
    FILE *file = fopen("draft", "w");
    fputs(port, file), fclose(file), rename("draft", "port");
    OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other));
    OK(MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN));
    fclose(fopen("joined", "w"));
    int source = is_patient || !strcmp(argv[2], "wild") ? MPI_ANY_SOURCE : 0;
    int error = MPI_Recv(&word, 1, MPI_INT, source, 0, other, MPI_STATUS_IGNORE);
    puts(error ? "failed" : "received");
    return MPI_Finalize();
}
