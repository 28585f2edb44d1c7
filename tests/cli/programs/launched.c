/* launched STEP...: one rank of a launcher's job, which takes the steps in turn. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symcoll.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BRIEF_MS = 100 };

/* The first group, which lives until the exit. */
static symcoll_group *world;

#define REQUIRE(condition) require(condition, #condition)

static void require(bool holds, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "rank %d: not so: %s\n%s\n", symcoll_rank(world), condition,
            symcoll_last_error());
    exit(EXIT_FAILURE);
}

static bool is_last(void) {
    return symcoll_rank(world) == symcoll_size(world) - 1;
}

static void add_up(symcoll_group *group, int factor) {
    int size = symcoll_size(group), sum = factor * (symcoll_rank(group) + 1);
    REQUIRE(!symcoll_all_reduce(group, &sum, &sum, 1, SYMCOLL_I32, SYMCOLL_SUM, NULL));
    REQUIRE(sum == factor * size * (size + 1) / 2);
}

static void *use_group(void *name) {
    symcoll_group *group;
    REQUIRE(!symcoll_group_create(SYMCOLL_GROUP_OPTS(.name = name), &group));
    add_up(group, name ? *(char *)name : 1);
    REQUIRE(!symcoll_group_destroy(group));
    return NULL;
}

static void fail_to_create(const symcoll_group_opts *opts, symcoll_status status,
                           const char *words) {
    symcoll_group *group;
    REQUIRE(symcoll_group_create(opts, &group) == status);
    REQUIRE(strstr(symcoll_last_error(), words));
}

static void start(void) {
    REQUIRE(!symcoll_group_create(NULL, &world));
    add_up(world, 1);
    printf("rank %d is on host %d\n", symcoll_rank(world),
           symcoll_host_of(world, symcoll_rank(world)));
    fflush(stdout);
}

static void in_turn(void) {
    for (int turn = 0; turn < 5; turn++)
        use_group(NULL);
}

/* The last rank begins them in the other order. */
static void at_once(void) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, use_group, is_last() ? "a" : "b"));
    usleep(20000);
    use_group(is_last() ? "b" : "a");
    REQUIRE(!pthread_join(thread, NULL));
}

static void disagree(void) {
    if (is_last())
        setenv("SYMCOLL_DISTANCE", "far", 1);
    fail_to_create(NULL, SYMCOLL_ERR_MISMATCH, "SYMCOLL_DISTANCE=far");
    unsetenv("SYMCOLL_DISTANCE");
    use_group(NULL);
}

/* What a time-out can say depends on how far the other ranks have got, so this asks until then. */
static void time_out_naming(const char *name, int rank, const char *reason) {
    char words[64];
    snprintf(words, sizeof words, "waiting for rank %d%s", rank, reason);
    do
        fail_to_create(SYMCOLL_GROUP_OPTS(.name = name, .timeout_ms = BRIEF_MS),
                       SYMCOLL_ERR_TIMEOUT, "timed out after 100 ms");
    while (!strstr(symcoll_last_error(), words));
}

static void misname(void) {
    time_out_naming(is_last() ? "x" : "y", is_last() ? 0 : symcoll_size(world) - 1,
                    ", which must use the same name");
    add_up(world, 1);
}

static void give_up(void) {
    if (!is_last())
        time_out_naming(NULL, symcoll_size(world) - 1, " (never arrived)");
    add_up(world, 1);
}

/* The last rank comes when the others are back, or nearly. */
static void try_again(void) {
    give_up();
    if (is_last())
        usleep(BRIEF_MS * 1000);
    use_group(NULL);
}

/* The child's exit handlers must leave the parent's connection alone. */
static void have_child(void) {
    pid_t child = fork();
    if (child == 0) {
        fail_to_create(NULL, SYMCOLL_ERR_UNSUPPORTED, "before fork");
        exit(EXIT_SUCCESS);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* Open MPI is loaded here, so that the tests need none of its headers. */
static void *from_mpi(const char *name) {
    void *library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    void *symbol = library ? dlsym(library, name) : NULL;
    REQUIRE(symbol);
    return symbol;
}

static void mpi_init(void) {
    REQUIRE(((int (*)(int *, char ***))from_mpi("MPI_Init"))(NULL, NULL) == 0);
}

static void mpi_finalize(void) {
    REQUIRE(((int (*)(void *))from_mpi("MPI_Barrier"))(from_mpi("ompi_mpi_comm_world")) == 0);
    REQUIRE(((int (*)(void))from_mpi("MPI_Finalize"))() == 0);
}

#define STEP(name)                                                                                 \
    { #name, name }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*take)(void);
    } steps[] = {STEP(start),    STEP(in_turn),     STEP(at_once),   STEP(disagree),
                 STEP(misname),  STEP(give_up),     STEP(try_again), STEP(have_child),
                 STEP(mpi_init), STEP(mpi_finalize)};
    for (int word = 1; word < argc; word++) {
        size_t index = 0;
        while (strcmp(steps[index].name, argv[word]) != 0)
            REQUIRE(++index < sizeof steps / sizeof *steps);
        steps[index].take();
    }
    return EXIT_SUCCESS;
}
