// The records that layout.py lays out, and the lists of pairs that pass from stage to stage.
//
// Pair number n compares sequence n / profile_count with profile n % profile_count. Sequences come longest first,
// so a list, which keeps roughly this order, starts its longest work first and has like lengths side by side.
#pragma once
#include "gpu/common.cuh"

struct Profile {
    i32 column;  // its first in the striped tables
    i32 nodes;
    i32 depth;  // nodes a lane; a tile is WARP * depth columns
    i32 tiles;
    i32 msv_bias, msv_entry;
};

struct Target {
    u32 word;  // its first in the packed residues, which hold four letters to a word
    i32 length;
    i32 msv_move, viterbi_move;
    float null_score;
    float stay_nats, end_nats;  // the null score's two terms, as the bias score rounds them
};

struct Pair {
    Profile profile;
    Target target;
    u32 profile_index, target_index;

    __device__ Pair(u32 number, const i32 *profiles, u32 profile_count, const i32 *targets)
        : profile_index(number % profile_count), target_index(number / profile_count) {
        profile = reinterpret_cast<const Profile *>(profiles)[profile_index];
        target = reinterpret_cast<const Target *>(targets)[target_index];
    }

    __device__ const u8 *letters(const u32 *words) const { return reinterpret_cast<const u8 *>(words + target.word); }
};

// A list is its length, the cursor of the warps that consume it, then pair numbers.
constexpr int LIST_LENGTH = 0, LIST_CURSOR = 1, LIST_HEADER = 2;

// Adds the pairs of the lanes that `keep`, with one atomic operation. The whole warp calls it.
__device__ __forceinline__ void append(u32 *list, bool keep, u32 number) {
    u32 keeping = __ballot_sync(ALL_LANES, keep);
    if (!keeping) return;
    u32 start = lane_id() == 0 ? atomicAdd(list + LIST_LENGTH, u32(__popc(keeping))) : 0;
    start = __shfl_sync(ALL_LANES, start, 0);
    if (keep) list[LIST_HEADER + start + __popc(keeping & ((1u << lane_id()) - 1))] = number;
}

// Gives the whole warp the next pair that no other warp has taken; false when there is none.
__device__ __forceinline__ bool take(u32 *list, u32 &number) {
    u32 index = lane_id() == 0 ? atomicAdd(list + LIST_CURSOR, 1u) : 0;
    index = __shfl_sync(ALL_LANES, index, 0);
    if (index >= list[LIST_LENGTH]) return false;
    number = list[LIST_HEADER + index];
    return true;
}

// The units of the integer filters, as in search/scores.py.
constexpr int MSV_BASE = 190, MSV_EXIT = 3, MSV_OVERFLOW = 255;
constexpr int VITERBI_BASE = 12000, VITERBI_EXIT = -500, VITERBI_OVERFLOW = 32767;
