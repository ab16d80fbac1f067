// Settles the screen's candidates with the arithmetic of coabundance/arrays.py. They come row by row, as
// row * 65536 + column, and `starts` (rows + 1) says where each row's begin.
#include "gpu/common.cuh"

enum { SUMS = 16 };

FUNCTION double full_sum(GLOBAL const double *a, GLOBAL const double *b, int length) {
    double sums[SUMS] = {0};
    for (int at = 0; at < length; at += SUMS)
        UNROLLED for (int k = 0; k < SUMS; k++) sums[k] = fma(a[at + k], b[at + k], sums[k]);
    UNROLLED for (int k = 0; k < 8; k++) sums[k] += sums[k + 8];
    UNROLLED for (int k = 0; k < 4; k++) sums[k] += sums[k + 4];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// settle: r for each candidate, with the CPU's bits. `length` is that of a full row.
//
// Out     found (total): r, or infinity if it misses `least`. kept: how many reach it, for each row from `top` on.
// Launch  A thread per candidate.
extern "C" __global__ void settle(const i64 *__restrict__ row_starts, const u16 *__restrict__ row_samples,
                                  const double *__restrict__ row_values, const double *__restrict__ row_offsets,
                                  const i64 *__restrict__ column_starts, const u16 *__restrict__ column_samples,
                                  const double *__restrict__ column_values, const double *__restrict__ column_offsets,
                                  const u32 *__restrict__ candidates, u32 total, int length, int absolute, double least,
                                  int top, float *found, u32 *kept) {
    const i64 index = thread_number();
    if (index >= total) return;
    const u32 row = candidates[index] >> 16, column = candidates[index] & 0xffff;
    const i64 a_end = row_starts[row + 1], b_end = column_starts[column + 1];
    i64 a = row_starts[row], b = column_starts[column];
    double sum = 0;
    if (a_end - a == length && b_end - b == length) {
        sum = full_sum(row_values + a, column_values + b, length);
    } else {
        while (a < a_end && b < b_end) {
            const int x = row_samples[a], y = column_samples[b];
            if (x == y) sum = fma(row_values[a], column_values[b], sum);
            a += x <= y, b += y <= x;
        }
    }
    const double r = sum - row_offsets[row] * column_offsets[column];
    const bool reaches = (absolute ? fabs(r) : r) >= least;
    found[index] = reaches ? (float)r : infinity();
    if (reaches) atomicAdd(kept + (row - top), 1u);
}

// keep_pairs: the columns and r of the pairs that were kept, each row's from its `places` on. A thread per row.
extern "C" __global__ void keep_pairs(const u32 *__restrict__ candidates, const float *__restrict__ found,
                                      const u32 *__restrict__ starts, int rows, const u32 *__restrict__ places,
                                      u16 *columns, float *r) {
    const i64 row = thread_number();
    if (row >= rows) return;
    for (u32 index = starts[row], place = places[row]; index < starts[row + 1]; index++)
        if (found[index] < infinity()) columns[place] = candidates[index], r[place++] = found[index];
}

// keep_best: adds to each row's `k` best pairs so far, best first, and raises its floor once it has that many. Of two
// with equal r, the earlier column is the better. A thread per row.
extern "C" __global__ void keep_best(const u32 *__restrict__ candidates, const float *__restrict__ found,
                                     const u32 *__restrict__ starts, int rows, int k, int absolute, i32 *counts,
                                     u16 *columns, float *r, float *floors) {
    const i64 row = thread_number();
    if (row >= rows) return;
    GLOBAL u16 *own_columns = columns + row * k;
    GLOBAL float *own = r + row * k;
    int count = counts[row];
    for (u32 index = starts[row]; index < starts[row + 1]; index++) {
        const float value = found[index], score = absolute ? fabsf(value) : value;
        const u16 column = candidates[index];
        if (value == infinity()) continue;
        int place = count;
        for (; place; place--) {
            const float other = absolute ? fabsf(own[place - 1]) : own[place - 1];
            if (other > score || (other == score && own_columns[place - 1] < column)) break;
            if (place < k) own_columns[place] = own_columns[place - 1], own[place] = own[place - 1];
        }
        if (place < k) own_columns[place] = column, own[place] = value, count = min(count + 1, k);
    }
    counts[row] = count;
    if (count == k) floors[row] = fmaxf(floors[row], (absolute ? fabsf(own[k - 1]) : own[k - 1]) - 1e-6f);
}
