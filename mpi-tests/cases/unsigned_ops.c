// ranks: 2
// Unsigned MIN/MAX respect the top bit and SUM wraps as in C, in both the vector body and the scalar tail of
// a buffer.
#include "check.h"

enum { N = 259 };

static uint64_t value(int of_rank, int i) {
    uint64_t x = (uint64_t)(of_rank * N + i + 1) * 0xd1342543de82ef95u;
    return (x ^ x >> 31) * 0xd1342543de82ef95u >> (i % 2);
}

#define TRY(T, TYPE)                                                                                         \
    do {                                                                                                     \
        MPI_Op ops[3] = {MPI_MIN, MPI_MAX, MPI_SUM};                                                         \
        const char *names[3] = {"MIN", "MAX", "SUM"};                                                        \
        for (int o = 0; o < 3; o++) {                                                                        \
            T in[N], out[N];                                                                                 \
            for (int i = 0; i < N; i++) in[i] = (T)value(rank, i);                                           \
            OK(MPI_Allreduce(in, out, N, TYPE, ops[o], WORLD));                                              \
            for (int i = 0; i < N; i++) {                                                                    \
                T w = (T)value(0, i);                                                                        \
                for (int r = 1; r < size; r++) {                                                             \
                    T x = (T)value(r, i);                                                                    \
                    w = o == 0 ? (x < w ? x : w) : o == 1 ? (x > w ? x : w) : (T)(w + x);                    \
                }                                                                                            \
                CHECK(out[i] == w, "%s of %s, element %d", names[o], #TYPE, i);                              \
            }                                                                                                \
        }                                                                                                    \
    } while (0)

int main(void) {
    start();
    TRY(uint8_t, MPI_UINT8_T);
    TRY(uint16_t, MPI_UINT16_T);
    TRY(uint32_t, MPI_UINT32_T);
    TRY(uint64_t, MPI_UINT64_T);
    TRY(unsigned char, MPI_UNSIGNED_CHAR);
    TRY(unsigned short, MPI_UNSIGNED_SHORT);
    TRY(unsigned, MPI_UNSIGNED);
    TRY(unsigned long, MPI_UNSIGNED_LONG);
    TRY(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    return finish(WORLD, "unsigned_ops");
}
