/* Loads and stores of less than a vector, which touch no byte outside their range.
 *
 * The range is moved in pieces, and a piece that would pass its end slides back until it fits.
 * Some elements then fill more than one lane, which is harmless: lanes are independent, so the
 * copies get equal results, and the store puts each piece back where it came from. No element is
 * ever split, as sizes are powers of two and no piece is smaller than an element. */
#pragma once

#include "kernels/vector.h"

enum { WORD_BYTES = 8, VEC_WORDS = VEC_BYTES / WORD_BYTES };

/* Where word `index` of the vector lies in a range of one word or more. */
INLINE size_t word_offset(size_t index, size_t bytes) {
    const size_t last = bytes - WORD_BYTES;
    return index * WORD_BYTES < last ? index * WORD_BYTES : last;
}

/* The first and the last `piece` bytes of a range, side by side in a word. */
INLINE uint64_t load_ends(const char *in, size_t bytes, size_t piece) {
    uint32_t first = 0, last = 0;
    memcpy(&first, in, piece);
    memcpy(&last, in + bytes - piece, piece);
    return (uint64_t)last << 32 | first;
}

INLINE void store_ends(char *out, size_t bytes, size_t piece, uint64_t word) {
    const uint32_t first = (uint32_t)word, last = (uint32_t)(word >> 32);
    memcpy(out, &first, piece);
    memcpy(out + bytes - piece, &last, piece);
}

OUT_OF_LINE vec load_short(const char *in, size_t bytes) {
    vec_u64 words = {0};
    if (bytes >= WORD_BYTES) {
        UNROLLED for (size_t i = 0; i < VEC_WORDS; i++) {
            uint64_t word;
            memcpy(&word, in + word_offset(i, bytes), WORD_BYTES);
            words[i] = word;
        }
    } else if (bytes >= 4) {
        words[0] = load_ends(in, bytes, 4);
    } else if (bytes >= 2) {
        words[0] = load_ends(in, bytes, 2);
    } else {
        words[0] = load_ends(in, bytes, 1);
    }
    return (vec)words;
}

OUT_OF_LINE void store_short(char *out, size_t bytes, vec value) {
    const vec_u64 words = (vec_u64)value;
    if (bytes >= WORD_BYTES) {
        UNROLLED for (size_t i = 0; i < VEC_WORDS; i++) {
            const uint64_t word = words[i];
            memcpy(out + word_offset(i, bytes), &word, WORD_BYTES);
        }
    } else if (bytes >= 4) {
        store_ends(out, bytes, 4, words[0]);
    } else if (bytes >= 2) {
        store_ends(out, bytes, 2, words[0]);
    } else {
        store_ends(out, bytes, 1, words[0]);
    }
}

/* A scalar or two is the commonest short range, and spares the calls. */
INLINE bool is_two_words(size_t bytes) {
    return bytes >= WORD_BYTES && bytes <= 2 * WORD_BYTES;
}

/* Both move one vector, or all of `bytes` (at least 1) if that is less. */
INLINE vec load_at_most(const char *in, size_t bytes) {
    if (bytes >= VEC_BYTES)
        return vec_load(in);
    if (!is_two_words(bytes))
        return load_short(in, bytes);
    uint64_t first, last;
    memcpy(&first, in, WORD_BYTES);
    memcpy(&last, in + bytes - WORD_BYTES, WORD_BYTES);
    return (vec)(vec_u64){first, last};
}

INLINE void store_at_most(char *out, size_t bytes, vec value) {
    if (bytes >= VEC_BYTES) {
        vec_store(out, value);
    } else if (!is_two_words(bytes)) {
        store_short(out, bytes, value);
    } else {
        const uint64_t first = ((vec_u64)value)[0], last = ((vec_u64)value)[1];
        memcpy(out, &first, WORD_BYTES);
        memcpy(out + bytes - WORD_BYTES, &last, WORD_BYTES);
    }
}
