/* send and recv while all goes well: matching, independence of collectives, and memory. */
#include "support/holdings.h"
#include "support/without_cuda.h"
#include "work.h"

#include <limits.h>

static int next_rank(const test_rank *self) {
    return (self->rank + 1) % self->size;
}

static int previous_rank(const test_rank *self) {
    return (self->rank + self->size - 1) % self->size;
}

/* With one rank, these are messages to itself. `kinds` has a bit for each side. */
static void pass_round(test_rank *self, size_t count, symcoll_type type, int kinds,
                       bool recv_first) {
    const message out = {next_rank(self), INT_MAX, count, type, kinds & 1, .seed = count};
    const message in = {previous_rank(self), INT_MAX, count, type, kinds >> 1, .seed = count};
    transfer first;
    start_transfer(&first, self->group, recv_first ? RECV : SEND, recv_first ? &in : &out);
    CHECK_OK(try_transfer(self->group, recv_first ? SEND : RECV, recv_first ? &out : &in));
    CHECK_OK(finish_transfer(&first));
}

/* Wherever the library changes its method, it is likely to be near a power of two. */
static void pass_every_size(test_rank *self) {
    for (size_t power = 1; power <= 4 * MIB / (size_t)self->size; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1; bytes++)
            for (int kinds = 0; kinds < 4; kinds++)
                pass_round(self, bytes, SYMCOLL_U8, kinds, (bytes + (size_t)kinds) % 2);
    for (size_t bytes = 0; bytes < 150; bytes++)
        pass_round(self, bytes, SYMCOLL_U8, 0, false);
    for (int type = FIRST_TYPE; type <= LAST_TYPE; type++)
        pass_round(self, 777, type, type % 4, true);
}

static void every_size_and_type(void) {
    run_with_few_and_several_ranks(pass_every_size);
}

static void ping_pong(test_rank *self) {
    random_stream common = {.seed = 1};
    for (int i = 0; i < 1000; i++) {
        size_t count = random_size(&common, i % 50 ? 12 : 20);
        RUN_TRANSFER(self->group, i % 2 == self->rank ? SEND : RECV, .peer = 1 - self->rank,
                     .count = count, .kind = i / 2 % 2, .seed = i);
    }
}

static void blocking_on_both_sides(void) {
    RUN_RANKS(ping_pong, .size = 2);
}

/* ---- Matching ------------------------------------------------------------------------------ */

enum { HUNDREDS = 401 }; /* a prime, so that any stride visits every tag */

static message numbered(int peer, int number, int tag) {
    random_stream random = {.seed = (uint64_t)number};
    size_t count = number % 40 == 0 ? LARGE / 4 : random_size(&random, 13);
    return (message){peer, tag, count, .kind = random_below(&random, 2), .seed = number};
}

static void send_across_barrier(test_rank *self) {
    transfer sends[HUNDREDS], receives[HUNDREDS];
    for (int tag = 0; tag < HUNDREDS; tag++) {
        const message plan = numbered(next_rank(self), tag, tag);
        start_transfer(&sends[tag], self->group, SEND, &plan);
    }
    CHECK_OK(symcoll_barrier(self->group, NULL));
    /* The last tag first, and then all over the place. */
    for (int i = 0; i < HUNDREDS; i++) {
        int tag = HUNDREDS - 1 - i * 97 % HUNDREDS;
        const message plan = numbered(previous_rank(self), tag, tag);
        start_transfer(&receives[i], self->group, RECV, &plan);
        if (self->rank % 2 == 0)
            CHECK_OK(symcoll_wait_for(receives[i].work, 30000));
    }
    for (int i = 0; i < HUNDREDS; i++) {
        CHECK_OK(finish_transfer(&receives[i]));
        CHECK_OK(finish_transfer(&sends[i]));
    }
}

static void hundreds_across_a_barrier(void) {
    run_with_few_and_several_ranks(send_across_barrier);
}

/* Sizes differ, so a message that overtook another would also fail the group. */
static void share_three_tags(test_rank *self) {
    transfer transfers[HUNDREDS];
    for (int first_rank = 0; first_rank < 2; first_rank++) {
        if (self->rank != first_rank)
            meet(self);
        for (int i = 0; i < HUNDREDS; i++) {
            const message plan =
                numbered(self->rank == 1 && i % 2 ? SYMCOLL_ANY_SOURCE : 1 - self->rank, i, i % 3);
            start_transfer(&transfers[i], self->group, self->rank ? RECV : SEND, &plan);
        }
        if (self->rank == first_rank)
            meet(self);
        for (int i = HUNDREDS - 1; i >= 0; i--)
            CHECK_OK(finish_transfer(&transfers[i]));
    }
}

static void in_order_within_a_tag(void) {
    RUN_RANKS(share_three_tags, .size = 2);
}

/* All are of one size, so that only the payload shows a receive that takes the wrong one. */
static void mix_blocking_with_posted(test_rank *self) {
    enum { BURST = 5, TAGS = 3 };
    random_stream common = {test_seed()};
    uint64_t numbers[TAGS] = {0};
    for (int round = 0; round < 200; round++) {
        int tags[BURST], stride = 1 + random_below(&common, BURST - 1), posted = 0;
        for (int i = 0; i < BURST; i++)
            tags[i] = random_below(&common, TAGS);
        uint64_t blocking = random_bits(&common);
        transfer receives[BURST];
        if (self->rank == 1)
            meet(self);
        for (int i = 0; i < BURST; i++) {
            int tag = tags[self->rank ? i * stride % BURST : i];
            const message plan = {1 - self->rank, tag, SMALL, .seed = ++numbers[tag] * TAGS + tag};
            if (self->rank == 0 || blocking >> i & 1)
                CHECK_OK(try_transfer(self->group, self->rank ? RECV : SEND, &plan));
            else
                start_transfer(&receives[posted++], self->group, RECV, &plan);
        }
        while (posted > 0)
            CHECK_OK(finish_transfer(&receives[--posted]));
        if (self->rank == 0)
            meet(self);
    }
}

static void blocking_receives_keep_their_place(void) {
    RUN_RANKS(mix_blocking_with_posted, .size = 2);
}

static void gather_from_anyone(test_rank *self) {
    const size_t counts[] = {0, SMALL, (size_t)(LARGE / self->size)};
    for (int tag = 0; tag < (int)COUNT_OF(counts); tag++) {
        transfer send, receive;
        bool heard[SYMCOLL_MAX_RANKS] = {0};
        START_TRANSFER(&send, self->group, SEND, .peer = 0, .tag = tag, .count = counts[tag],
                       .kind = self->rank % 2);
        for (int i = 0; self->rank == 0 && i < self->size; i++) {
            START_TRANSFER(&receive, self->group, RECV, .peer = SYMCOLL_ANY_SOURCE, .tag = tag,
                           .count = counts[tag]);
            CHECK_OK(finish_transfer(&receive));
            CHECK(!heard[receive.source]);
            heard[receive.source] = true;
        }
        CHECK_OK(finish_transfer(&send));
    }
}

static void any_source_tells_who_sent(void) {
    run_with_few_and_several_ranks(gather_from_anyone);
    RUN_RANKS(gather_from_anyone, .size = 64);
}

static void exchange_with_everyone(test_rank *self) {
    transfer transfers[2][64];
    for (direction way = SEND; way <= RECV; way++)
        for (int peer = 0; peer < self->size; peer++)
            START_TRANSFER(&transfers[way][peer], self->group, way, .peer = peer,
                           .count = (self->rank + peer) % 16 ? SMALL : 20000);
    CHECK_OK(symcoll_wait_all(self->group));
    for (direction way = SEND; way <= RECV; way++)
        for (int peer = 0; peer < self->size; peer++)
            CHECK_OK(finish_transfer(&transfers[way][peer]));
}

static void every_pair_of_64_ranks(void) {
    RUN_RANKS(exchange_with_everyone, .size = 64);
}

static void use_one_tag_on_two_groups(test_rank *self) {
    symcoll_group *groups[] = {self->group, duplicate_group(self->group)};
    transfer transfers[2];
    for (int turn = 0; turn < 2; turn++) {
        int which = turn ^ self->rank;
        START_TRANSFER(&transfers[turn], groups[which], self->rank ? RECV : SEND,
                       .peer = 1 - self->rank, .count = SMALL, .seed = which);
    }
    for (int turn = 0; turn < 2; turn++)
        CHECK_OK(finish_transfer(&transfers[turn]));
    CHECK_OK(symcoll_group_destroy(groups[1]));
}

static void groups_keep_their_messages_apart(void) {
    RUN_RANKS(use_one_tag_on_two_groups, .size = 2);
}

typedef struct conversation {
    test_rank *rank;
    int tag;
} conversation;

static void *converse(void *argument) {
    const conversation *self = argument;
    int rank = self->rank->rank;
    for (int i = 0; i < 100; i++) {
        const message plan = numbered(1 - rank, i, self->tag);
        CHECK_OK(try_transfer(self->rank->group, (i + self->tag) % 2 == rank ? SEND : RECV, &plan));
    }
    return NULL;
}

static void converse_on_threads(test_rank *self) {
    conversation conversations[] = {{self, 0}, {self, 1}, {self, 2}};
    pthread_t threads[COUNT_OF(conversations)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(converse, &conversations[i]);
    for (int i = 0; i < 20; i++)
        check_group_works(self->group);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
}

static void from_several_threads(void) {
    RUN_RANKS(converse_on_threads, .size = 2);
}

/* ---- Progress ------------------------------------------------------------------------------ */

typedef enum pastime { ASLEEP, IN_BLOCKING_CALL, WITH_QUEUED_CALL, IN_WAIT, PASTIMES } pastime;

/* Rank 0 is busy with something that ends only once rank 1 has finished its side of the message. */
static void transfer_during(test_rank *self, pastime busy, direction way_of_0,
                            const message *plan) {
    transfer own = {0};
    trial_run barrier;
    if (self->rank == 0) {
        start_transfer(&own, self->group, way_of_0, plan);
        meet(self);
    } else {
        meet(self);
        sleep_ms(2);
        CHECK_OK(try_transfer(self->group, way_of_0 == SEND ? RECV : SEND, plan));
    }
    if (busy == IN_BLOCKING_CALL)
        CHECK_OK(symcoll_barrier(self->group, NULL));
    if (busy == WITH_QUEUED_CALL || busy == IN_WAIT)
        START_TRIAL(&barrier, self->group, .call = BARRIER);
    if (busy == ASLEEP || busy == WITH_QUEUED_CALL)
        meet(self);
    if (busy == WITH_QUEUED_CALL || busy == IN_WAIT)
        CHECK_OK(finish_trial(&barrier));
    if (self->rank == 0) {
        CHECK_OK(await_without_polling(own.work));
        CHECK_OK(finish_transfer(&own));
    }
}

static void transfer_while_busy(test_rank *self) {
    for (pastime busy = 0; busy < PASTIMES; busy++)
        for (direction way = SEND; way <= RECV; way++)
            for (buffer_kind kind = BUFFER_ORDINARY; kind <= BUFFER_SYMMETRIC; kind++)
                for (size_t count = SMALL; count < 4 * MIB; count *= 700)
                    transfer_during(self, busy, way,
                                    &(message){1 - self->rank, busy, count, .kind = kind});
}

static void progress_whatever_the_rank_is_doing(void) {
    RUN_RANKS(transfer_while_busy, .size = 2);
}

/* ---- Memory -------------------------------------------------------------------------------- */

static int64_t held_bytes(void) {
    holdings held = holdings_now();
    return held.malloc_bytes + held.shared_bytes;
}

/* The receiver first asks for a message that comes after all the others, and so must pass them. */
static void flood(test_rank *self) {
    enum { FLOOD, LAST };
    const size_t bytes = *(const size_t *)self->argument;
    const size_t messages = (self->layout ? 8 : 32) * MIB / bytes; /* each is a round trip there */
    const pattern data = {SYMCOLL_U8, 1};
    buffer payload = buffer_create(BUFFER_ORDINARY, bytes + messages, 0);
    if (self->rank == 0)
        pattern_fill(data, 0, 0, payload.bytes, payload.data);
    int64_t before = held_bytes();
    meet(self);

    for (size_t i = 0; self->rank == 0 && i < messages; i++) {
        symcoll_work *work;
        CHECK_OK(symcoll_send(self->group, payload.data + i, bytes, SYMCOLL_U8, 1, FLOOD,
                              SYMCOLL_OPTS(.work = &work)));
        detach(&work);
    }
    RUN_TRANSFER(self->group, self->rank ? RECV : SEND, .peer = 1 - self->rank, .tag = LAST);
    meet(self);
    /* Each message may cost a record, but not its payload. */
    CHECK_LE(held_bytes() - before, 4 * MIB + messages * 512);
    meet(self);

    for (size_t i = 0; self->rank == 1 && i < messages; i++) {
        CHECK_OK(symcoll_recv(self->group, payload.data, bytes, SYMCOLL_U8, 0, FLOOD, NULL));
        pattern_check(data, 0, i, bytes, payload.data);
    }
    meet(self);
    leave_group(self); /* after which no detached send has the buffer */
    buffer_destroy(&payload);
}

static void unmatched_payload_is_bounded(void) {
    for (size_t bytes = 2 * KIB; bytes <= 2 * MIB; bytes *= 4)
        RUN_RANKS(flood, .size = 2, .argument = &bytes);
}

static void pass_bad_arguments(test_rank *self) {
    symcoll_group *group = self->group;
    float value = 0;
    CHECK_FAILS(TRY_TRANSFER(group, SEND, .peer = SYMCOLL_ANY_SOURCE), SYMCOLL_ERR_ARGUMENT,
                "peer");
    CHECK_FAILS(TRY_TRANSFER(group, SEND, .peer = self->size), SYMCOLL_ERR_ARGUMENT, "peer");
    CHECK_FAILS(TRY_TRANSFER(group, RECV, .peer = -2), SYMCOLL_ERR_ARGUMENT, "peer");
    CHECK_FAILS(symcoll_send(group, NULL, 1, SYMCOLL_F32, 0, 0, NULL), SYMCOLL_ERR_ARGUMENT,
                "buffer");
    CHECK_FAILS(symcoll_recv(group, &value, 1, 0, 0, 0, NULL), SYMCOLL_ERR_ARGUMENT, "type");
    CHECK_FAILS(symcoll_recv(NULL, &value, 1, SYMCOLL_F32, 0, 0, NULL), SYMCOLL_ERR_ARGUMENT,
                "group");
    CHECK_STATUS(symcoll_send(group, &value, SIZE_MAX / 2, SYMCOLL_F32, 0, 0, NULL),
                 SYMCOLL_ERR_ARGUMENT);
    CHECK_STATUS(symcoll_send(group, &value, 1, SYMCOLL_F32, 0, 0, SYMCOLL_OPTS(.stream = &value)),
                 SYMCOLL_ERR_UNSUPPORTED);
    pass_round(self, SMALL, SYMCOLL_F32, 0, false);
}

static void bad_arguments_are_refused(void) {
    RUN_RANKS(pass_bad_arguments, .size = 2);
}

/* The last send waits for longer than its time-out, behind others that keep moving. */
static void receive_slowly(test_rank *self) {
    enum { MESSAGES = 40, PAUSE_MS = 20, TIMEOUT_MS = 500 };
    transfer own[MESSAGES];
    for (int tag = 0; tag < MESSAGES; tag++) {
        transfer_prepare(&own[tag], self->group, self->rank ? RECV : SEND,
                         &(message){1 - self->rank, tag, 10000,
                                    .timeout_ms = self->rank ? 0 : stretched(self, TIMEOUT_MS)});
    }
    meet(self);
    bool issued[MESSAGES];
    for (int tag = 0; tag < MESSAGES; tag++) {
        if (self->rank == 1)
            sleep_ms(stretched(self, PAUSE_MS));
        issued[tag] = EXPECT_IN_TIME(self, transfer_issue(&own[tag], self->rank == 0));
    }
    for (int tag = 0; tag < MESSAGES; tag++) {
        if (issued[tag])
            EXPECT_IN_TIME(self, finish_transfer(&own[tag]));
        else
            buffer_destroy(&own[tag].payload);
    }
}

static void a_queue_that_moves_is_not_late(void) {
    RUN_RANKS(receive_slowly, .size = 2);
}

static void listen_past_the_timeout(test_rank *self) {
    transfer standing;
    CHECK_OK(symcoll_group_set_timeout(self->group, 50));
    START_TRANSFER(&standing, self->group, RECV, .peer = 1 - self->rank, .count = 1);
    sleep_ms(200);
    CHECK_OK(symcoll_group_status(self->group));
    meet(self);
    CHECK_STATUS(finish_transfer(&standing), SYMCOLL_ERR_TIMEOUT);
    meet(self);
}

static void a_receive_is_late_only_once_it_is_awaited(void) {
    RUN_RANKS(listen_past_the_timeout, .size = 2);
}

static void leave_while_receiving(test_rank *self) {
    transfer half;
    START_TRANSFER(&half, self->group, self->rank ? RECV : SEND, .peer = 1 - self->rank,
                   .count = 100000, .kind = BUFFER_SYMMETRIC);
    meet(self);
    if (self->rank == 1)
        leave_within_the_grace(self);
    symcoll_status status = finish_transfer(&half);
    if (attempt_stands(self))
        CHECK_OK(status);
}

static void destroying_lets_a_matched_receive_finish(void) {
    RUN_RANKS(leave_while_receiving, .size = 2);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(every_size_and_type, AS_EITHER),
        TEST_CASE(blocking_on_both_sides, AS_EITHER),
        TEST_CASE(hundreds_across_a_barrier, AS_EITHER),
        TEST_CASE(in_order_within_a_tag, AS_EITHER),
        TEST_CASE(blocking_receives_keep_their_place, AS_EITHER),
        TEST_CASE(any_source_tells_who_sent, AS_EITHER),
        TEST_CASE(every_pair_of_64_ranks, AS_EITHER),
        TEST_CASE(groups_keep_their_messages_apart, AS_EITHER),
        TEST_CASE(from_several_threads, AS_EITHER),
        TEST_CASE(progress_whatever_the_rank_is_doing, AS_EITHER),
        TEST_CASE(unmatched_payload_is_bounded, AS_PROCESSES),
        TEST_CASE(bad_arguments_are_refused, AS_EITHER),
        TEST_CASE(a_queue_that_moves_is_not_late, AS_EITHER),
        TEST_CASE(a_receive_is_late_only_once_it_is_awaited, AS_EITHER),
        TEST_CASE(destroying_lets_a_matched_receive_finish, AS_EITHER),
    };
    keep_cuda_from_loading();
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
