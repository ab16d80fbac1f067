// Runs one pair on one warp, a row at a time, for a profile of any length.
//
// Each lane has Q consecutive nodes, and a table's column for its node q is 32 * q + lane within the tile. A profile
// of one tile keeps its row and its transitions in registers. A longer one goes through its tiles in every row,
// because the next row's begin state needs all of this one, and keeps the row in scratch memory between turns.
#pragma once
#include "search/gpu/records.cuh"

constexpr int PAIR_THREADS = 128;
constexpr int LONG_DEPTH = 8;  // of the tiles of a profile that needs several

#define EACH_NODE(q) _Pragma("unroll") for (int q = 0; q < Q; q++)

// Best paths, as integers.
struct MaxPlus {
    typedef int Value;
    typedef i16 Stored;
    static constexpr Value NONE = -(1 << 28);
    __device__ static Value times(Value a, Value b) { return a + b; }
    __device__ static Value times_plus(Value a, Value b, Value c) {
#if __CUDA_ARCH__ >= 900
        return __viaddmax_s32(a, b, c);
#else
        return max(a + b, c);
#endif
    }
    __device__ static Value ending(Value end, Value match, Value) { return max(end, match); }
};

// Sums over paths, as odds.
struct SumProduct {
    typedef float Value;
    typedef float Stored;
    static constexpr Value NONE = 0;
    __device__ static Value times(Value a, Value b) { return a * b; }
    __device__ static Value times_plus(Value a, Value b, Value c) { return fmaf(a, b, c); }
    __device__ static Value ending(Value end, Value match, Value deletion) { return end + (match + deletion); }
};

__device__ __forceinline__ int warp_max(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
#pragma unroll
    for (int bit = 1; bit < WARP; bit *= 2) value = max(value, __shfl_xor_sync(ALL_LANES, value, bit));
    return value;
#endif
}

// Every lane gets the very same sum, because each addition has the same two terms on both sides.
__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
    for (int bit = 1; bit < WARP; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
    return value;
}

// The value of the lane before. Lane 0 takes `carried` from the tile before, and leaves lane 31's there for the next.
template <class Value> __device__ __forceinline__ Value pass_on(Value value, Value &carried) {
    value = __shfl_sync(ALL_LANES, value, lane_id() + WARP - 1);
    if (lane_id()) return value;
    const Value entering = carried;
    carried = value;
    return entering;
}

// This lane's place in a profile's striped tables.
template <class Stored> struct Tables {
    const Stored *emissions, *transitions;
    u32 columns;

    __device__ Tables at(int column) const { return {emissions + column, transitions + column, columns}; }
    __device__ const Stored *emitting(u32 letter) const { return emissions + u64(letter) * columns; }
    __device__ const Stored *moving(u32 kind) const { return transitions + u64(kind) * columns; }
};

// Rows of the transition tables. All but the first are out of a column's node.
enum { BM, MM, IM, DM, MD, MI, II, DD };

// A tile of the match, insert and delete recurrence. Between rows it holds only what the next row needs.
template <class Ring, int DEPTH> struct Gapped {
    typedef typename Ring::Value Value;
    typedef typename Ring::Stored Stored;
    static constexpr int Q = DEPTH, STATES = 2;
    static constexpr Value NONE = Ring::NONE;
    enum { ARRIVING, INSERT };

    Value state[STATES][Q];  // the paths that reach each match state from the node before; and each insert state
    Value moves[8][Q];
    Value lane_deletes;    // deleting all of this lane's nodes
    Value far_deletes[5];  // and those of 1, 2, 4, 8 and 16 lanes that end with it, where a lane precedes them

    __device__ __forceinline__ void load_tables(const Tables<Stored> &tables) {
#pragma unroll
        for (int kind = 0; kind < 8; kind++)
            EACH_NODE(q) moves[kind][q] = tables.moving(kind)[q * WARP];
        lane_deletes = moves[DD][0];
        EACH_NODE(q)
            if (q) lane_deletes = Ring::times(lane_deletes, moves[DD][q]);
        Value span = lane_deletes;
#pragma unroll
        for (int step = 0; step < 5; step++) {
            far_deletes[step] = lane_id() >= 1 << step ? span : NONE;
            if (step < 4) span = Ring::times(span, __shfl_up_sync(ALL_LANES, span, 1 << step));
        }
    }

    // Computes a row, and adds this lane's paths to the end state into `end`.
    __device__ __forceinline__ void step(const Stored *emissions, Value begin, Value (&carried)[2], Value &end) {
        Value match[Q], opening[Q];
        EACH_NODE(q) {
            match[q] = Ring::times(Ring::times_plus(begin, moves[BM][q], state[ARRIVING][q]), emissions[q * WARP]);
            opening[q] = Ring::times(match[q], moves[MD][q]);
        }
        // Deletions chain along the whole row: first within each lane, then across lanes by a prefix scan.
        Value deletion = opening[0];
        EACH_NODE(q)
            if (q) deletion = Ring::times_plus(deletion, moves[DD][q], opening[q]);
        deletion = Ring::times_plus(carried[0], lane_deletes, deletion);
#pragma unroll
        for (int step = 0; step < 5; step++)
            deletion = Ring::times_plus(__shfl_up_sync(ALL_LANES, deletion, 1 << step), far_deletes[step], deletion);
        deletion = pass_on(deletion, carried[0]);

        Value onward = NONE;
        EACH_NODE(q) {
            Value &insert = state[INSERT][q];
            state[ARRIVING][q] = onward;
            onward = Ring::times_plus(insert, moves[IM][q], Ring::times(match[q], moves[MM][q]));
            onward = Ring::times_plus(deletion, moves[DM][q], onward);
            insert = Ring::times_plus(insert, moves[II][q], Ring::times(match[q], moves[MI][q]));
            end = Ring::ending(end, match[q], deletion);
            deletion = Ring::times_plus(deletion, moves[DD][q], opening[q]);
        }
        state[ARRIVING][0] = pass_on(onward, carried[1]);
    }
};

template <class Tile> struct OneTile {
    typedef typename Tile::Value Value;
    static constexpr int Q = Tile::Q;
    const Tables<typename Tile::Stored> tables;
    Tile tile;

    __device__ __forceinline__ explicit OneTile(const Tables<typename Tile::Stored> &own) : tables(own) {
        tile.load_tables(tables);
#pragma unroll
        for (int s = 0; s < Tile::STATES; s++)
            EACH_NODE(q) tile.state[s][q] = Tile::NONE;
    }

    __device__ __forceinline__ void advance(u32 letter, Value begin, Value &end) {
        Value carried[2] = {Tile::NONE, Tile::NONE};
        tile.step(tables.emitting(letter), begin, carried, end);
    }

    __device__ __forceinline__ void scale(Value factor) {
#pragma unroll
        for (int s = 0; s < Tile::STATES; s++)
            EACH_NODE(q) tile.state[s][q] *= factor;
    }
};

// A lane reads back only what it wrote itself, so the scratch memory needs no barrier.
template <class Tile> struct ManyTiles {
    typedef typename Tile::Value Value;
    static constexpr int Q = Tile::Q;
    const Tables<typename Tile::Stored> tables;
    Value *const saved;
    const int tiles;

    __device__ __forceinline__ ManyTiles(const Tables<typename Tile::Stored> &own, Value *scratch, int count)
        : tables(own), saved(scratch + lane_id()), tiles(count) {
        for (int i = 0; i < tiles * Tile::STATES * Q; i++) saved[i * WARP] = Tile::NONE;
    }

    __device__ __forceinline__ void advance(u32 letter, Value begin, Value &end) {
        Value carried[2] = {Tile::NONE, Tile::NONE};
#pragma unroll 1
        for (int column = 0; column < tiles * Q * WARP; column += Q * WARP) {
            Value *const own = saved + column * Tile::STATES;
            Tile tile;
#pragma unroll
            for (int s = 0; s < Tile::STATES; s++)
                EACH_NODE(q) tile.state[s][q] = own[(s * Q + q) * WARP];
            tile.load_tables(tables.at(column));
            tile.step(tables.at(column).emitting(letter), begin, carried, end);
#pragma unroll
            for (int s = 0; s < Tile::STATES; s++)
                EACH_NODE(q) own[(s * Q + q) * WARP] = tile.state[s][q];
        }
    }

    __device__ __forceinline__ void scale(Value factor) {
        for (int i = 0; i < tiles * Tile::STATES * Q; i++) saved[i * WARP] *= factor;
    }
};

// Calls `run` with the rows that suit the profile. One kernel serves every length, so a stage is one launch.
// `scratch` has 2 * scratch_columns values for each warp of the grid. The depths are layout.py's DEPTHS.
template <template <int> class Tile, class Stored, class Value, class Run>
__device__ __forceinline__ auto with_rows(const Profile &profile, const Tables<Stored> &all, Value *scratch,
                                          u32 scratch_columns, Run run) {
    const Tables<Stored> own = all.at(profile.column + lane_id());
    const u64 warp = blockIdx.x * (PAIR_THREADS / WARP) + threadIdx.x / WARP;
    if (profile.tiles > 1)
        return run(ManyTiles<Tile<LONG_DEPTH>>(own, scratch + warp * 2 * scratch_columns, profile.tiles));
    switch (profile.depth) {
        case 2: return run(OneTile<Tile<2>>(own));
        case 4: return run(OneTile<Tile<4>>(own));
        case 6: return run(OneTile<Tile<6>>(own));
        case 8: return run(OneTile<Tile<8>>(own));
        case 12: return run(OneTile<Tile<12>>(own));
        default: return run(OneTile<Tile<16>>(own));
    }
}
