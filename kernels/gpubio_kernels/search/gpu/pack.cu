// pack_residues: puts sequences in the order of `targets`, each starting on a word and padded with `blank`.
//
// In      residues, as the host has them; sources (count), where each target starts in them; targets (count).
// Out     words.
// Launch  32 threads per target.
#include "search/gpu/records.cuh"

extern "C" __global__ void pack_residues(const u8 *__restrict__ residues, const i64 *__restrict__ sources,
                                         const i32 *__restrict__ targets, u32 count, u32 blank,
                                         u32 *__restrict__ words) {
    const i64 index = thread_number() / WARP;
    if (index >= count) return;
    const Target target = ((GLOBAL const Target *)targets)[index];
    GLOBAL const u8 *source = residues + sources[index];
    for (int at = 4 * (thread_number() % WARP); at < target.length; at += 4 * WARP) {
        u32 word = 0;
        UNROLLED for (int i = 0; i < 4; i++)
            word |= (at + i < target.length ? min((u32)source[at + i], blank) : blank) << 8 * i;
        words[target.word + at / 4] = word;
    }
}
