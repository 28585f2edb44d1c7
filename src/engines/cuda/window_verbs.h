/* The module's verbs for windows and their memory. The rules are those of module.h. */
#pragma once

#include "engines/cuda/module.h"

#include <symcoll_device.h>

typedef enum sc_window_job_kind {
    SC_WINDOW_BARRIER,
    SC_WINDOW_PUT_SIGNAL,
    SC_WINDOW_WAIT_SIGNAL,
    SC_WINDOW_ADD,
    SC_WINDOW_WAIT_UNTIL,
    /* Before and after a stream waits at the gate, in place of SC_WINDOW_WAIT_UNTIL. */
    SC_WINDOW_APPROACH_GATE,
    SC_WINDOW_PASS_GATE
} sc_window_job_kind;

/* The argument of a kernel of one thread. All addresses are the device's. */
typedef struct sc_window_job {
    sc_window_job_kind action;
    int peer;
    int channel;
    symcoll_comparison comparison;
    int64_t timeout_ms; /* 0 for the group's */
    size_t offset;
    int64_t value;
    int64_t *result; /* or NULL */
    const symcoll_device_window *window;
    uint32_t *receipt; /* cleared last; or NULL */
} sc_window_job;

typedef struct sc_nvshmem_id {
    int version;
    char opaque[124];
} sc_nvshmem_id;

typedef struct sc_cuda_window_verbs {
    /* Before the first `launch`. */
    symcoll_status (*load_kernel)(int device);
    symcoll_status (*launch)(const sc_cuda_stream *stream, const sc_window_job *job);
    /* Has taken effect when it returns, and waits for no stream of the caller's. */
    symcoll_status (*read)(int device, void *host, const void *address, size_t bytes);

    /* Whether its atomics on the memory of that other GPU are indivisible, as over NVLink. */
    bool (*has_atomics_on)(int device, const char *uuid);

    /* A multicast object is a mapping whose device and size are set. One rank creates it, all join
     * it, and only then may any bind its memory. Leaving undoes whatever of that has succeeded. */
    bool (*has_multicast)(int device);
    symcoll_status (*create_multicast)(size_t bytes, int device_count, int *descriptor);
    symcoll_status (*join_multicast)(sc_cuda_mapping *object, int descriptor);
    symcoll_status (*bind_multicast)(sc_cuda_mapping *object, const sc_cuda_mapping *memory,
                                     size_t offset);
    void (*leave_multicast)(const sc_cuda_mapping *object);

    /* Before the other four. `path` may be a bare file name. */
    symcoll_status (*load_nvshmem)(const char *path);
    symcoll_status (*make_nvshmem_id)(sc_nvshmem_id *id);
    /* Collective, with no time-out. Fills in a mapping whose device and size are set, for good. */
    symcoll_status (*start_nvshmem)(const sc_nvshmem_id *id, int pe, int pe_count,
                                    sc_cuda_mapping *heap);
    /* Where that address of the heap is on another PE, or on all at once. NULL if nowhere. */
    void *(*nvshmem_peer)(const void *address, int pe);
    void *(*nvshmem_multicast)(const void *address);
} sc_cuda_window_verbs;
