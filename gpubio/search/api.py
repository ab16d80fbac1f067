"""The public functions of profile search. They check the inputs and plan the graph."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpubio.errors import UsageError
from gpubio.graph.lazy import Lazy
from gpubio.graph.nodes import Graph, Task, TaskRef
from gpubio.graph.postponed import Postponed
from gpubio.graph.tokens import digest
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.profiles.library import ProfileInput
from gpubio.io.sequences.sets import SequenceInput
from gpubio.search.job import Job, LazyInput, take_inputs
from gpubio.search.options import Cutoffs, Details, Mode, Options
from gpubio.search.plan import Hardware, merged, plan_search
from gpubio.search.results import Search, SearchResults


def hmmsearch(
    profiles: ProfileInput,
    sequences: SequenceInput | Lazy[Any],
    *,
    E: float | None = None,
    T: float | None = None,
    domE: float | None = None,
    domT: float | None = None,
    incE: float | None = None,
    incT: float | None = None,
    incdomE: float | None = None,
    incdomT: float | None = None,
    cutoffs: Cutoffs | None = None,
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
    """Search each profile against the sequences, with the results of HMMER's hmmsearch.

    As in HMMER, DNA is searched on the given strand only.

    Parameters
    ----------
    profiles, sequences
        A path, a list of paths, or anything else that `read_profiles` and `read_sequences` take; or a Dask
        collection that computes to such. Those, and files of over 32 MB, are read when the search runs; the rest now.
    E, T, domE, domT
        Report hits, and their domains, up to this E-value (10 by default) or from this score on.
    incE, incT, incdomE, incdomT
        The same for counting them as significant (0.01 by default).
    cutoffs
        ``"ga"``, ``"tc"`` or ``"nc"`` takes all thresholds from each profile, as ``--cut_ga`` and so on do.
    Z, domZ
        The number of targets that E-values count, and that conditional E-values do.
    F1, F2, F3, max
        The greatest P-values that pass the MSV, Viterbi and Forward filters; `max` turns them all off.
    bias, null2
        False is ``--nobias`` and ``--nonull2``.
    seed
        For sampling; 0 picks one at random.
    exact
        Let pyhmmer define the domains. It is slower, and serves as a check on our own code.
    alignments
        Keep each domain's alignment, for the domain table, and for the report and Stockholm output of computed results.
    separately
        Give each of a list of sequence files the results of a search of its own, in one pass over the profiles. The
        tables get a column ``source``.
    device, workers
        What may compute: ``"cpu"``, ``"gpu"`` or both, and which of a cluster's workers. Results do not depend on it.

    Returns
    -------
    A lazy search. Its `hits` and `domains` are lazy tables, ``compute()`` gives both, and `write` makes HMMER's files.

    Raises
    ------
    InputError
        If an input cannot be read, its alphabet is not the other's, or a profile lacks the chosen cutoffs.
    """
    return lazy_search("hmmsearch", **locals())


def hmmscan(
    profiles: ProfileInput,
    sequences: SequenceInput | Lazy[Any],
    *,
    E: float | None = None,
    T: float | None = None,
    domE: float | None = None,
    domT: float | None = None,
    incE: float | None = None,
    incT: float | None = None,
    incdomE: float | None = None,
    incdomT: float | None = None,
    cutoffs: Cutoffs | None = None,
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
    """Search each sequence against the profiles, with the results of HMMER's hmmscan.

    It takes the arguments of `hmmsearch`, runs as fast, and needs no pressed files. Hits are ranked by sequence, and
    E-values count profiles.
    """
    return lazy_search("hmmscan", **locals())


def lazy_search(
    mode: Mode, profiles: Any, sequences: Any, device: Any, workers: Any, kind: type[Options] = Options, **given: Any
) -> Search:
    options, placement = kind(**given), Placement(device, workers)
    if options.seed == 0:
        options = replace(options, seed=1 + int.from_bytes(os.urandom(4)) % (2**31 - 1))
    job = Job(mode, options, *take_inputs(profiles, sequences), placement)
    if options.separately and isinstance(job.sequences, LazyInput):
        raise UsageError("separately=True takes a list of files, and not sequences that are still to be computed.")
    hardware = Hardware.for_job(job)
    if not job.is_read:
        token = os.urandom(16).hex()
        return Search(Postponed(partial(_plan, job, hardware, token)), f"search-{token}", job)
    token = digest(job.identity, placement, *hardware, job.paths, job.inputs and job.inputs.databases)
    return Search(_plan(job, hardware, token), f"search-{token}", job)


def _plan(job: Job, hardware: Hardware, token: str) -> Graph:
    graph, inputs, chunks = plan_search(job, Details(job.options.alignments, True, True), hardware, token)
    (hits,), key = merged(graph, chunks, 1, token), f"search-{token}"
    return graph | {key: Task(key, SearchResults, TaskRef(hits), inputs, job.when_read.paths)}
