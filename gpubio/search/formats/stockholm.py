"""The multiple alignment of each profile's included domains, as hmmsearch -A writes it."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.search.formats.alignments import Lines, lines_of
from gpubio.search.formats.common import Query, Style, each_query, rows
from gpubio.search.ranking import Ranking

_BLOCK = 200
_INSERTION = re.compile(r"\.+")
# What each posterior character stands for when columns are averaged.
_POSTERIORS = np.zeros(256)
_POSTERIORS[list(b"0123456789*")] = np.array([0.01, *np.arange(1, 11) / 10], np.float32)


def stockholm(ranking: Ranking, style: Style) -> Iterator[str]:
    for query in each_query(ranking, skip_empty=True):
        if len(chosen := np.flatnonzero(ranking.domains["included"][query.domains]) + query.domains.start):
            yield from _alignment(ranking, query, chosen, style)


def _alignment(ranking: Ranking, query: Query, chosen: NDArray[np.intp], style: Style) -> Iterator[str]:
    names, origins = [], []
    for hit, first, last in rows(ranking.domains, chosen, "hit ali_from ali_to"):
        target = query.targets[hit - query.hits.start]
        names.append(f"{target.name}/{first}-{last}")
        origins.append(target.description or target.name)
    yield "# STOCKHOLM 1.0\n"
    if len(set(names)) < len(names):
        yield '# WARNING: seq names have been made unique by adding a prefix of "<seq#>|"\n'
        names = [f"{index:0{len(str(len(names)))}}|{name}" for index, name in enumerate(names)]
    about = zip(("ID", "AC", "DE", "AU"), (*query.named[:3], f"hmmsearch (gpubio {gpubio.__version__})"), strict=True)
    yield "".join(f"#=GF {tag} {value}\n" for tag, value in about if value)
    width = max(map(len, names))
    yield "\n" + "".join(
        f"#=GS {name:{width}} DE [subseq from] {origin}\n" for name, origin in zip(names, origins, strict=True)
    )

    letters, posteriors, matches = _stack(
        list(lines_of(ranking, chosen)), ranking.domains["hmm_from"][chosen], query.named.length
    )
    labels = [label for name in names for label in (name, f"#=GR {name:{width}} PP")] + ["#=GC PP_cons", "#=GC RF"]
    lines = [line for pair in zip(letters, posteriors, strict=True) for line in pair]
    lines += [_mean_posteriors(posteriors, matches), np.where(matches, ord("x"), ord(".")).astype(np.uint8)]
    margin, step = max(width + 9, 13), _BLOCK if style.width else len(matches)
    for start in range(0, len(matches), step):
        yield "\n"
        for label, line in zip(labels, lines, strict=True):
            yield f"{label:{margin}}{line[start : start + step].tobytes().decode()}\n"
    yield "//\n"


def _stack(domains: list[Lines], first_nodes: NDArray[np.int32], nodes: int) -> tuple[np.ndarray, ...]:
    """The rows of letters and of posteriors, and which columns are nodes. An insertion is split between its ends."""
    owners = [
        first - 2 + np.cumsum(_codes(lines.profile) != ord("."))
        for lines, first in zip(domains, first_nodes, strict=True)
    ]
    widths = np.ones(nodes, np.int64)
    for owner in owners:
        np.maximum(widths, np.bincount(owner, minlength=nodes), out=widths)
    starts, matches = np.cumsum(widths) - widths, np.zeros(widths.sum(), np.bool_)
    matches[starts] = True
    letters = np.tile(np.where(matches, ord("-"), ord(".")).astype(np.uint8), (len(domains), 1))
    posteriors = np.full_like(letters, ord("."))
    for row, (lines, owner) in enumerate(zip(domains, owners, strict=True)):
        places = starts[owner]
        for run in _INSERTION.finditer(lines.profile):
            count, residues = run.end() - run.start(), len(lines.sequence[run.start() : run.end()].replace("*", ""))
            spare = widths[owner[run.start()]] - 1 - count
            places[run.start() : run.end()] += 1 + np.arange(count) + spare * (np.arange(count) >= residues // 2)
        letters[row, places], posteriors[row, places] = _codes(lines.sequence), _codes(lines.posterior)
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
