// What a kernel compiled for the host asks of the emulator's runtime.
#pragma once
#include <stddef.h>
#include <stdint.h>

struct uint3 { unsigned x, y, z; };

namespace emulator {

struct Indices { uint3 thread, block, block_size, grid_size; int lane; };
extern Indices indices;  // of the thread that is running

enum Collective { SHUFFLE, BALLOT, SUM, MAXIMUM, MINIMUM, SYNC_WARP };

// Waits for the lanes of `mask`. A shuffle returns the value of lane `source`; the others combine all values.
int64_t collective(Collective kind, unsigned mask, int64_t value, int source);
int sync_block(int predicate);  // returns how many threads gave a true predicate
void *dynamic_shared();
unsigned half_arithmetic(unsigned a, unsigned b, char operation, bool saturate);  // on both halves: +, - or m
void before_atomic(const void *address, size_t size);  // checks the address, and lets other warps run
[[noreturn]] void fail(const char *format, ...);

}  // namespace emulator
