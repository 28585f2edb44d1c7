/* The calls that a functional call, or a wait, has to come after. */
#pragma once

#include "engines/cuda/stream_work.h"

typedef struct sc_prerequisite {
    symcoll_work *work;  /* retained */
    bool produces_input; /* so that its failure is passed on */
} sc_prerequisite;

/* Starts as {0}. */
typedef struct sc_prerequisites {
    sc_prerequisite *items;
    size_t count;
} sc_prerequisites;

symcoll_status sc_prerequisites_add(sc_prerequisites *list, symcoll_work *work,
                                    bool produces_input);
void sc_prerequisites_clear(sc_prerequisites *list);

/* For a task of `group`: waits for them all, and clears the list. */
symcoll_status sc_prerequisites_await(sc_prerequisites *list, symcoll_group *group);
/* For work on a stream: makes that wait for those on streams, and then checks. */
symcoll_status sc_prerequisites_hold(const sc_prerequisites *list, const sc_cuda_stream *stream);
/* Whether a producer has failed, as far as is known yet. */
symcoll_status sc_prerequisites_check(const sc_prerequisites *list);
