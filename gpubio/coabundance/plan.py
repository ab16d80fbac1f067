"""The graph that finds correlated pairs: blocks of genes, tiles of their pairs, and bands of tiles merged in order."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from gpubio.coabundance import tasks
from gpubio.coabundance.options import PairOptions
from gpubio.coabundance.significance import NO_SCORES, Tests
from gpubio.coabundance.tiles import PairTiling
from gpubio.graph.nodes import Graph, Key, List, Task, TaskRef, after, evaluate
from gpubio.graph.resume import Checkpoint
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.tables.pair_files import COLUMNS
from gpubio.runtime.threads import cluster_threads

# Arrays stay under 32 MB, beyond which glibc takes new pages for each: a part's text, and the rows read for a GPU.
_PART_PAIRS, _READ_BYTES = 1 << 19, 1 << 23


def headings_of(options: PairOptions) -> list[str]:
    return [*COLUMNS[:2], "rho" if options.method == "rho" else "r", *["p", "p_adjusted"] * bool(options.adjust)]


class PairPlan:
    """With a checkpoint, tiles go to disk as they are done, and are merged from there in parts."""

    def __init__(
        self, tiling: PairTiling, placement: Placement, saved: Checkpoint | None = None, in_order: bool = True
    ) -> None:
        self.tiling, self._saved, self._grid, options = tiling, saved, tiling.grid, tiling.options
        self.graph: Graph = tiling.tables[0].graph | tiling.tables[1].graph
        # Saved results go by their keys, which must be the same wherever the job resumes, and be no other job's.
        where = saved.data.parent.name if saved else (placement, *(table.path for table in tiling.tables))
        self.token = digest(tiling.identity, self._grid.edge, where, in_order)
        self.headings, self._for_cpu = headings_of(options), placement.uses_cpu
        # Blocks stay on a GPU, so the host need not hold them too. But rho is finished on the host.
        self._gpus_read = not (self._for_cpu or cluster_threads() or options.method == "rho")
        self._outlines: dict[tuple[int, int], TaskRef] = {}
        self._add_tiles(placement, *(tiling.held_blocks() if in_order else (self._grid.blocks[0], 0)))
        self._bands = [self._band(i) for i in range(self._grid.blocks[0])]
        self.varying = self.add("varying", tasks.count_varying, List(*self._bands))
        names = [table.genes_task(self.key("names", axis)) for axis, table in enumerate(tiling.tables)]
        self.graph.update((task.key, task) for task in names)
        self.names = [names[0].ref(), names[not tiling.alone].ref()]

    def key(self, name: str, *place: int) -> Key:
        return (f"{name}-{self.token}", *place) if place else f"{name}-{self.token}"

    def add(self, name: str | Key, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = self.key(name) if isinstance(name, str) else name
        self.graph[key] = Task(key, function, *args)
        return TaskRef(key)

    def tile(self, i: int, j: int) -> TaskRef:
        return TaskRef(self.key("correlate", i, j))

    def _add_tiles(self, placement: Placement, held: int, passing: int) -> None:
        """Some blocks of rows are `held` while each block of columns passes them.

        If `passing` is not 0, a block is read only once the tiles of that many columns earlier are done.
        """
        tiling, grid = self.tiling, self._grid
        memory = tiling.working_bytes() + int(grid.edge * sum(tiling.row_bytes))
        # The balancer learns a speed for each kind, and a GPU's lead depends on how much the CPU's bounds prune.
        kind = f"correlate#{round(math.log2(tiling.cycles))}"
        steps = [(top, j) for top in range(0, grid.blocks[0], held) for j in grid.partners(top)]
        places = [
            [(i, j) for i in range(top, min(top + held, grid.blocks[0])) if j in grid.partners(i)] for top, j in steps
        ]
        for step, ((top, first), column) in enumerate(zip(steps, places, strict=True)):
            # Off a triangle, the first column needs all the next rows at once, so the last ones must be let go first.
            lag = 1 if first == 0 else passing
            turn = TaskRef(self.key("passed", step - lag)) if passing and step >= lag else None
            for i, j in column:
                rows = self._block(top, 0, i, turn)
                columns = None if tiling.alone and i == j else self._block(top, 1, j, turn)
                work = Work(kind, grid.pairs(i, j), placement, memory, gpu=True, unit="pairs")
                key = self.tile(i, j).key
                self.graph[key] = work_task(key, work, tasks.search_tile, rows, columns, tiling.options)
        outline = partial(tasks.outline, options=tiling.options)
        if self._saved:
            outlines = self._saved.spill(self.graph, [self.tile(*place).key for place in grid], outline)
        else:
            outlines = [self.add(self.key("outline", *place), outline, self.tile(*place)) for place in grid]
        self._outlines = dict(zip(grid, outlines, strict=True))
        earlier = None
        for step, column in enumerate(places if passing else ()):
            earlier = self.add(self.key("passed", step), after, None, List(earlier, *map(self._outlines.get, column)))

    def _block(self, top: int, axis: int, index: int, turn: TaskRef | None) -> TaskRef:
        table, rows = self.tiling.tables[axis], self._grid.span(axis, index)
        if (key := self.key("genes", top, 0 if self.tiling.alone else axis, index)) not in self.graph:
            content = digest(table.lasting_identity(), rows, self.tiling.options.method)
            options = Task(None, after, self.tiling.options, turn)
            if self._gpus_read and table.path and not table.is_lazy:
                step = max(int(_READ_BYTES / self.tiling.row_bytes[axis]), 1)
                spans, loading = [rows[at : at + step] for at in range(0, len(rows), step)], self.tiling.options
                parts = [
                    partial(evaluate, table.task(None, x, tasks.load_genes, loading, "", False), {}) for x in spans
                ]
                self.graph[key] = Task(key, tasks.unread_genes, parts, options, content)
            else:
                self.graph[key] = table.task(key, rows, tasks.load_genes, options, content, self._for_cpu)
        return TaskRef(key)

    def _band(self, i: int) -> TaskRef:
        tiles = List(*(self._outlines[i, j] for j in self._grid.partners(i)))
        return self.add(self.key("band", i), tasks.band_outline, tiles, self.tiling.options)

    def count(self) -> TaskRef:
        """The number of pairs."""
        return self.add("count", tasks.count_pairs, List(*self._bands))

    def batches(self) -> list[Task]:
        """Tasks, not yet in the graph, that give all the pairs in order."""
        grid, options, batches = self._grid, self.tiling.options, []
        for i, band in enumerate(self._bands):
            tiles = [self.tile(i, j) for j in grid.partners(i)]
            place = (i * grid.edge, grid.partners(i)[0] * grid.edge), grid.edge, options
            if not self._saved:
                batches.append(Task(None, tasks.merge_whole, List(*tiles), *place))
                continue
            parts = min(math.ceil(self.tiling.band_pairs(i) / _PART_PAIRS) or 1, len(grid.span(0, i)))
            for part in range(parts):
                rows = Task(None, tasks.part_rows, band, part, parts)
                loaded = self._saved.load_parts([tile.key for tile in tiles], tasks.rows_of, rows)
                batches.append(Task(None, tasks.merge, loaded, rows, *place))
        return batches

    def fold(self, name: str, function: Callable[..., Any], state: Any, parts: Iterable[Task], *args: Any) -> Any:
        """``state = function(state, part, *args)`` for each part in turn."""
        for index, part in enumerate(parts):
            state = self.add(self.key(name, index), function, state, part, *args)
        return state

    def columns(self) -> Sequence[Task]:
        """As `batches`, with the p-values that were asked for. Adjusting them waits for all the tiles."""
        tiling, tests = self.tiling, None
        if tiling.options.adjust:
            samples = tiling.tables[0].shape[1]
            tests = self.add("tests", tasks.plain_tests, self.varying, samples, tiling.alone, tiling.options)
        if tiling.options.adjust == "bh":
            tally = self.fold("tally", tasks.with_scores, NO_SCORES, self.batches(), tiling.options)
            tests = self.add("ranked-tests", Tests.with_ranks, tests, tally)
        return [Task(None, tasks.with_p_values, batch, tests) for batch in self.batches()]
