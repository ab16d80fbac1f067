"""Splits a profile file into records and reads their headers. pyhmmer parses the rest, later and in parallel."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpubio import limits
from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.profiles import pressed

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_FIELD = re.compile(rb"^[ \t]*(NAME|ACC|DESC|LENG|ALPH|GA|TC|NC|STATS|NULE)[ \t]+(\S.*)$", re.MULTILINE)
_NODES = re.compile(rb"\n[ \t]*+HMM\s")
_BLANK_OR_COMMENT = re.compile(rb"(?:\s++|#.*+\n)*+")
_ALPHABETS = {"amino": "protein", "dna": "DNA", "nucleic": "DNA", "rna": "RNA"}
_SLACK = 0.1  # in a sum of probabilities
_CUTOFFS = {"ga": "gathering", "tc": "trusted", "nc": "noise"}


class ProfileHeader(NamedTuple):
    name: str
    accession: str
    description: str
    length: int
    alphabet: str
    cutoffs: dict[str, list[float]]  # "ga", "tc" or "nc": bits for a sequence, and for a domain
    line: int  # where its text starts, or 0

    def place(self, source: str) -> str:
        return f'{source}{f", line {self.line:,}" if self.line else ""}: profile "{self.name}"'


ProfileRecord = tuple[ProfileHeader, bytes]


def holds_profiles(source: Source) -> bool:
    """Nothing is consumed."""
    return pressed.is_pressed(source) or _content(source.start())[1].startswith(b"HMMER")


def read_records(source: Source) -> Iterator[ProfileRecord]:
    """Each profile of a HMMER3 or HMMER2 text file, in any mix of versions, or of a pressed ``.h3m`` file."""
    if pressed.is_pressed(source):
        yield from ((_header_of(_read(data, place), source.name), data) for place, data in pressed.split(source))
        return
    if b"\0" not in (start := source.start()):
        _check_start(source.name, 1, start)
    for line, text, closed in source.entries():
        _check_start(source.name, line, text)
        skipped, record = _content(text)
        if record and not closed:
            raise InputError.at(source.name, line + skipped, 'this profile has no closing "//". Is the file truncated?')
        if record:
            yield _text_record(source.name, line + skipped, record + b"//\n")


def parse(record: bytes, place: str) -> "HMM":
    _check_numbers(hmm := _read(record, place), place)
    return hmm


def _read(record: bytes, place: str) -> "HMM":
    from pyhmmer.plan7 import HMMFile

    try:
        with HMMFile(io.BytesIO(record)) as file:
            hmm = next(file)
        if hmm.consensus is None:
            hmm.set_consensus(None)
    except (ValueError, EOFError, RuntimeError, StopIteration) as error:
        raise InputError(f"{place} cannot be read. {error}") from error
    return hmm


def _check_numbers(hmm: "HMM", place: str) -> None:
    """HMMER reads any text in a number's place as 0, which is a probability of 1."""
    for name, groups in (("match_emissions", 1), ("insert_emissions", 1), ("transition_probabilities", 3)):
        with np.errstate(invalid="ignore"):
            sums = np.asarray(getattr(hmm, name)).sum(axis=1, dtype=float)
        if not (np.isfinite(sums).all() and np.isfinite(np.asarray(hmm.evalue_parameters.as_vector())).all()):
            raise InputError(f"{place} has a value that is not a number.")
        if sums.max() > groups + _SLACK:
            raise InputError(
                f"{place} is damaged: the {name.replace('_', ' ')} of node {sums.argmax():,} sum to over 1."
            )


def record_of(hmm: "HMM", source: str, line: int = 0) -> ProfileRecord:
    """A parsed profile as a binary record."""
    return _header_of(hmm, source, line), binary(hmm)


def _header_of(hmm: "HMM", source: str, line: int = 0) -> ProfileHeader:
    cutoffs = {key: list(pair) for key, name in _CUTOFFS.items() if (pair := getattr(hmm.cutoffs, name))}
    try:
        names = (hmm.name or "", hmm.accession or "", hmm.description or "")
    except UnicodeDecodeError as error:
        raise InputError.at(source, line, f"a profile's name or description is not UTF-8: {error.object!r}.") from None
    header = ProfileHeader(*names, hmm.M, _ALPHABETS.get(hmm.alphabet.type.lower(), ""), cutoffs, line)
    _check_usable(source, header, calibrated=hmm.evalue_parameters.f_lambda is not None)
    return header


def binary(hmm: "HMM") -> bytes:
    stream = io.BytesIO()
    hmm.write(stream, binary=True)
    return stream.getvalue()


def _content(text: bytes) -> tuple[int, bytes]:
    """How many blank and comment lines the text starts with, and the text after them."""
    end = _BLANK_OR_COMMENT.match(text).end()  # type: ignore[union-attr]
    return text.count(b"\n", 0, end), text[end:]


def _check_start(source: str, line: int, text: bytes) -> None:
    skipped, found = _content(text)
    if found and not found.startswith((b"HMMER3/", b"HMMER2.0", b"#")):
        shown = decode(found[:40].partition(b"\n")[0])
        hint = " It looks like FASTA: the profiles come first, then the sequences." if found.startswith(b">") else ""
        raise InputError.at(
            source, line + skipped, f'expected a profile starting with "HMMER3/", found {shown!r}.{hint}'
        )


def _check_usable(source: str, header: ProfileHeader, calibrated: bool) -> None:
    limits.PROFILE_NODES.check(header.length, header.place(source))
    if not header.alphabet:
        raise InputError(f"{header.place(source)} is not over amino acids, DNA or RNA.")
    if not calibrated:
        raise InputError(
            f"{header.place(source)} has no STATS lines, so E-values cannot be computed. Rebuild it with hmmbuild."
        )


def _text_record(source: str, line: int, record: bytes) -> ProfileRecord:
    record = record if record.isascii() else b"\n".join(decode(text).encode() for text in record.split(b"\n"))
    if not (nodes := _NODES.search(record)):
        raise InputError.at(source, line, "this profile has no HMM line.")
    found = _FIELD.findall(record, 0, nodes.start())
    fields, word = ({key.decode(): decode(part(value)) for key, value in found} for part in (bytes.strip, _first_word))
    try:
        alphabet = _ALPHABETS.get(word["ALPH"].lower(), "")
        cutoffs = {key: _cutoff(fields[key.upper()], alphabet) for key in _CUTOFFS if key.upper() in fields}
        length, description = int(word["LENG"]), fields.get("DESC", "")
        header = ProfileHeader(word["NAME"], word.get("ACC", ""), description, length, alphabet, cutoffs, line)
    except KeyError as error:
        raise InputError.at(source, line, f"this profile has no {error.args[0]} line.") from error
    except ValueError as error:
        raise InputError.at(source, line, f"this profile's header has a bad number: {error}.") from error
    if not 0 < 3 * length < len(record):
        raise InputError(f"{header.place(source)} cannot have {length:,} nodes, as its LENG line says.")
    if not record.startswith(b"HMMER3/"):
        # HMMER's reader crashes if the null model comes before the alphabet, or not at all.
        if "NULE" not in fields or list(fields).index("NULE") < list(fields).index("ALPH"):
            raise InputError(f"{header.place(source)} needs a NULE line after its ALPH line.")
        _check_usable(source, header, calibrated=True)  # as it is read, which is done only once
        return record_of(parse(record, header.place(source)), source, line)
    _check_usable(source, header, calibrated="STATS" in fields)
    return header, record


def _first_word(text: bytes) -> bytes:
    return text.split()[0]


def _cutoff(text: str, alphabet: str) -> list[float]:
    words = text.replace(";", " ").split()
    sequence, domain = words[:2] if alphabet == "protein" else words[:1] * 2
    return [float(sequence), float(domain)]
