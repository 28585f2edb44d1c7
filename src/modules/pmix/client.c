/* Only put, commit, fence and get are needed, since Slurm offers no more. Only the types of PMIx's
 * headers are used, and none of the macros: what those call differs from release to release.
 *
 * PMIx counts its users, so an MPI library in the same process can come and go as it likes. */
#include "bootstrap/pmix_client.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "base/wait.h"

#include <dlfcn.h>
#include <pmix.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(PMIx_Commit) X(PMIx_Error_string) X(PMIx_Fence_nb) X(PMIx_Finalize) X(PMIx_Get)              \
    X(PMIx_Get_version) X(PMIx_Init) X(PMIx_Lookup) X(PMIx_Publish_nb) X(PMIx_Put)
/* clang-format on */
#define MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
#define SYMBOL(name) {#name, offsetof(struct functions, name)},

static struct functions { FUNCTIONS(MEMBER) } pmix;

/* Held during calls, so that the exit does not take the library from under one. */
static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER;
static pid_t connected_process;
static pmix_proc_t self;

static symcoll_status refuse(const char *reason) {
    return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                    "PMIx is needed: install Debian's libpmix2 or conda-forge's libpmix, or set %s "
                    "(%s)",
                    sc_settings[SC_SETTING_PMIX_LIBRARY].variable, reason);
}

static symcoll_status find_functions(struct functions *found) {
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {FUNCTIONS(SYMBOL)};
    const char *name = sc_setting_library(SC_SETTING_PMIX_LIBRARY);
    /* Global, because the plugins of older releases do not link to it. */
    void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return refuse(dlerror());
    for (size_t index = 0; index < SC_COUNT_OF(symbols); index++) {
        void *function = dlsym(library, symbols[index].name);
        if (!function)
            return refuse(dlerror());
        memcpy((char *)found + symbols[index].offset, (void *)&function, sizeof function);
    }
    return SYMCOLL_OK;
}

symcoll_status sc_pmix_load(char version[SC_PMIX_VERSION_BYTES]) {
    struct functions found;
    SC_TRY(find_functions(&found));
    const char *text = found.PMIx_Get_version();
    const char *number = text + strcspn(text, "0123456789");
    snprintf(version, SC_PMIX_VERSION_BYTES, "PMIx %.*s", (int)strspn(number, "0123456789."),
             number);
    return SYMCOLL_OK;
}

static symcoll_status check(const char *function, pmix_status_t result) {
    if (result == PMIX_SUCCESS)
        return SYMCOLL_OK;
    return sc_error(SYMCOLL_ERR_SYSTEM, "%s failed: %s", function, pmix.PMIx_Error_string(result));
}

/* Without this, the launcher takes the exit for a crash. The lock is kept for good. */
static void finalize(void) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (getpid() == connected_process && pthread_mutex_timedlock(&in_use, &limit) == 0)
        pmix.PMIx_Finalize(NULL, 0);
}

symcoll_status sc_pmix_connect(int rank) {
    if (!connected_process) {
        SC_TRY(find_functions(&pmix));
        if (check("PMIx_Init", pmix.PMIx_Init(&self, NULL, 0)) != SYMCOLL_OK)
            return sc_error(SYMCOLL_ERR_UNSUPPORTED,
                            "the job spans several hosts, but the launcher's PMIx does not answer "
                            "(%s). Its ranks can also meet in a shared directory: set %s",
                            symcoll_last_error(), sc_settings[SC_SETTING_STORE_PATH].variable);
        connected_process = getpid();
        atexit(finalize);
    }
    if (self.rank != (pmix_rank_t)rank)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "rank %d is rank %u to PMIx", rank, self.rank);
    return SYMCOLL_OK;
}

typedef struct fence {
    sem_t ended;
    pmix_status_t result;
} fence;

static void end_fence(pmix_status_t result, void *context) {
    fence *pending = context;
    pending->result = result;
    sem_post(&pending->ended);
}

/* As bytes, since PMIx 4 compresses a string of over 4 KiB, and may hand it back so. */
static symcoll_status put(const char *key, const char *text) {
    pmix_key_t whole_key = {0};
    snprintf(whole_key, sizeof whole_key, "%s", key);
    pmix_value_t value = {PMIX_BYTE_OBJECT, .data.bo = {(char *)text, strlen(text) + 1}};
    SC_TRY(check("PMIx_Put", pmix.PMIx_Put(PMIX_GLOBAL, whole_key, &value)));
    return check("PMIx_Commit", pmix.PMIx_Commit());
}

static bool has_ended_soon(fence *pending) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    int64_t ns = limit.tv_nsec + SC_LOOK_INTERVAL_NS, second = 1000 * SC_MS_IN_NS;
    limit = (struct timespec){limit.tv_sec + ns / second, ns % second};
    return sem_timedwait(&pending->ended, &limit) == 0;
}

/* The wait for the other ranks is outside of PMIx, where the exit need not disturb it. */
symcoll_status sc_pmix_share(const char *key, const char *text,
                             void (*meanwhile)(const char *key)) {
    pmix_info_t collect = {PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_proc_t job = self;
    job.rank = PMIX_RANK_WILDCARD;
    fence pending;
    sem_init(&pending.ended, 0, 0);
    pthread_mutex_lock(&in_use);
    symcoll_status status = put(key, text);
    if (status == SYMCOLL_OK) {
        pmix_status_t result = pmix.PMIx_Fence_nb(&job, 1, &collect, 1, end_fence, &pending);
        if (result != PMIX_SUCCESS) /* then there is no callback, though it may have succeeded */
            end_fence(result == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : result, &pending);
    }
    pthread_mutex_unlock(&in_use);
    if (status == SYMCOLL_OK) {
        while (!has_ended_soon(&pending))
            meanwhile(key);
        status = check("PMIx_Fence", pending.result);
    }
    sem_destroy(&pending.ended);
    return status;
}

static bool holds_text(const pmix_value_t *value) {
    return value && value->type == PMIX_BYTE_OBJECT && value->data.bo.size > 0 &&
           value->data.bo.bytes[value->data.bo.size - 1] == '\0';
}

symcoll_status sc_pmix_fetch(int rank, const char *key, char **text) {
    pmix_proc_t owner = self;
    owner.rank = (pmix_rank_t)rank;
    pmix_key_t whole_key = {0};
    snprintf(whole_key, sizeof whole_key, "%s", key);
    pmix_value_t *value = NULL;
    pthread_mutex_lock(&in_use);
    pmix_status_t result = pmix.PMIx_Get(&owner, whole_key, NULL, 0, &value);
    pthread_mutex_unlock(&in_use);
    if (result == PMIX_SUCCESS && !holds_text(value))
        result = PMIX_ERR_TYPE_MISMATCH;
    if (result == PMIX_SUCCESS)
        *text = value->data.bo.bytes;
    free(value);
    if (check("PMIx_Get", result) == SYMCOLL_OK)
        return SYMCOLL_OK;
    return sc_error(SYMCOLL_ERR_SYSTEM,
                    "%s, for rank %d, which may have called MPI_Init or MPI_Finalize instead",
                    symcoll_last_error(), rank);
}

/* Published names are shared by all the jobs of a launcher. */
static void name_signature(pmix_key_t name, const char *key, int rank) {
    snprintf(name, sizeof(pmix_key_t), "%.64s.%d.%s", key, rank, self.nspace);
}

static void free_signature(pmix_status_t result, void *signature) {
    (void)result;
    free(signature);
}

void sc_pmix_sign_in(const char *key) {
    pmix_info_t *signature = malloc(sizeof *signature);
    if (!signature)
        return;
    *signature = (pmix_info_t){.value = {PMIX_BOOL, .data.flag = true}};
    name_signature(signature->key, key, (int)self.rank);
    pthread_mutex_lock(&in_use);
    if (pmix.PMIx_Publish_nb(signature, 1, free_signature, signature) != PMIX_SUCCESS)
        free(signature);
    pthread_mutex_unlock(&in_use);
}

static pmix_status_t look_up(const char *key, int rank) {
    pmix_pdata_t found = {0};
    name_signature(found.key, key, rank);
    pthread_mutex_lock(&in_use);
    pmix_status_t result = pmix.PMIx_Lookup(&found, 1, NULL, 0);
    pthread_mutex_unlock(&in_use);
    return result;
}

/* An absence means something only if this rank can find itself. */
int sc_pmix_find_absent(const char *key, int size, bool (*still_wanted)(void)) {
    pmix_status_t result = look_up(key, (int)self.rank);
    for (int rank = 0; rank < size && result == PMIX_SUCCESS && still_wanted(); rank++)
        if ((result = look_up(key, rank)) == PMIX_ERR_NOT_FOUND)
            return rank;
    return -1;
}
