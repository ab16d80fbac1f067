// bias: the score of a null model that may switch between the background and a profile's composition.
//
// In      list, profiles, targets, words: see records.cuh. odds (profile_count, letters).
// Out     scores, in nats, at each listed pair's number.
// Launch  Any number of blocks for each section. A thread per pair, in turn.
// Exact   Every rounding is HMMER's; see logarithm.cuh.
#include "search/gpu/logarithm.cuh"
#include "search/gpu/records.cuh"

extern "C" __global__ void bias(const u32 *__restrict__ list, const i32 *__restrict__ profiles, u32 profile_count,
                                const i32 *__restrict__ targets, const u32 *__restrict__ words,
                                const float *__restrict__ odds, u32 letters, float *__restrict__ scores) {
    EACH_LISTED(i, list) {
        const Pair pair = pair_of(listed(list, i), profiles, profile_count, targets);
        GLOBAL const float *own_odds = odds + (u64)pair.profile_index * letters;
        const float length = pair.target.length, run = pair.profile.nodes / 8.0f;
        const float stay_plain = length / (length + 1), stay_biased = run / (run + 1), to_plain = 1 / (run + 1);
        float next_plain = 0.999f, next_biased = 0.001f, plain = 0, biased = 0, score = 0;
        u32 word = 0;
        for (int at = 0; at < pair.target.length; at++, word >>= 8) {
            if (at % 4 == 0) word = words[pair.target.word + at / 4];
            plain = next_plain, biased = next_biased * own_odds[word & 255];
            const float larger = fmaxf(fmaxf(plain, biased), 0.0f);
            plain /= larger, biased /= larger;
            score += (float)logarithm(larger);
            next_plain = plain * stay_plain + biased * to_plain;
            next_biased = plain * (1 - stay_plain) + biased * stay_biased;
        }
        score += (float)logarithm(plain + biased);
        scores[pair.number] = score + pair.target.stay_nats + pair.target.end_nats;
    }
}
