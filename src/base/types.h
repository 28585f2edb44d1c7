/* Facts about element types and operators. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum { SC_TYPE_END = SYMCOLL_COMPLEX128 + 1, SC_OP_END = SYMCOLL_PREMUL_SUM + 1 };

typedef enum sc_type_class { SC_INTEGER, SC_BOOLEAN, SC_FLOAT, SC_COMPLEX } sc_type_class;

typedef struct sc_type_info {
    const char *name;
    uint8_t size;
    uint8_t alignment;
    sc_type_class type_class;
} sc_type_info;

extern const sc_type_info sc_types[SC_TYPE_END];

static inline bool sc_type_valid(symcoll_type type) {
    return (int)type > 0 && (int)type < SC_TYPE_END;
}

static inline symcoll_status sc_check_type(const char *function, symcoll_type type) {
    if (!sc_type_valid(type))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `type` is %d, which is no type", function, type);
    return SYMCOLL_OK;
}

/* The type of a complex number's halves; any other type itself. */
static inline symcoll_type sc_component_type(symcoll_type type) {
    return type == SYMCOLL_COMPLEX32    ? SYMCOLL_F16
           : type == SYMCOLL_COMPLEX64  ? SYMCOLL_F32
           : type == SYMCOLL_COMPLEX128 ? SYMCOLL_F64
                                        : type;
}

static inline bool sc_op_valid(symcoll_op op) {
    return (int)op > 0 && (int)op < SC_OP_END;
}

static inline symcoll_status sc_check_op(const char *function, symcoll_op op) {
    if (!sc_op_valid(op))
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `op` is %d, which is no operator", function, op);
    return SYMCOLL_OK;
}

/* Whether the pair has a meaning. Both must be valid. */
static inline bool sc_op_applies(symcoll_op op, symcoll_type type) {
    switch (sc_types[type].type_class) {
    case SC_BOOLEAN:
        return op != SYMCOLL_AVG && op != SYMCOLL_PREMUL_SUM;
    case SC_FLOAT:
        return op != SYMCOLL_BAND && op != SYMCOLL_BOR && op != SYMCOLL_BXOR;
    case SC_COMPLEX:
        return op == SYMCOLL_SUM || op == SYMCOLL_AVG;
    default:
        return true;
    }
}
