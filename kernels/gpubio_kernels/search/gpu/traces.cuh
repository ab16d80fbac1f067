// Random tracebacks through one region's Forward matrix, drawing the very numbers that HMMER draws, as
// search/cpu/traces.py and ensemble.py do.
//
// A path mostly stays in its kind of state. So member m of a team tries the step that comes after m such steps, with
// the draw that it would get, and the team goes on from the first member that leaves.
#include "search/gpu/quads.cuh"
#include "search/gpu/segments.cuh"
#include "search/gpu/teams.cuh"

enum { IN_BEGIN, IN_MATCH, IN_INSERT, IN_DELETE };

// After member() + 1 more draws, the state is its value times `factor`, plus `term`.
typedef struct {
    u32 state, factor, term;
} Generator;

FUNCTION Generator generator_of(u32 state) {
    Generator random = {state, 1, 0};
    for (int i = 0; i <= member(); i++) random.factor *= 69069, random.term = random.term * 69069 + 1;
    return random;
}

FUNCTION u32 draw(Generator *random) { return random->state = random->state * 69069 + 1; }
FUNCTION u32 own_draw(const Generator *random) { return random->state * random->factor + random->term; }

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

// Walks back along a flank until a domain ends. Returns that row, or 0.
FUNCTION int find_end(Pass p, GLOBAL const Record *records, Generator *random, int row, bool after) {
    while (row > 0) {
        const int own = max(row - member(), 1);
        const float flank = after ? records[own - 1].after : records[own - 1].between;
        const u32 drawn = own_draw(random);
        const bool ends = !is_first(drawn, flank * p.loop, records[own].end * 0.5f * records[own].scale);
        const int last = first_with(ends || own == 1);
        random->state = from_member(drawn, last), row -= last;
        if (from_member((int)ends, last)) break;
        row--;
    }
    return row;
}

// The probability of ending from place 8 * q + 4 * deleted + lane of a row.
FUNCTION float exit_weight(GLOBAL const float *row, int q, int place, float share) {
    return row[q * 12 + (place & 4) * 2 + place % 4] * share;
}

// Where a domain ends in a row, as such a place. Each member sums a run of vectors, and all search the right one.
FUNCTION int choose_exit(Pass p, GLOBAL const float *row, float end, u32 drawn) {
    const float share = 1 / end;
    const int run = (p.vectors + TEAM - 1) / TEAM, first = member() * run;
    double own = 0, left = drawn / 4294967296.0;
    for (int q = first; first + run < p.vectors && q < first + run; q++)
        UNROLLED for (int place = 0; place < 8; place++) own += exit_weight(row, q, place, share);
    const double before = sum_before(own);
    const int chosen = first_with(first + run >= p.vectors || !(left >= before + own));
    left -= from_member(before, chosen);
    for (int turn = chosen * run; turn < 2 * p.vectors; turn++) {  // rounding may leave a little over, for a second lap
        const int q = turn < p.vectors ? turn : turn - p.vectors;
        int passed = 0;
        UNROLLED for (int place = 0; place < 8; place++) passed += !((left -= exit_weight(row, q, place, share)) < 0);
        if (passed < 8) return 8 * q + passed;
    }
    return 0;
}

// The kind of state from which a path came to this one. That state is in `row`, and of node `source`.
FUNCTION int step_back(Pass p, GLOBAL const float *matrix, GLOBAL const Record *records, u32 drawn, int kind, int row,
                       int node, int source) {
    if (row <= 0 || source < 0) return IN_BEGIN;
    GLOBAL const float *cell = matrix + (i64)row * p.vectors * 12 + place_of(p, source, 12);
    GLOBAL const float *step = p.steps + place_of(p, kind == IN_DELETE ? source : node, STEPS);
    if (kind == IN_MATCH)
        return choose(drawn, 4, records[row].begin * step[BM], cell[0] * step[MM], cell[4] * step[IM],
                      cell[8] * step[DM]);
    const bool inserts = kind == IN_INSERT;
    const float opened = cell[0] * step[inserts ? MI : MD], extended = cell[inserts ? 4 : 8] * step[inserts ? II : DD];
    return is_first(drawn, opened, extended) ? IN_MATCH : kind;
}

// Walks back through the domain that ends in row `segment[TO]`, and fills in its other ends. It adds to `uses` the
// residues that each node emits.
FUNCTION void trace_domain(Pass p, GLOBAL const float *matrix, GLOBAL const Record *records, Generator *random,
                           GLOBAL float *uses, int *segment) {
    int row = segment[TO], last_node = -1;
    const int place = choose_exit(p, matrix + (i64)row * p.vectors * 12, records[row].end, draw(random));
    int kind = place & 4 ? IN_DELETE : IN_MATCH, node = place % 4 * p.vectors + place / 8;
    do {
        const int rises = kind != IN_DELETE, moves = kind != IN_INSERT, own = node - moves * member();
        const u32 drawn = own_draw(random);
        const int next = step_back(p, matrix, records, drawn, kind, row - rises * (member() + 1), own, own - moves);
        const int last = first_with(next != kind);
        if (rises) {
            EACH_OWN(used, node - moves * last, node) uses[used] += moves ? 1 : last + 1;
            last_node = max(last_node, node);
        }
        random->state = from_member(drawn, last), kind = from_member(next, last);
        row -= rises * (last + 1), node -= moves * (last + (kind != IN_BEGIN));
    } while (kind != IN_BEGIN);
    segment[FROM] = min(row + 1, segment[TO]), segment[NODE_FROM] = node, segment[NODE_TO] = max(last_node, node);
}

// The canonical letters' odds under the nodes that a domain uses, which it clears. As in HMMER, an insert counts as
// its node.
FUNCTION void null2_of_domain(Pass p, const int *segment, GLOBAL float *uses, int canonical, GLOBAL float *out) {
    const float share = 1 / (float)(segment[TO] - segment[FROM] + 1);
    team_sync();
    EACH_OWN(letter, 0, canonical - 1) {
        float sums[4];
        UNROLLED for (int lane = 0; lane < 4; lane++) {
            const int first = lane * p.vectors, end = min(segment[NODE_TO] + 1 - first, p.vectors);
            sums[lane] = 0;
            ALONG_ROW for (int q = max(segment[NODE_FROM] - first, 0); q < end; q++)
                sums[lane] += odds_of(p, letter)[4 * q + lane] * (uses[first + q] * share);
        }
        out[letter] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    team_sync();
    EACH_OWN(node, segment[NODE_FROM], segment[NODE_TO]) uses[node] = 0;
}

// Any other letter has the mean of those that it stands for, or 1.
FUNCTION float letter_odds(int letter, GLOBAL const float *odds, GLOBAL const u8 *meanings, int canonical) {
    if (letter < canonical) return odds[letter];
    float sum = 0, count = 0;
    for (int meant = 0; meant < canonical; meant++)
        if (meanings[letter * canonical + meant]) sum += odds[meant], count += 1;
    return count > 0 ? sum / count : 1;
}

// Writes all samples' segments, each sample's last first, and adds each residue's odds to `null2`, from 1.
// Returns their number, or -1 if there are more than `room`. `uses` is scratch for each node, and then each letter.
FUNCTION int sample_all(Pass p, GLOBAL const float *matrix, GLOBAL const Record *records, u32 state,
                        GLOBAL const u8 *meanings, int canonical, GLOBAL float *uses, GLOBAL float *null2,
                        GLOBAL i32 *segments, int room) {
    GLOBAL float *odds = uses + 4 * p.vectors;
    Generator random = generator_of(state);
    int count = 0;
    EACH_OWN(node, 0, 4 * p.vectors - 1) uses[node] = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        int row = p.length, unscored = p.length;
        for (bool after = true, more = true; more; after = false) {
            if (!(row = find_end(p, records, &random, row, after))) break;
            if (count == room) return -1;
            int segment[SEGMENT] = {0, row, 0, 0, sample};
            trace_domain(p, matrix, records, &random, uses, segment);
            null2_of_domain(p, segment, uses, canonical, odds);
            EACH_OWN(i, segment[FROM] + 1, unscored)  // HMMER leaves out a domain's first residue
                null2[i] += i > row ? 1 : letter_odds(p.residues[i - 1], odds, meanings, canonical);
            if (member() == 0)
                UNROLLED for (int k = 0; k < SEGMENT; k++) segments[count * SEGMENT + k] = segment[k];
            count++, unscored = segment[FROM], row = unscored - 1;
            more = !is_first(draw(&random), records[row].before * p.move, records[row].between * p.move);
        }
        EACH_OWN(i, 1, unscored) null2[i] += 1;
    }
    return count;
}
