"""HMMER's space-aligned tables: --tblout, --domtblout and --pfamtblout."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpubio
from gpubio.search import HMMER_VERSION
from gpubio.search.formats.common import Printing, columns, hit_numbers, interleaved, or_dash
from gpubio.search.hits import ranked
from gpubio.search.inputs import Inputs
from gpubio.search.options import ReportStyle
from gpubio.search.ranking import Ranking
from gpubio.search.thresholds import sort_key
from gpubio_kernels.text.printf import format_rows
from gpubio_kernels.text.strings import Text

_LEAST_WIDTHS = np.array([20, 10, 20, 10])
_PFAM_HEADERS = (
    "# Sequence scores\n# ---------------\n#\n# %-*s   bits   E-value   n   exp  bias    description\n"
    f"# %*s ------ --------- --- ----- -----    {'-' * 21}\n",
    "\n# Domain scores\n# -------------\n#\n"
    "# %-*s   bits   E-value   hit  bias env-st env-en ali-st ali-en hmm-st hmm-en     description\n"
    f"# %*s ------ --------- ----- -----{' ------' * 6}      {'-' * 21}\n",
)


def hit_table(ranking: Ranking, printing: Printing) -> list[Any]:
    header = _header(
        ranking,
        printing,
        "   --- full sequence ---- --- best 1 domain ---- --- domain number estimation ----",
        ("", ""),
        "  E-value  score  bias   E-value  score  bias   exp reg clu  ov env dom rep inc",
        "--------- ------ ----- --------- ------ -----   --- --- --- --- --- --- --- ---",
    )
    hits, counts = np.flatnonzero(ranking.hits["reported"]), "regions clustered overlaps envelopes domains"
    (target, query), description = _names(ranking, hits), or_dash(ranking.targets.descriptions[hits])
    numbers = columns(ranking.hits, hits, f"expected {counts} reported_domains included_domains")
    line = "%-*s %-*s %-*s %-*s %9.2g %6.1f %5.1f %9.2g %6.1f %5.1f %5.1f %3d %3d %3d %3d %3d %3d %3d %s\n"
    return [
        header,
        format_rows(line, [*target[:4], *query[:4], *hit_numbers(ranking, hits), *numbers, description]).text(),
    ]


def domain_table(ranking: Ranking, printing: Printing) -> list[Any]:
    header = _header(
        ranking,
        printing,
        f"{'':16}--- full sequence --- -------------- this domain -------------   hmm coord   ali coord   env coord",
        ("  tlen", "  qlen"),
        "  E-value  score  bias   #  of  c-Evalue  i-Evalue  score  bias  from    to  from    to  from    to  acc",
        "--------- ------ ----- --- --- --------- --------- ------ ----- ----- ----- ----- ----- ----- ----- ----",
    )
    domains = np.flatnonzero(ranking.domains["reported"])
    target, query = _names(ranking, hits := ranking.domains["hit"][domains])
    fields: list[Any] = [
        *target,
        *query,
        *columns(ranking.hits, hits, "evalue score bias"),
        ranking.domains["number"][domains],
        ranking.hits["reported_domains"][hits],
        *columns(ranking.domains, domains, "c_evalue i_evalue score bias"),
        *columns(ranking.domains, domains, "hmm_from hmm_to ali_from ali_to env_from env_to accuracy"),
        or_dash(ranking.targets.descriptions[hits]),
    ]
    line = "%-*s %-*s %5d " * 2 + "%9.2g %6.1f %5.1f %3d %3d %9.2g %9.2g %6.1f %5.1f %5d %5d %5d %5d %5d %5d %4.2f %s\n"
    return [header, format_rows(line, fields).text()]


def pfam_table(ranking: Ranking, printing: Printing) -> Text:
    width, query, targets = _widths(ranking)[:, 0], ranking.hits["query"], ranking.targets
    headers = [
        format_rows(template, [width - 1, title, width - 1, "-" * 19])
        for template, title in zip(_PFAM_HEADERS, ("name", " name"), strict=True)
    ]

    def rows(numbers: str, hits: NDArray[np.intp], fields: list[NDArray[Any]]) -> tuple[Any, Any]:
        own: list[Any] = [width[query[hits]], targets.names[hits], *fields, or_dash(targets.descriptions[hits])]
        return format_rows(f"%-*s  {numbers}%s\n", own), query[hits]

    hits, domains = np.flatnonzero(ranking.hits["reported"]), _by_domain_score(ranking)
    of_hits = columns(ranking.hits, hits, "score evalue domains expected bias")
    of_domains = columns(
        ranking.domains, domains, "score i_evalue number bias env_from env_to ali_from ali_to hmm_from hmm_to"
    )
    return interleaved(
        (headers[0], np.arange(len(width))),
        rows("%6.1f %9.2g %3d %5.1f %5.1f    ", hits, of_hits),
        (headers[1], np.arange(len(width))),
        rows("%6.1f %9.2g %5d %5.1f %6d %6d %6d %6d %6d %6d     ", ranking.domains["hit"][domains], of_domains),
    )


def closing(inputs: Inputs, database: int, style: ReportStyle) -> str:
    program = style.program or inputs.mode
    files = (style.query_file or inputs.profile_file, inputs.databases[database].name)[:: -1 if inputs.scans else 1]
    facts = {
        "Program": program,
        "Version": f"{HMMER_VERSION} (gpubio {gpubio.__version__})",
        "Pipeline mode": inputs.mode.removeprefix("hmm").upper(),
        "Query file": files[0],
        "Target file": files[1],
        "Option settings": style.command or program,
        "Current dir": Path.cwd(),
        "Date": time.ctime(),
    }
    return "".join(["#\n", *(f"# {name + ':':17}{value}\n" for name, value in facts.items()), "# [ok]\n"])


def _widths(ranking: Ranking) -> NDArray[np.int64]:
    """For each query: those of the target's name and accession, and of its own."""
    own = ranking.query_labels.names.widths(), ranking.query_labels.accessions.widths()
    return np.maximum(np.stack([*columns(ranking.queries, ..., "name_width accession_width"), *own], 1), _LEAST_WIDTHS)


def _names(ranking: Ranking, hits: NDArray[np.intp]) -> list[list[Any]]:
    """For the target and then the query: the name and the accession, each after its width, and the length."""
    query = ranking.hits["query"][hits]
    widths, sides = (
        _widths(ranking)[query].T.reshape(2, 2, len(hits)),
        (ranking.targets[hits], ranking.query_labels[query]),
    )
    return [
        [width[0], side.names, width[1], or_dash(side.accessions), side.lengths]
        for width, side in zip(widths, sides, strict=True)
    ]


def _header(
    ranking: Ranking, printing: Printing, groups: str, lengths: tuple[str, str], titles: str, rules: str
) -> bytes:
    """A database's first page has it, as wide as the first query's rows."""
    if printing.page.start != (ranking.inputs.first_query[printing.page.database],):
        return b""
    widths, rule = [*_widths(ranking), _LEAST_WIDTHS][0].tolist(), " -----" if lengths[0] else ""
    return (
        f"#{'':{sum(widths)}}{groups}\n"
        f"{'# target name':{widths[0]}} {'accession':{widths[1]}}{lengths[0]} {'query name':{widths[2]}} "
        f"{'accession':{widths[3]}}{lengths[1]} {titles} description of target\n"
        f"#{'-' * 19:>{widths[0] - 1}} {'-' * 10:>{widths[1]}}{rule} {'-' * 20:>{widths[2]}} "
        f"{'-' * 10:>{widths[3]}}{rule} {rules} {'-' * 21}\n"
    ).encode()


def _by_domain_score(ranking: Ranking) -> NDArray[np.intp]:
    chosen = np.flatnonzero(ranking.domains["reported"])
    own = {name: ranking.domains[name][chosen] for name in ("hit", "ali_from", "ali_to", "score", "log_p")}
    query, key = ranking.hits["query"][own["hit"]], sort_key(own, ranking.inputs.options)
    ties = own["ali_from"] == own["ali_to"], own["ali_from"]
    return chosen[ranked(query, key, ranking.targets.names[own["hit"]], *ties)]
