// Scores from 0 to 256, two to a register. The table holds them as half-precision fractions of 256, which are exact.
#include "gpu/common.cuh"

#ifdef __OPENCL_C_VERSION__  // They become 16-bit integers, so that cl_khr_fp16 is not needed.
typedef short8 Greatest;

FUNCTION uint4 load_scores(GLOBAL const uint4 *at) {
    return as_uint4(convert_short8(vload_half8(0, (GLOBAL const half *)at) * 256.0f));
}
FUNCTION uint4 add_clamped(uint4 a, uint4 b) {
    return as_uint4(min(max(as_short8(a) + as_short8(b), (short8)(0)), (short8)(256)));
}
FUNCTION Greatest raised(Greatest best, uint4 scores) { return max(best, as_short8(scores)); }
FUNCTION u32 as_integers(Greatest best) {
    const short4 four = max(best.lo, best.hi);
    return as_uint(max(four.lo, four.hi));
}

#else  // Saturation to [0, 1] comes free with the add: its floor restarts a diagonal.
typedef u32 Greatest;

FUNCTION uint4 load_scores(const uint4 *at) { return *at; }

FUNCTION u32 add_halves(u32 a, u32 b) {
    PTX2("add.sat.f16x2", a, a, b);
    return a;
}

FUNCTION uint4 add_clamped(uint4 a, uint4 b) {
    return make_uint4(add_halves(a.x, b.x), add_halves(a.y, b.y), add_halves(a.z, b.z), add_halves(a.w, b.w));
}

FUNCTION u32 greatest_of_three(u32 a, u32 b, u32 c) {
#if __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10
    return __vimax3_s16x2(a, b, c);  // halves that are not negative order as integers do
#elif __CUDA_ARCH__ >= 800
    PTX2("max.f16x2", b, b, c);
    PTX2("max.f16x2", a, a, b);
    return a;
#else
    PTX2("sub.sat.f16x2", c, c, b);  // Turing has no maximum of halves
    b = add_halves(b, c);
    PTX2("sub.sat.f16x2", b, b, a);
    return add_halves(a, b);
#endif
}

FUNCTION Greatest raised(Greatest best, uint4 scores) {
    return greatest_of_three(greatest_of_three(best, scores.w, scores.z), scores.y, scores.x);
}

// Between 4 and 8, a half's last bit is worth 1/256.
FUNCTION u32 as_integers(Greatest best) {
    PTX2("add.f16x2", best, best, 0x44004400u);
    return best & 0x01ff01ffu;
}
#endif
