"""The public functions of profile search. They check the inputs and plan the graph."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from gpubio.errors import InputError
from gpubio.graph.work import DeviceChoice, Placement
from gpubio.io.profiles.library import ProfileInput, ProfileLibrary, read_profiles
from gpubio.io.sequences.letters import split_header
from gpubio.io.sequences.sequence_store import LONGEST
from gpubio.io.sequences.sets import SequenceInput, SequenceSet, read_sequences
from gpubio.limits import SEARCH_TARGET
from gpubio.search.options import Mode, Options
from gpubio.search.plan import search_graph
from gpubio.search.ranking import Inputs
from gpubio.search.results import Search, SearchResults

log = logging.getLogger(__name__)


def hmmsearch(
    profiles: ProfileInput,
    sequences: SequenceInput,
    *,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
    **options: Any,
) -> Search:
    """Search each profile against the sequences, with the results of HMMER's hmmsearch.

    Parameters
    ----------
    profiles, sequences
        Paths, or anything else that `read_profiles` and `read_sequences` take. They are read now.
    device, workers
        What may compute: ``"cpu"``, ``"gpu"`` or both, and which of a cluster's workers. Results do not depend on it.
    E, T, domE, domT, incE, incT, incdomE, incdomT, Z, domZ, F1, F2, F3, max, seed
        As HMMER's flags of these names.
    cutoffs
        ``"ga"``, ``"tc"`` or ``"nc"``, as ``--cut_ga`` and so on.
    bias, null2
        False is ``--nobias`` and ``--nonull2``.
    alignments
        Keep each domain's alignment, for the domain table, the report and Stockholm output.
    exact
        Let pyhmmer define the domains. It is slower, and serves as a check on our own code.

    Returns
    -------
    A lazy search. Its `hits` and `domains` are lazy tables, and ``compute()`` gives both at once.

    Raises
    ------
    InputError
        If an input cannot be read, its alphabet is not the other's, or a profile lacks the chosen cutoffs.
    """
    return plan_search("hmmsearch", profiles, sequences, Options.of(options), Placement(device, workers))


def hmmscan(
    profiles: ProfileInput,
    sequences: SequenceInput,
    *,
    device: DeviceChoice = "auto",
    workers: Sequence[str] | None = None,
    **options: Any,
) -> Search:
    """Search each sequence against the profiles, with the results of HMMER's hmmscan.

    It takes the arguments of `hmmsearch`, runs as fast, and needs no pressed files. Hits are ranked by sequence, and
    E-values count profiles.
    """
    return plan_search("hmmscan", profiles, sequences, Options.of(options), Placement(device, workers))


def plan_search(
    mode: Mode, profiles: ProfileInput, sequences: SequenceInput, options: Options, placement: Placement
) -> Search:
    library = read_profiles(profiles)
    _check_cutoffs(library, options)
    targets = read_sequences(sequences)
    _check_sequences(library, targets)
    if options.seed == 0:
        options = replace(options, seed=1 + secrets.randbelow(2**31 - 1))
    graph, found = search_graph(library, targets, mode, options, placement)
    inputs = Inputs(
        mode, options, library._name, targets._name, library._headers, len(targets), targets._summary["residues"]
    )
    key = f"rank-{tokenize(found, targets._name)}"
    graph[key] = Task(key, SearchResults, TaskRef(found), inputs)
    return Search(graph, key, inputs)


def _check_cutoffs(library: ProfileLibrary, options: Options) -> None:
    lacking = [header for header in library._headers if options.cutoffs and options.cutoffs not in header.cutoffs]
    if lacking:
        others = f", nor have {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        raise InputError(
            f"{lacking[0].place(library._name)} has no {str(options.cutoffs).upper()} cutoffs{others}. "
            "Set a threshold on E-values or scores instead."
        )


def _check_sequences(library: ProfileLibrary, sequences: SequenceSet) -> None:
    name, summary, alphabet = sequences._name, sequences._summary, library._headers[0].alphabet
    if alphabet == "protein" and summary["alphabet"] == "nucleotide":
        raise InputError(
            f"{name}: the sequences are DNA or RNA, but the profiles in {library._name} are for protein. "
            "Translate them, or call their genes, first."
        )
    if alphabet != "protein" and summary["first_non_nucleotide"]:
        raise InputError(
            f"{name}: {summary['first_non_nucleotide']}, which is not a nucleotide, "
            f"but the profiles in {library._name} are for {alphabet}."
        )
    if not len(sequences):
        log.warning("%s: there are no sequences in it.", name)
    for row in np.flatnonzero(sequences._index[:, LONGEST] > SEARCH_TARGET.most).tolist():
        chunk = sequences._read(range(row, row + 1))
        chosen = chunk.lengths > SEARCH_TARGET.most
        for header, length in zip(chunk.headers_of(chosen), chunk.lengths[chosen].tolist(), strict=True):
            log.warning(
                f'{name}: "{split_header(header)[0]}" is not searched: it has {length:,} residues, and the limit is '
                f"{SEARCH_TARGET.most:,}. Cut it into overlapping pieces."
            )
