"""Domains' alignments as lines of text."""

import numpy as np
from numpy.typing import NDArray

from gpubio.alphabet import ALPHABETS
from gpubio.search.formats.common import columns
from gpubio.search.options import ReportStyle
from gpubio.search.ranking import Ranking
from gpubio_kernels.search.matrices import CODE_MASK, DELETE, FAVOURED, INSERT, POSTERIOR_SHIFT, STATE_SHIFT
from gpubio_kernels.text.strings import Strings, Text, offsets_of
from gpubio_kernels.text.wrapping import AGREEMENT, POSTERIOR, PROFILE, SEQUENCE, wrap

_TENTHS = np.frombuffer(b"0123456789*", np.uint8)


def lines_of(ranking: Ranking, domains: NDArray[np.intp]) -> tuple[Strings, Strings, Strings]:
    """Each of these domains' lines of the profile, of the sequence, and of the posterior probabilities."""
    letters, offsets = _letters(ranking, domains)[0], offsets_of(ranking.domains["columns"][domains])
    profile, sequence, posterior = (Strings.between(letters[row], offsets) for row in (PROFILE, SEQUENCE, POSTERIOR))
    return profile, sequence, posterior


def displays(ranking: Ranking, domains: NDArray[np.intp], style: ReportStyle) -> Strings:
    """Each of these domains' alignments as the report shows it."""
    (letters, shown), hits = _letters(ranking, domains), ranking.domains["hit"][domains]
    ends = np.stack(columns(ranking.domains, domains, "hmm_from hmm_to ali_from ali_to"), axis=1, dtype=np.int64)
    names = Strings.join([side[hits].shown(style.accessions) for side in (ranking.profiles, ranking.sequences)])
    counts, in_pairs = ranking.domains["columns"][domains].astype(np.int64), np.arange(len(names)).reshape(2, -1).T
    return wrap(letters, counts, shown, ends.reshape(-1, 2, 2), names[in_pairs.ravel()], style.width)


def _letters(ranking: Ranking, domains: NDArray[np.intp]) -> tuple[Text, NDArray[np.bool_]]:
    """The lines of these domains, end to end in the rows of one array; and which lines each domain has."""
    alphabet, cells = ALPHABETS[ranking.inputs.alphabet], ranking.alignments[domains].text().view(np.uint16)
    code, inserted, deleted = cells & CODE_MASK, cells >> STATE_SHIFT == INSERT, cells >> STATE_SHIFT == DELETE
    profiles, owner = np.unique(ranking.hits["profile"][ranking.domains["hit"][domains]], return_inverse=True)
    annotations = [ranking.annotations[profile] for profile in profiles.tolist()]
    first, last = columns(ranking.domains, domains, "hmm_from hmm_to")
    letters, shown = np.full((6, len(cells)), ord("."), np.uint8), np.ones((len(domains), 6), np.bool_)
    for row in range(PROFILE + 1):
        shown[:, row] = np.array([bool(lines[row]) for lines in annotations], np.bool_)[owner]
        if shown[:, row].any():
            whole = Strings.of([lines[row] or lines.consensus for lines in annotations])[owner]
            letters[row][~inserted] = Strings(whole.data, whole.starts + first - 1, whole.starts + last).text()

    consensus, symbols = (
        letters[PROFILE],
        np.frombuffer((alphabet.symbols + alphabet.symbols.lower()).encode(), np.uint8),
    )
    same = np.frombuffer(alphabet.codes, np.uint8).take(consensus) == code
    letters[AGREEMENT] = np.where(
        same & ~deleted, consensus, np.where(cells & FAVOURED, *np.frombuffer(b"+ ", np.uint8))
    )
    letters[SEQUENCE] = np.where(deleted, ord("-"), symbols.take(code + inserted * np.uint16(len(alphabet.symbols))))
    letters[POSTERIOR] = np.where(deleted, ord("."), _TENTHS.take(cells >> POSTERIOR_SHIFT & 15))
    return letters, shown
