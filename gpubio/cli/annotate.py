"""``gpubio annotate``."""

from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.execution import Execution

_OUTPUTS = ("best", "domains", "fasta", "gff")


@click.command()
@click.argument("profiles")
@click.argument("sequences")
@click.option("-o", "--best", metavar="FILE", help="Write each protein's best hit.  [default: standard output]")
@click.option("--domains", metavar="FILE", help="Write the domains that no better one covers.")
@click.option("--fasta", metavar="FILE", help="Write the proteins that have a hit.")
@click.option("--gff", metavar="FILE", help="Write genes and domains as GFF3.")
@click.option("-E", "E", type=float, metavar="X", help="The largest E-value of a protein.  [default: 0.01]")
@click.option("--domE", "domE", type=float, metavar="X", help="And of a domain, conditional.  [default: 0.01]")
@click.option("--cutoffs", type=click.Choice(["ga", "tc", "nc"], False), help="Use the profiles' own scores instead.")
@click.option("-Z", "Z", type=float, metavar="X", help="The number of proteins that E-values count.")
@click.option("--max-overlap", type=float, default=0.25, show_default=True, help="Of the shorter of two domains.")
@click.option("--metagenome", is_flag=True, help="The contigs are of many genomes.")
@click.option("--translation-table", type=int, default=11, show_default=True, help="The contigs' genetic code.")
@execution_options
def annotate(
    profiles: str, sequences: str, metagenome: bool, translation_table: int, execution: "Execution", **given: Any
) -> None:
    """Give each protein its best profile and its domains.

    SEQUENCES are proteins, or contigs, whose genes are called first. Tables are TSV, or CSV if the suffix says so.
    """
    import gpubio
    from gpubio.io.sequences.sets import chunked
    from gpubio.search.annotation.results import check_annotation_outputs

    paths = {name: given.pop(name) for name in _OUTPUTS}
    if not any(paths.values()):
        paths["best"] = "-"
    check_annotation_outputs(**paths, inputs=[profiles, sequences])
    device, workers = execution.placement.device, execution.placement.workers
    with execution.active("annotate"):
        proteins: Any = gpubio.read_sequences(sequences)
        if metagenome or translation_table != 11 or chunked(proteins).summary["alphabet"] == "nucleotide":
            proteins = gpubio.call_genes(
                proteins, metagenome=metagenome, translation_table=translation_table, workers=workers
            ).compute()  # first, so that the search is cut to the size of the proteins
        annotation = gpubio.annotate(profiles, proteins, **given, device=device, workers=workers).compute()
    annotation.write(**paths)
