"""Reads the sequences of a text file in any format, which is told by its start."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from gpubio.errors import InputError
from gpubio.io.files.source import Source, decode
from gpubio.io.files.unpacking import ZIP_MARK
from gpubio.io.sequences import alignment_text, fasta, phylip
from gpubio.io.sequences.flat_files import read_flat_file
from gpubio.io.sequences.letters import LAYOUT, Record, is_protein
from gpubio.io.sequences.nexus import read_nexus

_FIRST_LINES = {
    "FASTA": re.compile(rb">"),
    "NEXUS": re.compile(rb"#nexus", re.IGNORECASE),
    "Stockholm": re.compile(rb"# ?STOCKHOLM", re.IGNORECASE),
    "GenBank": re.compile(rb"LOCUS  ?(?!\d+ +\d+ +\d)"),
    "EMBL or UniProt": re.compile(rb"ID   \S+(;| .*;|$)"),
    "MSF": re.compile(rb"PileUp|!![AN]A_MULT|.*\bMSF: +\d"),
    "PHYLIP": phylip.HEADER,
    "Clustal": alignment_text.CLUSTAL,
}
# These are read a record at a time, and the others a data set at a time.
_STREAMED: dict[str, Callable[[Source], Iterator[Record]]] = {
    "FASTA": fasta.read_fasta,
    "PIR": fasta.read_pir,
    "GenBank": read_flat_file,
    "EMBL or UniProt": read_flat_file,
}
_IN_SETS: dict[str, Callable[[Source], Iterator[list[Record]]]] = {
    "PHYLIP": phylip.read_phylip,
    "NEXUS": read_nexus,
    "Clustal": alignment_text.read_clustal,
    "Stockholm": alignment_text.read_stockholm,
    "MSF": alignment_text.read_msf,
}
_OTHER_STARTS = {b"HMMER": "a profile file", b"@": "FASTQ", b"##gff": "GFF", b"##fileformat=VCF": "VCF"}
_FRAGMENT = 20  # letters in a row that show dots around them to be gaps


def format_of(source: Source) -> str | None:
    """The name of a source's format, or None if it does not hold sequences. Nothing is consumed."""
    line = source.first_line().strip()[:1000]
    found = next((name for name, start in _FIRST_LINES.items() if start.match(line)), None)
    return "PIR" if found == "FASTA" and fasta.is_pir(source.start()) else found


def holds_matrix(source: Source) -> bool:
    """Whether a source starts as PHYLIP's distances do, with a count on a line of its own. Nothing is consumed."""
    return source.first_line().strip().isdigit() and bool(re.search(rb"\s\d+\.\d+\s", source.start()))


def read_records(source: Source) -> Iterator[Record]:
    """Every sequence of a file, with any gaps. An empty file has none."""
    return chain.from_iterable(map(_with_unknown_letters, read_data_sets(source)))


def _with_unknown_letters(rows: Iterable[Record]) -> Iterable[Record]:
    """The ``?`` of alignment formats becomes N or X, which formats of unaligned sequences have too."""
    if not isinstance(rows, list):
        return rows
    unknown = b"X" if rows and is_protein(rows[:64]) else b"N"
    return [row._replace(body=row.body.replace(b"?", unknown)) for row in rows]


def read_data_sets(source: Source) -> Iterator[Iterable[Record]]:
    """The records of each data set in a file."""
    if (form := format_of(source)) is None:
        _refuse_unless_empty(source)
    elif form in _STREAMED:
        records = _STREAMED[form](source)
        first = list(islice(records, 4))
        _refuse_match_dots(first, source.name)
        yield chain(first, records)
    else:
        for rows in _IN_SETS[form](source):
            _refuse_match_dots(rows[:4], source.name)
            yield rows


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


def _refuse_match_dots(records: Sequence[Record], source: str) -> None:
    """Alignment editors write "." for "as in the first sequence". Reading those as gaps would give wrong results."""
    if not records or b"." in records[0].body:
        return
    for record in (record for record in records[1:] if b"." in record.body):
        row = record.body.translate(None, LAYOUT + b"-?")
        core = row.strip(b".")
        if 2 * row.count(b".") > len(row) and (b"." in core or len(core) < _FRAGMENT):
            cause = (
                'most sites are ".", which may mean a gap or the first sequence\'s letter. Write the letters, or "-".'
            )
            raise InputError.at(source, record.line, cause)
