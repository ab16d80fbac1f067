// forward_rows, decode, align: the matrix work of the domain stage, as search/matrices.py defines it.
//
// In      jobs: a `Job` for each block. shapes, steps, odds, crossings, all_groups: a `Model`. residues, unpacked.
// Scratch spills: 128 floats a group, for each job whose row is not in shared memory.
//         ahead and behind: a `Record` for each of the jobs' rows.
// Launch  A block of one warp per job, with 512 bytes of shared memory for each group of a row that is kept there.
// Exact   The CPU's bits, given a logarithm in double precision that rounds to the same float.
#include "search/gpu/accuracy.cuh"
#include "search/gpu/sweeps.cuh"

static_assert(FLUSH_DENORMALS, "HMMER flushes subnormal floats to zero");

__device__ __forceinline__ Job own_job(const i64 *jobs) { return reinterpret_cast<const Job *>(jobs)[blockIdx.x]; }

// Out     ahead; scores (jobs), in nats.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    forward_rows(const i64 *jobs, const i32 *shapes, const float *steps, const float *odds, const float *crossings,
                 u32 all_groups, const u8 *__restrict__ residues, float *spills, float *ahead, float *scores) {
    DYNAMIC_SHARED(float, row);
    const Job job = own_job(jobs);
    const Pass pass({shapes, steps, odds, crossings, all_groups}, job, residues, row, spills, 0.5f);
    const float score = forward_sweep<false>(pass, reinterpret_cast<Record *>(ahead) + job.row, nullptr);
    if (threadIdx.x == 0) scores[job.index] = score;
}

// The running sums or products of a value from each thread, in order, from `start`, which becomes the last of them.
template <class Combine> __device__ __forceinline__ float running(float &start, float value, Combine combine) {
    float result = start;
#pragma unroll
    for (int k = 0; k < WARP; k++) {
        const float term = __shfl_sync(ALL_LANES, value, k);
        if (k <= threadIdx.x) result = combine(result, term);
    }
    start = __shfl_sync(ALL_LANES, result, WARP - 1);
    return result;
}

// Out     decodings (rows, 3), in the jobs' rows 0 to length.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    decode(const i64 *jobs, const i32 *shapes, const float *steps, const float *odds, const float *crossings,
           u32 all_groups, const u8 *__restrict__ residues, float *spills, const float *ahead, float *behind,
           float *decodings) {
    DYNAMIC_SHARED(float, row);
    const Job job = own_job(jobs);
    const Pass pass({shapes, steps, odds, crossings, all_groups}, job, residues, row, spills, 0.5f);
    const Record *forward = reinterpret_cast<const Record *>(ahead) + job.row;
    Record *backward = reinterpret_cast<Record *>(behind) + job.row;
    backward_sweep<false>(pass, forward, backward, nullptr);

    const auto plus = [](float a, float b) { return a + b; };
    float *out = decodings + 3 * job.row, all_norm = 1 / backward[0].before, all_begun = 0, all_ended = 0;
    if (threadIdx.x < 3) out[threadIdx.x] = 0;
    for (int first = 1; first <= pass.length; first += WARP) {
        const int i = min(first + int(threadIdx.x), pass.length);
        const Record f0 = forward[i - 1], b0 = backward[i - 1], f = forward[i], b = backward[i];
        const float start = all_norm,
                    norm = running(all_norm, f0.scale / b0.scale, [](float x, float y) { return x * y; });
        const float previous = __shfl_up_sync(ALL_LANES, norm, 1);
        const float begun = running(all_begun, f0.begin * b0.begin * f0.scale * (threadIdx.x ? previous : start), plus);
        const float ended = running(all_ended, f.end * b.end * f.scale * norm, plus);
        float outside = f0.before * b.before * pass.loop * norm + f0.between * b.between * pass.loop * norm;
        outside += f0.after * b.after * pass.loop * norm;
        if (first + threadIdx.x <= pass.length)
            out[3 * i] = begun, out[3 * i + 1] = ended, out[3 * i + 2] = 1 - outside;
    }
}

// Scratch matrices: from each job's `matrix`, 64 floats for each group of rows 0 to length, then its `Ways`.
// Out     summaries (jobs) of `Summary`; null2 (jobs, letters); columns, up to each job's `columns_end`.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    align(const i64 *jobs, const i32 *shapes, const float *steps, const float *odds, const float *crossings,
          u32 all_groups, const u8 *__restrict__ residues, float *spills, float *ahead, float *behind, float *matrices,
          i64 *summaries, int letters, float *null2, u16 *columns) {
    DYNAMIC_SHARED(float, row);
    const Job job = own_job(jobs);
    const Pass pass({shapes, steps, odds, crossings, all_groups}, job, residues, row, spills, 0);
    Record *forward = reinterpret_cast<Record *>(ahead) + job.row,
           *backward = reinterpret_cast<Record *>(behind) + job.row;
    float *products = matrices + job.matrix;
    Ways *ways = reinterpret_cast<Ways *>(products + (job.length + 1) * pass.groups * 2 * WARP);

    const float score = forward_sweep<true>(pass, forward, products);
    backward_sweep<true>(pass, forward, backward, products);
    const Accuracy accuracy = accumulate(pass, products, forward, backward, ways);
    null2_odds(pass, accuracy, letters, null2 + job.index * letters);
    if (threadIdx.x) return;

    Summary summary = {};
    if (accuracy.norm < -never() && accuracy.end_row > 0 && accuracy.total >= 0) {
        summary.envelope_score = score, summary.accuracy = accuracy.total;
        trace_back(pass, products, backward, ways, accuracy.end_row, accuracy.end_node, columns + job.columns_end,
                   summary);
    }
    summary.first_column = job.columns_end - summary.columns;
    reinterpret_cast<Summary *>(summaries)[job.index] = summary;
}
