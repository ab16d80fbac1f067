"""``gpubio dnadist`` and ``gpubio tree``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.cli.options import execution_options, with_options
from gpubio.phylo.options import MODELS

if TYPE_CHECKING:
    from gpubio.execution import Execution

_PICTURES = (".png", ".svg", ".pdf")


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise click.BadParameter(f"expected numbers separated by commas, not {text!r}.") from None


_MODEL_OPTIONS = [
    click.option(
        "--model",
        "name",
        type=click.Choice(list(MODELS), case_sensitive=False),
        help="[default: f84, or poisson for protein]",
    ),
    click.option("-a", "--all-letters", is_flag=True, help="As in snp-dists: short for --model snp-all."),
    click.option("--ttratio", type=float, metavar="R", help="Transitions for each transversion.  [default: 2]"),
    click.option("--frequencies", callback=_numbers, metavar="A,C,G,T", help="[default: from the alignment]"),
    click.option("--gamma", type=float, metavar="SHAPE", help="Gamma-distributed rates among sites."),
    click.option("--gamma-cv", type=click.FloatRange(min=1e-3), metavar="CV", help="The same, as dnadist asks for it."),
    click.option("--invariant", type=float, metavar="SHARE", help="The share of sites that cannot change."),
    click.option("--rates", callback=_numbers, metavar="R1,R2,...", help="The relative rate of each category."),
    click.option("--categories", metavar="FILE", help="A digit for each site: the number of its rate."),
    click.option("--weights", metavar="FILE", help="A character for each site: 0-9, or A-Z for 10-35."),
    click.option(
        "--deletion",
        type=click.Choice(["pairwise", "complete"], case_sensitive=False),
        help="Skip gaps pair by pair, or drop each site that has one.  [default: pairwise]",
    ),
    click.option(
        "--type",
        "alphabet",
        type=click.Choice(["dna", "rna", "protein"], case_sensitive=False),
        help="[default: found]",
    ),
    click.option("--mask", metavar="FILE.bed", help="Make the sites in these ranges unknown."),
    click.option("--reference", metavar="GENOME", help="The FASTA that a VCF or a mask of several contigs refers to."),
    click.option("--data-set", type=click.IntRange(min=1), metavar="N", help="Use only the Nth data set of the input."),
]


def _model(name: str | None, all_letters: bool, gamma_cv: float | None, **options: Any) -> "gpubio.DistanceModel | str":
    """The model that the options describe."""
    from gpubio.io.sequences.site_values import read_site_values

    if all_letters and name not in (None, "snp", "snp-all"):
        raise click.UsageError(f"-a counts differing letters, so it does not go with --model {name}.")
    options["name"] = "snp-all" if all_letters else name
    given = {name: value for name, value in options.items() if value is not None}
    if gamma_cv is not None:
        if "gamma" in given:
            raise click.UsageError("give --gamma or --gamma-cv, not both.")
        given["gamma"] = 1 / gamma_cv**2
    given |= {name: read_site_values(given[name]) for name in ("categories", "weights") if name in given}
    return gpubio.DistanceModel(**given) if given else "auto"


def _common(
    options: dict[str, Any], outputs: dict[str | None, tuple[str, ...]], execution: "Execution"
) -> dict[str, Any]:
    """The arguments that `_MODEL_OPTIONS` and the execution give.

    The files among them are not to be overwritten by the `outputs`, each of which is text or has one of its suffixes.
    """
    from gpubio.io.files.output import check_outputs

    files = [options[name] for name in ("weights", "categories", "mask", "reference")]
    for output, suffixes in outputs.items():
        check_outputs([output], files, also=suffixes)
    reading = {name: options.pop(name) for name in ("alphabet", "mask", "reference", "data_set")}
    placement = {"device": execution.placement.device, "workers": execution.placement.workers}
    return {"model": _model(**options), **reading, **placement}


@click.command()
@click.argument("alignments", metavar="ALIGNMENT...", nargs=-1, required=True)
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="A .phy, .tsv, .csv or .zarr.  [default: PHYLIP on stdout]"
)
@with_options(_MODEL_OPTIONS)
@click.option("--against", metavar="ALIGNMENT", help="Compare with these sequences, which become the columns.")
@click.option("--max-distance", type=float, metavar="D", help="Write only the pairs this close, one to a line.")
@click.option(
    "--clusters", callback=_numbers, metavar="D1,D2,...", help="Write each sequence's cluster at each distance."
)
@click.option("--spanning-tree", is_flag=True, help="Write the links of the minimum spanning tree.")
@click.option("--picture", metavar="FILE", help="Also draw that tree, as .png, .svg or .pdf, coloured by cluster.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["phylip", "lower", "tsv", "csv", "molten", "zarr"], case_sensitive=False),
    help="[default: by suffix]",
)
@click.option("--lower", is_flag=True, help="PHYLIP's lower triangle: short for --format lower.")
@click.option("-m", "--molten", is_flag=True, help="As in snp-dists, a line for each cell: short for --format molten.")
@click.option("--decimals", type=int, metavar="N", help="[default: 6, or 0 for counts]")
@click.option("--strict-names", is_flag=True, help="Cut names to ten distinct characters, listed in OUT.names.tsv.")
@execution_options
def dnadist(
    alignments: tuple[str, ...],
    output: str,
    against: str | None,
    max_distance: float | None,
    clusters: list[float] | None,
    spanning_tree: bool,
    picture: str | None,
    form: str | None,
    lower: bool,
    molten: bool,
    decimals: int | None,
    strict_names: bool,
    execution: "Execution",
    **options: Any,
) -> None:
    """Distances between aligned DNA or protein sequences, as PHYLIP and snp-dists give them.

    ALIGNMENT is a store, a VCF, or FASTA, PHYLIP, NEXUS, Clustal or Stockholm; the rows of several are put together.
    Pairs, clusters and the spanning tree can also come from a matrix. Repeat a killed command to resume it.
    """
    from gpubio.io.files.output import format_suffix

    if lower and (molten or (form or format_suffix(output).lstrip(".")) in ("tsv", "csv", "molten", "zarr")):
        raise click.UsageError("--lower applies only to PHYLIP output.")
    if molten and (form or format_suffix(output).lstrip(".")) in ("phylip", "phy", "lower", "zarr"):
        raise click.UsageError("--molten applies only to TSV and CSV.")
    form = "lower" if lower else "molten" if molten else form
    source, common = _source(alignments), _common(options, {output: (".zarr",), picture: _PICTURES}, execution)
    if clusters is None and not spanning_tree:
        if picture:
            raise click.UsageError("--picture draws the spanning tree, so it needs --spanning-tree or --clusters.")
        common |= {"format": form, "decimals": decimals, "strict_names": strict_names}
        with execution.active("distances"):
            gpubio.write_distances(source, output, against=against, max_distance=max_distance, **common)
        return
    others = {"--against": against, "--format": form, "--decimals": decimals, "--strict-names": strict_names or None}
    others |= {"--data-set": common.pop("data_set"), "--spanning-tree": (clusters and spanning_tree) or None}
    for flag, value in (others | {"--max-distance": None if spanning_tree else max_distance}).items():
        if value is not None:
            raise click.UsageError(f"{flag} does not go with {'--clusters' if clusters else '--spanning-tree'}.")
    with execution.active("links"):
        _write_links(alignments, output, picture, clusters, max_distance, common)


def _source(paths: tuple[str, ...]) -> Any:
    return paths[0] if len(paths) == 1 else [path if "://" in path else Path(path) for path in paths]


def _write_links(
    paths: tuple[str, ...],
    output: str,
    picture: str | None,
    thresholds: list[float] | None,
    max_distance: float | None,
    common: dict[str, Any],
) -> None:
    from gpubio.io.files.output import check_outputs, choose_format, open_output

    check_outputs([output, picture], paths, also=_PICTURES)
    choose_format(output, {".tsv": "tsv", ".csv": "csv"}, "tsv")
    kind = picture and choose_format(picture, {suffix: suffix[1:] for suffix in _PICTURES}, "png")
    draw = picture and gpubio.plot.spanning_tree  # a missing extra is to stop the job before its work
    source, reading = _source(paths), {name: common.pop(name) for name in ("alphabet", "mask", "reference")}
    if any(reading.values()) or (picture and thresholds and paths == ("-",)):
        source = gpubio.alignment(source, **reading)
    if thresholds is None:
        table = links = gpubio.spanning_tree(source, max_distance, **common)
    else:
        table = gpubio.clusters(source, [int(x) if x.is_integer() else x for x in thresholds], **common)
        links = gpubio.spanning_tree(source, **common) if picture else table
    if picture:
        links = links.persist()
        table = links if thresholds is None else table.persist()
    table.write(output)
    if picture and draw:
        firsts = table.compute().iloc[:, -1] if thresholds else None
        groups = None if firsts is None else firsts[firsts.duplicated(keep=False)].to_dict()
        with open_output(picture) as stream:
            draw(links, groups=groups).savefig(stream, format=kind)


@click.command()
@click.argument("sources", metavar="ALIGNMENT...|MATRIX", nargs=-1, required=True)
@click.option(
    "-o", "--output", default="-", metavar="OUT.nwk", help="Newick, a line for each data set.  [default: stdout]"
)
@click.option("--method", type=click.Choice(["nj", "upgma"], case_sensitive=False), default="nj", show_default=True)
@click.option("--bootstrap", type=click.IntRange(min=0), default=0, metavar="N", help="Support from N replicates.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=1, show_default=True, metavar="N", help="For the bootstrap."
)
@click.option("--midpoint", is_flag=True, help="Root the tree halfway along its longest path.")
@click.option("--outgroup", multiple=True, metavar="NAME", help="Root the tree on this leaf. Repeat it for a clade.")
@click.option("--no-negative", is_flag=True, help="Set negative branches to zero, and shorten their sibling.")
@click.option("--replace-undefined", type=float, metavar="D", help="A distance for the pairs that have none.")
@click.option(
    "--similarity/--no-similarity",
    default=None,
    help="The matrix holds similarities, as shares or percent: join 1 - s.  [default: stop if it looks so]",
)
@with_options(_MODEL_OPTIONS)
@execution_options
def tree(
    sources: tuple[str, ...],
    output: str,
    outgroup: tuple[str, ...],
    no_negative: bool,
    execution: "Execution",
    **options: Any,
) -> None:
    """A tree by exact neighbour joining or UPGMA, from an alignment or from distances.

    A matrix is a store, or PHYLIP (square or lower triangle), TSV or CSV. Repeat a killed bootstrap to resume it.
    """
    own = {x: options.pop(x) for x in ("method", "bootstrap", "seed", "midpoint", "replace_undefined", "similarity")}
    own |= {"outgroup": outgroup or None, "negative_branches": not no_negative} | _common(
        options, {output: ()}, execution
    )
    with execution.active("tree"):
        gpubio.write_trees(_source(sources), output, **own)
