// ranks: 3
// runs: 300
// launch: --ft
// A rank that is stopped for a while is waited for, not taken for dead. Arg: milliseconds.
#include "ft.h"

int main(int argc, char **argv) {
    start();
    int flag = ~(1 << rank);
    if (rank == 1) {
        signal_in(SIGCONT, 1000 * arg(argc, argv, 1, 300), 1);
        raise(SIGSTOP);
    }
    OK(MPIX_Comm_agree(WORLD, &flag));
    CHECK(flag == ~((1 << size) - 1), "agree flag %x", flag);
    return finish_survivors("ft_stopped", size);
}
