"""Gives each gene its group, and says what kind of member it is."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.coabundance.species.centres import LARGE, Prepared
from gpubio.coabundance.species.genes import (
    LEAST_SAMPLES,
    ROOT_ALLOWANCE,
    Floats,
    GeneRows,
    Integers,
    Setting,
    pairs_with,
)
from gpubio_kernels.coabundance.arrays import MAX_ROWS
from gpubio_kernels.coabundance.cpu.pairs import Block
from gpubio_kernels.coabundance.species import likelihood, sparse
from gpubio_kernels.coabundance.species.sparse import Sparse

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

CLASSES = ("core", "accessory", "shared")
CORE, ACCESSORY, SHARED = range(3)
_LACKED = 3.0  # the evidence at which a gene is accessory
_MOST_OUTLYING = 0.25  # the share of a gene's samples that may lie far from the profile
_SHARED_FROM = 0.1  # and the share far above it, from which other species must have the gene too
_MOSTLY = 0.5  # the share of a gene's reads that must be its species'
_MUCH_LARGER = 4


class Members(NamedTuple):
    """The genes that have a group."""

    genes: Integers
    groups: Integers
    r: NDArray[np.float32]
    classes: NDArray[np.uint8]
    by_r: NDArray[np.bool_]  # whether that reaches the threshold
    left_out: int  # how many of the other genes are constant, or are in too few samples


class _Offers(NamedTuple):
    """Pairs of a gene and a group."""

    a: Integers
    b: Integers
    r: Floats
    sure: NDArray[np.bool_]  # r is enough to join
    score: Floats  # by which a gene chooses

    def take(self, chosen: NDArray[Any]) -> "_Offers":
        return _Offers(*(part[chosen] for part in self))

    def best(self) -> Integers:
        """Where each gene's best is."""
        order = np.lexsort((self.b, -self.score, self.a))
        return order[np.diff(self.a[order], prepend=-1) > 0]


def assign(
    device: "Device | None", genes: GeneRows, prepared: Prepared, setting: Setting, last: bool, key: object
) -> Members:
    """At `last`, genes are reported in their groups' hosts."""
    rows = np.flatnonzero(setting.eligible(values := setting.transformed(genes.values)))
    narrow = setting.is_narrow(values)
    offers = _Offers(rows[:0], rows[:0], np.zeros(0), np.zeros(0, bool), np.zeros(0))
    classes = np.zeros(0, np.uint8)
    if len(rows) < len(genes.numbers):
        values = setting.transformed((genes := genes.take(rows)).values)
    if len(rows) and prepared.blocks:
        block = setting.block(values, np.arange(len(rows)), setting.options.least_r, key)
        offers, classes = _choose(_offers_by_r(device, block, values, prepared, setting), genes, prepared)
        if last:
            offers, classes = _with_hosts(offers, classes, genes, prepared)
        offers = offers._replace(r=_filled_r(offers, block, prepared))
        if setting.options.recruit is not None:
            kept = offers.r >= setting.options.recruit - 1e-7
            offers, classes = offers.take(kept), classes[kept]
    left_out = len(narrow) - len(rows) + int(narrow[np.delete(rows, offers.a)].sum())
    return Members(genes.numbers[offers.a], offers.b, offers.r.astype(np.float32), classes, offers.sure, left_out)


def _offers_by_r(
    device: "Device | None", block: Block, values: Sparse, prepared: Prepared, setting: Setting
) -> _Offers:
    a, b, r = pairs_with(device, block, prepared.blocks)
    # A pair can owe its r to a large value or two. Their square roots are then much less correlated.
    root_r = sparse.listed_r(sparse.root_rows(values), prepared.roots, a, b) if setting.checks_roots else r
    threshold = np.float32(setting.options.threshold)
    offers = _Offers(a, b, r, (r >= threshold) & (root_r >= threshold - ROOT_ALLOWANCE), r + root_r)
    # Noise lowers r on both scales, and a large group recruits a gene that is only noisy.
    noisy = (root_r >= np.minimum(r, threshold) - ROOT_ALLOWANCE) & (prepared.candidates.centres.sizes[b] >= LARGE)
    return offers.take((offers.sure | noisy) & (np.diff(values.starts)[a] >= prepared.least_samples[b]))


def _choose(offers: _Offers, genes: GeneRows, prepared: Prepared) -> tuple[_Offers, NDArray[np.uint8]]:
    """Each gene's choice: the best large group, unless it is sure of a small one that is not much smaller."""
    sizes = prepared.candidates.centres.sizes
    small, large = offers.take(sizes[offers.b] < LARGE), offers.take(sizes[offers.b] >= LARGE)
    small = small.take(small.best())
    if prepared.model_roots.size:
        large, classes = _by_likelihood(large, genes, prepared)
    else:
        large = large.take(large._replace(score=large.score + 4 * large.sure).best())
        classes = np.full(len(large.a), CORE, np.uint8)
    own = np.zeros(len(genes.numbers))
    own[small.a] = sizes[small.b]
    leaves = large.sure | (sizes[large.b] > _MUCH_LARGER * own[large.a])
    large, classes = large.take(leaves), classes[leaves]
    small = small.take(~np.isin(small.a, large.a))
    chosen = _Offers(*map(np.concatenate, zip(large, small, strict=True)))  # type: ignore[arg-type]
    order = np.argsort(chosen.a)
    return chosen.take(order), np.concatenate([classes, np.full(len(small.a), CORE, np.uint8)])[order]


def _by_likelihood(offers: _Offers, genes: GeneRows, prepared: Prepared) -> tuple[_Offers, NDArray[np.uint8]]:
    """Adds the species that a gene is proportional to, though zeros or noise lower its r, and takes the likeliest."""
    centres, noise = prepared.candidates.centres, prepared.candidates.noise
    reads, modelled = noise.in_reads(genes.values), np.flatnonzero(centres.model_of >= 0)
    offers = offers.take(centres.model_of[offers.b] >= 0)
    doubtful = np.diff(reads.starts) >= LEAST_SAMPLES
    doubtful[offers.a[offers.sure]] = False
    rows = np.flatnonzero(doubtful)
    a, b = likelihood.shortlist(reads, rows, prepared.model_roots, np.full(len(rows), len(modelled)))
    new = ~np.isin(a * len(centres.sizes) + modelled[b], offers.a * len(centres.sizes) + offers.b)
    unknown = np.full(new.sum(), np.nan)
    more = _Offers(a[new], modelled[b[new]], unknown, np.zeros(len(unknown), bool), unknown)
    offers = _Offers(*map(np.concatenate, zip(offers, more, strict=True)))  # type: ignore[arg-type]

    by_r = ~np.isnan(offers.r)
    has_rivals = np.bincount(offers.a)[offers.a] > 1  # or else an offer by r needs no evidence
    tolerance = np.select([~by_r, has_rivals], [_MOST_OUTLYING, 1], -1)
    fits = likelihood.fit(reads, centres.models, offers.a, centres.model_of[offers.b], tolerance)
    fitting = fits.evidence >= likelihood.least_evidence(len(modelled))
    level, spread = centres.levels[offers.b].T
    away = (np.log(np.maximum(fits.depth, 1e-9) * noise.unit) - level) / (spread := np.maximum(spread, 0.2))
    score = fits.evidence + np.log(centres.sizes[offers.b] / spread) - 2.5 * np.log1p(away**2 / 4)
    kept = (by_r | fitting) & (fits.explained >= _MOSTLY)
    offers, classes = offers._replace(score=score).take(kept), _classes(fits, CORE)[kept]
    best = offers.best()
    return offers.take(best), classes[best]


def _classes(fits: likelihood.Fits, otherwise: int) -> NDArray[np.uint8]:
    chosen = np.select([fits.absence >= _LACKED, fits.above >= _SHARED_FROM], [ACCESSORY, SHARED], otherwise)
    return chosen.astype(np.uint8)


def _with_hosts(
    offers: _Offers, classes: NDArray[np.uint8], genes: GeneRows, prepared: Prepared
) -> tuple[_Offers, NDArray[np.uint8]]:
    centres, _, hosts, noise = prepared.candidates
    moved = np.flatnonzero(hosts[offers.b] != offers.b)
    if not len(moved):
        return offers, classes
    reads, theirs = noise.in_reads(sparse.take(genes.values, offers.a[moved])), hosts[offers.b[moved]]
    fits = likelihood.fit(reads, centres.models, np.arange(len(moved)), centres.model_of[theirs], -1)
    mostly = fits.explained >= _MOSTLY
    moved, b, r, classes = moved[mostly], offers.b.copy(), offers.r.copy(), classes.copy()
    b[moved], r[moved], classes[moved] = theirs[mostly], np.nan, _classes(fits, SHARED)[mostly]
    return offers._replace(b=b, r=r), classes


def _filled_r(offers: _Offers, block: Block, prepared: Prepared) -> Floats:
    r = offers.r.copy()
    for index, columns in enumerate(prepared.blocks):
        wanted = np.isnan(r) & (offers.b // MAX_ROWS == index)
        r[wanted] = sparse.listed_r(block.rows, columns.rows, offers.a[wanted], offers.b[wanted] % MAX_ROWS)
    return r
