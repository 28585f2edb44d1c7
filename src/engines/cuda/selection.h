/* Which algorithm carries out a CUDA call. Every rank has the same facts, and so picks the same. */
#pragma once

#include "core/call.h"

#include <stdio.h>

typedef enum sc_cuda_algorithm {
    SC_ONE_FOR_ALL, /* these two: one_for_all.c */
    SC_ROTATING,
    SC_FLAG_WITH_DATA, /* these three: meetings.c */
    SC_CUDA_ONE_SHOT,
    SC_CUDA_TWO_SHOT,
    SC_PULL, /* these two: copies.c */
    SC_PUSH,
    SC_CUDA_ALGORITHM_END
} sc_cuda_algorithm;

extern const char *const sc_cuda_algorithm_names[SC_CUDA_ALGORITHM_END];

/* Whether its kernels wait for each other. */
static inline bool sc_cuda_meets(sc_cuda_algorithm algorithm) {
    return algorithm >= SC_FLAG_WITH_DATA && algorithm <= SC_CUDA_TWO_SHOT;
}

static inline bool sc_cuda_copies(sc_cuda_algorithm algorithm) {
    return algorithm == SC_PULL || algorithm == SC_PUSH;
}

typedef struct sc_cuda_facts {
    sc_kind kind;
    int ranks;
    size_t bytes;       /* of the widest part */
    bool together;      /* the ranks' kernels can run at the same time */
    bool share_one_gpu; /* all of them, and in several processes */
    bool has_threads;
    bool all_need_gpu; /* every rank stages or packs, so the GPU switches to each */
    bool low_contention;
    bool has_workspace;
    bool symmetric_inputs;
    bool overwrites_input; /* some rank's symmetric input is its output too */
} sc_cuda_facts;

/* `forced` is used if it applies. */
sc_cuda_algorithm sc_cuda_select(const sc_cuda_facts *facts, sc_cuda_algorithm forced);
/* From the settings; SC_CUDA_ALGORITHM_END if none is. */
symcoll_status sc_cuda_forced_algorithm(sc_cuda_algorithm *algorithm);
void sc_cuda_print_rules(FILE *out);
