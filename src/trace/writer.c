/* The file is a shared mapping, so a store is in the page cache when it is made, and outlives the
 * process. A record counts only once `used` covers it, which is stored last: whenever the process
 * dies, the file is whole.
 *
 * A new lap first empties its part, then shows in `lap`, and then fills the part. So a reader never
 * takes new records for old ones, and the lap before is complete all the while.
 *
 * A store into a hole of a full disk would raise SIGBUS, so space is reserved before it is used.
 * During the first lap the parts grow, both at once. When they can grow no more, at the limit or
 * on a full disk, the second one is therefore ready, and no lap needs any more space. */
#include "trace/writer.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/thread.h"
#include "trace/file.h"
#include "trace/tally.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#define LARGEST_GROWTH SC_MIB
#define LARGEST_PART ((size_t)1 << OFFSET_BITS)

/* A place is a lap and an offset. */
enum { OFFSET_BITS = 32 };

enum { LOOK_AHEAD = 8 * SC_LINE };

/* Shares of a part, in eighths. What is carried leaves room for the largest record. */
enum { LARGEST_RECORD = 2, CARRIED_CALLS = 3, CARRIED_GROUPS = 4, TALLIES = 1 };

typedef struct writer {
    sc_sink sink;
    char *parts;
    size_t mapped_bytes;
    size_t largest_part;
    size_t carried_bytes; /* at the start of this lap, without the tallies */
    int file;
    LIST_ENTRY(writer) link; /* under the process lock */
    sc_trace_paths paths;
} writer;

static LIST_HEAD(, writer) writers;

/* ---- Space --------------------------------------------------------------------------------- */

static size_t file_bytes(size_t part_bytes) {
    return sizeof(sc_trace_header) + 2 * part_bytes;
}

static size_t part_within(size_t bytes) {
    return sc_round_down((bytes - sizeof(sc_trace_header)) / 2, SC_TRACE_ALIGNMENT);
}

static bool reserve_space(int file, size_t from, size_t to) {
    if (!sc_trace_file_may_reach(to))
        return false;
    sigset_t previous = sc_signals_block(); /* for a tmpfs: see sc_memfd_commit */
    while ((errno = posix_fallocate(file, (off_t)from, (off_t)(to - from))) == EINTR)
        continue;
    sc_signals_restore(&previous);
    return errno == 0;
}

/* Pages that a write has brought in cost a fifth of those that the mapping faults in. */
static void bring_in(int file, size_t from, size_t to) {
    static char zeros[256 * SC_KIB]; /* not const, which would put them in the library's file */
    for (ssize_t written = 1; from < to && written > 0; from += (size_t)written)
        written = pwrite(file, zeros, sc_clip(to, from, sizeof zeros), (off_t)from);
}

static void grow(writer *self) {
    sc_trace_header *header = self->sink.header;
    size_t part = header->part_bytes;
    size_t grown = sc_min(part + sc_min(part, LARGEST_GROWTH), self->largest_part);
    if (reserve_space(self->file, file_bytes(part), file_bytes(grown))) {
        bring_in(self->file, sizeof *header + part, sizeof *header + grown);
        SC_PUBLISH(header->part_bytes, grown);
        return;
    }
    self->largest_part = part;
    sc_trace_header_flag(header, SC_TRACE_DISK_FULL);
}

/* ---- Laps ---------------------------------------------------------------------------------- */

static char *part_of(const writer *self, uint64_t lap) {
    return self->parts + lap % 2 * self->sink.header->part_bytes;
}

static size_t eighths(const writer *self, size_t count) {
    return self->sink.header->part_bytes / 8 * count;
}

static size_t carry_open_records(writer *self, const char *from, const char *end, char *to) {
    size_t bytes = 0;
    for (const sc_trace_record *record; from < end; from += record->bytes) {
        record = (const sc_trace_record *)from;
        if (record->end_ns != 0)
            continue;
        if (bytes + record->bytes >
            eighths(self, record->kind == SC_TRACE_GROUP ? CARRIED_GROUPS : CARRIED_CALLS)) {
            sc_trace_header_flag(self->sink.header, SC_TRACE_INCOMPLETE);
            continue;
        }
        sc_trace_record *copy = memcpy(to + bytes, record, record->bytes);
        copy->flags |= SC_TRACE_CARRIED;
        bytes += record->bytes;
    }
    return bytes;
}

static void begin_lap(writer *self) {
    sc_trace_header *header = self->sink.header;
    uint64_t lap = header->lap + 1;
    const char *from = part_of(self, lap - 1), *end = from + header->used[(lap - 1) % 2];
    char *to = part_of(self, lap);
    SC_PUBLISH(header->used[lap % 2], 0);
    SC_PUBLISH(header->lap, lap);
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* before any store into the part */
    self->carried_bytes = carry_open_records(self, from, end, to);
    sc_tallies tallies = {(sc_trace_tally *)(to + self->carried_bytes),
                          eighths(self, TALLIES) / sizeof(sc_trace_tally)};
    if (!sc_tally_lap(from, end, &tallies))
        sc_trace_header_flag(header, SC_TRACE_INCOMPLETE);
    SC_PUBLISH(header->used[lap % 2], self->carried_bytes + tallies.count * sizeof(sc_trace_tally));
}

static bool has_room(const writer *self, size_t bytes) {
    const sc_trace_header *header = self->sink.header;
    return bytes <= eighths(self, LARGEST_RECORD) &&
           header->used[header->lap % 2] + bytes <= header->part_bytes;
}

__attribute__((cold)) static bool make_room(writer *self, size_t bytes) {
    int callers_errno = errno;
    while (!has_room(self, bytes) && self->sink.header->part_bytes < self->largest_part)
        grow(self);
    if (!has_room(self, bytes) && bytes <= eighths(self, LARGEST_RECORD))
        begin_lap(self);
    errno = callers_errno;
    return has_room(self, bytes);
}

static sc_trace_record *reserve(sc_sink *sink, size_t bytes, uint64_t *place) {
    writer *self = (writer *)sink;
    if (!has_room(self, bytes) && !make_room(self, bytes))
        return NULL;
    uint64_t lap = sink->header->lap, offset = sink->header->used[lap % 2];
    *place = lap << OFFSET_BITS | offset;
    char *record = part_of(self, lap) + offset;
    /* Or else the recorder's unlocking would wait for these lines to come from memory. */
    __builtin_prefetch(record + LOOK_AHEAD, 1);
    __builtin_prefetch(record + LOOK_AHEAD + SC_LINE, 1);
    return (sc_trace_record *)record;
}

static void commit(sc_sink *sink, sc_trace_record *record) {
    uint64_t *used = &sink->header->used[sink->header->lap % 2];
    SC_PUBLISH(*used, *used + record->bytes);
}

static sc_trace_record *find_carried(const writer *self, uint64_t lap, uint64_t id) {
    char *at = part_of(self, lap), *end = at + self->sink.header->used[lap % 2];
    for (sc_trace_record *record; at < end; at += record->bytes) {
        record = (sc_trace_record *)at;
        if (record->id == id)
            return record;
        if (!(record->flags & SC_TRACE_CARRIED) || record->id > id)
            break;
    }
    return NULL;
}

static int find(sc_sink *sink, sc_bookmark mark, sc_trace_record *copies[SC_MOST_COPIES]) {
    const writer *self = (writer *)sink;
    uint64_t lap = sink->header->lap;
    uint32_t age = (uint32_t)(lap - (mark.place >> OFFSET_BITS));
    int count = 0;
    for (uint32_t back = 0; back <= age && back < SC_MOST_COPIES; back++) {
        char *original = part_of(self, lap - back) + (uint32_t)mark.place;
        copies[count] =
            back == age ? (sc_trace_record *)original : find_carried(self, lap - back, mark.id);
        count += copies[count] != NULL;
    }
    return count;
}

/* ---- Opening and closing ------------------------------------------------------------------- */

static void close_writer(sc_sink *sink) {
    writer *self = (writer *)sink;
    sc_process_lock();
    LIST_REMOVE(self, link);
    sc_process_unlock();
    sc_trace_header_flag(sink->header, SC_TRACE_CLOSED);
    size_t needed = sink->header->lap == 0 ? sizeof(sc_trace_header) + sink->header->used[0]
                                           : file_bytes(sink->header->part_bytes);
    munmap(sink->header, self->mapped_bytes);
    int kept_spare_room = ftruncate(self->file, (off_t)needed);
    (void)kept_spare_room;
    close(self->file);
    free(self);
}

/* The mappings are not inherited. */
static void forget_writers(void) {
    for (writer *each = LIST_FIRST(&writers); each; each = LIST_NEXT(each, link))
        close(each->file);
    LIST_INIT(&writers);
}

/* Other threads may still be recording, so the files stay as they are. */
__attribute__((destructor)) static void note_exit(void) {
    if (!sc_process_try_lock())
        return;
    for (writer *each = LIST_FIRST(&writers); each; each = LIST_NEXT(each, link))
        sc_trace_header_flag(each->sink.header, SC_TRACE_CLOSED);
    sc_process_unlock();
}

/* The header is written first, so that the file is never without one for long. */
static bool start_file(writer *self, int rank, int size) {
    sc_trace_header header;
    sc_trace_header_fill(&header, rank, size, false);
    header.part_bytes = part_within(SC_SMALLEST_TRACE_BYTES);
    if (!sc_trace_file_may_reach(sizeof header))
        return false;
    errno = ENOSPC; /* which a short write does not set */
    if (write(self->file, &header, sizeof header) != sizeof header ||
        !reserve_space(self->file, 0, file_bytes(header.part_bytes)))
        return false;
    void *mapped =
        mmap(NULL, self->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, self->file, 0);
    if (mapped == MAP_FAILED)
        return false;
    madvise(mapped, self->mapped_bytes, MADV_DONTFORK);
    self->sink = (sc_sink){mapped, reserve, commit, find, close_writer};
    self->parts = (char *)mapped + sizeof header;
    return true;
}

static symcoll_status give_up(writer *self, const char *directory) {
    bool no_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    symcoll_status status =
        sc_system_error("cannot record a trace in \"%.512s\", as SYMCOLL_TRACE asks", directory);
    if (self->file >= 0) {
        unlink(self->paths.first);
        close(self->file);
    }
    free(self);
    if (!no_room)
        return status;
    fprintf(stderr, "symcoll: warning: %s\n", symcoll_last_error());
    return SYMCOLL_OK;
}

symcoll_status sc_writer_open(const char *directory, size_t limit, int rank, int size,
                              sc_sink **sink) {
    static sc_fork_handler on_fork = {.in_child = forget_writers};
    *sink = NULL;
    writer *self = calloc(1, sizeof *self);
    if (!self)
        return sc_out_of_memory("a trace");
    self->largest_part = part_within(sc_min(limit, 2 * LARGEST_PART));
    self->mapped_bytes = file_bytes(self->largest_part);
    self->file = sc_trace_file_create(directory, "forming-", rank, SC_TRACE_SUFFIX, &self->paths);
    if (self->file < 0 || !start_file(self, rank, size))
        return give_up(self, directory);
    sc_process_lock();
    sc_on_fork(&on_fork);
    LIST_INSERT_HEAD(&writers, self, link);
    sc_process_unlock();
    *sink = &self->sink;
    return SYMCOLL_OK;
}

void sc_writer_set_job(sc_sink *sink, uint64_t job, int host) {
    sink->header->host_number = (uint32_t)host + 1;
    SC_PUBLISH(sink->header->job, job);
    /* If this fails, the first name serves a reader too. */
    sc_trace_file_name(&((writer *)sink)->paths, sink->header);
}
