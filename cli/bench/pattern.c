#include "bench/pattern.h"

#include "base/types.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are cut from 64-bit words");

typedef struct reduction {
    symcoll_type type; /* of one component, if complex */
    symcoll_op op;
    int ranks;
} reduction;

/* The finaliser of SplitMix64. */
static uint64_t scramble(int rank, size_t index) {
    uint64_t x = ((uint64_t)rank << 32 | index) + 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static void store(tile *data, size_t index, size_t size, uint64_t bits) {
    memcpy(data->bytes + index * size, &bits, size);
    memcpy(data->bytes + PERIOD_BYTES + index * size, &bits, size);
}

void make_noise(tile *noise) {
    for (size_t i = 0; i < PERIOD_BYTES / sizeof(uint64_t); i++)
        store(noise, i, sizeof(uint64_t), scramble(0, i));
}

/* Never negative, so signed and unsigned types agree; and exact in the type. */
static uint64_t input_value(const reduction *self, int rank, size_t index) {
    uint64_t random = scramble(rank, index);
    bool product = self->op == SYMCOLL_PRODUCT;
    switch (sc_types[self->type].type_class) {
    case SC_BOOLEAN:
        return random % 2;
    case SC_INTEGER: /* odd factors keep a product from wrapping to 0 */
        return random % 128 | product;
    default: /* two factors at most keep a product finite */
        return product && (index + rank) % self->ranks > 1 ? 1 : 1 + random % 8;
    }
}

static uint64_t combine(symcoll_op op, uint64_t a, uint64_t b) {
    switch (op) {
    case SYMCOLL_PRODUCT:
        return a * b;
    case SYMCOLL_MIN:
        return a < b ? a : b;
    case SYMCOLL_MAX:
        return a > b ? a : b;
    case SYMCOLL_BAND:
        return a & b;
    case SYMCOLL_BOR:
        return a | b;
    case SYMCOLL_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

/* Rounds a value of 1 or more to nearest even. A carry out of the fraction raises the exponent. */
static uint64_t float_bits(double value, int exponent_bits, int fraction_bits) {
    int exponent = ilogb(value);
    int bias = (1 << (exponent_bits - 1)) - 1;
    uint64_t significand = (uint64_t)rint(ldexp(value, fraction_bits - exponent));
    return ((uint64_t)(exponent + bias - 1) << fraction_bits) + significand;
}

/* The bits of `total / divisor` in the type. */
static uint64_t encode(symcoll_type type, uint64_t total, int divisor) {
    const float largest_e4m3 = 448;
    float single = (float)total / (float)divisor;
    switch (type) {
    case SYMCOLL_BOOL:
        return total != 0;
    case SYMCOLL_F8_E4M3FN:
        return float_bits(fminf(single, largest_e4m3), 4, 3);
    case SYMCOLL_F8_E5M2:
        return float_bits(single, 5, 2);
    case SYMCOLL_F16:
        return float_bits(single, 5, 10);
    case SYMCOLL_BF16:
        return float_bits(single, 8, 7);
    case SYMCOLL_F32:
        return float_bits(single, 8, 23);
    case SYMCOLL_F64:
        return float_bits((double)total / divisor, 11, 52);
    default:
        return total / divisor;
    }
}

void make_reduction(symcoll_type type, symcoll_op op, int rank, int ranks, tile *input,
                    tile *result) {
    const reduction self = {sc_component_type(type), op, ranks};
    size_t size = sc_types[self.type].size;
    for (size_t i = 0; i < PERIOD_BYTES / size; i++) {
        uint64_t total = input_value(&self, 0, i);
        for (int peer = 1; peer < ranks; peer++)
            total = combine(op, total, input_value(&self, peer, i));
        if (op == SYMCOLL_PREMUL_SUM)
            total *= PREMUL_MULTIPLIER;
        store(input, i, size, encode(self.type, input_value(&self, rank, i), 1));
        store(result, i, size, encode(self.type, total, op == SYMCOLL_AVG ? ranks : 1));
    }
}
