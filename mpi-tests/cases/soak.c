// ranks: 2 5
// runs: 1 8 | 3 3 3 | 4 4 1 0 2
// ranks: 2 3
// runs: 2 3
// abis: standard
// launch: -genv TUTTI_SINGLE_COPY on | -genv TUTTI_SINGLE_COPY off
// launch: -genv TUTTI_TRANSPORT fabric | -genv TUTTI_LANES on
// launch: -genv TUTTI_PROTOCOL eager | -genv TUTTI_PROTOCOL pipeline | -genv TUTTI_PROTOCOL get
// launch: -genv TUTTI_PROTOCOL direct -genv TUTTI_TRANSPORT fabric
// A random but correct program: all ranks derive one plan from the seed, and every buffer, gaps included, must equal
// its model. Args: seed, rounds, threads, a mask of features to leave out (enum Feature), ranks to spawn and take in,
// and 1 to put most buffers in the memory of a GPU, as test_gpu.py does.
#include "check.h"
#include "../gpu/memory.h"
#include <pthread.h>

enum Feature {
    P2P = 1,
    COLL = 2,
    CHURN = 4,
    RMA = 8,
    IO = 16,
    SEND_CANCEL = 32,
    PARTS = 64,
    FUNNEL = 128,
    TYPES = 256,
    PERSISTENT_COLL = 512,
    DELAYS = 1024,
    BURST = 2048,
    SELF = 4096
};

enum { MOST = 64, POOL = 5, STEPS = 48, PENDING = 256, GAP = 0xE7 };

typedef uint64_t u64;
static long seed, rounds, without, has_gpu;

#include "soak/random.h"
#include "soak/datatypes.h"
#include "soak/buffers.h"
#include "soak/requests.h"
#include "soak/messages.h"
#include "soak/collectives.h"
#include "soak/communicators.h"
#include "soak/windows.h"
#include "soak/files.h"

/* The plan. Ranks take its steps in one order, and block only on what belongs to a step that they have reached. */

static int plan_messages(Lane *l, u64 r, Message *m) {
    int n = without & P2P ? 0 : below(&r, 2 * STEPS), narrow = !below(&r, 3);
    for (int i = 0; i < n; i++) {
        int comm = narrow ? 0 : below(&r, POOL), p = narrow ? 2 : l->pool[comm].p, w = any_width(&r),
            sent = below(&r, STEPS);
        m[i] = (Message){comm, below(&r, p), below(&r, p), sent, below(&r, 3) ? below(&r, STEPS) : sent, .w = w};
        m[i].n = length(&r, w, 3 << 20), m[i].key = mix(r, i);
        if (without & SELF && m[i].from == m[i].to) i--;
    }
    for (int i = 0; i < n; i++) {
        int overtakes = 0;
        for (int j = 0; j < n; j++)
            overtakes |= m[j].comm == m[i].comm && m[j].from == m[i].from && m[j].to == m[i].to &&
                         (m[j].sent * 999 + j < m[i].sent * 999 + i) && (m[j].posted * 999 + j > m[i].posted * 999 + i);
        int unique = overtakes || !below(&r, 3);
        m[i].tag = unique ? 10 + l->serial++ % 20000 : below(&r, 3);
        m[i].any_source = unique && below(&r, 2), m[i].any_tag = !overtakes && !m[i].any_source && below(&r, 2);
    }
    return n;
}

static void *run(void *argument) {
    Lane *l = argument;
    Message m[2 * STEPS];
    for (int round = 0; round < rounds && !bad; round++) {
        u64 r = mix(mix(seed, l->id), round);
        int n = plan_messages(l, mix(r, 5), m);
        for (l->step = 0; l->step < STEPS; l->step++) {
            for (int i = 0; i < n; i++) {
                int me = l->pool[m[i].comm].me;
                if (m[i].sent != l->step && m[i].posted != l->step) continue;
                snprintf(l->what, 80, "round %d message %d of %ld bytes", round, i, m[i].n * m[i].w);
                if (m[i].sent == l->step && m[i].from == me) send_message(l, m + i);
                if (m[i].posted == l->step && m[i].to == me) receive_message(l, m + i);
            }
            u64 s = mix(r, 1000 + l->step);
            Comm *c = &l->pool[below(&s, POOL)];
            int what = below(&s, 100), kind = below(&s, COLLECTIVES),
                form = below(&s, without & PERSISTENT_COLL ? 2 : 3);
            snprintf(l->what, 80, "round %d step %d op %d", round, l->step, what);
            l->serial = (l->serial + 1) % 20000;
            if (what < 6) {
                if (!(without & CHURN) && !l->replaced) churn(l, below(&s, 2) ? c : l->pool, s);
            } else if (c->me < 0) continue;
            else if (what < 50 && !(without & COLL)) collective(l, c, s, kind, form, 1 << 20);
            else if (what / 2 == 25 && !(without & BURST))
                for (int i = 0, most = below(&s, 2) ? 64 : 5000; i < 150; i++)
                    collective(l, c, mix(s, i), mix(s, ~i) % COLLECTIVES, BLOCKING, most);
            else if (what / 4 == 13 && !(without & P2P)) exchange(l, c, s);
            else if (what / 4 == 14 && !(without & P2P)) cancel(l, c, s);
            else if (what / 2 == 30 && !(without & FUNNEL)) funnel(l, c, s);
            else if (what / 2 == 31 && !(without & PARTS)) partitioned(l, c, s);
            else if (what / 4 == 16 && !(without & RMA)) window(l, c, s);
            else if (what / 2 == 34 && !(without & IO)) file(l, c, s);
            if (!below(&l->own, 3)) complete_some(l);
            if (!(without & DELAYS) && !below(&l->own, 25)) usleep(below(&l->own, 4000));
        }
        if (l->replaced) { /* freed with operations still pending on it */
            Comm *old = &l->pool[l->replaced];
            if (old->me >= 0) MPI_Comm_free(&old->c), MPI_Comm_free(&old->side);
            *old = l->next, l->replaced = 0;
        }
        while (l->n) complete_some(l);
        if (round % 4 == 3) MPI_Barrier(l->pool[0].c);
    }
    if (bad) MPI_Abort(WORLD, 1);
    for (Comm *c = l->pool; c < l->pool + POOL; c++)
        if (c->me >= 0) MPI_Comm_free(&c->c), MPI_Comm_free(&c->side);
    return NULL;
}

int main(int argc, char **argv) {
    int threads = arg(argc, argv, 3, 1), room = threads << 24;
    seed = arg(argc, argv, 1, 1), rounds = arg(argc, argv, 2, 10), without = arg(argc, argv, 4, 0);
    start_at(threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    if ((has_gpu = arg(argc, argv, 6, 0))) open_first_gpu();
    MPI_Comm all = WORLD, between;
    MPI_Comm_get_parent(&between);
    int is_child = between != MPI_COMM_NULL, more = arg(argc, argv, 5, 0);
    if (more && !is_child)
        MPI_Comm_spawn(argv[0], argv + 1, more, MPI_INFO_NULL, 0, WORLD, &between, MPI_ERRCODES_IGNORE);
    if (more) MPI_Intercomm_merge(between, is_child, &all), MPI_Comm_rank(all, &rank), MPI_Comm_size(all, &size);
    if (size < 2 || size > MOST) MPI_Abort(WORLD, 2);
    void *attached = malloc(room);
    MPI_Buffer_attach(attached, room), MPI_Op_create(compose_all, 0, &compose);
    Lane *lanes = calloc(threads, sizeof *lanes);
    pthread_t ids[threads];
    for (int t = 0; t < threads; t++) {
        lanes[t].id = t, lanes[t].own = mix(mix(seed, t), 999 + rank);
        for (Comm *c = lanes[t].pool; c < lanes[t].pool + POOL; c++) {
            MPI_Comm_dup(all, &c->c), MPI_Comm_dup(all, &c->side), c->p = size, c->me = rank;
            for (int i = 0; i < size; i++) c->world[i] = i;
        }
    }
    for (int t = 1; t < threads; t++) pthread_create(ids + t, NULL, run, lanes + t);
    run(lanes);
    for (int t = 1; t < threads; t++) pthread_join(ids[t], NULL);
    MPI_Buffer_detach(&attached, &room), MPI_Op_free(&compose);
    if (driver.counts) CHECK(!driver.counts().refusals, "the driver has refused calls");
    return finish(all, "soak seed=%ld rounds=%ld threads=%d%s%s", seed, rounds, threads, has_gpu ? " on " : "",
                  has_gpu ? device_name() : "");
}
