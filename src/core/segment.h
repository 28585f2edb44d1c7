/* A group's shared memory: one memfd that all ranks map whole. The kernel frees it with the last
 * mapping, so what a rank has posted stays readable after it leaves or dies.
 *
 *     board | port 0, staging 0, links from 0 | port 1, staging 1, links from 1 | ...
 *
 * A rank commits its part when that is first needed, so that it lies in the rank's memory node. Its
 * peers write there only bells, summaries, a link's counters, and the headers and lanes that they
 * have traded with it. */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "base/wait.h"
#include "bootstrap/address.h"
#include "core/domains.h"

#include <sched.h>
#include <stdalign.h>

#define SC_INLINE_BYTES (32 * SC_KIB)
#define SC_STAGING_BYTES (1 * SC_MIB)
#define SC_DEVICE_MAIL_BYTES (3328 * SC_KIB)

/* A member's stage only grows. */
typedef enum sc_stage { SC_ABSENT, SC_CLAIMED, SC_JOINED, SC_LINKED, SC_FORMED, SC_LEFT } sc_stage;

/* A word that a GPU stream writes or waits for: see engines/cuda/flags.h. */
typedef struct sc_stream_flag {
    alignas(SC_APART) _Atomic uint32_t stamp;
    _Atomic uint32_t released;
} sc_stream_flag;

enum { SC_DEVICE_LOANS = 64, SC_DEVICE_PEERS = 64 };

/* This lies on the board, so that pinning the board shows a GPU all flags and the failure word. */
typedef struct sc_device_port {
    sc_stream_flag arrived;
    sc_stream_flag finished;
    alignas(SC_APART) _Atomic uint64_t complaints[SC_DEVICE_PEERS]; /* by its kernels, of each */
    alignas(SC_APART) _Atomic uint64_t loans[SC_DEVICE_LOANS];      /* see engines/cuda/loans.c */
} sc_device_port;

typedef struct sc_member {
    _Atomic int stage;
    sc_address address; /* of its process; this and `cpus` are valid from SC_JOINED */
    cpu_set_t cpus;
    char failure[SC_MESSAGE_BYTES]; /* written at most once: see failure.c */
    _Atomic uint64_t roll_call;     /* see roll_call.c */
    sc_device_port device;
} sc_member;

typedef struct sc_board {
    sc_address identity; /* random; subgroups derive their doors from it */
    _Atomic uint64_t failure;
    alignas(SC_APART) sc_bell stage_bell;
    alignas(SC_APART) sc_domains domains;
    alignas(SC_APART) _Atomic int16_t last_cpus[SYMCOLL_MAX_RANKS]; /* see exchange.c */
    alignas(SC_APART) sc_member members[];
} sc_board;

/* What a rank posts for one call: see exchange.c. The first 32 bytes of payload share the cache
 * line of the call's number. */
typedef struct sc_header {
    alignas(SC_APART) _Atomic uint64_t number;
    _Atomic uint64_t signature;
    size_t count;
    double multiplier;
    char payload[SC_INLINE_BYTES];
    size_t in_starts[SYMCOLL_MAX_RANKS + 1]; /* of a `v` form */
    size_t out_starts[SYMCOLL_MAX_RANKS + 1];
} sc_header;

typedef struct sc_port {
    alignas(SC_APART) _Atomic uint64_t steps;
    alignas(SC_APART) sc_bell bell;      /* rung by this rank, when it has moved on */
    alignas(SC_APART) sc_bell doorbell;  /* rung for this rank, when one of its windows changed */
    alignas(SC_APART) sc_bell mail_bell; /* likewise, when one of its links did */
    alignas(SC_APART) _Atomic uint64_t completed; /* the last call that succeeded here */
    atomic_uint open_windows;
    bool decision; /* see engines/host/distance.c */
    sc_header headers[2];
    sc_domain_port domain;
} sc_port;

typedef struct sc_segment {
    sc_board *board;
    char *ports;
    size_t port_bytes; /* the staging area follows at this offset */
    size_t link_bytes;
    size_t stride;
} sc_segment;

/* The file of a new segment. The caller closes it once every rank has it. */
symcoll_status sc_segment_create(int size, int *file);
/* Ranks that are threads of one process share a mapping, which lets race detectors follow it. */
symcoll_status sc_segment_attach(int file, int size, sc_segment *segment);
/* In a group that spans hosts, each rank needs only that many links. */
void sc_segment_widen_links(sc_segment *segment, int links);
void sc_segment_detach(sc_segment *segment);

static inline sc_port *sc_segment_port(const sc_segment *segment, int rank) {
    return (sc_port *)(segment->ports + (size_t)rank * segment->stride);
}

static inline char *sc_segment_staging(const sc_segment *segment, int rank) {
    return segment->ports + (size_t)rank * segment->stride + segment->port_bytes;
}

/* After the last rank's part: see engines/cuda/message_state.h. */
static inline void *sc_segment_device_mail(const sc_segment *segment, int size) {
    return segment->ports + (size_t)size * segment->stride;
}

static inline char *sc_segment_link(const sc_segment *segment, int sender, int receiver_slot) {
    return sc_segment_staging(segment, sender) + SC_STAGING_BYTES +
           (size_t)receiver_slot * segment->link_bytes;
}
