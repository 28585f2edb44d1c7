/* On one host, a time is read off the profile's curves: linearly between sizes, and between numbers
 * of ranks. Past their ends it follows the counts in docs/architecture.md. Between hosts nothing is
 * measured: a step costs the given latency, and each host's bytes pass at the given bandwidth. */
#include "tuning/model.h"

#include <string.h>

typedef struct question {
    const sc_profile *profile;
    sc_kind kind; /* one that a profile has times for */
    bool symmetric;
    int basis;
} question;

/* The times of one kind, buffers and ranks, by size. */
typedef struct curve {
    const sc_time *first;
    const sc_time *last;
} curve;

static double between(double x, double x0, double y0, double x1, double y1) {
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0);
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

static double ns_on_curve(question *asked, curve times, double bytes) {
    if (asked->kind == SC_BARRIER || bytes <= (double)times.first->bytes)
        return (double)times.first->ns;
    if (bytes > (double)times.last->bytes) {
        asked->basis |= SYMCOLL_BEYOND_SIZES;
        return (double)times.last->ns * bytes / (double)times.last->bytes;
    }
    const sc_time *above = times.first + 1;
    while ((double)above->bytes < bytes)
        above++;
    return between(bytes, (double)above[-1].bytes, (double)above[-1].ns, (double)above->bytes,
                   (double)above->ns);
}

/* The curves with the most ranks up to `ranks`, and with the fewest above. Either may be empty. */
static void find_curves(const question *asked, int ranks, curve *below, curve *above) {
    *below = *above = (curve){NULL};
    const sc_profile *profile = asked->profile;
    for (const sc_time *time = profile->times; time < profile->times + profile->time_count;
         time++) {
        if (time->kind != asked->kind || time->symmetric != asked->symmetric)
            continue;
        curve *side = time->ranks <= ranks ? below : above;
        if (!side->first || (side == below && time->ranks != side->first->ranks))
            side->first = time;
        if (time->ranks == side->first->ranks)
            side->last = time;
    }
}

/* What the busiest rank reads, for each byte of the larger buffer. */
static double traffic(sc_kind kind, int ranks) {
    return kind == SC_ALL_REDUCE || kind == SC_REDUCE ? 2.0 * (ranks - 1) / ranks : 1;
}

/* A meeting costs a cache line from each peer. The data is taken to move as fast as it did, as if
 * the memory's bandwidth grew with the ranks. */
static double ns_from_other_ranks(question *asked, curve times, int ranks, double bytes) {
    int measured = times.first->ranks;
    double meeting = (double)times.first->ns, data = ns_on_curve(asked, times, bytes) - meeting;
    asked->basis |= SYMCOLL_BEYOND_RANKS;
    return meeting * (ranks - 1) / (measured - 1) +
           larger(data, 0) * traffic(asked->kind, ranks) / traffic(asked->kind, measured);
}

static symcoll_status seconds_on_one_host(question *asked, int ranks, double bytes,
                                          double *seconds) {
    *seconds = 0;
    if (ranks == 1)
        return SYMCOLL_OK;
    curve below, above;
    find_curves(asked, ranks, &below, &above);
    double ns;
    if (!below.first && !above.first)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "the profile has no times for %s on %s buffers",
                        sc_kinds[asked->kind].name, asked->symmetric ? "symmetric" : "ordinary");
    if (below.first && below.first->ranks == ranks)
        ns = ns_on_curve(asked, below, bytes);
    else if (below.first && above.first)
        ns = between(ranks, below.first->ranks, ns_on_curve(asked, below, bytes),
                     above.first->ranks, ns_on_curve(asked, above, bytes));
    else
        ns = ns_from_other_ranks(asked, below.first ? below : above, ranks, bytes);
    *seconds = ns * 1e-9;
    return SYMCOLL_OK;
}

/* What a call asks of the network. */
typedef struct crossing {
    int steps;      /* latencies, one after another */
    double bytes;   /* through the busiest host's link, one way */
    bool pipelined; /* with the work inside the hosts */
} crossing;

typedef struct layout {
    int hosts;
    int local_ranks;
    double widening; /* of a host's partial result, which keeps the accumulator's width */
} layout;

/* These follow the network engine: see docs/architecture.md. */
static const double chunk_bytes = 256 << 10, most_shared_bytes = 256 << 10,
                    most_other_bytes = 32 << 10;

static int doublings(int hosts) {
    return hosts > 1 ? 32 - __builtin_clz((unsigned)hosts - 1) : 0;
}

/* What a host receives if the data rides in the agreement, where each host gets every block. */
static double riding_bytes(sc_kind kind, const layout *spread, double bytes) {
    const sc_kind_info *info = &sc_kinds[kind];
    double others = spread->hosts - 1;
    if (info->reduces)
        return others * bytes * spread->widening;
    if (kind == SC_ALL_TO_ALL)
        return others * bytes * spread->local_ranks;
    return info->gathers ? bytes * others / spread->hosts : bytes;
}

/* After the agreement, for data that is too large to ride in it. */
static crossing exchange(sc_kind kind, const layout *spread, double bytes) {
    int hosts = spread->hosts, depth = doublings(hosts);
    double remote = bytes * (hosts - 1) / hosts;
    switch (kind) {
    case SC_ALL_REDUCE:
    case SC_REDUCE:
        return (crossing){2, remote * (spread->widening + 1), true};
    case SC_REDUCE_SCATTER:
        return (crossing){1, remote * spread->widening, true};
    case SC_ALL_TO_ALL:
        return (crossing){1, remote * spread->local_ranks, true};
    case SC_BROADCAST: /* down a tree or a chain, which takes a chunk's time a hop to fill */
        if (hosts > 2 && bytes < hosts * chunk_bytes)
            return (crossing){depth, 2 * (bytes + (depth - 1) * chunk_bytes), true};
        return (crossing){hosts - 1, bytes + (hosts - 2) * chunk_bytes, true};
    default:
        return (crossing){1, remote, true};
    }
}

static crossing cross(sc_kind kind, const layout *spread, double bytes) {
    if (kind == SC_SEND)
        return (crossing){1, bytes, false};
    bool shared = kind == SC_ALL_REDUCE || kind == SC_ALL_GATHER || kind == SC_BROADCAST;
    crossing way = {0, riding_bytes(kind, spread, bytes), false};
    if (way.bytes > (shared ? most_shared_bytes : most_other_bytes))
        way = exchange(kind, spread, bytes);
    way.steps += doublings(spread->hosts);
    return way;
}

static layout lay_out(int ranks, const symcoll_predict_opts *opts) {
    int hosts = opts->hosts ? opts->hosts : 1;
    const sc_type_info *type = &sc_types[sc_component_type(opts->type ? opts->type : SYMCOLL_F32)];
    bool narrow = type->type_class == SC_FLOAT && type->size < sizeof(float);
    return (layout){hosts, (ranks - 1) / hosts + 1,
                    narrow && ranks > hosts ? (double)sizeof(float) / type->size : 1};
}

/* The kind whose times stand for the call. */
static symcoll_status find_kind(const char *call, sc_kind *kind) {
    static const sc_kind stand_ins[SC_KIND_END] = {
        [SC_ALL_TO_ALL_DYNAMIC] = SC_ALL_TO_ALL,
        [SC_SEND] = SC_SEND,
        [SC_RECV] = SC_SEND,
        [SC_ALL_REDUCE_COALESCED] = SC_ALL_REDUCE,
        [SC_ALL_GATHER_COALESCED] = SC_ALL_GATHER,
        [SC_REDUCE_SCATTER_COALESCED] = SC_REDUCE_SCATTER,
        /* The rest move no data, and get SC_BARRIER. */
    };
    for (int found = 0; found < SC_KIND_END; found++) {
        const sc_kind_info *info = &sc_kinds[found];
        if (strcmp(call, info->name) == 0 ||
            (info->uneven_name && strcmp(call, info->uneven_name) == 0)) {
            *kind = found < SC_ENGINE_KIND_END ? (sc_kind)found : stand_ins[found];
            return SYMCOLL_OK;
        }
    }
    return sc_error(SYMCOLL_ERR_ARGUMENT, "`call` is \"%.64s\", which is no call", call);
}

static symcoll_status check_layout(int ranks, const symcoll_predict_opts *opts) {
    if (ranks < 1)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "`ranks` is %d", ranks);
    if (opts->hosts < 0 || opts->hosts > ranks)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "`hosts` is %d, but `ranks` is %d", opts->hosts,
                        ranks);
    if (opts->type && !sc_type_valid(opts->type))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "`type` is %d, which is no type", opts->type);
    if (opts->hosts > 1 && !(opts->latency > 0 && opts->latency < 1e6 && opts->bandwidth >= 1))
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%d hosts need the network's `latency` in seconds and `bandwidth` in bytes "
                        "a second, which are %g and %g",
                        opts->hosts, opts->latency, opts->bandwidth);
    return SYMCOLL_OK;
}

symcoll_status sc_model_predict(const sc_profile *profile, const char *call, int ranks,
                                size_t bytes, const symcoll_predict_opts *opts,
                                symcoll_prediction *prediction) {
    question asked = {profile, .symmetric = opts->symmetric != 0};
    SC_TRY(find_kind(call, &asked.kind));
    SC_TRY(check_layout(ranks, opts));
    layout spread = lay_out(ranks, opts);
    double size = asked.kind == SC_BARRIER ? 0 : (double)bytes, seconds;
    if (asked.kind == SC_SEND) /* two ranks take part, whatever the group */
        spread.local_ranks = spread.hosts > 1 ? 1 : 2;
    SC_TRY(seconds_on_one_host(&asked, spread.local_ranks, size, &seconds));
    if (spread.hosts > 1) {
        crossing way = cross(asked.kind, &spread, size);
        double on_the_wire = way.bytes / opts->bandwidth;
        seconds = way.steps * opts->latency +
                  (way.pipelined ? larger(seconds, on_the_wire) : seconds + on_the_wire);
        asked.basis |= SYMCOLL_BEYOND_HOSTS;
    }
    *prediction = (symcoll_prediction){seconds, asked.basis};
    return SYMCOLL_OK;
}
