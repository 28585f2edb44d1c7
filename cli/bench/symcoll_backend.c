#include "bench/symcoll_backend.h"

#include "base/error.h"
#include "common.h"

#include <stdio.h>

static symcoll_status pass_round(const symcoll_backend *self, const bench_call *c) {
    int next = next_rank(&self->backend), previous = previous_rank(&self->backend);
    if (self->backend.rank != 0) {
        SC_TRY(symcoll_recv(self->group, c->out, c->count, c->type, previous, 0, NULL));
        return symcoll_send(self->group, c->in, c->count, c->type, next, 0, NULL);
    }
    /* A rank on its own would wait for ever in a blocking send. */
    symcoll_work *work = NULL;
    SC_TRY(symcoll_send(self->group, c->in, c->count, c->type, next, 0,
                        next == 0 ? SYMCOLL_OPTS(.work = &work) : NULL));
    SC_TRY(symcoll_recv(self->group, c->out, c->count, c->type, previous, 0, NULL));
    return work ? symcoll_wait(work) : SYMCOLL_OK;
}

static symcoll_status dispatch(const symcoll_backend *self, const bench_call *c) {
    static const symcoll_opts premul = {sizeof premul, .multiplier = PREMUL_MULTIPLIER};
    const symcoll_opts *opts = c->op == SYMCOLL_PREMUL_SUM ? &premul : NULL;
    symcoll_group *group = self->group;
    switch (c->collective) {
    case ALL_REDUCE:
        return symcoll_all_reduce(group, c->in, c->out, c->count, c->type, c->op, opts);
    case ALL_GATHER:
        return symcoll_all_gather(group, c->in, c->out, c->count, c->type, opts);
    case REDUCE_SCATTER:
        return symcoll_reduce_scatter(group, c->in, c->out, c->count, c->type, c->op, opts);
    case ALL_TO_ALL:
        return symcoll_all_to_all(group, c->in, c->out, c->count, c->type, opts);
    case BROADCAST:
        return symcoll_broadcast(group, c->out, c->count, c->type, c->root, opts);
    case REDUCE:
        return symcoll_reduce(group, c->in, c->out, c->count, c->type, c->op, c->root, opts);
    case GATHER:
        return symcoll_gather(group, c->in, c->out, c->count, c->type, c->root, opts);
    case SCATTER:
        return symcoll_scatter(group, c->in, c->out, c->count, c->type, c->root, opts);
    case ALL_GATHER_V:
        return symcoll_all_gather_v(group, c->in, c->out, c->counts, c->type, opts);
    case REDUCE_SCATTER_V:
        return symcoll_reduce_scatter_v(group, c->in, c->out, c->counts, c->type, c->op, opts);
    case ALL_TO_ALL_V:
        return symcoll_all_to_all_v(group, c->in, c->out, c->counts, c->counts, c->type, opts);
    case GATHER_V:
        return symcoll_gather_v(group, c->in, c->out, c->counts, c->type, c->root, opts);
    case SCATTER_V:
        return symcoll_scatter_v(group, c->in, c->out, c->counts, c->type, c->root, opts);
    case BARRIER:
        return symcoll_barrier(group, opts);
    case SENDRECV:
        return pass_round(self, c);
    default:
        fail("%s is not a call of the library", collectives[c->collective].name);
    }
}

static void call_symcoll(void *self, const bench_call *call) {
    must(dispatch(self, call));
}

void open_symcoll_backend(symcoll_backend *self, const bench_memory *memory) {
    must(symcoll_group_create(NULL, &self->group));
    snprintf(self->library, sizeof self->library, "symcoll %s", symcoll_version());
    self->backend = (bench_backend){.library = self->library,
                                    .rank = symcoll_rank(self->group),
                                    .ranks = symcoll_size(self->group),
                                    .memory = memory,
                                    .call = call_symcoll,
                                    .context = self};
}

void close_symcoll_backend(symcoll_backend *self) {
    symcoll_group_destroy(self->group);
}
