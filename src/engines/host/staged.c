/* Inputs pass through the staging area, a chunk of each part in a round:
 *
 *     copy the chunks into half r % 2;  step;  read the peers' chunks from half r % 2
 *
 * A half is written again in round r + 2, after the step of round r + 1, which each peer takes only
 * once it has read round r. So a sender fills one half while its receivers read the other. No peer
 * reads a caller's buffer, so the call needs no closing step. */
#include "engines/host/host.h"

/* Measured on Zen 3. With the caller's chunks beside it, it stays in the second-level cache. */
#define SMALL_CHUNK (32 * SC_KIB)

static size_t largest_chunk(const sc_host *host, const sc_call *call) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    /* With a root, one side idles during the first round and the other during the last. */
    if (kind->senders != kind->receivers)
        return sc_max(host->widest_part / 4, SMALL_CHUNK);
    bool steps_are_cheap = call->size == 2 && host->group->spins > 0 && !host->all_have_helpers;
    return steps_are_cheap && host->widest_part > 2 * SMALL_CHUNK ? SMALL_CHUNK : SIZE_MAX;
}

static void fill_lane(const sc_host *host, const sc_call *call, size_t round, size_t at,
                      int reader) {
    const sc_staging *staging = &host->staging;
    sc_part part = sc_call_sent(call, reader);
    size_t bytes = sc_clip(part.bytes, at, staging->chunk);
    if (bytes > 0)
        sc_host_copy(host,
                     reader == SC_ALL_PEERS ? staging->streams_to_all : staging->streams_to_one,
                     sc_staging_lane(host, round, call->rank, reader),
                     (const char *)call->in + part.offset + at, bytes);
}

static void stage(const sc_host *host, const sc_call *call, size_t round, size_t at) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    if (call->in_bytes == 0 || (kind->receivers == SC_ROOT && call->rank == call->root))
        return;
    if (kind->scatters)
        for (int distance = 1; distance < call->size; distance++)
            fill_lane(host, call, round, at, sc_peer_at(call, distance));
    else
        fill_lane(host, call, round, at, SC_ALL_PEERS);
}

symcoll_status sc_run_staged(sc_host *host, const sc_call *call) {
    bool scatters = sc_kinds[call->kind].scatters;
    SC_TRY(sc_staging_begin(host, call, scatters ? call->size - 1 : 1, host->widest_part,
                            largest_chunk(host, call)));
    size_t chunk = host->staging.chunk;
    bool pairs = sc_may_pair_own_part(call) && !host->streams_output && !sc_helpers_ready(host);
    for (size_t round = 0, at = 0; at < host->widest_part; round++, at += chunk) {
        sc_staging_turn(&host->staging, round);
        stage(host, call, round, at);
        sc_host_step_take(host);
        if (!pairs)
            sc_host_keep_own(host, call, at, chunk);
        for (int distance = 1; distance < call->size; distance++) {
            int sender = sc_peer_at(call, distance);
            host->sources[sender] =
                sc_staging_lane(host, round, sender, scatters ? call->rank : SC_ALL_PEERS);
        }
        SC_TRY(sc_step_wait(host->group));
        if (pairs)
            sc_host_pull_with_own(host, call, at, chunk);
        else
            sc_host_pull(host, call, at, chunk);
    }
    return SYMCOLL_OK;
}
