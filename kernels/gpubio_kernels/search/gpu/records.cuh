// The records that layout.py lays out, and the lists of pairs that pass from stage to stage.
//
// Pair number n compares sequence n / profile_count with profile n % profile_count. Sequences come longest first,
// so a list, which keeps roughly this order, starts its longest work first and has like lengths side by side.
#include "gpu/common.cuh"

typedef struct {
    i32 column;  // its first in the striped tables
    i32 nodes;
    i32 section;  // of a list; each has its own number of nodes a lane
    i32 tiles;
    i32 msv_bias, msv_entry;
} Profile;

typedef struct {
    u32 word;  // its first in the packed residues, which hold four letters to a word
    i32 length;
    i32 msv_move, viterbi_move;
    float null_score;
    float stay_nats, end_nats;  // the null score's two terms, as the bias score rounds them
} Target;

typedef struct {
    Profile profile;
    Target target;
    u32 number, profile_index, target_index;
} Pair;

FUNCTION Pair pair_of(u32 number, GLOBAL const i32 *profiles, u32 profile_count, GLOBAL const i32 *targets) {
    Pair pair;
    pair.number = number, pair.profile_index = number % profile_count, pair.target_index = number / profile_count;
    pair.profile = ((GLOBAL const Profile *)profiles)[pair.profile_index];
    pair.target = ((GLOBAL const Target *)targets)[pair.target_index];
    return pair;
}

// A list starts with three words for each section: where its pair numbers start in the list, how many there are, and
// the cursor of the warps that consume them.
enum { SECTION_START, SECTION_LENGTH, SECTION_CURSOR, SECTION_WORDS };

FUNCTION void append(GLOBAL u32 *list, Pair pair) {
    GLOBAL u32 *section = list + SECTION_WORDS * pair.profile.section;
    list[section[SECTION_START] + atomicAdd(section + SECTION_LENGTH, 1u)] = pair.number;
}

// These loops give each pair a thread. A launch over a list has a row of blocks for each section.
#define EACH_BELOW(i, count) for (u32 i = thread_number(); i < (count); i += gridDim.x * blockDim.x)
#define EACH_LISTED(i, list) EACH_BELOW(i, list[SECTION_WORDS * blockIdx.y + SECTION_LENGTH])
FUNCTION u32 listed(GLOBAL const u32 *list, u32 i) {
    return list[list[SECTION_WORDS * blockIdx.y + SECTION_START] + i];
}

// The units of the integer filters, as in search/scores.py.
#define MSV_BASE 190
#define MSV_EXIT 3
#define MSV_OVERFLOW 255
#define VITERBI_BASE 12000
#define VITERBI_EXIT (-500)
#define VITERBI_OVERFLOW 32767
