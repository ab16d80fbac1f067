"""Canopy clustering without random seeds, and without holding the pairs of genes.

A gene is a seed if it is the most abundant among its partners. All seeds gather their genes at once, and recentre on
them. Genes that no canopy took then get their turn. Close centres are merged, and each gene joins its nearest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from dask.task_spec import DataNode, List, Task
from dask.typing import Key
from numpy.typing import NDArray

from gpubio.cluster.lazy import Lazy
from gpubio.cluster.work import Placement
from gpubio.coabundance.cells import Slab
from gpubio.coabundance.correlation import found_pairs
from gpubio.coabundance.tables import Table, digest, in_memory
from gpubio.coabundance.tiles import Method, Question, Tiling, search_tile
from gpubio.errors import UsageError
from gpubio.io.pair_files import Batch
from gpubio.io.table_store import narrowed
from gpubio_kernels.cpu.coabundance.pairs import Block

if TYPE_CHECKING:
    from gpubio_kernels.cuda.device import Device

Genes = NDArray[np.int64]
Profiles = NDArray[np.float32] | NDArray[np.float64]
_LEAST_SAMPLES = 3
_MOST_ROUNDS = 12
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
    min_genes: int
    roots: bool | None
    max_top_share: float

    @classmethod
    def of(
        cls, method: Method, threshold: float, merge: float | None, min_genes: int, roots: bool | None, share: float
    ) -> "Rules":
        Question.of(method, threshold)
        merge = threshold if merge is None else merge
        for name, value in (("threshold", threshold), ("r for merging", merge), ("greatest share", share)):
            if not 0 < value <= 1:
                raise UsageError(f"the {name} must be above 0 and at most 1, not {value}.")
        if min_genes < 2:
            raise UsageError(f"a group has at least 2 genes, not {min_genes}.")
        return cls(method, threshold, merge, min_genes, roots, share)


class Canopies(NamedTuple):
    centres: Profiles
    members: Batch  # a centre, a gene and their r, for each gene that has a group
    eligible: int  # genes


class Clustering:
    def __init__(self, table: Table, rules: Rules, placement: Placement) -> None:
        self._plain, self._rules, self._placement = table, rules, placement
        self._roots = "transform" not in table._steps if rules.roots is None else rules.roots
        self._table = table._rooted() if self._roots else table

    def run(self) -> Canopies:
        weights = np.concatenate(self._map(self._table, np.arange(len(self._table)), _weigh, self._rules.max_top_share))
        eligible = waiting = np.flatnonzero(weights)
        centres: list[Profiles] = []
        members: list[Genes] = []
        linked = None
        for _ in range(_MOST_ROUNDS):
            seeds, waiting = self._seeds(waiting, weights)
            if not len(seeds):
                break
            linked = waiting if linked is None else linked
            found, genes = self._walk(self._centres(list(seeds[:, None])), linked)
            centres, members = [*centres, found], members + genes
            waiting = np.setdiff1d(waiting, np.concatenate([seeds, *genes]))
        if not centres:
            nothing = Batch(np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0, np.float32))
            return Canopies(np.zeros((0, self._table.shape[1])), nothing, len(eligible))
        merged = self._merge(np.concatenate(centres), members)
        return Canopies(merged, _nearest(self._gather(merged, eligible), self._rules.min_genes), len(eligible))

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
        tiling = self._tiling(self._table._subset(genes), None, self._rules.threshold)
        if len(genes) == np.count_nonzero(weights):
            tiling.warn_of_chance()
        spans = [
            slice(span.start, span.stop) for span in (tiling.grid.span(0, i) for i in range(tiling.grid.blocks[0]))
        ]
        name = f"seeds-{tiling.token}"
        nodes = [DataNode((f"weights-{name}", i), weights[genes[span]]) for i, span in enumerate(spans)]
        tasks = [tiling.task(i, j, _contest, nodes[i].ref(), nodes[j].ref()) for i, j in tiling.places()]
        results = _compute(name, tiling.inputs() | {node.key: node for node in nodes}, tasks)
        outcome = np.zeros((2, len(genes)), np.uint8)
        for place, sides in zip(tiling.places(), results, strict=True):
            for index, bits in zip(place, sides, strict=True):
                outcome[:, spans[index]] |= np.unpackbits(bits, axis=1, count=len(nodes[index].value))
        won, lost = outcome.astype(bool)
        return genes[won & ~lost], genes[won | lost]

    def _as_table(self, centres: Profiles) -> Table:
        table = in_memory(centres, [""] * len(centres), self._plain.samples, {"name": "the groups' profiles"})
        return table._rooted() if self._roots else table

    def _gather(self, centres: Profiles, genes: Genes) -> Batch:
        tiling = self._tiling(self._as_table(centres), self._table._subset(genes), self._rules.threshold)
        pairs: Batch = found_pairs(tiling).compute()[0]
        return pairs._replace(b=genes[pairs.b].astype(np.uint32))

    def _walk(self, centres: Profiles, genes: Genes) -> tuple[Profiles, list[Genes]]:
        """Gather and recentre until centres settle. Returns them, and the genes that each last gathered."""
        centres, members = centres.astype(np.float64), [genes[:0]] * len(centres)
        moving = np.arange(len(centres))
        for _ in range(_MOST_STEPS):
            pairs = self._gather(centres[moving], genes)
            gathered = np.split(pairs.b.astype(np.int64), np.searchsorted(pairs.a, np.arange(1, len(moving))))
            changed = [
                len(new) > 1 and not np.array_equal(members[at], new) for at, new in zip(moving, gathered, strict=True)
            ]
            moving = moving[changed]
            if not len(moving):
                break
            for at, new in zip(
                moving, (new for new, is_new in zip(gathered, changed, strict=True) if is_new), strict=True
            ):
                members[at] = new
            before, centres[moving] = centres[moving], self._centres([members[at] for at in moving])
            moving = moving[~self._settled(before, centres[moving])]
            if not len(moving):
                break
        return centres, members

    def _settled(self, before: Profiles, after: Profiles) -> NDArray[np.bool_]:
        a, b = (
            values - values.mean(axis=1, keepdims=True)
            for values in (self._as_table(x)._values() for x in (before, after))
        )
        return np.asarray((a * b).sum(axis=1) >= _SETTLED * np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1)))

    def _centres(self, members: Sequence[Genes]) -> Profiles:
        """Each canopy's upper quartile in each sample."""
        width = self._plain.shape[1]
        consulted = [genes[:: -(-len(genes) // _MOST_CONSULTED)] for genes in members]
        sizes, centres = np.array([len(genes) for genes in consulted]), np.empty((len(members), width))
        for batch in _runs(np.cumsum(sizes) * width // _BATCH_CELLS):
            rows = np.unique(np.concatenate([consulted[at] for at in batch]))
            values = np.concatenate(self._map(self._plain, rows, _read))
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
            pairs = found_pairs(self._tiling(self._as_table(centres), None, self._rules.merge)).compute()[0]
            if not len(pairs.r):
                return centres
            kept, grown = np.ones(len(centres), bool), set()
            for leader, follower in zip(pairs.a.tolist(), pairs.b.tolist(), strict=True):
                if kept[leader] and kept[follower]:
                    kept[follower], members[leader] = False, np.union1d(members[leader], members[follower])
                    grown.add(leader)
            if moved := [at for at in sorted(grown) if len(members[at])]:
                centres[moved] = self._centres([members[at] for at in moved])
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


def _nearest(pairs: Batch, min_genes: int) -> Batch:
    """Each gene with its nearest centre, among those that get enough genes so."""
    order = np.lexsort((pairs.a, -pairs.r, pairs.b))
    while True:
        chosen = order[np.diff(pairs.b[order].astype(np.int64), prepend=-1) > 0]
        sizes = np.bincount(pairs.a[chosen], minlength=int(pairs.a.max(initial=0)) + 1)
        if (sizes[pairs.a[chosen]] >= min_genes).all():
            return Batch(*(column[chosen] for column in pairs))
        # The smallest go first, as their genes may fill others.
        order = order[sizes[pairs.a[order]] >= min(2 * sizes[sizes > 0].min(), min_genes)]
