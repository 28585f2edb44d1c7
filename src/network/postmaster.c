/* Who drives the post, from its start to the process's exit.
 *
 * Progress. A thread that waits pumps the transport itself, which costs no wake-up. While any has
 * done so in the last millisecond, the network's thread only naps; otherwise it sleeps on the
 * transport's descriptor, so that peers are served while this process computes. A waiter that goes
 * to sleep hands over at once.
 *
 * Exit. Closing a socket can discard what is still in it. So the process says farewell to those it
 * has dealt with, and waits a moment for their receipts: longer for one that may be alive and still
 * has large parcels or its first messages to receive. That also tells an exit from a kill. */
#include "base/descriptor.h"
#include "base/process.h"
#include "base/thread.h"
#include "network/post_office.h"
#include "network/sockets.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>

enum { NAP_MS = 1, LONGEST_EXIT_MS = 30000 };

static struct {
    bool inherited;
    pthread_t thread;
    int alarm;            /* an eventfd, which wakes the thread */
    atomic_bool attended; /* a waiter has pumped since the thread last looked */
} master = {.alarm = -1};

/* ---- The thread ---------------------------------------------------------------------------- */

void sc_post_hand_over(void) {
    atomic_store(&master.attended, false);
    eventfd_write(master.alarm, 1);
}

bool sc_post_pump(bool resting) {
    if (resting) {
        sc_post_hand_over();
        return false;
    }
    atomic_store_explicit(&master.attended, true, memory_order_relaxed);
    if (pthread_mutex_trylock(&sc_post.lock) != 0)
        return false;
    bool any = sc_post_progress();
    sc_post_unlock();
    return any;
}

symcoll_status sc_post_await_transport(sc_wait *wait) {
    return sc_wait_on_bell(wait, &sc_post.activity);
}

void sc_post_await_receipt(const sc_contact *contact, uint64_t sequence, sc_wait *wait) {
    for (;;) {
        sc_post_lock();
        bool confirmed = sc_post_is_confirmed(contact, sequence);
        sc_post_unlock();
        if (confirmed || sc_post_await_transport(wait) != SYMCOLL_OK)
            return;
    }
}

static void doze(bool on_transport, int at_most_ms) {
    struct pollfd events[] = {{master.alarm, POLLIN}, {sc_post.info.descriptor, POLLIN}};
    eventfd_t rung;
    if (poll(events, on_transport ? 2 : 1, at_most_ms) > 0 && events[0].revents)
        eventfd_read(master.alarm, &rung);
}

static bool beat(sc_contact *contact) {
    bool silent = contact->sent == contact->sent_by_last_beat;
    contact->sent_by_last_beat = contact->sent;
    if (silent)
        sc_post_send_label(contact,
                           &(sc_label){.topic = SC_TOPIC_RECEIPT, .receipt = {contact->received}});
    return true;
}

static void *serve(void *unused) {
    int64_t next_tick_ns = 0, next_beat_ns = sc_now_ns() + SC_BEAT_NS;
    for (bool ticking = false;;) {
        bool attended = atomic_exchange(&master.attended, false);
        bool due = !ticking || sc_now_ns() >= next_tick_ns, armed = false;
        if (due || !attended) {
            sc_post_lock();
            if (due) {
                ticking = sc_post.client->tick();
                next_tick_ns = sc_now_ns() + SC_LOOK_INTERVAL_NS;
            }
            if (next_tick_ns >= next_beat_ns) {
                sc_contacts_visit(sc_post.name, beat);
                next_beat_ns = next_tick_ns + SC_BEAT_NS;
            }
            bool running = sc_post.running;
            armed = running && !attended && !sc_post_progress() && sc_transport_arm();
            sc_post_unlock();
            if (!running)
                return unused;
        }
        if (attended || armed)
            doze(armed, attended ? NAP_MS : ticking ? SC_LOOK_INTERVAL_MS : -1);
    }
}

/* ---- Start and end ------------------------------------------------------------------------- */

static bool say_farewell(sc_contact *contact) {
    sc_post_send_label(contact, &(sc_label){.topic = SC_TOPIC_FAREWELL, .wants_receipt = true});
    contact->farewell = contact->sent;
    return true;
}

static bool has_heard_farewell(sc_contact *contact) {
    return sc_post_is_confirmed(contact, contact->farewell);
}

static bool needs_no_longer(sc_contact *contact) {
    return sc_post_is_confirmed(contact, contact->last_at_risk) ||
           !sc_contact_heard_recently(contact);
}

static void linger(bool (*is_done)(sc_contact *contact), int64_t at_most_ms) {
    sc_wait wait = {.look = sc_look_at_time, .timeout_ms = at_most_ms};
    while (!sc_contacts_visit(sc_post.name, is_done) &&
           (sc_post_progress() ? sc_wait_refresh(&wait, 0) : sc_wait_nap(&wait)) == SYMCOLL_OK)
        continue;
}

/* The lock may be this very thread's, if a signal handler exits. */
static void stop_at_exit(void) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (master.inherited || pthread_mutex_timedlock(&sc_post.lock, &limit) != 0)
        return;
    sc_post.client->before_exit();
    sc_contacts_visit(sc_post.name, say_farewell);
    linger(needs_no_longer, LONGEST_EXIT_MS);
    linger(has_heard_farewell, SC_ANSWER_MS);
    sc_post.running = false;
    sc_transport_stop();
    sc_post_unlock();
    sc_post_hand_over();
    pthread_timedjoin_np(master.thread, NULL, &limit);
}

/* A child that kept the sockets open would hide its parent's death. posix_spawn and system run no
 * such handler, so the sockets are marked for exec too, as they appear. */
static void disown(void) {
    if (master.alarm >= 0 && !master.inherited) {
        sc_close_watched_sockets(sc_post.info.descriptor);
        master.inherited = true;
    }
    sc_parcels_after_fork();
    sc_post.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* The transport's own threads inherit this one's mask. */
static symcoll_status start_transport(void) {
    sigset_t previous = sc_signals_block();
    symcoll_status status =
        sc_transport_start(&sc_post_events, sizeof(sc_label) + SC_PIECE_BYTES, &sc_post.info);
    sc_signals_restore(&previous);
    return status;
}

static symcoll_status start(const sc_post_client *client) {
    if (master.inherited)
        return sc_error(SYMCOLL_ERR_UNSUPPORTED, "the parent process started UCX before fork");
    if (sc_post.running)
        return SYMCOLL_OK;
    sc_address random;
    SC_TRY(sc_address_random(&random));
    sc_post.drained_ns = sc_now_ns();
    SC_TRY(start_transport());
    sc_post.client = client;
    sc_post.name = random.name;
    if (master.alarm < 0)
        master.alarm = sc_off_standard_streams(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    symcoll_status status = master.alarm < 0
                                ? sc_system_error("cannot make an eventfd")
                                : sc_thread_start("symcoll-net", serve, NULL, &master.thread);
    if (status != SYMCOLL_OK) {
        sc_transport_stop();
        return status;
    }
    sc_post.running = true;
    atexit(stop_at_exit);
    return SYMCOLL_OK;
}

symcoll_status sc_post_start(const sc_post_client *client, uint64_t *name,
                             const sc_transport_info **info) {
    static sc_fork_handler on_fork = {.in_child = disown};
    sc_process_lock();
    sc_on_fork(&on_fork);
    sc_process_unlock();
    sc_post_lock();
    symcoll_status status = start(client);
    *name = sc_post.name;
    *info = &sc_post.info;
    sc_post_unlock();
    return status;
}
