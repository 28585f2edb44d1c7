/* Checks of the groups, buffers and streams that calls on a device are given. */
#pragma once

#include "core/group.h"
#include "engines/cuda/loader.h"
#include "memory/device_ranges.h"

_Static_assert(SC_NO_DEVICE == SYMCOLL_HOST, "the host is no CUDA device");

static inline symcoll_status sc_blame_capture(int capturing, int other) {
    return sc_error(SYMCOLL_ERR_MISMATCH,
                    "rank %d is capturing the call in a graph, but rank %d is not", capturing,
                    other);
}

/* Every rank comes to the same answer. */
static inline symcoll_status sc_cuda_check_group(const char *function, const symcoll_group *group) {
    if (group->hosts)
        return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                        "%s: the group spans hosts, but on device memory this needs one", function);
    if (group->size > SC_CUDA_MAX_RANKS)
        return sc_error(SYMCOLL_ERR_LIMIT,
                        "%s: the group has %d ranks, but the limit on CUDA is %d", function,
                        group->size, SC_CUDA_MAX_RANKS);
    return SYMCOLL_OK;
}

/* A stray access would poison the context, so both ends are looked up. `bytes` is not 0, and `why`
 * says what makes it a call on a device. */
static inline symcoll_status sc_cuda_device_holding(const char *function, const char *argument,
                                                    const void *pointer, size_t bytes,
                                                    const char *why, int *device) {
    if ((*device = sc_device_holding(pointer, bytes)) != SC_NO_DEVICE)
        return SYMCOLL_OK; /* the library's own, which may be a pad in pinned memory */
    bool overruns_own = sc_device_holding(pointer, 0) != SC_NO_DEVICE;
    if (!overruns_own && (*device = sc_gpu->device_of(pointer)) == SC_NO_DEVICE)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` is not device memory, but %s", function,
                        argument, why);
    if (overruns_own || sc_gpu->device_of((const char *)pointer + bytes - 1) != *device)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` ends before the %zu bytes that it needs",
                        function, argument, bytes);
    return SYMCOLL_OK;
}

/* `device` is that of the call's memory, or SC_NO_DEVICE if it has none. */
static inline symcoll_status sc_cuda_stream_on(const char *function, void *handle, int device,
                                               sc_cuda_stream *stream) {
    symcoll_status status = sc_gpu->find_stream(handle, device, stream);
    if (status != SYMCOLL_OK)
        return sc_error(status, "%s: %s", function, sc_gpu->last_error());
    if (device != SC_NO_DEVICE && stream->device != device)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `stream` belongs to device %d, but the memory is on device %d",
                        function, stream->device, device);
    return SYMCOLL_OK;
}
