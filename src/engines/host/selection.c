#include "engines/host/selection.h"

#include "base/settings.h"
#include "core/segment.h"

#include <string.h>

const char *const sc_algorithm_names[SC_ALGORITHM_END] = {
    [SC_INLINE] = "inline",
    [SC_ONE_SHOT] = "one_shot",
    [SC_TWO_SHOT] = "two_shot",
    [SC_STAGED] = "staged",
    [SC_STAGED_TWO_SHOT] = "staged_two_shot",
};

enum {
    WHOLE_REDUCTIONS = 1 << SC_ALL_REDUCE | 1 << SC_REDUCE,
    SCATTERS_OF_ALL = 1 << SC_REDUCE_SCATTER | 1 << SC_ALL_TO_ALL,
    EXCHANGES = 1 << SC_ALL_GATHER | SCATTERS_OF_ALL,
    ROOTED_COPIES = 1 << SC_BROADCAST | 1 << SC_GATHER | 1 << SC_SCATTER,
    PARTWISE = EXCHANGES | ROOTED_COPIES,
    ANY_RANKS = SYMCOLL_MAX_RANKS
};

#define ANY_BYTES SIZE_MAX

/* The limits for 2 ranks were measured on Zen 3. Those for more follow from the bytes that a rank
 * reads: N - 1 times the message in one shot, against twice the message and one more step in two.
 * See docs/architecture.md. */
const sc_rule sc_rules[] = {
    {WHOLE_REDUCTIONS, 2, 32 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {WHOLE_REDUCTIONS, 4, 4 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {WHOLE_REDUCTIONS, 16, 2 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {WHOLE_REDUCTIONS, ANY_RANKS, 512, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {WHOLE_REDUCTIONS, 2, 192 * SC_KIB, SC_ANY_BUFFERS, SC_NEAR, SC_STAGED},
    {WHOLE_REDUCTIONS, 2, 4 * SC_MIB, SC_ANY_BUFFERS, SC_FAR, SC_STAGED},
    {WHOLE_REDUCTIONS, 2, 3 * SC_MIB, SC_SYMMETRIC_BUFFERS, SC_NEAR, SC_TWO_SHOT},
    {WHOLE_REDUCTIONS, 2, 8 * SC_MIB, SC_SYMMETRIC_BUFFERS, SC_NEAR, SC_ONE_SHOT},
    {WHOLE_REDUCTIONS, ANY_RANKS, 4 * SC_MIB, SC_ANY_BUFFERS, SC_FAR, SC_STAGED_TWO_SHOT},
    {WHOLE_REDUCTIONS, ANY_RANKS, ANY_BYTES, SC_SYMMETRIC_BUFFERS, SC_ANY_DISTANCE, SC_TWO_SHOT},
    {WHOLE_REDUCTIONS, 2, ANY_BYTES, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_STAGED},
    {WHOLE_REDUCTIONS, ANY_RANKS, ANY_BYTES, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_STAGED_TWO_SHOT},

    {SCATTERS_OF_ALL, 2, 64 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {1 << SC_ALL_GATHER, 2, 32 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {EXCHANGES, 2, 192 * SC_KIB, SC_ANY_BUFFERS, SC_NEAR, SC_STAGED},

    {ROOTED_COPIES, 2, 3 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {ROOTED_COPIES, 2, 512 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_STAGED},
    {ROOTED_COPIES, 2, 16 * SC_MIB, SC_ANY_BUFFERS, SC_FAR, SC_STAGED},

    {PARTWISE, ANY_RANKS, 32 * SC_KIB, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_INLINE},
    {PARTWISE, ANY_RANKS, 4 * SC_MIB, SC_ANY_BUFFERS, SC_FAR, SC_STAGED},
    {PARTWISE, ANY_RANKS, ANY_BYTES, SC_SYMMETRIC_BUFFERS, SC_ANY_DISTANCE, SC_ONE_SHOT},
    {PARTWISE, ANY_RANKS, ANY_BYTES, SC_ANY_BUFFERS, SC_ANY_DISTANCE, SC_STAGED},
};

const size_t sc_rule_count = SC_COUNT_OF(sc_rules);

size_t sc_largest_inline(sc_kind kind, int ranks) {
    return ranks == 2 && sc_kinds[kind].scatters ? 2 * SC_INLINE_BYTES : SC_INLINE_BYTES;
}

bool sc_algorithm_applies(sc_algorithm algorithm, const sc_facts *facts) {
    unsigned kind = 1U << facts->kind;
    switch (algorithm) {
    case SC_INLINE:
        return facts->may_inline && facts->bytes <= sc_largest_inline(facts->kind, facts->ranks);
    case SC_ONE_SHOT: /* in place, an all_reduce would overwrite what the peers are reading */
        return facts->symmetric && !(facts->kind == SC_ALL_REDUCE && facts->in_place);
    case SC_TWO_SHOT:
        return facts->symmetric && (kind & WHOLE_REDUCTIONS);
    case SC_STAGED_TWO_SHOT:
        return kind & WHOLE_REDUCTIONS;
    default:
        return true;
    }
}

bool sc_rule_decides(const sc_rule *rule, const sc_facts *facts) {
    return (rule->kinds & 1U << facts->kind) && facts->ranks <= rule->most_ranks &&
           facts->bytes <= rule->most_bytes && facts->bytes >= rule->least_bytes &&
           rule->buffers != (facts->symmetric ? SC_ORDINARY_BUFFERS : SC_SYMMETRIC_BUFFERS) &&
           rule->reach != (facts->far ? SC_NEAR : SC_FAR) &&
           sc_algorithm_applies(rule->algorithm, facts);
}

/* Each kind's last rule matches everything. */
const sc_rule *sc_rule_for(const sc_facts *facts) {
    const sc_rule *rule = sc_rules;
    while (!sc_rule_decides(rule, facts))
        rule++;
    return rule;
}

sc_algorithm sc_select(const sc_overrides *overrides, const sc_facts *facts) {
    for (size_t index = 0; overrides && index < overrides->own_count; index++)
        if (sc_rule_decides(&overrides->rules[index], facts))
            return overrides->rules[index].algorithm;
    return sc_rule_for(facts)->algorithm;
}

symcoll_status sc_forced_algorithm(sc_algorithm *algorithm) {
    const char *name = sc_setting_text(SC_SETTING_ALGORITHM);
    sc_text choices = {0};
    for (*algorithm = 0; *algorithm < SC_ALGORITHM_END; (*algorithm)++) {
        if (strcmp(name, sc_algorithm_names[*algorithm]) == 0)
            return SYMCOLL_OK;
        sc_text_add(&choices, ", %s", sc_algorithm_names[*algorithm]);
    }
    if (strcmp(name, "auto") == 0)
        return SYMCOLL_OK;
    return sc_error(SYMCOLL_ERR_ARGUMENT, "%s is \"%.64s\", but must be one of auto%s",
                    sc_settings[SC_SETTING_ALGORITHM].variable, name, choices.data);
}

static void print_kinds(FILE *out, unsigned kinds) {
    const char *separator = "  ";
    for (int kind = 0; kind < SC_KIND_END; kind++) {
        if (kinds & 1U << kind) {
            fprintf(out, "%s%s", separator, sc_kinds[kind].name);
            separator = ", ";
        }
    }
    fprintf(out, "\n");
}

void sc_print_rules(FILE *out) {
    static const char *const reach_names[] = {"any distance", "near", "far"};
    for (const sc_rule *rule = sc_rules; rule < sc_rules + sc_rule_count; rule++) {
        if (rule == sc_rules || rule->kinds != rule[-1].kinds)
            print_kinds(out, rule->kinds);
        sc_text ranks = {0}, bytes = {0};
        if (rule->most_ranks == ANY_RANKS)
            sc_text_add(&ranks, "any ranks");
        else
            sc_text_add(&ranks, "<= %d ranks", rule->most_ranks);
        if (rule->most_bytes == ANY_BYTES)
            sc_text_add(&bytes, "any input");
        else if (rule->most_bytes % SC_MIB == 0)
            sc_text_add(&bytes, "<= %zu MiB", rule->most_bytes / SC_MIB);
        else if (rule->most_bytes % SC_KIB == 0)
            sc_text_add(&bytes, "<= %zu KiB", rule->most_bytes / SC_KIB);
        else
            sc_text_add(&bytes, "<= %zu B", rule->most_bytes);
        fprintf(out, "    %-12s %-14s %-12s %-13s %s\n", ranks.data, bytes.data,
                rule->buffers == SC_SYMMETRIC_BUFFERS ? "symmetric" : "any buffers",
                reach_names[rule->reach], sc_algorithm_names[rule->algorithm]);
    }
}
