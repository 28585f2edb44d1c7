#include "base/wait.h"

#include "base/error.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define US_IN_NS (SC_MS_IN_NS / 1000)
#define SECOND_IN_NS (SC_MS_IN_NS * 1000)

/* Longer than ranks usually drift apart within a call, since waking up takes tens of us. */
#define YIELD_NS (300 * US_IN_NS)
/* But a virtual machine can take longer than that to wake an idle core. The waker then falls asleep
 * in turn, and so on at every call. A process that wakes a peer just after being woken from a short
 * sleep may be in that cycle, and breaks it by staying awake this long. */
#define PATIENCE_NS (2 * SC_MS_IN_NS)
#define SHORT_SLEEP_NS (2 * PATIENCE_NS) /* it spans the peer's waking, and then its own */
#define SHORTEST_NAP_NS (30 * US_IN_NS)

static _Atomic int64_t woken_ns, patient_until_ns;

int64_t sc_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_IN_NS + now.tv_nsec;
}

void sc_bell_wake(sc_bell *bell) {
    int64_t now = sc_now_ns();
    if (syscall(SYS_futex, &bell->word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0) > 0 &&
        now - atomic_load_explicit(&woken_ns, memory_order_relaxed) < YIELD_NS)
        atomic_store_explicit(&patient_until_ns, now + PATIENCE_NS, memory_order_relaxed);
}

uint32_t sc_bell_arm(sc_bell *bell) {
    uint32_t word = atomic_fetch_or(&bell->word, SC_BELL_SLEEPERS) | SC_BELL_SLEEPERS;
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the fence in sc_bell_ring */
    return word;
}

void sc_bell_sleep(sc_bell *bell, uint32_t word, int64_t at_most_ns) {
    struct timespec limit = {at_most_ns / SECOND_IN_NS, at_most_ns % SECOND_IN_NS};
    int64_t start = sc_now_ns();
    if (syscall(SYS_futex, &bell->word, FUTEX_WAIT, word, &limit, NULL, 0) != 0)
        return;
    int64_t now = sc_now_ns();
    if (now - start < SHORT_SLEEP_NS)
        atomic_store_explicit(&woken_ns, now, memory_order_relaxed);
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t timeout_ns(const sc_wait *wait) {
    return least(wait->timeout_ms, INT64_MAX / SC_MS_IN_NS) * SC_MS_IN_NS;
}

static void schedule_look(sc_wait *wait) {
    wait->next_look_ns = wait->waited_ns + SC_LOOK_INTERVAL_NS;
    if (wait->waited_ns < timeout_ns(wait))
        wait->next_look_ns = least(wait->next_look_ns, timeout_ns(wait));
}

/* Runs before sleeping, not after, so that the caller has just seen its condition false. */
static symcoll_status keep_time(sc_wait *wait) {
    int64_t now = sc_now_ns();
    if (wait->last_ns == 0)
        schedule_look(wait);
    else
        wait->waited_ns += least(now - wait->last_ns, SC_LONGEST_GAP_MS * SC_MS_IN_NS);
    wait->last_ns = now;
    if (wait->waited_ns < wait->next_look_ns)
        return SYMCOLL_OK;
    schedule_look(wait);
    return wait->look(wait, wait->waited_ns >= timeout_ns(wait));
}

static struct timespec until_next_look(const sc_wait *wait, int64_t at_most_ns) {
    return (struct timespec){.tv_nsec = least(wait->next_look_ns - wait->waited_ns, at_most_ns)};
}

/* Bounded for each wait, as other threads may renew the process's patience without end. */
static int64_t time_to_yield(const sc_wait *wait) {
    bool patient = wait->last_ns < atomic_load_explicit(&patient_until_ns, memory_order_relaxed);
    return patient ? PATIENCE_NS : YIELD_NS;
}

symcoll_status sc_wait_on_bell(sc_wait *wait, sc_bell *bell) {
    if (wait->pump && !wait->armed && wait->pump(false))
        return sc_wait_refresh(wait, wait->spins);
    if (wait->spins > 0) {
        wait->spins--;
        sc_spin_pause();
        return SYMCOLL_OK;
    }
    SC_TRY(keep_time(wait));
    if (wait->waited_ns - wait->progress_ns < time_to_yield(wait)) {
        sched_yield();
    } else if (wait->armed != bell) {
        wait->armed = bell;
        wait->armed_word = sc_bell_arm(bell);
    } else {
        wait->armed = NULL;
        if (wait->pump)
            wait->pump(true);
        sc_bell_sleep(bell, wait->armed_word, wait->next_look_ns - wait->waited_ns);
    }
    return SYMCOLL_OK;
}

symcoll_status sc_wait_refresh(sc_wait *wait, int spins) {
    SC_TRY(keep_time(wait));
    wait->spins = spins;
    wait->progress_ns = wait->waited_ns;
    wait->armed = NULL;
    return SYMCOLL_OK;
}

symcoll_status sc_look_at_time(sc_wait *wait, bool expired) {
    (void)wait;
    return expired ? SYMCOLL_ERR_TIMEOUT : SYMCOLL_OK;
}

symcoll_status sc_wait_on_descriptor(sc_wait *wait, int descriptor) {
    SC_TRY(keep_time(wait));
    struct timespec limit = until_next_look(wait, INT64_MAX);
    ppoll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, &limit, NULL);
    return SYMCOLL_OK;
}

symcoll_status sc_wait_nap(sc_wait *wait) {
    SC_TRY(keep_time(wait));
    struct timespec limit = until_next_look(wait, SHORTEST_NAP_NS + wait->waited_ns / 8);
    nanosleep(&limit, NULL);
    return SYMCOLL_OK;
}
