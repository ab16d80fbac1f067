"""Writes an alignment of any alphabet as text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpubio.errors import UsageError
from gpubio.io.files.output import format_suffix, open_output
from gpubio.io.files.source import PathLike

GAP = ord("-")
_STRONG = ("STA", "NEQK", "NHQK", "NDEQ", "QHRK", "MILV", "MILF", "HY", "FYW")
_WEAK = ("CSA", "ATV", "SAG", "STNK", "STPA", "SGND", "SNDEQK", "NDEQHK", "NEQHRK", "FVLIM", "HFY")
SUFFIXES = {
    "fasta": (".afa",),
    "clustal": (".aln", ".clustal", ".clw"),
    "phylip": (".phy", ".phylip"),
    "nexus": (".nex", ".nxs", ".nexus"),
    "msf": (".msf",),
    "pir": (".pir",),
    "stockholm": (".sto", ".sth", ".stk", ".stockholm"),
}


@dataclass(frozen=True)
class Text:
    """What a file says of an alignment."""

    names: Sequence[str]
    descriptions: Sequence[str]
    letters: NDArray[np.uint8]  # (sequences, columns), with "-" for a gap
    alphabet: str  # protein, DNA or RNA
    residues_before: Sequence[int] | None = None  # for each row; if given, Clustal lines end with a residue's number


def choose_format(path: PathLike, form: str | None) -> str:
    """The format that is named, or else the one that the suffix stands for, or else FASTA."""
    if form is None:
        return next((name for name, suffixes in SUFFIXES.items() if format_suffix(path) in suffixes), "fasta")
    if form.lower() not in _WRITERS:
        raise UsageError(f"the format must be one of {', '.join(_WRITERS)}, not {form!r}.")
    return form.lower()


def write_text(text: Text, path: PathLike, form: str) -> None:
    with open_output(path) as stream:
        for piece in _WRITERS[form](text):
            stream.write(piece)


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


def _labels(names: Sequence[str], space: int, least: int = 0) -> list[bytes]:
    width = max(max(map(len, names)) + space, least)
    return [name.ljust(width).encode() for name in names]


def _pieces(row: bytes, size: int) -> list[bytes]:
    return [row[start : start + size] for start in range(0, len(row), size)]


def _blocks(letters: NDArray[np.uint8], size: int) -> Iterator[list[bytes]]:
    for start in range(0, letters.shape[1], size):
        block = letters[:, start : start + size]
        yield _pieces(block.tobytes(), block.shape[1])


def _lines(labels: Sequence[bytes], rows: Sequence[bytes], in_tens: bool = False) -> bytes:
    spaced = [b" ".join(_pieces(row, 10)) for row in rows] if in_tens else rows
    return b"".join(b"%s%s\n" % line for line in zip(labels, spaced, strict=True))


def _fasta(text: Text) -> Iterator[bytes]:
    for name, description, row in zip(text.names, text.descriptions, text.letters, strict=True):
        yield b"\n".join([f">{name} {description}".rstrip().encode(), *_pieces(row.tobytes(), 60), b""])


def _pir(text: Text) -> Iterator[bytes]:
    kind = {"protein": "P1", "DNA": "DL", "RNA": "RL"}[text.alphabet]
    for name, description, row in zip(text.names, text.descriptions, text.letters, strict=True):
        yield b"\n".join([f">{kind};{name}\n{description}".encode(), *_pieces(row.tobytes(), 60), b"*\n"])


def _clustal(text: Text) -> Iterator[bytes]:
    *labels, margin = _labels([*text.names, ""], 6, 16)
    marks, counts = conservation(text.letters, text.alphabet == "protein"), list(text.residues_before or ())
    yield b"CLUSTAL format multiple sequence alignment by gpubio\n\n"
    for rows, line in zip(_blocks(text.letters, 60), _pieces(marks, 60), strict=True):
        for index in range(len(counts)):
            if residues := len(rows[index]) - rows[index].count(GAP):
                counts[index] += residues
                rows[index] += b" %d" % counts[index]
        yield b"\n%s%s%s\n" % (_lines(labels, rows), margin, line)


def _phylip(text: Text) -> Iterator[bytes]:
    labels = _labels(text.names, 1, 11)
    yield b"%6d %6d" % text.letters.shape
    for index, rows in enumerate(_blocks(text.letters, 50)):
        yield b"\n" + _lines([b" " * 11] * len(rows) if index else labels, rows, in_tens=True)


def _nexus(text: Text) -> Iterator[bytes]:
    labels = _labels([nexus_word(name) for name in text.names], 2)
    yield b"#NEXUS\nBEGIN DATA;\ndimensions ntax=%d nchar=%d;\n" % text.letters.shape
    yield f"format datatype={text.alphabet.upper()} missing=? gap=- interleave;\n\nmatrix".encode()
    for rows in _blocks(text.letters, 50):
        yield b"\n" + _lines(labels, rows)
    yield b";\nend;\n"


def nexus_word(name: str) -> str:
    return name if re.fullmatch(r"[\w.|]*[A-Za-z][\w.|]*", name) else "'" + name.replace("'", "''") + "'"


def _msf(text: Text) -> Iterator[bytes]:
    letters, labels = np.where(text.letters == GAP, ord("."), text.letters), _labels(text.names, 6, 16)
    factors, columns = np.arange(letters.shape[1]) % 57 + 1, letters.shape[1]
    checks = [int(np.frombuffer(row.tobytes().upper(), np.uint8) @ factors) % 10_000 for row in letters]
    kind = "P" if text.alphabet == "protein" else "N"
    yield f"PileUp\n\n   MSF: {columns:4}  Type: {kind}    Check: {sum(checks) % 10_000:5}   ..\n\n".encode()
    for name, check in zip(text.names, checks, strict=True):
        yield f" Name: {name} oo  Len: {columns:4}  Check: {check:5}  Weight:  1.0\n".encode()
    yield b"\n//\n"
    for rows in _blocks(letters, 50):
        yield b"\n" + _lines(labels, rows, in_tens=True)


def _stockholm(text: Text) -> Iterator[bytes]:
    if name := next((name for name in text.names if name.startswith(("#", "//"))), None):
        raise UsageError(f'Stockholm would read the name "{name}" as markup. Rename it, or choose another format.')
    yield b"# STOCKHOLM 1.0\n"
    for name, description in zip(text.names, text.descriptions, strict=True):
        yield f"#=GS {name} DE {description}\n".encode() if description else b""
    yield b"\n"
    for label, row in zip(_labels(text.names, 2), text.letters, strict=True):
        yield label + row.tobytes() + b"\n"
    yield b"//\n"


_WRITERS: dict[str, Callable[[Text], Iterator[bytes]]] = {
    "fasta": _fasta,
    "clustal": _clustal,
    "phylip": _phylip,
    "nexus": _nexus,
    "msf": _msf,
    "pir": _pir,
    "stockholm": _stockholm,
}
