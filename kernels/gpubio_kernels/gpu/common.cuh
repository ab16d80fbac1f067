// What every kernel includes. Sources need no CUDA header, so a machine needs only NVRTC and a driver.
#pragma once

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned int u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// The two things that are not C++. The test emulator brings its own meaning for them.
#ifdef __CUDACC__
// Declares `name` as the block's dynamic shared memory, aligned to 16 bytes.
#define DYNAMIC_SHARED(type, name)                 \
    extern __shared__ uint4 dynamic_shared_base[]; \
    type *const name = reinterpret_cast<type *>(dynamic_shared_base)
// One PTX instruction on 32-bit registers.
#define PTX2(instruction, d, a, b) asm(instruction " %0, %1, %2;" : "=r"(d) : "r"(a), "r"(b))
#endif

__device__ __forceinline__ int lane_id() { return threadIdx.x % WARP; }
