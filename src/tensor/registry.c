#include "tensor/registry.h"

#include "core/turn.h"

/* A write is *covered* once a later call on its group writes all the same bytes. That call finishes
 * later and fails with it, so new calls need not look at it, and a long run of in-place calls stays
 * cheap. */
enum { WRITES, COVERED_WRITES, READS, SET_END };

/* Submitting under this lock gives all calls one order, in which each waits only for earlier ones.
 * It is taken before any other lock, and never held across a wait. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sc_range_set sets[SET_END];
static uint64_t last_serial;

/* The parent's calls are not the child's, and another thread may have been changing the sets. */
static void start_afresh(void) {
    pthread_mutex_init(&lock, NULL);
    for (int set = 0; set < SET_END; set++)
        sets[set].root = NULL;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    static sc_fork_handler on_fork = {.in_child = start_afresh};
    sc_process_lock();
    sc_on_fork(&on_fork);
    sc_process_unlock();
}

static sc_tensor_access *first_in(int set, sc_range range) {
    return (sc_tensor_access *)sc_ranges_first(&sets[set], range);
}

static sc_tensor_access *next_after(sc_tensor_access *access, sc_range range) {
    return (sc_tensor_access *)sc_ranges_next(&access->node, range);
}

static symcoll_work *work_of(const sc_tensor_access *access) {
    return &access->call->work;
}

static void move(sc_tensor_access *access, sc_range_set *to) {
    if (access->listed_in)
        sc_ranges_remove(access->listed_in, &access->node);
    access->listed_in = to;
    if (to)
        sc_ranges_add(to, &access->node);
}

/* Only the lock's holder writes the count. A 0 lets sc_registry_drop free the storage at once. */
static void count_write(sc_storage *storage, int change) {
    size_t count = atomic_load_explicit(&storage->listed_writes, memory_order_relaxed);
    atomic_store_explicit(&storage->listed_writes, count + (size_t)change, memory_order_release);
}

/* This may free the access's call, but not while that has another listed access. */
static void unlist(sc_tensor_access *access) {
    if (!access->listed_in)
        return;
    move(access, NULL);
    if (!access->writes)
        return;
    count_write(access->storage, -1);
    if (--access->call->listed_writes == 0)
        sc_work_release(work_of(access));
}

static bool has_succeeded(const sc_tensor_access *access) {
    symcoll_work *work = work_of(access);
    return access->call->performed && sc_work_finished(work) && work->status == SYMCOLL_OK;
}

/* Its call was waited for in some other way, and has nothing to report. */
static bool is_stale(const sc_tensor_access *access) {
    return has_succeeded(access) && !sc_work_outstanding(work_of(access));
}

static bool are_other_ranks(sc_rank_id a, sc_rank_id b) {
    return a.job == b.job && a.rank != b.rank;
}

/* ---- Issuing ---- */

/* Tasks on one group need none: they run in order, and fail together. On streams, only the
 * collectives are in order, and not the packing around them. */
static symcoll_status find_prerequisites_in(int set, const symcoll_group *group, sc_tracked *call,
                                            const sc_tensor_access *access) {
    sc_range span = access->tensor->span;
    for (sc_tensor_access *other = first_in(set, span); other; other = next_after(other, span)) {
        symcoll_work *work = work_of(other);
        if ((work->group != group || sc_stream_work_of(work)) &&
            !are_other_ranks(other->call->issuer, call->issuer) && !has_succeeded(other))
            SC_TRY(
                sc_prerequisites_add(&call->prerequisites, work, other->writes && access->reads));
    }
    return SYMCOLL_OK;
}

static symcoll_status find_prerequisites(const symcoll_group *group, sc_tracked *call) {
    for (size_t index = 0; index < call->access_count; index++) {
        const sc_tensor_access *access = &call->accesses[index];
        SC_TRY(find_prerequisites_in(WRITES, group, call, access));
        if (access->writes)
            SC_TRY(find_prerequisites_in(READS, group, call, access));
    }
    return SYMCOLL_OK;
}

/* Keeps the writes on a long-lived tensor from piling up, however their calls are waited for. */
static void supersede_writes(const sc_tensor_access *access) {
    sc_range span = access->node.range;
    sc_tensor_access *other, *next;
    for (other = first_in(WRITES, span); other; other = next) {
        next = next_after(other, span);
        if (is_stale(other))
            unlist(other);
        else if (other->storage == access->storage &&
                 work_of(other)->group == work_of(access)->group &&
                 sc_range_covers(span, other->node.range))
            move(other, &sets[COVERED_WRITES]);
    }
    while ((other = first_in(COVERED_WRITES, span)) && is_stale(other))
        unlist(other);
}

static void list_accesses(sc_tracked *call) {
    for (size_t index = 0; index < call->access_count; index++) {
        sc_tensor_access *access = &call->accesses[index];
        access->node.range = access->tensor->span;
        access->node.serial = ++last_serial;
        access->call = call;
        access->storage = access->tensor->storage;
        access->storage->last_user = call->issuer;
        if (access->writes) {
            supersede_writes(access);
            count_write(access->storage, +1);
            call->results++;
        }
        move(access, &sets[access->writes ? WRITES : READS]);
    }
    call->listed_writes = call->results;
    if (call->results > 0)
        sc_work_retain(&call->work);
}

static sc_rank_id issuer_in(const symcoll_group *group) {
    return (sc_rank_id){group->job, group->global_ranks[group->rank]};
}

symcoll_status sc_registry_submit(symcoll_group *group, sc_tracked *call,
                                  const sc_task_class *task_class, const char *name, size_t bytes) {
    call->issuer = issuer_in(group);
    pthread_mutex_lock(&lock);
    symcoll_status status = find_prerequisites(group, call);
    if (status == SYMCOLL_OK)
        status = sc_task_submit(group, &call->task, task_class, name, bytes);
    if (status == SYMCOLL_OK)
        list_accesses(call);
    pthread_mutex_unlock(&lock);
    if (status != SYMCOLL_OK)
        sc_prerequisites_clear(&call->prerequisites);
    return status;
}

void sc_registry_performed(sc_tracked *call) {
    pthread_mutex_lock(&lock);
    call->performed = true;
    for (size_t index = 0; index < call->access_count; index++) {
        sc_tensor_access *access = &call->accesses[index];
        if (!access->writes || access->dropped || access->joined)
            unlist(access);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- The same on a stream ---- */

symcoll_status sc_registry_hold_stream(symcoll_group *group, sc_tracked *call) {
    call->issuer = issuer_in(group);
    pthread_mutex_lock(&lock);
    symcoll_status status = find_prerequisites(group, call);
    pthread_mutex_unlock(&lock);
    SC_TRY(status);
    return sc_prerequisites_hold(&call->prerequisites, &call->on_stream.ran_on);
}

symcoll_status sc_registry_start(symcoll_group *group, sc_tracked *call) {
    pthread_mutex_lock(&lock);
    symcoll_status status = sc_stream_work_start(group, &call->on_stream);
    if (status == SYMCOLL_OK)
        list_accesses(call);
    pthread_mutex_unlock(&lock);
    return status;
}

void sc_registry_left_stream(sc_tracked *call) {
    symcoll_group *group = call->work.group;
    symcoll_status status =
        call->on_stream.ran_on.capture ? SYMCOLL_OK : sc_prerequisites_check(&call->prerequisites);
    if (status != SYMCOLL_OK)
        sc_failure_report(group, sc_group_current_call(group), status, "a functional call");
    sc_prerequisites_clear(&call->prerequisites);
    sc_registry_performed(call);
}

/* ---- Dropping and waiting ---- */

/* Until the call has been performed, another tensor on the same memory must still find it. */
static void drop_result(sc_tensor_access *access) {
    access->dropped = true;
    if (--access->call->results == 0)
        sc_work_settle(work_of(access));
    if (access->call->performed)
        unlist(access);
}

void sc_registry_drop(sc_storage *storage) {
    if (atomic_load_explicit(&storage->listed_writes, memory_order_acquire) == 0)
        return;
    sc_range span = storage->whole.span;
    pthread_mutex_lock(&lock);
    for (int set = WRITES; set <= COVERED_WRITES; set++)
        for (sc_tensor_access *access = first_in(set, span), *next; access; access = next) {
            next = next_after(access, span);
            if (access->storage == storage)
                drop_result(access);
        }
    pthread_mutex_unlock(&lock);
}

/* A tensor counts as the rank's that last passed it to a call. */
static bool concerns(const sc_tensor_access *access, const sc_storage *storage) {
    return access->storage == storage || !are_other_ranks(access->call->issuer, storage->last_user);
}

/* Any access to the storage's memory, up to a serial, that a wait has to deal with. */
static sc_tensor_access *find_pending(const sc_storage *storage, uint64_t newest) {
    sc_range span = storage->whole.span;
    for (int set = 0; set < SET_END; set++)
        for (sc_tensor_access *access = first_in(set, span), *next; access; access = next) {
            next = next_after(access, span);
            if (is_stale(access))
                unlist(access);
            else if (access->node.serial <= newest && !access->joined && concerns(access, storage))
                return access;
        }
    return NULL;
}

bool sc_registry_has_pending(const sc_storage *storage) {
    pthread_mutex_lock(&lock);
    bool found = find_pending(storage, UINT64_MAX);
    pthread_mutex_unlock(&lock);
    return found;
}

sc_tensor_access *sc_registry_retain_pending(const sc_storage *storage, uint64_t *newest) {
    pthread_mutex_lock(&lock);
    if (*newest == 0)
        *newest = last_serial;
    sc_tensor_access *access = find_pending(storage, *newest);
    if (access)
        sc_work_retain(work_of(access));
    pthread_mutex_unlock(&lock);
    return access;
}

void sc_registry_waited(sc_tensor_access *write) {
    sc_work_settle(work_of(write));
    pthread_mutex_lock(&lock);
    unlist(write);
    pthread_mutex_unlock(&lock);
}

static symcoll_status join_accesses(const sc_storage *storage, sc_prerequisites *joined) {
    sc_range span = storage->whole.span;
    for (int set = 0; set < SET_END; set++)
        for (sc_tensor_access *access = first_in(set, span), *next; access; access = next) {
            next = next_after(access, span);
            if (!sc_stream_work_of(work_of(access)) || !concerns(access, storage))
                continue;
            SC_TRY(sc_prerequisites_add(joined, work_of(access), access->writes));
            access->joined = true;
            if (access->call->performed)
                unlist(access);
        }
    return SYMCOLL_OK;
}

symcoll_status sc_registry_join(const sc_storage *storage, sc_prerequisites *joined) {
    pthread_mutex_lock(&lock);
    symcoll_status status = join_accesses(storage, joined);
    pthread_mutex_unlock(&lock);
    return status;
}
