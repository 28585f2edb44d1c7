/* What a rank lets its peers reach in a call: its buffers where they are symmetric, and else slots
 * in its staging area.
 *
 * Staging areas and mailboxes are extents of their own, apart from the heap. A late peer may still
 * write to them, and its mapping then keeps their memory from any other use. */
#include "engines/cuda/round.h"

static symcoll_status create_extent(const sc_cuda *cuda, size_t bytes, sc_extent *extent) {
    bytes = sc_round_up(bytes, sc_cuda_provider.granule);
    if (extent->base || sc_cuda_provider.create(cuda->device, bytes, extent) == SYMCOLL_OK)
        return SYMCOLL_OK;
    sc_heap_trim();
    return sc_cuda_provider.create(cuda->device, bytes, extent);
}

static sc_location location_of(const sc_extent *extent) {
    return (sc_location){.key = extent->key, .address = extent->base};
}

static sc_cuda_route route_for(const sc_cuda *cuda, const sc_call *call, sc_side side) {
    sc_cuda_route shared = cuda->intent.symmetric[side] ? SC_DIRECT : SC_BY_STAGING;
    if ((side == SC_INPUT ? call->in_bytes : call->out_bytes) == 0)
        return SC_PRIVATE;
    switch (cuda->algorithm) {
    case SC_ONE_FOR_ALL:
    case SC_ROTATING:
        return call->rank == cuda->worker ? SC_PRIVATE : shared;
    case SC_CUDA_ONE_SHOT:
        return side == SC_INPUT ? shared : SC_PRIVATE;
    case SC_CUDA_TWO_SHOT:
        return shared;
    case SC_PULL:
        return side == SC_INPUT               ? SC_DIRECT
               : sc_kinds[call->kind].reduces ? SC_BY_STAGING
                                              : SC_PRIVATE;
    case SC_PUSH:
        return side == SC_INPUT ? SC_PRIVATE : SC_BY_STAGING;
    default:
        return SC_PRIVATE;
    }
}

/* Room for `slots` whole parts, or else for chunks of them: if need be, in a smaller area. */
static symcoll_status find_staging(sc_cuda *cuda, const sc_call *call, size_t slots,
                                   sc_device_buffer *staging) {
    size_t whole = sc_round_up(call->part_bytes, SC_HEAP_ALIGNMENT);
    int size_index = sc_area_for(sc_min(whole, sc_gpu->staging_bytes) * slots);
    symcoll_status status;
    while ((status = create_extent(cuda, sc_area_bytes(size_index), &cuda->staging[size_index])) ==
               SYMCOLL_ERR_MEMORY &&
           size_index > 0 && sc_area_bytes(size_index - 1) >= slots * SC_HEAP_ALIGNMENT)
        size_index--;
    SC_TRY(status);
    staging->location = location_of(&cuda->staging[size_index]);
    staging->slot_bytes =
        sc_min(whole, sc_round_down(sc_area_bytes(size_index) / slots, SC_HEAP_ALIGNMENT));
    return SYMCOLL_OK;
}

bool sc_keeps_own_part(const sc_cuda *cuda, const sc_call *call, int rank) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    const sc_posting *posting = sc_posting_of(cuda, rank);
    return !kind->reduces &&
           (posting->intent.in_place || posting->buffers[SC_OUTPUT].route == SC_BY_STAGING ||
            (kind->scatters && posting->buffers[SC_INPUT].route == SC_BY_STAGING));
}

static size_t slot_count(const sc_cuda *cuda, const sc_call *call, sc_side side) {
    if (sc_cuda_copies(cuda->algorithm))
        return (size_t)call->size;
    int parts = sc_part_count(call, side);
    return (size_t)(parts > 1 && sc_keeps_own_part(cuda, call, call->rank) ? parts - 1 : parts);
}

/* The input's slots come first. A lone output takes the slot of its own source, as if in place. */
static size_t first_output_slot(const sc_call *call, size_t input_slots) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    if (kind->reduces)
        return input_slots > 1 ? (size_t)call->rank : 0;
    return kind->gathers ? input_slots : 0;
}

static symcoll_status assign_slots(sc_cuda *cuda, const sc_call *call, sc_device_buffer *buffers) {
    size_t slots[2] = {0};
    for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++)
        if (buffers[side].route == SC_BY_STAGING)
            slots[side] = slot_count(cuda, call, side);
    size_t first_slots[2] = {0, first_output_slot(call, slots[SC_INPUT])};
    size_t total = sc_max(slots[SC_INPUT], first_slots[SC_OUTPUT] + slots[SC_OUTPUT]);
    sc_device_buffer staging = {SC_BY_STAGING};
    if (total == 0)
        return SYMCOLL_OK;
    if (sc_cuda_copies(cuda->algorithm) && cuda->workspace) {
        staging.location = sc_block_location(cuda->workspace);
        staging.slot_bytes = call->part_bytes;
    } else {
        SC_TRY(find_staging(cuda, call, total, &staging));
    }
    for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++) {
        if (slots[side] == 0)
            continue;
        size_t offset = first_slots[side] * staging.slot_bytes;
        buffers[side] = staging;
        buffers[side].location.offset += offset;
        buffers[side].location.address = (char *)staging.location.address + offset;
    }
    return SYMCOLL_OK;
}

static symcoll_status open_mailbox(sc_cuda *cuda, sc_device_buffer *buffer) {
    SC_TRY(
        create_extent(cuda, SC_MAILBOX_BYTES + SC_MEETING_RANKS * SC_PARCEL_BYTES, &cuda->mailbox));
    *buffer = (sc_device_buffer){SC_DIRECT, .location = location_of(&cuda->mailbox)};
    return sc_cuda_provider.clear(cuda->device, cuda->mailbox.base, SC_MAILBOX_BYTES);
}

symcoll_status sc_routes_choose(sc_cuda *cuda, const sc_call *call) {
    sc_device_buffer *buffers = sc_posting_of(cuda, call->rank)->buffers;
    for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++)
        buffers[side] =
            (sc_device_buffer){route_for(cuda, call, side), .location = cuda->locations[side]};
    buffers[SC_MAILBOX] = (sc_device_buffer){SC_PRIVATE};
    SC_TRY(assign_slots(cuda, call, buffers));
    if (sc_cuda_meets(cuda->algorithm) && !cuda->mailbox.base)
        SC_TRY(open_mailbox(cuda, &buffers[SC_MAILBOX]));
    for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++)
        cuda->addresses[call->rank][side] = buffers[side].location.address;
    cuda->addresses[call->rank][SC_MAILBOX] = cuda->mailbox.base;
    return SYMCOLL_OK;
}

/* Only a slot that cannot hold its rank's widest part cuts the call into rounds. */
void sc_routes_agree(sc_cuda *cuda, const sc_call *call) {
    cuda->chunk_bytes = sc_max(cuda->widest_bytes, 1);
    for (int rank = 0; rank < call->size; rank++) {
        size_t widest =
            sc_call_uneven(call) ? sc_header_of(cuda->group, rank)->count : call->part_bytes;
        for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++) {
            const sc_device_buffer *buffer = &sc_posting_of(cuda, rank)->buffers[side];
            if (buffer->route == SC_BY_STAGING && buffer->slot_bytes < widest)
                cuda->chunk_bytes = sc_min(cuda->chunk_bytes, buffer->slot_bytes);
        }
    }
}
