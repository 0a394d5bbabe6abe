/* What the library holds of the driver, and whether it copies while it sends. */

static void varied_work(int round) {
    static const long sizes[] = {8, 5003, 70001, 300007};
    long bytes = sizes[round % COUNT(sizes)];
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    pass_on_fresh(&first_gpu, DEVICE, round / COUNT(sizes) % 2 ? HOST : DEVICE, bytes, comm);
    sum_of_ranks(&first_gpu, bytes, comm);
    MPI_Comm_free(&comm);
}

static void *work_once(void *round) { return varied_work((intptr_t)round), NULL; }

/* A leak of one stream, event or piece for each call, communicator or thread would pass these bounds. */
static void holdings_stay_bounded(void) {
    enum { WARM_UP = 16, ROUNDS = 96 };
    scene("%d rounds of work", ROUNDS);
    for (int round = 0; round < WARM_UP; round++) varied_work(round);
    StandInCounts before = driver.counts();
    for (intptr_t round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        if (round % 3) varied_work(round);
        else pthread_create(&thread, NULL, work_once, (void *)round), pthread_join(thread, NULL);
    }
    StandInCounts after = driver.counts();
    CHECK(after.streams <= before.streams + 4, "%ld streams became %ld", before.streams, after.streams);
    CHECK(after.events <= before.events + 16, "%ld events became %ld", before.events, after.events);
    CHECK(after.pinned_bytes <= before.pinned_bytes + 8 * MIB, "%ld pinned bytes became %ld", before.pinned_bytes,
          after.pinned_bytes);
    CHECK(after.device_bytes <= before.device_bytes + 8 * MIB, "%ld device bytes became %ld", before.device_bytes,
          after.device_bytes);
    CHECK(!after.in_flight, "%ld copies are left in flight", after.in_flight);
}

static void host_buffers_need_no_copies(void) {
    scene("host buffers");
    long before = driver.counts().copies;
    pass_on_fresh(&first_gpu, HOST, HOST, 8, WORLD), pass_on_fresh(&first_gpu, HOST, HOST, MIB, WORLD);
    CHECK(driver.counts().copies == before, "the driver made %ld copies", driver.counts().copies - before);
}

/* Rank 0 sends to rank 1, and one of them has host memory, so the other must stage. */
static void long_message_goes_in_pieces(int device_rank) {
    enum { BYTES = 24 * MIB };
    scene("%d bytes %s a device", BYTES, device_rank ? "to" : "from");
    if (rank > 1) return;
    Buffer b = buffer(rank == device_rank ? DEVICE : HOST, BYTES);
    MPI_Request request;
    if (rank == 0) load(&b, BYTES, 0);
    StandInCounts before = driver.counts(), now;
    OK(rank ? MPI_Irecv(b.p, BYTES, MPI_BYTE, 0, 0, WORLD, &request)
            : MPI_Isend(b.p, BYTES, MPI_BYTE, 1, 0, WORLD, &request));
    long most_pinned = 0, seen_in_flight = 0;
    for (int is_done = 0; !is_done; seen_in_flight += now.in_flight) {
        OK(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
        /* With no progress thread, the other rank's tests then end in the middle of the message. */
        if (rank != device_rank) usleep(500);
        now = driver.counts();
        if (now.pinned_bytes > most_pinned) most_pinned = now.pinned_bytes;
    }
    if (rank == device_rank) {
        long copies = now.copies - before.copies;
        CHECK(copies >= 3 && copies <= BYTES / (8 * KIB), "it took %ld copies", copies);
        CHECK(seen_in_flight || now.overlaps > before.overlaps, "each copy was waited for at once");
        CHECK(most_pinned > 0 && most_pinned - before.pinned_bytes < BYTES, "%ld pinned bytes became %ld",
              before.pinned_bytes, most_pinned);
    }
    write_noise(b.twin, BYTES, 0);
    RETIRE(b);
}

static void test_resources(void) {
    holdings_stay_bounded();
    host_buffers_need_no_copies();
    long_message_goes_in_pieces(0), long_message_goes_in_pieces(1);
}
