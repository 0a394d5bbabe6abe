// ranks: 2
// abis: standard
// launch: -genv TUTTI_PROTOCOL eager | -genv TUTTI_PROTOCOL pipeline | -genv TUTTI_PROTOCOL get
// launch: -genv TUTTI_PROTOCOL direct -genv TUTTI_TRANSPORT fabric
// A forced protocol carries the messages of every length that it can, and its counter shows that.
#include "check.h"
#include "counters.h"

static const int LENGTHS[] = {1, 32, 33, 56, 57, 4096, 16385, 60000};
enum { MESSAGES = sizeof LENGTHS / sizeof *LENGTHS };

static void pass(int from, int to, int bytes) {
    static char sent[60000], received[60000];
    MPI_Request request = MPI_REQUEST_NULL;
    for (int i = 0; i < bytes; i++) sent[i] = i * 7 + bytes;
    if (rank == from) OK(MPI_Isend(sent, bytes, MPI_CHAR, to, 0, WORLD, &request));
    if (rank == to) OK(MPI_Recv(received, bytes, MPI_CHAR, from, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(rank != to || !memcmp(sent, received, bytes), "%d bytes differ", bytes);
}

int main(void) {
    char name[40];
    start();
    snprintf(name, sizeof name, "messages_%s", getenv("TUTTI_PROTOCOL"));
    variable(name), variable("messages_local");
    for (int i = 0; i < MESSAGES; i++) pass(0, 1, LENGTHS[i]);
    CHECK(rank == 0 || variable(name) == MESSAGES, "%s is %llu", name, variable(name));
    pass(rank, rank, 100);
    CHECK(variable("messages_local") == !strstr(name, "eager"), "%llu local messages", variable("messages_local"));
    return finish(WORLD, "p2p_protocols: %s", name);
}
