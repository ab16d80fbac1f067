"""An alignment as one graph: similarities in parts, a tree, its independent subtrees side by side, and its trunk."""

import functools
import math
import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gpubio
from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef, after
from gpubio.graph.resume import Checkpoint
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Work
from gpubio.msa import linkage, tasks
from gpubio.msa.clustalw import aligner as clustalw
from gpubio.msa.inputs import PlannedFamily, Size
from gpubio.msa.measures import LONG, LONGEST_ON_GPU, LocalScore, Subsequence
from gpubio.msa.options import AlignOptions
from gpubio.phylo.trees import Tree
from gpubio.runtime.threads import parallelism
from gpubio_kernels.msa.cpu.bands import MOST_CELLS
from gpubio_kernels.msa.cpu.clustalw.pairs import MOST_KEPT_BYTES

_PARTS_PER_THREAD = 4
_LEAST_SECONDS, _MOST_SECONDS = 0.05, 5.0  # of a part. The second is about what a killed run loses on each thread
_PROFILE_CELLS_PER_SECOND = 4e8
_VARIANTS = 16  # of the accurate preset, at most


class Stages(NamedTuple):
    graph: Graph
    alignment: Key
    guides: Key


@dataclass(frozen=True)
class AlignmentPlan:
    source: PlannedFamily
    options: AlignOptions
    tree: Lazy[Tree] | None = None
    tree_source: str = ""
    make: tasks.MakeAligner | None = field(default=None, repr=False)  # by default, the preset's
    variant: Any = None  # what tells `make` from others

    @property
    def token(self) -> str:
        """Equal for plans with equal results."""
        keys = [plan_of(lazy)[1].key for lazy in (self.source.family, self.tree) if lazy]
        return digest(gpubio.__version__, keys, self.options.recipe, self.variant)

    def seconds(self) -> float:
        """About how long it would take one core."""
        return (0 if self.tree else self._pair_seconds()) + self._profile_cells() / _PROFILE_CELLS_PER_SECOND

    def _pair_cells(self) -> float:
        size, sampled = (
            self.source.size,
            self.options.preset != "clustalw" or self.source.size.sequences > clustalw.MOST_SEQUENCES,
        )
        return size.residues * min(size.sequences / 2, 5 * linkage.SAMPLE if sampled else math.inf) * float(size.length)

    def _pair_seconds(self) -> float:
        cells, size = self._pair_cells(), self.source.size
        if (
            self.options.preset == "clustalw"
            and cells <= clustalw.MOST_CELLS
            and size.sequences <= clustalw.MOST_SEQUENCES
        ):
            return cells / clustalw.CELLS_PER_SECOND
        quick = cells / Subsequence.rate * min(LONG / max(size.length, 1), 1) ** 2
        return 3 * quick + min(cells / LocalScore.rate, linkage.MOST_SECONDS) if self._variants() > 1 else quick

    def _variants(self) -> int:
        return _VARIANTS if self.options.preset == "accurate" else 1

    def _profile_cells(self) -> float:
        return self.source.size.residues * min(self.source.size.length, LONG) * float(self._variants())

    def stages(self, pieces: int, checkpoint: Checkpoint | None = None) -> Stages:
        """`pieces` is about how many tasks of a stage would keep the threads busy."""
        size, options, token = self.source.size, self.options, digest(self.token, self.options.placement, pieces)
        graph, family = plan_of(self.source.family)
        tree_graph, given = plan_of(self.tree) if self.tree else ({}, None)
        graph |= tree_graph

        def put(node: Task) -> TaskRef:
            graph[node.key] = node
            return node.ref()

        def kept(results: list[TaskRef]) -> Task:
            """They are saved before what follows starts, or a lone thread would leave the saving to the end."""
            saved = checkpoint.keep(graph, [result.key for result in results]) if checkpoint and results else None
            return Task(None, after, List(*results), saved)

        def parts_for(seconds: float) -> int:
            return max(min(pieces, int(seconds / _LEAST_SECONDS)), math.ceil(seconds / _MOST_SECONDS), 1)

        make = DataNode(None, self.make or functools.partial(tasks.preset_aligner, options.preset, None))
        job = put(Task(f"sequences-{token}", tasks.prepare, family, options, make, given, self.tree_source))
        parts = 0 if self.tree else parts_for(self._pair_seconds())
        work = self._pair_work(max(parts, 1))
        compared = [
            put(work_task((f"similarities-{token}", n), work, tasks.compare, job, n, parts)) for n in range(parts)
        ]
        neighbours, similarities = [], kept(compared)
        if size.sequences > 3 * linkage.SAMPLE and parts > 1:
            arranged = put(Task(f"neighbours-{token}", tasks.arrange, job, similarities))
            neighbours = [
                put(
                    work_task(
                        (f"similarities-{token}", parts + n), work, tasks.compare_neighbours, job, arranged, n, parts
                    )
                )
                for n in range(parts)
            ]
        matrix = 24 * min(size.sequences, clustalw.MOST_SEQUENCES) ** 2 if options.preset == "clustalw" else 0
        work = Work("guide-tree", size.sequences, options.placement, 8 * size.residues + 2000 * size.sequences + matrix)
        tree = put(work_task(f"guide-tree-{token}", work, tasks.guides, job, similarities, kept(neighbours)))
        guides = Task(None, operator.itemgetter(0), kept([tree]))

        parts, key = parts_for(self._profile_cells() / _PROFILE_CELLS_PER_SECOND), f"alignment-{token}"
        trunks = min(parts, self._variants())
        cuts, in_tree_order = parts // trunks, options.order == "tree"
        cuts = cuts if cuts > 1 and not (matrix and size.sequences <= clustalw.MOST_SEQUENCES) else 0
        memory = profile_memory(size) + matrix
        work = Work("profiles", self._profile_cells() / (trunks * (cuts + 1)), options.placement, memory, unit="cells")
        if trunks == 1 and not cuts:
            put(work_task(key, work, tasks.merge_all, job, guides, in_tree_order))
        else:
            tops = []
            for trunk in range(trunks):
                subtrees = [
                    put(
                        work_task(
                            (f"subtrees-{token}", trunk, n),
                            work,
                            tasks.merge_subtrees,
                            job,
                            guides,
                            trunk,
                            trunks,
                            n,
                            cuts,
                        )
                    )
                    for n in range(cuts)
                ]
                arguments = (job, guides, kept(subtrees), trunk, trunks)
                tops.append(put(work_task((f"trunk-{token}", trunk), work, tasks.merge_trunk, *arguments)))
            residues = size.residues * self._variants()
            work = Work("consensus", residues, options.placement, 16 * residues + (1 << 26))
            put(work_task(key, work, tasks.finish, job, guides, kept(tops), in_tree_order))
        return Stages(graph, key, tree.key)

    def _pair_work(self, parts: int) -> Work:
        size, exact = self.source.size, self.options.preset == "clustalw"
        edge = min(size.sequences, linkage.LARGEST_EDGE)
        memory = 40 * edge**2 + 80_000 * edge + 1500 * size.length + 8 * size.residues
        memory += min(64 * size.length**2, MOST_KEPT_BYTES) + 8 * size.sequences**2 // parts if exact else 0
        on_gpu = size.length <= LONGEST_ON_GPU
        return Work(
            f"similarities#{self.options.preset}",
            self._pair_cells() / parts,
            self.options.placement,
            memory,
            on_gpu,
            unit="cells",
        )


def profile_memory(size: Size) -> int:
    longest = 2 * size.length
    return 14 * min(4 * longest**2, MOST_CELLS) + 5000 * longest + 24 * size.residues


def pieces_for(share: float = 1) -> int:
    """For a family that is this `share` of all that is computed at once."""
    return 1 if parallelism() == 1 else max(round(share * parallelism() * _PARTS_PER_THREAD), 1)
