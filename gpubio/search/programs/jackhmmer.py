"""jackhmmer: rounds of search, each with the profile of what the one before it found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy, plan_of
from gpubio.graph.nodes import DataNode, Graph, List, Task, TaskRef
from gpubio.graph.tasks import run_work, work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement, Work
from gpubio.io.sequences.sets import SequenceInput, chunked, read_sequences
from gpubio.search.api import hmmsearch
from gpubio.search.programs.building import BuildOptions, build
from gpubio.search.programs.inputs import content_of
from gpubio.search.programs.phmmer import profile_of, read_queries
from gpubio.search.programs.rounds import IteratedResults, Round, finished_round

if TYPE_CHECKING:
    from pyhmmer.easel import DigitalSequence
    from pyhmmer.plan7 import HMM

_INCLUDED = 0.001


def jackhmmer(
    queries: SequenceInput,
    sequences: SequenceInput,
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
) -> Lazy[IteratedResults]:
    """Search with each query protein again and again, with the results of HMMER's jackhmmer.

    The first round is that of `phmmer`. Each later one uses the profile of the query and the domains that were
    included, until nothing new is included or there have been so many `rounds`. `options` say how profiles are built;
    their nodes are always the query's residues. `incE` and `incdomE` are 0.001 by default. All else is as for
    `hmmsearch`.
    """
    given = {name: value for name, value in locals().items() if name not in ("queries", "rounds", "options")}
    if rounds < 1:
        raise UsageError(f"there must be 1 round or more, not {rounds}.")
    for evalue, score in (("incE", "incT"), ("incdomE", "incdomT")):
        given[evalue] = _INCLUDED if given[evalue] is given[score] is None else given[evalue]
    building, placement = replace(options or BuildOptions(), architecture="hand", seed=seed), Placement("cpu", workers)
    source, given["sequences"] = chunked(queries), read_sequences(sequences)
    targets, graph, lasts = chunked(given["sequences"]), Graph(), []
    settings = {name: value for name, value in given.items() if name != "sequences"}
    for query in read_queries(source):
        token, last = digest(content_of([query]), source.name, targets.identity, targets.name, building, settings), None
        for number in range(rounds):
            goes_on = Task((f"goes-on-{token}", number), _goes_on, last)
            work, own = Work("build profiles", len(query), placement, unit="residues"), DataNode(None, query)
            profile = work_task((f"profile-{token}", number), work, _profile, own, last, building, source.name)
            search, found = plan_of(hmmsearch(Lazy({profile.key: profile}, profile.key), **given, alignments=True))
            done = Task((f"round-{token}", number), _extended, own, last, profile.ref(), found)
            graph |= {key: _only_if(goes_on.ref(), node) for key, node in search.items()}
            graph |= {goes_on.key: goes_on, done.key: done}
            last = done.ref()
        lasts.append(last)
    key = f"jackhmmer-{digest([each.key for each in lasts if each])}"
    graph[key] = Task(key, IteratedResults, List(*lasts), rounds, source.name, [*source.paths, *targets.paths])
    return Lazy(graph, key)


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


def _goes_on(earlier: list[Round] | None) -> bool:
    return not (earlier and earlier[-1].converged)


def _profile(
    _device: None, query: "DigitalSequence", earlier: list[Round] | None, options: BuildOptions, source: str
) -> "HMM":
    if not earlier:
        return profile_of(query, options, source)
    msa = earlier[-1].alignment.to_pyhmmer().digitize(query.alphabet)
    return build(msa, options, f'{source}: what "{query.name}" found')


def _extended(query: "DigitalSequence", earlier: list[Round] | None, profile: "HMM", results: Any) -> list[Round]:
    earlier = earlier or []
    return earlier if results is None else [*earlier, finished_round(query, earlier, profile, results)]
