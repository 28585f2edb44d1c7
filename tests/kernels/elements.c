#include "elements.h"

bool is_float(symcoll_type type) {
    return sc_types[type].type_class == SC_FLOAT;
}

uint64_t get_element(symcoll_type type, const void *array, size_t index) {
    return load_number(&(number_format){.bytes = sc_types[type].size}, array, index);
}

void set_element(symcoll_type type, void *array, size_t index, uint64_t bits) {
    store_number(&(number_format){.bytes = sc_types[type].size}, array, index, bits);
}

uint64_t float_code(symcoll_type type, double value) {
    return encode_float(format_of(type), value, format_of(type)->saturates);
}

void reduce_by_reference(const sc_reduction *reduction, void *out, size_t count) {
    const number_format *format = format_of(reduction->type);
    uint64_t numbers[SYMCOLL_MAX_RANKS];
    for (size_t i = 0; i < count * (size_t)format->numbers; i++) {
        for (int source = 0; source < reduction->source_count; source++)
            numbers[source] = load_number(format, reduction->sources[source], i);
        store_number(format, out, i,
                     reference_reduce(reduction->type, reduction->op, numbers,
                                      reduction->multipliers, reduction->source_count));
    }
}
