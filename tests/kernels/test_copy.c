/* The copies, at every alignment and against the edges of mapped memory. */
#include "harness.h"

#include "kernels/copy.h"

#include <string.h>

enum { LINE = 64, PAIRED = 16 * LINE, LARGE = (1 << 20) + 37, CANARY = 0xa5 };

static guarded source, target;

static void check_copy(const sc_kernels *kernels, unsigned char *out, const unsigned char *in,
                       size_t bytes) {
    unsigned char canaries[LINE];
    const size_t before = out - target.begin < LINE ? (size_t)(out - target.begin) : LINE;
    const size_t after = out + bytes == target.end ? 0 : LINE;
    memset(canaries, CANARY, LINE);

    for (int way = 0; way < 3; way++) {
        memset(out - before, CANARY, before + bytes + after);
        (way == 0   ? sc_copy_streaming
         : way == 1 ? sc_copy_in_vectors
                    : sc_copy)(kernels, out, in, bytes);
        if (memcmp(out, in, bytes) != 0 || memcmp(out - before, canaries, before) != 0 ||
            memcmp(out + bytes, canaries, after) != 0)
            fail("%s: wrong copy %d of %zu bytes from offset %td to offset %td",
                 sc_kernels_name(kernels), way, bytes, in - source.begin, out - target.begin);
    }
}

static void check_length(const sc_kernels *kernels, size_t bytes) {
    for (size_t shift = 0; shift < LINE; shift++) {
        check_copy(kernels, target.begin + shift, source.begin, bytes);
        check_copy(kernels, target.begin + shift, source.end - bytes, bytes);
        check_copy(kernels, target.end - bytes, source.begin + shift, bytes);
    }
}

/* The second target lies `apart` behind the first, with canaries between and around them. */
static void check_both(const sc_kernels *kernels, size_t shift, size_t apart, size_t bytes) {
    static unsigned char expected[4 * PAIRED];
    const unsigned char *remote = source.end - bytes, *local = source.begin + shift / 2;
    memset(expected, CANARY, sizeof expected);
    memcpy(expected + shift, remote, bytes);
    memcpy(expected + shift + apart, local, bytes);
    char *out = memset(target.begin, CANARY, sizeof expected);
    sc_copy_both(kernels, (sc_move){out + shift, (const char *)remote},
                 (sc_move){out + shift + apart, (const char *)local}, bytes);
    if (memcmp(out, expected, sizeof expected) != 0)
        fail("%s: wrong pair of copies of %zu bytes to offsets %zu and %zu",
             sc_kernels_name(kernels), bytes, shift, shift + apart);
}

void run_tests(void) {
    source = map_guarded(LARGE + 2 * LINE);
    target = map_guarded(LARGE + 2 * LINE);
    for (unsigned char *byte = source.begin; byte < source.end; byte++)
        *byte = (unsigned char)random_bits();

    for (const sc_kernels **kernels = runnable; *kernels; kernels++) {
        sc_copy_streaming(*kernels, NULL, NULL, 0);
        for (size_t bytes = 0; bytes <= (size_t)4 * LINE; bytes++)
            check_length(*kernels, bytes);
        for (size_t bytes = 1; bytes < PAIRED; bytes += 31)
            for (size_t shift = 0; shift < LINE; shift += 3)
                check_both(*kernels, shift, PAIRED + bytes % 2 * shift, bytes);
        check_copy(*kernels, target.begin + 5, source.end - LARGE, LARGE);
        check_copy(*kernels, target.end - LARGE, source.begin, LARGE);
    }
}
