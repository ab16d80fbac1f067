"""The tasks of a search: choose and prepare a group of profiles, filter sequences, and define domains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS
from gpubio.errors import InputError
from gpubio.io.profiles import hmmfile
from gpubio.io.profiles.parsing import read_profile
from gpubio.io.profiles.pressed import read_bytes
from gpubio.io.profiles.profile import Annotation, ProfileHeader
from gpubio.io.sequences.chunks import even_cuts, even_runs
from gpubio.search.hits import HitChunk, merge
from gpubio.search.inputs import Inputs, Numbers
from gpubio.search.options import Details
from gpubio.search.tables import tables_of
from gpubio.search.targets import Targets, distinct, members
from gpubio.search.thresholds import meets, sort_key
from gpubio_kernels.search import devices, scores
from gpubio_kernels.search.arrays import Pairs, ProfileSet
from gpubio_kernels.search.cpu import domains as domain_stage
from gpubio_kernels.search.cpu.ssv import promising_pairs
from gpubio_kernels.search.hits import DomainSettings, Hits
from gpubio_kernels.search.tables.striped import msv_tables
from gpubio_kernels.text.strings import Strings, offsets_of

_LONGEST_FOR_PYHMMER = 100_000  # residues
_SCREENED_NODES = 1 << 15  # at once
_LEAST_SHARE = 30_000_000  # cells of the domain stage; small shares would leave lanes empty


@dataclass(frozen=True)
class Group:
    """Some of a library's profiles, ready to search with."""

    numbers: Numbers
    tables: ProfileSet
    annotations: list[Annotation]
    own_stage: NDArray[np.bool_]  # which profiles take our domain stage
    hmms: list[Any]  # pyhmmer's, if any takes its stage

    def __sizeof__(self) -> int:
        return int(self.tables.starts[-1]) * (450 if self.hmms else 250)


class Survivors(NamedTuple):
    """The pairs that passed the filters before Forward."""

    targets: Targets  # only those in `pairs`
    pairs: Pairs
    counts: HitChunk  # no hits yet


class PressedRun(NamedTuple):
    """Where consecutive profiles lie in a library's pressed files."""

    first: int
    offsets: Numbers  # (profiles + 1, 2) in the .h3m and in the .h3f


def screen(path: str, run: PressedRun, targets: Targets, inputs: Inputs) -> Numbers:
    """The profiles that any of a few sequences may pass MSV with, by the tables in the ``.h3f`` file at `path`."""
    nodes, chosen = inputs.profiles.lengths[run.first :][: len(run.offsets) - 1], []
    sequences, letters = targets.sequences(), len(ALPHABETS[inputs.alphabet].symbols)
    for some in even_runs(nodes, _SCREENED_NODES):
        in_profiles, offsets = run.offsets[some.start : some.stop + 1].T
        data = np.frombuffer(read_bytes(path, offsets[0], offsets[-1] - offsets[0]), np.uint8)
        try:
            tables, said = msv_tables(data, nodes[some.start : some.stop], np.diff(offsets), letters)
            if not np.array_equal(said, in_profiles[:-1]):
                raise ValueError("it is not of the profiles beside it")
        except ValueError as error:
            raise InputError(f"{path}: cannot be read: {error}. Press the library again.") from error
        pairs, _ = promising_pairs(tables, sequences, scores.thresholds(tables, inputs.options.filters()).msv)
        chosen.append(some.start + distinct(pairs.profile))
    return np.concatenate(chosen)


def read_screened(path: str, run: PressedRun, chosen: Numbers) -> list[bytes]:
    """The `chosen` records of the ``.h3m`` file at `path`."""
    return [read_bytes(path, run.offsets[at, 0], run.offsets[at + 1, 0] - run.offsets[at, 0]) for at in chosen.tolist()]


def prepare(
    _: Any,
    records: list[bytes],
    headers: Sequence[ProfileHeader],
    first: int,
    chosen: Numbers | None,
    key: str,
    inputs: Inputs,
) -> Group | None:
    """`headers` are those from profile `first` on, and `records` are of the `chosen` among them, or of all."""
    if not records:
        return None
    chosen, source = np.arange(len(headers)) if chosen is None else chosen, inputs.profile_file
    own = list(zip(records, map(headers.__getitem__, chosen.tolist()), strict=True))
    profiles = [read_profile(record, header, source, by_pyhmmer=inputs.options.exact) for record, header in own]
    tables = replace(tables_of(profiles, ALPHABETS[inputs.alphabet]), key=key)
    own_stage = tables.regular() & (not inputs.options.exact)
    hmms = [] if own_stage.all() else [hmmfile.parse(record, header.place(source)) for record, header in own]
    return Group(first + chosen, tables, [profile.annotation for profile in profiles], own_stage, hmms)


def filter_chunk(
    device: Any,
    group: Group | None,
    targets: Targets,
    part: tuple[int, int],
    key: str,
    lists_queries: bool,
    inputs: Inputs,
    details: Details,
) -> Survivors:
    targets, counts = targets.part(*part), [HitChunk(inputs.scans)]
    if lists_queries:  # the first sets the widths of a table's header
        is_first = inputs.first_sequence[inputs.database_of(targets.positions)] == targets.positions
        listed = np.flatnonzero(is_first | details.every_query)
        counts.append(HitChunk(True, positions=targets.positions[listed], sequences=targets.labels(listed)))
    pairs = [np.empty((2, 0), np.int32)]
    for run in targets.by_tally() if group else ():
        assert group
        sequences = targets.sequences(run, key=f"{key}-{part}-{run.start}")
        candidates = devices.filter_pairs(device, group.tables, sequences, inputs.options.filters())
        pairs.append(np.array([candidates.pairs.profile, candidates.pairs.sequence + run.start], np.int32))
        if details.counts and inputs.scans:
            queries = targets.positions[members(targets.first_copy, run)]
            counts.append(_counts(True, queries, np.repeat(candidates.passed_by_sequence, targets.copy_counts[run], 0)))
        elif details.counts:
            queries = inputs.query_of(group.numbers, targets.positions[targets.first_copy[run.start]])
            counts.append(_counts(False, queries, candidates.passed_by_profile * targets.copy_counts[run.start]))
    profile, sequence = np.concatenate(pairs, axis=1)
    kept, renumbered = np.unique(sequence, return_inverse=True)
    return Survivors(targets.take(kept), Pairs(profile, renumbered.astype(np.int32)), merge(counts))


def define_domains(
    device: Any, group: Group | None, survivors: Survivors, share: tuple[int, int], inputs: Inputs, details: Details
) -> HitChunk:
    """For one of so many shares of the survivors, which have about equally many cells. The first has their counts."""
    index, count = share
    parts = [HitChunk(inputs.scans) if index else survivors.counts]
    if group and len(survivors.targets):
        pairs, lengths = survivors.pairs, survivors.targets.residues.lengths[survivors.pairs.sequence]
        order = np.lexsort((lengths, pairs.profile))
        cells = (lengths * group.tables.lengths[pairs.profile])[order]
        if index < (count := min(count, 1 + int(cells.sum()) // _LEAST_SHARE)):
            own = survivors._replace(pairs=pairs.take(order[slice(*even_cuts(cells, count)[index : index + 2])]))
            found = _find_hits(device, group, own, inputs, details)
            parts += [_for_every_copy(hits, group, survivors.targets, inputs, details) for hits in found]
    return merge(parts)


def _counts(scans: bool, queries: Numbers, passed: Numbers) -> HitChunk:
    """`passed` has the counts of the three filters before Forward."""
    some = passed[:, 0] > 0
    return HitChunk(scans, counted=queries[some], passed=np.pad(passed[some], ((0, 0), (0, 1))))


def _find_hits(device: Any, group: Group, survivors: Survivors, inputs: Inputs, details: Details) -> Iterator[Hits]:
    tables, sequences, pairs, options = group.tables, survivors.targets.sequences(), survivors.pairs, inputs.options
    filters, settings = options.filters(), DomainSettings(options.null2, options.seed, details.alignments)
    work = devices.matrix_work(device, tables, sequences)
    own = group.own_stage[pairs.profile] | (sequences.lengths[pairs.sequence] > _LONGEST_FOR_PYHMMER)
    yield from domain_stage.find_hits(tables, sequences, pairs.take(own), filters, settings, work)
    if own.all():
        return
    from gpubio.search import exact

    for passed, _, forward, _ in domain_stage.pass_forward(tables, sequences, pairs.take(~own), filters, work):
        possible = passed.take(np.isfinite(forward))  # pyhmmer stops at a sequence that no path can emit
        yield from exact.find_hits(
            group.hmms, ALPHABETS[inputs.alphabet], tables, sequences, possible, filters, settings
        )


def _for_every_copy(found: Hits, group: Group, targets: Targets, inputs: Inputs, details: Details) -> HitChunk:
    """The hits of distinct sequences, as those of the input's."""
    copies = members(targets.first_copy, found.hits["sequence"])
    rows = np.repeat(np.arange(len(found.hits)), targets.copy_counts[found.hits["sequence"]])
    hits = found.hits.take(rows)
    hits["profile"], hits["sequence"] = group.numbers[hits["profile"]], targets.positions[copies]
    profile, sequence = hits["profile"], hits["sequence"]
    query = inputs.query_of(profile, sequence)
    # HMMER keeps a hit that would be reported if the targets ended there, and its name can widen a column.
    earlier = profile if inputs.scans else sequence - inputs.first_sequence[inputs.database_of(sequence)]
    kept = (hits["domains"] > 0) & meets("", hits, inputs.options.Z or earlier + 1, profile, inputs)

    domains, named = found.domains.take(members(offsets_of(found.hits["domains"]), rows[kept])), distinct(copies[kept])
    chunk = HitChunk(
        inputs.scans,
        hits[kept],
        query[kept],
        sort_key(hits[kept], inputs.options),
        offsets_of(hits["domains"][kept]),
        domains,
        positions=targets.positions[named],
        sequences=targets.labels(named),
    )
    if details.counts:
        chunk = replace(chunk, counted=query, passed=np.tile([0, 0, 0, 1], (len(query), 1)))
    if details.alignments:
        starts = 2 * domains["first_column"]
        alignments = Strings(found.columns.view(np.uint8), starts, starts + 2 * domains["columns"]).copy()
        shown = distinct(found.hits["profile"][rows[kept]]).tolist()
        annotations = {group.numbers.item(index): group.annotations[index] for index in shown}
        chunk = replace(chunk, alignments=alignments, annotations=annotations)
    return chunk
