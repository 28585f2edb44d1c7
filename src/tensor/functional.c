#include "tensor/functional.h"

#include "base/no_data.h"
#include "base/options.h"
#include "engines/cuda/loader.h"
#include "ops/run.h"
#include "tensor/task.h"

#include <stdlib.h>

/* ---- Checks ---- */

/* A kernel reads a strided tensor where it lies, so all of that must be on the device. */
static symcoll_status check_on_device(const char *name, const char *argument,
                                      const symcoll_tensor *tensor) {
    int device = tensor->info.device;
    sc_text context = {0};
    sc_text_add(&context, "%s: `%s` is on device %d", name, argument, device);
    SC_TRY(sc_cuda_check_device(context.data, device));
    if (tensor->info.count > 0 &&
        (sc_gpu->device_of((const void *)tensor->span.begin) != device ||
         sc_gpu->device_of((const void *)(tensor->span.end - 1)) != device))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s, but its memory is not", context.data);
    return SYMCOLL_OK;
}

static symcoll_status refuse_device(const char *name) {
    return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                    "%s: a tensor on the host takes no `stream`, and cannot lie in device memory",
                    name);
}

static symcoll_status check_tensor(const symcoll_group *group, const char *name,
                                   const char *argument, const symcoll_tensor *tensor) {
    if (!tensor)
        return sc_null_argument(name, argument);
    if (sc_tensor_inherited(tensor))
        return sc_inherited_argument(name, argument);
    if (group->dry)
        return SYMCOLL_OK;
    SC_TRY(sc_require_data(name, argument, tensor->info.data));
    if (tensor->info.device != SYMCOLL_HOST)
        return check_on_device(name, argument, tensor);
    return sc_device_holding(tensor->info.data, 0) == SYMCOLL_HOST ? SYMCOLL_OK
                                                                   : refuse_device(name);
}

/* The call runs where its first tensor lies. */
static symcoll_status check_place(const char *name, sc_tensor_task *task,
                                  const symcoll_tensor *tensor) {
    sc_call *call = &task->call;
    if (task->tracked.access_count == 0) {
        call->device = tensor->info.device;
        call->on_device = call->device != SYMCOLL_HOST;
    }
    if (call->device != tensor->info.device)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: its tensors are not all on one device", name);
    return SYMCOLL_OK;
}

static symcoll_status check_writable(const char *name, const char *argument,
                                     const symcoll_tensor *tensor) {
    if (tensor->info.read_only)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` is read-only", name, argument);
    if (sc_layout_may_repeat(&tensor->info))
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `%s` cannot be written: its strides let elements overlap", name,
                        argument);
    return SYMCOLL_OK;
}

static symcoll_status check_given(const symcoll_group *group, const char *name,
                                  const symcoll_tensor *out, symcoll_type type,
                                  const symcoll_shape *shape) {
    SC_TRY(check_tensor(group, name, "out", out));
    if (out->info.type != type || !sc_shape_equal(&out->info.shape, shape))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `out` is %s x %s, but the result is %s x %s",
                        name, sc_shape_text(&out->info.shape).data, sc_types[out->info.type].name,
                        sc_shape_text(shape).data, sc_types[type].name);
    return check_writable(name, "out", out);
}

/* ---- Issuing ---- */

/* What a dry call makes from such a tensor has no data. */
static bool is_out_of_reach(const symcoll_group *group, const symcoll_tensor *tensor) {
    return group->dry && (tensor->info.device != SYMCOLL_HOST || sc_has_no_data(tensor->info.data));
}

static symcoll_status choose_output(const symcoll_group *group, const sc_tensor_request *request,
                                    size_t index, const symcoll_shape *shape,
                                    symcoll_tensor **out) {
    const char *name = request->form.name;
    symcoll_tensor *in = request->ins[index];
    if (request->destination == SC_NEW_OUTPUTS && is_out_of_reach(group, in))
        return sc_tensor_create_without_data(in->info.device, in->info.type, shape, out);
    if (request->destination == SC_NEW_OUTPUTS)
        return sc_tensor_create(name, in->info.device, in->info.type, shape, out);
    if (request->destination == SC_GIVEN_OUTPUTS) {
        *out = request->outs[index];
        return check_given(group, name, *out, in->info.type, shape);
    }
    *out = in;
    return check_writable(name, "tensor", in);
}

static sc_operand take_operand(sc_tensor_task *task, sc_tensor_access access, int dim, int parts) {
    symcoll_tensor *tensor = access.tensor;
    sc_tensor_hold(tensor);
    task->tracked.accesses[task->tracked.access_count++] = access;
    return (sc_operand){tensor, {&tensor->info, dim, parts}, tensor->info.data};
}

static symcoll_status stage(const symcoll_group *group, const char *name, sc_operand *side) {
    size_t bytes = sc_layout_bytes(&side->tensor->info);
    SC_TRY(is_out_of_reach(group, side->tensor)
               ? symcoll_dry_alloc(side->tensor->info.device, bytes, &side->packed)
               : sc_tensor_allocate(name, side->tensor->info.device, bytes, &side->packed));
    side->staged = true;
    return SYMCOLL_OK;
}

/* Whether the call would overwrite its input. A rank's own part of the output is safe. */
static bool is_in_harms_way(const symcoll_tensor *in, const symcoll_tensor *out, int rank) {
    size_t own_part = (size_t)rank * sc_layout_bytes(&in->info);
    return sc_range_overlaps(in->span, out->span) && in->span.begin != out->span.begin + own_part;
}

/* Sets up one input and its output, and gives them as a plain call takes them. */
static symcoll_status add_pair(const symcoll_group *group, const sc_tensor_request *request,
                               sc_tensor_task *task, symcoll_item *item) {
    const sc_form *form = &request->form;
    const sc_kind_info *kind = &sc_kinds[form->kind];
    bool in_place = request->destination == SC_INPUTS;
    bool sends = kind->senders == SC_EVERYONE || group->rank == form->root || group->dry;
    size_t index = task->count;
    symcoll_tensor *in = request->ins[index], *out;
    sc_outcome outcome;
    SC_TRY(check_tensor(group, form->name, in_place ? "tensor" : "in", in));
    SC_TRY(check_place(form->name, task, in));
    SC_TRY(sc_form_apply(form, group->size, &in->info.shape, &outcome));
    SC_TRY(choose_output(group, request, index, &outcome.shape, &out));
    task->digest = sc_form_digest(form, &outcome, task->digest);
    task->packs_outputs = in_place && sends;

    /* Uneven parts are runs of rows, so the tensor as a whole has their order. */
    int parts = form->uneven ? 1 : group->size;
    int in_parts = kind->scatters ? parts : 1, out_parts = kind->gathers ? parts : 1;
    sc_operand_pair *pair = &task->pairs[task->count++];
    sc_tensor_access writing = {.tensor = out, .reads = task->packs_outputs, .writes = true};
    *pair = (sc_operand_pair){.out = take_operand(task, writing, outcome.join_dim, out_parts)};
    SC_TRY(check_place(form->name, task, out));
    if (!sc_is_packed(&pair->out.packing))
        SC_TRY(stage(group, form->name, &pair->out));
    if (sends && !in_place) {
        sc_tensor_access reading = {.tensor = in, .reads = true};
        pair->in = take_operand(task, reading, outcome.cut_dim, in_parts);
        if (!sc_is_packed(&pair->in.packing) ||
            (!pair->out.staged && is_in_harms_way(in, out, group->rank)))
            SC_TRY(stage(group, form->name, &pair->in));
    }
    *item = (symcoll_item){pair->in.tensor ? pair->in.packed : pair->out.packed, pair->out.packed,
                           in->info.count / (size_t)in_parts, in->info.type};
    return SYMCOLL_OK;
}

static symcoll_status set_counts(const sc_tensor_request *request, sc_tensor_task *task) {
    const sc_form *form = &request->form;
    int rank = task->call.rank;
    if (form->send_rows[rank] != form->recv_rows[rank])
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: rank %d sends itself %zu in `send_rows`, but expects %zu in "
                        "`recv_rows`",
                        form->name, rank, form->send_rows[rank], form->recv_rows[rank]);
    size_t row = sc_shape_count(&request->ins[0]->info.shape, 1);
    size_t entries = sc_call_starts_entries(&task->call);
    task->starts = reallocarray(NULL, 2 * entries, sizeof(size_t));
    if (!task->starts)
        return sc_out_of_memory("a call");
    size_t *send_counts = task->starts + entries, *recv_counts = send_counts + task->call.size;
    for (int peer = 0; peer < task->call.size; peer++) {
        send_counts[peer] = form->send_rows[peer] * row;
        recv_counts[peer] = form->recv_rows[peer] * row;
    }
    task->call.count = 0;
    return sc_call_set_counts(&task->call, send_counts, recv_counts, task->starts);
}

static symcoll_status prepare_single(const symcoll_group *group, const sc_tensor_request *request,
                                     const symcoll_opts *opts, sc_tensor_task *task) {
    symcoll_item item;
    SC_TRY(add_pair(group, request, task, &item));
    sc_call *call = &task->call;
    call->type = item.type;
    call->count = item.count;
    call->in = item.in;
    call->out = item.out;
    if (request->form.uneven)
        SC_TRY(set_counts(request, task));
    SC_TRY(sc_call_prepare(call, opts));
    if (!call->on_device && call->for_cuda)
        return refuse_device(request->form.name);
    return sc_check_in_group(group, call);
}

static symcoll_status prepare_batch(const symcoll_group *group, const sc_tensor_request *request,
                                    const symcoll_opts *opts, sc_tensor_task *task) {
    symcoll_item *items = calloc(sc_max(request->count, 1), sizeof *items);
    if (!items)
        return sc_out_of_memory("a call");
    symcoll_status status = SYMCOLL_OK;
    for (size_t index = 0; index < request->count && status == SYMCOLL_OK; index++)
        if ((status = add_pair(group, request, task, &items[index])) != SYMCOLL_OK)
            sc_set_message("%s (at index %zu)", symcoll_last_error(), index);
    if (status == SYMCOLL_OK)
        status = sc_batch_create(group, request->form.kind, items, request->count, request->op,
                                 task->call.device, opts, &task->batch);
    free(items);
    if (status == SYMCOLL_OK && request->count > 0 && !task->call.on_device &&
        sc_batch_on_device(task->batch))
        return refuse_device(request->form.name);
    return status;
}

static symcoll_status new_task(const symcoll_group *group, const sc_tensor_request *request,
                               const symcoll_opts *opts, sc_tensor_task **created) {
    size_t pair_bytes = sizeof(sc_operand_pair) + 2 * sizeof(sc_tensor_access);
    bool fits = request->count < SIZE_MAX / 2 / pair_bytes;
    symcoll_opts known = {0};
    if (opts)
        SC_TRY(sc_read_call_options(request->form.name, opts, &known));
    sc_tensor_task *task = fits ? malloc(sizeof *task + request->count * pair_bytes) : NULL;
    if (!task)
        return sc_out_of_memory("a call");
    *task = (sc_tensor_task){.tracked.accesses = (sc_tensor_access *)&task->pairs[request->count],
                             .call = {.kind = request->form.kind,
                                      .op = request->op,
                                      .root = request->form.root,
                                      .rank = group->rank,
                                      .size = group->size,
                                      .dry = group->dry,
                                      .device = SYMCOLL_HOST,
                                      .opts = known}};
    if (known.workspace)
        symcoll_window_retain(known.workspace);
    *created = task;
    return SYMCOLL_OK;
}

static symcoll_status check_lists(const sc_tensor_request *request) {
    const char *name = request->form.name;
    bool in_place = request->destination == SC_INPUTS;
    if (request->count > 0 && !request->ins)
        return sc_null_argument(name, in_place ? "tensors" : "ins");
    if (request->count > 0 && !request->outs && !in_place)
        return sc_null_argument(name, request->coalesced ? "outs" : "out");
    return SYMCOLL_OK;
}

symcoll_status sc_functional_issue(symcoll_group *group, const sc_tensor_request *request,
                                   const symcoll_opts *opts) {
    SC_TRY(sc_group_check(request->form.name, group));
    SC_TRY(check_lists(request));
    sc_tensor_task *task;
    SC_TRY(new_task(group, request, opts, &task));
    symcoll_status status =
        (request->coalesced ? prepare_batch : prepare_single)(group, request, opts, task);
    if (status == SYMCOLL_OK)
        status = sc_tensor_task_start(group, task, request->form.name);
    size_t made = request->destination == SC_NEW_OUTPUTS ? task->count : 0;
    if (status != SYMCOLL_OK) {
        for (size_t index = 0; index < made; index++)
            symcoll_tensor_release(task->pairs[index].out.tensor);
        sc_tensor_task_abandon(task);
        return status;
    }
    for (size_t index = 0; index < made; index++)
        request->outs[index] = task->pairs[index].out.tensor;
    symcoll_work *work = &task->tracked.work;
    if (task->call.opts.work) {
        *task->call.opts.work = work;
        return SYMCOLL_OK;
    }
    if (task->count == 0) /* nothing is left to wait on */
        sc_work_settle(work);
    sc_work_release(work);
    return SYMCOLL_OK;
}
