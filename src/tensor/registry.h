/* The wait registry: which calls read and write which memory.
 *
 * It goes by address, so views need no records of their own, and neither does memory that came in
 * twice. A read is listed until its call has been performed. A write stays until it is waited for
 * or its tensor is dropped, so that every result of a failed call reports the error. A call on a
 * stream counts as performed when the GPU has done it, or its graph has gone. */
#pragma once

#include "core/queue.h"
#include "tensor/prerequisites.h"
#include "tensor/tensor.h"

typedef struct sc_tracked sc_tracked;

typedef struct sc_tensor_access {
    sc_range_node node;
    /* Callers fill these three. A call that writes has a result there. */
    symcoll_tensor *tensor; /* held until the call has been performed */
    bool reads;
    bool writes;

    bool dropped;
    bool joined; /* some stream has been made to wait for it */
    sc_range_set *listed_in;
    sc_storage *storage;
    sc_tracked *call;
} sc_tensor_access;

/* A call on tensors: a task, or work on a CUDA stream. This is the first member of a larger struct.
 */
struct sc_tracked {
    union {
        symcoll_work work;
        sc_task task;
        sc_stream_work on_stream;
    };
    /* Callers fill these two, and leave the rest at zero. */
    sc_tensor_access *accesses;
    size_t access_count;

    sc_rank_id issuer;
    size_t results;       /* that have not been dropped */
    size_t listed_writes; /* together, they hold a reference to the work */
    bool performed;
    sc_prerequisites prerequisites;
};

/* As sc_task_submit. The task's `perform` begins with sc_prerequisites_await, and calls
 * sc_registry_performed before it lets go of its tensors. */
symcoll_status sc_registry_submit(symcoll_group *group, sc_tracked *call,
                                  const sc_task_class *task_class, const char *name, size_t bytes);
void sc_registry_performed(sc_tracked *call);

/* The same for work on a stream, whose streams are filled in. The first makes the one that it runs
 * on wait for the prerequisites. Whatever that gives, the second follows once the call is issued;
 * the work's `let_go` then calls the third before it lets go of its tensors. */
symcoll_status sc_registry_hold_stream(symcoll_group *group, sc_tracked *call);
symcoll_status sc_registry_start(symcoll_group *group, sc_tracked *call);
void sc_registry_left_stream(sc_tracked *call);

/* The caller's last reference to the storage has gone. */
void sc_registry_drop(sc_storage *storage);

/* The rest is for waits on a storage's memory. */

bool sc_registry_has_pending(const sc_storage *storage);
/* An access that a wait has to deal with, with a reference to its call's work; or NULL. `*newest`
 * starts as 0 and is set by the first call, so that other threads' new calls cannot prolong a wait.
 */
sc_tensor_access *sc_registry_retain_pending(const sc_storage *storage, uint64_t *newest);
/* Its call has finished, and the waiter has its result. */
void sc_registry_waited(sc_tensor_access *write);
/* Adds the calls on streams to `joined`. They stay listed while the GPU is at them, as other
 * streams may come to wait too. */
symcoll_status sc_registry_join(const sc_storage *storage, sc_prerequisites *joined);
