"""Domains' alignments as lines of text."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS
from gpubio.search.ranking import Ranking
from gpubio_kernels.search.matrices import CODE_MASK, DELETE, FAVOURED, INSERT, POSTERIOR_SHIFT, STATE_SHIFT

_DOMAINS_AT_ONCE = 512
_NARROWEST = 40
_TENTHS = np.frombuffer(b"0123456789*", np.uint8)


class Lines(NamedTuple):
    """One alignment, a character per column. The first two are empty unless the profile has them."""

    structure: str
    reference: str
    profile: str
    agreement: str
    sequence: str
    posterior: str


def lines_of(ranking: Ranking, domains: NDArray[np.intp]) -> Iterator[Lines]:
    """The lines of each of these domains."""
    for start in range(0, len(domains), _DOMAINS_AT_ONCE):
        yield from _some_lines(ranking, domains[start : start + _DOMAINS_AT_ONCE])


def _some_lines(ranking: Ranking, domains: NDArray[np.intp]) -> Iterator[Lines]:
    alphabet = ALPHABETS[ranking.inputs.profiles[0].alphabet]
    columns = np.frombuffer(b"".join([ranking.alignments[index] for index in domains.tolist()]), np.uint16)
    code, inserted, deleted = columns & CODE_MASK, columns >> STATE_SHIFT == INSERT, columns >> STATE_SHIFT == DELETE
    annotations = [
        ranking.annotations[profile] for profile in ranking.hits["profile"][ranking.domains["hit"][domains]].tolist()
    ]
    spans = list(
        zip(ranking.domains["hmm_from"][domains].tolist(), ranking.domains["hmm_to"][domains].tolist(), strict=True)
    )

    def by_node(texts: list[str]) -> NDArray[np.uint8]:
        parts = [
            text[first - 1 : last] or " " * (last - first + 1) for text, (first, last) in zip(texts, spans, strict=True)
        ]
        line = np.full(len(columns), ord("."), np.uint8)
        line[~inserted] = np.frombuffer("".join(parts).encode("ascii", "replace"), np.uint8)
        return line

    def text(line: NDArray[Any]) -> str:
        return line.astype(np.uint8, copy=False).tobytes().decode()

    consensus = by_node([annotation.consensus for annotation in annotations])
    agreement = np.where(columns & FAVOURED, np.uint8(ord("+")), np.uint8(ord(" ")))
    same = np.frombuffer(consensus.tobytes().translate(alphabet.codes), np.uint8) == code
    letters = np.frombuffer((alphabet.symbols + alphabet.symbols.lower()).encode(), np.uint8)
    lines = [
        text(by_node([annotation.structure for annotation in annotations])),
        text(by_node([annotation.reference for annotation in annotations])),
        text(consensus),
        text(np.where(same & ~deleted, consensus, agreement)),
        text(np.where(deleted, ord("-"), letters.take(code + inserted * np.uint16(len(alphabet.symbols))))),
        text(np.where(deleted, ord("."), _TENTHS.take(columns >> POSTERIOR_SHIFT & 15))),
    ]
    bounds = pairwise([0, *np.cumsum(ranking.domains["columns"][domains]).tolist()])
    for annotation, (start, end) in zip(annotations, bounds, strict=True):
        structure, reference, *rest = [line[start:end] for line in lines]
        yield Lines(annotation.structure and structure, annotation.reference and reference, *rest)


def display(lines: Lines, names: tuple[str, str], ends: tuple[int, int, int, int], width: int) -> str:
    """An alignment as the report shows it. `names` and `ends` are the profile's and then the sequence's."""
    name_width, digits = max(map(len, names)), len(str(max(ends)))
    step = max(width - name_width - 2 * digits - 5, _NARROWEST) if width else len(lines.profile)
    margin, node, residue = " " * (name_width + digits + 4), ends[0], ends[2]
    profile_name, sequence_name = (name.rjust(name_width + 2) for name in names)
    blocks = []
    for start in range(0, len(lines.profile), step):
        end = start + step
        profile, sequence = lines.profile[start:end], lines.sequence[start:end]
        next_node, next_residue = (
            node + len(profile) - profile.count("."),
            residue + len(sequence) - sequence.count("-"),
        )
        if next_residue > residue:
            first, last = str(residue).rjust(digits), str(next_residue - 1).ljust(digits)
        else:
            first = last = "-".rjust(digits)
        structure = lines.structure and f"{margin}{lines.structure[start:end]} CS\n"
        reference = lines.reference and f"{margin}{lines.reference[start:end]} RF\n"
        nodes = str(node).rjust(digits), str(next_node - 1).ljust(digits)
        blocks.append(
            f"{structure}{reference}{profile_name} {nodes[0]} {profile} {nodes[1]}\n"
            f"{margin}{lines.agreement[start:end]}\n{sequence_name} {first} {sequence} {last}\n"
            f"{margin}{lines.posterior[start:end]} PP\n\n"
        )
        node, residue = next_node, next_residue
    return "".join(blocks)
