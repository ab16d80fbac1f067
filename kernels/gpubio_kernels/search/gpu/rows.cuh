// Runs one pair on one warp, a row at a time, for msv.cu, viterbi.cu and forward.cu. They first define the types
// Value and Stored, NONE, the number of STATES, and GAPPED.
//
// Each lane has DEPTH consecutive nodes, and a table's column for its node q is 32 * q + lane within the tile. A
// profile of one tile keeps its row and its transitions in registers. With TILED, it goes through its tiles in every
// row, because the next row's begin state needs all of this one, and keeps the row in scratch memory between turns.
//
// In      list: the pairs, with the cursor of `section` at 0. profiles, targets, words: see records.cuh.
//         emissions (letters, columns) and transitions (8, columns). No sequence of a listed pair may be empty.
// Scratch With TILED, (warps of the grid, 2, scratch_columns), where that is the most of any profile.
// Out     scores, at each listed pair's number.
// Launch  Any number of blocks: of one warp, or with INDEPENDENT_WARPS of up to four. Each warp takes pairs until none
//         is left.
#include "search/gpu/records.cuh"

#define PAIR_THREADS (INDEPENDENT_WARPS ? 4 * WARP : WARP)
#define EACH_NODE(q) UNROLLED for (int q = 0; q < DEPTH; q++)
#define EACH_STATE(s, q) UNROLLED for (int s = 0; s < STATES; s++) EACH_NODE(q)

// The next pair of a section that no other warp has taken.
FUNCTION u32 take(LANES GLOBAL u32 *section) {
    return shuffle_from(WITH_LANES lane_id() == 0 ? atomicAdd(section + SECTION_CURSOR, 1u) : 0u, 0);
}

// The value of the lane before. Lane 0 takes `carried` from the tile before, and leaves lane 31's there for the next.
FUNCTION Value pass_on(LANES Value value, Value *carried) {
    const Value passed = FROM_BITS(shuffle_from(WITH_LANES BITS(value), lane_id() + WARP - 1)), entering = *carried;
    *carried = lane_id() ? entering : passed;
    return lane_id() ? passed : entering;
}

// Between rows, a tile holds only what the next row needs.
typedef struct {
    Value state[STATES][DEPTH];  // the paths that reach each match state from the node before; and each insert state
#if GAPPED
    Value moves[8][DEPTH];
    Value lane_deletes;    // deleting all of this lane's nodes
    Value far_deletes[5];  // and those of 1, 2, 4, 8 and 16 lanes that end with it, where a lane precedes them
#endif
} Tile;

#if GAPPED
// Rows of the transition tables. All but the first are out of a column's node.
enum { BM, MM, IM, DM, MD, MI, II, DD };
enum { ARRIVING, INSERT };

FUNCTION void load_tables(LANES Tile *t, GLOBAL const Stored *transitions, u32 columns) {
    UNROLLED for (int kind = 0; kind < 8; kind++)
        EACH_NODE(q) t->moves[kind][q] = transitions[(u64)kind * columns + q * WARP];
    Value span = t->moves[DD][0];
    EACH_NODE(q) if (q) span = times(span, t->moves[DD][q]);
    t->lane_deletes = span;
    UNROLLED for (int round = 0; round < 5; round++) {
        t->far_deletes[round] = lane_id() >= 1 << round ? span : NONE;
        if (round < 4) span = times(span, FROM_BITS(shuffle_up(WITH_LANES BITS(span), 1 << round)));
    }
}

// Computes a row, and adds this lane's paths to the end state into `end`.
FUNCTION void next_row(LANES Tile *t, GLOBAL const Stored *emissions, Value begin, Value *carried, Value *end) {
    Value match[DEPTH], opening[DEPTH];
    EACH_NODE(q) {
        match[q] = times(times_plus(begin, t->moves[BM][q], t->state[ARRIVING][q]), emissions[q * WARP]);
        opening[q] = times(match[q], t->moves[MD][q]);
    }
    // Deletions chain along the whole row: first within each lane, then across lanes by a prefix scan.
    Value deletion = opening[0];
    EACH_NODE(q) if (q) deletion = times_plus(deletion, t->moves[DD][q], opening[q]);
    deletion = times_plus(carried[0], t->lane_deletes, deletion);
    UNROLLED for (int round = 0; round < 5; round++) {
        const Value earlier = FROM_BITS(shuffle_up(WITH_LANES BITS(deletion), 1 << round));
        deletion = times_plus(earlier, t->far_deletes[round], deletion);
    }
    deletion = pass_on(WITH_LANES deletion, carried);

    Value onward = NONE;
    EACH_NODE(q) {
        const Value insert = t->state[INSERT][q];
        t->state[ARRIVING][q] = onward;
        onward = times_plus(insert, t->moves[IM][q], times(match[q], t->moves[MM][q]));
        onward = times_plus(deletion, t->moves[DM][q], onward);
        t->state[INSERT][q] = times_plus(insert, t->moves[II][q], times(match[q], t->moves[MI][q]));
        *end = ending(*end, match[q], deletion);
        deletion = times_plus(deletion, t->moves[DD][q], opening[q]);
    }
    t->state[ARRIVING][0] = pass_on(WITH_LANES onward, carried + 1);
}

#else
FUNCTION void load_tables(LANES Tile *t, GLOBAL const Stored *transitions, u32 columns) {}

FUNCTION void next_row(LANES Tile *t, GLOBAL const Stored *emissions, Value begin, Value *carried, Value *end) {
    Value match = NONE;
    EACH_NODE(q) {
        const Value arriving = t->state[0][q];
        t->state[0][q] = match;
        *end = max(*end, match = max(arriving, begin) + emissions[q * WARP]);
    }
    t->state[0][0] = pass_on(WITH_LANES match, carried);
}
#endif

// A lane reads back only what it saved itself, so the scratch memory needs no barrier.
typedef struct {
    GLOBAL const Stored *emissions, *transitions;
    GLOBAL Value *saved;
    u32 columns;
    int tiles;
    Tile tile;
} Rows;

FUNCTION void start_rows(LANES Rows *rows, Profile profile, GLOBAL const Stored *emissions,
                         GLOBAL const Stored *transitions, u32 columns, GLOBAL Value *scratch, u32 scratch_columns) {
    rows->emissions = emissions + profile.column + lane_id();
    rows->transitions = transitions + profile.column + lane_id();
    rows->columns = columns, rows->tiles = profile.tiles;
#if TILED
    rows->saved = scratch + thread_number() / WARP * 2 * scratch_columns + lane_id();
    for (int i = 0; i < profile.tiles * STATES * DEPTH; i++) rows->saved[i * WARP] = NONE;
    end_of_round();
#else
    EACH_STATE(s, q) rows->tile.state[s][q] = NONE;
    load_tables(WITH_LANES &rows->tile, rows->transitions, columns);
#endif
}

FUNCTION void advance(LANES Rows *rows, u32 letter, Value begin, Value *end) {
    GLOBAL const Stored *emissions = rows->emissions + (u64)letter * rows->columns;
    Value carried[2] = {NONE, NONE};
#if TILED
    ROLLED for (int column = 0; column < rows->tiles * DEPTH * WARP; column += DEPTH * WARP) {
        GLOBAL Value *own = rows->saved + column * STATES;
        EACH_STATE(s, q) rows->tile.state[s][q] = own[(s * DEPTH + q) * WARP];
        load_tables(WITH_LANES &rows->tile, rows->transitions + column, rows->columns);
        next_row(WITH_LANES &rows->tile, emissions + column, begin, carried, end);
        EACH_STATE(s, q) own[(s * DEPTH + q) * WARP] = rows->tile.state[s][q];
        end_of_round();
    }
#else
    next_row(WITH_LANES &rows->tile, emissions, begin, carried, end);
#endif
}
