"""Domains' alignments as lines of text."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS
from gpubio.search.formats.common import Style, batches, columns, rows
from gpubio.search.ranking import Ranking
from gpubio_kernels.search.matrices import CODE_MASK, DELETE, FAVOURED, INSERT, POSTERIOR_SHIFT, STATE_SHIFT

_DOMAINS_AT_ONCE = 1024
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
    for some in batches(domains, _DOMAINS_AT_ONCE):
        letters, shown = _letters(ranking, some)
        lines = [line.tobytes().decode() for line in letters]
        bounds = pairwise([0, *np.cumsum(ranking.domains["columns"][some]).tolist()])
        for (start, end), own in zip(bounds, shown.tolist(), strict=True):
            yield Lines(*(line[start:end] if there else "" for line, there in zip(lines, own, strict=True)))


def displays(ranking: Ranking, domains: NDArray[np.intp], style: Style) -> Iterator[str]:
    """Each of these domains' alignments as the report shows it."""
    from gpubio_kernels.text.wrapping import wrap

    profiles = [style.shown(profile) for profile in ranking.profiles]
    for some in batches(domains, _DOMAINS_AT_ONCE):
        (letters, shown), counts = _letters(ranking, some), ranking.domains["columns"][some].astype(np.int64)
        ends = np.stack(columns(ranking.domains, some, "hmm_from hmm_to ali_from ali_to"), axis=1, dtype=np.int64)
        pairs = rows(ranking.hits, ranking.domains["hit"][some], "profile sequence")
        names = [name for profile, sequence in pairs for name in (profiles[profile], ranking.sequences[sequence].name)]
        yield from wrap(letters, counts, shown, ends.reshape(-1, 2, 2), names, style.width)


def _letters(ranking: Ranking, domains: NDArray[np.intp]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The lines of these domains, end to end in the rows of one array; and which lines each domain has."""
    alphabet = ALPHABETS[ranking.inputs.profiles[0].alphabet]
    cells = np.frombuffer(b"".join([ranking.alignments[index] for index in domains.tolist()]), np.uint16)
    code, inserted, deleted = cells & CODE_MASK, cells >> STATE_SHIFT == INSERT, cells >> STATE_SHIFT == DELETE
    profiles = ranking.hits["profile"][ranking.domains["hit"][domains]]
    annotations = [ranking.annotations[profile] for profile in profiles.tolist()]
    spans, at_nodes = list(rows(ranking.domains, domains, "hmm_from hmm_to")), ~inserted
    letters, shown = np.full((6, len(cells)), ord("."), np.uint8), np.ones((len(domains), 6), np.bool_)
    for row, name in enumerate(("structure", "reference", "consensus")):
        texts = [getattr(annotation, name) for annotation in annotations]
        shown[:, row] = list(map(bool, texts))
        if any(texts):
            parts = [
                text[first - 1 : last] or " " * (last - first + 1)
                for text, (first, last) in zip(texts, spans, strict=True)
            ]
            letters[row][at_nodes] = np.frombuffer("".join(parts).encode("ascii", "replace"), np.uint8)

    consensus, symbols = letters[2], np.frombuffer((alphabet.symbols + alphabet.symbols.lower()).encode(), np.uint8)
    same = np.frombuffer(consensus.tobytes().translate(alphabet.codes), np.uint8) == code
    letters[3] = np.where(same & ~deleted, consensus, np.where(cells & FAVOURED, *np.frombuffer(b"+ ", np.uint8)))
    letters[4] = np.where(deleted, ord("-"), symbols.take(code + inserted * np.uint16(len(alphabet.symbols))))
    letters[5] = np.where(deleted, ord("."), _TENTHS.take(cells >> POSTERIOR_SHIFT & 15))
    return letters, shown
