#include "core/domains.h"

#include "base/settings.h"
#include "base/topology.h"
#include "core/cores.h"

#include <string.h>

/* A summary puts one more transfer in a meeting's way, and saves little while a core can fetch the
 * lines of all peers at once. These follow from that, and have not been measured. */
enum { FEWEST_RANKS = 16, FEWEST_RANKS_PER_DOMAIN = 3 };

enum { NOWHERE = -1 };

/* A cache may span nodes, and then each counts apart. */
typedef enum level { BY_CACHE, BY_NODE, LEVEL_END } level;

symcoll_status sc_domains_setting(sc_domain_use *use) {
    static const char *const names[] = {"auto", "on", "off"};
    const char *text = sc_setting_text(SC_SETTING_DOMAINS);
    for (*use = 0; *use < SC_COUNT_OF(names); (*use)++)
        if (strcmp(text, names[*use]) == 0)
            return SYMCOLL_OK;
    return sc_error(SYMCOLL_ERR_ARGUMENT, "%s is \"%.64s\", but must be one of auto, on, off",
                    sc_settings[SC_SETTING_DOMAINS].variable, text);
}

static int area_of_cpu(const sc_topology *topology, level by, int cpu) {
    if (!topology->cpus[cpu].known)
        return NOWHERE;
    return topology->cpus[cpu].node * CPU_SETSIZE +
           (by == BY_CACHE ? topology->cpus[cpu].cache : 0);
}

/* The one area that holds all of the CPUs, if there is one. */
static int area_of_cpus(const sc_topology *topology, level by, const cpu_set_t *cpus) {
    int area = NOWHERE;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int here = area_of_cpu(topology, by, cpu);
        if (here == NOWHERE || (area != NOWHERE && here != area))
            return NOWHERE;
        area = here;
    }
    return area;
}

/* An area of many ranks makes several domains, of even sizes. */
static void add_area(sc_domains *domains, const int *ranks, int count) {
    int parts = (int)sc_divide_up((size_t)count, SC_DOMAIN_RANKS);
    for (int part = 0; part < parts; part++) {
        int domain = domains->count++, first = part * count / parts;
        int size = (part + 1) * count / parts - first;
        for (int place = 0; place < size; place++) {
            int rank = ranks[first + place];
            domains->ranks[domains->starts[domain] + place] = (uint16_t)rank;
            domains->domain_of[rank] = (uint16_t)domain;
            domains->place_of[rank] = (uint16_t)place;
        }
        domains->starts[domain + 1] = (uint16_t)(domains->starts[domain] + size);
    }
}

/* Gives the number of areas that the ranks are in, or 0 if any rank may move between areas. */
static int draw_by(const symcoll_group *group, const sc_topology *topology, level by,
                   sc_domains *domains) {
    int areas[SYMCOLL_MAX_RANKS], together[SYMCOLL_MAX_RANKS], area_count = 0, size = group->size;
    for (int rank = 0; rank < size; rank++) {
        areas[rank] = area_of_cpus(topology, by, &sc_group_member(group, rank)->cpus);
        if (areas[rank] == NOWHERE)
            return 0;
    }
    for (int first = 0; first < size; first++) {
        int area = areas[first], count = 0;
        if (area == NOWHERE) /* drawn already */
            continue;
        for (int rank = first; rank < size; rank++) {
            if (areas[rank] == area) {
                together[count++] = rank;
                areas[rank] = NOWHERE;
            }
        }
        add_area(domains, together, count);
        area_count++;
    }
    return area_count;
}

void sc_domains_draw(symcoll_group *group, sc_domain_use use) {
    bool pays = group->size >= FEWEST_RANKS && sc_ranks_per_cpu(group) == 1;
    if (use == SC_DOMAINS_OFF || (use == SC_DOMAINS_AUTO && !pays) || group->size == 1 ||
        group->hosts)
        return;
    const sc_topology *topology = sc_topology_load();
    int most = use == SC_DOMAINS_ON ? group->size : group->size / FEWEST_RANKS_PER_DOMAIN;
    for (level by = 0; topology && by < LEVEL_END; by++) {
        sc_domains drawn = {0};
        if (draw_by(group, topology, by, &drawn) > 1 && drawn.count <= most) {
            group->segment.board->domains = drawn;
            return;
        }
    }
}

static int count_areas(const sc_topology *topology, level by) {
    int count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        int area = area_of_cpu(topology, by, cpu), first = 0;
        while (area_of_cpu(topology, by, first) != area)
            first++;
        count += area != NOWHERE && first == cpu;
    }
    return count;
}

void sc_domains_describe(FILE *out) {
    const sc_topology *topology = sc_topology_load();
    if (topology)
        fprintf(out, "  domains   %d by last-level cache, %d by memory node\n",
                count_areas(topology, BY_CACHE), count_areas(topology, BY_NODE));
    else
        fprintf(out, "  domains   none: they need hwloc 2.5 or later, here and in the build\n");
}
