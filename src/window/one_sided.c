/* Puts, gets and atomics on windows. */
#include "window/device.h"

#include "base/no_data.h"
#include "core/failure.h"
#include "window/dry.h"
#include "window/remote.h"

#include <string.h>

/* The caller's own memory. A device window's calls check further themselves. */
static symcoll_status check_local(const sc_access *access, const char *argument,
                                  const void *local) {
    if (!local)
        return sc_null_argument(access->function, argument);
    if (access->wait.group->dry)
        return SYMCOLL_OK;
    SC_TRY(sc_require_data(access->function, argument, local));
    if (!access->window->device_side && sc_device_holding(local, 0) != SYMCOLL_HOST)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `%s` is device memory, but the window is on the host",
                        access->function, argument);
    return SYMCOLL_OK;
}

static symcoll_status copy(const sc_access *access, const char *argument, const void *local,
                           void *to, const void *from, size_t bytes) {
    if (access->window->device_side)
        return sc_device_copy(access, argument, local, to, from, bytes);
    if (access->wait.group->dry)
        sc_dry_copy(access, to, from, bytes);
    else
        memmove(to, from, bytes);
    return SYMCOLL_OK;
}

static symcoll_status put(sc_access *access, size_t offset, const void *source, size_t bytes) {
    void *remote;
    SC_TRY(sc_access_range(access, offset, bytes, &remote));
    bool with_signal = access->channel >= 0;
    if (bytes > 0)
        SC_TRY(check_local(access, "source", source));
    if (sc_access_is_remote(access))
        return sc_remote_put(access, offset, source, bytes, with_signal);
    if (bytes > 0)
        SC_TRY(copy(access, "source", source, remote, source, bytes));
    return with_signal ? sc_access_signal(access) : SYMCOLL_OK;
}

symcoll_status symcoll_put(symcoll_window *window, int peer, size_t offset, const void *source,
                           size_t bytes, const symcoll_opts *opts) {
    sc_access access;
    SC_TRY(sc_access_begin(&access, "put", window, peer, opts));
    sc_access_record(&access, SC_TRACE_PUT, offset, bytes);
    return sc_access_end(&access, put(&access, offset, source, bytes));
}

symcoll_status symcoll_put_with_signal(symcoll_window *window, int peer, size_t offset,
                                       const void *source, size_t bytes, int channel,
                                       const symcoll_opts *opts) {
    sc_access access;
    SC_TRY(sc_access_begin(&access, "put_with_signal", window, peer, opts));
    SC_TRY(sc_access_use_channel(&access, channel));
    sc_access_record(&access, SC_TRACE_PUT_WITH_SIGNAL, offset, bytes);
    return sc_access_end(&access, put(&access, offset, source, bytes));
}

static symcoll_status get(sc_access *access, size_t offset, void *destination, size_t bytes) {
    void *remote;
    SC_TRY(sc_access_range(access, offset, bytes, &remote));
    if (bytes == 0)
        return SYMCOLL_OK;
    SC_TRY(check_local(access, "destination", destination));
    if (sc_access_is_remote(access))
        return sc_remote_get(access, offset, destination, bytes);
    SC_TRY(copy(access, "destination", destination, destination, remote, bytes));
    /* The peer may have given up on this rank and reused its buffer: see failure.c. */
    atomic_thread_fence(memory_order_acquire);
    return sc_failure_of_group(access->wait.group);
}

symcoll_status symcoll_get(symcoll_window *window, int peer, size_t offset, void *destination,
                           size_t bytes, const symcoll_opts *opts) {
    sc_access access;
    SC_TRY(sc_access_begin(&access, "get", window, peer, opts));
    sc_access_record(&access, SC_TRACE_GET, offset, bytes);
    return sc_access_end(&access, get(&access, offset, destination, bytes));
}

static symcoll_status find_counter(const sc_access *access, size_t offset,
                                   _Atomic int64_t **counter) {
    void *address;
    SC_TRY(sc_access_range(access, offset, sizeof(int64_t), &address));
    if (offset % sizeof(int64_t) != 0)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `offset` is %zu, which is no multiple of 8",
                        access->function, offset);
    *counter = address;
    return SYMCOLL_OK;
}

symcoll_status symcoll_atomic_add(symcoll_window *window, int peer, size_t offset, int64_t value,
                                  int64_t *previous, const symcoll_opts *opts) {
    sc_access access;
    _Atomic int64_t *counter;
    SC_TRY(sc_access_begin(&access, "atomic_add", window, peer, opts));
    SC_TRY(find_counter(&access, offset, &counter));
    if (previous)
        SC_TRY(check_local(&access, "previous", previous));
    sc_access_record(&access, SC_TRACE_ATOMIC_ADD, offset, sizeof value);
    if (window->device_side)
        return sc_access_end(&access, sc_device_add(&access, offset, value, previous));
    if (sc_access_is_remote(&access))
        return sc_access_end(&access, sc_remote_add(&access, offset, value, previous));
    bool exists = !window->group->dry || sc_dry_can_touch(&access, counter);
    int64_t before = exists ? atomic_fetch_add(counter, value) : 0;
    sc_bell_ring(&sc_group_port(window->group, peer)->doorbell);
    if (previous && (!window->group->dry || sc_dry_can_touch(&access, previous)))
        *previous = before;
    return sc_access_end(&access, SYMCOLL_OK);
}

typedef struct condition {
    sc_access access;
    _Atomic int64_t *counter;
    symcoll_comparison comparison;
    int64_t value;
} condition;

static bool holds(const condition *state, int64_t seen) {
    switch (state->comparison) {
    case SYMCOLL_EQ:
        return seen == state->value;
    case SYMCOLL_NE:
        return seen != state->value;
    case SYMCOLL_LT:
        return seen < state->value;
    case SYMCOLL_LE:
        return seen <= state->value;
    case SYMCOLL_GT:
        return seen > state->value;
    default:
        return seen >= state->value;
    }
}

/* Any peer might be the one to write. */
static bool awaits_anyone(const sc_group_wait *wait, int rank) {
    const condition *state = (const condition *)wait;
    return (rank != wait->group->rank || wait->group->size == 1) &&
           !holds(state, atomic_load(state->counter));
}

static bool misses_everyone(const sc_group_wait *wait, int rank, sc_presence presence) {
    for (int other = 0; presence != SC_KILLED && other < wait->group->size; other++)
        if (other != wait->group->rank && sc_presence_of(wait->group, other) == SC_PRESENT)
            return false;
    return awaits_anyone(wait, rank);
}

static symcoll_status await(condition *state, int64_t *seen) {
    state->access.wait.awaits = awaits_anyone;
    state->access.wait.misses = misses_everyone;
    int64_t current;
    while (!holds(state, current = atomic_load(state->counter)))
        SC_TRY(sc_access_wait(&state->access, &state->access.wait.group->port->doorbell));
    if (seen)
        *seen = current;
    return SYMCOLL_OK;
}

static symcoll_status await_dry(const condition *state, int64_t *seen) {
    if (!seen || !sc_dry_can_touch(&state->access, seen))
        return SYMCOLL_OK;
    *seen = sc_dry_can_touch(&state->access, state->counter) ? atomic_load(state->counter) : 0;
    if (!holds(state, *seen))
        *seen = sc_dry_awaited_value(state->comparison, state->value);
    return SYMCOLL_OK;
}

symcoll_status symcoll_wait_until(symcoll_window *window, size_t offset,
                                  symcoll_comparison comparison, int64_t value, int64_t *seen,
                                  const symcoll_opts *opts) {
    condition state = {.comparison = comparison, .value = value};
    SC_TRY(sc_window_check("wait_until", window));
    SC_TRY(sc_access_begin(&state.access, "wait_until", window, window->info.rank, opts));
    SC_TRY(find_counter(&state.access, offset, &state.counter));
    if (comparison < SYMCOLL_EQ || comparison > SYMCOLL_GE)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "wait_until: `comparison` is %d, which is no comparison", comparison);
    if (seen)
        SC_TRY(check_local(&state.access, "seen", seen));
    sc_access_record(&state.access, SC_TRACE_WAIT_UNTIL, offset, 0);
    if (window->device_side)
        return sc_access_end(&state.access,
                             sc_device_wait_until(&state.access, offset, comparison, value, seen));
    return sc_access_end(&state.access,
                         window->group->dry ? await_dry(&state, seen) : await(&state, seen));
}
