/* Jobs for `symcoll trace` to look at, most of them faulty.
 *
 *   symcoll run -n N trace_scenarios NAME     a real run, which ignores errors
 *   trace_scenarios NAME N FOLDER             a dry run of every rank, saved there */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symcoll.h>
#include <unistd.h>

enum { LARGE = 1 << 16, MOST_RANKS = 8 };

static float in[LARGE], out[LARGE];

static void sum(symcoll_group *group, size_t count) {
    symcoll_all_reduce(group, in, out, count, SYMCOLL_F32, SYMCOLL_SUM, NULL);
}

static symcoll_group *named_copy(symcoll_group *world, const char *name) {
    static const int ranks[MOST_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    symcoll_group *group = NULL;
    symcoll_group_for_ranks(world, name, ranks, symcoll_size(world), 0, &group);
    return group;
}

/* With DEADLOCK_FILE, deadlocks time out quickly, but not before every rank is in its own. */
static struct {
    _Atomic int file;
    int rank;
    int size;
} deadlock;

static void hurry(symcoll_group *group) {
    const char *path = getenv("DEADLOCK_FILE");
    if (!path)
        return;
    symcoll_group_set_timeout(group, 50);
    deadlock.rank = symcoll_rank(group);
    deadlock.size = symcoll_size(group);
    if (!deadlock.file)
        deadlock.file = open(path, O_RDWR | O_CREAT, 0600);
}

/* As the interrupt hook, which a wait asks before it looks at the time. */
static int await_everyone(void *unused) {
    (void)unused;
    if (!deadlock.file)
        return 0;
    char marks[MOST_RANKS + 1] = {0};
    bool failed = pwrite(deadlock.file, "x", 1, deadlock.rank) != 1;
    while (!failed && (int)strlen(marks) < deadlock.size) {
        usleep(1000);
        failed = pread(deadlock.file, marks, MOST_RANKS, 0) < 0;
    }
    return failed;
}

static void use_window(symcoll_group *world, int next, int previous) {
    void *memory;
    symcoll_window *window;
    symcoll_alloc(SYMCOLL_HOST, 256, &memory);
    symcoll_rendezvous(world, memory, &window);
    symcoll_window_barrier(window, 1, NULL);
    symcoll_put_with_signal(window, next, 0, in, 64, 2, NULL);
    symcoll_wait_signal(window, previous, 2, NULL);
    symcoll_window_barrier(window, 1, NULL);
    symcoll_window_release(window);
    symcoll_free(memory);
}

static void healthy(symcoll_group *world, int rank, int size) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    size_t counts[MOST_RANKS], sent[MOST_RANKS], expected[MOST_RANKS];
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = (size_t)peer + 1;
        sent[peer] = 10 * (size_t)rank + (size_t)peer;
        expected[peer] = 10 * (size_t)peer + (size_t)rank;
    }
    sum(named_copy(world, "<b>\"x\"</b>\x1b[31m\xff"), 96);
    symcoll_broadcast(world, out, 5, SYMCOLL_F32, 1, NULL);
    symcoll_gather_v(world, in, out, counts, SYMCOLL_F32, 1, NULL);
    symcoll_scatter_v(world, in, out, counts, SYMCOLL_F32, 0, NULL);
    symcoll_all_to_all_v(world, in, out, sent, expected, SYMCOLL_F32, NULL);
    symcoll_all_to_all_dynamic(world, in, out, sent, counts, 1000 + (size_t)rank, SYMCOLL_F32,
                               NULL);
    symcoll_item items[] = {{in, out, 3, SYMCOLL_F32}, {in + 8, out + 8, 5, SYMCOLL_I32}};
    symcoll_all_reduce_coalesced(world, items, 2, SYMCOLL_MAX, NULL);
    if (rank == 0) /* refused on this rank alone */
        symcoll_broadcast(world, out, 5, SYMCOLL_F32, size, NULL);

    symcoll_work *work;
    symcoll_send(world, in, LARGE, SYMCOLL_F32, next, 7, SYMCOLL_OPTS(.work = &work));
    symcoll_recv(world, out, LARGE, SYMCOLL_F32, previous, 7, NULL);
    symcoll_wait(work);
    symcoll_send(world, in, 4, SYMCOLL_F32, next, 8, NULL);
    symcoll_recv(world, out, 4, SYMCOLL_F32, SYMCOLL_ANY_SOURCE, 8, NULL);
    use_window(world, next, previous);
    symcoll_barrier(world, NULL);
}

static void mismatch(symcoll_group *world, int rank, int size) {
    sum(world, 96);
    sum(world, rank == size - 1 ? 48 : 96);
    symcoll_barrier(world, NULL);
}

static void early_exit(symcoll_group *world, int rank, int size) {
    for (int step = 0; step < (rank == size - 1 ? 2 : 3); step++)
        sum(world, 96);
}

static void crossed_groups(symcoll_group *world, int rank, int size) {
    symcoll_group *groups[] = {named_copy(world, "gradients"), named_copy(world, "metrics")};
    int first = rank == size - 1;
    hurry(groups[0]);
    hurry(groups[1]);
    sum(groups[first], first ? 1 : 4096);
    sum(groups[!first], first ? 4096 : 1);
}

/* The same, with asynchronous calls that are waited for one by one. */
static void crossed_waits(symcoll_group *world, int rank, int size) {
    symcoll_group *groups[] = {named_copy(world, "gradients"), named_copy(world, "metrics")};
    hurry(groups[0]);
    hurry(groups[1]);
    for (int turn = 0; turn < 2; turn++) {
        symcoll_work *work;
        if (symcoll_barrier(groups[turn ^ (rank == size - 1)], SYMCOLL_OPTS(.work = &work)) ==
            SYMCOLL_OK)
            symcoll_wait(work);
    }
}

static void ring_of_sends(symcoll_group *world, int rank, int size) {
    hurry(world);
    symcoll_send(world, in, LARGE, SYMCOLL_F32, (rank + 1) % size, 0, NULL);
    symcoll_recv(world, out, LARGE, SYMCOLL_F32, (rank + size - 1) % size, 0, NULL);
}

static void wrong_tag(symcoll_group *world, int rank, int size) {
    if (rank == 0)
        symcoll_send(world, in, 4, SYMCOLL_F32, size - 1, 1, NULL);
    if (rank == size - 1)
        symcoll_recv(world, out, 4, SYMCOLL_F32, 0, 2, NULL);
}

/* Enough to overwrite the start of a small trace, and then one send too many. */
static void long_run(symcoll_group *world, int rank, int size) {
    sum(named_copy(world, "quiet"), 1);
    for (int step = 0; step < 1500; step++) {
        sum(world, 1);
        if (rank == 0)
            symcoll_send(world, in, 1 + (size_t)step % 3, SYMCOLL_F32, size - 1, 5, NULL);
        if (rank == size - 1 && step < 1499)
            symcoll_recv(world, out, 1 + (size_t)step % 3, SYMCOLL_F32, 0, 5, NULL);
        if (rank == 0 && step % 2) /* so that the ranks' laps differ */
            symcoll_broadcast(world, out, 1, SYMCOLL_F32, size, NULL);
    }
    symcoll_barrier(world, NULL);
}

static void straggler(symcoll_group *world, int rank, int size) {
    for (int step = 0; step < 4; step++) {
        usleep(rank == size - 1 ? 20000 : 1000);
        sum(world, LARGE);
    }
}

static void endless(symcoll_group *world, int rank, int size) {
    for (;;) {
        symcoll_send(world, in, 4, SYMCOLL_F32, (rank + 1) % size, 0, NULL);
        usleep(1000 * (unsigned)rank);
        sum(world, 96);
        if (symcoll_recv(world, out, 4, SYMCOLL_F32, (rank + size - 1) % size, 0, NULL))
            return;
    }
}

typedef void (*scenario)(symcoll_group *world, int rank, int size);

static scenario scenario_named(const char *name) {
    static const struct {
        const char *name;
        scenario run;
    } all[] = {{"healthy", healthy},
               {"mismatch", mismatch},
               {"early_exit", early_exit},
               {"crossed_groups", crossed_groups},
               {"crossed_waits", crossed_waits},
               {"ring_of_sends", ring_of_sends},
               {"wrong_tag", wrong_tag},
               {"long_run", long_run},
               {"straggler", straggler},
               {"endless", endless}};
    for (size_t index = 0; index < sizeof all / sizeof *all; index++)
        if (strcmp(all[index].name, name) == 0)
            return all[index].run;
    return NULL;
}

static void must(symcoll_status status) {
    if (status != SYMCOLL_OK) {
        fprintf(stderr, "%s\n", symcoll_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    scenario run = argc == 2 || argc == 4 ? scenario_named(argv[1]) : NULL;
    if (!run)
        return EXIT_FAILURE;
    symcoll_group *world;
    if (argc == 2) {
        must(symcoll_group_create(SYMCOLL_GROUP_OPTS(.interrupted = await_everyone), &world));
        run(world, symcoll_rank(world), symcoll_size(world));
        return symcoll_group_destroy(world);
    }
    for (int rank = 0, size = (int)strtol(argv[2], NULL, 10); rank < size; rank++) {
        must(symcoll_dry_create(SYMCOLL_DRY_OPTS(.rank = rank, .size = size), &world));
        run(world, rank, size);
        must(symcoll_dry_save(world, argv[3]));
        must(symcoll_group_destroy(world));
    }
    return EXIT_SUCCESS;
}
