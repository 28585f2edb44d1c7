/* The loops that touch the callers' data, built once for each instruction set. */
#pragma once

#include "base/numbers.h"

#include <stdbool.h>
#include <symcoll.h>

/* out[i] = sources[0][i] op sources[1][i] op ..., in that order and in one pass. `out` may equal
 * a source exactly, and overlaps none otherwise. Pointers need only their element's alignment
 * (for complex types, that of one component). `multipliers` has an entry for each source, and is
 * read only by SYMCOLL_PREMUL_SUM. */
typedef struct sc_reduction {
    symcoll_type type;
    symcoll_op op;
    int source_count; /* 1 to SYMCOLL_MAX_RANKS_ACROSS_HOSTS */
    const void *const *sources;
    const double *multipliers;
} sc_reduction;

typedef struct sc_kernels sc_kernels;

/* The instruction sets in this build, best first: "avx512", "avx2", "neon", "portable".
 * Gives NULL past the last. */
const sc_kernels *sc_kernels_at(int index);
const char *sc_kernels_name(const sc_kernels *kernels);
bool sc_kernels_run_here(const sc_kernels *kernels);

/* The pair of type and operator must have a meaning (sc_op_applies). The result does not depend
 * on the caller's rounding or flush modes, which are left as they were. */
void sc_reduce(const sc_kernels *kernels, const sc_reduction *reduction, void *out, size_t count);

/* The loop behind that, for a caller with time to spare beforehand; or NULL if this thread's modes
 * would have to be changed. `bytes` covers whole elements. */
typedef void sc_reducer(const sc_reduction *reduction, void *out, size_t bytes);
sc_reducer *sc_reducer_if_ready(const sc_kernels *kernels, const sc_reduction *reduction);

/* A reduction's first and last steps alone, for one that spans hosts: from a float type of 8 or 16
 * bits to f32; and, after a division, from the accumulator back to any real float type. */
void sc_widen_floats(const sc_kernels *kernels, symcoll_type type, const void *in, void *out,
                     size_t count);
void sc_narrow_floats(const sc_kernels *kernels, symcoll_type type, const void *in, int divisor,
                      void *out, size_t count);

/* Wins lines back from their readers all at once, where stores would do it nearly one by one. */
static inline void sc_prefetch_lines_to_write(char *start, size_t bytes) {
    for (char *line = start; line < start + bytes; line += SC_LINE) {
#ifdef __x86_64__ /* where the builtin would need a compiler option */
        __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
        __builtin_prefetch(line, 1);
#endif
    }
}

/* A copy whose stores bypass the caches where the processor can do that. Not even a release store
 * orders them: call sc_streaming_fence before another thread is told of them. */
void sc_copy_streaming(const sc_kernels *kernels, void *out, const void *in, size_t bytes);

static inline void sc_streaming_fence(void) {
#ifdef __x86_64__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

typedef struct sc_move {
    char *to;
    const char *from;
} sc_move;

/* Two copies of `bytes`, which is not 0. The local one is done while the other waits for its lines
 * from another core's cache. */
void sc_copy_both(const sc_kernels *kernels, sc_move remote, sc_move local, size_t bytes);
