/* For ranks whose kernels run at the same time, and so can signal each other.
 *
 * In a *meeting*, one block of each rank stores the call's tag in its slot of every peer's mailbox,
 * waits for the tag of every peer in its own, and clears those. Meetings alternate between two sets
 * of slots, by a count that lives in device memory, so a graph can be replayed. A rank reuses a
 * slot two meetings later. It has then seen its peer's tag of the meeting in between, which the
 * peer sent after clearing the slot. A rank that replays another graph sends another tag, and is
 * not met.
 *
 *     flag_with_data   meeting, with 4 bytes of data beside each tag; work on what came
 *     one_shot         meeting; work on the peers' inputs; meeting
 *     two_shot         meeting; reduce a slice of them; meeting; fetch the other slices; meeting
 *
 * A first meeting says that the inputs are ready, and a last one that nobody reads them any more,
 * which also frees the staging area. Each element is reduced by one thread, in rank order.
 *
 * A kernel writes only to its own rank's memory, and to mailboxes, which are never used for
 * anything else. So a late peer can harm no caller. A kernel that waits long complains to its host,
 * which diagnoses as ever (watch.c), and gives up when the failure word is set. Nothing traps. */
#include "engines/cuda/round.h"

/* A grid that waits must leave room for its peers' on the same GPU, and should not keep a whole GPU
 * from other work. So a long job waits in a kernel of its own, of one block. */
#define LONGEST_WAITING_JOB_BYTES (512 * SC_KIB)

static symcoll_status add(sc_cuda *cuda, const sc_job *job) {
    SC_TRY(sc_add_job(cuda, job));
    return sc_keep_abreast(cuda);
}

static symcoll_status add_between_meetings(const sc_round *round, sc_job *job) {
    /* The most of any rank, since all must add equally many kernels to keep abreast. */
    size_t bytes = sc_chunk_of(round, round->cuda->widest_bytes) *
                   (size_t)sc_part_count(round->call, SC_OUTPUT);
    job->gate.before = bytes <= LONGEST_WAITING_JOB_BYTES;
    job->gate.after = round->cuda->widest_bytes > 0;
    if (!job->gate.before) {
        sc_job meeting;
        sc_job_begin(round, SC_MEETS, false, &meeting);
        meeting.gate.before = true;
        SC_TRY(add(round->cuda, &meeting));
    }
    return add(round->cuda, job);
}

/* Parcels that are to be reduced are unpacked behind the mailbox, and others where they belong. */
static sc_gate_parcel parcel_for(const sc_round *round, int peer) {
    const sc_call *call = round->call;
    sc_gate_parcel parcel = {0};
    if (sc_call_sends(call, call->rank) && sc_call_receives(call, peer)) {
        sc_part part = sc_call_sent(call, peer);
        parcel.sent = (uint32_t)part.bytes;
        parcel.from = part.bytes > 0 ? (const char *)call->in + part.offset : NULL;
    }
    if (sc_call_sends(call, peer) && sc_call_receives(call, call->rank)) {
        sc_part part = sc_call_received(call, peer);
        parcel.received = (uint32_t)part.bytes;
        parcel.to = part.bytes > 0 ? (char *)call->out + part.offset : NULL;
    }
    if (sc_kinds[call->kind].reduces && peer != call->rank)
        parcel.to = round->cuda->mailbox.base + SC_MAILBOX_BYTES + (size_t)peer * SC_PARCEL_BYTES;
    return parcel;
}

symcoll_status sc_flag_with_data(const sc_round *round) {
    const sc_call *call = round->call;
    bool reduces = sc_kinds[call->kind].reduces;
    sc_job job;
    sc_job_begin(round, SC_MEETS, reduces, &job);
    job.gate.before = true;
    job.gate.parcel_bytes = (uint32_t)round->cuda->widest_bytes;
    sc_gate_parcel *parcels = job.gate.parcels;
    for (int peer = 0; peer < call->size; peer++)
        parcels[peer] = parcel_for(round, peer);
    const sc_gate_parcel *own = &parcels[call->rank];
    if (own->received > 0 && (reduces || !call->in_place)) {
        int sources = reduces ? call->size : 1;
        char **pointers = sc_job_add_task(&job, own->received, sources, 1);
        for (int rank = 0; rank < sources; rank++)
            pointers[rank] = reduces && rank != call->rank ? parcels[rank].to : (char *)own->from;
        pointers[sources] = own->to;
    }
    sc_job_ends_round(round, &job);
    return add(round->cuda, &job);
}

symcoll_status sc_one_shot(const sc_round *round) {
    _Static_assert((int)SC_MEETING_RANKS <= (int)SC_JOB_TASKS, "a rank's results are one job");
    SC_TRY(sc_stage_input(round));
    sc_job job;
    sc_job_begin(round, SC_MEETS, sc_kinds[round->call->kind].reduces, &job);
    SC_TRY(sc_job_add_results(round, &job, round->call->rank, 1));
    sc_job_ends_round(round, &job);
    return add_between_meetings(round, &job);
}

/* The piece of the round's chunk that `rank` reduces. */
static sc_part slice_of(const sc_round *round, int rank) {
    size_t chunk = sc_chunk_of(round, round->call->part_bytes);
    size_t even = sc_round_up(sc_divide_up(chunk, (size_t)round->call->size), SC_HEAP_ALIGNMENT);
    return (sc_part){even * (size_t)rank, sc_clip(chunk, even * (size_t)rank, even)};
}

/* In place too, a rank overwrites only the slice that no other reads. */
static symcoll_status reduce_own_slice(const sc_round *round) {
    const sc_call *call = round->call;
    sc_part slice = slice_of(round, call->rank);
    sc_job job;
    sc_job_begin(round, SC_MEETS, true, &job);
    if (slice.bytes > 0) {
        char **pointers = sc_job_add_task(&job, slice.bytes, call->size, 1);
        for (int rank = 0; rank < call->size; rank++)
            pointers[rank] = sc_chunk_address(round, rank, SC_INPUT, 0) + slice.offset;
        pointers[call->size] = sc_chunk_address(round, call->rank, SC_OUTPUT, 0) + slice.offset;
    }
    return add_between_meetings(round, &job);
}

symcoll_status sc_two_shot(const sc_round *round) {
    const sc_call *call = round->call;
    SC_TRY(sc_stage_input(round));
    SC_TRY(reduce_own_slice(round));
    sc_job job;
    sc_job_begin(round, SC_MEETS, false, &job);
    job.gate.after = true;
    for (int rank = 0; rank < call->size; rank++) {
        sc_part slice = slice_of(round, rank);
        if (slice.bytes == 0 || (rank == call->rank && round->cuda->intent.symmetric[SC_OUTPUT]))
            continue;
        char **pointers = sc_job_add_task(&job, slice.bytes, 1, 1);
        pointers[0] = sc_chunk_address(round, rank, SC_OUTPUT, 0) + slice.offset;
        pointers[1] = (char *)call->out + round->at + slice.offset;
    }
    sc_job_ends_round(round, &job);
    return add(round->cuda, &job);
}
