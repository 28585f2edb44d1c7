#include "engines/dry/ledger.h"

#include "trace/file.h"

#include <stdlib.h>

typedef struct list {
    sc_trace_record **at;
    size_t count;
    size_t capacity;
} list;

typedef struct sc_ledger {
    sc_sink sink;
    sc_trace_header header;
    symcoll_dry_opts opts;
    list records; /* by id, from 1 */
    /* These are brought up to date when someone asks. */
    size_t sorted;
    list groups;
    list sources;
    list calls;
    list waits;
} sc_ledger;

static bool make_room(list *self) {
    if (self->count < self->capacity)
        return true;
    size_t capacity = sc_max(2 * self->capacity, 16);
    sc_trace_record **grown = reallocarray(self->at, capacity, sizeof(sc_trace_record *));
    if (grown)
        *self = (list){grown, self->count, capacity};
    return grown;
}

/* ---- As a sink ----------------------------------------------------------------------------- */

static sc_trace_record *reserve(sc_sink *sink, size_t bytes, uint64_t *place) {
    list *records = &((sc_ledger *)sink)->records;
    *place = records->count;
    return make_room(records) ? malloc(bytes) : NULL;
}

static void commit(sc_sink *sink, sc_trace_record *record) {
    list *records = &((sc_ledger *)sink)->records;
    records->at[records->count++] = record;
}

static int find(sc_sink *sink, sc_bookmark mark, sc_trace_record *copies[SC_MOST_COPIES]) {
    copies[0] = ((sc_ledger *)sink)->records.at[mark.place];
    return 1;
}

static void close_ledger(sc_sink *sink) {
    sc_ledger *ledger = (sc_ledger *)sink;
    for (size_t index = 0; index < ledger->records.count; index++)
        free(ledger->records.at[index]);
    free(ledger->records.at);
    free(ledger->groups.at);
    free(ledger->sources.at);
    free(ledger->calls.at);
    free(ledger->waits.at);
    free(ledger);
}

symcoll_status sc_ledger_new(const symcoll_dry_opts *opts, sc_sink **sink) {
    sc_ledger *ledger = malloc(sizeof *ledger);
    if (!ledger)
        return sc_out_of_memory("a group");
    *ledger = (sc_ledger){{&ledger->header, reserve, commit, find, close_ledger}, .opts = *opts};
    sc_address job = {(uint64_t)opts->size};
    sc_address_mix_text(&job, opts->name);
    sc_trace_header_fill(&ledger->header, opts->rank, opts->size, true);
    ledger->header.job = job.name;
    *sink = &ledger->sink;
    return SYMCOLL_OK;
}

/* ---- Reading ------------------------------------------------------------------------------- */

static sc_ledger *lock(const symcoll_group *group) {
    return (sc_ledger *)sc_recorder_lock(group->recording->recorder);
}

static void unlock(const symcoll_group *group) {
    sc_recorder_unlock(group->recording->recorder);
}

const symcoll_dry_opts *sc_ledger_options(const symcoll_group *group) {
    const sc_ledger *ledger = lock(group);
    unlock(group);
    return &ledger->opts;
}

static list *list_for(sc_ledger *ledger, const sc_trace_record *record) {
    switch (record->kind) {
    case SC_TRACE_GROUP:
        return &ledger->groups;
    case SC_TRACE_SOURCE:
        return &ledger->sources;
    case SC_TRACE_WAIT:
        return &ledger->waits;
    default:
        return record->kind > SC_TRACE_GROUP_CREATE && !(record->flags & SC_TRACE_REFUSED)
                   ? &ledger->calls
                   : NULL;
    }
}

static bool sort_new_records(sc_ledger *ledger) {
    for (; ledger->sorted < ledger->records.count; ledger->sorted++) {
        sc_trace_record *record = ledger->records.at[ledger->sorted];
        list *into = list_for(ledger, record);
        if (into && !make_room(into))
            return false;
        if (into)
            into->at[into->count++] = record;
    }
    return true;
}

symcoll_status sc_dry_check(const char *function, const symcoll_group *relative) {
    if (!relative)
        return sc_null_argument(function, "relative");
    SC_TRY(sc_group_check(function, relative));
    if (!relative->dry)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `relative` is not a dry group", function);
    sc_ledger *ledger = lock(relative);
    bool whole = !(ledger->header.flags & SC_TRACE_STOPPED) && sort_new_records(ledger);
    unlock(relative);
    return whole ? SYMCOLL_OK : sc_out_of_memory("the record of a dry run");
}

void sc_dry_count(const symcoll_group *relative, size_t *calls, size_t *waits) {
    const sc_ledger *ledger = lock(relative);
    *calls = ledger->calls.count;
    *waits = ledger->waits.count;
    unlock(relative);
}

static symcoll_status check_index(const char *what, size_t index, const list *among) {
    if (index >= among->count)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "dry_%s: `index` is %zu, but there %s %zu %s%s", what,
                        index, among->count == 1 ? "is" : "are", among->count, what,
                        among->count == 1 ? "" : "s");
    return SYMCOLL_OK;
}

symcoll_status sc_dry_call_at(const symcoll_group *relative, size_t index,
                              const sc_trace_call **call, const sc_trace_group **group) {
    const sc_ledger *ledger = lock(relative);
    symcoll_status status = check_index("call", index, &ledger->calls);
    if (status == SYMCOLL_OK) {
        *call = (const sc_trace_call *)ledger->calls.at[index];
        *group = (const sc_trace_group *)ledger->groups.at[(*call)->group];
    }
    unlock(relative);
    return status;
}

static size_t count_before(const list *among, uint64_t id) {
    size_t low = 0, high = among->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (among->at[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

symcoll_status sc_dry_wait_at(const symcoll_group *relative, size_t index,
                              const sc_trace_wait **wait, size_t *calls_before) {
    const sc_ledger *ledger = lock(relative);
    symcoll_status status = check_index("wait", index, &ledger->waits);
    if (status == SYMCOLL_OK) {
        *wait = (const sc_trace_wait *)ledger->waits.at[index];
        *calls_before = count_before(&ledger->calls, (*wait)->record.id);
    }
    unlock(relative);
    return status;
}

const char *sc_dry_source(const symcoll_group *relative, uint32_t number) {
    const sc_ledger *ledger = lock(relative);
    const sc_trace_record *record = number ? ledger->sources.at[number - 1] : NULL;
    unlock(relative);
    return record ? (const char *)record + sizeof(sc_trace_text) : NULL;
}

symcoll_status sc_dry_save(const symcoll_group *relative, const char *directory) {
    const sc_ledger *ledger = lock(relative);
    sc_trace_header header = ledger->header;
    header.flags |= SC_TRACE_CLOSED;
    symcoll_status status =
        sc_trace_save(directory, &header, ledger->records.at, ledger->records.count);
    unlock(relative);
    return status;
}
