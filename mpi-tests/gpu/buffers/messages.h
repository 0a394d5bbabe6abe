/* Point to point with contiguous bytes. Each rank sends to the next. */

enum { KIB = 1 << 10, MIB = 1 << 20 };

typedef enum { SEND, SSEND, BSEND, RSEND, ISEND, ISSEND, IBSEND, IRSEND, MODES } Mode;

typedef enum { POSTED, UNEXPECTED, MRECV, IMRECV, ARRIVALS } Arrival;

static const char *const mode_names[] = {"Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend"};
static const char *const arrival_names[] = {"posted", "unexpected", "Mrecv", "Imrecv"};
static const long message_sizes[] = {0, 1, 7, 251, 4099, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1,
                                     64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 262147};
static const long some_sizes[] = {1, 4099, 64 * KIB + 1, MIB + 7};

static void start_send(Mode mode, const Buffer *b, int bytes, int to, int tag, MPI_Request *request) {
    static int (*const blocking[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend,
                                                                                           MPI_Bsend, MPI_Rsend};
    static int (*const immediate[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    *request = MPI_REQUEST_NULL;
    if (mode < ISEND) OK(blocking[mode](b->p, bytes, MPI_BYTE, to, tag, WORLD));
    else OK(immediate[mode - ISEND](b->p, bytes, MPI_BYTE, to, tag, WORLD, request));
    /* The buffer is the program's again, although the message may not have left. */
    if (mode == IBSEND) OK(MPI_Wait(request, MPI_STATUS_IGNORE));
    if (*request == MPI_REQUEST_NULL) VERIFY(*b), refill(b);
}

static void expect_count(const MPI_Status *status, long bytes) {
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(count == bytes, "the status counts %d bytes", count);
}

/* The receive buffer has `spare` bytes more than the message. A `shift` of 0 sends to the rank itself. */
static void message(Mode mode, Arrival arrival, Kind from, Kind to, long bytes, int spare, int shift) {
    static uint64_t serial;
    uint64_t key = mix(serial++, 0);
    int target = (rank + shift) % size, source = (rank + size - shift) % size;
    int tag = 1000 + shift; /* So that only one source can match a wildcard. */
    if (mode == SEND || mode == SSEND || mode == RSEND || mode == IRSEND) arrival = POSTED;
    scene("%s of %ld bytes %s, %s, %s to %s, %d spare", mode_names[mode], bytes, shift ? "onwards" : "to itself",
          arrival_names[arrival], kind_names[from], kind_names[to], spare);
    Buffer out = buffer_on(&first_gpu, from, 0, bytes, key % 4);
    Buffer in = buffer_on(&first_gpu, to, 0, bytes + spare, key / 4 % 4);
    MPI_Request send, receive;
    MPI_Message matched;
    MPI_Status status;
    load(&out, bytes, key + rank);
    if (arrival == POSTED) OK(MPI_Irecv(in.p, bytes + spare, MPI_BYTE, source, tag, WORLD, &receive));
    if (mode == RSEND || mode == IRSEND) OK(MPI_Barrier(WORLD));
    start_send(mode, &out, bytes, target, tag, &send);
    if (arrival == UNEXPECTED) {
        OK(MPI_Probe(source, tag, WORLD, &status));
        OK(MPI_Recv(in.p, bytes + spare, MPI_BYTE, MPI_ANY_SOURCE, tag, WORLD, &status));
    }
    if (arrival >= MRECV) OK(MPI_Mprobe(source, tag, WORLD, &matched, &status));
    if (arrival == MRECV) OK(MPI_Mrecv(in.p, bytes + spare, MPI_BYTE, &matched, &status));
    if (arrival == IMRECV) OK(MPI_Imrecv(in.p, bytes + spare, MPI_BYTE, &matched, &receive));
    if (arrival == POSTED || arrival == IMRECV) OK(MPI_Wait(&receive, &status));
    expect_count(&status, bytes);
    write_noise(in.twin, bytes, key + source);
    RETIRE(in);
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    RETIRE(out);
}

static void persistent_messages(Mode mode, Kind from, Kind to, long bytes) {
    Buffer out = buffer(from, bytes), in = buffer(to, bytes);
    MPI_Request requests[2];
    OK(MPI_Recv_init(in.p, bytes, MPI_BYTE, previous, 2, WORLD, &requests[0]));
    OK((mode == SEND ? MPI_Send_init : mode == SSEND ? MPI_Ssend_init : MPI_Bsend_init)(out.p, bytes, MPI_BYTE, next, 2,
                                                                                        WORLD, &requests[1]));
    for (int round = 0; round < 3; round++) {
        scene("%s_init of %ld bytes, start %d", mode_names[mode], bytes, round);
        load(&out, bytes, mix(round, rank)), refill(&in);
        OK(MPI_Startall(2, requests));
        OK(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        write_noise(in.twin, bytes, mix(round, previous));
        VERIFY(in);
        OK(MPI_Barrier(WORLD));
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    RETIRE(out), RETIRE(in);
}

/* A partition is written only after the start, and is read as soon as it has arrived. */
static void partitioned_messages(Kind from, Kind to, long unit) {
    enum { SENT = 4, RECEIVED = 2 };
    long bytes = SENT * unit, half = bytes / RECEIVED;
    Buffer out = buffer(from, bytes), in = buffer(to, bytes);
    MPI_Request requests[2];
    char *early = malloc(half);
    OK(MPI_Precv_init(in.p, RECEIVED, half, MPI_BYTE, previous, 3, WORLD, MPI_INFO_NULL, &requests[0]));
    OK(MPI_Psend_init(out.p, SENT, unit, MPI_BYTE, next, 3, WORLD, MPI_INFO_NULL, &requests[1]));
    for (int round = 0; round < 2; round++) {
        scene("partitions of %ld bytes, %s to %s, start %d", unit, kind_names[from], kind_names[to], round);
        OK(MPI_Startall(2, requests));
        write_noise(out.twin, bytes, mix(round, rank)), write_noise(in.twin, bytes, mix(round, previous));
        for (int i = SENT; i--;) {
            transfer(out.block, out.p + i * unit, out.twin + i * unit, unit);
            OK(MPI_Pready(i, requests[1]));
        }
        for (int has_arrived = 0; !has_arrived;) OK(MPI_Parrived(requests[0], 1, &has_arrived));
        transfer(in.block, early, in.p + half, half);
        CHECK(!memcmp(early, in.twin + half, half), "a partition that has arrived is not in the buffer");
        OK(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        VERIFY(in);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    RETIRE(out), RETIRE(in), free(early);
}

static void replace(Kind kind, long bytes, int is_immediate) {
    scene("%s of %ld bytes", is_immediate ? "Isendrecv_replace" : "Sendrecv_replace", bytes);
    Buffer both = buffer(kind, bytes);
    MPI_Request request = MPI_REQUEST_NULL;
    load(&both, bytes, bytes + rank);
    if (is_immediate) OK(MPI_Isendrecv_replace(both.p, bytes, MPI_BYTE, next, 4, previous, 4, WORLD, &request));
    else OK(MPI_Sendrecv_replace(both.p, bytes, MPI_BYTE, next, 4, previous, 4, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    write_noise(both.twin, bytes, bytes + previous);
    RETIRE(both);
}

/* More messages at once than there can be bounce buffers, which are received in the opposite order. */
static void crowd(int count, long bytes) {
    scene("%d messages of %ld bytes at once", count, bytes);
    Buffer out = buffer(DEVICE, count * bytes), in = buffer(DEVICE, count * bytes);
    MPI_Request *requests = malloc(count * sizeof *requests);
    load(&out, count * bytes, rank);
    for (int i = 0; i < count; i++) OK(MPI_Isend(out.p + i * bytes, bytes, MPI_BYTE, next, i, WORLD, &requests[i]));
    for (int i = count; i--;) OK(MPI_Recv(in.p + i * bytes, bytes, MPI_BYTE, previous, i, WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++) OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    write_noise(in.twin, count * bytes, previous);
    RETIRE(out), RETIRE(in), free(requests);
}

static void test_messages(void) {
    int room = 8 * MIB, n = 0;
    void *attached = malloc(room);
    OK(MPI_Buffer_attach(attached, room));
    for (int i = 0; i < COUNT(message_sizes); i++) {
        long bytes = message_sizes[i];
        for (Mode mode = 0; mode < MODES; mode++, n++)
            message(mode, (i + mode) % ARRIVALS, DEVICE, DEVICE, bytes, n % 3 ? 0 : 70001, 1);
        for (int pair = 0; pair < KINDS * KINDS; pair++, n++)
            message(mix(n, 1) % MODES, mix(n, 2) % ARRIVALS, pair / KINDS, pair % KINDS, bytes, n % 2 * 9, 1);
        for (Arrival arrival = 0; arrival < ARRIVALS; arrival++, n++)
            message(arrival ? ISEND : SEND, arrival, kind_for(n, 0), kind_for(n, 1), bytes, n % 2 * 9, 0);
        replace(DEVICE, bytes, 0), replace(kind_for(n, 0), bytes, i % 2);
    }
    for (int i = 0; i < COUNT(some_sizes); i++) {
        for (Mode mode = SEND; mode <= BSEND; mode++, n++)
            persistent_messages(mode, mode ? kind_for(n, 0) : DEVICE, mode ? kind_for(n, 1) : DEVICE, some_sizes[i]);
        partitioned_messages(DEVICE, DEVICE, 1 + some_sizes[i] / 4);
        partitioned_messages(kind_for(n, 0), kind_for(n, 1), 1 + some_sizes[i] / 4);
    }
    crowd(200, 1009), crowd(70, 70001);
    OK(MPI_Buffer_detach(&attached, &room));
    free(attached);
}

static void test_long_messages(void) {
    for (int i = -1; i <= 1; i++) {
        message(SEND, POSTED, DEVICE, DEVICE, MIB + i, 0, 1);
        message(ISEND, UNEXPECTED, MANAGED, STREAM_ORDERED, MIB + i, 5, 1);
        message(ISSEND, MRECV, i ? PINNED : DEVICE, i < 0 ? DEVICE : MANAGED, MIB + i, 5, 1);
    }
    message(ISEND, UNEXPECTED, DEVICE, HOST, 16 * MIB - 1, 0, 1);
    message(SEND, POSTED, rank ? HOST : STREAM_ORDERED, DEVICE, 16 * MIB + 1, MIB, 1);
    message(ISEND, POSTED, DEVICE, DEVICE, 5 * MIB + 3, 0, 0);
    replace(DEVICE, 5 * MIB + 3, 0);

    enum { LONGEST = 40000003 };
    scene("%d bytes from rank 0 to rank 1", LONGEST);
    if (rank > 1) return;
    Buffer b = buffer(DEVICE, LONGEST);
    unsigned long long by_ipc = variable("gpu_ipc_bytes");
    if (rank == 0) load(&b, LONGEST, 0), OK(MPI_Send(b.p, LONGEST, MPI_BYTE, 1, 5, WORLD));
    else OK(MPI_Recv(b.p, LONGEST, MPI_BYTE, 0, 5, WORLD, MPI_STATUS_IGNORE)), write_noise(b.twin, LONGEST, 0);
    if (rank == 1) printf("%llu of %d bytes came by IPC\n", variable("gpu_ipc_bytes") - by_ipc, LONGEST);
    RETIRE(b);
}

/* What the buffer holds after an overflow is undefined, but nothing beyond it may change. */
static void truncated(Kind from, Kind to, long bytes, long room) {
    scene("%ld bytes into %ld, %s to %s", bytes, room, kind_names[from], kind_names[to]);
    Buffer out = buffer(from, bytes), in = buffer(to, bytes);
    MPI_Request send;
    OK(MPI_Isend(out.p, bytes, MPI_BYTE, next, 6, WORLD, &send));
    int code = MPI_Recv(in.p, room, MPI_BYTE, previous, 6, WORLD, MPI_STATUS_IGNORE);
    CHECK(class_of(code) == MPI_ERR_TRUNCATE, "the receive gave: %s", error_text(code));
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    excuse(&in, 0, room);
    RETIRE(out), RETIRE(in);
}

static int cancel(MPI_Request *request) {
    MPI_Status status;
    int is_cancelled = 0;
    OK(MPI_Cancel(request));
    OK(MPI_Wait(request, &status));
    MPI_Test_cancelled(&status, &is_cancelled);
    return is_cancelled;
}

/* A send is either cancelled or delivered whole. */
static void cancelled(long bytes) {
    scene("cancelling %ld bytes", bytes);
    Buffer out = buffer(DEVICE, bytes), in = buffer(DEVICE, bytes);
    MPI_Request send, receive;
    OK(MPI_Irecv(in.p, bytes, MPI_BYTE, previous, 7, WORLD, &receive));
    CHECK(cancel(&receive), "a receive that nothing matches was not cancelled");
    VERIFY(in);
    load(&out, bytes, rank);
    OK(MPI_Irecv(in.p, bytes, MPI_BYTE, previous, 8, WORLD, &receive));
    OK(MPI_Isend(out.p, bytes, MPI_BYTE, next, 8, WORLD, &send));
    int is_gone = cancel(&send);
    OK(MPI_Sendrecv_replace(&is_gone, 1, MPI_INT, next, 9, previous, 9, WORLD, MPI_STATUS_IGNORE));
    if (is_gone) CHECK(cancel(&receive), "a cancelled message was received");
    else OK(MPI_Wait(&receive, MPI_STATUS_IGNORE)), write_noise(in.twin, bytes, previous);
    RETIRE(out), RETIRE(in);
    OK(MPI_Barrier(WORLD));
}

static void freed_send(long bytes) {
    scene("a freed send of %ld bytes", bytes);
    Buffer out = buffer(DEVICE, bytes), in = buffer(DEVICE, bytes);
    MPI_Request request;
    load(&out, bytes, rank);
    OK(MPI_Isend(out.p, bytes, MPI_BYTE, next, 10, WORLD, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_Recv(in.p, bytes, MPI_BYTE, previous, 10, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    write_noise(in.twin, bytes, previous);
    RETIRE(out), RETIRE(in);
}

/* No call ever completes the request, so the data must arrive by progress alone. */
static void freed_receive(long bytes) {
    scene("a freed receive of %ld bytes", bytes);
    Buffer out = buffer(DEVICE, bytes), in = buffer(DEVICE, bytes);
    MPI_Request request;
    char *found = malloc(bytes);
    load(&out, bytes, rank), write_noise(in.twin, bytes, previous);
    OK(MPI_Irecv(in.p, bytes, MPI_BYTE, previous, 11, WORLD, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_Ssend(out.p, bytes, MPI_BYTE, next, 11, WORLD));
    for (int all_have_it = 0; !all_have_it;) {
        transfer(in.block, found, in.p, bytes);
        all_have_it = !memcmp(found, in.twin, bytes);
        OK(MPI_Allreduce(MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_LAND, WORLD));
    }
    RETIRE(out), RETIRE(in), free(found);
}

static void test_odd_messages(void) {
    for (int i = 0; i < COUNT(some_sizes); i++) {
        long bytes = some_sizes[i];
        truncated(DEVICE, DEVICE, bytes, bytes - 1), truncated(DEVICE, DEVICE, bytes, 0);
        truncated(HOST, DEVICE, bytes, bytes / 3), truncated(DEVICE, HOST, bytes, bytes / 3);
        cancelled(bytes), freed_send(bytes), freed_receive(bytes);
    }
    scene("MPI_PROC_NULL");
    Buffer out = buffer(DEVICE, 99), in = buffer(DEVICE, 99);
    OK(MPI_Sendrecv(out.p, 99, MPI_BYTE, MPI_PROC_NULL, 0, in.p, 99, MPI_BYTE, MPI_PROC_NULL, 0, WORLD,
                    MPI_STATUS_IGNORE));
    RETIRE(out), RETIRE(in);
}
