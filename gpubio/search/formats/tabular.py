"""HMMER's space-aligned tables: --tblout, --domtblout and --pfamtblout."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gpubio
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
from gpubio.search.ranking import Ranking, name_ranks, sort_key


def _widths(query: Query) -> tuple[int, int, int, int]:
    """Of the target's name and accession, and of the query's."""
    name = max([20, *(len(target.name) for target in query.targets)])
    accession = max([10, *(len(target.accession) for target in query.targets)])
    return name, accession, max(20, len(query.named.name)), max(10, len(query.named.accession))


def _header(query: Query, groups: str, lengths: tuple[str, str], titles: str, rules: str) -> str:
    widths = _widths(query)
    rule = " -----" if lengths[0] else ""
    return (
        f"#{'':{sum(widths)}}{groups}\n"
        f"{'# target name':{widths[0]}} {'accession':{widths[1]}}{lengths[0]} {'query name':{widths[2]}} "
        f"{'accession':{widths[3]}}{lengths[1]} {titles} description of target\n"
        f"#{'-' * 19:>{widths[0] - 1}} {'-' * 10:>{widths[1]}}{rule} {'-' * 20:>{widths[2]}} "
        f"{'-' * 10:>{widths[3]}}{rule} {rules} {'-' * 21}\n"
    )


def _names(query: Query) -> tuple[list[str], str]:
    """Each target's name and accession as columns, and the query's."""
    widths, named = _widths(query), query.named
    targets = [f"{target.name:{widths[0]}} {target.accession or '-':{widths[1]}}" for target in query.targets]
    return targets, f"{named.name:{widths[2]}} {named.accession or '-':{widths[3]}}"


def hit_table(ranking: Ranking, style: Style) -> Iterator[str]:
    yield _header(
        next(each_query(ranking), NO_QUERY),
        "   --- full sequence ---- --- best 1 domain ---- --- domain number estimation ----",
        ("", ""),
        "  E-value  score  bias   E-value  score  bias   exp reg clu  ov env dom rep inc",
        "--------- ------ ----- --------- ------ -----   --- --- --- --- --- --- --- ---",
    )
    numbers = hit_numbers(
        "%9.2g %6.1f %5.1f %9.2g %6.1f %5.1f %5.1f %3d %3d %3d %3d %3d %3d %3d",
        ranking,
        "expected regions clustered overlaps envelopes domains reported_domains included_domains",
    )
    for query in each_query(ranking, skip_empty=True):
        names, query_name = _names(query)
        yield "".join(
            f"{name} {query_name} {next(numbers)} {target.description or '-'}\n"
            for name, target, reported in zip(names, query.targets, ranking.hits["reported"][query.hits], strict=True)
            if reported
        )
    yield _trailer(ranking, style)


def domain_table(ranking: Ranking, style: Style) -> Iterator[str]:
    yield _header(
        next(each_query(ranking), NO_QUERY),
        f"{'':16}--- full sequence --- -------------- this domain -------------   hmm coord   ali coord   env coord",
        ("  tlen", "  qlen"),
        "  E-value  score  bias   #  of  c-Evalue  i-Evalue  score  bias  from    to  from    to  from    to  acc",
        "--------- ------ ----- --- --- --------- --------- ------ ----- ----- ----- ----- ----- ----- ----- ----",
    )
    hits, domains = ranking.hits, ranking.domains
    numbers = printed(
        "%9.2g %6.1f %5.1f %3d %3d %9.2g %9.2g %6.1f %5.1f %5d %5d %5d %5d %5d %5d %4.2f",
        domains,
        lambda some: [
            *columns(hits, domains["hit"][some], "evalue score bias"),
            domains["number"][some],
            hits["reported_domains"][domains["hit"][some]],
            *columns(domains, some, "c_evalue i_evalue score bias"),
            *columns(domains, some, "hmm_from hmm_to ali_from ali_to env_from env_to accuracy"),
        ],
    )
    for query in each_query(ranking, skip_empty=True):
        names, query_name = _names(query)
        query_columns, counts = f"{query_name} {query.named.length:5}", hits["reported_domains"][query.hits].tolist()
        yield "".join(
            f"{name} {target.length:5} {query_columns} {next(numbers)} {target.description or '-'}\n"
            for name, target, count in zip(names, query.targets, counts, strict=True)
            for _ in range(count)
        )
    yield _trailer(ranking, style)


def pfam_table(ranking: Ranking, style: Style) -> Iterator[str]:
    hit_line, domain_line = (
        "%-*s  %6.1f %9.2g %3d %5.1f %5.1f    %s\n",
        "%-*s  %6.1f %9.2g %5d %5.1f %6d %6d %6d %6d %6d %6d     %s\n",
    )
    for query in each_query(ranking):
        width = _widths(query)[0]
        rule = f"# {'-' * 19:>{width - 1}} ------ ---------"
        lines = [
            "# Sequence scores\n# ---------------\n#\n",
            f"# {'name':{width - 1}}   bits   E-value   n   exp  bias    description\n",
            f"{rule} --- ----- -----    {'-' * 21}\n",
        ]
        hits = rows(ranking.hits, query.hits, "reported score evalue domains expected bias")
        for target, (reported, *hit) in zip(query.targets, hits, strict=True):
            if reported:
                lines.append(hit_line % (width, target.name, *hit, target.description or "-"))
        lines += [
            "\n# Domain scores\n# -------------\n#\n",
            f"# {' name':{width - 1}}   bits   E-value   hit  bias env-st env-en ali-st ali-en hmm-st hmm-en",
            "     description\n",
            f"{rule} ----- -----{' ------' * 6}      {'-' * 21}\n",
        ]
        fields = "hit score i_evalue number bias env_from env_to ali_from ali_to hmm_from hmm_to"
        for hit, *domain in rows(ranking.domains, _by_domain_score(ranking, query), fields) if query.targets else ():
            target = query.targets[hit - query.hits.start]
            lines.append(domain_line % (width, target.name, *domain, target.description or "-"))
        yield "".join(lines)
    yield _trailer(ranking, style)


def _by_domain_score(ranking: Ranking, query: Query) -> np.ndarray:
    chosen = np.flatnonzero(ranking.domains["reported"][query.domains]) + query.domains.start
    own = {name: ranking.domains[name][chosen] for name in ("hit", "ali_from", "ali_to", "score", "log_p")}
    names = name_ranks([target.name for target in query.targets])[own["hit"] - query.hits.start]
    return chosen[
        np.lexsort((own["ali_from"], own["ali_from"] == own["ali_to"], names, sort_key(own, ranking.inputs.options)))
    ]


def _trailer(ranking: Ranking, style: Style) -> str:
    inputs = ranking.inputs
    files = (inputs.profile_file, inputs.sequence_file)[:: -1 if inputs.scans else 1]
    facts = {
        "Program": inputs.mode,
        "Version": f"{HMMER_VERSION} (gpubio {gpubio.__version__})",
        "Pipeline mode": inputs.mode.removeprefix("hmm").upper(),
        "Query file": files[0],
        "Target file": files[1],
        "Option settings": style.command or inputs.mode,
        "Current dir": Path.cwd(),
        "Date": time.ctime(),
    }
    return "".join(["#\n", *(f"# {name + ':':17}{value}\n" for name, value in facts.items()), "# [ok]\n"])
