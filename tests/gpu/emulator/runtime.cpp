// Runs a kernel's threads as fibres, a block at a time, and checks every access to memory.
//
// Kernels are compiled with -fsanitize=thread only for its hooks: the compiler calls __tsan_read4 and the like
// before each access, and this file defines them. No sanitizer library is linked.
#include "runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <vector>

namespace emulator {

Indices indices;

struct Argument { uintptr_t start, size, writable; const char *name; };  // an array that the kernel was given
struct Launch {
    void (*entry)(void **);
    void **values;
    uint3 grid, block;
    size_t dynamic_bytes, argument_count;
    const Argument *arguments;
};

namespace {

constexpr int MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 128 << 10, GUARD_BYTES = 4096;

#if defined(__x86_64__)
constexpr unsigned FLUSH_TO_ZERO = 0x8040;
constexpr auto get_float_mode = [] { return __builtin_ia32_stmxcsr(); };
constexpr auto set_float_mode = [](unsigned mode) { __builtin_ia32_ldmxcsr(mode); };
#else
constexpr unsigned FLUSH_TO_ZERO = 1 << 24;
constexpr auto get_float_mode = [] { return __builtin_aarch64_get_fpcr(); };
constexpr auto set_float_mode = [](unsigned mode) { __builtin_aarch64_set_fpcr(mode); };
#endif

struct Fibre { jmp_buf context; bool created; uint3 index; Collective kind; unsigned mask; int source; int64_t value; };
struct Warp { unsigned live, runnable, arrived; uint32_t syncs; };

// The latest access of one kind to a word. Thread -1 is several of `warp`; warp -1 is several warps.
struct Access { uint32_t barrier, sync; int16_t thread, warp; uint8_t bytes; };
struct Word { Access write, read; };
struct Memory { uintptr_t start; size_t size; Word *words; const char *name; };  // no words if const; no name if shared

Fibre fibres[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
char *stacks;
jmp_buf host;
const Launch *launch;
int running, thread_count, warp_count, live_threads, at_barrier, barrier_votes, barrier_result;
uint32_t barriers, block_start;  // barriers passed in this launch, a block's start counting as one
bool descending;  // lanes take turns in alternate directions, which exposes missing barriers
alignas(16) char dynamic_memory[256 << 10];
std::vector<Memory> memories;
uintptr_t constants_start, constants_end;
char message[512];
const void *culprit;

int pick(unsigned lanes) { return descending ? 31 - __builtin_clz(lanes) : __builtin_ctz(lanes); }

void run_fibre();

[[noreturn]] void resume(int thread) {
    Fibre &fibre = fibres[running = thread];
    indices.thread = fibre.index;
    indices.lane = thread % 32;
    if (fibre.created) _longjmp(fibre.context, 1);
    // swapcontext makes a system call, so ucontext only starts a fibre, and setjmp does the switching.
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stacks + thread * STACK_BYTES, 0, STACK_BYTES};
    makecontext(&start, run_fibre, 0);
    fibre.created = true;
    setcontext(&start);
    __builtin_unreachable();
}

// Gives way to a runnable thread, looking first in warp `first`.
void yield(int first) {
    for (int step = 0; step < warp_count; step++) {
        int warp = step || first >= warp_count ? (first + step) % warp_count : first;
        if (!warps[warp].runnable) continue;
        int next = 32 * warp + pick(warps[warp].runnable);
        if (next != running && !_setjmp(fibres[running].context)) resume(next);
        return;
    }
    if (live_threads) fail("deadlock: threads wait at a barrier or warp operation that others never reach");
    if (!_setjmp(fibres[running].context)) _longjmp(host, 1);
}

void release_barrier_if_full() {
    if (!at_barrier || at_barrier < live_threads) return;
    barriers++;
    barrier_result = barrier_votes;
    at_barrier = barrier_votes = 0;
    for (int warp = 0; warp < warp_count; warp++) warps[warp].runnable = warps[warp].live;
}

void run_fibre() {
    for (;;) {
        launch->entry(launch->values);
        Warp &warp = warps[running / 32];
        warp.runnable &= warp.live &= ~(1u << running % 32);
        live_threads--;
        release_barrier_if_full();
        yield(running / 32);
    }
}

bool races(const Memory &memory, const Access &earlier, unsigned bytes) {
    if (!(earlier.bytes & bytes)) return false;
    if (earlier.barrier < block_start) return memory.name;  // blocks are never ordered, but share only arrays
    if (earlier.barrier != barriers || earlier.thread == running) return false;
    return earlier.warp != running / 32 || earlier.sync == warps[running / 32].syncs;
}

void record(const Memory &memory, uintptr_t address, size_t size, bool write) {
    for (size_t at = address - memory.start, end = at + size; at < end; at = (at | 3) + 1) {
        Word &word = memory.words[at / 4];
        uint8_t bytes = ((1u << std::min<size_t>(end - at, 4)) - 1) << at % 4 & 15;
        if (races(memory, word.write, bytes) || (write && races(memory, word.read, bytes)))
            fail("race on %s at byte %zu: no barrier since another thread's access",
                 memory.name ? memory.name : "shared memory", at);
        Access now = {barriers, warps[running / 32].syncs, int16_t(running), int16_t(running / 32), bytes};
        if (write) {
            word.write = now;
            continue;
        }
        if (!memory.name && word.write.barrier < block_start)
            fail("read of shared memory at byte %zu, which nothing wrote", at);
        if (races(memory, word.read, bytes)) {
            if (word.read.barrier < block_start) continue;
            now.thread = -1;
            if (word.read.warp != now.warp) now.warp = -1;
        }
        word.read = now;
    }
}

inline bool within(uintptr_t address, size_t size, uintptr_t start, size_t length) {
    return address - start < length && address - start + size <= length;
}

// An atomic operation needs leave to write, but like a read it races only with plain writes.
void check_memory(uintptr_t address, size_t size, bool write, bool atomic = false) {
    for (const Memory &memory : memories) {
        if (!within(address, size, memory.start, memory.size) || (write && !memory.words)) continue;
        if (memory.words) record(memory, address, size, write && !atomic);
        return;
    }
    if (!write && within(address, size, constants_start, constants_end - constants_start)) return;
    const char *verb = write ? "write" : "read";
    for (const Memory &array : memories)
        if (array.name && address - array.start + 256 < array.size + 512)
            fail("out of bounds: %s of %zu bytes at byte %td of %s%s, which has %zu", verb, size,
                 ptrdiff_t(address - array.start), array.words ? "" : "const ", array.name, array.size);
    fail("out of bounds: %s of %zu bytes outside every array and the shared memory", verb, size);
}

inline void check(const void *pointer, size_t size, bool write, const void *caller) {
    uintptr_t address = uintptr_t(pointer);
    if (within(address, size, uintptr_t(stacks) + running * STACK_BYTES, STACK_BYTES)) return;
    if (within(address, size, uintptr_t(&indices), sizeof indices)) return;
    culprit = caller;
    check_memory(address, size, write);
}

void add_memory(uintptr_t start, size_t size, bool writable, const char *name) {
    memories.push_back({start, size, writable ? (Word *)calloc(size / 4 + 1, sizeof(Word)) : nullptr, name});
}

// `__shared__` variables are the kernel library's zero-filled data, and the rest of it holds constants.
int find_segments(dl_phdr_info *library, size_t, void *base) {
    if (library->dlpi_addr != uintptr_t(base)) return 0;
    constants_start = library->dlpi_addr;
    uintptr_t end = 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) &segment = library->dlpi_phdr[i];
        if (segment.p_type != PT_LOAD) continue;
        constants_end = (library->dlpi_addr + segment.p_vaddr + segment.p_filesz) & ~uintptr_t(3);
        end = library->dlpi_addr + segment.p_vaddr + segment.p_memsz;
    }
    add_memory(constants_end, end - constants_end, true, nullptr);
    return 1;
}

void run_block() {
    block_start = ++barriers;
    descending = !descending;
    live_threads = thread_count;
    at_barrier = barrier_votes = 0;
    for (int warp = 0; warp < warp_count; warp++) {
        unsigned lanes = ~0u >> (32 - std::min(32, thread_count - 32 * warp));
        warps[warp] = {lanes, lanes, 0, 0};
    }
    if (!_setjmp(host)) resume(descending ? thread_count - 1 : 0);
}

}  // namespace

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    int used = vsnprintf(message, sizeof message - 100, format, values);
    va_end(values);
    const uint3 &block = indices.block;
    snprintf(message + strnlen(message, used), 100, " (thread %d of block %u, %u, %u)", running, block.x, block.y,
             block.z);
    for (Fibre &fibre : fibres) fibre.created = false;
    _longjmp(host, 1);
}

int64_t collective(Collective kind, unsigned mask, int64_t value, int source) {
    Fibre &self = fibres[running], *lanes = &fibres[running & ~31];
    Warp &warp = warps[running / 32];
    unsigned bit = 1u << running % 32;
    culprit = __builtin_return_address(0);
    if (!(mask & bit) || !(mask >> source & 1)) fail("a warp operation involves a lane outside its mask %#x", mask);
    self.kind = kind, self.mask = mask, self.source = source, self.value = value;
    warp.arrived |= bit;
    warp.runnable &= ~bit;
    bool complete = (warp.arrived & mask) == mask;
    for (int lane = 0; complete && lane < 32; lane++) complete = !(mask >> lane & 1) || lanes[lane].mask == mask;
    if (complete) {
        int64_t given[32], all = kind == MAXIMUM || kind == MINIMUM ? value : 0;
        for (int lane = 0; lane < 32; lane++) {
            if (!(mask >> lane & 1)) continue;
            if (lanes[lane].kind != kind) fail("lanes of one mask are at different warp operations");
            int64_t each = given[lane] = lanes[lane].value;
            if (kind == BALLOT) all |= int64_t(each != 0) << lane;
            else if (kind == SUM) all += each;
            else all = kind == MAXIMUM ? std::max(all, each) : std::min(all, each);
        }
        for (int lane = 0; lane < 32; lane++)
            if (mask >> lane & 1) lanes[lane].value = kind == SHUFFLE ? given[lanes[lane].source] : all;
        warp.syncs += kind == SYNC_WARP;  // CUDA promises that only __syncwarp orders memory
        warp.arrived &= ~mask;
        warp.runnable |= mask;
    }
    yield(running / 32);
    return self.value;
}

int sync_block(int predicate) {
    culprit = __builtin_return_address(0);
    warps[running / 32].runnable &= ~(1u << running % 32);
    at_barrier++;
    barrier_votes += predicate != 0;
    release_barrier_if_full();
    yield(running / 32);
    return barrier_result;
}

unsigned half_arithmetic(unsigned a, unsigned b, char operation, bool saturate) {
    // Scaling by a power of two lines a half's exponent up with a float's, denormals included.
    auto widen = [](unsigned half) {
        if ((half & 0x7c00) == 0x7c00) fail("the emulator has no infinite or NaN halves");
        return __builtin_bit_cast(float, (half & 0x8000) << 16 | (half & 0x7fff) << 13) * 0x1p112f;
    };
    unsigned result = 0;
    for (int shift = 0; shift < 32; shift += 16) {
        float x = widen(a >> shift), y = widen(b >> shift);
        float exact = operation == '+' ? x + y : operation == '-' ? x - y : std::max(x, y);
        if (saturate) exact = exact > 0 ? std::min(exact, 1.0f) : 0;
        unsigned bits = __builtin_bit_cast(unsigned, exact * 0x1p-112f);
        unsigned nearest_even = ((bits & 0x7fffffff) + 0xfff + (bits >> 13 & 1)) >> 13;
        result |= ((bits >> 16 & 0x8000) | std::min(nearest_even, 0x7c00u)) << shift;
    }
    return result;
}

void *dynamic_shared() { return dynamic_memory; }

void before_atomic(const void *pointer, size_t size) {
    yield(running / 32 + 1);
    culprit = __builtin_return_address(0);
    if (uintptr_t(pointer) % size) fail("misaligned atomic operation");
    check_memory(uintptr_t(pointer), size, true, true);
}

// Returns null, or what went wrong; `place` is then the offset of the culprit in the kernel's library.
extern "C" const char *emulate(const Launch *requested, int flush_denormals, size_t *place) {
    if (!stacks) {
        stacks = (char *)mmap(0, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int thread = 0; thread < MAX_THREADS; thread++) mprotect(stacks + thread * STACK_BYTES, GUARD_BYTES, 0);
    }
    launch = requested;
    Dl_info library;
    dladdr((void *)launch->entry, &library);
    dl_iterate_phdr(find_segments, library.dli_fbase);
    add_memory(uintptr_t(dynamic_memory), launch->dynamic_bytes, true, nullptr);
    for (const Argument *array = launch->arguments; array < launch->arguments + launch->argument_count; array++)
        add_memory(array->start, array->size, array->writable, array->name);
    barriers = 0;

    const uint3 size = indices.block_size = launch->block, grid = indices.grid_size = launch->grid;
    thread_count = size.x * size.y * size.z;
    warp_count = (thread_count + 31) / 32;
    for (unsigned i = 0; i < unsigned(thread_count); i++)
        fibres[i].index = {i % size.x, i / size.x % size.y, i / size.x / size.y};
    message[0] = 0;
    culprit = nullptr;
    const auto float_mode = get_float_mode();
    if (flush_denormals) set_float_mode(float_mode | FLUSH_TO_ZERO);
    // Last block first: a card promises no order.
    for (uint64_t i = uint64_t(grid.x) * grid.y * grid.z; i-- && !message[0];) {
        indices.block = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y), unsigned(i / grid.x / grid.y)};
        run_block();
    }
    set_float_mode(float_mode);
    for (Memory &memory : memories) free(memory.words);
    memories.clear();
    *place = (const char *)culprit - (const char *)library.dli_fbase - 1;
    return message[0] ? message : nullptr;
}

#define CALLER __builtin_return_address(0)
#define HOOKS(n)                                                                      \
    void __tsan_read##n(void *at) { check(at, n, false, CALLER); }                    \
    void __tsan_write##n(void *at) { check(at, n, true, CALLER); }                    \
    void __tsan_unaligned_read##n(void *at) { check(at, n, false, CALLER); }          \
    void __tsan_unaligned_write##n(void *at) { check(at, n, true, CALLER); }
#define TRAP(name, what) \
    void __ubsan_handle_##name##_abort() { culprit = CALLER, fail(what); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void *at, size_t size) { check(at, size, false, CALLER); }
void __tsan_write_range(void *at, size_t size) { check(at, size, true, CALLER); }
void __tsan_init() {}
TRAP(type_mismatch_v1, "misaligned access")
TRAP(out_of_bounds, "out of bounds: an index past a local or shared array")
TRAP(shift_out_of_bounds, "a shift by the whole width or more")
TRAP(divrem_overflow, "integer division by zero")
}

}  // namespace emulator
