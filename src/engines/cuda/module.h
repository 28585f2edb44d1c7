/* What the library needs from a GPU: one table of verbs, from a module that is loaded at run time.
 * A module knows nothing of groups, and never calls the library. */
#pragma once

#include <stdbool.h>
#include <symcoll.h>

#define SC_CUDA_MODULE_FILE "libsymcoll-cuda.so"
#define SC_CUDA_MODULE_SYMBOL "symcoll_cuda_module"
/* Device memory is made and mapped in multiples of this. */
#define SC_CUDA_GRANULE ((size_t)2 << 20)

enum {
    SC_CUDA_MODULE_VERSION = 5, /* grows with any change to this file */
    SC_CUDA_MAX_RANKS = 64,
    SC_NO_DEVICE = -1
};

typedef struct sc_cuda_device {
    char name[96];
    char uuid[16]; /* the same in every process, which a device's number is not */
    size_t bytes;
} sc_cuda_device;

typedef struct sc_cuda_mapping {
    int device;
    char *address;
    size_t bytes;
    uint64_t handle; /* the module's */
} sc_cuda_mapping;

typedef struct sc_cuda_stream {
    void *handle;
    int device;
    uint64_t id;      /* differs for any two streams, which handles need not */
    uint64_t capture; /* names the graph that it is being captured in; else 0 */
    bool legacy;      /* the default stream, which runs in turn with most others */
} sc_cuda_stream;

/* What a stream can do to a word of pinned host memory, without running a kernel. */
typedef enum sc_flag_action {
    SC_FLAG_STORE,       /* 32 bits, after all that the stream did before */
    SC_FLAG_AWAIT_BITS,  /* until the 64 bits there have any bit of `value` */
    SC_FLAG_AWAIT_EQUAL, /* until the 32 bits there are `value` */
    SC_FLAG_AWAIT_COUNT  /* until the 32 bits there have reached `value`, across their wrap */
} sc_flag_action;

typedef struct sc_flag_op {
    sc_flag_action action;
    void *address; /* as the device sees it */
    uint64_t value;
} sc_flag_op;

enum { SC_MAX_FLAG_OPS = SC_CUDA_MAX_RANKS };

/* A rank's stamp is the tag of the call that its stream waits in, or SC_SERVED. See flags.h. */
#define SC_SERVED (UINT32_C(1) << 29)
#define SC_SEEN (UINT32_C(1) << 30)    /* added by a host */
#define SC_WRITING (UINT32_C(1) << 31) /* added by a kernel that serves */
/* A tag is the low 16 bits of a call's number, above a single one of this many bits. */
enum { SC_TAG_SHIFT = 13, SC_TAG_BITS = (1 << SC_TAG_SHIFT) - 1 };

/* What a kernel that has waited long for a peer writes, about once a millisecond. */
typedef struct sc_complaint {
    uint16_t call;
    uint16_t peers_call; /* if the peer is seen to be in another; else the same */
    uint32_t meeting;    /* never 0; differs from one wait to the next */
} sc_complaint;

enum {
    SC_GATE_SCRATCH_BYTES = 16,
    SC_MEETING_RANKS = 16,
    SC_PARCEL_BYTES = 16 << 10,
    /* A mailbox has two slots for each sender. A parcel is half data and half tags. */
    SC_SLOT_BYTES = 2 * SC_PARCEL_BYTES,
    SC_MAILBOX_BYTES = 2 * SC_MEETING_RANKS * SC_SLOT_BYTES
};

typedef enum sc_gate_kind {
    SC_UNGATED,
    /* For one_for_all.c. The kernel spends its rank's tag and marks it as writing, fences, and
     * works only if the group has not failed and all other stamps show the tag. It ends by
     * restoring its own, or with `after`, by serving `served` ranks and spending the tags of the
     * rest. */
    SC_SERVES,
    /* For meetings.c. The kernel meets those of its peers `before` its work, `after` it, or both.
     * Once a meeting has failed, it and all later ones do no work. */
    SC_MEETS
} sc_gate_kind;

/* The data that goes to a peer, and comes from it, with the tags of a meeting. */
typedef struct sc_gate_parcel {
    const char *from;
    char *to;
    uint32_t sent;
    uint32_t received;
} sc_gate_parcel;

/* How a kernel keeps in step with the other ranks. */
typedef struct sc_gate {
    sc_gate_kind kind;
    bool before;
    bool after;
    int rank;
    int size;
    int served; /* counted from `rank` on, and round to 0 */
    uint32_t tag;
    void *scratch; /* SC_GATE_SCRATCH_BYTES of device memory, at first zero, for kernels alone */

    /* In pinned memory. */
    uint64_t *failure;
    uint64_t *complaints; /* an sc_complaint for each peer */
    char *stamps;         /* rank 0's */
    size_t stamp_stride;
    uint32_t *finished; /* if not NULL, the kernel's last act is to store `serial` there */
    uint32_t serial;

    /* The longest parcel of the meeting `before`. If not 0, the kernel is a single block. */
    uint32_t parcel_bytes;
    char *mailboxes[SC_MEETING_RANKS]; /* at first zero */
    sc_gate_parcel parcels[SC_MEETING_RANKS];
} sc_gate;

/* Reduces its sources in order, and stores the result at each target. A target may equal a source,
 * and overlaps nothing else in the job. */
typedef struct sc_job_task {
    size_t bytes;
    uint16_t first; /* in the job's pointers: the sources, and then the targets */
    uint16_t sources;
    uint16_t targets;
} sc_job_task;

enum { SC_JOB_TASKS = 32, SC_JOB_POINTERS = 2 * SC_CUDA_MAX_RANKS };

/* The work of one kernel, which gets it as its argument. */
typedef struct sc_job {
    sc_gate gate;
    symcoll_type type;
    symcoll_op op;
    int task_count;
    sc_job_task tasks[SC_JOB_TASKS];
    char *pointers[SC_JOB_POINTERS];
    double multipliers[SC_CUDA_MAX_RANKS]; /* by source */
} sc_job;

enum { SC_REPACK_AXES = SYMCOLL_MAX_DIMS + 2 };

/* A copy between strided memory and packed memory, in units of 1, 2, 4, 8 or 16 aligned bytes. */
typedef struct sc_repacking {
    char *strided;
    char *packed;
    bool packs;
    size_t unit;
    size_t units;
    int axis_count;
    struct {
        size_t length;
        ptrdiff_t step;     /* bytes */
    } axes[SC_REPACK_AXES]; /* innermost first */
} sc_repacking;

/* Any thread may call a verb, which works in the device's primary context and leaves the current
 * one as it was. Any verb may block for as long as the device is busy. */
typedef struct sc_cuda_module {
    int version;
    /* The most. Enough that a round of staging takes longer than handing the device to another
     * process. */
    size_t staging_bytes;
    /* Why this thread's last verb failed. */
    const char *(*last_error)(void);

    /* Once, before the others. It makes no context, and nor does `describe`. */
    symcoll_status (*start)(int *device_count);
    symcoll_status (*describe)(int device, sc_cuda_device *description);
    /* Before the first `launch`: loading a kernel on first use would wait for the device. */
    symcoll_status (*load_kernels)(int device);

    /* These two fill in a mapping whose device and size are set. */
    symcoll_status (*allocate)(sc_cuda_mapping *mapping);
    symcoll_status (*import_memory)(sc_cuda_mapping *mapping, int descriptor);
    symcoll_status (*export_memory)(const sc_cuda_mapping *mapping, int *descriptor);
    void (*unmap)(const sc_cuda_mapping *mapping);
    /* Has taken effect when it returns. Writes zeros if `source` is NULL. */
    symcoll_status (*write)(int device, void *address, const void *source, size_t bytes);
    symcoll_status (*pin)(int device, void *host, size_t bytes, void **on_device);
    void (*unpin)(int device, void *host);

    /* SC_NO_DEVICE if `pointer` is not device memory. */
    int (*device_of)(const void *pointer);
    /* A NULL handle is the default stream of `device`, which may be SC_NO_DEVICE for other handles.
     * A stream that the verbs below cannot work on is refused. */
    symcoll_status (*find_stream)(void *handle, int device, sc_cuda_stream *stream);

    /* These only add to the stream. */
    symcoll_status (*flags)(const sc_cuda_stream *stream, const sc_flag_op *ops, int count);
    symcoll_status (*copy)(const sc_cuda_stream *stream, void *to, const void *from, size_t bytes);
    symcoll_status (*launch)(const sc_cuda_stream *stream, const sc_job *job);
    symcoll_status (*repack)(const sc_cuda_stream *stream, const sc_repacking *repacking);

    /* Of high priority, and independent of the default stream. Destroying lets its work go on. */
    symcoll_status (*create_stream)(int device, void **handle);
    void (*destroy_stream)(int device, void *handle);

    /* An event stands for what a stream had been given when it was last recorded. If that was in a
     * capture, it cannot be queried, and a stream that awaits it joins the capture. */
    symcoll_status (*create_event)(int device, void **event);
    void (*destroy_event)(int device, void *event);
    symcoll_status (*record_event)(const sc_cuda_stream *stream, void *event);
    symcoll_status (*await_event)(const sc_cuda_stream *stream, void *event);
    /* SYMCOLL_NOT_READY until all of that is done. */
    symcoll_status (*query_event)(int device, void *event);

    /* For a stream that is being captured. `ended` runs on some thread once no copy of the graph
     * exists or runs any more, and must not use a verb. */
    symcoll_status (*tie_to_graph)(const sc_cuda_stream *stream, void (*ended)(void *argument),
                                   void *argument);

    const struct sc_cuda_window_verbs *windows;
    const struct sc_cuda_nccl_verbs *nccl;
} sc_cuda_module;
