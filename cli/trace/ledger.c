#include "trace/ledger.h"

#include "trace/pairing.h"
#include "trace/signature.h"

#include <stdlib.h>
#include <symcoll.h>

/* A larger send always waits for its receive: see src/messages/transfers.c. */
enum { LARGEST_BUFFERED_SEND = 16 << 10 };

typedef struct filling {
    ledger *book;
    rank_summary *summary;
    reading pass;
    index_map actor_by_thread;
    index_map creation_by_group;
    index_map awaited_by_id; /* the meetings of asynchronous calls that can hold up a wait */
} filling;

static void add_step(filling *state, const trace_event *event, uint32_t thread, uint32_t at,
                     unsigned what) {
    ledger *book = state->book;
    uint32_t index = map_add(&state->actor_by_thread, thread, book->actors.count);
    if (index == book->actors.count) {
        *APPEND(book->actors) = (actor){event->rank, thread};
        state->summary->actor_count++;
    }
    *APPEND(book->actors.items[index].steps) = at << STEP_BITS | what;
}

/* Whether the call cannot end before all of its meeting have been made. */
static bool can_hold_up(const trace_job *job, const trace_event *event) {
    const sc_trace_call *call = event->call;
    int kind = call->record.kind;
    if (!job->dry && (!event->succeeded || call->device >= 0))
        return !event->succeeded;
    if (kind == SC_TRACE_SEND || kind == SC_TRACE_RECV)
        return call->device < 0 &&
               (kind == SC_TRACE_RECV || call->bytes_in > LARGEST_BUFFERED_SEND);
    return kind != SC_TRACE_PUT_SIGNAL && kind != SC_TRACE_PUT_WITH_SIGNAL;
}

static void arrive(ledger *book, const trace_event *event, uint32_t number) {
    const sc_trace_call *call = event->call;
    uint64_t signature = signature_of(call, event->own_group);
    meeting *at = &book->meetings.items[number];
    if (at->arrivals++ == 0) {
        at->signature = signature;
        at->kind = call->record.kind;
    }
    at->balance += balance_of(call, event->own_group);
    at->flags |= at->signature == signature ? 0 : DISAGREES;
    at->flags |= event->open ? HAS_OPEN_CALL : event->succeeded ? 0 : HAS_FAILED_CALL;
    if (call->record.kind == SC_TRACE_RECV && event->succeeded && !book->job->dry)
        at->flags |= WAS_RECEIVED;
    if (book->keeps_arrivals && event->begin_ns > book->last_arrivals.items[number].ns)
        book->last_arrivals.items[number] = (last_arrival){event->begin_ns, event->rank};
}

static void take_call(filling *state, const trace_event *event) {
    ledger *book = state->book;
    const sc_trace_call *call = event->call;
    state->summary->calls++;
    book->has_timed_out |= call->record.status == SYMCOLL_ERR_TIMEOUT;
    uint32_t at = meeting_of(&state->pass, event);
    if (at == NO_INDEX)
        return;
    state->summary->last_meeting = at;
    arrive(book, event, at);
    /* A creation that failed may be tried again, under the same identity. */
    if (call->record.kind == SC_TRACE_GROUP_CREATE &&
        map_add(&state->creation_by_group, event->group, (uint32_t)state->summary->calls) !=
            (uint32_t)state->summary->calls)
        book->meetings.items[at].flags |= IS_VOID;
    bool holds_up = can_hold_up(book->job, event);
    bool asynchronous = call->record.flags & SC_TRACE_ASYNCHRONOUS;
    add_step(state, event, call->thread, at,
             STEP_ARRIVES | (holds_up && !asynchronous ? STEP_WAITS : 0));
    if (holds_up && asynchronous)
        map_add(&state->awaited_by_id, call->record.id, at);
}

/* With a time limit, a wait may give up; a real run shows whether it did. */
static void take_wait(filling *state, const trace_event *event) {
    const sc_trace_wait *wait = (const sc_trace_wait *)event->record;
    bool gave_up =
        wait->record.flags & SC_TRACE_BOUNDED &&
        (state->book->job->dry || (!event->open && wait->record.status == SYMCOLL_NOT_READY));
    uint32_t at = map_find(&state->awaited_by_id, wait->call);
    if (at != NO_INDEX && !gave_up)
        add_step(state, event, wait->thread, at, STEP_WAITS);
}

static void take_event(filling *state, const trace_event *event) {
    ledger *book = state->book;
    int kind = event->record->kind;
    if (event->call)
        take_call(state, event);
    else if (kind == SC_TRACE_WAIT)
        take_wait(state, event);
    else if (kind == SC_TRACE_FAILURE)
        *APPEND(book->failures) =
            (failure){event->group, event->rank, event->begin_ns,
                      printable((const char *)event->record + sizeof(sc_trace_text))};
    book->first_ns = event->begin_ns < book->first_ns ? event->begin_ns : book->first_ns;
    book->last_ns = event->end_ns > book->last_ns ? event->end_ns : book->last_ns;
}

void fill_ledger(ledger *book, trace_job *job, bool keeps_arrivals) {
    *book = (ledger){job, .ranks = allocate_array(job->files.count, sizeof(rank_summary)),
                     .first_ns = INT64_MAX, .last_ns = INT64_MIN, .keeps_arrivals = keeps_arrivals};
    for (uint32_t index = 0; index < job->files.count; index++) {
        filling state = {book, &book->ranks[index]};
        *state.summary = (rank_summary){book->actors.count, .last_meeting = NO_INDEX};
        begin_reading(&state.pass, book, &job->files.items[index]);
        for (trace_event event; next_event(&state.pass.reader, &event);)
            take_event(&state, &event);
        end_reading(&state.pass);
        map_clear(&state.actor_by_thread);
        map_clear(&state.creation_by_group);
        map_clear(&state.awaited_by_id);
        book->calls += state.summary->calls;
    }
    if (book->first_ns > book->last_ns)
        book->first_ns = book->last_ns = 0;
}

void free_ledger(ledger *book) {
    for (uint32_t index = 0; index < book->series.count; index++)
        if (!has_ends(&book->series.items[index]))
            free(book->series.items[index].members.items);
    for (uint32_t index = 0; index < book->actors.count; index++)
        free(book->actors.items[index].steps.items);
    for (uint32_t index = 0; index < book->failures.count; index++)
        free(book->failures.items[index].message);
    free(book->series.items);
    free(book->meetings.items);
    map_clear(&book->series_by_key);
    free(book->actors.items);
    free(book->ranks);
    free(book->failures.items);
    free(book->last_arrivals.items);
}
