/* States that only the simulator can be put in, and machines without CUDA. */
#include "simulator/simulator.h"
#include "window_trial.h"

#include <stdlib.h>

enum { WRITING, RESUME, DRAINED, GO };

static void pause_until_resumed(void *self) {
    raise_flag(self, WRITING);
    await_flag(self, RESUME, 1);
}

static void note_drained(void *self) {
    raise_flag(self, DRAINED);
}

static void *issue_to_slow_worker(test_rank *self, device_run *run) {
    void *stream = start_on_device(self);
    simulate_slow_kernels(pause_until_resumed, self);
    device_trial_prepare(run, self->group,
                         &(trial){.call = ALL_REDUCE, .count = 100, .memory = SYMMETRIC});
    CHECK_OK(device_trial_issue(run, stream));
    stream_call(stream, note_drained, self);
    await_flag(self, WRITING, 1);
    meet(self);
    return stream;
}

static void abort_under_a_kernel(test_rank *self) {
    device_run run;
    void *stream = issue_to_slow_worker(self, &run);
    if (self->rank == self->size - 1) {
        CHECK_OK(symcoll_group_abort(self->group));
        sleep_ms(5 * SETTLE_MS);
        CHECK_EQ(times_raised(self, DRAINED), 0);
        raise_flag(self, RESUME);
    }
    stream_destroy(stream);
    CHECK_STATUS(symcoll_group_status(self->group), SYMCOLL_ERR_ABORTED);
    device_trial_release(&run);
}

static void writer_holds_streams(void) {
    RUN_RANKS(abort_under_a_kernel, .size = 2);
    RUN_ROTATING(abort_under_a_kernel, .size = 3);
}

static void die_in_a_kernel(test_rank *self) {
    device_run run;
    void *stream = issue_to_slow_worker(self, &run);
    if (self->rank == 1)
        kill_self();
    stream_destroy(stream);
    CHECK_FAILS(symcoll_group_status(self->group), SYMCOLL_ERR_PEER_LOST, "rank 1 died");
    device_trial_release(&run);
}

static void dead_writer(void) {
    RUN_ROTATING(die_in_a_kernel, .size = 3, .killed = 1 << 1);
}

static void hang_in_a_kernel(test_rank *self) {
    device_run run;
    void *stream = issue_to_slow_worker(self, &run);
    if (self->rank == 1) {
        CHECK_OK(symcoll_group_set_timeout(self->group, 50));
        CHECK_OK(symcoll_group_abort(self->group));
        stream_finish(stream);
        raise_flag(self, RESUME);
    }
    stream_destroy(stream);
    meet(self);
    device_trial_release(&run);
}

static void stuck_writer(void) {
    RUN_RANKS(hang_in_a_kernel, .size = 2);
}

/* Of four ranks that rotate, 2 works and serves 3, which is slow to serve 0, which serves 1. */
enum { QUEUES_WORKER = 2, QUEUES_HEAD = 3 };

static void *start_with_slow_head(test_rank *self, device_run *run) {
    void *stream = start_on_device(self);
    if (self->rank == QUEUES_HEAD)
        simulate_slow_copies(pause_until_resumed, self);
    device_trial_prepare(run, self->group, &(trial){BROADCAST, 100, .root = QUEUES_WORKER});
    return stream;
}

static void die_beside_a_queue(test_rank *self) {
    int victim = *(const int *)self->argument;
    device_run run;
    void *stream = start_with_slow_head(self, &run);
    CHECK_OK(device_trial_issue(&run, stream));
    await_flag(self, WRITING, 1);
    if (self->rank == QUEUES_WORKER)
        stream_finish(stream);
    meet(self);
    if (self->rank == victim)
        kill_self();
    if (self->rank == QUEUES_HEAD) {
        sleep_ms(3 * SETTLE_MS);
        raise_flag(self, RESUME);
    }
    stream_destroy(stream);
    if (victim == QUEUES_WORKER) {
        device_trial_verify(&run);
        return;
    }
    if (self->rank != QUEUES_WORKER)
        CHECK_FAILS(symcoll_group_status(self->group), SYMCOLL_ERR_PEER_LOST, "rank 3 died");
    device_trial_release(&run);
}

/* The last in the queue has the short time-out, and must look past its predecessor. */
static void time_out_in_a_queue(test_rank *self) {
    device_run run;
    void *stream = start_with_slow_head(self, &run);
    run.run.opts.timeout_ms = self->rank == 1 ? stretched(self, 100) : 0;
    meet(self);
    EXPECT_IN_TIME(self, device_trial_issue(&run, stream));
    if (self->rank == 1) {
        stream_finish(stream);
        CHECK_STATUS(symcoll_group_status(self->group), SYMCOLL_ERR_TIMEOUT);
        EXPECT_MESSAGE(self, "waiting for rank 3 (its stream has reached the call");
        raise_flag(self, RESUME);
    }
    stream_destroy(stream);
    meet(self);
    device_trial_release(&run);
}

static void slow_queue(void) {
    for (int victim = QUEUES_WORKER; victim <= QUEUES_HEAD; victim++)
        RUN_ROTATING(die_beside_a_queue, .size = 4, .argument = &victim, .killed = 1U << victim);
    RUN_ROTATING(time_out_in_a_queue, .size = 4);
}

/* Rank 0 blocks inside the driver, on a queue that only the time-out can empty. */
static void fill_the_queue(test_rank *self) {
    void *stream = start_on_device(self), *spare[8];
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        spare[i] = stream_create();
    if (self->rank == 1)
        stall_until(stream, self, GO);
    symcoll_status status = SYMCOLL_OK;
    for (size_t call = 0; status == SYMCOLL_OK; call++) {
        void *chosen = self->rank == 0 || call == 0 ? stream : spare[call % COUNT_OF(spare)];
        int64_t timeout_ms = self->rank == 0 && call == 0 ? 500 : 0;
        status =
            symcoll_barrier(self->group, SYMCOLL_OPTS(.stream = chosen, .timeout_ms = timeout_ms));
    }
    CHECK_FAILS(status, SYMCOLL_ERR_TIMEOUT, "barrier #2", "rank 1");
    raise_flag(self, GO);
    for (size_t i = 0; i < COUNT_OF(spare); i++)
        stream_destroy(spare[i]);
    stream_destroy(stream);
}

static void full_queue(void) {
    RUN_RANKS(fill_the_queue, .size = 2);
}

static void leave_work_waiting(test_rank *self) {
    void *stream = start_on_device(self);
    symcoll_work *work;
    stall_until(stream, self, GO);
    CHECK_OK(symcoll_barrier(self->group, SYMCOLL_OPTS(.stream = stream, .work = &work)));
    sleep_ms(50);
    int64_t start_ms = now_ms();
    int before = simulated_event_queries();
    sleep_ms(50);
    int queries = simulated_event_queries() - before;
    EXPECT(self, queries <= now_ms() - start_ms); /* a poller that starts late is still eager */
    raise_flag(self, GO);
    CHECK_OK(symcoll_wait(work));
    stream_destroy(stream);
}

static void late_work_is_seldom_polled(void) {
    RUN_RANKS(leave_work_waiting, .size = 1);
}

/* The victim's stream is left with half a round: the waits, and nothing after them. */
static void fail_within_a_round(test_rank *self) {
    void *stream = start_on_device(self);
    int victim = *(const int *)self->argument;
    device_run run;
    device_trial_prepare(&run, self->group, &(trial){.call = ALL_REDUCE, .count = MIB});
    if (self->rank == victim)
        simulate_fault_after(1);
    symcoll_status status = device_trial_issue(&run, stream);
    CHECK(status == SYMCOLL_ERR_CUDA || (status == SYMCOLL_OK && self->rank != victim));
    stream_destroy(stream);
    CHECK_FAILS(symcoll_group_status(self->group), SYMCOLL_ERR_CUDA,
                TEXT("on rank %d: simulated fault", victim));
    device_trial_release(&run);
}

static void driver_fault(void) {
    for (int victim = 0; victim < 2; victim++)
        RUN_RANKS(fail_within_a_round, .size = 3, .argument = &victim);
}

/* Were the workspace's memory used again at once, the peer would push into the new allocation. */
static void release_the_workspace_early(test_rank *self) {
    enum { COUNT = 5001, BYTES = 2 * COUNT * sizeof(float) };
    void *stream = start_on_device(self);
    symcoll_window *workspace = device_window(self->group, BYTES);
    device_run run;
    device_trial_prepare(&run, self->group, &(trial){ALL_GATHER, COUNT, .low_contention = true});
    run.run.opts.workspace = workspace;
    stall_until(stream, self, GO);
    CHECK_OK(device_trial_issue(&run, stream));
    CHECK_OK(symcoll_window_release(workspace));
    meet(self);
    sleep_ms(2 * SETTLE_MS);
    int64_t *numbers = device_numbers(7, BYTES / sizeof *numbers);
    meet(self);
    raise_flag(self, GO);
    stream_finish(stream);
    check_numbers(numbers, 7, BYTES / sizeof *numbers);
    device_trial_verify(&run);
    CHECK_OK(symcoll_free(numbers));
    stream_destroy(stream);
}

static void workspace_outlasts_its_call(void) {
    RUN_RANKS(release_the_workspace_early, .size = 2);
}

static void mix_devices(test_rank *self) {
    void *stream = start_on_device(self), *elsewhere = simulate_stream_on(1), *here, *there;
    symcoll_group *group = self->group;
    CHECK_OK(symcoll_alloc(0, 4, &here));
    CHECK_OK(symcoll_alloc(1, 4, &there));
    CHECK_FAILS(symcoll_broadcast(group, here, 1, SYMCOLL_U8, 0, SYMCOLL_OPTS(.stream = elsewhere)),
                SYMCOLL_ERR_ARGUMENT, "`stream` belongs to device 1");
    CHECK_FAILS(symcoll_all_reduce(group, here, there, 1, SYMCOLL_U8, SYMCOLL_SUM, NULL),
                SYMCOLL_ERR_ARGUMENT, "`out` on device 1");
    CHECK_FAILS(symcoll_broadcast(group, there, 1, SYMCOLL_U8, 0, NULL), SYMCOLL_ERR_UNSUPPORTED,
                "a group for each device");
    RUN_DEVICE_TRIAL(group, stream, .call = BROADCAST, .count = 5);

    CHECK_OK(symcoll_group_split(self->group, 0, 0, NULL, &group));
    CHECK_OK(symcoll_barrier(group, SYMCOLL_OPTS(.stream = self->rank ? elsewhere : stream)));
    stream_finish(self->rank ? elsewhere : stream);
    CHECK_OK(symcoll_group_destroy(group));
    CHECK_OK(symcoll_free(here));
    CHECK_OK(symcoll_free(there));
    stream_destroy(elsewhere);
    stream_destroy(stream);
}

static void several_devices(void) {
    RUN_RANKS(mix_devices, .size = 2);
}

/* The kernels that this rank runs for all, in as many calls as there are ranks. */
static int turns_at(test_rank *self, void *stream, const trial *plan) {
    int before = simulated_kernels_run(SC_SERVES);
    for (int call = 0; call < self->size; call++)
        run_device_trial(self->group, stream, plan);
    return simulated_kernels_run(SC_SERVES) - before;
}

static int turns_at_packs(test_rank *self, void *stream) {
    int64_t *numbers = device_numbers(1, 2);
    symcoll_item items[] = {{numbers, numbers, 1, SYMCOLL_I64},
                            {numbers + 1, numbers + 1, 1, SYMCOLL_I64}};
    int before = simulated_kernels_run(SC_SERVES);
    for (int call = 0; call < self->size; call++)
        CHECK_OK(symcoll_all_reduce_coalesced(self->group, items, COUNT_OF(items), SYMCOLL_MAX,
                                              SYMCOLL_OPTS(.stream = stream)));
    stream_finish(stream);
    CHECK_OK(symcoll_free(numbers));
    return simulated_kernels_run(SC_SERVES) - before;
}

/* No kernel may wait for a peer that needs its GPU, and a low-contention call has no such kernel
 * anywhere. The worker changes only where all ranks need the one GPU anyway. `argument` is the
 * number of processes on each GPU. */
static void count_kernels(test_rank *self) {
    int sharers = *(const int *)self->argument, all_share = sharers == self->size;
    int as_rank_0 = sharers > 1 && self->rank == 0 ? self->size : 0;
    run_some_calls(self);
    void *stream = stream_create();
    CHECK_EQ(turns_at(self, stream, &(trial){ALL_REDUCE, 9, .memory = SYMMETRIC}), as_rank_0);
    CHECK_EQ(turns_at(self, stream, &(trial){ALL_REDUCE, 9}), all_share ? 1 : as_rank_0);
    int meeting = simulated_kernels_run(SC_MEETS);
    CHECK_EQ(meeting > 0, sharers == 1);
    trial low = {ALL_TO_ALL, 100, .low_contention = true};
    CHECK_EQ(turns_at(self, stream, &low), all_share);
    low.memory = SYMMETRIC;
    CHECK_EQ(turns_at(self, stream, &low), all_share ? as_rank_0 : 0);
    CHECK_EQ(simulated_kernels_run(SC_MEETS), meeting);
    CHECK_EQ(turns_at_packs(self, stream), all_share ? 1 : as_rank_0);
    stream_destroy(stream);
}

/* Each buffer is as large as the largest staging area. */
static void fill_the_staging_area(test_rank *self) {
    static const collective calls[] = {ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, GATHER, SCATTER};
    void *stream = start_on_device(self);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        CHECK_EQ(turns_at(self, stream,
                          &(trial){calls[i], device_staging_bytes() / 2, .type = SYMCOLL_U8}),
                 1);
    stream_destroy(stream);
}

static void one_round(void) {
    RUN_RANKS(fill_the_staging_area, .size = 2);
}

static void placements(void) {
    for (int sharers = 1; sharers <= 4; sharers *= 2) {
        device_spread_ranks(sharers);
        RUN_RANKS(count_kernels, .size = 4, .argument = &sharers);
    }
}

static void name_an_algorithm(test_rank *self) {
    device_open();
    void *stream = stream_create();
    const symcoll_opts on_stream = *SYMCOLL_OPTS(.stream = stream);
    CHECK_EQ(setenv("SYMCOLL_CUDA_ALGORITHM", "ring", 1), 0);
    CHECK_FAILS(symcoll_barrier(self->group, &on_stream), SYMCOLL_ERR_ARGUMENT, "ring", "two_shot");
    CHECK_EQ(setenv("SYMCOLL_CUDA_ALGORITHM", self->rank ? "one_shot" : "auto", 1), 0);
    CHECK_FAILS(symcoll_barrier(self->group, &on_stream), SYMCOLL_ERR_MISMATCH,
                "SYMCOLL_CUDA_ALGORITHM");
    stream_destroy(stream);
}

static void bad_setting(void) {
    RUN_RANKS(name_an_algorithm, .size = 2);
}

static void lack_room_for_staging(test_rank *self) {
    device_open();
    void *stream = stream_create();
    device_run run;
    device_trial_prepare(&run, self->group, &(trial){.call = ALL_REDUCE, .count = 10});
    if (self->rank == 1)
        simulate_capacity(0);
    CHECK_FAILS(device_trial_issue(&run, stream), SYMCOLL_ERR_MEMORY, "on rank 1", "out of memory");
    stream_destroy(stream);
    device_trial_check_untouched(&run);
}

static void out_of_memory(void) {
    RUN_RANKS(lack_room_for_staging, .size = 2);
}

static void cache_makes_room(void) {
    device_open();
    simulate_capacity(100 * MIB);
    void *memory, *more;
    for (size_t bytes = 52 * MIB; bytes <= 100 * MIB; bytes += 16 * MIB) {
        CHECK_OK(symcoll_alloc(0, bytes, &memory));
        CHECK_FAILS(symcoll_alloc(0, bytes, &more), SYMCOLL_ERR_MEMORY, "out of memory");
        CHECK_OK(symcoll_free(memory));
    }
}

static void ask_for_cuda(test_rank *self) {
    void *memory;
    symcoll_window *window;
    CHECK_FAILS(symcoll_alloc(0, 1, &memory), SYMCOLL_ERR_UNSUPPORTED, "CUDA is not available",
                self->argument);
    CHECK_FAILS(symcoll_workspace(self->group, 0, 1, &window), SYMCOLL_ERR_UNSUPPORTED,
                "CUDA is not available");
    CHECK_FAILS(symcoll_barrier(self->group, SYMCOLL_OPTS(.stream = self)), SYMCOLL_ERR_UNSUPPORTED,
                "barrier: CUDA is not available");
    check_group_works(self->group);
}

static void no_module(void) {
    CHECK_EQ(setenv("SYMCOLL_CUDA_MODULE", TEXT("%s/missing.so", test_directory()), 1), 0);
    RUN_RANKS(ask_for_cuda, .size = 2, .argument = "missing.so");
    CHECK_EQ(setenv("SYMCOLL_CUDA_MODULE", "libm.so.6", 1), 0);
    RUN_RANKS(ask_for_cuda, .size = 2, .argument = "is not the module");
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(writer_holds_streams, AS_PROCESSES),
        TEST_CASE(dead_writer, AS_PROCESSES),
        TEST_CASE(stuck_writer, AS_PROCESSES),
        TEST_CASE(slow_queue, AS_PROCESSES),
        TEST_CASE(full_queue, AS_PROCESSES),
        TEST_CASE(late_work_is_seldom_polled, AS_PROCESSES),
        TEST_CASE(driver_fault, AS_PROCESSES),
        TEST_CASE(workspace_outlasts_its_call, AS_PROCESSES),
        TEST_CASE(several_devices, AS_PROCESSES),
        TEST_CASE(placements, AS_PROCESSES),
        TEST_CASE(one_round, AS_PROCESSES),
        TEST_CASE(bad_setting, AS_PROCESSES),
        TEST_CASE(out_of_memory, AS_PROCESSES),
        TEST_CASE(cache_makes_room, AS_THREADS),
        TEST_CASE(no_module, AS_EITHER),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
