/* Arrays of elements in the kernels' terms, and their reduction by the tests' scalar reference. */
#pragma once

#include "base/types.h"
#include "kernels/kernels.h"
#include "support/reference.h"

bool is_float(symcoll_type type);

/* For elements of up to 8 bytes. */
uint64_t get_element(symcoll_type type, const void *array, size_t index);
void set_element(symcoll_type type, void *array, size_t index, uint64_t bits);

/* Rounds to nearest even. fp8 saturates. */
uint64_t float_code(symcoll_type type, double value);

void reduce_by_reference(const sc_reduction *reduction, void *out, size_t count);
