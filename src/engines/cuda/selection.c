#include "engines/cuda/selection.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "engines/cuda/module.h"

#include <string.h>

const char *const sc_cuda_algorithm_names[SC_CUDA_ALGORITHM_END] = {
    [SC_ONE_FOR_ALL] = "one_for_all",
    [SC_ROTATING] = "rotating",
    [SC_FLAG_WITH_DATA] = "flag_with_data",
    [SC_CUDA_ONE_SHOT] = "one_shot",
    [SC_CUDA_TWO_SHOT] = "two_shot",
    [SC_PULL] = "pull",
    [SC_PUSH] = "push",
};

#define ANY_BYTES SIZE_MAX

/* Rotating saves one switch in N, and makes every rank map every other's memory. */
enum { MOST_ROTATING_RANKS = 8 };

typedef struct rule {
    int most_ranks;
    size_t most_bytes;
    sc_cuda_algorithm algorithm;
} rule;

/* The first line that fits and applies decides. A meeting with data is the work of one block, so
 * its limit is on the bytes from all peers. In one shot, a rank of an all_reduce reads N - 1 times
 * the message; in two, twice the message, with one more meeting. No limit has been tuned on
 * several GPUs. */
static const rule rules[] = {
    {SC_CUDA_MAX_RANKS, ANY_BYTES, SC_PULL},
    {SC_CUDA_MAX_RANKS, ANY_BYTES, SC_PUSH},
    {2, 16 * SC_KIB, SC_FLAG_WITH_DATA},
    {4, 8 * SC_KIB, SC_FLAG_WITH_DATA},
    {8, 4 * SC_KIB, SC_FLAG_WITH_DATA},
    {SC_MEETING_RANKS, 2 * SC_KIB, SC_FLAG_WITH_DATA},
    {2, ANY_BYTES, SC_CUDA_ONE_SHOT},
    {4, 512 * SC_KIB, SC_CUDA_ONE_SHOT},
    {SC_MEETING_RANKS, 256 * SC_KIB, SC_CUDA_ONE_SHOT},
    {SC_MEETING_RANKS, ANY_BYTES, SC_CUDA_TWO_SHOT},
    {SC_MEETING_RANKS, ANY_BYTES, SC_CUDA_ONE_SHOT},
    {SC_CUDA_MAX_RANKS, ANY_BYTES, SC_ONE_FOR_ALL},
};

static bool applies(sc_cuda_algorithm algorithm, const sc_cuda_facts *facts) {
    bool may_meet = facts->together && !facts->low_contention && facts->ranks > 1 &&
                    facts->ranks <= SC_MEETING_RANKS;
    switch (algorithm) {
    case SC_ONE_FOR_ALL:
        return true;
    case SC_ROTATING: /* threads would have to add their waits in the order of serving */
        return facts->ranks > 1 && !facts->has_threads;
    case SC_FLAG_WITH_DATA: /* it has no fence, which a barrier needs */
        return may_meet && facts->bytes > 0 && facts->bytes <= SC_PARCEL_BYTES;
    case SC_CUDA_ONE_SHOT:
        return may_meet && !(facts->kind == SC_ALL_REDUCE && facts->overwrites_input);
    case SC_CUDA_TWO_SHOT:
        return may_meet && facts->kind == SC_ALL_REDUCE;
    case SC_PULL:
        return facts->low_contention && facts->symmetric_inputs;
    case SC_PUSH:
        return facts->low_contention;
    default:
        return false;
    }
}

sc_cuda_algorithm sc_cuda_select(const sc_cuda_facts *facts, sc_cuda_algorithm forced) {
    if (applies(forced, facts))
        return forced;
    if (facts->share_one_gpu && !(facts->has_workspace && !facts->symmetric_inputs))
        return facts->all_need_gpu && facts->ranks <= MOST_ROTATING_RANKS &&
                       applies(SC_ROTATING, facts)
                   ? SC_ROTATING
                   : SC_ONE_FOR_ALL;
    const rule *line = rules;
    while (facts->ranks > line->most_ranks || facts->bytes > line->most_bytes ||
           !applies(line->algorithm, facts))
        line++;
    return line->algorithm;
}

symcoll_status sc_cuda_forced_algorithm(sc_cuda_algorithm *algorithm) {
    const char *name = sc_setting_text(SC_SETTING_CUDA_ALGORITHM);
    *algorithm = 0;
    while (*algorithm < SC_CUDA_ALGORITHM_END &&
           strcmp(name, sc_cuda_algorithm_names[*algorithm]) != 0)
        (*algorithm)++;
    if (*algorithm < SC_CUDA_ALGORITHM_END || strcmp(name, "auto") == 0)
        return SYMCOLL_OK;
    sc_text choices = {0};
    for (int each = 0; each < SC_CUDA_ALGORITHM_END; each++)
        sc_text_add(&choices, ", %s", sc_cuda_algorithm_names[each]);
    return sc_error(SYMCOLL_ERR_ARGUMENT, "%s is \"%.64s\", but must be one of auto%s",
                    sc_settings[SC_SETTING_CUDA_ALGORITHM].variable, name, choices.data);
}

void sc_cuda_print_rules(FILE *out) {
    static const char *const needs[SC_CUDA_ALGORITHM_END] = {
        [SC_ONE_FOR_ALL] = "any call",
        [SC_FLAG_WITH_DATA] = "ranks that run together",
        [SC_CUDA_ONE_SHOT] = "ranks that run together; no symmetric all_reduce in place",
        [SC_CUDA_TWO_SHOT] = "ranks that run together; all_reduce",
        [SC_PULL] = "low-contention; symmetric inputs",
        [SC_PUSH] = "low-contention",
    };
    fprintf(out,
            "    processes that all share one GPU, unless they push through a workspace:\n"
            "      %s if they are at most %d and all stage or pack, else %s\n",
            sc_cuda_algorithm_names[SC_ROTATING], MOST_ROTATING_RANKS,
            sc_cuda_algorithm_names[SC_ONE_FOR_ALL]);
    for (const rule *line = rules; line < rules + SC_COUNT_OF(rules); line++) {
        sc_text bytes = {0};
        if (line->most_bytes == ANY_BYTES)
            sc_text_add(&bytes, "any part");
        else
            sc_text_add(&bytes, "<= %zu KiB", line->most_bytes / SC_KIB);
        fprintf(out, "    <= %2d ranks  %-11s %-15s %s\n", line->most_ranks, bytes.data,
                sc_cuda_algorithm_names[line->algorithm], needs[line->algorithm]);
    }
}
