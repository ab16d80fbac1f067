"""``gpubio align``."""

from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.execution import Execution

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
    help="accurate combines several alignments; clustalw gives ClustalW 2.1's result.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="[default: by suffix; fasta without one]",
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
@click.option(
    "--add-to", metavar="ALIGNMENT", help="Add the sequences to this alignment or reference, keeping its columns."
)
@click.option("--adjust-direction", is_flag=True, help="Reverse-complement DNA or RNA of the other strand.")
@click.option("--force", is_flag=True, help="Align again what an earlier or a killed run has done.")
@execution_options
def align(
    sources: tuple[str, ...],
    output: str | None,
    outdir: str | None,
    preset: Any,
    form: Any,
    alphabet: str | None,
    order: Any,
    guide_tree: str | None,
    tree_out: str | None,
    add_to: str | None,
    adjust_direction: bool,
    force: bool,
    execution: "Execution",
) -> int:
    """Align protein, DNA or RNA sequences.

    An input is FASTA, a store, or an alignment to be redone. In a batch, a bad input is reported and the rest
    finish; repeating a command skips what is done.
    """
    placement = execution.placement
    shared: dict[str, Any] = {"alphabet": alphabet, "adjust_direction": adjust_direction}
    shared |= {"device": placement.device, "workers": placement.workers}
    if add_to is not None and (outdir or guide_tree or tree_out or (preset, order) != ("default", "input")):
        raise click.UsageError("--add-to takes none of --outdir, --preset, --order, --guide-tree and --tree-out.")
    if outdir is not None and (output or guide_tree or tree_out):
        raise click.UsageError("-o, --guide-tree and --tree-out are for one alignment, not for --outdir.")
    if outdir is None and add_to is None and len(sources) > 1:
        raise click.UsageError("several inputs are aligned each on its own, so they need --outdir.")
    with execution.active("align"):
        if outdir is not None:
            batch = gpubio.align_batch(sources, outdir, preset=preset, order=order, format=form, force=force, **shared)
            for message in batch.failed.values():
                click.echo(f"gpubio: error: {message}", err=True)
            return 1 if batch.failed else 0
        if add_to is not None:
            aligned = gpubio.add_to_alignment(add_to, list(sources) if sources[1:] else sources[0], **shared)
        else:
            aligned = gpubio.align(sources[0], preset=preset, order=order, guide_tree=guide_tree, **shared)
        aligned.write(output or "-", form, guide_tree=tree_out, force=force)
    return 0
