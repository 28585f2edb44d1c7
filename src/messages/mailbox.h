/* One rank's messages in one group. All of it is under `lock`, and nothing here waits. */
#pragma once

#include "memory/heap_view.h"
#include "messages/link.h"

/* A send or a receive. */
typedef struct sc_transfer {
    symcoll_work work; /* unused if it blocks */
    bool asynchronous;
    bool sends;
    bool matched;
    bool ended;
    bool failed;
    symcoll_type type;
    int peer; /* SYMCOLL_ANY_SOURCE until it is matched */
    int tag;
    char *buffer;
    size_t bytes;
    int *source;

    size_t moved;
    uint64_t handle;    /* of the offer that a receive has matched */
    size_t heap_offset; /* of its payload, or SC_NOT_SYMMETRIC */

    /* For watch.c. */
    int64_t timeout_ms;
    bool own_timeout;
    int64_t idle_since_ms; /* on the mailbox's clock; -1 until the first look */
    uint64_t serial;
    uint64_t horizon;       /* the last serial at the first look */
    uint64_t eager_horizon; /* for a send: its link's `eager` at the first look */
    uint64_t eager_matched; /* and how much of that at the last */

    TAILQ_ENTRY(sc_transfer) in_queue; /* the one for what it needs next */
    LIST_ENTRY(sc_transfer) in_pending;
} sc_transfer;

#define SC_NOT_SYMMETRIC SIZE_MAX

typedef TAILQ_HEAD(sc_transfers, sc_transfer) sc_transfers;

/* A message that came before its receive. */
typedef struct sc_unmatched {
    int sender;
    sc_envelope envelope;
    TAILQ_ENTRY(sc_unmatched) in_bucket;
    char payload[];
} sc_unmatched;

typedef struct sc_correspondent {
    size_t pending; /* transfers with this peer */
    sc_link out;
    sc_link in;
    sc_transfers to_announce; /* need a cell: sends for their envelope, receives for their reply */
    sc_transfers offered;     /* sends that await a reply */
    sc_transfers to_stream;   /* sends whose offer was accepted */
    sc_transfers to_fill;     /* receives that await fragments */
    sc_transfers to_pull;     /* receives that read symmetric memory */
    sc_heap_view view;
    sc_presence presence; /* at the last look */
} sc_correspondent;

enum { SC_TAG_BUCKETS = 64 };

/* Both lists are oldest first. A receive names one tag, so order matters only within a bucket. */
typedef struct sc_bucket {
    sc_transfers posted;
    TAILQ_HEAD(, sc_unmatched) unmatched;
} sc_bucket;

typedef struct sc_mailbox {
    sc_worker courier;
    symcoll_group *group;
    pthread_mutex_t lock;
    bool closed;
    LIST_HEAD(, sc_transfer) pending;
    size_t asynchronous_count; /* of those */
    size_t from_anyone;        /* unmatched any-source receives */
    int next_polled;           /* so that those starve no sender */
    sc_transfers ended;        /* asynchronous ones, to finish once the lock is free */
    int64_t clock_ms;          /* stands still while the process is stopped */
    int64_t last_look_ns;
    uint64_t last_serial;
    uint64_t oldest_moved; /* the least serial that has moved since the last look, or 0 */
    sc_bucket buckets[SC_TAG_BUCKETS];
    sc_correspondent peers[];
} sc_mailbox;

static inline sc_bucket *sc_mailbox_bucket(sc_mailbox *mailbox, int tag) {
    return &mailbox->buckets[(unsigned)tag % SC_TAG_BUCKETS];
}

/* In transfers.c. An error fails the group, and with it every pending transfer. */

/* A send's envelope leaves at once, if there is room. Nothing large is copied. */
void sc_mailbox_post(sc_mailbox *mailbox, sc_transfer *transfer);
/* These say whether anything moved. */
bool sc_mailbox_progress(sc_mailbox *mailbox);
bool sc_mailbox_progress_with(sc_mailbox *mailbox, int rank);
/* Fails the group with this thread's last error, as that of `transfer`. */
void sc_mailbox_fail(sc_mailbox *mailbox, const sc_transfer *transfer, symcoll_status status);
/* Ends every pending transfer as failed, and forgets unmatched messages. */
void sc_mailbox_abandon(sc_mailbox *mailbox);

/* In watch.c: fails transfers whose peer has gone, or whose time is up. It does nothing if it has
 * just run. */
bool sc_mailbox_look(sc_mailbox *mailbox);
