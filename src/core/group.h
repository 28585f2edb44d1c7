/* One rank's side of a group. */
#pragma once

#include "base/process.h"
#include "bootstrap/peer.h"
#include "core/engine.h"
#include "core/family.h"
#include "core/hosts.h"
#include "core/queue.h"
#include "core/segment.h"
#include "kernels/kernels.h"

struct symcoll_group {
    int rank;
    int size;
    unsigned generation;
    bool dry;
    bool trades_headers;       /* see exchange.c */
    sc_recording *recording;   /* NULL unless it is dry or traced */
    int ranks_per_cpu;         /* of this group and host, rounded up; equal on those ranks */
    int spins;                 /* 0 if the ranks outnumber their cores */
    const sc_domains *domains; /* NULL unless the ranks meet by domain */
    sc_segment segment;
    sc_port *port; /* this rank's */
    const sc_kernels *kernels;
    sc_engine *engines[SC_ENGINE_END];
    struct sc_overrides *overrides; /* from a profile, or NULL; one allocation */

    /* Threads take tickets, and so run their calls in order of entry. */
    _Atomic uint32_t next_ticket;
    sc_bell turn;
    /* These belong to the thread whose turn it is. */
    uint32_t ticket;
    const sc_call *call;
    uint64_t call_number;
    uint64_t steps;
    uint64_t summarised_call; /* see summaries.h */
    int64_t asked_ns;         /* when a step last asked the interrupt hook */
    uint32_t shape_digest;    /* of a functional call's tensors, for the ranks to compare; else 0 */

    sc_queue queue;
    struct sc_mailbox *mailbox; /* one allocation */

    _Atomic int64_t timeout_ms;
    int (*interrupted)(void *context);
    void *interrupt_context;
    atomic_bool closing;
    atomic_bool shrunk;      /* or being so */
    atomic_bool abort_asked; /* for a shrink, which the group's failure does not end */

    pthread_mutex_t failure_lock;
    bool failure_written;

    /* The caller's, and one for each window and piece of work. */
    atomic_uint references;
    LIST_HEAD(, symcoll_window) windows; /* the rendezvous cache; under the process lock */

    sc_family *family;
    uint64_t parent_name; /* from the identity on its board; 0 for a root group */
    uint64_t job;         /* random; equal on the ranks of a root group, and in its descendants */
    symcoll_group *owner; /* whose destruction destroys this one too, or NULL */
    bool listed;          /* this and the next are under the family's lock */
    LIST_ENTRY(symcoll_group) in_family;

    /* These are NULL unless the group spans hosts. Only the parts of the segment that belong to
     * this host's ranks are then in use. */
    sc_hosts *hosts;
    const sc_remote *remote;
    struct sc_span *span;

    sc_peer **peers; /* by rank; NULL while the group forms, and for ranks on other hosts */
    int *global_ranks;
    /* For traces and status. These differ from `global_ranks` and `job` only in a family that lies
     * `within` another, and are otherwise NULL and 0. */
    int *outer_ranks;
    uint64_t outer_job;
    struct sc_live_group *shown; /* or NULL; under the process lock */
    char name[SYMCOLL_MAX_NAME + 1];
};

/* A group that has not met its peers yet. `opts` are checked, and have their defaults filled. */
symcoll_status sc_group_new(int rank, int size, const symcoll_group_opts *opts,
                            symcoll_group **created);
void sc_group_retain(symcoll_group *group);
void sc_group_release(symcoll_group *group);
/* Ends the collectives that are running or queued, and closes the engines. */
void sc_group_close(symcoll_group *group);
/* Tells the peers that this rank has left. */
void sc_group_leave(symcoll_group *group);

static inline bool sc_group_inherited(const symcoll_group *group) {
    return group->generation != sc_generation;
}

static inline symcoll_status sc_group_check(const char *function, const symcoll_group *group) {
    if (!group)
        return sc_null_argument(function, "group");
    if (sc_group_inherited(group))
        return sc_inherited_argument(function, "group");
    return SYMCOLL_OK;
}

static inline int sc_group_host_count(const symcoll_group *group) {
    return group->hosts ? group->hosts->count : 1;
}

static inline int sc_group_host(const symcoll_group *group, int rank) {
    return group->hosts ? group->hosts->host_of[rank] : 0;
}

/* Whether `rank` is on this rank's host. */
static inline bool sc_group_is_local(const symcoll_group *group, int rank) {
    return !group->hosts || group->hosts->host_of[rank] == group->hosts->own;
}

static inline symcoll_status sc_require_one_host(const char *function, const char *what,
                                                 const symcoll_group *group) {
    if (group->hosts)
        return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                        "%s: %s works only within a host, but the group spans %d", function, what,
                        group->hosts->count);
    return SYMCOLL_OK;
}

static inline int sc_group_local_count(const symcoll_group *group) {
    return group->hosts ? sc_ranks_on(group->hosts, group->hosts->own) : group->size;
}

static inline int sc_group_local_rank(const symcoll_group *group, int slot) {
    return group->hosts ? sc_rank_on(group->hosts, group->hosts->own, slot) : slot;
}

static inline int sc_group_slot(const symcoll_group *group, int rank) {
    return group->hosts ? group->hosts->slot_of[rank] : rank;
}

static inline int sc_group_job_rank(const symcoll_group *group, int rank) {
    return (group->outer_ranks ? group->outer_ranks : group->global_ranks)[rank];
}

static inline sc_port *sc_group_port(const symcoll_group *group, int rank) {
    return sc_segment_port(&group->segment, rank);
}

static inline sc_member *sc_group_member(const symcoll_group *group, int rank) {
    return &group->segment.board->members[group->dry ? 0 : rank];
}

/* The number of the call that this rank is in, or else of its next one. */
static inline uint64_t sc_group_current_call(const symcoll_group *group) {
    return atomic_load_explicit(&group->port->completed, memory_order_relaxed) + 1;
}
