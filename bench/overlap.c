/* How much of an asynchronous all_reduce hides behind a sleep of twice its length. Each round takes
 * that length from its own blocking call, as the host's speed changes. */
#include "race.h"

#include <errno.h>
#include <time.h>

enum { BLOCKING, ASLEEP, OVERLAPPED, VARIANT_COUNT };

static race_course course;
static double sleep_seconds;

static void blocking(workload *work) {
    all_reduce_on(course.world.group, work, NULL);
}

static void asleep(workload *work) {
    (void)work;
    time_t whole = (time_t)sleep_seconds;
    struct timespec left = {whole, (long)((sleep_seconds - (double)whole) * 1e9)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

static void overlapped(workload *work) {
    symcoll_work *handle;
    all_reduce_on(course.world.group, work, SYMCOLL_OPTS(.work = &handle));
    asleep(work);
    must(symcoll_wait(handle));
}

static const bench_variant variants[VARIANT_COUNT] = {
    [BLOCKING] = {"blocking", blocking},
    [ASLEEP] = {"a sleep twice as long", asleep},
    [OVERLAPPED] = {"started before that sleep", overlapped},
};

/* Only the call is timed: no sleep could hide the rewriting and reading around it. */
static double time_once(int variant) {
    symcoll_group *world = course.world.group;
    workload_write(&course.work);
    must(symcoll_barrier(world, NULL));
    double start = seconds_now();
    variants[variant].call(&course.work);
    double seconds = largest(world, seconds_now() - start);
    course.times.wrong_calls += !workload_read(&course.work) && variant != ASLEEP;
    return seconds;
}

int main(int argc, char **argv) {
    (void)argc;
    open_course(&course, argv + 1);
    time_once(OVERLAPPED); /* maps the peers' memory, and starts the library's thread */
    for (int round = 0; round < course.plan.method.rounds; round++) {
        for (int variant = 0; variant < VARIANT_COUNT; variant++) {
            course.times.seconds[variant][round] = time_once(variant);
            sleep_seconds = 2 * course.times.seconds[BLOCKING][round];
        }
    }
    print_times(&course, variants, VARIANT_COUNT);
    close_course(&course);
    return 0;
}
