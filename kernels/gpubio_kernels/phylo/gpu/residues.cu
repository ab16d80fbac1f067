// Equal and compared sites between rows of any alphabet, 32 sites at a time.
//
// Planes  (word, 1 + bits, sequence), u32: whether each site is compared, and then each bit of its letter.
// Exact   Equal to phylo/cpu/residues.py.
#include "gpu/common.cuh"

// slice_letters: the planes of `letters` (count, width), where 0 is not compared. `sites` (words, 32) says which site
// each bit stands for, or -1. A thread per (word, sequence).
extern "C" __global__ void slice_letters(const u8 *__restrict__ letters, int count, i64 width,
                                         const i32 *__restrict__ sites, int words, int bits, u32 *planes) {
    const i64 word = thread_number() / count, sequence = thread_number() % count;
    if (word >= words) return;
    for (int plane = 0; plane <= bits; plane++) {
        u32 found = 0;
        for (int k = 0; k < 32; k++) {
            const int site = sites[32 * word + k], letter = site < 0 ? 0 : letters[sequence * width + site];
            found |= (u32)(plane ? letter >> (plane - 1) & 1 : letter != 0) << k;
        }
        planes[(word * (1 + bits) + plane) * count + sequence] = found;
    }
}

// count_equal: `tallies` (row, 2, column) for the rows from `first_row` on: the weight of the equal sites, and of the
// compared ones. All sites of a word have one of the `weights`. A thread per pair: x runs over columns and y over rows.
extern "C" __global__ void count_equal(const u32 *__restrict__ row_planes, int rows, int first_row,
                                       const u32 *__restrict__ column_planes, int columns, int symmetric,
                                       const i32 *__restrict__ weights, int words, int bits, i32 *tallies) {
    const i64 column = thread_number(), row = first_row + blockIdx.y;
    if (column >= columns || (symmetric && column < row)) return;
    GLOBAL const u32 *a = row_planes + row, *b = column_planes + column;
    int equal = 0, compared = 0;
    for (int word = 0; word < words; word++, a += rows, b += columns) {
        const u32 both = *a & *b;
        u32 differing = 0;
        for (int bit = 0; bit < bits; bit++) differing |= *(a += rows) ^ *(b += columns);
        equal += weights[word] * __popc(both & ~differing), compared += weights[word] * __popc(both);
    }
    GLOBAL i32 *out = tallies + (i64)blockIdx.y * 2 * columns + column;
    out[0] = equal, out[columns] = compared;
}
