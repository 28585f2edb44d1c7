/* What SYMCOLL_TRACE adds to a call, and how long it takes to enter a dry run. A group of one rank
 * waits for nobody, so the difference is the trace's alone.
 *
 *     bench_trace_cost DIRECTORY
 */
#include "bench/measure.h"
#include "probe.h"

#include <stdio.h>
#include <stdlib.h>

/* The first number stays within the first lap, where each page of the file is new. */
enum { FRESH_CALLS = 40000, LAPPING_CALLS = 2000000, ROUNDS = 5, DRY_RANKS = 100000 };

typedef void (*action)(symcoll_group *group);

static void reduce(symcoll_group *group) {
    float value = 0;
    must(symcoll_all_reduce(group, &value, &value, 1, SYMCOLL_F32, SYMCOLL_SUM, NULL));
}

static void reduce_and_wait(symcoll_group *group) {
    float value = 0;
    symcoll_work *work;
    must(symcoll_all_reduce(group, &value, &value, 1, SYMCOLL_F32, SYMCOLL_SUM,
                            SYMCOLL_OPTS(.work = &work)));
    must(symcoll_wait(work));
}

static double time_each_ns(action act, int count, const char *directory) {
    symcoll_group *group;
    setenv("SYMCOLL_TRACE", directory, 1);
    must(symcoll_group_create(SYMCOLL_GROUP_OPTS(.size = 1), &group));
    act(group);
    double start = seconds_now();
    for (int call = 0; call < count; call++)
        act(group);
    double each = (seconds_now() - start) * 1e9 / count;
    must(symcoll_group_destroy(group));
    return each;
}

static void report(const char *name, action act, int count, const char *directory) {
    double off[ROUNDS], on[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        off[round] = time_each_ns(act, count, "");
        on[round] = time_each_ns(act, count, directory);
    }
    double plain = sort_for_median(off, ROUNDS), traced = sort_for_median(on, ROUNDS);
    printf("%-24s %8d %8.0f %8.0f %8.0f\n", name, count, plain, traced, traced - plain);
}

int main(int argc, char **argv) {
    if (argc != 2)
        fail("name a directory for the traces");
    printf("%-24s %8s %8s %8s %8s\n", "median ns", "calls", "off", "on", "added");
    report("all_reduce", reduce, FRESH_CALLS, argv[1]);
    report("all_reduce", reduce, LAPPING_CALLS, argv[1]);
    report("asynchronous, and wait", reduce_and_wait, FRESH_CALLS, argv[1]);
    report("asynchronous, and wait", reduce_and_wait, LAPPING_CALLS / 4, argv[1]);

    symcoll_group *group;
    double start = seconds_now();
    must(symcoll_dry_create(SYMCOLL_DRY_OPTS(.size = DRY_RANKS), &group));
    printf("entering a dry run of %d ranks: %.1f ms\n", DRY_RANKS, (seconds_now() - start) * 1e3);
    must(symcoll_group_destroy(group));
    return EXIT_SUCCESS;
}
