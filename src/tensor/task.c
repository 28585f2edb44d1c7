#include "tensor/task.h"

#include "base/no_data.h"
#include "engines/cuda/engine.h"
#include "ops/on_device.h"
#include "ops/run.h"

#include <stdlib.h>

static void let_go_of_operand(const sc_operand *side) {
    if (side->staged)
        symcoll_free(side->packed);
    if (side->tensor)
        sc_tensor_let_go(side->tensor);
}

static void let_go(sc_tensor_task *task) {
    for (size_t index = 0; index < task->count; index++) {
        let_go_of_operand(&task->pairs[index].in);
        let_go_of_operand(&task->pairs[index].out);
    }
    if (task->batch)
        sc_batch_destroy(task->batch);
    free(task->starts);
    symcoll_window_release(task->call.opts.workspace);
}

static symcoll_status repack(symcoll_group *group, const sc_operand *side, bool packs) {
    const symcoll_tensor_info *info = side->packing.info;
    if (!side->staged || sc_has_no_data(side->packed) || info->count == 0)
        return SYMCOLL_OK;
    if (info->device != SYMCOLL_HOST) {
        sc_repacking job = sc_repacking_of(&side->packing, side->packed, packs);
        return sc_cuda_repack(group, &job);
    }
    (packs ? sc_pack : sc_unpack)(&side->packing, side->packed);
    return SYMCOLL_OK;
}

static symcoll_status carry_out(symcoll_group *group, sc_tensor_task *task) {
    for (sc_operand_pair *pair = task->pairs; pair < task->pairs + task->count; pair++)
        SC_TRY(repack(group, task->packs_outputs ? &pair->out : &pair->in, true));
    group->shape_digest = (uint32_t)task->digest;
    symcoll_status status =
        task->batch ? sc_batch_run(group, task->batch) : sc_run_call(group, &task->call);
    group->shape_digest = 0;
    for (size_t index = 0; index < task->count && status == SYMCOLL_OK; index++)
        status = repack(group, &task->pairs[index].out, false);
    return status;
}

static symcoll_status perform(sc_task *base) {
    sc_tensor_task *task = (sc_tensor_task *)base;
    symcoll_status status = sc_prerequisites_await(&task->tracked.prerequisites, base->work.group);
    if (status == SYMCOLL_OK)
        status = carry_out(base->work.group, task);
    sc_registry_performed(&task->tracked);
    let_go(task);
    return status;
}

static void destroy(sc_task *task) {
    free(task);
}

static void leave_stream(sc_stream_work *work) {
    sc_registry_left_stream((sc_tracked *)work);
    let_go((sc_tensor_task *)work);
}

/* Once the stream may have been given anything, the call's memory is the work's, even after an
 * error. If not even the work can start, that memory is never used again. */
static symcoll_status run_on_stream(symcoll_group *group, sc_tensor_task *task) {
    sc_call list = task->batch ? sc_batch_list(task->batch) : task->call;
    sc_call *call = task->batch ? &list : &task->call;
    sc_stream_work *work = &task->tracked.on_stream;
    SC_TRY(sc_device_begin(group, call, true, work));
    task->given_to_stream = true;
    work->let_go = leave_stream;
    symcoll_status status = sc_registry_hold_stream(group, &task->tracked);
    if (status == SYMCOLL_OK)
        status = carry_out(group, task);
    symcoll_status started = sc_registry_start(group, &task->tracked);
    return sc_device_end(group, call, status == SYMCOLL_OK ? started : status, work, NULL);
}

static void begin_record(sc_issue *recorded, symcoll_group *group, sc_tensor_task *task) {
    sc_details details = {.functional = true, .shape_digest = (uint32_t)task->digest};
    if (task->batch) {
        sc_batch_begin_issue(recorded, group, task->batch, details);
        return;
    }
    sc_issue_begin(recorded, group, &task->call, &details);
}

symcoll_status sc_tensor_task_start(symcoll_group *group, sc_tensor_task *task, const char *name) {
    static const sc_task_class task_class = {perform, destroy};
    size_t bytes = task->batch ? sc_batch_bytes(task->batch)
                               : sc_max(task->call.in_bytes, task->call.out_bytes);
    if (task->call.opts.flags & SYMCOLL_LOW_CONTENTION)
        bytes = SC_URGENT;
    sc_issue recorded = {0};
    if (group->recording)
        begin_record(&recorded, group, task);
    if (task->batch ? sc_batch_on_device(task->batch) : task->call.on_device && !group->dry)
        return sc_issue_end(&recorded, run_on_stream(group, task));
    return sc_issue_end(&recorded,
                        sc_registry_submit(group, &task->tracked, &task_class, name, bytes));
}

void sc_tensor_task_abandon(sc_tensor_task *task) {
    if (!task->given_to_stream) {
        let_go(task);
        free(task);
    } else if (task->tracked.work.work_class) {
        symcoll_detach(&task->tracked.work);
    }
}
