"""Finds groups' profiles from samples of their genes, and decides which of the groups go on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.species.genes import (
    LEAST_SAMPLES,
    ROOT_ALLOWANCE,
    Floats,
    Integers,
    Noise,
    Sample,
    Setting,
    joined_samples,
    lottery,
    pairs_with,
)
from gpubio.coabundance.species.splitting import SMALLEST_PART, split
from gpubio_kernels.coabundance.arrays import MAX_ROWS, Rows
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.species import likelihood, sparse
from gpubio_kernels.coabundance.species.estimation import estimate
from gpubio_kernels.coabundance.species.likelihood import Models
from gpubio_kernels.coabundance.species.partners import leaders_of
from gpubio_kernels.coabundance.species.sparse import Sparse

LARGE = 10  # genes, from which a group has a model and recruits
_QUANTILE = 0.75
_MOST_CONSULTED = 200  # of a group's genes, for its profile
_BATCH_CELLS = 1 << 18
_HOSTED = 0.6  # the share of such a group's reads that must be the larger one's
_NEARLY_ALL = 0.9  # of a profile's signal
_HOST_SIZE = 3  # times that of a group whose genes it takes as accessory or shared
_ONE_LEVEL = 0.35  # the spread of the logarithms of genes' totals, within which they are coverages of one genome


class Centres(NamedTuple):
    profiles: Sparse  # each group's upper quartile in each sample, of transformed values
    sizes: Floats
    first: Integers  # one of each group's genes, by which equals are ordered
    levels: Floats  # (groups, 2): the median and spread of the logarithms of its genes' totals
    model_of: Integers  # each group's row in `models`, or -1
    models: Models

    def take(self, chosen: Integers) -> "Centres":
        rows = self.model_of[chosen]
        models = Models(*(part[rows[rows >= 0]] for part in self.models))
        own = self.sizes[chosen], self.first[chosen], self.levels[chosen]
        return Centres(sparse.take(self.profiles, chosen), *own, _numbered(rows >= 0), models)


class Candidates(NamedTuple):
    """The groups that genes can join, largest first."""

    centres: Centres
    families: Integers  # groups that are alike have their genes pooled, and are told apart anew
    hosts: Integers  # the group that each one's genes are reported in: itself, or a species that they are part of
    noise: Noise


class Prepared(NamedTuple):
    """Candidates, ready to be compared with genes."""

    candidates: Candidates
    blocks: list[Block]
    roots: Rows
    model_roots: NDArray[np.float32]
    least_samples: Integers  # that a gene must be in to join each


def _numbered(chosen: NDArray[np.bool_]) -> Integers:
    return np.where(chosen, np.cumsum(chosen) - 1, -1)


def runs(labels: Integers) -> Integers:
    """The bounds of each run of equal labels."""
    return np.flatnonzero(np.diff(labels, prepend=-1, append=-1)) if len(labels) else np.zeros(1, np.int64)


def find_centres(parts: Sequence[Sample], setting: Setting, noise: Noise) -> Centres:
    genes, groups, counts = joined_samples(parts)
    if noise.dispersion and setting.options.merge is None:
        groups = _split_groups(noise.in_reads(genes.values), groups, noise.dispersion)
    order = np.lexsort((lottery(genes.numbers), groups))
    bounds = runs(groups[order])
    labels, sampled = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), np.diff(bounds)
    sizes, first = np.bincount(labels, counts[order]).astype(np.float64), genes.numbers[order[bounds[:-1]]]
    consulted = np.arange(len(order)) - bounds[labels] < _MOST_CONSULTED
    rows, labels, sampled = order[consulted], labels[consulted], np.minimum(sampled, _MOST_CONSULTED)
    profiles = _upper_quartiles(setting.transformed(genes.values), rows, sampled)
    levels = _levels(np.log(sparse.signal_of(genes.values).total[rows]), labels, sampled)
    large = (sampled >= LARGE) & (noise.unit > 0)
    models = Models(np.zeros((0, setting.samples)), np.zeros(0))
    if large.any():
        guesses = sparse.to_dense(noise.in_reads(_untransformed(profiles, setting)), np.flatnonzero(large))
        models = estimate(noise.in_reads(genes.values), rows[large[labels]], runs(labels[large[labels]]), guesses)
    centres = Centres(profiles, sizes, first, levels, _numbered(large), models)
    return centres.take(np.flatnonzero((sampled > 1) & _are_credible(centres, setting, noise)))


def _split_groups(counts: Sparse, groups: Integers, dispersion: float) -> Integers:
    order, parted = np.argsort(groups, kind="stable"), groups.copy()
    bounds, unused = runs(groups[order]), groups.max(initial=0) + 1
    for run in np.flatnonzero(np.diff(bounds) >= 2 * SMALLEST_PART):
        rows = order[bounds[run] : bounds[run + 1]]
        for part in split(sparse.to_dense(counts, rows), dispersion)[1:]:
            parted[rows[part]], unused = unused, unused + 1
    return parted


def _untransformed(profiles: Sparse, setting: Setting) -> Sparse:
    scale = setting.pseudocount
    return profiles._replace(values=np.expm1(profiles.values) * scale) if scale else profiles


def _upper_quartiles(values: Sparse, rows: Integers, sizes: Integers) -> Sparse:
    """`rows` lists the genes of one group after another. Groups of one size are sorted together."""
    starts, order, parts = np.cumsum(sizes) - sizes, np.argsort(sizes, kind="stable"), []
    bounds = runs(sizes[order] << 32 | np.cumsum(sizes[order]) * values.width // _BATCH_CELLS)
    for alike in np.split(order, bounds[1:-1]) if len(order) else ():
        size = int(sizes[alike[0]])
        dense = sparse.to_dense(values, rows[starts[alike, None] + np.arange(size)].reshape(-1))
        ordered = np.ascontiguousarray(dense.reshape(len(alike), size, -1).transpose(0, 2, 1))
        ordered.sort(axis=2)
        place = _QUANTILE * (size - 1)
        low, high = (ordered[:, :, int(at)] for at in (np.floor(place), np.ceil(place)))
        parts.append(sparse.from_dense(low + (high - low) * (place % 1)))
    return sparse.take(sparse.stacked(parts, values.width), np.argsort(order))


def _levels(logarithms: Floats, labels: Integers, sizes: Integers) -> Floats:
    ordered, starts = logarithms[np.lexsort((logarithms, labels))], np.cumsum(sizes) - sizes
    low, middle, high = (ordered[starts + (share * sizes).astype(int)] for share in (0.25, 0.5, 0.75))
    return np.column_stack([middle, (high - low) / 1.35])


def _are_credible(centres: Centres, setting: Setting, noise: Noise) -> NDArray[np.bool_]:
    """A profile that lies in very few samples gathers unrelated genes, unless something else ties them together."""
    profiles = centres.profiles
    if not setting.options.narrow_groups:
        return setting.eligible(profiles)
    broad = ~setting.is_narrow(profiles)
    if not noise.unit:
        return broad
    deep = np.exp(centres.levels[:, 0]) >= 20 * noise.unit
    level = (centres.levels[:, 1] <= _ONE_LEVEL) | (not noise.dispersion)  # until that is known, no group is split
    tied = (_solid_samples(profiles, setting, noise)[0] >= LEAST_SAMPLES) | (deep & level)
    return np.asarray(broad | (tied & (centres.sizes >= SMALLEST_PART)))


def _solid_samples(profiles: Sparse, setting: Setting, noise: Noise) -> tuple[Integers, Floats]:
    """In how many samples each profile has more than stray reads, and what share of its signal is there."""
    sizes = np.abs(_untransformed(profiles, setting).values)
    rows, solid = np.repeat(np.arange(profiles.height), np.diff(profiles.starts)), sizes >= 3 * noise.unit
    inside, total = (np.bincount(rows, weights, profiles.height) for weights in (sizes * solid, sizes))
    return np.bincount(rows[solid], minlength=profiles.height), inside / np.maximum(total, 1e-300)


def choose_candidates(parts: Sequence[Centres], setting: Setting, noise: Noise) -> Candidates:
    """Drop the groups that a larger one stands for."""
    profiles = sparse.stacked([part.profiles for part in parts], setting.samples)
    sizes, first, levels, model_of = (np.concatenate([part[field] for part in parts]) for field in range(1, 5))
    models = Models(*(np.concatenate([part.models[field] for part in parts]) for field in range(2)))
    centres = Centres(profiles, sizes, first, levels, _numbered(model_of >= 0), models)
    centres = centres.take(np.lexsort((first, -np.rint(sizes))))
    if len(dispersions := centres.models.dispersions):
        weights = np.cumsum(centres.sizes[centres.model_of >= 0][order := np.argsort(dispersions, kind="stable")])
        noise = noise._replace(dispersion=float(dispersions[order[np.searchsorted(weights, weights[-1] / 2)]]))
    leaders = _leaders(centres.profiles, setting)
    follows = leaders != np.arange(len(leaders))
    dropped = follows & ((centres.model_of < 0) | (setting.options.merge is not None))
    if len(dispersions):
        dropped |= _are_parts(centres, setting, noise) & (follows | (setting.options.recruit is None))
    np.add.at(centres.sizes, leaders[dropped & follows], centres.sizes[dropped & follows])
    centres, leaders = centres.take(np.flatnonzero(~dropped)), leaders[~dropped]
    hosts = np.arange(len(leaders))
    if len(dispersions):
        guests, theirs = _guests(centres, setting, noise)
        hosts[guests] = theirs
    return Candidates(centres, leaders, np.where(hosts[hosts] == hosts, hosts, np.arange(len(hosts))), noise)


def _leaders(profiles: Sparse, setting: Setting) -> Integers:
    least = setting.options.merge or setting.options.threshold
    blocks, roots, found = setting.blocks(profiles, least, None), sparse.root_rows(profiles), [np.zeros((2, 0), int)]
    for index, block in enumerate(blocks):
        a, b = (side + index * MAX_ROWS for side in pairs_with(None, block, blocks[index:])[:2])
        a, b = a[a < b], b[a < b]
        near = sparse.listed_r(roots, roots, a, b) >= least - ROOT_ALLOWANCE if setting.checks_roots else a < b
        found.append(np.stack([a[near], b[near]]))
    return leaders_of(profiles.height, *np.concatenate(found, axis=1))


def model_roots(models: Models) -> NDArray[np.float32]:
    return np.ascontiguousarray(np.sqrt(models.shares.T), np.float32)


def _are_parts(centres: Centres, setting: Setting, noise: Noise) -> NDArray[np.bool_]:
    """Which groups, wherever they are seen, are proportional to a larger one: its fragments, or its accessory genes."""
    reads, modelled = noise.in_reads(_untransformed(centres.profiles, setting)), np.flatnonzero(centres.model_of >= 0)
    # A group would be its own best match, and so would others like it. So each meets only those before it.
    a, b = likelihood.shortlist(reads, modelled, model_roots(centres.models), np.arange(len(modelled)))
    fits = likelihood.fit(reads, centres.models, a, b, 0.25)
    least = likelihood.least_evidence(len(modelled)) + np.log(centres.sizes[a])
    parts = np.zeros(len(centres.sizes), bool)
    parts[a[(fits.evidence >= least) & (fits.misfit <= 0.6 + 4 / centres.sizes[a])]] = True
    return parts


def _guests(centres: Centres, setting: Setting, noise: Noise) -> tuple[Integers, Integers]:
    """Groups that have the very abundance of a much larger one, save where they are absent or have more, and that one.

    They are its genes that some strains lack, or that other species have too.
    """
    reads, modelled = noise.in_reads(_untransformed(centres.profiles, setting)), np.flatnonzero(centres.model_of >= 0)
    groups = np.flatnonzero(np.diff(reads.starts) >= LEAST_SAMPLES)
    reach = np.searchsorted(
        -np.minimum.accumulate(centres.sizes[modelled]), -_HOST_SIZE * centres.sizes[groups], "right"
    )
    a, b = likelihood.shortlist(reads, groups, model_roots(centres.models), reach)
    b, explained, step = modelled[b], np.zeros(len(a)), max(1, _BATCH_CELLS // reads.width)
    for at in range(0, len(a), step):
        part = slice(at, at + step)
        guests, hosts = sparse.to_dense(reads, a[part]), sparse.to_dense(reads, b[part])
        explained[part] = _explained(guests, hosts, centres.levels[b[part], 1])
    order = np.lexsort((-explained, a))
    best = order[(np.diff(a[order], prepend=-1) > 0) & (explained[order] >= _HOSTED)]
    return a[best], b[best]


def _explained(guests: Floats, hosts: Floats, spreads: Floats) -> Floats:
    """The share of each guest's signal that its host accounts for, or 0 if it does not have the host's abundance."""
    solid = (hosts >= 5) & (guests > likelihood.TRACE * hosts)
    weights = np.sqrt(hosts) * solid
    ratios = np.where(solid, guests / np.maximum(hosts, 1), np.inf)
    # Other species only add, so the host's own part shows in the lower ratios.
    order = np.argsort(ratios, axis=1, kind="stable")
    passed = np.cumsum(np.take_along_axis(weights, order, 1), axis=1) < 0.3 * weights.sum(axis=1, keepdims=True)
    level = np.take_along_axis(ratios, np.take_along_axis(order, passed.sum(axis=1, keepdims=True), 1), 1)
    own = np.where(solid.any(axis=1, keepdims=True), level, 1) * hosts
    near = solid & (np.abs(guests - own) <= 0.25 * own + np.sqrt(own))
    short = solid & (guests < 0.55 * own - np.sqrt(own))
    fits = (np.abs(np.log(level[:, 0])) <= 0.2 + spreads / 2) & (near.sum(axis=1) >= 2)
    fits &= (weights * near).sum(axis=1) >= 0.4 * (np.sqrt(hosts) * (hosts >= 5)).sum(axis=1)
    fits &= (weights * short).sum(axis=1) <= 0.05 * weights.sum(axis=1)
    return np.asarray(fits * np.minimum(guests, own).sum(axis=1) / guests.sum(axis=1))


def prepare(candidates: Candidates, setting: Setting, key: object) -> Prepared:
    profiles, models = candidates.centres.profiles, candidates.centres.models
    blocks = setting.blocks(profiles, setting.options.least_r, key)
    solid, share = _solid_samples(profiles, setting, candidates.noise)
    least = np.where(share >= _NEARLY_ALL, np.minimum(solid, LEAST_SAMPLES), LEAST_SAMPLES)
    return Prepared(candidates, blocks, sparse.root_rows(profiles), model_roots(models), least)
