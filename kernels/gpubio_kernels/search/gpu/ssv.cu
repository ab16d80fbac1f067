// ssv: the gain of the best ungapped diagonal of every profile against every sequence.
//
// Profiles are packed into tiles of 64 half-lanes with DEPTH nodes each, and end in at least one node that zeroes any
// score. A profile longer than a tile makes a chain of tiles. A warp keeps a tile's whole row in registers, so a
// pair of cells costs one add, at most one maximum, and four bytes read from shared memory, which set the pace.
//
// In      table (tiles, letters, DEPTH / 4, 32, 4, 2): halves, the emission scores over 256; the last letter is blank.
//         owners (tiles, 32, 2): each half-lane's profile, or -1. chains (chain count + 1): each one's first tile.
//         words, targets (target_count): the sequences; one word past the last must be readable.
// Scratch edges (chains of several tiles, which come first; edge_words; 4): halves, a tile's last column.
// Out     gains (target_count, profile_count), stopping at 255. It must start as zeros.
// Launch  (chains, any number of batches) blocks, with letters * DEPTH * 128 bytes of shared memory.
// Exact   Equal to the reference.
#include "search/gpu/halves.cuh"
#include "search/gpu/records.cuh"

constexpr int THREADS = 256;
constexpr int LETTER_STRIDE = DEPTH / 4 * WARP;  // in 16-byte vectors

// The best score in each half of this lane. `edge` brings the column before the tile, and takes away its last.
template <bool CHAINED>
__device__ __forceinline__ u32 scan_tile(const uint4 *own_table, const u32 *words, int word_count, uint2 *edge,
                                         bool first_tile) {
    const bool reads_edge = CHAINED && !first_tile && lane_id() == 0;
    u32 row[DEPTH] = {}, best = 0, next_word = words[0];
    uint2 next_edge = reads_edge ? edge[0] : make_uint2(0, 0);
#pragma unroll 1
    for (int at = 0; at < word_count; at++) {
        const u32 word = next_word, entering[4] = {next_edge.x << 16, next_edge.x, next_edge.y << 16, next_edge.y};
        u32 leaving[4];
        next_word = words[at + 1];
        if (reads_edge && at + 1 < word_count) next_edge = edge[at + 1];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint4 *scores = own_table + (word >> 8 * i & 255) * LETTER_STRIDE;
            // Lane 0 gets the tile's last node, which is zero unless a profile runs on into the next tile.
            u32 before = leaving[i] = __shfl_sync(ALL_LANES, row[DEPTH - 1], lane_id() + WARP - 1);
            if (CHAINED && lane_id() == 0) before = entering[i];
            before = __byte_perm(before, row[DEPTH - 1], 0x5432);
#pragma unroll
            for (int r = DEPTH - 4; r >= 0; r -= 4) {
                const uint4 four = scores[r / 4 * WARP];
                row[r + 3] = add_clamped(row[r + 2], four.w);
                row[r + 2] = add_clamped(row[r + 1], four.z);
                row[r + 1] = add_clamped(row[r], four.y);
                row[r] = add_clamped(r ? row[r ? r - 1 : 0] : before, four.x);
                best = greatest_of_three(greatest_of_three(best, row[r + 3], row[r + 2]), row[r + 1], row[r]);
            }
        }
        if (CHAINED && lane_id() == 0)
            edge[at] =
                make_uint2(__byte_perm(leaving[0], leaving[1], 0x7632), __byte_perm(leaving[2], leaving[3], 0x7632));
    }
    return best;
}

// How a tile's half-lanes group into profiles, for one lane.
struct Groups {
    u32 low_rank, high_rank;  // how many groups end before each half, shifted above the scores
    i32 low_ends, high_ends;  // the profile whose group ends with each half, or -1

    __device__ explicit Groups(int2 owner) {
        const int next = __shfl_down_sync(ALL_LANES, owner.x, 1);
        const bool low = owner.x != owner.y, high = lane_id() == WARP - 1 || owner.y != next;
        const u32 earlier = (1u << lane_id()) - 1;
        low_rank = (__popc(__ballot_sync(ALL_LANES, low) & earlier) + __popc(__ballot_sync(ALL_LANES, high) & earlier))
                   << 16;
        high_rank = low_rank + (low << 16);
        low_ends = low ? owner.x : -1, high_ends = high ? owner.y : -1;
    }

    // With rank above score, a running maximum across the warp is each group's maximum at its end.
    __device__ void store_best(u32 scores, u8 *gains, bool chained) const {
        u32 low = low_rank | (scores & 0xffff), high = max(low, high_rank | scores >> 16);
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2)
            high = max(high, __shfl_up_sync(ALL_LANES, high, distance));
        const u32 earlier = __shfl_up_sync(ALL_LANES, high, 1);
        if (lane_id()) low = max(low, earlier);
        if (low_ends >= 0) gains[low_ends] = max(min(low & 0xffff, 255u), chained ? u32(gains[low_ends]) : 0u);
        if (high_ends >= 0) gains[high_ends] = max(min(high & 0xffff, 255u), chained ? u32(gains[high_ends]) : 0u);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    ssv(const u16 *__restrict__ table, int letters, const i32 *__restrict__ owners, const i32 *__restrict__ chains,
        u32 profile_count, const u32 *__restrict__ words, const i32 *__restrict__ targets, u32 target_count, u16 *edges,
        u32 edge_words, u8 *gains) {
    DYNAMIC_SHARED(uint4, shared_table);
    __shared__ u32 taken;
    const Target *const all_targets = reinterpret_cast<const Target *>(targets);
    const int first = chains[blockIdx.x], end = chains[blockIdx.x + 1], vectors = letters * LETTER_STRIDE;
    const bool chained = end - first > 1;

    for (int tile = first; tile < end; tile++) {
        __syncthreads();
        if (threadIdx.x == 0) taken = 0;
        const uint4 *source = reinterpret_cast<const uint4 *>(table) + i64(tile) * vectors;
        for (int i = threadIdx.x; i < vectors; i += THREADS) shared_table[i] = source[i];
        __syncthreads();
        const Groups groups(reinterpret_cast<const int2 *>(owners)[tile * WARP + lane_id()]);

        // A batch is every gridDim.y-th sequence, so batches cost about the same.
        for (;;) {
            const u32 turn = __shfl_sync(ALL_LANES, lane_id() == 0 ? atomicAdd(&taken, 1u) : 0u, 0);
            const u32 index = turn * gridDim.y + blockIdx.y;
            if (index >= target_count) break;
            const u32 word = all_targets[index].word;
            const int word_count = (all_targets[index].length + 3) / 4;
            if (!word_count) continue;
            u32 best;
            if (chained) {
                uint2 *edge =
                    reinterpret_cast<uint2 *>(edges) + u64(blockIdx.x) * edge_words + (word - all_targets[0].word);
                best = scan_tile<true>(shared_table + lane_id(), words + word, word_count, edge, tile == first);
            } else {
                best = scan_tile<false>(shared_table + lane_id(), words + word, word_count, nullptr, true);
            }
            groups.store_best(as_integers(best), gains + u64(index) * profile_count, chained);
        }
    }
}
