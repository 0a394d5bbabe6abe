/* Stands in for a rank that opens the fabric, without the memory that libfabric takes: in four fences it publishes an
 * address of the usual length, and then it looks up some others'. It speaks runtime/protocol.rs to its agent. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PUT "05"
#define FENCE "06"
#define GET "07"
#define KEY "06666162726963"
enum { FENCES = 4, LOOKUPS = 8, ADDRESS_BYTES = 48 };

int main(void) {
    int fd = atoi(getenv("PMI_FD")), rank = atoi(getenv("PMI_RANK")), size = atoi(getenv("PMI_SIZE"));
    FILE *answers = fdopen(fd, "r");
    char line[256], expected[256];
    for (int fence = 1; fence <= FENCES; fence++) {
        if (fence == FENCES) dprintf(fd, "cmd=tutti data=" PUT KEY "%02x%0*x\n", ADDRESS_BYTES, 2 * ADDRESS_BYTES, rank);
        dprintf(fd, "cmd=tutti data=" FENCE "\n");
        if (!fgets(line, sizeof line, answers)) return 1;
    }
    for (int lookup = 0; lookup < LOOKUPS; lookup++) {
        int other = (rank + lookup * size / LOOKUPS + 1) % size, rest = other;
        dprintf(fd, "cmd=tutti data=" GET);
        for (; rest >= 0x80; rest >>= 7) dprintf(fd, "%02x", (rest & 0x7f) | 0x80);
        dprintf(fd, "%02x" KEY "\n", rest);
        sprintf(expected, "%0*x\n", 2 * ADDRESS_BYTES, other);
        if (!fgets(line, sizeof line, answers) || !strstr(line, expected)) return 2;
    }
    if (rank == size - 1) printf("%d ranks\n", size);
}
