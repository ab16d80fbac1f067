// clustalw_identities: the identities in the local alignment that ClustalW finds for each pair of a tile.
//
// In      Sequences as in pairs.cu; the one of lower rank comes first. matrix (32, 32): column 31 is very negative, and
//         pads the last strip. A gap of k letters costs opens[the shorter length] + k * extension. Code `gap` is never
//         identical. If `lower`, only columns before the row count.
// Scratch (6 * (longest + 1) + BOXES * BOX, threads of the grid)
// Out     out (rows, width), which must start as zeros.
// Launch  Any grid. A thread per pair, in turn, which keeps STRIP positions of its second sequence in registers.
// Exact   Equal to the reference.
#include "gpu/common.cuh"

enum { CODES = 32, STRIP = 16, BOXES = 32, BOX = 6 };
#define NEVER (-(1 << 29))

// Letters, read forwards or backwards.
typedef struct {
    GLOBAL const u8 *first;
    int step, length;
} Stretch;

FUNCTION Stretch stretch(GLOBAL const u8 *letters, int start, int end, bool backwards) {
    const Stretch s = {letters + (backwards ? end - 1 : start), backwards ? -1 : 1, end - start};
    return s;
}

typedef struct {
    LOCAL const int *scores;
    GLOBAL i32 *edges;
    i64 stride;  // between one thread's values in the scratch memory
    int opening, extension;
} Context;

FUNCTION int leading_gap(Context c, int first, int letters) { return letters ? -first - letters * c.extension : 0; }

// With `anywhere`, returns the first best cell of a local alignment, row by row. Otherwise a gap at the very start
// costs `first` to open, and `last_row` gets each cell's best score, and the best that ends by skipping letters of `a`.
FUNCTION int2 sweep(Context c, Stretch a, Stretch b, const bool anywhere, int first, GLOBAL i32 *last_row) {
    const int dearest = c.opening + c.extension;
    int best = 0;
    int2 end = make_int2(0, 0);
    if (!anywhere) last_row[0] = last_row[c.stride] = leading_gap(c, first, a.length);
    for (int start = 0; start < b.length; start += STRIP) {
        int letters[STRIP], above[STRIP], down[STRIP], corner = anywhere ? 0 : leading_gap(c, first, start);
        UNROLLED for (int k = 0; k < STRIP; k++) {
            letters[k] = start + k < b.length ? b.first[(start + k) * b.step] : CODES - 1;
            above[k] = anywhere ? 0 : leading_gap(c, first, start + k + 1), down[k] = NEVER;
        }
        GLOBAL i32 *edge = c.edges;
        for (int i = 1; i <= a.length; i++, edge += 2 * c.stride) {
            LOCAL const int *own = c.scores + a.first[(i - 1) * a.step] * CODES;
            int score = start ? edge[0] : anywhere ? 0 : leading_gap(c, first, i);
            int along = start ? edge[c.stride] : NEVER;
            int diagonal = corner, top = 0;
            corner = score;
            UNROLLED for (int k = 0; k < STRIP; k++) {
                along = add_max(along, -c.extension, score - dearest);
                down[k] = add_max(down[k], -c.extension, above[k] - dearest);
                score = max(add_max(diagonal, own[letters[k]], anywhere ? max(down[k], 0) : down[k]), along);
                diagonal = above[k], above[k] = score, top = max(top, score);
            }
            edge[0] = score, edge[c.stride] = along;
            if (anywhere && (top > best || (top == best && i < end.x))) {
                best = top, end.x = i;
                UNROLLED for (int k = STRIP - 1; k >= 0; k--) end.y = above[k] == top ? start + k + 1 : end.y;
            }
        }
        UNROLLED for (int k = 0; k < STRIP; k++)
            if (!anywhere && start + k < b.length) {
                GLOBAL i32 *cell = last_row + 2 * (start + k + 1) * c.stride;
                cell[0] = above[k], cell[c.stride] = down[k];
            }
    }
    return end;
}

// Whether the best place for a single letter in `b` is on an identical one.
FUNCTION bool lone_letter_is_identical(Context c, int letter, GLOBAL const u8 *b, int n, int first, int last) {
    int best = -first - last - (n + 1) * c.extension;
    bool same = false;
    for (int j = 0; j < n; j++) {
        const int score =
            c.scores[letter * CODES + b[j]] - (j > 0) * first - (j < n - 1) * last - (n - 1) * c.extension;
        if (score > best) best = score, same = letter == b[j];
    }
    return same;
}

// Adds a box to the stack, unless it is empty. `first` and `last` are what a gap costs to open at its corners.
FUNCTION void push(Context c, GLOBAL i32 **top, int a_start, int a_end, int b_start, int b_end, int first, int last) {
    if (a_start >= a_end || b_start >= b_end) return;
    const int fields[BOX] = {a_start, a_end, b_start, b_end, first, last};
    UNROLLED for (int k = 0; k < BOX; k++, *top += c.stride) **top = fields[k];
}

// Myers and Miller's halving, with ClustalW's choices among ties.
FUNCTION int count_identities(Context c, GLOBAL const u8 *a, GLOBAL const u8 *b, int2 start, int2 end, int gap,
                              int room) {
    const i64 s = c.stride;
    GLOBAL i32 *upper = c.edges + 2 * room * s, *lower = upper + 2 * room * s, *bottom = lower + 2 * room * s;
    GLOBAL i32 *top = bottom;
    int count = 0;
    push(c, &top, start.x, end.x, start.y, end.y, 0, 0);
    while (top > bottom) {
        top -= BOX * s;
        const int a_start = top[0], a_end = top[s], b_start = top[2 * s], b_end = top[3 * s];
        const int first = top[4 * s], last = top[5 * s], n = b_end - b_start, middle = a_start + (a_end - a_start) / 2;
        if (a_end - a_start == 1) {
            count += a[a_start] != gap && lone_letter_is_identical(c, a[a_start], b + b_start, n, first, last);
            continue;
        }
        ROLLED for (int back = 0; back < 2; back++)
            sweep(c, stretch(a, back ? middle : a_start, back ? a_end : middle, back), stretch(b, b_start, b_end, back),
                  false, back ? last : first, back ? lower : upper);
        int best = upper[0] + lower[2 * n * s], cut = 0, crossed = 0;
        for (int j = 0; j <= n; j++) {
            GLOBAL const i32 *up = upper + 2 * j * s, *low = lower + 2 * (n - j) * s;
            if (up[0] + low[0] > best || (up[0] + low[0] == best && up[0] != up[s] && low[0] == low[s]))
                best = up[0] + low[0], cut = j;
        }
        for (int j = n; j >= 0; j--) {
            const int score = upper[(2 * j + 1) * s] + lower[(2 * (n - j) + 1) * s] + c.opening;
            if (score > best) best = score, cut = j, crossed = 1;
        }
        push(c, &top, a_start, middle - crossed, b_start, b_start + cut, first, crossed ? 0 : c.opening);
        push(c, &top, middle + crossed, a_end, b_start + cut, b_end, crossed ? 0 : c.opening, last);
    }
    return count;
}

extern "C" __global__ void __launch_bounds__(64, 1)
    clustalw_identities(const u8 *__restrict__ row_codes, const i64 *__restrict__ row_offsets, int rows,
                        const u8 *__restrict__ column_codes, const i64 *__restrict__ column_offsets, int width,
                        int lower, const i64 *__restrict__ row_ranks, const i64 *__restrict__ column_ranks,
                        const i32 *__restrict__ matrix, const i32 *__restrict__ opens, int extension, int gap,
                        int longest, i32 *scratch, i32 *__restrict__ out) {
    __shared__ int scores[CODES * CODES];
    for (int k = threadIdx.x; k < CODES * CODES; k += blockDim.x) scores[k] = matrix[k];
    __syncthreads();
    const i64 threads = (i64)gridDim.x * blockDim.x;
    for (i64 pair = thread_number(); pair < (i64)rows * width; pair += threads) {
        const int row = pair / width, column = pair % width;
        if (lower && column >= row) continue;
        const bool row_first = row_ranks[row] < column_ranks[column];
        GLOBAL const u8 *down = row_codes + row_offsets[row], *across = column_codes + column_offsets[column];
        const int n = row_offsets[row + 1] - row_offsets[row], m = column_offsets[column + 1] - column_offsets[column];
        GLOBAL const u8 *a = row_first ? down : across, *b = row_first ? across : down;
        const Context c = {scores, scratch + thread_number(), threads, opens[min(n, m)], extension};

        int2 end = make_int2(0, 0), size = make_int2(row_first ? n : m, row_first ? m : n);
        ROLLED for (int back = 0; back < 2; back++) {  // to where the alignment ends, and from there to where it starts
            end = size;
            size = sweep(c, stretch(a, 0, end.x, back), stretch(b, 0, end.y, back), true, 0, c.edges);
        }
        out[pair] = count_identities(c, a, b, make_int2(end.x - size.x, end.y - size.y), end, gap, longest + 1);
    }
}
