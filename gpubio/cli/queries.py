"""``gpubio phmmer`` and ``gpubio jackhmmer``, with HMMER's flags."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import gpubio
from gpubio.cli.building import BUILD_FLAGS, MATRIX_FLAGS, build_options
from gpubio.cli.options import with_options
from gpubio.cli.search import SEARCH_FLAGS, EaselCommand, Refusal, split_flags

if TYPE_CHECKING:
    from gpubio.execution import Execution

_NO_CUTOFFS = {"cut_ga": False, "cut_tc": False, "cut_nc": False}  # which a profile of a sequence does not have
_SHARED = [
    click.argument("queries"),
    click.argument("sequences"),
    click.option("-A", "stockholm", metavar="FILE", help="Write each query's significant domains in Stockholm format."),
    *MATRIX_FLAGS,
    *SEARCH_FLAGS,
]


@click.command(cls=EaselCommand)
@with_options(_SHARED)
def phmmer(queries: str, sequences: str, execution: "Execution", **given: Any) -> None:
    """Search proteins against proteins, as HMMER's phmmer does.

    QUERIES and SEQUENCES are as the sequences of hmmsearch.
    """
    options, outputs = _split("phmmer", queries, sequences, execution, given)
    proteins = gpubio.read_sequences(queries)
    if sequences == "-" and len(proteins) > 1 and click.get_current_context().obj:
        raise Refusal("phmmer cannot search standard input with several queries. gpubio phmmer can.")
    with execution.active("phmmer"):
        gpubio.phmmer(proteins, sequences, **options).write(**outputs)


@click.command(cls=EaselCommand)
@click.option("-N", "rounds", type=int, default=5, metavar="N", help="The most rounds.  [default: 5]")
@click.option("--chkhmm", metavar="NAME", help="Write each round's profiles to NAME-1.hmm and so on.")
@click.option("--chkali", metavar="NAME", help="And its alignments to NAME-1.sto.")
@with_options([*BUILD_FLAGS, *_SHARED])
def jackhmmer(queries: str, sequences: str, execution: "Execution", **given: Any) -> None:
    """Search proteins against proteins in rounds, as HMMER's jackhmmer does.

    QUERIES and SEQUENCES are as the sequences of hmmsearch. Each round builds a profile of what the last one included.
    """
    if sequences == "-" and click.get_current_context().obj:
        raise Refusal("jackhmmer cannot read <seqdb> from standard input. gpubio jackhmmer can.")
    paths = {name: given.pop(name) for name in ("chkhmm", "chkali")}
    options, outputs = _split("jackhmmer", queries, sequences, execution, given)
    with execution.active("jackhmmer"):
        gpubio.jackhmmer(queries, sequences, **options).write(**outputs, **paths)


def _split(
    program: str, queries: str, sequences: str, execution: "Execution", given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    if queries == sequences == "-":
        raise Refusal("Either <seqfile> or <seqdb> can be standard input, but not both.")
    building = build_options(given, given["seed"])
    options, outputs = split_flags(given | _NO_CUTOFFS)
    del options["cutoffs"]
    outputs["style"] = replace(outputs["style"], program=program, query_file=queries)
    placement = {"device": execution.placement.device, "workers": execution.placement.workers}
    return options | placement | {"options": building}, outputs


# Where they differ from hmmsearch.
phmmer.params = [each for each in phmmer.params if each.name not in _NO_CUTOFFS]
jackhmmer.params = [each for each in jackhmmer.params if each.name not in (*_NO_CUTOFFS, "pfamtblout")]
for _option in jackhmmer.params:
    if isinstance(_option, click.Option) and _option.help:
        _option.help = _option.help.replace("[default: 0.01]", "[default: 0.001]").replace(
            ", .csv or .parquet", " or .csv"
        )
