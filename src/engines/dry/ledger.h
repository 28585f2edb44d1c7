/* A dry family's trace, in memory. Its records stay where they are for as long as it lives. */
#pragma once

#include "core/group.h"

symcoll_status sc_ledger_new(const symcoll_dry_opts *opts, sc_sink **sink);
const symcoll_dry_opts *sc_ledger_options(const symcoll_group *group);

/* Refuses a group that is not dry, or whose trace has run out of memory. */
symcoll_status sc_dry_check(const char *function, const symcoll_group *relative);

/* The rest takes a group that has passed that check. Calls are the user's that were not refused,
 * without the creation of groups. */
void sc_dry_count(const symcoll_group *relative, size_t *calls, size_t *waits);
symcoll_status sc_dry_call_at(const symcoll_group *relative, size_t index,
                              const sc_trace_call **call, const sc_trace_group **group);
symcoll_status sc_dry_wait_at(const symcoll_group *relative, size_t index,
                              const sc_trace_wait **wait, size_t *calls_before);
/* NULL for 0. */
const char *sc_dry_source(const symcoll_group *relative, uint32_t number);
symcoll_status sc_dry_save(const symcoll_group *relative, const char *directory);
