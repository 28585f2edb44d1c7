/* What the algorithms are written in. A call is one *round*, or several if it is staged: round k
 * moves chunk k of every part. */
#pragma once

#include "engines/cuda/state.h"

typedef struct sc_round {
    sc_cuda *cuda;
    const sc_call *call;
    size_t at; /* where its chunk begins in each part */
    bool last;
} sc_round;

/* The algorithms. Each adds one round to the stream. */
symcoll_status sc_one_for_all(const sc_round *round);
symcoll_status sc_rotating(const sc_round *round);
symcoll_status sc_flag_with_data(const sc_round *round);
symcoll_status sc_one_shot(const sc_round *round);
symcoll_status sc_two_shot(const sc_round *round);
symcoll_status sc_pull(const sc_round *round);
symcoll_status sc_push(const sc_round *round);

static inline int sc_part_count(const sc_call *call, sc_side side) {
    const sc_kind_info *kind = &sc_kinds[call->kind];
    return (side == SC_INPUT ? kind->scatters : kind->gathers) ? call->size : 1;
}

static inline size_t sc_chunk_of(const sc_round *round, size_t part_bytes) {
    return sc_clip(part_bytes, round->at, round->cuda->chunk_bytes);
}

static inline const sc_device_buffer *sc_buffer_of(const sc_round *round, int rank, sc_side side) {
    return &sc_posting_of(round->cuda, rank)->buffers[side];
}

/* ---- stream.c: adding to the call's stream ---- */

/* Flag operations wait to be added together, until anything else is, or they are flushed. */
symcoll_status sc_add_flag(sc_cuda *cuda, sc_flag_action action, void *on_board, uint64_t value);
symcoll_status sc_add_stamp(sc_cuda *cuda, int rank, uint32_t stamp);
symcoll_status sc_flush_flags(sc_cuda *cuda);
symcoll_status sc_add_copy(sc_cuda *cuda, void *to, const void *from, size_t bytes);
/* As many copies, by a kernel. */
symcoll_status sc_add_pieces(sc_cuda *cuda, const sc_cuda_piece *pieces, size_t count);
symcoll_status sc_add_job(sc_cuda *cuda, const sc_job *job);
/* Where ranks are threads, returns once all have added as much. */
symcoll_status sc_keep_abreast(sc_cuda *cuda);
/* The meeting of flags.h. The worker runs `serve` in the place of making the stamps SERVED, unless
 * that is NULL. */
symcoll_status sc_add_stream_meeting(const sc_round *round,
                                     symcoll_status (*serve)(const sc_round *round));

/* ---- jobs.c: describing a round to a kernel ---- */

/* Where the chunk lies that goes from `rank` to `peer`, or comes to it from `peer`. */
char *sc_chunk_address(const sc_round *round, int rank, sc_side side, int peer);
/* Between this rank's buffers and its staging area, if it has staged that side. */
symcoll_status sc_stage_input(const sc_round *round);
symcoll_status sc_unstage_output(const sc_round *round);
/* Where the chunk from `sender` belongs in this rank's output. */
char *sc_output_from(const sc_round *round, int sender);
/* The copy from this rank's input to its output; empty if that is in place or to be reduced. */
sc_cuda_piece sc_own_chunk(const sc_round *round);

/* A job with no tasks, for the call's reduction or else for copies. */
void sc_job_begin(const sc_round *round, sc_gate_kind gate, bool reduces, sc_job *job);
/* The job is the last that the round adds to the stream. */
void sc_job_ends_round(const sc_round *round, sc_job *job);
bool sc_job_has_room(const sc_job *job, int pointers);
/* Gives the place for the task's pointers. */
char **sc_job_add_task(sc_job *job, size_t bytes, int sources, int targets);
/* The tasks that give `count` ranks from `first` on their results. A full job is launched. */
symcoll_status sc_job_add_results(const sc_round *round, sc_job *job, int first, int count);
