"""SSV: the best ungapped diagonal of every profile against every sequence. Nearly all cells of a search are here.

The profiles are laid along one ribbon, cut into lanes of `depth` nodes. A tile is one register's worth of lanes:
its row of scores fills `depth` registers and never touches memory, and its table stays in the first-level cache.
A cell costs one saturating add, whose floor restarts the diagonal, and one maximum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import kernel, routine
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.layout import padded, per_profile_set
from gpubio_kernels.vector import rows

LANES = v.VECTOR_BYTES
SHALLOW, MIDDLE, DEEP = 4, 8, 12
FLOOR = -128
# Two slots at the floor after each profile bring any score back to it.
_GUARD = 2
_NEVER = 9999
# Each tile runs over this many residues, of however many sequences, before the next one takes over the cache.
_BLOCK_ROWS = 4096


class _Ribbon(NamedTuple):
    table: NDArray[np.int8]  # (tile, letter, depth, lane)
    owner: NDArray[np.int32]  # the profile in each lane of each tile, or -1


@per_profile_set
def _ribbon(profiles: ProfileSet) -> _Ribbon:
    def lanes_each(depth: int) -> NDArray[np.int64]:
        return -(-(profiles.lengths + _GUARD) // depth)

    def tiles(depth: int) -> int:
        return int(-(-lanes_each(depth).sum() // LANES))

    depth = min((SHALLOW, MIDDLE, DEEP), key=lambda depth: tiles(depth) * (depth + 2))
    counts = lanes_each(depth)
    owner = np.full(tiles(depth) * LANES, -1, np.int32)
    owner[: counts.sum()] = np.repeat(np.arange(len(profiles)), counts)
    shift = (np.cumsum(counts) - counts) * depth - profiles.starts[:-1]
    nodes = np.full(len(owner) * depth, -1)
    nodes[np.arange(profiles.starts[-1]) + np.repeat(shift, profiles.lengths)] = np.arange(profiles.starts[-1])
    gains = np.repeat(profiles.parameters["msv_bias"].astype(np.int16), profiles.lengths) - profiles.msv_costs
    table = padded(gains.clip(FLOOR, 127).astype(np.int8), FLOOR).take(nodes.reshape(-1, LANES, depth), axis=1)
    return _Ribbon(v.aligned(table.transpose(1, 0, 3, 2)), owner)


def promising_pairs(
    profiles: ProfileSet, sequences: Sequences, least_bits: NDArray[np.float64]
) -> tuple[Pairs, NDArray[np.uint8]]:
    """The pairs whose MSV score may reach `least_bits`, roughly by sequence, with their best diagonal's gain.

    A gain is exact up to 127, and stops at 255.
    """
    ribbon, lengths = _ribbon(profiles), sequences.lengths
    by_profile, by_sequence = scores.ssv_gain_terms(profiles, least_bits, lengths)
    chaining = profiles.parameters["msv_entry"] + scores.MSV_EXIT + 1
    lane_terms = padded(np.array([by_profile, chaining], np.int16), _NEVER)[:, ribbon.owner].copy()
    sequence_terms = np.array([by_sequence, scores.msv_move_costs(lengths)], np.int16)
    carry = v.aligned(np.full((lengths.max(initial=_BLOCK_ROWS), LANES), FLOOR, np.int8))
    # Only the pages that are written take memory.
    found, latest = np.empty((len(profiles) * len(sequences), 3), np.int32), np.full(len(sequences), -1)
    count = _scan(*ribbon, lane_terms, sequences.residues, sequences.starts, sequence_terms, carry, found, latest)
    return Pairs(found[:count, 0].copy(), found[:count, 1].copy()), found[:count, 2].astype(np.uint8)


@routine
def _best_by_lane(row: v.Vec, table: v.Pointer, residues: v.Pointer, length: int, carry: v.Pointer) -> v.Vec:
    """Run one tile, starting from `row`. `carry` brings each row's last register from the tile before."""
    best = row[0]
    for position in range(length):
        entering = v.shift_up(row[-1], v.load(carry + position * LANES, LANES), 1)
        v.store(carry + position * LANES, row[-1])
        row = rows.add_saturating_from(rows.push(row, entering), table + residues[position] * len(row) * LANES)
        best = v.maximum(best, rows.maximum(row))
    return best


@kernel
def _scan(
    table: NDArray[np.int8],
    owner: NDArray[np.int32],
    lane_terms: NDArray[np.int16],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    sequence_terms: NDArray[np.int16],
    carry: NDArray[np.int8],
    found: NDArray[np.int32],
    latest: NDArray[np.int64],
) -> int:
    """Fill `found` with rows of profile, sequence and gain. `latest` tracks each sequence's last row, from -1."""
    tiles, letters, depth, _ = table.shape
    floor, count, end = v.splat(np.int8(FLOOR), LANES), 0, 0
    while end < len(latest):
        first, end = end, end + 1
        while end < len(latest) and starts[end + 1] - starts[first] <= _BLOCK_ROWS:
            end += 1
        for tile in range(tiles):
            gains, terms = v.pointer(table) + tile * letters * depth * LANES, v.pointer(lane_terms) + tile * LANES
            for sequence in range(first, end):
                own, length = v.pointer(residues) + starts[sequence], starts[sequence + 1] - starts[sequence]
                carried = v.pointer(carry) + (starts[sequence] - starts[first]) * LANES
                if depth == DEEP:
                    best = _best_by_lane(rows.repeat(floor, DEEP), gains, own, length, carried)
                elif depth == MIDDLE:
                    best = _best_by_lane(rows.repeat(floor, MIDDLE), gains, own, length, carried)
                else:
                    best = _best_by_lane(rows.repeat(floor, SHALLOW), gains, own, length, carried)
                gain = v.convert(best, np.int16) - FLOOR
                to_pass = v.load(terms, LANES) + sequence_terms[0, sequence]
                to_chain = v.load(terms + len(owner), LANES) + sequence_terms[1, sequence]
                lanes = v.lane_bits(gain >= v.minimum(to_pass, to_chain))
                while lanes and length:
                    lane = v.lowest_bit(lanes)
                    lanes &= lanes - np.uint64(1)
                    profile = owner[tile * LANES + lane]
                    if latest[sequence] < 0 or found[latest[sequence], 0] != profile:
                        found[count, 0], found[count, 1], found[count, 2] = profile, sequence, 0
                        latest[sequence], count = count, count + 1
                    found[latest[sequence], 2] = max(found[latest[sequence], 2], v.lane(gain, lane))
    return count
