"""The main report of hmmsearch and hmmscan."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.search import HMMER_VERSION
from gpubio.search.formats.alignments import displays
from gpubio.search.formats.common import Printing, columns, hit_numbers, interleaved, repeated
from gpubio.search.inputs import Inputs
from gpubio.search.options import ReportStyle
from gpubio.search.ranking import Ranking
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Text

_PROGRAMS = {  # what each does, and its names for its query and target files
    "hmmsearch": ("search profile(s) against a sequence database", "query HMM file", "target sequence database"),
    "hmmscan": ("search sequence(s) against a profile database", "query sequence file", "target HMM database"),
    "phmmer": (
        "search a protein sequence against a protein database",
        "query sequence file",
        "target sequence database",
    ),
    "jackhmmer": (
        "iteratively search a protein sequence against a protein database",
        "query sequence file",
        "target sequence database",
    ),
}
_RULE = "#" + " -" * 36 + "\n"
_SCORES_HEADER = (
    "Scores for complete %s (score includes all domains):\n"
    "   --- full sequence ---   --- best 1 domain ---    -#dom-\n"
    "    E-value  score  bias    E-value  score  bias    exp  N  %-*s Description\n"
    "    ------- ------ -----    ------- ------ -----   ---- --  %-*s -----------\n"
)
_DOMAIN_HEADER = (
    "   #    score  bias  c-Evalue  i-Evalue hmmfrom  hmm to    alifrom  ali to    envfrom  env to     acc\n"
    " ---   ------ ----- --------- --------- ------- -------    ------- -------    ------- -------    ----\n"
)
_NO_DOMAINS = "   [No individual domains that satisfy reporting thresholds (although complete target did)]\n\n"
_HIT_LINE = "  %9.2g %6.1f %5.1f  %9.2g %6.1f %5.1f  %5.1f %2d  %-*s  %.*s\n"
_DOMAIN_LINE = " %3d %c %6.1f %5.1f %9.2g %9.2g %7d %7d %c%c %7d %7d %c%c %7d %7d %c%c %4.2f\n"
_DOMAIN_TITLE = "  == domain %d  score: %.1f bits;  conditional E-value: %.2g\n"
_UNCUT = 1 << 40
# The parts of a query's report. A piece is sorted by its query, its part, its hit and its step; then by its domain.
_TITLE, _SCORES, _BETWEEN, _DOMAINS, _SUMMARY = range(5)
Pieces = Iterator[Any]


def opening(inputs: Inputs, database: int, style: ReportStyle) -> str:
    program, files = (
        style.program or inputs.mode,
        (style.query_file or inputs.profile_file, inputs.databases[database].name),
    )
    purpose, *titles = _PROGRAMS[program]
    facts = dict(zip(titles, files[:: -1 if inputs.scans else 1], strict=True))
    if style.command:
        facts["command line"] = style.command
    version = f"# HMMER {HMMER_VERSION} format, written by gpubio {gpubio.__version__}; http://hmmer.org/\n"
    listed = "".join(f"# {name + ':':33}{value}\n" for name, value in facts.items())
    return f"# {program} :: {purpose}\n{version}{_RULE}{listed}{_RULE}\n"


def closing(inputs: Inputs, database: int, style: ReportStyle) -> str:
    return "[ok]\n"


def report(ranking: Ranking, printing: Printing) -> Text:
    page, style, hits = printing.page, printing.style, np.flatnonzero(ranking.hits["reported"])
    width = np.maximum(ranking.queries["either_width" if style.accessions else "name_width"], 8)
    is_empty = ranking.queries["shown"] == 0
    pieces = [
        *(_titles(ranking, style, width) if page.scores and page.starts_query else ()),
        *(_scores(ranking, hits, style, width) if page.scores else ()),
        *(_between(ranking, style, is_empty) if page.scores and page.ends_query else ()),
        *(_domains(ranking, hits, style) if page.domains else ()),
        *(_summaries(ranking, printing, is_empty) if page.domains and page.ends_query else ()),
    ]
    return interleaved(*pieces)


def _titles(ranking: Ranking, style: ReportStyle, width: NDArray[np.int64]) -> Pieces:
    labels, scans = ranking.query_labels, ranking.inputs.scans
    every, unit = np.arange(len(labels)), "L" if scans or style.program else "M"
    yield format_rows("Query:       %s  [%s=%d]\n", [labels.names, unit, labels.lengths]), every, _TITLE
    for title, texts in (("Accession:  ", labels.accessions), ("Description:", labels.descriptions)):
        yield format_rows(f"{title} %s\n", [texts[some := np.flatnonzero(texts.lengths)]]), some, _TITLE
    words = ("sequence", "Model") if scans else ("sequences", "Sequence")
    yield format_rows(_SCORES_HEADER, [words[0], width, words[1], width, "--------"]), every, _TITLE


def _scores(ranking: Ranking, hits: NDArray[np.intp], style: ReportStyle, widths: NDArray[np.int64]) -> Pieces:
    query, targets = ranking.hits["query"], ranking.targets[hits]
    ruled, width = np.flatnonzero(ranking.hits["first_excluded"]), widths[query[hits]]
    yield repeated("  ------ inclusion threshold ------\n", len(ruled)), query[ruled], _SCORES, ruled
    room = np.maximum(32, style.width - width - 61) if style.width else _UNCUT
    numbers = [*hit_numbers(ranking, hits), *columns(ranking.hits, hits, "expected reported_domains")]
    lines = format_rows(_HIT_LINE, [*numbers, width, targets.shown(style.accessions), room, targets.descriptions])
    yield lines, query[hits], _SCORES, hits


def _between(ranking: Ranking, style: ReportStyle, is_empty: NDArray[np.bool_]) -> Pieces:
    empty, kind = np.flatnonzero(is_empty), "model" if ranking.inputs.scans else "sequence"
    yield repeated("\n   [No hits detected that satisfy reporting thresholds]\n", len(empty)), empty, _BETWEEN
    title = f"\n\nDomain annotation for each {kind}{' (and alignments)' if style.alignments else ''}:\n"
    yield repeated(title, len(is_empty)), np.arange(len(is_empty)), _BETWEEN


def _domains(ranking: Ranking, hits: NDArray[np.intp], style: ReportStyle) -> Pieces:
    query, targets, has_any = ranking.hits["query"], ranking.targets[hits], ranking.hits["reported_domains"][hits] > 0
    names = targets.shown(style.accessions)
    room = np.maximum(32, style.width - names.widths() - 5) if style.width else _UNCUT
    yield format_rows(">> %s  %.*s\n", [names, room, targets.descriptions]), query[hits], _DOMAINS, hits
    after_table = "\n  Alignments for each domain:\n" if style.alignments else "\n"
    for text, some, step in (
        (_NO_DOMAINS, hits[~has_any], 0),
        (_DOMAIN_HEADER, hits[has_any], 0),
        (after_table, hits[has_any], 2),
    ):
        yield repeated(text, len(some)), query[some], _DOMAINS, some, step

    domains = np.flatnonzero(ranking.domains["reported"])
    owners = ranking.domains["hit"][domains]
    yield format_rows(_DOMAIN_LINE, _domain_fields(ranking, domains)), query[owners], _DOMAINS, owners, 1
    if style.alignments:
        titles = format_rows(_DOMAIN_TITLE, columns(ranking.domains, domains, "number score c_evalue"))
        for rows in (titles, displays(ranking, domains, style)):
            yield rows, query[owners], _DOMAINS, owners, 3, domains


def _domain_fields(ranking: Ranking, chosen: NDArray[np.intp]) -> list[NDArray[Any]]:
    domains, owners = ranking.domains, ranking.domains["hit"][chosen]
    nodes, residues = ranking.profiles.lengths[owners], ranking.sequences.lengths[owners]
    fields: list[Any] = [domains["number"][chosen], np.where(domains["included"][chosen], *b"!?")]
    fields += columns(domains, chosen, "score bias c_evalue i_evalue")
    for span, length in (("hmm", nodes), ("ali", residues), ("env", residues)):
        first, last = columns(domains, chosen, f"{span}_from {span}_to")
        fields += [first, last, np.where(first == 1, *b"[."), np.where(last == length, *b"].")]
    return [*fields, domains["accuracy"][chosen]]


def _summaries(ranking: Ranking, printing: Printing, is_empty: NDArray[np.bool_]) -> Pieces:
    every, empty = np.arange(len(is_empty)), np.flatnonzero(is_empty)
    yield repeated("\n   [No targets detected that satisfy reporting thresholds]\n", len(empty)), empty, _SUMMARY
    passed, targets = ranking.queries["passed"].T, max(ranking.inputs.target_count(printing.page.database), 1)
    counts = [column for own in passed for column in (own, own / targets)]
    template = _summary_template(ranking.inputs, printing.page.database)
    yield (
        format_rows(template, [ranking.query_labels.lengths, *counts, ranking.queries["domain_space"]]),
        every,
        _SUMMARY,
    )
    if printing.alignment_file is not None:
        saved = np.bincount(ranking.hits["query"], ranking.hits["included_domains"], len(every))
        some, none = np.flatnonzero(saved), np.flatnonzero(saved == 0)
        line = "# Alignment of %d hits satisfying inclusion thresholds saved to: %s\n"
        yield format_rows(line, [saved[some], printing.alignment_file]), some, _SUMMARY
        yield repeated("# No hits satisfy inclusion thresholds; no alignment saved\n", len(none)), none, _SUMMARY


def _summary_template(inputs: Inputs, database: int) -> str:
    """Its fields are the query's length, the count and the share that passed each filter, and domZ."""
    options, targets, filters = inputs.options, inputs.target_count(database), inputs.options.filters()
    if inputs.scans:
        facts = [
            ("Query sequence(s):", f"{1:15}", "(%d residues searched)"),
            ("Target model(s):", f"{targets:15}", f"({inputs.profiles.lengths.sum()} nodes)"),
        ]
    else:
        facts = [
            ("Query model(s):", f"{1:15}", "(%d nodes)"),
            ("Target sequences:", f"{targets:15}", f"({inputs.databases[database].residues} residues searched)"),
        ]
    for stage, p_value in (
        ("MSV", filters.msv),
        ("bias", filters.msv),
        ("Vit", filters.viterbi),
        ("Fwd", filters.forward),
    ):
        facts.append((f"Passed {stage} filter:", "%15.0f", f"(%.6g); expected {p_value * targets:.1f} ({p_value:.6g})"))
    origin = "[as set by --Z on cmdline]" if options.Z else "[actual number of targets]"
    facts.append(("Initial search space (Z):", f"{inputs.space(database):15.0f}", origin))
    origin = "[as set by --domZ on cmdline]" if options.domZ else "[number of targets reported over threshold]"
    facts.append(("Domain search space  (domZ):", "%15.0f", origin))
    lines = "".join(f"{title:29}{value}  {remark}\n" for title, value, remark in facts)
    return f"\n\nInternal pipeline statistics summary:\n{'-' * 37}\n{lines}//\n"
