/* Copies in vectors, through the caches or past them. Built once for each instruction set. */
#include "kernels/isa.h"
#include "kernels/vector.h"

enum { PREFETCH_BYTES = 512 }; /* measured on Zen 3 */

INLINE void copy_line(char *to, const char *from) {
    UNROLLED for (size_t i = 0; i < LINE_BYTES; i += VEC_BYTES) {
        vec_store(to + i, vec_load(from + i));
    }
}

/* It never prefetches past the end, where the peer may be writing. There is no streaming form: on
 * Zen 3, two streams of such stores that alternate by the line can take five times as long. */
void SC_PER_ISA(sc_twin_copier)(sc_move remote, sc_move local, size_t bytes) {
    for (size_t ahead = 0; ahead < sc_min(PREFETCH_BYTES, bytes); ahead += LINE_BYTES)
        __builtin_prefetch(remote.from + ahead);
    size_t offset = sc_min(-(uintptr_t)remote.to % LINE_BYTES, bytes);
    memcpy(remote.to, remote.from, offset);
    memcpy(local.to, local.from, offset);
    for (; offset + LINE_BYTES <= bytes; offset += LINE_BYTES) {
        if (offset + PREFETCH_BYTES < bytes)
            __builtin_prefetch(remote.from + offset + PREFETCH_BYTES);
        copy_line(remote.to + offset, remote.from + offset);
        copy_line(local.to + offset, local.from + offset);
    }
    memcpy(remote.to + offset, remote.from + offset, bytes - offset);
    memcpy(local.to + offset, local.from + offset, bytes - offset);
}

#ifdef __x86_64__
#include <immintrin.h>

INLINE void stream(void *aligned_out, vec value) {
#if defined(SC_ISA_AVX512)
    _mm512_stream_si512(aligned_out, (__m512i)value);
#elif defined(SC_ISA_AVX2)
    _mm256_stream_si256(aligned_out, (__m256i)value);
#else
    _mm_stream_si128(aligned_out, (__m128i)value);
#endif
}

/* The loop stores whole lines only: streaming part of one would cost memory a read as well. */
INLINE void copy(char *to, const char *from, size_t bytes, bool streaming) {
    size_t offset = -(uintptr_t)to % LINE_BYTES;
    if (bytes < offset + LINE_BYTES) {
        if (bytes > 0)
            memcpy(to, from, bytes);
        return;
    }

    memcpy(to, from, offset);
    for (; offset + LINE_BYTES <= bytes; offset += LINE_BYTES) {
        UNROLLED for (size_t i = 0; i < LINE_BYTES; i += VEC_BYTES) {
            if (streaming)
                stream(to + offset + i, vec_load(from + offset + i));
            else
                vec_store(to + offset + i, vec_load(from + offset + i));
        }
    }
    memcpy(to + offset, from + offset, bytes - offset);
}

void SC_PER_ISA(sc_copier)(void *out, const void *in, size_t bytes, bool streaming) {
    if (streaming)
        copy(out, in, bytes, true);
    else
        copy(out, in, bytes, false);
}

#else

/* Arm has only a hint for streaming stores, and its cores tend to detect long runs unaided. */
void SC_PER_ISA(sc_copier)(void *out, const void *in, size_t bytes, bool streaming) {
    (void)streaming;
    if (bytes > 0)
        memcpy(out, in, bytes);
}

#endif
