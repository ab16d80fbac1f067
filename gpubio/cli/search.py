"""``gpubio hmmsearch``, ``gpubio hmmscan`` and ``gpubio hmmpress``, with HMMER's flags."""

import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.cli.options import execution_options, with_options

if TYPE_CHECKING:
    from gpubio.execution import Execution

_OUTPUTS = ("report", "tblout", "domtblout", "pfamtblout", "stockholm", "hits", "domains")
_UNALIGNED_FORMATS = ("fasta", "embl", "genbank", "ddbj", "uniprot", "ncbi")
_SEQUENCE_FORMATS = (
    *_UNALIGNED_FORMATS,
    "stockholm",
    "pfam",
    "a2m",
    "afa",
    "clustal",
    "clustallike",
    "phylip",
    "phylips",
)
_FORMAT = "gpubio.sequence_format"  # its key in the context's `meta`
_OUR_FLAGS = {
    "--hits",
    "--domains",
    "--exact",
    "--threads",
    "--device",
    "--scheduler",
    "--workers",
    "--quiet",
    "--help",
}


class Refusal(click.ClickException):
    """What HMMER refuses and gpubio need not. Under a shim it is refused too, in the words that scripts look for."""

    def show(self, file: Any = None) -> None:
        click.echo(self.message, file, err=True)


class EaselCommand(click.Command):
    """One of HMMER's programs. As there, any unique start of a flag will do, and the help begins with a version."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        takes_value = {flag: not option.is_flag for option in options for flag in option.opts}
        words, is_value = list(args), False
        for at, word in enumerate(args):
            flag, equals, value = word.partition("=")
            if word == "--" and not is_value:
                break
            if flag.startswith("--") and flag not in takes_value and not is_value:
                meant = [each for each in takes_value if each.startswith(flag) and each not in _OUR_FLAGS]
                if len(meant) > 1:
                    raise click.UsageError(f"{flag} could mean any of {', '.join(meant)}.", ctx)
                words[at] = "".join([*(meant or [flag]), equals, value])
            is_value = not is_value and takes_value.get(words[at], False)
        return super().parse_args(ctx, words)

    def get_help(self, ctx: click.Context) -> str:
        """Pipelines read the version from the second line."""
        from gpubio.search import HMMER_VERSION

        version = f"# HMMER {HMMER_VERSION} (gpubio {gpubio.__version__}); http://hmmer.org/"
        return f"# {self.name} :: {self.get_short_help_str(200)}\n{version}\n#{' -' * 36}\n{super().get_help(ctx)}"


def _file(flag: str, name: str, help: str, **more: Any) -> Any:
    return click.option(
        flag, name, type=click.Path(dir_okay=False, readable=False, allow_dash=True), metavar="FILE", help=help, **more
    )


def _number(flag: str, help: str) -> Any:
    return click.option(flag, flag.lstrip("-"), type=float, metavar="X", help=help)


def _switch(flag: str, help: str) -> Any:
    return click.option(flag, is_flag=True, help=help)


SEARCH_FLAGS = [
    _file("-o", "report", "Write the main report here.  [default: standard output]", default="-"),
    _file("--tblout", "tblout", "Write HMMER's table of hits."),
    _file("--domtblout", "domtblout", "Write HMMER's table of domains."),
    _file("--pfamtblout", "pfamtblout", "Write both in Pfam's layout."),
    _file("--hits", "hits", "Write the hits as the suffix says: .tsv, .csv or .parquet."),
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
    click.option(
        "--tformat",
        "--qformat",
        type=click.Choice(_SEQUENCE_FORMATS, case_sensitive=False),
        metavar="NAME",
        expose_value=False,
        callback=lambda ctx, _, name: ctx.meta.update({_FORMAT: name}),
        help="The sequences' format, such as fasta. It is never needed: their content tells.",
    ),
    execution_options,
]


_ARGUMENTS = [click.argument("profiles"), click.argument("sequences", nargs=-1, required=True)]


@click.command(cls=EaselCommand)
@_file("-A", "stockholm", "Write each profile's significant domains as a Stockholm alignment.")
@with_options([*_ARGUMENTS, *SEARCH_FLAGS])
def hmmsearch(**given: Any) -> None:
    """Search profile HMMs against sequences, as HMMER's hmmsearch does.

    PROFILES is a HMMER3 or HMMER2 file. SEQUENCES is FASTA, GenBank, EMBL, UniProt or an alignment. Either may be
    compressed, a store, or "-". As in HMMER, DNA is searched on the given strand only.

    Each of several SEQUENCES gets its own E-values. In an output's name, {} stands for each one's name.
    """
    _search(gpubio.hmmsearch, **given)


@click.command(cls=EaselCommand)
@with_options([*_ARGUMENTS, *SEARCH_FLAGS])
def hmmscan(**given: Any) -> None:
    """Search sequences against profile HMMs, as HMMER's hmmscan does.

    PROFILES is a HMMER3 or HMMER2 file, which need not be pressed, and SEQUENCES is as for hmmsearch. Either may be
    compressed, a store, or "-". As in HMMER, DNA is searched on the given strand only.

    With several SEQUENCES, {} in an output's name stands for each one's name.
    """
    _search(gpubio.hmmscan, **given)


@click.command(cls=EaselCommand)
@click.argument("profiles")
@click.option("-f", "force", is_flag=True, help="Replace pressed files that are there already.")
def hmmpress(profiles: str, force: bool) -> None:
    """Prepare a library of profile HMMs for quick searches, as HMMER's hmmpress does.

    It writes HMMER's four files beside PROFILES. Both hmmsearch and hmmscan use them, for as long as PROFILES holds the
    same profiles.
    """
    from gpubio.io.profiles.library import profile_records
    from gpubio.search.programs.fetching import indexed_keys

    if profiles == "-":
        raise Refusal("\nError: Can't use - for <hmmfile>: the pressed files go beside a file.")
    paths = gpubio.hmmpress(profiles, force=force)
    click.echo(f"Working...    done.\nPressed and indexed {indexed_keys(profile_records(paths[0]).headers)}.")
    titles = "Models pressed into binary file", "SSI index for binary model file"
    for title, path in zip(
        (*titles, "Profiles (MSV part) pressed into", "Profiles (remainder) pressed into"), paths, strict=True
    ):
        click.echo(f"{title + ':':35}{path}")


def split_flags(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `SEARCH_FLAGS` gave, less `execution`: as the options of `hmmsearch`, and as the arguments of `write`."""
    options = dict(given)
    outputs = {name: path for name in _OUTPUTS if (path := options.pop(name, None)) is not None}
    cutoffs = [name for name in ("ga", "tc", "nc") if options.pop(f"cut_{name}")]
    textw, notextw = options.pop("textw"), options.pop("notextw")
    if len(cutoffs) > 1 or (textw and notextw):
        clash = f"--cut_{cutoffs[0]} and --cut_{cutoffs[1]}" if len(cutoffs) > 1 else "--textw and --notextw"
        raise click.UsageError(f"{clash} cannot both be given.")
    if outputs["report"] == "-" and list(outputs.values()).count("-") > 1:
        del outputs["report"]  # another output has standard output
    command, width = " ".join(shlex.join(["gpubio", *sys.argv[1:]]).split()), 0 if notextw else textw or 120
    outputs["style"] = gpubio.ReportStyle(options.pop("acc"), not options.pop("noali"), width, command)
    switches = {"bias": not options.pop("nobias"), "null2": not options.pop("nonull2")}
    return options | switches | {"cutoffs": cutoffs[0] if cutoffs else None}, outputs


def _search(
    function: Callable[..., Any], profiles: str, sequences: tuple[str, ...], execution: "Execution", **given: Any
) -> None:
    options, outputs = split_flags(given)
    as_shim = click.get_current_context().obj
    if [profiles, *sequences].count("-") > 1 and not as_shim:
        raise click.UsageError("only one of the inputs can be standard input.")
    separately = len(sequences) > 1 or any("{}" in outputs.get(name, "") for name in _OUTPUTS)
    inputs = profiles, sequences if separately else sequences[0]
    placement = {"device": execution.placement.device, "workers": execution.placement.workers}
    with execution.active(mode := function.__name__):
        read = _read_as_hmmer(mode, *inputs) if as_shim else inputs
        function(*read, **options, separately=separately, **placement).write(**outputs)


def _read_as_hmmer(mode: str, profiles: str, sequences: str | tuple[str, ...]) -> tuple[Any, Any]:
    if profiles == "-" and mode == "hmmscan":
        raise Refusal("hmmscan cannot read its profiles from standard input. gpubio hmmscan can.")
    if profiles == sequences == "-":
        raise Refusal("Either <hmmfile> or <seqdb> can be standard input, but not both.")
    library = gpubio.read_profiles(profiles)
    if mode == "hmmsearch" and sequences == "-" and len(library) > 1:
        raise Refusal("hmmsearch cannot search standard input with several profiles. gpubio hmmsearch can.")
    is_unaligned = click.get_current_context().meta[_FORMAT] in (None, *_UNALIGNED_FORMATS)
    return library, gpubio.read_sequences(sequences, strict=is_unaligned)
