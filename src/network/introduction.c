/* Every rank gets every card, and judges them in the same order, so all reach the same verdict with
 * no further word. The group's identity comes from the random numbers on rank 0's card.
 *
 * A rank has its span before its card goes out, so what a faster rank sends it is kept. */
#include "network/introduction.h"

#include "bootstrap/gather.h"
#include "core/diagnosis.h"
#include "network/card.h"
#include "network/span.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct introduction {
    sc_group_wait wait;
    sc_gather *gather;
    sc_card first; /* rank 0's */
    sc_card card;
    char text[SC_CARD_TEXT_BYTES + 1];
    uint64_t host_keys[]; /* by rank */
} introduction;

static symcoll_status look(sc_wait *wait, bool expired) {
    const introduction *state = (introduction *)wait;
    SC_TRY(sc_diagnose_self(state->wait.group));
    if (!expired)
        return SYMCOLL_OK;
    int missing = sc_gather_missing_rank(state->gather);
    int absent = missing < 0 ? sc_gather_absent_rank() : -1;
    sc_text whom = {0};
    if (missing >= 0)
        sc_text_add(&whom, "rank %d, which must use the same name", missing);
    else if (absent >= 0)
        sc_text_add(&whom, "rank %d (never arrived)", absent);
    else
        sc_text_add(&whom,
                    "a rank of the launcher's job to make this call (PMIx does not tell which)");
    return sc_error(SYMCOLL_ERR_TIMEOUT, "timed out after %" PRId64 " ms, waiting for %s",
                    wait->timeout_ms, whom.data);
}

static symcoll_status read_card(const introduction *state, int rank, sc_card *card) {
    const char *text = sc_gather_text(state->gather, rank);
    if (!sc_card_read(text, strlen(text), card))
        return sc_error(SYMCOLL_ERR_MISMATCH, "rank %d runs another release of symcoll", rank);
    return SYMCOLL_OK;
}

static symcoll_status read_cards(introduction *state) {
    symcoll_group *group = state->wait.group;
    const sc_roster_entry *entry = &state->card.entry;
    SC_TRY(sc_gather_wait(state->gather, &state->wait.wait));
    SC_TRY(read_card(state, 0, &state->first));
    for (int rank = 0; rank < group->size; rank++) {
        SC_TRY(read_card(state, rank, &state->card));
        SC_TRY(sc_card_judge(rank, &state->card, &state->first));
        state->host_keys[rank] = entry->host;
        sc_post_lock();
        sc_contact *contact = sc_contact_at(entry->process, state->card.data, entry->address_bytes);
        if (group->span)
            group->span->routes[rank].contact = contact;
        sc_post_unlock();
        if (!contact)
            return sc_out_of_memory("a group");
    }
    /* Its card was from an earlier attempt, when the network did start. */
    return group->span ? SYMCOLL_OK : sc_error(SYMCOLL_ERR_SYSTEM, "the network has stopped");
}

static symcoll_status exchange_cards(introduction *state, const sc_formation *formation) {
    symcoll_group *group = state->wait.group;
    SC_TRY(sc_card_make(group, formation->terms, &state->card));
    if (state->card.status == SYMCOLL_OK)
        SC_TRY(sc_span_create(group));
    state->text[sc_card_write(&state->card, state->text)] = '\0';
    SC_TRY(sc_gather_begin(formation->meeting.address.name, group->rank, group->size, state->text,
                           &state->gather));
    symcoll_status status = read_cards(state);
    sc_gather_end(state->gather);
    return status;
}

static symcoll_status settle(const introduction *state, sc_address *identity) {
    symcoll_group *group = state->wait.group;
    *identity = (sc_address){0};
    sc_address_mix(identity, &state->first.group, sizeof state->first.group);
    sc_address_mix(identity, &state->first.token, sizeof state->first.token);
    for (int rank = 1; rank < group->size; rank++)
        if (state->host_keys[rank] != state->host_keys[0] || rank >= SYMCOLL_MAX_RANKS) {
            sc_span_name(group->span, identity);
            return sc_hosts_create(state->host_keys, group->size, group->rank, &group->hosts);
        }
    sc_span_destroy(group);
    return SYMCOLL_OK;
}

symcoll_status sc_introduce(symcoll_group *group, const sc_formation *formation,
                            sc_address *identity) {
    introduction *state = calloc(1, sizeof *state + (size_t)group->size * sizeof(uint64_t));
    if (!state)
        return sc_out_of_memory("a group");
    state->wait = (sc_group_wait){sc_wait_in(group, 0, look), group};
    symcoll_status status = exchange_cards(state, formation);
    if (status == SYMCOLL_OK)
        status = settle(state, identity);
    free(state);
    return status;
}
