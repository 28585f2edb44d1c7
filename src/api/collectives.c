/* The entry points of collectives and messages: each fills a call record, and all take the same way
 * from there. */
#include "core/arguments.h"
#include "core/turn.h"
#include "engines/cuda/messages.h"
#include "engines/dry/engine.h"
#include "messages/messages.h"
#include "ops/on_device.h"
#include "ops/run.h"

#include <stdlib.h>
#include <string.h>

typedef struct call_task {
    sc_task task;
    sc_call call;
    size_t starts[];
} call_task;

static symcoll_status perform(sc_task *task) {
    sc_call *call = &((call_task *)task)->call;
    symcoll_status status = sc_run_call(task->work.group, call);
    symcoll_window_release(call->opts.workspace);
    return status;
}

static void destroy(sc_task *task) {
    free(task);
}

__attribute__((noinline)) static symcoll_status submit(symcoll_group *group, const sc_call *call) {
    static const sc_task_class task_class = {perform, destroy};
    const char *name = sc_call_name(call);
    size_t entries = sc_call_uneven(call) ? (size_t)call->size + 1 : 0;
    call_task *task = malloc(sizeof *task + 2 * entries * sizeof(size_t));
    if (!task)
        return sc_out_of_memory("a call");
    task->call = *call;
    if (call->in_starts)
        task->call.in_starts = memcpy(task->starts, call->in_starts, entries * sizeof(size_t));
    if (call->out_starts)
        task->call.out_starts =
            memcpy(task->starts + entries, call->out_starts, entries * sizeof(size_t));
    if (call->opts.workspace)
        symcoll_window_retain(call->opts.workspace);
    size_t bytes =
        sc_call_low_contention(call) ? SC_URGENT : sc_max(call->in_bytes, call->out_bytes);
    symcoll_status status = sc_task_submit(group, &task->task, &task_class, name, bytes);
    if (status == SYMCOLL_OK) {
        *call->opts.work = &task->task.work;
    } else {
        symcoll_window_release(call->opts.workspace);
        free(task);
    }
    return status;
}

static inline symcoll_status start_collective(symcoll_group *group, sc_call *call) {
    if (call->opts.work)
        return call->for_cuda ? sc_device_start(group, call) : submit(group, call);
    SC_TRY(sc_turn_take(group, sc_call_name(call)));
    symcoll_status status = sc_run_call(group, call);
    sc_turn_pass(group);
    return status;
}

static symcoll_status start_message(symcoll_group *group, sc_call *call) {
    if (call->for_cuda)
        return sc_device_message_issue(group, call, sc_messages_issue);
    return call->dry ? sc_dry_message(group, call) : sc_messages_issue(group, call);
}

/* Apart, so that a call which is not recorded pays for one test and no more. */
__attribute__((noinline)) static symcoll_status
start_recorded(symcoll_group *group, sc_call *call,
               symcoll_status (*starter)(symcoll_group *, sc_call *)) {
    sc_issue recorded = {0};
    sc_issue_begin(&recorded, group, call, &(sc_details){0});
    return sc_issue_end(&recorded, starter(group, call));
}

static symcoll_status start(symcoll_group *group, sc_call *call) {
    return group->recording ? start_recorded(group, call, start_collective)
                            : start_collective(group, call);
}

static symcoll_status run(symcoll_group *group, sc_call *call, const symcoll_opts *opts) {
    SC_TRY(sc_call_prepare(call, opts));
    SC_TRY(sc_check_in_group(group, call));
    return start(group, call);
}

SC_ALWAYS_INLINE symcoll_status bind_call(const symcoll_group *group, sc_call *call, bool uneven) {
    SC_TRY(sc_group_check(sc_kind_name(call->kind, uneven), group));
    call->rank = group->rank;
    call->size = group->size;
    call->dry = group->dry;
    return SYMCOLL_OK;
}

SC_ALWAYS_INLINE symcoll_status issue(symcoll_group *group, sc_call *call,
                                      const symcoll_opts *opts) {
    SC_TRY(bind_call(group, call, false));
    if (opts)
        return run(group, call, opts);
    SC_TRY(sc_route_and_check(call));
    return start(group, call);
}

static symcoll_status issue_uneven(symcoll_group *group, sc_call *call, const size_t *send_counts,
                                   const size_t *recv_counts, const symcoll_opts *opts) {
    sc_room starts;
    SC_TRY(bind_call(group, call, true));
    SC_TRY(sc_room_take(&starts, sc_call_starts_entries(call)));
    symcoll_status status = sc_call_set_counts(call, send_counts, recv_counts, starts.at);
    if (status == SYMCOLL_OK)
        status = run(group, call, opts);
    sc_room_release(&starts);
    return status;
}

symcoll_status symcoll_barrier(symcoll_group *group, const symcoll_opts *opts) {
    return issue(group, &(sc_call){.kind = SC_BARRIER}, opts);
}

symcoll_status symcoll_broadcast(symcoll_group *group, void *buffer, size_t count,
                                 symcoll_type type, int root, const symcoll_opts *opts) {
    sc_call call = {SC_BROADCAST, type, .root = root, .count = count, .in = buffer, .out = buffer};
    return issue(group, &call, opts);
}

symcoll_status symcoll_all_reduce(symcoll_group *group, const void *in, void *out, size_t count,
                                  symcoll_type type, symcoll_op op, const symcoll_opts *opts) {
    sc_call call = {SC_ALL_REDUCE, type, op, .count = count, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_reduce(symcoll_group *group, const void *in, void *out, size_t count,
                              symcoll_type type, symcoll_op op, int root,
                              const symcoll_opts *opts) {
    sc_call call = {SC_REDUCE, type, op, root, .count = count, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_all_gather(symcoll_group *group, const void *in, void *out,
                                  size_t count_per_rank, symcoll_type type,
                                  const symcoll_opts *opts) {
    sc_call call = {SC_ALL_GATHER, type, .count = count_per_rank, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_all_gather_v(symcoll_group *group, const void *in, void *out,
                                    const size_t *counts, symcoll_type type,
                                    const symcoll_opts *opts) {
    sc_call call = {SC_ALL_GATHER, type, .in = in, .out = out};
    return issue_uneven(group, &call, NULL, counts, opts);
}

symcoll_status symcoll_gather(symcoll_group *group, const void *in, void *out,
                              size_t count_per_rank, symcoll_type type, int root,
                              const symcoll_opts *opts) {
    sc_call call = {SC_GATHER, type, .root = root, .count = count_per_rank, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_gather_v(symcoll_group *group, const void *in, void *out,
                                const size_t *counts, symcoll_type type, int root,
                                const symcoll_opts *opts) {
    sc_call call = {SC_GATHER, type, .root = root, .in = in, .out = out};
    return issue_uneven(group, &call, NULL, counts, opts);
}

symcoll_status symcoll_reduce_scatter(symcoll_group *group, const void *in, void *out,
                                      size_t count_per_rank, symcoll_type type, symcoll_op op,
                                      const symcoll_opts *opts) {
    sc_call call = {SC_REDUCE_SCATTER, type, op, .count = count_per_rank, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_reduce_scatter_v(symcoll_group *group, const void *in, void *out,
                                        const size_t *counts, symcoll_type type, symcoll_op op,
                                        const symcoll_opts *opts) {
    sc_call call = {SC_REDUCE_SCATTER, type, op, .in = in, .out = out};
    return issue_uneven(group, &call, counts, NULL, opts);
}

symcoll_status symcoll_scatter(symcoll_group *group, const void *in, void *out,
                               size_t count_per_rank, symcoll_type type, int root,
                               const symcoll_opts *opts) {
    sc_call call = {SC_SCATTER, type, .root = root, .count = count_per_rank, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_scatter_v(symcoll_group *group, const void *in, void *out,
                                 const size_t *counts, symcoll_type type, int root,
                                 const symcoll_opts *opts) {
    sc_call call = {SC_SCATTER, type, .root = root, .in = in, .out = out};
    return issue_uneven(group, &call, counts, NULL, opts);
}

symcoll_status symcoll_all_to_all(symcoll_group *group, const void *in, void *out,
                                  size_t count_per_rank, symcoll_type type,
                                  const symcoll_opts *opts) {
    sc_call call = {SC_ALL_TO_ALL, type, .count = count_per_rank, .in = in, .out = out};
    return issue(group, &call, opts);
}

symcoll_status symcoll_all_to_all_v(symcoll_group *group, const void *in, void *out,
                                    const size_t *send_counts, const size_t *recv_counts,
                                    symcoll_type type, const symcoll_opts *opts) {
    sc_call call = {SC_ALL_TO_ALL, type, .in = in, .out = out};
    return issue_uneven(group, &call, send_counts, recv_counts, opts);
}

symcoll_status symcoll_all_to_all_dynamic(symcoll_group *group, const void *in, void *out,
                                          const size_t *send_counts, size_t *recv_counts,
                                          size_t capacity, symcoll_type type,
                                          const symcoll_opts *opts) {
    sc_call call = {SC_ALL_TO_ALL_DYNAMIC, type, .count = capacity, .in = in, .out = out};
    call.learned_counts = recv_counts;
    return issue_uneven(group, &call, send_counts, NULL, opts);
}

SC_ALWAYS_INLINE symcoll_status issue_message(symcoll_group *group, sc_call *call,
                                              const symcoll_opts *opts) {
    SC_TRY(bind_call(group, call, false));
    SC_TRY(opts ? sc_call_prepare(call, opts) : sc_route_and_check(call));
    return group->recording ? start_recorded(group, call, start_message)
                            : start_message(group, call);
}

symcoll_status symcoll_send(symcoll_group *group, const void *buffer, size_t count,
                            symcoll_type type, int peer, int tag, const symcoll_opts *opts) {
    sc_call call = {SC_SEND, type, .count = count, .in = buffer, .peer = peer, .tag = tag};
    return issue_message(group, &call, opts);
}

symcoll_status symcoll_recv(symcoll_group *group, void *buffer, size_t count, symcoll_type type,
                            int peer, int tag, const symcoll_opts *opts) {
    sc_call call = {SC_RECV, type, .count = count, .out = buffer, .peer = peer, .tag = tag};
    return issue_message(group, &call, opts);
}
