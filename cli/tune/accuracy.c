#include "tune/accuracy.h"

#include "bench/measure.h"
#include "common.h"
#include "tune/fit.h"
#include "tuning/model.h"

#include <math.h>
#include <stdlib.h>

static double error_at(const survey *measured, const survey_point *point,
                       const sc_profile *profile) {
    symcoll_prediction predicted;
    must(sc_model_predict(profile, sc_kinds[point->kind].name, point->ranks, point->bytes,
                          SYMCOLL_PREDICT_OPTS(.symmetric = point->symmetric), &predicted));
    return fabs(predicted.seconds / typical_seconds(measured, point, profile) - 1);
}

/* SC_KIND_END stands for all. */
static void print_row(const survey *measured, const sc_profile *profile, sc_kind kind) {
    double *errors = allocate_array((size_t)measured->count, sizeof *errors);
    int count = 0;
    for (int index = 0; index < measured->count; index++) {
        const survey_point *point = &measured->points[index];
        if (point->held_out && (kind == SC_KIND_END || point->kind == kind))
            errors[count++] = error_at(measured, point, profile);
    }
    if (count > 0) {
        double median = sort_for_median(errors, count);
        printf("%-16s %6d %7.1f%% %15.1f%%\n", kind == SC_KIND_END ? "all" : sc_kinds[kind].name,
               count, 100 * median, 100 * errors[(9 * count - 1) / 10]);
    }
    free(errors);
}

void print_accuracy(const survey *measured, const sc_profile *profile) {
    printf("Error of the predicted time, on sizes that are not in the profile\n\n");
    printf("%-16s %6s %8s %16s\n", "call", "points", "median", "90th percentile");
    for (sc_kind kind = 0; kind <= SC_KIND_END; kind++)
        print_row(measured, profile, kind);
}
