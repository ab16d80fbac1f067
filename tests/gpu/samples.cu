// Small kernels that test the launcher and the dialect, and that hold every device to the same expectations.
#include "gpu/common.cuh"

extern "C" __global__ void scale(const float *x, float factor, i64 count, float *y) {
    if (thread_number() < count) y[thread_number()] = factor * x[thread_number()];
}

extern "C" __global__ void echo(u8 a, i16 b, int c, u64 d, float e, i64 *out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = 2 * e;
}

extern "C" __global__ void coordinates(i32 *out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}

// Reverses each block's `count` values through dynamic shared memory, and adds them up through static.
extern "C" __global__ void reverse(const i32 *in, int count, i32 *out, i32 *total) {
    DYNAMIC_SHARED(i32, staged);
    __shared__ i32 sum;
    if (threadIdx.x == 0) sum = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = in[blockIdx.x * count + i];
    __syncthreads();
    int own = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) own += out[blockIdx.x * count + i] = staged[count - 1 - i];
    atomicAdd(&sum, own);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

extern "C" __global__ void warp_operations(const i32 *in, i32 *out) {
    DECLARE_LANES(64);
    const int value = in[threadIdx.x];
    GLOBAL i32 *own = out + 7 * threadIdx.x;
    own[0] = shuffle_from(WITH_LANES value, lane_id() + WARP - 1);
    own[1] = shuffle_up(WITH_LANES value, 3);
    own[2] = shuffle_two_from(WITH_LANES make_uint2(0, value), 5).y;
    own[3] = ballot(WITH_LANES value > 0);
    own[4] = warp_max(WITH_LANES value, -1000);
    own[5] = warp_max(WITH_LANES value, 1000);
    own[6] = warp_sum(WITH_LANES value);
}

extern "C" __global__ void multiply_then_add(const float *a, const float *b, float *out) {
    out[thread_number()] = a[thread_number()] * b[thread_number()] + a[thread_number()];
}
