/* No process can clean up after its own SIGKILL, so the launcher is two that watch each other:
 *
 *     front         the process that the user started; it only relays signals, through a socket
 *       keeper      starts and reaps the ranks; kills everything when the socket closes
 *         ranks     in the front's process group, so that the terminal and job control just work
 *
 * Both are subreapers: a rank's orphans, daemons included, stay below them where they can be
 * found. The keeper has a session of its own, out of reach of a kill of the whole process group.
 * If it is killed itself, the front cleans up; if both are, the kernel still kills the ranks. */
#include "launch/launch.h"

#include "common.h"
#include "launch/keeper.h"
#include "launch/outcome.h"
#include "launch/processes.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const int relayed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/* Signals that the caller ignores, as nohup does, stay ignored. */
static sigset_t awaited_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(relayed_signals); i++) {
        struct sigaction action;
        if (sigaction(relayed_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, relayed_signals[i]);
    }
    return signals;
}

/* Or else one of our own descriptors would take the number of a stream that the caller closed. */
static void open_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            fail_with_errno("/dev/null");
    }
}

/* Gives the keeper's wait status. */
static int relay_signals(const sigset_t *signals, pid_t keeper, int channel, bool *ctrl_c) {
    int status;
    while (waitpid(keeper, &status, WNOHANG) != keeper) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        if (number < 0 || number == SIGCHLD)
            continue;
        bool typed = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        *ctrl_c |= typed && number == SIGINT;
        relayed_signal message = {.number = number, .reached_group = typed ? getpgrp() : -1};
        send(channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    return status;
}

int launch(const job_spec *job) {
    open_standard_streams();
    sigset_t signals = awaited_signals(), callers_mask;
    signal(SIGCHLD, SIG_DFL); /* while it is ignored, children leave no exit status */
    sigprocmask(SIG_BLOCK, &signals, &callers_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0)
        fail_with_errno("cannot start the job");
    pid_t keeper = fork();
    if (keeper < 0)
        fail_with_errno("cannot start the job");
    if (keeper == 0) {
        close(channel[0]);
        _exit(keep_job(job, channel[1], &callers_mask));
    }
    close(channel[1]);

    bool ctrl_c = false;
    int status = relay_signals(&signals, keeper, channel[0], &ctrl_c);
    close(channel[0]);
    if (WIFSIGNALED(status)) {
        say("the process that watches the ranks %s", describe_end(status).text);
        kill_descendants();
    }
    /* A shell leaves its loop or script only if the command died of the interrupt. */
    if (ctrl_c && shell_status(status) == SIGNAL_STATUS_BASE + SIGINT) {
        raise(SIGINT);
        sigprocmask(SIG_SETMASK, &callers_mask, NULL);
    }
    return shell_status(status);
}

int launch_self(int ranks, char **arguments) {
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        fail_with_errno("cannot find this program");
    job_spec job = JOB_DEFAULTS;
    job.program = self;
    job.arguments = arguments;
    job.ranks = ranks;
    return launch(&job);
}
