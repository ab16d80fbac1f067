// One mistake for each value of `fault`, for the emulator to catch. It is never run on a card.
#include "gpu/common.cuh"

extern "C" __global__ void faulty(int fault, const i32 *in, i32 *out) {
    DYNAMIC_SHARED(i32, dynamic);
    __shared__ i32 fixed[64];
    int t = threadIdx.x;
    i32 local[4] = {};
    if (fault != 1) fixed[t] = dynamic[t] = in[t];
    if (fault == 2) __syncwarp();
    else __syncthreads();
    out[t] = fixed[63 - t];
    if (fault == 3) fixed[t] = 0;
    if (fault == 4) out[t] = in[t + 1];
    if (fault == 5 && t == 0) out[t - 1] = 0;
    if (fault == 6) const_cast<i32 *>(in)[t] = 0;
    if (fault == 7) out[t] = dynamic[t + 1];
    if (fault == 8) out[t] = local[t];
    if (fault == 9) out[t] = reinterpret_cast<const int4 *>(in + 1)->x;
    if (fault == 10 && t % 2) out[t] = __shfl_sync(ALL_LANES, t, 0);
    if (fault == 11 && t < 16) out[t] = __shfl_sync(0xffffu, t, 20);
    if (fault == 12) atomicAdd(out + 64, 1);
    if (fault == 13) out[t] += out[63 - t];
}
