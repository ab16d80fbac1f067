// An envelope's optimal-accuracy alignment and null2 odds on one warp, as search/cpu/accuracy.py explains them.
#pragma once
#include "search/gpu/quads.cuh"

// The cells of a row: the best accuracy so far, and the summed posteriors, of match and insert states.
enum { MATCH_VALUE, INSERT_VALUE, MATCH_USE, INSERT_USE };

// A bit for each thread of a group. A state leads if it is as good as the flank and all match states before it.
struct __align__(16) Ways {
    u32 match_leads, insert_leads, match_over_insert, unused;
};

struct Accuracy {
    float total, before_use, after_use, norm;
    int end_row, end_node;  // the row is 0 if there is no alignment
};

// Fills `ways` (length, groups), whose row i is about the values of row i, and the `factor` of each record.
__device__ __forceinline__ Accuracy accumulate(const Pass &p, const float *products, const Record *ahead,
                                               Record *behind, Ways *ways) {
    const int top = p.groups - 1;
    for (int g = 0; g <= top; g++) {
        p.cell(g, MATCH_VALUE) = p.cell(g, INSERT_VALUE) = never();
        p.cell(g, MATCH_USE) = p.cell(g, INSERT_USE) = 0;
    }
    Accuracy result = {never(), 0, 0, 1 / behind[0].before, 0, 0};
    float lane_best = never(), end_value = never();
    int end_group = 0;

    for (int row = 1; row <= p.length; row++) {
        const float scale = ahead[row].scale, factor = result.norm * scale;
        const float before = ahead[row - 1].before * behind[row].before * p.loop * result.norm;
        const float after = ahead[row - 1].after * behind[row].after * p.loop * result.norm;
        result.norm *= scale / behind[row].scale;
        if (threadIdx.x == 0) behind[row].factor = factor;

        float lead = lane_up(lane_best, never());
        lead = greater(lead, lane_up(lead, never()));
        lead = greater(greater(lead, lane_up(lead, never())), result.before_use);
        float carried = p.wrapped(p.cell(top, INSERT_VALUE), never()), best = never();
        int best_group = 0;
        for (int g = 0; g <= top; g++) {
            const float *product = products + p.in_matrix(row, g);
            const float matched = product[0] * factor, inserted = product[WARP] * factor;
            const float match = p.cell(g, MATCH_VALUE), insert = p.cell(g, INSERT_VALUE);
            p.cell(g, MATCH_USE) += matched, p.cell(g, INSERT_USE) += inserted;

            float running = match;  // a maximum, unlike a sum, can be scanned in any order
#pragma unroll
            for (int distance = 4; distance < WARP; distance *= 2)
                running = greater(__shfl_up_sync(ALL_LANES, running, distance), running);
            const float earlier = __shfl_up_sync(ALL_LANES, running, 4),
                        own_lead = slot() ? greater(lead, earlier) : lead;
            lead = greater(lead, from_slot(running, SLOTS - 1));

            const float reached = greater(own_lead, neighbour<1>(insert, carried)) + matched,
                        ceiling = p.step(g, CEILING);
            const float value = reached < ceiling ? reached : ceiling;
            if (value >= best) best_group = g;
            best = greater(best, value);
            p.cell(g, MATCH_VALUE) = value, p.cell(g, INSERT_VALUE) = greater(match, insert) + inserted;
            const Ways found = {__ballot_sync(ALL_LANES, match >= own_lead),
                                __ballot_sync(ALL_LANES, insert >= own_lead),
                                __ballot_sync(ALL_LANES, match >= insert)};
            if (threadIdx.x == 0) ways[i64(row - 1) * p.groups + g] = found;
        }

        lane_best = best;
#pragma unroll
        for (int bit = 4; bit < WARP; bit *= 2)
            lane_best = fmaxf(lane_best, __shfl_xor_sync(ALL_LANES, lane_best, bit));
        float end = fmaxf(lane_best, __shfl_xor_sync(ALL_LANES, lane_best, 1));
        end = fmaxf(end, __shfl_xor_sync(ALL_LANES, end, 2));
        result.before_use += before, result.after_use += after, result.total += after;
        if (end >= result.total) result.end_row = row, end_value = best == end ? best : never(), end_group = best_group;
        result.total = greater(result.total, end);
    }

    // Among equal ends, HMMER takes the last by vector, and then by lane.
    int column = end_value > never() ? end_group * WARP + threadIdx.x : 0;
#pragma unroll
    for (int bit = 1; bit < WARP; bit *= 2) column = max(column, __shfl_xor_sync(ALL_LANES, column, bit));
    result.end_node = column % 4 * p.vectors + column / 4;
    __syncwarp();
    return result;
}

// Each slot takes every eighth letter.
__device__ __forceinline__ void null2_odds(const Pass &p, const Accuracy &accuracy, int letters, float *out) {
    const float share = 1 / float(p.length), outside = accuracy.before_use * share + accuracy.after_use * share;
    for (int first = 0; first < letters; first += SLOTS) {
        const int letter = first + slot();
        const float *emitted = p.odds_of(min(letter, letters - 1)) + quad_lane();
        float odds = 0;
        for (int q = 0; q < p.vectors; q++) {
            const float *cell = p.cells + q / SLOTS * 4 * WARP + q % SLOTS * 4 + quad_lane();
            odds += cell[MATCH_USE * WARP] * share * __ldg(emitted + 4 * q);
            odds += cell[INSERT_USE * WARP] * share;
        }
        odds = quad_total(odds) + outside;
        if (letter < letters && quad_lane() == 0) out[letter] = odds;
    }
}

// An alignment's columns, and its summary, as in search/matrices.py.
enum State { MATCHED, INSERTED, DELETED };
constexpr int POSTERIOR_SHIFT = 8, FAVOURED = 1 << 12, STATE_SHIFT = 13;

struct Summary {
    float envelope_score, accuracy;
    i32 hmm_from, hmm_to, ali_from, ali_to;
    i64 first_column, columns;
};

// Writes the columns backwards from `end[-1]`, and the summary's coordinates. One thread calls it.
__device__ __forceinline__ void trace_back(const Pass &p, const float *products, const Record *behind, const Ways *ways,
                                           int row, int node, u16 *end, Summary &summary) {
    summary.ali_to = row, summary.hmm_to = node + 1;
    const auto column_of = [&](int k) { return k % p.vectors * 4 + k / p.vectors; };
    u16 *out = end;
    for (int state = MATCHED;; row--) {
        const int column = column_of(node), letter = p.residues[row - 1];
        const float posterior =
            products[p.in_matrix(row, column / WARP) + state * WARP + column % WARP] * behind[row].factor;
        const int tenths = int(fmin(fmax((double(posterior) + 0.05) * 10, 0.0), 10.0));
        const bool favoured = state == MATCHED && p.odds_of(letter)[column] > 1;
        *--out = letter | tenths << POSTERIOR_SHIFT | (favoured ? FAVOURED : 0) | state << STATE_SHIFT;
        if (row == 1 || (node == 0 && state == MATCHED)) break;

        const Ways *above = ways + i64(row - 1) * p.groups;
        int source = node - (state == MATCHED), at = column_of(source);
        const Ways way = above[at / WARP];
        if (!(way.match_over_insert >> at % WARP & 1) && (state == INSERTED || way.insert_leads >> at % WARP & 1)) {
            node = source, state = INSERTED;
            continue;
        }
        while (state == MATCHED && !(above[at / WARP].match_leads >> at % WARP & 1) && --source >= 0)
            at = column_of(source);
        if (source < 0) break;
        for (int deleted = source + 1; deleted < node; deleted++) *--out = DELETED << STATE_SHIFT;
        node = source, state = MATCHED;
    }
    summary.ali_from = row, summary.hmm_from = node + 1, summary.columns = end - out;
}
