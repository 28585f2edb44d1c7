/* A job, by the host's kernels: the simulator tests the protocol, and a GPU the arithmetic. */
#include "base/types.h"
#include "kernels/kernels.h"
#include "simulator.h"
#include "support/check.h"
#include "support/clock.h"

#include <stdatomic.h>
#include <string.h>

enum { POLLS_PER_COMPLAINT = 8 };

static atomic_int kernels_run[SC_MEETS + 1];
static void (*pause_kernel)(void *);
static void *pause_argument;

int simulated_kernels_run(sc_gate_kind kind) {
    return kernels_run[kind];
}

void simulate_slow_kernels(void (*pause)(void *), void *argument) {
    pause_kernel = pause;
    pause_argument = argument;
}

static void run_task(const sc_job *job, const sc_job_task *task) {
    char *const *sources = job->pointers + task->first, *const *targets = sources + task->sources;
    for (int index = 0; index < task->sources + task->targets; index++)
        simulated_access(sources[index], task->bytes);
    int best = 0;
    while (!sc_kernels_run_here(sc_kernels_at(best)))
        best++;
    sc_reduction reduction = {job->type, job->op, task->sources, (const void *const *)sources,
                              job->multipliers};
    sc_reduce(sc_kernels_at(best), &reduction, targets[0], task->bytes / sc_types[job->type].size);
    for (int index = 1; index < task->targets; index++)
        memcpy(targets[index], targets[0], task->bytes);
}

/* ---- The gate, as in modules/cuda/gate.cuh ------------------------------------------------- */

static _Atomic uint32_t *stamp_of(const sc_gate *gate, int rank) {
    char *stamp = gate->stamps + (size_t)rank * gate->stamp_stride;
    simulated_access(stamp, sizeof(uint32_t));
    return (_Atomic uint32_t *)stamp;
}

static bool has_failed(const sc_gate *gate) {
    return atomic_load((_Atomic uint64_t *)gate->failure) != 0;
}

static void complain(const sc_gate *gate, int peer, uint32_t found, uint32_t meeting) {
    sc_complaint complaint = {(uint16_t)(gate->tag >> SC_TAG_SHIFT),
                              (uint16_t)((found ? found : gate->tag) >> SC_TAG_SHIFT), meeting | 1};
    uint64_t word;
    memcpy(&word, &complaint, sizeof word);
    atomic_store((_Atomic uint64_t *)&gate->complaints[peer], word);
}

static void store_stamps(const sc_gate *gate, int first, int end, uint32_t stamp) {
    for (int ahead = first; ahead < end; ahead++)
        atomic_store(stamp_of(gate, (gate->rank + ahead) % gate->size), stamp);
}

static uint32_t spent_tag(const sc_gate *gate) {
    return gate->tag & ~(uint32_t)SC_TAG_BITS;
}

static bool may_serve(const sc_gate *gate) {
    store_stamps(gate, 0, 1, spent_tag(gate) | SC_WRITING);
    for (int rank = 0; rank < gate->size; rank++) {
        uint32_t found = atomic_load(stamp_of(gate, rank)) % SC_SERVED;
        for (; rank != gate->rank && found != gate->tag && !has_failed(gate); sleep_ms(1))
            complain(gate, rank, found, 0);
    }
    return !has_failed(gate);
}

/* A slot has one tag here, with the data behind it. */
static _Atomic uint32_t *slot_of(const sc_gate *gate, uint32_t meeting, int receiver, int sender) {
    size_t index = (size_t)(meeting / 2 % 2 * SC_MEETING_RANKS) + (size_t)sender;
    char *slot = gate->mailboxes[receiver] + index * SC_SLOT_BYTES;
    simulated_access(slot, SC_SLOT_BYTES);
    return (_Atomic uint32_t *)slot;
}

static void copy(void *to, const void *from, size_t bytes) {
    if (bytes == 0)
        return;
    simulated_access(to, bytes);
    simulated_access(from, bytes);
    memcpy(to, from, bytes);
}

static bool await_peers(const sc_gate *gate, uint32_t meeting) {
    for (int polls = 1;; polls++, sleep_us(20)) {
        bool all_came = true, complains = polls % POLLS_PER_COMPLAINT == 0;
        for (int peer = 0; peer < gate->size; peer++) {
            uint32_t found = atomic_load(slot_of(gate, meeting, gate->rank, peer));
            bool missed = peer != gate->rank && found != gate->tag;
            all_came &= !missed;
            if (missed && complains)
                complain(gate, peer, found, meeting);
        }
        if (all_came || (complains && has_failed(gate)))
            return all_came;
    }
}

static bool meet(const sc_gate *gate, bool carries) {
    uint32_t *meetings = gate->scratch, meeting = *meetings;
    if (meeting % 2)
        return false;
    for (int peer = 0; peer < gate->size; peer++) {
        if (peer == gate->rank)
            continue;
        _Atomic uint32_t *slot = slot_of(gate, meeting, peer, gate->rank);
        CHECK_LE(gate->parcels[peer].sent, gate->parcel_bytes);
        CHECK_EQ(atomic_load(slot), 0);
        copy(slot + 1, gate->parcels[peer].from, carries ? gate->parcels[peer].sent : 0);
        atomic_store(slot, gate->tag);
    }
    bool met = await_peers(gate, meeting);
    for (int peer = 0; peer < gate->size && met; peer++) {
        _Atomic uint32_t *slot = slot_of(gate, meeting, gate->rank, peer);
        if (peer != gate->rank && carries)
            copy(gate->parcels[peer].to, slot + 1, gate->parcels[peer].received);
        atomic_store(slot, 0);
    }
    *meetings += met ? 2 : 1;
    return met;
}

static bool enter(const sc_gate *gate) {
    if (gate->kind == SC_UNGATED)
        return true;
    simulated_access(gate->scratch, SC_GATE_SCRATCH_BYTES);
    if (gate->kind == SC_SERVES)
        return may_serve(gate);
    return gate->before ? meet(gate, true) : *(uint32_t *)gate->scratch % 2 == 0;
}

static void leave(const sc_gate *gate) {
    if (gate->kind == SC_MEETS && gate->after)
        meet(gate, false);
    if (gate->kind == SC_SERVES && gate->after) {
        store_stamps(gate, gate->served, gate->size, spent_tag(gate));
        store_stamps(gate, 0, gate->served, SC_SERVED);
    } else if (gate->kind == SC_SERVES) {
        store_stamps(gate, 0, 1, gate->tag);
    }
    if (gate->finished)
        atomic_store((_Atomic uint32_t *)gate->finished, gate->serial);
}

void simulated_kernel(const sc_job *job) {
    kernels_run[job->gate.kind]++;
    if (enter(&job->gate)) {
        if (pause_kernel)
            pause_kernel(pause_argument);
        for (int index = 0; index < job->task_count; index++)
            run_task(job, &job->tasks[index]);
    }
    leave(&job->gate);
}

static void run_repacking(void *argument) {
    const sc_repacking *job = argument;
    for (size_t at = 0; at < job->units; at++) {
        char *apart = job->strided, *together = job->packed + at * job->unit;
        size_t rest = at;
        for (int axis = 0; axis < job->axis_count; rest /= job->axes[axis++].length)
            apart += (ptrdiff_t)(rest % job->axes[axis].length) * job->axes[axis].step;
        CHECK_EQ(((uintptr_t)apart | (uintptr_t)together) % job->unit, 0);
        copy(job->packs ? together : apart, job->packs ? apart : together, job->unit);
    }
}

symcoll_status simulated_repack(const sc_cuda_stream *stream, const sc_repacking *repacking) {
    simulated_step(stream->handle, run_repacking, repacking, sizeof *repacking);
    return SYMCOLL_OK;
}
