#include "tune/projection.h"

#include "common.h"
#include "tuning/model.h"

enum { MOST_HOSTS = 1024, CELL_WIDTH = 15 };

static const struct {
    const char *call;
    const char *size;
    size_t bytes;
} columns[] = {
    {"all_reduce", "4 KiB", 4 * SC_KIB},       {"all_reduce", "1 MiB", SC_MIB},
    {"all_reduce", "16 MiB", 16 * SC_MIB},     {"all_gather", "16 MiB", 16 * SC_MIB},
    {"reduce_scatter", "16 MiB", 16 * SC_MIB}, {"all_to_all", "16 MiB", 16 * SC_MIB},
};

/* Gives the basis of the row's predictions. */
static int print_row(const sc_profile *profile, int ranks, const symcoll_predict_opts *opts) {
    int basis = 0;
    printf("%5d %6d", opts->hosts, ranks);
    for (size_t index = 0; index < COUNT_OF(columns); index++) {
        symcoll_prediction cell;
        must(sc_model_predict(profile, columns[index].call, ranks, columns[index].bytes, opts,
                              &cell));
        printf("%*.1f", CELL_WIDTH, cell.seconds * 1e6);
        basis |= cell.basis;
    }
    printf("\n");
    return basis;
}

void print_projection(const sc_profile *profile, int ranks_per_host,
                      const symcoll_predict_opts *network) {
    printf("A model, not a measurement: microseconds for f32, with %d ranks on each host,\n"
           "a latency of %g us between hosts, and %g GB/s for each\n\n%12s",
           ranks_per_host, network->latency * 1e6, network->bandwidth / 1e9, "");
    for (size_t index = 0; index < COUNT_OF(columns); index++)
        printf("%*s", CELL_WIDTH, columns[index].call);
    printf("\nhosts  ranks");
    for (size_t index = 0; index < COUNT_OF(columns); index++)
        printf("%*s", CELL_WIDTH, columns[index].size);
    printf("\n");
    int basis = 0;
    symcoll_predict_opts opts = *network;
    for (opts.hosts = 2; opts.hosts <= MOST_HOSTS; opts.hosts *= 2)
        basis |= print_row(profile, opts.hosts * ranks_per_host, &opts);
    if (basis & SYMCOLL_BEYOND_RANKS)
        printf("\nThe profile has not measured %d ranks on a host.\n", ranks_per_host);
    if (basis & SYMCOLL_BEYOND_SIZES)
        printf("\nSome sizes are beyond those that the profile has measured.\n");
}
