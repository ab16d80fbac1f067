// Scores for a tile of sequence pairs. Sequences are letter codes under 32, end to end, with their offsets.
#include "gpu/common.cuh"

enum { CODES = 32, STRIP = 32 };

// local_scores: the score of each pair's best local alignment.
//
// In      matrix (32, 32): column 31 is negative, and pads the last strip. `opening` includes one extension.
//         If `lower`, only columns before the row count.
//         edges: room for 2 * (the longest row) ints for each thread.
// Out     out (rows, width), which must start as zeros.
// Launch  Any grid. A thread per pair, in turn, which keeps 32 positions of its column in registers. Neighbouring
//         threads share a row, so they read one row of the matrix, without bank conflicts.
// Exact   Equal to the reference while scores fit 32 bits.
extern "C" __global__ void __launch_bounds__(128)
    local_scores(const u8 *__restrict__ row_codes, const i64 *__restrict__ row_offsets, int rows,
                 const u8 *__restrict__ column_codes, const i64 *__restrict__ column_offsets, int width,
                 int lower, const i32 *__restrict__ matrix, int opening,
                 int extension, i32 *__restrict__ edges, i32 *__restrict__ out) {
    __shared__ int scores[CODES * CODES];
    for (int k = threadIdx.x; k < CODES * CODES; k += blockDim.x) scores[k] = matrix[k];
    __syncthreads();
    const i64 threads = (i64)gridDim.x * blockDim.x, thread = thread_number();
    for (i64 pair = thread; pair < (i64)rows * width; pair += threads) {
        const int row = pair / width, column = pair % width;
        if (lower && column >= row) continue;
        GLOBAL const u8 *down = row_codes + row_offsets[row], *across = column_codes + column_offsets[column];
        const int n = row_offsets[row + 1] - row_offsets[row], m = column_offsets[column + 1] - column_offsets[column];
        int best = 0;
        for (int first = 0; first < m; first += STRIP) {
            int letters[STRIP], above[STRIP], up[STRIP], corner = 0;
            UNROLLED for (int k = 0; k < STRIP; k++) {
                letters[k] = first + k < m ? across[first + k] : CODES - 1;
                above[k] = up[k] = 0;
            }
            GLOBAL int2 *edge = (GLOBAL int2 *)edges + thread;
            for (int i = 0; i < n; i++, edge += threads) {
                const int2 before = first ? *edge : make_int2(0, 0);
                LOCAL const int *own = scores + down[i] * CODES;
                int diagonal = corner, left = before.y;
                corner = before.x;
                UNROLLED for (int k = 0; k < STRIP; k++) {
                    const int score = max(add_max(diagonal, own[letters[k]], max(up[k], 0)), left);
                    diagonal = above[k], above[k] = score, best = max(best, score);
                    up[k] = add_max(up[k], -extension, score - opening);
                    left = add_max(left, -extension, score - opening);
                }
                *edge = make_int2(above[STRIP - 1], left);
            }
        }
        out[pair] = best;
    }
}

// common_lengths: the length of each pair's longest common subsequence, by Hyyro's bit-parallel recurrence.
//
// Out     out (rows, gridDim.x), which must start as zeros. If `lower`, only columns before the row count.
// Launch  A block for each column, with 4 * (32 + blockDim.x) bytes of shared memory for each 32 of its letters.
//         A thread per row, in turn, which keeps 32 of its letters in registers, and their carries in one word.
// Exact   Equal to the reference, for codes under 31.
extern "C" __global__ void __launch_bounds__(64)
    common_lengths(const u8 *__restrict__ row_codes, const i64 *__restrict__ row_offsets, int rows,
                   const u8 *__restrict__ column_codes, const i64 *__restrict__ column_offsets, int lower,
                   i32 *__restrict__ out) {
    DYNAMIC_SHARED(u32, masks);
    const int column = blockIdx.x, m = column_offsets[column + 1] - column_offsets[column], words = (m + 31) / 32;
    LOCAL u32 *state = masks + words * CODES + threadIdx.x;
    for (int k = threadIdx.x; k < words * CODES; k += blockDim.x) masks[k] = 0;
    __syncthreads();
    for (int j = threadIdx.x; j < m; j += blockDim.x)
        atomicOr(masks + j / 32 * CODES + column_codes[column_offsets[column] + j], 1u << j % 32);
    __syncthreads();
    for (int row = (lower ? column + 1 : 0) + threadIdx.x; row < rows; row += blockDim.x) {
        GLOBAL const u8 *down = row_codes + row_offsets[row];
        const int n = row_offsets[row + 1] - row_offsets[row];
        for (int word = 0; word < words; word++) state[word * blockDim.x] = ~0u;
        for (int first = 0; first < n; first += STRIP) {
            int letters[STRIP];
            UNROLLED for (int k = 0; k < STRIP; k++) letters[k] = first + k < n ? down[first + k] : CODES - 1;
            u32 carries = 0;
            for (int word = 0; word < words; word++) {
                u32 bits = state[word * blockDim.x];
                UNROLLED for (int k = 0; k < STRIP; k++) {
                    const u32 matched = bits & masks[word * CODES + letters[k]];
                    const u64 summed = (u64)bits + matched + (carries & 1);
                    carries = carries >> 1 | (u32)(summed >> 32) << 31;
                    bits = (u32)summed | (bits ^ matched);
                }
                state[word * blockDim.x] = bits;
            }
        }
        int count = 0;
        for (int word = 0; word < words; word++) count += __popc(~state[word * blockDim.x]);
        out[(i64)row * gridDim.x + column] = count;
    }
}
