#include "device.h"
#include "simulator.h"
#include "support/check.h"
#include "support/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* As in a real queue, adding to a full one blocks. */
enum { QUEUE_DEPTH = 256 };

typedef struct step {
    void (*run)(void *argument);
    STAILQ_ENTRY(step) link;
    _Alignas(16) char argument[];
} step;

typedef struct queue {
    int device;
    uint64_t id;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, step) steps; /* the first may be running */
    int length;
    bool ending;
    struct recording *capture;
} queue;

static void *run_steps(void *argument) {
    queue *stream = argument;
    pthread_mutex_lock(&stream->lock);
    while (stream->length > 0 || !stream->ending) {
        step *next = STAILQ_FIRST(&stream->steps);
        if (!next) {
            pthread_cond_wait(&stream->changed, &stream->lock);
            continue;
        }
        pthread_mutex_unlock(&stream->lock);
        next->run(next->argument);
        pthread_mutex_lock(&stream->lock);
        STAILQ_REMOVE_HEAD(&stream->steps, link);
        stream->length--;
        free(next);
        pthread_cond_broadcast(&stream->changed);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

void *simulate_stream_on(int device) {
    static _Atomic uint64_t last_id;
    queue *stream = malloc(sizeof *stream);
    CHECK(stream);
    *stream = (queue){device, ++last_id, .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&stream->steps);
    CHECK_EQ(pthread_create(&stream->thread, NULL, run_steps, stream), 0);
    return stream;
}

static queue *default_stream;

static void create_default_stream(void) {
    default_stream = stream_create();
}

static queue *queue_of(void *handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (handle)
        return handle;
    pthread_once(&once, create_default_stream);
    return default_stream;
}

struct recording **simulated_capture_of(void *handle) {
    return &queue_of(handle)->capture;
}

void simulated_step(void *handle, void (*run)(void *), const void *argument, size_t bytes) {
    queue *stream = queue_of(handle);
    if (stream->capture) {
        simulated_graph_add(stream->capture, run, argument, bytes);
        return;
    }
    step *added = malloc(sizeof *added + bytes);
    CHECK(added);
    added->run = run;
    memcpy(added->argument, argument, bytes);
    pthread_mutex_lock(&stream->lock);
    while (stream->length == QUEUE_DEPTH)
        pthread_cond_wait(&stream->changed, &stream->lock);
    STAILQ_INSERT_TAIL(&stream->steps, added, link);
    stream->length++;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
}

/* ---- Steps --------------------------------------------------------------------------------- */

static bool is_satisfied(const sc_flag_op *op) {
    _Atomic uint32_t *halves = op->address;
    uint32_t low = halves[0];
    if (op->action == SC_FLAG_AWAIT_EQUAL)
        return low == (uint32_t)op->value;
    if (op->action == SC_FLAG_AWAIT_COUNT)
        return (int32_t)(low - (uint32_t)op->value) >= 0;
    return ((uint64_t)halves[1] << 32 | low) & op->value;
}

static void run_flag_op(void *argument) {
    const sc_flag_op *op = argument;
    simulated_access(op->address, op->action == SC_FLAG_AWAIT_BITS ? 8 : 4);
    if (op->action == SC_FLAG_STORE)
        atomic_store((_Atomic uint32_t *)op->address, (uint32_t)op->value);
    else
        while (!is_satisfied(op))
            sleep_us(20);
}

typedef struct copy {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static void run_copy(void *argument) {
    const copy *wanted = argument;
    simulated_access(wanted->to, wanted->bytes);
    simulated_access(wanted->from, wanted->bytes);
    memcpy(wanted->to, wanted->from, wanted->bytes);
}

typedef struct callback {
    void (*function)(void *);
    void *argument;
} callback;

static void run_callback(void *argument) {
    const callback *wanted = argument;
    wanted->function(wanted->argument);
}

static void run_kernel(void *job) {
    simulated_kernel(job);
}

/* ---- The module's verbs -------------------------------------------------------------------- */

static _Atomic int64_t successes_left = INT64_MAX;

void simulate_fault_after(int count) {
    successes_left = count;
}

static callback pause_copy;

void simulate_slow_copies(void (*pause)(void *), void *argument) {
    pause_copy = (callback){pause, argument};
}

symcoll_status simulated_find_stream(void *handle, int device, sc_cuda_stream *stream) {
    const queue *found = queue_of(handle);
    *stream = (sc_cuda_stream){handle, handle ? found->device : device, found->id,
                               simulated_graph_id(found->capture), !handle};
    return SYMCOLL_OK;
}

symcoll_status simulated_create_stream(int device, void **handle) {
    *handle = simulate_stream_on(device);
    return SYMCOLL_OK;
}

void simulated_destroy_stream(int device, void *handle) {
    (void)device;
    stream_destroy(handle);
}

symcoll_status simulated_flags(const sc_cuda_stream *stream, const sc_flag_op *ops, int count) {
    if (successes_left-- <= 0)
        return simulated_error(SYMCOLL_ERR_CUDA, "simulated fault");
    for (int index = 0; index < count; index++)
        simulated_step(stream->handle, run_flag_op, &ops[index], sizeof *ops);
    return SYMCOLL_OK;
}

symcoll_status simulated_copy(const sc_cuda_stream *stream, void *to, const void *from,
                              size_t bytes) {
    if (pause_copy.function)
        stream_call(stream->handle, pause_copy.function, pause_copy.argument);
    stream_copy(stream->handle, to, from, bytes);
    return SYMCOLL_OK;
}

symcoll_status simulated_launch(const sc_cuda_stream *stream, const sc_job *job) {
    if (successes_left-- <= 0)
        return simulated_error(SYMCOLL_ERR_CUDA, "simulated fault");
    simulated_step(stream->handle, run_kernel, job, sizeof *job);
    return SYMCOLL_OK;
}

/* ---- device.h ------------------------------------------------------------------------------ */

void *stream_create(void) {
    return simulate_stream_on(0);
}

void stream_destroy(void *stream) {
    queue *victim = stream;
    pthread_mutex_lock(&victim->lock);
    victim->ending = true;
    pthread_cond_broadcast(&victim->changed);
    pthread_mutex_unlock(&victim->lock);
    pthread_join(victim->thread, NULL);
    free(victim);
}

void stream_copy(void *stream, void *to, const void *from, size_t bytes) {
    simulated_step(stream, run_copy, &(copy){to, from, bytes}, sizeof(copy));
}

void stream_call(void *stream, void (*function)(void *), void *argument) {
    simulated_step(stream, run_callback, &(callback){function, argument}, sizeof(callback));
}

void stream_finish(void *stream) {
    queue *awaited = queue_of(stream);
    pthread_mutex_lock(&awaited->lock);
    while (awaited->length > 0)
        pthread_cond_wait(&awaited->changed, &awaited->lock);
    pthread_mutex_unlock(&awaited->lock);
}
