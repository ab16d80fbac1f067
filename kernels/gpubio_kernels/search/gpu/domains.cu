// forward_rows, decode, forward_matrix, sample, align: the matrix work that search/matrices.py defines.
//
// In      jobs (count) of `Job`. shapes to all_vectors: see `pass_of`. residues, unpacked.
// Scratch cells: each job's current row. ahead and behind: a `Record` for each of the jobs' rows.
// Launch  QUAD_THREADS for each job, in blocks of one warp. Subnormal floats must be flushed to zero, as in HMMER.
// Exact   The CPU's bits; see logarithm.cuh.
#include "search/gpu/accuracy.cuh"
#include "search/gpu/sweeps.cuh"
#include "search/gpu/traces.cuh"

#define START_JOB(threads, chain)                                        \
    if (thread_number() / threads >= count) return;                      \
    const Job job = ((GLOBAL const Job *)jobs)[thread_number() / threads]; \
    const Pass pass = pass_of(job, shapes, steps, odds, crossings, all_vectors, residues, cells, chain)

// Out     ahead; scores (jobs), in nats.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    forward_rows(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ shapes,
                 const float *__restrict__ steps, const float *__restrict__ odds, const float *__restrict__ crossings,
                 u32 all_vectors, const u8 *__restrict__ residues, float *__restrict__ cells, float *ahead,
                 float *scores) {
    START_JOB(QUAD_THREADS, 0.5f);
    const float score = forward_sweep(pass, (GLOBAL Record *)ahead + job.row, ahead, 0);
    if (quad_thread() == 0) scores[job.index] = score;
}

// Out     decodings (rows, 3), in the jobs' rows 0 to length.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    decode(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ shapes, const float *__restrict__ steps,
           const float *__restrict__ odds, const float *__restrict__ crossings, u32 all_vectors,
           const u8 *__restrict__ residues, float *__restrict__ cells, const float *__restrict__ ahead,
           float *__restrict__ behind, float *__restrict__ decodings) {
    START_JOB(QUAD_THREADS, 0.5f);
    GLOBAL const Record *forward = (GLOBAL const Record *)ahead + job.row;
    GLOBAL Record *backward = (GLOBAL Record *)behind + job.row;
    backward_sweep(pass, forward, backward, behind, false);
    if (quad_thread()) return;

    GLOBAL float *out = decodings + 3 * job.row;
    float norm = 1 / backward[0].before, begun = 0, ended = 0;
    out[0] = out[1] = out[2] = 0;
    for (int i = 1; i <= pass.length; i++) {
        const Record f0 = forward[i - 1], b0 = backward[i - 1], f = forward[i], b = backward[i];
        begun += f0.begin * b0.begin * f0.scale * norm;
        norm *= f0.scale / b0.scale;
        float outside = f0.before * b.before * pass.loop * norm + f0.between * b.between * pass.loop * norm;
        outside += f0.after * b.after * pass.loop * norm;
        ended += f.end * b.end * f.scale * norm;
        out[3 * i] = begun, out[3 * i + 1] = ended, out[3 * i + 2] = 1 - outside;
    }
}

// Out     ahead; matrices: from each job's `matrix`, 12 floats for each vector of rows 0 to length.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    forward_matrix(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ shapes,
                   const float *__restrict__ steps, const float *__restrict__ odds, const float *__restrict__ crossings,
                   u32 all_vectors, const u8 *__restrict__ residues, float *__restrict__ cells, float *ahead,
                   float *matrices) {
    START_JOB(QUAD_THREADS, 0.5f);
    forward_sweep(pass, (GLOBAL Record *)ahead + job.row, matrices + job.matrix, 3);
}

// In      What `forward_matrix` wrote. meanings (letters, canonical); state: the generator's first.
// Scratch After each job's matrix, 4 floats for each vector and `canonical` more.
// Out     null2 (rows), zero on entry: each residue's odds, summed over the samples. work: each job's segments, from
//         its `out` on. counts (jobs): how many, or -1 if they exceed its `room`.
// Launch  A team for each job.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    sample(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ shapes, const float *__restrict__ steps,
           const float *__restrict__ odds, const float *__restrict__ crossings, u32 all_vectors,
           const u8 *__restrict__ residues, float *__restrict__ cells, const float *__restrict__ ahead, float *matrices,
           const u8 *__restrict__ meanings, int canonical, u32 state, float *__restrict__ null2, i32 *work,
           i32 *counts) {
    START_JOB(TEAM, 0.5f);
    GLOBAL float *matrix = matrices + job.matrix, *uses = matrix + (job.length + 1) * pass.vectors * 12;
    const int found = sample_all(pass, matrix, (GLOBAL const Record *)ahead + job.row, state, meanings, canonical, uses,
                                 null2 + job.row, work + job.out, job.room);
    if (member() == 0) counts[job.index] = found;
}

// Scratch matrices: from each job's `matrix`, 8 floats for each vector of rows 0 to length, then one more for each.
// Out     summaries (jobs) of `Summary`; null2 (jobs, letters); columns, up to each job's `out`.
extern "C" __global__ void __launch_bounds__(WARP, 16)
    align(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ shapes, const float *__restrict__ steps,
          const float *__restrict__ odds, const float *__restrict__ crossings, u32 all_vectors,
          const u8 *__restrict__ residues, float *__restrict__ cells, float *ahead, float *behind, float *matrices,
          i64 *summaries, int letters, float *null2, u16 *columns) {
    START_JOB(QUAD_THREADS, 0);
    GLOBAL Record *forward = (GLOBAL Record *)ahead + job.row, *backward = (GLOBAL Record *)behind + job.row;
    GLOBAL float *products = matrices + job.matrix;
    GLOBAL u8 *ways = (GLOBAL u8 *)(products + (job.length + 1) * pass.vectors * 8);

    const float score = forward_sweep(pass, forward, products, 2);
    backward_sweep(pass, forward, backward, products, true);
    const Accuracy accuracy = accumulate(pass, products, forward, backward, ways);
    null2_odds(pass, accuracy, letters, null2 + job.index * letters);
    if (quad_thread()) return;

    Summary summary = {0, 0, 0, 0, 0, 0, 0, 0};
    if (accuracy.norm < infinity() && accuracy.end_row > 0 && accuracy.total >= 0) {
        summary.envelope_score = score, summary.accuracy = accuracy.total;
        trace_back(pass, products, backward, ways, accuracy.end_row, accuracy.end_node, columns + job.out, &summary);
    }
    summary.first_column = job.out - summary.columns;
    ((GLOBAL Summary *)summaries)[job.index] = summary;
}
