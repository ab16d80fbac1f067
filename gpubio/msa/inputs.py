"""What an alignment takes in. A file or a store is read by a task, and the plan only guesses its size."""

import logging
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio import limits
from gpubio.errors import GpubioError, InputError, UsageError
from gpubio.graph.lazy import Lazy, plan_of, then
from gpubio.graph.nodes import DataNode, Graph, List, Task
from gpubio.graph.remote import ask_client
from gpubio.graph.tasks import file_task
from gpubio.graph.tokens import digest
from gpubio.io.files.output import compression_of
from gpubio.io.files.paths import expanded, is_url, reporting_read_errors, shown
from gpubio.io.files.source import PathLike, Source
from gpubio.io.sequences.alignment_writers import GAP
from gpubio.io.sequences.chunks import Chunk
from gpubio.io.sequences.ingest import Ingest
from gpubio.io.sequences.letters import GAPS, GIVEN, LAYOUT, Record, letters_of
from gpubio.io.sequences.records import read_records
from gpubio.io.sequences.sets import SequenceInput, chunked
from gpubio.io.stores.store import is_store, read_stamp
from gpubio.msa.family import Family, Part, family_of
from gpubio.phylo import alignments
from gpubio.phylo.results import Alignment, IntegerName, are_integers, chunks_of
from gpubio.phylo.trees import Tree
from gpubio.runtime.clients import current_worker

log = logging.getLogger(__name__)
_AS_DASHES = bytes.maketrans(GAPS, b"-" * len(GAPS))
_PEEKED = 1 << 16  # bytes
_TYPICAL_LENGTH = 300
_PACKING = 4  # residues for each byte of a compressed file

FamilyInput = SequenceInput | Lazy[Any]
Filled = NDArray[np.bool_]  # which cells of an alignment hold a residue


class Size(NamedTuple):
    """About how large a family is."""

    residues: int
    sequences: int

    @property
    def length(self) -> int:
        return self.residues // max(self.sequences, 1)


class PlannedFamily(NamedTuple):
    family: Lazy[Family]
    size: Size
    paths: Sequence[PathLike] = ()


def warn(message: str) -> None:
    """From a task, to the user."""
    if not current_worker():
        log.warning(message)
        return
    with suppress(GpubioError):  # nobody is waiting
        ask_client("there is a warning", log.warning, message)


def plan_family(source: FamilyInput, alphabet: str | None, guarded: bool = False) -> PlannedFamily:
    """Pipes, URLs and objects are read now. If `guarded`, a fault that a task finds is its result, as a message."""
    if isinstance(source, Lazy):
        return PlannedFamily(Lazy(*then(source, "family", _from_value, alphabet)), size_of(source), files_of(source))
    paths = paths_in(source)
    stamps = [_stamp(path) for path in paths]
    if not paths or None in stamps:
        return held(read_family(as_sequences(source), alphabet))._replace(paths=paths)
    token, graph = digest([os.fspath(path) for path in paths], stamps, alphabet, guarded), Graph()
    reads = [
        file_task(None, os.path.realpath(expanded(path)), _read_where_planned, os.fspath(path), guarded)
        for path in paths
    ]
    key = f"family-{token}"
    graph[key] = Task(key, _checked, List(*reads), alphabet, guarded)
    return PlannedFamily(Lazy(graph, key), Size(*map(sum, zip(*map(_guess_size, paths), strict=True))), paths)


def size_of(lazy: Lazy[Any]) -> Size:
    """Nothing is known of it, so it is taken to be worth cutting into parts."""
    return Size(1000 * getattr(lazy, "columns_estimate", _TYPICAL_LENGTH), 1000)


def held(family: Family) -> PlannedFamily:
    key = f"family-{digest(family.digest(), family.sources, are_integers(family.names))}"
    return PlannedFamily(Lazy({key: DataNode(key, family)}, key), Size(len(family.letters.codes), len(family)))


def given_tree(tree: Tree) -> Lazy[Tree]:
    key = f"given-tree-{digest(tree.to_newick(), tree.names, tree.rooted)}"
    return Lazy({key: DataNode(key, tree)}, key)


def paths_in(source: Any) -> list[PathLike]:
    each = source if isinstance(source, list | tuple) else [source]
    are_paths = all(isinstance(path, str | os.PathLike) for path in each)
    return list(each) if are_paths and (each is not source or not each or os.path.lexists(expanded(each[0]))) else []


def files_of(source: Any) -> Sequence[PathLike]:
    """What an output must not overwrite."""
    return alignments.paths_in(source) if isinstance(source, Lazy) else paths_in(source)


def as_sequences(source: Any) -> Any:
    """A Dask Series or a DataArray is read, and named by its index."""
    alignments.refuse_delayed(source)
    if hasattr(source, "to_dask_array"):
        return source.compute()
    return source.to_series() if hasattr(source, "to_series") and source.ndim == 1 else source


def is_numbered(source: Any) -> bool:
    """Whether its names were given as integers."""
    if isinstance(source, Alignment):
        return chunks_of(source).origin.numbered
    return are_integers(source.keys() if hasattr(source, "keys") else getattr(source, "names", ()))


def _stamp(path: PathLike) -> tuple[Any, ...] | None:
    """What tells a file or a store from any other and from its later states. None if it can be read only once."""
    if os.fspath(path) == "-" or is_url(path):
        return None
    with reporting_read_errors(path):
        real = Path(expanded(path)).resolve()
        status = (real / "zarr.json" if is_store(path) else Path(expanded(path))).stat()
    is_lasting = stat.S_ISREG(status.st_mode) and not os.fspath(path).startswith(("/dev/fd/", "/dev/std", "/proc/"))
    return (str(real), status.st_ino, status.st_size, status.st_mtime_ns) if is_lasting else None


def _guess_size(path: PathLike) -> Size:
    if is_store(path):
        summary = read_stamp(path).get("summary", {})
        count = summary.get("sequences", 1000)
        return Size(summary.get("residues", count * summary.get("sites", _TYPICAL_LENGTH)), count)
    with reporting_read_errors(path), Path(expanded(path)).open("rb") as file:
        start, size = file.read(_PEEKED), os.fstat(file.fileno()).st_size
    if start.startswith(b">"):
        return Size(size, start.count(b">") * size // len(start))
    size *= _PACKING if compression_of(path) else 1
    return Size(size, size // _TYPICAL_LENGTH + 2)


def read_family(source: SequenceInput, alphabet: str | None = None) -> Family:
    """Anything that `read_sequences` takes. Gaps are dropped."""
    family = family_of([_read(path) for path in paths_in(source)] or [_read(source)], alphabet)
    return replace(family, names=tuple(map(IntegerName, family.names))) if is_numbered(source) else family


def in_order(chunk: Chunk) -> Chunk:
    return chunk.take(np.argsort(chunk.positions))


def _read(source: SequenceInput) -> Part:
    if isinstance(source, str | os.PathLike) and not is_store(source):
        with Source(source) as file:
            file.hold()
            ingest, batches = Ingest(file.name), list[Chunk]()
            for batch in ingest.batches(file):
                batches.append(batch)
                limits.FAMILY.check(sum(map(len, batches)), file.name)
        if current_worker() and (gapped := ingest.summary()["first_with_gaps"]):
            warn(f"{file.name}: gap characters were dropped, first from {gapped}.")
        return _part(file.name, batches)
    sequences = chunked(source, in_memory=True)
    limits.FAMILY.check(len(sequences), sequences.name)
    return Part(sequences.name, in_order(sequences.read(range(len(sequences.index)))))


def _part(source: str, batches: Iterable[Chunk]) -> Part:
    whole = Chunk.join(list(batches))
    return Part(source, Chunk.of(whole.each_sequence, whole.each_header, np.arange(len(whole))))


def _read_where_planned(path: str, given: str, guarded: bool) -> Part | str:
    """Messages call the file as the user did, if that leads to it from here."""
    try:
        return _read(given if os.path.realpath(expanded(given)) == path else path)
    except GpubioError as error:
        if guarded:
            return str(error)
        raise


def _checked(parts: Sequence[Any], alphabet: str | None, guarded: bool) -> Family | str:
    try:
        return next((part for part in parts if isinstance(part, str)), None) or family_of(parts, alphabet)
    except GpubioError as error:
        if guarded:
            return str(error)
        raise


def _from_value(value: Any, alphabet: str | None) -> Family:
    return read_family(without_gaps(value), alphabet or getattr(value, "alphabet", None))


def without_gaps(value: Any) -> SequenceInput:
    """An alignment's gaps need no warning when it comes from another analysis."""
    if hasattr(value, "items"):
        return {name: letters_of(name, row).translate(None, GAPS) for name, row in value.items()}
    if not isinstance(value, Iterable):
        raise UsageError(f"sequences are needed here, but the lazy input gave {value!r:.70}.")
    return value


def read_aligned(source: PathLike | Mapping[str, Any] | Iterable[Any], equal: bool = True) -> tuple[Part, Filled]:
    """An alignment's sequences, and which of its cells hold a residue.

    Unless rows must be `equal`, short ones end in gaps.
    """
    if isinstance(source, str | os.PathLike) and not is_store(source):
        with Source(source) as file:
            file.hold()
            name, records = file.name, list(read_records(file))
    else:
        name = GIVEN
        rows_by_name: Any = source
        if paths := paths_in(source):
            name, rows_by_name = " and ".join(map(shown, paths)), alignments.alignment(source)
        named = rows_by_name.items() if hasattr(rows_by_name, "items") else ((each.id, each) for each in rows_by_name)
        records = [Record.row(str(label), letters_of(label, row), 0) for label, row in named]
    rows = [record.body.translate(_AS_DASHES, LAYOUT) for record in records]
    if not rows:
        raise InputError(f"{name}: there are no sequences.")
    for record, row in zip(records, rows, strict=True):
        if equal and len(row) != len(rows[0]):
            cause = f'"{record.name()}" has {len(row):,} columns and "{records[0].name()}" has {len(rows[0]):,}'
            raise InputError.at(name, record.line, f"expected an alignment, but {cause}.")
    width = max(map(len, rows))
    limits.ALIGNED_CELLS.check(len(rows) * width, name)
    filled = np.array([np.frombuffer(row.ljust(width, b"-"), np.uint8) != GAP for row in rows], bool)
    ungapped = (record._replace(body=record.body.translate(None, GAPS)) for record in records)
    return _part(name, Ingest(name).batches(ungapped)), filled


def plan_aligned(source: Any) -> tuple[Graph, Any, Size]:
    """A graph, and as an argument for its tasks what `read_aligned` gives; and about how large that is."""
    if isinstance(source, Lazy):
        graph, value = plan_of(Lazy(*then(source, "aligned-rows", read_aligned)))
        return graph, value, size_of(source)
    if len(paths := paths_in(source)) == 1:
        source = paths[0]
    if isinstance(source, str | os.PathLike) and (stamp := _stamp(source)):
        node: Any = file_task(f"aligned-rows-{digest(stamp)}", stamp[0], _read_aligned_where_planned, os.fspath(source))
        return {node.key: node}, node.ref(), _guess_size(source)
    part, filled = read_aligned(source)
    rows = part.sequences
    node = DataNode(f"aligned-rows-{digest(rows.residues, rows.headers, rows.header_offsets, filled)}", (part, filled))
    return {node.key: node}, node.ref(), Size(filled.size, len(filled))


def _read_aligned_where_planned(path: str, given: str) -> tuple[Part, Filled]:
    return read_aligned(given if os.path.realpath(expanded(given)) == path else path)
