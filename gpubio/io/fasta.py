"""A streaming FASTA reader. It splits records and leaves the meaning of their letters to the caller."""

from collections.abc import Iterator
from typing import NamedTuple

from gpubio.errors import InputError
from gpubio.io.source import Source, decode

_KNOWN_STARTS = {b"HMMER": "a profile file", b"@": "FASTQ", b"LOCUS": "GenBank", b"ID ": "EMBL or UniProt text"}


class Record(NamedTuple):
    header: bytes  # the first line, without ">"
    body: bytes  # the lines after it, line ends and all
    line: int  # of the header, from 1

    def line_of(self, position: int) -> int:
        """The line that holds `body[position]`."""
        return self.line + 1 + self.body.count(b"\n", 0, position)


def split_header(header: bytes) -> tuple[str, str]:
    """The name, which is the first word, and the description, which is the rest."""
    name, description = (*header.split(None, 1), b"", b"")[:2]
    return decode(name), decode(description.rstrip())


def read_fasta(source: Source) -> Iterator[Record]:
    """Yield each record in turn, holding only one block of the file and one record in memory."""
    line, in_preamble = 0, True
    for text in _split_records(source):
        if in_preamble:
            _check_preamble(source, text)
            in_preamble = False
        else:
            header, _, body = text.partition(b"\n")
            yield Record(header, body, line)
        line += text.count(b"\n") + 1


def _split_records(source: Source) -> Iterator[bytes]:
    """The text between record marks. The first piece is what precedes the first mark, after one line end."""
    started: list[bytes] = []
    held, first = b"\n", True
    for block in source.blocks():
        *whole, rest = (held + block).split(b"\n>")
        if whole:
            whole[0], started, first = b"".join([*started, whole[0]]), [], False
            yield from whole
        elif first:
            _check_preamble(source, b"".join([*started, rest]))
        held = b"\n" if rest.endswith(b"\n") else b""
        started.append(rest.removesuffix(held))
    yield b"".join(started)


def _check_preamble(source: Source, text: bytes) -> None:
    if found := text.lstrip():
        line = text.count(b"\n", 0, len(text) - len(found))
        guess = next(
            (f" It looks like {kind}." for start, kind in _KNOWN_STARTS.items() if found.startswith(start)), ""
        )
        shown = decode(found[:40].partition(b"\n")[0])
        raise InputError.at(source.name, line, f'expected a FASTA header starting with ">", found {shown!r}.{guess}')
