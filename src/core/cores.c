#include "core/cores.h"

#include "base/topology.h"

static atomic_bool shared;

static const cpu_set_t *cpus_of(const symcoll_group *group, int slot) {
    return &sc_group_member(group, sc_group_local_rank(group, slot))->cpus;
}

int sc_ranks_per_cpu(const symcoll_group *group) {
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int slot = 0; slot < sc_group_local_count(group); slot++)
        CPU_OR(&all, &all, cpus_of(group, slot));
    return (int)sc_divide_up((size_t)sc_group_local_count(group), sc_max(CPU_COUNT(&all), 1));
}

void sc_cores_note_sharing(const symcoll_group *group) {
    int own = sc_group_slot(group, group->rank);
    for (int slot = 0; slot < sc_group_local_count(group); slot++) {
        cpu_set_t both;
        CPU_AND(&both, cpus_of(group, own), cpus_of(group, slot));
        if (slot != own && CPU_COUNT(&both) > 0)
            atomic_store(&shared, true);
    }
}

bool sc_cores_are_shared(void) {
    return atomic_load(&shared);
}

int sc_cores_count(const symcoll_group *group, int most) {
    cpu_set_t usable, cores;
    if (sched_getaffinity(0, sizeof usable, &usable) != 0)
        return 1;
    CPU_AND(&usable, &usable, &sc_group_member(group, group->rank)->cpus);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&cores) < most; cpu++)
        if (CPU_ISSET(cpu, &usable))
            CPU_SET(sc_core_of(SC_SYSFS_CPUS, cpu), &cores);
    return CPU_COUNT(&cores);
}
