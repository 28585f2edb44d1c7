/* One direction between two ranks: a ring of cells, and a ring of bytes for what does not fit in a
 * cell. It lies in the sender's part of the segment, and so outlasts the sender. */
#pragma once

#include "core/group.h"

#define SC_LARGEST_EAGER (16 * SC_KIB) /* on one host */

typedef enum sc_purpose {
    SC_EAGER,    /* a whole message */
    SC_OFFER,    /* the envelope of one whose payload stays with the sender until it is matched */
    SC_ACCEPT,   /* the reply to an offer: send fragments */
    SC_PULLED,   /* the reply to an offer of symmetric memory: it has been read */
    SC_FRAGMENT, /* the next piece of the oldest accepted offer */
} sc_purpose;

typedef struct sc_envelope {
    uint8_t purpose;
    uint8_t type;
    int32_t tag;
    size_t bytes;    /* of the message, or of a fragment */
    uint64_t handle; /* of an offer; its reply repeats it */
} sc_envelope;

/* One end's own view. Both count cells and bytes from the start, in the same way. */
typedef struct sc_link {
    const sc_kernels *kernels;
    struct sc_rings *rings;
    char *data;
    size_t cell_count; /* a power of two */
    size_t data_bytes;
    uint64_t cells;
    uint64_t bytes;
    /* The sender's last readings of the receiver's counters. */
    uint64_t cells_freed;
    uint64_t bytes_freed;
    /* Eager bytes sent, or matched; and the sender's last reading of the latter. */
    uint64_t eager;
    uint64_t eager_matched;
    bool committed;
    /* Instead of the rings, if the other end is on another host. */
    struct sc_span *span;
    int rank;
} sc_link;

void sc_link_open(sc_link *link, const symcoll_group *group, int sender, int receiver);

/* The most payload that one cell may bring. */
static inline size_t sc_link_largest_payload(const sc_link *link) {
    return sc_round_down(link->data_bytes / 4, SC_LINE);
}

/* The sender's side. A rank rings its peer's mail bell after it has sent or taken cells. */

symcoll_status sc_link_commit(sc_link *link, const symcoll_group *group);
/* False if there is no room yet. */
bool sc_link_send(sc_link *link, const sc_envelope *envelope, const void *payload, size_t bytes);
/* Whether a message is small enough to go whole, and the receiver may be asked to keep it. */
bool sc_link_may_be_eager(sc_link *link, size_t bytes);
/* As sc_link_send, for such a message. */
bool sc_link_send_eager(sc_link *link, const sc_envelope *envelope, const void *payload);
/* How much of `eager` the receiver is known to have matched. */
uint64_t sc_link_matched(const sc_link *link);

/* The receiver's side. */

typedef struct sc_arrival {
    sc_envelope envelope;
    const void *payload;
    size_t payload_bytes;
} sc_arrival;

/* A way to watch for the next cell without the mailbox's lock. It is only a hint, and across hosts
 * there is none. */
typedef struct sc_lookout {
    const _Atomic uint64_t *number;
    uint64_t expected;
} sc_lookout;

sc_lookout sc_link_lookout(const sc_link *link);

static inline bool sc_lookout_sees(sc_lookout lookout) {
    __builtin_prefetch((const char *)lookout.number + SC_LINE);
    return atomic_load_explicit(lookout.number, memory_order_relaxed) >= lookout.expected;
}

/* Says whether the cell came within so many turns, which it takes from `spins`. */
static inline bool sc_lookout_spin(sc_lookout lookout, int *spins, int most_turns) {
    for (int turn = 0; *spins > 0 && turn < most_turns; turn++, --*spins) {
        if (sc_lookout_sees(lookout))
            return true;
        sc_spin_pause();
    }
    return false;
}

/* The oldest cell, if there is one. Its payload is valid until it is dropped. */
bool sc_link_peek(const sc_link *link, sc_arrival *arrival);
void sc_link_drop(sc_link *link, const sc_arrival *arrival);
void sc_link_return_credit(sc_link *link, size_t bytes);
