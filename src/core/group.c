#include "core/group.h"

#include "core/turn.h"

#include <stdio.h>
#include <stdlib.h>

symcoll_status sc_group_new(int rank, int size, const symcoll_group_opts *opts,
                            symcoll_group **created) {
    symcoll_group *group = calloc(1, sizeof *group);
    if (!group)
        return sc_out_of_memory("a group");
    group->rank = rank;
    group->size = size;
    group->ranks_per_cpu = 1;
    group->generation = sc_generation;
    group->timeout_ms = opts->timeout_ms;
    group->interrupted = opts->interrupted;
    group->interrupt_context = opts->interrupt_context;
    group->references = 1;
    pthread_mutex_init(&group->failure_lock, NULL);
    sc_queue_init(group);
    snprintf(group->name, sizeof group->name, "%s", opts->name ? opts->name : "");
    group->peers = calloc((size_t)size, sizeof(sc_peer *));
    group->global_ranks = calloc((size_t)size, sizeof(int));
    if (!group->peers || !group->global_ranks) {
        sc_group_release(group);
        return sc_out_of_memory("a group");
    }
    for (int each = 0; each < size; each++)
        group->global_ranks[each] = each;
    *created = group;
    return SYMCOLL_OK;
}

void sc_group_retain(symcoll_group *group) {
    atomic_fetch_add(&group->references, 1);
}

void sc_group_release(symcoll_group *group) {
    if (atomic_fetch_sub(&group->references, 1) != 1)
        return;
    if (group->remote)
        group->remote->release(group);
    free(group->hosts);
    sc_recording_free(group);
    if (group->dry)
        free(group->segment.board);
    else
        sc_segment_detach(&group->segment);
    for (int rank = 0; group->peers && rank < group->size; rank++)
        sc_peer_release(group->peers[rank]);
    pthread_mutex_destroy(&group->failure_lock);
    sc_family_release(group->family);
    free(group->mailbox);
    free(group->overrides);
    free(group->peers);
    free(group->global_ranks);
    free(group->outer_ranks);
    free(group);
}

void sc_group_close(symcoll_group *group) {
    pthread_mutex_lock(&group->queue.lock); /* so that no task gets a later ticket */
    atomic_store(&group->closing, true);
    pthread_mutex_unlock(&group->queue.lock);
    sc_turn_enter(group);
    for (int id = 0; id < SC_ENGINE_END; id++) {
        if (group->engines[id])
            group->engines[id]->close(group->engines[id]);
        group->engines[id] = NULL;
    }
    sc_turn_pass(group);
    sc_worker_stop(&group->queue.worker);
}

void sc_group_leave(symcoll_group *group) {
    if (group->port)
        atomic_store(&sc_group_member(group, group->rank)->stage, SC_LEFT);
    if (group->remote)
        group->remote->leave(group);
}
