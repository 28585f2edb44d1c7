/* A window's calls on a device: what they must satisfy before anything is added to the stream. */
#include "window/device.h"

#include "engines/cuda/arguments.h"
#include "engines/cuda/signals.h"

static symcoll_status find_stream(const sc_access *access, sc_cuda_stream *stream) {
    return sc_cuda_stream_on(access->function, access->stream, access->window->info.device, stream);
}

static symcoll_status check_local(const sc_access *access, const char *argument,
                                  const void *pointer, size_t bytes) {
    int device, wanted = access->window->info.device;
    SC_TRY(sc_cuda_device_holding(access->function, argument, pointer, bytes, "the window is",
                                  &device));
    if (device != wanted)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `%s` is on device %d, but the window on device %d", access->function,
                        argument, device, wanted);
    return SYMCOLL_OK;
}

static symcoll_status run(const sc_access *access, sc_window_job job) {
    sc_cuda_stream stream;
    SC_TRY(find_stream(access, &stream));
    job.peer = access->peer;
    job.channel = access->channel;
    job.timeout_ms = access->own_timeout_ms;
    return sc_signals_run(sc_signals_of(access->window), access->function, &stream, job);
}

symcoll_status sc_device_barrier(const sc_access *access) {
    return run(access, (sc_window_job){SC_WINDOW_BARRIER});
}

symcoll_status sc_device_put_signal(const sc_access *access) {
    return run(access, (sc_window_job){SC_WINDOW_PUT_SIGNAL});
}

symcoll_status sc_device_wait_signal(const sc_access *access) {
    return run(access, (sc_window_job){SC_WINDOW_WAIT_SIGNAL});
}

symcoll_status sc_device_copy(const sc_access *access, const char *argument, const void *local,
                              void *to, const void *from, size_t bytes) {
    SC_TRY(check_local(access, argument, local, bytes));
    if (to != from && sc_overlap(to, bytes, from, bytes))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` overlaps those bytes of the window",
                        access->function, argument);
    sc_cuda_stream stream;
    SC_TRY(find_stream(access, &stream));
    if (to == from)
        return SYMCOLL_OK;
    return sc_signals_copy(sc_signals_of(access->window), access->function, &stream, to, from,
                           bytes);
}

static symcoll_status run_on_counter(const sc_access *access, const char *argument,
                                     sc_window_job job) {
    if (job.result)
        SC_TRY(check_local(access, argument, job.result, sizeof *job.result));
    if ((uintptr_t)job.result % sizeof *job.result != 0)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` is not aligned to 8 bytes",
                        access->function, argument);
    return run(access, job);
}

symcoll_status sc_device_add(const sc_access *access, size_t offset, int64_t value,
                             int64_t *previous) {
    if (!sc_device_has_atomics(access->window, access->peer))
        return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                        "%s: the GPU of `peer` %d is hidden from this process, or the link to it "
                        "has no atomics",
                        access->function, access->peer);
    return run_on_counter(
        access, "previous",
        (sc_window_job){SC_WINDOW_ADD, .offset = offset, .value = value, .result = previous});
}

symcoll_status sc_device_wait_until(const sc_access *access, size_t offset,
                                    symcoll_comparison comparison, int64_t value, int64_t *seen) {
    return run_on_counter(access, "seen",
                          (sc_window_job){SC_WINDOW_WAIT_UNTIL, .comparison = comparison,
                                          .offset = offset, .value = value, .result = seen});
}
