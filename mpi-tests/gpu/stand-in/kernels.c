/* Runs the little of PTX that Tutti's kernels use, one thread after another, and ends the process at an access that is
 * misaligned or leaves its allocation. That tries their arithmetic and their callers. Only a GPU shows that they compile,
 * and are right when threads run at once. */
#include "state.h"

enum { MOST_NAMES = 64, MOST_INSTRUCTIONS = 128, MOST_OPERANDS = 4 };

#define OPCODES(X) X(ld) X(st) X(mov) X(cvt) X(add) X(sub) X(mul) X(mad) X(div) X(rem) X(shr) X(and) X(or) X(xor) \
    X(setp) X(selp) X(bra) X(ret)
#define X(name) OP_##name,
typedef enum { OPCODES(X) OPCODE_COUNT } Opcode;
#undef X

typedef struct {
    Opcode opcode;
    char letter, comparison[3];
    int bits, guard, operands[MOST_OPERANDS];
    bool is_wide, is_pair, is_parameter;
} Instruction;

/* Registers, constants, parameters and labels all have a name and a value. The first is the constant 0. */
typedef struct {
    CUcontext context;
    unsigned long long life;
    char names[MOST_NAMES][16];
    uint64_t values[MOST_NAMES];
    int name_count, parameters[MOST_OPERANDS], parameter_bytes[MOST_OPERANDS], parameter_count, length;
    Instruction code[MOST_INSTRUCTIONS];
} Kernel;

typedef struct {
    Kernel kernel;
    unsigned groups, threads;
} Launch;

static int number_of(Kernel *k, const char *name) {
    for (int i = 0; i < k->name_count; i++)
        if (!strcmp(k->names[i], name)) return i;
    if (k->name_count == MOST_NAMES) abort();
    snprintf(k->names[k->name_count], sizeof *k->names, "%s", name);
    k->values[k->name_count] = strtoull(name, NULL, 10);
    return k->name_count++;
}

static bool parse_statement(Kernel *k, char *statement) {
#define X(name) #name,
    static const char *const opcodes[] = {OPCODES(X)};
#undef X
    static const char *const separators = " \t\n,[]{}+";
    char *rest, *word = strtok_r(statement, separators, &rest);
    if (word && word[strlen(word) - 1] == ':') {
        word[strlen(word) - 1] = 0;
        k->values[number_of(k, word)] = k->length;
        word = strtok_r(NULL, separators, &rest);
    }
    if (!word || !strcmp(word, ".reg")) return true;
    Instruction *it = &k->code[k->length++];
    if (*word == '@') it->guard = number_of(k, word + 1), word = strtok_r(NULL, separators, &rest);
    const char *type = strrchr(word, '.');
    if (type) it->letter = type[1], it->bits = atoi(type + 2);
    it->is_wide = strstr(word, ".wide"), it->is_pair = strstr(word, ".v2"), it->is_parameter = strstr(word, ".param");
    sscanf(word, "setp.%2s", it->comparison);
    word[strcspn(word, ".")] = 0;
    while (it->opcode < OPCODE_COUNT && strcmp(opcodes[it->opcode], word)) it->opcode++;
    for (int i = 0; i < MOST_OPERANDS && (word = strtok_r(NULL, separators, &rest)); i++) it->operands[i] = number_of(k, word);
    return it->opcode < OPCODE_COUNT && k->length < MOST_INSTRUCTIONS;
}

CUresult cuModuleLoadData(void **module, const void *image) {
    ENTER_CONTEXT;
    if (!is_set("STAND_IN_KERNELS", "on")) return CUDA_ERROR_NOT_SUPPORTED;
    Kernel *k = *module = calloc(1, sizeof *k);
    char *text = strdup(image), *rest, name[16];
    k->context = current(), k->life = current()->id, number_of(k, "0");
    for (char *comment; (comment = strstr(text, "//"));) memset(comment, ' ', strcspn(comment, "\n"));
    char *body = strchr(text, '{'), *parameter = text;
    for (int bits; (parameter = strstr(parameter + 1, ".param ")) && sscanf(parameter, ".param .u%d %15[a-z]", &bits, name) == 2;)
        k->parameter_bytes[k->parameter_count] = bits / 8, k->parameters[k->parameter_count++] = number_of(k, name);
    bool is_understood = true;
    for (char *it = strtok_r(body, ";", &rest); it && is_understood; it = strtok_r(NULL, ";", &rest))
        is_understood = parse_statement(k, it);
    free(text);
    return is_understood ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_VALUE, "instruction %d is unknown", k->length);
}

CUresult cuModuleGetFunction(void **function, void *module, const char *name) {
    ENTER_CONTEXT;
    *function = module;
    return CUDA_SUCCESS;
}

static void *memory_at(uint64_t address, size_t bytes) {
    const Region *region = region_at((void *)address);
    size_t offset = region ? (char *)address - region->start : 0;
    if (region && address % bytes == 0 && offset + bytes <= region->bytes) return region->data + offset;
    fprintf(stderr, "stand-in: a kernel touches %zu bytes at %#lx\n", bytes, address);
    abort();
}

static double real(uint64_t bits, int width) {
    union { uint64_t bits; float narrow; double wide; } it = {bits};
    return width == 32 ? it.narrow : it.wide;
}

/* Rounding a sum or a product of floats twice does no harm, as a double has more than twice their digits. */
static uint64_t bits_of(double value, int width) {
    union { uint64_t bits; float narrow; double wide; } it = {0};
    if (width == 32) it.narrow = value;
    else it.wide = value;
    return it.bits;
}

static bool holds(const Instruction *it, uint64_t a, uint64_t b) {
    int shift = 64 - it->bits;
#define ORDER(x, y) ((x) < (y) ? 'l' : (x) > (y) ? 'g' : (x) == (y) ? 'e' : 0)
    char order = it->letter == 'f'   ? ORDER(real(a, it->bits), real(b, it->bits))
                 : it->letter == 's' ? ORDER((int64_t)(a << shift), (int64_t)(b << shift))
                                     : ORDER(a, b);
    return order && (order == it->comparison[0] || order == it->comparison[1]);
}

static void run_thread(Kernel *k) {
    uint64_t *v = k->values;
    for (const Instruction *it = k->code;; it++) {
        if (it->guard && !v[it->guard]) continue;
        const int *o = it->operands;
        uint64_t a = v[o[1]], b = v[o[2]], c = v[o[3]], result = 0;
        size_t bytes = it->bits / 8;
        bool is_real = it->letter == 'f';
        switch (it->opcode) {
        case OP_ret: return;
        case OP_bra: it = k->code + v[o[0]] - 1; continue;
        case OP_st:
            if (it->is_pair) memcpy(memory_at(v[o[0]], 16), (uint64_t[]){a, b}, 16);
            else memcpy(memory_at(v[o[0]], bytes), &a, bytes);
            continue;
        case OP_ld:
            if (it->is_parameter) result = a;
            else if (it->is_pair) result = *(uint64_t *)memory_at(b, 16), memcpy(&v[o[1]], memory_at(b + 8, 8), 8);
            else memcpy(&result, memory_at(a + b, bytes), bytes);
            break;
        case OP_mov: case OP_cvt: result = a; break;
        case OP_add: result = is_real ? bits_of(real(a, it->bits) + real(b, it->bits), it->bits) : a + b; break;
        case OP_mul: result = is_real ? bits_of(real(a, it->bits) * real(b, it->bits), it->bits) : a * b; break;
        case OP_sub: result = a - b; break;
        case OP_mad: result = a * b + c; break;
        case OP_div: result = a / b; break;
        case OP_rem: result = a % b; break;
        case OP_shr: result = a >> b; break;
        case OP_and: result = a & b; break;
        case OP_or: result = a | b; break;
        case OP_xor: result = a ^ b; break;
        case OP_setp: result = holds(it, a, b); break;
        case OP_selp: result = c ? a : b; break;
        case OPCODE_COUNT: abort();
        }
        v[o[0]] = it->bits == 32 && !it->is_wide ? (uint32_t)result : result;
    }
}

static void run_grid(void *state) {
    Launch *launch = state;
    Kernel *k = &launch->kernel;
    uint64_t *group = &k->values[number_of(k, "%ctaid.x")], *thread = &k->values[number_of(k, "%tid.x")];
    k->values[number_of(k, "%nctaid.x")] = launch->groups, k->values[number_of(k, "%ntid.x")] = launch->threads;
    for (*group = 0; *group < launch->groups; ++*group)
        for (*thread = 0; *thread < launch->threads; ++*thread) run_thread(k);
}

CUresult cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    ENTER_CONTEXT;
    TRY(resolve(&stream));
    Kernel *k = function;
    if (k->context != current() || k->life != current()->id)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the kernel is another context's");
    if (!grid_x || !block_x || grid_y * grid_z * block_y * block_z != 1 || block_x > 1024)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a launch of %u groups of %u threads", grid_x, block_x);
    Launch *launch = malloc(sizeof *launch);
    *launch = (Launch){*k, grid_x, block_x};
    for (int i = 0; i < k->parameter_count; i++)
        memcpy(&launch->kernel.values[k->parameters[i]], parameters[i], k->parameter_bytes[i]);
    counts.launches++;
    queue(stream, (Work){.kernel = run_grid, .staged = (char *)launch});
    return CUDA_SUCCESS;
}
