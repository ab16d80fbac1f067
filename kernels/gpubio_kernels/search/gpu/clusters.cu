// cluster: from each job's sampled segments to its envelopes, by single linkage, as search/cpu/clusters.py does.
//
// In      jobs (count), and from `sample` in domains.cu, counts (count) and each job's `work` from its `out` on.
// Scratch After a job's `room` segments: room / 50 more, then 2 * room integers, then zeros for each residue and node.
// Out     envelopes: how many words follow, then four for each: the job, its rank, and its first and last residue.
// Launch  A thread per job.
#include "search/gpu/quads.cuh"
#include "search/gpu/segments.cuh"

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

FUNCTION void put_samples_in_order(GLOBAL i32 *segments, int count) {
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && segments[end * SEGMENT + SAMPLE] == segments[first * SEGMENT + SAMPLE]) end++;
        for (int a = first, b = end - 1; a < b; a++, b--) swap_segments(segments + a * SEGMENT, segments + b * SEGMENT);
    }
}

// Numbers the clusters, in HMMER's order, which settles ties later. Returns how many there are.
FUNCTION int label(GLOBAL i32 *segments, int count, GLOBAL i32 *waiting, GLOBAL i32 *joined) {
    for (int place = 0; place < count; place++) waiting[place] = count - 1 - place;
    int clusters = 0;
    for (int left = count; left; clusters++) {
        joined[0] = waiting[--left];
        for (int open = 1; open;) {
            GLOBAL i32 *a = segments + joined[--open] * SEGMENT;
            a[CLUSTER] = clusters;
            for (int place = left - 1; place >= 0; place--)
                if (linked(a, segments + waiting[place] * SEGMENT))
                    joined[open++] = waiting[place], waiting[place] = waiting[--left];
        }
    }
    return clusters;
}

// The outermost value of a field that `least` members share, or else the commonest. `tally` stays zero.
FUNCTION int widest_end(GLOBAL const i32 *field, GLOBAL const i32 *members, int count, bool is_last, int least,
                        GLOBAL i32 *tally) {
    int low = field[members[0] * SEGMENT], high = low;
    for (int member = 0; member < count; member++) {
        const int value = field[members[member] * SEGMENT];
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

extern "C" __global__ void cluster(const i64 *__restrict__ jobs, int count, const i32 *__restrict__ counts, i32 *work,
                                   i32 *envelopes) {
    if (thread_number() >= count) return;
    const Job job = ((GLOBAL const Job *)jobs)[thread_number()];
    const int size = max(counts[job.index], 0);
    GLOBAL i32 *segments = work + job.out, *found = segments + job.room * SEGMENT;
    GLOBAL i32 *members = found + job.room / LEAST_SUPPORT * SEGMENT, *tally = members + 2 * job.room;
    put_samples_in_order(segments, size);

    // An envelope is laid out as a segment. SAMPLE is its support, and CLUSTER is 1 if a better one hides it.
    int kept = 0;
    for (int clusters = label(segments, size, members, members + job.room), which = 0; which < clusters; which++) {
        int member_count = 0, support = 0, sample = -1;
        for (int i = 0; i < size; i++)
            if (segments[i * SEGMENT + CLUSTER] == which) {
                support += segments[i * SEGMENT + SAMPLE] != sample;
                members[member_count++] = i, sample = segments[i * SEGMENT + SAMPLE];
            }
        if (support < LEAST_SUPPORT) continue;
        const float share = support * 0.02f;
        const int least = (int)share + ((int)share < share);
        GLOBAL i32 *envelope = found + kept * SEGMENT;
        for (int k = 0; k < SAMPLE; k++)
            envelope[k] = widest_end(segments + k, members, member_count, k % 2, least, tally);
        envelope[SAMPLE] = support, envelope[CLUSTER] = 0;
        if (envelope[FROM] > envelope[TO] || envelope[NODE_FROM] > envelope[NODE_TO]) continue;
        for (kept++; envelope > found && envelope[FROM - SEGMENT] > envelope[FROM]; envelope -= SEGMENT)
            swap_segments(envelope - SEGMENT, envelope);
    }

    for (int first = 0; first < kept; first++) {
        GLOBAL i32 *a = found + first * SEGMENT;
        for (GLOBAL i32 *b = a + SEGMENT; b < found + kept * SEGMENT && overlap(a, b) != 0; b += SEGMENT)
            if (covers(overlap(a, b), a, b)) (a[SAMPLE] > b[SAMPLE] ? b : a)[CLUSTER] = 1;
        if (a[CLUSTER]) continue;
        GLOBAL i32 *out = envelopes + 1 + atomicAdd(envelopes, 4);
        out[0] = job.index, out[1] = first, out[2] = a[FROM], out[3] = a[TO];
    }
}
