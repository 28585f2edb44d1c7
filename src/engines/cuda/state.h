/* What the parts of the CUDA engine share. engine.c has the way of a call. */
#pragma once

#include "core/exchange.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/flags.h"
#include "engines/cuda/janitor.h"
#include "engines/cuda/loader.h"
#include "engines/cuda/selection.h"
#include "engines/cuda/signal_sentry.h"
#include "memory/heap.h"

/* What a rank can let its peers reach. The first two are the *sides* of a call. */
typedef enum sc_side { SC_INPUT, SC_OUTPUT, SC_MAILBOX, SC_SIDE_END } sc_side;

typedef enum sc_cuda_route {
    SC_PRIVATE,   /* no peer needs it */
    SC_DIRECT,    /* peers reach the caller's buffer */
    SC_BY_STAGING /* they reach slots in a staging area instead, one for each part */
} sc_cuda_route;

typedef struct sc_device_buffer {
    sc_cuda_route route;
    bool offered; /* peers may have no mapping of it yet */
    size_t slot_bytes;
    sc_location location;
} sc_device_buffer;

/* What a rank tells before the algorithm is chosen. */
typedef struct sc_intent {
    uint64_t stream_id;
    bool legacy_stream;
    bool captured;
    bool in_place;
    bool has_workspace;
    bool packs;        /* it has run a kernel of local.c since its last call */
    bool symmetric[2]; /* or empty */
    uint8_t forced;
    char uuid[sizeof(((sc_cuda_device *)NULL)->uuid)];
} sc_intent;

/* The payload of a rank's header. The buffers follow with the call's first step. */
typedef struct sc_posting {
    sc_intent intent;
    sc_device_buffer buffers[SC_SIDE_END];
} sc_posting;

/* A call that was issued, and that this rank's stream may not have finished. */
typedef struct sc_pending {
    uint64_t serial;
    uint64_t number;
    const char *name;
    int64_t timeout_ms;
    int worker;
    STAILQ_ENTRY(sc_pending) link;
} sc_pending;

STAILQ_HEAD(sc_pending_list, sc_pending);

/* A graph with calls of this group in it. */
typedef struct sc_capture {
    sc_errand disposal;
    uint64_t id;
    int device;
    void *event; /* after its latest call */
    uint64_t last_stream_id;
    atomic_bool ended;
    struct sc_pending_list calls;
    SLIST_HEAD(, sc_hold) holds; /* see loans.c */
    LIST_ENTRY(sc_capture) link;
} sc_capture;

/* The engine's own memory comes in a few sizes. None goes before the engine: a graph may use it. */
enum { SC_AREA_SIZES = 4 };

typedef struct sc_cuda {
    sc_engine engine;
    symcoll_group *group;
    int device;
    sc_intent intent;
    sc_location locations[2]; /* of the call's buffers; only the address, unless symmetric */
    char *board_on_device;    /* NULL until the first call has started the engine */
    sc_block *scratch;        /* for its kernels' gate */
    sc_extent mailbox;
    sc_extent staging[SC_AREA_SIZES];
    sc_block *packs[SC_AREA_SIZES];
    void *side_stream;
    void *fork_event;
    uint64_t last_stream_id;
    struct sc_nccl *nccl; /* if the group spans hosts, from its first call on */

    /* Where the ranks are, from their first call on. */
    bool placed;
    bool several_gpus;
    bool take_turns;         /* some GPU has ranks of several processes */
    atomic_bool has_threads; /* some process has several ranks */

    /* For the current call. */
    sc_cuda_stream stream;
    const sc_block *workspace;
    sc_capture *capture; /* NULL unless the stream is being captured */
    sc_cuda_algorithm algorithm;
    int worker; /* of its meetings by flags */
    size_t widest_bytes;
    size_t chunk_bytes;                              /* of each part, in one round */
    char *addresses[SC_CUDA_MAX_RANKS][SC_SIDE_END]; /* here, of each buffer or its first slot */
    bool kernel_finishes;                            /* its last kernel stores the serial */
    int flag_count;                                  /* not yet added to the stream */
    sc_flag_op flags[SC_MAX_FLAG_OPS];

    /* The rest is shared with the service thread, under the process lock. */
    uint64_t issued; /* the last serial: see order.c */
    struct sc_pending_list pending;
    LIST_HEAD(, sc_capture) captures;
    struct {
        uint64_t last_used; /* a call's number */
        bool to_all;
    } loans[SC_DEVICE_LOANS];
    uint64_t loans_checked_at; /* sc_cuda_extents_destroyed */
    LIST_HEAD(, sc_borrowed) borrowed[SC_CUDA_MAX_RANKS];
    uint64_t departed; /* a bit for each rank, at the last look */
    uint32_t timed_meeting;
    sc_stopwatch stopwatch;
    int64_t held_for_writer_ms;
    bool closed;
    sc_errand disposal;
    LIST_ENTRY(sc_cuda) link;
} sc_cuda;

static inline sc_posting *sc_posting_of(const sc_cuda *cuda, int rank) {
    return (sc_posting *)sc_header_of(cuda->group, rank)->payload;
}

static inline sc_device_port *sc_own_port(const sc_cuda *cuda) {
    return sc_device_port_of(cuda->group, cuda->group->rank);
}

static inline void *sc_on_device(const sc_cuda *cuda, void *on_board) {
    return cuda->board_on_device + ((char *)on_board - (char *)cuda->group->segment.board);
}

/* ---- engine.c ---- */

/* Sets the group's CUDA engine, which calls the driver only once it is started. */
symcoll_status sc_cuda_open(symcoll_group *group, int device);
symcoll_status sc_cuda_start(sc_cuda *cuda);

/* ---- routes.c: what a rank lets its peers reach ---- */

/* Fills this rank's posted buffers, and its own `addresses`. */
symcoll_status sc_routes_choose(sc_cuda *cuda, const sc_call *call);
/* Once all have: sets `chunk_bytes`, alike on all ranks. */
void sc_routes_agree(sc_cuda *cuda, const sc_call *call);

/* Whether `rank` itself sees to the part that it sends to itself, which then has no slot and is in
 * no job: the part is in place already, or one copy does what would take two or three. */
bool sc_keeps_own_part(const sc_cuda *cuda, const sc_call *call, int rank);

static inline size_t sc_area_bytes(int size_index) {
    return sc_gpu->staging_bytes >> 2 * (SC_AREA_SIZES - 1 - size_index);
}

/* The smallest that is enough, or else the largest. */
static inline int sc_area_for(size_t bytes) {
    int size_index = 0;
    while (size_index < SC_AREA_SIZES - 1 && sc_area_bytes(size_index) < bytes)
        size_index++;
    return size_index;
}

/* ---- loans.c: how peers reach it ---- */

/* Before the step that shows the buffers. Recall the offers afterwards, even on failure. */
symcoll_status sc_loans_offer(sc_cuda *cuda);
void sc_loans_recall_offers(sc_cuda *cuda);
/* After it. Fills the peers' `addresses`, on the ranks that need them. */
symcoll_status sc_loans_take_up(sc_cuda *cuda);
/* These two with the process lock held. This lets go of what has been freed, or of everything. */
void sc_loans_review(sc_cuda *cuda, bool all);
void sc_loans_end_holds(sc_capture *capture);

/* ---- order.c: a group's order among streams and graphs ---- */

/* Around all that is added to the stream. `call` is NULL for local work. The second passes a status
 * on, and is not for a first that failed. */
symcoll_status sc_order_begin(sc_cuda *cuda, const sc_call *call);
symcoll_status sc_order_end(sc_cuda *cuda, symcoll_status status);
void sc_order_start(sc_cuda *cuda);
/* These with the process lock held. The last serial that this rank's streams have finished. */
uint64_t sc_order_finished(const sc_cuda *cuda);
void sc_order_forget_finished(sc_cuda *cuda);
/* The unfinished or captured call with those low bits in its number, or NULL. */
const sc_pending *sc_order_find(const sc_cuda *cuda, uint16_t number);

/* ---- watch.c ---- */

void sc_watch_begin(sc_cuda *cuda);
/* Fails what is unfinished, and gives the number of such calls. The janitor gets `disposal` once
 * no stream or graph needs the engine. */
size_t sc_watch_end(sc_cuda *cuda);
