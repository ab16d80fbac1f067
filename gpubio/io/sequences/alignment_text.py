"""Clustal, Stockholm and MSF: alignments in blocks, whose lines are each a name and some letters."""

import re
from collections.abc import Iterator

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.interleaved import Lines, Style
from gpubio.io.sequences.letters import ALIGNED, BLANKS, LAYOUT, Pieces, Record, checked_line
from gpubio.io.sequences.phylip import split_name

CLUSTAL = re.compile(rb"\s*CLUSTAL|.{0,160}(multiple sequence alignment|alignment in ClustalW format)", re.IGNORECASE)
_MSF_NAME = re.compile(rb"\s*Name:\s*(\S+)\s(?:.*\s)?Len:\s*(\d{1,12})\b")
_CLUSTAL_STYLE = Style(ALIGNED, between=BLANKS + b"*:.")  # the line of conservation
_STOCKHOLM_STYLE, _MSF_STYLE = Style(ALIGNED, markup=True), Style(ALIGNED, between=LAYOUT)


class _Blocks:
    """The rows of one alignment. A block gives each name at most once."""

    def __init__(self, source: Source) -> None:
        source.hold()
        self._source = source.name
        self.rows: dict[str, Pieces] = {}
        self.descriptions: dict[str, bytes] = {}
        self.accessions: dict[str, bytes] = {}
        self.in_block: set[str] = set()

    def add(self, line: int, text: bytes) -> None:
        name, letters = split_name(text, strict=False)
        if (row := self.rows.get(name)) is None:
            row = self.rows[name] = Pieces(name, line)
            limits.ALIGNMENT_ROWS.check(len(self.rows), self._source)
        if name in self.in_block:
            raise InputError.at(self._source, line, f'the name "{name}" is already used on line {row.line:,}.')
        self.in_block.add(name)
        row.letters += checked_line(letters, ALIGNED, self._source, line, name)

    def close(self, lines: Lines, style: Style) -> None:
        """End a block, and read any plain ones that follow it."""
        if self.in_block and (plain := lines.plain_blocks(list(self.rows), style)):
            lines.skip(plain)
            for row, letters in zip(self.rows.values(), plain.letters, strict=True):
                row.letters += letters.data
            self.in_block = set(self.rows)
        else:
            self.in_block.clear()

    def records(self, dots_are_gaps: bool) -> list[Record]:
        rows = list(self.rows.values())
        for row in rows:
            if len(row.letters) != len(rows[0].letters):
                cause = (
                    f'"{row.name}" has {len(row.letters):,} sites, but "{rows[0].name}" has {len(rows[0].letters):,}.'
                )
                raise InputError.at(self._source, row.line, cause)
            if dots_are_gaps:
                row.letters = row.letters.replace(b".", b"-")
        return [row.record(self.descriptions.get(row.name, b""), self.accessions.get(row.name, b"")) for row in rows]


def read_clustal(source: Source) -> Iterator[list[Record]]:
    blocks = None
    for line, text in (lines := Lines(source)):
        if not text.strip(_CLUSTAL_STYLE.between):
            if blocks:
                blocks.close(lines, _CLUSTAL_STYLE)
        elif blocks is None or (not blocks.in_block and _is_another_heading(text)):
            if blocks:
                yield blocks.records(dots_are_gaps=False)
            blocks = _Blocks(source)
        else:
            blocks.add(line, text)
    if blocks:
        yield blocks.records(dots_are_gaps=False)


def _is_another_heading(text: bytes) -> bool:
    return bool(CLUSTAL.match(text)) and (text.split()[0] == b"CLUSTAL" or b" alignment" in text)


def read_stockholm(source: Source) -> Iterator[list[Record]]:
    blocks, is_open = _Blocks(source), False
    for line, whole in (lines := Lines(source)):
        if not (text := whole.strip()):
            blocks.close(lines, _STOCKHOLM_STYLE)
        elif text.startswith(b"//"):
            yield blocks.records(dots_are_gaps=True)
            blocks, is_open = _Blocks(source), b"STOCKHOLM" in text
        elif not text.startswith(b"#"):
            blocks.add(line, text)
        elif text.startswith(b"# STOCKHOLM"):
            if blocks.rows:
                raise InputError.at(source.name, line, 'an alignment starts here, but the last has no closing "//".')
            is_open = True
        elif text.startswith(b"#=GS") and len(words := text.split(None, 3)) == 4:
            name = decode(words[1])
            if words[2] == b"DE":
                blocks.descriptions[name] = b" ".join([blocks.descriptions.get(name, b""), words[3]]).strip()
            elif words[2] == b"AC":
                blocks.accessions[name] = words[3].split()[0]
    if blocks.rows or is_open:
        raise InputError.at(source.name, lines.line, 'the file ends without the "//" that closes an alignment.')


def read_msf(source: Source) -> Iterator[list[Record]]:
    blocks, lines, lengths = _Blocks(source), Lines(source), dict[str, int]()
    for line, text in lines:
        if text.lstrip().startswith(b"//"):
            break
        if listed := _MSF_NAME.match(text[:10_000]):
            if (name := decode(listed[1])) in lengths:
                raise InputError.at(source.name, line, f'the name "{name}" is already used.')
            blocks.rows[name], lengths[name] = Pieces(name, line), int(listed[2])
    for line, text in lines:
        if text.strip() and split_name(text, strict=False)[0] in lengths:
            blocks.add(line, text)
        elif text.strip(LAYOUT):
            raise InputError.at(source.name, line, f'"{split_name(text, strict=False)[0]}" has no "Name:" line.')
        else:
            blocks.close(lines, _MSF_STYLE)
    sites = max(lengths.values(), default=0)
    for name, row in blocks.rows.items():
        if len(row.letters) not in (lengths[name], sites):
            cause = f'"{name}" has {len(row.letters):,} sites, but this line promises {lengths[name]:,}.'
            raise InputError.at(source.name, row.line, cause)
    limits.check_held(sites * len(lengths), source.name)
    for row in blocks.rows.values():
        row.letters = row.letters.ljust(sites, b"-")  # GCG leaves out the gaps at a row's end
    yield blocks.records(dots_are_gaps=True)
