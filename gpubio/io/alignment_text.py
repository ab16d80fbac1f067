"""Reads aligned DNA from text, whose format is found from its first line."""

import re
from collections.abc import Iterable, Iterator

from gpubio.errors import InputError
from gpubio.io import phylip
from gpubio.io.dna import Pieces, Row, encode
from gpubio.io.fasta import read_fasta, split_header
from gpubio.io.nexus import read_nexus
from gpubio.io.source import BLOCK_BYTES, Source, as_text, decode

_CLUSTAL = re.compile(rb"CLUSTAL|.*(multiple sequence alignment|alignment in ClustalW format)", re.IGNORECASE)


class SniffedSource(Source):
    """A source whose first line can be seen before it is read, even on a pipe."""

    _unread = b""

    def first_line(self) -> bytes:
        """The start of the first line that is not blank."""
        self._unread = self.read()
        return as_text(self._unread[: 1 << 20]).lstrip(b" \n").partition(b"\n")[0]

    def read(self, size: int = BLOCK_BYTES) -> bytes:
        block, self._unread = self._unread, b""
        return block or super().read(size)


def alignment_format(first_line: bytes) -> str | None:
    line = first_line.strip()
    if line.startswith(b">"):
        return "FASTA"
    if line[:6].lower() == b"#nexus":
        return "NEXUS"
    if line.startswith(b"# STOCKHOLM"):
        return "Stockholm"
    return "PHYLIP" if phylip.HEADER.match(line) else "Clustal" if _CLUSTAL.match(line[:200]) else None


def read_data_sets(source: SniffedSource) -> Iterator[Iterable[Row]]:
    """The rows of each alignment in a file. FASTA is streamed; the other formats hold one data set in memory."""
    match alignment_format(first := source.first_line()):
        case "FASTA":
            yield _read_fasta(source)
        case "PHYLIP":
            yield from phylip.read_phylip(source.lines(), source.name)
        case "NEXUS":
            yield from read_nexus(b"".join(source.blocks()), source.name)
        case "Stockholm":
            yield from _read_stockholm(source)
        case "Clustal":
            yield _read_clustal(source)
        case _:
            found = f"it starts with {decode(first[:40])!r}" if first.strip() else "it is empty"
            raise InputError(
                f"{source.name}: expected an alignment in FASTA, PHYLIP, NEXUS, Clustal or Stockholm, but {found}."
            )


def _read_fasta(source: Source) -> Iterator[Row]:
    for record in read_fasta(source):
        name, description = split_header(record.header)
        yield Row(name, encode(record.body, source.name, record.line + 1, name), record.line, description)


class _Blocks:
    """Rows from lines of a name and some letters, in blocks that each give a name at most once."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._rows: dict[str, Pieces] = {}
        self.in_block: set[str] = set()

    def add(self, line: int, text: bytes) -> None:
        name, letters = phylip.split_name(text, strict=False)
        row = self._rows.setdefault(name, Pieces(name, line))
        if name in self.in_block:
            raise InputError.at(self._source, line, f'the name "{name}" is already used on line {row.line:,}.')
        self.in_block.add(name)
        row.codes += encode(letters, self._source, line, name)

    def rows(self) -> list[Row]:
        return [row.row() for row in self._rows.values()]


def _read_clustal(source: Source) -> list[Row]:
    blocks, in_body = _Blocks(source.name), False
    for line, text in enumerate(source.lines(), 1):
        if not text.strip(b" \t*:."):  # blank, or the conservation line
            blocks.in_block.clear()
        elif in_body:
            blocks.add(line, text)
        else:
            in_body = True
    return blocks.rows()


def _read_stockholm(source: Source) -> Iterator[list[Row]]:
    blocks, line = _Blocks(source.name), 0
    for line, text in enumerate(source.lines(), 1):
        if text.startswith(b"//"):
            yield blocks.rows()
            blocks = _Blocks(source.name)
        elif not text.strip():
            blocks.in_block.clear()
        elif not text.startswith(b"#"):
            blocks.add(line, text)
    if blocks.rows():
        raise InputError.at(source.name, line, 'the file ends without the "//" that closes an alignment.')
