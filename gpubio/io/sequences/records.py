"""Reads the sequences of a text file in any format, which is told by its start."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.sequences import alignment_text, marks, phylip
from gpubio.io.sequences.fasta import read_fasta
from gpubio.io.sequences.flat_files import read_flat_file
from gpubio.io.sequences.letters import LAYOUT, Record, is_protein
from gpubio.io.sequences.mega import read_mega
from gpubio.io.sequences.nexus import read_nexus
from gpubio.io.sequences.pir import is_pir, read_pir

_FIRST_LINES = {
    "FASTA": re.compile(rb">"),
    "NEXUS": re.compile(rb"#nexus", re.IGNORECASE),
    "MEGA": re.compile(rb"#mega\b(?![\t,;])", re.IGNORECASE),
    "Stockholm": re.compile(rb"# ?STOCKHOLM", re.IGNORECASE),
    "GenBank": re.compile(rb"LOCUS  ?(?!\d+ +\d+ +\d)"),
    "EMBL or UniProt": re.compile(rb"ID   \S+(;| .*;|$)"),
    "MSF": re.compile(rb"PileUp|!![AN]A_MULT|.*\bMSF: +\d"),
    "PHYLIP": phylip.HEADER,
    "Clustal": alignment_text.CLUSTAL,
}
_OF_DISTANCES = {
    "NEXUS": re.compile(rb"(?is)(?!.*\bbegin\s+(data|characters)\b).*\bbegin\s+distances\b"),
    "MEGA": re.compile(rb"(?is).*\b(datatype\s*=\s*distance|dataformat\s*=\s*(lowerleft|upperright))"),
}
_COMMENTS = re.compile(rb"(?:\s*+(?:[#;]|[CR];).*+\n)*+\s*+(?=>)")  # before the first record
_STRUCTURE = re.compile(rb"(ss|sa|aa)_(dssp|pred|conf)\b")  # HH-suite's records that are no sequences
_OTHER_STARTS = {b"HMMER": "a profile file", b"@": "FASTQ", b"##gff": "GFF", b"##fileformat=VCF": "VCF"}
_TELLING_RECORDS = 200


def _read_a3m(source: Source) -> Iterator[Record]:
    """FASTA with lines of comment, or with records of secondary structure."""
    for record in read_fasta(source):
        if not _STRUCTURE.match(record.header):
            yield record._replace(body=re.sub(rb"(?m)^[#;].*", b"", record.body))


# These are read a record at a time, and the others a data set at a time.
_STREAMED: dict[str, Callable[[Source], Iterator[Record]]] = {
    "FASTA": read_fasta,
    "A3M": _read_a3m,
    "PIR": read_pir,
    "GenBank": read_flat_file,
    "EMBL or UniProt": read_flat_file,
}
_IN_SETS: dict[str, Callable[[Source], Iterator[list[Record]]]] = {
    "PHYLIP": phylip.read_phylip,
    "NEXUS": read_nexus,
    "MEGA": read_mega,
    "Clustal": alignment_text.read_clustal,
    "Stockholm": alignment_text.read_stockholm,
    "MSF": alignment_text.read_msf,
}
ALIGNMENT_FORMATS = tuple(_IN_SETS)


def _by_first_line(source: Source) -> str | None:
    line = source.first_line().strip()[:1000]
    return next((name for name, start in _FIRST_LINES.items() if start.match(line)), None)


def format_of(source: Source) -> str | None:
    """The name of a source's format, or None if it does not hold sequences. Nothing is consumed."""
    found, start = _by_first_line(source), source.start()
    if found in ("FASTA", None) and (comments := _COMMENTS.match(start)):
        if is_pir(start := start[comments.end() :]):
            return "PIR"
        has_structure = b">ss_" in start and any(_STRUCTURE.match(part) for part in start.split(b">", 9))
        return "A3M" if comments[0].strip() or has_structure else "FASTA"
    return None if found in _OF_DISTANCES and _OF_DISTANCES[found].match(start) else found


def matrix_format_of(source: Source) -> str | None:
    """The format of a distance matrix that says what it is, as no table does. Nothing is consumed."""
    if source.first_line().strip().isdigit():
        return "PHYLIP"
    return found if (found := _by_first_line(source)) in _OF_DISTANCES and not format_of(source) else None


def holds_matrix(source: Source) -> bool:
    """Whether a source is surely a distance matrix. Nothing is consumed."""
    form = matrix_format_of(source)
    return bool(re.search(rb"\s\d+\.\d+\s", source.start())) if form == "PHYLIP" else form is not None


def _first_rows(source: Source) -> list[bytes]:
    """The letters of the first records of FASTA. Nothing is consumed."""
    records = re.split(rb"\n[ \t]*+>", b"\n" + source.start(), maxsplit=_TELLING_RECORDS)[1:]
    if len(records) > 1 and (len(records) == _TELLING_RECORDS or not source.is_short()):
        records.pop()
    return [record.partition(b"\n")[2].translate(None, LAYOUT) for record in records if not _STRUCTURE.match(record)]


def is_plain_fasta(source: Source) -> bool:
    """Whether each record is a sequence whose letters need only `unaligned_marks`. Nothing is consumed."""
    if format_of(source) != "FASTA":
        return False
    rows = _first_rows(source)
    return not marks.may_have_match_dots(rows) or marks.fasta_marks(rows)[ord(".")] == ord("*")


def unaligned_marks(source: Source) -> bytes:
    """A table for `bytes.translate`, from what a FASTA file has for stops and unknown letters. Nothing is consumed."""
    return marks.fasta_marks(_first_rows(source))


def read_records(source: Source) -> Iterator[Record]:
    """Every sequence of a file, with any gaps. An empty file has none."""
    if (form := format_of(source)) in ("FASTA", "A3M"):
        table, records = unaligned_marks(source), _STREAMED[form](source)
        are_stops = table[ord(".")] == ord("*")
        return marks.translated(records if are_stops else marks.with_matches_written(records, source.name), table)
    return chain.from_iterable(map(_with_unknown_letters, read_data_sets(source)))


def _with_unknown_letters(rows: Iterable[Record]) -> Iterator[Record]:
    first, rows = marks.split_sample(rows, 64 if isinstance(rows, list) else marks.TELLING_ROWS)
    return marks.translated(rows, marks.unknown_marks(is_protein(first)))


def read_data_sets(source: Source) -> Iterator[Iterable[Record]]:
    """The rows of each alignment in a file: a list, or an iterator if that reads to the file's end."""
    if (form := format_of(source)) is None:
        _refuse_unless_empty(source)
    elif form in ("FASTA", "A3M") and marks.has_insertions(_first_rows(source)):
        yield marks.without_insertions(_STREAMED[form](source), source.name)
    elif form in _STREAMED:
        yield marks.with_matches_written(_STREAMED[form](source), source.name)
    else:
        for rows in _IN_SETS[form](source):
            yield list(marks.with_matches_written(rows, source.name))


def _refuse_unless_empty(source: Source) -> None:
    if source.peek().startswith(ZIP_MARK):
        raise InputError(f"{source.name}: expected sequences, but this is a workbook.")
    if holds_matrix(source):
        raise InputError(f"{source.name}: expected sequences, but this looks like a distance matrix, for gpubio tree.")
    for line, text in enumerate(source.lines(), 1):
        if found := text.strip():
            kind = next((kind for start, kind in _OTHER_STARTS.items() if found.startswith(start)), None)
            hint = f"It looks like {kind}." if kind else f"gpubio also reads {', '.join([*_STREAMED, *_IN_SETS][1:])}."
            cause = f'expected a FASTA header starting with ">", found {decode(found[:40])!r}. {hint}'
            raise InputError.at(source.name, line, cause)
