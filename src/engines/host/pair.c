/* The inline algorithm for two ranks, whose exchange is so quick that the general code's loops and
 * tests would take as long again. What can be is worked out while the headers are on their way.
 *
 * Ranks that agree on an even call have the same inline limit and the same largest input, so both
 * come here, and need no flags. */
#include "engines/host/host.h"

symcoll_status sc_run_pair(sc_host *host, const sc_call *call) {
    symcoll_group *group = host->group;
    const sc_kind_info *kind = &sc_kinds[call->kind];
    const size_t bytes = call->part_bytes, rank = (size_t)call->rank, peer = 1 - rank;
    const size_t in_stride = kind->scatters ? bytes : 0, out_stride = kind->gathers ? bytes : 0;
    const bool sends = call->in_bytes > 0, receives = call->out_bytes > 0;
    const char *in = call->in;
    char *out = call->out;
    sc_header *mine = sc_header_of(group, (int)rank);
    const sc_header *theirs = sc_header_of(group, (int)peer);
    const uint64_t signature = sc_current_signature(group);

    if (sends && sc_call_receives(call, (int)peer)) {
        if (kind->senders != kind->receivers) /* which leaves the lines with their reader */
            sc_prefetch_lines_to_write(mine->payload, bytes);
        sc_copy(group->kernels, mine->payload, in + peer * in_stride, bytes);
    }
    sc_header_publish(mine, group->call_number, signature, call->count);
    host->last_used = SC_INLINE;

    if (receives && kind->reduces) {
        const void *sources[2];
        sources[rank] = in + rank * in_stride;
        sources[peer] = theirs->payload;
        const sc_reduction reduction = {call->type, call->op, 2, sources};
        sc_reducer *reduce = sc_reducer_if_ready(group->kernels, &reduction);
        SC_TRY(sc_exchange_collect_from(group, theirs, signature));
        if (reduce)
            reduce(&reduction, out, bytes);
        else
            sc_reduce(group->kernels, &reduction, out, call->count);
        return SYMCOLL_OK;
    }
    const bool pairs = sc_may_pair_own_part(call);
    const bool takes = receives && sc_call_sends(call, (int)peer);
    if (receives && sends && !call->in_place && !pairs)
        sc_copy(group->kernels, out + rank * out_stride, in + rank * in_stride, bytes);
    SC_TRY(sc_exchange_collect_from(group, theirs, signature));
    if (pairs)
        sc_copy_both(group->kernels, (sc_move){out + peer * out_stride, theirs->payload},
                     (sc_move){out + rank * out_stride, in + rank * in_stride}, bytes);
    else if (takes)
        sc_copy(group->kernels, out + peer * out_stride, theirs->payload, bytes);
    return SYMCOLL_OK;
}
