#include "device_trial.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_STALL_MS = 20000 };

static buffer *host_buffer(device_run *run, int side) {
    return side == 0 ? &run->run.in_buffer : &run->run.out_buffer;
}

void device_trial_prepare(device_run *run, symcoll_group *group, const trial *plan) {
    trial on_host = *plan;
    on_host.memory = ORDINARY;
    trial_prepare(&run->run, group, &on_host);
    run->run.plan.memory = plan->memory;
    for (int side = 0; side < 2; side++) {
        const buffer *host = host_buffer(run, side);
        uint64_t random = hash_triple(plan->seed, (uint64_t)run->run.rank, (uint64_t)side);
        run->symmetric[side] = plan->memory == SYMMETRIC || (plan->memory == MIXED && random >> 63);
        void *block;
        if (run->symmetric[side])
            CHECK_OK(symcoll_alloc(0, host->block_bytes, &block));
        else
            block = device_alloc(host->block_bytes);
        device_copy(block, host->block, host->block_bytes);
        run->blocks[side] = block;
    }
}

void device_trial_rewind(device_run *run) {
    trial plan = run->run.plan;
    plan.memory = ORDINARY;
    trial_release(&run->run);
    trial_prepare(&run->run, run->run.group, &plan);
    for (int side = 0; side < 2; side++)
        device_copy(run->blocks[side], host_buffer(run, side)->block,
                    host_buffer(run, side)->block_bytes);
}

void *device_trial_address(device_run *run, const void *pointer) {
    for (int side = 0; side < 2; side++) {
        const buffer *host = host_buffer(run, side);
        size_t offset = (uintptr_t)pointer - (uintptr_t)host->block;
        if (offset < host->block_bytes)
            return run->blocks[side] + offset;
    }
    return NULL;
}

symcoll_status device_trial_issue(device_run *run, void *stream) {
    trial_run moved = run->run;
    moved.in = device_trial_address(run, moved.in);
    moved.out = device_trial_address(run, moved.out);
    moved.opts.stream = stream;
    symcoll_status status = trial_issue(&moved);
    memcpy(run->run.recv_counts, moved.recv_counts, sizeof moved.recv_counts);
    return status;
}

static void copy_back(device_run *run) {
    for (int side = 0; side < 2; side++)
        device_copy(host_buffer(run, side)->block, run->blocks[side],
                    host_buffer(run, side)->block_bytes);
}

void device_trial_check(device_run *run) {
    CHECK_OK(symcoll_group_status(run->run.group));
    copy_back(run);
    trial_verify(&run->run);
}

void device_trial_verify(device_run *run) {
    device_trial_check(run);
    device_trial_release(run);
}

void device_trial_check_untouched(device_run *run) {
    copy_back(run);
    CHECK(all_bytes_are(run->run.out_buffer.data, run->run.out_buffer.bytes, POISON));
    device_trial_release(run);
}

void device_trial_release(device_run *run) {
    for (int side = 0; side < 2; side++) {
        if (run->symmetric[side])
            CHECK_OK(symcoll_free(run->blocks[side]));
        else
            device_free(run->blocks[side]);
    }
    trial_release(&run->run);
}

void run_device_trial(symcoll_group *group, void *stream, const trial *plan) {
    device_run run;
    device_trial_prepare(&run, group, plan);
    CHECK_OK(device_trial_issue(&run, stream));
    stream_finish(stream);
    device_trial_verify(&run);
}

void *start_on_device(test_rank *self) {
    device_place_rank(self->rank);
    device_open();
    void *stream = stream_create();
    RUN_DEVICE_TRIAL(self->group, stream, .call = ALL_REDUCE, .count = 3);
    meet(self);
    return stream;
}

void run_some_calls(test_rank *self) {
    void *stream = start_on_device(self);
    random_stream random = {.seed = test_seed() + (uint64_t)self->size};
    for (int call = 0; call < 2 * COLLECTIVE_COUNT; call++) {
        trial plan = draw_trial(&random, self->size, call % 2 ? 10 : 14);
        run_device_trial(self->group, stream, &plan);
    }
    for (int variant = 0; variant < 2 * (MIXED + 1); variant++)
        RUN_DEVICE_TRIAL(self->group, stream, .call = ALL_REDUCE, .count = 1 + variant * 28013,
                         .memory = variant / 2, .overlap = variant % 2, .seed = variant);
    stream_destroy(stream);
}

static bool has_own_gpu;

void run_in_each_regime(test_body body, const test_job *job) {
    run_ranks(body, job);
    if (test_ranks_are_threads() || !device_spread_ranks(1))
        return;
    has_own_gpu = true;
    run_ranks(body, job);
    has_own_gpu = false;
    device_spread_ranks(0);
}

void run_rotating(test_body body, const test_job *job) {
    if (test_ranks_are_threads())
        return;
    CHECK_EQ(setenv("SYMCOLL_CUDA_ALGORITHM", "rotating", 1), 0);
    run_ranks(body, job);
    CHECK_EQ(unsetenv("SYMCOLL_CUDA_ALGORITHM"), 0);
}

bool ranks_run_together(void) {
    return has_own_gpu || test_ranks_are_threads();
}

typedef struct stall {
    test_rank *self;
    int flag;
} stall;

static void hold_stream(void *argument) {
    stall *held = argument;
    for (int64_t start = now_ms(); times_raised(held->self, held->flag) == 0; sleep_ms(1))
        if (now_ms() - start > LONGEST_STALL_MS)
            FAIL("flag %d never came: has a call waited for the stalled stream?", held->flag);
    free(held);
}

void stall_until(void *stream, test_rank *self, int flag) {
    stall *held = malloc(sizeof *held);
    CHECK(held);
    *held = (stall){self, flag};
    stream_call(stream, hold_stream, held);
}

void check_context_works(void *stream) {
    symcoll_group *alone;
    CHECK_OK(symcoll_group_create(SYMCOLL_GROUP_OPTS(.size = 1), &alone));
    RUN_DEVICE_TRIAL(alone, stream, .call = ALL_REDUCE, .count = 1000, .op = SYMCOLL_PREMUL_SUM);
    CHECK_OK(symcoll_group_destroy(alone));
}
