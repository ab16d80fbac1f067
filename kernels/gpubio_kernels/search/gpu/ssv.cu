// ssv: the gain of the best ungapped diagonal of every profile against every sequence.
//
// Profiles are packed into tiles of 64 half-lanes with DEPTH nodes each, and end in at least one node that zeroes any
// score. A profile longer than a tile makes a chain of tiles. A warp keeps a tile's whole row in registers, so a
// pair of cells costs one add, at most one maximum, and four bytes read from shared memory, which set the pace.
//
// In      table (tiles, letters, DEPTH / 4, 32, 4, 2): halves, the emission scores over 256; the last letter is blank.
//         owners (tiles, 32, 2): each half-lane's profile, or -1. chains (chain count + 1): each one's first tile.
//         words, targets (target_count): the sequences, longest first; one word past the last must be readable.
// Scratch edges (chains of several tiles, which come first; edge_words; 4): a tile's last column.
// Out     gains (target_count, profile_count), stopping at 255. It must start as zeros.
// Launch  (chains, any number of batches) blocks of whole warps, with letters * DEPTH * 128 bytes of shared memory.
// Exact   Equal to the reference.
#include "search/gpu/halves.cuh"
#include "search/gpu/records.cuh"

#define MOST_THREADS 256
#define FOURS (DEPTH / 4)
#define LETTER_STRIDE (FOURS * WARP)  // in 16-byte vectors

FUNCTION uint4 moved_on(u32 before, uint4 four) { return make_uint4(before, four.x, four.y, four.z); }

// The best score in each half of this lane. `edge` brings the column before the tile, and takes away its last.
// Past `word_count`, it reads `blanks`.
FUNCTION u32 scan_tile(LANES const bool chained, LOCAL const uint4 *own_table, GLOBAL const u32 *words, int word_count,
                       int steps, u32 blanks, GLOBAL uint2 *edge, bool first_tile) {
    const bool has_edge = chained && lane_id() == 0, reads_edge = has_edge && !first_tile;
    uint4 row[FOURS];
    UNROLLED for (int r = 0; r < FOURS; r++) row[r] = make_uint4(0, 0, 0, 0);
    Greatest best = 0;
    u32 next_word = words[0];
    uint2 next_edge = reads_edge && word_count ? edge[0] : make_uint2(0, 0);
    ROLLED for (int at = 0; at < steps; at++) {
        const bool real = INDEPENDENT_WARPS || at < word_count;
        const u32 word = real ? next_word : blanks;
        if (real) next_word = words[at + 1];

        // What leaves a lane in the next four rows is already in its last four nodes, so one exchange serves them all.
        uint4 last = row[FOURS - 1];
        u32 leaving[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            leaving[i] = last.w;
            last =
                add_clamped(moved_on(0, last), own_table[(word >> 8 * i & 255) * LETTER_STRIDE + (FOURS - 1) * WARP]);
        }
        const uint2 highs =
            make_uint2(__byte_perm(leaving[0], leaving[1], 0x7632), __byte_perm(leaving[2], leaving[3], 0x7632));
        // Lane 0 gets the tile's last node, which is zero unless a profile runs on into the next tile.
        uint2 entering = shuffle_two_from(WITH_LANES highs, lane_id() + WARP - 1);
        if (has_edge && real) {
            edge[at] = entering, entering = next_edge;
            if (reads_edge && at + 1 < word_count) next_edge = edge[at + 1];
        }

        UNROLLED for (int i = 0; i < 4; i++) {
            LOCAL const uint4 *scores = own_table + (word >> 8 * i & 255) * LETTER_STRIDE;
            const u32 before = __byte_perm(i < 2 ? entering.x : entering.y, row[FOURS - 1].w, i % 2 ? 0x5432 : 0x5410);
            UNROLLED for (int r = FOURS - 1; r >= 0; r--) {
                row[r] = add_clamped(moved_on(r ? row[r ? r - 1 : 0].w : before, row[r]), scores[r * WARP]);
                best = raised(best, row[r]);
            }
        }
        end_of_round();
    }
    return as_integers(best);
}

// How a tile's half-lanes group into profiles, for one lane.
typedef struct {
    u32 low_rank, high_rank;  // how many groups end before each half, shifted above the scores
    i32 low_ends, high_ends;  // the profile whose group ends with each half, or -1
} Groups;

FUNCTION Groups groups_of(LANES int2 owner) {
    const int next = shuffle_from(WITH_LANES owner.x, lane_id() + 1);
    const bool low = owner.x != owner.y, high = lane_id() == WARP - 1 || owner.y != next;
    const u32 earlier = (1u << lane_id()) - 1, lows = ballot(WITH_LANES low), highs = ballot(WITH_LANES high);
    const u32 rank = (__popc(lows & earlier) + __popc(highs & earlier)) << 16;
    const Groups groups = {rank, rank + (low << 16), low ? owner.x : -1, high ? owner.y : -1};
    return groups;
}

FUNCTION void store_gain(GLOBAL u8 *gain, u32 score, bool chained) {
    *gain = max(min(score & 0xffff, 255u), chained ? (u32)*gain : 0u);
}

// With rank above score, a running maximum across the warp is each group's maximum at its end.
FUNCTION void store_best(LANES Groups groups, u32 scores, GLOBAL u8 *gains, bool chained, bool real) {
    u32 low = groups.low_rank | (scores & 0xffff), high = max(low, groups.high_rank | scores >> 16);
    UNROLLED for (int by = 1; by < WARP; by *= 2) high = max(high, shuffle_up(WITH_LANES high, by));
    const u32 earlier = shuffle_up(WITH_LANES high, 1);
    if (lane_id()) low = max(low, earlier);
    if (real && groups.low_ends >= 0) store_gain(gains + groups.low_ends, low, chained);
    if (real && groups.high_ends >= 0) store_gain(gains + groups.high_ends, high, chained);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 3)
    ssv(const u16 *__restrict__ table, int letters, const i32 *__restrict__ owners, const i32 *__restrict__ chains,
        u32 profile_count, const u32 *__restrict__ words, const i32 *__restrict__ targets, u32 target_count, u16 *edges,
        u32 edge_words, u8 *gains) {
    DYNAMIC_SHARED(uint4, shared_table);
    DECLARE_LANES(MOST_THREADS);
    GLOBAL const Target *const all = (GLOBAL const Target *)targets;
    const int first = chains[blockIdx.x], end = chains[blockIdx.x + 1], vectors = letters * LETTER_STRIDE;
    const bool chained = end - first > 1;
    const u32 warps = blockDim.x / WARP, blanks = (letters - 1) * 0x01010101u;

    for (int tile = first; tile < end; tile++) {
        GLOBAL const uint4 *source = (GLOBAL const uint4 *)table + (i64)tile * vectors;
        for (int i = threadIdx.x; i < vectors; i += blockDim.x) shared_table[i] = load_scores(source + i);
        __syncthreads();
        const Groups groups = groups_of(WITH_LANES((GLOBAL const int2 *)owners)[tile * WARP + lane_id()]);

        // Batches take turns at the sequences, a few neighbours at a time, so they cost about the same.
        for (u32 longest = blockIdx.y * warps; longest < target_count; longest += gridDim.y * warps) {
            const bool real = longest + threadIdx.x / WARP < target_count;
            const u32 index = real ? longest + threadIdx.x / WARP : longest, word = all[index].word;
            const int count = real ? (all[index].length + 3) / 4 : 0;
            const int steps = INDEPENDENT_WARPS ? count : (all[longest].length + 3) / 4;
            GLOBAL uint2 *edge = (GLOBAL uint2 *)edges + (u64)blockIdx.x * edge_words + (word - all[0].word);
            LOCAL const uint4 *own = shared_table + lane_id();
#if INDEPENDENT_WARPS  // a loop for each case
            const u32 best = chained ? scan_tile(true, own, words + word, count, steps, blanks, edge, tile == first)
                                     : scan_tile(false, own, words + word, count, steps, blanks, edge, true);
#else
            const u32 best =
                scan_tile(WITH_LANES chained, own, words + word, count, steps, blanks, edge, tile == first);
#endif
            store_best(WITH_LANES groups, best, gains + (u64)index * profile_count, chained, real);
            end_of_round();
        }
        __syncthreads();
    }
}
