// What the words of common.cuh mean in CUDA.
typedef unsigned long long u64;
typedef long long i64;

#define GLOBAL
#define LOCAL
#define FUNCTION __device__ __forceinline__

// The two things that are not C++. The test emulator brings its own meaning for them.
#ifdef __CUDACC__
// Declares `name` as the block's dynamic shared memory, aligned to 16 bytes.
#define DYNAMIC_SHARED(type, name)                 \
    extern __shared__ uint4 dynamic_shared_base[]; \
    type *const name = reinterpret_cast<type *>(dynamic_shared_base)
// One PTX instruction on 32-bit registers.
#define PTX2(instruction, d, a, b) asm(instruction " %0, %1, %2;" : "=r"(d) : "r"(a), "r"(b))
#endif

#define INDEPENDENT_WARPS 1
#define ALL_LANES 0xffffffffu
#define LANES
#define WITH_LANES
#define DECLARE_LANES(threads)
#define end_of_round()

FUNCTION int lane_id() { return threadIdx.x % WARP; }

// Lanes are counted modulo 32.
FUNCTION u32 shuffle_from(u32 value, int lane) { return __shfl_sync(ALL_LANES, value, lane); }
FUNCTION uint2 shuffle_two_from(uint2 value, int lane) {
    return make_uint2(shuffle_from(value.x, lane), shuffle_from(value.y, lane));
}
// The first `by` lanes keep their own value.
FUNCTION u32 shuffle_up(u32 value, int by) { return __shfl_up_sync(ALL_LANES, value, by); }
FUNCTION u32 ballot(bool flag) { return __ballot_sync(ALL_LANES, flag); }

// The greatest of the lanes' values and `bar`, which is the same in all and is seldom passed.
FUNCTION int warp_max(int value, int bar) {
    if (!__any_sync(ALL_LANES, value > bar)) return bar;
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
    UNROLLED for (int bit = 1; bit < WARP; bit *= 2) value = max(value, __shfl_xor_sync(ALL_LANES, value, bit));
    return value;
#endif
}

// Every lane gets the very same sum, but its order depends on the device.
FUNCTION float warp_sum(float value) {
    UNROLLED for (int bit = 1; bit < WARP; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
    return value;
}

// max(a + b, c)
FUNCTION int add_max(int a, int b, int c) {
#if __CUDA_ARCH__ >= 900
    return __viaddmax_s32(a, b, c);
#else
    return max(a + b, c);
#endif
}
