/* The layout of a trace file. Numbers are little-endian. docs/traces.md adds a few rules.
 *
 *     header | part 0 | part 1
 *
 * A part is a run of records, in the order in which they began. The writer fills one part, then the
 * other, and so on: each such turn is a *lap*, in part `lap % 2`. A lap opens with what its reader
 * needs from before, all marked SC_TRACE_CARRIED: a copy of each record that is still open (living
 * groups too), and tallies of the messages and signals that are not.
 *
 * To read: take the part of `lap - 1` if it is not empty, and then that of `lap`. Skip the carried
 * records of the second part taken, as the originals are kept up to date too. Skip records of an
 * unknown kind. If the job may be running, start again when `lap` has changed meanwhile. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SC_TRACE_MAGIC "symtrace" /* without its NUL */
#define SC_TRACE_SUFFIX ".trace"  /* of a file's name; the rest of it means nothing to a reader */

enum { SC_TRACE_VERSION = 1, SC_TRACE_ALIGNMENT = 8 };

enum sc_trace_file_flag {
    SC_TRACE_DRY = 1,        /* of a dry run: every call has ended, and times mean nothing */
    SC_TRACE_CLOSED = 2,     /* the rank destroyed its last group, or its process exited */
    SC_TRACE_DISK_FULL = 4,  /* the parts are smaller than the limit allows */
    SC_TRACE_STOPPED = 8,    /* recording ended early, so the rank may have made more calls */
    SC_TRACE_INCOMPLETE = 16 /* a lap had no room for all that it should have carried */
};

typedef struct sc_trace_header {
    char magic[8];
    uint32_t version;
    uint32_t header_bytes; /* where part 0 begins */
    /* Equal on the ranks of a root group; 0 if that never formed. Dry runs of one size and name
     * have the same. */
    uint64_t job;
    int32_t rank; /* in the root group: a *global* rank */
    int32_t size;
    uint32_t flags;
    int32_t process;
    int64_t wall_offset_ns; /* turns a time in this file, CLOCK_MONOTONIC, into CLOCK_REALTIME */
    uint64_t clock;         /* files in which this is equal have their times from one clock */
    uint64_t part_bytes;    /* from the start of part 0 to that of part 1 */
    uint64_t lap;           /* from 0 */
    uint64_t used[2];       /* the bytes of whole records in each part */
    char library[24];       /* its version. This and the next end with a NUL */
    char host[128];         /* its name; empty in a dry run */
    /* As symcoll_host_of has it in the root group, plus 1; or 0 if unknown. Names do not tell hosts
     * apart: containers may share one, or have several on one host. */
    uint32_t host_number;
    uint32_t unused[3];
} sc_trace_header;

typedef enum sc_trace_kind {
    SC_TRACE_GROUP = 1,   /* sc_trace_group */
    SC_TRACE_WAIT = 2,    /* sc_trace_wait */
    SC_TRACE_SOURCE = 3,  /* sc_trace_text: a place in the program */
    SC_TRACE_FAILURE = 4, /* sc_trace_text: the message of a group's first failed call */
    SC_TRACE_TALLY = 5,   /* sc_trace_tally */

    /* All from here on are an sc_trace_call. These take their place in the group's order. */
    SC_TRACE_FIRST_CALL = 16,
    SC_TRACE_GROUP_CREATE = SC_TRACE_FIRST_CALL, /* on the new group, among its members */
    SC_TRACE_BARRIER = 17,
    SC_TRACE_BROADCAST = 18,
    SC_TRACE_ALL_REDUCE = 19,
    SC_TRACE_REDUCE = 20,
    SC_TRACE_ALL_GATHER = 21,
    SC_TRACE_GATHER = 22,
    SC_TRACE_REDUCE_SCATTER = 23,
    SC_TRACE_SCATTER = 24,
    SC_TRACE_ALL_TO_ALL = 25,
    SC_TRACE_ALL_TO_ALL_DYNAMIC = 26, /* `count` is the capacity, in which ranks may differ */
    SC_TRACE_ALL_REDUCE_COALESCED = 27,
    SC_TRACE_ALL_GATHER_COALESCED = 28,
    SC_TRACE_REDUCE_SCATTER_COALESCED = 29,
    SC_TRACE_GROUP_SPLIT = 30, /* on the parent */
    SC_TRACE_RENDEZVOUS = 31,  /* these two only if they make a window; `count` is in bytes */
    SC_TRACE_WORKSPACE = 32,

    SC_TRACE_FIRST_MESSAGE = 48,
    SC_TRACE_SEND = SC_TRACE_FIRST_MESSAGE,
    SC_TRACE_RECV = 49,

    /* The tail of these is an sc_trace_access, `count` is in bytes, and `tag` the channel or -1. */
    SC_TRACE_FIRST_ACCESS = 64,
    SC_TRACE_WINDOW_BARRIER = SC_TRACE_FIRST_ACCESS,
    SC_TRACE_PUT_SIGNAL = 65,
    SC_TRACE_WAIT_SIGNAL = 66,
    SC_TRACE_PUT = 67,
    SC_TRACE_GET = 68,
    SC_TRACE_PUT_WITH_SIGNAL = 69,
    SC_TRACE_ATOMIC_ADD = 70,
    SC_TRACE_WAIT_UNTIL = 71,
    SC_TRACE_KIND_END
} sc_trace_kind;

enum sc_trace_flag {
    SC_TRACE_CARRIED = 1,
    /* The thread went on at once, and an sc_trace_wait says where it waited. */
    SC_TRACE_ASYNCHRONOUS = 2,
    /* Refused on this rank alone. It took no place in any order, so a checker ignores it. */
    SC_TRACE_REFUSED = 4,
    SC_TRACE_LOW_CONTENTION = 8,
    SC_TRACE_FUNCTIONAL = 16, /* on tensors: `tag` is a digest of shapes, which must agree */
    /* A `v` form. The tail has a u64 of elements for each rank: first the parts of the input, if
     * the call scatters, then those of the output, if it gathers and is not dynamic. */
    SC_TRACE_SEND_COUNTS = 32,
    SC_TRACE_RECV_COUNTS = 64,
    SC_TRACE_DIGESTED = 128,   /* the counts or items were too many: the tail is a u64 digest */
    SC_TRACE_ANY_SOURCE = 256, /* a receive whose `peer` is -1 until it has succeeded */
    SC_TRACE_BOUNDED = 512,    /* a wait that may give up without harm, or a test */
    SC_TRACE_OTHER_TAGS = 1024 /* a tally for all tags that have none of their own */
};

/* How every record begins. */
typedef struct sc_trace_record {
    uint32_t bytes; /* with the tail; a multiple of SC_TRACE_ALIGNMENT */
    uint8_t kind;
    uint8_t status; /* a symcoll_status, once it has ended */
    uint16_t flags;
    uint64_t id; /* unique in the file, and growing, from 1; 0 in a tally */
    int64_t begin_ns;
    int64_t end_ns; /* 0 while it is open. On a device and with no handle: when it was issued */
} sc_trace_record;

/* The global ranks first, first + stride, ... */
typedef struct sc_trace_run {
    int32_t first;
    int32_t stride;
    int32_t count;
} sc_trace_run;

/* Comes before the group's calls, and is open until the group is destroyed. The tail has the runs
 * of its members, in their order, and then its name with a NUL. */
typedef struct sc_trace_group {
    sc_trace_record record;
    /* Equal on all members, and unique in the job. It comes from the parent's, the set of members,
     * the name, and how many such groups came before. So members may differ on their order. */
    uint64_t identity;
    uint64_t parent; /* its identity, or 0 for the root group */
    uint32_t number; /* what this file's other records call it: 0 for the root, then 1, 2, ... */
    int32_t rank;
    int32_t size;
    uint32_t run_count;
} sc_trace_group;

/* One call of the user's. The tail of a coalesced call has a u64 for each of its `count` items. */
typedef struct sc_trace_call {
    sc_trace_record record;
    uint32_t group;
    uint32_t thread; /* that issued it: 1, 2, ... within the process */
    /* Its place in the group's order: 0 for the creation, then 1, 2, ... For a window's barrier,
     * its place on that window and channel, from 1 and modulo 2^32. Else 0. */
    uint64_t sequence;
    uint64_t count;    /* as the call takes it; 0 in a `v` form */
    uint64_t bytes_in; /* of this rank's input and output */
    uint64_t bytes_out;
    int32_t peer;    /* or the root, as a rank of the group; -1 if the call has neither */
    int32_t tag;     /* of a message */
    uint32_t source; /* the number of an SC_TRACE_SOURCE, or 0 */
    uint8_t type;    /* a symcoll_type, or 0: also if a list's items differ in it */
    uint8_t op;      /* a symcoll_op, or 0 */
    int16_t device;  /* -1 for host memory. Ranks must agree only on which of the two it is */
} sc_trace_call;

enum { SC_TRACE_ITEM_TYPE_BITS = 6 }; /* an item is its count, shifted by these, and its type */

typedef struct sc_trace_access {
    uint64_t window; /* equal on all ranks, unique in the group, and not 0 */
    uint64_t offset;
} sc_trace_access;

/* A thread waits for an asynchronous call. Repeated waits of one thread are one record. */
typedef struct sc_trace_wait {
    sc_trace_record record;
    uint64_t call; /* its id. If that call has ended, its lap may be gone */
    uint32_t thread;
    uint32_t source;
} sc_trace_wait;

/* The tail is the text, with a NUL. It may be any other bytes. */
typedef struct sc_trace_text {
    sc_trace_record record;
    uint32_t number; /* of the source, from 1; or of the group */
    uint32_t unused;
} sc_trace_text;

/* The messages, or signals, to and from one peer that succeeded before this lap. With a `peer` of
 * -1, `sent` is instead the last `sequence` that had ended: of the group, or of a window's channel.
 */
typedef struct sc_trace_tally {
    sc_trace_record record;
    uint32_t group;
    int32_t peer;
    int32_t tag; /* or channel */
    uint32_t unused;
    uint64_t window; /* 0 for messages */
    uint64_t sent;
    uint64_t received;
} sc_trace_tally;

_Static_assert(sizeof(sc_trace_header) == 256 && sizeof(sc_trace_record) == 32 &&
                   sizeof(sc_trace_group) == 64 && sizeof(sc_trace_call) == 88 &&
                   sizeof(sc_trace_wait) == 48 && sizeof(sc_trace_text) == 40 &&
                   sizeof(sc_trace_tally) == 72,
               "the layout is fixed");

/* As in messages, such as "all_gather_v". NULL if the kind is not that of a known call. */
const char *sc_trace_call_name(const sc_trace_record *record);
