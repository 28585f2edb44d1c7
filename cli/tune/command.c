/* `symcoll tune`. The command starts itself on every rank, and rank 0 writes the profile. */
#include "base/settings.h"
#include "commands.h"
#include "launch/launch.h"
#include "launch/placement.h"
#include "options.h"
#include "tune/accuracy.h"
#include "tune/fit.h"
#include "tune/projection.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The ranks are started under this name, which tells them to measure. */
#define RANK_NAME "symcoll-tune"

enum { RANKS, OUTPUT, LARGEST, PASSES, CHECK, PROJECT, LATENCY, BANDWIDTH };

static const option_spec options[] = {
    [RANKS] = {'n', "ranks", "N", "ranks on the host (default: one for each core)"},
    [OUTPUT] = {'o', "output", "FILE", "where to write the profile (default symcoll.profile)"},
    [LARGEST] = {0, "largest", "BYTES", "the largest size to measure (default 16M)"},
    [PASSES] = {0, "passes", "N", "how often to measure each point (default 5)"},
    [CHECK] = {0, "check", "FILE", "only measure how well this profile predicts"},
    [PROJECT] = {0, "project", "FILE", "only print this profile's model for 2 to 1,024 hosts"},
    [LATENCY] = {0, "latency", "US", "for --project: microseconds from host to host"},
    [BANDWIDTH] = {0, "bandwidth", "GB/S", "for --project: gigabytes a second for each host"},
};

static const command_spec spec = {
    .name = "symcoll tune",
    .synopsis = "[OPTIONS]",
    .description =
        "Measures every algorithm on 2, 4, 8, ... and N ranks of this host, which should be idle,\n"
        "and writes a profile. With SYMCOLL_PROFILE=FILE, its rules override the selection table\n"
        "and its times feed the cost model.",
    .options = options,
    .option_count = COUNT_OF(options),
};

typedef struct request {
    int ranks;
    const char *output;
    const char *checked;
    const char *projected;
    survey_plan plan;
    symcoll_predict_opts network;
} request;

static void apply_option(const option_parser *parser, int option, request *asked) {
    if (option == RANKS)
        asked->ranks = (int)option_integer(parser, 1, SYMCOLL_MAX_RANKS);
    else if (option == OUTPUT)
        asked->output = parser->value;
    else if (option == LARGEST)
        asked->plan.largest_bytes = option_bytes(parser, parser->value);
    else if (option == PASSES)
        asked->plan.passes = (int)option_integer(parser, 1, MOST_PASSES);
    else if (option == CHECK)
        asked->checked = parser->value;
    else if (option == PROJECT)
        asked->projected = parser->value;
    else if (option == LATENCY)
        asked->network.latency = option_number(parser, 0.001, 1e9) * 1e-6;
    else
        asked->network.bandwidth = option_number(parser, 1e-6, 1e6) * 1e9;
}

static int count_cores(void) {
    cpu_topology topology = read_topology();
    int cores = topology.core_count;
    free_topology(&topology);
    return cores;
}

static request parse_request(char **words) {
    request asked = {.plan = {.largest_bytes = 16 * SC_MIB, .passes = 5}};
    option_parser parser = {.command = &spec, .words = words};
    for (int option; (option = next_option(&parser)) != OPTIONS_END;)
        apply_option(&parser, option, &asked);
    expect_no_operands(&parser);
    if (!asked.ranks)
        asked.ranks = (int)sc_max(2, sc_min((size_t)count_cores(), SYMCOLL_MAX_RANKS));
    if (!!asked.output + !!asked.checked + !!asked.projected > 1)
        usage_error(&parser, "give only one of --output, --check and --project");
    int of_network = (asked.network.latency > 0) + (asked.network.bandwidth > 0);
    if (of_network != (asked.projected ? 2 : 0))
        usage_error(&parser, "--project, --latency and --bandwidth go together");
    if (!asked.projected && asked.ranks < 2)
        usage_error(&parser, "measuring takes at least 2 ranks");
    size_t least = (size_t)asked.ranks * SMALLEST_SURVEYED_BYTES;
    if (!asked.projected && asked.plan.largest_bytes < least)
        usage_error(&parser, "for %d ranks, --largest must be at least %zu", asked.ranks, least);
    if (!asked.output)
        asked.output = "symcoll.profile";
    asked.plan.only_check = asked.checked != NULL;
    return asked;
}

static sc_profile load(const char *path) {
    sc_profile profile;
    must(sc_profile_load(path, &profile));
    return profile;
}

/* Before the minutes that measuring takes. */
static void check_writable(const char *path) {
    struct stat facts;
    if (!*path || (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)))
        fail("cannot write the profile to '%s', which is not a regular file", path);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    if (access(dirname(folder), W_OK | X_OK) != 0)
        fail_with_errno(path);
}

/* A job that starts meanwhile reads the old profile or the new, but never a part of one. */
static void save(const char *path, const sc_profile *profile, const request *asked) {
    char draft[PATH_MAX + 32], remark[128];
    snprintf(draft, sizeof draft, "%s.%ld", path, (long)getpid());
    snprintf(remark, sizeof remark, "From symcoll %s: up to %d ranks, %d passes.",
             symcoll_version(), asked->ranks, asked->plan.passes);
    FILE *file = fopen(draft, "wxe");
    if (!file)
        fail_with_errno(path);
    sc_profile_print(file, profile, remark);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed || rename(draft, path) != 0) {
        unlink(draft);
        fail_with_errno(path);
    }
    printf("\nWrote %s, with %zu rules and %zu times. Set SYMCOLL_PROFILE to its path to use it.\n",
           path, profile->rule_count, profile->time_count);
}

static int measure_as_rank(const request *asked) {
    symcoll_backend world;
    open_symcoll_backend(&world, &ordinary_memory);
    survey measured = take_survey(&world, &asked->plan);
    if (world.backend.rank == 0) {
        sc_profile profile = asked->checked ? load(asked->checked) : fit_profile(&measured);
        print_accuracy(&measured, &profile);
        if (!asked->checked)
            save(asked->output, &profile, asked);
        sc_profile_free(&profile);
    }
    free(measured.points);
    close_symcoll_backend(&world);
    return EXIT_SUCCESS;
}

static int start_ranks(const request *asked, char **words) {
    if (asked->ranks > count_cores())
        say("%d ranks will share %d cores, and the times will show it", asked->ranks,
            count_cores());
    unsetenv(sc_settings[SC_SETTING_ALGORITHM].variable);
    setenv(sc_settings[SC_SETTING_PROFILE].variable, asked->checked ? asked->checked : "", 1);

    size_t count = 0;
    while (words[count])
        count++;
    char **arguments = allocate_array(count + 5, sizeof *arguments), ranks[16];
    snprintf(ranks, sizeof ranks, "%d", asked->ranks); /* a pinned rank sees fewer cores */
    memcpy(arguments, (char *[]){RANK_NAME, "tune", "-n", ranks}, 4 * sizeof *arguments);
    memcpy(arguments + 4, words, count * sizeof *words);
    int status = launch_self(asked->ranks, arguments);
    free(arguments);
    return status;
}

int tune_command(char **words) {
    request asked = parse_request(words);
    if (strcmp(program_invocation_name, RANK_NAME) == 0)
        return measure_as_rank(&asked);
    if (!asked.checked && !asked.projected) {
        check_writable(asked.output);
        return start_ranks(&asked, words);
    }
    sc_profile profile = load(asked.checked ? asked.checked : asked.projected);
    if (asked.projected)
        print_projection(&profile, asked.ranks, &asked.network);
    sc_profile_free(&profile);
    return asked.checked ? start_ranks(&asked, words) : EXIT_SUCCESS;
}
