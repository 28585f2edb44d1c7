/* Each gather that a rank begins is one *round* of its: a put under the round's number, and a
 * fence. So no key is written twice, and none is read before it is there, which PMIx's caches would
 * not forgive. Threads may begin gathers in a different order on each rank. So a value opens with
 * its gather's name, and is filed in the oldest gather of that name that has none from that rank.
 *
 * Any call of PMIx can block, and a fence cannot be taken back. So a thread of ours makes them, for
 * as long as there are rounds, and a caller that gives up leaves its gather to that thread. */
#include "bootstrap/gather.h"

#include "base/error.h"
#include "base/process.h"
#include "base/thread.h"
#include "bootstrap/pmix_client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { NAME_DIGITS = 16, ANSWER_MS = 250 };

/* It is UNBEGUN while only other ranks have begun it. */
typedef enum stage { UNBEGUN, AWAITED, ABANDONED } stage;

struct sc_gather {
    uint64_t name;
    stage stage;
    char *unsent; /* this rank's value, until its round */
    int missing;
    TAILQ_ENTRY(sc_gather) link;
    char *values[]; /* by rank */
};

/* Under the process's lock. */
static struct {
    int rank;
    int size; /* 0 until the first gather */
    unsigned generation;
    bool thread_runs;
    symcoll_status status; /* after an error, the ranks' rounds are out of step for good */
    sc_text error;
    sc_bell news;
    /* Of the round that is under way. The first is the thread's alone. */
    bool signed_in;
    bool absentee_wanted;
    int absentee;
    TAILQ_HEAD(, sc_gather) gathers;
} job = {.gathers = TAILQ_HEAD_INITIALIZER(job.gathers)};

static bool absentee_is_wanted(void) {
    sc_process_lock();
    bool wanted = job.absentee_wanted;
    sc_process_unlock();
    return wanted;
}

static sc_gather *add_gather(uint64_t name) {
    sc_gather *gather = calloc(1, sizeof *gather + (size_t)job.size * sizeof(char *));
    if (gather) {
        gather->name = name;
        gather->missing = job.size;
        TAILQ_INSERT_TAIL(&job.gathers, gather, link);
    }
    return gather;
}

static void remove_gather(sc_gather *gather) {
    TAILQ_REMOVE(&job.gathers, gather, link);
    for (int rank = 0; rank < job.size; rank++)
        free(gather->values[rank]);
    free(gather);
}

/* ---- The thread ---------------------------------------------------------------------------- */

/* Takes over the value. */
static symcoll_status file_value(int rank, char *value) {
    char digits[NAME_DIGITS + 1];
    snprintf(digits, sizeof digits, "%s", value);
    uint64_t name = strtoull(digits, NULL, 16);
    sc_gather *gather = TAILQ_FIRST(&job.gathers);
    while (gather && (gather->name != name || gather->values[rank]))
        gather = TAILQ_NEXT(gather, link);
    if (!gather && !(gather = add_gather(name))) {
        free(value);
        return sc_out_of_memory("a group");
    }
    gather->values[rank] = value;
    if (--gather->missing == 0 && gather->stage == ABANDONED)
        remove_gather(gather);
    return SYMCOLL_OK;
}

static void while_held_up(const char *key) {
    if (!job.signed_in)
        sc_pmix_sign_in(key);
    job.signed_in = true;
    if (!absentee_is_wanted())
        return;
    int absentee = sc_pmix_find_absent(key, job.size, absentee_is_wanted);
    sc_process_lock();
    job.absentee = absentee;
    job.absentee_wanted = false;
    sc_process_unlock();
}

static symcoll_status run_round(const char *own_value) {
    static uint64_t rounds;
    char key[32];
    snprintf(key, sizeof key, "symcoll.%" PRIu64, rounds++);
    SC_TRY(sc_pmix_connect(job.rank));
    job.signed_in = false;
    SC_TRY(sc_pmix_share(key, own_value, while_held_up));
    for (int rank = 0; rank < job.size; rank++) {
        char *value;
        SC_TRY(sc_pmix_fetch(rank, key, &value));
        sc_process_lock();
        symcoll_status status = file_value(rank, value);
        sc_process_unlock();
        SC_TRY(status);
    }
    return SYMCOLL_OK;
}

static char *take_unsent(void) {
    sc_gather *gather = TAILQ_FIRST(&job.gathers);
    while (gather && !gather->unsent)
        gather = TAILQ_NEXT(gather, link);
    if (!gather)
        return NULL;
    char *value = gather->unsent;
    gather->unsent = NULL;
    return value;
}

static void *run_rounds(void *unused) {
    sc_process_lock();
    for (char *value; job.status == SYMCOLL_OK && (value = take_unsent());) {
        sc_process_unlock();
        symcoll_status status = run_round(value);
        free(value);
        sc_process_lock();
        if ((job.status = status) != SYMCOLL_OK)
            sc_text_add(&job.error, "%s", symcoll_last_error());
        sc_bell_ring(&job.news);
    }
    job.thread_runs = false;
    sc_process_unlock();
    return unused;
}

/* ---- Callers ------------------------------------------------------------------------------- */

static symcoll_status status_of_job(void) {
    if (job.generation != sc_generation)
        return sc_error(SYMCOLL_ERR_UNSUPPORTED, "the parent process started PMIx before fork");
    return job.status == SYMCOLL_OK ? SYMCOLL_OK : sc_error(job.status, "%s", job.error.data);
}

static symcoll_status start_thread(void) {
    if (job.thread_runs)
        return SYMCOLL_OK;
    pthread_t thread;
    SC_TRY(sc_thread_start("symcoll-pmix", run_rounds, NULL, &thread));
    pthread_detach(thread);
    job.thread_runs = true;
    return SYMCOLL_OK;
}

static symcoll_status begin(uint64_t name, const char *text, sc_gather **begun) {
    SC_TRY(status_of_job());
    SC_TRY(start_thread());
    sc_gather *gather = TAILQ_FIRST(&job.gathers);
    while (gather && (gather->name != name || gather->stage == AWAITED))
        gather = TAILQ_NEXT(gather, link);
    if (!gather && !(gather = add_gather(name)))
        return sc_out_of_memory("a group");
    if (gather->stage == UNBEGUN) {
        char *value;
        if (asprintf(&value, "%0*" PRIx64 "%s", NAME_DIGITS, name, text) < 0)
            return sc_out_of_memory("a group");
        gather->unsent = value;
    }
    gather->stage = AWAITED;
    *begun = gather;
    return SYMCOLL_OK;
}

symcoll_status sc_gather_begin(uint64_t name, int rank, int size, const char *text,
                               sc_gather **gather) {
    sc_process_lock();
    if (job.size == 0) {
        job.rank = rank;
        job.size = size;
        job.generation = sc_generation;
    }
    symcoll_status status =
        rank == job.rank && size == job.size
            ? begin(name, text, gather)
            : sc_error(SYMCOLL_ERR_ARGUMENT, "to PMIx, this process is rank %d of %d, not %d of %d",
                       job.rank, job.size, rank, size);
    sc_process_unlock();
    return status;
}

symcoll_status sc_gather_wait(sc_gather *gather, sc_wait *wait) {
    for (;;) {
        sc_process_lock();
        bool complete = gather->missing == 0;
        symcoll_status status = complete ? SYMCOLL_OK : status_of_job();
        sc_process_unlock();
        if (complete || status != SYMCOLL_OK)
            return status;
        SC_TRY(sc_wait_on_bell(wait, &job.news));
    }
}

int sc_gather_missing_rank(const sc_gather *gather) {
    int rank = 0;
    sc_process_lock();
    bool fenced = gather->values[job.rank];
    while (rank < job.size && gather->values[rank])
        rank++;
    sc_process_unlock();
    return fenced && rank < job.size ? rank : -1;
}

int sc_gather_absent_rank(void) {
    sc_wait wait = {.look = sc_look_at_time, .timeout_ms = ANSWER_MS};
    sc_process_lock();
    job.absentee = -1;
    job.absentee_wanted = true;
    for (bool patient = true; patient && job.absentee_wanted && job.thread_runs;) {
        sc_process_unlock();
        patient = sc_wait_nap(&wait) == SYMCOLL_OK;
        sc_process_lock();
    }
    job.absentee_wanted = false;
    int absentee = job.absentee;
    sc_process_unlock();
    return absentee;
}

const char *sc_gather_text(const sc_gather *gather, int rank) {
    return gather->values[rank] + strnlen(gather->values[rank], NAME_DIGITS);
}

void sc_gather_end(sc_gather *gather) {
    sc_process_lock();
    gather->stage = ABANDONED;
    if (gather->missing == 0)
        remove_gather(gather);
    sc_process_unlock();
}
