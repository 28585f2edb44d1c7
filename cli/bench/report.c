#include "bench/report.h"

#include "text.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct column {
    const char *key; /* in CSV and JSON */
    const char *heading;
    int width; /* in the table, as for printf; 0 leaves the column out of it */
    bool quoted;
} column;

enum {
    COLLECTIVE,
    BYTES,
    COUNT,
    TYPE,
    OP,
    RANKS,
    BUFFERS,
    IN_PLACE,
    TIME,
    ALGBW,
    BUSBW,
    LEAST,
    MOST,
    BASELINE,
    CALLS,
    WRONG,
    COLUMN_COUNT
};

static const column columns[COLUMN_COUNT] = {
    [COLLECTIVE] = {"collective", "# collective", -16, true},
    [BYTES] = {"bytes", "size(B)", 10, false},
    [COUNT] = {"count", "count", 10, false},
    [TYPE] = {"type", "type", 10, true},
    [OP] = {"op", "op", 7, true},
    [RANKS] = {"ranks", NULL, 0, false},
    [BUFFERS] = {"buffers", NULL, 0, true},
    [IN_PLACE] = {"in_place", NULL, 0, false},
    [TIME] = {"time_us", "time(us)", 11, false},
    [ALGBW] = {"algbw_gb_s", "algbw(GB/s)", 12, false},
    [BUSBW] = {"busbw_gb_s", "busbw(GB/s)", 12, false},
    [LEAST] = {"min_us", NULL, 0, false},
    [MOST] = {"max_us", NULL, 0, false},
    [BASELINE] = {"baseline_us", NULL, 0, false},
    [CALLS] = {"calls_per_round", NULL, 0, false},
    [WRONG] = {"wrong", "#wrong", 7, false},
};

/* Cells hold numbers and our own names, which need no escapes. An empty one has no value. */
typedef struct row {
    char cells[COLUMN_COUNT][32];
} row;

PRINTF_LIKE(3) static void set(row *self, int index, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->cells[index], sizeof self->cells[index], format, arguments);
    va_end(arguments);
}

static void print_cell(output_format format, int index, const char *text) {
    const column *kind = &columns[index];
    if (format == FORMAT_CSV) {
        printf("%s%s", index ? "," : "", text);
    } else if (format == FORMAT_JSON) {
        const char *quote = kind->quoted && *text ? "\"" : "";
        printf("%s\"%s\": %s%s%s", index ? ", " : "", kind->key, quote, *text ? text : "null",
               quote);
    } else if (kind->width) {
        printf("%s%*s", index ? " " : "", kind->width, *text ? text : "-");
    }
}

void report_begin(const report *self, int cpus) {
    const bench_plan *plan = self->plan;
    const bench_backend *backend = self->backend;
    if (plan->format == FORMAT_JSON) {
        printf("{\"library\": ");
        write_json_string(stdout, backend->library);
        printf(", \"cpus_per_rank\": %d, \"method\": \"%s\", \"rounds\": %d, \"results\": [", cpus,
               plan->method.untouched ? "untouched" : "rewritten", plan->method.rounds);
        return;
    }
    if (plan->format == FORMAT_TABLE) {
        printf("# %s; ranks: %d; CPUs a rank: %d; %s buffers%s\n", backend->library, backend->ranks,
               cpus, backend->memory->name, plan->in_place ? ", in place where allowed" : "");
        printf("# median of %d rounds; %s\n", plan->method.rounds,
               plan->method.untouched
                   ? "buffers untouched between calls"
                   : "inputs rewritten and outputs checked around each call, less that time");
    }
    for (int i = 0; i < COLUMN_COUNT; i++)
        print_cell(plan->format, i,
                   plan->format == FORMAT_CSV ? columns[i].key : columns[i].heading);
    printf("\n");
    fflush(stdout);
}

static row make_row(const bench_backend *backend, const workload_spec *spec, size_t bytes,
                    const measurement *result) {
    row self = {0};
    set(&self, COLLECTIVE, "%s", collectives[spec->collective].name);
    set(&self, BYTES, "%zu", bytes);
    set(&self, COUNT, "%zu", spec->count);
    if (bytes > 0)
        set(&self, TYPE, "%s", symcoll_type_name(spec->type));
    if (collectives[spec->collective].source == FROM_MERGE)
        set(&self, OP, "%s", symcoll_op_name(spec->op));
    set(&self, RANKS, "%d", backend->ranks);
    set(&self, BUFFERS, "%s", backend->memory->name);
    set(&self, IN_PLACE, "%s", spec->in_place ? "true" : "false");
    /* A difference that is not positive measures nothing, and no figure is made up for it. */
    if (result->median > 0) {
        double bandwidth = (double)bytes / result->median * 1e-9;
        set(&self, TIME, "%.3f", result->median * 1e6);
        set(&self, ALGBW, "%.3f", bandwidth);
        set(&self, BUSBW, "%.3f", bandwidth * bus_factor(spec->collective, backend->ranks));
    }
    set(&self, LEAST, "%.3f", result->least * 1e6);
    set(&self, MOST, "%.3f", result->most * 1e6);
    set(&self, BASELINE, "%.3f", result->baseline * 1e6);
    set(&self, CALLS, "%ld", result->calls_per_round);
    set(&self, WRONG, "%ld", result->wrong_calls);
    return self;
}

void report_row(report *self, const workload_spec *spec, size_t bytes, const measurement *result) {
    output_format format = self->plan->format;
    row line = make_row(self->backend, spec, bytes, result);
    if (format == FORMAT_JSON)
        printf("%s\n  {", self->rows ? "," : "");
    for (int i = 0; i < COLUMN_COUNT; i++)
        print_cell(format, i, line.cells[i]);
    putchar(format == FORMAT_JSON ? '}' : '\n');
    fflush(stdout);
    self->rows++;
    self->unresolved |= !*line.cells[TIME];
}

void report_end(const report *self) {
    if (self->plan->format == FORMAT_JSON)
        printf("\n]}\n");
    fflush(stdout);
    if (self->unresolved)
        say("a row without a time had a call too short to tell from the noise of rewriting and "
            "reading; try more --rounds");
}
