"""The main report of hmmsearch and hmmscan."""

from collections.abc import Iterator

import numpy as np

import gpubio
from gpubio.search.formats.alignments import Lines, display, lines_of
from gpubio.search.formats.common import HMMER_VERSION, Query, Style, best_domains, each_query, rows
from gpubio.search.ranking import Ranking

_RULE = "#" + " -" * 36 + "\n"
_DOMAIN_HEADER = (
    "   #    score  bias  c-Evalue  i-Evalue hmmfrom  hmm to    alifrom  ali to    envfrom  env to     acc\n"
    " ---   ------ ----- --------- --------- ------- -------    ------- -------    ------- -------    ----\n"
)
_NO_DOMAINS = "   [No individual domains that satisfy reporting thresholds (although complete target did)]\n\n"
_DOMAIN_LINE = " %3d %s %6.1f %5.1f %9.2g %9.2g %7d %7d %s %7d %7d %s %7d %7d %s %4.2f\n"
_DOMAIN_FIELDS = "number included score bias c_evalue i_evalue hmm_from hmm_to ali_from ali_to env_from env_to accuracy"


def report(ranking: Ranking, style: Style) -> Iterator[str]:
    yield _preamble(ranking, style)
    alignments = lines_of(ranking, np.flatnonzero(ranking.domains["reported"])) if style.alignments else None
    nodes = sum(profile.length for profile in ranking.profiles)
    for query in each_query(ranking):
        named = query.named
        yield f"Query:       {named.name}  [{'L' if ranking.inputs.scans else 'M'}={named.length}]\n"
        yield f"Accession:   {named.accession}\n" if named.accession else ""
        yield f"Description: {named.description}\n" if named.description else ""
        yield _scores(ranking, query, style)
        yield from _domains(ranking, query, style, alignments)
        yield _statistics(ranking, query, nodes)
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


def _scores(ranking: Ranking, query: Query, style: Style) -> str:
    names, scans = [style.shown(target) for target in query.targets], ranking.inputs.scans
    width, kind = max([8, *map(len, names)]), "Model" if scans else "Sequence"
    room = max(32, style.width - width - 61) if style.width else None
    lines = [
        f"Scores for complete sequence{'' if scans else 's'} (score includes all domains):\n"
        "   --- full sequence ---   --- best 1 domain ---    -#dom-\n"
        f"    E-value  score  bias    E-value  score  bias    exp  N  {kind:{width}} Description\n"
        f"    ------- ------ -----    ------- ------ -----   ---- --  {'--------':{width}} -----------\n"
    ]
    line, ruled = "  %9.2g %6.1f %5.1f  %9.2g %6.1f %5.1f  %5.1f %2d  %-*s  %s\n", False
    hits = rows(ranking.hits, query.hits, "reported included evalue score bias expected reported_domains")
    for name, target, (reported, included, *hit), best in zip(
        names, query.targets, hits, best_domains(ranking, query), strict=True
    ):
        if reported and not included and not ruled:
            lines.append("  ------ inclusion threshold ------\n")
            ruled = True
        if reported:
            lines.append(line % (*hit[:3], *best, *hit[3:], width, name, target.description[:room]))
    if len(lines) == 1:
        lines.append("\n   [No hits detected that satisfy reporting thresholds]\n")
    return "".join([*lines, "\n\n"])


def _reach(first: int, last: int, length: int) -> str:
    return ("[" if first == 1 else ".") + ("]" if last == length else ".")


def _domains(ranking: Ranking, query: Query, style: Style, alignments: Iterator[Lines] | None) -> Iterator[str]:
    scans, any_reported = ranking.inputs.scans, False
    yield f"Domain annotation for each {'model' if scans else 'sequence'}{' (and alignments)' if alignments else ''}:\n"
    domains = rows(
        ranking.domains,
        np.flatnonzero(ranking.domains["reported"][query.domains]) + query.domains.start,
        _DOMAIN_FIELDS,
    )
    for target, (reported, count) in zip(
        query.targets, rows(ranking.hits, query.hits, "reported reported_domains"), strict=True
    ):
        if not reported:
            continue
        any_reported, name = True, style.shown(target)
        room = max(32, style.width - len(name) - 5) if style.width else None
        table, shown = (
            [f">> {name}  {target.description[:room]}\n"],
            ["\n  Alignments for each domain:\n" if alignments else "\n"],
        )
        if not count:
            yield table[0] + _NO_DOMAINS
            continue
        table.append(_DOMAIN_HEADER)
        profile, sequence = (target, query.named) if scans else (query.named, target)
        for _ in range(count):
            number, included, score, bias, conditional, independent, k, m, i, j, start, end, accuracy = next(domains)
            ends = (
                k,
                m,
                _reach(k, m, profile.length),
                i,
                j,
                _reach(i, j, sequence.length),
                start,
                end,
                _reach(start, end, sequence.length),
            )
            table.append(
                _DOMAIN_LINE
                % (number, "!" if included else "?", score, bias, conditional, independent, *ends, accuracy)
            )
            if alignments:
                shown.append(
                    f"  == domain {number}  score: {score:.1f} bits;  conditional E-value: {conditional:.2g}\n"
                )
                shown.append(
                    display(next(alignments), (style.shown(profile), sequence.name), (k, m, i, j), style.width)
                )
        yield "".join(table + shown)
    yield "\n\n" if any_reported else "\n   [No targets detected that satisfy reporting thresholds]\n\n\n"


def _statistics(ranking: Ranking, query: Query, nodes: int) -> str:
    inputs, options, length = ranking.inputs, ranking.inputs.options, query.named.length
    targets, (msv, viterbi, forward) = inputs.target_count, options.filter_p_values()
    facts: list[tuple[str, float, str]]
    if inputs.scans:
        facts = [
            ("Query sequence(s):", 1, f"({length} residues searched)"),
            ("Target model(s):", targets, f"({nodes} nodes)"),
        ]
    else:
        facts = [
            ("Query model(s):", 1, f"({length} nodes)"),
            ("Target sequences:", targets, f"({inputs.residue_count} residues searched)"),
        ]
    stages = zip(
        ("MSV", "bias", "Vit", "Fwd"), ranking.passed[query.number].tolist(), (msv, msv, viterbi, forward), strict=True
    )
    for stage, count, p_value in stages:
        remark = f"({count / max(targets, 1):.6g}); expected {p_value * targets:.1f} ({p_value:.6g})"
        facts.append((f"Passed {stage} filter:", count, remark))
    origin = "[as set by --Z on cmdline]" if options.Z else "[actual number of targets]"
    domain_origin = "[as set by --domZ on cmdline]" if options.domZ else "[number of targets reported over threshold]"
    facts.append(("Initial search space (Z):", inputs.space, origin))
    facts.append(("Domain search space  (domZ):", ranking.domain_space[query.number], domain_origin))
    lines = "".join(f"{title:29}{value:15.0f}  {remark}\n" for title, value, remark in facts)
    return f"Internal pipeline statistics summary:\n{'-' * 37}\n{lines}//\n"
