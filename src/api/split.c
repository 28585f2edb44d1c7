/* The parent's ranks exchange their colours and keys, from which each derives its list. */
#include "api/subgroups.h"
#include "core/exchange.h"
#include "core/turn.h"
#include "engines/dry/engine.h"
#include "engines/network/engine.h"

#include <stdlib.h>

typedef struct choice {
    int color;
    int key;
} choice;

typedef struct members {
    uint64_t split_number;
    int count;
    int *ranks;
} members;

static symcoll_status gather_choices(symcoll_group *parent, choice own, choice *all) {
    if (parent->hosts)
        return sc_network_gather(parent, &own, all, sizeof own);
    *(choice *)sc_header_of(parent, parent->rank)->payload = own;
    sc_exchange_post(parent, 0);
    SC_TRY(sc_exchange_collect(parent));
    for (int rank = 0; rank < parent->size; rank++)
        all[rank] = *(choice *)sc_header_of(parent, rank)->payload;
    return SYMCOLL_OK;
}

static symcoll_status imagine_choices(symcoll_group *parent, choice own, choice *all) {
    for (int rank = 0; rank < parent->size; rank++) {
        all[rank] = own;
        sc_dry_split_choice(parent, rank, &all[rank].color, &all[rank].key);
    }
    return SYMCOLL_OK;
}

static int by_key_and_rank(const void *a, const void *b, void *choices) {
    int first = *(const int *)a, second = *(const int *)b;
    int first_key = ((choice *)choices)[first].key, second_key = ((choice *)choices)[second].key;
    return first_key != second_key ? (first_key < second_key ? -1 : 1) : first - second;
}

/* The caller frees the ranks, also after an error. */
static symcoll_status find_members(symcoll_group *parent, choice own, members *found) {
    size_t size = (size_t)parent->size;
    if (!(found->ranks = malloc(size * (sizeof(int) + sizeof(choice)))))
        return sc_out_of_memory("a group");
    choice *all = (choice *)(found->ranks + size);
    SC_TRY((parent->dry ? imagine_choices : gather_choices)(parent, own, all));
    for (int rank = 0; rank < parent->size; rank++)
        if (all[rank].color == own.color)
            found->ranks[found->count++] = rank;
    qsort_r(found->ranks, (size_t)found->count, sizeof(int), by_key_and_rank, all);
    return SYMCOLL_OK;
}

static symcoll_status meet(symcoll_group *parent, const sc_call *call, choice own, members *found) {
    sc_turn_enter(parent);
    symcoll_status status = sc_call_begin(parent, call);
    if (status == SYMCOLL_OK) {
        found->split_number = parent->call_number;
        status = sc_call_end(parent, find_members(parent, own, found));
    }
    sc_turn_pass(parent);
    return status;
}

symcoll_status symcoll_group_split(symcoll_group *parent, int color, int key,
                                   const symcoll_group_opts *given, symcoll_group **group) {
    if (!parent || !group)
        return sc_null_argument("group_split", parent ? "group" : "parent");
    SC_TRY(sc_group_check("group_split", parent));
    symcoll_group_opts opts;
    SC_TRY(sc_read_group_options("group_split", given, parent, &opts));
    if (color < 0 && color != SYMCOLL_NO_COLOR)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "group_split: `color` is negative (%d)", color);

    sc_call call = {.kind = SC_SPLIT,
                    .rank = parent->rank,
                    .size = parent->size,
                    .opts.timeout_ms = opts.timeout_ms};
    choice own = {color, key};
    members found = {0};
    sc_issue recorded = {0};
    if (parent->recording)
        sc_issue_begin(&recorded, parent, &call, &(sc_details){0});
    sc_group_retain(parent);
    symcoll_status status = sc_issue_end(&recorded, parent->dry ? sc_failure_of_group(parent)
                                                                : meet(parent, &call, own, &found));
    /* Outside the turn, since it asks the caller's code. */
    if (status == SYMCOLL_OK && parent->dry && color != SYMCOLL_NO_COLOR)
        status = find_members(parent, own, &found);
    if (status == SYMCOLL_OK && color == SYMCOLL_NO_COLOR)
        *group = NULL;
    else if (status == SYMCOLL_OK)
        status = sc_build_subgroup("group_split", parent, found.ranks, found.count,
                                   found.split_number, &opts, NULL, group);
    free(found.ranks);
    sc_group_release(parent);
    return status;
}
