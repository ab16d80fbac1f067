// The part of CUDA C++ that gpubio's kernels use, for the host's compiler. It is included ahead of each source.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __restrict__
#define __shared__ static
#define __constant__ const
#define __align__(n) __attribute__((aligned(n)))
#define DYNAMIC_SHARED(type, name) type *const name = static_cast<type *>(emulator::dynamic_shared())

#define threadIdx emulator::indices.thread
#define blockIdx emulator::indices.block
#define blockDim emulator::indices.block_size
#define gridDim emulator::indices.grid_size

#define VECTORS(name, T)                                                    \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                      \
    struct alignas(16) name##4 { T x, y, z, w; };                           \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }              \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(float, float)
VECTORS(ulonglong, unsigned long long) VECTORS(double, double)
#undef VECTORS

namespace emulator {

template <class T> inline T shuffle(unsigned mask, T value, int source) {
    union { int64_t bits; T value; } slot = {0};
    slot.value = value;
    slot.bits = collective(SHUFFLE, mask, slot.bits, source);
    return slot.value;
}

__attribute__((no_sanitize("thread"), noinline)) inline int lane() { return indices.lane; }

template <class T, class Update> __attribute__((no_sanitize("thread"), noinline)) T atomic(T *address, Update update) {
    before_atomic(address, sizeof(T));
    T old = *address;
    *address = update(old);
    return old;
}

template <class T> struct Same { typedef T type; };

template <size_t... I> struct Sequence {};
template <class... T, size_t... I>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(T...), void **values, Sequence<I...>) {
    kernel(*static_cast<T *>(values[I])...);
}
template <class... T> void call(void (*kernel)(T...), void **values) {
    call(kernel, values, Sequence<__integer_pack(sizeof...(T))...>());
}

}  // namespace emulator

// Barriers and warps.
inline void __syncthreads() { emulator::sync_block(0); }
inline int __syncthreads_count(int predicate) { return emulator::sync_block(predicate); }
inline int __syncthreads_or(int predicate) { return emulator::sync_block(predicate) != 0; }
inline void __syncwarp(unsigned mask = ~0u) { emulator::collective(emulator::SYNC_WARP, mask, 0, emulator::lane()); }

template <class T> inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}
template <class T> inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    int lane = emulator::lane();
    return emulator::shuffle(mask, value, unsigned(lane % width) >= delta ? lane - delta : lane);
}
template <class T> inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    int lane = emulator::lane();
    return emulator::shuffle(mask, value, lane % width + delta < unsigned(width) ? lane + delta : lane);
}
template <class T> inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    int lane = emulator::lane();
    return emulator::shuffle(mask, value, (lane ^ bits) <= (lane | (width - 1)) ? lane ^ bits : lane);
}
inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return emulator::collective(emulator::BALLOT, mask, predicate, emulator::lane());
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) == mask; }

#if __CUDA_ARCH__ >= 800
#define REDUCE(name, kind, T) \
    inline T name(unsigned mask, T value) { return collective(emulator::kind, mask, value, emulator::lane()); }
REDUCE(__reduce_add_sync, SUM, int) REDUCE(__reduce_add_sync, SUM, unsigned)
REDUCE(__reduce_max_sync, MAXIMUM, int) REDUCE(__reduce_max_sync, MAXIMUM, unsigned)
REDUCE(__reduce_min_sync, MINIMUM, int) REDUCE(__reduce_min_sync, MINIMUM, unsigned)
#undef REDUCE
#endif

// Atomics.
#define ATOMIC(name, result)                                                             \
    template <class T> inline T name(T *address, typename emulator::Same<T>::type value) { \
        return emulator::atomic(address, [value](T old) { return T(result); });          \
    }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicOr, old | value) ATOMIC(atomicExch, value)
ATOMIC(atomicXor, old ^ value) ATOMIC(atomicMax, old > value ? old : value) ATOMIC(atomicMin, old < value ? old : value)
#undef ATOMIC

// Scalars.
#define ORDER(T)                                    \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
ORDER(int) ORDER(unsigned) ORDER(long long) ORDER(unsigned long long)
#undef ORDER
#define UNARY(name)                                                      \
    inline float name##f(float x) { return __builtin_##name##f(x); }     \
    inline double name(double x) { return __builtin_##name(x); }
namespace {
UNARY(exp) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(round) UNARY(rint)
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
inline float fminf(float a, float b) { return a < b || b != b ? a : b; }
inline double fmax(double a, double b) { return a > b || b != b ? a : b; }
inline double fmin(double a, double b) { return a < b || b != b ? a : b; }
}  // namespace
#undef UNARY

template <class T> inline T __ldg(const T *address) { return *address; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

#include "packed.h"
