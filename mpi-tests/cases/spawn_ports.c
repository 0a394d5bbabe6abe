// ranks: 2 4
// Bad, closed and unattended ports give MPI_ERR_PORT on every rank, and messages move while a root waits on one.
#include "check.h"

enum { LONG = 1 << 20 };

static void refused(const char *port, MPI_Info info, MPI_Comm comm, const char *what) {
    MPI_Comm c;
    int e = MPI_Comm_connect(port, info, 0, comm, &c);
    CHECK(class_of(e) == MPI_ERR_PORT && c == MPI_COMM_NULL, "%s: class %d", what, class_of(e));
}

int main(void) {
    static char data[LONG];
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm half, inter;
    MPI_Info impatient;
    MPI_Request send = MPI_REQUEST_NULL;
    start();
    int is_client = rank % 2, n;
    OK(MPI_Info_create(&impatient));
    OK(MPI_Info_set(impatient, "timeout", "0.05"));
    OK(MPI_Comm_split(WORLD, is_client, 0, &half));
    if (rank == 0) OK(MPI_Open_port(MPI_INFO_NULL, port));
    OK(MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD));

    refused("no port", MPI_INFO_NULL, half, "malformed");
    if (is_client) {
        refused(port, impatient, half, "unattended");
        CHECK(class_of(MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &inter)) == MPI_ERR_PORT, "another's port");
    }
    OK(MPI_Barrier(WORLD));

    /* The caller that gave up is still in the queue, and the client comes only once it has this message. */
    if (rank == 0) OK(MPI_Issend(data, LONG, MPI_CHAR, 1, 0, WORLD, &send));
    if (rank == 1) OK(MPI_Recv(data, LONG, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK((is_client ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &inter));
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    OK(MPI_Allreduce(&is_client, &n, 1, MPI_INT, MPI_SUM, inter));
    CHECK(n == (is_client ? 0 : size / 2), "the other side has %d clients", n);
    OK(MPI_Comm_disconnect(&inter));

    if (rank == 0) OK(MPI_Close_port(port));
    OK(MPI_Barrier(WORLD));
    refused(port, MPI_INFO_NULL, half, "closed");
    CHECK(class_of(MPI_Close_port(port)) == MPI_ERR_PORT, "closed twice");
    return finish(WORLD, "spawn_ports");
}
