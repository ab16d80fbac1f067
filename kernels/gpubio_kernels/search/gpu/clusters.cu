// cluster: from each job's sampled segments to its envelopes, by single linkage, as search/cpu/clusters.py does.
//
// In      jobs (count), and from `sample` in domains.cu, counts (count) and each job's `work` from its `out` on.
// Scratch After a job's `room` segments: room / 50 more, then 2 * room integers, then zeros for each residue, node
//         and sample.
// Out     envelopes: how many words follow, then four for each: the job, its rank, and its first and last residue.
// Launch  A team per job.
#include "search/gpu/quads.cuh"
#include "search/gpu/segments.cuh"
#include "search/gpu/teams.cuh"

#define LEAST_SUPPORT (SAMPLES / 4)
#define DIAGONAL_SLACK 4

// These take pointers to a first and a last position.
FUNCTION int overlap(GLOBAL const i32 *a, GLOBAL const i32 *b) { return min(a[1], b[1]) - max(a[0], b[0]) + 1; }
FUNCTION bool covers(int shared, GLOBAL const i32 *a, GLOBAL const i32 *b) {
    return (float)shared / (float)(min(a[1] - a[0], b[1] - b[0]) + 1) >= 0.8f;
}

FUNCTION bool is_near(int shift) { return -DIAGONAL_SLACK <= shift && shift <= DIAGONAL_SLACK; }

FUNCTION bool linked(GLOBAL const i32 *a, GLOBAL const i32 *b) {
    GLOBAL const i32 *a_nodes = a + NODE_FROM, *b_nodes = b + NODE_FROM;
    const int first_shift = a[FROM] - a[NODE_FROM] - b[FROM] + b[NODE_FROM];
    return (is_near(first_shift) || is_near(a[TO] - a[NODE_TO] - b[TO] + b[NODE_TO])) && covers(overlap(a, b), a, b) &&
           covers(overlap(a_nodes, b_nodes) - 1, a_nodes, b_nodes);  // HMMER is one short
}

FUNCTION void swap_segments(GLOBAL i32 *a, GLOBAL i32 *b) {
    UNROLLED for (int k = 0; k < SEGMENT; k++) {
        const int held = a[k];
        a[k] = b[k], b[k] = held;
    }
}

// Lists the segments from the last to the first, in HMMER's order: each sample's are stored the other way round.
FUNCTION void list_segments(GLOBAL const i32 *segments, int count, GLOBAL i32 *waiting) {
    EACH_OWN(i, 0, count - 1) {
        int first = i, last = i;
        while (first && segments[(first - 1) * SEGMENT + SAMPLE] == segments[i * SEGMENT + SAMPLE]) first--;
        while (last + 1 < count && segments[(last + 1) * SEGMENT + SAMPLE] == segments[i * SEGMENT + SAMPLE]) last++;
        waiting[count - 1 - (first + last - i)] = i;
    }
    team_sync();
}

// Moves the cluster of the last of `left` waiting segments to their end, and returns how many still wait. These stay
// in HMMER's order, which settles ties later.
FUNCTION int take_cluster(GLOBAL const i32 *segments, GLOBAL i32 *waiting, int left, GLOBAL i32 *joined) {
    int seed = waiting[--left];
    int4 tried = make_int4(0, 0, 0, 0);  // each member's: most segments are copies, which would link no more
    for (int open = 0, turn = 0;; seed = joined[--open]) {
        GLOBAL const i32 *a = segments + seed * SEGMENT;
        const int4 ends = make_int4(a[FROM], a[TO], a[NODE_FROM], a[NODE_TO]);
        if (!team_ballot(ends.x == tried.x && ends.y == tried.y && ends.z == tried.z && ends.w == tried.w)) {
            if (turn++ % TEAM == member()) tried = ends;
            for (int top = left - 1; top >= 0; top -= TEAM) {
                const int own = top - member();
                u32 links = team_ballot(own >= 0 && linked(a, segments + waiting[own] * SEGMENT));
                if (!links) continue;
                team_sync();
                for (; links; links &= links - 1, open++, left--)
                    if (member() == 0) {
                        const int place = top - lowest_bit(links), taken = waiting[place];
                        waiting[place] = waiting[left - 1], waiting[left - 1] = joined[open] = taken;
                    }
                team_sync();
            }
        }
        if (!open) return left;
    }
}

// The outermost value of a field that `least` members share, or else the commonest. `tally` stays zero.
FUNCTION int widest_end(GLOBAL const i32 *field, GLOBAL const i32 *members, int count, bool is_last, int least,
                        GLOBAL i32 *tally) {
    int low = field[members[0] * SEGMENT], high = low;
    for (int i = 0; i < count; i++) {
        const int value = field[members[i] * SEGMENT];
        low = min(low, value), high = max(high, value), tally[value]++;
    }
    int shared = -1, commonest = low, most = 0;
    for (int value = low; value <= high; value++) {
        if (tally[value] >= least && (shared < 0 || is_last)) shared = value;
        if (tally[value] > most) commonest = value, most = tally[value];
        tally[value] = 0;
    }
    return shared < 0 ? commonest : shared;
}

// Adds a cluster's envelope, if it has one, to the `kept` that are `found`, by first residue. Returns their number.
// An envelope is laid out as a segment, whose SAMPLE is how many samples support it.
FUNCTION int add_envelope(GLOBAL const i32 *segments, GLOBAL const i32 *members, int count, GLOBAL i32 *tally,
                          GLOBAL i32 *found, int kept) {
    int support = 0;
    for (int i = 0; i < count; i++) support += !tally[segments[members[i] * SEGMENT + SAMPLE]]++;
    for (int sample = 0; sample < SAMPLES; sample++) tally[sample] = 0;
    if (support < LEAST_SUPPORT) return kept;
    const float share = support * 0.02f;
    const int least = (int)share + ((int)share < share);
    GLOBAL i32 *envelope = found + kept * SEGMENT;
    for (int k = 0; k < SAMPLE; k++) envelope[k] = widest_end(segments + k, members, count, k % 2, least, tally);
    envelope[SAMPLE] = support;
    if (envelope[FROM] > envelope[TO] || envelope[NODE_FROM] > envelope[NODE_TO]) return kept;
    for (; envelope > found && envelope[FROM - SEGMENT] > envelope[FROM]; envelope -= SEGMENT)
        swap_segments(envelope - SEGMENT, envelope);
    return kept + 1;
}

extern "C" __global__ void cluster(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ counts, i32 *work,
                                   i32 *envelopes) {
    if (thread_number() / TEAM >= count) return;
    const Job job = ((GLOBAL const Job *)jobs)[thread_number() / TEAM];
    GLOBAL i32 *segments = work + job.out, *found = segments + job.room * SEGMENT;
    GLOBAL i32 *waiting = found + job.room / LEAST_SUPPORT * SEGMENT, *tally = waiting + 2 * job.room;
    int kept = 0, left = max(counts[job.index], 0);
    list_segments(segments, left, waiting);
    while (left) {
        const int size = left - take_cluster(segments, waiting, left, waiting + job.room);
        left -= size;
        if (member() == 0 && size >= LEAST_SUPPORT)
            kept = add_envelope(segments, waiting + left, size, tally, found, kept);
    }

    GLOBAL i32 *hidden = tally;  // by a better envelope
    for (int first = 0; first < kept; first++) {
        GLOBAL const i32 *a = found + first * SEGMENT;
        for (int second = first + 1; second < kept && overlap(a, found + second * SEGMENT) != 0; second++) {
            GLOBAL const i32 *b = found + second * SEGMENT;
            if (covers(overlap(a, b), a, b)) hidden[a[SAMPLE] > b[SAMPLE] ? second : first] = 1;
        }
        if (hidden[first]) continue;
        GLOBAL i32 *out = envelopes + 1 + atomicAdd(envelopes, 4);
        out[0] = job.index, out[1] = first, out[2] = a[FROM], out[3] = a[TO];
    }
}
