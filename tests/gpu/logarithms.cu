#include "search/gpu/logarithm.cuh"

extern "C" __global__ void logarithms(const float *values, int count, double *out) {
    if (thread_number() < count) out[thread_number()] = logarithm(values[thread_number()]);
}
