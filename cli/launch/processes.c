#include "launch/processes.h"

#include "base/small_file.h"
#include "common.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fields of /proc/PID/stat as proc(5) numbers them, and bits of the flags field. */
enum { FIELD_STATE = 3, FIELD_PARENT = 4, FIELD_FLAGS = 9, FIELD_PENDING = 31 };
enum { FLAG_EXITING = 0x4, FLAG_SIGNALED = 0x400 };

enum { KILL_PATIENCE_SECONDS = 10, KILL_POLL_MICROSECONDS = 2000, MOST_GENERATIONS = 1024 };

typedef struct process_stat {
    char state;
    unsigned long long field[FIELD_PENDING + 1];
} process_stat;

/* All zero for a process that is gone. */
static process_stat read_stat(pid_t pid) {
    process_stat stat = {0};
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    sc_read_small_file(path, text, sizeof text);
    char *cursor = strrchr(text, ')'); /* the name before it may hold any character */
    if (!cursor || strlen(cursor) < 3)
        return stat;
    stat.state = cursor[2];
    cursor += 3;
    for (int field = FIELD_STATE + 1; field <= FIELD_PENDING; field++)
        stat.field[field] = strtoull(cursor, &cursor, 10);
    return stat;
}

bool process_is_stopped(pid_t pid) {
    return read_stat(pid).state == 'T';
}

bool process_is_dying(pid_t pid) {
    process_stat stat = read_stat(pid);
    return (stat.field[FIELD_FLAGS] & (FLAG_EXITING | FLAG_SIGNALED)) ||
           (stat.field[FIELD_PENDING] & (1ULL << (SIGKILL - 1)));
}

static bool descends_from(pid_t pid, pid_t ancestor) {
    for (int generation = 0; pid > 0 && generation < MOST_GENERATIONS; generation++) {
        pid = (pid_t)read_stat(pid).field[FIELD_PARENT];
        if (pid == ancestor)
            return true;
    }
    return false;
}

/* In the /proc of another PID namespace, the numbers name other processes than they do for kill. */
static bool proc_is_ours(void) {
    char self[32] = {0};
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

void signal_descendants(int signal_number) {
    DIR *directory = proc_is_ours() ? opendir("/proc") : NULL;
    if (!directory)
        return;
    pid_t self = getpid();
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (descends_from(pid, self))
            kill(pid, signal_number);
    }
    closedir(directory);
}

void kill_descendants(void) {
    double deadline = seconds_now() + KILL_PATIENCE_SECONDS;
    /* A process may fork just before it dies, so one pass is not enough. */
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (reaped > 0)
            continue;
        if (seconds_now() > deadline) {
            say("some processes of the job outlived SIGKILL by %d s", KILL_PATIENCE_SECONDS);
            return;
        }
        signal_descendants(SIGKILL);
        usleep(KILL_POLL_MICROSECONDS);
    }
}
