/* The sender writes a payload and its cell, and then stores the cell's number, counting from 1,
 * with release order. The receiver polls the next cell for that number with acquire order; an older
 * lap's number is smaller. When it has read them, it publishes how many cells and bytes it has
 * freed, and the sender, which reads those only when a ring looks full, writes no further than one
 * lap past them. Each word has one writer. Both ends place a payload by the same rule, so its
 * position is never sent. */
#include "messages/link.h"

#include "kernels/copy.h"
#include "memory/headroom.h"
#include "memory/mapping.h"
#include "messages/remote_link.h"
#include "network/flow.h"

#include <string.h>

#define SMALLEST_EAGER_BUDGET (64 * SC_KIB)
#define LARGEST_REMOTE_EAGER (128 * SC_KIB) /* as an offer costs a round trip there */

enum { CELL_PAYLOAD = 88, FEWEST_CELLS = 8, ENVELOPE_COST = 128 };

typedef struct cell {
    alignas(SC_APART) _Atomic uint64_t number;
    sc_envelope envelope;
    size_t payload_bytes;
    char payload[CELL_PAYLOAD];
} cell;

struct sc_rings {
    alignas(SC_APART) _Atomic uint64_t cells_freed;
    _Atomic uint64_t bytes_freed;
    _Atomic uint64_t eager_matched;
    cell cells[];
};

_Static_assert(sizeof(cell) == SC_APART, "a cell is a pair of lines");

void sc_link_open(sc_link *link, const symcoll_group *group, int sender, int receiver) {
    int other = sender == group->rank ? receiver : sender;
    if (!sc_group_is_local(group, other)) {
        sc_remote_link_open(link, group, other);
        return;
    }
    size_t bytes = group->segment.link_bytes;
    char *start = sc_segment_link(&group->segment, sender, sc_group_slot(group, receiver));
    size_t cell_count = sc_max(bytes / 16 / sizeof(cell), FEWEST_CELLS);
    size_t data_start = sizeof(struct sc_rings) + cell_count * sizeof(cell);
    *link = (sc_link){group->kernels, (struct sc_rings *)start, start + data_start, cell_count,
                      bytes - data_start};
}

symcoll_status sc_link_commit(sc_link *link, const symcoll_group *group) {
    SC_TRY(sc_check_headroom(group->segment.link_bytes));
    SC_TRY(sc_populate(link->rings, group->segment.link_bytes));
    link->committed = true;
    return SYMCOLL_OK;
}

static cell *next_cell(const sc_link *link) {
    return &link->rings->cells[link->cells & (link->cell_count - 1)];
}

/* Gives where the next payload lies, and the count of bytes after it. It never wraps. */
static char *place_payload(const sc_link *link, size_t bytes, uint64_t *count) {
    *count = link->bytes;
    if (bytes <= CELL_PAYLOAD)
        return next_cell(link)->payload;
    size_t at = link->bytes % link->data_bytes, room = sc_round_up(bytes, SC_LINE);
    if (at + room > link->data_bytes) {
        *count += link->data_bytes - at;
        at = 0;
    }
    *count += room;
    return link->data + at;
}

static bool has_room(const sc_link *link, uint64_t bytes_after) {
    return link->cells - link->cells_freed < link->cell_count &&
           bytes_after - link->bytes_freed <= link->data_bytes;
}

/* The receiver read those lines on the last lap. Win them back before the next payload is due,
 * taking that to be as large as this one. */
static void prepare_next_payload(const sc_link *link, size_t bytes) {
    uint64_t bytes_after;
    char *place = place_payload(link, bytes, &bytes_after);
    if (has_room(link, bytes_after))
        sc_prefetch_lines_to_write(place, bytes);
}

bool sc_link_send(sc_link *link, const sc_envelope *envelope, const void *payload, size_t bytes) {
    if (link->span)
        return sc_remote_link_send(link, envelope, payload, bytes);
    uint64_t bytes_after;
    char *place = place_payload(link, bytes, &bytes_after);
    if (!has_room(link, bytes_after)) {
        link->cells_freed = atomic_load_explicit(&link->rings->cells_freed, memory_order_acquire);
        link->bytes_freed = atomic_load_explicit(&link->rings->bytes_freed, memory_order_acquire);
        if (!has_room(link, bytes_after))
            return false;
    }
    cell *next = next_cell(link);
    if (bytes > 0)
        sc_copy(link->kernels, place, payload, bytes);
    next->envelope = *envelope;
    next->payload_bytes = bytes;
    link->bytes = bytes_after;
    atomic_store_explicit(&next->number, ++link->cells, memory_order_release);
    if (bytes > CELL_PAYLOAD && bytes <= SC_LARGEST_EAGER)
        prepare_next_payload(link, bytes);
    return true;
}

bool sc_link_may_be_eager(sc_link *link, size_t bytes) {
    size_t largest = link->span ? LARGEST_REMOTE_EAGER : SC_LARGEST_EAGER;
    if (bytes > sc_min(largest, sc_link_largest_payload(link)))
        return false;
    if (link->span)
        return sc_flow_has_room(link->span, link->rank, SC_FLOW_EAGER);
    size_t budget = sc_max(link->data_bytes, SMALLEST_EAGER_BUDGET);
    uint64_t after = link->eager + bytes + ENVELOPE_COST;
    if (after - link->eager_matched > budget)
        link->eager_matched =
            atomic_load_explicit(&link->rings->eager_matched, memory_order_relaxed);
    return after - link->eager_matched <= budget;
}

bool sc_link_send_eager(sc_link *link, const sc_envelope *envelope, const void *payload) {
    if (!sc_link_send(link, envelope, payload, envelope->bytes))
        return false;
    if (link->span)
        sc_flow_spend(link->span, link->rank, envelope->bytes + ENVELOPE_COST);
    link->eager += envelope->bytes + ENVELOPE_COST;
    return true;
}

uint64_t sc_link_matched(const sc_link *link) {
    if (link->eager == 0)
        return 0;
    return link->span ? link->eager - sc_flow_unrefunded(link->span, link->rank)
                      : atomic_load_explicit(&link->rings->eager_matched, memory_order_relaxed);
}

void sc_link_return_credit(sc_link *link, size_t bytes) {
    link->eager += bytes + ENVELOPE_COST;
    if (link->span)
        sc_flow_refund(link->span, link->rank, bytes + ENVELOPE_COST);
    else
        atomic_store_explicit(&link->rings->eager_matched, link->eager, memory_order_relaxed);
}

sc_lookout sc_link_lookout(const sc_link *link) {
    return link->span ? (sc_lookout){0} : (sc_lookout){&next_cell(link)->number, link->cells + 1};
}

bool sc_link_peek(const sc_link *link, sc_arrival *arrival) {
    if (link->span)
        return sc_remote_link_peek(link, arrival);
    const cell *next = next_cell(link);
    __builtin_prefetch((const char *)next + SC_LINE);
    if (atomic_load_explicit(&next->number, memory_order_acquire) != link->cells + 1)
        return false;
    uint64_t bytes_after;
    *arrival = (sc_arrival){next->envelope, place_payload(link, next->payload_bytes, &bytes_after),
                            next->payload_bytes};
    return true;
}

void sc_link_drop(sc_link *link, const sc_arrival *arrival) {
    if (link->span) {
        sc_remote_link_drop(link);
        return;
    }
    uint64_t bytes_after;
    place_payload(link, arrival->payload_bytes, &bytes_after);
    link->bytes = bytes_after;
    atomic_store_explicit(&link->rings->bytes_freed, bytes_after, memory_order_release);
    atomic_store_explicit(&link->rings->cells_freed, ++link->cells, memory_order_release);
}
