#include "memory/headroom.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/small_file.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 8192 };

typedef struct cgroup_layout {
    const char *controller; /* as /proc/self/cgroup lists it */
    const char *mount;
    const char *limit;
    const char *usage;
    const char *reclaimable[3]; /* the caches of files and of their names, in memory.stat */
} cgroup_layout;

static const cgroup_layout layouts[] = {
    {"",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     {"\ninactive_file", "\nactive_file", "\nslab_reclaimable"}},
    {"memory",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_inactive_file", "\ntotal_active_file"}},
};

/* A file that cannot be read is empty, and so sets no limit. */
static void read_text(const char *directory, const char *name, char text[TEXT_BYTES]) {
    char path[PATH_MAX];
    text[0] = '\0';
    if (snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path)
        sc_read_small_file(path, text, TEXT_BYTES);
}

static size_t number_after(const char *text, const char *label, size_t otherwise) {
    const char *start = strstr(text, label);
    if (!start)
        return otherwise;
    start += strlen(label);
    char *end;
    size_t number = strtoull(start, &end, 10);
    return end == start ? otherwise : number;
}

static size_t host_headroom(void) {
    char text[TEXT_BYTES];
    read_text("/proc", "meminfo", text);
    size_t kib = number_after(text, "MemAvailable:", SIZE_MAX);
    return kib == SIZE_MAX ? SIZE_MAX : kib * SC_KIB;
}

static symcoll_status check_cgroup(const cgroup_layout *layout, const char *directory,
                                   size_t bytes) {
    char text[TEXT_BYTES];
    read_text(directory, layout->limit, text);
    size_t limit = number_after(text, "", SIZE_MAX);
    if (limit == SIZE_MAX)
        return SYMCOLL_OK;
    read_text(directory, layout->usage, text);
    size_t used = number_after(text, "", 0);
    if (bytes <= sc_clip(limit, used, SIZE_MAX))
        return SYMCOLL_OK;
    read_text(directory, "memory.stat", text);
    for (size_t index = 0; index < SC_COUNT_OF(layout->reclaimable) && layout->reclaimable[index];
         index++)
        used -= sc_min(used, number_after(text, layout->reclaimable[index], 0));
    size_t room = sc_clip(limit, used, SIZE_MAX);
    if (bytes <= room)
        return SYMCOLL_OK;
    return sc_error(SYMCOLL_ERR_MEMORY,
                    "only %zu bytes of memory are left under the cgroup's limit of %zu (%s/%s)",
                    room, limit, directory, layout->limit);
}

/* Lines read ID:CONTROLLER,CONTROLLER:PATH. Gives the path and what follows it, or NULL. */
static const char *find_group(const char *membership, const char *controller) {
    for (const char *at = membership; (at = strchr(at, ':')); at = strchrnul(at, '\n')) {
        bool listed = false;
        do {
            size_t length = strcspn(++at, ",:\n");
            listed |= length == strlen(controller) && strncmp(at, controller, length) == 0;
            at += length;
        } while (*at == ',');
        if (listed && *at == ':')
            return at + 1;
    }
    return NULL;
}

/* The limits of all ancestors apply. In a container only the last, the mount itself, may exist. */
static symcoll_status check_cgroups(const cgroup_layout *layout, const char *membership,
                                    size_t bytes) {
    const char *group = find_group(membership, layout->controller);
    if (!group)
        return SYMCOLL_OK;
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%.*s", layout->mount, (int)strcspn(group, "\n"),
             group);
    for (;;) {
        SC_TRY(check_cgroup(layout, directory, bytes));
        char *slash = strrchr(directory + strlen(layout->mount), '/');
        if (!slash)
            return SYMCOLL_OK;
        *slash = '\0';
    }
}

symcoll_status sc_check_headroom(size_t bytes) {
    size_t available = host_headroom();
    if (bytes > available)
        return sc_error(SYMCOLL_ERR_MEMORY, "the host has only %zu bytes of memory available",
                        available);
    char membership[TEXT_BYTES];
    read_text("/proc/self", "cgroup", membership);
    for (size_t index = 0; index < SC_COUNT_OF(layouts); index++)
        SC_TRY(check_cgroups(&layouts[index], membership, bytes));
    return SYMCOLL_OK;
}
