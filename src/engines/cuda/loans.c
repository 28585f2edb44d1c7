/* Mappings of the peers' memory. Mapping takes far longer than a call, so they are kept; but a
 * mapping keeps memory alive, so its owner decides for how long. Ranks that are threads map each
 * other's memory too: a late kernel then cannot reach memory that has gone.
 *
 * Each rank lists on the board the extents that it has *lent*, a fixed number at most: to
 * rank 0, or to all. Borrowers keep their mappings of a listed extent, so a call on those needs no
 * more than its address. To use another, the owner lists it in place of the one that it used
 * longest ago, offers it, and stays in the call until they have mapped it. An owner is at most one
 * call ahead of them, so it never unlists what they have yet to look up.
 *
 * The service threads do the rest. The owner's unlists extents that were destroyed. A borrower's
 * drops a mapping once it is unlisted or its owner has gone, no queued call uses it, and no graph
 * *holds* it. */
#include "engines/cuda/state.h"

#include "engines/cuda/window_card.h"

#include <stdlib.h>

_Static_assert(SC_DEVICE_LOANS >= 2 * SC_SIDE_END, "the buffers of two calls stay listed");

typedef struct sc_borrowed {
    uint64_t key;
    char *base;
    uint64_t last_serial;
    uint64_t last_capture;
    unsigned holds;
    sc_import import;
    LIST_ENTRY(sc_borrowed) link;
} sc_borrowed;

typedef struct sc_hold {
    sc_borrowed *borrowed;
    SLIST_ENTRY(sc_hold) link;
} sc_hold;

/* SC_DEVICE_LOANS if `rank` has not listed it. */
static int place_in_list(const sc_cuda *cuda, int rank, uint64_t key) {
    const sc_device_port *port = sc_device_port_of(cuda->group, rank);
    int place = 0;
    while (place < SC_DEVICE_LOANS && atomic_load(&port->loans[place]) != key)
        place++;
    return place;
}

/* ---- Owners -------------------------------------------------------------------------------- */

/* Whether it has to be offered. */
static bool list(sc_cuda *cuda, uint64_t key) {
    symcoll_group *group = cuda->group;
    sc_process_lock();
    int place = place_in_list(cuda, group->rank, key);
    bool added = place == SC_DEVICE_LOANS;
    if (added) {
        place = 0;
        for (int other = 1; other < SC_DEVICE_LOANS; other++)
            if (cuda->loans[other].last_used < cuda->loans[place].last_used)
                place = other;
        atomic_store(&sc_device_port_of(group, group->rank)->loans[place], key);
    }
    bool was_to_all = !added && cuda->loans[place].to_all;
    bool to_all = cuda->algorithm != SC_ONE_FOR_ALL;
    cuda->loans[place].last_used = group->call_number;
    cuda->loans[place].to_all = was_to_all || to_all;
    sc_process_unlock();
    return added || (to_all && !was_to_all);
}

symcoll_status sc_loans_offer(sc_cuda *cuda) {
    for (sc_side side = 0; side < SC_SIDE_END; side++) {
        sc_device_buffer *buffer = &sc_posting_of(cuda, cuda->group->rank)->buffers[side];
        if (buffer->route != SC_PRIVATE && list(cuda, buffer->location.key)) {
            SC_TRY(sc_cuda_provider.offer(&buffer->location));
            buffer->offered = true;
        }
    }
    return SYMCOLL_OK;
}

void sc_loans_recall_offers(sc_cuda *cuda) {
    const sc_device_buffer *buffers = sc_posting_of(cuda, cuda->group->rank)->buffers;
    for (sc_side side = 0; side < SC_SIDE_END; side++)
        if (buffers[side].offered)
            sc_cuda_provider.withdraw(&buffers[side].location);
}

static void unlist_destroyed(sc_cuda *cuda) {
    if (cuda->loans_checked_at == sc_cuda_extents_destroyed())
        return;
    cuda->loans_checked_at = sc_cuda_extents_destroyed();
    sc_device_port *port = sc_device_port_of(cuda->group, cuda->group->rank);
    for (int place = 0; place < SC_DEVICE_LOANS; place++) {
        if (!sc_cuda_extent_exists(atomic_load(&port->loans[place]))) {
            atomic_store(&port->loans[place], 0);
            cuda->loans[place].last_used = 0;
        }
    }
}

/* ---- Borrowers ----------------------------------------------------------------------------- */

/* The mapping of that extent, which then stays for the current call, or NULL. */
static sc_borrowed *use_mapping(sc_cuda *cuda, int rank, uint64_t key) {
    sc_process_lock();
    sc_borrowed *found = LIST_FIRST(&cuda->borrowed[rank]);
    while (found && found->key != key)
        found = LIST_NEXT(found, link);
    if (found) {
        found->last_serial = cuda->issued;
        found->holds++;
    }
    sc_process_unlock();
    return found;
}

/* The call's hold passes to its graph, if that has none yet. Else the serial stands in for it. */
static symcoll_status pass_hold_on(sc_cuda *cuda, sc_borrowed *borrowed) {
    sc_capture *capture = cuda->capture;
    bool is_needed = capture && borrowed->last_capture != capture->id;
    sc_hold *hold = is_needed ? malloc(sizeof *hold) : NULL;
    sc_process_lock();
    if (hold) {
        hold->borrowed = borrowed;
        borrowed->last_capture = capture->id;
        SLIST_INSERT_HEAD(&capture->holds, hold, link);
    } else {
        borrowed->holds--;
    }
    sc_process_unlock();
    return is_needed && !hold ? sc_out_of_memory("a graph") : SYMCOLL_OK;
}

void sc_loans_end_holds(sc_capture *capture) {
    for (sc_hold *hold; (hold = SLIST_FIRST(&capture->holds));) {
        SLIST_REMOVE_HEAD(&capture->holds, link);
        hold->borrowed->holds--;
        free(hold);
    }
}

static symcoll_status add_mapping(sc_cuda *cuda, int rank, const sc_location *location,
                                  sc_borrowed **mapping) {
    sc_borrowed *added = malloc(sizeof *added);
    if (!added)
        return sc_out_of_memory("a mapping");
    *added = (sc_borrowed){location->key, .last_serial = cuda->issued, .holds = 1};
    sc_owner_wait wait = sc_wait_for_owner(cuda->group, rank);
    symcoll_status status = sc_cuda_provider.import(cuda->device, cuda->group->peers[rank],
                                                    location, 0, &wait.wait.wait, &added->import);
    if (status != SYMCOLL_OK) {
        free(added);
        return status;
    }
    added->base = (char *)added->import.address - location->offset;
    sc_process_lock();
    LIST_INSERT_HEAD(&cuda->borrowed[rank], added, link);
    sc_process_unlock();
    *mapping = added;
    return SYMCOLL_OK;
}

static symcoll_status blame_owner(const sc_cuda *cuda, int rank) {
    sc_presence presence = sc_presence_of(cuda->group, rank);
    if (presence != SC_PRESENT)
        return sc_blame_departure(cuda->group, rank, presence);
    return sc_error(SYMCOLL_ERR_MISMATCH, "rank %d freed a buffer that the call still needs", rank);
}

static symcoll_status reach(sc_cuda *cuda, int rank, sc_side side) {
    const sc_device_buffer *buffer = &sc_posting_of(cuda, rank)->buffers[side];
    if (rank == cuda->group->rank || buffer->route == SC_PRIVATE)
        return SYMCOLL_OK;
    sc_borrowed *mapping = use_mapping(cuda, rank, buffer->location.key);
    if (!mapping && !buffer->offered)
        return blame_owner(cuda, rank);
    if (!mapping)
        SC_TRY(add_mapping(cuda, rank, &buffer->location, &mapping));
    cuda->addresses[rank][side] = mapping->base + buffer->location.offset;
    /* A mailbox is shown once, and held for good. */
    return side == SC_MAILBOX ? SYMCOLL_OK : pass_hold_on(cuda, mapping);
}

static void drop_mappings(sc_cuda *cuda, int rank, bool all) {
    uint64_t finished = sc_order_finished(cuda);
    bool gone = sc_presence_of(cuda->group, rank) != SC_PRESENT;
    for (sc_borrowed *each = LIST_FIRST(&cuda->borrowed[rank]), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (all || (each->holds == 0 && each->last_serial <= finished &&
                    (gone || place_in_list(cuda, rank, each->key) == SC_DEVICE_LOANS))) {
            LIST_REMOVE(each, link);
            sc_cuda_discard(&each->import);
            free(each);
        }
    }
}

/* ---- Both ---------------------------------------------------------------------------------- */

static bool has_offered(const sc_cuda *cuda, int rank) {
    const sc_device_buffer *buffers = sc_posting_of(cuda, rank)->buffers;
    return buffers[SC_INPUT].offered || buffers[SC_OUTPUT].offered || buffers[SC_MAILBOX].offered;
}

symcoll_status sc_loans_take_up(sc_cuda *cuda) {
    symcoll_group *group = cuda->group;
    bool borrows = group->rank == cuda->worker || cuda->algorithm != SC_ONE_FOR_ALL;
    bool any_offered = false;
    for (int rank = 0; rank < group->size; rank++) {
        any_offered |= has_offered(cuda, rank);
        for (sc_side side = 0; borrows && side < SC_SIDE_END; side++)
            SC_TRY(reach(cuda, rank, side));
    }
    if (any_offered)
        sc_step_take(group);
    return has_offered(cuda, group->rank) ? sc_step_wait(group) : SYMCOLL_OK;
}

void sc_loans_review(sc_cuda *cuda, bool all) {
    unlist_destroyed(cuda);
    for (int rank = 0; rank < cuda->group->size; rank++)
        if (!LIST_EMPTY(&cuda->borrowed[rank]))
            drop_mappings(cuda, rank, all);
}
