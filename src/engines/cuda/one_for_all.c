/* For ranks that take turns on a GPU, where a kernel that spins holds everyone up for a time slice.
 * Streams meet as in flags.h, and the worker's kernel moves the data of all. Ranks on other GPUs
 * are served in the same way, across the links between them. What counts is how often the GPU
 * switches processes, which it does for a kernel or a copy, but not for a flag.
 *
 * In one_for_all, rank 0 works and serves all. If the others run nothing, there is no switch.
 *
 * Rotating is for N ranks that each run something between calls. The GPU has to visit them all, and
 * would then go back to the worker: N switches. So the ranks are served one by one, each by its
 * predecessor once that has the GPU, and the last of them is the next worker: N - 1 switches.
 *
 * A rank fills its staging area before it arrives and empties it after it is served, and the worker
 * touches it only in between, so each round finds it free. A rank serves its successor within the
 * call, so none waits for the work of a caller, or for a call that has yet to be issued. */
#include "engines/cuda/round.h"

static symcoll_status serve(const sc_round *round) {
    sc_job job;
    sc_job_begin(round, SC_SERVES, sc_kinds[round->call->kind].reduces, &job);
    SC_TRY(sc_job_add_results(round, &job, 0, round->call->size));
    job.gate.after = true;
    job.gate.served = round->cuda->algorithm == SC_ROTATING ? 2 : round->call->size;
    sc_job_ends_round(round, &job);
    return sc_add_job(round->cuda, &job);
}

symcoll_status sc_one_for_all(const sc_round *round) {
    SC_TRY(sc_stage_input(round));
    SC_TRY(sc_add_stream_meeting(round, serve));
    return sc_unstage_output(round);
}

symcoll_status sc_rotating(const sc_round *round) {
    sc_cuda *cuda = round->cuda;
    int rank = round->call->rank, successor = (rank + 1) % round->call->size;
    SC_TRY(sc_one_for_all(round));
    if (rank == cuda->worker || successor == cuda->worker)
        return SYMCOLL_OK;
    return sc_add_stamp(cuda, successor, SC_SERVED);
}
