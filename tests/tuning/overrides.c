/* A profile's rules at work in a group. */
#include "engines/host/engine.h"
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char rules[] = "symcoll profile 1\n"
                            "rule all_reduce 3 ordinary  any  1000  2000 staged\n"
                            "rule all_reduce 3 symmetric any     1   999 two_shot\n"
                            "rule all_reduce 3 symmetric far  8000 90000 staged\n"
                            "rule all_reduce 3 symmetric near 8000 90000 one_shot\n"
                            "rule all_reduce 3 any       any  1000  7999 staged_two_shot\n"
                            "rule reduce     3 any       any     1 20000 inline\n"
                            "rule all_gather 2 any       any     1 20000 staged\n"
                            "end\n";

static test_text name_profile(const char *name, const char *text) {
    test_text path = test_format("%s/%s", test_directory(), name);
    FILE *file = fopen(path.data, "we");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    CHECK_EQ(setenv("SYMCOLL_PROFILE", path.data, 1), 0);
    return path;
}

static void check_path(symcoll_group *group, trial plan, sc_algorithm wanted) {
    plan.type = SYMCOLL_U8;
    CHECK_OK(try_trial(group, &plan));
    if (sc_host_last_algorithm(group) != wanted)
        FAIL("%zu bytes took %s", plan.count, sc_algorithm_names[sc_host_last_algorithm(group)]);
}

static void follow_rules(test_rank *self) {
    symcoll_group *world = self->group, *pair;
    check_path(world, (trial){ALL_REDUCE, 1000}, SC_STAGED);
    check_path(world, (trial){ALL_REDUCE, 2000, .memory = MIXED}, SC_STAGED);
    check_path(world, (trial){ALL_REDUCE, 2001}, SC_STAGED_TWO_SHOT);
    check_path(world, (trial){ALL_REDUCE, 1, .memory = SYMMETRIC}, SC_TWO_SHOT);
    check_path(world, (trial){ALL_REDUCE, 8000, .memory = SYMMETRIC}, SC_ONE_SHOT);
    check_path(world, (trial){REDUCE, 20000}, SC_INLINE);
    /* The table has the rest: where a rule's algorithm does not apply, and where no rule does. */
    check_path(world, (trial){ALL_REDUCE, 8000, .memory = SYMMETRIC, .overlap = IN_PLACE},
               SC_TWO_SHOT);
    check_path(world, (trial){REDUCE, 20001}, SC_STAGED_TWO_SHOT);
    check_path(world, (trial){ALL_GATHER, 1000}, SC_INLINE);

    /* A subgroup has the rules for its own size, without the file. */
    if (self->rank == 0)
        CHECK_EQ(unlink(self->argument), 0);
    CHECK_OK(symcoll_group_split(world, self->rank < 2 ? 0 : SYMCOLL_NO_COLOR, 0, NULL, &pair));
    if (pair) {
        check_path(pair, (trial){ALL_GATHER, 8}, SC_STAGED);
        check_path(pair, (trial){ALL_REDUCE, 1000}, SC_INLINE);
    }
    CHECK_OK(symcoll_group_destroy(pair));
}

static void rules_come_before_the_table(void) {
    CHECK(unsetenv("SYMCOLL_ALGORITHM") == 0 && setenv("SYMCOLL_DISTANCE", "near", 1) == 0);
    test_text path = name_profile("rules", rules);
    RUN_RANKS(follow_rules, .size = 3, .argument = path.data);
}

static void create_with_own_profile(test_rank *self) {
    name_profile(TEXT("first-%d", self->rank), self->rank
                                                   ? "\xef\xbb\xbfsymcoll profile 1\r\n\r\nend\r\n"
                                                   : "symcoll profile 1\nend");
    CHECK_OK(symcoll_group_create(&self->opts, &self->group));
    leave_group(self);

    name_profile(TEXT("second-%d", self->rank), self->rank ? rules : "symcoll profile 1\nend");
    self->opts.name = "second";
    CHECK_FAILS(symcoll_group_create(&self->opts, &self->group), SYMCOLL_ERR_MISMATCH, "rank 1 has",
                "SYMCOLL_PROFILE with digest", "rank 0 has");
    if (self->rank == 0)
        CHECK_EQ(unsetenv("SYMCOLL_PROFILE"), 0);
    self->opts.name = "third";
    CHECK_FAILS(symcoll_group_create(&self->opts, &self->group), SYMCOLL_ERR_MISMATCH,
                "SYMCOLL_PROFILE with digest");

    name_profile(TEXT("damaged-%d", self->rank), "symcoll profile 1\nrule all\n");
    CHECK_FAILS(symcoll_group_create(&self->opts, &self->group), SYMCOLL_ERR_ARGUMENT,
                "SYMCOLL_PROFILE", "damaged-", "line 2");
}

static void ranks_must_have_the_same_profile(void) {
    RUN_RANKS(create_with_own_profile, .size = 2, .no_group = true);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(rules_come_before_the_table, AS_EITHER),
        TEST_CASE(ranks_must_have_the_same_profile, AS_PROCESSES),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
