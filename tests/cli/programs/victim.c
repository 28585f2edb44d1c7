/* victim RANK HOW: ranks meet in barriers until RANK ends, by a `kill`, a `stop`, or an `exit`; or
 * by a `linger`, which is an exit that takes over a second. The others then print the library's
 * error and exit with status 1. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symcoll.h>
#include <unistd.h>

/* Freeing this much makes the victim's exit slow, so that its peers' exits are seen first. */
static char ballast[256 << 20];

static void *exit_later(void *unused) {
    (void)unused;
    usleep(1200000);
    _exit(3);
}

/* To /proc, a process is dying once its main thread has ended. */
static _Noreturn void linger(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, exit_later, NULL);
    pthread_exit(NULL);
}

/* Until the process is stopped, dying or gone. */
static void await_standstill(int process) {
    char path[32], state = 'R';
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    for (FILE *file; !strchr("TZ", state) && (file = fopen(path, "re")); fclose(file)) {
        usleep(1000);
        if (fscanf(file, "%*s %*s %c", &state) != 1)
            state = 'Z';
    }
}

int main(int argc, char **argv) {
    symcoll_group *world;
    if (argc != 3 || symcoll_group_create(NULL, &world) != SYMCOLL_OK)
        return 2;
    int victim = (int)strtol(argv[1], NULL, 10), process = getpid();
    bool is_victim = symcoll_rank(world) == victim;
    bool stops = strcmp(argv[2], "stop") == 0, lingers = strcmp(argv[2], "linger") == 0;
    if (!is_victim)
        signal(SIGTERM, SIG_IGN); /* so that it has the launcher's grace to speak in */
    else if (!stops && !lingers)
        memset(ballast, 1, sizeof ballast);
    if (symcoll_broadcast(world, &process, 1, SYMCOLL_I32, victim, NULL) != SYMCOLL_OK)
        return 2;
    if (is_victim && lingers)
        linger();
    if (is_victim && strcmp(argv[2], "exit") == 0)
        return 2 + ballast[argc];
    if (is_victim)
        raise(stops ? SIGSTOP : SIGKILL);
    if (stops || lingers)
        await_standstill(process);
    symcoll_barrier(world, SYMCOLL_OPTS(.timeout_ms = stops || lingers ? 20 : 0));
    fprintf(stderr, "survivor: %s\n", symcoll_last_error());
    return 1;
}
