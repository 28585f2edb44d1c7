/* A functional call that has been checked: it packs its tensors, makes one call, and unpacks. */
#pragma once

#include "ops/batch.h"
#include "tensor/pack.h"
#include "tensor/registry.h"

/* A tensor as the collective sees it. */
typedef struct sc_operand {
    symcoll_tensor *tensor; /* held; NULL for an input that is not read */
    sc_packing packing;
    void *packed; /* the tensor's own memory, unless it is staged */
    bool staged;
} sc_operand;

/* In place, the output stands for both. */
typedef struct sc_operand_pair {
    sc_operand in;
    sc_operand out;
} sc_operand_pair;

/* The accesses follow the pairs, in the same allocation. */
typedef struct sc_tensor_task {
    sc_tracked tracked;
    sc_call call;   /* of a coalesced call, only the options */
    size_t *starts; /* of an uneven call */
    sc_batch *batch;
    uint64_t digest;
    bool packs_outputs;
    bool given_to_stream;
    size_t count;
    sc_operand_pair pairs[];
} sc_tensor_task;

/* Queues it, or gives it to its stream. On success the caller holds a reference to its work. */
symcoll_status sc_tensor_task_start(symcoll_group *group, sc_tensor_task *task, const char *name);
/* After an error in making or starting it. */
void sc_tensor_task_abandon(sc_tensor_task *task);
