/* Adding to the current call's stream.
 *
 * Streams of one process can share a hardware queue, or be the same stream. A wait there holds up
 * all that was added after it, perhaps the very thing that it waits for. So ranks that are threads
 * keep abreast: none adds a wait before all have added what ends it, and none adds anything behind
 * a kernel that spins before all have added theirs. */
#include "engines/cuda/round.h"

symcoll_status sc_flush_flags(sc_cuda *cuda) {
    int count = cuda->flag_count;
    cuda->flag_count = 0;
    return count > 0 ? sc_verb(sc_gpu->flags(&cuda->stream, cuda->flags, count)) : SYMCOLL_OK;
}

symcoll_status sc_add_flag(sc_cuda *cuda, sc_flag_action action, void *on_board, uint64_t value) {
    if (cuda->flag_count == SC_MAX_FLAG_OPS)
        SC_TRY(sc_flush_flags(cuda));
    cuda->flags[cuda->flag_count++] = (sc_flag_op){action, sc_on_device(cuda, on_board), value};
    return SYMCOLL_OK;
}

symcoll_status sc_add_copy(sc_cuda *cuda, void *to, const void *from, size_t bytes) {
    if (bytes == 0)
        return SYMCOLL_OK;
    SC_TRY(sc_flush_flags(cuda));
    return sc_verb(sc_gpu->copy(&cuda->stream, to, from, bytes));
}

symcoll_status sc_add_job(sc_cuda *cuda, const sc_job *job) {
    SC_TRY(sc_flush_flags(cuda));
    SC_TRY(sc_verb(sc_gpu->launch(&cuda->stream, job)));
    cuda->kernel_finishes = job->gate.finished != NULL;
    return SYMCOLL_OK;
}

/* Pieces that are not aligned alike are copied word by word, so the words should be wide. */
static symcoll_type widest_word(const sc_cuda_piece *pieces, size_t count) {
    uintptr_t bits = 0;
    for (const sc_cuda_piece *piece = pieces; piece < pieces + count; piece++)
        bits |= (uintptr_t)piece->to | (uintptr_t)piece->from | piece->bytes;
    return bits % 2 ? SYMCOLL_U8 : bits % 4 ? SYMCOLL_U16 : SYMCOLL_U32;
}

symcoll_status sc_add_pieces(sc_cuda *cuda, const sc_cuda_piece *pieces, size_t count) {
    for (size_t first = 0; first < count; first += SC_JOB_TASKS) {
        size_t length = sc_clip(count, first, SC_JOB_TASKS);
        sc_job job = {.type = widest_word(pieces + first, length), .op = SYMCOLL_BOR};
        for (const sc_cuda_piece *piece = pieces + first; length-- > 0; piece++) {
            char **pointers = sc_job_add_task(&job, piece->bytes, 1, 1);
            pointers[0] = (char *)piece->from;
            pointers[1] = piece->to;
        }
        SC_TRY(sc_add_job(cuda, &job));
    }
    return SYMCOLL_OK;
}

symcoll_status sc_keep_abreast(sc_cuda *cuda) {
    if (!cuda->has_threads)
        return SYMCOLL_OK;
    SC_TRY(sc_flush_flags(cuda));
    return sc_step(cuda->group);
}

static symcoll_status await_stamp(sc_cuda *cuda, int rank, uint32_t bit, uint32_t release) {
    return sc_add_flag(cuda, SC_FLAG_AWAIT_BITS, sc_stamp_of(cuda->group, rank),
                       (uint64_t)release << 32 | bit);
}

symcoll_status sc_add_stamp(sc_cuda *cuda, int rank, uint32_t stamp) {
    return sc_add_flag(cuda, SC_FLAG_STORE, sc_stamp_of(cuda->group, rank), stamp);
}

/* Both loops begin with rank 0, as flags.h needs. */
static symcoll_status lead_meeting(const sc_round *round,
                                   symcoll_status (*serve)(const sc_round *round)) {
    sc_cuda *cuda = round->cuda;
    const symcoll_group *group = cuda->group;
    for (int rank = 0; rank < group->size; rank++)
        if (rank != group->rank)
            SC_TRY(await_stamp(cuda, rank, sc_tag_bit(group->call_number), SC_RELEASES_WORKER));
    if (serve)
        return serve(round);
    for (int rank = 0; rank < group->size; rank++)
        SC_TRY(sc_add_stamp(cuda, rank, SC_SERVED));
    return SYMCOLL_OK;
}

symcoll_status sc_add_stream_meeting(const sc_round *round,
                                     symcoll_status (*serve)(const sc_round *round)) {
    sc_cuda *cuda = round->cuda;
    int rank = cuda->group->rank;
    SC_TRY(sc_add_stamp(cuda, rank, sc_tag(cuda->group->call_number)));
    SC_TRY(sc_keep_abreast(cuda));
    if (rank == cuda->worker)
        SC_TRY(lead_meeting(round, serve));
    SC_TRY(sc_keep_abreast(cuda));
    return rank == cuda->worker ? SYMCOLL_OK
                                : await_stamp(cuda, rank, SC_SERVED, SC_RELEASES_OWNER);
}
