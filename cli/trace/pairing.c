#include "trace/pairing.h"

#include <stdlib.h>

/* ---- Series and meetings ------------------------------------------------------------------- */

static bool same_key(const series_key *a, const series_key *b) {
    return a->window == b->window && a->group == b->group && a->ends[0] == b->ends[0] &&
           a->ends[1] == b->ends[1] && a->tag == b->tag && a->kind == b->kind;
}

/* Leaves in `*digest` where the key is in the map, or belongs. */
static uint32_t look_for_series(const ledger *book, const series_key *key, uint64_t *digest) {
    *digest = stir(stir(stir(key->window + key->kind, key->group), (uint32_t)key->tag),
                   (uint64_t)(uint32_t)key->ends[0] << 32 | (uint32_t)key->ends[1]);
    for (;; ++*digest) {
        uint32_t found = map_find(&book->series_by_key, *digest);
        if (found == NO_INDEX || same_key(&book->series.items[found].key, key))
            return found;
    }
}

uint32_t find_series(const ledger *book, const series_key *key) {
    uint64_t digest;
    return look_for_series(book, key, &digest);
}

static uint32_t enter_series(ledger *book, const series_key *key) {
    uint64_t digest;
    uint32_t found = look_for_series(book, key, &digest);
    if (found != NO_INDEX)
        return found;
    series fresh = {*key, NO_INDEX, .members = {0}};
    for (int end = 0; has_ends(&fresh) && end < 2; end++)
        fresh.ends[end] = (attendee){.rank = key->ends[end]};
    *APPEND(book->series) = fresh;
    return map_add(&book->series_by_key, digest, book->series.count - 1);
}

static int compare_with_attendee(const void *rank, const void *member) {
    return *(const int *)rank - ((const attendee *)member)->rank;
}

const attendee *find_member(const series *of, int rank) {
    if (of->members.count == 0)
        return NULL;
    return bsearch(&rank, of->members.items, of->members.count, sizeof(attendee),
                   compare_with_attendee);
}

/* Files are read in the order of their ranks, so the member is the last one or a new one. */
static attendee *enter_member(series *of, int rank) {
    if (of->members.count == 0 || of->members.items[of->members.count - 1].rank != rank)
        *APPEND(of->members) = (attendee){.rank = rank};
    return &of->members.items[of->members.count - 1];
}

/* Gives the end at which the rank stands, or -1 for a series of members. */
static int complete_key(const trace_event *event, bool sends, series_key *key) {
    key->group = event->group;
    if (key->kind >= OF_MESSAGES) {
        key->ends[SENDER] = key->kind == OF_LONE_WAITS ? -1 : sends ? event->rank : event->peer;
        key->ends[RECEIVER] = sends ? event->peer : event->rank;
        return sends ? SENDER : RECEIVER;
    }
    key->ends[SENDER] = key->ends[RECEIVER] = -1;
    return -1;
}

/* False for a call that needs no other rank. */
static bool classify(const trace_job *job, const trace_event *event, series_key *key, int *end) {
    const sc_trace_call *call = event->call;
    int kind = call->record.kind;
    bool sends =
        kind == SC_TRACE_SEND || kind == SC_TRACE_PUT_SIGNAL || kind == SC_TRACE_PUT_WITH_SIGNAL;
    bool from_anyone = event->peer < 0 || (job->dry && call->record.flags & SC_TRACE_ANY_SOURCE);
    *key = (series_key){.tag = is_collective(kind) ? 0 : call->tag};
    if (kind >= SC_TRACE_FIRST_ACCESS)
        key->window = ((const sc_trace_access *)tail_of(call))->window;
    if (is_collective(kind))
        key->kind = OF_COLLECTIVES;
    else if (kind == SC_TRACE_WINDOW_BARRIER)
        key->kind = OF_WINDOW_BARRIERS;
    else if (kind == SC_TRACE_WAIT_UNTIL || (kind == SC_TRACE_RECV && from_anyone))
        key->kind = OF_LONE_WAITS;
    else if (event->peer >= 0 && (sends || kind == SC_TRACE_RECV || kind == SC_TRACE_WAIT_SIGNAL))
        key->kind = kind < SC_TRACE_FIRST_ACCESS ? OF_MESSAGES : OF_SIGNALS;
    else
        return false;
    *end = complete_key(event, sends, key);
    return true;
}

/* ---- Where a call stands in its series ------------------------------------------------------ */

/* A later reading adds nothing to the ledger, even if the file has grown. */
static uint32_t series_for(reading *pass, const series_key *key) {
    return pass->first ? enter_series(pass->book, key) : find_series(pass->book, key);
}

static position *position_at(reading *pass, uint32_t in_series, int end) {
    uint64_t key = (uint64_t)in_series << 1 | (end == RECEIVER);
    uint32_t index = map_add(&pass->position_by_end, key, pass->positions.count);
    if (index == pass->positions.count)
        *APPEND(pass->positions) = (position){0, NO_INDEX};
    return &pass->positions.items[index];
}

static void advance(reading *pass, uint32_t in_series, int end, uint64_t next, uint32_t thread) {
    if (!pass->first)
        return;
    series *of = &pass->book->series.items[in_series];
    attendee *own = end < 0 ? enter_member(of, pass->reader.file->header.rank) : &of->ends[end];
    own->next = next > own->next ? next : own->next;
    own->thread = thread;
}

static void skip_ahead(reading *pass, const trace_event *event, series_key key, bool sends,
                       uint64_t next) {
    int end = complete_key(event, sends, &key);
    uint32_t in_series = next > 0 ? series_for(pass, &key) : NO_INDEX;
    if (in_series == NO_INDEX)
        return;
    position_at(pass, in_series, end)->count = next;
    advance(pass, in_series, end, next, 0);
}

static void take_tally(reading *pass, const trace_event *event) {
    const sc_trace_tally *tally = (const sc_trace_tally *)event->record;
    series_key key = {tally->window, .tag = tally->tag};
    if (tally->record.flags & SC_TRACE_OTHER_TAGS) {
        pass->book->ranks[pass->book->job->file_of[event->rank]].has_vague_tallies = true;
    } else if (event->peer < 0) {
        key.kind = tally->window ? OF_WINDOW_BARRIERS : OF_COLLECTIVES;
        skip_ahead(pass, event, key, false, tally->sent + 1);
    } else {
        key.kind = tally->window ? OF_SIGNALS : OF_MESSAGES;
        skip_ahead(pass, event, key, true, tally->sent);
        skip_ahead(pass, event, key, false, tally->received);
    }
}

/* A lap lists its open calls before the tallies of those that came earlier, so these go first. */
void begin_reading(reading *pass, ledger *book, rank_file *file) {
    *pass = (reading){book, .first = !file->visited};
    open_reader(&pass->reader, book->job, file);
    trace_event event;
    while (next_event(&pass->reader, &event) && event.record->flags & SC_TRACE_CARRIED)
        if (event.record->kind == SC_TRACE_TALLY)
            take_tally(pass, &event);
    rewind_reader(&pass->reader);
}

void end_reading(reading *pass) {
    close_reader(&pass->reader);
    map_clear(&pass->position_by_end);
    free(pass->positions.items);
}

/* A rank goes through a series in order, so it finds each meeting just after its last one. A map of
 * them all would be several times slower, once it outgrew the caches. A call that goes back has no
 * meeting, unless it is to the first, as a creation that is tried again does. */
static uint32_t walk_to(reading *pass, uint32_t in_series, position *own, uint64_t index) {
    ledger *book = pass->book;
    meeting *all = book->meetings.items;
    uint32_t *link = &book->series.items[in_series].first_meeting;
    if (own->latest_meeting != NO_INDEX && all[own->latest_meeting].index >= index)
        return all[*link].index == index ? *link : NO_INDEX;
    if (own->latest_meeting != NO_INDEX)
        link = &all[own->latest_meeting].next;
    for (; *link != NO_INDEX && all[*link].index <= index; link = &all[*link].next) {
        own->latest_meeting = *link;
        if (all[*link].index == index)
            return *link;
    }
    if (!pass->first)
        return NO_INDEX;
    meeting fresh = {index, .series = in_series, .next = *link};
    own->latest_meeting = *link = book->meetings.count;
    *APPEND(book->meetings) = fresh;
    if (book->keeps_arrivals)
        *APPEND(book->last_arrivals) = (last_arrival){INT64_MIN};
    return own->latest_meeting;
}

uint32_t meeting_of(reading *pass, const trace_event *event) {
    series_key key;
    int end;
    if (!classify(pass->book->job, event, &key, &end))
        return NO_INDEX;
    uint32_t in_series = series_for(pass, &key);
    if (in_series == NO_INDEX)
        return NO_INDEX;
    position *own = position_at(pass, in_series, end);
    uint64_t index = end < 0 ? event->call->sequence : own->count++;
    advance(pass, in_series, end, index + 1, event->call->thread);
    return walk_to(pass, in_series, own, index);
}

void revisit(ledger *book, rank_file *file, event_visitor visit, void *context) {
    reading pass;
    begin_reading(&pass, book, file);
    for (trace_event event; next_event(&pass.reader, &event);)
        visit(context, &event, event.call ? meeting_of(&pass, &event) : NO_INDEX);
    end_reading(&pass);
}
