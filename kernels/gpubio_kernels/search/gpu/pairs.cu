// msv, viterbi, forward: one filter's score for each pair of a list.
//
// In      list: the pairs, with its cursor at 0. profiles, targets, words: see records.cuh.
//         emissions (letters, columns) and transitions (8, columns): striped as rows.cuh describes.
// Scratch (warps of the grid, 2, scratch_columns), where scratch_columns is the most of any profile of several tiles.
// Out     scores, at each listed pair's number. No sequence of a listed pair may be empty.
// Launch  Any number of blocks of PAIR_THREADS. Each warp takes pairs until none is left.
// Exact   MSV and Viterbi equal the reference: raw scores, with overflow at 255 and 32767.
//         Forward is in nats, in single precision.
#include "search/gpu/rows.cuh"

template <int DEPTH> struct Ungapped {
    typedef int Value;
    typedef i16 Stored;
    static constexpr int Q = DEPTH, STATES = 1;
    static constexpr Value NONE = 0;
    Value state[STATES][Q];  // the match state of the node before

    __device__ __forceinline__ void load_tables(const Tables<Stored> &) {}

    __device__ __forceinline__ void step(const Stored *emissions, Value begin, Value (&carried)[2], Value &end) {
        Value match[Q];
        EACH_NODE(q) end = max(end, match[q] = max(state[0][q], begin) + emissions[q * WARP]);
        EACH_NODE(q) state[0][q] = q ? match[q ? q - 1 : 0] : pass_on(match[Q - 1], carried[0]);
    }
};

template <int Q> using BestPaths = Gapped<MaxPlus, Q>;
template <int Q> using AllPaths = Gapped<SumProduct, Q>;

// The best end score, or the first that reaches `ceiling`. The flanks loop for free, so the begin state changes only
// when an end score passes `rising`, and a vote takes the place of a reduction in nearly every row.
template <class Rows>
__device__ __forceinline__ int best_chain(Rows &rows, const u8 *letters, int length, int floor, int base, int exit,
                                          int move, int ceiling) {
    int best = floor, begin = base + move, rising = min(base - exit, ceiling - 1);
    u32 letter = letters[0];
#pragma unroll 1
    for (int i = 0; i < length; i++) {
        const u32 next = letters[i + 1];
        rows.advance(letter, begin, best);
        letter = next;
        if (__any_sync(ALL_LANES, best > rising)) {
            rising = warp_max(best);
            if (rising >= ceiling) break;
            begin = rising + exit + move;
        }
    }
    return warp_max(best);
}

template <class Rows> __device__ __forceinline__ float all_chains(Rows &rows, const u8 *letters, int length) {
    const float move = 3.0f / (length + 3), loop = 1 - move;
    float before = 1, after = 0;  // `after` is the odds of each of the two flanks that follow a hit
    int exponent = 0;
    u32 letter = letters[0];
#pragma unroll 1
    for (int i = 0; i < length; i++) {
        const u32 next = letters[i + 1];
        float end = 0;
        rows.advance(letter, (before + after) * move, end);
        letter = next;
        end = warp_sum(end);
        before *= loop;
        after = fmaf(after, loop, end / 2);
        if (end > 65536) {
            const int power = (__float_as_int(end) >> 23) - 127;
            const float shrink = __int_as_float((127 - power) << 23);
            rows.scale(shrink);
            before *= shrink, after *= shrink, exponent += power;
        }
    }
    return logf(after * move) + exponent * 0.69314718f;
}

extern "C" __global__ void __launch_bounds__(PAIR_THREADS)
    msv(u32 *list, const i32 *__restrict__ profiles, u32 profile_count, const i32 *__restrict__ targets,
        const u32 *__restrict__ words, const i16 *__restrict__ emissions, u32 columns, i32 *scratch,
        u32 scratch_columns, u8 *__restrict__ scores) {
    for (u32 number; take(list, number);) {
        const Pair pair(number, profiles, profile_count, targets);
        const int entry = pair.profile.msv_entry + pair.target.msv_move, ceiling = MSV_OVERFLOW - pair.profile.msv_bias;
        const Tables<i16> tables = {emissions, emissions, columns};
        const int best = with_rows<Ungapped>(pair.profile, tables, scratch, scratch_columns, [&](auto rows) {
            return best_chain(rows, pair.letters(words), pair.target.length, 0, MSV_BASE, -MSV_EXIT, -entry, ceiling);
        });
        if (lane_id() == 0) scores[number] = best < ceiling ? best : MSV_OVERFLOW;
    }
}

extern "C" __global__ void __launch_bounds__(PAIR_THREADS)
    viterbi(u32 *list, const i32 *__restrict__ profiles, u32 profile_count, const i32 *__restrict__ targets,
            const u32 *__restrict__ words, const i16 *__restrict__ emissions, const i16 *__restrict__ transitions,
            u32 columns, i32 *scratch, u32 scratch_columns, i16 *__restrict__ scores) {
    for (u32 number; take(list, number);) {
        const Pair pair(number, profiles, profile_count, targets);
        const Tables<i16> tables = {emissions, transitions, columns};
        const int best = with_rows<BestPaths>(pair.profile, tables, scratch, scratch_columns, [&](auto rows) {
            return best_chain(rows, pair.letters(words), pair.target.length, -32768, VITERBI_BASE, VITERBI_EXIT,
                              pair.target.viterbi_move, VITERBI_OVERFLOW);
        });
        if (lane_id() == 0) scores[number] = min(best, VITERBI_OVERFLOW);
    }
}

extern "C" __global__ void __launch_bounds__(PAIR_THREADS)
    forward(u32 *list, const i32 *__restrict__ profiles, u32 profile_count, const i32 *__restrict__ targets,
            const u32 *__restrict__ words, const float *__restrict__ emissions, const float *__restrict__ transitions,
            u32 columns, float *scratch, u32 scratch_columns, float *__restrict__ scores) {
    for (u32 number; take(list, number);) {
        const Pair pair(number, profiles, profile_count, targets);
        const Tables<float> tables = {emissions, transitions, columns};
        const float score = with_rows<AllPaths>(pair.profile, tables, scratch, scratch_columns, [&](auto rows) {
            return all_chains(rows, pair.letters(words), pair.target.length);
        });
        if (lane_id() == 0) scores[number] = score;
    }
}
