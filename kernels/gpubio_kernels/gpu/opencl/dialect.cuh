// What the words of common.cuh mean in OpenCL C. source.py rewrites the signature of each entry point.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef ulong u64;
typedef long i64;

#define GLOBAL __global
#define LOCAL __local
#define FUNCTION static inline __attribute__((always_inline))
#define DYNAMIC_SHARED(type, name) __local type *const name = (__local type *)dynamic_shared_base

#define __restrict__ restrict
#define __shared__ __local
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define DIMENSIONS(f) ((uint3)((uint)f(0), (uint)f(1), (uint)f(2)))
#define threadIdx DIMENSIONS(get_local_id)
#define blockIdx DIMENSIONS(get_group_id)
#define blockDim DIMENSIONS(get_local_size)
#define gridDim DIMENSIONS(get_num_groups)

#define atomicAdd atomic_add
#define atomicOr atomic_or
#define atomicXor atomic_xor
#define __popc popcount
#define __clz clz
#define __int_as_float(x) as_float((int)(x))
#define __float_as_int as_int
#define __double_as_longlong as_long
#define __longlong_as_double(x) as_double((long)(x))
#define make_int2(x, y) ((int2)(x, y))
#define make_int4(x, y, z, w) ((int4)(x, y, z, w))
#define make_uint2(x, y) ((uint2)(x, y))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define fabsf fabs
#define fmaf fma
#define fmaxf fmax
#define logf log
#define rintf rint
#define sqrtf sqrt

FUNCTION u32 __byte_perm(u32 a, u32 b, u32 picks) {
    const u64 both = (u64)b << 32 | a;
    u32 out = 0;
    UNROLLED for (int i = 0; i < 4; i++) out |= (u32)(both >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return out;
}

FUNCTION int add_max(int a, int b, int c) { return max(a + b, c); }

#define INDEPENDENT_WARPS 0
#define LANES __local u32 *lanes,
#define WITH_LANES lanes,
#define DECLARE_LANES(threads) __local u32 lanes[2 * (threads)] __align__(16)
#define end_of_round() barrier(CLK_LOCAL_MEM_FENCE)

FUNCTION int lane_id(void) { return threadIdx.x % WARP; }
FUNCTION int first_lane(void) { return threadIdx.x - lane_id(); }

FUNCTION u32 shuffle_from(LANES u32 value, int lane) {
    lanes[threadIdx.x] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = lanes[first_lane() + (lane & (WARP - 1))];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

FUNCTION uint2 shuffle_two_from(LANES uint2 value, int lane) {
    __local uint2 *twos = (__local uint2 *)lanes;
    twos[threadIdx.x] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = twos[first_lane() + (lane & (WARP - 1))];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

FUNCTION u32 shuffle_up(LANES u32 value, int by) {
    return shuffle_from(WITH_LANES value, lane_id() >= by ? lane_id() - by : lane_id());
}

#define SUM(a, b) ((a) + (b))
#define REDUCE(type, combine, value)                                                       \
    ((__local type *)lanes)[threadIdx.x] = value;                                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                          \
    __local const type##4 *fours = (__local const type##4 *)(lanes + first_lane());        \
    type##4 four = fours[0];                                                               \
    UNROLLED for (int i = 1; i < WARP / 4; i++) four = combine(four, fours[i]);            \
    const type all = combine(combine(four.x, four.y), combine(four.z, four.w));            \
    barrier(CLK_LOCAL_MEM_FENCE);                                                          \
    return all

FUNCTION u32 ballot(LANES bool flag) { REDUCE(uint, SUM, (u32)flag << lane_id()); }
FUNCTION int warp_max(LANES int value, int bar) { REDUCE(int, max, max(value, bar)); }
FUNCTION float warp_sum(LANES float value) { REDUCE(float, SUM, value); }
