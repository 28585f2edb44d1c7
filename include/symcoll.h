/* symcoll: collective communication on symmetric memory.
 *
 * Rules that hold for every function, unless its comment says otherwise:
 *  - It may be called from any thread, and writes its outputs only when it returns SYMCOLL_OK.
 *  - A *collective* function is called by every rank of the group, in the same order.
 *  - Every wait ends: with success, at the time-out, or when a rank it needs is gone.
 *  - A pointer to options may be NULL, and a field left at zero means its default.
 *
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef SYMCOLL_H
#define SYMCOLL_H

#include <stddef.h>
#include <stdint.h>

#define SYMCOLL_VERSION_MAJOR 0
#define SYMCOLL_VERSION_MINOR 3
#define SYMCOLL_VERSION_PATCH 0

#define SYMCOLL_API __attribute__((visibility("default")))

/* Builds an options struct that lives until the end of the statement, and gives its address.
 * C++ needs the fields in the order of their declaration. */
#ifdef __cplusplus
extern "C++" {
template <typename Options> inline const Options *symcoll_address_of(const Options &options) {
    return &options;
}
}
#define SYMCOLL_MAKE_OPTS(type, ...)                                                               \
    symcoll_address_of(type{.struct_size = sizeof(type), __VA_ARGS__})
extern "C" {
#else
#define SYMCOLL_MAKE_OPTS(type, ...) (&(const type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum symcoll_status {
    SYMCOLL_OK = 0,
    /* Refused locally. No peer noticed, and the group stays usable. */
    SYMCOLL_ERR_ARGUMENT = 1,
    SYMCOLL_ERR_LIMIT = 2,       /* a stated limit was passed */
    SYMCOLL_ERR_FOREIGN = 3,     /* the pointer is not from symcoll_alloc */
    SYMCOLL_ERR_UNSUPPORTED = 4, /* not in this build, or not on this machine */
    /* A resource failed. If that was after a collective call had begun, the group fails with it. */
    SYMCOLL_ERR_MEMORY = 5,
    SYMCOLL_ERR_SYSTEM = 6,
    SYMCOLL_ERR_CUDA = 7,
    /* The group has failed, on every rank and for good. */
    SYMCOLL_ERR_MISMATCH = 8,  /* ranks disagree on a call, a setting or the library's version */
    SYMCOLL_ERR_PEER_LOST = 9, /* a rank died or left */
    SYMCOLL_ERR_TIMEOUT = 10,
    SYMCOLL_ERR_ABORTED = 11,
    SYMCOLL_ERR_INTERRUPTED = 12,
    /* No error: the work that was asked about goes on, and its handle stays valid. */
    SYMCOLL_NOT_READY = 13,
    SYMCOLL_ERR_LEFT_OUT = 14 /* the other ranks have shrunk the group without this one */
} symcoll_status;

/* The message of this thread's last error; valid until its next one. Never NULL. */
SYMCOLL_API const char *symcoll_last_error(void);
SYMCOLL_API const char *symcoll_status_name(symcoll_status status);
/* The version of the library that is running, as "major.minor.patch". */
SYMCOLL_API const char *symcoll_version(void);

/* ---- Types and operators ------------------------------------------------------------------- */

typedef enum symcoll_type {
    SYMCOLL_I8 = 1,
    SYMCOLL_U8 = 2,
    SYMCOLL_I16 = 3,
    SYMCOLL_U16 = 4,
    SYMCOLL_I32 = 5,
    SYMCOLL_U32 = 6,
    SYMCOLL_I64 = 7,
    SYMCOLL_U64 = 8,
    SYMCOLL_BOOL = 9, /* one byte; anything but 0 is true */
    SYMCOLL_F16 = 10,
    SYMCOLL_BF16 = 11,
    SYMCOLL_F32 = 12,
    SYMCOLL_F64 = 13,
    SYMCOLL_F8_E4M3FN = 14,
    SYMCOLL_F8_E5M2 = 15,
    SYMCOLL_COMPLEX32 = 16, /* two f16 */
    SYMCOLL_COMPLEX64 = 17, /* two f32 */
    SYMCOLL_COMPLEX128 = 18 /* two f64 */
} symcoll_type;

/* Elements are reduced in rank order, so every rank gets the same bits on every path. */
typedef enum symcoll_op {
    SYMCOLL_SUM = 1,
    SYMCOLL_AVG = 2,     /* not for bool */
    SYMCOLL_PRODUCT = 3, /* this and all below: not for complex types */
    SYMCOLL_MIN = 4,
    SYMCOLL_MAX = 5,
    SYMCOLL_BAND = 6, /* the bitwise three: integers and bool */
    SYMCOLL_BOR = 7,
    SYMCOLL_BXOR = 8,
    SYMCOLL_PREMUL_SUM = 9 /* each rank's input times that rank's `multiplier`; not for bool */
} symcoll_op;

/* These give 0 or NULL for a value that is not in the enum. Names are like "bf16" and "sum". */
SYMCOLL_API size_t symcoll_type_size(symcoll_type type);
SYMCOLL_API const char *symcoll_type_name(symcoll_type type);
SYMCOLL_API const char *symcoll_op_name(symcoll_op op);
/* Names are matched in any letter case. */
SYMCOLL_API symcoll_status symcoll_type_from_name(const char *name, symcoll_type *type);
SYMCOLL_API symcoll_status symcoll_op_from_name(const char *name, symcoll_op *op);

/* ---- Groups -------------------------------------------------------------------------------- */

typedef struct symcoll_group symcoll_group;

#define SYMCOLL_MAX_RANKS 512 /* on one host */
#define SYMCOLL_MAX_RANKS_ACROSS_HOSTS 32768
#define SYMCOLL_MAX_NAME 255 /* bytes in a group's name */

/* A key-value store of the caller's. Both return 0, or any other number for a failure. `set`
 * replaces an earlier value. `get` does not wait: it sets *bytes to 0 if the key is absent, and
 * else to the value's size, of which it copies at most `capacity`. Values are text. */
typedef int (*symcoll_store_set)(void *context, const char *key, const void *value, size_t bytes);
typedef int (*symcoll_store_get)(void *context, const char *key, void *value, size_t capacity,
                                 size_t *bytes);

typedef struct symcoll_group_opts {
    size_t struct_size;
    /* With a size of 0, both come from the launcher. Subgroups take neither. */
    int rank;
    int size;
    /* How the ranks find each other: at most one of these three; by default, through
     * SYMCOLL_STORE_PATH or the launcher. Subgroups take none. */
    const char *job;        /* a secret that the ranks share, and no other job on the host */
    const char *store_path; /* a directory, made if it is missing */
    symcoll_store_set store_set;
    symcoll_store_get store_get;
    void *store_context;
    /* Tells apart groups that are created at the same time; equal on all ranks. */
    const char *name;
    /* Bounds each wait, creation included. Default: the parent's, or SYMCOLL_TIMEOUT_MS. */
    int64_t timeout_ms;
    /* Asked every 20 ms by a waiting thread; non-zero fails the group. That may be one of the
     * library's, or several at once. It must not call the library. Default: the parent's. */
    int (*interrupted)(void *context);
    void *interrupt_context;
    /* For a group from symcoll_group_create whose ranks are also those of a larger group: that one,
     * and each rank's number in it. Traces and `symcoll status` then show the two as one job. It
     * has no other effect. */
    symcoll_group *within;
    const int *ranks_within;
} symcoll_group_opts;
#define SYMCOLL_GROUP_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_group_opts, __VA_ARGS__)

/* Collective. Ranks are processes or threads. They need a store to span hosts. With no launcher and
 * no size, the group has one rank. */
SYMCOLL_API symcoll_status symcoll_group_create(const symcoll_group_opts *opts,
                                                symcoll_group **group);
/* Collective among the listed ranks of `parent` only. `ranks[i]` becomes rank i. */
SYMCOLL_API symcoll_status symcoll_group_include(symcoll_group *parent, const int *ranks, int count,
                                                 const symcoll_group_opts *opts,
                                                 symcoll_group **group);
/* Collective on `parent`. Ranks of one colour (0 or more) form a group, ordered by key and then
 * by their rank in `parent`. A rank that passes SYMCOLL_NO_COLOR gets NULL. */
#define SYMCOLL_NO_COLOR (-1)
SYMCOLL_API symcoll_status symcoll_group_split(symcoll_group *parent, int color, int key,
                                               const symcoll_group_opts *opts,
                                               symcoll_group **group);
/* Collective among the ranks of `group` that are left. They all get the same new group, ranked in
 * their old order; symcoll_global_rank tells who they are. A rank that is alive gets the time-out
 * to make this call, and is told SYMCOLL_ERR_LEFT_OUT if it comes later. `opts` are a subgroup's,
 * and the name is by default the old one. `group` fails, if it has not yet, and is still to be
 * destroyed. */
SYMCOLL_API symcoll_status symcoll_group_shrink(symcoll_group *group,
                                                const symcoll_group_opts *opts,
                                                symcoll_group **survivors);
/* Local. Calls that other threads are blocked in end with an error. Asynchronous calls get half a
 * second to finish, and then end likewise; if any are outstanding, a warning gives their number.
 * Subgroups live on (but see symcoll_group_for_ranks), and so do windows' memory and work handles.
 * NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_group_destroy(symcoll_group *group);

/* A group from symcoll_group_create and all its descendants are a *family*: one rank's own, even
 * where ranks are threads. These two look in the family of `relative`, and give a group that is
 * already there without a new reference: it is destroyed once, however often it was found. */

/* The newest living group of that name. */
SYMCOLL_API symcoll_status symcoll_group_find(symcoll_group *relative, const char *name,
                                              symcoll_group **group);
/* The subgroup of `parent` with that tag as its name and these ranks. If there is none, it is
 * created as by symcoll_group_include, and destroyed with `parent` unless that happens earlier.
 * A `group_size` other than 0 cuts the list into consecutive groups, of which this rank gets its
 * own. `tag` may be NULL. */
SYMCOLL_API symcoll_status symcoll_group_for_ranks(symcoll_group *parent, const char *tag,
                                                   const int *ranks, int count, int group_size,
                                                   symcoll_group **group);

/* Fails the group on every rank, which ends their waits. Safe in a signal handler. */
SYMCOLL_API symcoll_status symcoll_group_abort(symcoll_group *group);
/* SYMCOLL_OK, or the error that the group has failed with. Does not wait. */
SYMCOLL_API symcoll_status symcoll_group_status(symcoll_group *group);
/* Local. Applies to waits that begin later. */
SYMCOLL_API symcoll_status symcoll_group_set_timeout(symcoll_group *group, int64_t timeout_ms);

/* These give -1 or NULL for a NULL group or a rank outside it. */
SYMCOLL_API int symcoll_rank(const symcoll_group *group);
SYMCOLL_API int symcoll_size(const symcoll_group *group);
/* What `rank` is in the group from symcoll_group_create that this one descends from. */
SYMCOLL_API int symcoll_global_rank(const symcoll_group *group, int rank);
/* The host that `rank` is on. A group numbers its hosts from 0, in the order of their lowest ranks.
 */
SYMCOLL_API int symcoll_host_of(const symcoll_group *group, int rank);
SYMCOLL_API const char *symcoll_group_name(const symcoll_group *group);

/* ---- Collectives ---------------------------------------------------------------------------
 *
 * Counts are in elements. Any buffer works; an input from symcoll_alloc is read by the peers
 * where it lies. On host memory a call blocks, and its buffers are the caller's again when it
 * returns, also after an error (the output is then undefined). Buffers may overlap only as each
 * call says. A buffer that a rank has no use for, or of zero elements, may be NULL.
 * In the `v` forms, `counts` has an entry for each rank and is the same on all of them; the parts
 * lie one after another. */

typedef struct symcoll_work symcoll_work;
typedef struct symcoll_window symcoll_window;

/* For all_gather, reduce_scatter and all_to_all, on all ranks or none: one copy from or to each
 * peer, in an order that differs from rank to rank. Symmetric inputs are pulled; others are pushed
 * through a workspace, whose contents are lost. On CUDA, the copies are the driver's, except that
 * one kernel may make them for processes that share a GPU. */
#define SYMCOLL_LOW_CONTENTION UINT64_C(1)
/* A `multiplier` of 0 is meant. Without this it is taken for an omission, and refused. */
#define SYMCOLL_ZERO_MULTIPLIER UINT64_C(2)

typedef struct symcoll_opts {
    size_t struct_size;
    /* A CUDA stream: the buffers are device memory, and the call is ordered on the stream instead
     * of blocking. Its result is valid once the stream has finished and symcoll_group_status is
     * SYMCOLL_OK. Also after an error, the buffers are in use until the stream has finished.
     * Device memory from symcoll_alloc is recognised without it, and then uses the default stream;
     * for other device memory, name that stream as cudaStreamLegacy. */
    void *stream;
    int64_t timeout_ms; /* for peers, once the call's turn has come; default: the group's */
    /* For SYMCOLL_PREMUL_SUM, which needs it. A whole number for integer types. */
    double multiplier;
    /* Where to put a handle: the call then returns at once, and its buffers are the library's until
     * the work has finished. Lists of counts and items are copied. On CUDA the call still runs on
     * `stream`; with SYMCOLL_LOW_CONTENTION, beside it, after what that stream has been given. */
    symcoll_work **work;
    uint64_t flags;
    /* For SYMCOLL_LOW_CONTENTION, a window of this group with room for a part from each rank.
     * Default: the group's workspace, or on CUDA, its staging area. After an error, a late peer may
     * still push into it. */
    symcoll_window *workspace;
    int *source; /* where a receive puts the sender's rank when it finishes */
} symcoll_opts;
#define SYMCOLL_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_opts, __VA_ARGS__)

SYMCOLL_API symcoll_status symcoll_barrier(symcoll_group *group, const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_broadcast(symcoll_group *group, void *buffer, size_t count,
                                             symcoll_type type, int root, const symcoll_opts *opts);

/* `in` may equal `out`. */
SYMCOLL_API symcoll_status symcoll_all_reduce(symcoll_group *group, const void *in, void *out,
                                              size_t count, symcoll_type type, symcoll_op op,
                                              const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_reduce(symcoll_group *group, const void *in, void *out,
                                          size_t count, symcoll_type type, symcoll_op op, int root,
                                          const symcoll_opts *opts);

/* `in` may be this rank's part of `out`. */
SYMCOLL_API symcoll_status symcoll_all_gather(symcoll_group *group, const void *in, void *out,
                                              size_t count_per_rank, symcoll_type type,
                                              const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_all_gather_v(symcoll_group *group, const void *in, void *out,
                                                const size_t *counts, symcoll_type type,
                                                const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_gather(symcoll_group *group, const void *in, void *out,
                                          size_t count_per_rank, symcoll_type type, int root,
                                          const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_gather_v(symcoll_group *group, const void *in, void *out,
                                            const size_t *counts, symcoll_type type, int root,
                                            const symcoll_opts *opts);

/* `out` may be this rank's part of `in`. */
SYMCOLL_API symcoll_status symcoll_reduce_scatter(symcoll_group *group, const void *in, void *out,
                                                  size_t count_per_rank, symcoll_type type,
                                                  symcoll_op op, const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_reduce_scatter_v(symcoll_group *group, const void *in, void *out,
                                                    const size_t *counts, symcoll_type type,
                                                    symcoll_op op, const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_scatter(symcoll_group *group, const void *in, void *out,
                                           size_t count_per_rank, symcoll_type type, int root,
                                           const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_scatter_v(symcoll_group *group, const void *in, void *out,
                                             const size_t *counts, symcoll_type type, int root,
                                             const symcoll_opts *opts);

/* Part j of rank i becomes part i of rank j. In the `v` form, rank i's `send_counts[j]` must
 * equal rank j's `recv_counts[i]`. */
SYMCOLL_API symcoll_status symcoll_all_to_all(symcoll_group *group, const void *in, void *out,
                                              size_t count_per_rank, symcoll_type type,
                                              const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_all_to_all_v(symcoll_group *group, const void *in, void *out,
                                                const size_t *send_counts,
                                                const size_t *recv_counts, symcoll_type type,
                                                const symcoll_opts *opts);

/* As the `v` form, but `recv_counts` is an output, written when the call finishes. `out` has room
 * for `capacity` elements; a rank that is sent more fails the group, with SYMCOLL_ERR_MISMATCH.
 * On CUDA too the counts are in host memory, and are known when the function returns. */
SYMCOLL_API symcoll_status symcoll_all_to_all_dynamic(symcoll_group *group, const void *in,
                                                      void *out, const size_t *send_counts,
                                                      size_t *recv_counts, size_t capacity,
                                                      symcoll_type type, const symcoll_opts *opts);

/* The arguments of one call in a coalesced list. No output may overlap another item's buffers. */
typedef struct symcoll_item {
    const void *in;
    void *out;
    size_t count; /* as the plain call takes it */
    symcoll_type type;
} symcoll_item;

/* The results of one call for each item, at far less cost. All are on one device. */
SYMCOLL_API symcoll_status symcoll_all_reduce_coalesced(symcoll_group *group,
                                                        const symcoll_item *items,
                                                        size_t item_count, symcoll_op op,
                                                        const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_all_gather_coalesced(symcoll_group *group,
                                                        const symcoll_item *items,
                                                        size_t item_count,
                                                        const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_reduce_scatter_coalesced(symcoll_group *group,
                                                            const symcoll_item *items,
                                                            size_t item_count, symcoll_op op,
                                                            const symcoll_opts *opts);

/* ---- Messages ------------------------------------------------------------------------------
 *
 * A receive takes the oldest message from its peer with its tag; type and count must be equal, or
 * the group fails. Messages are independent of the group's collectives. A small send is usually
 * buffered, but any send may have to wait for its receive.
 *
 * Messages in device memory are ordered on `opts.stream`, and match only each other. Issuing one
 * waits for nobody. Without `opts.work` the stream then waits for it; with it, only a stream that
 * waits for the work does. In a graph, both sides are captured, and a receive is waited for. */

#define SYMCOLL_ANY_SOURCE (-1) /* as the peer of a receive */

SYMCOLL_API symcoll_status symcoll_send(symcoll_group *group, const void *buffer, size_t count,
                                        symcoll_type type, int peer, int tag,
                                        const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_recv(symcoll_group *group, void *buffer, size_t count,
                                        symcoll_type type, int peer, int tag,
                                        const symcoll_opts *opts);

/* ---- Work ----------------------------------------------------------------------------------
 *
 * Work progresses by itself. A group's collectives finish in the order issued, blocking or not. A
 * call that cannot start, because of a bad argument or a failed group, returns that error and gives
 * no handle. Each handle is released once, by symcoll_wait or symcoll_detach. */

/* Waits, releases the handle, and returns the call's status. Only in a callback can it give
 * SYMCOLL_NOT_READY instead. On CUDA it is the call's `stream` that waits, not this thread, and the
 * status is the one known so far. */
SYMCOLL_API symcoll_status symcoll_wait(symcoll_work *work);
/* For CUDA work: makes `stream` wait, or the call's own if that is NULL. It keeps the handle, but
 * the call is no longer outstanding. */
SYMCOLL_API symcoll_status symcoll_wait_on_stream(symcoll_work *work, void *stream);
/* The call's status, or SYMCOLL_NOT_READY. These two keep the handle, and running out of time here
 * harms neither the call nor the group. CUDA work has finished when the GPU has done it; if it was
 * captured in a graph, at once. */
SYMCOLL_API symcoll_status symcoll_test(symcoll_work *work);
SYMCOLL_API symcoll_status symcoll_wait_for(symcoll_work *work, int64_t timeout_ms);
/* Releases the handle, and lets the call go on. NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_detach(symcoll_work *work);

/* Runs once, on the thread that finishes the work and before any wait for it returns; or here and
 * now, if that has happened. After an error, symcoll_last_error has the message. A callback may
 * start asynchronous calls, but a collective, message or wait that would block is refused. */
typedef void (*symcoll_callback)(symcoll_status status, void *context);
SYMCOLL_API symcoll_status symcoll_on_finish(symcoll_work *work, symcoll_callback callback,
                                             void *context);

/* An asynchronous call is *outstanding* until it is waited for with symcoll_wait,
 * symcoll_tensor_wait or symcoll_wait_all, or is dropped, even once it has finished. These two
 * cover all groups in the family of `relative`. Waiting gives the first error, and releases no
 * handle. */
SYMCOLL_API symcoll_status symcoll_outstanding(symcoll_group *relative, size_t *count);
SYMCOLL_API symcoll_status symcoll_wait_all(symcoll_group *relative);

/* ---- Symmetric memory ---------------------------------------------------------------------- */

#define SYMCOLL_HOST (-1) /* as a device; CUDA devices are 0, 1, ... */

/* Local and cheap: freed memory is cached. The memory is committed, aligned to 256 bytes and not
 * cleared. A size of 0 gives a pointer of its own. With SYMCOLL_CUDA_HEAP=nvshmem, the first
 * allocation or workspace on a device is collective on the oldest group from symcoll_group_create.
 */
SYMCOLL_API symcoll_status symcoll_alloc(int device, size_t bytes, void **pointer);
/* Local. The memory lives on while any rank holds a window or view on it. Work that a stream
 * still has to do on it must have finished. NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_free(void *pointer);
/* The allocation that `pointer` lies in, or SYMCOLL_ERR_FOREIGN. Outputs may be NULL. */
SYMCOLL_API symcoll_status symcoll_pointer_info(const void *pointer, void **base, size_t *bytes,
                                                int *device);
/* This process's bytes in allocations, and those that it holds from the system, cache included.
 * Outputs may be NULL. */
SYMCOLL_API symcoll_status symcoll_memory_usage(int device, size_t *allocated, size_t *committed);
/* Gives the cached memory of every device back to the system. */
SYMCOLL_API symcoll_status symcoll_trim(void);

/* ---- Windows -------------------------------------------------------------------------------
 *
 * A window is one allocation of each rank, mapped by all of them, and a signal pad for each. */

#define SYMCOLL_MAX_CHANNELS 128

/* Belongs to the window. Later releases add fields at the end, as they do to a view. */
typedef struct symcoll_window_info {
    size_t struct_size;
    int rank;
    int size;
    int device;
    size_t buffer_bytes;
    size_t pad_bytes;
    /* By rank. A peer that is not directly mapped has NULL pointers. */
    const int *global_ranks;
    void *const *buffers;
    void *const *pads; /* the signal from rank r on channel c is u32 number c * size + r */
    /* The same arrays in device memory, for a window on a CUDA device; else NULL. */
    const int *device_global_ranks;
    void *const *device_buffers;
    void *const *device_pads;
    void *multicast; /* an address that writes to every buffer, or NULL where there is none */
    /* For kernels that use symcoll_device.h; NULL on the host. */
    const struct symcoll_device_window *device_window;
} symcoll_window_info;

/* The window on the whole allocation that `pointer` lies in; sizes must be equal on all ranks.
 * Collective the first time, then local until the allocation is freed. Release each result. */
SYMCOLL_API symcoll_status symcoll_rendezvous(symcoll_group *group, const void *pointer,
                                              symcoll_window **window);
/* The group's scratch window on a device, of `bytes` or more; ranks ask for the same size.
 * Collective when it has to grow, which gives a new window: earlier results stay valid, and
 * their contents are not carried over. Release each result. */
SYMCOLL_API symcoll_status symcoll_workspace(symcoll_group *group, int device, size_t bytes,
                                             symcoll_window **window);
SYMCOLL_API symcoll_status symcoll_window_retain(symcoll_window *window);
/* Local. NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_window_release(symcoll_window *window);
SYMCOLL_API const symcoll_window_info *symcoll_window_describe(const symcoll_window *window);
/* One rank's entries, with the rank checked. Outputs may be NULL. */
SYMCOLL_API symcoll_status symcoll_window_peer(const symcoll_window *window, int peer,
                                               void **buffer, void **pad);

#define SYMCOLL_MAX_DIMS 16

/* A bounds-checked, row-major piece of a peer's buffer or pad. It keeps its window alive. */
typedef struct symcoll_view {
    size_t struct_size;
    void *data;
    symcoll_type type;
    int device;
    size_t count; /* elements */
    int ndim;
    size_t shape[SYMCOLL_MAX_DIMS];
} symcoll_view;

typedef struct symcoll_view_opts {
    size_t struct_size;
    symcoll_type type; /* default: u8 for a buffer, u32 for a pad */
    int ndim;
    const size_t *shape; /* default: one dimension, from the offset to the end */
    size_t offset;       /* in elements */
} symcoll_view_opts;
#define SYMCOLL_VIEW_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_view_opts, __VA_ARGS__)

SYMCOLL_API symcoll_status symcoll_buffer_view(symcoll_window *window, int peer,
                                               const symcoll_view_opts *opts,
                                               const symcoll_view **view);
SYMCOLL_API symcoll_status symcoll_pad_view(symcoll_window *window, int peer,
                                            const symcoll_view_opts *opts,
                                            const symcoll_view **view);
/* NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_view_release(const symcoll_view *view);

/* ---- Signals and one-sided access ----------------------------------------------------------
 *
 * A signal or barrier makes the writes before it visible to those who waited for it. Channels
 * are independent of each other and of the group's collectives. Offsets are in bytes.
 *
 * On a device window these calls are ordered on `opts.stream`, can be captured, and return at once.
 * It is the stream that waits, symcoll_group_status tells the outcome, and every pointer is to
 * device memory. A rank's streams must run its calls for one channel and peer one after another. */

/* Collective on the window, for each channel. */
SYMCOLL_API symcoll_status symcoll_window_barrier(symcoll_window *window, int channel,
                                                  const symcoll_opts *opts);
/* Waits only while `peer` has not consumed this rank's previous signal on the channel. */
SYMCOLL_API symcoll_status symcoll_put_signal(symcoll_window *window, int peer, int channel,
                                              const symcoll_opts *opts);
/* Waits for a signal from `peer`, and consumes it. */
SYMCOLL_API symcoll_status symcoll_wait_signal(symcoll_window *window, int peer, int channel,
                                               const symcoll_opts *opts);

SYMCOLL_API symcoll_status symcoll_put(symcoll_window *window, int peer, size_t offset,
                                       const void *source, size_t bytes, const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_get(symcoll_window *window, int peer, size_t offset,
                                       void *destination, size_t bytes, const symcoll_opts *opts);
/* symcoll_put, then symcoll_put_signal. */
SYMCOLL_API symcoll_status symcoll_put_with_signal(symcoll_window *window, int peer, size_t offset,
                                                   const void *source, size_t bytes, int channel,
                                                   const symcoll_opts *opts);

typedef enum symcoll_comparison {
    SYMCOLL_EQ = 1,
    SYMCOLL_NE = 2,
    SYMCOLL_LT = 3,
    SYMCOLL_LE = 4,
    SYMCOLL_GT = 5,
    SYMCOLL_GE = 6
} symcoll_comparison;

/* Adds to the i64 at `offset`, a multiple of 8, in a peer's buffer. It orders writes as a signal
 * does. `previous` may be NULL. */
SYMCOLL_API symcoll_status symcoll_atomic_add(symcoll_window *window, int peer, size_t offset,
                                              int64_t value, int64_t *previous,
                                              const symcoll_opts *opts);
/* Waits until the i64 at `offset` in this rank's buffer compares so with `value`. `seen` may be
 * NULL. A change by symcoll_atomic_add wakes it at once, a plain store within 20 ms. */
SYMCOLL_API symcoll_status symcoll_wait_until(symcoll_window *window, size_t offset,
                                              symcoll_comparison comparison, int64_t value,
                                              int64_t *seen, const symcoll_opts *opts);

/* ---- Predicted time ------------------------------------------------------------------------ */

typedef struct symcoll_predict_opts {
    size_t struct_size;
    const char *profile; /* a file from `symcoll tune`; default: SYMCOLL_PROFILE */
    int hosts;           /* that the ranks are spread over, evenly; default: 1 */
    symcoll_type type;   /* default: f32 */
    double latency;      /* seconds from host to host; several hosts need this and the next */
    double bandwidth;    /* bytes a second that a host can send */
    int symmetric;       /* the buffers are from symcoll_alloc */
} symcoll_predict_opts;
#define SYMCOLL_PREDICT_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_predict_opts, __VA_ARGS__)

/* Where a prediction leaves the range that the profile measured, and rests on a model alone. */
#define SYMCOLL_MEASURED 0
#define SYMCOLL_BEYOND_RANKS 1
#define SYMCOLL_BEYOND_HOSTS 2
#define SYMCOLL_BEYOND_SIZES 4

typedef struct symcoll_prediction {
    double seconds;
    int basis; /* SYMCOLL_MEASURED, or any of the three others together */
} symcoll_prediction;

/* Local; reads the profile each time. How long a call on host memory takes once all its ranks have
 * arrived. `call` is a name such as "all_gather_v" or "send", and `bytes` the size of a rank's
 * larger buffer: of the root's, if there is one. */
SYMCOLL_API symcoll_status symcoll_predict(const char *call, int ranks, size_t bytes,
                                           const symcoll_predict_opts *opts,
                                           symcoll_prediction *prediction);

/* ---- Tensors -------------------------------------------------------------------------------
 *
 * A tensor describes memory and keeps it alive; the description never changes. Release each tensor
 * that a function gives. Strides and offsets count elements, and a stride may be 0 or negative.
 * A `dim` below 0 counts from the last dimension. */

typedef struct symcoll_tensor symcoll_tensor;

typedef struct symcoll_shape {
    int ndim; /* 0 for a single element */
    size_t dims[SYMCOLL_MAX_DIMS];
} symcoll_shape;

/* The address of a shape that lives until the end of the statement: SYMCOLL_SHAPE(rows, 512). */
#ifdef __cplusplus
extern "C++" template <typename... Dims> inline symcoll_shape symcoll_shape_of(Dims... dims) {
    return {sizeof...(dims), {static_cast<size_t>(dims)...}};
}
#define SYMCOLL_SHAPE(...) symcoll_address_of(symcoll_shape_of(__VA_ARGS__))
#else
#define SYMCOLL_SHAPE(...)                                                                         \
    (&(const symcoll_shape){sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), {__VA_ARGS__}})
#endif

/* Belongs to the tensor. Later releases add fields at the end. */
typedef struct symcoll_tensor_info {
    size_t struct_size;
    void *data; /* the element whose indices are all 0 */
    symcoll_type type;
    int device;
    int read_only;
    int contiguous; /* row-major, without gaps */
    size_t count;   /* elements */
    symcoll_shape shape;
    int64_t strides[SYMCOLL_MAX_DIMS];
} symcoll_tensor_info;

typedef struct symcoll_wrap_opts {
    size_t struct_size;
    const int64_t *strides; /* default: contiguous */
    int read_only;
    /* Runs once, when no tensor and no call needs the memory, on the thread that lets go last. That
     * may be one of the library's, so it must not wait for a call. Not run if wrapping fails. */
    void (*deleter)(void *context);
    void *context;
} symcoll_wrap_opts;
#define SYMCOLL_WRAP_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_wrap_opts, __VA_ARGS__)

/* Contiguous, in symmetric memory, and not cleared. */
SYMCOLL_API symcoll_status symcoll_tensor_create(int device, symcoll_type type,
                                                 const symcoll_shape *shape,
                                                 symcoll_tensor **tensor);
/* On the caller's memory, without a copy. */
SYMCOLL_API symcoll_status symcoll_tensor_wrap(void *data, int device, symcoll_type type,
                                               const symcoll_shape *shape,
                                               const symcoll_wrap_opts *opts,
                                               symcoll_tensor **tensor);
SYMCOLL_API symcoll_status symcoll_tensor_retain(symcoll_tensor *tensor);
/* Never waits. A call whose results have all lost their last reference, views included, goes on
 * but is no longer outstanding. NULL is allowed. */
SYMCOLL_API symcoll_status symcoll_tensor_release(symcoll_tensor *tensor);
/* Does not wait. NULL for NULL. */
SYMCOLL_API const symcoll_tensor_info *symcoll_tensor_describe(const symcoll_tensor *tensor);

/* Any layout within the memory that was created or wrapped. `offset` is from the `data` of
 * `tensor`, and NULL `strides` are contiguous ones. */
SYMCOLL_API symcoll_status symcoll_tensor_view(symcoll_tensor *tensor, const symcoll_shape *shape,
                                               const int64_t *strides, int64_t offset,
                                               symcoll_tensor **view);
SYMCOLL_API symcoll_status symcoll_tensor_narrow(symcoll_tensor *tensor, int dim, size_t start,
                                                 size_t length, symcoll_tensor **view);
SYMCOLL_API symcoll_status symcoll_tensor_transpose(symcoll_tensor *tensor, int dim, int other_dim,
                                                    symcoll_tensor **view);

/* DLPack 1.x, and the legacy struct from before it, without a copy. Importing takes over `managed`
 * if it succeeds. Exporting waits as symcoll_tensor_wait does, since the consumer cannot. The
 * legacy struct cannot say that memory is read-only, and is refused for such a tensor. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;
SYMCOLL_API symcoll_status symcoll_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                                      symcoll_tensor **tensor);
SYMCOLL_API symcoll_status symcoll_tensor_to_dlpack(symcoll_tensor *tensor,
                                                    struct DLManagedTensorVersioned **managed);
SYMCOLL_API symcoll_status symcoll_tensor_from_dlpack_legacy(struct DLManagedTensor *managed,
                                                             symcoll_tensor **tensor);
SYMCOLL_API symcoll_status symcoll_tensor_to_dlpack_legacy(symcoll_tensor *tensor,
                                                           struct DLManagedTensor **managed);

/* Waits until the memory is the caller's again: for every call below that reads or writes any of
 * it, through this tensor, a view, or another tensor on the same addresses. The calls that write it
 * are then no longer outstanding, and the first of their errors is returned. A call whose own
 * result was released has dropped its error. On CUDA it is each call's `stream` that waits, or in
 * the second form, the given one. */
SYMCOLL_API symcoll_status symcoll_tensor_wait(symcoll_tensor *tensor);
SYMCOLL_API symcoll_status symcoll_tensor_wait_on_stream(symcoll_tensor *tensor, void *stream);
/* 1 if symcoll_tensor_wait has anything to do, and else 0. */
SYMCOLL_API symcoll_status symcoll_tensor_needs_wait(symcoll_tensor *tensor, int *needs_wait);

/* Functional collectives. They return at once, with a new contiguous `out` in symmetric memory
 * unless they say otherwise. Wait on a tensor before reading a result or changing an input; passing
 * it to another of these calls, on any group, needs no wait. Ranks must agree on shapes and
 * dimensions, but not on strides. `opts.work` gives a handle as well. A call's tensors are on one
 * device. On CUDA it runs as a call with a handle does, on `opts.stream` or else the default
 * stream; release a tensor only once your own kernels are done with it. */

SYMCOLL_API symcoll_status symcoll_tensor_all_reduce(symcoll_group *group, symcoll_tensor *in,
                                                     symcoll_op op, const symcoll_opts *opts,
                                                     symcoll_tensor **out);
SYMCOLL_API symcoll_status symcoll_tensor_all_reduce_in_place(symcoll_group *group,
                                                              symcoll_tensor *tensor, symcoll_op op,
                                                              const symcoll_opts *opts);
/* Off the root, `in` gives only the type and shape. */
SYMCOLL_API symcoll_status symcoll_tensor_broadcast(symcoll_group *group, symcoll_tensor *in,
                                                    int root, const symcoll_opts *opts,
                                                    symcoll_tensor **out);
SYMCOLL_API symcoll_status symcoll_tensor_broadcast_in_place(symcoll_group *group,
                                                             symcoll_tensor *tensor, int root,
                                                             const symcoll_opts *opts);

/* Joins the ranks' inputs along `dim`. In the second form, `in` may overlap `out` in any way. */
SYMCOLL_API symcoll_status symcoll_tensor_all_gather(symcoll_group *group, symcoll_tensor *in,
                                                     int dim, const symcoll_opts *opts,
                                                     symcoll_tensor **out);
SYMCOLL_API symcoll_status symcoll_tensor_all_gather_into(symcoll_group *group, symcoll_tensor *in,
                                                          symcoll_tensor *out, int dim,
                                                          const symcoll_opts *opts);
/* Cuts the reduction along `dim`, which must divide by the group's size. */
SYMCOLL_API symcoll_status symcoll_tensor_reduce_scatter(symcoll_group *group, symcoll_tensor *in,
                                                         int dim, symcoll_op op,
                                                         const symcoll_opts *opts,
                                                         symcoll_tensor **out);

/* These two cut and join dimension 0: evenly, or by a number of rows for each rank. */
SYMCOLL_API symcoll_status symcoll_tensor_all_to_all(symcoll_group *group, symcoll_tensor *in,
                                                     const symcoll_opts *opts,
                                                     symcoll_tensor **out);
SYMCOLL_API symcoll_status symcoll_tensor_all_to_all_v(symcoll_group *group, symcoll_tensor *in,
                                                       const size_t *send_rows,
                                                       const size_t *recv_rows,
                                                       const symcoll_opts *opts,
                                                       symcoll_tensor **out);
/* `in` is this rank's shard along `from_dim`, and `out` its shard of the same whole along `to_dim`.
 * It takes one all_to_all. The two dimensions must differ. */
SYMCOLL_API symcoll_status symcoll_tensor_reshard(symcoll_group *group, symcoll_tensor *in,
                                                  int from_dim, int to_dim,
                                                  const symcoll_opts *opts, symcoll_tensor **out);

/* One call for `count` tensors, whose types and shapes may differ. `outs` gets as many. */
SYMCOLL_API symcoll_status symcoll_tensor_all_reduce_coalesced(symcoll_group *group,
                                                               symcoll_tensor *const *ins,
                                                               size_t count, symcoll_op op,
                                                               const symcoll_opts *opts,
                                                               symcoll_tensor **outs);
SYMCOLL_API symcoll_status
symcoll_tensor_all_reduce_coalesced_in_place(symcoll_group *group, symcoll_tensor *const *tensors,
                                             size_t count, symcoll_op op, const symcoll_opts *opts);
SYMCOLL_API symcoll_status symcoll_tensor_all_gather_coalesced(symcoll_group *group,
                                                               symcoll_tensor *const *ins,
                                                               size_t count, int dim,
                                                               const symcoll_opts *opts,
                                                               symcoll_tensor **outs);
SYMCOLL_API symcoll_status symcoll_tensor_reduce_scatter_coalesced(
    symcoll_group *group, symcoll_tensor *const *ins, size_t count, int dim, symcoll_op op,
    const symcoll_opts *opts, symcoll_tensor **outs);

/* The shape that each call gives on a group of `size` ranks, or its refusal. `size` may be above
 * SYMCOLL_MAX_RANKS, and `out` may equal `in`. */
SYMCOLL_API symcoll_status symcoll_tensor_all_reduce_shape(int size, const symcoll_shape *in,
                                                           symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_broadcast_shape(int size, const symcoll_shape *in,
                                                          int root, symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_all_gather_shape(int size, const symcoll_shape *in,
                                                           int dim, symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_reduce_scatter_shape(int size, const symcoll_shape *in,
                                                               int dim, symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_all_to_all_shape(int size, const symcoll_shape *in,
                                                           symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_all_to_all_v_shape(int size, const symcoll_shape *in,
                                                             const size_t *send_rows,
                                                             const size_t *recv_rows,
                                                             symcoll_shape *out);
SYMCOLL_API symcoll_status symcoll_tensor_reshard_shape(int size, const symcoll_shape *in,
                                                        int from_dim, int to_dim,
                                                        symcoll_shape *out);

/* ---- Dry runs ------------------------------------------------------------------------------
 *
 * A dry group is one rank of any number, with no peers. Every call on it, its subgroups and its
 * windows checks its arguments, completes at once and is recorded. Outputs in host memory are
 * filled as if every rank had passed the same. Device memory is never touched. */

typedef struct symcoll_dry_opts {
    size_t struct_size;
    int rank;
    int size;
    const char *name;
    /* Sets the colour and key that another `rank` of `parent` passes to symcoll_group_split. They
     * start as this rank's. */
    void (*split_choice)(void *context, const symcoll_group *parent, int rank, int *color,
                         int *key);
    void *split_context;
} symcoll_dry_opts;
#define SYMCOLL_DRY_OPTS(...) SYMCOLL_MAKE_OPTS(symcoll_dry_opts, __VA_ARGS__)

SYMCOLL_API symcoll_status symcoll_dry_create(const symcoll_dry_opts *opts, symcoll_group **group);
/* Addresses with no memory behind them, for dry groups only: a call with such a buffer moves no
 * data. The device need not exist. They serve as buffers, for windows and for symcoll_tensor_wrap,
 * and go back with symcoll_free. */
SYMCOLL_API symcoll_status symcoll_dry_alloc(int device, size_t bytes, void **pointer);

/* The rest concerns the whole family of `relative`, a dry group. Strings that they give last until
 * that family's last group is destroyed. */

/* Names the place in the program, such as "train.py:41", of the calls and waits that this thread
 * makes from now on. NULL is for none. */
SYMCOLL_API symcoll_status symcoll_dry_set_source(symcoll_group *relative, const char *source);

/* The caller sets `struct_size` in these two. */
typedef struct symcoll_call_info {
    size_t struct_size;
    uint64_t id;      /* unique in the family, growing, and the same in its trace */
    const char *name; /* the function's, such as "all_reduce" or "all_gather_v" */
    const char *group_name;
    const char *source; /* or NULL */
    uint64_t group_id;  /* equal on all members, and unique in the family */
    int group_rank;
    int group_size;
    symcoll_type type; /* 0 if it has none, or if a list's items differ in it */
    symcoll_op op;     /* or 0 */
    int peer;          /* or the root; -1 if it has neither */
    int device;
    size_t bytes_in; /* this rank's input and output */
    size_t bytes_out;
} symcoll_call_info;

typedef struct symcoll_wait_info {
    size_t struct_size;
    uint64_t call_id;
    size_t calls_before; /* how many had been made by then */
    const char *source;  /* or NULL */
} symcoll_wait_info;

/* How many calls and waits there have been. Making a subgroup from a list is no call. Outputs may
 * be NULL. */
SYMCOLL_API symcoll_status symcoll_dry_count(symcoll_group *relative, size_t *calls, size_t *waits);
/* One of them, counted from 0. */
SYMCOLL_API symcoll_status symcoll_dry_call(symcoll_group *relative, size_t index,
                                            symcoll_call_info *call);
SYMCOLL_API symcoll_status symcoll_dry_wait(symcoll_group *relative, size_t index,
                                            symcoll_wait_info *wait);
/* Writes this rank's trace into a directory, which is made if it is missing. Dry runs of one size
 * and name count as one job, and saving a rank again replaces its file. */
SYMCOLL_API symcoll_status symcoll_dry_save(symcoll_group *relative, const char *directory);

#ifdef __cplusplus
}
#endif

#endif
