"""``gpubio align``."""

from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.runtime.execution import Execution

_FORMATS = ["fasta", "clustal", "phylip", "nexus", "msf", "pir", "stockholm"]


@click.command()
@click.argument("sources", metavar="FASTA...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT", help="For one input.  [default: stdout]")
@click.option("--outdir", metavar="DIR", help="Align each input on its own, to DIR/STEM.afa.")
@click.option(
    "--preset",
    type=click.Choice(["default", "accurate", "clustalw"], case_sensitive=False),
    default="default",
    show_default=True,
    help="accurate combines several alignments; clustalw is ClustalW's method.",
)
@click.option(
    "--format", "form", type=click.Choice(_FORMATS, case_sensitive=False), help="[default: by suffix, or else fasta]"
)
@click.option(
    "--type", "alphabet", type=click.Choice(["protein", "dna", "rna"], case_sensitive=False), help="[default: found]"
)
@click.option(
    "--order",
    type=click.Choice(["input", "tree"], case_sensitive=False),
    default="input",
    show_default=True,
    help="Of the rows.",
)
@click.option("--guide-tree", metavar="FILE.nwk", help="Join the sequences as this tree says.")
@click.option("--tree-out", metavar="FILE.nwk", help="Also write the guide tree.")
@click.option("--force", is_flag=True, help="With --outdir: align again what is already done.")
@execution_options
def align(
    sources: tuple[str, ...],
    output: str | None,
    outdir: str | None,
    preset: str,
    form: str | None,
    alphabet: str | None,
    order: str,
    guide_tree: str | None,
    tree_out: str | None,
    force: bool,
    execution: "Execution",
) -> int:
    """Align protein, DNA or RNA sequences.

    An input is FASTA, a store, or an alignment to be redone. In a batch, a bad input is reported and the rest
    finish; repeating the command skips what is done.
    """
    from gpubio.io.files.output import check_outputs
    from gpubio.msa.api import align as align_one
    from gpubio.msa.api import align_batch

    placement = execution.placement
    shared: dict[str, Any] = {"preset": preset, "alphabet": alphabet, "order": order, "device": placement.device}
    if outdir is not None:
        if output or guide_tree or tree_out:
            raise click.UsageError("-o, --guide-tree and --tree-out are for one alignment, not for --outdir.")
        with execution.active("align"):
            batch = align_batch(sources, outdir, format=form, force=force, workers=placement.workers, **shared)
        for message in batch.failed.values():
            click.echo(f"gpubio: error: {message}", err=True)
        return 1 if batch.failed else 0
    if len(sources) > 1:
        raise click.UsageError("several inputs are aligned each on its own, so they need --outdir.")
    check_outputs([output, tree_out], [*sources, guide_tree])
    with execution.active("align"):
        aligned = align_one(sources[0], guide_tree=guide_tree, workers=placement.workers, **shared).compute()
    if tree_out:  # first, because the reader of standard output may stop early
        aligned.guide_tree.write(tree_out)
    aligned.write(output or "-", form)
    return 0
