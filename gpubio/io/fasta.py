"""A streaming FASTA reader. It splits records and leaves the meaning of their letters to the caller."""

from collections.abc import Iterator
from typing import NamedTuple

from gpubio.errors import InputError
from gpubio.io.source import Source, as_text, decode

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
    return decode(name), decode(description)


def read_fasta(source: Source, first: bytes | None = None) -> Iterator[Record]:
    """Yield each record in turn, holding only one block of the file and one record in memory.

    `first` is the block that the caller has already read, if any.
    """
    first = source.read() if first is None else first
    _check_start(source, as_text(first[:4096]))
    line, started = 1, False
    for text in source.split(b"\n>", first):
        if not started:
            started = True
            _check_start(source, text)
            if not text.strip():
                line += text.count(b"\n") + 1
                continue
            blank, _, text = text.partition(b">")
            line += blank.count(b"\n")
        header, _, body = text.partition(b"\n")
        yield Record(header, body, line)
        line += text.count(b"\n") + 1


def _check_start(source: Source, text: bytes) -> None:
    found = text.lstrip()
    if found and not found.startswith(b">"):
        line = text.count(b"\n", 0, len(text) - len(found)) + 1
        guess = next(
            (f" It looks like {kind}." for start, kind in _KNOWN_STARTS.items() if found.startswith(start)), ""
        )
        shown = decode(found[:40].partition(b"\n")[0])
        raise InputError.at(source.name, line, f'expected a FASTA header starting with ">", found {shown!r}.{guess}')
