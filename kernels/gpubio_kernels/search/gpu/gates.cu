// The tests between the filters, which compact the survivors on the card. They follow search/scores.py to the bit.
//
// In      profiles, targets, and lists: see records.cuh. Scores are indexed by pair number.
//         least (profile_count, 4): the thresholds in bits, in the order of `Test`.
// Out     Lists, which must start empty. by_profile and by_target (count, 3) gain the pairs that pass each filter.
// Launch  Any grid of whole warps. A thread per pair, in turn.
#include "search/gpu/records.cuh"

enum Test { MSV, SKIP_VITERBI, VITERBI, FORWARD };
enum Tally { PAST_MSV, PAST_BIAS, PAST_VITERBI };

constexpr double LN2 = 0.69314718055994530942;
constexpr float MSV_SCALE = 3 / LN2, VITERBI_SCALE = 500 / LN2, LOOP_NATS = 3;

// Visits 0 to count - 1. A warp stays together to the end, its spare lanes repeating the last with `real` false.
template <class Visit> __device__ __forceinline__ void for_each(u32 count, Visit visit) {
    for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i - lane_id() < count; i += gridDim.x * blockDim.x)
        visit(min(i, count - 1), i < count);
}

__device__ __forceinline__ float infinity() { return __int_as_float(0x7f800000); }

__device__ __forceinline__ float msv_nats(const Pair &pair, int raw) {
    const int units = max(raw - MSV_EXIT, 0) - pair.target.msv_move - MSV_BASE;
    return raw == MSV_OVERFLOW ? infinity() : units / MSV_SCALE - LOOP_NATS;
}

__device__ __forceinline__ float viterbi_nats(const Pair &pair, int raw) {
    const int units = raw + VITERBI_EXIT + pair.target.viterbi_move - VITERBI_BASE;
    return raw == VITERBI_OVERFLOW ? infinity() : units / VITERBI_SCALE - LOOP_NATS;
}

// As in HMMER, a score that is not a number passes.
__device__ __forceinline__ bool passes(const Pair &pair, float score, float against, const double *least, Test test) {
    return !(float(double(score - against) / LN2) < least[4 * pair.profile_index + test]);
}

__device__ __forceinline__ void count(const Pair &pair, Tally tally, u32 *by_profile, u32 *by_target) {
    atomicAdd(by_profile + 3 * pair.profile_index + tally, 1u);
    atomicAdd(by_target + 3 * u64(pair.target_index) + tally, 1u);
}

// Turns SSV's gains into raw MSV scores in place, and lists the pairs for which only the full MSV can tell.
extern "C" __global__ void after_ssv(u32 pair_count, const i32 *__restrict__ profiles, u32 profile_count,
                                     const i32 *__restrict__ targets, u8 *scores, u32 *unsure) {
    for_each(pair_count, [&](u32 number, bool real) {
        const Pair pair(number, profiles, profile_count, targets);
        const int gain = real ? scores[number] : 0, entry = pair.profile.msv_entry + pair.target.msv_move;
        const int raw = MSV_BASE - entry + gain, bias = pair.profile.msv_bias;
        // Where bytes are too cramped for HMMER's SSV, it does not round a best score below zero up to zero.
        const bool cramped = entry + MSV_EXIT + bias >= 127;
        const bool rerun = gain > entry + MSV_EXIT || raw + bias >= MSV_OVERFLOW || (cramped && gain == 0);
        if (real) scores[number] = raw;
        append(unsure, real && rerun && pair.target.length, number);
    });
}

extern "C" __global__ void after_msv(u32 pair_count, const i32 *__restrict__ profiles, u32 profile_count,
                                     const i32 *__restrict__ targets, const double *__restrict__ least,
                                     const u8 *__restrict__ scores, float *__restrict__ baselines, u32 *passed,
                                     u32 *by_profile, u32 *by_target) {
    for_each(pair_count, [&](u32 number, bool real) {
        const Pair pair(number, profiles, profile_count, targets);
        const float null_score = pair.target.null_score;
        const bool keep =
            real && pair.target.length && passes(pair, msv_nats(pair, scores[number]), null_score, least, MSV);
        if (keep) baselines[number] = null_score, count(pair, PAST_MSV, by_profile, by_target);
        append(passed, keep, number);
    });
}

extern "C" __global__ void after_bias(const u32 *__restrict__ list, const i32 *__restrict__ profiles, u32 profile_count,
                                      const i32 *__restrict__ targets, const double *__restrict__ least,
                                      const u8 *__restrict__ scores, const float *__restrict__ baselines, u32 *doubtful,
                                      u32 *certain, u32 *by_profile, u32 *by_target) {
    for_each(list[LIST_LENGTH], [&](u32 i, bool real) {
        const u32 number = list[LIST_HEADER + i];
        const Pair pair(number, profiles, profile_count, targets);
        const float score = msv_nats(pair, scores[number]);
        const bool keep = real && passes(pair, score, baselines[number], least, MSV);
        const bool skip = keep && passes(pair, score, baselines[number], least, SKIP_VITERBI);
        if (keep) count(pair, PAST_BIAS, by_profile, by_target);
        if (skip) count(pair, PAST_VITERBI, by_profile, by_target);
        append(doubtful, keep && !skip, number);
        append(certain, skip, number);
    });
}

extern "C" __global__ void after_viterbi(const u32 *__restrict__ list, const i32 *__restrict__ profiles,
                                         u32 profile_count, const i32 *__restrict__ targets,
                                         const double *__restrict__ least, const i16 *__restrict__ scores,
                                         const float *__restrict__ baselines, u32 *passed, u32 *by_profile,
                                         u32 *by_target) {
    for_each(list[LIST_LENGTH], [&](u32 i, bool real) {
        const u32 number = list[LIST_HEADER + i];
        const Pair pair(number, profiles, profile_count, targets);
        const bool keep = real && passes(pair, viterbi_nats(pair, scores[number]), baselines[number], least, VITERBI);
        if (keep) count(pair, PAST_VITERBI, by_profile, by_target);
        append(passed, keep, number);
    });
}

// Drops only the pairs that fail by far more than two orders of summation could differ.
extern "C" __global__ void after_forward(const u32 *__restrict__ list, const i32 *__restrict__ profiles,
                                         u32 profile_count, const i32 *__restrict__ targets,
                                         const double *__restrict__ least, const float *__restrict__ scores,
                                         const float *__restrict__ baselines, u32 *passed) {
    for_each(list[LIST_LENGTH], [&](u32 i, bool real) {
        const u32 number = list[LIST_HEADER + i];
        const Pair pair(number, profiles, profile_count, targets);
        const float margin = 0.05f + 1e-6f * pair.target.length;
        append(passed, real && passes(pair, scores[number] + margin, baselines[number], least, FORWARD), number);
    });
}
