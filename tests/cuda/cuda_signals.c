/* Signals, barriers and counters on device windows. Processes wait with their streams, and threads
 * with kernels. */
#include "window_trial.h"

enum { ROUNDS = 24, TIMEOUT_MS = 100, PATIENCE_MS = 10000 };

static uint32_t pad_word(const symcoll_window *window, int receiver, int channel, int sender) {
    const symcoll_window_info *info = symcoll_window_describe(window);
    uint32_t word;
    device_copy(&word, (uint32_t *)info->pads[receiver] + (channel * info->size + sender), 4);
    return word;
}

static void check_pad_is_zero(const device_rank *own, symcoll_window *window) {
    const symcoll_view *view;
    CHECK_OK(symcoll_pad_view(window, own->rank, SYMCOLL_VIEW_OPTS(.type = SYMCOLL_U8), &view));
    char pad[12 * KIB];
    CHECK_EQ(view->count, sizeof pad);
    device_copy(pad, view->data, sizeof pad);
    CHECK(all_bytes_are(pad, sizeof pad, 0));
    CHECK_OK(symcoll_view_release(view));
}

/* The pad is the only record of a signal, whoever writes it. */
static void signal_through_the_pad(device_rank *own) {
    enum { LAST = SYMCOLL_MAX_CHANNELS - 1 };
    symcoll_window *window = device_window(own->group, 64);
    CHECK_OK(symcoll_put_signal(window, own->next, LAST, &own->opts));
    CHECK_OK(symcoll_put_signal(window, own->rank, 2, &own->opts));
    CHECK_OK(symcoll_window_barrier(window, LAST, &own->opts));
    CHECK_OK(outcome(own));
    CHECK_EQ(pad_word(window, own->rank, LAST, own->previous), 1);
    uint32_t *next_pad = symcoll_window_describe(window)->pads[own->next];
    device_copy(next_pad + (3 * own->size + own->rank), &(uint32_t){1}, 4);
    meet(own->self);
    CHECK_OK(symcoll_wait_signal(window, own->previous, 3, &own->opts));
    CHECK_OK(symcoll_wait_signal(window, own->rank, 2, &own->opts));
    CHECK_OK(symcoll_wait_signal(window, own->previous, LAST, &own->opts));
    CHECK_OK(outcome(own));
    check_pad_is_zero(own, window);
    meet(own->self);
    check_window_works(own, window);
    check_pad_is_zero(own, window);
    CHECK_OK(symcoll_window_release(window));
}

static void reduce_a_pad(device_rank *own) {
    symcoll_window *window = device_window(own->group, 64);
    uint32_t *pad = symcoll_window_describe(window)->pads[own->rank], sums[2];
    device_copy(pad, (uint32_t[]){1, 2}, sizeof sums);
    CHECK_OK(symcoll_all_reduce(own->group, pad, pad, 2, SYMCOLL_U32, SYMCOLL_SUM, &own->opts));
    CHECK_OK(outcome(own));
    device_copy(sums, pad, sizeof sums);
    CHECK(sums[0] == (uint32_t)own->size && sums[1] == 2 * sums[0]);
    CHECK_OK(symcoll_window_release(window));
}

/* Each round's data replaces the last, so it is read in time only if every wait holds. */
static void pass_on(const device_rank *own, symcoll_window *window, const int64_t *from,
                    int64_t *to, bool by_barrier) {
    const symcoll_opts *opts = &own->opts;
    CHECK_OK(symcoll_put(window, own->next, 0, from, 8, opts));
    if (by_barrier) {
        CHECK_OK(symcoll_window_barrier(window, 0, opts));
    } else {
        CHECK_OK(symcoll_put_signal(window, own->next, 0, opts));
        CHECK_OK(symcoll_wait_signal(window, own->previous, 0, opts));
    }
    CHECK_OK(symcoll_get(window, own->rank, 0, to, 8, opts));
    CHECK_OK(symcoll_window_barrier(window, 0, opts));
}

static void pass_round_a_ring(device_rank *own) {
    symcoll_window *window = device_window(own->group, 8);
    int64_t *sent = device_numbers(INT64_C(100) * own->rank, ROUNDS);
    int64_t *got = device_zeroed(ROUNDS * sizeof *got), *slots = device_zeroed(16);
    void *graphs[2];
    for (int by_barrier = 0; by_barrier < 2; by_barrier++) {
        capture_begin(own->stream);
        pass_on(own, window, &slots[0], &slots[1], by_barrier);
        graphs[by_barrier] = capture_end(own->stream);
    }
    meet(own->self);
    if (own->rank == 0)
        sleep_ms(SETTLE_MS);
    /* One rank's graph meets another's eager calls. */
    for (int round = 0; round < ROUNDS; round++) {
        if ((round + own->rank) % 3 == 0) {
            pass_on(own, window, &sent[round], &got[round], round % 2);
            continue;
        }
        stream_copy(own->stream, &slots[0], &sent[round], 8);
        graph_launch(graphs[round % 2], own->stream);
        stream_copy(own->stream, &got[round], &slots[1], 8);
    }
    CHECK_OK(outcome(own));
    check_numbers(got, INT64_C(100) * own->previous, ROUNDS);
    meet(own->self);
    graph_destroy(graphs[0]);
    graph_destroy(graphs[1]);
    CHECK_OK(symcoll_window_release(window));
}

/* A second signal waits for the first to be consumed, so none is lost. */
static void signal_ahead(device_rank *own) {
    symcoll_window *window = device_window(own->group, 8);
    for (int round = 0; own->rank == 0 && round < ROUNDS; round++)
        CHECK_OK(symcoll_put_signal(window, own->size - 1, 5, &own->opts));
    meet(own->self);
    for (int round = 0; own->rank == own->size - 1 && round < ROUNDS; round++)
        CHECK_OK(symcoll_wait_signal(window, 0, 5, &own->opts));
    CHECK_OK(outcome(own));
    check_pad_is_zero(own, window);
    meet(own->self);
    CHECK_OK(symcoll_window_release(window));
}

static void count(device_rank *own) {
    /* From 0, in steps of -1 or 1: the first value that satisfies each. */
    static const struct {
        symcoll_comparison comparison;
        int64_t value, step, first;
    } waits[] = {{SYMCOLL_EQ, 2, 1, 2},    {SYMCOLL_NE, 0, -1, -1}, {SYMCOLL_LT, -1, -1, -2},
                 {SYMCOLL_LE, -2, -1, -2}, {SYMCOLL_GT, 1, 1, 2},   {SYMCOLL_GE, 2, 1, 2}};
    enum { WAITS = COUNT_OF(waits), PLAIN = 8 * WAITS };
    symcoll_window *window = device_window(own->group, PLAIN + 8);
    int64_t *seen = device_zeroed(PLAIN + 8), *previous = device_zeroed(PLAIN);
    int64_t *seven = device_numbers(7, 1);
    meet(own->self);
    for (size_t at = 0; own->rank == 0 && at < WAITS; at++)
        CHECK_OK(symcoll_wait_until(window, 8 * at, waits[at].comparison, waits[at].value,
                                    &seen[at], &own->opts));
    if (own->rank == 0)
        CHECK_OK(symcoll_wait_until(window, PLAIN, SYMCOLL_EQ, 7, &seen[WAITS], &own->opts));
    meet(own->self);
    for (size_t at = 0; own->rank == 1 && at < WAITS; at++) {
        for (int64_t sum = 0; sum != waits[at].first; sum += waits[at].step) {
            sleep_ms(2);
            CHECK_OK(
                symcoll_atomic_add(window, 0, 8 * at, waits[at].step, &previous[at], &own->opts));
        }
        CHECK_OK(outcome(own));
        CHECK_EQ(device_number(&previous[at]), waits[at].first - waits[at].step);
    }
    if (own->rank == 1) {
        sleep_ms(SETTLE_MS);
        /* A stream that does not spin must notice a plain store too. Among threads, one would
         * count as a data race. */
        CHECK_OK(test_ranks_are_threads()
                     ? symcoll_atomic_add(window, 0, PLAIN, 7, NULL, &own->opts)
                     : symcoll_put(window, 0, PLAIN, seven, 8, &own->opts));
    }
    CHECK_OK(outcome(own));
    for (size_t at = 0; own->rank == 0 && at <= WAITS; at++)
        CHECK_EQ(device_number(&seen[at]), at < WAITS ? waits[at].first : 7);
    meet(own->self);
    CHECK_OK(symcoll_window_release(window));
}

static void wait_on_two_streams(device_rank *own) {
    symcoll_window *window = device_window(own->group, 16);
    void *other = stream_create();
    meet(own->self);
    if (own->rank == 0) {
        CHECK_OK(symcoll_wait_until(window, 0, SYMCOLL_EQ, 1, NULL, &own->opts));
        CHECK_OK(symcoll_wait_until(window, 8, SYMCOLL_EQ, 1, NULL, SYMCOLL_OPTS(.stream = other)));
        CHECK_OK(symcoll_put_signal(window, 1, 0, SYMCOLL_OPTS(.stream = other)));
    } else if (own->rank == 1) {
        CHECK_OK(symcoll_atomic_add(window, 0, 8, 1, NULL, &own->opts));
        CHECK_OK(symcoll_wait_signal(window, 0, 0, &own->opts));
        CHECK_OK(symcoll_atomic_add(window, 0, 0, 1, NULL, &own->opts));
    }
    CHECK_OK(outcome(own));
    meet(own->self);
    stream_destroy(other);
    CHECK_OK(symcoll_window_release(window));
}

/* Neither a window that streams still need, nor one that goes while they wait, holds anyone up. */
static void release_early(device_rank *own) {
    symcoll_window *window = device_window(own->group, 3 * MIB);
    symcoll_window *unused = device_window(own->group, 5 * MIB);
    void *other = stream_create();
    meet(own->self);
    CHECK_OK(symcoll_wait_signal(window, own->previous, 0, &own->opts));
    CHECK_OK(symcoll_atomic_add(window, own->next, 2 * MIB, 1, NULL, &own->opts));
    CHECK_OK(symcoll_window_release(unused));
    meet(own->self);
    CHECK_OK(symcoll_trim());
    sleep_ms(3 * SETTLE_MS);
    /* A kernel in either regime, whose launch an unpinning would block. */
    CHECK_OK(symcoll_atomic_add(window, own->rank, 0, 1, NULL, SYMCOLL_OPTS(.stream = other)));
    CHECK_OK(symcoll_put_signal(window, own->next, 0, SYMCOLL_OPTS(.stream = other)));
    CHECK_OK(symcoll_window_release(window));
    CHECK_OK(outcome(own));
    stream_finish(other);
    stream_destroy(other);
    size_t allocated;
    for (int64_t start = now_ms();; sleep_ms(5)) {
        CHECK_OK(symcoll_memory_usage(0, &allocated, NULL));
        if (allocated < MIB)
            break;
        CHECK_LE(now_ms() - start, PATIENCE_MS);
    }
    meet(own->self);
}

/* The processor must not be sent to read or write there. */
static void take_for_host_memory(symcoll_group *group, void *on_device) {
    const symcoll_status refused = SYMCOLL_ERR_ARGUMENT;
    symcoll_window *window = create_window(group, 64);
    CHECK_FAILS(symcoll_put(window, 0, 0, on_device, 8, NULL), refused, "`source` is device");
    CHECK_FAILS(symcoll_get(window, 0, 0, on_device, 8, NULL), refused, "`destination` is device");
    CHECK_FAILS(symcoll_atomic_add(window, 0, 0, 0, on_device, NULL), refused, "`previous` is");
    CHECK_FAILS(symcoll_wait_until(window, 0, SYMCOLL_EQ, 0, on_device, NULL), refused, "`seen`");
    CHECK_OK(symcoll_window_release(window));
    symcoll_tensor *strided;
    CHECK_OK(symcoll_tensor_wrap(on_device, SYMCOLL_HOST, SYMCOLL_U8, SYMCOLL_SHAPE(2),
                                 SYMCOLL_WRAP_OPTS(.strides = (int64_t[]){2}), &strided));
    CHECK_FAILS(symcoll_tensor_all_reduce_in_place(group, strided, SYMCOLL_SUM, NULL),
                SYMCOLL_ERR_UNSUPPORTED, "cannot lie in device memory");
    CHECK_OK(symcoll_tensor_release(strided));
}

static void pass_bad_arguments(device_rank *own) {
    symcoll_window *window = device_window(own->group, 64);
    char *inside = buffer_of(window, own->rank);
    int64_t on_stack;
    const symcoll_opts *opts = &own->opts;
    CHECK_FAILS(symcoll_put(window, 0, 0, &on_stack, 8, opts), SYMCOLL_ERR_ARGUMENT,
                "`source` is not device memory");
    CHECK_FAILS(symcoll_get(window, own->rank, 0, inside + 4, 8, opts), SYMCOLL_ERR_ARGUMENT,
                "`destination` overlaps");
    CHECK_FAILS(symcoll_put(window, 0, 60, inside, 8, opts), SYMCOLL_ERR_ARGUMENT, "out of bounds");
    CHECK_FAILS(symcoll_atomic_add(window, 0, 0, 1, &on_stack, opts), SYMCOLL_ERR_ARGUMENT,
                "`previous` is not device memory");
    CHECK_FAILS(symcoll_wait_until(window, 0, SYMCOLL_EQ, 0, (int64_t *)(inside + 4), opts),
                SYMCOLL_ERR_ARGUMENT, "`seen` is not aligned");
    CHECK_FAILS(symcoll_window_barrier(window, SYMCOLL_MAX_CHANNELS, opts), SYMCOLL_ERR_LIMIT,
                "`channel`");
    take_for_host_memory(own->group, inside);
    check_window_works(own, window);
    CHECK_OK(symcoll_window_release(window));
}

/* Where ranks take turns, a pad is pinned memory, which the driver does not count as the device's.
 */
static void copy_from_a_pad(device_rank *own) {
    symcoll_window *window = device_window(own->group, 64);
    const symcoll_window_info *info = symcoll_window_describe(window);
    char *word = (char *)info->pads[own->rank] + info->pad_bytes - 8;
    int64_t *received = buffer_of(window, own->rank);
    device_copy(word, &(int64_t){own->rank + 1}, 8);
    CHECK_FAILS(symcoll_send(own->group, word, 4 * MIB, SYMCOLL_U8, own->next, 0, &own->opts),
                SYMCOLL_ERR_ARGUMENT, "`buffer` ends before");
    CHECK_OK(symcoll_put(window, own->next, 0, word, 8, &own->opts));
    CHECK_OK(symcoll_window_barrier(window, 0, &own->opts));
    CHECK_OK(outcome(own));
    CHECK_EQ(device_number(received), own->previous + 1);
    meet(own->self);
    CHECK_OK(symcoll_window_release(window));
}

static void use_subgroups(device_rank *own) {
    symcoll_group *group;
    CHECK_OK(symcoll_group_split(own->group, own->rank == 1, -own->rank, NULL, &group));
    symcoll_window *window = device_window(group, 64);
    int first;
    device_copy(&first, symcoll_window_describe(window)->device_global_ranks, sizeof first);
    CHECK_EQ(first, own->rank == 1 ? 1 : 2);
    meet(own->self);
    check_window_works(own, window);
    meet(own->self);
    CHECK_OK(symcoll_group_status(group));
    CHECK_OK(symcoll_window_release(window));
    CHECK_OK(symcoll_group_destroy(group));
}

static void do_everything(device_rank *own) {
    release_early(own);
    signal_through_the_pad(own);
    reduce_a_pad(own);
    pass_round_a_ring(own);
    signal_ahead(own);
    count(own);
    wait_on_two_streams(own);
    pass_bad_arguments(own);
    copy_from_a_pad(own);
    use_subgroups(own);
}

static void results(void) {
    RUN_ON_DEVICE(do_everything, .size = 3);
}

/* ---- Failure ------------------------------------------------------------------------------- */

typedef enum wait_kind {
    WINDOW_BARRIER,
    WAIT_SIGNAL,
    PUT_SIGNAL,
    WAIT_UNTIL,
    WAIT_KINDS
} wait_kind;

static const char *const contexts[] = {"window_barrier on channel 4", "wait_signal on channel 4",
                                       "put_signal on channel 4", "wait_until"};

/* For the last rank, with a queue behind it that has to drain too. */
static void *capture_waits(const device_rank *own, symcoll_window *window, wait_kind kind,
                           int64_t timeout_ms) {
    const symcoll_opts *opts = SYMCOLL_OPTS(.stream = own->stream, .timeout_ms = timeout_ms);
    int last = own->size - 1;
    capture_begin(own->stream);
    for (int round = 0; round < ROUNDS; round++)
        CHECK_OK(kind == WINDOW_BARRIER ? symcoll_window_barrier(window, 4, opts)
                 : kind == WAIT_SIGNAL  ? symcoll_wait_signal(window, last, 4, opts)
                 : kind == PUT_SIGNAL   ? symcoll_put_signal(window, last, 4, opts)
                                        : symcoll_wait_until(window, 0, SYMCOLL_GT, 0, NULL, opts));
    return capture_end(own->stream);
}

typedef enum ending { IS_LATE, LEAVES, ABORTS, ENDINGS } ending;

static void fail_a_wait(const device_rank *job, wait_kind kind, ending how) {
    device_rank own = *job;
    test_note("%s, ending %d", contexts[kind], how);
    CHECK_OK(symcoll_group_split(job->group, 0, 0, NULL, &own.group));
    symcoll_window *window = device_window(own.group, 8);
    void *graph = capture_waits(&own, window, kind, how == IS_LATE ? TIMEOUT_MS : 0);
    meet(own.self);
    int64_t start = now_ms();
    if (own.rank == 0) {
        graph_launch(graph, own.stream);
        if (how == ABORTS)
            CHECK_FAILS(outcome(&own), SYMCOLL_ERR_ABORTED, "aborted the group");
        else if (how == LEAVES)
            CHECK_FAILS(outcome(&own), SYMCOLL_ERR_PEER_LOST, contexts[kind], "has left");
        else
            CHECK_FAILS(outcome(&own), SYMCOLL_ERR_TIMEOUT, contexts[kind], "after 100 ms",
                        "rank 2", kind == WINDOW_BARRIER ? "rank 1" : "");
        CHECK_LE(how == IS_LATE ? TIMEOUT_MS : 0, now_ms() - start + 1);
        CHECK(symcoll_put_signal(window, 0, 0, &own.opts) == symcoll_group_status(own.group));
    } else if (how == ABORTS) {
        CHECK_OK(symcoll_group_abort(own.group));
    } else if (how == LEAVES) {
        CHECK_OK(symcoll_group_destroy(own.group));
        own.group = NULL;
    }
    meet(own.self);
    graph_destroy(graph);
    CHECK_OK(symcoll_window_release(window));
    CHECK_OK(symcoll_group_destroy(own.group));
}

/* The time before a stream reaches its wait is not counted, and nor is that of earlier waits. */
static void stay_within_the_time(device_rank *own) {
    int64_t ample_ms = stretched(own->self, 400);
    symcoll_window *window = device_window(own->group, 8);
    const symcoll_opts *opts = SYMCOLL_OPTS(.stream = own->stream, .timeout_ms = ample_ms);
    meet(own->self);
    for (int round = 0; round < 6; round++) {
        if (own->rank == 0)
            sleep_ms(ample_ms / 5);
        EXPECT_IN_TIME(own->self, symcoll_window_barrier(window, 0, opts));
    }
    EXPECT_IN_TIME(own->self, outcome(own));
    meet(own->self);
    CHECK_OK(symcoll_window_release(window));
}

static void fail_every_wait(device_rank *own) {
    for (wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        for (ending how = 0; how < ENDINGS; how++)
            fail_a_wait(own, kind, how);
    stay_within_the_time(own);
    if (attempt_stands(own->self))
        pass_bad_arguments(own);
}

static void failures(void) {
    RUN_ON_DEVICE(fail_every_wait, .size = 3);
}

static void die_in_a_barrier(device_rank *own) {
    symcoll_window *window = device_window(own->group, 8);
    for (int round = 0; own->rank != 1 && round < 8; round++)
        CHECK_OK(symcoll_window_barrier(window, 0, &own->opts));
    meet(own->self);
    if (own->rank == 1) {
        mark_event(own->self);
        kill_self();
    }
    CHECK_FAILS(outcome(own), SYMCOLL_ERR_PEER_LOST, "window_barrier on channel 0", "rank 1 died");
    mark_reaction(own->self);
    CHECK_OK(symcoll_window_release(window));
    check_context_works(own->stream);
}

static void killed(void) {
    RUN_ON_DEVICE(die_in_a_barrier, .size = 3, .killed = 1 << 1, .reaction_ms = 100);
}

static void signal_and_leave(device_rank *own) {
    symcoll_window *window = device_window(own->group, 8);
    if (own->rank == 1) {
        CHECK_OK(symcoll_put_signal(window, 0, 0, &own->opts));
        CHECK_OK(symcoll_atomic_add(window, 0, 0, 1, NULL, &own->opts));
        CHECK_OK(outcome(own));
        leave_group(own->self);
    }
    meet(own->self);
    if (own->rank == 0) {
        CHECK_OK(symcoll_wait_signal(window, 1, 0, &own->opts));
        CHECK_OK(symcoll_wait_until(window, 0, SYMCOLL_EQ, 1, NULL, &own->opts));
        CHECK_OK(outcome(own));
        /* Destroying the group ends its waits too. */
        CHECK_OK(symcoll_wait_signal(window, 0, 0, &own->opts));
        leave_group(own->self);
    }
    CHECK_OK(symcoll_window_release(window));
}

static void departures(void) {
    RUN_ON_DEVICE(signal_and_leave, .size = 2);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(results, AS_EITHER),
        TEST_CASE(failures, AS_EITHER),
        TEST_CASE(killed, AS_PROCESSES),
        TEST_CASE(departures, AS_EITHER),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
