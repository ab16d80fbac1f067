// Instructions on bytes and on pairs of 16-bit lanes, as the CUDA Math API and the PTX manual define them.
#pragma once

inline unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) {
    uint64_t bytes = uint64_t(b) << 32 | a;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

#if __CUDA_ARCH__ >= 900  // earlier cards have these only as slow sequences, which no kernel should use
inline int __viaddmax_s32(int a, int b, int c) { return max(a + b, c); }
inline unsigned __vimax3_s16x2(unsigned a, unsigned b, unsigned c) {
    auto half = [&](int shift) { return max(max(short(a >> shift), short(b >> shift)), short(c >> shift)) & 0xffffu; };
    return half(0) | half(16) << 16;
}
#endif

namespace emulator {

constexpr bool same(const char *a, const char *b) { return *a == *b && (!*a || same(a + 1, b + 1)); }

struct HalfInstruction { char operation; bool saturate; };

constexpr HalfInstruction decode(const char *text) {
    if (same(text, "add.f16x2")) return {'+', false};
    if (same(text, "add.sat.f16x2")) return {'+', true};
    if (same(text, "sub.sat.f16x2")) return {'-', true};
    if (same(text, "max.f16x2") && __CUDA_ARCH__ >= 800) return {'m', false};
    return {};
}

}  // namespace emulator

#define PTX2(text, d, a, b)                                                          \
    do {                                                                             \
        constexpr emulator::HalfInstruction decoded = emulator::decode(text);        \
        static_assert(decoded.operation, "the emulator does not know " text);        \
        d = emulator::half_arithmetic(a, b, decoded.operation, decoded.saturate);    \
    } while (0)
