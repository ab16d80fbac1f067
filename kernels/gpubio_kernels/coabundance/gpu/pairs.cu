// Correlated pairs: rows are rounded to bytes, multiplied on tensor cores, and settled in float64, all on the card.
// The arrays and the arithmetic of r are those of coabundance/arrays.py.
#include "coabundance/gpu/tensor.cuh"

constexpr int EDGE = 128;  // of a block's square of pairs
constexpr int LANES = 16;

// What the screen knows of a row: its bytes times `scale` are within `error` of the row, whose length is `norm`.
struct __align__(16) Sketch { float scale, error, norm, offset; };

// quantise: each row as signed bytes.
//
// Out     bytes (rows, depth), zero on entry, and sketches (rows, 4). A row without cells keeps a scale of 0.
// Launch  A warp per row.
extern "C" __global__ void quantise(const i64 *__restrict__ starts, const u16 *__restrict__ samples,
                                    const double *__restrict__ values, const double *__restrict__ offsets, int rows,
                                    int depth, u32 *bytes, float *sketches) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (row >= rows || starts[row] == starts[row + 1]) return;
    float largest = 0, error = 0;
    for (i64 at = starts[row] + lane_id(); at < starts[row + 1]; at += WARP) largest = fmaxf(largest, fabsf(values[at]));
    for (int step = 1; step < WARP; step *= 2) largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, step));
    float scale = largest / 127;
    for (i64 at = starts[row] + lane_id(); at < starts[row + 1]; at += WARP) {
        float value = values[at], rounded = rintf(value / scale), lost = value - rounded * scale;
        reinterpret_cast<i8 *>(bytes)[i64(row) * depth + samples[at]] = i8(rounded);
        error += lost * lost;
    }
    for (int step = 1; step < WARP; step *= 2) error += __shfl_xor_sync(ALL_LANES, error, step);
    float offset = offsets[row];
    // The additions cover the rounding of floats, here and in the screen.
    Sketch sketch = {scale, sqrtf(error) * 1.001f + 1e-5f, sqrtf(1 + offset * offset), offset};
    if (lane_id() == 0) reinterpret_cast<Sketch *>(sketches)[row] = sketch;
}

// screen: the pairs whose r may reach `floor`.
//
// In      Bytes and sketches of rows and of columns, padded with zeros to multiples of EDGE. depth is a multiple of 64.
// Out     candidates, as row * 65536 + column, in any order. count goes on past `room`, and the launcher then repeats.
// Launch  A block of 256 threads for EDGE x EDGE pairs, starting at row `top`. Each warp takes 64 x 32 of them.
// Exact   The sums are integers, and Cauchy-Schwarz bounds what rounding lost, so no pair is missed.
extern "C" __global__ void __launch_bounds__(256)
screen(const u32 *__restrict__ row_bytes, const float *__restrict__ row_sketches, const u32 *__restrict__ column_bytes,
       const float *__restrict__ column_sketches, int depth, int top, int triangle, int absolute, float floor,
       u32 room, u32 *count, u32 *candidates) {
    // Two stages of 64 bytes from each row, then from each column. A warp reads 512 consecutive bytes at a time.
    __shared__ uint4 stages[2][2 * EDGE * 4];
    int first_row = top + blockIdx.y * EDGE, first_column = blockIdx.x * EDGE;
    if (triangle && first_column < first_row) return;
    int stride = depth / 16, warp = threadIdx.x / WARP, lane = lane_id();
    const uint4 *a = reinterpret_cast<const uint4 *>(row_bytes) + i64(first_row + threadIdx.x / 4) * stride + lane % 4;
    const uint4 *b =
        reinterpret_cast<const uint4 *>(column_bytes) + i64(first_column + threadIdx.x / 4) * stride + lane % 4;
    int sums[4][4][4] = {};
    uint4 ahead[4] = {a[0], a[64 * stride], b[0], b[64 * stride]};
    for (int at = 0; at < stride; at += 4) {
        uint4 *stage = stages[at / 4 % 2];
#pragma unroll
        for (int part = 0; part < 4; part++) stage[part * 256 + threadIdx.x] = ahead[part];
        __syncthreads();
        if (at + 4 < stride) {
            ahead[0] = a[at + 4], ahead[1] = a[64 * stride + at + 4];
            ahead[2] = b[at + 4], ahead[3] = b[64 * stride + at + 4];
        }
        // The order of samples does not matter to a sum, so a lane takes 16 consecutive bytes for two products.
        uint4 columns[4];
#pragma unroll
        for (int j = 0; j < 4; j++) columns[j] = stage[(EDGE + warp % 4 * 32 + j * 8) * 4 + lane];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            uint4 upper = stage[(warp / 4 * 64 + i * 16) * 4 + lane], lower = stage[(warp / 4 * 64 + i * 16 + 8) * 4 + lane];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                multiply_16x8(sums[i][j], {upper.x, upper.y}, {lower.x, lower.y}, {columns[j].x, columns[j].y});
                multiply_16x8(sums[i][j], {upper.z, upper.w}, {lower.z, lower.w}, {columns[j].z, columns[j].w});
            }
        }
    }
    first_row += warp / 4 * 64 + lane / 4, first_column += warp % 4 * 32 + lane % 4 * 2;
    u64 passed = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        Sketch x = reinterpret_cast<const Sketch *>(row_sketches)[first_row + i * 8];
#pragma unroll
        for (int j = 0; j < 8; j++) {
            int column = first_column + j / 2 * 8 + j % 2;
            Sketch y = reinterpret_cast<const Sketch *>(column_sketches)[column];
            float scale = x.scale * y.scale, r = fmaf(sums[i / 2][j / 2][i % 2 * 2 + j % 2], scale, -x.offset * y.offset);
            float most = fmaf(x.error, y.norm, fmaf(x.norm + x.error, y.error, absolute ? fabsf(r) : r));
            if (most >= floor && scale > 0 && (!triangle || column > first_row + i * 8)) passed |= 1ull << (i * 8 + j);
        }
    }
    if (!passed) return;
    for (u32 place = atomicAdd(count, __popcll(passed)); passed && place < room; passed &= passed - 1, place++) {
        int bit = __ffsll(passed) - 1;
        candidates[place] = u32(first_row + bit / 8 * 8) << 16 | (first_column + bit % 8 / 2 * 8 + bit % 2);
    }
}

__device__ __forceinline__ double full_sum(const double *a, const double *b, int length) {
    double sums[LANES] = {};
    for (int at = 0; at < length; at += LANES) {
#pragma unroll
        for (int lane = 0; lane < LANES; lane++) sums[lane] = fma(a[at + lane], b[at + lane], sums[lane]);
    }
#pragma unroll
    for (int lane = 0; lane < 8; lane++) sums[lane] += sums[lane + 8];
#pragma unroll
    for (int lane = 0; lane < 4; lane++) sums[lane] += sums[lane + 4];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// settle: r for each candidate, with the CPU's bits. `length` is that of a full row.
//
// Out     The pairs that reach `floor`, packed and in any order, and their count.
// Launch  A thread per candidate.
extern "C" __global__ void settle(const i64 *__restrict__ row_starts, const u16 *__restrict__ row_samples,
                                  const double *__restrict__ row_values, const double *__restrict__ row_offsets,
                                  const i64 *__restrict__ column_starts, const u16 *__restrict__ column_samples,
                                  const double *__restrict__ column_values, const double *__restrict__ column_offsets,
                                  const u32 *__restrict__ candidates, u32 total, int length, int absolute, double floor,
                                  u32 *count, i64 *pairs) {
    u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= total) return;
    u32 row = candidates[index] >> 16, column = candidates[index] & 0xffff;
    i64 a = row_starts[row], a_end = row_starts[row + 1], b = column_starts[column], b_end = column_starts[column + 1];
    double sum = 0;
    if (a_end - a == length && b_end - b == length) {
        sum = full_sum(row_values + a, column_values + b, length);
    } else {
        while (a < a_end && b < b_end) {
            int x = row_samples[a], y = column_samples[b];
            if (x == y) sum = fma(row_values[a], column_values[b], sum);
            a += x <= y, b += y <= x;
        }
    }
    double r = sum - row_offsets[row] * column_offsets[column];
    if ((absolute ? fabs(r) : r) >= floor) pairs[atomicAdd(count, 1)] = u64(candidates[index]) << 32 | __float_as_uint(r);
}
