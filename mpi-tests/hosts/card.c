/* A stand-in for libfabric (TUTTI_LIBFABRIC) that makes the real `tcp` provider as strict as a network card. It aborts
 * on a buffer outside an enabled region of the right access, on a region that closes under an operation, and on a long
 * injection. It overwrites each context, and with CARD_REPORT prints its counts as the endpoint closes.
 *
 * CARD_LIKE   verbs, efa, cxi or opx: demands that provider's modes. Unset, all of them.
 * CARD_COUNT  so many cards; CARD_SLOW of them, the first, have a tenth of the speed
 * CARD_DEAD   so many of the first cards do not open; CARD_TCP also offers plain tcp
 * CARD_FAULT  loses every n-th arrival, and reports an error without a context, as ofi_rxm can; with one under CARD_BLAME
 * CARD_TRUNC  makes that error a truncation
 * CARD_PIN    the bytes that may be registered at a time */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(library(), #name))
/* Makes a table of functions ours to change, and keeps the provider's in `saved`. */
#define OWN(saved, place) do { static __typeof__(saved) copy; copy = saved = *(place); (place) = &copy; } while (0)
#define NEED(ok) do { if (!(ok)) fprintf(stderr, "card: broken rule: %s\n", #ok), abort(); } while (0)

enum { INJECT_SIZE = 128, ADDRESS_BITS = 48, BASIC = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY };
#define REMOTE (FI_REMOTE_READ | FI_REMOTE_WRITE)

typedef struct { const char *name; int modes; uint64_t context; int has_fd; size_t key_bytes; } Kind;
typedef struct { struct fid_mr mr, *real; const char *start; size_t bytes; uint64_t access; int bound, enabled, users; } Region;
/* What the real provider has for a context. */
typedef struct { struct fi_context2 scratch; void *context; Region *region; } Operation;

static struct fi_ops_fabric fabric_ops;
static struct fi_ops_domain domain_ops;
static struct fi_ops_mr mr_ops;
static struct fi_ops_cq cq_ops;
static struct fi_ops_msg msg_ops;
static struct fi_ops_rma rma_ops;
static struct fi_ops endpoint_ops;
static char opened[64], *true_provider, *true_domain;
static long regions, pinned, injected, arrivals, is_fault_due, is_closed;
static void *blamed;

static long knob(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

static const Kind *kind(void) {
    static const Kind KINDS[] = {
        {"", BASIC | FI_MR_ENDPOINT, FI_CONTEXT2, 1, 8},
        {"verbs", BASIC, 0, 1, 8},
        {"efa", BASIC, FI_CONTEXT2, 0, 8},
        {"cxi", FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 0, 0, 8},
        {"opx", 0, FI_CONTEXT2, 0, 4},
    }, *found;
    for (size_t i = 0; !found; i++) {
        NEED(i < sizeof KINDS / sizeof *KINDS);
        if (!strcmp(KINDS[i].name, getenv("CARD_LIKE") ?: "")) found = &KINDS[i];
    }
    return found;
}

static void *library(void) {
    static void *handle;
    return handle ? handle : (handle = dlopen(getenv("CARD_REAL") ?: "libfabric.so.1", RTLD_NOW | RTLD_DEEPBIND));
}

uint32_t fi_version(void) { return REAL(fi_version)(); }
const char *fi_strerror(int code) { return REAL(fi_strerror)(code); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }

/* Copies of a description share it. */
static int nic_control(fid_t nic, int command, void *copy) { return *(fid_t *)copy = nic, command == FI_DUP ? 0 : -FI_ENOSYS; }
static int nic_close(fid_t nic) { return !nic; }

static struct fid_nic *new_nic(size_t speed) {
    static struct fi_ops ops = {.size = sizeof ops, .close = nic_close, .control = nic_control};
    struct fid_nic *nic = calloc(1, sizeof *nic);
    nic->fid.ops = &ops, nic->link_attr = calloc(1, sizeof *nic->link_attr), nic->link_attr->speed = speed;
    return nic;
}

static struct fi_info *new_card(const struct fi_info *base, long number) {
    struct fi_info *card = fi_dupinfo(base);
    card->fabric_attr->prov_name = strdup("card");
    sprintf(card->domain_attr->name = malloc(32), "card%ld", number);
    card->domain_attr->mr_mode = kind()->modes, card->domain_attr->mr_key_size = kind()->key_bytes;
    card->mode |= kind()->context, card->tx_attr->inject_size = INJECT_SIZE;
    card->nic = new_nic(number < knob("CARD_SLOW") ? 1e10 : 1e11);
    return card;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **out) {
    if ((~hints->domain_attr->mr_mode & kind()->modes) || (~hints->mode & kind()->context)) return -FI_ENODATA;
    struct fi_info *list, *base = NULL;
    int result = REAL(fi_getinfo)(version, node, service, flags, hints, &list);
    if (result) return result;
    for (struct fi_info *offer = list; offer; offer = offer->next) {
        int fits = !strncmp(offer->fabric_attr->prov_name, "tcp", 3) && offer->addr_format == FI_SOCKADDR_IN;
        const char *interface = getenv("TUTTI_TRANSPORT") ? "lo" : "eth0";
        if (fits && !base && !strcmp(offer->domain_attr->name, interface)) base = offer;
    }
    NEED(base);
    true_provider = strdup(base->fabric_attr->prov_name), true_domain = strdup(base->domain_attr->name);
    *out = knob("CARD_TCP") ? fi_dupinfo(base) : NULL;
    for (long number = knob("CARD_COUNT") ?: 1; number--;) {
        struct fi_info *card = new_card(base, number);
        card->next = *out, *out = card;
    }
    return 0;
}

static struct fi_info *undisguised(struct fi_info *info) {
    info = fi_dupinfo(info);
    info->fabric_attr->prov_name = true_provider, info->domain_attr->name = true_domain;
    info->domain_attr->mr_mode = 0, info->domain_attr->mr_key_size = 8, info->mode = 0;
    return info;
}

/* Regions. A closed one is never freed, so that its further use shows. */

static int region_close(fid_t fid) {
    Region *region = (Region *)fid;
    NEED(!region->users || is_closed);
    pinned -= region->bytes, region->enabled = 0;
    return region->real ? fi_close(&region->real->fid) : 0;
}

static int region_bind(fid_t fid, fid_t endpoint, uint64_t flags) {
    NEED(kind()->modes & FI_MR_ENDPOINT && endpoint->fclass == FI_CLASS_EP && !flags);
    return ((Region *)fid)->bound = 1, 0;
}

static int region_enable(fid_t fid, int command, void *argument) {
    Region *region = (Region *)fid;
    NEED(command == FI_ENABLE && region->bound && !argument);
    return region->enabled = 1, region->mr.key = region->real ? fi_mr_key(region->real) : 0, 0;
}

/* A key of ours holds its region's address, from which an origin finds the offset that `tcp` wants. */
static int on_register(fid_t domain, const void *start, size_t bytes, uint64_t access, uint64_t offset, uint64_t key,
                       uint64_t flags, struct fid_mr **out, void *context) {
    static struct fi_ops ops = {.size = sizeof ops, .close = region_close, .bind = region_bind, .control = region_enable};
    if (knob("CARD_PIN") && pinned + (long)bytes > knob("CARD_PIN")) return -FI_ENOMEM;
    if (kind()->modes & FI_MR_PROV_KEY) key = (uint64_t)(regions % 0x7fff) << ADDRESS_BITS | (uintptr_t)start;
    else NEED(key >> 8 * kind()->key_bytes == 0);
    struct fid_mr *real = NULL;
    int result = access & REMOTE ? mr_ops.reg(domain, start, bytes, access, offset, key, flags, &real, context) : 0;
    if (result) return result;
    int is_ready = !(kind()->modes & FI_MR_ENDPOINT);
    Region *region = malloc(sizeof *region);
    struct fid_mr mr = {{FI_CLASS_MR, context, &ops}, region, is_ready ? key : FI_KEY_NOTAVAIL};
    *region = (Region){mr, real, start, bytes, access, .enabled = is_ready};
    regions++, pinned += bytes;
    return *out = &region->mr, 0;
}

static uint64_t offset_of(uint64_t address, uint64_t key) {
    return kind()->modes & FI_MR_VIRT_ADDR ? address - (key & ((1ull << ADDRESS_BITS) - 1)) : address;
}

/* Operations. */

static Operation *begin(const char *start, size_t bytes, Region *region, uint64_t access, void *context) {
    NEED(region || !(kind()->modes & FI_MR_LOCAL));
    NEED(!region || (region->enabled && region->access & access));
    NEED(!region || (start >= region->start && start + bytes <= region->start + region->bytes));
    if (kind()->context) memset(context, 0xa5, sizeof(struct fi_context2));
    if (region) region->users++;
    Operation *operation = malloc(sizeof *operation);
    *operation = (Operation){.context = context, .region = region};
    return operation;
}

static void *end(Operation *operation) {
    if (!operation) return NULL;
    void *context = operation->context;
    if (operation->region) operation->region->users--;
    return free(operation), context;
}

static ssize_t posted(Operation *operation, ssize_t result) { return result ? end(operation), result : 0; }

static ssize_t on_send(struct fid_ep *ep, const void *start, size_t bytes, void *region, fi_addr_t to, void *context) {
    Operation *operation = begin(start, bytes, region, FI_SEND, context);
    return posted(operation, msg_ops.send(ep, start, bytes, NULL, to, operation));
}

static ssize_t on_receive(struct fid_ep *ep, void *start, size_t bytes, void *region, fi_addr_t from, void *context) {
    Operation *operation = begin(start, bytes, region, FI_RECV, context);
    return posted(operation, msg_ops.recv(ep, start, bytes, NULL, from, operation));
}

static ssize_t on_inject(struct fid_ep *ep, const void *start, size_t bytes, fi_addr_t to) {
    NEED(bytes <= INJECT_SIZE);
    ssize_t result = msg_ops.inject(ep, start, bytes, to);
    return injected += !result, result;
}

static ssize_t on_read(struct fid_ep *ep, void *start, size_t bytes, void *region, fi_addr_t from, uint64_t address,
                       uint64_t key, void *context) {
    Operation *operation = begin(start, bytes, region, FI_READ, context);
    return posted(operation, rma_ops.read(ep, start, bytes, NULL, from, offset_of(address, key), key, operation));
}

static ssize_t on_write(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags) {
    NEED(given->iov_count == 1 && given->rma_iov_count == 1 && flags & FI_DELIVERY_COMPLETE);
    struct fi_msg_rma message = *given;
    struct fi_rma_iov place = *given->rma_iov;
    place.addr = offset_of(place.addr, place.key);
    message.context = begin(given->msg_iov->iov_base, given->msg_iov->iov_len, *given->desc, FI_WRITE, given->context);
    message.rma_iov = &place, message.desc = NULL;
    return posted(message.context, rma_ops.writemsg(ep, &message, flags));
}

/* libfabric itself reads with no room, to learn whether the caller may sleep. */
static ssize_t on_completions(struct fid_cq *queue, void *entries, size_t room) {
    struct fi_cq_msg_entry *entry = entries;
    long fault = knob("CARD_FAULT");
    ssize_t count = is_fault_due ? -FI_EAVAIL : cq_ops.read(queue, entries, fault && room ? 1 : room);
    for (ssize_t i = 0; i < count; i++) entry[i].op_context = end(entry[i].op_context);
    if (fault && count == 1 && entry->flags & FI_RECV && ++arrivals % fault == 0)
        is_fault_due = 1, blamed = knob("CARD_BLAME") ? entry->op_context : NULL;
    return is_fault_due ? -FI_EAVAIL : count;
}

static ssize_t on_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags) {
    if (is_fault_due) {
        entry->op_context = blamed, entry->err = knob("CARD_TRUNC") ? FI_ETRUNC : FI_EIO, entry->prov_errno = FI_EIO;
        is_fault_due = 0;
        return 1;
    }
    ssize_t count = cq_ops.readerr(queue, entry, flags);
    if (count == 1) entry->op_context = end(entry->op_context);
    return count;
}

static const char *on_explain(struct fid_cq *queue, int code, const void *data, char *room, size_t bytes) {
    return code == FI_EIO ? "the card has hiccups" : cq_ops.strerror(queue, code, data, room, bytes);
}

/* Objects. */

static int on_close(fid_t endpoint) {
    if (knob("CARD_REPORT")) fprintf(stderr, "card: used %s regions %ld injected %ld\n", opened, regions, injected);
    return is_closed = 1, endpoint_ops.close(endpoint);
}

static int on_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context) {
    int result = domain_ops.endpoint(domain, undisguised(info), out, context);
    if (result) return result;
    OWN(msg_ops, (*out)->msg); OWN(rma_ops, (*out)->rma); OWN(endpoint_ops, (*out)->fid.ops);
    *(*out)->msg = (struct fi_ops_msg){.size = msg_ops.size, .send = on_send, .recv = on_receive, .inject = on_inject};
    *(*out)->rma = (struct fi_ops_rma){.size = rma_ops.size, .read = on_read, .writemsg = on_write};
    return (*out)->fid.ops->close = on_close, is_closed = 0;
}

static int on_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out, void *context) {
    if (!kind()->has_fd && attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
    NEED(attributes->format == FI_CQ_FORMAT_MSG);
    int result = domain_ops.cq_open(domain, attributes, out, context);
    if (result) return result;
    OWN(cq_ops, (*out)->ops);
    return (*out)->ops->read = on_completions, (*out)->ops->readerr = on_error, (*out)->ops->strerror = on_explain, 0;
}

static int on_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
    if (atol(info->domain_attr->name + strlen("card")) < knob("CARD_DEAD")) return -FI_ENODEV;
    snprintf(opened, sizeof opened, "%s", info->domain_attr->name);
    int result = fabric_ops.domain(fabric, undisguised(info), out, context);
    if (result) return result;
    OWN(domain_ops, (*out)->ops); OWN(mr_ops, (*out)->mr);
    return (*out)->ops->endpoint = on_endpoint, (*out)->ops->cq_open = on_queue, (*out)->mr->reg = on_register, 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **out, void *context) {
    if (strcmp(attributes->prov_name, "card")) return REAL(fi_fabric)(attributes, out, context);
    struct fi_fabric_attr real = *attributes;
    real.prov_name = true_provider;
    int result = REAL(fi_fabric)(&real, out, context);
    if (result) return result;
    OWN(fabric_ops, (*out)->ops);
    return (*out)->ops->domain = on_domain, 0;
}
