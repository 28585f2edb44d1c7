#include "trace/recorder.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/small_file.h"
#include "base/wait.h"
#include "bootstrap/address.h"
#include "trace/clock.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are written as they lie");

struct sc_recorder {
    pthread_mutex_t lock;
    sc_sink *sink;
    sc_clock clock;
    size_t references;
    size_t living_groups;
    bool stopped;
    uint64_t last_id;
    struct {
        sc_bookmark mark;
        uint64_t call;
        uint32_t thread;
        uint16_t flags;
    } last_wait;
    uint32_t last_source;
    void *sources;  /* a tree of the sink's records, by text */
    void *counters; /* a tree of `counter` */
};

typedef struct counter {
    uint64_t key;
    uint64_t value;
} counter;

/* ---- The header ---------------------------------------------------------------------------- */

/* CLOCK_MONOTONIC counts from boot, unless a time namespace shifts it. */
static uint64_t clock_identity(const char *host) {
    static const char *const paths[] = {"/proc/sys/kernel/random/boot_id",
                                        "/proc/self/timens_offsets"};
    sc_address digest = {0};
    for (size_t index = 0; index < SC_COUNT_OF(paths); index++) {
        char text[256];
        bool known = sc_read_small_file(paths[index], text, sizeof text) > 0;
        sc_address_mix_text(&digest, known ? text : host);
    }
    return digest.name;
}

void sc_trace_header_fill(sc_trace_header *header, int rank, int size, bool dry) {
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    *header = (sc_trace_header){
        .version = SC_TRACE_VERSION,
        .header_bytes = sizeof *header,
        .rank = rank,
        .size = size,
        .flags = dry ? SC_TRACE_DRY : 0,
        .process = getpid(),
        .wall_offset_ns = wall.tv_sec * INT64_C(1000000000) + wall.tv_nsec - sc_now_ns(),
    };
    memcpy(header->magic, SC_TRACE_MAGIC, sizeof header->magic);
    snprintf(header->library, sizeof header->library, "%s", symcoll_version());
    if (dry)
        return;
    gethostname(header->host, sizeof header->host - 1);
    header->clock = clock_identity(header->host);
}

/* ---- Life and locking ---------------------------------------------------------------------- */

symcoll_status sc_recorder_new(sc_sink *sink, sc_recorder **created) {
    sc_recorder *recorder = malloc(sizeof *recorder);
    if (!recorder) {
        sink->close(sink);
        return sc_out_of_memory("a trace");
    }
    *recorder = (sc_recorder){.sink = sink, .references = 1};
    sc_clock_start(&recorder->clock);
    pthread_mutex_init(&recorder->lock, NULL);
    *created = recorder;
    return SYMCOLL_OK;
}

sc_sink *sc_recorder_lock(sc_recorder *recorder) {
    pthread_mutex_lock(&recorder->lock);
    return recorder->sink;
}

void sc_recorder_unlock(sc_recorder *recorder) {
    pthread_mutex_unlock(&recorder->lock);
}

static void leave_to_sink(void *record) {
    (void)record;
}

void sc_recorder_release_and_unlock(sc_recorder *recorder) {
    bool last = --recorder->references == 0;
    sc_recorder_unlock(recorder);
    if (!last)
        return;
    tdestroy(recorder->sources, leave_to_sink);
    tdestroy(recorder->counters, free);
    recorder->sink->close(recorder->sink);
    pthread_mutex_destroy(&recorder->lock);
    free(recorder);
}

void sc_recorder_retain(sc_recorder *recorder) {
    sc_recorder_lock(recorder);
    recorder->references++;
    sc_recorder_unlock(recorder);
}

/* ---- Records ------------------------------------------------------------------------------- */

void *sc_recorder_reserve(sc_recorder *recorder, sc_trace_kind kind, size_t bytes,
                          sc_bookmark *mark) {
    bytes = sc_round_up(bytes, SC_TRACE_ALIGNMENT);
    if (recorder->stopped || bytes > UINT32_MAX)
        return NULL;
    sc_trace_record *record = recorder->sink->reserve(recorder->sink, bytes, &mark->place);
    if (!record)
        return NULL;
    mark->id = ++recorder->last_id;
    memset((char *)record + bytes - SC_TRACE_ALIGNMENT, 0, SC_TRACE_ALIGNMENT); /* any padding */
    *record = (sc_trace_record){(uint32_t)bytes, (uint8_t)kind, .id = mark->id,
                                .begin_ns = sc_clock_now_ns(&recorder->clock)};
    return record;
}

void sc_recorder_commit(sc_recorder *recorder, sc_trace_record *record) {
    recorder->living_groups += record->kind == SC_TRACE_GROUP;
    recorder->sink->commit(recorder->sink, record);
}

void sc_recorder_stop(sc_recorder *recorder) {
    recorder->stopped = true;
    sc_trace_header_flag(recorder->sink->header, SC_TRACE_STOPPED);
}

void sc_recorder_end(sc_recorder *recorder, sc_bookmark mark, sc_ending ending) {
    if (!mark.id)
        return;
    int64_t now_ns = ending.at_once ? recorder->clock.last_ns : sc_clock_now_ns(&recorder->clock);
    sc_sink *sink = recorder->sink;
    sc_trace_record *copies[SC_MOST_COPIES];
    for (int left = sink->find(sink, mark, copies); left-- > 0;) {
        sc_trace_record *record = copies[left];
        record->status = (uint8_t)ending.status;
        record->flags |= ending.flags;
        if (ending.sender)
            ((sc_trace_call *)record)->peer = *ending.sender;
        SC_PUBLISH(record->end_ns, now_ns);
    }
}

/* Windows and work may keep the recorder for longer. */
void sc_recorder_end_group(sc_recorder *recorder, sc_bookmark mark) {
    sc_recorder_end(recorder, mark, (sc_ending){SYMCOLL_OK});
    if (mark.id && --recorder->living_groups == 0)
        sc_trace_header_flag(recorder->sink->header, SC_TRACE_CLOSED);
}

sc_trace_text *sc_recorder_add_text(sc_recorder *recorder, sc_trace_kind kind, uint32_t number,
                                    const char *text) {
    size_t bytes = strlen(text) + 1;
    sc_bookmark mark;
    sc_trace_text *added = sc_recorder_reserve(recorder, kind, sizeof *added + bytes, &mark);
    if (!added)
        return NULL;
    added->record.end_ns = added->record.begin_ns;
    added->number = number;
    added->unused = 0;
    memcpy(added + 1, text, bytes);
    sc_recorder_commit(recorder, &added->record);
    return added;
}

static int compare_counters(const void *a, const void *b) {
    uint64_t left = ((const counter *)a)->key, right = ((const counter *)b)->key;
    return (left > right) - (left < right);
}

uint64_t *sc_recorder_counter(sc_recorder *recorder, uint64_t key) {
    counter *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (counter){key};
    counter **node = tsearch(fresh, &recorder->counters, compare_counters);
    if (!node || *node != fresh)
        free(fresh);
    return node ? &(*node)->value : NULL;
}

/* ---- Threads, and their places in the program ---------------------------------------------- */

uint32_t sc_thread_number(void) {
    static _Atomic uint32_t last;
    static _Thread_local uint32_t own;
    return own ? own : (own = atomic_fetch_add(&last, 1) + 1);
}

/* A thread's source is the counter whose key is its number. Other keys are digests. */
uint32_t sc_recorder_source(sc_recorder *recorder) {
    if (recorder->last_source == 0)
        return 0;
    counter **node = tfind(&(counter){sc_thread_number()}, &recorder->counters, compare_counters);
    return node ? (uint32_t)(*node)->value : 0;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(a, b);
}

static const sc_trace_text *find_or_add_source(sc_recorder *recorder, const char *text) {
    const sc_trace_text **node = tfind(text, &recorder->sources, compare_texts);
    if (node)
        return *node - 1;
    const sc_trace_text *added =
        sc_recorder_add_text(recorder, SC_TRACE_SOURCE, recorder->last_source + 1, text);
    if (added) {
        recorder->last_source++;
        tsearch(added + 1, &recorder->sources, compare_texts); /* or else it is added again */
    }
    return added;
}

symcoll_status sc_recorder_set_source(sc_recorder *recorder, const char *text) {
    uint64_t *current = sc_recorder_counter(recorder, sc_thread_number());
    const sc_trace_text *source = text ? find_or_add_source(recorder, text) : NULL;
    if (current)
        *current = source ? source->number : 0;
    return current && (source || !text) ? SYMCOLL_OK : sc_out_of_memory("a trace");
}

/* ---- Waits --------------------------------------------------------------------------------- */

/* A caller that waits in short turns would otherwise fill the trace. */
static bool reopen_last_wait(sc_recorder *recorder, uint64_t call, uint16_t flags) {
    sc_trace_record *copies[SC_MOST_COPIES];
    if (recorder->last_wait.mark.id != recorder->last_id || recorder->last_wait.call != call ||
        recorder->last_wait.thread != sc_thread_number() || recorder->last_wait.flags != flags ||
        recorder->sink->find(recorder->sink, recorder->last_wait.mark, copies) != 1)
        return false;
    SC_PUBLISH(copies[0]->end_ns, 0);
    copies[0]->status = SYMCOLL_OK;
    return true;
}

static sc_bookmark add_wait(sc_recorder *recorder, uint64_t call, uint16_t flags) {
    sc_bookmark mark = {0};
    sc_trace_wait *wait = sc_recorder_reserve(recorder, SC_TRACE_WAIT, sizeof *wait, &mark);
    if (!wait) {
        sc_recorder_stop(recorder);
        return mark;
    }
    wait->record.flags = recorder->last_wait.flags = flags;
    wait->call = recorder->last_wait.call = call;
    wait->thread = recorder->last_wait.thread = sc_thread_number();
    wait->source = sc_recorder_source(recorder);
    sc_recorder_commit(recorder, &wait->record);
    return recorder->last_wait.mark = mark;
}

sc_bookmark sc_recorder_begin_wait(sc_recorder *recorder, uint64_t call, bool bounded) {
    uint16_t flags = bounded ? SC_TRACE_BOUNDED : 0;
    return reopen_last_wait(recorder, call, flags) ? recorder->last_wait.mark
                                                   : add_wait(recorder, call, flags);
}
