/* Lists the instruction sets and calls into them. Built for the baseline processor. */
#include "kernels/copy.h"
#include "kernels/float_mode.h"
#include "kernels/isa.h"

#ifdef __x86_64__
#include <cpuid.h>

extern sc_reducer_table sc_reducers_avx512, sc_reducers_avx2;
sc_copier sc_copier_avx512, sc_copier_avx2;
sc_twin_copier sc_twin_copier_avx512, sc_twin_copier_avx2;
sc_converter sc_converter_avx512, sc_converter_avx2;

/* The builtin also checks that the system saves the wide registers. Clang's lacks F16C. */
static bool has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

static bool has_avx512(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#else
extern sc_reducer_table sc_reducers_neon;
sc_copier sc_copier_neon;
sc_twin_copier sc_twin_copier_neon;
sc_converter sc_converter_neon;
#endif

extern sc_reducer_table sc_reducers_portable;
sc_copier sc_copier_portable;
sc_twin_copier sc_twin_copier_portable;
sc_converter sc_converter_portable;

static bool always(void) {
    return true;
}

static const sc_kernels instruction_sets[] = {
#ifdef __x86_64__
    {"avx512", has_avx512, &sc_reducers_avx512, sc_copier_avx512, sc_twin_copier_avx512,
     sc_converter_avx512},
    {"avx2", has_avx2, &sc_reducers_avx2, sc_copier_avx2, sc_twin_copier_avx2, sc_converter_avx2},
#else
    {"neon", always, &sc_reducers_neon, sc_copier_neon, sc_twin_copier_neon, sc_converter_neon},
#endif
    {"portable", always, &sc_reducers_portable, sc_copier_portable, sc_twin_copier_portable,
     sc_converter_portable},
};

const sc_kernels *sc_kernels_at(int index) {
    const int count = sizeof instruction_sets / sizeof instruction_sets[0];
    return index >= 0 && index < count ? &instruction_sets[index] : NULL;
}

const char *sc_kernels_name(const sc_kernels *kernels) {
    return kernels->name;
}

bool sc_kernels_run_here(const sc_kernels *kernels) {
    return kernels->runs_here();
}

void sc_reduce(const sc_kernels *kernels, const sc_reduction *reduction, void *out, size_t count) {
    sc_reducer *reduce = (*kernels->reducers)[reduction->type][reduction->op];
    const size_t bytes = count * sc_types[reduction->type].size;

    /* Writing the mode stalls the pipeline, and few callers need it. The indirect call keeps the
     * compiler from moving arithmetic across the writes. */
    const uint64_t callers_mode = sc_float_mode();
    if (sc_float_mode_is_default(callers_mode)) {
        reduce(reduction, out, bytes);
        return;
    }
    sc_set_float_mode(SC_FLOAT_MODE_DEFAULT);
    reduce(reduction, out, bytes);
    sc_set_float_mode(callers_mode);
}

sc_reducer *sc_reducer_if_ready(const sc_kernels *kernels, const sc_reduction *reduction) {
    return sc_float_mode_is_default(sc_float_mode())
               ? (*kernels->reducers)[reduction->type][reduction->op]
               : NULL;
}

static void convert(const sc_kernels *kernels, symcoll_type type, int divisor, const void *in,
                    void *out, size_t count) {
    const uint64_t callers_mode = sc_float_mode();
    if (!sc_float_mode_is_default(callers_mode))
        sc_set_float_mode(SC_FLOAT_MODE_DEFAULT);
    kernels->convert(type, divisor, in, out, count);
    if (!sc_float_mode_is_default(callers_mode))
        sc_set_float_mode(callers_mode);
}

void sc_widen_floats(const sc_kernels *kernels, symcoll_type type, const void *in, void *out,
                     size_t count) {
    convert(kernels, type, 0, in, out, count);
}

void sc_narrow_floats(const sc_kernels *kernels, symcoll_type type, const void *in, int divisor,
                      void *out, size_t count) {
    convert(kernels, type, divisor, in, out, count);
}

void sc_copy_streaming(const sc_kernels *kernels, void *out, const void *in, size_t bytes) {
    kernels->copy(out, in, bytes, true);
}

void sc_copy_in_vectors(const sc_kernels *kernels, void *out, const void *in, size_t bytes) {
    kernels->copy(out, in, bytes, false);
}

void sc_copy_both(const sc_kernels *kernels, sc_move remote, sc_move local, size_t bytes) {
    kernels->copy_both(remote, local, bytes);
}
