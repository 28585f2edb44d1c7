/* What the entry points share of making and destroying groups. */
#pragma once

#include "core/formation.h"

/* Checks the options and fills in their defaults. `parent` is NULL for a root group. */
symcoll_status sc_read_group_options(const char *function, const symcoll_group_opts *given,
                                     const symcoll_group *parent, symcoll_group_opts *opts);
symcoll_status sc_check_group_name(const char *function, const char *name);
/* That they are ranks of `parent`, with none twice. */
symcoll_status sc_check_ranks(const char *function, const char *argument,
                              const symcoll_group *parent, const int *ranks, int count);

/* `opts` have been read. If `owner` is not NULL, destroying it destroys the new group too. */
symcoll_status sc_build_group(int rank, int size, const symcoll_group_opts *opts,
                              sc_formation formation, symcoll_group *owner, symcoll_group **result);

/* In dry.c. `opts` have been read. */
symcoll_status sc_set_up_dry(symcoll_group *group, symcoll_group *parent);
symcoll_status sc_shrink_dry(symcoll_group *group, const symcoll_group_opts *opts,
                             symcoll_group **survivors);

/* In groups.c. */
void sc_destroy_group(symcoll_group *group);
