/* What composite calls do on the device around their collectives. */
#include "engines/cuda/round.h"

static sc_cuda *engine_of(const symcoll_group *group) {
    return (sc_cuda *)group->engines[SC_CUDA_ENGINE];
}

const sc_cuda_stream *sc_cuda_admitted_stream(const symcoll_group *group) {
    return &engine_of(group)->stream;
}

symcoll_status sc_cuda_fork(symcoll_group *group, sc_cuda_stream *side) {
    sc_cuda *cuda = engine_of(group);
    if (!cuda->side_stream)
        SC_TRY(sc_verb(sc_gpu->create_stream(cuda->device, &cuda->side_stream)));
    if (!cuda->fork_event)
        SC_TRY(sc_verb(sc_gpu->create_event(cuda->device, &cuda->fork_event)));
    *side = (sc_cuda_stream){cuda->side_stream, cuda->device};
    SC_TRY(sc_verb(sc_gpu->record_event(&cuda->stream, cuda->fork_event)));
    SC_TRY(sc_verb(sc_gpu->await_event(side, cuda->fork_event)));
    return sc_verb(sc_gpu->find_stream(cuda->side_stream, cuda->device, side));
}

void sc_cuda_rejoin(symcoll_group *group, const sc_cuda_stream *side,
                    const sc_cuda_stream *stream) {
    void *event = engine_of(group)->fork_event;
    if (side->id != stream->id && sc_gpu->record_event(side, event) == SYMCOLL_OK)
        sc_gpu->await_event(stream, event);
}

size_t sc_cuda_largest_pack_space(void) {
    return sc_gpu->staging_bytes;
}

symcoll_status sc_cuda_pack_space(symcoll_group *group, size_t bytes, char **space) {
    sc_cuda *cuda = engine_of(group);
    int size_index = sc_area_for(bytes);
    if (!cuda->packs[size_index])
        SC_TRY(sc_block_create(&sc_cuda_provider, cuda->device, sc_area_bytes(size_index),
                               &cuda->packs[size_index]));
    *space = cuda->packs[size_index]->base;
    return SYMCOLL_OK;
}

symcoll_status sc_cuda_copy_pieces(symcoll_group *group, const sc_cuda_piece *pieces,
                                   size_t count) {
    sc_cuda *cuda = engine_of(group);
    SC_TRY(sc_cuda_start(cuda));
    cuda->intent.packs = true;
    SC_TRY(sc_order_begin(cuda, NULL));
    return sc_order_end(cuda, sc_add_pieces(cuda, pieces, count));
}

symcoll_status sc_cuda_repack(symcoll_group *group, const sc_repacking *repacking) {
    sc_cuda *cuda = engine_of(group);
    SC_TRY(sc_cuda_start(cuda));
    cuda->intent.packs = true;
    return sc_verb(sc_gpu->repack(&cuda->stream, repacking));
}
