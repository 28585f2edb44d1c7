/* A trial whose buffers, canaries included, are copied to the device for the call. */
#pragma once

#include "device.h"
#include "support/harness.h"

typedef struct device_run {
    trial_run run;
    unsigned char *blocks[2]; /* of the input and the output */
    bool symmetric[2];
} device_run;

void device_trial_prepare(device_run *run, symcoll_group *group, const trial *plan);
/* Gives the buffers their first contents again. */
void device_trial_rewind(device_run *run);
/* Where a place in the run's buffers lies on the device. */
void *device_trial_address(device_run *run, const void *pointer);
symcoll_status device_trial_issue(device_run *run, void *stream);
/* These need the stream to have finished. All but the first release the run. */
void device_trial_check(device_run *run);
void device_trial_verify(device_run *run);
void device_trial_check_untouched(device_run *run);
void device_trial_release(device_run *run);

/* All of the steps. A failed call fails the test. */
void run_device_trial(symcoll_group *group, void *stream, const trial *plan);
#define RUN_DEVICE_TRIAL(group, stream, ...)                                                       \
    run_device_trial(group, stream, &(const trial){__VA_ARGS__})

/* Collective: opens the device, and gives a stream on which the group has made a call. The first
 * call loads kernels and pins memory, which a real driver does only on an idle device. */
void *start_on_device(test_rank *self);

/* A body for a job: all kinds of call, on both sides of the size that a meeting can carry. */
void run_some_calls(test_rank *self);

/* Runs the job with all ranks on one GPU and, where that can be had, with a GPU for each process.
 */
void run_in_each_regime(test_body body, const test_job *job);
#define RUN_IN_EACH_REGIME(body, ...) run_in_each_regime(body, &(const test_job){__VA_ARGS__})
/* For processes: runs the job with a worker that changes, whatever the memory. With N ranks, the
 * first call after start_on_device has rank N - 2. */
void run_rotating(test_body body, const test_job *job);
#define RUN_ROTATING(body, ...) run_rotating(body, &(const test_job){__VA_ARGS__})
/* In a job: whether the ranks' kernels wait for each other. */
bool ranks_run_together(void);

/* Holds the stream up until the flag is raised. */
void stall_until(void *stream, test_rank *self, int flag);
/* A new group works on that stream, so the context has come to no harm. */
void check_context_works(void *stream);
