"""``gpubio demo``: a real search that needs no input files."""

from typing import TYPE_CHECKING

import click

from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.execution import Execution


@click.command()
@execution_options
def demo(execution: "Execution") -> None:
    """Search real profiles against a bacterial proteome, and show the hits."""
    import gpubio
    from gpubio.search import examples

    profiles, proteins = gpubio.read_profiles(examples.profiles()), gpubio.read_sequences(examples.PROTEOME)
    device, workers = execution.placement.device, execution.placement.workers
    with execution.active("demo"):
        hits = gpubio.hmmsearch(profiles, proteins, E=0.01, device=device, workers=workers).hits.compute()
    click.echo(
        f"{len(profiles)} profiles against {len(proteins):,} proteins: {len(hits)} hits with E-values up to 0.01\n"
    )
    formats = {"evalue": "{:.2g}".format, "score": "{:.1f}".format}
    click.echo(hits[["profile", "sequence", "evalue", "score", "domains"]].to_string(index=False, formatters=formats))
    click.echo("\nNow with your own files: gpubio hmmsearch PROFILES.hmm PROTEINS.faa --domtblout hits.txt")
