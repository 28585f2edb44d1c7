/* Most partials have the type of the input, and are ordinary reductions. Floats narrower than 32
 * bits widen to f32, and the integers of an average to i64, or to two digits of that type. These go
 * tile by tile, so that the wide values stay in the first-level cache. */
#include "engines/network/partials.h"

#include "base/numbers.h"
#include "base/types.h"

#include <stdalign.h>
#include <string.h>

#define TILE_BYTES (8 * SC_KIB)
#define DIGIT_BASE (INT64_C(1) << 32)

sc_partials sc_partials_for(const sc_kernels *kernels, symcoll_type type, symcoll_op op, int ranks,
                            bool one_rank_each) {
    type = sc_component_type(type);
    sc_partials partials = {kernels, type, op, ranks, one_rank_each && op != SYMCOLL_PREMUL_SUM,
                            type,    1};
    size_t size = sc_types[type].size;
    if (partials.are_inputs || op == SYMCOLL_MIN || op == SYMCOLL_MAX)
        return partials;
    if (sc_types[type].type_class == SC_FLOAT && size < sizeof(float)) {
        partials.wide = SYMCOLL_F32;
        partials.growth = sizeof(float) / size;
    } else if (sc_types[type].type_class == SC_INTEGER && op == SYMCOLL_AVG) {
        partials.wide = SYMCOLL_I64;
        partials.growth = size == sizeof(int64_t) ? 2 : sizeof(int64_t) / size;
    }
    return partials;
}

static void reduce(const sc_partials *partials, symcoll_op op, const void *const *sources,
                   const double *multipliers, int count, void *out, size_t wide_bytes) {
    sc_reduction reduction = {partials->wide, op, count, sources, multipliers};
    sc_reduce(partials->kernels, &reduction, out, wide_bytes / sc_types[partials->wide].size);
}

/* What joins two partials. */
static symcoll_op joining_op(const sc_partials *partials) {
    return partials->op == SYMCOLL_AVG || partials->op == SYMCOLL_PREMUL_SUM ? SYMCOLL_SUM
                                                                             : partials->op;
}

/* ---- Integer averages. Both processors are little-endian. ---------------------------------- */

static bool is_signed(symcoll_type type) {
    return type == SYMCOLL_I8 || type == SYMCOLL_I16 || type == SYMCOLL_I32 || type == SYMCOLL_I64;
}

static void widen_integers(symcoll_type type, const char *in, int64_t *out, size_t bytes) {
    size_t size = sc_types[type].size, spare_bits = 64 - 8 * size;
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t bits = 0;
        memcpy(&bits, in + at, size);
        if (size == sizeof bits) {
            *out++ = (int64_t)(bits & UINT32_MAX);
            *out++ = is_signed(type) ? (int64_t)bits >> 32 : (int64_t)(bits >> 32);
        } else {
            *out++ = is_signed(type) ? (int64_t)(bits << spare_bits) >> spare_bits : (int64_t)bits;
        }
    }
}

static void divide_integers(const sc_partials *partials, const int64_t *sums, char *out,
                            size_t bytes) {
    size_t size = sc_types[partials->type].size;
    for (size_t at = 0; at < bytes; at += size) {
        __int128 sum = *sums++;
        if (size == sizeof(int64_t))
            sum += (__int128)*sums++ * DIGIT_BASE;
        uint64_t bits = (uint64_t)(sum / partials->ranks);
        memcpy(out + at, &bits, size);
    }
}

/* ---- The two levels ------------------------------------------------------------------------ */

static void widen(const sc_partials *partials, const char *in, const double *multiplier, void *out,
                  size_t bytes) {
    if (partials->wide == SYMCOLL_I64) {
        widen_integers(partials->type, in, out, bytes);
        return;
    }
    sc_widen_floats(partials->kernels, partials->type, in, out,
                    bytes / sc_types[partials->type].size);
    if (partials->op == SYMCOLL_PREMUL_SUM)
        reduce(partials, partials->op, (const void *[]){out}, multiplier, 1, out,
               sc_partial_bytes(partials, bytes));
}

void sc_partial_make(const sc_partials *partials, const void **sources, const double *multipliers,
                     int count, void *partial, size_t bytes) {
    if (partials->are_inputs) {
        memcpy(partial, sources[0], bytes);
        return;
    }
    if (partials->growth == 1) {
        symcoll_op op = partials->op == SYMCOLL_AVG ? SYMCOLL_SUM : partials->op;
        reduce(partials, op, sources, multipliers, count, partial, bytes);
        return;
    }
    alignas(SC_LINE) char next[TILE_BYTES];
    for (size_t at = 0, step = TILE_BYTES / partials->growth; at < bytes; at += step) {
        size_t tile = sc_clip(bytes, at, step);
        char *total = (char *)partial + sc_partial_bytes(partials, at);
        widen(partials, (const char *)sources[0] + at, multipliers, total, tile);
        for (int source = 1; source < count; source++) {
            widen(partials, (const char *)sources[source] + at, multipliers + source, next, tile);
            reduce(partials, joining_op(partials), (const void *[]){total, next}, NULL, 2, total,
                   sc_partial_bytes(partials, tile));
        }
    }
}

void sc_partials_fold(const sc_partials *partials, const void **sources, int count, void *result,
                      size_t bytes) {
    if (partials->are_inputs || (partials->growth == 1 && partials->op != SYMCOLL_AVG)) {
        reduce(partials, partials->are_inputs ? partials->op : joining_op(partials), sources, NULL,
               count, result, bytes);
        return;
    }
    alignas(SC_LINE) char total[TILE_BYTES];
    for (size_t at = 0, step = TILE_BYTES / partials->growth; at < bytes; at += step) {
        size_t tile = sc_clip(bytes, at, step), wide_bytes = sc_partial_bytes(partials, tile);
        reduce(partials, joining_op(partials), sources, NULL, count, total, wide_bytes);
        if (partials->wide == SYMCOLL_I64)
            divide_integers(partials, (const int64_t *)total, (char *)result + at, tile);
        else
            sc_narrow_floats(partials->kernels, partials->type, total,
                             partials->op == SYMCOLL_AVG ? partials->ranks : 1, (char *)result + at,
                             tile / sc_types[partials->type].size);
        for (int source = 0; source < count; source++)
            sources[source] = (const char *)sources[source] + wide_bytes;
    }
}
