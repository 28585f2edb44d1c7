/* Waiting on a tensor, for the calls that the registry finds on its memory. */
#include "tensor/registry.h"

/* The earliest error among the writes that a wait has met. */
typedef struct first_error {
    symcoll_work *work;
    uint64_t serial;
} first_error;

/* Takes over the reference to its work. A callback must not block, and is refused instead. */
static symcoll_status wait_for_access(sc_tensor_access *access, first_error *first) {
    symcoll_work *work = &access->call->work;
    symcoll_status status = sc_may_block("tensor_wait") == SYMCOLL_OK ? sc_work_await(work)
                                                                      : sc_work_await_for(work, 0);
    bool has_result = status != SYMCOLL_NOT_READY && access->writes;
    if (has_result)
        sc_registry_waited(access);
    if (has_result && status != SYMCOLL_OK && access->node.serial < first->serial) {
        symcoll_work *later = first->work;
        *first = (first_error){work, access->node.serial};
        work = later;
    }
    if (work)
        sc_work_release(work);
    return status == SYMCOLL_NOT_READY ? sc_may_block("tensor_wait") : SYMCOLL_OK;
}

static symcoll_status wait_for_tasks(const sc_storage *storage) {
    first_error first = {NULL, UINT64_MAX};
    symcoll_status status = SYMCOLL_OK;
    uint64_t newest = 0;
    sc_tensor_access *access;
    while (status == SYMCOLL_OK && (access = sc_registry_retain_pending(storage, &newest)))
        status = wait_for_access(access, &first);
    if (first.work) {
        status = sc_work_await(first.work); /* for its message */
        sc_work_release(first.work);
    }
    return status;
}

static symcoll_status hold_streams(const sc_storage *storage, void *stream) {
    sc_prerequisites joined = {0};
    symcoll_status error = sc_registry_join(storage, &joined);
    sc_text message = {0};
    sc_text_add(&message, "%s", error == SYMCOLL_OK ? "" : symcoll_last_error());
    for (size_t index = 0; index < joined.count; index++) {
        symcoll_work *work = joined.items[index].work;
        symcoll_status status = work->work_class->hold_stream(work, stream);
        if (joined.items[index].produces_input)
            sc_work_settle(work);
        if (status != SYMCOLL_OK && error == SYMCOLL_OK) {
            error = status;
            sc_text_add(&message, "%s", symcoll_last_error());
        }
    }
    sc_prerequisites_clear(&joined);
    return error == SYMCOLL_OK ? SYMCOLL_OK : sc_error(error, "%s", message.data);
}

/* A tensor on a device can have tasks too: those of a dry run. */
static symcoll_status wait_for_calls(const symcoll_tensor *tensor, void *stream) {
    if (sc_tensor_inherited(tensor))
        return SYMCOLL_OK;
    if (tensor->info.device != SYMCOLL_HOST)
        SC_TRY(hold_streams(tensor->storage, stream));
    return wait_for_tasks(tensor->storage);
}

symcoll_status symcoll_tensor_wait(symcoll_tensor *tensor) {
    return tensor ? wait_for_calls(tensor, NULL) : sc_null_argument("tensor_wait", "tensor");
}

symcoll_status symcoll_tensor_wait_on_stream(symcoll_tensor *tensor, void *stream) {
    if (!tensor)
        return sc_null_argument("tensor_wait_on_stream", "tensor");
    if (tensor->info.device == SYMCOLL_HOST)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "tensor_wait_on_stream: `tensor` is in host memory");
    return wait_for_calls(tensor, stream);
}

symcoll_status symcoll_tensor_needs_wait(symcoll_tensor *tensor, int *needs_wait) {
    if (!tensor || !needs_wait)
        return sc_null_argument("tensor_needs_wait", tensor ? "needs_wait" : "tensor");
    *needs_wait = !sc_tensor_inherited(tensor) && sc_registry_has_pending(tensor->storage);
    return SYMCOLL_OK;
}
