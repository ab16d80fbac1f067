"""``gpubio correlate`` and ``gpubio species``."""

from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.cli.options import execution_options, with_options

if TYPE_CHECKING:
    from gpubio.execution import Execution

_LAYOUT_OPTIONS = [
    click.option(
        "--samples-in-rows/--genes-in-rows",
        default=None,
        help="What the table has a row for.  [default: genes, unless the columns are named like genes or OTUs]",
    ),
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
    click.option("--measure", metavar="NAME", help="Which of each sample's several columns to read, as TPM or frac."),
    click.option(
        "--level", metavar="RANK", help="Which of nested rows: a rank such as species, a depth from 1, or all."
    ),
    click.option("--keep", default="", metavar="LIST", help="Columns or rows to read though they look like totals."),
]
_LAYOUT = ("samples_in_rows", "header", "skip_columns", "missing", "measure", "level", "keep")
_SCALING = ("min_prevalence", "depth", "transform", "pseudocount")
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
]

layout_options = with_options(_LAYOUT_OPTIONS)


def _method_option(*methods: str) -> Any:
    return click.option(
        "--method", type=click.Choice(methods, case_sensitive=False), default="pearson", show_default=True
    )


def _read(paths: tuple[str, ...], options: dict[str, Any]) -> "gpubio.Table":
    """Takes its own out of `options`."""
    table, lengths = (
        gpubio.read_table(paths, **{name: options.pop(name) for name in _LAYOUT}),
        options.pop("gene_lengths"),
    )
    return table.normalise(gene_lengths=lengths == "table" or lengths, **{name: options.pop(name) for name in _SCALING})


def _check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Before a table is read, which can take minutes."""
    from gpubio.io.files.output import check_outputs

    check_outputs(outputs, inputs, also=[".zarr", ".parquet", ".biom"])


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="OUT",
    help="A .tsv, .csv, .parquet, .zarr or .graphml.  [default: TSV on stdout]",
)
@click.option("--threshold", type=float, metavar="R", help="The least r.  [default: 0.9, or none with --top]")
@click.option("--absolute", is_flag=True, help="Judge pairs by the size of r, whatever its sign.")
@click.option("--top", "--top-k", type=click.IntRange(min=1), metavar="K", help="Only each gene's K best partners.")
@click.option("--against", metavar="PROFILES", help="Compare each gene with the rows of this table instead.")
@click.option(
    "--adjust", type=click.Choice(["bh", "bonferroni"], case_sensitive=False), help="Add p-values, adjusted this way."
)
@click.option(
    "--format",
    type=click.Choice(["tsv", "csv", "parquet", "zarr", "graphml"], case_sensitive=False),
    help="[default: by suffix]",
)
@click.option("--dry-run", is_flag=True, help="Only estimate the time, the memory and the output's size.")
@_method_option("pearson", "spearman", "rho")
@with_options(_SCALING_OPTIONS + _LAYOUT_OPTIONS)
@execution_options
def correlate(tables: tuple[str, ...], output: str, dry_run: bool, execution: "Execution", **options: Any) -> None:
    """Every pair of genes whose abundances are correlated across samples.

    TABLE has a row for each gene: a store, or TSV, CSV, BIOM, .npy or .xlsx. Repeat a killed command to resume it.
    """
    from gpubio.io.files.output import open_output

    _check_outputs([output], [*tables, options["against"], options["gene_lengths"]])
    with execution.active("correlate"):
        table = _read(tables, options)
        if dry_run:
            estimate = gpubio.estimate_correlations(table, output, **options)
            with open_output("-") as stream:
                stream.writelines(f"{name:12} {value}\n".encode() for name, value in estimate.items())
        else:
            gpubio.write_correlations(table, output, **options, **vars(execution.placement))


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", default="-", metavar="OUT", help="Each gene's group, or as .zarr all tables.  [default: stdout]"
)
@click.option("--profiles", metavar="FILE", help="Write what each group's genes are correlated with.")
@click.option("--abundance", metavar="FILE", help="Write each group's abundance in the table's units: text or .biom.")
@click.option("--classes", metavar="FILE", help="Write whether each gene is core, accessory or shared.")
@click.option("--summary", metavar="FILE", help="Write a line about each group.")
@click.option("--canopy", is_flag=True, help="Write groups and profiles in canopy's layout, which has no headers.")
@click.option("--markers", metavar="HMMS", help="Single-copy markers, for completeness and contamination.")
@click.option("--proteins", metavar="FASTA", help="The genes' proteins, in which --markers are searched for.")
@click.option("--marker-evalue", type=float, default=1e-10, show_default=True, metavar="E", help="For a marker's hit.")
@click.option("--cut-ga", is_flag=True, help="Use the markers' gathering thresholds instead.")
@click.option("--taxonomy", metavar="FILE", help="Name groups from lines of a gene and its lineage.")
@click.option("--threshold", type=float, default=0.9, show_default=True, metavar="R", help="A gene's r with its group.")
@click.option(
    "--merge", type=float, metavar="R", help="Join groups this correlated.  [default: unless they are distinct]"
)
@click.option("--recruit", type=float, metavar="R", help="The least r of any gene in a group.  [default: by its fit]")
@click.option("--min-genes", type=click.IntRange(min=2), default=2, show_default=True, metavar="N", help="In a group.")
@click.option("--root-check/--no-root-check", default=True, help="Square roots must be correlated too.  [default: on]")
@click.option(
    "--max-top-share",
    type=float,
    default=0.9,
    show_default=True,
    metavar="X",
    help="A gene with more of its signal than this in 3 samples is narrow.",
)
@click.option(
    "--narrow-groups/--no-narrow-groups", default=True, help="Group narrow genes if they are many.  [default: on]"
)
@_method_option("pearson", "spearman")
@with_options(_SCALING_OPTIONS + _LAYOUT_OPTIONS)
@execution_options
def species(
    tables: tuple[str, ...],
    output: str,
    canopy: bool,
    markers: str | None,
    proteins: str | None,
    marker_evalue: float,
    cut_ga: bool,
    taxonomy: str | None,
    execution: "Execution",
    **options: Any,
) -> None:
    """Groups of co-abundant genes, of which the large ones are species.

    TABLE has a row for each gene: a store, or TSV, CSV, BIOM, .npy or .xlsx. Repeat a killed command to resume it.
    """
    files = {name: options.pop(name) for name in ("profiles", "summary", "classes", "abundance")}
    if (markers is None) != (proteins is None):
        raise click.UsageError("--markers and --proteins need each other.")
    summed_up = files["summary"] or output.rstrip("/").lower().endswith(".zarr")
    if (markers or (taxonomy and not str(files["abundance"]).lower().endswith(".biom"))) and not summed_up:
        raise click.UsageError("--markers and --taxonomy add to the summary, so they need --summary FILE.")
    _check_outputs([output, *files.values()], [*tables, options["gene_lengths"], markers, proteins, taxonomy])
    placement = vars(execution.placement)
    with execution.active("species"):
        search = gpubio.species(_read(tables, options), **options, **placement)
        if markers and proteins:
            profiles = gpubio.read_profiles(markers)
            cutoff: dict[str, Any] = {"cutoffs": "ga"} if cut_ga else {"E": marker_evalue, "incE": marker_evalue}
            search = search.with_markers(gpubio.hmmsearch(profiles, proteins, **cutoff, **placement), len(profiles))
        if taxonomy:
            search = search.with_taxonomy(taxonomy)
        search.write(output, canopy=canopy, **files)
