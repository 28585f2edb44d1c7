/* Which algorithm carries out a call on the host. */
#pragma once

#include "core/call.h"

#include <stdio.h>

typedef enum sc_algorithm {
    SC_INLINE,          /* the input travels in the header */
    SC_ONE_SHOT,        /* receivers read their parts from symmetric inputs */
    SC_TWO_SHOT,        /* each rank reduces a slice of symmetric inputs, then all gather them */
    SC_STAGED,          /* one-shot, with the inputs passing through the staging area */
    SC_STAGED_TWO_SHOT, /* two-shot, likewise */
    SC_ALGORITHM_END
} sc_algorithm;

extern const char *const sc_algorithm_names[SC_ALGORITHM_END];

typedef struct sc_facts {
    sc_kind kind;
    int ranks;
    size_t bytes;   /* of the largest input */
    bool symmetric; /* every input is */
    bool in_place;  /* some rank's call is */
    bool may_inline;
    bool far; /* see distance.h */
} sc_facts;

typedef enum sc_buffers { SC_ANY_BUFFERS, SC_SYMMETRIC_BUFFERS, SC_ORDINARY_BUFFERS } sc_buffers;

typedef enum sc_reach { SC_ANY_DISTANCE, SC_NEAR, SC_FAR } sc_reach;

/* The first rule that matches a call, and whose algorithm applies to it, decides. */
typedef struct sc_rule {
    unsigned kinds; /* a bit for each sc_kind */
    int most_ranks;
    size_t most_bytes;
    sc_buffers buffers;
    sc_reach reach;
    sc_algorithm algorithm;
    size_t least_bytes;
} sc_rule;

/* A profile's rules, each for exactly `most_ranks`. They come before the table. */
typedef struct sc_overrides {
    size_t own_count; /* the first so many are for the group's size; the rest are for subgroups */
    size_t count;
    sc_rule rules[];
} sc_overrides;

extern const sc_rule sc_rules[];
extern const size_t sc_rule_count;

/* A header leaves out what a rank sends to itself, which between two is half of an even input. An
 * uneven one that still does not fit takes the next rule. */
size_t sc_largest_inline(sc_kind kind, int ranks);
bool sc_algorithm_applies(sc_algorithm algorithm, const sc_facts *facts);
bool sc_rule_decides(const sc_rule *rule, const sc_facts *facts);
const sc_rule *sc_rule_for(const sc_facts *facts);
/* `overrides` may be NULL. */
sc_algorithm sc_select(const sc_overrides *overrides, const sc_facts *facts);

/* What SYMCOLL_ALGORITHM forces, or SC_ALGORITHM_END. */
symcoll_status sc_forced_algorithm(sc_algorithm *algorithm);

void sc_print_rules(FILE *out);
