/* Groups with no peers. The checks, the queue and the windows are those of a real group; what this
 * adds is a stand-in for the shared memory, and the outputs. */
#pragma once

#include "core/group.h"

/* In place of meeting the peers. */
symcoll_status sc_dry_open(symcoll_group *group, const symcoll_group *parent);

/* In the group's turn: any collective, whole. */
symcoll_status sc_dry_run(symcoll_group *group, const sc_call *call);
symcoll_status sc_dry_message(symcoll_group *group, const sc_call *call);

/* Turns this rank's colour and key into those that `rank` would pass to a split. */
void sc_dry_split_choice(const symcoll_group *parent, int rank, int *color, int *key);
