// The dialect of every kernel: the C subset of CUDA, with GLOBAL and LOCAL on pointers. It is also OpenCL C 1.2.
// Sources need no CUDA header, so a machine needs only NVRTC and a driver.
//
// A warp is 32 consecutive threads on any hardware, so sums keep their order. OpenCL exchanges values through local
// memory. A kernel that uses a warp operation therefore starts with DECLARE_LANES, hands WITH_LANES to functions that
// take LANES, and unless INDEPENDENT_WARPS has the whole block make each call. A loop round such calls has no `break`
// or `continue`, and ends in one of them or in `end_of_round`: PoCL miscompiles others.
//
// kernel.py sets each header in once, where it is first included, so headers have no guards.
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned int u32;
typedef int i32;

#define WARP 32
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#ifdef __OPENCL_C_VERSION__
#include "gpu/opencl/dialect.cuh"
#else
#include "gpu/cuda/dialect.cuh"
#endif

FUNCTION float infinity(void) { return __int_as_float(0x7f800000); }
FUNCTION int lowest_bit(u32 bits) { return __popc((bits - 1) & ~bits); }
FUNCTION i64 thread_number(void) { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
