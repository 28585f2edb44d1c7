/* How the ranks agree on an algorithm. Before the exchange, each decides by the size of its own
 * input whether that goes into its header. If all inputs did, the call is inline. Otherwise every
 * rank consults the table with the facts of all headers combined; those are the same for everyone,
 * and so is the answer. */
#include "engines/host/host.h"

#include "base/settings.h"
#include "memory/heap.h"

#include <stdlib.h>
#include <string.h>

/* An output bypasses the caches once the group's buffers together would flush a typical last-level
 * cache, but not while it fits a core's share of a large one. */
#define TYPICAL_LAST_CACHE (32 * SC_MIB)
#define CORE_SHARE_OF_LARGE_CACHE (8 * SC_MIB)

static symcoll_status (*const algorithms[SC_ALGORITHM_END])(sc_host *, const sc_call *) = {
    [SC_ONE_SHOT] = sc_run_one_shot,
    [SC_TWO_SHOT] = sc_run_two_shot,
    [SC_STAGED] = sc_run_staged,
    [SC_STAGED_TWO_SHOT] = sc_run_staged_two_shot,
};

static sc_algorithm choose(const sc_host *host, const sc_facts *facts) {
    if (host->forced != SC_ALGORITHM_END && sc_algorithm_applies(host->forced, facts))
        return host->forced;
    return sc_select(host->group->overrides, facts);
}

/* Lowers `limit` to below any size, at an edge of these rules, that is not inlined. */
static size_t limit_at_edges(const sc_host *host, sc_kind kind, const sc_rule *rules, size_t count,
                             size_t limit) {
    sc_facts facts = {kind, host->group->size, .symmetric = true, .may_inline = true};
    for (size_t edge = 0; edge < 2 * count; edge++) {
        const sc_rule *rule = &rules[edge / 2];
        facts.bytes = sc_max(edge % 2 ? rule->most_bytes + 1 : rule->least_bytes, 1);
        if (facts.bytes <= limit && choose(host, &facts) != SC_INLINE)
            limit = facts.bytes - 1;
    }
    return limit;
}

/* The size up to which every input is inlined. */
static size_t find_inline_limit(const sc_host *host, sc_kind kind) {
    if (sc_kinds[kind].senders == SC_NOBODY)
        return 0;
    const sc_overrides *overrides = host->group->overrides;
    size_t limit = limit_at_edges(host, kind, sc_rules, sc_rule_count,
                                  sc_largest_inline(kind, host->group->size));
    return overrides ? limit_at_edges(host, kind, overrides->rules, overrides->own_count, limit)
                     : limit;
}

/* Fills this rank's payload, and gives the flags that describe it. */
static unsigned offer_input(sc_host *host, const sc_call *call) {
    char *payload = sc_header_of(host->group, call->rank)->payload;
    if (call->in_bytes == 0)
        return SC_INLINED | SC_SYMMETRIC;
    unsigned in_place = call->in_place ? SC_IN_PLACE : 0;
    size_t kept = sc_kinds[call->kind].scatters ? sc_call_sent(call, call->rank).bytes : 0;
    if (call->in_bytes <= host->inline_limits[call->kind] &&
        call->in_bytes - kept <= SC_INLINE_BYTES && !sc_call_low_contention(call)) {
        sc_inline_input(host, call, payload);
        return SC_INLINED | SC_SYMMETRIC | in_place;
    }
    int device;
    sc_location location = {0};
    bool symmetric = sc_heap_locate(call->in, call->in_bytes, &device, &location);
    *(sc_placement *)payload = (sc_placement){call->in_bytes, location.key + location.offset};
    return (symmetric ? SC_SYMMETRIC : 0) | in_place;
}

static sc_facts combine_headers(sc_host *host, const sc_call *call) {
    sc_facts all = {call->kind, call->size, .symmetric = true, .far = host->distance.far};
    for (int rank = 0; rank < call->size; rank++) {
        unsigned flags = sc_header_flags(sc_header_of(host->group, rank));
        all.symmetric &= (flags & SC_SYMMETRIC) != 0;
        all.in_place |= (flags & SC_IN_PLACE) != 0;
        if (!(flags & SC_INLINED))
            all.bytes = sc_max(all.bytes, sc_placement_of(host, rank)->bytes);
    }
    return all;
}

/* What only some calls need from the headers. */
static void read_particulars(sc_host *host, const sc_call *call) {
    for (int rank = 0; rank < call->size; rank++) {
        const sc_header *header = sc_header_of(host->group, rank);
        host->multipliers[rank] = header->multiplier;
        if (sc_call_uneven(call))
            host->widest_part = sc_max(host->widest_part, header->count);
    }
}

static symcoll_status run_by_table(sc_host *host, const sc_call *call) {
    if (host->streams_output)
        SC_TRY(sc_staging_commit(host));
    sc_facts all = combine_headers(host, call);
    host->last_used =
        sc_call_low_contention(call) && all.symmetric ? SC_ONE_SHOT : choose(host, &all);
    return algorithms[host->last_used](host, call);
}

static bool should_stream_output(const sc_host *host, const sc_call *call) {
    if (call->in_place && sc_kinds[call->kind].reduces)
        return false; /* it has just read the lines that it writes */
    return call->out_bytes + sc_min(call->in_bytes, call->out_bytes) >= host->streaming_bytes;
}

/* There is nothing to post, but a reduction still scales or normalises. */
static symcoll_status run_alone(sc_host *host, const sc_call *call) {
    if (host->streams_output && sc_kinds[call->kind].reduces)
        SC_TRY(sc_staging_commit(host));
    host->multipliers[0] = call->opts.multiplier;
    sc_host_keep_own(host, call, 0, SIZE_MAX);
    sc_host_pull(host, call, 0, SIZE_MAX);
    return SYMCOLL_OK;
}

__attribute__((noinline)) static symcoll_status run_any(sc_host *host, const sc_call *call) {
    host->streams_output = should_stream_output(host, call);
    if (call->size == 1)
        return run_alone(host, call);
    unsigned common_flags = offer_input(host, call);
    size_t largest = sc_max(call->in_bytes, call->out_bytes);
    if (largest > SC_INLINE_BYTES && !sc_heap_views_fit(largest, call->size - 1))
        common_flags &= ~(unsigned)SC_SYMMETRIC;
    if (largest > SC_INLINE_BYTES && sc_helpers_ready(host))
        common_flags |= SC_HAS_HELPERS;
    sc_exchange_post(host->group, common_flags);
    if (common_flags & SC_INLINED) /* while the peers' headers are on their way */
        sc_host_keep_own(host, call, 0, SIZE_MAX);
    SC_TRY(sc_exchange_collect(host->group));
    if (sc_is_summarised(host->group))
        common_flags = sc_summaries_common_flags(host->group);
    else
        for (int rank = 0; rank < call->size; rank++)
            if (rank != call->rank)
                common_flags &= sc_header_flags(sc_header_of(host->group, rank));
    host->all_have_helpers = common_flags & SC_HAS_HELPERS;
    host->widest_part = call->part_bytes;
    if (sc_call_uneven(call) || call->op == SYMCOLL_PREMUL_SUM)
        read_particulars(host, call);
    if (host->widest_part >= SC_SMALLEST_STREAMED_PAYLOAD / 2)
        SC_TRY(sc_distance_update(host));
    if (!(common_flags & SC_INLINED))
        return run_by_table(host, call);
    host->last_used = SC_INLINE;
    return sc_run_inline(host, call);
}

static symcoll_status run(sc_engine *engine, const sc_call *call) {
    sc_host *host = (sc_host *)engine;
    bool is_pair = call->size == 2 && !sc_call_uneven(call) && call->op != SYMCOLL_PREMUL_SUM &&
                   !sc_call_low_contention(call) && !host->group->domains &&
                   call->part_bytes * sc_call_in_parts(call) <= host->inline_limits[call->kind];
    if (is_pair)
        return sc_run_pair(host, call);
    symcoll_status status = run_any(host, call);
    if (host->streams_output)
        sc_streaming_fence();
    return status;
}

static void close_host(sc_engine *engine) {
    sc_host *host = (sc_host *)engine;
    for (int rank = 0; host->views && rank < host->group->size; rank++)
        sc_heap_view_close(&host->views[rank]);
    sc_helpers_close(&host->helpers);
    free(host->scratch);
    free(host->views);
    free(host->multipliers);
    free(host->sources);
    free(host);
}

symcoll_status sc_host_kernels(const sc_kernels **kernels) {
    const char *name = sc_setting_text(SC_SETTING_ISA);
    sc_text choices = {0};
    for (int index = 0; (*kernels = sc_kernels_at(index)); index++) {
        if (!sc_kernels_run_here(*kernels))
            continue;
        if (strcmp(name, "auto") == 0 || strcmp(name, sc_kernels_name(*kernels)) == 0)
            return SYMCOLL_OK;
        sc_text_add(&choices, ", %s", sc_kernels_name(*kernels));
    }
    return sc_error(SYMCOLL_ERR_ARGUMENT,
                    "%s is \"%.64s\", but on this processor it must be one of auto%s",
                    sc_settings[SC_SETTING_ISA].variable, name, choices.data);
}

symcoll_status sc_host_open(symcoll_group *group) {
    sc_host *host = calloc(1, sizeof *host);
    if (!host)
        return sc_out_of_memory("a group");
    host->engine = (sc_engine){run, close_host};
    host->group = group;
    group->engines[SC_HOST_ENGINE] = &host->engine;
    host->streaming_bytes =
        sc_max(TYPICAL_LAST_CACHE / (size_t)group->size, CORE_SHARE_OF_LARGE_CACHE);
    host->sources = calloc((size_t)group->size, sizeof *host->sources);
    host->multipliers = calloc((size_t)group->size, sizeof *host->multipliers);
    host->views = calloc((size_t)group->size, sizeof *host->views);
    if (!host->sources || !host->multipliers || !host->views)
        return sc_out_of_memory("a group");
    SC_TRY(sc_host_kernels(&host->group->kernels));
    SC_TRY(sc_distance_open(&host->distance));
    SC_TRY(sc_helpers_open(&host->helpers));
    SC_TRY(sc_forced_algorithm(&host->forced));
    sc_host_force(group, host->forced);
    return SYMCOLL_OK;
}

void sc_host_force(symcoll_group *group, sc_algorithm algorithm) {
    sc_host *host = (sc_host *)group->engines[SC_HOST_ENGINE];
    host->forced = algorithm;
    for (sc_kind kind = 0; kind < SC_ENGINE_KIND_END; kind++)
        host->inline_limits[kind] = find_inline_limit(host, kind);
}

bool sc_host_ranks_are_far(const symcoll_group *group) {
    return ((const sc_host *)group->engines[SC_HOST_ENGINE])->distance.far;
}

sc_algorithm sc_host_last_algorithm(const symcoll_group *group) {
    return ((const sc_host *)group->engines[SC_HOST_ENGINE])->last_used;
}
