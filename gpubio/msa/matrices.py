"""Substitution matrices, over the canonical letters in the order of `gpubio.alphabet`."""

import functools

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import PROTEIN
from gpubio.errors import InputError
from gpubio.io.files.source import PathLike, Source, decode

Matrix = NDArray[np.float64]

# Percentages of each amino acid in Swiss-Prot.
_PERCENTAGES = "8.25 1.37 5.45 6.75 3.86 7.07 2.27 5.96 5.84 9.66 2.42 4.06 4.70 3.93 5.53 6.56 5.34 6.87 1.08 2.92"
BACKGROUND = np.array(_PERCENTAGES.split(), float) / 99.89


@functools.cache
def named(name: str, letters: str = PROTEIN.canonical) -> Matrix:
    from scoring_matrices import ScoringMatrix

    return np.array(ScoringMatrix.from_name(name).shuffle(letters), float)


def nucleotide(match: float, transition: float, transversion: float) -> Matrix:
    return np.array([match, transversion, transition, transversion], float)[np.subtract.outer(range(4), range(4)) % 4]


def odds(bits: Matrix, background: NDArray[np.float64]) -> Matrix:
    """The odds of each pair, scaled so that a letter's mean against the background is 1."""
    ratios = 2.0**bits
    for _ in range(30):
        root = np.sqrt((ratios * background).sum(axis=1))
        ratios /= np.outer(root, root)
    return ratios


def read_matrix(path: PathLike, letters: str) -> Matrix:
    """The scores of these letters. See `read_whole_matrix`."""
    heading, scores = read_whole_matrix(path, letters)
    chosen = [heading.index(letter if letter in heading else "U") for letter in letters]
    return scores[np.ix_(chosen, chosen)]


def read_whole_matrix(path: PathLike, letters: str) -> tuple[list[str], Matrix]:
    """A matrix in BLAST's layout: a line of letters, then a row of scores for each, with or without its letter.

    Returns its letters, which must include `letters`, and its scores.
    """
    with Source(path) as source:
        source.hold()
        lines = [(number, decode(line).upper().split()) for number, line in enumerate(source.lines(), 1)]
    lines = [(number, words) for number, words in lines if words and not words[0].startswith("#")]
    heading = lines[0][1] if lines else []
    if len(letters) == 4 and "T" not in heading:
        letters = letters.replace("T", "U")
    if missing := [letter for letter in letters if letter not in heading]:
        raise InputError(f"{source.name}: the matrix's first line lacks the letters {' '.join(missing)}.")
    if len(lines) != len(heading) + 1:
        raise InputError(f"{source.name}: the matrix has {len(heading)} letters, but {len(lines) - 1} rows.")
    scores = np.zeros((len(heading), len(heading)))
    for row, letter, (number, words) in zip(scores, heading, lines[1:], strict=True):
        try:
            (row[:],) = np.array(words[words[0] == letter :], float).reshape(1, len(heading))
        except ValueError:
            row[:] = np.nan
        if not (np.abs(row) <= 1000).all():
            raise InputError.at(source.name, number, f"expected {len(heading)} scores within 1,000 for {letter}.")
    return heading, scores
