/* Says what a rank was doing when a check failed, or when it crashed or hung. */

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MOST_RANKS = 8, SCENE_SECONDS = 25, REPORTS_PER_PART = 8 };

static int next, previous;
static const char *part = "the start";
static _Thread_local char scene_text[200];
static _Atomic int reports;
static struct sigaction earlier_actions[NSIG];

static void report(const char *what) { dprintf(STDERR_FILENO, "rank %d, %s: %s: %s\n", rank, part, scene_text, what); }

static void give_up(const char *why) { report(why), exit(1); }

__attribute__((format(printf, 1, 2))) static void scene(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scene_text, sizeof scene_text, format, arguments);
    va_end(arguments);
    alarm(SCENE_SECONDS);
}

static void begin_part(const char *name) {
    part = name, reports = 0;
    scene("the beginning");
}

static void on_signal(int number) {
    report(number == SIGALRM ? "it hangs" : strsignal(number));
    /* The other ranks are stuck too, and need a moment to say where. */
    if (number == SIGALRM) sleep(1), _exit(1);
    sigaction(number, &earlier_actions[number], NULL);
    if (number == SIGTERM || number == SIGABRT) raise(number);
}

static void watch_for_signals(void) {
    static const int numbers[] = {SIGALRM, SIGTERM, SIGSEGV, SIGBUS, SIGABRT};
    for (int i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal}, &earlier_actions[numbers[i]]);
}

__attribute__((format(printf, 3, 4))) static void fail(const char *file, int line, const char *format, ...) {
    char what[800];
    int used = snprintf(what, sizeof what, "%s:%d: ", basename(file), line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what + used, sizeof what - used, format, arguments);
    va_end(arguments);
    bad++;
    if (reports++ < REPORTS_PER_PART) report(what);
}

static const char *error_text(int code) {
    static _Thread_local char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return text;
}

static void need_success(int code, const char *file, int line, const char *call) {
    if (code != MPI_SUCCESS) fail(file, line, "%.*s: %s", (int)strcspn(call + 1, "(") + 1, call, error_text(code));
}

#undef CHECK
#undef OK
#define CHECK(ok, ...) ((ok) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))
#define OK(call) need_success(call, __FILE__, __LINE__, #call)
