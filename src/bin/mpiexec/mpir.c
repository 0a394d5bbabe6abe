/* The types of the variables in mpir.rs, which a debugger reads from debugging information in C's terms.
 * Compiled with -fcommon, so these tentative definitions give way to the real ones. */
typedef struct MPIR_PROCDESC {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

MPIR_PROCDESC *MPIR_proctable;
int MPIR_proctable_size;
volatile int MPIR_being_debugged;
volatile int MPIR_debug_state;
char *MPIR_debug_abort_string;
int MPIR_i_am_starter;
int MPIR_partial_attach_ok;
