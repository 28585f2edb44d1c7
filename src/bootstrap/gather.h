/* An all-gather of text among the ranks of the launcher's job, through PMIx. */
#pragma once

#include "base/wait.h"

typedef struct sc_gather sc_gather;

/* Gathers of one name are matched in order; those of different names may overlap. If the last of
 * this name was left unfinished and still is, it is taken up again, with its text. */
symcoll_status sc_gather_begin(uint64_t name, int rank, int size, const char *text,
                               sc_gather **gather);
symcoll_status sc_gather_wait(sc_gather *gather, sc_wait *wait);
/* After a wait that has timed out; each gives -1 if it knows of none. The first is a rank that has
 * begun a gather of another name. The second has begun none, and it takes a moment to find. */
int sc_gather_missing_rank(const sc_gather *gather);
int sc_gather_absent_rank(void);
/* After a successful wait. */
const char *sc_gather_text(const sc_gather *gather, int rank);
void sc_gather_end(sc_gather *gather);
