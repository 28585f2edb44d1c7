#include "base/topology.h"

#include "base/small_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* The number that a file of the CPU's topology starts with. */
static int first_number(const char *sysfs, int cpu, const char *name, int fallback) {
    char path[PATH_MAX], text[32];
    snprintf(path, sizeof path, "%s/cpu%d/topology/%s", sysfs, cpu, name);
    return sc_read_small_file(path, text, sizeof text) > 0 ? (int)strtol(text, NULL, 10) : fallback;
}

int sc_package_of(const char *sysfs, int cpu) {
    return first_number(sysfs, cpu, "physical_package_id", 0);
}

int sc_core_of(const char *sysfs, int cpu) {
    return first_number(sysfs, cpu, "thread_siblings_list", cpu);
}
