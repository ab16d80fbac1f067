// Joint state counts for a tile of sequence pairs, by the method of phylo/cpu/tallies.py.
//
// In      Each block of sequences as its differences from the reference: `starts` and `entries`, with the varying
//         sites' `reference`, `weights` and `categories`. See phylo/cpu/layout.py.
// Planes  (state, site, word), u32. Column c is bit c / words of word c % words, so that a warp's loads of planes and
//         its stores of tallies are both consecutive. One more site, all zeros, pads the lists.
// Lists   For each (row, category), ten lists of sites: where the row gains each state, and where it loses it.
// Exact   Counts are integers, so the order in which threads append to a list cannot matter.
#include "gpu/common.cuh"

enum { UNKNOWN = 4, STATES = 5, LISTS = 2 * STATES };

FUNCTION int state_of(int letter) { return (0x4444444344424104UL >> 4 * letter) & 15; }

// start_planes: every column as the reference. A thread per (site, word).
extern "C" __global__ void start_planes(const u8 *__restrict__ reference, int sites, int words, u32 *planes) {
    const i64 index = thread_number(), size = (sites + (i64)1) * words;
    if (index >= size) return;
    const int usual = index / words < sites ? state_of(reference[index / words]) : UNKNOWN;
    for (int state = 0; state < STATES; ++state)
        planes[state * size + index] = (usual == state) != (state == UNKNOWN) ? ~0u : 0u;
}

// fill_planes: applies each column's differences to the planes, and to `base` (category, tally, column), which starts
// as the reference's tallies against itself and ends as those against the column. A block per column.
extern "C" __global__ void fill_planes(const i64 *__restrict__ starts, const u32 *__restrict__ entries,
                                       const u8 *__restrict__ reference, const i32 *__restrict__ weights,
                                       const u8 *__restrict__ categories, const u8 *__restrict__ targets, int sites,
                                       int words, int kinds, u32 *planes, i32 *base) {
    const int column = blockIdx.x;
    const i64 size = (sites + (i64)1) * words, width = WARP * words;
    const u32 bit = 1u << column / words;
    for (i64 index = starts[column] + threadIdx.x; index < starts[column + 1]; index += blockDim.x) {
        const int site = entries[index] >> 4, own = state_of(entries[index] & 15), usual = state_of(reference[site]);
        if (own == usual) continue;
        GLOBAL u32 *word = planes + (i64)site * words + column % words;
        atomicAdd(word + own * size, own == UNKNOWN ? 0u - bit : bit);
        atomicAdd(word + usual * size, usual == UNKNOWN ? bit : 0u - bit);
        if (usual == UNKNOWN) continue;
        GLOBAL i32 *tallies = base + categories[site] * (kinds + 1) * width + column;
        atomicAdd(tallies + targets[usual * STATES + own] * width, weights[site]);
        atomicAdd(tallies + targets[usual * STATES + usual] * width, -weights[site]);
        if (own == UNKNOWN) atomicAdd(tallies + (kinds - 1) * width, -weights[site]);
    }
}

// list_changes: appends each difference to its two lists, as often as its weight, by advancing `cursors`. Without
// `write` it only advances them, which from zero gives the lists' sizes. A block per row.
extern "C" __global__ void list_changes(const i64 *__restrict__ starts, const u32 *__restrict__ entries,
                                        const u8 *__restrict__ reference, const i32 *__restrict__ weights,
                                        const u8 *__restrict__ categories, int category_count, int write, u32 *cursors,
                                        u32 *listed) {
    const int row = blockIdx.x;
    for (i64 index = starts[row] + threadIdx.x; index < starts[row + 1]; index += blockDim.x) {
        const int site = entries[index] >> 4, own = state_of(entries[index] & 15), usual = state_of(reference[site]);
        const int weight = weights[site];
        GLOBAL u32 *lists = cursors + ((i64)row * category_count + categories[site]) * LISTS;
        const u32 gained = atomicAdd(lists + 2 * own + (own == UNKNOWN), (u32)weight);
        const u32 lost = atomicAdd(lists + 2 * usual + (usual != UNKNOWN), (u32)weight);
        for (int copy = 0; write && copy < weight; ++copy) listed[gained + copy] = listed[lost + copy] = site;
    }
}

// Adds two planes to a binary digit, and returns the carry. Each line is one LOP3.
FUNCTION u32 carry_save(u32 *digit, u32 a, u32 b) {
    const u32 carry = (a & b) | ((a ^ b) & *digit);
    *digit ^= a ^ b;
    return carry;
}

enum { DIGITS = 8, MOST_PLANES = 248 };  // the most that eight digits can sum, in whole eights

// Adds `sign` times the sum of up to MOST_PLANES planes to each of the word's 32 columns.
FUNCTION void add_planes(GLOBAL const u32 *table, int words, GLOBAL const u32 *listed, int count, u32 empty_site,
                         int sign, int *sums) {
    u32 digits[DIGITS] = {0};
    for (int index = 0; index < count; index += 8) {
        u32 planes[8];
        UNROLLED for (int k = 0; k < 8; ++k)
            planes[k] = table[(u64)(index + k < count ? listed[index + k] : empty_site) * words];
        const u32 a = carry_save(digits, planes[0], planes[1]), b = carry_save(digits, planes[2], planes[3]);
        const u32 c = carry_save(digits, planes[4], planes[5]), d = carry_save(digits, planes[6], planes[7]);
        const u32 first = carry_save(digits + 1, a, b), second = carry_save(digits + 1, c, d);
        u32 carry = carry_save(digits + 2, first, second);
        UNROLLED for (int digit = 3; digit < DIGITS; ++digit) carry = carry_save(digits + digit, carry, 0);
    }
    UNROLLED for (int bit = 0; bit < 8; ++bit) {
        u32 bytes = 0;  // the sums of four columns
        UNROLLED for (int digit = 0; digit < DIGITS; ++digit) bytes |= (digits[digit] >> bit & 0x01010101u) << digit;
        UNROLLED for (int byte = 0; byte < 4; ++byte) sums[8 * byte + bit] += sign * (int)(bytes >> 8 * byte & 255);
    }
}

// sum_planes: `tallies` (row, category, tally, column) for `rows` rows, whose lists start at `bounds`.
// A thread per (row, word) keeps 32 sums in registers; the grid's y is the category.
extern "C" __global__ void __launch_bounds__(128, 4)
    sum_planes(const u32 *__restrict__ bounds, const u32 *__restrict__ listed, const u32 *__restrict__ planes,
               const i32 *__restrict__ base, const i64 *__restrict__ products, int rows, int sites, int words,
               int kinds, i32 *tallies) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, row = thread / words, word = thread % words;
    if (row >= rows) return;
    const i64 part = (i64)row * gridDim.y + blockIdx.y, width = WARP * words;
    for (int tally = 0; tally < kinds; ++tally) {
        int sums[WARP] = {0};
        for (; products[0] == tally; products += 3) {
            GLOBAL const u32 *table = planes + products[2] * (sites + (i64)1) * words + word;
            for (int losing = 0; losing < 2; ++losing) {
                GLOBAL const u32 *list = bounds + part * LISTS + 2 * products[1] + losing;
                for (u32 index = list[0]; index < list[1]; index += MOST_PLANES) {
                    const int count = min(list[1] - index, (u32)MOST_PLANES);
                    add_planes(table, words, listed + index, count, sites, 1 - 2 * losing, sums);
                }
            }
        }
        GLOBAL const i32 *start = base + (blockIdx.y * (kinds + 1) + tally) * width + word;
        GLOBAL i32 *out = tallies + (part * kinds + tally) * width + word;
        UNROLLED for (int bit = 0; bit < WARP; ++bit) out[bit * words] = start[bit * words] + sums[bit];
    }
}

// letters_at: each sequence's letters at some sites, as (sequence, place). `usual` has the reference's, and `places`
// has each site's place, or `width` - 1, which is left unused. A block per sequence.
extern "C" __global__ void letters_at(const i64 *__restrict__ starts, const u32 *__restrict__ entries,
                                      const u8 *__restrict__ usual, const i32 *__restrict__ places, int width,
                                      u8 *letters) {
    GLOBAL u8 *own = letters + (i64)blockIdx.x * width;
    for (int place = threadIdx.x; place < width - 1; place += blockDim.x) own[place] = usual[place];
    __syncthreads();
    for (i64 index = starts[blockIdx.x] + threadIdx.x; index < starts[blockIdx.x + 1]; index += blockDim.x) {
        const int place = places[entries[index] >> 4];
        if (place < width - 1) own[place] = entries[index] & 15;
    }
}
