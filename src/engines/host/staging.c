/* A staging area has two halves, which a call's rounds use in turn. A half is cut into lanes, each
 * of which carries a chunk from one rank, either to one peer or to all.
 *
 * Two ranks trade the lanes between them whenever a half is used again, so that each writes where
 * it has last read. Those lines are in its own cache, and would otherwise have to be won back from
 * the peer, which takes as long as the reading did. A half is used again only once everyone has
 * read it (see staged.c), so it is free for whoever writes. All ranks take the same turns, and so
 * agree on who that is. */
#include "engines/host/host.h"

#include "memory/headroom.h"
#include "memory/mapping.h"

#include <stdlib.h>
#include <string.h>

/* Measured on Zen 3. Near ranks do best with the largest chunks, which the writer's second-level
 * cache has passed on to the shared one by the time they are read. */
#define FAR_CHUNK (64 * SC_KIB)

/* Past these, the added steps cost more than the caches save. */
enum { MOST_CUT = 4, SMALLEST_CUT_LANE = 8 * SC_KIB };

symcoll_status sc_staging_commit(sc_host *host) {
    if (host->scratch)
        return SYMCOLL_OK;
    SC_TRY(sc_check_headroom(SC_STAGING_BYTES));
    SC_TRY(sc_populate(sc_staging_half(host->group, host->group->rank, 0), SC_STAGING_BYTES));
    if (!(host->scratch = aligned_alloc(SC_LINE, SC_SCRATCH_BYTES)))
        return sc_out_of_memory("a group");
    memset(host->scratch, 0, SC_SCRATCH_BYTES);
    /* The first turn leaves each rank in its own area, as a peer's may not be committed yet. */
    host->staging.traded[0] = host->staging.traded[1] = true;
    return SYMCOLL_OK;
}

/* Ranks that share a CPU share its caches too. So where each has a lane for every peer, and the
 * call takes several rounds anyway, they use less of their areas, and those stay in the caches. */
static size_t lane_room(const symcoll_group *group, size_t lanes, size_t bytes) {
    size_t room = SC_STAGING_HALF / lanes;
    if (lanes == 1 || bytes <= room || room <= SMALLEST_CUT_LANE)
        return room;
    return sc_max(room / sc_min((size_t)group->ranks_per_cpu, MOST_CUT), SMALLEST_CUT_LANE);
}

symcoll_status sc_staging_begin(sc_host *host, const sc_call *call, int lanes, size_t bytes,
                                size_t limit) {
    SC_TRY(sc_staging_commit(host));
    sc_staging *staging = &host->staging;
    const sc_kind_info *kind = &sc_kinds[call->kind];
    size_t room =
        sc_round_down(sc_min(lane_room(host->group, (size_t)lanes, bytes), limit), SC_LINE);
    if (host->distance.far && !host->all_have_helpers)
        room = sc_min(room, FAR_CHUNK);
    /* Equal chunks: a short last one would trade a lane without moving most of its lines. */
    size_t rounds = sc_max(sc_divide_up(bytes, room), 1);
    staging->chunk = sc_round_up(sc_divide_up(bytes, rounds), SC_LINE);

    /* Trading gains nothing where lines go one way round after round. */
    staging->streams_to_one =
        host->distance.far && kind->senders != kind->receivers && host->widest_part > 4 * FAR_CHUNK;
    staging->streams_to_all = call->size == 2 ? staging->streams_to_one : host->distance.far;
    /* A lane that all read cannot be traded, so small calls move along the half. Lines that the
     * readers have long dropped are cheaper to write than those of the last call. */
    size_t span = staging->chunk * (size_t)lanes;
    bool moves = call->size > 2 && lanes == 1 && staging->end + span <= SC_STAGING_HALF;
    staging->start = moves ? staging->end : 0;
    staging->end = staging->start + span;
    return SYMCOLL_OK;
}

char *sc_staging_lane(const sc_host *host, size_t round, int writer, int reader) {
    const symcoll_group *group = host->group;
    const sc_staging *staging = &host->staging;
    int peer = reader == SC_ALL_PEERS && group->size == 2 ? 1 - writer : reader;
    bool traded = staging->traded[round % 2] && peer != SC_ALL_PEERS;
    int owner = traded ? peer : writer, other = traded ? writer : peer;
    char *lanes = sc_staging_half(group, owner, round) + staging->start;
    if (reader == SC_ALL_PEERS)
        return lanes + (staging->end - staging->start) - staging->chunk;
    return lanes + (size_t)(other > owner ? other - 1 : other) * staging->chunk;
}
