// probe: shows that a card compiles, loads and runs our code, before any work is trusted to it.
//
// In/out  values (32), replaced by their running sums.
// Launch  One warp.
#include "gpu/common.cuh"

extern "C" __global__ void probe(i32 *values) {
    int sum = values[lane_id()];
    for (int distance = 1; distance < WARP; distance *= 2) {
        int earlier = __shfl_up_sync(ALL_LANES, sum, distance);
        if (lane_id() >= distance) sum += earlier;
    }
    values[lane_id()] = sum;
}
