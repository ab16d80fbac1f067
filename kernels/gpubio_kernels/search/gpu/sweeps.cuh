// Forward and Backward on one warp, with every rounding of search/cpu/forward.py and backward.py.
#pragma once
#include "search/gpu/quads.cuh"

// Fills `records` from row 0, and with KEEP the match and insert values of `matrix` from row 1. Returns nats.
template <bool KEEP> __device__ __forceinline__ float forward_sweep(const Pass &p, Record *records, float *matrix) {
    enum { MATCH, INSERT, DELETE };
    const int top = p.groups - 1;
    for (int g = 0; g <= top; g++) p.cell(g, MATCH) = p.cell(g, INSERT) = p.cell(g, DELETE) = 0;
    Record now = {1, 0, 0, p.move, 0, 1};
    if (threadIdx.x == 0) records[0] = now;
    float scaled = 0;

    for (int row = 1; row <= p.length; row++) {
        const float *odds = p.odds_of(p.residues[row - 1]) + threadIdx.x;
        float carried[3];
#pragma unroll
        for (int state = MATCH; state <= DELETE; state++) carried[state] = p.wrapped(p.cell(top, state), 0);
        for (int g = 0; g <= top; g++) {
            const float match = p.cell(g, MATCH), insert = p.cell(g, INSERT), deletion = p.cell(g, DELETE);
            float ways = now.begin * p.step(g, BM) + neighbour<1>(match, carried[MATCH]) * p.step(g, MM);
            ways += neighbour<1>(insert, carried[INSERT]) * p.step(g, IM);
            ways += neighbour<1>(deletion, carried[DELETE]) * p.step(g, DM);
            const float inserted = match * p.step(g, MI) + insert * p.step(g, II);
            p.cell(g, MATCH) = ways * __ldg(odds + g * WARP), p.cell(g, INSERT) = inserted;
        }

        // Deletions within each lane.
        float opening = p.wrapped(p.cell(top, MATCH) * p.step(top, MD), 0), extended = 0, end = 0;
        for (int g = 0; g <= top; g++) {
            const float match = p.cell(g, MATCH), extend = p.step(g, DD);
            const float behind = neighbour<1>(match * p.step(g, MD), opening), opened = p.real(g) ? behind : 0;
            EACH_SLOT(k) {
                end += from_slot(match, k);
                if (k == SLOTS - 1) break;
                const float onward = (from_slot(opened, k) + extended) * from_slot(extend, k);
                if (k < slot()) extended = onward;
            }
            extended = from_slot((p.cell(g, DELETE) = opened + extended) * extend, SLOTS - 1);
        }

        // Deletions from earlier lanes.
        Crossings crossed;
        crossed.near = lane_up(extended, 0);
        crossed.far = lane_up(p.across_lane<1>(crossed.near), 0);
        crossed.farthest = lane_up(p.across_lane<1>(crossed.far), 0);
        for (int g = 0; g <= top; g++) {
            const float extend = p.step(g, DD);
            EACH_SLOT(k)
                if (k < SLOTS - 1) {
                    const float by = from_slot(extend, k);
                    if (k < slot()) crossed.extend(by);
                }
            const float deletion = p.cell(g, DELETE) = p.real(g) ? crossed.added_to(p.cell(g, DELETE)) : 0;
            crossed.extend(extend);
            crossed = crossed.of_slot(SLOTS - 1);
            EACH_SLOT(k) end += from_slot(deletion, k);
        }

        now.end = quad_total(end), now.scale = 1;
        now.before *= p.loop;
        now.between = now.between * p.loop + now.end * p.chain;
        now.after = now.after * p.loop + now.end * (1 - p.chain);
        now.begin = now.between * p.move + now.before * p.move;
        if (now.end > RESCALE_ABOVE) {
            const float scale = now.scale = now.end, shrink = 1 / scale;
            now.before /= scale, now.between /= scale, now.after /= scale, now.begin /= scale, now.end /= scale;
            scaled = float(scaled + log(double(scale)));
            for (int g = 0; g <= top; g++)
                p.cell(g, MATCH) *= shrink, p.cell(g, INSERT) *= shrink, p.cell(g, DELETE) *= shrink;
        }
        if (threadIdx.x == 0) records[row] = now;
        for (int g = 0; KEEP && g <= top; g++) {
            float *kept = matrix + p.in_matrix(row, g);
            kept[0] = p.cell(g, MATCH), kept[WARP] = p.cell(g, INSERT);
        }
    }
    __syncwarp();
    return float(scaled + log(double(now.after * p.move)));
}

// Fills `records`, given Forward's. With MULTIPLY, Forward's `matrix` is multiplied by Backward's values.
template <bool MULTIPLY>
__device__ __forceinline__ void backward_sweep(const Pass &p, const Record *ahead, Record *records, float *matrix) {
    // Between rows, MATCH holds the next row's match values times their odds.
    enum { MATCH, INSERT, DELETE };
    constexpr float OWN_SCALES_ABOVE = 1e16f;
    const int top = p.groups - 1;
    for (int g = 0; g <= top; g++) p.cell(g, MATCH) = p.cell(g, INSERT) = 0;
    float before = 0, between = 0, after = 0, begin = 0, highest = 0;

    for (int row = p.length; row > 0; row--) {
        const float *odds = p.odds_of(p.residues[row - 1]) + threadIdx.x;
        float scale = ahead[row].scale;
        after = row == p.length ? p.move : after * p.loop;
        between = begin * p.move + between * p.loop, before = begin * p.move + before * p.loop;
        const float end = after * (1 - p.chain) + between * p.chain;

        const float next_lane = lane_down(from_slot(p.cell(0, MATCH), 0));
        float deletion = lane_down(from_slot(p.cell(0, MATCH), 1) * p.step_of(0, DM_OUT) + end);
        float carried = 0, extended = 0;
        for (int g = top; g >= 0; g--) {
            const float following = neighbour<-1>(p.cell(g, MATCH), carried),
                        onward = p.last(g) ? next_lane : following;
            const float inserted = p.cell(g, INSERT), extend = p.step(g, DD), closing = onward * p.step(g, DM_OUT);
            EACH_SLOT_DOWN(k)
                if (k > 0) {
                    const float earlier = from_slot(closing, k) + (deletion * from_slot(extend, k) + end);
                    if (k > slot() && SLOTS * g + k < p.vectors) deletion = earlier;
                }
            extended = deletion * extend;
            deletion = from_slot(p.cell(g, DELETE) = closing + (extended + end), 0);
            p.cell(g, INSERT) = inserted * p.step(g, II) + onward * p.step(g, IM_OUT);
            p.cell(g, MATCH) = inserted * p.step(g, MI) + onward * p.step(g, MM_OUT) + end;
        }

        Crossings crossed;
        crossed.near = lane_down(from_slot(extended, 0));
        const float once = p.across_lane<-1>(crossed.near);
        crossed.far = lane_down(once);
        const float twice = p.across_lane<-1>(crossed.far);
        crossed.farthest = lane_down(twice);
        const float next_lanes_deletion = lane_down(deletion + once + twice);

        highest = greater(highest, begin);
        if (highest > OWN_SCALES_ABOVE) scale = begin > RESCALE_ABOVE ? begin : 1;
        const float shrink = 1 / scale;
        before /= scale, between /= scale, after /= scale;
        if (threadIdx.x == 0) records[row] = {before, between, after, begin / scale, end / scale, scale};

        begin = 0;
        for (int g = top; g >= 0; g--) {
            const float extend = p.step(g, DD);
            EACH_SLOT_DOWN(k) {
                const float by = from_slot(extend, k);
                if (k >= slot()) crossed.extend(by);
            }
            const float following = neighbour<-1>(crossed.added_to(p.cell(g, DELETE)), carried);
            crossed = crossed.of_slot(0);
            const float opened = (p.last(g) ? next_lanes_deletion : following) * p.step(g, MD);
            const float match = p.real(g) ? (p.cell(g, MATCH) + opened) * shrink : 0,
                        insert = p.cell(g, INSERT) * shrink;
            const float onward = match * __ldg(odds + g * WARP), entering = onward * p.step(g, BM);
            p.cell(g, MATCH) = onward, p.cell(g, INSERT) = insert;
            EACH_SLOT_DOWN(k) begin += from_slot(entering, k);
            if (MULTIPLY) {
                float *product = matrix + p.in_matrix(row, g);
                product[0] *= match, product[WARP] *= insert;
            }
        }
        begin = quad_total(begin);
    }

    begin = 0;  // HMMER sums this last row in the other direction
    for (int g = 0; g <= top; g++) {
        const float entering = p.cell(g, MATCH) * p.step(g, BM);
        EACH_SLOT(k) begin += from_slot(entering, k);
    }
    begin = quad_total(begin);
    if (threadIdx.x == 0) records[0] = {begin * p.move + before * p.loop, 0, 0, begin, 0, 1};
    __syncwarp();
}
