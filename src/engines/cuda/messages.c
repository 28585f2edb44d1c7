/* Issuing a device message, and its work. The protocol is in message_state.h. */
#include "engines/cuda/message_state.h"

#include "core/turn.h"
#include "engines/cuda/arguments.h"

#include <stdlib.h>

/* ---- Work ---------------------------------------------------------------------------------- */

static sc_bell *advance(symcoll_work *work, bool may_block) {
    (void)may_block;
    return &work->finished;
}

static void destroy(symcoll_work *work) {
    sc_message_free((sc_device_message *)work);
}

/* Its mailbox and slip may be gone once it is over, and its lock keeps it from that. */
static symcoll_status hold_unless_over(sc_device_message *message, const sc_cuda_stream *stream) {
    pthread_mutex_lock(&message->lock);
    symcoll_status status = message->over ? SYMCOLL_OK : sc_message_settle(message, stream);
    pthread_mutex_unlock(&message->lock);
    return status;
}

static symcoll_status hold_stream(symcoll_work *work, void *handle) {
    sc_device_message *message = (sc_device_message *)work;
    if (!message->stream.capture && sc_work_finished(work))
        return sc_work_test(work);
    sc_cuda_stream stream;
    SC_TRY(sc_cuda_stream_on("wait", handle ? handle : message->stream.handle,
                             message->stream.device, &stream));
    if (stream.capture == message->stream.capture)
        SC_TRY(hold_unless_over(message, &stream));
    else if (!message->stream.capture) /* a graph cannot wait for what is outside it */
        return sc_work_await(work);
    else if (message->role == SC_RECEIVER && !sc_message_is_settled(message))
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "wait: the recv was captured, and must be waited for in that capture");
    if (atomic_load(&message->cancelled))
        return sc_refuse_closed(sc_message_name(message));
    return sc_failure_of_group(work->group);
}

/* Nothing runs during a capture, so captured work finishes at once. */
static void begin_work(sc_device_message *message) {
    static const sc_work_class work_class = {advance, destroy, .hold_stream = hold_stream};
    sc_work_begin(&message->work, &work_class, message->mailbox->group);
    sc_work_retain(&message->work); /* the mailbox's */
    if (message->stream.capture)
        sc_work_finish(&message->work, SYMCOLL_OK);
}

/* ---- Matching ------------------------------------------------------------------------------ */

static symcoll_status compare(const sc_slip *slip, const sc_slip *own) {
    const sc_slip *sent = own->first == SC_SENDER ? own : slip;
    const sc_slip *expected = own->first == SC_SENDER ? slip : own;
    int sender = slip->ranks[SC_SENDER], receiver = slip->ranks[SC_RECEIVER];
    const sc_type_info *one = &sc_types[sent->type], *other = &sc_types[expected->type];
    if (sent->type != expected->type || sent->bytes != expected->bytes)
        return sc_error(SYMCOLL_ERR_MISMATCH, "rank %d sent %zu x %s, rank %d expected %zu x %s",
                        sender, sent->bytes / one->size, one->name, receiver,
                        expected->bytes / other->size, other->name);
    if (sent->captured != expected->captured)
        return sc_error(SYMCOLL_ERR_MISMATCH, "rank %d captured it in a graph, but rank %d did not",
                        sent->captured ? sender : receiver, sent->captured ? receiver : sender);
    return SYMCOLL_OK;
}

/* After a failure, the owner may not have seen in time that this side holds the slip. */
static symcoll_status claim(sc_device_message *message, const sc_slip *own) {
    symcoll_status status = sc_failure_of_group(message->mailbox->group);
    if (status == SYMCOLL_OK)
        status = compare(message->slip, own);
    if (status == SYMCOLL_OK && message->bytes > 0)
        status = sc_stage_reach(message);
    if (status == SYMCOLL_OK) {
        message->holds_up_sender =
            message->role == SC_RECEIVER && message->has_handle &&
            !atomic_compare_exchange_strong(&message->slip->fate, &(sc_stage_fate){SC_FATE_OPEN},
                                            SC_KEPT);
        atomic_store(&message->slip->claimed.state, SC_LATCH_SET);
        return SYMCOLL_OK;
    }
    status = sc_message_fail(message, status);
    atomic_store(&message->slip->held[message->role], false);
    return status;
}

/* A stage is found without the lock, so the peer may have come by the time that there is one. */
static symcoll_status match(sc_device_message *message, const sc_call *call) {
    sc_device_mailbox *mailbox = message->mailbox;
    sc_slip own = {.first = message->role,
                   .captured = message->stream.capture != 0,
                   .type = call->type,
                   .tag = call->tag,
                   .device = mailbox->device,
                   .bytes = message->bytes};
    own.ranks[message->role] = call->rank;
    own.ranks[sc_other_role(message->role)] = call->peer;
    bool relays = sc_mailbox_relays(mailbox);
    if (!relays)
        SC_TRY(sc_slip_find(mailbox, &own, false, &message->slip));
    if (message->slip)
        return claim(message, &own);
    symcoll_status status = message->bytes > 0 ? sc_stage_provide(message) : SYMCOLL_OK;
    if (message->stage)
        own.location = message->stage->location;
    if (status == SYMCOLL_OK)
        status = relays ? sc_slip_take(mailbox, &own, &message->slip)
                        : sc_slip_find(mailbox, &own, true, &message->slip);
    if (status != SYMCOLL_OK)
        return sc_error(status, "%s: %s", sc_call_name(call), symcoll_last_error());
    if (message->slip->first == message->role)
        return SYMCOLL_OK;
    sc_stage_leave(message);
    return claim(message, &own);
}

static void note_source(sc_device_message *message, int *source) {
    int sender = message->slip->ranks[SC_SENDER];
    if (!source || message->role != SC_RECEIVER)
        return;
    message->awaits_source = sender == SYMCOLL_ANY_SOURCE;
    if (message->awaits_source)
        message->source = source;
    else
        *source = sender;
}

/* ---- Issuing ------------------------------------------------------------------------------- */

/* It is watched before it reaches the stream, since adding to that can block on earlier calls. If
 * the driver fails, what the stream has got is unknown, and the message stays for good. */
static symcoll_status post(sc_device_message *message, symcoll_work **work) {
    sc_device_mailbox *mailbox = message->mailbox;
    pthread_mutex_lock(&message->lock);
    sc_process_lock();
    TAILQ_INSERT_TAIL(&mailbox->messages, message, link);
    sc_process_unlock();
    symcoll_status status = sc_message_start(message);
    if (status == SYMCOLL_OK && work) {
        begin_work(message);
        *work = &message->work;
    }
    message->started = status == SYMCOLL_OK;
    if (!message->started)
        message->source = NULL;
    pthread_mutex_unlock(&message->lock);
    sc_courier_alert(mailbox);
    return status;
}

static symcoll_status issue(sc_device_mailbox *mailbox, const sc_call *call, void *memory,
                            const sc_cuda_stream *stream) {
    sc_device_message *message = malloc(sizeof *message);
    if (!message)
        return sc_out_of_memory("a message");
    *message = (sc_device_message){
        .mailbox = mailbox,
        .role = call->kind == SC_SEND ? SC_SENDER : SC_RECEIVER,
        .has_handle = call->opts.work != NULL,
        .tag = call->tag,
        .buffer = memory,
        .bytes = call->part_bytes,
        .timeout_ms = call->opts.timeout_ms,
        .stream = *stream,
        .event_stream = stream->id,
        .issued_ns = sc_now_ns(),
        .host_call = *call,
        .waits_at_issue = sc_janitor_waits_expected(),
        .settled_on = SC_NOT_SETTLED,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    symcoll_status status = message->has_handle
                                ? sc_verb(sc_gpu->create_event(stream->device, &message->event))
                                : SYMCOLL_OK;
    if (status == SYMCOLL_OK)
        status = match(message, call);
    if (status != SYMCOLL_OK) {
        sc_stage_leave(message);
        sc_message_free(message);
        return status;
    }
    note_source(message, call->opts.source);
    return post(message, call->opts.work);
}

static symcoll_status find_stream(const sc_call *call, const void *memory, sc_cuda_stream *stream) {
    const char *function = sc_call_name(call);
    int device = SC_NO_DEVICE;
    SC_TRY(sc_cuda_load(function));
    if (call->part_bytes > 0)
        SC_TRY(sc_cuda_device_holding(function, "buffer", memory, call->part_bytes,
                                      "the call has a `stream`", &device));
    else if (!call->opts.stream)
        device = sc_call_buffers_device(call);
    return sc_cuda_stream_on(function, call->opts.stream, device, stream);
}

symcoll_status sc_device_message_issue(symcoll_group *group, const sc_call *call,
                                       sc_host_messenger on_host) {
    void *memory = call->kind == SC_SEND ? (void *)call->in : call->out;
    sc_cuda_stream stream;
    SC_TRY(sc_failure_of_group(group));
    if (!group->hosts)
        SC_TRY(sc_cuda_check_group(sc_call_name(call), group));
    SC_TRY(find_stream(call, memory, &stream));
    if (stream.capture)
        SC_TRY(sc_require_one_host(sc_call_name(call), "a captured message", group));
    sc_device_mailbox *mailbox;
    SC_TRY(sc_mailbox_visit(group, sc_call_name(call), stream.device, &mailbox));
    mailbox->issue_on_host = on_host;
    symcoll_status status = issue(mailbox, call, memory, &stream);
    sc_mailbox_end_visit(mailbox);
    return status;
}
