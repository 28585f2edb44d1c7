/* From the senders' parts to this rank's output. */
#include "engines/host/host.h"

/* For each source. Measured on Zen 3. */
enum { STREAMED_PIECE = 512, CACHED_PIECE = 2048 };

symcoll_status sc_host_reach(sc_host *host, const sc_call *call, int sender, size_t at,
                             size_t bytes, const void **address) {
    size_t offset = sc_part_sent(host, call, sender, call->rank).offset + at;
    const sc_header *header = sc_header_of(host->group, sender);
    if (sender == call->rank)
        *address = (const char *)call->in + offset;
    else if (sc_header_flags(header) & SC_INLINED)
        *address = header->payload + sc_offset_in_payload(host, call, sender) + at;
    else
        return sc_heap_view_reach(&host->views[sender], host->group->peers[sender]->file,
                                  sc_placement_of(host, sender)->heap_offset + offset, bytes,
                                  address);
    return SYMCOLL_OK;
}

void sc_host_reduce(sc_host *host, const sc_call *call, char *output, char *staging, size_t bytes) {
    if (sc_helpers_reduce(host, call, output, staging, bytes))
        return;
    if (!staging && !host->streams_output) {
        sc_reduce_sources(host, call, output, bytes);
        return;
    }
    /* Piece by piece, so that the copies find the sums in the first-level cache, and loads and
     * stores overlap. Many sources need longer pieces, for the prefetcher to follow them. */
    size_t per_source = host->streams_output ? STREAMED_PIECE : CACHED_PIECE;
    size_t step = sc_min((size_t)call->size * per_source, SC_SCRATCH_BYTES);
    for (size_t at = 0; at < bytes; at += step) {
        size_t piece = sc_clip(bytes, at, step);
        char *sums = output && !host->streams_output ? output + at : host->scratch;
        sc_reduce_sources(host, call, sums, piece);
        if (staging)
            sc_host_copy_alone(host, host->staging.streams_to_all, staging + at, sums, piece);
        if (output && host->streams_output)
            sc_copy_streaming(host->group->kernels, output + at, sums, piece);
        for (int rank = 0; rank < call->size; rank++)
            host->sources[rank] = (const char *)host->sources[rank] + piece;
    }
}

static void copy_part(const sc_host *host, const sc_call *call, int sender, const void *source,
                      size_t at, size_t limit) {
    sc_part part = sc_call_received(call, sender);
    size_t bytes = sc_clip(part.bytes, at, limit);
    if (bytes > 0)
        sc_host_copy(host, host->streams_output, (char *)call->out + part.offset + at, source,
                     bytes);
}

static void copy_peers_parts(const sc_host *host, const sc_call *call, int first_distance,
                             size_t at, size_t limit) {
    for (int distance = first_distance; distance < call->size; distance++) {
        int sender = sc_peer_at(call, distance);
        if (sc_call_sends(call, sender))
            copy_part(host, call, sender, host->sources[sender], at, limit);
    }
}

void sc_host_keep_own(const sc_host *host, const sc_call *call, size_t at, size_t limit) {
    if (call->in_place || sc_kinds[call->kind].reduces || call->out_bytes == 0)
        return;
    sc_part own = sc_call_sent(call, call->rank);
    if (call->in_bytes > 0 && at < own.bytes)
        copy_part(host, call, call->rank, (const char *)call->in + own.offset + at, at, limit);
}

void sc_host_pull(sc_host *host, const sc_call *call, size_t at, size_t limit) {
    if (at >= call->out_bytes)
        return;
    if (sc_kinds[call->kind].reduces) {
        host->sources[call->rank] =
            (const char *)call->in + sc_call_sent(call, call->rank).offset + at;
        sc_host_reduce(host, call, (char *)call->out + at, NULL,
                       sc_clip(call->out_bytes, at, limit));
        return;
    }
    copy_peers_parts(host, call, 1, at, limit);
}

void sc_host_pull_with_own(const sc_host *host, const sc_call *call, size_t at, size_t limit) {
    int first = sc_peer_at(call, 1);
    char *out = (char *)call->out + at;
    sc_move remote = {out + sc_call_received(call, first).offset, host->sources[first]};
    sc_move local = {out + sc_call_received(call, call->rank).offset,
                     (const char *)call->in + sc_call_sent(call, call->rank).offset + at};
    sc_copy_both(host->group->kernels, remote, local, sc_clip(call->part_bytes, at, limit));
    copy_peers_parts(host, call, 2, at, limit);
}
