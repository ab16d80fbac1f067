"""The main report of hmmsearch and hmmscan."""

import functools
import operator
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.search.formats.alignments import displays
from gpubio.search.formats.common import (
    HMMER_VERSION,
    NO_QUERY,
    Query,
    Style,
    columns,
    each_query,
    hit_numbers,
    printed,
    rows,
)
from gpubio.search.ranking import Ranking

_RULE = "#" + " -" * 36 + "\n"
_DOMAIN_HEADER = (
    "   #    score  bias  c-Evalue  i-Evalue hmmfrom  hmm to    alifrom  ali to    envfrom  env to     acc\n"
    " ---   ------ ----- --------- --------- ------- -------    ------- -------    ------- -------    ----\n"
)
_NO_DOMAINS = "   [No individual domains that satisfy reporting thresholds (although complete target did)]\n\n"
_HIT_LINE = "  %9.2g %6.1f %5.1f  %9.2g %6.1f %5.1f  %5.1f %2d  "
_DOMAIN_LINE = " %3d %c %6.1f %5.1f %9.2g %9.2g %7d %7d %c%c %7d %7d %c%c %7d %7d %c%c %4.2f\n"
_DOMAIN_TITLE = "  == domain %d  score: %.1f bits;  conditional E-value: %.2g\n"


def report(ranking: Ranking, style: Style) -> Iterator[str]:
    yield _preamble(ranking, style)
    # Each of these runs through the reported rows of all queries.
    numbers = hit_numbers(_HIT_LINE, ranking, "expected reported_domains")
    table = printed(_DOMAIN_LINE, ranking.domains, functools.partial(_domain_fields, ranking))
    alignments = _alignments(ranking, style) if style.alignments else None
    summary = _statistics(ranking)
    no_hits = "".join(
        [_scores(ranking, NO_QUERY, style, numbers), *_domains(ranking, NO_QUERY, style, table, alignments)]
    )
    for query in each_query(ranking):
        named = query.named
        yield f"Query:       {named.name}  [{'L' if ranking.inputs.scans else 'M'}={named.length}]\n"
        yield f"Accession:   {named.accession}\n" if named.accession else ""
        yield f"Description: {named.description}\n" if named.description else ""
        yield _scores(ranking, query, style, numbers) if query.targets else no_hits
        yield from _domains(ranking, query, style, table, alignments) if query.targets else ()
        yield summary(query)
        if style.alignment_file is None:
            continue
        if count := ranking.domains["included"][query.domains].sum():
            yield f"# Alignment of {count} hits satisfying inclusion thresholds saved to: {style.alignment_file}\n"
        else:
            yield "# No hits satisfy inclusion thresholds; no alignment saved\n"
    yield "[ok]\n"


def _preamble(ranking: Ranking, style: Style) -> str:
    inputs = ranking.inputs
    if inputs.scans:
        purpose = "search sequence(s) against a profile database"
        facts = {"query sequence file": inputs.sequence_file, "target HMM database": inputs.profile_file}
    else:
        purpose = "search profile(s) against a sequence database"
        facts = {"query HMM file": inputs.profile_file, "target sequence database": inputs.sequence_file}
    if style.command:
        facts["command line"] = style.command
    version = f"# HMMER {HMMER_VERSION} format, written by gpubio {gpubio.__version__}; http://hmmer.org/\n"
    listed = "".join(f"# {name + ':':33}{value}\n" for name, value in facts.items())
    return f"# {inputs.mode} :: {purpose}\n{version}{_RULE}{listed}{_RULE}\n"


def _scores(ranking: Ranking, query: Query, style: Style, numbers: Iterator[str]) -> str:
    names, scans = [style.shown(target) for target in query.targets], ranking.inputs.scans
    width, kind = max([8, *map(len, names)]), "Model" if scans else "Sequence"
    room = max(32, style.width - width - 61) if style.width else None
    lines = [
        f"Scores for complete sequence{'' if scans else 's'} (score includes all domains):\n"
        "   --- full sequence ---   --- best 1 domain ---    -#dom-\n"
        f"    E-value  score  bias    E-value  score  bias    exp  N  {kind:{width}} Description\n"
        f"    ------- ------ -----    ------- ------ -----   ---- --  {'--------':{width}} -----------\n"
    ]
    ruled, marks = False, rows(ranking.hits, query.hits, "reported included")
    for name, target, (reported, included) in zip(names, query.targets, marks, strict=True):
        if reported and not included and not ruled:
            lines.append("  ------ inclusion threshold ------\n")
            ruled = True
        if reported:
            lines.append(f"{next(numbers)}{name.ljust(width)}  {target.description[:room]}\n")
    if len(lines) == 1:
        lines.append("\n   [No hits detected that satisfy reporting thresholds]\n")
    return "".join([*lines, "\n\n"])


def _domain_fields(ranking: Ranking, chosen: NDArray[np.intp]) -> list[NDArray[Any]]:
    domains, pairs = ranking.domains, rows(ranking.hits, ranking.domains["hit"][chosen], "profile sequence")
    nodes, residues = np.array([(ranking.profiles[a].length, ranking.sequences[b].length) for a, b in pairs]).T
    fields: list[Any] = [domains["number"][chosen], np.where(domains["included"][chosen], *b"!?")]
    fields += columns(domains, chosen, "score bias c_evalue i_evalue")
    for span, length in (("hmm", nodes), ("ali", residues), ("env", residues)):
        first, last = columns(domains, chosen, f"{span}_from {span}_to")
        fields += [first, last, np.where(first == 1, *b"[."), np.where(last == length, *b"].")]
    return [*fields, domains["accuracy"][chosen]]


def _alignments(ranking: Ranking, style: Style) -> Iterator[str]:
    domains = ranking.domains
    titles = printed(_DOMAIN_TITLE, domains, lambda some: columns(domains, some, "number score c_evalue"))
    return map(operator.add, titles, displays(ranking, np.flatnonzero(domains["reported"]), style))


def _domains(
    ranking: Ranking, query: Query, style: Style, table: Iterator[str], alignments: Iterator[str] | None
) -> Iterator[str]:
    scans, any_reported = ranking.inputs.scans, False
    yield f"Domain annotation for each {'model' if scans else 'sequence'}{' (and alignments)' if alignments else ''}:\n"
    marks = rows(ranking.hits, query.hits, "reported reported_domains")
    for target, (reported, count) in zip(query.targets, marks, strict=True):
        if not reported:
            continue
        any_reported, name = True, style.shown(target)
        room = max(32, style.width - len(name) - 5) if style.width else None
        title = f">> {name}  {target.description[:room]}\n"
        if not count:
            yield title + _NO_DOMAINS
            continue
        shown = ["\n  Alignments for each domain:\n", *islice(alignments, count)] if alignments else ["\n"]
        yield "".join([title, _DOMAIN_HEADER, *islice(table, count), *shown])
    yield "\n\n" if any_reported else "\n   [No targets detected that satisfy reporting thresholds]\n\n\n"


def _fact(title: str, value: float, remark: str) -> str:
    return f"{title:29}{value:15.0f}  {remark}\n"


def _statistics(ranking: Ranking) -> Callable[[Query], str]:
    """Gives each query's summary. hmmscan has very many queries, and few different lines."""
    inputs, options, targets = ranking.inputs, ranking.inputs.options, ranking.inputs.target_count
    msv, viterbi, forward = options.filter_p_values()
    stages = [("MSV", msv), ("bias", msv), ("Vit", viterbi), ("Fwd", forward)]
    if inputs.scans:
        title, unit = "Query sequence(s):", "residues searched"
        searched = _fact("Target model(s):", targets, f"({sum(profile.length for profile in ranking.profiles)} nodes)")
    else:
        title, unit = "Query model(s):", "nodes"
        searched = _fact("Target sequences:", targets, f"({inputs.residue_count} residues searched)")
    origin = "[as set by --Z on cmdline]" if options.Z else "[actual number of targets]"
    domain_origin = "[as set by --domZ on cmdline]" if options.domZ else "[number of targets reported over threshold]"

    @functools.lru_cache(4096)
    def counts(domain_space: float, *passed: int) -> str:
        lines = [searched]
        for (stage, p_value), count in zip(stages, passed, strict=True):
            remark = f"({count / max(targets, 1):.6g}); expected {p_value * targets:.1f} ({p_value:.6g})"
            lines.append(_fact(f"Passed {stage} filter:", count, remark))
        lines.append(_fact("Initial search space (Z):", inputs.space, origin))
        return "".join(lines) + _fact("Domain search space  (domZ):", domain_space, domain_origin)

    def summary(query: Query) -> str:
        rest = counts(ranking.domain_space.item(query.number), *ranking.passed[query.number].tolist())
        own = _fact(title, 1, f"({query.named.length} {unit})")
        return f"Internal pipeline statistics summary:\n{'-' * 37}\n{own}{rest}//\n"

    return summary
