/* Whatever befalls a peer, streams drain, the group says why, and the context stays usable. */
#include "device_trial.h"

#include <signal.h>
#include <stdlib.h>

enum { ISSUED, DRAINED, NEVER, PROMPT_MS = 100, SHORT_TIMEOUT_MS = 200, QUEUED_CALLS = 20 };

static const trial sum = {.call = ALL_REDUCE, .count = 20000, .memory = SYMMETRIC};

static int victim_of(const test_rank *self) {
    return *(const int *)self->argument;
}

/* The worker and another rank have different parts to play, so each case is run on both. */
static void run_on_each_victim(test_body body, bool killed, int64_t reaction_ms) {
    int victim;
    test_job job = {.size = 3, .argument = &victim, .reaction_ms = reaction_ms};
    for (victim = 0; victim < 2; victim++) {
        job.killed = killed ? 1U << victim : 0;
        run_in_each_regime(body, &job);
    }
    victim = 1;
    run_rotating(body, &job);
}

/* All ranks issue many calls, which the victim's stream does not reach before `flag`. */
static void *queue_behind_victim(test_rank *self, device_run *run, int flag, int64_t timeout_ms) {
    void *stream = start_on_device(self);
    device_trial_prepare(run, self->group, &sum);
    if (self->rank == victim_of(self))
        stall_until(stream, self, flag);
    for (int call = 0; call < QUEUED_CALLS; call++) {
        meet(self); /* so that a short time-out seldom ends the call on the host */
        run->run.opts.timeout_ms = call == 0 ? timeout_ms : 0;
        symcoll_status status = device_trial_issue(run, stream);
        CHECK(status == SYMCOLL_OK || (timeout_ms && status == SYMCOLL_ERR_TIMEOUT));
    }
    meet(self);
    return stream;
}

/* A late rank that does its own work may still write its own output. */
static void check_untouched(test_rank *self, device_run *run) {
    if (ranks_run_together() && self->argument && self->rank == victim_of(self))
        device_trial_release(run);
    else
        device_trial_check_untouched(run);
}

static void check_survivor(test_rank *self, device_run *run, void *stream, symcoll_status status,
                           const char *phrase) {
    CHECK_FAILS(symcoll_group_status(self->group), status, phrase);
    CHECK_FAILS(device_trial_issue(run, stream), status, phrase);
    check_untouched(self, run);
    check_context_works(stream);
    stream_destroy(stream);
}

static void die_with_calls_queued(test_rank *self) {
    device_run run;
    void *stream = queue_behind_victim(self, &run, NEVER, 0);
    if (self->rank == victim_of(self)) {
        mark_event(self);
        kill_self();
    }
    while (symcoll_group_status(self->group) == SYMCOLL_OK)
        sleep_ms(1);
    mark_reaction(self);
    stream_finish(stream);
    check_survivor(self, &run, stream, SYMCOLL_ERR_PEER_LOST,
                   TEXT("all_reduce #2: rank %d died", victim_of(self)));
}

static void killed(void) {
    run_on_each_victim(die_with_calls_queued, true, PROMPT_MS);
}

/* When the victim's stream goes on at last, its peers have their buffers back. */
static void stop_with_calls_queued(test_rank *self) {
    device_run run;
    void *stream = queue_behind_victim(self, &run, DRAINED, SHORT_TIMEOUT_MS);
    int victim = victim_of(self);
    if (self->rank == victim) {
        raise(SIGSTOP);
    } else {
        stream_finish(stream);
        raise_flag(self, ISSUED);
        await_flag(self, ISSUED, self->size - 1);
    }
    if (self->rank == self->size - 1) {
        await_stopped(process_of(self, victim));
        raise_flag(self, DRAINED);
        CHECK_EQ(kill(process_of(self, victim), SIGCONT), 0);
    }
    stream_finish(stream);
    meet(self);
    CHECK_STATUS(symcoll_group_status(self->group), SYMCOLL_ERR_TIMEOUT);
    EXPECT_MESSAGE(self, TEXT("rank %d", victim)); /* unless another was as late on the host */
    check_survivor(self, &run, stream, SYMCOLL_ERR_TIMEOUT, "all_reduce #2: timed out after 200");
}

static void stopped(void) {
    run_on_each_victim(stop_with_calls_queued, false, 0);
}

static void abort_with_calls_queued(test_rank *self) {
    device_run run;
    void *stream = queue_behind_victim(self, &run, DRAINED, 0);
    if (self->rank == self->size - 1) {
        mark_event(self);
        CHECK_OK(symcoll_group_abort(self->group));
    }
    if (self->rank != victim_of(self)) {
        stream_finish(stream);
        mark_reaction(self);
    }
    meet(self);
    raise_flag(self, DRAINED);
    stream_finish(stream);
    meet(self);
    check_survivor(self, &run, stream, SYMCOLL_ERR_ABORTED, "rank 2 aborted");
}

static void aborted(void) {
    run_on_each_victim(abort_with_calls_queued, false, PROMPT_MS);
}

/* The victim's own stream is still held up, and comes to the flags only after the group is gone. */
static void destroy_with_calls_queued(test_rank *self) {
    device_run run;
    void *stream = queue_behind_victim(self, &run, DRAINED, 0);
    if (self->rank == victim_of(self))
        leave_group(self);
    else
        stream_finish(stream);
    meet(self);
    raise_flag(self, DRAINED);
    stream_finish(stream);
    meet(self);
    if (self->group)
        CHECK_FAILS(symcoll_group_status(self->group), SYMCOLL_ERR_ABORTED,
                    TEXT("rank %d", victim_of(self)), "destroyed");
    check_untouched(self, &run);
    check_context_works(stream);
    stream_destroy(stream);
}

static void destroyed(void) {
    run_on_each_victim(destroy_with_calls_queued, false, 0);
}

static void exit_with_calls_queued(test_rank *self) {
    static device_run run;
    void *stream = queue_behind_victim(self, &run, DRAINED, 0);
    if (self->rank == self->size - 1)
        exit(EXIT_SUCCESS);
    if (self->rank != victim_of(self)) {
        stream_finish(stream);
        raise_flag(self, DRAINED);
    }
    stream_finish(stream);
    check_survivor(self, &run, stream, SYMCOLL_ERR_PEER_LOST, "rank 2 has left");
}

static void exited(void) {
    run_on_each_victim(exit_with_calls_queued, false, 0);
}

/* The others look at their results only once the victim is long gone. */
static void die_after_finishing(test_rank *self) {
    void *stream = start_on_device(self);
    device_run run;
    device_trial_prepare(&run, self->group, &(trial){.call = ALL_GATHER, .count = 5000});
    CHECK_OK(device_trial_issue(&run, stream));
    if (self->rank == victim_of(self)) {
        stream_finish(stream);
        raise_flag(self, DRAINED);
        kill_self();
    }
    await_flag(self, DRAINED, 1);
    sleep_ms(3 * SETTLE_MS);
    stream_finish(stream);
    device_trial_verify(&run);
    raise_flag(self, ISSUED);
    await_flag(self, ISSUED, self->size - 1);
    CHECK_FAILS(symcoll_barrier(self->group, SYMCOLL_OPTS(.stream = stream)), SYMCOLL_ERR_PEER_LOST,
                TEXT("rank %d died", victim_of(self)));
    stream_destroy(stream);
}

static void completed_call_stands(void) {
    run_on_each_victim(die_after_finishing, true, 0);
}

static void pass_other_counts(test_rank *self) {
    void *stream = start_on_device(self);
    device_run run;
    trial plan = sum;
    plan.count = self->rank == 1 ? 48 : 96;
    device_trial_prepare(&run, self->group, &plan);
    CHECK_FAILS(device_trial_issue(&run, stream), SYMCOLL_ERR_MISMATCH, "rank 1 passed 48 x f32");
    stream_finish(stream);
    check_survivor(self, &run, stream, SYMCOLL_ERR_MISMATCH, "all_reduce #2");
}

static void pass_other_memory(test_rank *self) {
    void *stream = start_on_device(self);
    CHECK_FAILS(symcoll_barrier(self->group, SYMCOLL_OPTS(.stream = self->rank ? stream : NULL)),
                SYMCOLL_ERR_MISMATCH, "rank 0 passed host memory", "rank 1 passed CUDA memory");
    stream_destroy(stream);
}

static void disagreement(void) {
    RUN_RANKS(pass_other_counts, .size = 2);
    RUN_RANKS(pass_other_memory, .size = 2);
}

/* The work that callers put before a call may take longer than its time-out, if it does on all. */
static void be_slow_together(test_rank *self) {
    void *stream = start_on_device(self);
    RUN_DEVICE_TRIAL(self->group, stream, .call = BARRIER);
    stall_until(stream, self, DRAINED);
    meet(self);
    symcoll_status status = symcoll_barrier(
        self->group, SYMCOLL_OPTS(.stream = stream, .timeout_ms = SHORT_TIMEOUT_MS));
    sleep_ms(2 * SHORT_TIMEOUT_MS);
    meet(self);
    raise_flag(self, DRAINED);
    stream_finish(stream);
    EXPECT(self, status == SYMCOLL_OK && symcoll_group_status(self->group) == SYMCOLL_OK);
    stream_destroy(stream);
}

static void own_work_is_not_timed(void) {
    RUN_IN_EACH_REGIME(be_slow_together, .size = 2);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(killed, AS_PROCESSES),       TEST_CASE(stopped, AS_PROCESSES),
        TEST_CASE(aborted, AS_EITHER),         TEST_CASE(destroyed, AS_EITHER),
        TEST_CASE(exited, AS_PROCESSES),       TEST_CASE(completed_call_stands, AS_PROCESSES),
        TEST_CASE(disagreement, AS_PROCESSES), TEST_CASE(own_work_is_not_timed, AS_PROCESSES),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
