/* Every rule of the selection table and every algorithm is reached, and gives right results.
 * Sizes and group sizes come from the table, so retuning it needs no change here. */
#include "support/harness.h"

#include "engines/host/host.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool ranks_are_far;

/* Left to itself the library would measure it, and the choice could change from call to call. */
static void fix_distance(bool far) {
    ranks_are_far = far;
    CHECK_EQ(setenv("SYMCOLL_DISTANCE", far ? "far" : "near", 1), 0);
}

static sc_kind kind_of(collective call) {
    const char *name = traits_of(call)->name;
    for (int kind = 0; kind < SC_KIND_END; kind++) {
        const char *known = sc_kind_name(kind, traits_of(call)->uneven);
        if (known && strcmp(known, name) == 0)
            return kind;
    }
    FAIL("the library has no %s", name);
}

static size_t parts_in_input(collective call, int size) {
    return traits_of(call)->scatters ? (size_t)size : 1;
}

/* For a plan whose parts are full, and whose ranks all use one kind of buffer. */
static sc_facts facts_of(const trial *plan, int size) {
    const collective_traits *call = traits_of(plan->call);
    return (sc_facts){.kind = kind_of(plan->call),
                      .ranks = size,
                      .bytes = plan->count * element_bytes(plan->type) *
                               parts_in_input(plan->call, size),
                      .symmetric = plan->memory == SYMMETRIC,
                      .in_place = plan->call == BROADCAST ||
                                  (plan->overlap == IN_PLACE && !(call->scatters && call->gathers)),
                      .may_inline = true,
                      .far = ranks_are_far};
}

static void check_used(test_rank *self, sc_algorithm wanted) {
    sc_algorithm used = sc_host_last_algorithm(self->group);
    if (used != wanted)
        FAIL("%s ran, not %s", sc_algorithm_names[used], sc_algorithm_names[wanted]);
}

/* ---- The table ----------------------------------------------------------------------------- */

/* Runs the plan on each kind of buffer, apart and in place, and notes the rules that it meets. */
static void run_by_table(test_rank *self, trial plan) {
    atomic_bool *reached = *(atomic_bool *const *)self->argument;
    for (plan.memory = ORDINARY; plan.memory <= SYMMETRIC; plan.memory++) {
        for (plan.overlap = SEPARATE; plan.overlap <= IN_PLACE; plan.overlap++, plan.seed++) {
            CHECK_OK(try_trial(self->group, &plan));
            sc_facts facts = facts_of(&plan, self->size);
            const sc_rule *rule = sc_rule_for(&facts);
            CHECK(rule->kinds >> facts.kind & 1);
            CHECK(facts.ranks <= rule->most_ranks && facts.bytes <= rule->most_bytes);
            CHECK(facts.symmetric || rule->buffers == SC_ANY_BUFFERS);
            CHECK(rule->reach != (facts.far ? SC_NEAR : SC_FAR));
            check_used(self, rule->algorithm);
            reached[rule - sc_rules] = true;
        }
    }
}

/* A gather's outputs grow with the square of the group. Large thresholds get small groups. */
static bool too_costly(const sc_rule *rule, int size) {
    return size > 3 && rule->most_bytes > MIB && rule->most_ranks == SYMCOLL_MAX_RANKS;
}

static void straddle_size_thresholds(test_rank *self) {
    for (collective call = BROADCAST; call < COLLECTIVE_COUNT; call++) {
        trial plan = {.call = call, .count = 1, .type = SYMCOLL_U8, .root = 1, .full_parts = true};
        run_by_table(self, plan);
        for (const sc_rule *rule = sc_rules; rule < sc_rules + sc_rule_count; rule++) {
            if (!(rule->kinds >> kind_of(call) & 1) || rule->most_bytes == SIZE_MAX ||
                self->size > rule->most_ranks + 1 || too_costly(rule, self->size) ||
                rule->reach == (ranks_are_far ? SC_NEAR : SC_FAR))
                continue;
            size_t most = rule->most_bytes / parts_in_input(call, self->size);
            for (plan.count = most ? most : 1; plan.count <= most + 1; plan.count++)
                run_by_table(self, plan);
        }
    }
}

static void every_rule_on_both_sides_of_its_thresholds(void) {
    CHECK_EQ(unsetenv("SYMCOLL_ALGORITHM"), 0);
    bool sizes[SYMCOLL_MAX_RANKS + 1] = {[2] = true};
    for (const sc_rule *rule = sc_rules; rule < sc_rules + sc_rule_count; rule++)
        if (rule->most_ranks < SYMCOLL_MAX_RANKS)
            sizes[rule->most_ranks] = sizes[rule->most_ranks + 1] = true;

    atomic_bool *reached = share_memory(sc_rule_count * sizeof *reached);
    for (int size = 2; size <= SYMCOLL_MAX_RANKS; size++) {
        for (int far = 0; far < 2 && sizes[size]; far++) {
            fix_distance(far);
            RUN_RANKS(straddle_size_thresholds, .size = size, .argument = &reached);
        }
    }
    for (size_t rule = 0; rule < sc_rule_count; rule++)
        if (!reached[rule])
            FAIL("no call reaches rule %zu (%s)", rule,
                 sc_algorithm_names[sc_rules[rule].algorithm]);
}

/* Each input is small enough to be inlined, but only if enough of it stays with its rank. */
static void send_lopsided_parts(test_rank *self) {
    enum { WHOLE = 2 * SC_INLINE_BYTES };
    static const size_t sent[] = {1, SC_INLINE_BYTES, SC_INLINE_BYTES + 1, WHOLE};
    unsigned char in[WHOLE], out[2 * WHOLE];
    const int peer = 1 - self->rank;
    memset(in, 1 + self->rank, sizeof in);
    for (size_t pair = 0; pair < COUNT_OF(sent) * COUNT_OF(sent); pair++) {
        const size_t crossing[] = {sent[pair / COUNT_OF(sent)], sent[pair % COUNT_OF(sent)]};
        size_t send[2], recv[2];
        send[peer] = crossing[self->rank];
        recv[peer] = crossing[peer];
        send[self->rank] = recv[self->rank] = WHOLE - send[peer];
        memset(out, 0, sizeof out);
        CHECK_OK(symcoll_all_to_all_v(self->group, in, out, send, recv, SYMCOLL_U8, NULL));
        CHECK(all_bytes_are(out, recv[0], 1) && all_bytes_are(out + recv[0], recv[1], 2));
        bool both_fit = crossing[0] <= SC_INLINE_BYTES && crossing[1] <= SC_INLINE_BYTES;
        check_used(self, both_fit ? SC_INLINE : SC_STAGED);
    }
}

static void uneven_inputs_that_do_not_fit(void) {
    CHECK_EQ(unsetenv("SYMCOLL_ALGORITHM"), 0);
    RUN_RANKS(send_lopsided_parts, .size = 2);
}

/* Traded lanes outlast a call, so each way of cutting them up must be able to follow any other. */
static void change_placement(test_rank *self) {
    sc_host *host = (sc_host *)self->group->engines[SC_HOST_ENGINE];
    random_stream random = {test_seed()};
    for (int call = 0; call < 100; call++) {
        host->distance.far = random_below(&random, 2);
        self->group->ranks_per_cpu = 1 << random_below(&random, 3);
        self->group->spins = self->group->ranks_per_cpu > 1 ? 0 : SC_SPINS;
        trial plan = draw_trial(&random, self->size, 1);
        plan.count = ((size_t)KIB << random_below(&random, 9)) / element_bytes(plan.type) + 1;
        CHECK_OK(try_trial(self->group, &plan));
    }
}

static void placement_changes_between_calls(void) {
    CHECK_EQ(unsetenv("SYMCOLL_ALGORITHM"), 0);
    fix_distance(false);
    for (int size = 2; size <= 4; size += 2)
        RUN_RANKS(change_placement, .size = size);
}

/* ---- Forced algorithms --------------------------------------------------------------------- */

/* Gives how often the algorithm applied. */
static int run_forced(test_rank *self, trial plan) {
    sc_algorithm forced = *(const sc_algorithm *)self->argument;
    int applied = 0;
    plan.full_parts = true;
    for (plan.memory = ORDINARY; plan.memory <= SYMMETRIC; plan.memory++) {
        for (plan.overlap = SEPARATE; plan.overlap <= IN_PLACE; plan.overlap++, plan.seed++) {
            sc_facts facts = facts_of(&plan, self->size);
            if (!sc_algorithm_applies(forced, &facts))
                continue;
            CHECK_OK(try_trial(self->group, &plan));
            check_used(self, forced);
            applied++;
        }
    }
    /* Where the ranks' facts differ, they must still agree on a path. */
    plan.full_parts = false;
    plan.overlap = IN_PLACE_ON_SOME;
    for (plan.memory = SYMMETRIC; plan.memory <= MIXED && applied; plan.memory++, plan.seed++)
        CHECK_OK(try_trial(self->group, &plan));
    return applied;
}

static void sweep_forced(test_rank *self) {
    /* Elements of each size, and reductions whose result depends on the group as a whole. */
    const trial plans[] = {
        {.count = 1, .type = SYMCOLL_F32, .op = SYMCOLL_SUM},
        {.count = 67, .type = SYMCOLL_COMPLEX128, .op = SYMCOLL_AVG},
        {.count = 3001, .type = SYMCOLL_BF16, .op = SYMCOLL_PREMUL_SUM},
        /* Races do not depend on the operator, and ThreadSanitizer spends 20 s on the average. */
        {.count = 1200007,
         .type = SYMCOLL_I8,
         .op = test_ranks_are_threads() ? SYMCOLL_SUM : SYMCOLL_AVG},
    };
    int applied = 0;
    for (collective call = BROADCAST; call < COLLECTIVE_COUNT; call++) {
        for (size_t i = 0; i < COUNT_OF(plans); i++) {
            trial plan = plans[i];
            plan.call = call;
            plan.count = 1 + (plan.count - 1) / parts_in_input(call, self->size);
            plan.root = (int)i % self->size;
            plan.skewed = true;
            plan.seed = hash_pair(call, i);
            applied += run_forced(self, plan);
        }
    }
    CHECK(applied > 0);
}

static void every_algorithm_wherever_it_applies(void) {
    for (sc_algorithm forced = 0; forced < SC_ALGORITHM_END; forced++) {
        CHECK_EQ(setenv("SYMCOLL_ALGORITHM", sc_algorithm_names[forced], 1), 0);
        for (int far = 0; far < 2; far++) {
            fix_distance(far);
            if (!test_ranks_are_threads())
                RUN_RANKS(sweep_forced, .size = 2, .argument = &forced);
            RUN_RANKS(sweep_forced, .size = 3, .argument = &forced);
        }
    }
}

static void force_own_algorithm(test_rank *self) {
    CHECK_EQ(setenv("SYMCOLL_ALGORITHM", sc_algorithm_names[self->rank], 1), 0);
    CHECK_FAILS(symcoll_group_create(&self->opts, &self->group), SYMCOLL_ERR_MISMATCH,
                "SYMCOLL_ALGORITHM", sc_algorithm_names[0], sc_algorithm_names[1]);
}

static void ranks_must_force_the_same(void) {
    RUN_RANKS(force_own_algorithm, .size = 2, .no_group = true);
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        TEST_CASE(every_rule_on_both_sides_of_its_thresholds, AS_PROCESSES),
        TEST_CASE(uneven_inputs_that_do_not_fit, AS_PROCESSES),
        TEST_CASE(placement_changes_between_calls, AS_PROCESSES),
        TEST_CASE(every_algorithm_wherever_it_applies, AS_EITHER),
        TEST_CASE(ranks_must_force_the_same, AS_PROCESSES),
    };
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
