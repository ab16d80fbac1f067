// The tests between the filters, which compact the survivors on the card. They follow search/scores.py to the bit,
// where division rounds correctly.
//
// In      profiles, targets, and lists: see records.cuh. Scores are indexed by pair number.
//         least (profile_count, 4): the least score in nats, above the null model's, that passes each test.
// Out     Lists, which must start empty. tallies (profile_count + targets, 3) gains the pairs that pass each filter.
// Launch  Any number of blocks, for each section if there is a `list`. A thread per pair, in turn.
#include "search/gpu/records.cuh"

enum { MSV, SKIP_VITERBI, VITERBI, FORWARD };
enum { PAST_MSV, PAST_BIAS, PAST_VITERBI };

#define MSV_SCALE 4.32808512f     // 3 / ln 2
#define VITERBI_SCALE 721.347520f  // 500 / ln 2
#define LOOP_NATS 3

FUNCTION float msv_nats(Pair pair, int raw) {
    const int units = max(raw - MSV_EXIT, 0) - pair.target.msv_move - MSV_BASE;
    return raw == MSV_OVERFLOW ? infinity() : units / MSV_SCALE - LOOP_NATS;
}

FUNCTION float viterbi_nats(Pair pair, int raw) {
    const int units = raw + VITERBI_EXIT + pair.target.viterbi_move - VITERBI_BASE;
    return raw == VITERBI_OVERFLOW ? infinity() : units / VITERBI_SCALE - LOOP_NATS;
}

// As in HMMER, a score that is not a number passes.
FUNCTION bool passes(Pair pair, float excess, GLOBAL const float *least, int test) {
    return !(excess < least[4 * pair.profile_index + test]);
}

FUNCTION void count(Pair pair, int tally, GLOBAL u32 *tallies, u32 profile_count) {
    atomicAdd(tallies + 3 * pair.profile_index + tally, 1u);
    atomicAdd(tallies + 3 * ((u64)profile_count + pair.target_index) + tally, 1u);
}

// Empties a list, given how many profiles each section has. One thread runs it.
extern "C" __global__ void start_list(const i64 *__restrict__ sizes, int sections, u32 target_count, u32 *list) {
    u32 start = SECTION_WORDS * sections;
    for (int section = 0; section < sections; start += sizes[section++] * target_count, list += SECTION_WORDS)
        list[SECTION_START] = start, list[SECTION_LENGTH] = list[SECTION_CURSOR] = 0;
}

// Turns SSV's gains into raw MSV scores in place, and lists the pairs for which only the full MSV can tell.
extern "C" __global__ void after_ssv(u32 pair_count, const i32 *__restrict__ profiles, u32 profile_count,
                                     const i32 *__restrict__ targets, u8 *scores, u32 *unsure) {
    EACH_BELOW(number, pair_count) {
        const Pair pair = pair_of(number, profiles, profile_count, targets);
        const int gain = scores[number], entry = pair.profile.msv_entry + pair.target.msv_move;
        const int raw = MSV_BASE - entry + gain, bias = pair.profile.msv_bias;
        // Where bytes are too cramped for HMMER's SSV, it does not round a best score below zero up to zero.
        const bool cramped = entry + MSV_EXIT + bias >= 127;
        const bool rerun = gain > entry + MSV_EXIT || raw + bias >= MSV_OVERFLOW || (cramped && gain == 0);
        scores[number] = raw;
        if (rerun && pair.target.length) append(unsure, pair);
    }
}

extern "C" __global__ void after_msv(u32 pair_count, const i32 *__restrict__ profiles, u32 profile_count,
                                     const i32 *__restrict__ targets, const float *__restrict__ least,
                                     const u8 *__restrict__ scores, float *__restrict__ baselines, u32 *passed,
                                     u32 *tallies) {
    EACH_BELOW(number, pair_count) {
        const Pair pair = pair_of(number, profiles, profile_count, targets);
        if (pair.target.length && passes(pair, msv_nats(pair, scores[number]) - pair.target.null_score, least, MSV)) {
            baselines[number] = pair.target.null_score;
            count(pair, PAST_MSV, tallies, profile_count);
            append(passed, pair);
        }
    }
}

extern "C" __global__ void after_bias(const u32 *__restrict__ list, const i32 *__restrict__ profiles, u32 profile_count,
                                      const i32 *__restrict__ targets, const float *__restrict__ least,
                                      const u8 *__restrict__ scores, const float *__restrict__ baselines, u32 *doubtful,
                                      u32 *certain, u32 *tallies) {
    EACH_LISTED(i, list) {
        const Pair pair = pair_of(listed(list, i), profiles, profile_count, targets);
        const float excess = msv_nats(pair, scores[pair.number]) - baselines[pair.number];
        if (!passes(pair, excess, least, MSV)) continue;
        const bool skip = passes(pair, excess, least, SKIP_VITERBI);
        count(pair, PAST_BIAS, tallies, profile_count);
        if (skip) count(pair, PAST_VITERBI, tallies, profile_count);
        append(skip ? certain : doubtful, pair);
    }
}

extern "C" __global__ void after_viterbi(const u32 *__restrict__ list, const i32 *__restrict__ profiles,
                                         u32 profile_count, const i32 *__restrict__ targets,
                                         const float *__restrict__ least, const i16 *__restrict__ scores,
                                         const float *__restrict__ baselines, u32 *passed, u32 *tallies) {
    EACH_LISTED(i, list) {
        const Pair pair = pair_of(listed(list, i), profiles, profile_count, targets);
        if (passes(pair, viterbi_nats(pair, scores[pair.number]) - baselines[pair.number], least, VITERBI)) {
            count(pair, PAST_VITERBI, tallies, profile_count);
            append(passed, pair);
        }
    }
}

// Drops only the pairs that fail by far more than two orders of summation could differ.
// `passed` is their count, and then their numbers.
extern "C" __global__ void after_forward(const u32 *__restrict__ list, const i32 *__restrict__ profiles,
                                         u32 profile_count, const i32 *__restrict__ targets,
                                         const float *__restrict__ least, const float *__restrict__ scores,
                                         const float *__restrict__ baselines, u32 *passed) {
    EACH_LISTED(i, list) {
        const Pair pair = pair_of(listed(list, i), profiles, profile_count, targets);
        const float margin = 0.05f + 1e-6f * pair.target.length;
        if (passes(pair, scores[pair.number] + margin - baselines[pair.number], least, FORWARD))
            passed[1 + atomicAdd(passed, 1u)] = pair.number;
    }
}

// For a host that takes the tests itself. `out` is a count, and then two words a pair: its number and its raw scores.
extern "C" __global__ void collect_scores(const u32 *__restrict__ list, const u8 *__restrict__ msv,
                                          const i16 *__restrict__ viterbi, u32 *out) {
    EACH_LISTED(i, list) {
        const u32 number = listed(list, i);
        GLOBAL u32 *own = out + 1 + (u64)atomicAdd(out, 2u);
        own[0] = number, own[1] = (u32)(u16)viterbi[number] << 16 | msv[number];
    }
}
