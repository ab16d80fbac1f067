"""Streaming readers of FASTA, and of PIR, which adds a line of description and a closing ``*`` to each record."""

import re
from collections.abc import Iterator

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source
from gpubio.io.sequences.letters import Record

_PIR_HEADER = re.compile(rb"(?:P1|F1|D[LC1]|R[LC]|N[13]|XX);(.*)")
_SPACED_TITLE = re.compile(rb"[ \t]*+\n(?=[ \t]*+\S.*+\n[ \t]*+\n\s*+\S)")  # in a file with a blank line after each


def read_fasta(source: Source) -> Iterator[Record]:
    """Each record of a text that starts with ``>``. Only one block of the file and one record are held."""
    header, line, parts, done = None, 1, list[bytes](), 0
    for block in source.blocks():
        at, (marks, ends, lines, done) = 0, _headers(block, done, source.name)
        for mark, end, next_line in zip(marks, ends, lines, strict=True):
            body = block[at:mark]
            if parts:
                body, parts = b"".join([*parts, body]), []
            if header is not None:
                yield Record(header, body, line)
            header, line, at = block[mark + 1 : end], next_line, end + 1
        parts.append(block[at:])
        limits.RECORD.check(sum(map(len, parts)), f"{source.name}, line {line:,}: the record")
    if header is not None:
        yield Record(header, b"".join(parts), line)


def _headers(block: bytes, done: int, source: str) -> tuple[list[int], list[int], list[int], int]:
    """Where each header starts and ends, and its line; then the lines read, of which `done` came before the block."""
    text = np.frombuffer(block, np.uint8)
    marks, ends = np.flatnonzero(text == ord(">")), np.flatnonzero(text == ord("\n"))
    rows = np.searchsorted(ends, marks)
    is_first = np.diff(rows, prepend=-1) > 0  # a header may hold more
    marks, rows = marks[is_first], rows[is_first]
    for at in np.flatnonzero(text[marks - 1] != ord("\n")).tolist():
        if block[block.rfind(b"\n", 0, marks[at]) + 1 : marks[at]].strip():
            cause = 'a ">" stands inside a sequence. Were files joined that lack their last line end?'
            raise InputError.at(source, done + rows[at] + 1, cause)
    return marks.tolist(), ends[rows].tolist(), (done + rows + 1).tolist(), done + len(ends)


def is_pir(start: bytes) -> bool:
    """Whether a text that starts with ``>`` is PIR. FASTA can have names such as ``P1;size=9``, and end in a stop."""
    header, second, rest = (*start.lstrip()[1:].partition(b"\n>")[0].split(b"\n", 2), b"", b"")[:3]
    if not _PIR_HEADER.match(header) or re.fullmatch(rb"[A-Za-z-]{40,}|[A-Za-z-]*\*", second.strip()):
        return False
    return rest.rstrip().endswith(b"*") or not second.replace(b"-", b"A").strip().isalpha()


def read_pir(source: Source) -> Iterator[Record]:
    for record in read_fasta(source):
        spaced = _SPACED_TITLE.match(record.body)
        description, _, body = record.body[spaced.end() if spaced else 0 :].partition(b"\n")
        if not ((name := _PIR_HEADER.match(record.header)) and body.rstrip().endswith(b"*")):
            cause = 'the file starts as PIR does, so a record needs a type such as "P1;", a title, and a closing "*".'
            raise InputError.at(source.name, record.line, cause)
        header = b" ".join([b"_".join(name[1].split()), description.strip()]).rstrip()
        yield Record(header, body.rstrip()[:-1], record.line + 1 + bool(spaced))
