/* Where a round's chunks lie, and the jobs that move them. */
#include "engines/cuda/round.h"

/* The part of a buffer of `rank` that goes to or comes from `peer`. */
static sc_part part_of(const sc_round *round, int rank, sc_side side, int peer) {
    const sc_call *call = round->call;
    const sc_header *header = sc_header_of(round->cuda->group, rank);
    const size_t *starts = side == SC_INPUT ? header->in_starts : header->out_starts;
    if (sc_part_count(call, side) == 1)
        return (sc_part){0, call->part_bytes};
    return sc_part_of(sc_call_uneven(call) ? starts : NULL, call->part_bytes, peer);
}

static size_t chunk_between(const sc_round *round, int sender, int receiver) {
    sc_part part = sc_kinds[round->call->kind].scatters
                       ? part_of(round, sender, SC_INPUT, receiver)
                       : part_of(round, receiver, SC_OUTPUT, sender);
    return sc_chunk_of(round, part.bytes);
}

char *sc_chunk_address(const sc_round *round, int rank, sc_side side, int peer) {
    const sc_device_buffer *buffer = sc_buffer_of(round, rank, side);
    char *base = round->cuda->addresses[rank][side];
    if (buffer->route != SC_BY_STAGING)
        return base + part_of(round, rank, side, peer).offset + round->at;
    if (sc_part_count(round->call, side) == 1)
        return base;
    int slot = peer > rank && sc_keeps_own_part(round->cuda, round->call, rank) ? peer - 1 : peer;
    return base + (size_t)slot * buffer->slot_bytes;
}

static bool stays_home(const sc_round *round, int sender, int receiver) {
    return sender == receiver && sc_keeps_own_part(round->cuda, round->call, sender);
}

/* ---- Staging ------------------------------------------------------------------------------- */

static int staged_parts(const sc_round *round, sc_side side) {
    bool staged = sc_buffer_of(round, round->call->rank, side)->route == SC_BY_STAGING;
    return staged ? sc_part_count(round->call, side) : 0;
}

typedef struct copy_list {
    size_t count;
    sc_cuda_piece pieces[SC_CUDA_MAX_RANKS];
} copy_list;

static void list_copy(copy_list *list, sc_cuda_piece piece) {
    if (piece.bytes > 0)
        list->pieces[list->count++] = piece;
}

/* The driver takes about 5 us to add a copy, in which the GPU could move several MiB. */
static symcoll_status add_copies(const sc_round *round, const copy_list *list) {
    if (list->count > 1 && round->cuda->chunk_bytes <= SC_MIB)
        return sc_add_pieces(round->cuda, list->pieces, list->count);
    for (const sc_cuda_piece *piece = list->pieces; piece < list->pieces + list->count; piece++)
        SC_TRY(sc_add_copy(round->cuda, piece->to, piece->from, piece->bytes));
    return SYMCOLL_OK;
}

static sc_cuda_piece sent_chunk(const sc_round *round, int receiver, char *to) {
    sc_part part = sc_call_sent(round->call, receiver);
    return (sc_cuda_piece){to, (const char *)round->call->in + part.offset + round->at,
                           sc_chunk_of(round, part.bytes)};
}

char *sc_output_from(const sc_round *round, int sender) {
    return (char *)round->call->out + sc_call_received(round->call, sender).offset + round->at;
}

sc_cuda_piece sc_own_chunk(const sc_round *round) {
    const sc_call *call = round->call;
    if (call->in_place || sc_kinds[call->kind].reduces || call->in_bytes == 0 ||
        call->out_bytes == 0)
        return (sc_cuda_piece){0};
    return sent_chunk(round, call->rank, sc_output_from(round, call->rank));
}

symcoll_status sc_stage_input(const sc_round *round) {
    int rank = round->call->rank;
    copy_list list;
    list.count = 0;
    for (int receiver = 0; receiver < staged_parts(round, SC_INPUT); receiver++)
        if (!sc_kinds[round->call->kind].scatters || !stays_home(round, rank, receiver))
            list_copy(&list, sent_chunk(round, receiver,
                                        sc_chunk_address(round, rank, SC_INPUT, receiver)));
    if (stays_home(round, rank, rank))
        list_copy(&list, sc_own_chunk(round));
    return add_copies(round, &list);
}

symcoll_status sc_unstage_output(const sc_round *round) {
    const sc_call *call = round->call;
    copy_list list;
    list.count = 0;
    for (int index = 0; index < staged_parts(round, SC_OUTPUT); index++) {
        int sender = sc_kinds[call->kind].gathers ? index : call->root;
        if (!stays_home(round, sender, call->rank))
            list_copy(&list,
                      (sc_cuda_piece){sc_output_from(round, sender),
                                      sc_chunk_address(round, call->rank, SC_OUTPUT, sender),
                                      sc_chunk_of(round, sc_call_received(call, sender).bytes)});
    }
    return add_copies(round, &list);
}

/* ---- Jobs ---------------------------------------------------------------------------------- */

static void describe_gate(const sc_cuda *cuda, sc_gate *gate) {
    const symcoll_group *group = cuda->group;
    gate->rank = group->rank;
    gate->size = group->size;
    gate->tag = sc_tag(group->call_number);
    gate->scratch = cuda->scratch->base;
    gate->failure = sc_on_device(cuda, &group->segment.board->failure);
    gate->complaints = sc_on_device(cuda, sc_own_port(cuda)->complaints);
    gate->stamps = sc_on_device(cuda, sc_stamp_of(group, 0));
    gate->stamp_stride = sizeof(sc_member);
    for (int rank = 0; gate->kind == SC_MEETS && rank < group->size; rank++)
        gate->mailboxes[rank] = cuda->addresses[rank][SC_MAILBOX];
}

void sc_job_begin(const sc_round *round, sc_gate_kind gate, bool reduces, sc_job *job) {
    static const symcoll_type words[] = {
        [1] = SYMCOLL_U8, [2] = SYMCOLL_U16, [4] = SYMCOLL_U32, [8] = SYMCOLL_U64};
    const sc_call *call = round->call;
    /* A copy is a reduction of one source, in the widest words that its alignment promises. */
    *job = (sc_job){.gate.kind = gate,
                    .type = reduces ? call->type : words[sc_max(sc_types[call->type].alignment, 1)],
                    .op = reduces ? call->op : SYMCOLL_BOR};
    for (int rank = 0; job->op == SYMCOLL_PREMUL_SUM && rank < call->size; rank++)
        job->multipliers[rank] = sc_header_of(round->cuda->group, rank)->multiplier;
    describe_gate(round->cuda, &job->gate);
}

/* That saves the stream an operation of its own. */
void sc_job_ends_round(const sc_round *round, sc_job *job) {
    const sc_cuda *cuda = round->cuda;
    if (!round->last || cuda->capture)
        return;
    job->gate.finished = sc_on_device(cuda, &sc_own_port(cuda)->finished);
    job->gate.serial = (uint32_t)cuda->issued;
}

static int pointers_used(const sc_job *job) {
    if (job->task_count == 0)
        return 0;
    const sc_job_task *last = &job->tasks[job->task_count - 1];
    return last->first + last->sources + last->targets;
}

bool sc_job_has_room(const sc_job *job, int pointers) {
    return job->task_count < SC_JOB_TASKS && pointers_used(job) + pointers <= SC_JOB_POINTERS;
}

char **sc_job_add_task(sc_job *job, size_t bytes, int sources, int targets) {
    int first = pointers_used(job);
    job->tasks[job->task_count++] =
        (sc_job_task){bytes, (uint16_t)first, (uint16_t)sources, (uint16_t)targets};
    return job->pointers + first;
}

typedef struct rank_range {
    int first;
    int count;
} rank_range;

static symcoll_status add_task(const sc_round *round, sc_job *job, rank_range senders,
                               rank_range receivers) {
    size_t bytes = chunk_between(round, senders.first, receivers.first);
    int targets[SC_CUDA_MAX_RANKS], target_count = 0;
    for (int rank = receivers.first; rank < receivers.first + receivers.count; rank++)
        if (sc_call_receives(round->call, rank) && !stays_home(round, senders.first, rank))
            targets[target_count++] = rank;
    if (bytes == 0 || target_count == 0)
        return SYMCOLL_OK;
    if (!sc_job_has_room(job, senders.count + target_count)) {
        SC_TRY(sc_add_job(round->cuda, job));
        job->task_count = 0;
    }
    char **pointer = sc_job_add_task(job, bytes, senders.count, target_count);
    for (int rank = senders.first; rank < senders.first + senders.count; rank++)
        *pointer++ = sc_chunk_address(round, rank, SC_INPUT, receivers.first);
    for (int index = 0; index < target_count; index++)
        *pointer++ = sc_chunk_address(round, targets[index], SC_OUTPUT, senders.first);
    return SYMCOLL_OK;
}

/* Each input byte is read once: a task has all senders if they are reduced, and all receivers if
 * they get the same. */
symcoll_status sc_job_add_results(const sc_round *round, sc_job *job, int first, int count) {
    const sc_call *call = round->call;
    const sc_kind_info *kind = &sc_kinds[call->kind];
    int senders = kind->reduces ? call->size : 1, receivers = kind->scatters ? 1 : count;
    for (int from = 0; from < call->size; from += senders)
        for (int to = first; to < first + count && sc_call_sends(call, from); to += receivers)
            SC_TRY(add_task(round, job, (rank_range){from, senders}, (rank_range){to, receivers}));
    return SYMCOLL_OK;
}
