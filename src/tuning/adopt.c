#include "tuning/adopt.h"

#include "base/settings.h"
#include "tuning/profile.h"

#include <inttypes.h>
#include <stdlib.h>

static symcoll_status keep_rules(symcoll_group *group, const sc_rule *rules, size_t count) {
    sc_overrides *kept = malloc(sizeof *kept + count * sizeof *rules);
    if (!kept)
        return sc_out_of_memory("a group");
    kept->count = 0;
    for (size_t index = 0; index < count; index++)
        if (rules[index].most_ranks == group->size)
            kept->rules[kept->count++] = rules[index];
    kept->own_count = kept->count;
    for (size_t index = 0; index < count; index++)
        if (rules[index].most_ranks != group->size)
            kept->rules[kept->count++] = rules[index];
    group->overrides = kept;
    return SYMCOLL_OK;
}

symcoll_status sc_profile_adopt(symcoll_group *group, const symcoll_group *parent, sc_text *terms) {
    if (parent) {
        const sc_overrides *inherited = parent->overrides;
        return inherited ? keep_rules(group, inherited->rules, inherited->count) : SYMCOLL_OK;
    }
    const char *path = sc_setting_text(SC_SETTING_PROFILE);
    const char *variable = sc_settings[SC_SETTING_PROFILE].variable;
    if (!path)
        return SYMCOLL_OK;
    sc_profile profile;
    SC_TRY(sc_in_context(variable, sc_profile_load(path, &profile)));
    sc_text_add(terms, ", %s with digest %016" PRIx64, variable, sc_profile_digest(&profile));
    symcoll_status status = keep_rules(group, profile.rules, profile.rule_count);
    sc_profile_free(&profile);
    return status;
}

void sc_profile_describe(FILE *out) {
    const char *path = sc_setting_text(SC_SETTING_PROFILE);
    if (!path)
        return;
    sc_profile profile;
    fprintf(out, "\nProfile (its rules come before the selection table)\n");
    if (sc_profile_load(path, &profile) != SYMCOLL_OK) {
        fprintf(out, "  %s\n", symcoll_last_error());
        return;
    }
    fprintf(out, "  digest %016" PRIx64 ", %zu rules, %zu times\n", sc_profile_digest(&profile),
            profile.rule_count, profile.time_count);
    for (size_t index = 0; index < profile.rule_count; index++) {
        fprintf(out, "  ");
        sc_profile_print_rule(out, &profile.rules[index]);
    }
    sc_profile_free(&profile);
}
