/* A kernel's side of the meetings that engines/cuda/meetings.c describes. */
#pragma once

#include "engines/cuda/module.h"
#include "modules/cuda/kernel_list.h"

struct GateScratch {
    unsigned entered, left, verdict; /* zero between kernels */
    unsigned meetings;               /* counted in twos; odd once one has failed */
};
static_assert(sizeof(GateScratch) <= SC_GATE_SCRATCH_BYTES, "the engine provides the scratch");

enum : unsigned { POLLS_PER_COMPLAINT = 2048, WORD_BYTES = 8, WARP = 32 };
static_assert(SC_BLOCK_THREADS / WARP >= SC_MEETING_RANKS, "some thread waits for each peer");

template <typename Word> __device__ inline Word load_flag(Word *flag) {
    return __nv_atomic_load_n(flag, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_SYSTEM);
}

template <typename Word> __device__ inline void store_flag(Word *flag, Word value) {
    __nv_atomic_store_n(flag, value, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_SYSTEM);
}

/* Tells the host whom this thread waits for, and what it found there. Whether to go on waiting. */
__device__ inline bool complain(const sc_gate &gate, int peer, unsigned found, unsigned meeting) {
    unsigned calls = gate.tag >> SC_TAG_SHIFT | (found ? found : gate.tag) >> SC_TAG_SHIFT << 16;
    store_flag(&gate.complaints[peer], uint64_t(meeting | 1) << 32 | calls);
    return load_flag(gate.failure) == 0;
}

/* Each half of a cell is 4 bytes of data and a tag, and arrives as a whole. */
__device__ inline void store_cell(char *cell, uint2 data, unsigned tag) {
    asm volatile("{ .reg .b64 low, high; mov.b64 low, {%1, %3}; mov.b64 high, {%2, %3};"
                 "st.relaxed.sys.global.v2.b64 [%0], {low, high}; }" ::"l"(cell),
                 "r"(data.x), "r"(data.y), "r"(tag)
                 : "memory");
}

__device__ inline uint4 load_cell(const char *cell) {
    uint4 found;
    asm volatile("{ .reg .b64 low, high; ld.relaxed.sys.global.v2.b64 {low, high}, [%4];"
                 "mov.b64 {%0, %1}, low; mov.b64 {%2, %3}, high; }"
                 : "=r"(found.x), "=r"(found.y), "=r"(found.z), "=r"(found.w)
                 : "l"(cell)
                 : "memory");
    return found;
}

__device__ inline bool is_whole_word(const char *buffer, unsigned at, unsigned bytes) {
    return at + WORD_BYTES <= bytes && reinterpret_cast<uintptr_t>(buffer) % 4 == 0;
}

/* The word at `at` in a buffer of `bytes`, as far as that reaches. */
__device__ inline uint2 read_word(const char *buffer, unsigned at, unsigned bytes) {
    if (is_whole_word(buffer, at, bytes)) {
        const auto *halves = reinterpret_cast<const unsigned *>(buffer + at);
        return {halves[0], halves[1]};
    }
    uint64_t word = 0;
#pragma unroll 1
    for (unsigned end = min(at + WORD_BYTES, bytes); end > at; end--)
        word = word << 8 | uint8_t(buffer[end - 1]);
    return {unsigned(word), unsigned(word >> 32)};
}

__device__ inline void write_word(char *buffer, unsigned at, unsigned bytes, uint2 data) {
    if (is_whole_word(buffer, at, bytes)) {
        auto *halves = reinterpret_cast<unsigned *>(buffer + at);
        halves[0] = data.x;
        halves[1] = data.y;
        return;
    }
    uint64_t word = uint64_t(data.y) << 32 | data.x;
#pragma unroll 1
    for (unsigned end = min(at + WORD_BYTES, bytes); at < end; at++, word >>= 8)
        buffer[at] = char(word);
}

__device__ inline char *cell_of(const sc_gate &gate, unsigned meeting, int receiver, int sender,
                                unsigned at) {
    unsigned slot = meeting / 2 % 2 * SC_MEETING_RANKS + sender;
    return gate.mailboxes[receiver] + (slot * SC_SLOT_BYTES + 2 * at);
}

/* Warps take the peers in turn, a word for each thread at a time, until `visit` gives false. */
template <typename Visit>
__device__ inline bool for_each_word(const sc_gate &gate, unsigned bytes, Visit visit) {
    const unsigned peers = gate.size - 1;
#pragma unroll 1
    for (unsigned turn = threadIdx.x / WARP;; turn += SC_BLOCK_THREADS / WARP) {
        unsigned at = (turn / peers * WARP + threadIdx.x % WARP) * WORD_BYTES;
        if (at > 0 && at >= bytes)
            return true;
        int peer = gate.rank + 1 + int(turn % peers);
        if (!visit(peer < gate.size ? peer : peer - gate.size, at))
            return false;
    }
}

/* For all threads of one block. Whether the peers came. Data needs no fence, as it travels with its
 * tag; without any, the meeting orders all that came before it and after it. */
__device__ inline bool meet(const sc_gate &gate, unsigned parcel_bytes) {
    auto *scratch = static_cast<GateScratch *>(gate.scratch);
    const unsigned meeting = load_flag(&scratch->meetings);
    auto send = [&](int peer, unsigned at) {
        const sc_gate_parcel &parcel = gate.parcels[peer];
        uint2 data = {};
        if (parcel_bytes == 0)
            __threadfence_system();
        else
            data = read_word(parcel.from, at, parcel.sent);
        if ((at == 0 || at < parcel.sent) && meeting % 2 == 0)
            store_cell(cell_of(gate, meeting, peer, gate.rank, at), data, gate.tag);
        return true;
    };
    auto receive = [&](int peer, unsigned at) {
        const sc_gate_parcel &parcel = gate.parcels[peer];
        if (at > 0 && at >= parcel.received)
            return true;
        char *cell = cell_of(gate, meeting, gate.rank, peer, at);
        uint4 found;
#pragma unroll 1
        for (unsigned polls = 1;
             found = load_cell(cell), found.y != gate.tag || found.w != gate.tag; polls++)
            if (polls % POLLS_PER_COMPLAINT == 0 && !complain(gate, peer, found.y, meeting))
                return false;
        store_cell(cell, {}, 0);
        if (parcel_bytes == 0)
            __threadfence_system();
        else
            write_word(parcel.to, at, parcel.received, {found.x, found.z});
        return true;
    };
    for_each_word(gate, parcel_bytes, send);
    bool met = __syncthreads_and(meeting % 2 == 0 && for_each_word(gate, parcel_bytes, receive));
    if (threadIdx.x == 0)
        store_flag(&scratch->meetings, met ? meeting + 2 : meeting | 1);
    return met;
}
