/* What a process has sent must arrive, even if it exits the next moment. The transport and the
 * clock are this file's, so the network is exactly as slow as each case says. */
#include "network/post.h"
#include "support/harness.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>

#define NEVER INT64_MAX

enum { PEER = 7, TURN_MS = 50, SLOW_MS = 4 * SC_ANSWER_MS };

typedef struct story {
    const char *title;
    bool peer_spoke; /* before the transport was ever idle */
    sc_topic topic;
    size_t bytes;
    int64_t opens_ms; /* these two after the exit has begun */
    int64_t arrives_ms;
    int64_t longest_exit_ms;
} story;

static const story *told;
static struct outcome {
    bool arrived;
    int64_t exit_ms;
} * outcome;

/* ---- The clock, which moves only as the exit drives the transport --------------------------- */

static _Atomic int64_t elapsed_ms;

// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    if (!told || clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, now);
    int64_t ms = elapsed_ms;
    *now = (struct timespec){3600 + ms / 1000, ms % 1000 * SC_MS_IN_NS};
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

/* ---- The transport ------------------------------------------------------------------------- */

static struct {
    const sc_transport_events *events;
    void *opening;
    bool exiting;
    uint64_t sent;  /* sequence numbers: of the last parcel to the peer */
    uint64_t heard; /* and of the last from it */
} line;

symcoll_status sc_transport_start(const sc_transport_events *events, size_t usual_bytes,
                                  sc_transport_info *info) {
    (void)usual_bytes;
    line.events = events;
    info->descriptor = eventfd(0, EFD_CLOEXEC);
    return SYMCOLL_OK;
}

void sc_transport_stop(void) {
    outcome->exit_ms = elapsed_ms;
}

sc_endpoint *sc_transport_connect(const void *address, void *owner) {
    (void)address;
    return line.opening = owner;
}

void sc_transport_disconnect(sc_endpoint *endpoint) {
    (void)endpoint;
}

bool sc_transport_send(sc_endpoint *endpoint, const void *data, size_t bytes, void *message) {
    (void)endpoint, (void)bytes, (void)message;
    line.sent = ((const sc_label *)data)->sequence;
    return true;
}

bool sc_transport_arm(void) {
    return true;
}

static void confirm(uint64_t sequence) {
    sc_label *label = line.events->make_room(sizeof *label);
    *label = (sc_label){PEER, ++line.heard, .topic = SC_TOPIC_RECEIPT, .receipt = {sequence}};
    line.events->arrived(label, sizeof *label);
}

bool sc_transport_progress(void) {
    bool speaks = told->peer_spoke && line.heard == 0;
    if (speaks)
        confirm(0);
    if (!line.exiting)
        return speaks;
    elapsed_ms += TURN_MS;
    if (line.opening && elapsed_ms >= told->opens_ms) {
        line.events->opened(line.opening);
        line.opening = NULL;
    }
    if (line.sent > 0 && elapsed_ms >= told->arrives_ms) {
        outcome->arrived = true;
        confirm(line.sent);
    }
    return true;
}

/* ---- The process --------------------------------------------------------------------------- */

static void mourn(const sc_contact *contact) {
    (void)contact;
}

static bool tick(void) {
    return false;
}

static void before_exit(void) {
    line.exiting = true;
}

static _Noreturn void send_and_exit(void) {
    static const sc_post_client client = {sc_parcel_free, mourn, tick, before_exit};
    uint64_t name;
    const sc_transport_info *info;
    CHECK_OK(sc_post_start(&client, &name, &info));
    sc_post_pump(false);
    sc_post_lock();
    sc_post_send(sc_contact_at(PEER, "", 1),
                 sc_parcel_new(&(sc_label){.topic = told->topic}, NULL, told->bytes));
    sc_post_unlock();
    exit(EXIT_SUCCESS);
}

static void an_exit_waits_for_what_matters(void) {
    static const story stories[] = {
        {"data for a peer that has spoken", true, SC_TOPIC_DATA, 64 * KIB, 0, SLOW_MS, 2000},
        {"data for one that never has", false, SC_TOPIC_DATA, 64 * KIB, 0, SLOW_MS, 2000},
        {"a small message that must connect", false, SC_TOPIC_MAIL, 8, SLOW_MS, SLOW_MS, 2000},
        {"data for a peer that falls silent", true, SC_TOPIC_DATA, 64 * KIB, 0, NEVER, 3000},
        {"a message for a peer out of reach", false, SC_TOPIC_MAIL, 8, NEVER, NEVER, 3000},
        {"a mere question for one", false, SC_TOPIC_PROBE, 0, NEVER, NEVER, 400},
    };
    outcome = share_memory(sizeof *outcome);
    for (const story *each = stories; each < stories + COUNT_OF(stories); each++) {
        test_note("%s", each->title);
        *outcome = (struct outcome){.exit_ms = NEVER};
        pid_t child = fork_bound_child();
        if (child == 0) {
            told = each;
            send_and_exit();
        }
        CHECK_EQ(reap(child), 0);
        CHECK_EQ(outcome->arrived, each->arrives_ms != NEVER);
        CHECK_LE(outcome->exit_ms, each->longest_exit_ms);
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {TEST_CASE(an_exit_waits_for_what_matters, AS_PROCESSES)};
    return test_main(argc, argv, cases, COUNT_OF(cases));
}
