// The threads that sample or cluster one region together: a warp in CUDA, and one thread in OpenCL, where every
// exchange would cost a barrier. They take the same branches, and share out whatever need not be done in turn.
#include "gpu/common.cuh"

#ifdef __OPENCL_C_VERSION__
#define TEAM 1
#define team_ballot(flag) ((u32)(flag))
#define from_member(value, which) (value)
#define team_sync()
#else
#define TEAM WARP
#define team_ballot ballot
#define from_member(value, which) __shfl_sync(ALL_LANES, value, which)
#define team_sync __syncwarp
#endif

FUNCTION int member(void) { return threadIdx.x % TEAM; }

// The first member that has the flag, or else the last.
FUNCTION int first_with(bool flag) {
    const u32 flags = team_ballot(flag) | 1u << (TEAM - 1);
    return lowest_bit(flags);
}

// The sum over the members before this one.
FUNCTION double sum_before(double value) {
    UNROLLED for (int by = 1; by < TEAM; by *= 2) {
        const double earlier = from_member(value, member() - by);
        if (member() >= by) value += earlier;
    }
    value = from_member(value, member() - 1);
    return member() ? value : 0;
}

// This member's share of the numbers from `first` to `last`. A number is always the same member's.
#define EACH_OWN(i, first, last) for (int i = (first) + ((member() - (first)) & (TEAM - 1)); i <= (last); i += TEAM)
