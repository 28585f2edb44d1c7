/* Each probe is a small program for `symcoll run`, whose rank 0 prints one JSON object. */
#pragma once

#include "common.h"

#include <symcoll.h>

static inline double largest(symcoll_group *group, double value) {
    must(symcoll_all_reduce(group, &value, &value, 1, SYMCOLL_F64, SYMCOLL_MAX, NULL));
    return value;
}
