/* A CUDA call on the host.
 *
 *  1. The ranks exchange headers as for any call. That checks that they agree, and shows each the
 *     same facts, from which it picks the algorithm.
 *  2. In a step, they tell each other where the buffers are that the algorithm shares, and map
 *     those that are new.
 *  3. Each adds its rounds to its stream, and returns.
 *
 * To the rest of the library the call is then complete, so later calls of any kind may follow at
 * once: all that the device needs was copied into the stream, and watch.c sees it to its end.
 *
 * No rank adds a wait before all have posted the call, and after that each adds its part with no
 * more help from a stream. So a driver call that blocks until the device is idle, here or in the
 * caller's code, waits only for rounds that every rank is issuing. */
#include "engines/cuda/round.h"

#include "engines/cuda/arguments.h"
#include "engines/cuda/nccl.h"
#include "engines/cuda/pins.h"
#include "engines/cuda/stream_work.h"

#include <stdlib.h>
#include <string.h>

enum {
    GRACE_MS = 500, /* for calls with handles, as on the host */
    /* Enough for an idle device. A busy one must not hold up symcoll_group_destroy. */
    DISPOSAL_WAIT_MS = 50
};

symcoll_status sc_cuda_start(sc_cuda *cuda) {
    if (cuda->board_on_device)
        return SYMCOLL_OK;
    sc_address own;
    SC_TRY(sc_peer_publish(&own)); /* a group of one has not started the service thread */
    sc_cuda_device device;
    SC_TRY(sc_verb(sc_gpu->describe(cuda->device, &device)));
    memcpy(cuda->intent.uuid, device.uuid, sizeof device.uuid);
    SC_TRY(sc_verb(sc_gpu->load_kernels(cuda->device)));
    SC_TRY(sc_block_create(&sc_cuda_provider, cuda->device, SC_GATE_SCRATCH_BYTES, &cuda->scratch));
    SC_TRY(sc_cuda_provider.clear(cuda->device, cuda->scratch->base, SC_GATE_SCRATCH_BYTES));
    void *on_device;
    SC_TRY(sc_cuda_pin_board(cuda->group, cuda->device, &on_device));
    cuda->board_on_device = on_device;
    sc_order_start(cuda);
    sc_watch_begin(cuda);
    return SYMCOLL_OK;
}

/* ---- Choosing ------------------------------------------------------------------------------ */

static const sc_intent *intent_of(const sc_cuda *cuda, int rank) {
    return &sc_posting_of(cuda, rank)->intent;
}

static bool share_gpu(const sc_cuda *cuda, int rank, int other) {
    return memcmp(intent_of(cuda, rank)->uuid, intent_of(cuda, other)->uuid,
                  sizeof cuda->intent.uuid) == 0;
}

static void find_placement(sc_cuda *cuda) {
    const symcoll_group *group = cuda->group;
    for (int rank = 1; rank < group->size; rank++) {
        for (int other = 0; other < rank; other++) {
            bool share_process = group->peers[rank]->name == group->peers[other]->name;
            if (share_process)
                cuda->has_threads = true;
            cuda->several_gpus |= !share_gpu(cuda, rank, other);
            cuda->take_turns |= !share_process && share_gpu(cuda, rank, other);
        }
    }
    cuda->placed = true;
}

/* Threads on one GPU take turns after all if they share a stream, or one has the legacy stream. */
static bool run_together(const sc_cuda *cuda) {
    for (int rank = 1; cuda->has_threads && !cuda->take_turns && rank < cuda->group->size; rank++) {
        for (int other = 0; other < rank; other++) {
            const sc_intent *a = intent_of(cuda, rank), *b = intent_of(cuda, other);
            if ((a->stream_id == b->stream_id || a->legacy_stream || b->legacy_stream) &&
                share_gpu(cuda, rank, other))
                return false;
        }
    }
    return !cuda->take_turns;
}

static symcoll_status check_intent(const sc_cuda *cuda, int rank) {
    const sc_intent *theirs = intent_of(cuda, rank), *own = &cuda->intent;
    int own_rank = cuda->group->rank;
    if (theirs->captured != own->captured)
        return own->captured ? sc_blame_capture(own_rank, rank) : sc_blame_capture(rank, own_rank);
    if (theirs->forced != own->forced)
        return sc_error(SYMCOLL_ERR_MISMATCH,
                        "rank %d and rank %d have different values of SYMCOLL_CUDA_ALGORITHM", rank,
                        own_rank);
    return SYMCOLL_OK;
}

static symcoll_status choose(sc_cuda *cuda, const sc_call *call) {
    symcoll_group *group = cuda->group;
    sc_posting_of(cuda, group->rank)->intent = cuda->intent;
    cuda->intent.packs = false;
    sc_exchange_post(group, 0);
    SC_TRY(sc_exchange_collect(group));
    if (!cuda->placed)
        find_placement(cuda);
    sc_cuda_facts facts = {.kind = call->kind,
                           .ranks = call->size,
                           .bytes = call->part_bytes,
                           .together = run_together(cuda),
                           .share_one_gpu = cuda->take_turns && !cuda->several_gpus,
                           .has_threads = cuda->has_threads,
                           .all_need_gpu = true,
                           .low_contention = sc_call_low_contention(call),
                           .symmetric_inputs = true};
    for (int rank = 0; rank < call->size; rank++) {
        const sc_intent *intent = intent_of(cuda, rank);
        SC_TRY(check_intent(cuda, rank));
        facts.all_need_gpu &=
            intent->packs || !intent->symmetric[SC_INPUT] || !intent->symmetric[SC_OUTPUT];
        facts.has_workspace |= intent->has_workspace;
        facts.symmetric_inputs &= intent->symmetric[SC_INPUT];
        facts.overwrites_input |= intent->symmetric[SC_INPUT] && intent->in_place;
        if (sc_call_uneven(call))
            facts.bytes = sc_max(facts.bytes, sc_header_of(group, rank)->count);
    }
    cuda->widest_bytes = facts.bytes;
    cuda->algorithm = sc_cuda_select(&facts, cuda->intent.forced);
    cuda->worker =
        cuda->algorithm == SC_ROTATING ? (cuda->worker + call->size - 1) % call->size : 0;
    return SYMCOLL_OK;
}

/* ---- Running ------------------------------------------------------------------------------- */

static symcoll_status share_buffers(sc_cuda *cuda, const sc_call *call) {
    SC_TRY(sc_routes_choose(cuda, call));
    symcoll_status status = sc_loans_offer(cuda);
    if (status == SYMCOLL_OK)
        status = sc_step(cuda->group);
    if (status == SYMCOLL_OK)
        status = sc_loans_take_up(cuda);
    sc_loans_recall_offers(cuda);
    SC_TRY(status);
    sc_routes_agree(cuda, call);
    return SYMCOLL_OK;
}

static symcoll_status add_rounds(sc_cuda *cuda, const sc_call *call) {
    static symcoll_status (*const algorithms[SC_CUDA_ALGORITHM_END])(const sc_round *) = {
        [SC_ONE_FOR_ALL] = sc_one_for_all,
        [SC_ROTATING] = sc_rotating,
        [SC_FLAG_WITH_DATA] = sc_flag_with_data,
        [SC_CUDA_ONE_SHOT] = sc_one_shot,
        [SC_CUDA_TWO_SHOT] = sc_two_shot,
        [SC_PULL] = sc_pull,
        [SC_PUSH] = sc_push,
    };
    cuda->chunk_bytes = SC_PARCEL_BYTES;
    if (cuda->algorithm != SC_FLAG_WITH_DATA || !cuda->mailbox.base)
        SC_TRY(share_buffers(cuda, call));
    /* A call that moves nothing still meets. */
    for (sc_round round = {cuda, call}; !round.last; round.at += cuda->chunk_bytes) {
        round.last = round.at + cuda->chunk_bytes >= cuda->widest_bytes;
        SC_TRY(algorithms[cuda->algorithm](&round));
    }
    return SYMCOLL_OK;
}

static symcoll_status run(sc_engine *engine, const sc_call *call) {
    sc_cuda *cuda = (sc_cuda *)engine;
    SC_TRY(sc_cuda_start(cuda));
    if (cuda->group->hosts)
        return sc_nccl_run(cuda, call);
    sc_janitor_expect_wait();
    SC_TRY(choose(cuda, call));
    SC_TRY(sc_order_begin(cuda, call));
    return sc_order_end(cuda, add_rounds(cuda, call));
}

/* ---- Beginning and ending ------------------------------------------------------------------ */

/* The board goes last, since the janitor has to put that off. */
static void dispose_of_board(sc_errand *errand) {
    sc_cuda *cuda = (sc_cuda *)((char *)errand - offsetof(sc_cuda, disposal));
    if (cuda->board_on_device)
        sc_cuda_unpin(cuda->group->segment.board);
    sc_group_release(cuda->group);
    free(cuda);
}

static void dispose(sc_errand *errand) {
    sc_cuda *cuda = (sc_cuda *)((char *)errand - offsetof(sc_cuda, disposal));
    if (cuda->nccl)
        sc_nccl_release(cuda->nccl);
    if (cuda->side_stream)
        sc_gpu->destroy_stream(cuda->device, cuda->side_stream);
    if (cuda->fork_event)
        sc_gpu->destroy_event(cuda->device, cuda->fork_event);
    if (cuda->mailbox.base)
        sc_cuda_provider.destroy(cuda->device, &cuda->mailbox);
    for (int size_index = 0; size_index < SC_AREA_SIZES; size_index++) {
        if (cuda->staging[size_index].base)
            sc_cuda_provider.destroy(cuda->device, &cuda->staging[size_index]);
        sc_block_release(cuda->packs[size_index]);
    }
    sc_block_release(cuda->scratch);
    if (!cuda->board_on_device) {
        dispose_of_board(errand);
        return;
    }
    *errand = (sc_errand){dispose_of_board, .unpins = true};
    sc_process_lock();
    sc_janitor_add(errand);
    sc_process_unlock();
}

static void close_cuda(sc_engine *engine) {
    sc_cuda *cuda = (sc_cuda *)engine;
    if (!cuda->board_on_device) {
        dispose(&cuda->disposal);
        return;
    }
    /* Calls with handles have been warned of. */
    bool has_handles = sc_stream_work_drain(cuda->group, GRACE_MS);
    if (cuda->nccl)
        sc_nccl_close(cuda);
    size_t dropped = sc_watch_end(cuda);
    sc_warn_of_outstanding("destroying a group", has_handles ? 0 : dropped);
    sc_janitor_await(DISPOSAL_WAIT_MS);
}

symcoll_status sc_cuda_open(symcoll_group *group, int device) {
    sc_cuda_algorithm forced;
    SC_TRY(sc_cuda_forced_algorithm(&forced));
    sc_cuda *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return sc_out_of_memory("a group");
    cuda->engine = (sc_engine){.run = run, .close = close_cuda};
    sc_group_retain(group); /* streams may use its board after it is destroyed */
    cuda->group = group;
    cuda->device = device;
    cuda->intent.forced = (uint8_t)forced;
    STAILQ_INIT(&cuda->pending);
    cuda->disposal.run = dispose;
    group->engines[SC_CUDA_ENGINE] = &cuda->engine;
    return SYMCOLL_OK;
}
