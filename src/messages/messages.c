/* Who drives the mailbox: every thread that posts or waits for a transfer, and the courier for
 * asynchronous ones that nobody waits for. The courier is not the worker of the group's
 * collectives, so a message moves on while this rank waits in one of those. */
#include "messages/messages.h"

#include "core/diagnosis.h"
#include "core/turn.h"
#include "messages/shortcut.h"

#include <stdlib.h>

/* Watching one word notices a cell sooner than a pass through the mailbox does. */
enum { SPINS_BETWEEN_PASSES = 16 };

static sc_bell *mail_bell(const sc_mailbox *mailbox) {
    return &mailbox->group->port->mail_bell;
}

static symcoll_status outcome_of(const symcoll_group *group, const sc_transfer *transfer) {
    if (!transfer->failed)
        return SYMCOLL_OK;
    SC_TRY(sc_failure_of_group(group));
    return sc_refuse_closed(transfer->sends ? "send" : "recv");
}

/* Unlocks, finishes the work that has ended, and tells this rank's other threads of any news. */
static void leave(sc_mailbox *mailbox, bool news) {
    sc_transfer *ended = TAILQ_FIRST(&mailbox->ended);
    TAILQ_INIT(&mailbox->ended);
    pthread_mutex_unlock(&mailbox->lock);
    news |= ended != NULL;
    for (sc_transfer *next; ended; ended = next) {
        next = TAILQ_NEXT(ended, in_queue);
        sc_work_finish(&ended->work, outcome_of(mailbox->group, ended));
    }
    if (news)
        sc_bell_ring(mail_bell(mailbox));
}

static sc_bell *advance(symcoll_work *work, bool may_block) {
    (void)may_block;
    sc_mailbox *mailbox = work->group->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    bool moved = sc_mailbox_progress(mailbox);
    leave(mailbox, moved);
    return moved ? NULL : mail_bell(mailbox);
}

static sc_bell *courier_step(sc_worker *courier) {
    sc_mailbox *mailbox = (sc_mailbox *)courier;
    pthread_mutex_lock(&mailbox->lock);
    bool moved = sc_mailbox_progress(mailbox);
    moved |= sc_mailbox_look(mailbox);
    bool needed = mailbox->asynchronous_count > 0;
    leave(mailbox, moved);
    return moved ? NULL : needed ? mail_bell(mailbox) : &courier->alarm;
}

static void destroy(symcoll_work *work) {
    free(work);
}

static sc_transfer transfer_for(const symcoll_group *group, const sc_call *call) {
    bool sends = call->kind == SC_SEND;
    return (sc_transfer){
        .asynchronous = call->opts.work != NULL,
        .sends = sends,
        .type = call->type,
        .peer = call->peer,
        .tag = call->tag,
        .buffer = call->part_bytes == 0 ? ""
                  : sends               ? (char *)call->in
                                        : call->out,
        .bytes = call->part_bytes,
        .source = sends ? NULL : call->opts.source,
        .timeout_ms = sc_wait_in(group, call->opts.timeout_ms, NULL).timeout_ms,
        .own_timeout = call->opts.timeout_ms != 0,
        .idle_since_ms = -1,
    };
}

static symcoll_status post_asynchronous(sc_mailbox *mailbox, const sc_call *call) {
    static const sc_work_class work_class = {advance, destroy, .spins = true};
    sc_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return sc_out_of_memory("a message");
    *transfer = transfer_for(mailbox->group, call);
    pthread_mutex_lock(&mailbox->lock);
    symcoll_status status =
        mailbox->closed ? sc_refuse_closed(sc_call_name(call)) : sc_worker_start(&mailbox->courier);
    if (status != SYMCOLL_OK) {
        pthread_mutex_unlock(&mailbox->lock);
        free(transfer);
        return status;
    }
    sc_work_begin(&transfer->work, &work_class, mailbox->group);
    *call->opts.work = &transfer->work;
    sc_mailbox_post(mailbox, transfer);
    bool ended = transfer->ended;
    leave(mailbox, true);
    if (!ended)
        sc_worker_notify(&mailbox->courier, call->kind == SC_SEND ? 0 : call->part_bytes);
    return SYMCOLL_OK;
}

static symcoll_status look(sc_wait *wait, bool expired) {
    sc_look_behind(wait, expired);
    sc_mailbox *mailbox = ((sc_group_wait *)wait)->group->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    bool news = sc_mailbox_look(mailbox);
    leave(mailbox, news);
    return SYMCOLL_OK;
}

/* The mailbox's look applies the time-out, and always ends the transfer before this returns. */
static symcoll_status await_transfer(sc_mailbox *mailbox, sc_transfer *transfer, int spins) {
    symcoll_group *group = mailbox->group;
    sc_group_wait wait = {sc_wait_in(group, INT64_MAX, look), group};
    wait.wait.spins = spins;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->closed)
        transfer->failed = transfer->ended = true;
    else
        sc_mailbox_post(mailbox, transfer);
    for (;;) {
        bool moved = transfer->ended || sc_mailbox_progress(mailbox), ended = transfer->ended;
        sc_lookout next = {0};
        if (!moved && transfer->peer != SYMCOLL_ANY_SOURCE)
            next = sc_link_lookout(&mailbox->peers[transfer->peer].in);
        leave(mailbox, moved);
        if (ended)
            return outcome_of(group, transfer);
        if (moved)
            sc_wait_refresh(&wait.wait, group->spins);
        else if (!next.number || !sc_lookout_spin(next, &wait.wait.spins, SPINS_BETWEEN_PASSES))
            sc_wait_on_bell(&wait.wait, mail_bell(mailbox));
        pthread_mutex_lock(&mailbox->lock);
    }
}

static symcoll_status run_blocking(sc_mailbox *mailbox, const sc_call *call) {
    SC_TRY(sc_may_block(sc_call_name(call)));
    int spins = mailbox->group->spins;
    if (sc_message_shortcut(mailbox, call, &spins))
        return SYMCOLL_OK;
    sc_transfer transfer = transfer_for(mailbox->group, call);
    return await_transfer(mailbox, &transfer, spins);
}

symcoll_status sc_messages_issue(symcoll_group *group, const sc_call *call) {
    SC_TRY(sc_failure_of_group(group));
    sc_group_retain(group); /* another thread may destroy it meanwhile */
    symcoll_status status = call->opts.work ? post_asynchronous(group->mailbox, call)
                                            : run_blocking(group->mailbox, call);
    sc_group_release(group);
    return status;
}

symcoll_status sc_messages_open(symcoll_group *group) {
    sc_mailbox *mailbox =
        calloc(1, sizeof *mailbox + (size_t)group->size * sizeof(sc_correspondent));
    if (!mailbox)
        return sc_out_of_memory("a group");
    mailbox->courier = (sc_worker){.step = courier_step, .group = group};
    mailbox->group = group;
    pthread_mutex_init(&mailbox->lock, NULL);
    TAILQ_INIT(&mailbox->ended);
    sc_mailbox_abandon(mailbox); /* which leaves every queue empty */
    group->mailbox = mailbox;
    return SYMCOLL_OK;
}

void sc_messages_connect(symcoll_group *group) {
    for (int rank = 0; rank < group->size; rank++) {
        sc_link_open(&group->mailbox->peers[rank].out, group, group->rank, rank);
        sc_link_open(&group->mailbox->peers[rank].in, group, rank, group->rank);
    }
}

bool sc_messages_under_way(symcoll_group *group) {
    sc_mailbox *mailbox = group->mailbox;
    if (!mailbox)
        return false;
    pthread_mutex_lock(&mailbox->lock);
    bool moved = sc_mailbox_progress(mailbox), any = false;
    for (sc_transfer *each = LIST_FIRST(&mailbox->pending); each;
         each = LIST_NEXT(each, in_pending))
        any |= each->asynchronous && (each->sends || each->matched);
    leave(mailbox, moved);
    return any;
}

void sc_messages_close(symcoll_group *group) {
    sc_mailbox *mailbox = group->mailbox;
    if (!mailbox || !group->port)
        return;
    pthread_mutex_lock(&mailbox->lock);
    mailbox->closed = true;
    /* A peer may yet read the buffer of an unfinished send, and must not take that for success. */
    for (sc_transfer *each = LIST_FIRST(&mailbox->pending); each;
         each = LIST_NEXT(each, in_pending))
        if (each->sends)
            sc_failure_abort(group);
    sc_mailbox_abandon(mailbox);
    for (int rank = 0; rank < group->size; rank++)
        sc_heap_view_close(&mailbox->peers[rank].view);
    leave(mailbox, true);
    sc_worker_stop(&mailbox->courier);
}
