/* What a call must satisfy to run on a GPU. All is checked before any peer can notice the call. */
#include "engines/cuda/state.h"

#include "engines/cuda/arguments.h"
#include "engines/cuda/nccl.h"

#include <string.h>

static const char *argument_name(const sc_call *call, sc_side side) {
    return call->kind == SC_BROADCAST ? "buffer" : side == SC_INPUT ? "in" : "out";
}

/* `*call_device` is that of the buffers so far. */
static symcoll_status place(const sc_call *call, sc_side side, bool *symmetric,
                            sc_location *location, int *call_device) {
    const void *pointer = side == SC_INPUT ? call->in : call->out;
    size_t bytes = side == SC_INPUT ? call->in_bytes : call->out_bytes;
    *symmetric = true;
    if (bytes == 0)
        return SYMCOLL_OK;
    int device;
    *symmetric = sc_heap_locate(pointer, bytes, &device, location) && device != SYMCOLL_HOST;
    if (!*symmetric)
        SC_TRY(sc_cuda_device_holding(
            sc_call_name(call), argument_name(call, side), pointer, bytes,
            call->opts.stream ? "the call has a `stream`" : "the other buffer is", &device));
    if (*call_device != SC_NO_DEVICE && *call_device != device)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: %s is on device %d, but `%s` on device %d",
                        sc_call_name(call), call->on_device ? "another buffer" : "`in`",
                        *call_device, argument_name(call, side), device);
    *call_device = device;
    location->address = (void *)pointer;
    return SYMCOLL_OK;
}

static symcoll_status place_both(const sc_call *call, bool symmetric[2], sc_location locations[2],
                                 int *device) {
    SC_TRY(sc_cuda_load(sc_call_name(call)));
    *device = call->on_device ? call->device : SC_NO_DEVICE;
    for (sc_side side = SC_INPUT; side <= SC_OUTPUT; side++)
        SC_TRY(place(call, side, &symmetric[side], &locations[side], device));
    if (*device == SC_NO_DEVICE && !call->opts.stream)
        *device = sc_call_buffers_device(call); /* of a buffer with no elements */
    return SYMCOLL_OK;
}

symcoll_status sc_cuda_check_buffers(sc_call *call) {
    bool symmetric[2];
    sc_location locations[2];
    SC_TRY(place_both(call, symmetric, locations, &call->device));
    call->on_device = call->device != SC_NO_DEVICE;
    return SYMCOLL_OK;
}

symcoll_status sc_cuda_admit(symcoll_group *group, sc_call *call, const sc_block *workspace,
                             sc_engine **engine) {
    bool symmetric[2];
    sc_location locations[2] = {0};
    int device;
    SC_TRY(place_both(call, symmetric, locations, &device));
    sc_cuda_stream stream;
    SC_TRY(sc_cuda_stream_on(sc_call_name(call), call->opts.stream, device, &stream));
    if (workspace && sc_block_device(workspace) != stream.device)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `workspace` is no window on device %d",
                        sc_call_name(call), stream.device);
    SC_TRY(group->hosts ? sc_nccl_admit(call, &stream)
                        : sc_cuda_check_group(sc_call_name(call), group));
    if (!group->engines[SC_CUDA_ENGINE])
        SC_TRY(sc_cuda_open(group, stream.device));
    sc_cuda *cuda = (sc_cuda *)group->engines[SC_CUDA_ENGINE];
    if (stream.device != cuda->device)
        return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                        "%s: the call is on device %d, but this group's CUDA collectives run on "
                        "device %d; make a group for each device",
                        sc_call_name(call), stream.device, cuda->device);
    cuda->stream = stream;
    cuda->intent.stream_id = stream.id;
    cuda->intent.legacy_stream = stream.legacy;
    cuda->intent.captured = stream.capture != 0;
    cuda->intent.in_place = call->in_place;
    cuda->intent.has_workspace = workspace != NULL;
    cuda->workspace = workspace;
    memcpy(cuda->intent.symmetric, symmetric, sizeof symmetric);
    memcpy(cuda->locations, locations, sizeof locations);
    call->on_device = true;
    call->device = stream.device;
    *engine = &cuda->engine;
    return SYMCOLL_OK;
}
