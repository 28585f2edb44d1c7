/* Values in depth: all of them where a type has few, and the hard ones where it has many. */
#include "harness.h"

#include <math.h>

enum { CODES = 1 << 16 };

static uint64_t first[CODES], second[CODES], third[CODES]; /* room for CODES of any real type */
static const void *const sources[] = {first, second, third};

static void check(symcoll_type type, symcoll_op op, int source_count, size_t count) {
    double multipliers[LENGTH(sources)];
    fill_multipliers(type, multipliers, source_count);
    check_reduction(&(sc_reduction){type, op, source_count, sources, multipliers}, count);
}

static void test_every_pair_of_bytes(symcoll_type type, symcoll_op op) {
    if (sc_types[type].size != 1)
        return;
    for (size_t i = 0; i < CODES; i++) {
        set_element(type, first, i, i % 256);
        set_element(type, second, i, i / 256);
    }
    check(type, op, 1, 256);
    check(type, op, 2, CODES);
}

/* Each code alone, and with any other, with its opposite, and with a neighbour. */
static void test_every_16_bit_float(symcoll_type type, symcoll_op op) {
    if (type != SYMCOLL_F16 && type != SYMCOLL_BF16)
        return;
    for (size_t i = 0; i < CODES; i++) {
        set_element(type, first, i, i);
        set_element(type, second, i, random_bits());
    }
    check(type, op, 1, CODES);
    check(type, op, 2, CODES);
    for (size_t i = 0; i < CODES; i++)
        set_element(type, second, i, i ^ 0x8000);
    check(type, op, 2, CODES);
    /* The sum and the average of neighbours are ties. */
    for (size_t i = 0; i < CODES; i++)
        set_element(type, second, i, i + 1);
    check(type, op, 2, CODES);
}

/* Each midpoint between neighbours, moved by about one unit of the f32 accumulator either way. */
static void test_beside_every_tie(symcoll_type type) {
    const size_t count = (size_t)1 << (8 * sc_types[type].size);
    for (size_t i = 0; i < count; i++) {
        set_element(type, first, i, i);
        set_element(type, second, i, i + 1);
    }
    for (int nudge = -1; nudge <= 1; nudge++) {
        const double multipliers[] = {0.5, 0.5, nudge * 0x1p-23};
        const void *const neighbours[] = {first, second, first};
        check_reduction(&(sc_reduction){type, SYMCOLL_PREMUL_SUM, 3, neighbours, multipliers},
                        count);
    }
}

static void test_awkward_multipliers(symcoll_type type, symcoll_op op) {
    if (op != SYMCOLL_PREMUL_SUM)
        return;
    const double full_nan = (union {
                                uint64_t bits;
                                double value;
                            }){UINT64_MAX}
                                .value;
    const double for_floats[] = {0.0, -0.0, INFINITY, NAN, full_nan, 1e300, 1e-300, 0x1p-140, 0.1};
    const double for_integers[] = {0.0, -0.0, -1, 256, 0x1p32, 0x1p53, -0x1p53, 0x1p53 - 1, 0x1p31};
    _Static_assert(sizeof for_floats == sizeof for_integers, "one loop serves both");
    for (size_t i = 0; i < LENGTH(for_floats); i++) {
        const double multiplier = is_float(type) ? for_floats[i] : for_integers[i];
        const sc_reduction reduction = {type, op, 1, sources, &multiplier};
        fill_random(&reduction, first, 500);
        check_reduction(&reduction, 500);
    }
}

/* Every pair of the codes around 0, 1, the largest value and the sign bit. */
static void test_pairs_of_edges(symcoll_type type, symcoll_op op) {
    if (sc_component_type(type) != type)
        return;
    const uint64_t sign = UINT64_C(1) << (8 * sc_types[type].size - 1);
    const uint64_t centres[] = {0, is_float(type) ? float_code(type, 1) : sign / 2,
                                is_float(type) ? float_code(type, INFINITY) : UINT32_MAX};
    uint64_t edges[LENGTH(centres) * 10];
    for (size_t i = 0; i < LENGTH(edges); i++)
        edges[i] = centres[i / 10] + i % 5 - 2 + i / 5 % 2 * sign;

    const size_t count = LENGTH(edges) * LENGTH(edges);
    for (size_t i = 0; i < count; i++) {
        set_element(type, first, i, edges[i % LENGTH(edges)]);
        set_element(type, second, i, edges[i / LENGTH(edges)]);
        set_element(type, third, i, edges[random_bits() % LENGTH(edges)]);
    }
    check(type, op, 2, count);
    check(type, op, 3, count);
}

/* Every divisor, with sums of the largest magnitude that are a multiple of it or one off. */
static void test_integer_averages(symcoll_type type, symcoll_op op) {
    if (op != SYMCOLL_AVG || sc_types[type].type_class != SC_INTEGER)
        return;
    enum { COUNT = 24 };
    const uint64_t sign = UINT64_C(1) << (8 * sc_types[type].size - 1);
    for (size_t i = 0; i < COUNT; i++) {
        const uint64_t common = i % 2 * sign + i / 2 % 4 - 2;
        set_element(type, first, i, common + i / 8 - 1);
        set_element(type, second, i, common);
    }
    const void *many[SYMCOLL_MAX_RANKS];
    for (int n = 1; n <= SYMCOLL_MAX_RANKS; n++) {
        many[n - 1] = n == 1 ? first : second;
        check_reduction(&(sc_reduction){type, op, n, many, NULL}, COUNT);
    }
}

void run_tests(void) {
    for_each_type_and_op(test_every_pair_of_bytes);
    for_each_type_and_op(test_every_16_bit_float);
    for_each_type_and_op(test_awkward_multipliers);
    for_each_type_and_op(test_pairs_of_edges);
    for_each_type_and_op(test_integer_averages);
    test_beside_every_tie(SYMCOLL_F16);
    test_beside_every_tie(SYMCOLL_BF16);
    test_beside_every_tie(SYMCOLL_F8_E4M3FN);
    test_beside_every_tie(SYMCOLL_F8_E5M2);
}
