/* What the host's algorithms share. Each of them *pulls*: a rank writes only to its own output and
 * to the group's segment. */
#pragma once

#include "core/exchange.h"
#include "core/summaries.h"
#include "engines/host/distance.h"
#include "engines/host/engine.h"
#include "engines/host/helpers.h"
#include "engines/host/staging.h"
#include "kernels/copy.h"
#include "memory/heap_view.h"

#include <string.h>

/* Flags in a header. */
enum {
    SC_INLINED = 1,   /* the payload is the input; without this, it is an sc_placement */
    SC_SYMMETRIC = 2, /* peers can read this input where it lies, and this rank can map theirs */
    SC_IN_PLACE = 4,
    SC_HAS_HELPERS = 8
};

typedef struct sc_placement {
    size_t bytes;
    size_t heap_offset;
} sc_placement;

#define SC_SCRATCH_BYTES (8 * SC_KIB)
/* Below this, waiting for streamed stores to land costs more than they save. */
#define SC_SMALLEST_STREAMED_PAYLOAD (4 * SC_KIB)
/* A smaller part that a rank sends to itself is better copied while it waits for its peers. */
#define SC_SMALLEST_PAIRED_PART (4 * SC_KIB)

typedef struct sc_host {
    sc_engine engine;
    symcoll_group *group;
    sc_algorithm forced;
    sc_algorithm last_used;
    size_t inline_limits[SC_ENGINE_KIND_END]; /* what the table says, looked up once */
    sc_distance distance;
    sc_helpers helpers;
    size_t streaming_bytes; /* of a rank's buffers, from which its output bypasses the caches */
    sc_staging staging;
    char *scratch; /* private; NULL until the staging area is committed */

    /* For the current call. */
    size_t widest_part; /* between any two ranks */
    bool streams_output;
    bool all_have_helpers; /* who need large chunks to share */

    /* By rank. */
    const void **sources;
    double *multipliers;
    sc_heap_view *views;
} sc_host;

static inline const sc_placement *sc_placement_of(const sc_host *host, int rank) {
    return (const sc_placement *)sc_header_of(host->group, rank)->payload;
}

/* The part of the input of `sender` that is for `receiver`. */
static inline sc_part sc_part_sent(const sc_host *host, const sc_call *call, int sender,
                                   int receiver) {
    if (call->in_starts && sender != call->rank)
        return sc_part_of(sc_header_of(host->group, sender)->in_starts, 0, receiver);
    return sc_call_sent(call, receiver);
}

/* Where this rank's part lies in the payload of a peer, which leaves out what it sends itself. */
static inline size_t sc_offset_in_payload(const sc_host *host, const sc_call *call, int sender) {
    if (!sc_kinds[call->kind].scatters)
        return 0;
    size_t offset = sc_part_sent(host, call, sender, call->rank).offset;
    return sender < call->rank ? offset - sc_part_sent(host, call, sender, sender).bytes : offset;
}

/* Starting at a different peer on each rank spreads the load on their caches and memory. */
static inline int sc_peer_at(const sc_call *call, int distance) {
    int rank = call->rank + distance;
    return rank < call->size ? rank : rank - call->size;
}

/* Whether the call has the shape for sc_copy_both, on a rank's own part and a peer's. */
static inline bool sc_may_pair_own_part(const sc_call *call) {
    return call->part_bytes >= SC_SMALLEST_PAIRED_PART && !call->in_place &&
           !sc_call_uneven(call) && (call->kind == SC_ALL_GATHER || call->kind == SC_ALL_TO_ALL);
}

/* The verbs, in pull.c. */

/* The address here of `bytes` from byte `at` of this rank's part, in an input that is inlined or
 * symmetric. */
symcoll_status sc_host_reach(sc_host *host, const sc_call *call, int sender, size_t at,
                             size_t bytes, const void **address);

static inline void sc_host_copy_alone(const sc_host *host, bool streaming, void *to,
                                      const void *from, size_t bytes) {
    if (streaming)
        sc_copy_streaming(host->group->kernels, to, from, bytes);
    else
        sc_copy(host->group->kernels, to, from, bytes);
}

static inline void sc_host_copy(const sc_host *host, bool streaming, void *to, const void *from,
                                size_t bytes) {
    if (!sc_helpers_copy(host, streaming, to, from, bytes))
        sc_host_copy_alone(host, streaming, to, from, bytes);
}

/* The verbs leave their streamed stores unfenced, as a fence between pieces would stall them. */
static inline void sc_host_step_take(const sc_host *host) {
    sc_streaming_fence();
    sc_step_take(host->group);
}

static inline symcoll_status sc_host_step(const sc_host *host) {
    sc_host_step_take(host);
    return sc_step_wait(host->group);
}

static inline void sc_reduce_sources(const sc_host *host, const sc_call *call, void *to,
                                     size_t bytes) {
    sc_reduction reduction = {call->type, call->op, call->size, host->sources, host->multipliers};
    sc_reduce(host->group->kernels, &reduction, to,
              bytes >> __builtin_ctz(sc_types[call->type].size));
}

/* Reduces `sources`, which it may change, into the output, the staging area or both. */
void sc_host_reduce(sc_host *host, const sc_call *call, char *output, char *staging, size_t bytes);
/* Up to `limit` bytes from byte `at` of each part that this rank receives. The first is for the
 * part that it sends to itself, if that is only copied, and needs no peer. The second is for the
 * rest, and `sources` point at that byte of each. */
void sc_host_keep_own(const sc_host *host, const sc_call *call, size_t at, size_t limit);
void sc_host_pull(sc_host *host, const sc_call *call, size_t at, size_t limit);
/* Both at once, where sc_may_pair_own_part holds. It uses neither helpers nor streaming stores. */
void sc_host_pull_with_own(const sc_host *host, const sc_call *call, size_t at, size_t limit);

/* Puts the input in this rank's header. */
void sc_inline_input(const sc_host *host, const sc_call *call, char *payload);

/* A whole call of two ranks, exchange included. It is even, inline, and has no multiplier. */
symcoll_status sc_run_pair(sc_host *host, const sc_call *call);

/* The algorithms. The headers have been exchanged. */
symcoll_status sc_run_inline(sc_host *host, const sc_call *call); /* after sc_host_keep_own */
symcoll_status sc_run_one_shot(sc_host *host, const sc_call *call);
symcoll_status sc_run_two_shot(sc_host *host, const sc_call *call);
symcoll_status sc_run_staged(sc_host *host, const sc_call *call);
symcoll_status sc_run_staged_two_shot(sc_host *host, const sc_call *call);
