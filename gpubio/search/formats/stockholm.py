"""The multiple alignment of each profile's included domains, as hmmsearch -A writes it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.search.formats.alignments import lines_of
from gpubio.search.formats.common import Printing, columns, interleaved
from gpubio.search.options import ReportStyle
from gpubio.search.ranking import Ranking
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Strings, Text, offsets_of

_BLOCK = 200
# What each posterior character stands for when columns are averaged.
_POSTERIORS = np.zeros(256)
_POSTERIORS[list(b"0123456789*")] = np.array([0.01, *np.arange(1, 11) / 10], np.float32)


def stockholm(ranking: Ranking, printing: Printing) -> list[Any]:
    included = np.flatnonzero(ranking.domains["included"])
    queries, firsts = np.unique(ranking.hits["query"][ranking.domains["hit"][included]], return_index=True)
    each = zip(queries.tolist(), np.split(included, firsts[1:]), strict=False)
    return [text for query, chosen in each for text in _alignment(ranking, query, chosen, printing.style)]


def _alignment(ranking: Ranking, query: int, chosen: NDArray[np.intp], style: ReportStyle) -> Iterator[Any]:
    targets, profile = ranking.targets[ranking.domains["hit"][chosen]], ranking.query_labels[query : query + 1]
    names = format_rows("%s/%d-%d", [targets.names, *columns(ranking.domains, chosen, "ali_from ali_to")])
    every = np.arange(len(names))
    yield b"# STOCKHOLM 1.0\n"
    if (names.first_equal(np.zeros_like(every)) != every).any():
        yield b'# WARNING: seq names have been made unique by adding a prefix of "<seq#>|"\n'
        numbers = format_rows(f"%{len(str(len(names)))}d", [every]).translated(bytes.maketrans(b" ", b"0"))
        names = format_rows("%s|%s", [numbers, names])
    author = f"{style.program or 'hmmsearch'} (gpubio {gpubio.__version__})".encode()
    about = profile.names.item(0), profile.accessions.item(0), profile.descriptions.item(0), author
    yield b"".join(b"#=GF %s %s\n" % pair for pair in zip((b"ID", b"AC", b"DE", b"AU"), about, strict=True) if pair[1])
    width, origins = int(names.widths().max()), targets.descriptions.or_else(targets.names)
    if len(known := np.flatnonzero(targets.accessions.lengths)):
        yield from (b"\n", format_rows("#=GS %-*s AC %s\n", [width, names[known], targets.accessions[known]]).text())
    yield from (b"\n", format_rows("#=GS %-*s DE [subseq from] %s\n", [width, names, origins]).text())

    letters, posteriors, matches = _stack(ranking, chosen, profile.lengths.item())
    marks = np.stack([_mean_posteriors(posteriors, matches), np.where(matches, *_codes("x."))])
    labels = names, format_rows("#=GR %-*s PP", [width, names]), Strings.of([b"#=GC PP_cons", b"#=GC RF"])
    margin, step = max(width + 9, 13), _BLOCK if style.width else len(matches)
    for start in range(0, len(matches), step):
        first, second, last = (
            format_rows("%-*s%s\n", [margin, label, _block(rows, start, step)])
            for label, rows in zip(labels, (letters, posteriors, marks), strict=True)
        )
        yield from (b"\n", interleaved((first, every), (second, every), (last, len(every))))
    yield b"//\n"


def _block(rows: Text, start: int, step: int) -> Strings:
    firsts = np.arange(len(rows)) * rows.shape[1]
    return Strings(rows.reshape(-1), firsts + start, firsts + min(start + step, rows.shape[1]))


def _stack(ranking: Ranking, chosen: NDArray[np.intp], nodes: int) -> tuple[Text, Text, NDArray[np.bool_]]:
    """The rows of letters and of posteriors, and which columns are nodes. An insertion is split between its ends."""
    profile, sequence, posterior = lines_of(ranking, chosen)
    row, at_node = np.repeat(np.arange(len(chosen)), profile.lengths), profile.text() != ord(".")
    # Each node of a domain's path owns its own cell, and those of the insertion after it.
    before, firsts = offsets_of(at_node), np.flatnonzero(at_node)
    owner, sizes = before[1:] - 1, np.diff(firsts, append=len(row))
    node = (ranking.domains["hmm_from"][chosen] - 1 - before[profile.starts])[row] + owner
    widths = np.ones(nodes, np.int64)
    np.maximum.at(widths, node[firsts], sizes)
    residues = np.add.reduceat(~at_node & (sequence.text() != ord("*")), firsts, dtype=np.int64)
    within, starts = np.arange(len(row)) - firsts[owner], offsets_of(widths)
    column = starts[node] + within + (widths[node] - sizes[owner]) * (within > residues[owner] // 2)

    matches = np.zeros(starts[-1], np.bool_)
    matches[starts[:-1]] = True
    letters = np.tile(np.where(matches, ord("-"), ord(".")).astype(np.uint8), (len(chosen), 1))
    posteriors = np.full_like(letters, ord("."))
    letters[row, column], posteriors[row, column] = sequence.text(), posterior.text()
    return letters, posteriors, matches


def _mean_posteriors(posteriors: NDArray[np.uint8], matches: NDArray[np.bool_]) -> NDArray[np.uint8]:
    used = np.flatnonzero(matches & (posteriors != ord(".")).any(axis=0))
    means = _POSTERIORS[posteriors[:, used]].sum(axis=0) / (posteriors[:, used] != ord(".")).sum(axis=0)
    line = np.full(len(matches), ord("."), np.uint8)
    line[used] = _codes("0123456789*")[
        ((means.astype(np.float32).astype(np.float64) + 0.05) * 10).astype(int).clip(max=10)
    ]
    return line


def _codes(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)
