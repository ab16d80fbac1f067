"""Canopy clustering without random seeds, and without holding the pairs of genes.

A gene is a seed if it is the most abundant among its partners. All seeds gather their genes at once, and recentre on
them. Genes that no canopy took then get their turn. Close centres are merged, and each gene joins its nearest.
Large groups then recruit the genes that are too noisy to reach the threshold, and are recentred and filled once more.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import DataNode, List, Task
from dask.typing import Key
from numpy.typing import NDArray

from gpubio.coabundance.cells import Slab
from gpubio.coabundance.correlation import found_pairs
from gpubio.coabundance.tables import Table, in_memory
from gpubio.coabundance.tiles import Method, Question, Tiling, search_tile, warn_of_chance
from gpubio.errors import UsageError
from gpubio.graph.checkpoint import Steps
from gpubio.graph.lazy import Lazy
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement
from gpubio.io.tables.pair_files import NO_PAIRS, Batch
from gpubio.io.tables.store import narrowed
from gpubio_kernels.coabundance.cpu.pairs import Block

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

Genes = NDArray[np.int64]
Profiles = NDArray[Any]  # of floats
_LEAST_SAMPLES = 3
_ROOT_ALLOWANCE = 0.05  # by which the r of square roots may fall short of a threshold
_RECRUIT_ALLOWANCE = 0.1
_SMALL_GROUP = 10  # genes
_MOST_ROUNDS = 8
_MOST_STEPS = 6
_SETTLED = 0.995  # a centre's r with the one before it
_QUANTILE = 0.75
_MOST_CONSULTED = 200  # of a canopy's genes, for its centre
_TASK_CELLS = 1 << 23
_BATCH_CELLS = 1 << 27


@dataclass(frozen=True)
class Rules:
    method: Method
    threshold: float
    merge: float
    recruit: float
    min_genes: int
    root_check: bool
    max_top_share: float

    @classmethod
    def of(cls, threshold: float, merge: float | None, recruit: float | None, **others: Any) -> "Rules":
        Question.of(others["method"], threshold)
        merge = threshold if merge is None else merge
        recruit = max(threshold - _RECRUIT_ALLOWANCE, threshold / 2) if recruit is None else recruit
        rules = cls(threshold=threshold, merge=merge, recruit=recruit, **others)
        for name in ("threshold", "merge", "recruit", "max_top_share"):
            if not 0 < getattr(rules, name) <= 1:
                raise UsageError(f"{name.replace('_', '-')} must be above 0 and at most 1, not {getattr(rules, name)}.")
        if recruit > threshold:
            raise UsageError(f"recruit can be at most the threshold, {threshold:g}, not {recruit:g}.")
        if rules.min_genes < 2:
            raise UsageError(f"a group has at least 2 genes, not {rules.min_genes}.")
        return rules


class Canopies(NamedTuple):
    centres: Profiles
    members: Batch  # a centre, a gene and their r, for each gene that has a group
    eligible: int  # genes


class Clustering:
    def __init__(self, table: Table, rules: Rules, placement: Placement, steps: Steps) -> None:
        self._table, self._rules, self._placement, self._steps = table, rules, placement, steps
        # Ranks and logarithms have tamed the largest values already.
        self._checks_roots = rules.root_check and rules.method == "pearson" and "transform" not in table._steps

    def run(self) -> Canopies:
        weighing = self._for_weighing(self._table), np.arange(len(self._table)), _weigh, self._rules.max_top_share
        weights = np.concatenate(self._steps.run("weights", partial(self._map, *weighing)))
        eligible = waiting = np.flatnonzero(weights)
        warn_of_chance(Question(threshold=self._rules.threshold), self._table.shape[1], len(eligible) ** 2 // 2, 10)
        centres: list[Profiles] = []
        members: list[Genes] = []
        for _ in range(_MOST_ROUNDS):
            seeds, waiting = self._seeds(waiting, weights)
            if not len(seeds):
                break
            found, genes = self._walk(self._centres(list(seeds[:, None])), waiting)
            centres, members = [*centres, found], members + genes
            waiting = np.setdiff1d(waiting, np.concatenate([seeds, *genes]))
        if not centres:
            return Canopies(np.zeros((0, self._table.shape[1])), NO_PAIRS, len(eligible))
        profiles, groups = self._settle(np.concatenate(centres), members, eligible)
        order = np.argsort(groups.a, kind="stable")
        used, starts, sizes = np.unique(groups.a[order], return_index=True, return_counts=True)
        # With its recruits, a noisy species has a truer centre, at which its fragments meet.
        if len(large := np.flatnonzero(sizes >= _SMALL_GROUP)):
            profiles, members = profiles[used], np.split(groups.b[order].astype(np.int64), starts[1:])
            profiles[large] = self._recentre(profiles[large], [members[at] for at in large])
            profiles, groups = self._settle(profiles, members, eligible)
        return Canopies(profiles, groups, len(eligible))

    def _settle(self, centres: Profiles, members: list[Genes], eligible: Genes) -> tuple[Profiles, Batch]:
        """Merge close centres, and give each gene its group."""
        merged = self._merge(centres, members)
        least_root = min(self._rules.recruit, self._rules.threshold - _ROOT_ALLOWANCE)
        return merged, _assign(*self._gather(merged, eligible, self._rules.recruit, least_root), self._rules)

    def _for_weighing(self, table: Table) -> Table:
        return table._rooted() if self._checks_roots or self._rules.method == "spearman" else table

    def _recentre(self, before: Profiles, members: Sequence[Genes]) -> Profiles:
        """A centre stays where it is rather than move into too few samples, where it would gather unrelated genes."""
        after = self._centres(members)
        slab = self._for_weighing(self._as_table(after))._slab(range(len(after)))
        return np.where(_weigh(None, slab, self._rules.max_top_share)[:, None] > 0, after, before)

    def _map(self, table: Table, rows: Genes, function: Callable[..., Any], *args: Any) -> list[Any]:
        name = f"{function.__name__.strip('_')}-{digest(table._identity, table._path, rows, args)}"
        parts = np.array_split(rows, -(-len(rows) * table.shape[1] // _TASK_CELLS))
        return _compute(name, {}, [table._task((name, i), part, function, *args) for i, part in enumerate(parts)])

    def _tiling(self, rows: Table, columns: Table | None, threshold: float) -> Tiling:
        return Tiling(rows, columns, Question(self._rules.method, threshold), self._placement)

    def _seeds(self, genes: Genes, weights: NDArray[np.float64]) -> tuple[Genes, Genes]:
        """Of these genes, those that outweigh all their partners, and all that have a partner."""
        if len(genes) < 2:
            return genes[:0], genes[:0]
        table, threshold = self._table._subset(genes), self._rules.threshold
        if self._checks_roots:  # or else a gene that only shares a species' peak could keep it from having a seed
            table, threshold = table._rooted(), threshold - _ROOT_ALLOWANCE
        tiling = self._tiling(table, None, threshold)
        grid, name = tiling.grid, f"seeds-{tiling.token}"
        spans = [slice(span.start, span.stop) for span in (grid.span(0, i) for i in range(grid.blocks[0]))]
        nodes = [DataNode((f"weights-{name}", i), weights[genes[span]]) for i, span in enumerate(spans)]
        inputs, outcome = tiling.inputs() | {node.key: node for node in nodes}, np.zeros((2, len(genes)), np.uint8)

        def contest(places: list[tuple[int, int]]) -> list[NDArray[np.uint8]]:
            tasks = [tiling.task(i, j, _contest, nodes[i].ref(), nodes[j].ref()) for i, j in places]
            bits = np.zeros_like(outcome)
            for place, sides in zip(places, _compute(f"{name}-{digest(places)}", inputs, tasks), strict=True):
                for index, packed in zip(place, sides, strict=True):
                    bits[:, spans[index]] |= np.unpackbits(packed, axis=1, count=len(nodes[index].value))
            return [bits]

        for places in tiling.waves():
            step = f"seeds-{digest(tiling.identity, grid.edge, places)}"
            outcome |= self._steps.run(step, partial(contest, places))[0]
        won, lost = outcome.astype(bool)
        return genes[won & ~lost], genes[won | lost]

    def _as_table(self, centres: Profiles) -> Table:
        return in_memory(centres, [""] * len(centres), self._table.samples, {"name": "the groups' profiles"})

    def _gather(self, centres: Profiles, genes: Genes, least: float, least_root: float) -> tuple[Batch, Profiles]:
        tiling = self._tiling(self._as_table(centres), self._table._subset(genes), least)

        def gather() -> list[NDArray[Any]]:
            pairs: Batch = found_pairs(tiling).compute()[0]
            pairs = pairs._replace(b=genes[pairs.b].astype(np.uint32))
            pairs, root_r = self._check_roots(pairs, centres, self._table, least_root)
            return [*pairs, root_r]

        *pairs, root_r = self._steps.run(f"gather-{digest(tiling.identity, least_root)}", gather)
        return Batch(*pairs), root_r

    def _check_roots(self, pairs: Batch, centres: Profiles, table: Table, least: float) -> tuple[Batch, Profiles]:
        """Drop pairs of a centre and a row of `table` that owe their r to a large value or two that they share.

        Their square roots are much less correlated. That r is returned too, for the pairs that are kept.
        """
        if not (self._checks_roots and len(pairs.r)):
            return pairs, pairs.r
        order = np.argsort(pairs.b, kind="stable")
        name = f"roots-{digest(table._identity, table._path, centres, pairs.a, pairs.b)}"
        units, tasks = DataNode(f"centres-{name}", _units(_roots(centres))), []
        for index, part in enumerate(np.array_split(order, -(-len(order) * table.shape[1] // _TASK_CELLS))):
            rows, places = np.unique(pairs.b[part].astype(np.int64), return_inverse=True)
            tasks.append(table._rooted()._task((name, index), rows, _listed_r, units.ref(), pairs.a[part], places))
        root_r = np.empty(len(order))
        root_r[order] = np.concatenate(_compute(name, {units.key: units}, tasks))
        kept = root_r >= least
        return pairs.take(kept), root_r[kept]

    def _walk(self, centres: Profiles, genes: Genes) -> tuple[Profiles, list[Genes]]:
        """Gather and recentre until centres settle. Returns them, and the genes that each last gathered."""
        members, moving = [genes[:0]] * len(centres), np.arange(len(centres))
        threshold = self._rules.threshold
        for _ in range(_MOST_STEPS):
            pairs = self._gather(centres[moving], genes, threshold, threshold - _ROOT_ALLOWANCE)[0]
            gathered = np.split(pairs.b.astype(np.int64), np.searchsorted(pairs.a, np.arange(1, len(moving))))
            changed = {
                at: new
                for at, new in zip(moving.tolist(), gathered, strict=True)
                if len(new) > 1 and not np.array_equal(members[at], new)
            }
            if not changed:
                break
            members, moving = [changed.get(at, old) for at, old in enumerate(members)], np.array(list(changed))
            before = centres[moving]
            centres[moving] = self._recentre(before, list(changed.values()))
            moving = moving[np.einsum("ij,ij->i", _units(before), _units(centres[moving])) < _SETTLED]
            if not len(moving):
                break
        return centres, members

    def _centres(self, members: Sequence[Genes]) -> Profiles:
        """Each canopy's upper quartile in each sample."""
        width = self._table.shape[1]
        consulted = [genes[:: -(-len(genes) // _MOST_CONSULTED)] for genes in members]
        sizes, centres = np.array([len(genes) for genes in consulted]), np.empty((len(members), width))
        for batch in _runs(np.cumsum(sizes) * width // _BATCH_CELLS):
            rows = np.unique(np.concatenate([consulted[at] for at in batch]))
            values = np.concatenate(self._map(self._table, rows, _read))
            order = batch[np.argsort(sizes[batch], kind="stable")]
            for alike in _runs(sizes[order] << 32 | np.cumsum(sizes[order]) * width // _TASK_CELLS):
                places = np.searchsorted(rows, [consulted[at] for at in order[alike]])
                centres[order[alike]] = _upper_quartiles(values[places])
        return centres

    def _merge(self, centres: Profiles, members: list[Genes]) -> Profiles:
        """The largest canopy takes in those near its centre, then the next largest, so that no chains form."""
        while True:
            order = np.argsort([-len(genes) for genes in members], kind="stable")
            centres, members = centres[order], [members[at] for at in order]
            table, merge = self._as_table(centres), self._rules.merge
            pairs = found_pairs(self._tiling(table, None, merge)).compute()[0]
            pairs = self._check_roots(pairs, centres, table, merge - _ROOT_ALLOWANCE)[0]
            if not len(pairs.r):
                return centres
            kept, grown = np.ones(len(centres), bool), set()
            for leader, follower in zip(pairs.a.tolist(), pairs.b.tolist(), strict=True):
                if kept[leader] and kept[follower]:
                    kept[follower], members[leader] = False, np.union1d(members[leader], members[follower])
                    grown.add(leader)
            if moved := [at for at in sorted(grown) if len(members[at])]:
                centres[moved] = self._recentre(centres[moved], [members[at] for at in moved])
            centres, members = centres[kept], [members[at] for at in np.flatnonzero(kept)]


def _compute(name: str, inputs: dict[Key, Any], tasks: list[Task]) -> list[Any]:
    whole = Task(name, list, List(*(task.ref() for task in tasks)))
    return list(Lazy[list[Any]](inputs | {task.key: task for task in (*tasks, whole)}, name).compute())


def _runs(labels: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """The places of each run of equal labels."""
    return iter(np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1))


def _read(path: str | None, slab: Slab) -> NDArray[Any]:
    return np.concatenate([narrowed(piece) for piece in slab.pieces(path)])


def _weigh(path: str | None, slab: Slab, max_top_share: float) -> NDArray[np.float64]:
    """Each gene's signal, or 0 if it is constant, or lies in too few samples for its correlations to mean much."""
    weights = []
    for piece in slab.pieces(path):
        varies, sizes = np.ptp(piece, axis=1) > 0, np.abs(piece)
        total = sizes.sum(axis=1)
        sizes.sort(axis=1)
        spread = sizes[:, -_LEAST_SAMPLES:].sum(axis=1) <= (max_top_share + 1e-12) * total
        weights.append(total * (varies & spread & (sizes[:, -_LEAST_SAMPLES] > 0)))
    return np.concatenate(weights)


def _roots(values: Profiles) -> Profiles:
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))


def _units(values: Profiles) -> Profiles:
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.sqrt(np.einsum("ij,ij->i", centred, centred)), 1e-300)[:, None]
    return np.asarray(centred)


def _listed_r(path: str | None, slab: Slab, units: Profiles, chosen: Genes, rows: Genes) -> Profiles:
    """The r of each chosen unit row with one of the slab's `rows`, which ascend."""
    r, first = [], 0
    for piece in slab.pieces(path):
        span = slice(*np.searchsorted(rows, [first, first + len(piece)]))
        r.append(np.einsum("ij,ij->i", units[chosen[span]], _units(piece)[rows[span] - first]))
        first += len(piece)
    return np.concatenate(r)


def _contest(
    device: "Device | None", rows: Block, columns: Block | None, question: Question, *weights: NDArray[np.float64]
) -> list[NDArray[np.uint8]]:
    """For a tile's rows and for its columns, bits that say which outweigh some partner, and which are outweighed."""
    pairs = search_tile(device, rows, columns, question).pairs
    a, sides = pairs.rows, [np.zeros((2, len(side)), bool) for side in weights]
    row_loses = (weights[0][a] < weights[1][pairs.columns]).view(np.uint8)
    sides[0][row_loses, a], sides[1][1 - row_loses, pairs.columns] = True, True
    return [np.packbits(side, axis=1) for side in sides]


def _upper_quartiles(values: NDArray[Any]) -> NDArray[np.float64]:
    """Over the middle axis of ``(canopy, gene, sample)``."""
    ordered, place = np.ascontiguousarray(values.transpose(0, 2, 1)), _QUANTILE * (values.shape[1] - 1)
    ordered.sort(axis=2)
    low, high = (ordered[:, :, int(at)].astype(np.float64) for at in (np.floor(place), np.ceil(place)))
    return np.asarray(low + (high - low) * (place % 1))


def _assign(pairs: Batch, root_r: Profiles, rules: Rules) -> Batch:
    """Each gene that gets a group, with its centre."""
    order = np.lexsort((pairs.a, -(pairs.r + root_r), pairs.b))
    centres, genes = pairs.a[order], pairs.b[order].astype(np.int64)

    def nearest(allowed: NDArray[np.bool_]) -> NDArray[np.int64]:
        places = np.flatnonzero(allowed)
        return np.asarray(places[np.diff(genes[places], prepend=-1) > 0])

    def sizes(chosen: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each pair, the size of its centre's group."""
        return np.bincount(centres[chosen], minlength=int(centres.max(initial=0)) + 1)[centres]

    allowed = ((pairs.r >= np.float32(rules.threshold)) & (root_r >= rules.threshold - _ROOT_ALLOWANCE))[order]
    chosen = nearest(allowed)
    offered, own = sizes(chosen), np.ones(genes.max(initial=0) + 1, np.int64)
    own[genes[chosen]] = offered[chosen]
    # A gene with no group, or a small one, may go to one that is several times larger.
    invited = (own[genes] < _SMALL_GROUP) & (offered > 4 * own[genes])
    # Noise lowers r on both scales. If only that of square roots is low, the gene just shares a peak.
    invited &= (root_r >= np.minimum(pairs.r, rules.threshold) - _ROOT_ALLOWANCE)[order]
    allowed = np.where(np.isin(genes, genes[invited]), invited, allowed)
    while True:
        chosen = nearest(allowed)
        offered = sizes(chosen)
        if (offered[chosen] >= rules.min_genes).all():
            return pairs.take(order[chosen])
        # The smallest groups go first, as their genes may fill others.
        allowed &= offered >= min(2 * offered[chosen].min(), rules.min_genes)
