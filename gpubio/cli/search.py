"""``gpubio hmmsearch`` and ``gpubio hmmscan``, with HMMER's flags."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options, with_options

if TYPE_CHECKING:
    from gpubio.runtime.execution import Execution
    from gpubio.search.options import Mode


def _file(flag: str, name: str, help: str, **more: Any) -> Any:
    return click.option(
        flag, name, type=click.Path(dir_okay=False, readable=False, allow_dash=True), metavar="FILE", help=help, **more
    )


def _number(flag: str, help: str) -> Any:
    return click.option(flag, flag.lstrip("-"), type=float, metavar="X", help=help)


def _switch(flag: str, help: str) -> Any:
    return click.option(flag, is_flag=True, help=help)


_PARAMETERS = [
    click.argument("profiles"),
    click.argument("sequences"),
    _file("-o", "report", "Write the main report here.  [default: standard output]", default="-"),
    _file("--tblout", "tblout", "Write HMMER's table of hits."),
    _file("--domtblout", "domtblout", "Write HMMER's table of domains."),
    _file("--pfamtblout", "pfamtblout", "Write both in Pfam's layout."),
    _file("--hits", "hits", "Write the hits as TSV, or as the suffix says: .csv, .parquet."),
    _file("--domains", "domains", "Write the domains likewise."),
    _switch("--acc", "Show accessions in place of names in the report."),
    _switch("--noali", "Leave alignments out of the report."),
    _switch("--notextw", "Do not wrap or cut the report's lines."),
    click.option("--textw", type=click.IntRange(min=120), metavar="N", help="The report's width.  [default: 120]"),
    _number("-E", "Report hits up to this E-value.  [default: 10]"),
    _number("-T", "Report hits from this score on."),
    _number("--domE", "Report domains up to this conditional E-value.  [default: 10]"),
    _number("--domT", "Report domains from this score on."),
    _number("--incE", "Count hits as significant up to this E-value.  [default: 0.01]"),
    _number("--incT", "Count hits as significant from this score on."),
    _number("--incdomE", "As --incE, for domains.  [default: 0.01]"),
    _number("--incdomT", "As --incT, for domains."),
    _switch("--cut_ga", "Take all thresholds from each profile's gathering cutoffs."),
    _switch("--cut_tc", "Or from its trusted cutoffs."),
    _switch("--cut_nc", "Or from its noise cutoffs."),
    _number("-Z", "The number of targets that E-values count.  [default: the actual number]"),
    _number("--domZ", "The number that conditional E-values count.  [default: the reported hits]"),
    _switch("--max", "Turn all filters off: far slower, and a little more sensitive."),
    _number("--F1", "The greatest P-value that passes MSV.  [default: 0.02]"),
    _number("--F2", "And Viterbi.  [default: 0.001]"),
    _number("--F3", "And Forward.  [default: 1e-5]"),
    _switch("--nobias", "Do not correct the filters for biased composition."),
    _switch("--nonull2", "Do not correct the scores for it."),
    click.option(
        "--seed", type=int, default=42, metavar="N", help="For sampling; 0 picks one at random.  [default: 42]"
    ),
    _switch("--exact", "Let pyhmmer define the domains: slower, and a check on gpubio's own code."),
    click.option("--tformat", "--qformat", hidden=True, expose_value=False),  # the content tells the format
    execution_options,
]


@click.command()
@_file("-A", "stockholm", "Write each profile's significant domains as a Stockholm alignment.")
@with_options(_PARAMETERS)
def hmmsearch(**given: Any) -> None:
    """Search profile HMMs against sequences, as HMMER's hmmsearch does.

    PROFILES is a HMMER3 or HMMER2 file. SEQUENCES is FASTA, GenBank, EMBL, UniProt or an alignment. Either may be
    compressed, a store, or "-".
    """
    _search("hmmsearch", **given)


@click.command()
@with_options(_PARAMETERS)
def hmmscan(**given: Any) -> None:
    """Search sequences against profile HMMs, as HMMER's hmmscan does.

    PROFILES is a HMMER3 or HMMER2 file, which need not be pressed, and SEQUENCES is as for hmmsearch. Either may be
    compressed, a store, or "-".
    """
    _search("hmmscan", **given)


def _search(mode: "Mode", profiles: str, sequences: str, execution: "Execution", **given: Any) -> None:
    from gpubio.io.files.output import check_outputs
    from gpubio.io.profiles.library import text_or_pressed
    from gpubio.search.api import plan_search
    from gpubio.search.formats.common import Style
    from gpubio.search.formats.frames import check_format
    from gpubio.search.options import Options

    paths = {
        name: given.pop(name, None)
        for name in ("tblout", "domtblout", "pfamtblout", "stockholm", "hits", "domains", "report")
    }
    cutoffs = [name for name in ("ga", "tc", "nc") if given.pop(f"cut_{name}")]
    textw, notextw = given.pop("textw"), given.pop("notextw")
    if len(cutoffs) > 1 or (textw and notextw):
        clash = f"--cut_{cutoffs[0]} and --cut_{cutoffs[1]}" if len(cutoffs) > 1 else "--textw and --notextw"
        raise click.UsageError(f"{clash} cannot both be given.")
    if profiles == sequences == "-":
        raise click.UsageError("only one of the inputs can be standard input.")
    command = " ".join(shlex.join(["gpubio", *sys.argv[1:]]).split())
    style = Style(given.pop("acc"), not given.pop("noali"), 0 if notextw else textw or 120, paths["stockholm"], command)
    if paths["report"] == "-" and list(paths.values()).count("-") > 1:
        paths["report"] = None  # another output has standard output
    paths = {name: path for name, path in paths.items() if path not in (None, os.devnull)}
    alignments = "stockholm" in paths or ("report" in paths and style.alignments)
    switches = {"bias": not given.pop("nobias"), "null2": not given.pop("nonull2"), "alignments": alignments}
    switches["_every_query"] = "report" in paths or "pfamtblout" in paths
    options = Options(**given, **switches, cutoffs=cutoffs[0] if cutoffs else None)  # type: ignore[arg-type]
    check_outputs(paths.values(), [text_or_pressed(profiles), sequences], also=[".parquet"])
    for name in paths.keys() & {"hits", "domains"}:
        check_format(paths[name])

    with execution.active(mode):
        results = plan_search(mode, profiles, sequences, options, execution.placement).compute()
    # Files are finished before anything goes to standard output, whose reader may stop early.
    for to_stdout in (False, True):
        results._write_all({name: path for name, path in paths.items() if (path == "-") == to_stdout}, style, False)
