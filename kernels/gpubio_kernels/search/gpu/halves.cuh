// Scores from 0 to 256, two to a register, as half-precision fractions of 256. Every such number is exact, and
// saturation to [0, 1] comes free with the add: its floor restarts a diagonal.
#pragma once
#include "gpu/common.cuh"

__device__ __forceinline__ u32 add_clamped(u32 a, u32 b) {
    u32 sum;
    PTX2("add.sat.f16x2", sum, a, b);
    return sum;
}

__device__ __forceinline__ u32 greatest_of_three(u32 a, u32 b, u32 c) {
#if __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10
    return __vimax3_s16x2(a, b, c);  // halves that are not negative order as integers do
#elif __CUDA_ARCH__ >= 800
    PTX2("max.f16x2", b, b, c);
    PTX2("max.f16x2", a, a, b);
    return a;
#else
    PTX2("sub.sat.f16x2", c, c, b);  // Turing has no maximum of halves
    b = add_clamped(b, c);
    PTX2("sub.sat.f16x2", b, b, a);
    return add_clamped(a, b);
#endif
}

// Both scores as 16-bit integers. Between 4 and 8, a half's last bit is worth 1/256.
__device__ __forceinline__ u32 as_integers(u32 scores) {
    PTX2("add.f16x2", scores, scores, 0x44004400u);
    return scores & 0x01ff01ffu;
}
