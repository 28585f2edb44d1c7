/* How a message travels.
 *
 *   small, within the receiver's budget   EAGER ->
 *   else, from symmetric memory           OFFER ->   (the receiver reads it)   <- PULLED
 *   else                                  OFFER ->   <- ACCEPT   FRAGMENT ... ->
 *
 * Order. Envelopes leave in the order of their sends and are matched in the order of arrival,
 * against receives in the order of posting. Fragments follow the order of the ACCEPTs.
 *
 * No deadlock. A rank takes cells from a peer whenever it has any transfer pending with it, and an
 * envelope that matches nothing moves to a private list. So a receive reaches its message behind
 * any number of others, and a reply reaches a sender that waits for it. What the list holds of
 * payload is bounded by the sender's credit.
 *
 * Late peers. Only a receiver writes to its buffer. It reads a sender's only after a match, and
 * then tests the failure word, which a sender sets before it gives up (see core/failure.c). */
#include "messages/mailbox.h"

#include "core/failure.h"
#include "kernels/copy.h"
#include "memory/heap.h"
#include "messages/remote_link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALLEST_FRAGMENT (16 * SC_KIB)
#define SMALLEST_REMOTE_FRAGMENT (64 * SC_KIB) /* across hosts, each cell costs system calls */
/* How much is pulled at a time, with the lock held. */
#define PULL_BYTES (1 * SC_MIB)
#define SMALLEST_STREAMED_MESSAGE (16 * SC_MIB)

static size_t *pending_count(sc_mailbox *mailbox, int peer) {
    return peer == SYMCOLL_ANY_SOURCE ? &mailbox->from_anyone : &mailbox->peers[peer].pending;
}

static void note_movement(sc_mailbox *mailbox, const sc_transfer *transfer) {
    if (mailbox->oldest_moved == 0 || transfer->serial < mailbox->oldest_moved)
        mailbox->oldest_moved = transfer->serial;
}

/* The transfer is in no queue. */
static void end(sc_mailbox *mailbox, sc_transfer *transfer) {
    LIST_REMOVE(transfer, in_pending);
    --*pending_count(mailbox, transfer->peer);
    if (transfer->source && !transfer->failed)
        *transfer->source = transfer->peer;
    note_movement(mailbox, transfer);
    transfer->ended = true;
    mailbox->asynchronous_count -= transfer->asynchronous;
    if (transfer->asynchronous)
        TAILQ_INSERT_TAIL(&mailbox->ended, transfer, in_queue);
}

void sc_mailbox_abandon(sc_mailbox *mailbox) {
    for (sc_bucket *bucket = mailbox->buckets; bucket < mailbox->buckets + SC_TAG_BUCKETS;
         bucket++) {
        for (sc_unmatched *each = TAILQ_FIRST(&bucket->unmatched), *next; each; each = next) {
            next = TAILQ_NEXT(each, in_bucket);
            free(each);
        }
        TAILQ_INIT(&bucket->unmatched);
        TAILQ_INIT(&bucket->posted);
    }
    for (int rank = 0; rank < mailbox->group->size; rank++) {
        sc_correspondent *peer = &mailbox->peers[rank];
        TAILQ_INIT(&peer->to_announce);
        TAILQ_INIT(&peer->offered);
        TAILQ_INIT(&peer->to_stream);
        TAILQ_INIT(&peer->to_fill);
        TAILQ_INIT(&peer->to_pull);
    }
    for (sc_transfer *transfer; (transfer = LIST_FIRST(&mailbox->pending));) {
        transfer->failed = true;
        end(mailbox, transfer);
    }
}

void sc_mailbox_fail(sc_mailbox *mailbox, const sc_transfer *transfer, symcoll_status status) {
    char context[64];
    if (transfer)
        snprintf(context, sizeof context, "%s with tag %d", transfer->sends ? "send" : "recv",
                 transfer->tag);
    sc_failure_report(mailbox->group, sc_group_current_call(mailbox->group), status,
                      transfer ? context : "send or recv");
    sc_mailbox_abandon(mailbox);
}

/* ---- Receiving ----------------------------------------------------------------------------- */

static void deliver(sc_mailbox *mailbox, sc_transfer *receive, const void *from, size_t bytes) {
    char *to = receive->buffer + receive->moved;
    if (receive->bytes >= SMALLEST_STREAMED_MESSAGE) {
        sc_copy_streaming(mailbox->group->kernels, to, from, bytes);
        sc_streaming_fence();
    } else if (bytes > 0) {
        sc_copy(mailbox->group->kernels, to, from, bytes);
    }
    receive->moved += bytes;
    note_movement(mailbox, receive);
}

static symcoll_status match(sc_mailbox *mailbox, sc_transfer *receive, int sender,
                            const sc_envelope *envelope, const void *payload) {
    if (envelope->type != receive->type || envelope->bytes != receive->bytes) {
        const sc_type_info *sent = &sc_types[envelope->type], *expected = &sc_types[receive->type];
        sc_set_message("rank %d sent %zu x %s, rank %d expected %zu x %s", sender,
                       envelope->bytes / sent->size, sent->name, mailbox->group->rank,
                       receive->bytes / expected->size, expected->name);
        sc_mailbox_fail(mailbox, receive, SYMCOLL_ERR_MISMATCH);
        return SYMCOLL_ERR_MISMATCH;
    }
    sc_correspondent *peer = &mailbox->peers[sender];
    --*pending_count(mailbox, receive->peer);
    receive->peer = sender;
    receive->matched = true;
    peer->pending++;
    if (envelope->purpose == SC_EAGER) {
        deliver(mailbox, receive, payload, receive->bytes);
        sc_link_return_credit(&peer->in, receive->bytes);
        end(mailbox, receive);
        return SYMCOLL_OK;
    }
    receive->handle = envelope->handle;
    memcpy(&receive->heap_offset, payload, sizeof receive->heap_offset);
    if (peer->in.span)
        receive->heap_offset = SC_NOT_SYMMETRIC;
    sc_transfers *next =
        receive->heap_offset == SC_NOT_SYMMETRIC ? &peer->to_announce : &peer->to_pull;
    TAILQ_INSERT_TAIL(next, receive, in_queue);
    return SYMCOLL_OK;
}

static bool takes(const sc_transfer *receive, int sender, int tag) {
    return receive->tag == tag && (receive->peer == sender || receive->peer == SYMCOLL_ANY_SOURCE);
}

static void post_receive(sc_mailbox *mailbox, sc_transfer *receive) {
    sc_bucket *bucket = sc_mailbox_bucket(mailbox, receive->tag);
    sc_unmatched *message = TAILQ_FIRST(&bucket->unmatched);
    while (message && !takes(receive, message->sender, message->envelope.tag))
        message = TAILQ_NEXT(message, in_bucket);
    if (!message) {
        TAILQ_INSERT_TAIL(&bucket->posted, receive, in_queue);
        return;
    }
    TAILQ_REMOVE(&bucket->unmatched, message, in_bucket);
    match(mailbox, receive, message->sender, &message->envelope, message->payload);
    free(message);
}

static symcoll_status take_envelope(sc_mailbox *mailbox, int sender, const sc_arrival *arrival) {
    sc_bucket *bucket = sc_mailbox_bucket(mailbox, arrival->envelope.tag);
    sc_transfer *receive = TAILQ_FIRST(&bucket->posted);
    while (receive && !takes(receive, sender, arrival->envelope.tag))
        receive = TAILQ_NEXT(receive, in_queue);
    if (receive) {
        TAILQ_REMOVE(&bucket->posted, receive, in_queue);
        return match(mailbox, receive, sender, &arrival->envelope, arrival->payload);
    }
    sc_unmatched *message = malloc(sizeof *message + arrival->payload_bytes);
    if (!message)
        return sc_out_of_memory("an unmatched message");
    message->sender = sender;
    message->envelope = arrival->envelope;
    memcpy(message->payload, arrival->payload, arrival->payload_bytes);
    TAILQ_INSERT_TAIL(&bucket->unmatched, message, in_bucket);
    return SYMCOLL_OK;
}

/* An offer's handle is its send's address. On this host that send is pending: it can end only by
 * the reply, or by a failure, after which no cell is taken. What the network brings may be
 * anything. */
static bool is_plausible(const sc_correspondent *peer, const sc_arrival *arrival) {
    const sc_transfer *filling = TAILQ_FIRST(&peer->to_fill),
                      *offered = TAILQ_FIRST(&peer->offered);
    if (!sc_envelope_valid(&arrival->envelope, arrival->payload_bytes))
        return false;
    if (arrival->envelope.purpose == SC_FRAGMENT)
        return filling && arrival->payload_bytes <= filling->bytes - filling->moved;
    if (arrival->envelope.purpose != SC_ACCEPT)
        return true;
    while (offered && (uintptr_t)offered != arrival->envelope.handle)
        offered = TAILQ_NEXT(offered, in_queue);
    return offered;
}

static symcoll_status take_cell(sc_mailbox *mailbox, int rank, const sc_arrival *arrival) {
    sc_correspondent *peer = &mailbox->peers[rank];
    if (peer->in.span && !is_plausible(peer, arrival))
        return sc_error(SYMCOLL_ERR_SYSTEM, "rank %d sent a malformed message", rank);
    sc_transfer *offered = (sc_transfer *)(uintptr_t)arrival->envelope.handle; // NOLINT
    sc_transfer *filling = TAILQ_FIRST(&peer->to_fill);
    switch (arrival->envelope.purpose) {
    case SC_ACCEPT:
        TAILQ_REMOVE(&peer->offered, offered, in_queue);
        TAILQ_INSERT_TAIL(&peer->to_stream, offered, in_queue);
        return SYMCOLL_OK;
    case SC_PULLED:
        TAILQ_REMOVE(&peer->offered, offered, in_queue);
        end(mailbox, offered);
        return SYMCOLL_OK;
    case SC_FRAGMENT:
        deliver(mailbox, filling, arrival->payload, arrival->payload_bytes);
        if (filling->moved == filling->bytes) {
            TAILQ_REMOVE(&peer->to_fill, filling, in_queue);
            end(mailbox, filling);
        }
        return SYMCOLL_OK;
    default:
        return take_envelope(mailbox, rank, arrival);
    }
}

static symcoll_status pull(sc_mailbox *mailbox, sc_correspondent *peer, sc_transfer *receive) {
    const void *piece;
    size_t bytes = sc_clip(receive->bytes, receive->moved, PULL_BYTES);
    SC_TRY(sc_heap_view_reach(&peer->view, mailbox->group->peers[receive->peer]->file,
                              receive->heap_offset + receive->moved, bytes, &piece));
    deliver(mailbox, receive, piece, bytes);
    if (receive->moved < receive->bytes)
        return SYMCOLL_OK;
    atomic_thread_fence(memory_order_acquire); /* pairs with the fence in lower_word */
    SC_TRY(sc_failure_of_group(mailbox->group));
    TAILQ_REMOVE(&peer->to_pull, receive, in_queue);
    TAILQ_INSERT_TAIL(&peer->to_announce, receive, in_queue);
    return SYMCOLL_OK;
}

/* ---- Sending ------------------------------------------------------------------------------- */

/* Each of these three is false if the link has no room. */

static bool announce_send(sc_mailbox *mailbox, sc_correspondent *peer, sc_transfer *send) {
    sc_envelope envelope = {SC_EAGER, (uint8_t)send->type, send->tag, send->bytes, (uintptr_t)send};
    if (sc_link_may_be_eager(&peer->out, send->bytes)) {
        if (!sc_link_send_eager(&peer->out, &envelope, send->buffer))
            return false;
        TAILQ_REMOVE(&peer->to_announce, send, in_queue);
        end(mailbox, send);
        return true;
    }
    int device;
    sc_location location;
    size_t heap_offset = sc_heap_locate(send->buffer, send->bytes, &device, &location)
                             ? location.key + location.offset
                             : SC_NOT_SYMMETRIC;
    envelope.purpose = SC_OFFER;
    if (!sc_link_send(&peer->out, &envelope, &heap_offset, sizeof heap_offset))
        return false;
    TAILQ_REMOVE(&peer->to_announce, send, in_queue);
    TAILQ_INSERT_TAIL(&peer->offered, send, in_queue);
    return true;
}

static bool reply(sc_mailbox *mailbox, sc_correspondent *peer, sc_transfer *receive) {
    bool pulled = receive->heap_offset != SC_NOT_SYMMETRIC;
    sc_envelope envelope = {pulled ? SC_PULLED : SC_ACCEPT, .handle = receive->handle};
    if (!sc_link_send(&peer->out, &envelope, NULL, 0))
        return false;
    TAILQ_REMOVE(&peer->to_announce, receive, in_queue);
    if (pulled)
        end(mailbox, receive);
    else
        TAILQ_INSERT_TAIL(&peer->to_fill, receive, in_queue);
    return true;
}

static bool send_fragment(sc_mailbox *mailbox, sc_correspondent *peer, sc_transfer *send) {
    /* Several to a message, so that the two ends copy at the same time. */
    size_t smallest = peer->out.span ? SMALLEST_REMOTE_FRAGMENT : SMALLEST_FRAGMENT;
    size_t fragment = sc_min(sc_max(sc_round_up(send->bytes / 8, SC_LINE), smallest),
                             sc_link_largest_payload(&peer->out));
    size_t bytes = sc_clip(send->bytes, send->moved, fragment);
    if (!sc_link_send(&peer->out, &(sc_envelope){SC_FRAGMENT}, send->buffer + send->moved, bytes))
        return false;
    send->moved += bytes;
    note_movement(mailbox, send);
    if (send->moved == send->bytes) {
        TAILQ_REMOVE(&peer->to_stream, send, in_queue);
        end(mailbox, send);
    }
    return true;
}

/* ---- Progress ------------------------------------------------------------------------------ */

static symcoll_status announce_to(sc_mailbox *mailbox, int rank, bool *moved) {
    sc_correspondent *peer = &mailbox->peers[rank];
    if (!peer->out.committed && !TAILQ_EMPTY(&peer->to_announce))
        SC_TRY(sc_link_commit(&peer->out, mailbox->group));
    for (sc_transfer *next; (next = TAILQ_FIRST(&peer->to_announce)) &&
                            (next->sends ? announce_send : reply)(mailbox, peer, next);)
        *moved = true;
    return SYMCOLL_OK;
}

static symcoll_status exchange_with(sc_mailbox *mailbox, int rank, bool *moved) {
    sc_correspondent *peer = &mailbox->peers[rank];
    sc_arrival arrival;
    /* A lap at most, so that a busy peer cannot keep this thread here. */
    for (size_t taken = 0; taken < peer->in.cell_count && (peer->pending || mailbox->from_anyone) &&
                           sc_link_peek(&peer->in, &arrival);
         taken++) {
        SC_TRY(take_cell(mailbox, rank, &arrival));
        sc_link_drop(&peer->in, &arrival);
        *moved = true;
        if (arrival.envelope.purpose == SC_FRAGMENT)
            break; /* to tell the sender of the room */
    }
    sc_transfer *next;
    if ((next = TAILQ_FIRST(&peer->to_pull))) {
        SC_TRY(pull(mailbox, peer, next));
        *moved = true;
    }
    SC_TRY(announce_to(mailbox, rank, moved));
    if ((next = TAILQ_FIRST(&peer->to_stream)) && send_fragment(mailbox, peer, next))
        *moved = true;
    return SYMCOLL_OK;
}

static bool deal_with(sc_mailbox *mailbox, int rank,
                      symcoll_status (*deal)(sc_mailbox *, int, bool *)) {
    if (sc_failure_word(mailbox->group)) {
        bool any = !LIST_EMPTY(&mailbox->pending);
        sc_mailbox_abandon(mailbox);
        return any;
    }
    bool moved = false;
    symcoll_status status = deal(mailbox, rank, &moved);
    if (status != SYMCOLL_OK)
        sc_mailbox_fail(mailbox, NULL, status);
    if (moved && sc_group_is_local(mailbox->group, rank))
        sc_bell_ring(&sc_group_port(mailbox->group, rank)->mail_bell);
    return moved || status != SYMCOLL_OK;
}

bool sc_mailbox_progress_with(sc_mailbox *mailbox, int rank) {
    return deal_with(mailbox, rank, exchange_with);
}

bool sc_mailbox_progress(sc_mailbox *mailbox) {
    if (LIST_EMPTY(&mailbox->pending))
        return false;
    bool moved = false;
    int size = mailbox->group->size;
    for (int polled = 0, rank = mailbox->next_polled; polled < size; polled++) {
        int after = rank + 1 < size ? rank + 1 : 0;
        if ((mailbox->peers[rank].pending || mailbox->from_anyone) &&
            sc_mailbox_progress_with(mailbox, rank)) {
            moved = true;
            mailbox->next_polled = after;
        }
        rank = after;
    }
    return moved;
}

void sc_mailbox_post(sc_mailbox *mailbox, sc_transfer *transfer) {
    transfer->serial = ++mailbox->last_serial;
    LIST_INSERT_HEAD(&mailbox->pending, transfer, in_pending);
    ++*pending_count(mailbox, transfer->peer);
    mailbox->asynchronous_count += transfer->asynchronous;
    if (!transfer->sends) {
        post_receive(mailbox, transfer);
        return;
    }
    TAILQ_INSERT_TAIL(&mailbox->peers[transfer->peer].to_announce, transfer, in_queue);
    deal_with(mailbox, transfer->peer, announce_to);
}
