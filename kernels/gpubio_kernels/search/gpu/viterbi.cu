// viterbi: the raw Viterbi score of each pair in a section of a list, with overflow at 32767. See rows.cuh.
//
// Exact   Equal to the reference.
#define GAPPED 1
#define STATES 2
#define NONE (-(1 << 28))
#include "search/gpu/best_paths.cuh"

extern "C" __global__ void __launch_bounds__(PAIR_THREADS, 1)
    viterbi(u32 *list, int section, const i32 *__restrict__ profiles, u32 profile_count,
            const i32 *__restrict__ targets, const u32 *__restrict__ words, const i16 *__restrict__ emissions,
            const i16 *__restrict__ transitions, u32 columns, i32 *scratch, u32 scratch_columns,
            i16 *__restrict__ scores) {
    DECLARE_LANES(PAIR_THREADS);
    GLOBAL u32 *own = list + SECTION_WORDS * section;
    for (u32 i = take(WITH_LANES own); i < own[SECTION_LENGTH]; i = take(WITH_LANES own)) {
        const Pair pair = pair_of(list[own[SECTION_START] + i], profiles, profile_count, targets);
        Rows rows;
        start_rows(WITH_LANES &rows, pair.profile, emissions, transitions, columns, scratch, scratch_columns);
        const int best = best_chain(WITH_LANES &rows, (GLOBAL const u8 *)(words + pair.target.word), pair.target.length,
                                    -32768, VITERBI_BASE, VITERBI_EXIT, pair.target.viterbi_move, VITERBI_OVERFLOW);
        if (lane_id() == 0) scores[pair.number] = min(best, VITERBI_OVERFLOW);
    }
}
