/* How streams meet without a kernel that spins: by memory operations on the group's pinned board.
 * Each rank has a *stamp* there. One rank, the call's *worker*, waits for all, and serves them:
 *
 *     worker                             every other rank
 *     stamp = tag                        stamp = tag
 *     await each stamp == tag            await stamp == SERVED
 *     (a kernel, in one_for_all.c)
 *     each stamp = SERVED
 *
 * A stamp passes back and forth: only its rank makes it a tag, only the one that serves it makes it
 * SERVED, and each does so after the other's store. So no rank is ever a meeting ahead, and every
 * operand is the same each time that the call runs, as it must be in a graph. The tag comes from
 * the call's number, so ranks that replay different graphs do not meet. A stream can test for only
 * one bit of it, which tells 12 in 13 calls apart; a kernel compares the rest.
 *
 * Changing workers. A rank that is served early may be the next worker, and must not take an old
 * tag for a new one. A tag is *spent* when its bit is cleared, and a worker's own is spent or gone
 * before anyone is served. Only rank 0 serves all ranks itself, and then stamps again only when it
 * has done so; any other worker awaits that stamp first. A rotating worker serves one rank, and the
 * rest serve each other in turn, so it spends all their tags beforehand.
 *
 * A flag has two halves. Streams write the stamp, and only hosts write `released`, once the group
 * has failed. A stream awaits its bit of the stamp *or* its bit there, so a release holds for all
 * that is queued or replayed later, no stamp can undo it, and it needs no call to the driver.
 *
 * Late workers. A rank has its buffers back when its stream has passed the call. The worker's
 * kernel marks its stamp as writing, fences, and works only if the failure word is 0. A host that
 * has seen the failure fences, and releases the others only while there is no mark. So either the
 * kernel sees the failure and touches nothing, or the host sees the mark and holds the streams
 * until the kernel has cleared it, which it does unaided even if its process is stopped. A call
 * that was released or skipped is never taken for a success, as the failure came first. */
#pragma once

#include "core/group.h"
#include "engines/cuda/module.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a stream reads a flag as one word");
_Static_assert((int)SC_DEVICE_PEERS == (int)SC_CUDA_MAX_RANKS, "a complaint for each rank");
_Static_assert(sizeof(sc_complaint) == sizeof(uint64_t), "a complaint is one word");

/* The bits of `released`. */
enum { SC_RELEASES_WORKER = 1, SC_RELEASES_OWNER = 2 };

static inline uint32_t sc_tag_bit(uint64_t number) {
    return UINT32_C(1) << number % SC_TAG_SHIFT;
}

static inline uint32_t sc_tag(uint64_t number) {
    return (uint32_t)(uint16_t)number << SC_TAG_SHIFT | sc_tag_bit(number);
}

/* Of a tag, spent or not. */
static inline uint16_t sc_call_in(uint32_t stamp) {
    return (uint16_t)(stamp >> SC_TAG_SHIFT);
}

static inline sc_device_port *sc_device_port_of(const symcoll_group *group, int rank) {
    return &sc_group_member(group, rank)->device;
}

static inline sc_stream_flag *sc_stamp_of(const symcoll_group *group, int rank) {
    return &sc_device_port_of(group, rank)->arrived;
}
