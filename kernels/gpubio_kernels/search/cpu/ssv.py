"""SSV: the best ungapped diagonal of every profile against every sequence. Nearly all cells of a search are here.

The profiles are laid along one ribbon, cut into lanes of `depth` nodes. A tile is one register's worth of lanes:
its row of scores fills `depth` registers and never touches memory, and its table stays in the first-level cache.
A cell costs one load, one saturating add, whose floor restarts the diagonal, and one maximum. Within a tile the ribbon
runs from the last lane to the first, because that is the one which is cheap to store for the next tile.

Where arithmetic is scarcer than loads, maxima are taken in every fourth row only. In the three rows that follow, a
lane's scores can rise by no more than its best gain for each of their letters, which seldom nears a threshold.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel, routine
from gpubio_kernels.search import scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet, Sequences
from gpubio_kernels.search.cpu.layout import padded, per_profile_set
from gpubio_kernels.vector import host, rows

LANES, _WORDS = v.VECTOR_BYTES, v.VECTOR_BYTES // 4
SHALLOW, MIDDLE, DEEP, DEEPER, DEEPEST = 4, 8, 12, 14, 16
DEPTHS = (SHALLOW, MIDDLE, DEEP, DEEPER, DEEPEST)[: 5 if v.REGISTERS > 16 else 3]
_IS_ROOMY = DEEPEST in DEPTHS
FLOOR = -128
# Two slots at the floor after each profile bring any score back to it.
_GUARD = 2
_NEVER = 9999
_SKIPPED = 3  # rows, after each whose maximum is taken
# From Zen 3 on, AMD's cores do an add and a maximum in the time of a load. They alone have both of these features.
SKIP_MAXIMA = not {"sse4a", "vaes"} <= host.FEATURES
# Each tile runs over this many residues, of however many sequences, before the next one takes over the cache.
_BLOCK_ROWS = 4096


class _Ribbon(NamedTuple):
    # (tile, letter, depth + 1, lane) the gains; and last, the most that a diagonal can gain in a skipped row
    table: NDArray[np.int8]
    owner: NDArray[np.int32]  # the profile in each lane of each tile, or -1


@per_profile_set
def _ribbon(profiles: ProfileSet) -> _Ribbon:
    def lanes_each(depth: int) -> NDArray[np.int64]:
        return -(-(profiles.lengths + _GUARD) // depth)

    def tiles(depth: int) -> int:
        return int(-(-lanes_each(depth).sum() // LANES))

    depth = min(DEPTHS, key=lambda depth: tiles(depth) * (depth + 1))
    counts = lanes_each(depth)
    owner = np.full(tiles(depth) * LANES, -1, np.int32)
    owner[: counts.sum()] = np.repeat(np.arange(len(profiles)), counts)
    first = (
        np.repeat(profiles.starts[:-1] - (np.cumsum(counts) - counts) * depth, counts) + np.arange(counts.sum()) * depth
    )
    table = v.aligned_empty((tiles(depth), len(profiles.msv_costs), depth + 1, LANES), np.int8)
    biases = profiles.parameters["msv_bias"].copy()
    _fill(table, np.ascontiguousarray(profiles.msv_costs), biases, profiles.starts, owner, first)
    return _Ribbon(table, owner.reshape(-1, LANES)[:, ::-1].ravel())


@kernel
def _fill(
    table: NDArray[np.int8],
    costs: NDArray[np.uint8],
    biases: NDArray[np.int32],
    starts: NDArray[np.int64],
    owner: NDArray[np.int32],
    first: NDArray[np.int64],
) -> None:
    """`first` is the first node of each lane that has an owner."""
    tiles, letters, depth = table.shape[0], table.shape[1], table.shape[2] - 1
    floor, zero = v.splat(np.int8(FLOOR), LANES), v.splat(np.int8(0), LANES)
    for letter in range(letters):
        own, following = v.pointer(costs) + letter * costs.shape[1], zero
        for tile in range(tiles - 1, -1, -1):
            gains = v.pointer(table) + (tile * letters + letter) * (depth + 1) * LANES
            for slot in range(depth):
                v.store(gains + slot * LANES, floor)
            for place in range(tile * LANES, min((tile + 1) * LANES, len(first))):
                lane, node, bias = gains + (LANES - 1 - place % LANES), first[place], biases[owner[place]]
                for slot in range(min(depth, starts[owner[place] + 1] - node)):
                    lane[slot * LANES] = min(max(bias - np.int64(own[node + slot]), FLOOR), 127)
            leading = most = zero
            for slot in range(depth):
                most = v.maximum(most, v.load(gains + slot * LANES, LANES))
                leading = most if slot < _SKIPPED else leading
            most = v.maximum(most, v.shift_up(leading, following, 1))
            v.store(gains + depth * LANES, most)
            following = leading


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
    carry = np.empty(lengths.max(initial=_BLOCK_ROWS), np.int32)
    places = np.empty(len(carry), np.uint16)
    spills = np.zeros(len(carry) // 4, np.uint8) if SKIP_MAXIMA else None
    # Only the pages that are written take memory.
    found, latest = np.empty((len(profiles) * len(sequences), 3), np.int32), np.full(len(sequences), -1)
    residues, starts = sequences.residues, sequences.starts
    count = _scan(*ribbon, lane_terms, residues, starts, sequence_terms, places, carry, spills, found, latest)
    return Pairs(found[:count, 0].copy(), found[:count, 1].copy()), found[:count, 2].astype(np.uint8)


@inline
def _next_row(row: v.Vec, gains: v.Pointer, carry: v.Pointer) -> v.Vec:
    entering = v.shift_down(row[-1], v.reinterpret(v.splat(carry[0], _WORDS), np.int8), 1)
    carry[0] = v.lane(v.reinterpret(row[-1], np.int32), 0)
    return rows.add_saturating_from(rows.push(row, entering), gains)


@routine
def _best_by_lane(row: v.Vec, best: v.Vec, table: v.Pointer, places: v.Pointer, length: int, carry: v.Pointer) -> v.Vec:
    """Run one tile, starting from `row`, and raise `best`.

    For each row, `places` has its letter's place in `table`, and `carry` its end in the tile before.
    """
    for position in range(length):
        row = _next_row(row, table + places[position], carry + position)
        best = v.maximum(best, rows.maximum(row))
    return best


@routine
def _best_skipping(
    row: v.Vec,
    best: v.Vec,
    table: v.Pointer,
    places: v.Pointer,
    length: int,
    carry: v.Pointer,
    spills: v.Pointer,
) -> v.Vec:
    """The same with fewer maxima. A profile's best score is in one of its lanes, but the others may fall short.

    `spills` says, for every four rows, whether a diagonal from the tile before may matter in them.
    """
    most, rises = row[0], table + len(row) * LANES
    for block in range(length // 4):
        a, b, c = places[0], places[1], places[2]
        bound = v.add_saturating(most, v.load(rises + a, LANES))
        bound = v.add_saturating(bound, v.load(rises + b, LANES))
        bound = v.add_saturating(bound, v.load(rises + c, LANES))
        if v.any_lane(bound > best) or spills[block] != 0:
            spills[block], best = v.lane(bound, 0) > v.lane(best, 0), v.maximum(best, most)
            for skipped in range(_SKIPPED):
                row = _next_row(row, table + places[skipped], carry + skipped)
                best = v.maximum(best, rows.maximum(row))
        else:
            row = _next_row(_next_row(row, table + a, carry), table + b, carry + 1)
            row = _next_row(row, table + c, carry + 2)
        row = _next_row(row, table + places[_SKIPPED], carry + _SKIPPED)
        most, places, carry = rows.maximum(row), places + 4, carry + 4
    return _best_by_lane(row, v.maximum(best, most), table, places, length % 4, carry)


@inline
def _best(row: v.Vec, best: v.Vec, run: Any, spills: Any, offset: int) -> v.Vec:
    table, places, length, carry = run
    if spills is None:
        return _best_by_lane(row, best, table, places, length, carry)
    return _best_skipping(row, best, table, places, length, carry, v.pointer(spills) + offset // 4)


@kernel
def _scan(
    table: NDArray[np.int8],
    owner: NDArray[np.int32],
    lane_terms: NDArray[np.int16],
    residues: NDArray[np.uint8],
    starts: NDArray[np.int64],
    sequence_terms: NDArray[np.int16],
    places: NDArray[np.uint16],
    carry: NDArray[np.int32],
    spills: NDArray[np.uint8] | None,
    found: NDArray[np.int32],
    latest: NDArray[np.int64],
) -> int:
    """Fill `found` with rows of profile, sequence and gain. `latest` tracks each sequence's last row, from -1."""
    tiles, letters, depth = table.shape[0], table.shape[1], table.shape[2] - 1
    stride = (depth + 1) * LANES
    floor, count, end = v.splat(np.int8(FLOOR), LANES), 0, 0
    while end < len(latest):
        first, end = end, end + 1
        while end < len(latest) and starts[end + 1] - starts[first] <= _BLOCK_ROWS:
            end += 1
        block = v.pointer(residues) + starts[first]
        for row in range(starts[end] - starts[first]):
            places[row], carry[row] = block[row] * stride, FLOOR
        for tile in range(tiles):
            gains, terms = v.pointer(table) + tile * letters * stride, v.pointer(lane_terms) + tile * LANES
            for sequence in range(first, end):
                length, offset = starts[sequence + 1] - starts[sequence], starts[sequence] - starts[first]
                run = gains, v.pointer(places) + offset, length, v.pointer(carry) + offset
                to_pass = v.load(terms, LANES) + sequence_terms[0, sequence]
                needed = v.minimum(to_pass, v.load(terms + len(owner), LANES) + sequence_terms[1, sequence])
                best = v.convert(v.minimum(v.maximum(needed - 1, 0), 255) + FLOOR, np.int8)
                if _IS_ROOMY and depth == DEEPEST:
                    best = _best(rows.repeat(floor, DEEPEST), best, run, spills, offset)
                elif _IS_ROOMY and depth == DEEPER:
                    best = _best(rows.repeat(floor, DEEPER), best, run, spills, offset)
                elif depth == DEEP:
                    best = _best(rows.repeat(floor, DEEP), best, run, spills, offset)
                elif depth == MIDDLE:
                    best = _best(rows.repeat(floor, MIDDLE), best, run, spills, offset)
                else:
                    best = _best(rows.repeat(floor, SHALLOW), best, run, spills, offset)
                gain = v.convert(best, np.int16) - FLOOR
                lanes = v.lane_bits(gain >= needed)
                while lanes and length:
                    lane = v.highest_bit(lanes)
                    lanes ^= np.uint64(1) << np.uint64(lane)
                    profile = owner[tile * LANES + lane]
                    if latest[sequence] < 0 or found[latest[sequence], 0] != profile:
                        found[count, 0], found[count, 1], found[count, 2] = profile, sequence, 0
                        latest[sequence], count = count, count + 1
                    found[latest[sequence], 2] = max(found[latest[sequence], 2], v.lane(gain, lane))
    return count
