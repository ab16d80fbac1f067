"""A streaming reader of FASTA."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source
from gpubio.io.sequences.letters import Record
from gpubio_kernels.text.fasta import count_lines, marked_lines


def read_fasta(source: Source) -> Iterator[Record]:
    """Each record of a text that starts with ``>``. Only one block of the file and one record are held."""
    for done, text in record_blocks(source):
        yield from records_in(text, done, source.name)


def record_blocks(source: Source) -> Iterator[tuple[int, bytes]]:
    """The text in blocks of whole records, each with the number of lines before it."""
    parts, done = list[Any](), 0
    for block in source.blocks():
        start = block.rfind(b"\n", 0, max(mark := block.rfind(b">"), 0)) + 1
        if mark >= 0 and block[start : mark + 1].lstrip().startswith(b">"):
            if text := b"".join([*parts, memoryview(block)[:start]]):
                yield done, text
            parts, done = [], done + count_lines(text)
            block = block[start:]
        parts.append(block)
        limits.RECORD.check(sum(map(len, parts)), f"{source.name}, line {done + 1:,}: the record")
    if parts:
        yield done, b"".join(parts)


def records_in(text: bytes, done: int, source: str) -> Iterator[Record]:
    """The records of one of the `record_blocks`."""
    marks, ends, lines = _headers(text, done, source)
    for mark, end, line, following in zip(marks, ends, lines, [*marks[1:], len(text)], strict=False):
        yield Record(text[mark + 1 : end], text[end + 1 : following], line)


def _headers(block: bytes, done: int, source: str) -> tuple[list[int], list[int], list[int]]:
    """Where each header starts and ends, and its line."""
    text, (marks, ends, rows) = np.frombuffer(block, np.uint8), marked_lines(block)
    for at in np.flatnonzero(text[marks - 1] != ord("\n")).tolist():
        if block[block.rfind(b"\n", 0, marks[at]) + 1 : marks[at]].strip():
            cause = 'a ">" stands inside a sequence. Were files joined that lack their last line end?'
            raise InputError.at(source, done + rows[at] + 1, cause)
    return marks.tolist(), ends.tolist(), (done + rows + 1).tolist()
