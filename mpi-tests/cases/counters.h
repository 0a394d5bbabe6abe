/* Reads the library's performance variables. A counter counts from its first reading. */
static inline unsigned long long variable(const char *name) {
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handles[64];
    static char is_open[64], has_session;
    int given, index, count;
    unsigned long long value;
    if (!has_session++) MPI_T_init_thread(MPI_THREAD_SINGLE, &given), MPI_T_pvar_session_create(&session);
    has_session = 1;
    int is_counter = MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS;
    if (!is_counter && MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_LEVEL, &index)) abort();
    if (!is_open[index]) {
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[index], &count);
        if (is_counter) MPI_T_pvar_start(session, handles[index]);
        is_open[index] = 1;
    }
    if (MPI_T_pvar_read(session, handles[index], &value)) abort();
    return value;
}
