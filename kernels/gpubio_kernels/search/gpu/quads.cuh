// HMMER's four-lane striped layout on a warp, for the domain stage, whose sums must be taken in HMMER's order.
//
// A warp takes eight vectors at a time, a "group": thread 4 * slot + lane has that lane of vector 8 * group + slot.
// What is independent between vectors runs 32 wide. For a chain along them, each slot's terms are broadcast in turn,
// and every thread applies those before its own. The shuffles do not depend on the chain, so they overlap it.
// A thread reads only the cells of a row that it wrote, unless a __syncwarp() says otherwise.
#pragma once
#include "gpu/common.cuh"

constexpr int SLOTS = 8;
#define EACH_SLOT(k) _Pragma("unroll") for (int k = 0; k < SLOTS; k++)
#define EACH_SLOT_DOWN(k) _Pragma("unroll") for (int k = SLOTS - 1; k >= 0; k--)

// A group's transitions. Those into a match state are also kept by their source node. Vectors that only fill up the
// last group have DD 1 and all else 0. CEILING is minus infinity past the profile's end, and infinity before.
enum Step { BM, MM, IM, DM, MD, MI, II, DD, MM_OUT, IM_OUT, DM_OUT, CEILING, STEPS };

// What is kept of each row outside the profile: the flanks, begin and end, the row's scale, and the factor from
// products to posteriors.
struct __align__(16) Record {
    float before, between, after, begin, end, scale, factor, unused;
};

// A row of `jobs`, as matrices.py lays it out. `spill` is where its row lives in global memory, or -1 for shared.
struct Job {
    i64 profile, start, length, whole, row, index, spill, matrix, columns_end;
};

constexpr float RESCALE_ABOVE = 1e4f;

__device__ __forceinline__ int quad_lane() { return threadIdx.x % 4; }
__device__ __forceinline__ int slot() { return threadIdx.x / 4; }
__device__ __forceinline__ float never() { return __int_as_float(0xff800000); }
__device__ __forceinline__ float greater(float a, float b) { return a > b ? a : b; }

__device__ __forceinline__ float from_slot(float value, int k) {
    return __shfl_sync(ALL_LANES, value, 4 * k + quad_lane());
}

__device__ __forceinline__ float lane_up(float value, float fill) {
    value = __shfl_up_sync(ALL_LANES, value, 1, 4);
    return quad_lane() > 0 ? value : fill;
}

__device__ __forceinline__ float lane_down(float value) {
    value = __shfl_down_sync(ALL_LANES, value, 1, 4);
    return quad_lane() < 3 ? value : 0;
}

__device__ __forceinline__ float quad_total(float value) {
    value += __shfl_xor_sync(ALL_LANES, value, 1);
    return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

// The value of the vector before (STEP 1) or after (-1). The slot at the group's edge takes `carried` instead, and
// leaves there what the next group needs.
template <int STEP> __device__ __forceinline__ float neighbour(float value, float &carried) {
    value = from_slot(value, (slot() + SLOTS - STEP) % SLOTS);
    if (slot() != (STEP > 0 ? 0 : SLOTS - 1)) return value;
    const float entering = carried;
    carried = value;
    return entering;
}

// What deletions bring into a lane from one, two and three lanes away.
struct Crossings {
    float near, far, farthest;

    __device__ __forceinline__ void extend(float by) { near *= by, far *= by, farthest *= by; }
    __device__ __forceinline__ float added_to(float deletion) const { return deletion + near + far + farthest; }
    __device__ __forceinline__ Crossings of_slot(int k) const {
        return {from_slot(near, k), from_slot(far, k), from_slot(farthest, k)};
    }
};

// The tables that every kernel of the stage takes.
struct Model {
    const i32 *shapes;       // (profiles, 3): first group, vectors, and whether crossings must be chained
    const float *steps;      // (groups, STEPS, 32)
    const float *odds;       // (letters, groups, 32)
    const float *crossings;  // (profiles, 4): the probability of deleting all of each lane
    u32 all_groups;
};

// One job, as one thread sees it.
struct Pass {
    const float *steps, *odds;
    const u8 *residues;
    float *cells;  // (groups, 4, 32): the current row
    u32 letter_stride;
    int vectors, groups, length;
    bool chained_crossings;
    float crossing, move, loop, chain;

    // `chain` is the probability of going on to another hit: 0.5, or 0 for a single hit.
    __device__ __forceinline__ Pass(const Model &model, const Job &job, const u8 *all_residues, float *shared,
                                    float *spills, float chain)
        : residues(all_residues + job.start),
          cells(job.spill < 0 ? shared : spills + job.spill),
          letter_stride(model.all_groups * WARP),
          length(job.length),
          chain(chain) {
        const i32 *shape = model.shapes + 3 * job.profile;
        steps = model.steps + i64(shape[0]) * STEPS * WARP, odds = model.odds + i64(shape[0]) * WARP;
        vectors = shape[1], groups = (vectors + SLOTS - 1) / SLOTS, chained_crossings = shape[2];
        crossing = model.crossings[4 * job.profile + quad_lane()];
        const float exits = 2 + 2 * chain;
        move = exits / (float(job.whole) + exits), loop = 1 - move;
    }

    __device__ __forceinline__ float step(int group, Step kind) const {
        return __ldg(steps + (group * STEPS + kind) * WARP + threadIdx.x);
    }
    __device__ __forceinline__ float step_of(int vector, Step kind) const {
        return __ldg(steps + (vector / SLOTS * STEPS + kind) * WARP + vector % SLOTS * 4 + quad_lane());
    }
    __device__ __forceinline__ const float *odds_of(u32 letter) const { return odds + u64(letter) * letter_stride; }
    __device__ __forceinline__ float &cell(int group, int kind) const {
        return cells[(4 * group + kind) * WARP + threadIdx.x];
    }
    __device__ __forceinline__ bool real(int group) const { return SLOTS * group + slot() < vectors; }
    __device__ __forceinline__ bool last(int group) const { return SLOTS * group + slot() == vectors - 1; }

    // Given each thread's value in the last group, what the last vector passes on to the start of the next lane.
    __device__ __forceinline__ float wrapped(float value, float fill) const {
        return lane_up(from_slot(value, (vectors - 1) % SLOTS), fill);
    }

    // `value` after deleting a whole lane, in either direction. See search/cpu/forward.py for the shortcut.
    template <int STEP> __device__ __forceinline__ float across_lane(float value) const {
        if (!chained_crossings) return value * crossing;
        for (int q = 0; q < vectors; q++) value *= step_of(STEP > 0 ? q : vectors - 1 - q, DD);
        return value;
    }

    // A thread's match value in a matrix of (length + 1, groups, 2, 32); its insert value is WARP further on.
    __device__ __forceinline__ i64 in_matrix(int row, int group) const {
        return (i64(row) * groups + group) * 2 * WARP + threadIdx.x;
    }
};
