#include "launch/keeper.h"

#include "common.h"
#include "launch/outcome.h"
#include "launch/processes.h"
#include "launch/spawn.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <symcoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Ranks that die within this time of the first may be the cause as well. */
static const double together_seconds = 0.01;
/* For the other ranks to notice a failure, and say what it means to them. */
static const double report_seconds = 1;
/* For a suspect to finish dying, which takes longer the more memory it has. */
static const double dying_seconds = 10;
/* Between looks for ranks that are stopped, and so would never end. */
static const double look_seconds = 0.2;

typedef struct keeper {
    const job_spec *job;
    int channel;
    int child_signals;
    pid_t pids[SYMCOLL_MAX_RANKS]; /* 0 once reaped */
    int running;
    bool childless;
    rank_failure failures[SYMCOLL_MAX_RANKS];
    int failure_count;
    bool suspects[SYMCOLL_MAX_RANKS]; /* dead or dying as early as any */
    int announced;                    /* of the failures */
    double kill_time;                 /* infinite until the job is told to end */
    bool abandoned;                   /* the front is gone */
} keeper;

static void signal_ranks(const keeper *self, int number, pid_t spared_group) {
    for (int rank = 0; rank < self->job->ranks; rank++) {
        if (self->pids[rank] > 0 && getpgid(self->pids[rank]) != spared_group)
            kill(self->pids[rank], number);
    }
}

static void start_countdown(keeper *self) {
    self->kill_time = fmin(self->kill_time, seconds_now() + self->job->grace_seconds);
}

static void hear_front(keeper *self) {
    relayed_signal message;
    if (read(self->channel, &message, sizeof message) != sizeof message) {
        self->abandoned = true;
        return;
    }
    signal_ranks(self, message.number, message.reached_group);
    /* The other signals are the program's to interpret: a debugger survives Ctrl-C. */
    if (message.number == SIGTERM || message.number == SIGHUP) {
        signal_ranks(self, SIGCONT, -1);
        start_countdown(self);
    }
}

static void record_end(keeper *self, pid_t pid, int status) {
    for (int rank = 0; rank < self->job->ranks; rank++) {
        if (self->pids[rank] != pid)
            continue;
        self->pids[rank] = 0;
        self->running--;
        if (status != 0)
            self->failures[self->failure_count++] = (rank_failure){.rank = rank, .status = status};
    }
}

static void reap(keeper *self) {
    struct signalfd_siginfo info;
    while (read(self->child_signals, &info, sizeof info) > 0)
        continue;
    pid_t pid;
    for (int status; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        record_end(self, pid, status);
    self->childless = pid < 0;
}

static bool all_ended(const keeper *self) {
    return self->running == 0;
}

static bool ended_or_failed(const keeper *self) {
    return all_ended(self) || self->failure_count > self->announced;
}

static bool suspects_ended(const keeper *self) {
    for (int rank = 0; rank < self->job->ranks; rank++)
        if (self->suspects[rank] && self->pids[rank])
            return false;
    return true;
}

static bool nothing_left(const keeper *self) {
    return self->childless;
}

/* Reaps and relays until `done`, for `seconds` at most, and never past the time to kill. */
static void watch(keeper *self, bool (*done)(const keeper *), double seconds) {
    double deadline = seconds_now() + seconds;
    for (reap(self); !done(self) && !self->abandoned; reap(self)) {
        double left = fmin(deadline, self->kill_time) - seconds_now();
        if (left <= 0)
            return;
        struct pollfd events[] = {{.fd = self->channel, .events = POLLIN},
                                  {.fd = self->child_signals, .events = POLLIN}};
        int timeout_ms = isinf(left) ? -1 : (int)ceil(left * 1000);
        if (poll(events, COUNT_OF(events), timeout_ms) > 0 && events[0].revents)
            hear_front(self);
    }
}

/* Lets the other ranks react to the first failure, then reports. Gives the exit status. */
static int settle_failure(keeper *self) {
    watch(self, all_ended, together_seconds);
    for (int rank = 0; rank < self->job->ranks; rank++)
        self->suspects[rank] = !self->pids[rank] || process_is_dying(self->pids[rank]);
    /* A job that was told to end keeps all of its grace. */
    watch(self, all_ended, isinf(self->kill_time) ? report_seconds : INFINITY);
    watch(self, suspects_ended, dying_seconds);

    for (int i = 0; i < self->failure_count; i++)
        self->failures[i].suspect = self->suspects[self->failures[i].rank];
    return report_failures(self->failures, self->failure_count);
}

static void report_running(const keeper *self) {
    for (int rank = 0; rank < self->job->ranks; rank++) {
        if (self->pids[rank] > 0 && process_is_stopped(self->pids[rank]))
            say("rank %d is stopped", rank);
    }
    if (self->running > 0)
        say("ending the %d %s still running", self->running, self->running > 1 ? "ranks" : "rank");
}

static bool any_succeeded(const keeper *self) {
    return self->running + self->failure_count < self->job->ranks;
}

/* The others have finished without these. With the front stopped too, the job is only suspended. */
static bool only_stopped_are_left(const keeper *self) {
    for (int rank = 0; rank < self->job->ranks; rank++) {
        if (self->pids[rank] > 0 && !process_is_stopped(self->pids[rank]))
            return false;
    }
    return self->running < self->job->ranks && !process_is_stopped(getppid());
}

/* Each of these two gives the job's exit status. */
static int run_past_failures(keeper *self) {
    while (!all_ended(self) && !self->abandoned && seconds_now() < self->kill_time &&
           !only_stopped_are_left(self)) {
        watch(self, ended_or_failed, look_seconds);
        for (; self->announced < self->failure_count; self->announced++) {
            const rank_failure *failure = &self->failures[self->announced];
            say("rank %d %s", failure->rank, describe_end(failure->status).text);
        }
    }
    if (any_succeeded(self))
        return EXIT_SUCCESS;
    return self->failure_count > 0 ? shell_status(self->failures[0].status)
                                   : SIGNAL_STATUS_BASE + SIGKILL;
}

static int run_to_first_failure(keeper *self) {
    watch(self, ended_or_failed, INFINITY);
    if (self->failure_count > 0 && !self->abandoned)
        return settle_failure(self);
    return self->running > 0 ? SIGNAL_STATUS_BASE + SIGKILL : EXIT_SUCCESS;
}

static int supervise(keeper *self) {
    int status = self->job->keep_going ? run_past_failures(self) : run_to_first_failure(self);
    if (self->abandoned)
        return EXIT_FAILURE;
    report_running(self);
    if (!nothing_left(self)) {
        signal_descendants(SIGTERM);
        signal_descendants(SIGCONT); /* a stopped process acts on SIGKILL alone */
        start_countdown(self);
        watch(self, nothing_left, INFINITY);
    }
    return status;
}

int keep_job(const job_spec *job, int channel, const sigset_t *ranks_signal_mask) {
    /* Only SIGKILL may end the keeper early; SIGPIPE from a closed stderr must not. */
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    keeper self = {.job = job,
                   .channel = channel,
                   .child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK),
                   .running = job->ranks,
                   .kill_time = INFINITY};
    if (self.child_signals < 0)
        fail_with_errno("cannot start the job");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "symcoll-keeper"); /* `killall symcoll` then spares it */

    int status = spawn_ranks(job, ranks_signal_mask, self.pids);
    if (status == 0) {
        setsid(); /* only now that the ranks have inherited the front's process group */
        status = supervise(&self);
    }
    signal_ranks(&self, SIGKILL, -1); /* needs no /proc */
    kill_descendants();
    return status;
}
