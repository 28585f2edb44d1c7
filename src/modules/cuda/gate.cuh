/* A kernel's side of sc_gate. Flags are across a bus, so one block of the grid goes there: the
 * first to enter, and the last to leave. The others spin for the verdict of a block that is
 * running. */
#pragma once

#include "modules/cuda/meeting.cuh"

enum Verdict : unsigned { UNDECIDED, WORK, SKIP };

__device__ inline bool is_only_block() {
    return gridDim.x == 1 && gridDim.y == 1;
}

__device__ inline unsigned *stamp_of(const sc_gate &gate, unsigned rank) {
    return reinterpret_cast<unsigned *>(gate.stamps + rank * gate.stamp_stride);
}

__device__ inline unsigned spent_tag(const sc_gate &gate) {
    return gate.tag & ~unsigned(SC_TAG_BITS);
}

/* For all threads of one block. A rank with another tag is in another call: the host then fails the
 * group, and this stream must not go on before that. */
__device__ inline bool may_serve(const sc_gate &gate) {
    bool may = true;
    unsigned rank = threadIdx.x - WARP;
    if (threadIdx.x == 0) {
        store_flag(stamp_of(gate, gate.rank), spent_tag(gate) | SC_WRITING);
        __threadfence_system(); /* pairs with the fence of a host that releases the streams */
        may = load_flag(gate.failure) == 0;
    } else if (rank < unsigned(gate.size) && rank != unsigned(gate.rank)) {
        unsigned found = load_flag(stamp_of(gate, rank)) % SC_SERVED;
        may = found == gate.tag;
        while (!may && complain(gate, int(rank), found, 0))
            __nanosleep(1000000);
    }
    return __syncthreads_and(may);
}

/* For all threads of the grid. Whether to do the work. */
__device__ inline bool enter_gate(const sc_gate &gate) {
    auto *scratch = static_cast<GateScratch *>(gate.scratch);
    if (gate.kind == SC_UNGATED)
        return true;
    if (gate.kind == SC_MEETS && !gate.before)
        return __syncthreads_or(threadIdx.x == 0 && load_flag(&scratch->meetings) % 2 == 0);
    if (is_only_block() ||
        __syncthreads_or(threadIdx.x == 0 && atomicAdd(&scratch->entered, 1) == 0)) {
        bool works = gate.kind == SC_SERVES ? may_serve(gate) : meet(gate, gate.parcel_bytes);
        if (threadIdx.x == 0 && !is_only_block())
            __nv_atomic_store_n(&scratch->verdict, works ? WORK : SKIP, __NV_ATOMIC_RELEASE,
                                __NV_THREAD_SCOPE_DEVICE);
        return works;
    }
    unsigned verdict = UNDECIDED;
    while (threadIdx.x == 0 &&
           (verdict = __nv_atomic_load_n(&scratch->verdict, __NV_ATOMIC_ACQUIRE,
                                         __NV_THREAD_SCOPE_DEVICE)) == UNDECIDED)
        __nanosleep(100);
    return __syncthreads_or(verdict == WORK);
}

/* For one thread of each block. */
__device__ inline bool is_last_to_leave(const sc_gate &gate) {
    auto *scratch = static_cast<GateScratch *>(gate.scratch);
    __threadfence(); /* this block's results, before the last block's fences */
    if (atomicAdd(&scratch->left, 1) != gridDim.x * gridDim.y - 1)
        return false;
    scratch->entered = scratch->left = scratch->verdict = 0;
    __threadfence();
    return true;
}

/* For one thread. To the stamps of the ranks that are `first` up to `end` places after this one. */
__device__ inline void store_stamps(const sc_gate &gate, int first, int end, unsigned stamp) {
#pragma unroll 1
    for (int rank = gate.rank + first; rank < gate.rank + end; rank++)
        store_flag(stamp_of(gate, rank < gate.size ? rank : rank - gate.size), stamp);
}

__device__ inline void leave_gate(const sc_gate &gate) {
    if (gate.kind == SC_UNGATED)
        return;
    __syncthreads();
    if (!is_only_block() && !__syncthreads_or(threadIdx.x == 0 && is_last_to_leave(gate)))
        return;
    if (gate.kind == SC_MEETS && gate.after)
        meet(gate, 0);
    if (threadIdx.x != 0)
        return;
    if (gate.kind == SC_SERVES) {
        if (gate.after)
            store_stamps(gate, gate.served, gate.size, spent_tag(gate));
        __threadfence_system();
        store_stamps(gate, 0, gate.after ? gate.served : 1, gate.after ? SC_SERVED : gate.tag);
    }
    if (gate.finished) {
        __threadfence_system();
        store_flag(gate.finished, gate.serial);
    }
}
