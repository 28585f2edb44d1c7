/* The protocol under every call.
 *
 * Headers. For call n, a rank fills header n % 2 of its port and then stores n in it, with release
 * order. It waits until it has read n, with acquire order, in the header of every peer, and
 * compares each with its own. The comparison reads the cache line that the wait has just fetched,
 * so it costs nothing, and no rank returns from a call before all have agreed on it.
 *
 * Two headers are enough. A rank overwrites the header of call n only in call n + 2. It has then
 * seen every peer post n + 1, which a peer does only after it has returned from n. For the same
 * reason, a rank that has collected a call's headers knows that no peer still reads anything from
 * an earlier call, so each call finds the staging area free.
 *
 * Two ranks trade headers: each posts call n + 2 where the other posted n, which is free for the
 * same reason. It has just read those lines, so they are in its own cache, and each crosses between
 * the cores once for a call, rather than out to be read and back to be written.
 *
 * Steps. A call that needs more meetings counts them in the port's `steps`. Ranks that agree on the
 * headers take equally many, so "peer's steps >= mine" means that the peer has got this far. All
 * counters have one writer, only grow, and are never cleared.
 *
 * After a failure no rank posts again, so nothing that a late peer reads here is overwritten. */
#include "core/exchange.h"

#include "core/failure.h"
#include "core/showing.h"
#include "core/summaries.h"

#include <string.h>

enum {
    STEPS_BETWEEN_CLOCK_READS = 16,
    /* About two context switches, as a rank of another group may be waiting for the CPU. */
    SPINS_OF_THE_LAST = SC_SPINS / 4
};

static bool has_posted(const symcoll_group *group, int rank) {
    return sc_header_poll(sc_header_of(group, rank), group->call_number, SC_LINE);
}

static bool poll_header(const symcoll_group *group, int rank) {
    return sc_header_poll(sc_header_of(group, rank), group->call_number, 2 * SC_LINE);
}

static bool has_stepped(const symcoll_group *group, int rank) {
    uint64_t steps = atomic_load_explicit(&sc_group_port(group, rank)->steps, memory_order_acquire);
    return (int64_t)(steps - group->steps) >= 0;
}

static bool awaits_header(const sc_group_wait *wait, int rank) {
    return !has_posted(wait->group, rank);
}

static bool awaits_step(const sc_group_wait *wait, int rank) {
    return !has_stepped(wait->group, rank);
}

static bool left_call_unfinished(const sc_group_wait *wait, int rank, sc_presence presence) {
    (void)presence;
    return atomic_load(&sc_group_port(wait->group, rank)->completed) < wait->group->call_number;
}

static symcoll_status look_in_call(sc_wait *base, bool expired) {
    const sc_group_wait *wait = (sc_group_wait *)base;
    symcoll_group *group = wait->group;
    if (base->waited_ns >= 2 * SC_LOOK_INTERVAL_NS)
        sc_failure_extend_abort(group, group->call_number);
    SC_TRY(sc_failure_of_call(group, group->call_number));
    /* A disagreement must not hide behind a rank that is merely late. */
    if (wait->awaits == awaits_header)
        for (int rank = 0; rank < group->size; rank++)
            if (has_posted(group, rank))
                SC_TRY(sc_header_check(group, rank));
    sc_show_wait(wait, (sc_shown_wait){sc_call_name(group->call), group->call_number});
    return sc_diagnose(wait, expired);
}

sc_group_wait sc_wait_in_call(symcoll_group *group,
                              bool (*awaits)(const sc_group_wait *wait, int rank)) {
    return (sc_group_wait){sc_wait_in(group, group->call->opts.timeout_ms, look_in_call), group,
                           awaits, left_call_unfinished};
}

void sc_exchange_post(symcoll_group *group, unsigned flags) {
    const sc_call *call = group->call;
    sc_header *header = sc_header_of(group, group->rank);
    size_t starts_bytes = (size_t)(call->size + 1) * sizeof(size_t);
    if (call->in_starts)
        memcpy(header->in_starts, call->in_starts, starts_bytes);
    if (call->out_starts)
        memcpy(header->out_starts, call->out_starts, starts_bytes);
    header->multiplier = call->opts.multiplier;
    sc_header_publish(header, group->call_number,
                      sc_current_signature(group) | (uint64_t)flags << SC_SIGNATURE_FLAGS,
                      sc_call_uneven(call) ? call->part_bytes : call->count);
}

__attribute__((noinline)) static symcoll_status
await_ranks_from(symcoll_group *group, int first, bool (*awaits)(const sc_group_wait *, int)) {
    sc_group_wait wait = sc_wait_in_call(group, awaits);
    wait.wait.spins = 0;
    sc_bell_ring(&group->port->bell);
    for (int rank = first; rank < group->size; rank++)
        while (awaits(&wait, rank))
            SC_TRY(sc_wait_on_bell(&wait.wait, &sc_group_port(group, rank)->bell));
    return SYMCOLL_OK;
}

SC_ALWAYS_INLINE bool holds_up_a_peer(const symcoll_group *group,
                                      bool (*arrived)(const symcoll_group *, int)) {
    _Atomic int16_t *cpus = group->segment.board->last_cpus;
    int16_t own = (int16_t)sched_getcpu();
    if (atomic_load_explicit(&cpus[group->rank], memory_order_relaxed) != own)
        atomic_store_explicit(&cpus[group->rank], own, memory_order_relaxed);
    for (int rank = 0; rank < group->size; rank++)
        if (atomic_load_explicit(&cpus[rank], memory_order_relaxed) == own && !arrived(group, rank))
            return true;
    return false;
}

/* Where ranks take turns on the CPUs, each makes way for those on its own that have yet to arrive.
 * The last one spins instead, and so is the first to go on, which saves every CPU a context switch.
 * A rank that has moved to another CPU since its last meeting costs a peer those spins, once. */
SC_ALWAYS_INLINE int spins_after_making_way(symcoll_group *group,
                                            bool (*arrived)(const symcoll_group *, int)) {
    sc_bell_ring(&group->port->bell);
    if (!holds_up_a_peer(group, arrived))
        return SPINS_OF_THE_LAST;
    sched_yield();
    return 0;
}

/* The wait's first phase, apart so that it stores nothing: stores queue up behind the one that this
 * rank has just made for its peers. So would a ring's fence, and the loads behind it, which is why
 * a header's ring is put off until the peers have answered or spinning ends. */
SC_ALWAYS_INLINE symcoll_status await_ranks(symcoll_group *group,
                                            bool (*arrived)(const symcoll_group *, int),
                                            bool (*awaits)(const sc_group_wait *, int)) {
    int spins = group->spins > 0 ? group->spins : spins_after_making_way(group, arrived);
    for (int rank = 0; rank < group->size; rank++) {
        while (rank != group->rank && !arrived(group, rank)) {
            if (spins-- == 0)
                return await_ranks_from(group, rank, awaits);
            sc_spin_pause();
        }
    }
    return SYMCOLL_OK;
}

static symcoll_status check_headers(symcoll_group *group) {
    const sc_call *call = group->call;
    uint64_t signature = sc_current_signature(group);
    bool uneven = sc_call_uneven(call);
    for (int rank = 0; rank < group->size; rank++) {
        const sc_header *header = sc_header_of(group, rank);
        if (rank != group->rank &&
            (sc_header_signature(header) != signature || header->count != call->count || uneven))
            SC_TRY(sc_header_check(group, rank));
    }
    sc_bell_ring(&group->port->bell);
    return SYMCOLL_OK;
}

symcoll_status sc_exchange_collect(symcoll_group *group) {
    if (group->domains && sc_summaries_collect(group))
        return SYMCOLL_OK;
    SC_TRY(await_ranks(group, poll_header, awaits_header));
    return check_headers(group);
}

symcoll_status sc_exchange_collect_late(symcoll_group *group) {
    SC_TRY(await_ranks_from(group, 0, awaits_header));
    return check_headers(group);
}

void sc_step_take(symcoll_group *group) {
    atomic_store_explicit(&group->port->steps, ++group->steps, memory_order_release);
    if (group->domains)
        sc_summaries_report_step(group);
    sc_bell_ring(&group->port->bell);
}

symcoll_status sc_step_wait(symcoll_group *group) {
    if (!group->domains || !sc_summaries_await_step(group))
        SC_TRY(await_ranks(group, has_stepped, awaits_step));
    /* A long call whose peers keep up never sleeps, and must still notice an abort or Ctrl-C. */
    if (group->steps % STEPS_BETWEEN_CLOCK_READS == 0) {
        int64_t now_ns = sc_now_ns();
        if (now_ns - group->asked_ns >= SC_LOOK_INTERVAL_NS) {
            group->asked_ns = now_ns;
            SC_TRY(sc_diagnose_self(group));
        }
    }
    return sc_failure_of_call(group, group->call_number);
}
