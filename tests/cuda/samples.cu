// Small kernels that test the launcher, and that hold the emulator and a card to the same expectations.
#include "gpu/common.cuh"

extern "C" __global__ void scale(const float *x, float factor, i64 count, float *y) {
    i64 i = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) y[i] = factor * x[i];
}

extern "C" __global__ void echo(u8 a, i16 b, int c, u64 d, float e, double f, double *out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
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

extern "C" __global__ void warp_operations(const i32 *in, int width, i32 *out) {
    int value = in[threadIdx.x];
    i32 *own = out + 6 * threadIdx.x;
    own[0] = __shfl_sync(ALL_LANES, value, lane_id() - 1, width);
    own[1] = __shfl_up_sync(ALL_LANES, value, 3, width);
    own[2] = __shfl_down_sync(ALL_LANES, value, 3, width);
    own[3] = __shfl_xor_sync(ALL_LANES, value, 2, width);
    own[4] = __ballot_sync(ALL_LANES, value > 0);
    own[5] = lane_id() < 16 ? __shfl_sync(0xffffu, value, 5) : __shfl_sync(0xffff0000u, value, 21);
}
