/* Dry groups: making one, and reading back what was called on it. */
#include "api/subgroups.h"
#include "base/options.h"
#include "base/settings.h"
#include "engines/dry/engine.h"
#include "engines/dry/ledger.h"

#include <stdlib.h>
#include <string.h>

static symcoll_status read_options(const symcoll_dry_opts *given, symcoll_dry_opts *opts) {
    SC_TRY(sc_read_options("dry_create", given, opts, sizeof *opts));
    if (opts->size < 1)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "dry_create: `size` is %d, but must be 1 or more",
                        opts->size);
    if (opts->rank < 0 || opts->rank >= opts->size)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "dry_create: `rank` is %d, but `size` is %d",
                        opts->rank, opts->size);
    return sc_check_group_name("dry_create", opts->name);
}

static symcoll_status set_up(symcoll_group *group, const symcoll_dry_opts *opts) {
    sc_sink *ledger;
    sc_issue creation = {0};
    group->dry = true;
    SC_TRY(sc_ledger_new(opts, &ledger));
    SC_TRY(sc_recording_open(group, NULL, ledger, &creation));
    return sc_recording_formed(group, &creation, sc_set_up_dry(group, NULL));
}

symcoll_status sc_set_up_dry(symcoll_group *group, symcoll_group *parent) {
    SC_TRY(sc_family_join(group, parent));
    SC_TRY(sc_dry_open(group, parent));
    if (parent)
        group->parent_name = parent->segment.board->identity.name;
    sc_family_list(group);
    return SYMCOLL_OK;
}

symcoll_status sc_shrink_dry(symcoll_group *group, const symcoll_group_opts *opts,
                             symcoll_group **survivors) {
    int *ranks = calloc((size_t)group->size, sizeof *ranks);
    if (!ranks)
        return sc_out_of_memory("a group");
    for (int rank = 0; rank < group->size; rank++)
        ranks[rank] = rank;
    symcoll_status status =
        sc_build_subgroup("group_shrink", group, ranks, group->size, 0, opts, NULL, survivors);
    free(ranks);
    return status;
}

symcoll_status symcoll_dry_create(const symcoll_dry_opts *given, symcoll_group **created) {
    if (!created)
        return sc_null_argument("dry_create", "group");
    symcoll_dry_opts opts;
    SC_TRY(read_options(given, &opts));
    symcoll_group_opts settled = {.name = opts.name};
    SC_TRY(sc_setting_number(SC_SETTING_TIMEOUT_MS, 1, &settled.timeout_ms));
    symcoll_group *group;
    SC_TRY(sc_group_new(opts.rank, opts.size, &settled, &group));
    symcoll_status status = set_up(group, &opts);
    if (status == SYMCOLL_OK)
        *created = group;
    else
        sc_destroy_group(group);
    return status;
}

symcoll_status symcoll_dry_set_source(symcoll_group *relative, const char *source) {
    SC_TRY(sc_dry_check("dry_set_source", relative));
    sc_recorder *recorder = relative->recording->recorder;
    sc_recorder_lock(recorder);
    symcoll_status status = sc_recorder_set_source(recorder, source);
    sc_recorder_unlock(recorder);
    return status;
}

symcoll_status symcoll_dry_count(symcoll_group *relative, size_t *calls, size_t *waits) {
    SC_TRY(sc_dry_check("dry_count", relative));
    size_t unwanted;
    sc_dry_count(relative, calls ? calls : &unwanted, waits ? waits : &unwanted);
    return SYMCOLL_OK;
}

/* Fills as much as both sides know of, after the caller's `struct_size`. */
static symcoll_status hand_out(const char *function, const char *argument, void *into,
                               const void *known, size_t known_bytes) {
    if (!into)
        return sc_null_argument(function, argument);
    size_t bytes = *(const size_t *)into, head = sizeof(size_t);
    if (bytes <= head || bytes % head != 0)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `%s` has a struct_size of %zu; set it to the size of the struct",
                        function, argument, bytes);
    memcpy((char *)into + head, (const char *)known + head, sc_min(bytes, known_bytes) - head);
    return SYMCOLL_OK;
}

symcoll_status symcoll_dry_call(symcoll_group *relative, size_t index, symcoll_call_info *info) {
    const sc_trace_call *call;
    const sc_trace_group *group;
    SC_TRY(sc_dry_check("dry_call", relative));
    SC_TRY(sc_dry_call_at(relative, index, &call, &group));
    symcoll_call_info known = {
        .id = call->record.id,
        .name = sc_trace_call_name(&call->record),
        .group_name = (const char *)((const sc_trace_run *)(group + 1) + group->run_count),
        .source = sc_dry_source(relative, call->source),
        .group_id = group->identity,
        .group_rank = group->rank,
        .group_size = group->size,
        .type = call->type,
        .op = call->op,
        .peer = call->peer,
        .device = call->device,
        .bytes_in = call->bytes_in,
        .bytes_out = call->bytes_out,
    };
    return hand_out("dry_call", "call", info, &known, sizeof known);
}

symcoll_status symcoll_dry_wait(symcoll_group *relative, size_t index, symcoll_wait_info *info) {
    const sc_trace_wait *wait;
    symcoll_wait_info known = {0};
    SC_TRY(sc_dry_check("dry_wait", relative));
    SC_TRY(sc_dry_wait_at(relative, index, &wait, &known.calls_before));
    known.call_id = wait->call;
    known.source = sc_dry_source(relative, wait->source);
    return hand_out("dry_wait", "wait", info, &known, sizeof known);
}

symcoll_status symcoll_dry_save(symcoll_group *relative, const char *directory) {
    SC_TRY(sc_dry_check("dry_save", relative));
    if (!directory)
        return sc_null_argument("dry_save", "directory");
    return sc_in_context("dry_save", sc_dry_save(relative, directory));
}
