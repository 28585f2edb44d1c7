/* Starts the ranks of a job on this host, and sees them to their end. */
#pragma once

#include <stdbool.h>

typedef struct job_spec {
    const char *program; /* looked up in PATH */
    char **arguments;    /* from argv[0], up to a NULL */
    int ranks;
    bool pin;
    bool keep_going;      /* after a rank has failed */
    double grace_seconds; /* between SIGTERM and SIGKILL */
} job_spec;

#define JOB_DEFAULTS                                                                               \
    { .pin = true, .grace_seconds = 2 }

/* Gives the job's exit status, once none of its processes is left. */
int launch(const job_spec *job);
/* The same with this very program, and the defaults. */
int launch_self(int ranks, char **arguments);
