/* A process may end or change at any moment, so its files are read and never mapped, and nothing in
 * them is trusted. */
#include "status/survey.h"

#include "base/small_file.h"
#include "bootstrap/handshake.h"
#include "common.h"
#include "core/header.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PAUSE_NS (2 * SC_LOOK_INTERVAL_NS)
#define PATIENCE_NS (SC_LONGEST_GAP_MS * SC_MS_IN_NS)

enum { ATTEMPTS = 3 };

/* The fence keeps reads in order, and pairs with `rewrite` in core/showing.c. */
static bool read_at(int file, void *into, size_t bytes, size_t offset) {
    bool whole = pread(file, into, bytes, (off_t)offset) == (ssize_t)bytes;
    atomic_thread_fence(memory_order_acquire);
    return whole;
}

/* Opens a descriptor of the process, if it is to this user's memfd of that label. */
static int open_memfd(pid_t process, int descriptor, const char *label, struct stat *facts) {
    char path[64], target[64] = "", wanted[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", process, descriptor);
    snprintf(wanted, sizeof wanted, "/memfd:%s (deleted)", label);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, wanted) != 0)
        return -1;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 ||
        (fstat(file, facts) == 0 && S_ISREG(facts->st_mode) && facts->st_uid == geteuid()))
        return file;
    close(file);
    return -1;
}

/* The next entry that is a number, or -1 at the end. */
static int next_number(DIR *folder) {
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            return (int)strtol(entry->d_name, NULL, 10);
    return -1;
}

static bool read_entry(int file, void *entry, size_t bytes, size_t offset) {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint32_t before, after;
        if (read_at(file, &before, sizeof before, offset) && read_at(file, entry, bytes, offset) &&
            read_at(file, &after, sizeof after, offset) && before == after && before % 2 == 0)
            return true;
        sched_yield();
    }
    return false;
}

static void read_posts(pid_t process, seen_group *group) {
    struct stat facts;
    int file = open_memfd(process, group->shown.segment, "symcoll-group", &facts);
    if (file < 0)
        return;
    size_t port = group->shown.port_offset;
    uint64_t failure = 0;
    group->has_posts =
        facts.st_ino == group->shown.segment_inode &&
        read_at(file, &failure, sizeof failure, offsetof(sc_board, failure)) &&
        read_at(file, &group->completed, sizeof(uint64_t), port + offsetof(sc_port, completed));
    group->has_failed = failure != 0;
    group->posted = group->completed;
    for (size_t index = 0; group->has_posts && index < SC_LIVE_HEADERS; index++) {
        size_t header = group->shown.header_offsets[index];
        uint64_t number, signature;
        if (!read_at(file, &number, sizeof number, header + offsetof(sc_header, number)) ||
            !read_at(file, &signature, sizeof signature, header + offsetof(sc_header, signature)) ||
            number == 0 || number % SC_LIVE_HEADERS != index || number < group->posted)
            continue;
        group->posted = number;
        group->posted_name = sc_signature_valid(signature) ? sc_signature_name(signature) : NULL;
    }
    close(file);
}

static int compare_groups(const void *a, const void *b) {
    uint32_t left = ((const seen_group *)a)->shown.serial;
    uint32_t right = ((const seen_group *)b)->shown.serial;
    return (left > right) - (left < right);
}

static size_t read_used(int file, size_t offset, size_t most) {
    uint32_t used;
    return read_at(file, &used, sizeof used, offset) ? sc_min(used, most) : 0;
}

static void read_groups(int file, seen_process *process) {
    size_t used = read_used(file, offsetof(sc_live_page, groups_used), SC_LIVE_GROUPS);
    process->groups = allocate_array(used, sizeof(seen_group));
    for (size_t index = 0; index < used; index++) {
        seen_group *group = &process->groups[process->group_count];
        if (!read_entry(file, &group->shown, sizeof group->shown,
                        offsetof(sc_live_page, groups) + index * sizeof group->shown) ||
            group->shown.serial == 0 || group->shown.job_rank < 0 ||
            group->shown.job_rank >= group->shown.job_size)
            continue;
        group->shown.name[SYMCOLL_MAX_NAME] = '\0';
        read_posts(process->id, group);
        process->group_count++;
    }
    qsort(process->groups, process->group_count, sizeof(seen_group), compare_groups);
}

static void read_waits(int file, seen_process *process) {
    size_t used = read_used(file, offsetof(sc_live_page, waits_used), SC_LIVE_WAITS);
    process->waits = allocate_array(used, sizeof(sc_live_wait));
    for (size_t index = 0; index < used; index++) {
        sc_live_wait *wait = &process->waits[process->wait_count];
        if (!read_entry(file, wait, sizeof *wait,
                        offsetof(sc_live_page, waits) + index * sizeof *wait) ||
            wait->range_count < 1 || wait->range_count > SC_LIVE_RANGES)
            continue;
        wait->call[sizeof wait->call - 1] = '\0';
        process->wait_count++;
    }
}

/* "PID (PROGRAM) STATE ...", where the program may have any character. */
static void read_state(seen_process *process) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/%d/stat", process->id);
    sc_read_small_file(path, text, sizeof text);
    const char *start = strchr(text, '('), *end = strrchr(text, ')');
    if (!start || !end || end < start || !end[1])
        return;
    snprintf(process->program, sizeof process->program, "%.*s", (int)(end - start - 1), start + 1);
    process->stopped = end[2] == 'T' || end[2] == 't';
}

static void add_process(survey *seen, pid_t id, int file) {
    seen_process process = {.id = id};
    if (!read_at(file, &process.head, sizeof process.head, 0) || process.head.layout == 0)
        return;
    process.head.library[sizeof process.head.library - 1] = '\0';
    process.readable = process.head.layout == SC_LIVE_LAYOUT &&
                       process.head.protocol == sc_this_release().protocol;
    read_state(&process);
    if (process.readable) {
        read_waits(file, &process);
        read_groups(file, &process);
    }
    seen->processes = reallocarray(seen->processes, seen->count + 1, sizeof process);
    if (!seen->processes)
        fail("out of memory");
    seen->processes[seen->count++] = process;
}

/* A process may hold several copies of the library, each with its page. */
static void look_into(survey *seen, pid_t id) {
    char path[64];
    struct stat facts;
    snprintf(path, sizeof path, "/proc/%d/fd", id);
    /* Root could read anyone's, but it too is asking after its own. */
    DIR *descriptors = stat(path, &facts) == 0 && facts.st_uid == geteuid() ? opendir(path) : NULL;
    if (!descriptors)
        return;
    for (int descriptor; (descriptor = next_number(descriptors)) >= 0;) {
        int file = open_memfd(id, descriptor, SC_LIVE_LABEL, &facts);
        if (file >= 0) {
            add_process(seen, id, file);
            close(file);
        }
    }
    closedir(descriptors);
}

static survey look_once(void) {
    survey seen = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        fail_with_errno("cannot read /proc");
    for (int id; (id = next_number(processes)) >= 0;)
        look_into(&seen, id);
    closedir(processes);
    seen.time_ns = sc_now_ns();
    return seen;
}

static int64_t newest_look(const seen_process *process) {
    int64_t newest = 0;
    for (size_t index = 0; index < process->wait_count; index++)
        if (process->waits[index].seen_ns > newest)
            newest = process->waits[index].seen_ns;
    return newest;
}

/* A wait that has looked since `start_ns` goes on. One that did so shortly before may have ended,
 * or may not have had the processor since. Drops all but the first kind, and says whether there
 * were any of the second. */
static bool drop_ended_waits(seen_process *process, int64_t start_ns) {
    bool in_doubt = false;
    size_t kept = 0;
    if (process->stopped)
        start_ns = newest_look(process) - PATIENCE_NS;
    for (size_t index = 0; index < process->wait_count; index++) {
        int64_t seen_ns = process->waits[index].seen_ns;
        if (seen_ns >= start_ns)
            process->waits[kept++] = process->waits[index];
        else
            in_doubt |= seen_ns >= start_ns - PATIENCE_NS;
    }
    process->wait_count = kept;
    return in_doubt && !process->stopped;
}

survey survey_processes(void) {
    for (int64_t start_ns = sc_now_ns();;) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        survey seen = look_once();
        bool in_doubt = false;
        for (size_t index = 0; index < seen.count; index++)
            in_doubt |= drop_ended_waits(&seen.processes[index], start_ns);
        if (!in_doubt || seen.time_ns - start_ns >= PATIENCE_NS)
            return seen;
        free_processes(&seen);
    }
}

void free_processes(survey *seen) {
    for (size_t index = 0; index < seen->count; index++) {
        free(seen->processes[index].groups);
        free(seen->processes[index].waits);
    }
    free(seen->processes);
}
