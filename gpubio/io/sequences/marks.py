"""Marks whose meaning depends on the program that wrote a file. Its first records show which is meant.

======  =====================================================================================================
``.``   A gap; or a stop, from gffread; or "as in the first sequence", from alignment editors and for PAML
``?``   An unknown letter
``!``   A frameshift, from MACSE: a base that is missing, or an unknown amino acid
a-z     Residues; or in A3M, those that lie between the columns
======  =====================================================================================================
"""

import logging
import string
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from gpubio.alphabet import guess_alphabet
from gpubio.errors import InputError
from gpubio.io.sequences.letters import LAYOUT, Record

log = logging.getLogger(__name__)
TELLING_ROWS = 4  # each may be a genome
_FRAGMENT = 20  # letters in a row that show dots around them to be gaps
_INSERTIONS = string.ascii_lowercase.encode() + b"."
_DOT, _QUERY, _BANG = b".?!"


def split_sample(records: Iterable[Record], count: int) -> tuple[list[Record], Iterator[Record]]:
    """The first records, and all of them."""
    sample = list(islice(rest := iter(records), count))
    return sample, chain(sample, rest)


def unknown_marks(is_protein: bool, dots_are_stops: bool = False) -> bytes:
    """A table for `bytes.translate`, to the letters that unaligned sequences have."""
    return bytes.maketrans(b"?!.", (b"XX" if is_protein else b"N-") + (b"*" if dots_are_stops else b"."))


def fasta_marks(rows: Sequence[bytes]) -> bytes:
    """`unknown_marks` for a FASTA file whose first records have these letters."""
    text = b"".join(rows)
    is_protein = guess_alphabet(text[: 1 << 14], few_codes=True) == "protein"
    has_columns = len(rows) > 1 and len(set(map(len, rows))) == 1 and not all(row.endswith(b".") for row in rows)
    has_gaps = b"-" in text or b"...." in text or text.count(b".") > 0.2 * len(text)
    return unknown_marks(is_protein, is_protein and not (has_columns or has_gaps))


def translated(records: Iterable[Record], marks: bytes) -> Iterator[Record]:
    for record in records:
        body = record.body
        yield record._replace(body=body.translate(marks)) if _DOT in body or _QUERY in body or _BANG in body else record


def has_insertions(rows: Sequence[bytes]) -> bool:
    """Whether rows are A3M: equally long only without their lower case."""
    if len(set(map(len, rows))) < 2 or not rows[0].translate(None, _INSERTIONS):
        return False
    return len({len(row.translate(None, _INSERTIONS)) for row in rows}) == 1


def without_insertions(records: Iterable[Record], source: str) -> Iterator[Record]:
    log.warning(f"{source}: this is A3M, whose lower-case residues lie in no column. They are left out.")
    return (record._replace(body=record.body.translate(None, _INSERTIONS)) for record in records)


def may_have_match_dots(rows: Sequence[bytes]) -> bool:
    first, *others = rows[:TELLING_ROWS] or [b""]
    return _DOT not in first and any(_DOT in row and len(row) >= len(first) for row in others)


def with_matches_written(records: Iterable[Record], source: str) -> Iterator[Record]:
    """Where dots stand for the first sequence's letters, no other row ever has that letter written out."""
    sample, records = split_sample(records, TELLING_ROWS)
    if any(_DOT in record.body for record in sample[1:]):
        first, *rows = (record.body.translate(None, LAYOUT) for record in sample)
        if len(first) >= _FRAGMENT and _DOT not in first and not any(_shares_a_letter(row, first) for row in rows):
            log.info(f'{source}: "." is read as the first sequence\'s letter')
            return (matched(record, first) for record in records)
        for record, row in zip(sample[1:], rows, strict=True):
            row = row.translate(None, b"-?")
            core = row.strip(b".")
            if _DOT not in first and 2 * row.count(b".") > len(row) and (_DOT in core or len(core) < _FRAGMENT):
                cause = 'which may mean a gap or the first sequence\'s letter. Write the letters, or "-".'
                raise InputError.at(source, record.line, f'most sites are ".", {cause}')
    return records


def _shares_a_letter(row: bytes, first: bytes) -> bool:
    """True too if the two are not aligned."""
    if len(row) != len(first):
        return True
    letters = np.frombuffer(row.upper(), np.uint8)
    return bool(letters[letters == np.frombuffer(first.upper(), np.uint8)].tobytes().translate(None, b"-~_?*NX"))


def matched(record: Record, first: bytes, mark: int = _DOT) -> Record:
    """With the letters of `first` for each `mark`. A row of another length is left for the checks of its reader."""
    letters = np.frombuffer(record.body.translate(None, LAYOUT), np.uint8)
    if len(letters) != len(first):
        return record
    return record._replace(body=np.where(letters == mark, np.frombuffer(first, np.uint8), letters).tobytes())
