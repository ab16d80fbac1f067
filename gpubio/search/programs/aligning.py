"""hmmalign: each sequence's most accurate alignment to one profile."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy, as_lazy, plan_of
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, graph_of
from gpubio.graph.tasks import work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.io.files.paths import paths_in
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.library import ProfileInput, ProfileLibrary, profile_records, read_profiles
from gpubio.io.sequences.sets import ChunkedSequences, SequenceInput, chunked
from gpubio.runtime.threads import parallelism
from gpubio.search.programs.alignments import (
    DELETED,
    ProfileAlignment,
    Row,
    distinct_names,
    letters_of,
    posterior_digits,
    rows_of,
    spare_inputs,
)
from gpubio.search.programs.inputs import AlignmentText, PlainSequence, plain_sequences, read_alignment_texts

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_CELLS_A_TASK = 20_000_000
_BYTES_A_CELL = 24  # Forward and Backward, of three floats each


def hmmalign(
    profile: ProfileInput,
    sequences: SequenceInput | Lazy[Any],
    *,
    trim: bool = False,
    mapali: Any = None,
    workers: Sequence[str] | None = None,
) -> Lazy[ProfileAlignment]:
    """Align sequences to one profile, with the rows and columns of HMMER's hmmalign.

    Parameters
    ----------
    profile, sequences
        Paths, or anything else that `read_profiles` and `read_sequences` take, which is read now; or a Dask
        collection that computes to such.
    trim
        Leave out the residues before and after each sequence's match.
    mapali
        The alignment that the profile was built of, as `hmmbuild` takes it. Its rows come first, as they are.
    workers
        Which of a cluster's workers may compute.

    Examples
    --------
    >>> family = {"a": "MKVLWAAGHEFP", "b": "MKVL-AAGHEFP", "c": "MRVLWAAGHDYP"}
    >>> dict(gpubio.hmmalign(gpubio.hmmbuild(family).compute(), {"d": "SSMKVLWGHEFP"}).compute())
    {'d': 'ssMKVLW--GHEFP'}
    """
    placement = Placement("cpu", workers)
    if any(hasattr(each, "__dask_graph__") for each in (profile, sequences, mapali)):
        return _after(profile, sequences, mapali, trim, placement)
    targets = chunked(sequences)  # type: ignore[arg-type]
    record, nodes, alphabet, mask, mapped, batches, paths = _checked(profile, targets, _first_alignment(mapali), trim)
    token = digest(record, trim, placement)
    given, tasks = DataNode(f"profile-{token}", record), list[Task]()
    for batch in batches:
        lengths = [len(sequence.residues) for sequence in batch]
        work = Work("hmmalign", nodes * sum(lengths), placement, _BYTES_A_CELL * nodes * max(lengths), unit="cells")
        own = (f"hmmalign-{digest(token, batch)}", len(tasks))
        tasks.append(work_task(own, work, _aligned, given.ref(), DataNode(None, batch), trim))
    given_rows = [(row.name, row.letters.tobytes()) for row in mapped]
    key = f"alignment-{digest([task.key for task in tasks], given_rows, paths, paths_in(mapali))}"
    stacked = Task(
        key, _stacked, List(DataNode(None, mapped), *(task.ref() for task in tasks)), mask, paths, paths_in(mapali)
    )
    names = distinct_names([row.name for row in mapped] + [each.name for batch in batches for each in batch])
    return _PlannedAlignment(graph_of([given, *tasks, stacked]), key, names, alphabet)


class _PlannedAlignment(Lazy[ProfileAlignment]):
    """Its `names` and `alphabet` are known before it is computed, so that distances can be planned."""

    def __init__(self, graph: Graph, key: Key, names: list[str], alphabet: str) -> None:
        super().__init__(graph, key)
        self.names, self.alphabet = names, alphabet


class _CheckedInputs(NamedTuple):
    record: bytes  # the profile
    nodes: int
    alphabet: str
    mask: str | None
    mapped: list[Row]
    batches: list[list[PlainSequence]]
    paths: tuple[str, ...]  # of the profile and the sequences


def _after(profile: Any, sequences: Any, mapali: Any, trim: bool, placement: Placement) -> Lazy[ProfileAlignment]:
    """The batches are not known yet, so each thread gets a share of them."""
    graph, inputs, token, count = Graph(), list[Any](), os.urandom(16).hex(), parallelism()
    for source, read in ((profile, read_profiles), (sequences, _in_memory), (mapali, _first_alignment)):
        if (lazy := as_lazy(source)) is None:
            inputs.append(DataNode(None, read(source)))
        else:
            more, value = plan_of(lazy)
            graph |= more
            inputs.append(Task(None, read, value))
    checked, work = Task(f"inputs-{token}", _checked, *inputs, trim), Work("hmmalign#lazy", 1, placement)
    tasks = [
        work_task((f"hmmalign-{token}", at), work, _aligned_share, checked.ref(), at, count, trim)
        for at in range(count)
    ]
    mapped, mask, paths = (Task(None, getattr, checked.ref(), name) for name in ("mapped", "mask", "paths"))
    stacked = Task(
        f"alignment-{token}", _stacked, List(mapped, *(task.ref() for task in tasks)), mask, paths, paths_in(mapali)
    )
    return Lazy(graph | graph_of([checked, *tasks, stacked]), stacked.key)


def _in_memory(sequences: SequenceInput) -> ChunkedSequences:
    return chunked(sequences, in_memory=True)


def _first_alignment(source: Any) -> AlignmentText | None:
    return None if source is None else read_alignment_texts(source)[0]


def _checked(
    profile: ProfileInput, targets: ChunkedSequences, mapali: AlignmentText | None, trim: bool
) -> _CheckedInputs:
    library = profile_records(profile)
    if len(library) != 1:
        raise InputError(f"{library.name}: it has {len(library):,} profiles, and one is needed. hmmfetch picks one.")
    hmm = ProfileLibrary(library)[0]
    mapped = [] if mapali is None else _mapped_rows(hmm, mapali, trim)
    if not len(targets) + len(mapped):
        raise InputError(f"{targets.name}: there are no sequences in it.")
    if hmm.alphabet.is_amino() and targets.summary["alphabet"] == "nucleotide":
        raise InputError(f"{targets.name}: the sequences are DNA or RNA, but {library.name} is for protein.")
    if not hmm.alphabet.is_amino() and (found := targets.summary["first_non_nucleotide"]):
        raise InputError(f"{targets.name}: {found}, which is not a nucleotide, but {library.name} is for DNA or RNA.")
    batches = list(_batches(plain_sequences(targets), hmm.M))
    alphabet, paths = library.headers[0].alphabet, library.paths + targets.paths
    return _CheckedInputs(hmmfile.binary(hmm), hmm.M, alphabet, hmm.model_mask, mapped, batches, paths)  # type: ignore[attr-defined]


def _batches(sequences: Iterator[PlainSequence], nodes: int) -> Iterator[list[PlainSequence]]:
    batch: list[PlainSequence] = []
    cells = 0
    for sequence in sequences:
        batch.append(sequence)
        if (cells := cells + nodes * len(sequence.residues)) >= _CELLS_A_TASK:
            yield batch
            batch, cells = [], 0
    yield from [batch] if batch else ()


def _aligned(_device: None, record: bytes, batch: list[PlainSequence], trim: bool) -> list[Row]:
    from pyhmmer.easel import DigitalSequenceBlock
    from pyhmmer.plan7 import TraceAligner

    aligner, hmm, rows = TraceAligner(), hmmfile.parse(record, "the profile"), []
    block = DigitalSequenceBlock(hmm.alphabet, [sequence.digital(hmm.alphabet) for sequence in batch])
    traces = aligner.compute_traces(hmm, block)
    msa = aligner.align_traces(hmm, block, traces, digitize=False, all_consensus_cols=True)
    for row, trace in zip(rows_of(msa, letters_of(msa.reference or "") == ord("x")), traces, strict=True):
        probabilities = _probabilities(row, np.asarray(trace.posterior_probabilities))
        row = row._replace(posteriors=posterior_digits(probabilities), probabilities=probabilities[~row.inserted])
        rows.append(_trimmed(row) if trim else row)
    return rows


def _aligned_share(device: None, inputs: _CheckedInputs, number: int, count: int, trim: bool) -> list[Row]:
    start, stop = (len(inputs.batches) * at // count for at in (number, number + 1))
    return [row for batch in inputs.batches[start:stop] for row in _aligned(device, inputs.record, batch, trim)]


def _probabilities(row: Row, of_states: np.ndarray) -> np.ndarray:
    """Of each letter of a row, from those of its trace: S, N, an N for each residue, B, the match, E, C, Cs and T."""
    residues, found = row.letters != DELETED, np.full(len(row.letters), np.nan, np.float32)
    if len(matched := np.flatnonzero(residues & ~row.inserted)):
        first, end = matched[0], matched[-1] + 1
        before, after = np.flatnonzero(residues[:first]), end + np.flatnonzero(residues[end:])
        found[before], found[after] = of_states[2:][: len(before)], of_states[-1 - len(after) : -1]
        found[first:end] = np.where(residues[first:end], of_states[3 + len(before) :][: end - first], np.nan)
    return found


def _trimmed(row: Row) -> Row:
    nodes = np.cumsum(~row.inserted)
    return row.take(~row.inserted | ((nodes > 0) & (nodes < nodes[-1])))


def _mapped_rows(hmm: "HMM", text: AlignmentText, trim: bool) -> list[Row]:
    msa, columns = text.parse(hmm.alphabet.type), hmm.__getstate__().get("map")
    if columns is None or msa.checksum() != hmm.checksum:
        raise InputError(f'{text.place}: the checksum of profile "{hmm.name}" shows that it was not built of this.')
    rows = rows_of(msa.textize(), np.isin(np.arange(len(msa)) + 1, np.asarray(columns)[1:]))
    return list(map(_trimmed, rows) if trim else rows)


def _stacked(parts: list[list[Row]], mask: str | None, *paths: tuple[str, ...]) -> ProfileAlignment:
    alignment = ProfileAlignment(list(chain.from_iterable(parts)), mask=mask)
    spare_inputs([alignment], list(chain(*paths)))
    return alignment
