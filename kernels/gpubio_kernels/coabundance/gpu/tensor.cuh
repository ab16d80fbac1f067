// Products of signed bytes on tensor cores. A warp is 8 groups of 4 lanes, and a register holds 4 bytes of one row.
#pragma once
#include "gpu/common.cuh"

// An 8 x 8 product over 16 bytes. A lane gives its quarter of row `group` of each factor, and gets the sums of row
// `group` of the first with rows 2 * quarter and 2 * quarter + 1 of the second.
__device__ __forceinline__ void multiply_8x8(int &even, int &odd, u32 a, u32 b) {
#ifdef __CUDACC__
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(even), "+r"(odd)
        : "r"(a), "r"(b));
#else  // what the instruction means
    for (int quarter = 0; quarter < 4; quarter++) {
        u32 row = __shfl_sync(ALL_LANES, a, quarter, 4);
        u32 first = __shfl_sync(ALL_LANES, b, lane_id() % 4 * 8 + quarter);
        u32 second = __shfl_sync(ALL_LANES, b, lane_id() % 4 * 8 + 4 + quarter);
        for (int shift = 0; shift < 32; shift += 8) {
            even += i8(row >> shift) * i8(first >> shift);
            odd += i8(row >> shift) * i8(second >> shift);
        }
    }
#endif
}

// A 16 x 8 product over 32 bytes: `upper` is of rows 0 to 7 and goes to sums 0 and 1, and `lower` is of rows 8 to 15.
__device__ __forceinline__ void multiply_16x8(int (&sums)[4], uint2 upper, uint2 lower, uint2 b) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b.x), "r"(b.y));
#else
    multiply_8x8(sums[0], sums[1], upper.x, b.x);
    multiply_8x8(sums[2], sums[3], lower.x, b.x);
    multiply_8x8(sums[0], sums[1], upper.y, b.y);
    multiply_8x8(sums[2], sums[3], lower.y, b.y);
#endif
}
