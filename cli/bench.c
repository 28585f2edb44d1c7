/* `symcoll bench`: the sweep of bench/, with this library as its backend. */
#include "bench/sweep.h"
#include "bench/symcoll_backend.h"
#include "commands.h"
#include "common.h"
#include "launch/launch.h"

int bench_command(char **words) {
    bench_plan plan;
    parse_plan(words, &plan);
    if (plan.ranks_to_start)
        return launch_self(plan.ranks_to_start, plan.rank_words);

    symcoll_backend world;
    open_symcoll_backend(&world, plan.memory);
    if (world.backend.ranks == 1)
        say("this group has one rank; -n N starts more");
    int status = sweep(&plan, &world.backend);
    close_symcoll_backend(&world);
    return status;
}
