"""From an ensemble of sampled domains to envelopes, by single-linkage clustering."""

import math

import numpy as np

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, routine

SAMPLES = 200
# A segment is one domain of one sample: its first and last residue and node, the sample, and its cluster.
FROM, TO, NODE_FROM, NODE_TO, SAMPLE, CLUSTER, SEGMENT = range(7)
# A cluster's envelope reuses that layout, with its number of samples as SAMPLE, and CLUSTER 1 if a better one hides it.

_OVERLAP, _DIAGONAL_SLACK = np.float32(0.8), 4
_LEAST_SUPPORT, _LEAST_END_SHARE = SAMPLES // 4, np.float32(0.02)
_LANES = 8


@inline
def _overlap(a: v.Pointer, b: v.Pointer) -> int:
    return min(a[1], b[1]) - max(a[0], b[0]) + 1


@inline
def _covers(overlap: int, a: v.Pointer, b: v.Pointer) -> np.bool_:
    return np.float32(overlap) / np.float32(min(a[1] - a[0], b[1] - b[0]) + 1) >= _OVERLAP


@inline
def _near(diagonals: v.Pointer, diagonal: int) -> v.Vec:
    shifts = v.load(diagonals, _LANES) - diagonal
    return (shifts >= -_DIAGONAL_SLACK) & (shifts <= _DIAGONAL_SLACK)


@routine
def _label(segments: v.Pointer, count: int, work: v.Pointer) -> int:
    """Number the clusters, in HMMER's order, which settles ties later. Returns how many there are."""
    room = count + _LANES
    waiting, joined, firsts, lasts = work, work + room, work + 2 * room, work + 3 * room  # the last two are diagonals
    for place in range(count):
        segment = segments + (count - 1 - place) * SEGMENT
        waiting[place] = count - 1 - place
        firsts[place], lasts[place] = segment[FROM] - segment[NODE_FROM], segment[TO] - segment[NODE_TO]
    left, clusters = count, 0
    while left:
        left -= 1
        joined[0], open_ends = waiting[left], 1
        while open_ends:
            open_ends -= 1
            a = segments + joined[open_ends] * SEGMENT
            a[CLUSTER], first, last = clusters, a[FROM] - a[NODE_FROM], a[TO] - a[NODE_TO]
            for block in range((left - 1) // _LANES * _LANES, -1, -_LANES):
                near = _near(firsts + block, first) | _near(lasts + block, last)
                if not v.any_lane(near):
                    continue
                bits = np.int64(v.lane_bits(near))
                for place in range(min(block + _LANES, left) - 1, block - 1, -1):
                    b = segments + waiting[place] * SEGMENT
                    a_nodes, b_nodes = a + NODE_FROM, b + NODE_FROM
                    # HMMER counts the overlap of nodes one short.
                    if (
                        bits >> (place - block) & 1
                        and _covers(_overlap(a, b), a, b)
                        and _covers(_overlap(a_nodes, b_nodes) - 1, a_nodes, b_nodes)
                    ):
                        joined[open_ends], open_ends, left = waiting[place], open_ends + 1, left - 1
                        waiting[place], firsts[place], lasts[place] = waiting[left], firsts[left], lasts[left]
        clusters += 1
    return clusters


@routine
def _widest_end(segments: v.Pointer, members: v.Pointer, count: int, field: int, least: int, tally: v.Pointer) -> int:
    """The outermost value of a field that `least` members share, or else the commonest. `tally` stays zero."""
    low = high = segments[members[0] * SEGMENT + field]
    for member in range(count):
        value = segments[members[member] * SEGMENT + field]
        low, high = min(low, value), max(high, value)
        tally[value] += 1
    shared, commonest, most = -1, low, 0
    for value in range(low, high + 1):
        if tally[value] >= least and (shared < 0 or field in (TO, NODE_TO)):
            shared = value
        if tally[value] > most:
            commonest, most = value, tally[value]
        tally[value] = 0
    return commonest if shared < 0 else shared


@routine
def cluster(segments: v.Pointer, count: int, work: v.Pointer, tally: v.Pointer) -> int:
    """Write the envelopes after the segments, in order of their first residue, and return how many there are.

    `work` has room for four times ``count + 8`` integers, and `tally` is zero for every residue and node.
    """
    envelopes, found = segments + count * SEGMENT, 0
    for label in range(_label(segments, count, work)):
        members, support, sample = 0, 0, -1
        for index in range(count):
            if segments[index * SEGMENT + CLUSTER] == label:
                support += segments[index * SEGMENT + SAMPLE] != sample
                work[members], members, sample = index, members + 1, segments[index * SEGMENT + SAMPLE]
        if support < _LEAST_SUPPORT:
            continue
        new, least = work + count, math.ceil(np.float32(support) * _LEAST_END_SHARE)
        for field in range(SAMPLE):
            new[field] = _widest_end(segments, work, members, field, least, tally)
        new[SAMPLE], new[CLUSTER] = support, 0
        if new[FROM] <= new[TO] and new[NODE_FROM] <= new[NODE_TO]:
            at = found * SEGMENT
            while at and envelopes[at - SEGMENT + FROM] > new[FROM]:
                v.store(envelopes + at, v.load(envelopes + (at - SEGMENT), SEGMENT))
                at -= SEGMENT
            v.store(envelopes + at, v.load(new, SEGMENT))
            found += 1

    for first in range(found):
        a = envelopes + first * SEGMENT
        for second in range(first + 1, found):
            b = envelopes + second * SEGMENT
            if _overlap(a, b) == 0:
                break
            if _covers(_overlap(a, b), a, b):
                (b if a[SAMPLE] > b[SAMPLE] else a)[CLUSTER] = 1
    return found
