// make_chunk: a tile of distances, or its transpose, as a store keeps it.
//
// In      tile (rows, columns). The chunk has `cells` in rows of `width`, and is padded with zeros. If `on_diagonal`,
//         a sequence's value against itself becomes `to_itself`.
// Out     chunk, as the floats' bits. summary (3), zero on entry: the complement of the chunk's CRC-32C, and how many
//         of its values are infinite, and NaN.
// Launch  Any number of threads. Each takes every so-manyth cell, counted from the end.
// Exact   A CRC is the remainder of a polynomial, so the threads' own remainders add up to it in any order.
#include "gpu/common.cuh"

// Polynomials have x^0 in their top bit. CASTAGNOLI is the remainder of x^32.
#define CASTAGNOLI 0x82f63b78u
#define ONE 0x80000000u
#define INFINITE 0x7f800000u

FUNCTION u32 product(u32 a, u32 b) {
    u32 sum = 0;
    UNROLLED for (int bit = 31; bit >= 0; --bit) {
        sum ^= b & (0u - (a >> bit & 1));
        b = b >> 1 ^ (CASTAGNOLI & (0u - (b & 1)));
    }
    return sum;
}

// What moves a remainder past so many cells.
FUNCTION u32 shift_by(u32 cells) {
    u32 power = ONE;
    for (u32 square = CASTAGNOLI; cells; cells >>= 1, square = product(square, square))
        if (cells & 1) power = product(power, square);
    return power;
}

extern "C" __global__ void make_chunk(const u32 *__restrict__ tile, int rows, int columns, int transposed,
                                      int on_diagonal, float to_itself, int cells, int width, u32 *chunk,
                                      u32 *summary) {
    const int threads = gridDim.x * blockDim.x, own = thread_number();
    if (own >= cells) return;
    const u32 stride = shift_by(threads);
    u32 remainder = 0, infinite = 0, undefined = 0;
    for (int cell = (cells - 1 - own) % threads; cell < cells; cell += threads) {
        const int down = cell / width, across = cell % width;
        const int row = transposed ? across : down, column = transposed ? down : across;
        u32 bits = 0;
        if (row < rows && column < columns)
            bits = on_diagonal && row == column ? (u32)__float_as_int(to_itself) : tile[(i64)row * columns + column];
        chunk[cell] = bits;
        infinite += (bits & ~ONE) == INFINITE, undefined += (bits & ~ONE) > INFINITE;
        remainder = product(remainder, stride) ^ (cell ? bits : ~bits);
    }
    atomicXor(summary, product(remainder, shift_by(own + 1)));
    if (infinite) atomicAdd(summary + 1, infinite);
    if (undefined) atomicAdd(summary + 2, undefined);
}
