/* Ways to lay out the same number of 8-byte integers. */

typedef enum {
    FLAT,
    VECTOR,
    WIDE_ROWS,
    BACKWARDS,
    RESIZED,
    TRANSPOSED,
    PLANE,
    BOX,
    RECORDS,
    IRREGULAR, /* The only one without a stride. */
    SHAPES
} Shape;

static const char *const shape_names[] = {"flat",       "vector", "wide rows", "backwards", "resized",
                                          "transposed", "plane",  "box",       "records",   "irregular"};

/* A layout holds a multiple of this many elements. */
enum { UNIT = 60 };

typedef struct {
    MPI_Datatype type;
    int count;
} Layout;

static MPI_Datatype resized(MPI_Datatype type, MPI_Aint extent) {
    MPI_Datatype wider;
    MPI_Type_create_resized(type, 0, extent, &wider);
    if (type != MPI_INT64_T) MPI_Type_free(&type);
    return wider;
}

/* Runs of 1 to 7 elements and uneven gaps. The later half of the data lies first. */
static MPI_Datatype irregular(int n) {
    int *lengths = malloc(n * sizeof(int)), *places = malloc(n * sizeof(int)), runs = 0, end = 0;
    MPI_Datatype type;
    for (int left = n; left; left -= lengths[runs++]) lengths[runs] = 1 + mix(n, runs) % (left < 7 ? left : 7);
    for (int k = 0; k < runs; k++) {
        int i = (k + runs / 2) % runs;
        places[i] = end, end += lengths[i] + mix(i, n) % 4;
    }
    MPI_Type_indexed(runs, lengths, places, MPI_INT64_T, &type);
    free(lengths), free(places);
    return type;
}

static Layout layout(Shape shape, int n) {
    MPI_Datatype t, element = MPI_INT64_T;
    int count = 1;
    switch (shape) {
    case FLAT: return (Layout){element, n};
    case VECTOR: MPI_Type_vector(n, 1, 2, element, &t); break;
    case WIDE_ROWS: MPI_Type_create_hvector(n / UNIT, UNIT, UNIT * 8 + 24, element, &t); break;
    case BACKWARDS: MPI_Type_vector(n / 3, 3, -4, element, &t); break;
    case RESIZED: t = resized(element, 24), count = n; break;
    case TRANSPOSED: MPI_Type_vector(n / 4, 1, 5, element, &t), t = resized(t, 8), count = 4; break;
    case PLANE:
        MPI_Type_create_subarray(2, (int[]){9, n / 5 + 2}, (int[]){5, n / 5}, (int[]){3, 1}, MPI_ORDER_FORTRAN, element,
                                 &t);
        break;
    case BOX:
        MPI_Type_create_subarray(3, (int[]){6, n / 15 + 3, 4}, (int[]){5, n / 15, 3}, (int[]){1, 2, 1}, MPI_ORDER_C,
                                 element, &t);
        break;
    case RECORDS:
        MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 16}, (MPI_Datatype[]){element, element}, &t);
        t = resized(t, 48), count = n / 3;
        break;
    default: t = irregular(n);
    }
    OK(MPI_Type_commit(&t));
    return (Layout){t, count};
}

static void drop(Layout *l) {
    if (l->type != MPI_INT64_T) MPI_Type_free(&l->type);
}

static long extent_of(MPI_Datatype type) {
    MPI_Aint lowest, extent;
    MPI_Type_get_extent(type, &lowest, &extent);
    return extent;
}

static Buffer buffer_for(Kind kind, Layout l) {
    MPI_Aint lowest, span;
    MPI_Type_get_true_extent(l.type, &lowest, &span);
    return buffer_on(&first_gpu, kind, lowest, l.count ? span + (l.count - 1) * extent_of(l.type) : 0, 0);
}
