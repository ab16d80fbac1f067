"""phmmer: a search with the profile of each single sequence."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy, as_lazy, then_work
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, graph_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work
from gpubio.io.sequences.chunks import even_runs
from gpubio.io.sequences.letters import GIVEN
from gpubio.io.sequences.sets import ChunkedSequences, SequenceInput, chunked
from gpubio.limits import PROFILE_NODES
from gpubio.search.api import lazy_search
from gpubio.search.options import PhmmerOptions
from gpubio.search.programs.building import BuildOptions, build
from gpubio.search.programs.inputs import PlainSequence, alphabet_named, plain_sequences
from gpubio.search.results import Search

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_RESIDUES_A_TASK = 5000


def phmmer(
    queries: SequenceInput | Lazy[Any],
    sequences: SequenceInput | Lazy[Any],
    *,
    options: BuildOptions | None = None,
    E: float | None = None,
    T: float | None = None,
    domE: float | None = None,
    domT: float | None = None,
    incE: float | None = None,
    incT: float | None = None,
    incdomE: float | None = None,
    incdomT: float | None = None,
    Z: float | None = None,
    domZ: float | None = None,
    F1: float | None = None,
    F2: float | None = None,
    F3: float | None = None,
    max: bool = False,
    bias: bool = True,
    null2: bool = True,
    seed: int = 42,
    exact: bool = False,
    alignments: bool = False,
    separately: bool = False,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> Search:
    """Search each query protein against the sequences, with the results of HMMER's phmmer.

    `queries` are given as `sequences` are; in the results, each is a ``profile``. Of the `options`, the substitution
    matrix, the gap probabilities and those of calibration count. All else is as for `hmmsearch`.

    Examples
    --------
    >>> targets = {"near": "GSMKVLWAAGHDFPQWCYR", "far": "PPPPEEEEGGGG"}
    >>> gpubio.phmmer({"query": "MKVLWAAGHEFPQWCY"}, targets).hits.compute()[["profile", "sequence"]]
      profile sequence
    0   query     near
    """
    given: dict[str, Any] = dict(locals(), kind=PhmmerOptions)
    building = replace(given.pop("options") or BuildOptions(), seed=seed)
    placement = Placement("cpu", workers)
    if (lazy := as_lazy(given.pop("queries"))) is not None:
        profiles = then_work(lazy, "profiles", Work("build profiles#lazy", 1, placement), _built_of_any, building)
        return lazy_search("hmmsearch", profiles, **given, query_file=GIVEN)
    source = chunked(queries)  # type: ignore[arg-type]
    return lazy_search("hmmsearch", _profiles_of(source, building, placement), **given, query_file=source.name)


def read_queries(source: ChunkedSequences) -> list[PlainSequence]:
    """As in HMMER, those without residues are passed over."""
    if source.summary["alphabet"] == "nucleotide":
        raise InputError(f"{source.name}: the queries are DNA or RNA, but must be proteins.")
    if not (queries := [each for each in plain_sequences(source) if each.residues]):
        raise InputError(f"{source.name}: there are no sequences in it.")
    longest = max(queries, key=lambda query: len(query.residues))
    PROFILE_NODES.check(len(longest.residues), f'{source.name}: the profile of "{longest.name}"')
    return queries


def profile_of(query: PlainSequence, options: BuildOptions, source: str) -> "HMM":
    hmm = build(query.digital(alphabet_named("protein")), options, f'{source}: "{query.name}"')
    hmm.accession, hmm.description = query.accession or None, query.description or None
    return hmm


class _Profiles(Lazy[list["HMM"]]):
    """Their `lengths` are known before they are built, so a search of them can be cut to size."""

    def __init__(self, graph: Graph, key: Key, lengths: list[int], paths: tuple[str, ...]) -> None:
        super().__init__(graph, key)
        self.lengths, self.paths = lengths, paths


def _profiles_of(source: ChunkedSequences, options: BuildOptions, placement: Placement) -> _Profiles:
    queries, tasks = read_queries(source), []
    lengths, token = [len(each.residues) for each in queries], digest(queries, options, source.name, placement)
    for run in even_runs(np.array(lengths), _RESIDUES_A_TASK):
        work = Work("build profiles", sum(lengths[run.start : run.stop]), placement, unit="residues")
        some = DataNode(None, queries[run.start : run.stop])
        tasks.append(work_task((f"build-{token}", run.start), work, _built, some, options, source.name))
    gathered = Task(f"profiles-{token}", _joined, List(*(task.ref() for task in tasks)))
    return _Profiles(graph_of([*tasks, gathered]), gathered.key, lengths, source.paths)


def _built(_device: None, queries: list[PlainSequence], options: BuildOptions, source: str) -> list["HMM"]:
    return [profile_of(query, options, source) for query in queries]


def _built_of_any(device: None, queries: SequenceInput, options: BuildOptions) -> list["HMM"]:
    return _built(device, read_queries(chunked(queries, in_memory=True)), options, GIVEN)


def _joined(parts: list[list["HMM"]]) -> list["HMM"]:
    return list(chain.from_iterable(parts))
