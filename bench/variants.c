/* variants CONTEST OPTIONS: ways to make one all_reduce, raced against each other. */
#include "race.h"

#include <string.h>

static race_course course;

static void run(const bench_variant *variants, int count) {
    race(&course.work, &course.plan.method, variants, count, &course.times);
    print_times(&course, variants, count);
}

static void blocking(workload *work) {
    all_reduce_on(course.world.group, work, NULL);
}

/* ---- What a handle costs ------------------------------------------------------------------- */

static symcoll_group *group_without_work;

static void blocking_without_work(workload *work) {
    all_reduce_on(group_without_work, work, NULL);
}

static void waited_for_at_once(workload *work) {
    symcoll_work *handle;
    all_reduce_on(course.world.group, work, SYMCOLL_OPTS(.work = &handle));
    must(symcoll_wait(handle));
}

static void handles(void) {
    static const bench_variant variants[] = {
        {"blocking", blocking},
        {"blocking, group without work", blocking_without_work},
        {"waited for at once", waited_for_at_once},
    };
    must(symcoll_group_split(course.world.group, 0, 0, NULL, &group_without_work));
    run(variants, COUNT_OF(variants));
    must(symcoll_group_destroy(group_without_work));
}

/* ---- What coalescing saves ----------------------------------------------------------------- */

enum { ITEMS = 256 };
static symcoll_item items[ITEMS];

static void a_call_for_each(workload *work) {
    for (const symcoll_item *item = items; item < items + ITEMS; item++)
        must(symcoll_all_reduce(course.world.group, item->in, item->out, item->count, item->type,
                                work->call.op, NULL));
}

static void one_call_for_all(workload *work) {
    must(symcoll_all_reduce_coalesced(course.world.group, items, ITEMS, work->call.op, NULL));
}

static void coalesced(void) {
    static const bench_variant variants[] = {
        {"a call for each", a_call_for_each},
        {"coalesced", one_call_for_all},
    };
    const workload *work = &course.work;
    if (work->call.count % ITEMS)
        fail("the size does not divide into %d items", ITEMS);
    for (size_t i = 0; i < ITEMS; i++) {
        /* Out of order, as separate allocations would be: neighbours could be merged into one. */
        size_t offset = i * 101 % ITEMS * (work->part_bytes / ITEMS);
        items[i] = (symcoll_item){work->in + offset, work->out + offset, work->call.count / ITEMS,
                                  work->call.type};
    }
    run(variants, COUNT_OF(variants));
}

/* ---- What the functional form costs -------------------------------------------------------- */

static symcoll_tensor *input, *result;

static void plain(workload *work) {
    work->out = work->call.out;
    blocking(work);
}

static void into_new_tensor(workload *work) {
    must(symcoll_tensor_release(result));
    must(symcoll_tensor_all_reduce(course.world.group, input, work->call.op, NULL, &result));
    must(symcoll_tensor_wait(result));
    work->out = symcoll_tensor_describe(result)->data;
}

static void functional(void) {
    static const bench_variant variants[] = {{"plain", plain}, {"functional", into_new_tensor}};
    const workload *work = &course.work;
    must(symcoll_tensor_wrap(work->in, SYMCOLL_HOST, work->call.type,
                             SYMCOLL_SHAPE(work->call.count), NULL, &input));
    run(variants, COUNT_OF(variants));
    must(symcoll_tensor_release(result));
    must(symcoll_tensor_release(input));
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } contests[] = {{"handles", handles}, {"coalesced", coalesced}, {"functional", functional}};
    for (size_t i = 0; argc > 1 && i < COUNT_OF(contests); i++) {
        if (strcmp(argv[1], contests[i].name) == 0) {
            open_course(&course, argv + 2);
            contests[i].run();
            close_course(&course);
            return 0;
        }
    }
    fail("the first argument is handles, coalesced or functional");
}
