/* The caller's floating-point mode changes no result, and is left as it was. */
#include "harness.h"

#include "kernels/float_mode.h"
#include <inttypes.h>

static const uint64_t hostile_modes[] = {
#ifdef __x86_64__
    0x3f80, /* round down */
    0x5f80, /* round up */
    0x7f80, /* round toward zero */
    0x9f80, /* flush results */
    0x1fc0, /* flush inputs */
    0x0000, /* trap on every exception */
    0xe040, /* all at once */
#else
    1 << 22,   /* round up */
    2 << 22,   /* round down */
    3 << 22,   /* round toward zero */
    1 << 19,   /* flush f16 */
    1 << 24,   /* flush the others */
    1 << 26,   /* an f16 format without infinities */
    0x7c89f00, /* all at once, with traps where the processor has them */
#endif
};

enum { SOURCES = 3, COUNT = 333, MAX_ELEMENT_WORDS = 2 };

static uint64_t control_bits(void) {
    return sc_float_mode() & ~(uint64_t)SC_FLOAT_MODE_STATUS_FLAGS;
}

static void check_in_mode(const sc_kernels *kernels, const sc_reduction *reduction,
                          const void *expected, uint64_t mode) {
    uint64_t actual[COUNT * MAX_ELEMENT_WORDS] = {0};
    sc_set_float_mode(mode);
    const uint64_t before = control_bits();
    sc_reduce(kernels, reduction, actual, COUNT);
    const uint64_t after = control_bits();
    sc_set_float_mode(SC_FLOAT_MODE_DEFAULT);

    if (after != before)
        fail("the mode %#" PRIx64 " became %#" PRIx64, before, after);
    expect_result(kernels, reduction, actual, expected, COUNT);
}

static void test_modes(symcoll_type type, symcoll_op op) {
    static uint64_t inputs[SOURCES][COUNT * MAX_ELEMENT_WORDS], expected[COUNT * MAX_ELEMENT_WORDS];
    const void *const sources[SOURCES] = {inputs[0], inputs[1], inputs[2]};
    double multipliers[SOURCES];
    const sc_reduction reduction = {type, op, SOURCES, sources, multipliers};

    fill_multipliers(type, multipliers, SOURCES);
    for (int source = 0; source < SOURCES; source++) {
        fill_random(&reduction, inputs[source], COUNT);
        /* Flushing shows only where every input is subnormal. */
        for (size_t i = 0; i < COUNT; i += 10)
            set_element(sc_component_type(type), inputs[source], i, 1 + random_bits() % 3);
    }
    reduce_by_reference(&reduction, expected, COUNT);
    for (const sc_kernels **kernels = runnable; *kernels; kernels++)
        for (size_t i = 0; i < LENGTH(hostile_modes); i++)
            check_in_mode(*kernels, &reduction, expected, hostile_modes[i]);
}

void run_tests(void) {
    for_each_type_and_op(test_modes);
}
