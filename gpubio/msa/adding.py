"""Adds sequences to an alignment whose columns stay as they are. Each is aligned alone, so chunks are independent."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio import limits
from gpubio.errors import InputError
from gpubio.graph.lazy import Lazy, plan_of, then
from gpubio.graph.nodes import DataNode, Graph, Key, List, Task, TaskRef, after, graph_of
from gpubio.graph.resume import resuming
from gpubio.graph.tasks import file_task, work_task
from gpubio.graph.tokens import digest
from gpubio.graph.work import Placement, Work
from gpubio.graph.writing import ordered_output
from gpubio.io.files.source import PathLike
from gpubio.io.sequences import sequence_store
from gpubio.io.sequences.alignment_writers import BY_ROWS, GAP, AlignedText, format_part
from gpubio.io.sequences.chunks import Chunk
from gpubio.io.sequences.letters import GIVEN
from gpubio.io.sequences.sets import ChunkedSequences, chunked
from gpubio.msa import methods, strands
from gpubio.msa.anchors import Consensus
from gpubio.msa.family import Family, Part, family_of, names_and_descriptions, shared_words, with_rest
from gpubio.msa.inputs import (
    FamilyInput,
    Filled,
    Size,
    as_sequences,
    in_order,
    is_numbered,
    plan_aligned,
    size_of,
    without_gaps,
)
from gpubio.msa.lazy import LazyAlignment, Outline, outline_of, planned_outline
from gpubio.msa.measures import LONG, Subsequence, Words
from gpubio.msa.plan import pieces_for, profile_memory
from gpubio.msa.results import MultipleAlignment, from_rows
from gpubio.msa.writing import forget, write_in_parts
from gpubio.phylo.results import IntegerName
from gpubio_kernels.msa.cpu import layout
from gpubio_kernels.msa.cpu.layout import LEFT, MERGE, RIGHT, Scoring, Sequences
from gpubio_kernels.msa.cpu.progressive import Profile, merge_profiles
from gpubio_kernels.msa.cpu.strands import are_reversed, no_words
from gpubio_kernels.text.strings import Strings

if TYPE_CHECKING:
    from gpubio_kernels.gpu.device import Device

_COMPARED = 32  # rows of the alignment that tell how close a sequence is to it
_LEAST_RESIDUES, _MOST_RESIDUES = 1 << 16, 1 << 20  # of a chunk
_NO_LETTERS = Sequences(np.empty(0, np.uint8), np.zeros(1, np.int64))


class Block(NamedTuple):
    """Rows of the result. Its family has their names only."""

    family: Family
    rows: NDArray[np.uint8]
    suspects: tuple[str, ...] = ()  # those that look reverse-complemented, and were left so

    def __sizeof__(self) -> int:
        return self.rows.nbytes + 200 * len(self.rows)


@dataclass(frozen=True)
class Reference:
    """All that adding needs of the alignment."""

    alphabet: str
    width: int
    used: NDArray[np.int64]  # the columns that hold a residue, which are the profile's
    profile: Profile
    sample: Sequences
    words: NDArray[np.uint8] | None  # that DNA has
    consensus: Consensus | None  # of long sequences

    def __sizeof__(self) -> int:
        return self.profile.columns.nbytes + len(self.sample.codes) + (0 if self.words is None else len(self.words))


def _own_rows(aligned: tuple[Part, Filled], alphabet: str | None, source: str, are_nucleic: bool) -> Block:
    family, filled = family_of([aligned[0]], alphabet), aligned[1]
    if are_nucleic and family.alphabet == "protein" and not alphabet:
        raise InputError(f"{source}: these are DNA or RNA, but the alignment in {family.source} is of protein.")
    rows = np.full(filled.shape, GAP, np.uint8)
    rows[filled] = family.letters.codes
    return Block(family, rows)


def _reference(own: Block) -> Reference:
    """Rows have Henikoff and Henikoff's weights: each column is shared among its letters, and they among their rows."""
    coded, filled = own.family.coded(), own.rows != GAP
    used = np.flatnonzero(filled.any(axis=0))
    rows, columns = np.nonzero(filled[:, used])
    slots, size = columns * layout.SLOTS, len(used) * layout.SLOTS
    counts = np.bincount(slots + coded.codes, minlength=size)
    kinds = (counts.reshape(-1, layout.SLOTS) > 0).sum(axis=1)
    weights = np.bincount(rows, 1 / (counts[slots + coded.codes] * kinds[columns])) / coded.lengths
    each = (weights / weights.sum())[rows]
    follows = np.flatnonzero((np.diff(columns) == 1) & (np.diff(rows) == 0)) + 1
    sums = np.bincount(slots + coded.codes, each, size)
    for slot, residues in (
        (layout.RUN, follows),
        (layout.FIRST, coded.offsets[:-1]),
        (layout.LAST, coded.offsets[1:] - 1),
    ):
        sums += np.bincount(slots[residues] + slot, each[residues], size)
    words = None
    if own.family.alphabet != "protein":
        are_reversed(coded, np.arange(len(filled)), words := no_words(len(coded.codes)), learn=True)
    profile = Profile(sums.reshape(-1, layout.SLOTS).astype(np.float32), 1.0)
    sample = coded.take(np.arange(0, len(filled), math.ceil(len(filled) / _COMPARED)))
    consensus = Consensus.of(profile.columns[:, : layout.RUN]) if len(used) > LONG else None
    return Reference(own.family.alphabet, filled.shape[1], used, profile, sample, words, consensus)


def _cut(window: Chunk, part: int, parts: int) -> Chunk:
    return window.take(slice(part * len(window) // parts, (part + 1) * len(window) // parts))


def _columns(
    profile: Profile, codes: NDArray[np.uint8], is_close: bool, scoring: Scoring, spaces: list[Any]
) -> NDArray[np.int64]:
    """Each residue's column of the profile, or -1."""
    sequence, scheme = (
        Sequences(codes, np.array([0, len(codes)])),
        layout.CLOSE_RELATIVES if is_close else layout.DISTANT,
    )
    program, weights = np.array([layout.GIVEN, 0, MERGE]), np.array([profile.weight / 2])
    path = merge_profiles(program, sequence, weights, [profile], np.array([scheme]), scoring, spaces).paths
    return np.where(path == RIGHT, -1, np.cumsum(path != RIGHT) - 1)[path != LEFT]


def _columns_between_anchors(
    reference: Reference, codes: NDArray[np.uint8], scoring: Scoring, spaces: list[Any]
) -> NDArray[np.int64] | None:
    """Aligns what is left without the stretches that follow the consensus. None unless that agrees with them."""
    if reference.consensus is None or not (stretches := reference.consensus.stretches(codes)):
        return None
    whole, common = reference.profile.columns, reference.consensus.columns
    found, kept = np.full(len(codes), -1), np.ones(len(whole), bool)
    for residue, place, length in stretches:
        found[residue : residue + length] = common[place : place + length]
        kept[common[place] : common[place + length]] = False
    used, rest = np.flatnonzero(kept), found < 0
    profile = Profile(whole[used], reference.profile.weight)
    profile.columns[:, layout.FIRST :] = np.add.reduceat(whole[:, layout.FIRST :], used)  # rows that start or end there
    own = _columns(profile, codes[rest], True, scoring, spaces)
    found[rest] = np.where(own < 0, -1, used[own])
    agrees = all(
        found[residue - 1] == common[place - 1] and found[residue + length] == common[place + length]
        for residue, place, length in stretches
    )
    return found if agrees else None


def _add(
    _: "Device | None", reference: Reference, chunk: Chunk, shared: frozenset[str], source: str, adjust: bool
) -> Block:
    family = replace(family_of([Part(source, chunk)], reference.alphabet, shared), alphabet=reference.alphabet)
    suspects: tuple[str, ...] = ()
    if reference.words is not None:
        backward = are_reversed(family.coded(), np.arange(len(family)), reference.words, learn=False)
        if adjust:
            family = strands.turned_round(family, backward)
        else:
            suspects = strands.names_of(family, backward)
    coded, method, length = family.coded(), methods.default(reference.alphabet), int(reference.sample.lengths.mean())
    measure = Words(20 if method.protein else 4, length) if length > LONG else Subsequence()
    are_close = (measure.tile(None, coded, reference.sample).max(axis=1) >= method.close).tolist()
    rows, spaces = np.full((len(family), reference.width), GAP, np.uint8), list[Any]()
    pieces = (layout.split(values, coded.lengths) for values in (coded.codes, family.letters.codes))
    for row, is_close, codes, letters in zip(rows, are_close, *pieces, strict=True):
        columns = _columns_between_anchors(reference, codes, method.scoring, spaces) if is_close else None
        if columns is None:
            columns = _columns(reference.profile, codes, is_close, method.scoring, spaces)
        row[reference.used[columns[columns >= 0]]] = letters[columns >= 0]
    return Block(replace(family, letters=_NO_LETTERS), rows, suspects)


def _without_rows(block: Block) -> Block:
    return Block(replace(block.family, descriptions=(), letters=_NO_LETTERS), block.rows[:0].copy(), block.suspects)


def _check(blocks: Sequence[Block], source: str) -> None:
    uses = Counter(name for block in blocks for name in block.family.names)
    if repeated := [f'"{name}"' for name, count in uses.items() if count > 1]:
        cause = "names must be distinct, from the alignment's too, but these are repeated"
        raise InputError(f"{source}: {cause}: {with_rest(repeated, len(repeated))}.")
    strands.warn_of(source, [name for block in blocks for name in block.suspects])


def _joined(blocks: Sequence[Block], source: str, as_name: type[str]) -> MultipleAlignment:
    _check(blocks, source)
    limits.check_memory(7 * sum(block.rows.size for block in blocks), f"{source}: the alignment", "write() needs less.")
    names, descriptions, turned = (
        tuple(chain.from_iterable(getattr(block.family, part) for block in blocks))
        for part in ("names", "descriptions", "reversed")
    )
    sources = (*blocks[0].family.sources, source)
    family = Family(sources, tuple(map(as_name, names)), descriptions, _NO_LETTERS, blocks[0].family.alphabet, turned)
    return from_rows(family, np.concatenate([block.rows for block in blocks]))


def _without_residues(chunk: Chunk) -> Chunk:
    return replace(chunk, residues=b"", offsets=np.zeros_like(chunk.offsets))


def _headers(chunks: Sequence[Chunk]) -> Strings:
    return in_order(Chunk.join(chunks)).each_header


def _own_outline(own: Block) -> Outline:
    return outline_of(own.family)


def _names(headers: Strings) -> Sequence[str]:
    return names_and_descriptions(headers)[0]


def _outline(own: Outline, new: Sequence[str], as_name: type[str]) -> Outline:
    return tuple(map(as_name, (*own[0], *new))), own[1]


def _formatted(block: Block, form: str) -> list[Any]:
    family = block.family
    return format_part(AlignedText.of(family.names, family.descriptions, block.rows, family.alphabet), form, 0, 1)


class _Additions(NamedTuple):
    """The sequences to add, as nodes."""

    name: str
    identity: Key
    are_nucleic: bool  # as far as is known
    graph: Graph  # what the nodes depend on
    headers: TaskRef
    names: Any
    windows: list[tuple[Any, Size]]  # each gives a chunk, in the order of the input


def _read_additions(sequences: ChunkedSequences) -> _Additions:
    def read(stored: range) -> Task:
        if isinstance(content := sequences.content, str):
            return file_task(None, content, sequence_store.read_chunks, *sequences.store_arguments(stored))
        return Task(None, Chunk.join, List(*(DataNode(None, content[n]) for n in stored)))

    if not len(sequences):
        raise InputError(f"{sequences.name}: there are no sequences.")
    index, identity, windows = sequences.index, sequences.identity, []
    labels = [Task((f"labels-{identity}", n), _without_residues, read(range(n, n + 1))) for n in range(len(index))]
    headers = Task(f"headers-{identity}", _headers, List(*(each.ref() for each in labels)))
    for number in np.unique(index[:, sequence_store.WINDOW]).tolist():
        rows = np.flatnonzero(index[:, sequence_store.WINDOW] == number)
        size = Size(*index[rows][:, [sequence_store.RESIDUES, sequence_store.SEQUENCES]].sum(axis=0).tolist())
        windows.append((Task(None, in_order, read(range(rows[0], rows[-1] + 1))), size))
    are_nucleic, names = sequences.summary["alphabet"] == "nucleotide", Task(None, _names, headers.ref())
    return _Additions(
        sequences.name, identity, are_nucleic, graph_of([*labels, headers]), headers.ref(), names, windows
    )


def _as_chunk(value: Any) -> Chunk:
    return in_order(Chunk.join(list(chunked(without_gaps(value), in_memory=True).windows())))


def _lazy_additions(lazy: Lazy[Any]) -> _Additions:
    """Only an alignment tells beforehand how many they are, so others stay in one part."""
    graph, key = then(lazy, "additions", _as_chunk)
    headers = Task(("headers", key), _headers, List(TaskRef(key)))
    graph[headers.key] = headers
    names: Any = Task(None, _names, headers.ref())
    size, are_nucleic = Size(size_of(lazy).residues, 1), False
    if isinstance(lazy, LazyAlignment):
        size, names = Size(len(lazy.names) * lazy.columns_estimate, len(lazy.names)), DataNode(None, lazy.names)
        are_nucleic = lazy.alphabet != "protein"
    return _Additions(GIVEN, key, are_nucleic, graph, headers.ref(), names, [(TaskRef(key), size)])


class AddingPlan:
    def __init__(
        self, alignment: Any, sequences: FamilyInput, alphabet: str | None, adjust: bool, placement: Placement
    ) -> None:
        alignment, sequences = as_sequences(alignment), as_sequences(sequences)
        self._new = _lazy_additions(sequences) if isinstance(sequences, Lazy) else _read_additions(chunked(sequences))
        self._graph, self._aligned, self._size = plan_aligned(alignment)
        self._alphabet, self._adjust, self._placement = alphabet, adjust, placement
        self._as_name = IntegerName if is_numbered(sequences) and is_numbered(alignment) else str
        inputs = self._aligned.key, self._new.identity, self._as_name
        self._token = digest(gpubio.__version__, *inputs, alphabet, adjust, placement)
        self._given_outline = planned_outline(alignment)[0] if isinstance(alignment, LazyAlignment) else None
        self._in_order = all(planned_outline(x)[1] for x in (alignment, sequences) if isinstance(x, LazyAlignment))

    def _stages(self, pieces: int) -> tuple[Graph, list[TaskRef]]:
        """A graph, and its blocks of rows, the alignment's own first."""
        graph, new, token = self._graph | self._new.graph, self._new, digest(self._token, pieces)

        def put(node: Task | DataNode) -> TaskRef:
            graph[node.key] = node
            return node.ref()

        own = put(Task(f"own-rows-{token}", _own_rows, self._aligned, self._alphabet, new.name, new.are_nucleic))
        reference, blocks = put(Task(f"profile-{token}", _reference, own)), [own]
        shared = put(Task(f"shared-words-{self._token}", shared_words, new.headers))
        each = min(max(sum(size.residues for _, size in new.windows) // pieces, _LEAST_RESIDUES), _MOST_RESIDUES)
        for number, (read, (residues, count)) in enumerate(new.windows):
            # Idle threads must not read all the windows while the alignment is still being computed.
            window = put(Task((f"window-{token}", number), after, read, reference))
            parts = min(math.ceil(max(residues, count * self._size.length) / each), count)
            memory = profile_memory(Size(residues // parts, count // parts)) + 200 * self._size.length
            work = Work(
                "profiles", residues / parts * min(self._size.length, LONG), self._placement, memory, unit="cells"
            )
            for part in range(parts):
                chunk = put(Task((f"chunk-{token}", len(blocks)), _cut, window, part, parts))
                key = (f"add-{token}", len(blocks))
                blocks.append(put(work_task(key, work, _add, reference, chunk, shared, new.name, self._adjust)))
        return graph, blocks

    def _whole(self, graph: Graph, blocks: Sequence[Any]) -> Key:
        key = f"alignment-{digest(self._token, len(blocks))}"
        graph[key] = Task(key, _joined, List(*blocks), self._new.name, self._as_name)
        return key

    def lazy(self, inputs: list[PathLike]) -> LazyAlignment:
        graph, blocks = self._stages(pieces_for())
        given = self._given_outline
        earlier, own = plan_of(given) if given else (Graph(), Task(None, _own_outline, blocks[0]))
        outline = Task(f"names-{self._token}", _outline, own, self._new.names, self._as_name)
        planned: Lazy[Outline] = Lazy(graph | earlier | {outline.key: outline}, outline.key)
        whole = self._whole(graph, blocks)
        return LazyAlignment(graph, whole, planned, self._result_size(), inputs, self._write, self._in_order)

    def _result_size(self) -> Size:
        count = self._size.sequences + sum(size.sequences for _, size in self._new.windows)
        return Size(count * self._size.length, count)

    def _write(self, path: PathLike, form: str, tree_path: PathLike | None, force: bool) -> None:
        """Blocks wait on disk. A format that is written row by row then never has more than a few in memory."""
        if force:
            forget(path)
        with resuming(path, self._token) as saved:
            graph, blocks = self._stages(saved.setting("pieces", pieces_for()))
            summaries = saved.spill(graph, [block.key for block in blocks], _without_rows)
            loads = [saved.load(block.key) for block in blocks]
            if form not in BY_ROWS or tree_path is not None:
                write_in_parts(graph, TaskRef(self._whole(graph, loads)), self._result_size(), path, form, tree_path)
                return
            with ordered_output(path) as output:
                written = output.append(graph, [Task(None, _formatted, load, form) for load in loads])
                checked = Task(None, _check, List(*summaries), self._new.name)
                key = ("checked", written.key)
                graph[key] = Task(key, after, written, checked)
                Lazy(graph, key).compute()
