/* For probes that compare ways to make one all_reduce. They take the options of `symcoll bench`,
 * with one size, and print the microseconds of each way in each round. */
#pragma once

#include "bench/plan.h"
#include "bench/symcoll_backend.h"
#include "probe.h"

#include <stdio.h>

typedef struct race_course {
    bench_plan plan;
    symcoll_backend world;
    workload work;
    race_times times;
} race_course;

static inline void open_course(race_course *self, char **options) {
    parse_plan(options, &self->plan);
    if (self->plan.size_count != 1 || self->plan.sizes[0] < sizeof(float))
        fail("give one size, of an f32 or more");
    open_symcoll_backend(&self->world, self->plan.memory);
    const workload_spec spec = {ALL_REDUCE, SYMCOLL_F32, SYMCOLL_SUM,
                                .count = self->plan.sizes[0] / sizeof(float)};
    workload_open(&self->work, &self->world.backend, &spec);
}

static inline void print_times(const race_course *self, const bench_variant *variants, int count) {
    if (self->times.wrong_calls)
        fail("%ld calls gave a wrong result", self->times.wrong_calls);
    if (self->world.backend.rank != 0)
        return;
    for (int i = 0; i < count; i++) {
        printf("%s\"%s\": [", i ? ",\n " : "{", variants[i].name);
        for (int round = 0; round < self->plan.method.rounds; round++)
            printf("%s%.3f", round ? ", " : "", self->times.seconds[i][round] * 1e6);
        printf("]");
    }
    printf("}\n");
}

static inline void close_course(race_course *self) {
    workload_close(&self->work);
    close_symcoll_backend(&self->world);
}

static inline void all_reduce_on(symcoll_group *group, const workload *work,
                                 const symcoll_opts *opts) {
    const bench_call *c = &work->call;
    must(symcoll_all_reduce(group, c->in, c->out, c->count, c->type, c->op, opts));
}
