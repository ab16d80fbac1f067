// find_regions: the stretches that probably hold a domain or more, as search/cpu/regions.py finds them.
//
// In      jobs (count) of `Job`; decodings (rows, 3), from `decode` in domains.cu.
// Out     regions: how many words follow, then four for each: the job, its first and last residue, and whether it may
//         hold several domains. expected (jobs): each one's expected number of domains.
// Launch  A thread per job. The CPU does not flush subnormal floats here.
#include "search/gpu/quads.cuh"

typedef struct {
    float begun, ended, inside;
} Decoding;

#define TRIGGER 0.25f
#define EDGE 0.1f
#define SECOND_DOMAIN 0.2f

extern "C" __global__ void find_regions(const i64 *__restrict__ jobs, int count, const float *__restrict__ decodings,
                                        i32 *regions, float *__restrict__ expected) {
    if (thread_number() >= count) return;
    const Job job = ((GLOBAL const Job *)jobs)[thread_number()];
    GLOBAL const Decoding *rows = (GLOBAL const Decoding *)decodings + job.row;
    bool triggered = false;
    for (int first = 0, last = 1; last <= job.length; last++) {
        const Decoding row = rows[last], above = rows[last - 1];
        if (!triggered) {
            if (first == 0 || row.inside - (row.begun - above.begun) < EDGE) first = last;
            triggered = row.inside >= TRIGGER;
        } else if (row.inside - (row.ended - above.ended) < EDGE) {
            bool several = false;
            for (int cut = first; cut <= last; cut++)
                several |= rows[cut].ended - rows[first - 1].ended >= SECOND_DOMAIN &&
                           row.begun - rows[cut - 1].begun >= SECOND_DOMAIN;
            GLOBAL i32 *out = regions + 1 + atomicAdd(regions, 4);
            out[0] = job.index, out[1] = first, out[2] = last, out[3] = several;
            first = 0, triggered = false;
        }
    }
    expected[job.index] = rows[job.length].begun;
}
