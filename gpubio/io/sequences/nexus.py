"""The sequences in a NEXUS file's DATA and CHARACTERS blocks.

Biopython's reader stops at mixed data, takes no line numbers and reads a letter at a time, so this one is our own.
"""

import logging
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.sequences.dna import CODES, LETTERS
from gpubio.io.sequences.interleaved import Style, plain_blocks
from gpubio.io.sequences.letters import ALIGNED, ALIGNED_DNA, BLANKS, Pieces, Record, checked_line

log = logging.getLogger(__name__)
_TOKEN = re.compile(rb"""\s*(\[|;|=|'(?:[^']|'')*+'|"[^"]*+"|(?:\{[^{};]*+\}|\([^();]*+\)|[^\s\[;={(]++)++|\S)""")
_BRACKET = re.compile(rb"[\[\]]")
_STATE_SET = re.compile(rb"\{[^{}]*\}|\([^()]*\)")
_NUCLEIC = (b"dna", b"rna", b"nucleotide")
_PROTEIN = (b"protein", b"aminoacid", b"amino")
_NOT_SEQUENCES = (b"standard", b"continuous", b"restriction", b"binary")
_EQUATE = re.compile(rb"(\S)\s*=\s*(\{[^{}]*\}|\([^()]*\)|\S)")


class Token(NamedTuple):
    text: bytes
    line: int

    def name(self) -> str:
        quote = self.text[:1]  # the standard has only single ones, but BEAST's tools write double ones
        is_quoted = quote in b"'\"" and len(self.text) > 1 and self.text.endswith(quote)
        return decode(self.text[1:-1].replace(2 * quote, quote) if is_quoted else self.text)


def read_nexus(file: Source) -> Iterator[list[Record]]:
    """The rows of each matrix."""
    settings: dict[bytes, bytes] = {}
    taxa: list[Token] = []
    source, block, found, others = file.name, b"", False, list[InputError]()
    for first, *rest in commands(file.text(), source):
        command = first.text.lower()
        if command == b"begin":
            block = rest[0].text.lower() if rest else b""
            settings = {key: value for key, value in settings.items() if key == b"ntax"}
        elif block in (b"taxa", b"data", b"characters"):
            if command in (b"dimensions", b"format"):
                settings |= settings_of(rest)
            elif command == b"taxlabels":
                taxa = rest
            elif command == b"eliminate":
                raise InputError.at(source, first.line, "ELIMINATE is not supported.")
            elif command == b"matrix" and (kind := settings.get(b"datatype", b"").lower()) in _NOT_SEQUENCES:
                cause = f"the data type is {decode(kind)}, but DNA, RNA or protein is needed."
                others.append(InputError.at(source, first.line, cause))
            elif command == b"matrix":
                found = True
                yield _Matrix(settings, source, first.line).read(rest, taxa)
    if not found:
        raise others[0] if others else InputError(f"{source}: this NEXUS file has no DATA or CHARACTERS block.")
    for other in others:
        log.warning(f"{other} That matrix is left out.")


def commands(text: bytes, source: str) -> Iterator[list[Token]]:
    """Each command's words, without comments."""
    command: list[Token] = []
    position = counted = text[: 1 << 20].lower().find(b"#nexus") + len(b"#nexus")
    line = 1 + text.count(b"\n", 0, position)
    in_first_block = False
    while match := _TOKEN.match(text, position):
        ends, counted, position = text.count(b"\n", counted, match.start(1)), match.start(1), match.end()
        line += ends
        if in_first_block and ends > 1 and len(command) > 1:
            in_first_block = False
            if later := _later_blocks(text, text.rfind(b"\n", 0, counted) + 1, command[1:], line):
                command += later[0]
                position = later[1]
                continue
        if match[1] == b"[":
            depth = 1
            while depth:
                if not (bracket := _BRACKET.search(text, position)):
                    raise InputError.at(source, line, "this comment is never closed.")
                depth, position = depth + (1 if bracket[0] == b"[" else -1), bracket.end()
        elif match[1] != b";":
            in_first_block = in_first_block if command else match[1].lower() == b"matrix"
            command.append(Token(match[1], line))
        elif command:
            yield command
            command = []
    if command and command[0].text.lower() not in (b"end", b"endblock"):
        raise InputError.at(source, command[0].line, f'the file ends before the ";" of {command[0].name()!r}.')


def _later_blocks(text: bytes, at: int, first: list[Token], line: int) -> tuple[list[Token], int] | None:
    """The words of one block that holds all plain ones after the `first` of a matrix, and where those end."""
    names = [next(words).text for _, words in groupby(first, key=lambda token: token.line)]
    if any(b"\n" in name for name in names) or not (plain := plain_blocks(text, at, names, Style(ALIGNED, BLANKS))):
        return None
    rows = enumerate(zip(names, plain.letters, strict=True), line)
    words = [Token(word, number) for number, (name, letters) in rows for word in (name, letters.tobytes())]
    return (words, plain.end) if plain.letters.size else None


def settings_of(tokens: list[Token]) -> dict[bytes, bytes]:
    words, settings = [token.text for token in reversed(tokens)], {}
    while words:
        key, value = words.pop().lower(), b"yes"
        if len(words) > 1 and words[-1] == b"=":
            _, value = words.pop(), words.pop()
            value += words.pop() if words and words[-1].startswith(b"(") else b""
        settings[key] = value.strip(b"'\"")
    return settings


def _ambiguity_code(states: re.Match[bytes]) -> bytes:
    """R for {AG}. A set of states that are not bases becomes one symbol that is not DNA either."""
    code = int(np.bitwise_or.reduce(list(states[0][1:-1].translate(CODES, BLANKS + b",")), initial=0))
    return LETTERS[code].encode() if code < len(LETTERS) else b"#"


class _Matrix:
    def __init__(self, settings: dict[bytes, bytes], source: str, line: int) -> None:
        self._settings, self._source, self._line = settings, source, line
        for key in (b"transpose", b"tokens"):
            if self._is_on(key):
                raise self._error(f"FORMAT {key.decode().upper()} is not supported.")
        self._count, self._sites = self._number(b"ntax"), self._number(b"nchar")
        limits.ALIGNMENT_ROWS.check(self._count, f"{source}, line {line:,}: NTAX")
        limits.ALIGNMENT_SITES.check(self._sites, f"{source}, line {line:,}: NCHAR")
        self._datatype = settings.get(b"datatype", b"dna").lower()
        self._datatype = b"protein" if self._datatype in _PROTEIN else self._datatype
        self._allowed = ALIGNED if self._datatype == b"protein" else ALIGNED_DNA
        self._ranges = [(0, self._sites)] if self._datatype in (*_NUCLEIC, b"protein") else self._dna_ranges()
        self._match = settings.get(b"matchchar", b"")[:1]
        self._one_letter = b"X" if self._datatype == b"protein" else _ambiguity_code
        special = {
            symbol: _STATE_SET.sub(self._one_letter, meaning)
            for symbol, meaning in _EQUATE.findall(settings.get(b"equate", b""))
            if len(meaning) == 1 or self._datatype != b"protein" or symbol not in b"BZJ"  # which are letters already
        }
        special |= {
            case(settings[key][:1]): meaning
            for key, meaning in ((b"gap", b"-"), (b"missing", b"?"))
            for case in (bytes.lower, bytes.upper)
            if settings.get(key)
        }
        self._symbols = bytes.maketrans(b"".join(special), b"".join(special.values()))

    def _error(self, cause: str, line: int = 0) -> InputError:
        return InputError.at(self._source, line or self._line, cause)

    def _is_on(self, key: bytes) -> bool:
        return self._settings.get(key, b"no").lower() != b"no"

    def _number(self, key: bytes) -> int:
        if not re.fullmatch(rb"0{0,9}[1-9]\d{0,17}", self._settings.get(key, b"")):
            raise self._error(f"the matrix needs DIMENSIONS with a positive {key.decode().upper()} before it.")
        return int(self._settings[key])

    def _dna_ranges(self) -> list[tuple[int, int]]:
        """The sites of mixed data that are DNA."""
        datatype = self._datatype
        parts = re.findall(rb"\b(\w++)\s*+:([^a-z,)]*)", datatype) if datatype.startswith(b"mixed") else []
        spans = re.sub(rb" ?- ?", b"-", b" ".join(b" ".join(span for kind, span in parts if kind in _NUCLEIC).split()))
        if not spans:
            raise self._error(f"the data type is {decode(datatype)}, but DNA, RNA or protein is needed.")
        ranges: list[tuple[int, int]] = []
        for span in spans.replace(b"-.", b"-%d" % self._sites).split():
            bounds = re.fullmatch(rb"(\d{1,12})(?:-(\d{1,12}))?", span)
            low, high = (int(bounds[1]) - 1, int(bounds[2] or bounds[1])) if bounds else (0, 0)
            if not (ranges[-1][1] if ranges else 0) <= low < high <= self._sites:
                raise self._error(f"expected rising ranges of DNA sites within NCHAR, found {decode(span)!r}.")
            ranges.append((low, high))
        used = sum(high - low for low, high in ranges)
        log.warning(f"{self._source}: the data are mixed, so only the {used:,} DNA sites of {self._sites:,} are used.")
        return ranges

    def read(self, tokens: list[Token], taxa: list[Token]) -> list[Record]:
        labelled = not self._is_on(b"nolabels") and self._settings.get(b"labels", b"").lower() != b"no"
        interleaved, rows = self._is_on(b"interleave"), dict[str, Pieces]()
        row, line, started = None, 0, 0
        for token in tokens:
            if row is None or (token.line > line if interleaved else len(row.letters) == self._sites):
                if not (labelled or taxa):
                    raise self._error("a matrix without labels needs TAXLABELS before it.")
                name = (token if labelled else taxa[started % len(taxa)]).name()
                row, line, started = self._row_named(name, token.line, rows, interleaved), token.line, started + 1
                if labelled:
                    continue
            self._extend(row, token)
        if len(rows) != self._count:
            last = f', ending with "{row.name}"' if row else ""
            raise self._error(f"NTAX promises {self._count:,} sequences, but there are {len(rows):,}{last}.")
        for row in rows.values():
            if len(row.letters) != self._sites:
                cause = f'"{row.name}" has {len(row.letters):,} sites, but NCHAR promises {self._sites:,}.'
                raise self._error(cause, row.line)
        return self._finish(list(rows.values()))

    def _row_named(self, name: str, line: int, rows: dict[str, Pieces], interleaved: bool) -> Pieces:
        key = name.replace("_", " ")  # NEXUS takes the two for the same
        if key in rows and not interleaved:
            raise self._error(f'the name "{name}" is already used on line {rows[key].line:,}.', line)
        if key not in rows and len(rows) == self._count:
            raise self._error(f'NTAX promises {self._count:,} sequences, but "{name}" is one more.', line)
        return rows.setdefault(key, Pieces(name, line))

    def _extend(self, row: Pieces, token: Token) -> None:
        """Add letters, which stay text until the row is whole, but are checked while their line is known."""
        letters, start = _STATE_SET.sub(self._one_letter, token.text.translate(self._symbols)), len(row.letters)
        if start + len(letters) > self._sites:
            cause = f'"{row.name}" does not end at the {self._sites:,} sites that NCHAR promises, but has {start:,}'
            raise self._error(f"{cause} and then {decode(token.text[:20])!r}.", token.line)
        for low, high in self._ranges:
            piece = letters[max(low - start, 0) : max(high - start, 0)]
            checked_line(piece, self._allowed, self._source, token.line, row.name, self._match)
        row.letters += letters

    def _finish(self, rows: list[Pieces]) -> list[Record]:
        first, finished = np.frombuffer(rows[0].letters, np.uint8), []
        for row in rows:
            letters = np.frombuffer(row.letters, np.uint8)
            if self._match:
                letters = np.where(letters == self._match[0], first, letters)
            text = b"".join(letters[low:high].tobytes() for low, high in self._ranges)
            if self._match and self._match in text:
                raise self._error(f'"{row.name}" comes first, so it has nothing for MATCHCHAR to match.', row.line)
            if len(checked_line(text, self._allowed, self._source, row.line, row.name, b"")) != len(text):
                raise self._error(f'"{row.name}" has quotes or no-break spaces among its letters.', row.line)
            finished.append(Record.row(row.name, text, row.line))
        return finished
