"""Maximum-likelihood distances, a vector of pairs at a time.

No lane's result depends on its neighbours: each stops on its own, and a class of sites that it lacks adds an exact
zero. The CUDA kernel does the same operations in the same order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio_kernels import vector as v
from gpubio_kernels.jit import inline, kernel
from gpubio_kernels.phylo.cpu.closed_forms import LANES, load_tallies, logarithms
from gpubio_kernels.phylo.cpu.differences import letters_at
from gpubio_kernels.phylo.cpu.elementary import exp, log, magnitude
from gpubio_kernels.phylo.cpu.layout import STATE, UNKNOWN, Differences, Formula, Sites
from gpubio_kernels.phylo.cpu.tallies import STRIP
from gpubio_kernels.vector import Pointer, Vec

_SHORTEST = 1e-9  # a time that stands for zero
_LONGEST = 3.0  # for Newton's method. Beyond it the likelihood is flat, and can have a second peak.
_NEWTON_STEPS = 8
_TOLERANCE = 1e-3  # of a Newton step, as a share of a short time. The error that remains is about its square.
_STRIDE, _FINEST_STRIDE = 0.1, 2e-7  # of the slow search


class Partials(NamedTuple):
    """The partial codes (R, Y, ...) in a block, and the letters that the other block has at their sites."""

    starts: NDArray[np.int64]  # of each sequence's codes
    codes: NDArray[np.int64]  # (code, 4): letter, weight, category, and column of `facing`
    facing: NDArray[np.uint8]  # (sequence of the other block, column)


class PartialSites(NamedTuple):
    """What a block's `Partials` are in every tile, and under any weights."""

    starts: NDArray[np.int64]
    letters: NDArray[np.int64]
    columns: NDArray[np.int64]
    sites: NDArray[np.int64]  # of each column

    @classmethod
    def of(cls, block: Differences) -> "PartialSites":
        found = np.empty(len(block.entries) + 1, np.int64)
        found = found[: _find_partial_codes(block.entries, found)]
        site, letter = np.divmod(block.entries[found].astype(np.int64), 16)
        distinct, column = np.unique(site, return_inverse=True)
        return cls(np.searchsorted(found, block.starts), letter, column, distinct)

    def codes(self, sites: Sites) -> NDArray[np.int64]:
        site = self.sites[self.columns]
        return np.stack([self.letters, sites.weights[site], sites.categories[site], self.columns], axis=1)


def find_partials(block: Differences, other: Differences, sites: Sites) -> Partials:
    found = PartialSites.of(block)
    return Partials(found.starts, found.codes(sites), letters_at(other, sites.reference, found.sites))


@kernel
def _find_partial_codes(entries: NDArray[np.uint32], found: NDArray[np.int64]) -> int:
    count = 0
    for start in range(0, len(entries) - 31, 32):
        letters = v.load(v.pointer(entries) + start, 32) & 15
        bits = v.lane_bits((letters & (letters - 1)) != 0)
        while bits:
            v.pointer(found)[count] = start + v.lowest_bit(bits)
            count += 1
            bits &= bits - np.uint64(1)
    for index in range(len(entries) & -32, len(entries)):
        letter = entries[index] & 15
        v.pointer(found)[count] = index
        count += letter & (letter - 1) != 0
    return count


class Workspace(NamedTuple):
    weights: NDArray[np.float64]  # (category, class, lane); beyond the tallies, zero between uses
    present: NDArray[np.uint8]  # (category, class): whether a partial code has added to it
    active: NDArray[np.int64]  # (category, 1 + class): how many classes to evaluate, then which
    plain: NDArray[np.float64]  # 1 in the lanes whose pair has no partial code
    results: NDArray[np.float32]

    @classmethod
    def of(cls, formula: Formula) -> "Workspace":
        shape = (len(formula.rates), len(formula.terms) + 1)
        weights, active = v.aligned(np.zeros((*shape, LANES))), np.zeros(shape, np.int64)
        active[:, 0], active[:, 1:] = formula.tallies, np.arange(len(formula.terms))
        return cls(weights, np.zeros(shape, np.uint8), active, np.ones(LANES), np.zeros(LANES, np.float32))


@inline
def _decay(time: Vec, rate: float, shape: float) -> tuple[Vec, Vec, Vec]:
    """The chance of no event in `time`, and its first two derivatives."""
    if not shape:
        chance = exp(time * -rate)
        return chance, chance * -rate, chance * (rate * rate)
    base = v.multiply_add(time, rate / shape, 1.0)
    chance, hazard = exp(log(base) * -shape), -rate / base
    return chance, chance * hazard, chance * hazard * hazard * (1.0 + 1.0 / shape)


@inline
def _derivatives(time: Vec, formula: Formula, space: Workspace) -> tuple[Vec, Vec]:
    """The slope and the curvature of the log likelihood."""
    slope = curvature = v.splat(0.0, LANES)
    classes = space.active.shape[1]
    for category in range(len(formula.rates)):
        rate, active = v.pointer(formula.rates)[category], v.pointer(space.active) + category * classes
        slow, slow1, slow2 = _decay(time, rate * formula.slow_rate, formula.shape)
        fast, fast1, fast2 = _decay(time, rate, formula.shape)
        for index in range(active[0]):
            kind = active[1 + index]
            term = v.pointer(formula.terms) + 4 * kind
            weight = v.load(v.pointer(space.weights) + (category * classes + kind) * LANES, LANES)
            inverse = 1.0 / v.maximum(v.multiply_add(fast, term[2], v.multiply_add(slow, term[1], term[0])), 1e-100)
            first = v.multiply_add(fast1, term[2], slow1 * term[1]) * inverse
            second = v.multiply_add(v.multiply_add(fast2, term[2], slow2 * term[1]), inverse, 0.0 - first * first)
            slope, curvature = v.multiply_add(weight, first, slope), v.multiply_add(weight, second, curvature)
    return slope, curvature


@inline
def _first_guess(formula: Formula, space: Workspace) -> tuple[Vec, Vec]:
    """A time to start from, and the weight of the sites that say anything."""
    total = unequal = v.splat(0.0, LANES)
    classes = space.active.shape[1]
    for category in range(len(formula.rates)):
        active = v.pointer(space.active) + category * classes
        for index in range(active[0]):
            kind = active[1 + index]
            weight = v.load(v.pointer(space.weights) + (category * classes + kind) * LANES, LANES)
            total, unequal = total + weight, v.multiply_add(weight, v.pointer(formula.terms)[4 * kind + 3], unequal)
    time = unequal * formula.guess[0] / v.maximum(v.multiply_add(unequal, -formula.guess[1], total), total * 0.25)
    return v.minimum(v.maximum(time, _SHORTEST), _LONGEST), total


@inline
def _newton(time: Vec, open_: Vec, formula: Formula, space: Workspace) -> Vec:
    """Find the root of ``time * stretch * slope``, which is nearly a straight line. Lanes that do not settle get -1."""
    found, stretching = v.splat(-1.0, LANES), 1.5 * formula.guess[1] / formula.guess[0]
    for _ in range(_NEWTON_STEPS):
        if not v.any_lane(open_):
            break
        slope, curvature = _derivatives(time, formula, space)
        stretch = v.multiply_add(time, stretching, 1.0)
        bend = v.multiply_add(time * stretch, curvature, slope * v.multiply_add(stretch, 2.0, -1.0))
        share = slope * stretch / bend
        settled = (bend < 0.0) & (magnitude(share) * v.multiply_add(time, time, 1.0) <= _TOLERANCE)
        at_zero = (time <= _SHORTEST) & (slope < 0.0)
        time = time * v.minimum(v.maximum(1.0 - share, 0.25), 2.0)
        found = v.where(open_ & at_zero, 0.0, v.where(open_ & settled, time, found))
        open_ = open_ & (found < 0.0) & (bend < 0.0) & (time <= _LONGEST)
    return found


@inline
def _search(open_: Vec, steps: Vec, formula: Formula, space: Workspace) -> Vec:
    """dnadist's search: stride uphill, and halve the stride on each step back. No step back means saturation."""
    time = stride = v.splat(_STRIDE, LANES)
    step = 0.0
    while v.any_lane(open_):
        slope, _ = _derivatives(v.maximum(time, _SHORTEST), formula, space)
        turned = v.where((slope < 0.0) & (time > 0.0), magnitude(stride) * -0.5, magnitude(stride))
        stride, time, step = v.where(open_, turned, stride), v.where(open_, time + turned, time), step + 1.0
        open_ = open_ & (magnitude(stride) > _FINEST_STRIDE) & (steps > step)
    return v.where(stride >= _STRIDE, np.inf, magnitude(time))


@inline
def _solve(formula: Formula, space: Workspace) -> Vec:
    time, total = _first_guess(formula, space)
    plain, open_ = v.load(v.pointer(space.plain), LANES) > 0.0, total > 0.0
    if len(formula.factors):
        open_ = open_ & (v.load(v.pointer(space.plain), LANES) == 0.0)
    time = _newton(time, open_, formula, space)
    hard = open_ & (time < 0.0)
    if v.any_lane(hard):
        steps = v.where(plain, v.splat(float(formula.plain_steps), LANES), float(formula.steps))
        time = v.where(hard, _search(hard, steps, formula, space), time)
    distance = time * formula.scale
    if len(formula.factors):
        distance = v.where(plain, logarithms(v.pointer(space.weights), total, formula), distance)
    return v.where(total > 0.0, distance, np.nan)


@inline
def _add_site(code: Pointer, other: int, lane: int, formula: Formula, space: Workspace) -> None:
    place = code[2] * space.active.shape[1] + v.pointer(formula.classes)[16 * code[0] + other]
    v.pointer(space.weights)[place * LANES + lane] += code[1]
    v.pointer(space.present)[place] = 1


@inline
def _add_partials(
    row: int, group: Pointer, lanes: int, own: Partials, theirs: Partials, formula: Formula, space: Workspace
) -> None:
    """Add the sites where either sequence has a partial code, and list the classes that are then in use."""
    for lane in range(lanes):
        column = group[lane]
        for index in range(own.starts[row], own.starts[row + 1]):
            code = v.pointer(own.codes) + 4 * index
            _add_site(code, own.facing[column, code[3]], lane, formula, space)
        for index in range(theirs.starts[column], theirs.starts[column + 1]):
            code = v.pointer(theirs.codes) + 4 * index
            letter = theirs.facing[row, code[3]]
            if STATE[letter] != UNKNOWN:  # two partial codes were added above
                _add_site(code, letter, lane, formula, space)
        space.plain[lane] = (
            own.starts[row] == own.starts[row + 1] and theirs.starts[column] == theirs.starts[column + 1]
        )
    for category in range(len(formula.rates)):
        active, present = v.pointer(space.active) + category * space.active.shape[1], space.present[category]
        for kind in range(active[0], len(formula.terms)):
            active[1 + active[0]] = kind
            active[0] += v.pointer(present)[kind]


@inline
def _remove_partials(tallies: int, space: Workspace) -> None:
    classes = space.active.shape[1]
    for category in range(len(space.active)):
        for index in range(tallies, space.active[category, 0]):
            place = category * classes + space.active[category, 1 + index]
            v.store(v.pointer(space.weights) + place * LANES, v.splat(0.0, LANES))
            v.pointer(space.present)[place] = 0
        space.active[category, 0] = tallies
    v.store(v.pointer(space.plain), v.splat(1.0, LANES))


@kernel
def maximise_likelihood(
    tallies: NDArray[np.int32],
    first_row: int,
    strip: NDArray[np.int64],
    own: Partials,
    theirs: Partials,
    formula: Formula,
    space: Workspace,
    out: NDArray[np.float32],
) -> None:
    """Write ``out[row, strip]`` for rows from `first_row` on. The strip's columns ascend in their partial codes."""
    rows, categories, kinds, _ = tallies.shape
    for offset in range(rows):
        row = first_row + offset
        for lane in range(0, len(strip), LANES):
            group, lanes = v.pointer(strip) + lane, min(LANES, len(strip) - lane)
            for category in range(categories):
                counted = v.pointer(tallies) + (offset * categories + category) * kinds * STRIP + lane
                load_tallies(counted, kinds, v.pointer(space.weights) + category * space.active.shape[1] * LANES)
            last = group[lanes - 1]
            partial = own.starts[row] < own.starts[row + 1] or theirs.starts[last] < theirs.starts[last + 1]
            if partial:
                _add_partials(row, group, lanes, own, theirs, formula, space)
            v.store(v.pointer(space.results), v.convert(_solve(formula, space), np.float32))
            if partial:
                _remove_partials(kinds, space)
            for index in range(lanes):
                (v.pointer(out) + row * out.shape[1])[group[index]] = v.pointer(space.results)[index]
