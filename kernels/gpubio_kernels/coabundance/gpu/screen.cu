// Finds the pairs of genes that may be correlated: rows are rounded to bytes, and multiplied, on tensor cores if there
// are any. The arrays are those of coabundance/arrays.py. Nothing here needs double precision.
#include "coabundance/gpu/tensor.cuh"

// What the screen knows of a row: its bytes times `scale` are within `error` of the row, whose length is `norm`.
typedef struct __align__(16) {
    float scale, error, norm, offset;
} Sketch;

// A double of modest size, given by its bits, cut to a float.
FUNCTION float narrowed(u64 bits) {
    const int exponent = (int)(bits >> 52 & 2047) - 896;
    return exponent <= 0 ? 0 : __int_as_float((u32)(bits >> 63) << 31 | exponent << 23 | (u32)(bits >> 29 & 0x7fffff));
}

// quantise: each row as signed bytes. `values` and `offsets` are the bits of doubles.
//
// In      A part of a block: its cells, and where its rows start among the whole block's.
// Out     bytes (rows, depth), zero on entry, and sketches (rows, 4). A row without cells keeps a scale of 0.
//         The cells are also copied to their places among all.
// Launch  A thread per row.
extern "C" __global__ void quantise(const i64 *__restrict__ starts, const u16 *__restrict__ samples,
                                    const u64 *__restrict__ values, const u64 *__restrict__ offsets, int rows,
                                    int depth, i8 *bytes, float *sketches, u16 *all_samples, u64 *all_values) {
    const i64 row = thread_number();
    if (row >= rows || starts[row] == starts[row + 1]) return;
    float largest = 0, error = 0;
    const i64 first = starts[row] - starts[0], end = starts[row + 1] - starts[0];
    for (i64 at = first; at < end; at++) largest = fmaxf(largest, fabsf(narrowed(values[at])));
    const float scale = largest / 127, offset = narrowed(offsets[row]);
    for (i64 at = first; at < end; at++) {
        all_samples[starts[0] + at] = samples[at], all_values[starts[0] + at] = values[at];
        const float value = narrowed(values[at]), rounded = rintf(value / scale), lost = value - rounded * scale;
        bytes[row * depth + samples[at]] = (i8)rounded;
        error += lost * lost;
    }
    // The additions cover the rounding of floats, here and in the screen.
    const float norm = sqrtf(1 + offset * offset);
    const Sketch sketch = {scale, sqrtf(error) * 1.01f + 1e-5f * norm, norm, offset};
    ((GLOBAL Sketch *)sketches)[row] = sketch;
}

enum { ALL_PAIRS, LATER_COLUMNS, OTHER_COLUMNS };

// screen: marks the pairs whose r may reach their row's floor.
//
// In      Bytes and sketches of rows and of columns, and floors, padded to multiples of EDGE; the padding of sketches
//         is zero. depth is a multiple of 64. The grid starts at row `top` and column `left`. `wanted` is of the above.
// Out     marks (rows of the grid, gridDim.x * 4): a bit for each pair. counts: each row's marks. Both start as zeros.
// Launch  A block for EDGE x EDGE pairs: of THREADS in CUDA, and of up to as many in OpenCL.
// Exact   The sums are integers, and Cauchy-Schwarz bounds what rounding lost, so no pair is missed.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    screen(const i8 *__restrict__ row_bytes, const float *__restrict__ row_sketches,
           const i8 *__restrict__ column_bytes, const float *__restrict__ column_sketches, int depth, int top, int left,
           int wanted, int absolute, const float *__restrict__ floors, u32 *marks, u32 *counts) {
    const int block_row = top + blockIdx.y * EDGE, block_column = left + blockIdx.x * EDGE;
    if (wanted == LATER_COLUMNS && block_column < block_row) return;
    EACH_THREAD(thread) {
        Products products;
        multiply((GLOBAL const uint4 *)(row_bytes + (i64)block_row * depth),
                 (GLOBAL const uint4 *)(column_bytes + (i64)block_column * depth), depth / 16, thread, &products);
        const int first_column = block_column + column_of(thread);
        EACH_ROW(i) {
            int sums[8];
            sums_of_row(&products, i, sums);
            const int row = block_row + row_of(thread) + 8 * i;
            const Sketch x = ((GLOBAL const Sketch *)row_sketches)[row];
            const float least = floors[row], reach = x.norm + x.error;
            u32 passed = 0;
            UNROLLED for (int j = 0; j < 8; j++) {
                const int column = first_column + j / 2 * 8 + j % 2;
                const Sketch y = ((GLOBAL const Sketch *)column_sketches)[column];
                const float scale = x.scale * y.scale, r = fmaf((float)sums[j], scale, -x.offset * y.offset);
                const float most = fmaf(x.error, y.norm, fmaf(reach, y.error, absolute ? fabsf(r) : r));
                const bool counted = wanted == ALL_PAIRS || column > row || (wanted == OTHER_COLUMNS && column < row);
                if (most >= least && scale > 0 && counted) passed |= 1u << (j / 2 * 8 + j % 2);
            }
            if (!passed) continue;
            atomicOr(marks + (row - top) * gridDim.x * 4 + (first_column - left) / 32, passed << first_column % 32);
            atomicAdd(counts + (row - top), (u32)__popc(passed));
        }
    }
}

// list_marked: the marked pairs in order, as row * 65536 + column. Each row's go from its `starts` on.
//
// In      marks (rows, words), of the rows from `top` and the columns from `left` on. starts (rows + 1).
// Launch  A thread per row.
extern "C" __global__ void list_marked(const u32 *__restrict__ marks, int rows, int words, int top, int left,
                                       const u32 *__restrict__ starts, u32 *candidates) {
    const i64 row = thread_number();
    if (row >= rows) return;
    for (u32 word = 0, place = starts[row]; place < starts[row + 1]; word++)
        for (u32 bits = marks[row * words + word]; bits; bits &= bits - 1)
            candidates[place++] = (u32)(top + row) << 16 | (left + 32 * word + lowest_bit(bits));
}
