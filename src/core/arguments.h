/* The checks and sizes behind sc_call_check. They are inline so that an entry point, which knows
 * its kind, keeps only those that apply to it. */
#pragma once

#include "base/no_data.h"
#include "base/numbers.h"
#include "core/call.h"

/* No address space is larger, and sums of sizes below it cannot overflow. */
#define SC_LARGEST_BUFFER ((size_t)1 << 57)

symcoll_status sc_check_multiplier(const sc_call *call);
symcoll_status sc_refuse_buffer(const sc_call *call, const char *argument, const void *buffer);

SC_ALWAYS_INLINE bool sc_count_fits(size_t count, size_t unit_bytes) {
    size_t bytes;
    return !__builtin_mul_overflow(count, unit_bytes, &bytes) && bytes <= SC_LARGEST_BUFFER;
}

SC_ALWAYS_INLINE symcoll_status sc_check_operator(const sc_call *call) {
    SC_TRY(sc_check_op(sc_call_name(call), call->op));
    if (!sc_op_applies(call->op, call->type))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `op` %s has no meaning for %s",
                        sc_call_name(call), symcoll_op_name(call->op), sc_types[call->type].name);
    return SYMCOLL_OK;
}

/* A buffer holds a part for every rank, or only this rank's. */
SC_ALWAYS_INLINE size_t sc_buffer_bytes(const sc_call *call, bool all_parts,
                                        const size_t *own_starts, const size_t *other_starts) {
    if (!all_parts)
        return sc_part_of(other_starts, call->part_bytes, call->rank).bytes;
    return own_starts ? own_starts[call->size] : call->part_bytes * (size_t)call->size;
}

SC_ALWAYS_INLINE symcoll_status sc_work_out_sizes(sc_call *call) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    if (!sc_call_uneven(call)) {
        size_t element = sc_types[call->type].size;
        size_t parts = kind->scatters || kind->gathers ? (size_t)call->size : 1;
        if (!sc_count_fits(call->count, element * parts))
            return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `count` is %zu, more than any buffer holds",
                            kind->name, call->count);
        call->part_bytes = call->count * element;
    }
    if (sc_call_sends(call, call->rank))
        call->in_bytes = sc_buffer_bytes(call, kind->scatters, call->in_starts, call->out_starts);
    if (sc_call_receives(call, call->rank))
        call->out_bytes = sc_buffer_bytes(call, kind->gathers, call->out_starts, call->in_starts);
    if (call->kind != SC_ALL_TO_ALL_DYNAMIC)
        return SYMCOLL_OK;
    call->out_bytes = call->count * sc_types[call->type].size;
    if (!sc_count_fits(call->count, sc_types[call->type].size))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `capacity` is %zu, more than any buffer holds",
                        kind->name, call->count);
    return call->learned_counts ? SYMCOLL_OK : sc_null_argument(kind->name, "recv_counts");
}

SC_ALWAYS_INLINE bool sc_is_unusable(const sc_call *call, const void *buffer) {
    return !buffer || (uintptr_t)buffer & (sc_types[call->type].alignment - 1U) ||
           (sc_has_no_data(buffer) && !call->dry);
}

SC_ALWAYS_INLINE symcoll_status sc_check_buffers(sc_call *call) {
    call->in_place = false;
    uintptr_t in = (uintptr_t)call->in, out = (uintptr_t)call->out;
    if (call->in_bytes > 0 && sc_is_unusable(call, call->in))
        return sc_refuse_buffer(call, "in", call->in);
    if (call->out_bytes > 0 && sc_is_unusable(call, call->out))
        return sc_refuse_buffer(call, "out", call->out);
    if (!sc_overlap(call->in, call->in_bytes, call->out, call->out_bytes))
        return SYMCOLL_OK;
    /* In place, what this rank sends to itself is already where it belongs. */
    call->in_place = (call->kind != SC_ALL_TO_ALL || call->size == 1) &&
                     call->kind != SC_ALL_TO_ALL_DYNAMIC &&
                     in + sc_call_sent(call, call->rank).offset ==
                         out + sc_call_received(call, call->rank).offset;
    if (!call->in_place)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `in` and `out` overlap, and not as an in-place call's do",
                        sc_call_name(call));
    return SYMCOLL_OK;
}

SC_ALWAYS_INLINE symcoll_status sc_check_rank(const sc_call *call, const char *argument, int rank) {
    if (rank < 0 || rank >= call->size)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` is %d, but the group has ranks 0 to %d",
                        sc_call_name(call), argument, rank, call->size - 1);
    return SYMCOLL_OK;
}

SC_ALWAYS_INLINE symcoll_status sc_check_arguments(sc_call *call) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    if (kind->senders == SC_NOBODY && kind->receivers == SC_NOBODY)
        return SYMCOLL_OK;
    SC_TRY(sc_check_type(kind->name, call->type));
    if (kind->reduces)
        SC_TRY(sc_check_operator(call));
    SC_TRY(sc_check_rank(call, "root", call->root));
    if (call->peer != 0 && !(call->kind == SC_RECV && call->peer == SYMCOLL_ANY_SOURCE))
        SC_TRY(sc_check_rank(call, "peer", call->peer));
    SC_TRY(sc_work_out_sizes(call));
    SC_TRY(sc_check_buffers(call));
    return kind->reduces && call->op == SYMCOLL_PREMUL_SUM ? sc_check_multiplier(call) : SYMCOLL_OK;
}

/* What sc_call_prepare does once it has read the options. */
SC_ALWAYS_INLINE symcoll_status sc_route_and_check(sc_call *call) {
    SC_TRY(sc_check_arguments(call));
    sc_call_route(call);
    return SYMCOLL_OK;
}
