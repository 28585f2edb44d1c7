/* Rank 0 makes the segment and opens a door for it; each other rank fetches it there. From then on
 * a rank announces its progress through its stage on the board:
 *
 *   CLAIMED  the rank is taken, by exactly one caller
 *   JOINED   its port is committed, and its process's address is posted
 *   LINKED   it holds the descriptor of every peer's process, and so can see any of them die
 *   FORMED   it has seen every rank LINKED, and returns
 *
 * No rank returns before all are LINKED, so none can exit while a peer still needs its descriptor.
 * Rank 0 closes the door before it is LINKED, so a rank that goes on to create another group at the
 * same address cannot reach this one's door. Failures here count as those of call 0.
 *
 * In a group that spans hosts, all of this happens on each, with its lowest rank for rank 0. */
#include "core/formation.h"

#include "core/admission.h"
#include "core/cores.h"
#include "core/diagnosis.h"
#include "core/failure.h"
#include "core/showing.h"
#include "memory/mapping.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { NOBODY = -1 };

typedef struct forming {
    sc_group_wait wait;
    const sc_formation *formation;
    char terms[sizeof(((sc_request *)NULL)->terms)];
    sc_address own_address;
    sc_stage awaited_stage;
    int knocking_at; /* the rank whose process has yet to answer, or NOBODY */
    bool announced;
} forming;

static sc_stage stage_of(const symcoll_group *group, int rank) {
    return group->segment.board ? (sc_stage)atomic_load(&sc_group_member(group, rank)->stage)
                                : SC_ABSENT;
}

static void enter_stage(symcoll_group *group, sc_stage stage) {
    atomic_store(&sc_group_member(group, group->rank)->stage, stage);
    sc_bell_ring(&group->segment.board->stage_bell);
}

static bool awaits(const sc_group_wait *wait, int rank) {
    const forming *state = (const forming *)wait;
    if (!wait->group->port)
        return rank == sc_group_local_rank(wait->group, 0);
    return rank == state->knocking_at || (sc_group_is_local(wait->group, rank) &&
                                          stage_of(wait->group, rank) < state->awaited_stage);
}

static bool never_formed(const sc_group_wait *wait, int rank, sc_presence presence) {
    (void)presence;
    return sc_group_is_local(wait->group, rank) && stage_of(wait->group, rank) < SC_FORMED;
}

/* Members that have joined may finish, and then do as they like with the parent. So it counts only
 * while a member has not, and that is tested last. */
static symcoll_status look_at_parent(const forming *state) {
    const symcoll_group *group = state->wait.group, *parent = state->formation->parent;
    if (atomic_load(&parent->closing))
        return sc_error(SYMCOLL_ERR_ABORTED, "the parent group was destroyed");
    if (state->formation->look_at_members)
        return state->formation->look_at_members(parent, state->formation->parent_ranks,
                                                 group->size);
    uint64_t failure = sc_failure_word(parent);
    for (int rank = 0; rank < group->size; rank++) {
        int parent_rank = state->formation->parent_ranks[rank];
        sc_presence presence = sc_presence_of(parent, parent_rank);
        if (stage_of(group, rank) >= SC_JOINED)
            continue;
        if (presence != SC_PRESENT) {
            symcoll_status status = sc_blame_departure(parent, parent_rank, presence);
            return sc_error(status, "in the parent group, %s", symcoll_last_error());
        }
        if (failure)
            return sc_failure_explain(parent, failure);
    }
    return SYMCOLL_OK;
}

static symcoll_status spans_hosts(void) {
    return sc_error(SYMCOLL_NOT_READY, "the group spans hosts");
}

static symcoll_status look(sc_wait *wait, bool expired) {
    const forming *state = (forming *)wait;
    const symcoll_group *group = state->wait.group;
    sc_show_wait(&state->wait, (sc_shown_wait){state->formation->function});
    if (group->port)
        SC_TRY(sc_failure_of_call(group, 0));
    bool hailed = false;
    if (state->announced)
        SC_TRY(sc_meeting_is_hailed(&state->formation->meeting, &hailed));
    if (hailed)
        return spans_hosts();
    if (state->formation->parent)
        SC_TRY(look_at_parent(state));
    if (group->port)
        return sc_diagnose(&state->wait, expired);
    SC_TRY(sc_diagnose_self(group));
    if (!expired)
        return SYMCOLL_OK;
    const char *duty = "run on this host, in this network namespace, with the same job and name";
    if (state->formation->parent)
        duty = "make this call with the same ranks and name";
    else if (group->hosts || sc_meeting_has_store(&state->formation->meeting))
        duty = "use the same store and name";
    return sc_error(SYMCOLL_ERR_TIMEOUT,
                    "timed out after %" PRId64 " ms, waiting for rank %d, which must %s",
                    wait->timeout_ms, sc_group_local_rank(group, 0), duty);
}

/* Leaves the group without a port if another caller holds this rank. */
static symcoll_status claim_rank(forming *state, int segment_file) {
    symcoll_group *group = state->wait.group;
    SC_TRY(sc_segment_attach(segment_file, group->size, &group->segment));
    sc_member *member = sc_group_member(group, group->rank);
    int absent = SC_ABSENT;
    if (!atomic_compare_exchange_strong(&member->stage, &absent, SC_CLAIMED)) {
        sc_segment_detach(&group->segment);
        return SYMCOLL_OK;
    }
    group->port = sc_group_port(group, group->rank);
    group->trades_headers = group->size == 2 && !group->hosts;
    SC_TRY(sc_populate(group->port, group->segment.port_bytes));
    sc_show_segment(group, segment_file);
    member->address = state->own_address;
    /* This fails on a host with more processors than the set holds, where there are enough. */
    if (sched_getaffinity(0, sizeof member->cpus, &member->cpus) != 0)
        for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &member->cpus);
    enter_stage(group, SC_JOINED);
    return SYMCOLL_OK;
}

static symcoll_status link_with(forming *state, int rank) {
    symcoll_group *group = state->wait.group;
    state->knocking_at = rank;
    SC_TRY(sc_peer_link(&sc_group_member(group, rank)->address, &state->wait.wait,
                        &group->peers[rank]));
    state->knocking_at = NOBODY;
    return group->peers[rank] ? SYMCOLL_OK : sc_blame_departure(group, rank, SC_KILLED);
}

/* Links with each rank as soon as it joins, to see it die while others are still awaited. */
static symcoll_status link_with_all(forming *state) {
    symcoll_group *group = state->wait.group;
    int count = sc_group_local_count(group);
    state->awaited_stage = SC_JOINED;
    for (;;) {
        int missing = 0;
        for (int distance = 1; distance < count; distance++) {
            int rank =
                sc_group_local_rank(group, (sc_group_slot(group, group->rank) + distance) % count);
            if (!group->peers[rank] && stage_of(group, rank) >= SC_JOINED)
                SC_TRY(link_with(state, rank));
            missing += !group->peers[rank];
        }
        if (missing == 0)
            return SYMCOLL_OK;
        SC_TRY(sc_wait_on_bell(&state->wait.wait, &group->segment.board->stage_bell));
    }
}

static symcoll_status report(const forming *state, symcoll_status status) {
    symcoll_group *group = state->wait.group;
    const char *function = state->formation->function;
    if (status == SYMCOLL_OK)
        return status;
    if (group->port)
        return sc_failure_report(group, 0, status, function);
    /* A refusal comes from rank 0 already worded. */
    return status == SYMCOLL_ERR_MISMATCH ? status : sc_in_context(function, status);
}

static symcoll_status open_door(forming *state, sc_admission *admission) {
    admission->door.address = *sc_meeting_door(&state->formation->meeting);
    for (;;) {
        bool opened;
        SC_TRY(sc_admission_open(admission, &opened));
        if (opened)
            return SYMCOLL_OK;
        /* Another rank 0 refuses this knock, and then both know. Else the name is soon free. */
        sc_answer answer;
        SC_TRY(sc_knock(&admission->door.address, (uint64_t)admission->group->rank, state->terms,
                        &state->wait.wait, &answer));
        if (answer.descriptor >= 0)
            close(answer.descriptor);
        SC_TRY(sc_wait_nap(&state->wait.wait));
    }
}

static symcoll_status admit_ranks(forming *state, int segment_file) {
    symcoll_group *group = state->wait.group;
    const sc_meeting *meeting = &state->formation->meeting;
    sc_admission admission = {.group = group,
                              .function = state->formation->function,
                              .segment_file = segment_file,
                              .terms = state->terms};
    SC_TRY(open_door(state, &admission));
    symcoll_status status = sc_meeting_announce(meeting, 0);
    state->announced = true;
    if (status == SYMCOLL_OK)
        status = link_with_all(state);
    state->announced = false;
    status = report(state, status);
    sc_admission_close(&admission, status);
    sc_meeting_withdraw(meeting);
    return status;
}

static symcoll_status lead(forming *state) {
    symcoll_group *group = state->wait.group;
    int segment_file;
    SC_TRY(sc_segment_create(group->size, &segment_file));
    symcoll_status status = claim_rank(state, segment_file);
    if (status == SYMCOLL_OK && sc_group_local_count(group) > 1)
        status = admit_ranks(state, segment_file);
    close(segment_file);
    return status;
}

static symcoll_status try_door(forming *state) {
    const sc_meeting *meeting = &state->formation->meeting;
    sc_notice notice;
    SC_TRY(sc_meeting_locate(meeting, &notice));
    if (!notice.found)
        return SYMCOLL_OK;
    sc_answer answer;
    SC_TRY(sc_knock(&notice.door, (uint64_t)state->wait.group->rank, state->terms,
                    &state->wait.wait, &answer));
    if (answer.absent && sc_notice_spans_hosts(meeting, &notice))
        return spans_hosts();
    if (answer.descriptor < 0)
        return SYMCOLL_OK;
    symcoll_status status = claim_rank(state, answer.descriptor);
    close(answer.descriptor);
    return status;
}

static symcoll_status follow(forming *state) {
    for (;;) {
        SC_TRY(try_door(state));
        if (state->wait.group->port)
            return link_with_all(state);
        SC_TRY(sc_wait_nap(&state->wait.wait));
    }
}

static symcoll_status form(forming *state) {
    symcoll_group *group = state->wait.group;
    const symcoll_group *parent = state->formation->parent;
    sc_domain_use use;
    SC_TRY(sc_domains_setting(&use));
    SC_TRY(sc_peer_self(&group->peers[group->rank]));
    if (group->size > 1)
        SC_TRY(sc_peer_publish(&state->own_address));
    SC_TRY(sc_group_slot(group, group->rank) == 0 ? lead(state) : follow(state));
    if (group->rank == 0)
        sc_domains_draw(group, use);
    enter_stage(group, SC_LINKED);
    state->awaited_stage = SC_LINKED;
    for (int rank = 0; rank < group->size; rank++)
        while (awaits(&state->wait, rank))
            SC_TRY(sc_wait_on_bell(&state->wait.wait, &group->segment.board->stage_bell));
    /* A rank that gave up has passed LINKED by leaving, after it reported why. */
    SC_TRY(sc_failure_of_call(group, 0));
    enter_stage(group, SC_FORMED);
    group->ranks_per_cpu = sc_ranks_per_cpu(group);
    group->spins = group->ranks_per_cpu > 1 ? 0 : parent ? parent->spins : SC_SPINS;
    if (group->segment.board->domains.count > 0)
        group->domains = &group->segment.board->domains;
    sc_cores_note_sharing(group);
    return SYMCOLL_OK;
}

static void undo(symcoll_group *group) {
    for (int rank = 0; rank < group->size; rank++) {
        sc_peer_release(group->peers[rank]);
        group->peers[rank] = NULL;
    }
    sc_hide_segment(group);
    sc_segment_detach(&group->segment);
    group->port = NULL;
    group->failure_written = false;
}

symcoll_status sc_group_form(symcoll_group *group, const sc_formation *formation) {
    forming state = {
        .wait = {sc_wait_in(group, 0, look), group, awaits, never_formed},
        .formation = formation,
        .awaited_stage = SC_JOINED,
        .knocking_at = NOBODY,
    };
    snprintf(state.terms, sizeof state.terms, "size %d, %s", group->size, formation->terms);
    symcoll_status status = report(&state, form(&state));
    if (status == SYMCOLL_NOT_READY)
        undo(group);
    return status;
}
