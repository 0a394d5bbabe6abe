// ranks: 1 2 3 5
// launch: -genv TUTTI_TRANSPORT auto | -launcher fork -hosts a,b
// Random views, memory types, hints and forms of call agree with a serial model of the file, for writes and for
// overlapping reads across the end of the file. Args: seed, rounds.
#include "check.h"
#include <fcntl.h>

#define PATH "io_random.dat"
enum { MOST_PIECES = 64, GAP = -1, FORMS = 5, UNTOUCHED = 0xee };

/* A tile of the file, cut into pieces that each belong to one rank or to none. */
struct tiling {
    int pieces, length[MOST_PIECES], owner[MOST_PIECES];
    MPI_Aint start[MOST_PIECES], extent, displacement;
};

static uint64_t state; /* the same on all ranks */

static int below(int limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static struct tiling random_tiling(void) {
    static const int LONGEST[] = {1, 8, 8, 100, 100, 3000, 70000};
    int longest = LONGEST[below(7)], regular = below(2), gaps = below(2), length = 1 + below(longest);
    struct tiling t = {.pieces = regular ? size + gaps : 1 + below(longest > 3000 ? 6 : MOST_PIECES)};
    t.displacement = below(5000);
    for (int i = 0; i < t.pieces; i++) {
        t.owner[i] = (regular ? i : below(size + gaps)) - gaps;
        t.length[i] = regular ? length : 1 + below(longest);
        t.start[i] = t.extent;
        t.extent += t.length[i];
    }
    return t;
}

static MPI_Datatype filetype_of(const struct tiling *t, int owner) {
    int lengths[MOST_PIECES];
    MPI_Datatype pieces, tile;
    for (int i = 0; i < t->pieces; i++) lengths[i] = t->owner[i] == owner ? t->length[i] : 0;
    MPI_Type_create_hindexed(t->pieces, lengths, t->start, MPI_BYTE, &pieces);
    MPI_Type_create_resized(pieces, 0, t->extent, &tile);
    MPI_Type_commit(&tile);
    MPI_Type_free(&pieces);
    return tile;
}

/* The model of a view: the file offsets of an owner's bytes in the first tiles. Returns how many there are. */
static int offsets_of(const struct tiling *t, int owner, int tiles, int *offsets) {
    int count = 0;
    for (int tile = 0; tile < tiles; tile++)
        for (int i = 0; i < t->pieces; i++)
            for (int byte = 0; t->owner[i] == owner && byte < t->length[i]; byte++)
                offsets[count++] = t->displacement + tile * t->extent + t->start[i] + byte;
    return count;
}

static MPI_Info random_hints(int file_bytes) {
    static const char *SWITCH[] = {"enable", "enable", "automatic", "disable"};
    const char *keys[] = {"cb_nodes", "cb_buffer_size", "striping_unit"};
    int numbers[] = {1 + below(size + 1), 1 + file_bytes / 40 + below(file_bytes / 4 + 1), 1 + below(6000)};
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < 3; i++) {
        char text[16];
        sprintf(text, "%d", numbers[i]);
        if (below(4)) MPI_Info_set(info, keys[i], text);
    }
    MPI_Info_set(info, "romio_cb_read", SWITCH[below(4)]);
    MPI_Info_set(info, "romio_cb_write", SWITCH[below(4)]);
    return info;
}

/* Moves `count` bytes that lie `stride` apart in memory, and returns the count in the status. */
static int move(MPI_File f, int writes, int form, int offset, unsigned char *data, int count, int stride) {
    MPI_Datatype type;
    MPI_Request request;
    MPI_Status status;
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &type);
    MPI_Type_commit(&type);
#define EITHER(write, read, ...) OK(writes ? write(__VA_ARGS__) : read(__VA_ARGS__))
    if (form == 0) EITHER(MPI_File_write_at_all, MPI_File_read_at_all, f, offset, data, count, type, &status);
    if (form == 1) EITHER(MPI_File_write_at, MPI_File_read_at, f, offset, data, count, type, &status);
    if (form == 2) EITHER(MPI_File_iwrite_at_all, MPI_File_iread_at_all, f, offset, data, count, type, &request);
    if (form == 3) EITHER(MPI_File_iwrite_at, MPI_File_iread_at, f, offset, data, count, type, &request);
    if (form == 4) EITHER(MPI_File_write_at_all_begin, MPI_File_read_at_all_begin, f, offset, data, count, type);
    MPI_Type_free(&type);
    if (form == 2 || form == 3) OK(MPI_Wait(&request, &status));
    if (form == 4) EITHER(MPI_File_write_at_all_end, MPI_File_read_at_all_end, f, data, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    return count;
}

struct round {
    struct tiling tiling;
    int number, tiles, capacity, file_size, *offsets;
    unsigned char *model, *data;
    MPI_Info hints;
    MPI_File file;
};

static void set_view(struct round *r, int owner) {
    MPI_Datatype filetype = filetype_of(&r->tiling, owner);
    OK(MPI_File_set_view(r->file, r->tiling.displacement, MPI_BYTE, filetype, "native", r->hints));
    MPI_Type_free(&filetype);
}

/* Usually all of `total`, else a part of it or nothing. */
static void random_part(int total, int *first, int *count) {
    int whole = below(3);
    *first = whole ? 0 : below(total + 1);
    *count = whole ? total : below(2) * below(total - *first + 1);
}

static void write_round(struct round *r) {
    int stride = 1 + below(2) * below(3), form = below(FORMS), my_first = 0, my_count = 0;
    for (int owner = 0; owner < size; owner++) {
        int first, count;
        random_part(offsets_of(&r->tiling, owner, r->tiles, r->offsets), &first, &count);
        for (int i = 0; i < count; i++) {
            int at = r->offsets[first + i];
            r->model[at] = 1 + below(200);
            if (at >= r->file_size) r->file_size = at + 1;
            if (owner == rank) r->data[i * stride] = r->model[at];
        }
        if (owner == rank) my_first = first, my_count = count;
    }
    set_view(r, rank);
    int written = move(r->file, 1, form, my_first, r->data, my_count, stride);
    CHECK(written == my_count, "round %d form %d: wrote %d of %d", r->number, form, written, my_count);
    MPI_Barrier(WORLD);
    int fd = open(PATH, O_RDONLY), length = read(fd, r->data, r->capacity + 1);
    close(fd);
    CHECK(length == r->file_size && !memcmp(r->data, r->model, length),
          "round %d form %d: the file of %d bytes differs from the model of %d", r->number, form, length, r->file_size);
}

static void read_round(struct round *r) {
    int stride = 1 + below(2) * below(3), form = below(FORMS), my_owner = 0, first = 0, count = 0, there = 0;
    if (below(2)) OK(MPI_File_set_size(r->file, r->file_size = below(r->file_size + 1)));
    for (int reader = 0; reader < size; reader++) {
        int owner = below(3) ? reader : below(size + 1) - 1, part[2];
        random_part(offsets_of(&r->tiling, owner, r->tiles, r->offsets), &part[0], &part[1]);
        if (reader == rank) my_owner = owner, first = part[0], count = part[1];
    }
    offsets_of(&r->tiling, my_owner, r->tiles, r->offsets);
    while (there < count && r->offsets[first + there] < r->file_size) there++;
    set_view(r, my_owner);
    memset(r->data, UNTOUCHED, count * stride + 1);
    int got = move(r->file, 0, form, first, r->data, count, stride), wrong = 0;
    for (int i = 0; i <= count * stride; i++)
        wrong += r->data[i] != (i % stride || i / stride >= there ? UNTOUCHED : r->model[r->offsets[first + i / stride]]);
    CHECK(got == there && !wrong, "round %d form %d: read %d, want %d; %d wrong", r->number, form, got, there, wrong);
}

static void play(int number) {
    struct round r = {.number = number, .tiling = random_tiling()};
    r.tiles = 1 + below(1 + (below(20) ? 30000 : 1500000) / r.tiling.extent);
    r.capacity = r.tiling.displacement + r.tiles * r.tiling.extent;
    r.model = calloc(r.capacity, 1);
    r.data = malloc(3 * r.capacity + 1);
    r.offsets = malloc(r.capacity * sizeof(int));
    r.hints = random_hints(r.capacity);
    r.file_size = below(r.capacity + 1);
    memset(r.model, 0xdd, r.file_size);
    if (rank == 0) {
        int fd = open(PATH, O_CREAT | O_TRUNC | O_WRONLY, 0600);
        CHECK(write(fd, r.model, r.file_size) == r.file_size, "cannot prepare the file");
        close(fd);
    }
    OK(MPI_File_open(WORLD, PATH, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &r.file));
    write_round(&r);
    read_round(&r);
    OK(MPI_File_close(&r.file));
    MPI_Info_free(&r.hints);
    free(r.model), free(r.data), free(r.offsets);
}

int main(int argc, char **argv) {
    start();
    int seed = arg(argc, argv, 1, 1), rounds = arg(argc, argv, 2, 60);
    state = seed * 100 + size;
    for (int round = 0; round < rounds; round++) play(round);
    return finish(WORLD, "io_random seed=%d rounds=%d", seed, rounds);
}
