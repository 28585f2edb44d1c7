/* Small inputs travel in the headers, so the exchange is the call's only meeting. A header outlasts
 * its call (see core/exchange.c), so a rank returns as soon as it has read the others'. */
#include "engines/host/host.h"

static void write_payload(const sc_host *host, const sc_call *call, char *to, const char *from,
                          size_t bytes) {
    bool streaming = host->distance.far && call->in_bytes >= SC_SMALLEST_STREAMED_PAYLOAD;
    if (!streaming)
        sc_prefetch_lines_to_write(to, bytes);
    sc_host_copy(host, streaming, to, from, bytes);
    if (streaming)
        sc_streaming_fence();
}

void sc_inline_input(const sc_host *host, const sc_call *call, char *payload) {
    if (!sc_kinds[call->kind].scatters) {
        write_payload(host, call, payload, call->in, call->in_bytes);
        return;
    }
    sc_part own = sc_call_sent(call, call->rank); /* which no peer needs */
    size_t after = own.offset + own.bytes;
    write_payload(host, call, payload, call->in, own.offset);
    write_payload(host, call, payload + own.offset, (const char *)call->in + after,
                  call->in_bytes - after);
}

static const char *part_from(const sc_host *host, const sc_call *call, int sender) {
    if (sender == call->rank)
        return (const char *)call->in + sc_call_sent(call, sender).offset;
    const char *payload = sc_is_summarised(host->group)
                              ? sc_summaries_payload(host->group, sender)
                              : sc_header_of(host->group, sender)->payload;
    return payload + sc_offset_in_payload(host, call, sender);
}

symcoll_status sc_run_inline(sc_host *host, const sc_call *call) {
    if (call->out_bytes == 0)
        return SYMCOLL_OK;
    if (sc_kinds[call->kind].reduces) {
        for (int sender = 0; sender < call->size; sender++)
            host->sources[sender] = part_from(host, call, sender);
        sc_reduce_sources(host, call, call->out, call->out_bytes);
        return SYMCOLL_OK;
    }
    for (int distance = 1; distance < call->size; distance++) {
        int sender = sc_peer_at(call, distance);
        sc_part part = sc_call_received(call, sender);
        if (sc_call_sends(call, sender) && part.bytes > 0)
            sc_copy(host->group->kernels, (char *)call->out + part.offset,
                    part_from(host, call, sender), part.bytes);
    }
    return SYMCOLL_OK;
}
