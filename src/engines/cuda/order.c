/* A rank's calls on a group run one after another, whatever their streams.
 *
 * Each takes a *serial*, which its stream stores on the board as its last act. A call on another
 * stream than the last begins by awaiting that. The same word tells the host what is finished,
 * without a call to the driver.
 *
 * A captured call has no serial, as it may run any number of times. Within a graph, an event orders
 * it after the one before. Whoever launches the graph orders that with the group's other calls. The
 * engine keeps a record of the graph, and all that its calls need, for as long as it exists. */
#include "engines/cuda/round.h"

#include <stdlib.h>

/* Just short of the word's wrap, so that every test crosses it. */
#define SERIAL_ZERO ((uint64_t)UINT32_MAX - 8)

void sc_order_start(sc_cuda *cuda) {
    cuda->issued = SERIAL_ZERO;
    atomic_store(&sc_own_port(cuda)->finished.stamp, (uint32_t)SERIAL_ZERO);
    atomic_store(&sc_own_port(cuda)->arrived.stamp, SC_SERVED);
}

uint64_t sc_order_finished(const sc_cuda *cuda) {
    uint32_t shown = atomic_load(&sc_own_port(cuda)->finished.stamp);
    return cuda->issued - (uint32_t)((uint32_t)cuda->issued - shown);
}

/* ---- Records ------------------------------------------------------------------------------- */

static void forget_calls(struct sc_pending_list *calls, uint64_t up_to) {
    for (sc_pending *call; (call = STAILQ_FIRST(calls)) && call->serial <= up_to;) {
        STAILQ_REMOVE_HEAD(calls, link);
        free(call);
    }
}

static void dispose_of_capture(sc_errand *errand) {
    sc_capture *capture = (sc_capture *)errand;
    sc_gpu->destroy_event(capture->device, capture->event);
    forget_calls(&capture->calls, UINT64_MAX);
    free(capture);
}

void sc_order_forget_finished(sc_cuda *cuda) {
    forget_calls(&cuda->pending, sc_order_finished(cuda));
    for (sc_capture *capture = LIST_FIRST(&cuda->captures), *next; capture; capture = next) {
        next = LIST_NEXT(capture, link);
        if (atomic_load(&capture->ended)) {
            LIST_REMOVE(capture, link);
            sc_loans_end_holds(capture);
            sc_janitor_add(&capture->disposal);
        }
    }
}

static const sc_pending *find_in(const struct sc_pending_list *calls, uint16_t number) {
    const sc_pending *call = STAILQ_FIRST(calls);
    while (call && (uint16_t)call->number != number)
        call = STAILQ_NEXT(call, link);
    return call;
}

const sc_pending *sc_order_find(const sc_cuda *cuda, uint16_t number) {
    const sc_pending *call = find_in(&cuda->pending, number);
    for (sc_capture *capture = LIST_FIRST(&cuda->captures); capture && !call;
         capture = LIST_NEXT(capture, link))
        call = find_in(&capture->calls, number);
    return call;
}

/* Before anything is added to the stream, since adding can block on the calls before. */
static symcoll_status note(sc_cuda *cuda, const sc_call *call) {
    sc_pending *pending = call ? malloc(sizeof *pending) : NULL;
    if (call && !pending)
        return sc_out_of_memory("a call");
    sc_process_lock();
    forget_calls(&cuda->pending, sc_order_finished(cuda));
    cuda->issued += !cuda->capture;
    if (pending) {
        *pending = (sc_pending){cuda->issued, cuda->group->call_number, sc_call_name(call),
                                sc_wait_in(cuda->group, call->opts.timeout_ms, NULL).timeout_ms,
                                cuda->worker};
        STAILQ_INSERT_TAIL(cuda->capture ? &cuda->capture->calls : &cuda->pending, pending, link);
    }
    sc_process_unlock();
    return SYMCOLL_OK;
}

/* ---- Captured calls ------------------------------------------------------------------------ */

static void note_graph_ended(void *capture) {
    atomic_store(&((sc_capture *)capture)->ended, true);
}

static symcoll_status add_capture(sc_cuda *cuda) {
    sc_capture *capture = malloc(sizeof *capture);
    if (!capture)
        return sc_out_of_memory("a graph");
    *capture = (sc_capture){{dispose_of_capture},
                            cuda->stream.capture,
                            cuda->device,
                            .last_stream_id = cuda->stream.id};
    STAILQ_INIT(&capture->calls);
    symcoll_status status = sc_verb(sc_gpu->create_event(cuda->device, &capture->event));
    if (status != SYMCOLL_OK) {
        free(capture);
        return status;
    }
    status = sc_verb(sc_gpu->tie_to_graph(&cuda->stream, note_graph_ended, capture));
    if (status != SYMCOLL_OK) {
        dispose_of_capture(&capture->disposal);
        return status;
    }
    sc_process_lock();
    LIST_INSERT_HEAD(&cuda->captures, capture, link);
    sc_process_unlock();
    cuda->capture = capture;
    return SYMCOLL_OK;
}

static symcoll_status join_capture(sc_cuda *cuda) {
    sc_process_lock();
    sc_capture *capture = LIST_FIRST(&cuda->captures);
    while (capture && capture->id != cuda->stream.capture)
        capture = LIST_NEXT(capture, link);
    sc_process_unlock();
    if (!capture)
        return add_capture(cuda);
    cuda->capture = capture;
    if (capture->last_stream_id != cuda->stream.id)
        SC_TRY(sc_verb(sc_gpu->await_event(&cuda->stream, capture->event)));
    capture->last_stream_id = cuda->stream.id;
    return SYMCOLL_OK;
}

/* ---- Any call ------------------------------------------------------------------------------ */

/* This wait needs no release: it is for this rank's own stream, whose waits have theirs. */
static symcoll_status await_last_stream(sc_cuda *cuda) {
    bool same_stream = cuda->stream.id == cuda->last_stream_id;
    cuda->last_stream_id = cuda->stream.id;
    if (same_stream || sc_order_finished(cuda) == cuda->issued)
        return SYMCOLL_OK;
    return sc_add_flag(cuda, SC_FLAG_AWAIT_COUNT, &sc_own_port(cuda)->finished,
                       (uint32_t)cuda->issued);
}

symcoll_status sc_order_begin(sc_cuda *cuda, const sc_call *call) {
    cuda->capture = NULL;
    cuda->kernel_finishes = false;
    cuda->flag_count = 0;
    SC_TRY(cuda->stream.capture ? join_capture(cuda) : await_last_stream(cuda));
    return note(cuda, call);
}

static symcoll_status finish(sc_cuda *cuda) {
    if (!cuda->capture && !cuda->kernel_finishes)
        SC_TRY(
            sc_add_flag(cuda, SC_FLAG_STORE, &sc_own_port(cuda)->finished, (uint32_t)cuda->issued));
    SC_TRY(sc_flush_flags(cuda));
    return cuda->capture ? sc_verb(sc_gpu->record_event(&cuda->stream, cuda->capture->event))
                         : SYMCOLL_OK;
}

/* A call that was cut short finishes too, so that the engine can be disposed of. */
symcoll_status sc_order_end(sc_cuda *cuda, symcoll_status status) {
    if (status == SYMCOLL_OK)
        return finish(cuda);
    sc_text cause = {0};
    sc_text_add(&cause, "%s", symcoll_last_error());
    finish(cuda);
    return sc_error(status, "%s", cause.data);
}
