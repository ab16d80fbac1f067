"""``gpubio dnadist`` and ``gpubio tree``."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options, with_options
from gpubio.errors import InputError
from gpubio.phylo.models import MODELS, DistanceModel

if TYPE_CHECKING:
    from gpubio.runtime.execution import Execution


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
    click.option("--data-set", type=click.IntRange(min=1), metavar="N", help="Use only the Nth data set of the input."),
]


def _model(gamma_cv: float | None, **options: Any) -> DistanceModel | None:
    """The model that the options describe, if any was given."""
    from gpubio.io.sequences.site_values import read_site_values

    given = {name: value for name, value in options.items() if value is not None}
    if gamma_cv is not None:
        if "gamma" in given:
            raise click.UsageError("give --gamma or --gamma-cv, not both.")
        given["gamma"] = 1 / gamma_cv**2
    given |= {name: read_site_values(given[name]) for name in ("categories", "weights") if name in given}
    return DistanceModel(**given) if given else None


def _jobs(
    data_sets: Iterator[Any], model: DistanceModel | None, chosen: int | None
) -> Iterator[tuple[Any, DistanceModel | None]]:
    """Each data set with its model. A weights file may hold several sets of weights, as seqboot writes them."""

    def every_job() -> Iterator[tuple[Any, DistanceModel | None]]:
        for data in data_sets:
            sites = getattr(data, "sites", 0)
            if model and model.weights and sites and len(model.weights) % sites == 0:
                for start in range(0, len(model.weights), sites):
                    yield data, replace(model, weights=model.weights[start : start + sites])
            else:
                yield data, model

    if chosen is None:
        yield from every_job()
    elif job := next(islice(every_job(), chosen - 1, None), None):
        yield job
    else:
        raise InputError(f"the input has fewer than {chosen:,} data sets.")


@click.command()
@click.argument("alignment")
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="A .phy, .tsv, .csv or .zarr.  [default: PHYLIP on stdout]"
)
@with_options(_MODEL_OPTIONS)
@click.option("--against", metavar="ALIGNMENT", help="Compare with these sequences, which become the columns.")
@click.option("--max-distance", type=float, metavar="D", help="Write only the pairs this close, one to a line.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["phylip", "lower", "tsv", "csv", "zarr"], case_sensitive=False),
    help="[default: by suffix]",
)
@click.option("--lower", is_flag=True, help="PHYLIP's lower triangle: short for --format lower.")
@click.option("--decimals", type=int, metavar="N", help="[default: 6, or 0 for counts]")
@click.option("--strict-names", is_flag=True, help="Cut names to ten distinct characters, listed in OUT.names.tsv.")
@execution_options
def dnadist(
    alignment: str,
    output: str,
    against: str | None,
    max_distance: float | None,
    form: str | None,
    lower: bool,
    decimals: int | None,
    strict_names: bool,
    alphabet: str | None,
    data_set: int | None,
    execution: "Execution",
    **options: Any,
) -> None:
    """Distances between aligned DNA or protein sequences, as PHYLIP and snp-dists give them.

    ALIGNMENT is a store, or FASTA, PHYLIP, NEXUS, Clustal or Stockholm. Repeat a killed command to resume it.
    """
    from gpubio.io.files.output import check_outputs, format_suffix
    from gpubio.phylo import alignments
    from gpubio.phylo.tiles import Tiling
    from gpubio.phylo.writing import Output, write_data_sets

    if lower and (form or format_suffix(output).lstrip(".")) in ("tsv", "csv", "zarr"):
        raise click.UsageError("--lower applies only to PHYLIP output.")
    model, form = _model(**options) or DistanceModel(), "lower" if lower else form
    target = Output.of(output, model, against is not None, form, max_distance, decimals, strict_names)
    inputs = [alignment, against, options["weights"], options["categories"]]
    check_outputs([output, target.names_path], inputs, also=[".zarr"])
    columns = None if against is None else alignments.alignment(against, alphabet)
    with execution.active("distances"):
        jobs = _jobs(alignments.read_alignments(alignment, alphabet), model, data_set)
        write_data_sets((Tiling(rows, columns, own or model, execution.placement) for rows, own in jobs), target)


@click.command()
@click.argument("source", metavar="ALIGNMENT_OR_MATRIX")
@click.option(
    "-o", "--output", default="-", metavar="OUT.nwk", help="Newick, a line for each data set.  [default: stdout]"
)
@click.option("--method", type=click.Choice(["nj", "upgma"], case_sensitive=False), default="nj", show_default=True)
@click.option("--bootstrap", type=click.IntRange(min=0), default=0, metavar="N", help="Support from N replicates.")
@click.option(
    "--seed", type=click.IntRange(min=0), default=1, show_default=True, metavar="N", help="For the bootstrap."
)
@click.option("--midpoint", is_flag=True, help="Root the tree halfway along its longest path.")
@click.option("--no-negative", is_flag=True, help="Set negative branches to zero, and shorten their sibling.")
@click.option("--replace-undefined", type=float, metavar="D", help="A distance for the pairs that have none.")
@with_options(_MODEL_OPTIONS)
@execution_options
def tree(
    source: str,
    output: str,
    method: str,
    bootstrap: int,
    seed: int,
    midpoint: bool,
    no_negative: bool,
    replace_undefined: float | None,
    alphabet: str | None,
    data_set: int | None,
    execution: "Execution",
    **options: Any,
) -> None:
    """A tree by exact neighbour joining or UPGMA, from an alignment or from distances.

    A matrix is a store, or PHYLIP (square or lower triangle), TSV or CSV.
    """
    from gpubio.io.files.output import check_outputs, open_output
    from gpubio.phylo.inference import plan_tree, read_data_sets
    from gpubio.phylo.joining import Recipe
    from gpubio.phylo.support import announce

    model, recipe = _model(**options), Recipe(method, bootstrap, seed, midpoint, not no_negative, replace_undefined)
    check_outputs([output], [source, options["weights"], options["categories"]])
    with execution.active("tree"), open_output(output) as stream:
        for data, own in _jobs(read_data_sets(source, alphabet), model, data_set):
            finished = plan_tree(data, own, recipe, execution.placement).compute()
            stream.write(f"{announce(finished).to_newick()}\n".encode())
