// Random tracebacks through one region's Forward matrix, drawing the very numbers that HMMER draws, as
// search/cpu/traces.py and ensemble.py do. Every thread of a job walks the same path.
#include "search/gpu/quads.cuh"
#include "search/gpu/segments.cuh"

enum { IN_BEGIN, IN_MATCH, IN_INSERT, IN_DELETE };
enum { USES = SPARE };  // the residues that each node has emitted in the domain at hand

FUNCTION u32 draw(u32 *state) { return *state = *state * 69069 + 1; }

// One of the first `count` weights, with Easel's roundings.
FUNCTION int choose_exactly(u32 drawn, const int count, const float *weights) {
    float sum = 0, lost = 0;
    UNROLLED for (int i = 0; i < count; i++) {
        const float term = weights[i] - lost;
        lost = (sum + term - sum) - term, sum += term;
    }
    const double share = drawn / 4294967296.0;
    if (!(sum > 0)) return share * count;
    double norm = 0, reached = 0;
    UNROLLED for (int i = 0; i < count; i++) norm += weights[i] / sum;
    int chosen = 0;
    UNROLLED for (int i = 0; i < count - 1; i++) chosen += !(share < (reached += weights[i] / sum) / norm);
    return chosen;
}

// Single precision settles all but the draws that fall next to a boundary.
FUNCTION int choose(u32 drawn, const int count, float a, float b, float c, float d) {
    const float weights[4] = {a, b, c, d}, sum = (a + b) + (c + d), place = drawn * 0x1p-32f * sum;
    float reached = 0;
    int chosen = 0;
    bool sure = true;
    UNROLLED for (int i = 0; i < count - 1; i++) {
        reached += weights[i];
        chosen += place > reached, sure &= fabsf(place - reached) > sum * 2e-6f;
    }
    return sure ? chosen : choose_exactly(drawn, count, weights);
}

FUNCTION bool is_first(u32 drawn, float a, float b) { return choose(drawn, 2, a, b, 0, 0) == 0; }

// Where a domain ends in a row, as 8 * q + 4 * deleted + lane.
FUNCTION int choose_exit(Pass p, GLOBAL const float *row, float end, u32 drawn) {
    const float share = 1 / end;
    double left = drawn / 4294967296.0;
    for (int lap = 0; lap < 2; lap++)  // rounding may leave a little over
        for (int place = 0; place < 8 * p.vectors; place++)
            if ((left -= row[place / 8 * 12 + (place & 4) * 2 + place % 4] * share) < 0) return place;
    return 0;
}

// Walks back through the domain that ends in row `segment[TO]`, fills in its other ends, and counts USES.
FUNCTION void trace_domain(Pass p, GLOBAL const float *matrix, GLOBAL const Record *records, u32 *state, int *segment) {
    int row = segment[TO];
    const int place = choose_exit(p, matrix + (i64)row * p.vectors * 12, records[row].end, draw(state));
    int kind = place & 4 ? IN_DELETE : IN_MATCH, q = place / 8, lane = place % 4, node, last_node = -1;
    do {
        const u32 drawn = draw(state);
        GLOBAL const float *step = p.steps + q * STEPS + lane;
        node = lane * p.vectors + q;
        if (kind != IN_DELETE) {
            if (lane % QUAD_THREADS == quad_thread()) p.cells[q * CELL + USES + lane] += 1;
            row--, last_node = max(last_node, node);
        }
        if (kind != IN_INSERT && --q < 0) q = p.vectors - 1, lane--;
        if (row == 0 || lane < 0) break;
        GLOBAL const float *cell = matrix + ((i64)row * p.vectors + q) * 12 + lane, *from = p.steps + q * STEPS + lane;
        if (kind == IN_MATCH)
            kind = choose(drawn, 4, records[row].begin * step[BM], cell[0] * step[MM], cell[4] * step[IM],
                          cell[8] * step[DM]);
        else if (kind == IN_INSERT ? is_first(drawn, cell[0] * step[MI], cell[4] * step[II])
                                   : is_first(drawn, cell[0] * from[MD], cell[8] * from[DD]))
            kind = IN_MATCH;
    } while (kind != IN_BEGIN);
    segment[FROM] = min(row + 1, segment[TO]), segment[NODE_FROM] = node, segment[NODE_TO] = max(last_node, node);
}

// The canonical letters' odds under the nodes that a domain uses. As in HMMER, an insert counts as its node.
FUNCTION void null2_of_domain(Pass p, int residues, int canonical, GLOBAL float *out) {
    const float share = 1 / (float)residues;
    quad_sync();
    for (int first = 0; first < canonical; first += 4) {  // alphabets have 4 or 20 letters
        Quad sums[4];
        UNROLLED for (int k = 0; k < 4; k++) sums[k] = 0;
        for (int q = 0; q < p.vectors; q++) {
            const Quad use = load(p.cells + q * CELL + USES) * share;
            UNROLLED for (int k = 0; k < 4; k++) sums[k] += load(odds_of(p, first + k) + 4 * q) * use;
        }
        UNROLLED for (int k = 0; k < 4; k++) {
            const float sum = total(sums[k]);
            if (quad_thread() == 0) out[first + k] = sum;
        }
    }
    for (int q = 0; q < p.vectors; q++) store(p.cells + q * CELL + USES, 0);
    quad_sync();
}

// Any other letter has the mean of those that it stands for, or 1.
FUNCTION float letter_odds(int letter, GLOBAL const float *odds, GLOBAL const u8 *meanings, int canonical) {
    if (letter < canonical) return odds[letter];
    float sum = 0, count = 0;
    for (int meant = 0; meant < canonical; meant++)
        if (meanings[letter * canonical + meant]) sum += odds[meant], count += 1;
    return count > 0 ? sum / count : 1;
}

// This thread's share of the rows from `first` to `last`.
#define EACH_OWN_ROW(row, first, last) \
    for (int row = (first) + ((quad_thread() - (first)) & (QUAD_THREADS - 1)); row <= (last); row += QUAD_THREADS)

// Writes all samples' segments, each sample's last first, and adds each residue's odds to `null2`, from 1.
// Returns their number, or -1 if there are more than `room`.
FUNCTION int sample_all(Pass p, GLOBAL const float *matrix, GLOBAL const Record *records, u32 state,
                        GLOBAL const u8 *meanings, int canonical, GLOBAL float *odds, GLOBAL float *null2,
                        GLOBAL i32 *segments, int room) {
    int count = 0;
    for (int q = 0; q < p.vectors; q++) store(p.cells + q * CELL + USES, 0);
    for (int sample = 0; sample < SAMPLES; sample++) {
        int row = p.length, unscored = p.length;
        for (bool after = true, more = true; more; after = false) {
            for (; row > 0; row--) {
                const float flank = after ? records[row - 1].after : records[row - 1].between;
                if (!is_first(draw(&state), flank * p.loop, records[row].end * 0.5f * records[row].scale)) break;
            }
            if (row == 0) break;
            if (count == room) return -1;
            int segment[SEGMENT] = {0, row, 0, 0, sample, 0};
            trace_domain(p, matrix, records, &state, segment);
            null2_of_domain(p, row - segment[FROM] + 1, canonical, odds);
            EACH_OWN_ROW(i, segment[FROM] + 1, unscored)  // HMMER leaves out a domain's first residue
                null2[i] += i > row ? 1 : letter_odds(p.residues[i - 1], odds, meanings, canonical);
            if (quad_thread() == 0)
                UNROLLED for (int k = 0; k < SEGMENT; k++) segments[count * SEGMENT + k] = segment[k];
            count++, unscored = segment[FROM], row = unscored - 1;
            more = !is_first(draw(&state), records[row].before * p.move, records[row].between * p.move);
        }
        EACH_OWN_ROW(i, 1, unscored) null2[i] += 1;
    }
    return count;
}
