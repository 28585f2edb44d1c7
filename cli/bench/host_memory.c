/* Filling and checking run inside the timed loop, and their time is subtracted afterwards. The
 * less there is to subtract, the less noise remains, so both go at the speed of the memory. */
#include "bench/backend.h"
#include "common.h"

#include <stdlib.h>

/* A clone is picked while the program loads, which is too early for ThreadSanitizer. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(SYMCOLL_SANITIZED)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef uint64_t half_line __attribute__((vector_size(LINE_BYTES / 2), aligned(1), may_alias));
typedef uint32_t word __attribute__((aligned(1), may_alias));

static size_t at_most_a_period(size_t bytes) {
    return bytes < PERIOD_BYTES ? bytes : PERIOD_BYTES;
}

WIDEST_VECTORS static void fill(void *buffer, size_t bytes, const void *period) {
    const unsigned char *from = period;
    for (size_t done = 0; done < bytes; done += PERIOD_BYTES) {
        unsigned char *to = (unsigned char *)buffer + done;
        size_t length = at_most_a_period(bytes - done), i = 0;
#pragma GCC unroll 4
        for (; i + sizeof(half_line) <= length; i += sizeof(half_line))
            *(half_line *)(to + i) = *(const half_line *)(from + i);
        for (; i + sizeof(word) <= length; i += sizeof(word))
            *(word *)(to + i) = *(const word *)(from + i);
        for (; i < length; i++)
            to[i] = from[i];
    }
}

WIDEST_VECTORS static bool matches(const void *buffer, size_t bytes, const void *period) {
    const unsigned char *expected = period;
    half_line wide = {0};
    uint64_t narrow = 0;
    for (size_t done = 0; done < bytes; done += PERIOD_BYTES) {
        const unsigned char *found = (const unsigned char *)buffer + done;
        size_t length = at_most_a_period(bytes - done), i = 0;
#pragma GCC unroll 4
        for (; i + sizeof(half_line) <= length; i += sizeof(half_line))
            wide |= *(const half_line *)(found + i) ^ *(const half_line *)(expected + i);
        for (; i + sizeof(word) <= length; i += sizeof(word))
            narrow |= *(const word *)(found + i) ^ *(const word *)(expected + i);
        for (; i < length; i++)
            narrow |= found[i] ^ expected[i];
    }
    return (narrow | wide[0] | wide[1] | wide[2] | wide[3]) == 0;
}

static void *allocate_ordinary(size_t bytes) {
    void *buffer;
    if (posix_memalign(&buffer, LINE_BYTES, bytes ? bytes : 1) != 0)
        fail("out of memory for a buffer of %zu bytes", bytes);
    return buffer;
}

static void *allocate_symmetric(size_t bytes) {
    void *buffer;
    must(symcoll_alloc(SYMCOLL_HOST, bytes, &buffer));
    return buffer;
}

static void release_symmetric(void *buffer) {
    must(symcoll_free(buffer));
}

const bench_memory ordinary_memory = {"ordinary", allocate_ordinary, free, fill, matches};
const bench_memory symmetric_memory = {"symmetric", allocate_symmetric, release_symmetric, fill,
                                       matches};
