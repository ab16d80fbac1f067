// forward: the Forward score in nats of each pair in a section of a list. See rows.cuh.
//
// Exact   To the rounding of single precision. Only the domain stage has HMMER's own order of sums.
#include "gpu/common.cuh"

typedef float Value;
typedef float Stored;
#define GAPPED 1
#define STATES 2
#define NONE 0.0f
#define BITS __float_as_int
#define FROM_BITS __int_as_float
#define times(a, b) ((a) * (b))
#define times_plus fmaf
#define ending(end, match, deletion) ((end) + ((match) + (deletion)))

#include "search/gpu/rows.cuh"

FUNCTION float all_chains(LANES Rows *rows, GLOBAL const u8 *letters, int length) {
    const float move = 3.0f / (length + 3), loop = 1 - move;
    float before = 1, after = 0;  // `after` is the odds of each of the two flanks that follow a hit
    int exponent = 0;
    u32 letter = letters[0];
    ROLLED for (int i = 0; i < length; i++) {
        const u32 next = letters[i + 1];
        float end = 0;
        advance(WITH_LANES rows, letter, (before + after) * move, &end);
        letter = next;
        end = warp_sum(WITH_LANES end);
        before *= loop;
        after = fmaf(after, loop, end / 2);
        if (end > 65536) {
            const int power = (__float_as_int(end) >> 23) - 127;
            const float shrink = __int_as_float((127 - power) << 23);
#if TILED
            for (int k = 0; k < rows->tiles * STATES * DEPTH; k++) rows->saved[k * WARP] *= shrink;
#else
            EACH_STATE(s, q) rows->tile.state[s][q] *= shrink;
#endif
            before *= shrink, after *= shrink, exponent += power;
        }
        end_of_round();
    }
    return logf(after * move) + exponent * 0.69314718f;
}

extern "C" __global__ void __launch_bounds__(PAIR_THREADS)
    forward(u32 *list, int section, const i32 *__restrict__ profiles, u32 profile_count,
            const i32 *__restrict__ targets, const u32 *__restrict__ words, const float *__restrict__ emissions,
            const float *__restrict__ transitions, u32 columns, float *scratch, u32 scratch_columns,
            float *__restrict__ scores) {
    DECLARE_LANES(PAIR_THREADS);
    GLOBAL u32 *own = list + SECTION_WORDS * section;
    for (u32 i = take(WITH_LANES own); i < own[SECTION_LENGTH]; i = take(WITH_LANES own)) {
        const Pair pair = pair_of(list[own[SECTION_START] + i], profiles, profile_count, targets);
        Rows rows;
        start_rows(WITH_LANES &rows, pair.profile, emissions, transitions, columns, scratch, scratch_columns);
        const float score =
            all_chains(WITH_LANES &rows, (GLOBAL const u8 *)(words + pair.target.word), pair.target.length);
        if (lane_id() == 0) scores[pair.number] = score;
    }
}
