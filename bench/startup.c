/* How long it takes until every rank has its group: from the first rank's call, which includes
 * waiting for the other processes to start, and from the last rank's. */
#include "probe.h"

#include <stdio.h>

int main(void) {
    symcoll_group *world;
    double entry = seconds_now();
    must(symcoll_group_create(NULL, &world));
    double ready = largest(world, seconds_now());
    double first_entry = -largest(world, -entry), last_entry = largest(world, entry);
    if (symcoll_rank(world) == 0)
        printf("{\"from_first_ms\": %.3f, \"from_last_ms\": %.3f}\n", (ready - first_entry) * 1e3,
               (ready - last_entry) * 1e3);
    must(symcoll_group_destroy(world));
    return 0;
}
