"""``gpubio correlate`` and ``gpubio species``."""

from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options, with_options

if TYPE_CHECKING:
    from gpubio.coabundance.tables import Table
    from gpubio.runtime.execution import Execution

_LAYOUT_OPTIONS = [
    click.option("--samples-in-rows", is_flag=True, help="The table has a row for each sample."),
    click.option(
        "--header/--no-header", default=None, help="Whether line 1 names the columns.  [default: by its look]"
    ),
    click.option(
        "--skip-columns", default="", metavar="LIST", help="Not abundances: names, numbers or ranges, as 2-14."
    ),
    click.option(
        "--missing",
        type=click.Choice(["error", "zero", "drop"], case_sensitive=False),
        default="error",
        show_default=True,
        help="An empty cell or NA is an error, is 0, or leaves its gene out.",
    ),
]
_LAYOUT = ("samples_in_rows", "header", "skip_columns", "missing")
_SCALING_OPTIONS = [
    click.option(
        "--min-prevalence", type=float, default=0, metavar="N", help="Samples, or a share, a gene must be in."
    ),
    click.option("--gene-lengths", metavar="FILE", help="Divide by length: lines of gene and length, or 'table'."),
    click.option("--depth", is_flag=True, help="Scale each sample to a sum of one million."),
    click.option(
        "--transform",
        type=click.Choice(["log", "clr"], case_sensitive=False),
        help="Logarithms, or centred log-ratios.",
    ),
    click.option("--pseudocount", type=float, default=1.0, metavar="X", help="For --transform.  [default: 1]"),
    click.option(
        "--method",
        type=click.Choice(["pearson", "spearman"], case_sensitive=False),
        default="pearson",
        show_default=True,
    ),
]


layout_options = with_options(_LAYOUT_OPTIONS)


def _read(path: str, gene_lengths: str | None, **options: Any) -> "Table":
    from gpubio.coabundance.reading import read_table

    table = read_table(path, **{name: options.pop(name) for name in _LAYOUT})
    return table.normalise(gene_lengths=gene_lengths == "table" or gene_lengths, **options)


@click.command()
@click.argument("table")
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="A .tsv, .csv, .parquet or .zarr.  [default: TSV on stdout]"
)
@click.option("--threshold", type=float, metavar="R", help="The least r.  [default: 0.9, or none with --top]")
@click.option("--absolute", is_flag=True, help="Judge pairs by the size of r, whatever its sign.")
@click.option("--top", "--top-k", type=click.IntRange(min=1), metavar="K", help="Only each gene's K best partners.")
@click.option("--against", metavar="PROFILES", help="Compare each gene with the rows of this table instead.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["tsv", "csv", "parquet", "zarr"], case_sensitive=False),
    help="[default: by suffix]",
)
@click.option("--dry-run", is_flag=True, help="Only estimate the time, the memory and the output's size.")
@with_options(_SCALING_OPTIONS + _LAYOUT_OPTIONS)
@execution_options
def correlate(
    table: str,
    output: str,
    threshold: float | None,
    absolute: bool,
    top: int | None,
    against: str | None,
    form: str | None,
    dry_run: bool,
    method: str,
    execution: "Execution",
    **options: Any,
) -> None:
    """Every pair of genes whose abundances are correlated across samples.

    TABLE has a row for each gene: a store, or TSV, CSV, BIOM, .npy or .xlsx. Repeat a killed command to resume it.
    """
    from gpubio.coabundance.correlation import tiling_of
    from gpubio.coabundance.tiles import Question
    from gpubio.coabundance.writing import Output, estimate, write_pairs

    question, placement = Question.of(method, threshold, absolute, top), execution.placement
    target = Output.of(output, form, [table, against, options["gene_lengths"]])
    with execution.active("correlate"):
        tiling = tiling_of(_read(table, **options), against, question, placement.device, placement.workers)
        if dry_run:
            click.echo("\n".join(f"{name:12} {value}" for name, value in estimate(tiling, target).items()))
        else:
            write_pairs(tiling, target)


@click.command()
@click.argument("table")
@click.option("-o", "--output", default="-", metavar="OUT.tsv", help="Each gene's group.  [default: stdout]")
@click.option("--profiles", metavar="FILE", help="Write each group's abundance in each sample.")
@click.option("--summary", metavar="FILE", help="Write a line about each group.")
@click.option("--canopy", is_flag=True, help="Write groups and profiles in canopy's layout, which has no headers.")
@click.option("--threshold", type=float, default=0.9, show_default=True, metavar="R", help="A gene's r with its group.")
@click.option("--merge", type=float, metavar="R", help="Join groups this correlated.  [default: the threshold]")
@click.option("--recruit", type=float, metavar="R", help="The r for stray genes.  [default: the threshold less 0.1]")
@click.option("--min-genes", type=click.IntRange(min=2), default=2, show_default=True, metavar="N", help="In a group.")
@click.option("--root-check/--no-root-check", default=True, help="Square roots must be correlated too.  [default: on]")
@click.option(
    "--max-top-share",
    type=float,
    default=0.9,
    show_default=True,
    metavar="X",
    help="Leave out genes with more of their signal than this in 3 samples.",
)
@with_options(_SCALING_OPTIONS + _LAYOUT_OPTIONS)
@execution_options
def species(
    table: str,
    output: str,
    profiles: str | None,
    summary: str | None,
    canopy: bool,
    threshold: float,
    merge: float | None,
    recruit: float | None,
    execution: "Execution",
    **options: Any,
) -> None:
    """Groups of co-abundant genes, of which the large ones are species.

    TABLE has a row for each gene: a store, or TSV, CSV, BIOM, .npy or .xlsx. Repeat a killed command to resume it.
    """
    import gpubio
    from gpubio.coabundance.canopies import Rules
    from gpubio.coabundance.groups import find_groups
    from gpubio.graph.checkpoint import saved_steps
    from gpubio.io.files.output import check_outputs

    others = {name: options.pop(name) for name in ("method", "min_genes", "root_check", "max_top_share")}
    rules = Rules.of(threshold, merge, recruit, **others)
    check_outputs([output, profiles, summary], [table, options["gene_lengths"]])
    with execution.active("species"):
        genes = _read(table, **options)
        with saved_steps(output, gpubio.__version__, genes._identity, rules) as steps:
            groups = find_groups(genes, rules, execution.placement, steps)
            groups.write(output, profiles=profiles, summary=summary, canopy=canopy)
