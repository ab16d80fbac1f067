"""Splits a profile file into records and reads their headers. The rest is parsed later, and in parallel."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.profiles.binary import is_binary, read_fields, split
from gpubio.io.profiles.profile import ProfileHeader, ProfileRecord, check_numbers

if TYPE_CHECKING:
    from pyhmmer.plan7 import HMM

_FIELD = re.compile(rb"^[ \t]*(NAME|ACC|DESC|LENG|ALPH|GA|TC|NC|STATS|NULE)[ \t]+(\S.*)$", re.MULTILINE)
_NODES = re.compile(rb"\n[ \t]*+HMM\s")
_BLANK_OR_COMMENT = re.compile(rb"(?:\s++|#.*+\n)*+")
_ALPHABETS = {"amino": "protein", "dna": "DNA", "nucleic": "DNA", "rna": "RNA"}
_CUTOFFS = ("ga", "tc", "nc")


def holds_profiles(source: Source) -> bool:
    """Nothing is consumed."""
    return is_binary(source.peek()) or _content(source.start())[1].startswith(b"HMMER")


def read_records(source: Source) -> Iterator[ProfileRecord]:
    """Each profile of a HMMER3 or HMMER2 text file, in any mix of versions, or of a pressed ``.h3m`` file."""
    if is_binary(source.peek()):
        yield from split(source)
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
    from pyhmmer.plan7 import HMMFile

    try:
        with HMMFile(io.BytesIO(record)) as file:
            hmm = next(file)
        if hmm.consensus is None:
            hmm.set_consensus(None)
    except (ValueError, EOFError, RuntimeError, StopIteration) as error:
        raise InputError(f"{place} cannot be read. {error}") from error
    names = ("match_emissions", "insert_emissions", "transition_probabilities")
    arrays = {name: np.asarray(getattr(hmm, name)) for name in names}
    statistics = np.asarray(hmm.evalue_parameters.as_vector())
    check_numbers(place, statistics, match_emissions=arrays.pop("match_emissions")[1:], **arrays)
    return hmm


def record_of(hmm: "HMM", source: str, number: int = 1, line: int = 0) -> ProfileRecord:
    """A parsed profile as a binary record."""
    record = binary(hmm)
    return read_fields(record, 0, source, number).header._replace(line=line), record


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


def _text_record(source: str, line: int, record: bytes) -> ProfileRecord:
    record = record if record.isascii() else b"\n".join(decode(text).encode() for text in record.split(b"\n"))
    if not (nodes := _NODES.search(record)):
        raise InputError.at(source, line, "this profile has no HMM line.")
    found = _FIELD.findall(record, 0, nodes.start())
    fields = {key.decode(): value.strip() for key, value in found}
    word = {key: fields[key].split()[0].decode() for key in ("NAME", "ACC", "LENG", "ALPH") if key in fields}
    try:
        alphabet = _ALPHABETS.get(word["ALPH"].lower(), "")
        cutoffs = {key: _cutoff(fields[key.upper()], alphabet) for key in _CUTOFFS if key.upper() in fields}
        length, description = int(word["LENG"]), fields.get("DESC", b"").decode()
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
        header.check_usable(source, calibrated=True)  # as it is read, which is done only once
        return record_of(parse(record, header.place(source)), source, line=line)
    header.check_usable(source, calibrated="STATS" in fields)
    return header, record


def _cutoff(text: bytes, alphabet: str) -> list[float]:
    words = text.replace(b";", b" ").split()
    sequence, domain = words[:2] if alphabet == "protein" else words[:1] * 2
    return [float(sequence), float(domain)]
