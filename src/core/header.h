/* A call as its peers see it, and whether two ranks' calls agree. */
#pragma once

#include "core/group.h"

/* Where each field of the signature begins. The top byte is left to the engine, for flags on which
 * ranks may differ. */
enum {
    SC_SIGNATURE_TYPE = 5,
    SC_SIGNATURE_OP = 10,
    SC_SIGNATURE_UNEVEN = 14,
    SC_SIGNATURE_ON_DEVICE = 15,
    SC_SIGNATURE_LOW_CONTENTION = 16,
    SC_SIGNATURE_ROOT = 17,
    SC_SIGNATURE_SHAPE = 32,
    SC_SIGNATURE_FLAGS = 56
};

_Static_assert(SC_KIND_END <= 1 << SC_SIGNATURE_TYPE, "a kind fits");
_Static_assert(SC_TYPE_END <= 1 << (SC_SIGNATURE_OP - SC_SIGNATURE_TYPE), "a type fits");
_Static_assert(SYMCOLL_MAX_RANKS_ACROSS_HOSTS <= 1 << (SC_SIGNATURE_SHAPE - SC_SIGNATURE_ROOT),
               "a root fits");

static inline uint64_t sc_current_signature(const symcoll_group *group) {
    const sc_call *call = group->call;
    uint32_t shape = (group->shape_digest ^ group->shape_digest << 24) >> 8;
    return (uint64_t)call->kind | (uint64_t)call->type << SC_SIGNATURE_TYPE |
           (uint64_t)call->op << SC_SIGNATURE_OP |
           (uint64_t)sc_call_uneven(call) << SC_SIGNATURE_UNEVEN |
           (uint64_t)call->on_device << SC_SIGNATURE_ON_DEVICE |
           (uint64_t)sc_call_low_contention(call) << SC_SIGNATURE_LOW_CONTENTION |
           (uint64_t)call->root << SC_SIGNATURE_ROOT | (uint64_t)shape << SC_SIGNATURE_SHAPE;
}

static inline uint64_t sc_header_signature(const sc_header *header) {
    uint64_t word = atomic_load_explicit(&header->signature, memory_order_relaxed);
    return word & ((UINT64_C(1) << SC_SIGNATURE_FLAGS) - 1);
}

static inline unsigned sc_header_flags(const sc_header *header) {
    return (unsigned)(atomic_load_explicit(&header->signature, memory_order_relaxed) >>
                      SC_SIGNATURE_FLAGS);
}

/* The last stores of a post. */
static inline void sc_header_publish(sc_header *header, uint64_t number, uint64_t signature,
                                     size_t count) {
    header->count = count;
    atomic_store_explicit(&header->signature, signature, memory_order_relaxed);
    atomic_store_explicit(&header->number, number, memory_order_release);
}

/* How much of a header to poll, so that a small payload arrives together with the number. Polling
 * more would take lines from their writer before it is done (measured on Zen 3). */
static inline size_t sc_header_polled(size_t payload_bytes) {
    const size_t end = offsetof(sc_header, payload) + payload_bytes;
    return end <= 5 * SC_LINE ? end : 2 * SC_LINE;
}

static inline bool sc_header_poll(const sc_header *header, uint64_t number, size_t polled) {
    for (size_t at = SC_LINE; at < polled; at += SC_LINE)
        __builtin_prefetch((const char *)header + at);
    return atomic_load_explicit(&header->number, memory_order_acquire) == number;
}

/* In whose port `rank` posts call `number`; and likewise who has posted it in the port of `rank`.
 */
static inline int sc_header_side(const symcoll_group *group, int rank, uint64_t number) {
    return rank ^ (int)(number / 2 & group->trades_headers);
}

static inline sc_header *sc_header_for(const symcoll_group *group, int rank, uint64_t number) {
    return &sc_group_port(group, sc_header_side(group, rank, number))->headers[number % 2];
}

/* Where `rank` posts the current call. */
static inline sc_header *sc_header_of(const symcoll_group *group, int rank) {
    return sc_header_for(group, rank, group->call_number);
}

const sc_header *sc_last_header_of(const symcoll_group *group, int rank);

/* Whether a signature from outside the segment may be passed to the functions below. */
bool sc_signature_valid(uint64_t signature);
const char *sc_signature_name(uint64_t signature);

static inline const char *sc_header_name(const sc_header *header) {
    return sc_signature_name(sc_header_signature(header));
}

/* Compares the current call with what `rank` has posted, and words any difference. */
symcoll_status sc_header_check(const symcoll_group *group, int rank);

/* Its parts, each of which words a difference: in what a header's first line holds; in the starts
 * of a `v` form with one list; and in the bytes between two ranks of an all_to_all_v. */
symcoll_status sc_check_claim(const symcoll_group *group, int rank, uint64_t signature,
                              size_t count);
symcoll_status sc_check_starts(const sc_call *call, int rank, const size_t *theirs);
symcoll_status sc_check_pair(const sc_call *call, int sender, size_t sent, int receiver,
                             size_t expected);
