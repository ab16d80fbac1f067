// Best paths, as integers.
#include "gpu/common.cuh"

typedef int Value;
typedef i16 Stored;
#define BITS(value) (value)
#define FROM_BITS(bits) ((int)(bits))
#define times(a, b) ((a) + (b))
#define times_plus add_max
#define ending(end, match, deletion) max(end, match)

#include "search/gpu/rows.cuh"

// The best end score, or the first that reaches `ceiling`. The flanks loop for free, so the begin state changes only
// when an end score passes `rising`, and a vote takes the place of a reduction in nearly every row.
FUNCTION int best_chain(LANES Rows *rows, GLOBAL const u8 *letters, int length, int least, int base, int exit, int move,
                        int ceiling) {
    int best = least, rising = min(base - exit, ceiling - 1);
    u32 letter = letters[0];
    ROLLED for (int i = 0; i < length; i++) {
        const u32 next = letters[i + 1];
        advance(WITH_LANES rows, letter, max(base, rising + exit) + move, &best);
        letter = next;
        rising = warp_max(WITH_LANES best, rising);
        length = rising < ceiling ? length : 0;
        end_of_round();
    }
    return warp_max(WITH_LANES best, least);
}
