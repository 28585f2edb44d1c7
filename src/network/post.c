/* Order. The transport does not promise any, so parcels are numbered for each pair of processes,
 * and one that comes early waits for its turn. Events only put things on lists, which are worked
 * off once the transport has returned: arrivals first, so that a loss comes after all that arrived.
 *
 * Loss. The transport does not say whether a connection was closed or timed out, and to take a cut
 * link for a death would let both sides shrink. But none times out within seconds of being heard
 * from, and processes that have nothing to say send a heartbeat. So only such a loss is a death. A
 * missing heartbeat means nothing by itself: the process may be stopped, and go on later. */
#include "network/post.h"

#include "network/post_office.h"
#include "network/sockets.h"

#include <poll.h>
#include <pthread.h>

#define SMALLEST_LARGE (4 * SC_KIB)

enum { MOST_OVERTAKING = 1 << 16 };

sc_post_office sc_post = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    bool new_sockets;
    sc_parcels arrived;
    sc_contact *opened;
    sc_contact *lost;
} post = {.arrived = TAILQ_HEAD_INITIALIZER(post.arrived)};

void sc_post_lock(void) {
    pthread_mutex_lock(&sc_post.lock);
}

void sc_post_unlock(void) {
    pthread_mutex_unlock(&sc_post.lock);
}

/* ---- Connections --------------------------------------------------------------------------- */

static void on_opening(void *owner) {
    sc_contact *contact = owner;
    contact->next_opened = post.opened;
    post.opened = contact;
}

static void on_loss(void *owner) {
    sc_contact *contact = owner;
    contact->closed = sc_contact_heard_recently(contact);
    contact->next_lost = post.lost;
    post.lost = contact;
}

/* A process that was never heard from may have exited long ago, in good order. */
static void give_up_on(sc_contact *contact) {
    sc_endpoint *endpoint = contact->endpoint;
    contact->endpoint = NULL;
    sc_transport_disconnect(endpoint);
    if (!contact->open)
        sc_parcels_clear(&contact->leaving);
    if (contact->presence != SC_PRESENT)
        return;
    contact->presence = contact->closed && contact->received > 0 ? SC_KILLED : SC_UNREACHABLE;
    if (contact->presence == SC_KILLED)
        sc_post.client->mourn(contact);
}

/* ---- Sending ------------------------------------------------------------------------------- */

static void on_sent(void *message) {
    sc_parcel *parcel = message;
    TAILQ_REMOVE(&parcel->contact->leaving, parcel, link);
    sc_parcel_free(parcel);
}

static bool can_reach(sc_contact *contact) {
    if (!sc_post.running || contact->presence != SC_PRESENT || !contact->address)
        return false;
    if (contact->endpoint)
        return true;
    post.new_sockets = true;
    if (contact->received == 0) /* it could not have spoken earlier */
        contact->heard_ns = sc_now_ns();
    if (!(contact->endpoint = sc_transport_connect(contact->address, contact)))
        contact->presence = SC_UNREACHABLE;
    return contact->endpoint;
}

static bool hand_to_transport(sc_parcel *parcel) {
    if (!sc_transport_send(parcel->contact->endpoint, &parcel->label,
                           sizeof(sc_label) + parcel->bytes, parcel))
        return false;
    on_sent(parcel);
    return true;
}

static void send_backlog(sc_contact *contact) {
    contact->open = contact->endpoint;
    for (sc_parcel *parcel = TAILQ_FIRST(&contact->leaving), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        hand_to_transport(parcel);
    }
}

bool sc_post_send(sc_contact *contact, sc_parcel *parcel) {
    bool to_self = contact->name == sc_post.name;
    if (!to_self && !can_reach(contact)) {
        sc_parcel_free(parcel);
        return true;
    }
    parcel->contact = contact;
    parcel->label.process = sc_post.name;
    parcel->label.sequence = ++contact->sent;
    /* A small parcel is safe in its socket, and only a message's call ends before it is there. */
    if (parcel->bytes >= SMALLEST_LARGE || (!contact->open && parcel->label.topic == SC_TOPIC_MAIL))
        contact->last_at_risk = contact->sent;
    TAILQ_INSERT_TAIL(to_self ? &post.arrived : &contact->leaving, parcel, link);
    return contact->open && hand_to_transport(parcel);
}

void sc_post_send_label(sc_contact *contact, const sc_label *label) {
    sc_parcel *parcel = sc_parcel_new(label, NULL, 0);
    if (parcel)
        sc_post_send(contact, parcel);
}

bool sc_post_has_left(const sc_contact *contact, uint64_t sequence) {
    const sc_parcel *oldest = TAILQ_FIRST(&contact->leaving);
    return !oldest || oldest->label.sequence > sequence || contact->presence != SC_PRESENT;
}

bool sc_post_is_confirmed(const sc_contact *contact, uint64_t sequence) {
    return contact->confirmed >= sequence || contact->presence != SC_PRESENT;
}

/* ---- Receiving ----------------------------------------------------------------------------- */

static void *make_room(size_t bytes) {
    size_t payload_bytes = bytes > sizeof(sc_label) ? bytes - sizeof(sc_label) : 0;
    sc_parcel *parcel = sc_parcel_new(&(sc_label){0}, NULL, payload_bytes);
    return parcel ? &parcel->label : NULL;
}

static void on_arrival(void *room, size_t bytes) {
    sc_parcel *parcel = (sc_parcel *)((char *)room - offsetof(sc_parcel, label));
    sc_label label;
    sc_contact *contact;
    if (!sc_label_read(room, bytes, &label) || !(contact = sc_contact_at(label.process, NULL, 0))) {
        sc_parcel_free(parcel);
        return;
    }
    parcel = sc_parcel_trim(parcel, bytes - sizeof label);
    parcel->contact = contact;
    contact->heard_ns = sc_post.drained_ns; /* and not now: this process may have been stopped */
    post.new_sockets |= label.sequence == 1;
    TAILQ_INSERT_TAIL(&post.arrived, parcel, link);
}

static void accept_parcel(sc_parcel *parcel) {
    sc_contact *contact = parcel->contact;
    const sc_label *label = &parcel->label;
    contact->received = label->sequence;
    if (label->wants_receipt)
        sc_post_send_label(contact,
                           &(sc_label){.topic = SC_TOPIC_RECEIPT, .receipt = {label->sequence}});
    if (label->topic > SC_TOPIC_FAREWELL) {
        sc_post.client->deliver(parcel);
        return;
    }
    if (label->topic == SC_TOPIC_RECEIPT)
        contact->confirmed = label->receipt.sequence;
    else
        contact->presence = SC_PROCESS_EXITED;
    sc_parcel_free(parcel);
}

static sc_parcel *take_overdue(sc_contact *contact) {
    sc_parcel *parcel = TAILQ_FIRST(&contact->overtook);
    while (parcel && parcel->label.sequence != contact->received + 1)
        parcel = TAILQ_NEXT(parcel, link);
    if (parcel)
        TAILQ_REMOVE(&contact->overtook, parcel, link);
    return parcel;
}

static void put_in_order(sc_parcel *parcel) {
    sc_contact *contact = parcel->contact;
    uint64_t ahead = parcel->label.sequence - (contact->received + 1);
    if (ahead >= MOST_OVERTAKING)
        sc_parcel_free(parcel);
    else if (ahead > 0)
        TAILQ_INSERT_TAIL(&contact->overtook, parcel, link);
    else
        for (; parcel; parcel = take_overdue(contact))
            accept_parcel(parcel);
}

const sc_transport_events sc_post_events = {make_room, on_arrival, on_opening, on_sent, on_loss};

/* One idle turn of the transport does not prove that, which matters only after a long pause. */
static bool is_drained(int64_t now_ns) {
    return now_ns - sc_post.drained_ns < SC_BEAT_NS ||
           poll(&(struct pollfd){sc_post.info.descriptor, POLLIN}, 1, 0) == 0;
}

static bool work_off_one_event(void) {
    sc_parcel *parcel = sc_parcels_take(&post.arrived);
    sc_contact *opened = post.opened, *lost = post.lost;
    if (parcel) {
        put_in_order(parcel);
    } else if (opened) {
        post.opened = opened->next_opened;
        send_backlog(opened);
    } else if (lost) {
        post.lost = lost->next_lost;
        give_up_on(lost);
    }
    return parcel || opened || lost;
}

bool sc_post_progress(void) {
    if (!sc_post.running)
        return false;
    int64_t now_ns = sc_now_ns();
    bool any = sc_transport_progress();
    if (!any && is_drained(now_ns))
        sc_post.drained_ns = now_ns;
    if (post.new_sockets)
        sc_close_watched_sockets_on_exec(sc_post.info.descriptor);
    post.new_sockets = false;
    while (work_off_one_event())
        any = true;
    if (any)
        sc_bell_ring(&sc_post.activity);
    return any;
}
