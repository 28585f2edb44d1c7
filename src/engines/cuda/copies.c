/* The low-contention calls: copies between two meetings of the streams (flags.h), and no kernel but
 * a reduce_scatter's own sum. Rank r deals with rank r + 1 first, so that no GPU is sought by all.
 *
 *     pull   meet: the inputs are ready     copy from the peers   meet: they may change again
 *     push   meet: the slots are free       copy to the peers     meet: they are full; unload
 *
 * A copy cannot be called off, so after a failure a late peer still makes it. That is why no rank
 * copies into another's output: it writes to its own memory, or to a slot of a staging area, which
 * is never used for anything else, or of the workspace that the callers named.
 *
 * It is also why the worker does not make everyone's copies where processes take turns on one GPU.
 * Within a GPU the driver copies with kernels of its own, so ranks that each copy pay for switching
 * processes. The table gives such calls to one_for_all.c, whose kernel can be called off. */
#include "engines/cuda/round.h"

/* The slot of `receiver` for what comes from `sender`. */
static char *slot_of(const sc_round *round, int receiver, int sender) {
    return round->cuda->addresses[receiver][SC_OUTPUT] +
           (size_t)sender * sc_buffer_of(round, receiver, SC_OUTPUT)->slot_bytes;
}

static symcoll_status copy_own_chunk(const sc_round *round) {
    sc_cuda_piece own = sc_own_chunk(round);
    return sc_add_copy(round->cuda, own.to, own.from, own.bytes);
}

static symcoll_status reduce_slots(const sc_round *round, size_t bytes) {
    const sc_call *call = round->call;
    sc_job job;
    sc_job_begin(round, SC_UNGATED, true, &job);
    char **pointers = sc_job_add_task(&job, bytes, call->size, 1);
    for (int rank = 0; rank < call->size; rank++)
        pointers[rank] = rank == call->rank ? sc_chunk_address(round, rank, SC_INPUT, rank)
                                            : slot_of(round, call->rank, rank);
    pointers[call->size] = sc_output_from(round, 0);
    return sc_add_job(round->cuda, &job);
}

symcoll_status sc_pull(const sc_round *round) {
    const sc_call *call = round->call;
    bool reduces = sc_kinds[call->kind].reduces;
    size_t bytes = sc_chunk_of(round, call->part_bytes);
    SC_TRY(sc_add_stream_meeting(round, NULL));
    for (int distance = 1; distance < call->size && bytes > 0; distance++) {
        int peer = (call->rank + distance) % call->size;
        SC_TRY(sc_add_copy(round->cuda,
                           reduces ? slot_of(round, call->rank, peer) : sc_output_from(round, peer),
                           sc_chunk_address(round, peer, SC_INPUT, call->rank), bytes));
    }
    SC_TRY(copy_own_chunk(round));
    SC_TRY(sc_add_stream_meeting(round, NULL));
    return reduces && bytes > 0 ? reduce_slots(round, bytes) : SYMCOLL_OK;
}

symcoll_status sc_push(const sc_round *round) {
    const sc_call *call = round->call;
    size_t bytes = sc_chunk_of(round, call->part_bytes);
    SC_TRY(sc_add_stream_meeting(round, NULL));
    if (bytes == 0)
        return SYMCOLL_OK;
    for (int distance = 1; distance < call->size; distance++) {
        int peer = (call->rank + distance) % call->size;
        SC_TRY(sc_add_copy(round->cuda, slot_of(round, peer, call->rank),
                           sc_chunk_address(round, call->rank, SC_INPUT, peer), bytes));
    }
    SC_TRY(copy_own_chunk(round));
    SC_TRY(sc_add_stream_meeting(round, NULL));
    if (sc_kinds[call->kind].reduces)
        return reduce_slots(round, bytes);
    for (int peer = 0; peer < call->size; peer++)
        if (peer != call->rank)
            SC_TRY(sc_add_copy(round->cuda, sc_output_from(round, peer),
                               slot_of(round, call->rank, peer), bytes));
    return SYMCOLL_OK;
}
