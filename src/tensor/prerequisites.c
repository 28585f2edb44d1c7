#include "tensor/prerequisites.h"

#include "core/failure.h"

#include <stdlib.h>

symcoll_status sc_prerequisites_add(sc_prerequisites *list, symcoll_work *work,
                                    bool produces_input) {
    if ((list->count & (list->count - 1)) == 0) { /* it is full at each power of two */
        sc_prerequisite *grown =
            reallocarray(list->items, sc_max(2 * list->count, 1), sizeof *grown);
        if (!grown)
            return sc_out_of_memory("a call");
        list->items = grown;
    }
    sc_work_retain(work);
    list->items[list->count++] = (sc_prerequisite){work, produces_input};
    return SYMCOLL_OK;
}

void sc_prerequisites_clear(sc_prerequisites *list) {
    for (size_t index = 0; index < list->count; index++)
        sc_work_release(list->items[index].work);
    free(list->items);
    *list = (sc_prerequisites){0};
}

static symcoll_status pass_on(const sc_prerequisite *needed, symcoll_status status) {
    if (status == SYMCOLL_OK || !needed->produces_input)
        return SYMCOLL_OK;
    return sc_error(status, "the call that produces its input failed: %s", symcoll_last_error());
}

/* The other group's time-out bounds this, and a failure of this group cuts it short. */
static symcoll_status await(const sc_prerequisite *needed, symcoll_group *group) {
    symcoll_status status;
    while ((status = sc_work_await_for(needed->work, SC_LOOK_INTERVAL_MS)) == SYMCOLL_NOT_READY) {
        SC_TRY(sc_failure_of_group(group));
        if (atomic_load(&group->closing))
            return sc_error(SYMCOLL_ERR_ABORTED, "the group was destroyed");
    }
    return pass_on(needed, status);
}

symcoll_status sc_prerequisites_await(sc_prerequisites *list, symcoll_group *group) {
    symcoll_status status = sc_failure_of_group(group);
    for (size_t index = 0; index < list->count && status == SYMCOLL_OK; index++)
        status = await(&list->items[index], group);
    sc_prerequisites_clear(list);
    return status;
}

symcoll_status sc_prerequisites_hold(const sc_prerequisites *list, const sc_cuda_stream *stream) {
    for (size_t index = 0; index < list->count; index++) {
        sc_stream_work *needed = sc_stream_work_of(list->items[index].work);
        if (needed)
            SC_TRY(sc_stream_work_hold(needed, stream));
    }
    return sc_prerequisites_check(list);
}

symcoll_status sc_prerequisites_check(const sc_prerequisites *list) {
    for (size_t index = 0; index < list->count; index++) {
        symcoll_work *work = list->items[index].work;
        SC_TRY(pass_on(&list->items[index], sc_work_finished(work)
                                                ? sc_work_await(work)
                                                : sc_failure_of_group(work->group)));
    }
    return SYMCOLL_OK;
}
