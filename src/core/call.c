#include "core/call.h"

#include "base/options.h"
#include "core/arguments.h"

#include <stdlib.h>

#define LARGEST_EXACT_INTEGER 0x1p53

symcoll_status sc_room_take(sc_room *room, size_t entries) {
    room->at = entries <= SC_COUNT_OF(room->nearby) ? room->nearby
                                                    : reallocarray(NULL, entries, sizeof(size_t));
    return room->at ? SYMCOLL_OK : sc_out_of_memory("a call");
}

void sc_room_release(sc_room *room) {
    if (room->at != room->nearby)
        free(room->at);
}

static symcoll_status add_up(sc_call *call, const char *argument, const size_t *counts,
                             size_t *starts) {
    const char *name = sc_kind_name(call->kind, true);
    if (!counts)
        return sc_null_argument(name, argument);
    size_t element = sc_types[call->type].size;
    starts[0] = 0;
    for (int rank = 0; rank < call->size; rank++) {
        size_t bytes = counts[rank] * element;
        starts[rank + 1] = starts[rank] + bytes;
        if (!sc_count_fits(counts[rank], element) || starts[rank + 1] > SC_LARGEST_BUFFER)
            return sc_error(SYMCOLL_ERR_ARGUMENT,
                            "%s: `%s[%d]` is %zu, which makes more than any buffer holds", name,
                            argument, rank, counts[rank]);
        call->part_bytes = sc_max(call->part_bytes, bytes);
    }
    return SYMCOLL_OK;
}

symcoll_status sc_call_set_counts(sc_call *call, const size_t *send_counts,
                                  const size_t *recv_counts, size_t *starts) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    SC_TRY(sc_check_type(kind->uneven_name, call->type));
    if (kind->scatters) {
        bool shared = !kind->gathers && call->kind != SC_ALL_TO_ALL_DYNAMIC;
        SC_TRY(add_up(call, shared ? "counts" : "send_counts", send_counts, starts));
        call->in_starts = starts;
    }
    if (kind->gathers) {
        starts += call->size + 1;
        SC_TRY(add_up(call, kind->scatters ? "recv_counts" : "counts", recv_counts, starts));
        call->out_starts = starts;
    }
    if (kind->scatters && kind->gathers && send_counts[call->rank] != recv_counts[call->rank])
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: rank %d sends itself %zu in `send_counts`, but expects %zu in "
                        "`recv_counts`",
                        kind->uneven_name, call->rank, send_counts[call->rank],
                        recv_counts[call->rank]);
    return SYMCOLL_OK;
}

symcoll_status sc_check_multiplier(const sc_call *call) {
    double multiplier = call->opts.multiplier;
    if (multiplier == 0 && !(call->opts.flags & SYMCOLL_ZERO_MULTIPLIER))
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: premul_sum needs `opts` with a `multiplier`, and with "
                        "SYMCOLL_ZERO_MULTIPLIER if that is 0",
                        sc_call_name(call));
    if (sc_types[call->type].type_class == SC_INTEGER &&
        !(multiplier >= -LARGEST_EXACT_INTEGER && multiplier <= LARGEST_EXACT_INTEGER &&
          multiplier == (double)(int64_t)multiplier))
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `multiplier` is %g, but premul_sum on %s needs a whole number within "
                        "2^53",
                        sc_call_name(call), multiplier, sc_types[call->type].name);
    return SYMCOLL_OK;
}

symcoll_status sc_refuse_buffer(const sc_call *call, const char *argument, const void *buffer) {
    if (call->kind == SC_BROADCAST || call->kind == SC_SEND || call->kind == SC_RECV)
        argument = "buffer";
    if (!buffer)
        return sc_null_argument(sc_call_name(call), argument);
    if (!call->dry)
        SC_TRY(sc_require_data(sc_call_name(call), argument, buffer));
    return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `%s` is not aligned to the %d bytes that %s needs",
                    sc_call_name(call), argument, sc_types[call->type].alignment,
                    sc_types[call->type].name);
}

symcoll_status sc_call_check_buffers(sc_call *call) {
    return sc_check_buffers(call);
}

symcoll_status sc_call_check(sc_call *call) {
    return sc_check_arguments(call);
}

static symcoll_status read_options(sc_call *call, const symcoll_opts *opts) {
    SC_TRY(sc_read_call_options(sc_call_name(call), opts, &call->opts));
    bool has_form =
        !sc_call_uneven(call) && (call->kind == SC_ALL_GATHER || call->kind == SC_REDUCE_SCATTER ||
                                  call->kind == SC_ALL_TO_ALL);
    if (sc_call_low_contention(call) && !has_form)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `flags` has SYMCOLL_LOW_CONTENTION, which is for all_gather, "
                        "reduce_scatter and all_to_all",
                        sc_call_name(call));
    if (call->opts.workspace && !sc_call_low_contention(call))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `workspace` needs SYMCOLL_LOW_CONTENTION",
                        sc_call_name(call));
    return SYMCOLL_OK;
}

symcoll_status sc_call_prepare(sc_call *call, const symcoll_opts *opts) {
    if (opts)
        SC_TRY(read_options(call, opts));
    return sc_route_and_check(call);
}
