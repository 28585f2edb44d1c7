/* Groups that fail, and ranks that go, with work or messages in flight. */
#include "work.h"

#include <signal.h>
#include <string.h>

enum { TIMEOUT_MS = 150 };
enum { POSTED, GAVE_UP, LEFT };

/* ---- Everything in flight ends with the group's error -------------------------------------- */

typedef enum mishap { KILLED, LEAVES, ABORTS, STOPS, DISAGREES } mishap;

static const struct {
    symcoll_status status;
    const char *phrase;
} verdicts[] = {
    [KILLED] = {SYMCOLL_ERR_PEER_LOST, "rank 2"}, [LEAVES] = {SYMCOLL_ERR_PEER_LOST, "rank 2"},
    [ABORTS] = {SYMCOLL_ERR_ABORTED, "rank 2"},   [STOPS] = {SYMCOLL_ERR_TIMEOUT, "rank 2"},
    [DISAGREES] = {SYMCOLL_ERR_MISMATCH, "f32"},
};

static void cause(test_rank *self, mishap what) {
    await_flag(self, POSTED, self->size - 1);
    mark_event(self);
    if (what == KILLED)
        kill_self();
    if (what == LEAVES)
        leave_group(self);
    if (what == ABORTS)
        CHECK_OK(symcoll_group_abort(self->group));
    if (what == STOPS)
        CHECK_EQ(raise(SIGSTOP), 0);
    if (what == DISAGREES)
        CHECK_STATUS(TRY_TRIAL(self->group, .call = ALL_REDUCE, .count = 1), SYMCOLL_ERR_MISMATCH);
}

static void lose_work_in_flight(test_rank *self) {
    mishap what = *(const mishap *)self->argument;
    if (self->rank == 2) {
        cause(self, what);
        return;
    }
    symcoll_status status = verdicts[what].status;
    const char *phrase = verdicts[what].phrase;
    trial_run runs[3];
    transfer transfers[3];
    START_TRIAL(&runs[0], self->group, .call = ALL_REDUCE, .count = SMALL);
    START_TRIAL(&runs[1], self->group, .call = ALL_TO_ALL, .count = LARGE, .memory = SYMMETRIC);
    START_TRIAL(&runs[2], self->group, .call = BROADCAST, .count = SMALL);
    START_TRANSFER(&transfers[0], self->group, SEND, .peer = 2, .count = LARGE);
    START_TRANSFER(&transfers[1], self->group, RECV, .peer = 1 - self->rank);
    START_TRANSFER(&transfers[2], self->group, RECV, .peer = SYMCOLL_ANY_SOURCE);
    outcome seen;
    watch(runs[2].work, &seen);
    raise_flag(self, POSTED);
    if (what == STOPS && self->rank == 0) {
        await_stopped(process_of(self, 2));
        CHECK_STATUS(TRY_TRANSFER(self->group, RECV, .peer = 2, .timeout_ms = 1), status);
        CHECK_EQ(kill(process_of(self, 2), SIGCONT), 0);
    }

    CHECK_STATUS(await_outcome(&seen), status);
    CHECK(strstr(seen.message.data, phrase));
    for (size_t i = 0; i < COUNT_OF(transfers); i++)
        CHECK_STATUS(await_without_polling(transfers[i].work), status);
    mark_reaction(self);
    CHECK_FAILS(symcoll_test(runs[0].work), status, phrase);
    CHECK_FAILS(symcoll_wait_all(self->group), status, phrase);
    CHECK_EQ(outstanding(self->group), 0);
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        CHECK_FAILS(finish_trial(&runs[i]), status, phrase);
        CHECK_FAILS(finish_transfer(&transfers[i]), status, phrase);
    }

    symcoll_work *work = NULL;
    CHECK_FAILS(symcoll_barrier(self->group, SYMCOLL_OPTS(.work = &work)), status, phrase);
    CHECK_FAILS(symcoll_send(self->group, NULL, 0, SYMCOLL_U8, 0, 0, SYMCOLL_OPTS(.work = &work)),
                status, phrase);
    CHECK(!work);
    check_stays_failed(self->group, status, phrase);
}

static void run_mishap(mishap what) {
    RUN_RANKS(lose_work_in_flight, .size = 3, .argument = &what,
              .killed = what == KILLED ? 1 << 2 : 0, .reaction_ms = PROMPT_MS);
}

static void a_rank_is_killed(void) {
    run_mishap(KILLED);
}

static void a_rank_leaves(void) {
    run_mishap(LEAVES);
}

static void a_rank_aborts(void) {
    run_mishap(ABORTS);
}

static void a_rank_is_stopped(void) {
    run_mishap(STOPS);
}

static void a_rank_disagrees(void) {
    run_mishap(DISAGREES);
}

static void abort_after_first_call(test_rank *self) {
    trial_run run;
    START_TRIAL(&run, self->group, .call = ALL_REDUCE, .count = 1000);
    CHECK_OK(await_without_polling(run.work));
    meet(self);
    CHECK_OK(symcoll_group_abort(self->group));
    CHECK_OK(finish_trial(&run));
}

static void finished_work_keeps_its_success(void) {
    RUN_RANKS(abort_after_first_call, .size = 2);
}

/* ---- Time-outs ----------------------------------------------------------------------------- */

typedef enum call_kind { A_COLLECTIVE, A_SEND, A_RECV, CALL_KINDS } call_kind;

static void time_out_unwatched(test_rank *self) {
    call_kind kind = *(const call_kind *)self->argument;
    if (self->rank == 0) {
        buffer data = buffer_create(BUFFER_ORDINARY, 4 * MIB, 0);
        symcoll_work *work;
        const symcoll_opts opts = *SYMCOLL_OPTS(.timeout_ms = TIMEOUT_MS, .work = &work);
        mark_event(self);
        int64_t start = now_ms();
        if (kind == A_COLLECTIVE)
            CHECK_OK(symcoll_barrier(self->group, &opts));
        else if (kind == A_SEND)
            CHECK_OK(symcoll_send(self->group, data.data, data.bytes, SYMCOLL_U8, 1, 0, &opts));
        else
            CHECK_OK(symcoll_recv(self->group, data.data, data.bytes, SYMCOLL_U8, 1, 0, &opts));
        CHECK_STATUS(await_without_polling(work), SYMCOLL_ERR_TIMEOUT);
        mark_reaction(self);
        CHECK_LE(TIMEOUT_MS, now_ms() - start);
        CHECK_FAILS(symcoll_wait(work), SYMCOLL_ERR_TIMEOUT, "timed out", "rank 1");
        buffer_destroy(&data);
    }
    meet(self);
    check_stays_failed(self->group, SYMCOLL_ERR_TIMEOUT, "rank 1");
}

static void time_runs_out_with_nobody_waiting(void) {
    for (call_kind kind = 0; kind < CALL_KINDS; kind++)
        RUN_RANKS(time_out_unwatched, .size = 2, .argument = &kind,
                  .reaction_ms = TIMEOUT_MS + PROMPT_MS);
}

static void queue_past_own_timeout(test_rank *self) {
    symcoll_work *first, *second;
    if (self->rank == 1) {
        await_flag(self, POSTED, 1);
        sleep_ms(TIMEOUT_MS + SETTLE_MS);
    }
    CHECK_OK(symcoll_barrier(self->group, SYMCOLL_OPTS(.work = &first)));
    symcoll_status status =
        symcoll_barrier(self->group, SYMCOLL_OPTS(.timeout_ms = TIMEOUT_MS, .work = &second));
    raise_flag(self, POSTED);
    EXPECT(self, status == SYMCOLL_OK && symcoll_wait(second) == SYMCOLL_OK);
    EXPECT(self, symcoll_wait(first) == SYMCOLL_OK);
}

static void time_in_the_queue_does_not_count(void) {
    RUN_RANKS(queue_past_own_timeout, .size = 2);
}

/* ---- Messages ------------------------------------------------------------------------------ */

typedef struct disagreement {
    message sent;
    message expected;
    bool recv_first;
    bool recv_blocks;
} disagreement;

static void disagree_on_message(test_rank *self) {
    const disagreement *sides = self->argument;
    test_text sent =
        test_format("%zu x %s", sides->sent.count, symcoll_type_name(sides->sent.type));
    test_text expected =
        test_format("%zu x %s", sides->expected.count, symcoll_type_name(sides->expected.type));
    bool first = self->rank == sides->recv_first;
    if (!first)
        meet(self);
    symcoll_status status;
    if (self->rank == 1 && sides->recv_blocks) {
        status = try_transfer(self->group, RECV, &sides->expected);
    } else {
        transfer own;
        start_transfer(&own, self->group, self->rank ? RECV : SEND,
                       self->rank ? &sides->expected : &sides->sent);
        if (first)
            meet(self);
        status = finish_transfer(&own);
    }
    if (self->rank == 1 || status != SYMCOLL_OK) /* a buffered send has succeeded by then */
        CHECK_FAILS(status, SYMCOLL_ERR_MISMATCH, sent.data, expected.data, "rank 0", "rank 1");
    meet(self);
    check_stays_failed(self->group, SYMCOLL_ERR_MISMATCH, sent.data);
}

static void type_or_size_differs(void) {
    static const struct {
        size_t sent, expected;
        symcoll_type expected_type;
    } pairs[] = {
        {4, 3, SYMCOLL_F32},     {3, 4, SYMCOLL_F32},     {0, 1, SYMCOLL_F32},
        {4, 4, SYMCOLL_I32},     {4, 2, SYMCOLL_F64},     {0, 0, SYMCOLL_I32},
        {LARGE, 3, SYMCOLL_F32}, {3, LARGE, SYMCOLL_F32}, {LARGE, LARGE, SYMCOLL_U32},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (int bits = 0; bits < 6; bits++)
            RUN_RANKS(disagree_on_message, .size = 2,
                      .argument =
                          &(disagreement){{1, 0, pairs[i].sent, SYMCOLL_F32, .kind = bits & 1},
                                          {0, 0, pairs[i].expected, pairs[i].expected_type},
                                          .recv_first = bits / 2 == 1,
                                          .recv_blocks = bits / 2 == 2});
}

static void outlive_sender(test_rank *self) {
    enum { MESSAGES = 5 };
    if (self->rank == 0) {
        for (int tag = 0; tag < MESSAGES; tag++)
            RUN_TRANSFER(self->group, SEND, .peer = 1, .tag = tag, .count = tag, .kind = tag % 2);
        leave_group(self);
        raise_flag(self, LEFT);
        return;
    }
    await_flag(self, LEFT, 1);
    sleep_ms(SETTLE_MS);
    for (int tag = MESSAGES - 1; tag >= 0; tag--)
        RUN_TRANSFER(self->group, RECV, .peer = tag % 2 ? SYMCOLL_ANY_SOURCE : 0, .tag = tag,
                     .count = tag);
    CHECK_FAILS(TRY_TRANSFER(self->group, RECV, .peer = 0), SYMCOLL_ERR_PEER_LOST, "rank 0");
}

static void a_message_outlives_its_sender(void) {
    RUN_RANKS(outlive_sender, .size = 2);
}

/* Ranks leave at once after their part, while the peer may still be finishing its own. */
static void transfer_and_leave(test_rank *self) {
    for (int i = 0; i < 40; i++) {
        symcoll_group *group = duplicate_group(self->group);
        RUN_TRANSFER(group, self->rank ? RECV : SEND, .peer = 1 - self->rank,
                     .count = (size_t)1 << i / 2, .kind = i % 2);
        CHECK_OK(symcoll_group_destroy(group));
    }
}

static void leaving_right_after_a_message(void) {
    RUN_RANKS(transfer_and_leave, .size = 2);
}

static void carry_on_without_rank_2(test_rank *self) {
    if (self->rank == 2) {
        leave_group(self);
        raise_flag(self, LEFT);
        return;
    }
    await_flag(self, LEFT, 1);
    if (self->rank == 1) {
        sleep_ms(2 * SETTLE_MS);
        RUN_TRANSFER(self->group, SEND, .peer = 0, .count = LARGE);
        await_flag(self, POSTED, 1);
        mark_event(self);
        return;
    }
    RUN_TRANSFER(self->group, RECV, .peer = SYMCOLL_ANY_SOURCE, .count = LARGE);
    raise_flag(self, POSTED);
    CHECK_STATUS(TRY_TRANSFER(self->group, RECV, .peer = SYMCOLL_ANY_SOURCE),
                 SYMCOLL_ERR_PEER_LOST);
    mark_reaction(self);
}

static void any_source_lasts_until_all_have_left(void) {
    RUN_RANKS(carry_on_without_rank_2, .size = 3, .reaction_ms = PROMPT_MS);
}

typedef struct departure {
    bool killed;
    direction way;
    int peer; /* of rank 0's message; it is rank 2 that goes */
} departure;

static void lose_rank_2(test_rank *self) {
    const departure *plan = self->argument;
    if (self->rank == 2) {
        cause(self, plan->killed ? KILLED : LEAVES);
        return;
    }
    if (self->rank == 1) {
        raise_flag(self, POSTED);
        await_flag(self, GAVE_UP, 1);
        return;
    }
    transfer large; /* filled before the clock starts */
    transfer_prepare(&large, self->group, plan->way,
                     &(message){.peer = plan->peer, .count = LARGE});
    raise_flag(self, POSTED);
    CHECK_FAILS(transfer_issue(&large, false), SYMCOLL_ERR_PEER_LOST, "rank 2");
    mark_reaction(self);
    raise_flag(self, GAVE_UP);
    buffer_destroy(&large.payload);
}

static void the_peer_leaves(void) {
    for (direction way = SEND; way <= RECV; way++)
        RUN_RANKS(lose_rank_2, .size = 3, .argument = &(departure){false, way, 2},
                  .reaction_ms = PROMPT_MS);
}

static void any_rank_is_killed(void) {
    static const departure plans[] = {{true, SEND, 2},
                                      {true, RECV, 2},
                                      {true, SEND, 1},
                                      {true, RECV, 1},
                                      {true, RECV, SYMCOLL_ANY_SOURCE}};
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        RUN_RANKS(lose_rank_2, .size = 3, .argument = &plans[i], .killed = 1 << 2,
                  .reaction_ms = PROMPT_MS);
}

typedef struct impatience {
    direction way; /* of rank 0 */
    size_t count;
    buffer_kind kind;
} impatience;

/* Rank 0 gives up on rank 1, and scribbles over its buffer. Then rank 1 comes, or wakes up in the
 * middle of its call. */
static void resume_after_peer_gave_up(test_rank *self) {
    const impatience *plan = self->argument;
    bool stop = !test_ranks_are_threads();
    transfer own;
    transfer_prepare(&own, self->group, (plan->way == SEND) == (self->rank == 0) ? SEND : RECV,
                     &(message){1 - self->rank, 0, plan->count, .kind = plan->kind,
                                .timeout_ms = self->rank ? 0 : 10});
    meet(self);
    if (self->rank == 1 && !stop)
        await_flag(self, GAVE_UP, 1);
    if (self->rank == 0 && stop)
        sleep_ms(1);
    symcoll_status status = transfer_issue(&own, true);
    if (self->rank == 0 && stop) {
        sleep_us(300);
        CHECK_EQ(kill(process_of(self, 1), SIGSTOP), 0);
        await_stopped(process_of(self, 1));
    }
    if (status == SYMCOLL_OK)
        status = symcoll_wait(own.work);
    if (status == SYMCOLL_OK)
        transfer_verify(&own);
    else
        CHECK_STATUS(status, SYMCOLL_ERR_TIMEOUT);
    memset(own.payload.data, 0x11, own.payload.bytes);
    raise_flag(self, GAVE_UP);
    if (self->rank == 0 && stop)
        CHECK_EQ(kill(process_of(self, 1), SIGCONT), 0);
    meet(self);
    CHECK(all_bytes_are(own.payload.data, own.payload.bytes, 0x11));
    buffer_destroy(&own.payload);
}

static void a_late_peer_neither_writes_nor_trusts_returned_buffers(void) {
    for (direction way = SEND; way <= RECV; way++)
        for (size_t count = SMALL; count < 4 * MIB; count *= 100)
            for (buffer_kind kind = BUFFER_ORDINARY; kind <= BUFFER_SYMMETRIC; kind++)
                RUN_RANKS(resume_after_peer_gave_up, .size = 2,
                          .argument = &(impatience){way, count, kind});
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(a_rank_is_killed, AS_PROCESSES),
        TEST_CASE(a_rank_leaves, AS_EITHER),
        TEST_CASE(a_rank_aborts, AS_EITHER),
        TEST_CASE(a_rank_is_stopped, AS_PROCESSES),
        TEST_CASE(a_rank_disagrees, AS_EITHER),
        TEST_CASE(finished_work_keeps_its_success, AS_EITHER),
        TEST_CASE(time_runs_out_with_nobody_waiting, AS_EITHER),
        TEST_CASE(time_in_the_queue_does_not_count, AS_EITHER),
        TEST_CASE(type_or_size_differs, AS_EITHER),
        TEST_CASE(a_message_outlives_its_sender, AS_EITHER),
        TEST_CASE(leaving_right_after_a_message, AS_EITHER),
        TEST_CASE(any_source_lasts_until_all_have_left, AS_EITHER),
        TEST_CASE(the_peer_leaves, AS_EITHER),
        TEST_CASE(any_rank_is_killed, AS_PROCESSES),
        TEST_CASE(a_late_peer_neither_writes_nor_trusts_returned_buffers, AS_EITHER),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
