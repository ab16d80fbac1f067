// An envelope's optimal-accuracy alignment and null2 odds, as search/cpu/accuracy.py explains them.
#include "search/gpu/quads.cuh"

// A row holds the best accuracy so far of match and insert states, and then their summed posteriors.
enum { MATCH_USE = DELETE, INSERT_USE = SPARE };
// The bits of a cell's way back. A state leads if it is as good as the flank and all match states before it.
enum { MATCH_LEADS = 1, INSERT_LEADS = 2, MATCH_OVER_INSERT = 4 };

typedef struct {
    float total, before_use, after_use, norm;
    int end_row, end_node;  // the row is 0 if there is no alignment
} Accuracy;

FUNCTION Quad if_at_least(Quad a, Quad b, float value) { return a >= b ? same(value) : same(0); }

// Fills `ways` (length, q, 4), whose row i is about the values of row i, and the `factor` of each record.
FUNCTION Accuracy accumulate(Pass p, GLOBAL const float *products, GLOBAL const Record *ahead, GLOBAL Record *behind,
                             GLOBAL u8 *ways) {
    const float never = -infinity();
    ROLLED for (int q = 0; q < p.vectors; q++) {
        GLOBAL float *cell = p.cells + q * CELL;
        store(cell + MATCH, never), store(cell + INSERT, never);
        store(cell + MATCH_USE, 0), store(cell + INSERT_USE, 0);
    }
    Accuracy result = {never, 0, 0, 1 / behind[0].before, 0, 0};
    Quad best = never, end_columns = 0;

    for (int row = 1; row <= p.length; row++) {
        const float scale = ahead[row].scale, factor = result.norm * scale;
        const float before = ahead[row - 1].before * behind[row].before * p.loop * result.norm;
        const float after = ahead[row - 1].after * behind[row].after * p.loop * result.norm;
        result.norm *= scale / behind[row].scale;
        if (quad_thread() == 0) behind[row].factor = factor;

        Quad lead = up(best, never), best_q = 0;
        lead = greater(lead, up(lead, never));
        lead = greater(greater(lead, up(lead, never)), result.before_use);
        Quad insert = up(load(p.cells + (p.vectors - 1) * CELL + INSERT), never);
        GLOBAL const float *product = products + (i64)row * p.vectors * 8;
        GLOBAL u8 *way = ways + (i64)(row - 1) * p.vectors * 4;
        best = never;
        ALONG_ROW for (int q = 0; q < p.vectors; q++) {
            GLOBAL float *cell = p.cells + q * CELL;
            const Quad matched = load(product + 8 * q) * factor, inserted = load(product + 8 * q + 4) * factor;
            const Quad reached = greater(lead, insert) + matched, ceiling = load(p.steps + q * STEPS + CEILING);
            const Quad value = reached < ceiling ? reached : ceiling, match = load(cell + MATCH);
            const Quad match_use = load(cell + MATCH_USE) + matched, insert_use = load(cell + INSERT_USE) + inserted;
            best_q = value >= best ? same(q) : best_q, best = greater(best, value);
            insert = load(cell + INSERT);
            store(cell + MATCH_USE, match_use), store(cell + INSERT_USE, insert_use);
            store(cell + MATCH, value), store(cell + INSERT, greater(match, insert) + inserted);
            store_bytes(way + 4 * q, if_at_least(match, lead, MATCH_LEADS) + if_at_least(insert, lead, INSERT_LEADS) +
                                         if_at_least(match, insert, MATCH_OVER_INSERT));
            lead = greater(lead, match);
        }

        const float end = greatest(best);
        result.before_use += before, result.after_use += after, result.total += after;
        if (end >= result.total)
            result.end_row = row, end_columns = best == end ? 4 * best_q + lane_numbers() : same(0);
        result.total = result.total > end ? result.total : end;
    }

    const int column = greatest(end_columns);  // among equal ends, HMMER takes the last by vector, and then by lane
    result.end_node = column % 4 * p.vectors + column / 4;
    quad_sync();
    return result;
}

FUNCTION void null2_odds(Pass p, Accuracy accuracy, int letters, GLOBAL float *out) {
    const float share = 1 / (float)p.length, outside = accuracy.before_use * share + accuracy.after_use * share;
    for (int letter = 0; letter < letters; letter++) {
        Quad odds = 0;
        for (int q = 0; q < p.vectors; q++) {
            odds += load(p.cells + q * CELL + MATCH_USE) * share * load(odds_of(p, letter) + 4 * q);
            odds += load(p.cells + q * CELL + INSERT_USE) * share;
        }
        const float sum = total(odds) + outside;
        if (quad_thread() == 0) out[letter] = sum;
    }
}

// An alignment's columns, and its summary, as in search/matrices.py.
enum { MATCHED, INSERTED, DELETED };
enum { POSTERIOR_SHIFT = 8, FAVOURED = 1 << 12, STATE_SHIFT = 13 };

typedef struct {
    float envelope_score, accuracy;
    i32 hmm_from, hmm_to, ali_from, ali_to;
    i64 first_column, columns;
} Summary;

// Writes the columns backwards from `end[-1]`, and the summary's coordinates. One thread calls it.
FUNCTION void trace_back(Pass p, GLOBAL const float *products, GLOBAL const Record *behind, GLOBAL const u8 *ways,
                         int row, int node, GLOBAL u16 *end, Summary *summary) {
    summary->ali_to = row, summary->hmm_to = node + 1;
    GLOBAL u16 *out = end;
    for (int state = MATCHED;; row--) {
        const int column = place_of(p, node, 4), letter = p.residues[row - 1];
        const float product = products[((i64)row * p.vectors + column / 4) * 8 + state * 4 + column % 4];
        const int tenths = fmin(fmax(((double)(product * behind[row].factor) + 0.05) * 10, 0.0), 10.0);
        const bool favoured = state == MATCHED && odds_of(p, letter)[column] > 1;
        *--out = letter | tenths << POSTERIOR_SHIFT | (favoured ? FAVOURED : 0) | state << STATE_SHIFT;
        if (row == 1 || (node == 0 && state == MATCHED)) break;

        GLOBAL const u8 *above = ways + (i64)(row - 1) * p.vectors * 4;
        int source = node - (state == MATCHED);
        const int way = above[place_of(p, source, 4)];
        if (!(way & MATCH_OVER_INSERT) && (state == INSERTED || way & INSERT_LEADS)) {
            node = source, state = INSERTED;
            continue;
        }
        while (state == MATCHED && source >= 0 && !(above[place_of(p, source, 4)] & MATCH_LEADS)) source--;
        if (source < 0) break;
        for (int deleted = source + 1; deleted < node; deleted++) *--out = DELETED << STATE_SHIFT;
        node = source, state = MATCHED;
    }
    summary->ali_from = row, summary->hmm_from = node + 1, summary->columns = end - out;
}
