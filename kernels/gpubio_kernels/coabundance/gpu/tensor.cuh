// The sums of products of signed bytes for one thread's 8 x 8 pairs, in a block's square of EDGE x EDGE.
//
// Pair (i, j) of thread t is row `row_of(t) + 8 * i` with column `column_of(t) + j / 2 * 8 + j % 2`, which is where
// tensor cores leave it. Rows are `stride` vectors of 16 bytes long, a multiple of four.
#include "gpu/common.cuh"

enum { EDGE = 128, THREADS = 256 };

FUNCTION int row_of(int thread) { return thread / WARP / 4 * 64 + thread % WARP / 4; }
FUNCTION int column_of(int thread) { return thread / WARP % 4 * 32 + thread % 4 * 2; }

#ifdef __OPENCL_C_VERSION__  // No thread depends on another, so a block may have any size.
#define EACH_THREAD(t) ROLLED for (int t = threadIdx.x; t < THREADS; t += blockDim.x)
#define EACH_ROW(i) ROLLED for (int i = 0; i < 8; i++)

typedef struct {
    GLOBAL const char16 *rows, *columns;
    int stride;
} Products;

FUNCTION void multiply(GLOBAL const uint4 *rows, GLOBAL const uint4 *columns, int stride, int thread, Products *p) {
    p->rows = (GLOBAL const char16 *)rows + row_of(thread) * stride;
    p->columns = (GLOBAL const char16 *)columns + column_of(thread) * stride;
    p->stride = stride;
}

FUNCTION void sums_of_row(const Products *p, int i, int *sums) {
    int8 parts[8];
    UNROLLED for (int j = 0; j < 8; j++) parts[j] = 0;
    ROLLED for (int at = 0; at < p->stride; at++) {
        const int16 row = convert_int16(p->rows[8 * i * p->stride + at]);
        UNROLLED for (int j = 0; j < 8; j++) {
            const int16 terms = row * convert_int16(p->columns[(j / 2 * 8 + j % 2) * p->stride + at]);
            parts[j] += terms.even + terms.odd;
        }
    }
    UNROLLED for (int j = 0; j < 8; j++) {
        const int4 four = parts[j].lo + parts[j].hi;
        sums[j] = four.x + four.y + four.z + four.w;
    }
}

#else  // A warp is 8 groups of 4 lanes, and a register holds 4 bytes of one row.
#define EACH_THREAD(t) const int t = threadIdx.x;
#define EACH_ROW(i) UNROLLED for (int i = 0; i < 8; i++)

typedef struct {
    int sums[8][8];
} Products;

FUNCTION void sums_of_row(const Products *p, int i, int *sums) {
    UNROLLED for (int j = 0; j < 8; j++) sums[j] = p->sums[i][j];
}

// An 8 x 8 product over 16 bytes. A lane gives its quarter of row `group` of each factor, and gets the sums of row
// `group` of the first with rows 2 * quarter and 2 * quarter + 1 of the second.
FUNCTION void multiply_8x8(int *sums, u32 a, u32 b) {
#ifdef __CUDACC__
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[0]), "+r"(sums[1])
        : "r"(a), "r"(b));
#else  // what the instruction means
    for (int quarter = 0; quarter < 4; quarter++) {
        u32 row = __shfl_sync(ALL_LANES, a, quarter, 4);
        u32 first = shuffle_from(b, lane_id() % 4 * 8 + quarter);
        u32 second = shuffle_from(b, lane_id() % 4 * 8 + 4 + quarter);
        for (int shift = 0; shift < 32; shift += 8) {
            sums[0] += (i8)(row >> shift) * (i8)(first >> shift);
            sums[1] += (i8)(row >> shift) * (i8)(second >> shift);
        }
    }
#endif
}

// A 16 x 8 product over 32 bytes. `a` has rows 0 to 7 and rows 8 to 15 over the first 16 bytes, and then over the rest.
FUNCTION void multiply_16x8(int *upper_sums, int *lower_sums, uint4 a, u32 b_first, u32 b_rest) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(upper_sums[0]), "+r"(upper_sums[1]), "+r"(lower_sums[0]), "+r"(lower_sums[1])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_first), "r"(b_rest));
#else
    multiply_8x8(upper_sums, a.x, b_first), multiply_8x8(lower_sums, a.y, b_first);
    multiply_8x8(upper_sums, a.z, b_rest), multiply_8x8(lower_sums, a.w, b_rest);
#endif
}

// Four factors of 8 rows x 16 bytes. Lane 8 * m + r points to row r of factor m, and a lane gets its quarter of each.
FUNCTION uint4 load_factors(const uint4 *row) {
    u32 got[4];
#ifdef __CUDACC__
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(got[0]), "=r"(got[1]), "=r"(got[2]), "=r"(got[3])
                 : "r"((u32)__cvta_generic_to_shared(row))
                 : "memory");
#else  // what the instruction means
    for (int m = 0; m < 4; m++)
        got[m] = ((const u32 *)__shfl_sync(ALL_LANES, row, 8 * m + lane_id() / 4))[lane_id() % 4];
#endif
    return make_uint4(got[0], got[1], got[2], got[3]);
}

// From Ampere on, copies go straight to shared memory while the block computes.
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
FUNCTION void start_copy(uint4 *to, const uint4 *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((u32)__cvta_generic_to_shared(to)), "l"(from)
                 : "memory");
}
FUNCTION void end_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
FUNCTION void await_all_but_last_copies() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }
#else
FUNCTION void start_copy(uint4 *to, const uint4 *from) { *to = *from; }
FUNCTION void end_copies() {}
FUNCTION void await_all_but_last_copies() {}
#endif

// A stage is four vectors of each row, then of each column, permuted so that eight rows' fall in different banks.
FUNCTION int in_stage(int row, int vector) { return 4 * row + (vector ^ (row >> 1 & 3)); }

FUNCTION void fetch(uint4 *stage, const uint4 *rows, const uint4 *columns, int stride, int at) {
    stage += in_stage(threadIdx.x / 4, threadIdx.x % 4);
    if (at < stride)
        UNROLLED for (int part = 0; part < 4; part++)
            start_copy(stage + part * THREADS, (part < 2 ? rows : columns) + part % 2 * 64 * stride + at);
    end_copies();
}

FUNCTION void multiply(const uint4 *rows, const uint4 *columns, int stride, int thread, Products *p) {
    __shared__ uint4 stages[3][2 * EDGE * 4];
    const int warp = thread / WARP, lane = lane_id();
    rows += thread / 4 * stride + thread % 4, columns += thread / 4 * stride + thread % 4;
    UNROLLED for (int k = 0; k < 64; k++) p->sums[k / 8][k % 8] = 0;
    fetch(stages[0], rows, columns, stride, 0);
    fetch(stages[1], rows, columns, stride, 4);
    ROLLED for (int at = 0, turn = 0; at < stride; at += 4, turn = turn == 2 ? 0 : turn + 1) {
        await_all_but_last_copies();
        __syncthreads();
        fetch(stages[turn ? turn - 1 : 2], rows, columns, stride, at + 8);
        const uint4 *stage = stages[turn];
        uint4 b[4];
        UNROLLED for (int j = 0; j < 4; j++)
            b[j] = load_factors(stage + 4 * (EDGE + 8 * j) + in_stage(warp % 4 * 32 + lane % 8, lane / 8));
        UNROLLED for (int i = 0; i < 8; i += 2)
            UNROLLED for (int k = 0; k < 2; k++) {
                const uint4 a =
                    load_factors(stage + 4 * 8 * i + in_stage(warp / 4 * 64 + lane % 16, 2 * k + lane / 16));
                UNROLLED for (int j = 0; j < 4; j++)
                    multiply_16x8(p->sums[i] + 2 * j, p->sums[i + 1] + 2 * j, a, k ? b[j].z : b[j].x,
                                  k ? b[j].w : b[j].y);
            }
    }
}
#endif
