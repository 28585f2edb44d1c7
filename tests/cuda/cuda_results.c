/* Every collective gives the reference's bits on device memory, in the order of its stream. */
#include "device_trial.h"

#include <stdlib.h>

static void every_call(test_rank *self) {
    void *stream = start_on_device(self);
    static const size_t counts[] = {0, 1, 4099, 35001};
    static const symcoll_type types[] = {SYMCOLL_F32, SYMCOLL_U8, SYMCOLL_BF16, SYMCOLL_COMPLEX128};
    uint64_t seed = 0;
    for (collective call = 0; call < COLLECTIVE_COUNT; call++) {
        for (size_t i = 0; i < COUNT_OF(counts) * (MIXED + 1); i++) {
            uint64_t random = hash_pair(++seed, 0);
            RUN_DEVICE_TRIAL(self->group, stream, .call = call, .count = counts[i / (MIXED + 1)],
                             .memory = i % (MIXED + 1), .type = types[random % COUNT_OF(types)],
                             .root = (int)((random >> 8) % (uint64_t)self->size),
                             .overlap = (random >> 16) % 3, .skewed = random >> 63, .seed = seed);
        }
    }
    stream_destroy(stream);
}

static void shapes(void) {
    static const int sizes[] = {1, 2, 3, 5};
    /* each_algorithm has more threads. */
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (!test_ranks_are_threads() || sizes[i] == 2)
            RUN_RANKS(every_call, .size = sizes[i]);
}

static void each_algorithm(void) {
    static const char *const names[] = {"flag_with_data", "one_shot", "two_shot", "one_for_all"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CHECK_EQ(setenv("SYMCOLL_CUDA_ALGORITHM", names[i], 1), 0);
        RUN_RANKS(run_some_calls, .size = 3 + i % 2);
    }
}

static void each_rank_as_worker(void) {
    RUN_ROTATING(run_some_calls, .size = 3);
}

static void copy_and_learn(test_rank *self) {
    void *stream = start_on_device(self);
    static const collective calls[] = {ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL, ALL_TO_ALL_V};
    static const size_t counts[] = {0, 1, 4099, 35001};
    for (uint64_t i = 0; i < COUNT_OF(calls) * COUNT_OF(counts) * (MIXED + 1); i++)
        RUN_DEVICE_TRIAL(self->group, stream, .call = calls[i % 4], .count = counts[i / 4 % 4],
                         .memory = i / 16, .low_contention = i % 4 < 3, .dynamic = i % 4 == 3,
                         .op = i % 3 ? SYMCOLL_SUM : SYMCOLL_PREMUL_SUM, .overlap = i % 3,
                         .skewed = i % 5 < 2, .seed = i);
    stream_destroy(stream);
}

static void low_contention_and_dynamic(void) {
    RUN_RANKS(copy_and_learn, .size = 1);
    RUN_RANKS(copy_and_learn, .size = 3);
    if (test_ranks_are_threads())
        return;
    /* Processes that share a GPU would not make copies of their own accord. */
    CHECK_EQ(setenv("SYMCOLL_CUDA_ALGORITHM", "pull", 1), 0);
    RUN_RANKS(copy_and_learn, .size = 2);
}

/* These have more tasks, or more pointers, than one kernel takes. */
static void calls_of_several_kernels(test_rank *self) {
    void *stream = start_on_device(self);
    static const collective calls[] = {ALL_TO_ALL, ALL_TO_ALL_V, ALL_GATHER, REDUCE_SCATTER};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        RUN_DEVICE_TRIAL(self->group, stream, .call = calls[i], .count = 3001, .memory = MIXED,
                         .seed = i);
    stream_destroy(stream);
}

static void many_ranks(void) {
    RUN_RANKS(calls_of_several_kernels, .size = 12);
}

static void every_pair(test_rank *self) {
    void *stream = start_on_device(self);
    uint64_t seed = (uint64_t)self->size << 32;
    for (int type = FIRST_TYPE; type <= LAST_TYPE; type++)
        for (int op = FIRST_OP; op <= LAST_OP; op++)
            for (int variant = 0; variant < 4 && op_has_meaning(type, op); variant++)
                RUN_DEVICE_TRIAL(self->group, stream, .call = ALL_REDUCE, .count = 1031,
                                 .type = type, .op = op, .memory = SYMMETRIC, .skewed = variant % 2,
                                 .seed = ++seed);
    stream_destroy(stream);
}

static void arithmetic(void) {
    for (int size = test_ranks_are_threads() ? 3 : 1; size <= 3; size++)
        RUN_RANKS(every_pair, .size = size);
}

/* On a real device too, these need more than the largest staging area. */
static void staged_in_rounds(test_rank *self) {
    void *stream = start_on_device(self);
    size_t count = device_staging_bytes() / sizeof(double);
    RUN_DEVICE_TRIAL(self->group, stream, .call = ALL_REDUCE, .count = count + 3,
                     .type = SYMCOLL_U64, .overlap = IN_PLACE);
    RUN_DEVICE_TRIAL(self->group, stream, .call = ALL_TO_ALL_V, .count = count / 3,
                     .type = SYMCOLL_U64, .full_parts = true, .seed = 3);
    stream_destroy(stream);
}

static void long_messages(void) {
    RUN_RANKS(staged_in_rounds, .size = 2);
}

enum { GO, STREAMS = 3 };

/* Each call doubles the last one's result, so any two out of order, or at once, would show. */
static void chain_across_streams(test_rank *self) {
    enum { COUNT = 5000, CALLS = 30 };
    void *streams[STREAMS] = {start_on_device(self), stream_create(), stream_create()};
    uint32_t values[COUNT];
    void *source = device_alloc(sizeof values), *symmetric[2];
    void *ordinary = device_alloc(sizeof values);
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = i;
    device_copy(source, values, sizeof values);
    CHECK_OK(symcoll_alloc(0, sizeof values, &symmetric[0]));
    CHECK_OK(symcoll_alloc(0, sizeof values, &symmetric[1]));
    void *buffers[] = {symmetric[0], ordinary, symmetric[1]};

    stall_until(streams[0], self, GO);
    stream_copy(streams[0], buffers[0], source, sizeof values);
    uint32_t factor = 1;
    void *last = NULL;
    for (int call = 0; call < CALLS; call++) {
        last = streams[call * (self->rank + 1) / 2 % STREAMS];
        CHECK_OK(symcoll_all_reduce(self->group, buffers[call % 3], buffers[(call + 1) % 3], COUNT,
                                    SYMCOLL_U32, SYMCOLL_SUM, SYMCOLL_OPTS(.stream = last)));
        factor *= (uint32_t)self->size;
        if (call % 4 == 0)
            check_group_works(self->group); /* host calls do not wait for the streams */
    }
    meet(self);
    raise_flag(self, GO);
    stream_finish(last);
    CHECK_OK(symcoll_group_status(self->group));
    device_copy(values, buffers[CALLS % 3], sizeof values);
    for (uint32_t i = 0; i < COUNT; i++)
        CHECK_EQ(values[i], i * factor);

    device_free(source);
    device_free(ordinary);
    CHECK_OK(symcoll_free(symmetric[0]));
    CHECK_OK(symcoll_free(symmetric[1]));
    for (int index = 0; index < STREAMS; index++)
        stream_destroy(streams[index]);
}

static void order(void) {
    RUN_RANKS(chain_across_streams, .size = 3);
}

static void call_without_stream(test_rank *self) {
    device_open();
    device_run run;
    device_trial_prepare(&run, self->group,
                         &(trial){.call = ALL_GATHER, .count = 77, .memory = SYMMETRIC});
    CHECK_OK(device_trial_issue(&run, NULL));
    stream_finish(NULL);
    device_trial_verify(&run);
    check_group_works(self->group);
}

static void default_stream(void) {
    RUN_RANKS(call_without_stream, .size = 2);
}

/* Two groups with different workers, and all of their calls in flight together. */
static void alternate_groups(test_rank *self) {
    enum { CALLS = 12 };
    void *stream = start_on_device(self);
    symcoll_group *groups[2] = {self->group};
    CHECK_OK(symcoll_group_split(self->group, 0, -self->rank, NULL, &groups[1]));
    device_run *runs = calloc(CALLS, sizeof *runs);
    CHECK(runs);
    for (int call = 0; call < CALLS; call++)
        device_trial_prepare(
            &runs[call], groups[call % 2],
            &(trial){.call = ALL_REDUCE + call, .count = 999, .memory = MIXED, .seed = call});
    for (int call = 0; call < CALLS; call++)
        CHECK_OK(device_trial_issue(&runs[call], stream));
    stream_finish(stream);
    for (int call = 0; call < CALLS; call++)
        device_trial_verify(&runs[call]);
    free(runs);
    CHECK_OK(symcoll_group_destroy(groups[1]));
    stream_destroy(stream);
}

static void two_groups(void) {
    RUN_RANKS(alternate_groups, .size = 3);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(shapes, AS_EITHER),
        TEST_CASE(each_algorithm, AS_THREADS),
        TEST_CASE(each_rank_as_worker, AS_PROCESSES),
        TEST_CASE(low_contention_and_dynamic, AS_EITHER),
        TEST_CASE(many_ranks, AS_EITHER),
        TEST_CASE(arithmetic, AS_EITHER),
        TEST_CASE(long_messages, AS_EITHER),
        TEST_CASE(order, AS_PROCESSES),
        TEST_CASE(default_stream, AS_EITHER),
        TEST_CASE(two_groups, AS_EITHER),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
