/* A small blocking message needs no transfer while the mailbox has none pending: nothing is ahead
 * of it, and nothing else needs this thread to move it on. So a send goes straight into its link,
 * and a receive watches its link for a moment before it is posted. It takes the next cell only if
 * that is the whole message that it asks for, and no unmatched one may be due first.
 *
 * All of that is tested under the lock, together with the taking. A transfer that another thread
 * posts meanwhile therefore only sends this one the usual way, which also words every error. */
#include "messages/shortcut.h"

#include "core/failure.h"
#include "kernels/copy.h"

static bool is_idle(const sc_mailbox *mailbox) {
    return LIST_EMPTY(&mailbox->pending) && !mailbox->closed && !sc_failure_word(mailbox->group);
}

static bool send_now(sc_mailbox *mailbox, const sc_call *call) {
    sc_link *out = &mailbox->peers[call->peer].out;
    const sc_envelope envelope = {SC_EAGER, (uint8_t)call->type, call->tag, call->part_bytes};
    pthread_mutex_lock(&mailbox->lock);
    bool sent = is_idle(mailbox) && out->committed && sc_link_may_be_eager(out, envelope.bytes) &&
                sc_link_send_eager(out, &envelope, call->in);
    pthread_mutex_unlock(&mailbox->lock);
    return sent;
}

static bool may_take_next(sc_mailbox *mailbox, const sc_call *call) {
    return is_idle(mailbox) && TAILQ_EMPTY(&sc_mailbox_bucket(mailbox, call->tag)->unmatched);
}

static bool take_next(sc_link *in, const sc_call *call) {
    sc_arrival next;
    if (!sc_link_peek(in, &next) || next.envelope.purpose != SC_EAGER ||
        next.envelope.tag != call->tag || next.envelope.type != call->type ||
        next.envelope.bytes != call->part_bytes)
        return false;
    sc_copy(in->kernels, call->out, next.payload, call->part_bytes);
    sc_link_return_credit(in, call->part_bytes);
    sc_link_drop(in, &next);
    if (call->opts.source)
        *call->opts.source = call->peer;
    return true;
}

static bool receive_soon(sc_mailbox *mailbox, const sc_call *call, int *spins) {
    sc_link *in = &mailbox->peers[call->peer].in;
    pthread_mutex_lock(&mailbox->lock);
    sc_lookout next = sc_link_lookout(in);
    if (may_take_next(mailbox, call) && !sc_lookout_sees(next)) {
        pthread_mutex_unlock(&mailbox->lock);
        sc_lookout_spin(next, spins, *spins);
        pthread_mutex_lock(&mailbox->lock);
    }
    bool taken = may_take_next(mailbox, call) && take_next(in, call);
    pthread_mutex_unlock(&mailbox->lock);
    return taken;
}

bool sc_message_shortcut(sc_mailbox *mailbox, const sc_call *call, int *spins) {
    const symcoll_group *group = mailbox->group;
    if (call->part_bytes == 0 || call->part_bytes > SC_LARGEST_EAGER ||
        call->peer == SYMCOLL_ANY_SOURCE || !sc_group_is_local(group, call->peer))
        return false;
    bool done =
        call->kind == SC_SEND ? send_now(mailbox, call) : receive_soon(mailbox, call, spins);
    if (done)
        sc_bell_ring(&sc_group_port(group, call->peer)->mail_bell);
    return done;
}
