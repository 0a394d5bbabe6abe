/* Files: written through one random division among the ranks, and read through another. */

enum { COLLECTIVE, INDEPENDENT, NONBLOCKING_COLLECTIVE, NONBLOCKING_INDEPENDENT, SPLIT_COLLECTIVE };

static void file(Lane *l, Comm *c, u64 r) {
    int w = any_width(&r), p = c->p, count;
    long total = 1 + length(&r, w, 3 << 20), start = below(&r, 5000);
    char name[80], hint[20];
    MPI_File f;
    MPI_Info info;
    snprintf(name, sizeof name, "soak-%016llx.bin", (unsigned long long)r);
    MPI_Info_create(&info);
    if (below(&r, 2)) sprintf(hint, "%ld", 4096 + below(&r, 99999)), MPI_Info_set(info, "cb_buffer_size", hint);
    if (below(&r, 2)) sprintf(hint, "%ld", 1 + below(&r, p)), MPI_Info_set(info, "cb_nodes", hint);
    OK(MPI_File_open(c->side, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &f));
    MPI_Info_free(&info);
    for (int reading = 0; reading < 2; reading++) {
        long piece = 1 + total / 20000 + length(&r, w, 70000), n = 0, k = 0, regular = below(&r, 2), how = below(&r, 5);
        int *len = malloc((total + 1) * sizeof *len), *at = malloc((total + 1) * sizeof *at);
        for (long i = 0, turn = 0, run; i < total; i += run, turn++) {
            run = regular ? piece : 1 + below(&r, piece), run = run < total - i ? run : total - i;
            if ((regular ? turn % p : below(&r, p)) == c->me) at[k] = i, n += len[k++] = run;
        }
        MPI_Datatype view;
        MPI_Request q = MPI_REQUEST_NULL;
        MPI_Status s;
        k ? MPI_Type_indexed(k, len, at, basic(w), &view) : MPI_Type_contiguous(1, basic(w), &view);
        MPI_Type_commit(&view);
        OK(MPI_File_set_view(f, start, basic(w), view, "native", MPI_INFO_NULL));
        MPI_Type_free(&view);
        Buffer *b = buffer(&l->own, n, w, &count);
        for (long i = 0, done = 0; i < k; i++)
            for (long j = 0; j < len[i]; j++) set(b, done++, item(total, at[i] + j), !reading);
        upload(b);
#define DATA b->p, count, b->type.t
        if (how == COLLECTIVE) OK(reading ? MPI_File_read_all(f, DATA, &s) : MPI_File_write_all(f, DATA, &s));
        if (how == INDEPENDENT) OK(reading ? MPI_File_read_at(f, 0, DATA, &s) : MPI_File_write_at(f, 0, DATA, &s));
        if (how == NONBLOCKING_COLLECTIVE)
            OK(reading ? MPI_File_iread_all(f, DATA, &q) : MPI_File_iwrite_all(f, DATA, &q));
        if (how == NONBLOCKING_INDEPENDENT) OK(reading ? MPI_File_iread(f, DATA, &q) : MPI_File_iwrite(f, DATA, &q));
        if (how == SPLIT_COLLECTIVE) OK(reading ? MPI_File_read_all_begin(f, DATA) : MPI_File_write_all_begin(f, DATA));
        complete_some(l);
        if (how == SPLIT_COLLECTIVE)
            OK(reading ? MPI_File_read_all_end(f, b->p, &s) : MPI_File_write_all_end(f, b->p, &s));
        MPI_Wait(&q, MPI_STATUS_IGNORE), release(b, l->what), free(len), free(at);
        if (!reading) MPI_File_sync(f), MPI_Barrier(c->side), MPI_File_sync(f);
    }
    OK(MPI_File_close(&f));
}
