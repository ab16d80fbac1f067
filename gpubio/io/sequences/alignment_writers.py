"""Writes an alignment of any alphabet as text, in parts that can be made side by side."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.io.files.output import choose_format, open_output
from gpubio.io.files.source import PathLike
from gpubio_kernels.text.strings import Strings, offsets_of

GAP = ord("-")
_STRONG = ("STA", "NEQK", "NHQK", "NDEQ", "QHRK", "MILV", "MILF", "HY", "FYW")
_WEAK = ("CSA", "ATV", "SAG", "STNK", "STPA", "SGND", "SNDEQK", "NDEQHK", "NEQHRK", "FVLIM", "HFY")
_CELLS_PER_PART = 1 << 22
BY_ROWS = ("fasta", "pir")  # the formats in which rows stand alone
SUFFIXES = {
    "fasta": (".afa", ".fa", ".fas", ".fasta", ".faa", ".fna", ".ffn", ".frn", ".fsa", ".fst", ".mfa", ".msa", ".pep"),
    "clustal": (".aln", ".clustal", ".clw"),
    "phylip": (".phy", ".phylip"),
    "nexus": (".nex", ".nxs", ".nexus"),
    "msf": (".msf",),
    "pir": (".pir",),
    "stockholm": (".sto", ".sth", ".stk", ".stockholm"),
}


Letters = NDArray[np.uint8]  # (sequences, columns), with "-" for a gap
Piece = bytes | NDArray[np.uint8]
_ALL = slice(None)


@dataclass(frozen=True)
class AlignedText:
    """What a file says of an alignment."""

    names: Sequence[str]
    descriptions: Sequence[str]
    columns: int
    letters: Callable[[slice, range], Letters]  # of these rows and columns
    alphabet: str  # protein, DNA or RNA
    residues_before: Sequence[int] | None = None  # for each row; if given, Clustal lines end with a residue's number

    @classmethod
    def of(cls, names: Sequence[str], descriptions: Sequence[str], rows: Letters, alphabet: str) -> "AlignedText":
        return cls(names, descriptions, rows.shape[1], lambda own, span: rows[own, span.start : span.stop], alphabet)


@dataclass(frozen=True)
class _Part:
    """One of the parts of a file: a share of its rows, or of its blocks of columns."""

    text: AlignedText
    index: int
    count: int

    @property
    def is_first(self) -> bool:
        return self.index == 0

    @property
    def is_last(self) -> bool:
        return self.index == self.count - 1

    def _share(self, items: int) -> slice:
        return slice(self.index * items // self.count, (self.index + 1) * items // self.count)

    def rows(self) -> tuple[slice, Letters]:
        own = self._share(len(self.text.names))
        return own, self.text.letters(own, range(self.text.columns))

    def blocks(self, size: int) -> Iterator[tuple[int, Letters]]:
        for start in range(0, self.text.columns, size)[self._share(-(-self.text.columns // size))]:
            yield start, self.text.letters(_ALL, range(start, min(start + size, self.text.columns)))


def alignment_format(path: PathLike, form: str | None) -> str:
    """The format that is named, or else the one that the suffix stands for. Without a telling suffix it is FASTA."""
    if form is not None and form.lower() not in _WRITERS:
        raise UsageError(f"the format must be one of {', '.join(_WRITERS)}, not {form!r}.")
    by_suffix = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
    return choose_format(path, by_suffix, "fasta", form and form.lower())


def format_part(text: AlignedText, form: str, part: int, parts: int) -> list[Piece]:
    """The bytes of one of `parts` consecutive parts of the file."""
    return list(_WRITERS[form](_Part(text, part, parts)))


def write_text(text: AlignedText, path: PathLike, form: str) -> None:
    parts = len(text.names) * text.columns // _CELLS_PER_PART + 1
    with open_output(path) as stream:
        for part in range(parts):
            stream.writelines(
                piece if isinstance(piece, bytes) else piece.data for piece in format_part(text, form, part, parts)
            )


def conservation(letters: NDArray[np.uint8], protein: bool) -> bytes:
    """Clustal's marks: ``*`` for one letter throughout; ``:`` and ``.`` for a strong and a weak group of residues."""
    marks = np.full(letters.shape[1], ord(" "), np.uint8)
    whole = np.flatnonzero((letters != GAP).all(axis=0))
    upper = np.frombuffer(letters[:, whole].tobytes().upper(), np.uint8).reshape(len(letters), -1)
    for mark, groups in ((".", _WEAK), (":", _STRONG)) if protein else ():
        for group in groups:
            marks[whole[np.isin(upper, list(group.encode())).all(axis=0)]] = ord(mark)
    marks[whole[(upper == upper[0]).all(axis=0)]] = ord("*")
    return marks.tobytes()


def _labels(names: Sequence[str], space: int, least: int = 0) -> Strings:
    width = max(max(map(len, names), default=0) + space, least)
    return Strings.of([name.ljust(width).encode() for name in names])


def _broken(letters: Letters, size: int, mark: bytes = b"\n") -> Letters:
    """With `mark` after every `size` letters of a row, and a line end in place of the last."""
    count, width = letters.shape
    whole, out = max(width - 1, 0) // size, np.empty((count, width + max(width - 1, 0) // size + 1), np.uint8)
    runs = out[:, : whole * (size + 1)].reshape(count, whole, size + 1)
    runs[:, :, :size], runs[:, :, size] = letters[:, : whole * size].reshape(count, whole, size), ord(mark)
    out[:, whole * (size + 1) : -1], out[:, -1] = letters[:, whole * size :], ord("\n")
    return out


def _in_turn(*columns: Strings | Letters) -> NDArray[np.uint8]:
    """The first string or row of each, then the second of each, and so on."""
    if not (count := len(columns[0])):
        return np.empty(0, np.uint8)
    each = [
        own if isinstance(own, Strings) else Strings.between(own.ravel(), offsets_of(np.full(count, own.shape[1])))
        for own in columns
    ]
    return Strings.join(each)[np.arange(count * len(each)).reshape(-1, count).T.ravel()].text()


def _headed(part: _Part, heading: Callable[[str, str], str], ending: bytes = b"") -> Iterator[Piece]:
    own, letters = part.rows()
    heads = Strings.of(
        [heading(*both).encode() for both in zip(part.text.names[own], part.text.descriptions[own], strict=True)]
    )
    yield _in_turn(heads, _broken(letters, 60), *([Strings.of([ending] * len(heads))] if ending else []))


def _fasta(part: _Part) -> Iterator[Piece]:
    return _headed(part, lambda name, description: f">{name} {description}".rstrip() + "\n")


def _pir(part: _Part) -> Iterator[Piece]:
    kind = {"protein": "P1", "DNA": "DL", "RNA": "RL"}[part.text.alphabet]
    return _headed(part, lambda name, description: f">{kind};{name}\n{description}\n", b"*\n")


def _clustal(part: _Part) -> Iterator[Piece]:
    text, labels, counts = part.text, _labels([*part.text.names, ""], 6, 16), None
    if part.is_first:
        yield b"CLUSTAL format multiple sequence alignment by gpubio\n\n"
    for start, letters in part.blocks(60):
        lines: list[Any] = [_broken(letters, 60)]
        if text.residues_before is not None:
            if counts is None:
                counts = text.residues_before + (text.letters(_ALL, range(start)) != GAP).sum(axis=1)
            counts += (residues := (letters != GAP).sum(axis=1))
            lines = [
                letters,
                Strings.of([b" %d\n" % n if own else b"\n" for n, own in zip(counts, residues, strict=True)]),
            ]
        marks = conservation(letters, text.alphabet == "protein")
        yield from (b"\n", _in_turn(labels[:-1], *lines), labels.item(-1) + marks + b"\n")


def _phylip(part: _Part) -> Iterator[Piece]:
    names = part.text.names
    if part.is_first:
        yield b"%6d %6d" % (len(names), part.text.columns)
    margins = np.full((len(names), 11), ord(" "), np.uint8)
    for start, letters in part.blocks(50):
        yield from (b"\n", _in_turn(margins if start else _labels(names, 1, 11), _broken(letters, 10, b" ")))


def _nexus(part: _Part) -> Iterator[Piece]:
    text, labels = part.text, _labels([nexus_word(name) for name in part.text.names], 2)
    if part.is_first:
        yield b"#NEXUS\nBEGIN DATA;\ndimensions ntax=%d nchar=%d;\n" % (len(text.names), text.columns)
        yield f"format datatype={text.alphabet.upper()} missing=? gap=- interleave;\n\nmatrix".encode()
    for _, letters in part.blocks(50):
        yield from (b"\n", _in_turn(labels, _broken(letters, 50)))
    if part.is_last:
        yield b";\nend;\n"


def nexus_word(name: str) -> str:
    return name if re.fullmatch(r"[\w.|]*[A-Za-z][\w.|]*", name) else "'" + name.replace("'", "''") + "'"


def _dotted(letters: Letters) -> Letters:
    return np.where(letters == GAP, np.uint8(ord(".")), letters)


def _msf(part: _Part) -> Iterator[Piece]:
    text, labels = part.text, _labels(part.text.names, 6, 16)
    if part.is_first:
        checks, kind = np.zeros(len(text.names), np.int64), "P" if text.alphabet == "protein" else "N"
        for _, letters in _Part(text, 0, 1).blocks(57):
            upper = np.frombuffer(_dotted(letters).tobytes().upper(), np.uint8).reshape(letters.shape)
            checks = (checks + upper @ np.arange(1, letters.shape[1] + 1)) % 10_000
        yield f"PileUp\n\n   MSF: {text.columns:4}  Type: {kind}    Check: {checks.sum() % 10_000:5}   ..\n\n".encode()
        entries = zip(text.names, checks.tolist(), strict=True)
        yield "".join(
            f" Name: {name} oo  Len: {text.columns:4}  Check: {n:5}  Weight:  1.0\n" for name, n in entries
        ).encode()
        yield b"\n//\n"
    for _, letters in part.blocks(50):
        yield from (b"\n", _in_turn(labels, _broken(_dotted(letters), 10, b" ")))


def _stockholm(part: _Part) -> Iterator[Piece]:
    text = part.text
    if part.is_first:
        if name := next((name for name in text.names if name.startswith(("#", "//"))), None):
            raise UsageError(f'Stockholm would read the name "{name}" as markup. Rename it, or choose another format.')
        described = zip(text.names, text.descriptions, strict=True)
        yield "".join(
            ["# STOCKHOLM 1.0\n", *(f"#=GS {n} DE {about}\n" for n, about in described if about), "\n"]
        ).encode()
    own, letters = part.rows()
    yield _in_turn(_labels(text.names, 2)[own], _broken(letters, max(text.columns, 1)))
    if part.is_last:
        yield b"//\n"


_WRITERS: dict[str, Callable[[_Part], Iterator[Piece]]] = {
    "fasta": _fasta,
    "clustal": _clustal,
    "phylip": _phylip,
    "nexus": _nexus,
    "msf": _msf,
    "pir": _pir,
    "stockholm": _stockholm,
}
