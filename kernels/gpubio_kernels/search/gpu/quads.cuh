// HMMER's four-lane striped layout, for the domain stage, whose sums must be taken in HMMER's order.
//
// A Quad is one of its vectors. In CUDA a job has four threads with a lane each, so a warp runs eight jobs, and they
// exchange values only at the ends of a row. In OpenCL a job is one thread with a float4, and needs no barrier.
// A thread reads only the lanes that it wrote, unless a `quad_sync` says otherwise.
#include "gpu/common.cuh"

#ifdef __OPENCL_C_VERSION__
#define QUAD_THREADS 1
#define ALONG_ROW ROLLED
typedef float4 Quad;

FUNCTION int quad_thread(void) { return 0; }
FUNCTION void quad_sync(void) {}
FUNCTION Quad load(GLOBAL const float *at) { return *(GLOBAL const float4 *)at; }
FUNCTION void store(GLOBAL float *at, Quad value) { *(GLOBAL float4 *)at = value; }
FUNCTION void store_bytes(GLOBAL u8 *at, Quad value) { *(GLOBAL uchar4 *)at = convert_uchar4(value); }
FUNCTION Quad lane_numbers(void) { return (float4)(0, 1, 2, 3); }
FUNCTION Quad up(Quad value, float fill) { return (float4)(fill, value.xyz); }
FUNCTION Quad down(Quad value) { return (float4)(value.yzw, 0); }
FUNCTION float total(Quad value) { return (value.x + value.y) + (value.z + value.w); }
FUNCTION float greatest(Quad value) { return fmax(fmax(value.x, value.y), fmax(value.z, value.w)); }

#else
#define QUAD_THREADS 4
#define ALONG_ROW _Pragma("unroll 4")  // so that the loads of several vectors are under way at once
typedef float Quad;

FUNCTION int quad_thread() { return threadIdx.x % 4; }
FUNCTION u32 quad_mask() { return 15u << (lane_id() & ~3); }
FUNCTION void quad_sync() { __syncwarp(quad_mask()); }
FUNCTION Quad load(const float *at) { return at[quad_thread()]; }
FUNCTION void store(float *at, Quad value) { at[quad_thread()] = value; }
FUNCTION void store_bytes(u8 *at, Quad value) { at[quad_thread()] = (int)value; }
FUNCTION Quad lane_numbers() { return quad_thread(); }
FUNCTION Quad up(Quad value, float fill) {
    value = __shfl_up_sync(quad_mask(), value, 1, 4);
    return quad_thread() > 0 ? value : fill;
}
FUNCTION Quad down(Quad value) {
    value = __shfl_down_sync(quad_mask(), value, 1, 4);
    return quad_thread() < 3 ? value : 0;
}
FUNCTION float total(Quad value) {
    value += __shfl_xor_sync(quad_mask(), value, 1);
    return value + __shfl_xor_sync(quad_mask(), value, 2);
}
FUNCTION float greatest(Quad value) {
    value = fmaxf(value, __shfl_xor_sync(quad_mask(), value, 1));
    return fmaxf(value, __shfl_xor_sync(quad_mask(), value, 2));
}
#endif

FUNCTION Quad same(float value) { return value; }
FUNCTION Quad greater(Quad a, Quad b) { return a > b ? a : b; }

// Where each transition lies among a vector's steps. Those into a match state are also kept by their source node.
// CEILING is minus infinity past the profile's end, and infinity before.
enum { BM = 0, MM = 4, IM = 8, DM = 12, MD = 16, MI = 20, II = 24, DD = 28 };
enum { MM_OUT = 32, IM_OUT = 36, DM_OUT = 40, CEILING = 44, STEPS = 48 };

// The current row has four vectors for each q. Eight jobs interleave theirs, so a warp reads them in one piece.
enum { MATCH = 0, INSERT = 32, DELETE = 64, SPARE = 96, CELL = 128 };

// What is kept of each row outside the profile: the flanks, begin and end, the row's scale, and the factor from
// products to posteriors.
typedef struct __align__(16) {
    float before, between, after, begin, end, scale, factor, unused;
} Record;

// A row of `jobs`, as matrices.py lays it out. `cells` and `matrix` are places in the scratch arrays of those names.
typedef struct {
    i64 profile, start, length, whole, row, index, cells, matrix, out, room;
} Job;

// One job, as one thread sees it.
typedef struct {
    GLOBAL const float *steps, *odds;
    GLOBAL const u8 *residues;
    GLOBAL float *cells;
    u32 letter_stride;
    int vectors, length;
    bool chained_crossings;
    Quad crossing;
    float move, loop, chain;
} Pass;

FUNCTION int lane_of(Pass p, int node) { return (node >= p.vectors) + (node >= 2 * p.vectors) + (node >= 3 * p.vectors); }

// A node's place in a table that has `stride` floats for each vector.
FUNCTION int place_of(Pass p, int node, int stride) {
    return (node - lane_of(p, node) * p.vectors) * stride + lane_of(p, node);
}

// shapes (profiles, 3): first vector, vectors, and whether crossings must be chained. steps (vectors, STEPS).
// odds (letters, vectors, 4). crossings (profiles, 4): the probability of deleting all of each lane.
// `chain` is the probability of going on to another hit: 0.5, or 0 for a single hit.
FUNCTION Pass pass_of(Job job, GLOBAL const i32 *shapes, GLOBAL const float *steps, GLOBAL const float *odds,
                      GLOBAL const float *crossings, u32 all_vectors, GLOBAL const u8 *residues, GLOBAL float *cells,
                      float chain) {
    GLOBAL const i32 *shape = shapes + 3 * job.profile;
    const float exits = 2 + 2 * chain;
    Pass p;
    p.steps = steps + (i64)shape[0] * STEPS, p.odds = odds + (i64)shape[0] * 4, p.letter_stride = 4 * all_vectors;
    p.residues = residues + job.start, p.cells = cells + job.cells, p.length = job.length;
    p.vectors = shape[1], p.chained_crossings = shape[2], p.crossing = load(crossings + 4 * job.profile);
    p.move = exits / ((float)job.whole + exits), p.loop = 1 - p.move, p.chain = chain;
    return p;
}

FUNCTION GLOBAL const float *odds_of(Pass p, u32 letter) { return p.odds + (u64)letter * p.letter_stride; }
