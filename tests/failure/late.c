/* Ranks that are late or stopped. */
#include "failed.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { TIMEOUT_MS = 150 };
enum { GAVE_UP, FINISHED };

/* Ranks 1 and 3 stay away until the others have given up. */
static void wait_for_absent_ranks(test_rank *self) {
    bool stop = *(const bool *)self->argument;
    RUN_TRIAL(self->group, .call = ALL_GATHER, .count = 1);
    meet(self);
    if (self->rank % 2) {
        if (stop)
            CHECK_EQ(raise(SIGSTOP), 0);
        await_flag(self, GAVE_UP, 2);
    } else {
        /* Rank 2 would wait for long, but learns from rank 0. */
        if (self->rank == 0) {
            sleep_ms(SETTLE_MS);
            CHECK_OK(symcoll_group_set_timeout(self->group, TIMEOUT_MS));
            mark_event(self);
        }
        int64_t start = now_ms();
        CHECK_FAILS(symcoll_barrier(self->group, NULL), SYMCOLL_ERR_TIMEOUT, "timed out", "rank 1",
                    "rank 3", "all_gather #1");
        mark_reaction(self);
        CHECK(self->rank != 0 || now_ms() - start >= TIMEOUT_MS);
        raise_flag(self, GAVE_UP);
        if (stop) {
            await_stopped(process_of(self, self->rank + 1));
            CHECK_EQ(kill(process_of(self, self->rank + 1), SIGCONT), 0);
        }
    }
    check_stays_failed(self->group, SYMCOLL_ERR_TIMEOUT, "rank 3");
}

static void late_past_the_timeout(void) {
    RUN_RANKS(wait_for_absent_ranks, .size = 4, .argument = &(bool){false},
              .reaction_ms = TIMEOUT_MS + PROMPT_MS);
}

static void stopped_past_the_timeout(void) {
    RUN_RANKS(wait_for_absent_ranks, .size = 4, .argument = &(bool){true},
              .reaction_ms = TIMEOUT_MS + PROMPT_MS);
}

/* Two ranks post in each other's ports, in a cycle of four calls. */
static void stay_away_after_some_calls(test_rank *self) {
    for (int calls = 0; calls <= 5; calls++) {
        symcoll_group *group;
        CHECK_OK(symcoll_group_split(self->group, 0, 0, NULL, &group));
        for (int call = 0; call < calls; call++)
            RUN_TRIAL(group, .call = ALL_GATHER, .count = 1);
        meet(self);
        if (self->rank == calls % 2)
            CHECK_FAILS(symcoll_barrier(group, SYMCOLL_OPTS(.timeout_ms = 1)), SYMCOLL_ERR_TIMEOUT,
                        calls ? TEXT("last in all_gather #%d", calls) : "last in group_create");
        meet(self);
        CHECK_OK(symcoll_group_destroy(group));
    }
}

static void one_of_two_is_named_with_its_last_call(void) {
    RUN_RANKS(stay_away_after_some_calls, .size = 2);
}

static void time_out_on_rank_0(test_rank *self) {
    enum { IN_COLLECTIVE, IN_SUBGROUP, IN_SIGNAL, IN_WINDOW_BARRIER, IN_WAIT_UNTIL, WAITS };
    const symcoll_opts brief = *SYMCOLL_OPTS(.timeout_ms = 20);
    for (int wait = 0; wait < WAITS; wait++) {
        test_note("kind of wait %d", wait);
        symcoll_group *group, *subgroup;
        CHECK_OK(symcoll_group_split(self->group, 0, 0, NULL, &group));
        symcoll_window *window = create_window(group, sizeof(int64_t));
        meet(self);
        if (self->rank == 0) {
            symcoll_status status;
            mark_event(self);
            if (wait == IN_COLLECTIVE) {
                status = symcoll_barrier(group, &brief);
            } else if (wait == IN_SUBGROUP) {
                CHECK_OK(symcoll_group_set_timeout(group, brief.timeout_ms));
                status = symcoll_group_split(group, 0, 0, NULL, &subgroup);
            } else if (wait == IN_SIGNAL) {
                status = symcoll_wait_signal(window, 1, 0, &brief);
            } else if (wait == IN_WINDOW_BARRIER) {
                status = symcoll_window_barrier(window, 0, &brief);
            } else {
                status = symcoll_wait_until(window, 0, SYMCOLL_NE, 0, NULL, &brief);
            }
            mark_reaction(self);
            CHECK_FAILS(status, SYMCOLL_ERR_TIMEOUT, "timed out",
                        wait == IN_WAIT_UNTIL ? "" : "rank 1");
        }
        meet(self);
        check_stays_failed(group, SYMCOLL_ERR_TIMEOUT, "timed out");
        CHECK_OK(symcoll_window_release(window));
        CHECK_OK(symcoll_group_destroy(group));
    }
}

static void every_wait_has_a_timeout(void) {
    RUN_RANKS(time_out_on_rank_0, .size = 2, .reaction_ms = 20 + PROMPT_MS);
}

static void create_without_one_rank(test_rank *self) {
    int absent = *(const int *)self->argument;
    if (self->rank == absent)
        return;
    mark_event(self);
    CHECK_FAILS(symcoll_group_create(&self->opts, &self->group), SYMCOLL_ERR_TIMEOUT, "timed out");
    mark_reaction(self);
    EXPECT_MESSAGE(self, TEXT("rank %d", absent)); /* unless the other rank was as late */
}

static void absent_at_creation(void) {
    for (int absent = 0; absent < 3; absent += 2)
        RUN_RANKS(create_without_one_rank, .size = 3, .no_group = true, .argument = &absent,
                  .timeout_ms = 500, .reaction_ms = 500 + PROMPT_MS);
}

/* Rank 0 gives up on rank 1, and scribbles over its buffers. Then rank 1 comes, or wakes up in the
 * middle of the call. */
static void resume_after_peer_gave_up(test_rank *self) {
    trial plan = *(const trial *)self->argument;
    trial_run run;
    trial_prepare(&run, self->group, &plan);
    bool stop = !test_ranks_are_threads();
    meet(self);
    if (self->rank == 1) {
        if (!stop)
            await_flag(self, GAVE_UP, 1);
        symcoll_status status = trial_issue(&run);
        if (status == SYMCOLL_OK)
            trial_verify(&run);
        else
            CHECK_STATUS(status, SYMCOLL_ERR_TIMEOUT);
        raise_flag(self, FINISHED);
    } else {
        if (stop) {
            sleep_ms(2);
            CHECK_EQ(kill(process_of(self, 1), SIGSTOP), 0);
            await_stopped(process_of(self, 1));
        }
        run.opts.timeout_ms = 5;
        symcoll_status status = trial_issue(&run);
        if (status == SYMCOLL_OK) /* rank 1 had done its part */
            trial_verify(&run);
        else
            CHECK_STATUS(status, SYMCOLL_ERR_TIMEOUT);
        memset(run.in_buffer.data, 0x11, run.in_buffer.bytes);
        memset(run.out_buffer.data, 0x22, run.out_buffer.bytes);
        raise_flag(self, GAVE_UP);
        if (stop)
            CHECK_EQ(kill(process_of(self, 1), SIGCONT), 0);
        await_flag(self, FINISHED, 1);
        CHECK(all_bytes_are(run.in_buffer.data, run.in_buffer.bytes, 0x11));
        CHECK(all_bytes_are(run.out_buffer.data, run.out_buffer.bytes, 0x22));
    }
    trial_release(&run);
}

static void a_late_rank_neither_writes_nor_trusts_returned_buffers(void) {
    for (collective call = BROADCAST; call < COLLECTIVE_COUNT; call++)
        for (size_t count = 3; count < 1000000; count *= 401)
            for (trial_memory memory = ORDINARY; memory <= SYMMETRIC; memory++)
                RUN_RANKS(resume_after_peer_gave_up, .size = 2,
                          .argument = &(trial){.call = call,
                                               .count = count,
                                               .memory = memory,
                                               .root = traits_of(call)->to_root,
                                               .full_parts = true});
    /* Here the late rank reads the other's buffer, and has no step to wait for before or after. */
    CHECK_EQ(setenv("SYMCOLL_ALGORITHM", "one_shot", 1), 0);
    CHECK_EQ(setenv("SYMCOLL_DISTANCE", "near", 1), 0);
    for (int attempt = 0; attempt < 5; attempt++) /* the stop may come before its header */
        RUN_RANKS(resume_after_peer_gave_up, .size = 2,
                  .argument = &(trial){BROADCAST, 1000, .memory = SYMMETRIC});
}

/* The last rank is stopped and continued at odd moments of the others' calls. */
static void work_through_stops(test_rank *self) {
    if (self->rank == 0) {
        CHECK_OK(
            symcoll_group_split(self->group, SYMCOLL_NO_COLOR, 0, NULL, &(symcoll_group *){0}));
        while (times_raised(self, FINISHED) == 0) {
            CHECK_EQ(kill(process_of(self, 2), SIGSTOP), 0);
            sleep_ms(3);
            CHECK_EQ(kill(process_of(self, 2), SIGCONT), 0);
            sleep_ms(1);
        }
    } else {
        symcoll_group *pair;
        CHECK_OK(symcoll_group_split(self->group, 0, 0, NULL, &pair));
        check_every_collective(pair);
        CHECK_OK(symcoll_group_destroy(pair));
        raise_flag(self, FINISHED);
    }
    meet(self);
}

static void stopped_within_the_timeout(void) {
    RUN_RANKS(work_through_stops, .size = 3);
}

/* Each waits for rank 0 in its own way. The clock also counts the library's own thread. */
static void wait_asleep(test_rank *self) {
    enum { LATE_MS = 500 };
    symcoll_window *window = create_window(self->group, 1);
    symcoll_group *later = NULL;
    self->opts.name = "later";
    self->opts.size = 2;
    meet(self);
    if (self->rank == 0)
        sleep_ms(LATE_MS);
    int64_t start_us = clock_us(CLOCK_PROCESS_CPUTIME_ID);
    if (self->rank <= 1)
        CHECK_OK(symcoll_group_create(&self->opts, &later));
    if (self->rank == 0)
        CHECK_OK(symcoll_put_signal(window, 2, 0, NULL));
    if (self->rank == 2)
        CHECK_OK(symcoll_wait_signal(window, 0, 0, NULL));
    CHECK_OK(symcoll_barrier(self->group, NULL));
    int64_t busy_us = clock_us(CLOCK_PROCESS_CPUTIME_ID) - start_us;
    test_note("a wait of %d ms that took %lld us of a core", LATE_MS, (long long)busy_us);
    EXPECT(self, busy_us < LATE_MS * 1000 / 50);
    CHECK_OK(symcoll_group_destroy(later));
    CHECK_OK(symcoll_window_release(window));
}

static void waiters_use_under_2_percent_of_a_core(void) {
    RUN_RANKS(wait_asleep, .size = 4);
}

/* Ranks 0 to 2 pass signals down a line, each waking the next, while rank 3 waits for them all. */
static void wait_beside_a_relay(test_rank *self) {
    enum { SIGNALS = 500, BYSTANDER = 3 };
    symcoll_window *window = create_window(self->group, 1);
    int64_t start_ms = now_ms(), start_us = clock_us(CLOCK_THREAD_CPUTIME_ID);
    for (int sent = 0; self->rank != BYSTANDER && sent < SIGNALS; sent++) {
        if (self->rank == 0)
            sleep_ms(1);
        else
            CHECK_OK(symcoll_wait_signal(window, self->rank - 1, 0, NULL));
        if (self->rank + 1 != BYSTANDER)
            CHECK_OK(symcoll_put_signal(window, self->rank + 1, 0, NULL));
    }
    CHECK_OK(symcoll_barrier(self->group, NULL));
    int64_t busy_us = clock_us(CLOCK_THREAD_CPUTIME_ID) - start_us, waited_ms = now_ms() - start_ms;
    test_note("a wait of %lld ms that took %lld us of a core", (long long)waited_ms,
              (long long)busy_us);
    EXPECT(self, self->rank != BYSTANDER || busy_us < waited_ms * 1000 / 50);
    CHECK_OK(symcoll_window_release(window));
}

static void beside_busy_threads_a_waiter_uses_under_2_percent(void) {
    RUN_RANKS(wait_beside_a_relay, .size = 4);
}

/* A sleeper that missed its wake-up would still come round, but only at its next periodic check. */
static void wake_sleepers(test_rank *self) {
    enum { ROUNDS = 20 };
    _Atomic int64_t *arrival_us = self->shared;
    int prompt_rounds = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (self->rank == 0) {
            sleep_ms(4);
            arrival_us[round] = clock_us(CLOCK_MONOTONIC);
        }
        CHECK_OK(symcoll_barrier(self->group, NULL));
        prompt_rounds += clock_us(CLOCK_MONOTONIC) - arrival_us[round] < 8000;
    }
    EXPECT(self, prompt_rounds > ROUNDS / 2);
}

static void sleepers_are_woken(void) {
    RUN_RANKS(wake_sleepers, .size = 3);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(late_past_the_timeout, AS_EITHER),
        TEST_CASE(stopped_past_the_timeout, AS_PROCESSES),
        TEST_CASE(one_of_two_is_named_with_its_last_call, AS_PROCESSES),
        TEST_CASE(every_wait_has_a_timeout, AS_EITHER),
        TEST_CASE(absent_at_creation, AS_PROCESSES),
        TEST_CASE(a_late_rank_neither_writes_nor_trusts_returned_buffers, AS_EITHER),
        TEST_CASE(stopped_within_the_timeout, AS_PROCESSES),
        TEST_CASE(waiters_use_under_2_percent_of_a_core, AS_PROCESSES),
        TEST_CASE(beside_busy_threads_a_waiter_uses_under_2_percent, AS_THREADS),
        TEST_CASE(sleepers_are_woken, AS_PROCESSES),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
