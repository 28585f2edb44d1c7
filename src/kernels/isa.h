/* What the build of the kernels for one instruction set gives to dispatch.c. */
#pragma once

#include "base/types.h"
#include "kernels/kernels.h"

typedef sc_reducer *const sc_reducer_table[SC_TYPE_END][SC_OP_END];
typedef void sc_copier(void *out, const void *in, size_t bytes, bool streaming);
typedef void sc_twin_copier(sc_move remote, sc_move local, size_t bytes);
/* Needs the default floating-point mode. It widens if `divisor` is 0, and else narrows. */
typedef void sc_converter(symcoll_type type, int divisor, const void *in, void *out, size_t count);

struct sc_kernels {
    const char *name;
    bool (*runs_here)(void);
    sc_reducer_table *reducers;
    sc_copier *copy;
    sc_twin_copier *copy_both;
    sc_converter *convert;
};

/* Each build is given SC_ISA, the suffix that keeps its symbols apart from the others'. */
#ifdef SC_ISA
#define SC_JOIN_EXPANDED(name, suffix) name##_##suffix
#define SC_JOIN(name, suffix) SC_JOIN_EXPANDED(name, suffix)
#define SC_PER_ISA(name) SC_JOIN(name, SC_ISA)

extern sc_reducer_table SC_PER_ISA(sc_reducers);
sc_copier SC_PER_ISA(sc_copier);
sc_twin_copier SC_PER_ISA(sc_twin_copier);
sc_converter SC_PER_ISA(sc_converter);
#endif
