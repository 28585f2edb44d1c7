/* A host's speed drifts, so a point is not timed again and again in one go: each pass visits all
 * points, and at each the algorithms take turns within milliseconds of each other. */
#include "tune/survey.h"

#include "bench/measure.h"
#include "common.h"
#include "engines/host/engine.h"

#include <math.h>

enum { MOST_SIZES_OF_A_CALL = 128, HELD_OUT_EVERY = 3 };

static const bench_method method = {.rounds = 1, .round_seconds = 0.001};

static const collective_id benchmarks[SC_SEND + 1] = {
    [SC_BARRIER] = BARRIER, [SC_BROADCAST] = BROADCAST,           [SC_ALL_REDUCE] = ALL_REDUCE,
    [SC_REDUCE] = REDUCE,   [SC_ALL_GATHER] = ALL_GATHER,         [SC_GATHER] = GATHER,
    [SC_SCATTER] = SCATTER, [SC_REDUCE_SCATTER] = REDUCE_SCATTER, [SC_ALL_TO_ALL] = ALL_TO_ALL,
    [SC_SEND] = SENDRECV,
};

sc_facts facts_at(const survey_point *point, bool far) {
    return (sc_facts){point->kind,      point->ranks,       point->input_bytes,
                      point->symmetric, .may_inline = true, .far = far};
}

static size_t parts_of(const survey_point *point) {
    const sc_kind_info *kind = &sc_kinds[point->kind];
    return kind->scatters || kind->gathers ? (size_t)point->ranks : 1;
}

static void add_point(survey *all, survey_point point, size_t bytes) {
    size_t parts = parts_of(&point), part = sc_round_down(bytes / parts, sizeof(float));
    point.bytes = part * parts;
    point.input_bytes = sc_kinds[point.kind].scatters ? point.bytes : part;
    all->points[all->count++] = point;
}

/* The fit gets the powers of two. The sizes that are held out lie halfway between them, and at
 * other places for each call. */
static void add_sizes(survey *all, const survey_plan *plan, survey_point point) {
    if (point.kind == SC_BARRIER) {
        if (!plan->only_check)
            add_point(all, point, 0);
        return;
    }
    int rung = (int)point.kind + point.symmetric;
    for (size_t bytes = SMALLEST_SURVEYED_BYTES; bytes <= plan->largest_bytes; bytes *= 2, rung++) {
        if (bytes < 4 * sizeof(float) * parts_of(&point))
            continue;
        point.held_out = false;
        if (!plan->only_check)
            add_point(all, point, bytes);
        point.held_out = true;
        if (2 * bytes <= plan->largest_bytes && (plan->only_check || rung % HELD_OUT_EVERY == 0))
            add_point(all, point, bytes + bytes / 2);
    }
}

static void force(workload *work, int algorithm) {
    const symcoll_backend *backend = work->backend->context;
    sc_host_force(backend->group, (sc_algorithm)algorithm);
}

static int list_variants(const survey_point *point, bool only_check, bench_variant *variants) {
    int count = 0;
    sc_facts facts = facts_at(point, false);
    bool has_choice = point->kind != SC_BARRIER && point->kind != SC_SEND && !only_check;
    for (int algorithm = 0; has_choice && algorithm < SC_ALGORITHM_END; algorithm++)
        if (sc_algorithm_applies((sc_algorithm)algorithm, &facts))
            variants[count++] = (bench_variant){NULL, workload_call, force, algorithm};
    if (!has_choice)
        variants[count++] = (bench_variant){NULL, workload_call, force, UNFORCED};
    return count;
}

static sample take_sample(symcoll_backend *group, const survey_point *point, bool only_check,
                          int pass) {
    bench_variant listed[MOST_VARIANTS], variants[MOST_VARIANTS];
    int count = list_variants(point, only_check, listed);
    for (int turn = 0; turn < count; turn++) /* none is always the first */
        variants[turn] = listed[(turn + pass) % count];

    workload_spec spec = {benchmarks[point->kind], SYMCOLL_F32, SYMCOLL_SUM,
                          point->bytes / parts_of(point) / sizeof(float),
                          .in_place = point->kind == SC_BROADCAST};
    workload work;
    race_times times;
    group->backend.memory = point->symmetric ? &symmetric_memory : &ordinary_memory;
    workload_open(&work, &group->backend, &spec);
    race(&work, &method, variants, count, &times);
    workload_close(&work);
    if (times.wrong_calls)
        fail("%s of %zu bytes gave a wrong result", sc_kinds[point->kind].name, point->bytes);

    sample taken = {.far = sc_host_ranks_are_far(group->group)};
    int hops = point->kind == SC_SEND ? point->ranks : 1;
    for (int algorithm = 0; algorithm <= UNFORCED; algorithm++)
        taken.seconds[algorithm] = NAN;
    for (int turn = 0; turn < count; turn++)
        taken.seconds[variants[turn].setting] = times.seconds[turn][0] / hops;
    return taken;
}

static void survey_group(symcoll_backend *group, const survey_plan *plan, survey *all) {
    int first = all->count, ranks = group->backend.ranks;
    for (sc_kind kind = 0; kind <= SC_SEND; kind++)
        for (int symmetric = 0; symmetric < 2 && kind != SC_ALL_TO_ALL_DYNAMIC; symmetric++)
            add_sizes(all, plan, (survey_point){kind, ranks, symmetric});
    for (int pass = 0; pass < plan->passes; pass++) {
        if (group->backend.rank == 0)
            say("measuring %d ranks, pass %d of %d", ranks, pass + 1, plan->passes);
        for (survey_point *point = all->points + first; point < all->points + all->count; point++)
            point->samples[pass] = take_sample(group, point, plan->only_check, pass);
    }
}

/* The first 2, 4, 8, ... ranks, and last all of them. The others sleep meanwhile. */
survey take_survey(const symcoll_backend *world, const survey_plan *plan) {
    const int64_t day_ms = INT64_C(86400000);
    int size = world->backend.ranks, groups = 1;
    while (1 << groups < size)
        groups++;
    size_t most_points = (size_t)groups * SC_COUNT_OF(benchmarks) * 2 * MOST_SIZES_OF_A_CALL;
    survey all = {allocate_array(most_points, sizeof *all.points), .passes = plan->passes};
    for (int doublings = 1; doublings <= groups; doublings++) {
        symcoll_backend some = *world;
        int color = world->backend.rank < 1 << doublings ? 0 : SYMCOLL_NO_COLOR;
        must(symcoll_group_split(world->group, color, 0, NULL, &some.group));
        if (some.group) {
            some.backend.ranks = symcoll_size(some.group);
            some.backend.context = &some;
            survey_group(&some, plan, &all);
        }
        must(symcoll_barrier(world->group, SYMCOLL_OPTS(.timeout_ms = day_ms)));
        must(symcoll_group_destroy(some.group));
    }
    return all;
}
