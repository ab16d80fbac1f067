"""jackhmmer: rounds of search, each with the profile of what the one before it found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy, as_lazy, plan_of
from gpubio.graph.nodes import DataNode, Graph, List, Task, TaskRef, after, graph_of
from gpubio.graph.resume import Checkpoint
from gpubio.graph.tasks import run_work, work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work
from gpubio.io.sequences.sets import SequenceInput, SequenceSet, chunked, read_sequences
from gpubio.search.api import hmmsearch
from gpubio.search.programs.building import BuildOptions, build
from gpubio.search.programs.inputs import PlainSequence, alphabet_named
from gpubio.search.programs.phmmer import profile_of, read_queries
from gpubio.search.programs.rounds import IteratedResults, IteratedSearch, Round, finished_round
from gpubio.search.results import SearchResults

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_INCLUDED = 0.001
_QUERIES_A_SEARCH, _NODES_A_SEARCH = 16, 8192


def jackhmmer(
    queries: SequenceInput,
    sequences: SequenceInput | Lazy[Any],
    *,
    rounds: int = 5,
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
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
) -> IteratedSearch:
    """Search with each query protein again and again, with the results of HMMER's jackhmmer.

    The first round is that of `phmmer`. Each later one uses the profile of the query and the domains that were
    included, until nothing new is included or there have been so many `rounds`. `options` say how profiles are built;
    their nodes are always the query's residues. `incE` and `incdomE` are 0.001 by default. All else is as for
    `hmmsearch`, but `queries` cannot be lazy, since the plan has tasks for each.
    """
    given = {
        name: value for name, value in locals().items() if name not in ("queries", "sequences", "rounds", "options")
    }
    if rounds < 1:
        raise UsageError(f"there must be 1 round or more, not {rounds}.")
    if hasattr(queries, "__dask_graph__"):
        raise UsageError("jackhmmer plans the rounds of each query, so it needs them now. Call their compute() first.")
    for evalue, score in (("incE", "incT"), ("incdomE", "incdomT")):
        given[evalue] = _INCLUDED if given[evalue] is given[score] is None else given[evalue]
    building, source = replace(options or BuildOptions(), architecture="hand", seed=seed), chunked(queries)
    targets: Any = as_lazy(sequences)
    if targets is None:
        read = chunked(targets := read_sequences(sequences))  # type: ignore[arg-type]
        identity, paths = digest(read.identity, read.name), [*source.paths, *read.paths]
    else:
        identity, paths = digest(targets.__dask_keys__()), [*source.paths]
    plan = partial(_plan, read_queries(source), source.name, targets, identity, paths, rounds, building, given)
    return IteratedSearch(plan, rounds, paths)


def _plan(
    queries: list[PlainSequence],
    source: str,
    targets: SequenceSet | Lazy[Any],
    identity: str,
    paths: list[str],
    rounds: int,
    building: BuildOptions,
    settings: dict[str, Any],
    saved: Checkpoint | None,
) -> Lazy[IteratedResults]:
    """`identity` is that of the `targets`. What each round's search finds is `saved` before the next one starts."""
    graph, lasts, placement = Graph(), list[TaskRef](), Placement("cpu", settings["workers"])
    if isinstance(targets, Lazy):  # its tasks must not wait for a round, as the search's do
        graph, value = plan_of(targets)
        targets = Lazy({}, value.key)
    for batch in _batches(queries):
        token = digest(batch, source, identity, building, settings)
        own = [DataNode((f"query-{token}", at), query) for at, query in enumerate(batch)]
        graph |= graph_of(own)
        histories: list[Any] = [None] * len(batch)
        for number in range(rounds):
            builds = [
                work_task(
                    (f"build-{token}", number, at),
                    Work("build profiles", len(query.value.residues), placement, unit="residues"),
                    *(_profile, query.ref(), history, building, source),
                )
                for at, (query, history) in enumerate(zip(own, histories, strict=True))
            ]
            profiles = Task((f"profiles-{token}", number), _present, List(*(each.ref() for each in builds)))
            goes_on = Task((f"goes-on-{token}", number), bool, profiles.ref())
            search, found = plan_of(hmmsearch(Lazy({}, profiles.key), targets, **settings, alignments=True))
            graph |= {key: _only_if(goes_on.ref(), node) for key, node in search.items()}
            kept = Task((f"found-{token}", number), after, found)  # unlike the search's, this key is any machine's
            graph[kept.key] = kept
            results = Task(None, after, kept.ref(), saved and saved.keep(graph, [kept.key]))
            done = [
                Task((f"round-{token}", number, at), _extended, query.ref(), histories[at], builds[at].ref(), results)
                for at, query in enumerate(own)
            ]
            graph |= graph_of([*builds, profiles, goes_on, *done])
            histories = [each.ref() for each in done]
        lasts += histories
    key = f"jackhmmer-{digest([each.key for each in lasts])}"
    graph[key] = Task(key, IteratedResults, List(*lasts), rounds, source, paths)
    return Lazy(graph, key)


def _batches(queries: list[PlainSequence]) -> Iterator[list[PlainSequence]]:
    """Queries that share each round's search. Their hits are told apart by name."""
    batch: list[PlainSequence] = []
    for query in queries:
        taken = {label for each in batch for label in (each.name, each.accession) if label}
        is_full = len(batch) == _QUERIES_A_SEARCH or sum(len(each.residues) for each in batch) >= _NODES_A_SEARCH
        if is_full or taken & {query.name, query.accession}:
            yield batch
            batch = []
        batch.append(query)
    yield batch


def _only_if(condition: TaskRef, node: Any) -> Any:
    """A node that waits for `condition`, and gives None at once if that is false.

    Every round is planned, since nobody knows yet which will be needed. So a round reads nothing before its turn.
    """
    if not isinstance(node, Task):
        return node
    arguments = [_only_if(condition, each) for each in node.args]
    if node.func is run_work:  # a cluster knows heavy tasks by this function
        work, function, *rest = arguments
        return work_task(node.key, work, _work_if, condition, function, *rest)
    return Task(node.key, _call_if, condition, node.func, *arguments, **node.kwargs)


def _call_if(condition: bool, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    return function(*arguments, **named) if condition else None


def _work_if(device: Any, condition: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    return _call_if(condition, function, device, *arguments)


def _profile(
    _device: None, query: PlainSequence, earlier: list[Round] | None, options: BuildOptions, source: str
) -> "HMM | None":
    if not earlier:
        return profile_of(query, options, source)
    if earlier[-1].converged:
        return None
    msa = earlier[-1].alignment.to_pyhmmer().digitize(alphabet_named("protein"))
    return build(msa, options, f'{source}: what "{query.name}" found')


def _present(profiles: list["HMM | None"]) -> list["HMM"]:
    return [each for each in profiles if each is not None]


def _extended(
    query: PlainSequence, earlier: list[Round] | None, profile: "HMM | None", results: SearchResults
) -> list[Round]:
    earlier = earlier or []
    if profile is None:
        return earlier
    return [*earlier, finished_round(query, earlier, profile, results.filter(profiles=profile.name))]
