/* The two ways in which the ranks of a call meet. Both need the group's turn and a begun call. */
#pragma once

#include "core/diagnosis.h"
#include "core/header.h"

/* Once a call, first: fill the payload of sc_header_of(group, group->rank), post it, and collect.
 * After that, every rank's header agrees with this one and can be read until the call ends. */
void sc_exchange_post(symcoll_group *group, unsigned flags);
symcoll_status sc_exchange_collect(symcoll_group *group);
/* For a caller that has spun already. */
symcoll_status sc_exchange_collect_late(symcoll_group *group);

/* The same in a group of two, for an even call that was published with no flags. */
static inline symcoll_status sc_exchange_collect_from(symcoll_group *group, const sc_header *theirs,
                                                      uint64_t signature) {
    const uint64_t number = group->call_number;
    const size_t count = group->call->count, polled = sc_header_polled(group->call->part_bytes);
    char *next = (char *)sc_header_for(group, group->rank, number + 1);
    for (int spins = group->spins; !sc_header_poll(theirs, number, polled); spins--) {
        if (spins == 0)
            return sc_exchange_collect_late(group);
        sc_spin_pause();
    }
    sc_prefetch_lines_to_write(next, polled); /* polling may have left the peer a copy of them */
    if (atomic_load_explicit(&theirs->signature, memory_order_relaxed) != signature ||
        theirs->count != count)
        return sc_exchange_collect_late(group);
    sc_bell_ring(&group->port->bell);
    return SYMCOLL_OK;
}

/* A split barrier. All ranks take the same number of steps in a call, but one that needs nothing
 * from its peers need not wait. */
void sc_step_take(symcoll_group *group);
symcoll_status sc_step_wait(symcoll_group *group);

static inline symcoll_status sc_step(symcoll_group *group) {
    sc_step_take(group);
    return sc_step_wait(group);
}

/* For an engine's own waits within the current call: the usual diagnosis, with `awaits` to say
 * who is late. */
sc_group_wait sc_wait_in_call(symcoll_group *group,
                              bool (*awaits)(const sc_group_wait *wait, int rank));
