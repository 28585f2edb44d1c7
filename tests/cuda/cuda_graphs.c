/* Captured calls: replayed often, among eager ones, and when things go wrong. */
#include "device_trial.h"

#include <stdlib.h>

enum { PROMPT_MS = 100 };

/* A driver may wait for its whole device as it builds a graph, so no thread launches before. */
static void *end_capture_together(test_rank *self, void *stream) {
    void *graph = capture_end(stream);
    stream_finish(stream);
    meet(self);
    return graph;
}

static void replay_every_call(test_rank *self) {
    enum { CALLS = 2 * COLLECTIVE_COUNT + 3, REPLAYS = 2 };
    static const collective by_copies[] = {ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL};
    void *stream = start_on_device(self);
    device_run *runs = calloc(CALLS, sizeof *runs);
    for (int call = 0; call < CALLS; call++) {
        bool copies = call >= 2 * COLLECTIVE_COUNT;
        device_trial_prepare(&runs[call], self->group,
                             &(trial){copies ? by_copies[call % 3] : (collective)call / 2,
                                      call % 2 ? 45001 : 333, .root = call % self->size,
                                      .memory = MIXED, .overlap = IN_PLACE_ON_SOME,
                                      .low_contention = copies, .seed = call});
    }
    meet(self);
    capture_begin(stream);
    for (int call = 0; call < CALLS; call++) {
        symcoll_work *work;
        runs[call].run.opts.work = call % 3 ? &work : NULL;
        CHECK_OK(device_trial_issue(&runs[call], stream));
        CHECK_OK(call % 3 ? symcoll_wait(work) : SYMCOLL_OK);
    }
    void *graph = end_capture_together(self, stream);
    for (int replay = 0; replay < REPLAYS; replay++) {
        graph_launch(graph, stream);
        stream_finish(stream);
        for (int call = 0; call < CALLS; call++) {
            device_trial_check(&runs[call]);
            device_trial_rewind(&runs[call]);
        }
        RUN_DEVICE_TRIAL(self->group, stream, ALL_REDUCE, 1 + 9000 * (size_t)replay,
                         .seed = replay);
        meet(self);
    }
    graph_destroy(graph);
    for (int call = 0; call < CALLS; call++)
        device_trial_release(&runs[call]);
    free(runs);
    stream_destroy(stream);
}

static void every_call(void) {
    RUN_IN_EACH_REGIME(replay_every_call, .size = 3);
}

static void stall(void *unused) {
    (void)unused;
    sleep_us(300);
}

/* Each graph has kept the algorithm and the worker of its capture, and any may follow any other. */
static void replay_in_any_order(test_rank *self) {
    enum { GRAPHS = 10 };
    void *stream = start_on_device(self), *graphs[GRAPHS];
    device_run *runs = calloc(GRAPHS, sizeof *runs);
    random_stream common = {test_seed()}, own = {hash_pair(test_seed(), self->rank)};
    for (int index = 0; index < GRAPHS; index++) {
        trial plan = {(collective)random_below(&common, COLLECTIVE_COUNT), index % 3 ? 333 : 45001,
                      .root = index % self->size, .memory = index % 4 % (MIXED + 1), .seed = index};
        plan.low_contention = plan.call == ALL_GATHER || plan.call == ALL_TO_ALL;
        device_trial_prepare(&runs[index], self->group, &plan);
        capture_begin(stream);
        CHECK_OK(device_trial_issue(&runs[index], stream));
        graphs[index] = end_capture_together(self, stream);
    }
    for (int turn = 0; turn < 10 * GRAPHS; turn++) {
        int index = turn < GRAPHS ? turn : random_below(&common, GRAPHS);
        if (random_below(&own, 8) == 0)
            stream_call(stream, stall, NULL);
        if (random_below(&common, 4) == 0)
            CHECK_OK(device_trial_issue(&runs[index], stream));
        else
            graph_launch(graphs[index], stream);
    }
    stream_finish(stream);
    CHECK_OK(symcoll_group_status(self->group));
    meet(self);
    for (int index = 0; index < GRAPHS; index++) {
        device_trial_check(&runs[index]);
        graph_destroy(graphs[index]);
        device_trial_release(&runs[index]);
    }
    free(runs);
    stream_destroy(stream);
}

static void any_order(void) {
    for (int size = 2; size <= 4; size += 2)
        RUN_RANKS(replay_in_any_order, .size = size);
}

/* A symmetric word that each call multiplies by the number of ranks. */
typedef struct tripler {
    test_rank *self;
    void *stream;
    uint32_t *word;
} tripler;

static tripler start_tripler(test_rank *self) {
    tripler made = {self, start_on_device(self)};
    CHECK_OK(symcoll_alloc(0, 4 * MIB, (void **)&made.word));
    device_copy(made.word, &(uint32_t){1}, sizeof *made.word);
    return made;
}

static symcoll_status triple(const tripler *state, int64_t timeout_ms) {
    return symcoll_all_reduce(state->self->group, state->word, state->word, 1, SYMCOLL_U32,
                              SYMCOLL_SUM,
                              SYMCOLL_OPTS(.stream = state->stream, .timeout_ms = timeout_ms));
}

static void *capture_triples(const tripler *state, int calls, int64_t timeout_ms) {
    meet(state->self);
    capture_begin(state->stream);
    for (int call = 0; call < calls; call++)
        EXPECT_IN_TIME(state->self, triple(state, timeout_ms));
    return end_capture_together(state->self, state->stream);
}

static void check_triples(const tripler *state, int calls) {
    uint32_t found, expected = 1;
    stream_finish(state->stream);
    device_copy(&found, state->word, sizeof found);
    while (calls-- > 0)
        expected *= 3;
    CHECK_EQ(found, expected);
}

static void end_tripler(tripler *state, void *graph) {
    graph_destroy(graph);
    stream_finish(state->stream);
    meet(state->self);
    check_context_works(state->stream);
    CHECK_OK(symcoll_free(state->word));
    stream_destroy(state->stream);
}

/* More allocations pass through the group than it keeps mapped, and the graph's must outlast them.
 */
static void replay_among_eager_calls(test_rank *self) {
    enum { REPLAYS = 100, ALLOCATIONS = 70 };
    tripler state = start_tripler(self);
    void *graph = capture_triples(&state, 1, 0), *others[ALLOCATIONS];
    for (int index = 0; index < ALLOCATIONS; index++) {
        CHECK_OK(symcoll_alloc(0, 4 * MIB, &others[index]));
        CHECK_OK(symcoll_broadcast(self->group, others[index], 20 * KIB, SYMCOLL_U8, 1,
                                   SYMCOLL_OPTS(.stream = state.stream)));
    }
    stream_finish(state.stream);
    sleep_ms(SETTLE_MS);
    meet(self);
    for (int replay = 0; replay < REPLAYS; replay++) {
        graph_launch(graph, state.stream);
        if (replay % 4 == 0)
            CHECK_OK(triple(&state, 0));
    }
    check_triples(&state, REPLAYS + REPLAYS / 4);
    CHECK_OK(symcoll_group_status(self->group));
    for (int index = 0; index < ALLOCATIONS; index++)
        CHECK_OK(symcoll_free(others[index]));
    end_tripler(&state, graph);
}

static void many_replays(void) {
    RUN_IN_EACH_REGIME(replay_among_eager_calls, .size = 3);
    RUN_ROTATING(replay_among_eager_calls, .size = 3);
}

static void check_failed(tripler *state, symcoll_status status, const char *phrase) {
    stream_finish(state->stream);
    CHECK_FAILS(symcoll_group_status(state->self->group), status, phrase);
    check_triples(state, 0);
}

/* Tags that are 13 calls apart look alike to a stream. Rotating, the graphs differ in worker too.
 */
static void replay_another_graph(test_rank *self) {
    tripler state = start_tripler(self);
    void *graphs[] = {capture_triples(&state, *(const int *)self->argument, 0),
                      capture_triples(&state, 1, 0)};
    graph_launch(graphs[self->rank == 1], state.stream);
    check_failed(&state, SYMCOLL_ERR_MISMATCH, "did not replay the same graphs");
    graph_destroy(graphs[0]);
    end_tripler(&state, graphs[1]);
}

static void capture_alone(test_rank *self) {
    tripler state = start_tripler(self);
    if (self->rank == 1)
        capture_begin(state.stream);
    CHECK_FAILS(triple(&state, 0), SYMCOLL_ERR_MISMATCH, "rank 1 is capturing");
    if (self->rank == 0)
        capture_begin(state.stream);
    end_tripler(&state, capture_end(state.stream));
}

static void disagreement(void) {
    static const int calls[] = {1, 13};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        RUN_IN_EACH_REGIME(replay_another_graph, .size = 3, .argument = &calls[i]);
        RUN_ROTATING(replay_another_graph, .size = 3, .argument = &calls[i]);
    }
    RUN_RANKS(capture_alone, .size = 2);
}

static void leave_out_a_replay(test_rank *self) {
    tripler state = start_tripler(self);
    int64_t timeout_ms = stretched(self, 150);
    void *graph = capture_triples(&state, 5, timeout_ms);
    if (attempt_stands(self) && self->rank != *(const int *)self->argument) {
        for (int replay = 0; replay < 3; replay++)
            graph_launch(graph, state.stream);
        check_failed(&state, SYMCOLL_ERR_TIMEOUT,
                     TEXT("all_reduce #2: timed out after %d ms", (int)timeout_ms));
        EXPECT_MESSAGE(self, TEXT("waiting for rank %d", *(const int *)self->argument));
    }
    end_tripler(&state, graph);
}

static void late(void) {
    for (int victim = 0; victim < 2; victim++)
        RUN_IN_EACH_REGIME(leave_out_a_replay, .size = 3, .argument = &victim);
}

static void die_before_a_replay(test_rank *self) {
    tripler state = start_tripler(self);
    void *graph = capture_triples(&state, 5, 0);
    if (self->rank == 1) {
        mark_event(self);
        kill_self();
    }
    graph_launch(graph, state.stream);
    while (symcoll_group_status(self->group) == SYMCOLL_OK)
        sleep_ms(1);
    mark_reaction(self);
    check_failed(&state, SYMCOLL_ERR_PEER_LOST, "rank 1 died");
    graph_destroy(graph);
    check_context_works(state.stream);
}

static void killed(void) {
    RUN_IN_EACH_REGIME(die_before_a_replay, .size = 3, .killed = 2, .reaction_ms = PROMPT_MS);
}

static void replay_after_destroying(test_rank *self) {
    tripler state = start_tripler(self);
    void *graph = capture_triples(&state, 2, 0);
    leave_group(self);
    sleep_ms(SETTLE_MS);
    if (self->rank == 1) {
        graph_launch(graph, state.stream);
        check_triples(&state, 0);
    }
    end_tripler(&state, graph);
}

static void outlives_its_group(void) {
    RUN_RANKS(replay_after_destroying, .size = 3);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(every_call, AS_EITHER),   TEST_CASE(many_replays, AS_EITHER),
        TEST_CASE(disagreement, AS_EITHER), TEST_CASE(late, AS_EITHER),
        TEST_CASE(killed, AS_PROCESSES),    TEST_CASE(outlives_its_group, AS_EITHER),
        TEST_CASE(any_order, AS_PROCESSES),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
