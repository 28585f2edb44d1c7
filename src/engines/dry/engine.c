#include "engines/dry/engine.h"

#include "core/turn.h"
#include "engines/dry/ledger.h"
#include "engines/dry/outputs.h"
#include "engines/host/engine.h"

#include <stdlib.h>
#include <string.h>

/* With a stride of 0, every rank's port is this one's. So a rank that waits for its peers finds
 * that they have done just what it has, at any size of group. */
static symcoll_status open_segment(symcoll_group *group) {
    size_t board_bytes = sc_round_up(sizeof(sc_board) + sizeof(sc_member), SC_APART);
    size_t bytes = sc_round_up(board_bytes + sizeof(sc_port), SC_APART);
    char *memory = aligned_alloc(SC_APART, bytes);
    if (!memory)
        return sc_out_of_memory("a group");
    memset(memory, 0, bytes);
    group->segment = (sc_segment){.board = (sc_board *)memory, .ports = memory + board_bytes};
    group->port = sc_group_port(group, group->rank);
    return sc_address_random(&group->segment.board->identity);
}

symcoll_status sc_dry_open(symcoll_group *group, const symcoll_group *parent) {
    SC_TRY(sc_host_kernels(&group->kernels));
    SC_TRY(open_segment(group));
    group->job = parent ? parent->job : group->segment.board->identity.name;
    return SYMCOLL_OK;
}

symcoll_status sc_dry_run(symcoll_group *group, const sc_call *call) {
    SC_TRY(sc_call_begin(group, call));
    return sc_call_end(group, sc_dry_fill(group->kernels, call));
}

static sc_bell *advance(symcoll_work *work, bool may_block) {
    (void)may_block;
    return &work->finished;
}

static void destroy(symcoll_work *work) {
    free(work);
}

symcoll_status sc_dry_message(symcoll_group *group, const sc_call *call) {
    static const sc_work_class work_class = {advance, destroy};
    SC_TRY(sc_failure_of_group(group));
    symcoll_work *work = NULL;
    if (!call->opts.work)
        SC_TRY(sc_may_block(sc_call_name(call)));
    else if (!(work = malloc(sizeof *work)))
        return sc_out_of_memory("a message");
    sc_dry_clear(call);
    if (call->kind == SC_RECV && call->opts.source)
        *call->opts.source =
            call->peer == SYMCOLL_ANY_SOURCE ? (call->rank + 1) % call->size : call->peer;
    if (work) {
        sc_work_begin(*call->opts.work = work, &work_class, group);
        sc_work_finish(work, SYMCOLL_OK);
    }
    return SYMCOLL_OK;
}

void sc_dry_split_choice(const symcoll_group *parent, int rank, int *color, int *key) {
    const symcoll_dry_opts *opts = sc_ledger_options(parent);
    if (opts->split_choice && rank != parent->rank)
        opts->split_choice(opts->split_context, parent, rank, color, key);
}
