#include "harness.h"

#include "kernels/isa.h"
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_INSTRUCTION_SETS = 8, MAX_SOURCES_SHOWN = 20 };

const sc_kernels *runnable[MAX_INSTRUCTION_SETS + 1];

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nFAILED\n");
    fflush(stdout);
    _Exit(EXIT_FAILURE);
}

/* SplitMix64. */
uint64_t random_bits(void) {
    static uint64_t state;
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Of either sign, with a magnitude from 1/2 to 2: sums and products of many stay in range. */
static double random_near_one(void) {
    const double magnitude = exp2(ldexp((double)(random_bits() >> 11), -52) - 1);
    return random_bits() % 2 ? magnitude : -magnitude;
}

/* The same as a code of the type. Codes count values, so no arithmetic on floats is needed. */
static uint64_t random_code_near_one(symcoll_type type) {
    static uint64_t half[SC_TYPE_END], two[SC_TYPE_END];
    if (!half[type]) {
        half[type] = float_code(type, 0.5);
        two[type] = float_code(type, 2);
    }
    const uint64_t sign = (random_bits() % 2) << (8 * sc_types[type].size - 1);
    return sign | (half[type] + random_bits() % (two[type] - half[type] + 1));
}

/* Near 0, all ones and the sign bit: integers' limits, and floats' zeros, subnormals and NaNs. */
static uint64_t random_edge(symcoll_type type) {
    const uint64_t sign = (random_bits() % 2) << (8 * sc_types[type].size - 1);
    if (is_float(type) && random_bits() % 2)
        return sign + float_code(type, INFINITY) + random_bits() % 3 - 1;
    return sign + random_bits() % 5 - 2;
}

static uint64_t random_element(symcoll_type type, symcoll_op op, int source_count) {
    /* One NaN, or one zero in a product, hides all other sources: keep them to a few results. */
    const bool awkward = random_bits() % (2 * (uint64_t)source_count) == 0;
    if (type == SYMCOLL_BOOL) {
        const bool usual = op != SYMCOLL_SUM && op != SYMCOLL_MAX && op != SYMCOLL_BOR;
        return usual != awkward ? 1 + random_bits() % UINT8_MAX : 0;
    }
    if (awkward)
        return random_bits() % 2 ? random_edge(type) : random_bits();
    if (is_float(type))
        return random_code_near_one(type);
    if (op == SYMCOLL_BAND || op == SYMCOLL_BOR) {
        const uint64_t one_bit = UINT64_C(1) << random_bits() % 64;
        return op == SYMCOLL_BOR ? one_bit : ~one_bit;
    }
    return random_bits() | (op == SYMCOLL_PRODUCT);
}

static size_t component_count(symcoll_type type, size_t count) {
    return sc_component_type(type) == type ? count : 2 * count;
}

void fill_random(const sc_reduction *reduction, void *array, size_t count) {
    const symcoll_type type = sc_component_type(reduction->type);
    for (size_t i = 0; i < component_count(reduction->type, count); i++)
        set_element(type, array, i, random_element(type, reduction->op, reduction->source_count));
}

void fill_multipliers(symcoll_type type, double *multipliers, int count) {
    for (int i = 0; i < count; i++) {
        const double value = random_near_one();
        multipliers[i] = is_float(type) ? value : trunc(ldexp(value, (int)(random_bits() % 53)));
    }
}

guarded map_guarded(size_t least_bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t bytes = (least_bytes + page - 1) / page * page;
    unsigned char *base =
        mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED || mprotect(base + page, bytes, PROT_READ | PROT_WRITE) != 0)
        fail("cannot map %zu bytes", bytes);
    return (guarded){base + page, base + page + bytes};
}

void expect_result(const sc_kernels *kernels, const sc_reduction *reduction, const void *actual,
                   const void *expected, size_t count) {
    const symcoll_type type = sc_component_type(reduction->type);
    for (size_t i = 0; i < component_count(reduction->type, count); i++) {
        const uint64_t got = get_element(type, actual, i), want = get_element(type, expected, i);
        if (same_result(type, got, want))
            continue;
        for (int source = 0; source < reduction->source_count && source < MAX_SOURCES_SHOWN;
             source++)
            printf("source %d: %#" PRIx64 "%s\n", source,
                   get_element(type, reduction->sources[source], i),
                   reduction->sources[source] == actual ? " (overwritten)" : "");
        fail("%s: %s of %d sources of %zu x %s: got %#" PRIx64 " at %zu, expected %#" PRIx64,
             sc_kernels_name(kernels), symcoll_op_name(reduction->op), reduction->source_count,
             count, sc_types[reduction->type].name, got, i, want);
    }
}

void check_reduction(const sc_reduction *reduction, size_t count) {
    const size_t bytes = count * sc_types[reduction->type].size;
    void *expected = malloc(bytes), *actual = malloc(bytes);
    if (!expected || !actual)
        fail("out of memory");
    reduce_by_reference(reduction, expected, count);
    for (const sc_kernels **kernels = runnable; *kernels; kernels++) {
        memset(actual, 0x5a, bytes);
        sc_reduce(*kernels, reduction, actual, count);
        expect_result(*kernels, reduction, actual, expected, count);
    }
    free(actual);
    free(expected);
}

void for_each_type_and_op(void (*test)(symcoll_type type, symcoll_op op)) {
    for (symcoll_type type = SYMCOLL_I8; sc_type_valid(type); type++)
        for (symcoll_op op = SYMCOLL_SUM; sc_op_valid(op); op++)
            if (sc_op_applies(op, type))
                test(type, op);
}

#ifdef WITH_EMULATED_AVX512
extern sc_reducer_table sc_reducers_emulated;
sc_copier sc_copier_emulated;
sc_twin_copier sc_twin_copier_emulated;

static const sc_kernels emulated_avx512 = {.name = "avx512 source, emulated with AVX2",
                                           .reducers = &sc_reducers_emulated,
                                           .copy = sc_copier_emulated,
                                           .copy_both = sc_twin_copier_emulated};
#endif

int main(void) {
    int count = 0;
    for (int i = 0; sc_kernels_at(i); i++) {
        const sc_kernels *kernels = sc_kernels_at(i);
        if (!sc_kernels_run_here(kernels)) {
            printf("%s: NOT RUN, this processor lacks it\n", sc_kernels_name(kernels));
            continue;
        }
#ifdef WITH_EMULATED_AVX512
        if (count == 0 && strcmp(sc_kernels_name(kernels), "avx2") == 0)
            runnable[count++] = &emulated_avx512;
#endif
        runnable[count++] = kernels;
    }
    if (count == 0 || strcmp(sc_kernels_name(runnable[count - 1]), "portable") != 0)
        fail("the portable kernels must come last, and run everywhere");

    run_tests();
    for (int i = 0; i < count; i++)
        printf("%s: passed\n", sc_kernels_name(runnable[i]));
    return EXIT_SUCCESS;
}
