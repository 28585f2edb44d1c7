/* The memory that a group costs a rank, after large calls on ordinary buffers: the growth of its
 * proportional set, in which a page that N ranks map counts 1/N for each. Code is left out. */
#include "probe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 64 << 20 };

static double rollup_bytes(const char *key) {
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        fail_with_errno("/proc/self/smaps_rollup");
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(file);
            return strtod(line + strlen(key), NULL) * 1024;
        }
    }
    fail("/proc/self/smaps_rollup has no %s", key);
}

static double data_bytes(void) {
    return rollup_bytes("Pss_Anon:") + rollup_bytes("Pss_Shmem:");
}

static void make_large_calls(symcoll_group *world, const void *in, void *out) {
    size_t count = BUFFER_BYTES / sizeof(float), part = count / symcoll_size(world);
    must(symcoll_all_reduce(world, in, out, count, SYMCOLL_F32, SYMCOLL_SUM, NULL));
    must(symcoll_all_gather(world, in, out, part, SYMCOLL_F32, NULL));
    must(symcoll_reduce_scatter(world, in, out, part, SYMCOLL_F32, SYMCOLL_SUM, NULL));
    must(symcoll_all_to_all(world, in, out, part, SYMCOLL_F32, NULL));
    for (int root = 0; root < symcoll_size(world); root++)
        must(symcoll_broadcast(world, out, count, SYMCOLL_F32, root, NULL));
    must(symcoll_barrier(world, NULL));
}

int main(void) {
    char *buffers = memset(allocate_array(2, BUFFER_BYTES), 1, 2 * (size_t)BUFFER_BYTES);
    double before = data_bytes();
    symcoll_group *world;
    must(symcoll_group_create(NULL, &world));
    make_large_calls(world, buffers, buffers + BUFFER_BYTES);

    double resident = largest(world, data_bytes() - before);
    if (symcoll_rank(world) == 0)
        printf("{\"resident_bytes\": %.0f}\n", resident);
    must(symcoll_group_destroy(world));
    free(buffers);
    return 0;
}
