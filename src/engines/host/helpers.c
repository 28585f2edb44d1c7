/* Work is split by element, so each is still reduced once, in rank order. A piece goes through the
 * very function that the whole would have, with a copy of the engine's state that has no helpers.
 * That function sets the floating-point mode on whichever thread it runs, and each piece fences its
 * streamed stores. All pieces are done before the caller goes on, so peers see no difference. */
#include "engines/host/host.h"

#include "base/settings.h"
#include "base/thread.h"
#include "core/cores.h"

#include <stdlib.h>

/* Measured on Zen 3: in a smaller call, waking a helper costs more than it saves. */
#define SMALLEST_HELPED_CALL (2 * SC_MIB)
/* Of the bytes that a piece reads, from all sources and from each. */
#define SMALLEST_PIECE (16 * SC_KIB)
#define LARGEST_PIECE (1 * SC_MIB)
#define SMALLEST_RUN (2 * SC_KIB)

enum {
    USUAL_MOST_THREADS = 8, /* enough to fill the path from a chiplet or node to its memory */
    PIECES_PER_THREAD = 2
};

/* Launchers set this to keep ranks off each other's cores. It may be a list, and is not ours to
 * refuse. */
static int openmp_limit(void) {
    const char *text = sc_variable("OMP_NUM_THREADS");
    long threads = text ? strtol(text, NULL, 10) : 0;
    return threads > 0 && threads < USUAL_MOST_THREADS ? (int)threads : USUAL_MOST_THREADS;
}

symcoll_status sc_helpers_open(sc_helpers *helpers) {
    const char *variable = sc_settings[SC_SETTING_THREADS].variable;
    int64_t threads = openmp_limit();
    helpers->forced = strcmp(sc_setting_text(SC_SETTING_THREADS), "auto") != 0;
    if (helpers->forced &&
        sc_variable_number(variable, 1, SC_CREW_MOST_THREADS, &threads) != SYMCOLL_OK)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s, or auto", symcoll_last_error());
    helpers->most_threads = (int)threads;
    helpers->smallest_call = SMALLEST_HELPED_CALL;
    return SYMCOLL_OK;
}

void sc_helpers_close(sc_helpers *helpers) {
    sc_crew_stop(helpers->crew);
}

static sc_crew *crew_for(const sc_host *host) {
    const symcoll_group *group = host->group;
    sc_helpers *helpers = &((sc_host *)group->engines[SC_HOST_ENGINE])->helpers;
    if (host->helpers.most_threads == 1 ||
        sc_max(group->call->in_bytes, group->call->out_bytes) < helpers->smallest_call)
        return NULL;
    /* Behind a call in the background, the program is using its cores itself. */
    if (!helpers->forced && (sc_cores_are_shared() || sc_thread_is_ours()))
        return NULL;
    if (!helpers->crew) {
        helpers->crew = sc_crew_start(
            helpers->forced ? helpers->most_threads : sc_cores_count(group, helpers->most_threads));
        helpers->most_threads = helpers->crew ? sc_crew_threads(helpers->crew) : 1;
    }
    return helpers->crew;
}

bool sc_helpers_ready(const sc_host *host) {
    return crew_for(host) != NULL;
}

typedef struct job {
    const sc_host *host;
    size_t bytes;
    size_t piece_bytes;
    char *output;
    char *staging;    /* of a reduction */
    const char *from; /* of a copy */
    bool streaming;
} job;

static bool split(job *whole, int sources, sc_piece_work *work) {
    sc_crew *crew = crew_for(whole->host);
    if (!crew)
        return false;
    size_t share = whole->bytes / (size_t)(sc_crew_threads(crew) * PIECES_PER_THREAD);
    size_t least = sc_max(SMALLEST_PIECE / (size_t)sources, SMALLEST_RUN);
    whole->piece_bytes =
        sc_round_up(sc_max(sc_min(share, LARGEST_PIECE / (size_t)sources), least), SC_APART);
    sc_crew_run(crew, work, whole, sc_divide_up(whole->bytes, whole->piece_bytes));
    return true;
}

static void copy_piece(const void *context, size_t piece) {
    const job *whole = context;
    size_t at = piece * whole->piece_bytes;
    sc_host_copy_alone(whole->host, whole->streaming, whole->output + at, whole->from + at,
                       sc_clip(whole->bytes, at, whole->piece_bytes));
    sc_streaming_fence();
}

bool sc_split_copy(const sc_host *host, bool streaming, void *to, const void *from, size_t bytes) {
    job whole = {.host = host, .bytes = bytes, .output = to, .from = from, .streaming = streaming};
    return split(&whole, 1, copy_piece);
}

static void reduce_piece(const void *context, size_t piece) {
    const job *whole = context;
    const sc_call *call = whole->host->group->call;
    size_t at = piece * whole->piece_bytes;
    const void *sources[SYMCOLL_MAX_RANKS];
    for (int rank = 0; rank < call->size; rank++)
        sources[rank] = (const char *)whole->host->sources[rank] + at;
    alignas(SC_LINE) char scratch[SC_SCRATCH_BYTES];
    sc_host alone = *whole->host;
    alone.helpers.most_threads = 1;
    alone.sources = sources;
    alone.scratch = scratch;
    sc_host_reduce(&alone, call, whole->output ? whole->output + at : NULL,
                   whole->staging ? whole->staging + at : NULL,
                   sc_clip(whole->bytes, at, whole->piece_bytes));
    sc_streaming_fence();
}

// NOLINTNEXTLINE(readability-non-const-parameter): the pieces write through them
bool sc_split_reduction(const sc_host *host, char *output, char *staging, size_t bytes) {
    job whole = {.host = host, .bytes = bytes, .output = output, .staging = staging};
    return split(&whole, host->group->size, reduce_piece);
}
