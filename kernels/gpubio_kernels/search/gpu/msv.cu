// msv: the raw MSV score of each pair in a section of a list, with overflow at 255. See rows.cuh.
//
// Exact   Equal to the reference.
#define GAPPED 0
#define STATES 1
#define NONE 0
#include "search/gpu/best_paths.cuh"

extern "C" __global__ void __launch_bounds__(PAIR_THREADS)
    msv(u32 *list, int section, const i32 *__restrict__ profiles, u32 profile_count, const i32 *__restrict__ targets,
        const u32 *__restrict__ words, const i16 *__restrict__ emissions, u32 columns, i32 *scratch,
        u32 scratch_columns, u8 *__restrict__ scores) {
    DECLARE_LANES(PAIR_THREADS);
    GLOBAL u32 *own = list + SECTION_WORDS * section;
    for (u32 i = take(WITH_LANES own); i < own[SECTION_LENGTH]; i = take(WITH_LANES own)) {
        const Pair pair = pair_of(list[own[SECTION_START] + i], profiles, profile_count, targets);
        const int entry = pair.profile.msv_entry + pair.target.msv_move, ceiling = MSV_OVERFLOW - pair.profile.msv_bias;
        Rows rows;
        start_rows(WITH_LANES &rows, pair.profile, emissions, emissions, columns, scratch, scratch_columns);
        const int best = best_chain(WITH_LANES &rows, (GLOBAL const u8 *)(words + pair.target.word), pair.target.length,
                                    0, MSV_BASE, -MSV_EXIT, -entry, ceiling);
        if (lane_id() == 0) scores[pair.number] = best < ceiling ? best : MSV_OVERFLOW;
    }
}
