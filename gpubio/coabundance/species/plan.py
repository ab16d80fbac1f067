"""The graph of a search for species. Its shape follows from the table's alone, so it is one job, planned unread."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

from gpubio.coabundance.abundances import Abundances
from gpubio.coabundance.options import SpeciesOptions
from gpubio.coabundance.species import centres, seeding, tasks
from gpubio.coabundance.species.genes import Setting
from gpubio.coabundance.species.results import Groups, Provenance
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef, after
from gpubio.graph.resume import Checkpoint
from gpubio.graph.tasks import work_task
from gpubio.graph.tiles import Grid
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.runtime.threads import parallelism
from gpubio_kernels.coabundance.arrays import MAX_ROWS

_ROUNDS = 3
_BLOCK_CELLS, _SMALLEST_BLOCK_CELLS = 1 << 24, 1 << 18
_MOST_BLOCKS, _MOST_PARTS = 250, 32
_BYTES_PER_CELL = 40  # of a block without zeros, in all the forms that a task holds it in
_SAMPLED_SHARE, _LEAST_SAMPLED, _MOST_SAMPLED = 16, 1000, 16_384  # for landmarks
_SHUFFLED_CELLS = 1 << 28  # in a larger table, each part of a block's sample travels by itself


def plan_species(
    table: Abundances, options: SpeciesOptions, placement: Placement, saved: Checkpoint | None = None
) -> tuple[Graph, Key]:
    plan = _Plan(table, options, placement, saved)
    noise, samples = plan.seed()
    for step in range(_ROUNDS):
        candidates = plan.choose_candidates(step, samples, noise)
        noise, last = Task(None, getattr, candidates, "noise"), step == _ROUNDS - 1
        samples = plan.assign(step, candidates, last)
    return plan.graph, plan.finish(candidates, samples).key


def _block_rows(genes: int, samples: int) -> int:
    threads = parallelism()
    blocks = max(min(-(-genes * samples // _BLOCK_CELLS), _MOST_BLOCKS), -(-genes // MAX_ROWS), 2 * threads)
    blocks = min(-(-blocks // threads) * threads, max(genes * samples // _SMALLEST_BLOCK_CELLS, -(-genes // MAX_ROWS)))
    return -(-genes // blocks)


class _Plan:
    def __init__(self, table: Abundances, options: SpeciesOptions, placement: Placement, saved: Checkpoint | None):
        self._table, self._placement, self._saved = table, placement, saved
        self._setting = Setting(options, table.shape[1], table.steps.get("pseudocount"))
        cut = _block_rows(*table.shape), min(2 * parallelism(), _MOST_PARTS)
        edge, parts = saved.setting("cut", cut) if saved else cut
        self._grid = Grid((len(table), len(table)), edge, True)
        self._spans = [self._grid.span(0, i) for i in range(self._grid.blocks[0])]
        self._parts, self._cells = min(parts, len(self._spans)), edge * table.shape[1]
        # Saved results go by their keys, which must be the same wherever the job resumes, and be no other job's.
        where = saved.data.parent.name if saved else (placement, table.path)
        self._token = digest(table.identity, options, edge, self._parts, where)
        self.graph: Graph = dict(table.graph)

    def _key(self, name: str, *place: int) -> Key:
        return (f"{name}-{self._token}", *place)

    def _light(self, key: Key, function: Callable[..., Any], *args: Any) -> TaskRef:
        self.graph[key] = Task(key, function, *args)
        return TaskRef(key)

    def _heavy(self, key: Any, cost: float, function: Callable[..., Any], *args: Any, gpu: bool = False) -> TaskRef:
        """`function` takes a device. Cost is in cells of the table, or in pairs of genes."""
        kind = f"species-{key[0].removesuffix(f'-{self._token}')}"
        unit = "pairs" if function is seeding.compare else "abundances"
        work = Work(kind, cost, self._placement, _BYTES_PER_CELL * self._cells + (1 << 26), gpu, unit=unit)
        self.graph[key] = work_task(key, work, function, *args)
        return TaskRef(key)

    def _kept(self, *results: TaskRef) -> Task:
        """As an argument: a list of the results, which is not there before they are saved, if they are to be."""
        saving = self._saved and self._saved.keep(self.graph, [result.key for result in results])
        return Task(None, after, List(*results), saving)

    def _keep(self, result: TaskRef) -> Task:
        return Task(None, getitem, self._kept(result), 0)

    def _read(self, rows: range) -> Task:
        """As an argument, so that a block is read only when its turn comes."""
        return self._table.task(None, rows, tasks.read_only_genes)

    def _shares(self, blocks: Sequence[TaskRef], part: int) -> List:
        """Each block's sample for one part of the groups."""
        if len(self._table) * self._table.shape[1] <= _SHUFFLED_CELLS:
            return List(*(Task(None, getitem, block, part) for block in blocks))
        return List(*(self._pick(block, part) for block in blocks))

    def _pick(self, block: Any, item: int) -> TaskRef:
        name, *place = block.key
        return self._light((f"part-of-{name}", *place, item), getitem, block, item)

    def seed(self) -> tuple[Task, list[TaskRef]]:
        """The table's noise, and each block's samples of the first groups."""
        genes, setting, cells = len(self._table), self._setting, self._cells
        stride = max(min(_SAMPLED_SHARE, genes // _LEAST_SAMPLED), -(-genes // _MOST_SAMPLED))
        strided = [range(span.start + -span.start % stride, span.stop, stride) for span in self._spans]
        some = (
            self._heavy(self._key("read", rows.start), cells, tasks.on_cpu, after, self._read(rows))
            for rows in filter(None, strided)
        )
        sample, key = List(*some), self._key("survey")
        survey = self._heavy(key, cells, seeding.survey, sample, setting, key)
        landmarks, noise = self._pick(survey, 0), self._keep(self._pick(survey, 1))
        choices, others = [], []
        for index, rows in enumerate(self._spans):
            key = self._key("cover", index)
            both = self._heavy(key, cells, seeding.cover, self._read(rows), landmarks, setting, key, gpu=True)
            choices.append(self._pick(both, 0))
            others.append(self._pick(both, 1))
        for i, j in self._grid:
            sides, cost = (others[i], None if i == j else others[j]), self._grid.pairs(i, j)
            choices.append(self._heavy(self._key("compare", i, j), cost, seeding.compare, *sides, gpu=True))
        seeds = self._keep(self._light(self._key("seeds"), seeding.find_seeds, genes, self._kept(*choices)))
        return noise, [
            self._heavy(self._key("sample", index), cells, tasks.sample_seeds, self._read(rows), seeds, self._parts)
            for index, rows in enumerate(self._spans)
        ]

    def choose_candidates(self, step: int, samples: Sequence[TaskRef], noise: Task) -> Task:
        found = [
            self._heavy(
                self._key("centres", step, part),
                self._cells,
                tasks.on_cpu,
                centres.find_centres,
                self._shares(samples, part),
                self._setting,
                noise,
            )
            for part in range(self._parts)
        ]
        key = self._key("candidates", step)
        return self._keep(self._light(key, centres.choose_candidates, List(*found), self._setting, noise))

    def assign(self, step: int, candidates: Task, last: bool) -> list[TaskRef]:
        key, blocks = self._key("prepared", step), []
        prepared = self._light(key, centres.prepare, candidates, self._setting, key)
        for index, rows in enumerate(self._spans):
            key = self._key("assign", step, index)
            genes = self._table.task(None, rows, tasks.read_genes) if last else self._read(rows)
            function = tasks.find_members if last else tasks.sample_families
            args = (genes, prepared, self._setting, self._parts, key)
            blocks.append(self._heavy(key, self._cells, function, *args, gpu=True))
        return blocks

    def finish(self, candidates: Task, blocks: Sequence[TaskRef]) -> TaskRef:
        table = self._table
        means = [
            self._light(self._key("abundance", part), tasks.mean_abundances, self._shares(blocks, part))
            for part in range(self._parts)
        ]
        members = List(*(self._pick(block, self._parts) for block in blocks))
        names = table.genes_task(self._key("names"))
        self.graph[names.key] = names
        labels = names.ref(), DataNode(None, table.names("sample"))
        grouping = Task(None, tasks.gather, members, List(*means), candidates, self._setting, *labels)
        provenance = Provenance(table.source, vars(self._setting.options) | dict(table.steps), table.inputs)
        return self._light(f"groups-{digest(self._token, provenance)}", Groups, grouping, provenance)
