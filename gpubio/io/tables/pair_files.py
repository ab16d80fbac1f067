"""Pairs of genes with their r, as text, GraphML, Parquet, or the arrays of a store."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.delimited import are_plain, text_cell
from gpubio.io.files.scratch import start_flushing
from gpubio.io.stores.arrays import create_array, write_names
from gpubio.io.stores.store import StoreFormat
from gpubio_kernels.coabundance.cpu.text import NAME_PADDING, extend_lines, format_pairs

PAIRS = StoreFormat("pairs")
COLUMNS = ("gene_a", "gene_b", "r")
GRAPHML_END = b"</graph>\n</graphml>\n"
Columns = Sequence[NDArray[Any]]  # those of a `NumberedPairs`, and perhaps p-values after them
_CHUNK_PAIRS = 1 << 20
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


class NumberedPairs(NamedTuple):
    """Pairs, with each gene as its row's number in its table."""

    a: NDArray[np.uint32]
    b: NDArray[np.uint32]
    r: NDArray[np.float32]


NO_PAIRS = NumberedPairs(np.zeros(0, np.uint32), np.zeros(0, np.uint32), np.zeros(0, np.float32))


class _Packed(NamedTuple):
    text: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, cells: Sequence[bytes]) -> "_Packed":
        return cls(np.frombuffer(b"".join([*cells, bytes(NAME_PADDING)]), np.uint8), np.cumsum([0, *map(len, cells)]))

    def sizes(self, chosen: NDArray[np.uint32]) -> NDArray[np.int64]:
        return self.starts[1:][chosen] - self.starts[chosen]


@dataclass(frozen=True)
class Lines:
    """Turns pairs into lines of text. Threads may share it."""

    first: _Packed
    second: _Packed
    longest: int  # of two names
    marks: Sequence[bytes]  # what follows r, and each further column

    @classmethod
    def of(cls, first: _Packed, second: _Packed, marks: Sequence[bytes]) -> "Lines":
        return cls(first, second, sum(int(np.diff(side.starts).max(initial=0)) for side in (first, second)), marks)

    def __call__(self, columns: Columns) -> NDArray[np.uint8]:
        a, b, r, *others = columns
        extended = any(self.marks)
        sizes = self.first.sizes(a) + self.second.sizes(b) if extended or self.longest >= 256 else None
        text = np.empty(
            (self.longest * len(r) if sizes is None else sizes.sum()) + 10 * len(r) + NAME_PADDING, np.uint8
        )
        text = text[: format_pairs(a, b, r, self.first, self.second, text)]
        if sizes is None or not extended:
            return text
        marks = [np.broadcast_to(np.frombuffer(mark, np.uint8), (len(r), len(mark))) for mark in self.marks]
        fields = (field for pair in zip(map(_scientific, others), marks[1:], strict=True) for field in pair)
        endings = np.ascontiguousarray(np.hstack([marks[0], *fields]))
        whole = np.empty(len(text) + endings.size + 1, np.uint8)
        return whole[: extend_lines(text, np.cumsum(sizes + 9 + (r < 0)), endings, whole)]


def _scientific(values: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Each value from 0 to 1 with four digits, as ``1.234e-05``, with a zero byte unless its exponent has three."""
    values = np.where(values < 1e-300, 0.0, values)
    exponents = -np.floor(np.log10(np.where(values > 0, values, 1))).astype(np.int64)
    digits = np.rint(values * 10.0**exponents * 1000).astype(np.int64)
    exponents, digits = exponents - (digits >= 10_000), np.where(digits >= 10_000, 1000, digits)
    text = np.tile(np.frombuffer(b"0.000e-000", np.uint8), (len(values), 1))
    for place, number in ((0, digits // 1000), (2, digits // 100), (3, digits // 10), (4, digits)):
        text[:, place] += (number % 10).astype(np.uint8)
    for place, number in ((7, exponents // 100), (8, exponents // 10), (9, exponents)):
        text[:, place] += (number % 10).astype(np.uint8)
    text[exponents < 100, 7], text[exponents == 0, 6] = 0, ord("+")
    return text


def _texts(names: Sequence[Any]) -> Sequence[str]:
    return names if not names or isinstance(names[0], str) else [str(name) for name in names]


def _cells(names: Sequence[str], separator: bytes) -> _Packed:
    if not are_plain(names, separator):
        return _Packed.of([text_cell(name, separator) + separator for name in names])
    text = "\n".join([*names, ""]).encode(errors="backslashreplace")
    ends, text = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1, text.replace(b"\n", separator)
    return _Packed(np.frombuffer(text + bytes(NAME_PADDING), np.uint8).copy(), np.concatenate([[0], ends]))


def text_formatter(rows: Sequence[Any], columns: Sequence[Any], separator: bytes, further: int = 0) -> Lines:
    """For lines of two names, r, and so many `further` columns of p-values."""
    first = _cells(_texts(rows), separator)
    second = first if columns is rows else _cells(_texts(columns), separator)
    return Lines.of(first, second, [*[separator] * further, b""])


def _xml(name: Any) -> bytes:
    return _NOT_XML.sub(lambda code: repr(code[0])[1:-1], escape(str(name))).encode()


def graphml_start(genes: Sequence[Any], measures: Sequence[str], directed: bool) -> bytes:
    """The head of a network of `genes`, whose edges have these `measures`."""
    lines = [b'<?xml version="1.0" encoding="UTF-8"?>', b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">']
    lines += [b'<key id="%s" for="edge" attr.name="%s" attr.type="double"/>' % (_xml(x), _xml(x)) for x in measures]
    lines.append(b'<graph edgedefault="%s">' % (b"directed" if directed else b"undirected"))
    return b"\n".join([*lines, *(b'<node id="%s"/>' % name for name in dict.fromkeys(map(_xml, genes))), b""])


def graphml_formatter(rows: Sequence[Any], columns: Sequence[Any], measures: Sequence[str]) -> Lines:
    keys = [b'<data key="%s">' % _xml(measure) for measure in measures]
    first = _Packed.of([b'<edge source="%s"' % _xml(name) for name in rows])
    second = _Packed.of([b' target="%s">%s' % (_xml(name), keys[0]) for name in columns])
    return Lines.of(first, second, [b"</data>" + following for following in (*keys[1:], b"</edge>")])


def arrow_names(names: Sequence[Any]) -> Any:
    import pyarrow as pa

    return pa.array(names, pa.large_string() if _texts(names) is names else pa.int64())


def as_arrow(headings: Sequence[str], rows: Any, columns: Any, pairs: Columns) -> Any:
    """`rows` and `columns` are from `arrow_names`."""
    import pyarrow as pa

    return pa.table([rows.take(pairs[0]), columns.take(pairs[1]), *pairs[2:]], list(headings))


class StoreEnd(NamedTuple):
    """How far a store's columns have been written. They go straight to chunk files, which end in their CRC-32C."""

    pairs: int
    checksums: tuple[int, ...]  # of the unfinished chunks


def append_to_store(folder: str, headings: Sequence[str], end: StoreEnd, columns: Columns) -> StoreEnd:
    import google_crc32c

    checksums = []
    for heading, values, checksum in zip(headings, columns, end.checksums, strict=True):
        written = end.pairs
        while len(values):
            index, at = divmod(written, _CHUNK_PAIRS)
            part, values = np.split(values, [_CHUNK_PAIRS - at])
            checksum, written = google_crc32c.extend(checksum, part.view(np.uint8)), written + len(part)
            _write_at(Path(folder, heading, "c", str(index)), at * part.itemsize, part.data)
            if not written % _CHUNK_PAIRS:
                _write_at(Path(folder, heading, "c", str(index)), _CHUNK_PAIRS * part.itemsize, _crc(checksum))
                start_flushing(Path(folder, heading, "c", str(index)))
                checksum = 0
        checksums.append(checksum)
    return StoreEnd(end.pairs + len(columns[0]), tuple(checksums))


def _crc(checksum: int) -> bytes:
    return checksum.to_bytes(4, "little")


def _write_at(path: Path, offset: int, data: Any) -> None:
    path.touch()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def begin_store(folder: str, headings: Sequence[str]) -> StoreEnd:
    for heading in headings:
        Path(folder, heading, "c").mkdir(parents=True)
    return StoreEnd(0, (0,) * len(headings))


def finish_store(group: Any, headings: Sequence[str], end: StoreEnd, names: Mapping[str, Sequence[Any]]) -> None:
    """Describe the columns, over ``pair``, and add arrays of `names`."""
    from zarr.codecs import Crc32cCodec

    folder, count = str(group.store.root), end.pairs
    kinds = [("<u4", 2**32 - 1)] * 2 + [("<f4", np.nan)] + [("<f8", np.nan)] * (len(headings) - 3)
    if count > _CHUNK_PAIRS:
        append_to_store(folder, headings, end, [np.zeros(-count % _CHUNK_PAIRS, dtype) for dtype, _ in kinds])
    for heading, (dtype, fill), checksum in zip(headings, kinds, end.checksums, strict=True):
        if 0 < count < _CHUNK_PAIRS:  # the one chunk is just as long as it needs to be
            _write_at(Path(folder, heading, "c", "0"), count * np.dtype(dtype).itemsize, _crc(checksum))
        layout = {"shape": (count,), "chunks": (max(min(count, _CHUNK_PAIRS), 1),), "dimension_names": ["pair"]}
        group.create_array(heading, dtype=dtype, fill_value=fill, compressors=Crc32cCodec(), **layout)
    for dimension, labels in names.items():
        write_labels(group, dimension, dimension, labels)


def write_labels(group: Any, name: str, dimension: str, labels: Sequence[Any]) -> None:
    """Names, which may be whole numbers."""
    if labels and _texts(labels) is labels:
        write_names(group, name, dimension, labels)
    else:
        layout = {"shape": (len(labels),), "chunks": (max(len(labels), 1),), "dtype": "<i8" if labels else str}
        create_array(group, name, [dimension], **layout)[:] = np.array(labels, np.int64 if labels else object)
