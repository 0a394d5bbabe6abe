// ranks: 3
// What differs between machines is as the C compiler and the kernel have it: the sign of char, the format of long
// double, and the page.
#include "check.h"
#include <complex.h>
#include <float.h>
#include <limits.h>
#include <wchar.h>

enum { N = 131 };

static void plain_char(void) {
    char in[N], out[N];
    for (int i = 0; i < N; i++) in[i] = rank == i % size ? (char)0x90 : 0x10;
    OK(MPI_Allreduce(in, out, N, MPI_CHAR, MPI_MAX, WORLD));
    for (int i = 0; i < N; i++) CHECK(out[i] == (CHAR_MIN < 0 ? 0x10 : (char)0x90), "the largest char is %d", out[i]);
}

/* Each result takes the last bit of the format. */
static void long_double(void) {
    long double one = rank == 0 ? 1 : rank == 1 ? LDBL_EPSILON : 0, sum;
    OK(MPI_Allreduce(&one, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD));
    CHECK(sum == 1 + LDBL_EPSILON, "the sum is %La", sum);

    long double complex factor = rank == 0 ? CMPLXL(1 + LDBL_EPSILON, 3) : rank == 1 ? 2 * I : 1, product;
    OK(MPI_Allreduce(&factor, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, WORLD));
    CHECK(product == CMPLXL(-6, 2 + 2 * LDBL_EPSILON), "the product is %La, %La", creall(product), cimagl(product));

    struct {
        long double value;
        int index;
    } pairs[2] = {{1 + (rank == 1) * LDBL_EPSILON, rank}, {-rank, rank}}, best[2];
    OK(MPI_Allreduce(pairs, best, 2, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, WORLD));
    CHECK(best[0].index == 1 && best[1].index == 0, "the maxima are at %d and %d", best[0].index, best[1].index);
}

static void external32(void) {
    long double value = -1 - LDBL_EPSILON, back = 0;
    unsigned char packed[16], expected[16] = {0xbf, 0xff};
    int last_bit = 15 + LDBL_MANT_DIG - 1;
    expected[last_bit / 8] |= 0x80 >> last_bit % 8;
    MPI_Aint written = 0, read = 0;
    OK(MPI_Pack_external("external32", &value, 1, MPI_LONG_DOUBLE, packed, 16, &written));
    OK(MPI_Unpack_external("external32", packed, 16, &read, &back, 1, MPI_LONG_DOUBLE));
    CHECK(!memcmp(packed, expected, 16) && back == value, "%La came back as %La", value, back);
}

#define FITS(T, TYPE)                                                                                        \
    do {                                                                                                     \
        MPI_Aint lb, extent;                                                                                 \
        OK(MPI_Type_get_extent(TYPE, &lb, &extent));                                                         \
        CHECK(extent == sizeof(T), "%s has an extent of %ld", #TYPE, (long)extent);                          \
    } while (0)

static void extents(void) {
    FITS(long, MPI_LONG);
    FITS(wchar_t, MPI_WCHAR);
    FITS(_Bool, MPI_C_BOOL);
    FITS(long double, MPI_LONG_DOUBLE);
    FITS(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    FITS(MPI_Aint, MPI_AINT);
    FITS(MPI_Offset, MPI_OFFSET);
    FITS(MPI_Count, MPI_COUNT);
}

static void pages(void) {
    char *base;
    MPI_Win window;
    OK(MPI_Win_allocate(100, 1, MPI_INFO_NULL, WORLD, &base, &window));
    CHECK((uintptr_t)base % getpagesize() == 0, "a window at %p shares its page", (void *)base);
    OK(MPI_Win_free(&window));
}

int main(void) {
    start();
    plain_char();
    long_double();
    external32();
    extents();
    pages();
    return finish(WORLD, "machine_types with pages of %d", getpagesize());
}
