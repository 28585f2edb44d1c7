/* A wait on the device has no deadline, and its caller has returned, or is a graph. So the service
 * thread looks at each engine every 20 ms, as a waiting thread would, and releases the streams when
 * the group has failed. It reads and writes host memory only: a call to the driver could block on
 * the very stream that it has to release. Why a release is safe is argued in flags.h. Kernels need
 * none, as they read the failure word.
 *
 * The host does not know when a graph runs, so it goes by what the device shows. A stream that
 * waits shows a tag in its stamp. The host marks that as seen; since the device's next store wipes
 * the mark, finding it again means the same wait. A kernel that waits complains over and over, and
 * the host takes the complaints away, so each that it finds is fresh. A wait is thus timed from
 * when this rank's stream reached it, as the work before that is the caller's own.
 *
 * A rank that has gone fails the group only if a wait goes on a look after its departure was seen.
 * By then all that it did has arrived, so it cannot have completed that call. Only a rank that is
 * queued to be served needs no more than those ahead of it. Every rank releases all streams, so
 * none depends on a peer that is stopped. All of this runs under the process lock. */
#include "engines/cuda/state.h"

#include "bootstrap/service.h"
#include "core/failure.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* A process shows as dead before the driver has ended its kernel. None of ours runs so long. */
    DEAD_WRITER_MS = 500,
    LONGEST_KERNEL_MS = 10000, /* also with the GPU shared among many */
    NOBODY = -1
};

static LIST_HEAD(, sc_cuda) engines;

static void forget_engines(void) {
    LIST_INIT(&engines);
}

static _Atomic uint32_t *stamp_of(const sc_cuda *cuda, int rank) {
    return &sc_stamp_of(cuda->group, rank)->stamp;
}

/* ---- What the device shows ----------------------------------------------------------------- */

typedef struct device_wait {
    bool exists;
    bool persists; /* it was there at the last look */
    uint16_t call;
    uint64_t late;  /* the ranks that have not arrived, or the one that holds up the queue */
    uint64_t queue; /* if this rank only waits to be served: the ranks ahead of it; else 0 */
    int dissenter;  /* a rank that is in another call */
    uint16_t dissenters_call;
} device_wait;

static device_wait observe_kernel(sc_cuda *cuda) {
    device_wait wait = {.dissenter = NOBODY};
    uint32_t meeting = cuda->timed_meeting;
    for (int rank = 0; rank < cuda->group->size; rank++) {
        uint64_t word = atomic_exchange(&sc_own_port(cuda)->complaints[rank], 0);
        sc_complaint complaint;
        memcpy(&complaint, &word, sizeof complaint);
        if (word == 0)
            continue;
        wait.exists = true;
        wait.call = complaint.call;
        meeting = complaint.meeting;
        if (meeting == cuda->timed_meeting)
            wait.late |= sc_rank_bit(rank);
        if (complaint.peers_call != complaint.call) {
            wait.dissenter = rank;
            wait.dissenters_call = complaint.peers_call;
            break;
        }
    }
    wait.persists = wait.late != 0 && meeting == cuda->timed_meeting;
    cuda->timed_meeting = meeting;
    return wait;
}

static bool is_in_call(uint32_t stamp, uint16_t call) {
    return !(stamp & SC_SERVED) && sc_call_in(stamp) == call;
}

/* Its tag is spent, and it waits for its predecessor to serve it. */
static bool is_queued(uint32_t stamp, uint16_t call) {
    return is_in_call(stamp, call) && !(stamp & (SC_TAG_BITS | SC_WRITING));
}

static void observe_queue(const sc_cuda *cuda, device_wait *wait) {
    const symcoll_group *group = cuda->group;
    for (int ahead = 1; ahead < group->size; ahead++) {
        int rank = (group->rank + group->size - ahead) % group->size;
        wait->late = sc_rank_bit(rank);
        wait->queue |= wait->late;
        if (!is_queued(atomic_load(stamp_of(cuda, rank)), wait->call))
            break;
    }
}

/* Only rank 0 can tell a dissenter: any other may be a call ahead of one that rank 0 has yet to
 * serve. */
static void observe_arrivals(const sc_cuda *cuda, uint32_t own, device_wait *wait) {
    for (int rank = 0; rank < cuda->group->size; rank++) {
        uint32_t theirs = atomic_load(stamp_of(cuda, rank));
        if (is_in_call(theirs, wait->call))
            continue;
        wait->late |= sc_rank_bit(rank);
        if (cuda->group->rank == 0 && own & SC_TAG_BITS && theirs & SC_TAG_BITS) {
            wait->dissenter = rank;
            wait->dissenters_call = sc_call_in(theirs);
        }
    }
}

static device_wait observe_stream(const sc_cuda *cuda) {
    const symcoll_group *group = cuda->group;
    uint32_t own = atomic_load(stamp_of(cuda, group->rank));
    device_wait wait = {!(own & SC_SERVED), .call = sc_call_in(own), .dissenter = NOBODY};
    if (is_queued(own, wait.call))
        observe_queue(cuda, &wait);
    else if (wait.exists)
        observe_arrivals(cuda, own, &wait);
    bool unchanged = wait.exists && atomic_compare_exchange_strong(stamp_of(cuda, group->rank),
                                                                   &own, own | SC_SEEN);
    wait.persists = unchanged && (own & SC_SEEN);
    if (!wait.persists)
        wait.dissenter = NOBODY;
    return wait;
}

/* ---- Diagnosis ----------------------------------------------------------------------------- */

/* With this thread's last error. */
static void fail_call(sc_cuda *cuda, const sc_pending *call, symcoll_status status) {
    char context[64] = "a CUDA call";
    if (call)
        snprintf(context, sizeof context, "%s #%" PRIu64, call->name, call->number);
    sc_failure_report(cuda->group, call ? call->number : sc_group_current_call(cuda->group), status,
                      context);
}

static symcoll_status blame_dissenter(const sc_cuda *cuda, const device_wait *wait) {
    const sc_pending *theirs = sc_order_find(cuda, wait->dissenters_call);
    sc_text name = {0};
    if (theirs)
        sc_text_add(&name, "%s #%" PRIu64, theirs->name, theirs->number);
    return sc_error(SYMCOLL_ERR_MISMATCH,
                    "rank %d has reached this call, but rank %d has reached %s: they did not "
                    "replay the same graphs in the same order",
                    cuda->group->rank, wait->dissenter, theirs ? name.data : "another");
}

static uint64_t awaited_ranks(const device_wait *wait, const sc_pending *call) {
    return wait->late ? wait->late : sc_rank_bit(call ? call->worker : 0);
}

static symcoll_status blame_late(const sc_cuda *cuda, const device_wait *wait,
                                 const sc_pending *call, int64_t timeout_ms) {
    sc_text late = {0};
    for (int rank = 0; rank < cuda->group->size; rank++)
        if (awaited_ranks(wait, call) & sc_rank_bit(rank))
            sc_text_add(&late, "%srank %d", late.length ? ", " : "", rank);
    if (wait->late && !wait->queue)
        sc_text_add(&late, " (issued the call, but its stream has not reached it)");
    else
        sc_text_add(&late, " (its stream has reached the call, but not done its part)");
    return sc_error(SYMCOLL_ERR_TIMEOUT, "timed out after %" PRId64 " ms, waiting for %s",
                    timeout_ms, late.data);
}

static symcoll_status blame_destruction(void) {
    return sc_error(SYMCOLL_ERR_ABORTED, "aborted, as the group was destroyed");
}

static symcoll_status judge(const sc_cuda *cuda, const device_wait *wait, uint64_t departed,
                            const sc_pending *call) {
    const symcoll_group *group = cuda->group;
    if (wait->dissenter != NOBODY)
        return blame_dissenter(cuda, wait);
    if (wait->queue)
        departed &= wait->queue;
    if (departed) {
        int rank = __builtin_ctzll(departed);
        return sc_blame_departure(group, rank, sc_presence_of(group, rank));
    }
    int64_t timeout_ms = call ? call->timeout_ms : atomic_load(&group->timeout_ms);
    return cuda->stopwatch.waited_ms >= timeout_ms ? blame_late(cuda, wait, call, timeout_ms)
                                                   : SYMCOLL_OK;
}

static void diagnose(sc_cuda *cuda, int64_t elapsed_ms) {
    uint64_t departed_before = cuda->departed;
    for (int rank = 0; rank < cuda->group->size; rank++)
        if (sc_presence_of(cuda->group, rank) != SC_PRESENT)
            cuda->departed |= sc_rank_bit(rank);
    device_wait wait = observe_kernel(cuda);
    if (!wait.persists && wait.dissenter == NOBODY) {
        device_wait of_stream = observe_stream(cuda);
        wait = of_stream.exists ? of_stream : wait;
    }
    if (wait.exists)
        cuda->stopwatch.waited_ms = wait.persists ? cuda->stopwatch.waited_ms + elapsed_ms : 0;
    if (!wait.persists && wait.dissenter == NOBODY)
        return;
    sc_janitor_note_wait();
    const sc_pending *call = sc_order_find(cuda, wait.call);
    symcoll_status status =
        cuda->closed ? blame_destruction() : judge(cuda, &wait, departed_before, call);
    if (status != SYMCOLL_OK)
        fail_call(cuda, call, status);
    else if (call)
        sc_note_wait(cuda->group, awaited_ranks(&wait, call), &cuda->stopwatch,
                     (sc_shown_wait){call->name, call->number});
}

/* ---- Release ------------------------------------------------------------------------------- */

/* A mark stays for good if the worker dies, or its context breaks, in the middle of a kernel. */
static bool may_be_writing(sc_cuda *cuda, int64_t elapsed_ms) {
    const symcoll_group *group = cuda->group;
    bool marked = false, dead = true;
    for (int rank = 0; rank < group->size; rank++) {
        if (atomic_load(stamp_of(cuda, rank)) & SC_WRITING) {
            marked = true;
            dead &= sc_peer_fate(group->peers[rank]) != SC_ALIVE;
        }
    }
    if (!marked)
        return false;
    cuda->held_for_writer_ms += elapsed_ms;
    int64_t patience_ms = atomic_load(&group->timeout_ms);
    if (patience_ms > LONGEST_KERNEL_MS)
        patience_ms = LONGEST_KERNEL_MS;
    return cuda->held_for_writer_ms - DEAD_WRITER_MS < (dead ? 0 : patience_ms);
}

static void release(sc_cuda *cuda, int64_t elapsed_ms) {
    atomic_thread_fence(memory_order_seq_cst); /* pairs with the fence in a kernel's gate */
    uint32_t bits = SC_RELEASES_WORKER | (may_be_writing(cuda, elapsed_ms) ? 0 : SC_RELEASES_OWNER);
    for (int rank = 0; rank < cuda->group->size; rank++)
        atomic_fetch_or(&sc_stamp_of(cuda->group, rank)->released, bits);
}

/* ---- Looking ------------------------------------------------------------------------------- */

static void look(sc_cuda *cuda, int64_t elapsed_ms) {
    sc_order_forget_finished(cuda);
    bool running = sc_order_finished(cuda) != cuda->issued;
    bool idle = !running && LIST_EMPTY(&cuda->captures);
    if (running)
        sc_janitor_note_wait();
    else if (!idle && cuda->has_threads)
        sc_janitor_note_possible_wait();
    if (!idle && !cuda->group->hosts && !sc_failure_word(cuda->group))
        diagnose(cuda, elapsed_ms);
    if (sc_failure_word(cuda->group))
        release(cuda, elapsed_ms);
    bool done = idle && cuda->closed;
    if (!cuda->group->hosts)
        sc_loans_review(cuda, done);
    if (done) {
        LIST_REMOVE(cuda, link);
        sc_janitor_add(&cuda->disposal);
    }
}

static bool look_at_all(void) {
    static int64_t last_look_ms;
    int64_t elapsed_ms = sc_elapsed_ms(&last_look_ms);
    sc_process_lock();
    for (sc_cuda *cuda = LIST_FIRST(&engines), *next; cuda; cuda = next) {
        next = LIST_NEXT(cuda, link);
        look(cuda, elapsed_ms);
    }
    bool any_left = !LIST_EMPTY(&engines);
    sc_process_unlock();
    sc_show_noted_waits();
    return any_left;
}

void sc_watch_begin(sc_cuda *cuda) {
    static sc_fork_handler on_fork = {.in_child = forget_engines};
    static sc_chore looking = {.run = look_at_all};
    sc_process_lock();
    sc_on_fork(&on_fork);
    LIST_INSERT_HEAD(&engines, cuda, link);
    sc_chore_schedule(&looking);
    sc_process_unlock();
}

size_t sc_watch_end(sc_cuda *cuda) {
    sc_process_lock();
    cuda->closed = true;
    sc_order_forget_finished(cuda);
    size_t dropped = 0;
    for (const sc_pending *each = STAILQ_FIRST(&cuda->pending);
         each && !sc_failure_word(cuda->group); each = STAILQ_NEXT(each, link))
        dropped++;
    if (dropped > 0)
        fail_call(cuda, STAILQ_FIRST(&cuda->pending), blame_destruction());
    look(cuda, 0);
    sc_process_unlock();
    return dropped;
}
