/* What the ranks' affinities say about the cores that they have. */
#pragma once

#include "core/group.h"

/* These two need every rank on this host to have joined. */
int sc_ranks_per_cpu(const symcoll_group *group); /* rounded up */
/* A subgroup cannot see the ranks outside it, so once any group finds that another rank may run on
 * this one's cores, that holds for the whole process. */
void sc_cores_note_sharing(const symcoll_group *group);

bool sc_cores_are_shared(void);
/* How many of the rank's cores the calling thread may still use, counting up to `most`. */
int sc_cores_count(const symcoll_group *group, int most);
