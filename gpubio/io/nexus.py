"""The DNA in a NEXUS file's DATA and CHARACTERS blocks.

Biopython's reader stops at mixed data, takes no line numbers and reads a letter at a time, so this one is our own.
"""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpubio.errors import InputError
from gpubio.io.dna import BLANKS, CODES, LETTERS, Pieces, Row, encode
from gpubio.io.source import decode

log = logging.getLogger(__name__)
_TOKEN = re.compile(rb"""\s*(\[|;|=|'(?:[^']|'')*+'|"[^"]*+"|(?:\{[^{};]*+\}|\([^();]*+\)|[^\s\[;={(]++)++|\S)""")
_BRACKET = re.compile(rb"[\[\]]")
_STATE_SET = re.compile(rb"\{[^}]*\}|\([^)]*\)")
_NUCLEIC = (b"dna", b"rna", b"nucleotide")


class _Token(NamedTuple):
    text: bytes
    line: int

    def name(self) -> str:
        return decode(self.text[1:-1].replace(b"''", b"'") if self.text.startswith(b"'") else self.text)


def read_nexus(text: bytes, source: str) -> Iterator[list[Row]]:
    """The rows of each matrix."""
    settings: dict[bytes, bytes] = {}
    taxa: list[_Token] = []
    block, found = b"", False
    for first, *rest in _commands(text, source):
        command = first.text.lower()
        if command == b"begin":
            block = rest[0].text.lower() if rest else b""
            settings = {key: value for key, value in settings.items() if key == b"ntax"}
        elif block in (b"taxa", b"data", b"characters"):
            if command in (b"dimensions", b"format"):
                settings |= _settings(rest)
            elif command == b"taxlabels":
                taxa = rest
            elif command == b"matrix":
                found = True
                yield _Matrix(settings, source, first.line).read(rest, taxa)
    if not found:
        raise InputError(f"{source}: this NEXUS file has no DATA or CHARACTERS block with a matrix.")


def _commands(text: bytes, source: str) -> Iterator[list[_Token]]:
    """Each command's words, without comments."""
    command: list[_Token] = []
    position = counted = text.lower().find(b"#nexus", 0, 1 << 20) + len(b"#nexus")
    line = 1 + text.count(b"\n", 0, position)
    while match := _TOKEN.match(text, position):
        line, counted, position = line + text.count(b"\n", counted, match.start(1)), match.start(1), match.end()
        if match[1] == b"[":
            depth = 1
            while depth:
                if not (bracket := _BRACKET.search(text, position)):
                    raise InputError.at(source, line, "this comment is never closed.")
                depth, position = depth + (1 if bracket[0] == b"[" else -1), bracket.end()
        elif match[1] != b";":
            command.append(_Token(match[1], line))
        elif command:
            yield command
            command = []
    if command and command[0].text.lower() not in (b"end", b"endblock"):
        raise InputError.at(source, command[0].line, f'the file ends before the ";" of {command[0].name()!r}.')


def _settings(tokens: list[_Token]) -> dict[bytes, bytes]:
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
        for key in (b"transpose", b"equate", b"tokens"):
            if self._is_on(key):
                raise self._error(f"FORMAT {key.decode().upper()} is not supported.")
        self._count, self._sites = self._number(b"ntax"), self._number(b"nchar")
        self._ranges = self._dna_ranges()
        special = {
            settings[key][:1]: meaning for key, meaning in ((b"gap", b"-"), (b"missing", b"?")) if key in settings
        }
        self._symbols = bytes.maketrans(b"".join(special), b"".join(special.values()))

    def _error(self, cause: str, line: int = 0) -> InputError:
        return InputError.at(self._source, line or self._line, cause)

    def _is_on(self, key: bytes) -> bool:
        return self._settings.get(key, b"no").lower() != b"no"

    def _number(self, key: bytes) -> int:
        if not re.fullmatch(rb"0*[1-9]\d{0,11}", self._settings.get(key, b"")):
            raise self._error(f"the matrix needs DIMENSIONS with a positive {key.decode().upper()} before it.")
        return int(self._settings[key])

    def _dna_ranges(self) -> list[tuple[int, int]]:
        datatype = self._settings.get(b"datatype", b"dna").lower()
        if datatype in _NUCLEIC:
            return [(0, self._sites)]
        parts = re.findall(rb"(\w+)\s*:([\d\s-]+)", datatype) if datatype.startswith(b"mixed") else []
        spans = b" ".join(span for kind, span in parts if kind in _NUCLEIC)
        ranges = [(int(low) - 1, int(high or low)) for low, high in re.findall(rb"(\d+)(?:\s*-\s*(\d+))?", spans)]
        if not ranges:
            raise self._error(f"the data type is {decode(datatype)}, and these distances need DNA or RNA.")
        used = sum(high - low for low, high in ranges)
        log.warning(f"{self._source}: the data are mixed, so only the {used:,} DNA sites of {self._sites:,} are used.")
        return ranges

    def read(self, tokens: list[_Token], taxa: list[_Token]) -> list[Row]:
        labelled = not self._is_on(b"nolabels") and self._settings.get(b"labels", b"").lower() != b"no"
        interleaved, rows = self._is_on(b"interleave"), dict[str, Pieces]()
        row, line, started = None, 0, 0
        for token in tokens:
            if row is None or (token.line > line if interleaved else len(row.codes) == self._sites):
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
            if len(row.codes) != self._sites:
                cause = f'"{row.name}" has {len(row.codes):,} sites, but NCHAR promises {self._sites:,}.'
                raise self._error(cause, row.line)
        return self._finish(list(rows.values()))

    def _row_named(self, name: str, line: int, rows: dict[str, Pieces], interleaved: bool) -> Pieces:
        key = name.replace("_", " ")  # NEXUS takes the two for the same
        if key in rows and not interleaved:
            raise self._error(f'the name "{name}" is already used on line {rows[key].line:,}.', line)
        if key not in rows and len(rows) == self._count:
            raise self._error(f'NTAX promises {self._count:,} sequences, but "{name}" is one more.', line)
        return rows.setdefault(key, Pieces(name, line))

    def _extend(self, row: Pieces, token: _Token) -> None:
        """Add letters, which stay text until the row is whole, but are checked while their line is known."""
        letters, start = _STATE_SET.sub(_ambiguity_code, token.text.translate(self._symbols)), len(row.codes)
        if start + len(letters) > self._sites:
            cause = f'"{row.name}" does not end at the {self._sites:,} sites that NCHAR promises, but has {start:,}'
            raise self._error(f"{cause} and then {decode(token.text[:20])!r}.", token.line)
        for low, high in self._ranges:
            piece = letters[max(low - start, 0) : max(high - start, 0)]
            encode(piece, self._source, token.line, row.name, self._settings.get(b"matchchar", b""))
        row.codes += letters

    def _finish(self, rows: list[Pieces]) -> list[Row]:
        first, finished = np.frombuffer(rows[0].codes, np.uint8), []
        for row in rows:
            letters = np.frombuffer(row.codes, np.uint8)
            if match := self._settings.get(b"matchchar"):
                letters = np.where(letters == match[0], first, letters)
            text = b"".join(letters[low:high].tobytes() for low, high in self._ranges)
            finished.append(Row(row.name, encode(text, self._source, row.line, row.name, b""), row.line))
        return finished
