/* The launcher's PMIx service, which is loaded at run time. modules/pmix/ implements these.
 * They block on the launcher's daemon, so only bootstrap/gather.c's thread calls any but the first.
 */
#pragma once

#include <stdbool.h>
#include <symcoll.h>

enum { SC_PMIX_VERSION_BYTES = 32 };

symcoll_status sc_pmix_load(char version[SC_PMIX_VERSION_BYTES]);
/* It does nothing the second time. The connection lasts until the process exits. */
symcoll_status sc_pmix_connect(int rank);
/* Collective over the job. A key is used only once. While it waits, it calls `meanwhile` every
 * 20 ms. */
symcoll_status sc_pmix_share(const char *key, const char *text, void (*meanwhile)(const char *key));
/* What a rank has shared, to be freed. */
symcoll_status sc_pmix_fetch(int rank, const char *key, char **text);

/* A fence does not tell who holds it up, so ranks that wait in one sign in with the launcher. The
 * second gives the lowest rank that has not; or -1, as it does under Slurm, which keeps no names.
 */
void sc_pmix_sign_in(const char *key);
int sc_pmix_find_absent(const char *key, int size, bool (*still_wanted)(void));
