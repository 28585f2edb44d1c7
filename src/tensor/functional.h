/* A functional call: from its arguments, through their checks, to a task. */
#pragma once

#include "tensor/shape.h"

typedef enum sc_destination { SC_NEW_OUTPUTS, SC_GIVEN_OUTPUTS, SC_INPUTS } sc_destination;

typedef struct sc_tensor_request {
    sc_form form;
    symcoll_op op;
    bool coalesced;
    size_t count; /* of inputs; 1 unless coalesced */
    symcoll_tensor *const *ins;
    sc_destination destination;
    symcoll_tensor **outs; /* gets the new outputs, or has the given ones */
} sc_tensor_request;

/* Checks everything, and starts the call. After an error nothing has happened. */
symcoll_status sc_functional_issue(symcoll_group *group, const sc_tensor_request *request,
                                   const symcoll_opts *opts);
