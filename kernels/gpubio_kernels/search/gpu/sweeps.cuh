// Forward and Backward, with every rounding of search/cpu/forward.py and backward.py, and their shortcut.
#include "search/gpu/logarithm.cuh"
#include "search/gpu/quads.cuh"

#define RESCALE_ABOVE 1e4f
#define OWN_SCALES_ABOVE 1e16f

// `value` after deleting a whole lane, in either direction.
FUNCTION Quad across_lane(Pass p, Quad value, bool onward) {
    if (!p.chained_crossings) return value * p.crossing;
    ROLLED for (int q = 0; q < p.vectors; q++) value *= load(p.steps + (onward ? q : p.vectors - 1 - q) * STEPS + DD);
    return value;
}

FUNCTION void keep_record(GLOBAL Record *at, float before, float between, float after, float begin, float end,
                          float scale) {
    const Record record = {before, between, after, begin, end, scale, 0, 0};
    if (quad_thread() == 0) *at = record;
}

FUNCTION Quad arriving(GLOBAL const float *step, float begin, Quad match, Quad insert, Quad deletion) {
    return begin * load(step + BM) + match * load(step + MM) + insert * load(step + IM) + deletion * load(step + DM);
}

// Fills `records` from row 0, and `matrix` (row, q, kept, 4) from row 1 with the first `kept` of the match, insert and
// delete values: none, two or three. Returns nats.
FUNCTION float forward_sweep(Pass p, GLOBAL Record *records, GLOBAL float *matrix, const int kept) {
    GLOBAL float *const top = p.cells + (p.vectors - 1) * CELL;
    GLOBAL const float *const top_step = p.steps + (p.vectors - 1) * STEPS;
    ROLLED for (GLOBAL float *cell = p.cells; cell <= top; cell += CELL)
        store(cell + MATCH, 0), store(cell + INSERT, 0), store(cell + DELETE, 0);
    float before = 1, between = 0, after = 0, begin = p.move, scaled = 0;
    keep_record(records, before, between, after, begin, 0, 1);

    for (int row = 1; row <= p.length; row++) {
        GLOBAL const float *odds = odds_of(p, p.residues[row - 1]);
        GLOBAL float *out = matrix + (i64)row * p.vectors * kept * 4;

        // The last vector's match states come first, since the deletions that they open enter the next lane's start.
        Quad match =
            arriving(top_step, begin, load(top - CELL + MATCH), load(top - CELL + INSERT), load(top - CELL + DELETE));
        Quad opened = up(match * load(odds + 4 * (p.vectors - 1)) * load(top_step + MD), 0), extended = 0, ends = 0;
        Quad old_match = up(load(top + MATCH), 0), old_insert = up(load(top + INSERT), 0);
        Quad old_delete = up(load(top + DELETE), 0);
        ALONG_ROW for (int q = 0; q < p.vectors; q++) {
            GLOBAL const float *step = p.steps + q * STEPS;
            GLOBAL float *cell = p.cells + q * CELL;
            match = arriving(step, begin, old_match, old_insert, old_delete) * load(odds + 4 * q);
            ends += match;
            old_match = load(cell + MATCH), old_insert = load(cell + INSERT), old_delete = load(cell + DELETE);
            const Quad insert = old_match * load(step + MI) + old_insert * load(step + II);
            const Quad deletion = opened + extended;
            opened = match * load(step + MD), extended = deletion * load(step + DD);
            store(cell + MATCH, match), store(cell + INSERT, insert), store(cell + DELETE, deletion);
            if (kept) store(out + q * kept * 4, match), store(out + q * kept * 4 + 4, insert);
        }

        Quad one_away = up(extended, 0), two_away = up(across_lane(p, one_away, true), 0);
        Quad three_away = up(across_lane(p, two_away, true), 0);
        ALONG_ROW for (int q = 0; q < p.vectors; q++) {
            const Quad deletion = load(p.cells + q * CELL + DELETE) + one_away + two_away + three_away;
            const Quad extend = load(p.steps + q * STEPS + DD);
            ends += deletion, one_away *= extend, two_away *= extend, three_away *= extend;
            store(p.cells + q * CELL + DELETE, deletion);
            if (kept == 3) store(out + q * kept * 4 + 8, deletion);
        }

        float end = total(ends), scale = 1;
        before *= p.loop;
        between = between * p.loop + end * p.chain;
        after = after * p.loop + end * (1 - p.chain);
        begin = between * p.move + before * p.move;
        if (end > RESCALE_ABOVE) {
            const float shrink = 1 / (scale = end);
            before /= scale, between /= scale, after /= scale, begin /= scale, end /= scale;
            scaled = (float)(scaled + logarithm(scale));
            ROLLED for (int q = 0; q < p.vectors; q++)
                UNROLLED for (int state = 0; state < 3; state++) {
                    const Quad value = load(p.cells + q * CELL + state * INSERT) * shrink;
                    store(p.cells + q * CELL + state * INSERT, value);
                    if (state < kept) store(out + (q * kept + state) * 4, value);
                }
        }
        keep_record(records + row, before, between, after, begin, end, scale);
    }
    quad_sync();
    return (float)(scaled + logarithm(after * p.move));
}

// Fills `records`, given Forward's. With `multiply`, Forward's `matrix` of two states is multiplied by Backward's.
// Between rows, MATCH holds the next row's match values times their odds.
FUNCTION void backward_sweep(Pass p, GLOBAL const Record *ahead, GLOBAL Record *records, GLOBAL float *matrix,
                             const bool multiply) {
    ROLLED for (int q = 0; q < p.vectors; q++)
        store(p.cells + q * CELL + MATCH, 0), store(p.cells + q * CELL + INSERT, 0);
    float before = 0, between = 0, after = 0, begin = 0, highest = 0;

    for (int row = p.length; row > 0; row--) {
        GLOBAL const float *odds = odds_of(p, p.residues[row - 1]);
        GLOBAL float *products = matrix + (i64)row * p.vectors * 8;
        float scale = ahead[row].scale;
        after = row == p.length ? p.move : after * p.loop;
        between = begin * p.move + between * p.loop, before = begin * p.move + before * p.loop;
        const float end = after * (1 - p.chain) + between * p.chain;

        Quad onward = down(load(p.cells + MATCH)), extended = 0;
        Quad deletion = down(load(p.cells + CELL + MATCH) * load(p.steps + DM_OUT) + end);
        ALONG_ROW for (int q = p.vectors - 1; q >= 0; q--) {
            GLOBAL const float *step = p.steps + q * STEPS;
            GLOBAL float *cell = p.cells + q * CELL;
            const Quad inserted = load(cell + INSERT);
            extended = deletion * load(step + DD);
            deletion = onward * load(step + DM_OUT) + (extended + end);
            const Quad insert = inserted * load(step + II) + onward * load(step + IM_OUT);
            const Quad match = inserted * load(step + MI) + onward * load(step + MM_OUT) + end;
            onward = load(cell + MATCH);
            store(cell + MATCH, match), store(cell + INSERT, insert), store(cell + DELETE, deletion);
        }

        Quad one_away = down(extended);
        const Quad once = across_lane(p, one_away, false);
        Quad two_away = down(once);
        const Quad twice = across_lane(p, two_away, false);
        Quad three_away = down(twice);
        deletion = down(deletion + once + twice);

        highest = highest > begin ? highest : begin;
        if (highest > OWN_SCALES_ABOVE) scale = begin > RESCALE_ABOVE ? begin : 1;
        const float shrink = 1 / scale;
        before /= scale, between /= scale, after /= scale;
        keep_record(records + row, before, between, after, begin / scale, end / scale, scale);

        Quad begins = 0;
        ALONG_ROW for (int q = p.vectors - 1; q >= 0; q--) {
            GLOBAL const float *step = p.steps + q * STEPS;
            GLOBAL float *cell = p.cells + q * CELL;
            const Quad match = (load(cell + MATCH) + deletion * load(step + MD)) * shrink;
            const Quad insert = load(cell + INSERT) * shrink, extend = load(step + DD);
            one_away *= extend, two_away *= extend, three_away *= extend;
            deletion = load(cell + DELETE) + one_away + two_away + three_away;
            onward = match * load(odds + 4 * q);
            begins += onward * load(step + BM);
            store(cell + MATCH, onward), store(cell + INSERT, insert);
            if (multiply) {
                const Quad matched = load(products + 8 * q) * match, inserted = load(products + 8 * q + 4) * insert;
                store(products + 8 * q, matched), store(products + 8 * q + 4, inserted);
            }
        }
        begin = total(begins);
    }

    Quad begins = 0;  // HMMER sums this last row in the other direction
    ROLLED for (int q = 0; q < p.vectors; q++)
        begins += load(p.cells + q * CELL + MATCH) * load(p.steps + q * STEPS + BM);
    begin = total(begins);
    keep_record(records, begin * p.move + before * p.loop, 0, 0, begin, 0, 1);
    quad_sync();
}
