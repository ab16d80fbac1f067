"""``gpubio hmmbuild``, ``hmmalign`` and ``hmmfetch``, with HMMER's flags."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.building import BUILD_FLAGS, MATRIX_FLAGS, build_options, switch_for
from gpubio.cli.options import execution_options, with_options
from gpubio.cli.search import EaselCommand, Refusal
from gpubio.errors import InputError

if TYPE_CHECKING:
    from gpubio.execution import Execution

_ALPHABETS = [
    switch_for("alphabet", f"--{flag}", name, f"The sequences are {name}.")
    for flag, name in (("amino", "protein"), ("dna", "DNA"), ("rna", "RNA"))
]


@click.command(cls=EaselCommand)
@click.argument("profiles", metavar="PROFILES_OUT")
@click.argument("alignments")
@click.option("-n", "name", metavar="NAME", help="Name the profile.  [default: as its alignment, or the file]")
@click.option("-o", "summary", metavar="FILE", help="Write the summary here.  [default: standard output]")
@click.option("-O", "resaved", metavar="FILE", help="Write the alignments as the profiles saw them.")
@click.option("--informat", "format", metavar="FORMAT", help="By default the content tells.")
@with_options(_ALPHABETS)
@switch_for("architecture", "--fast", "fast", "Columns with enough residues become nodes.  [default]")
@switch_for("architecture", "--hand", "hand", "Those that the RF line marks do.")
@click.option("--symfrac", type=float, metavar="X", help="The share of residues that is enough.  [default: 0.5]")
@switch_for("weighting", "--wgiven", "given", "Weigh sequences as the alignment says.")
@with_options(BUILD_FLAGS)
@click.option("--singlemx", is_flag=True, help="Score an alignment of one sequence by the matrix and gaps below.")
@with_options(MATRIX_FLAGS)
@click.option("--w_beta", "window_beta", type=float, metavar="X", help="For DNA: the tail mass that sets MAXL.")
@click.option("--w_length", "window_length", type=int, metavar="N", help="Or MAXL itself.")
@click.option("--seed", type=int, default=42, metavar="N", help="For calibration; 0 picks one.  [default: 42]")
@execution_options
def hmmbuild(
    profiles: str, alignments: str, summary: str | None, resaved: str | None, execution: "Execution", **given: Any
) -> None:
    """Build a profile HMM of each alignment in a file, as HMMER's hmmbuild does."""
    import gpubio
    from gpubio.io.files.output import check_outputs
    from gpubio.search.programs.building import profile_text
    from gpubio.search.programs.outputs import write_all

    if profiles == "-" and click.get_current_context().obj:
        raise Refusal("hmmbuild cannot write its profiles to standard output. gpubio hmmbuild can.")
    summary = summary or (None if "-" in (profiles, resaved) else "-")
    check_outputs([profiles, resaved, summary], [alignments])
    options = build_options(given, seed=given.pop("seed"))
    with execution.active("hmmbuild"):
        built = gpubio.hmmbuild(
            alignments, **given, options=options, alignments=bool(resaved), workers=execution.placement.workers
        ).compute()
    facts = {"input alignment file": alignments, "output HMM file": profiles, "processed alignment resaved to": resaved}
    version, rule = click.get_current_context().get_help().splitlines()[1:3]
    header = [f"# {name + ':':34}{value}" for name, value in facts.items() if value]
    lines = ["# hmmbuild :: profile HMM construction", version, rule, *header, rule, "", built.summary(), ""]
    seen = "".join(alignment.to_text() for alignment in built.alignments)
    write_all([(profiles, profile_text(built)), (resaved, seen), (summary, "\n".join(lines))])


@click.command(cls=EaselCommand)
@click.argument("profile")
@click.argument("sequences")
@click.option("-o", "output", metavar="FILE", default="-", help="Write the alignment here.  [default: standard output]")
@click.option(
    "--outformat", metavar="FORMAT", default="Stockholm", help="Or Pfam, A2M, PSIBLAST, afa, Clustal, PHYLIP."
)
@click.option("--trim", is_flag=True, help="Leave out the residues before and after each match.")
@click.option("--mapali", metavar="FILE", help="Include this alignment, which the profile was built of.")
@click.option("--informat", hidden=True, expose_value=False)  # the content tells the format
@with_options(_ALPHABETS)
@execution_options
def hmmalign(
    profile: str,
    sequences: str,
    output: str,
    outformat: str,
    alphabet: str | None,
    execution: "Execution",
    **given: Any,
) -> None:
    """Align sequences to one profile HMM, as HMMER's hmmalign does."""
    import gpubio
    from gpubio.io.files.output import check_outputs
    from gpubio.io.profiles.library import profile_records
    from gpubio.search.programs.alignments import checked_format

    if profile == sequences == "-":
        raise Refusal("\nERROR: Either <hmmfile> or <seqfile> can be standard input, but not both.")
    check_outputs([output], [profile, sequences, given["mapali"]])
    outformat, library = checked_format(outformat), gpubio.read_profiles(profile)
    if alphabet not in (None, actual := profile_records(library).headers[0].alphabet):
        raise InputError(f"{profile}: the profile is for {actual}, not {alphabet}.")
    with execution.active("hmmalign"):
        aligned = gpubio.hmmalign(library, sequences, **given, workers=execution.placement.workers).compute()
    aligned.write(output, outformat)


@click.command(cls=EaselCommand)
@click.argument("profiles")
@click.argument("key", required=False)
@click.option("-f", "listed", is_flag=True, help="KEY is a file that has a key on each line.")
@click.option("-o", "output", metavar="FILE", help="Write the profiles here.  [default: standard output]")
@click.option("-O", "as_key", is_flag=True, help="Write to a file named KEY.")
@click.option("--index", is_flag=True, help="Write PROFILES.ssi, so that fetching need not read the whole file.")
def hmmfetch(profiles: str, key: str | None, listed: bool, output: str | None, as_key: bool, index: bool) -> None:
    """Take profile HMMs from a file by name or accession, as HMMER's hmmfetch does."""
    import gpubio
    from gpubio.io.files.output import check_outputs, is_stream
    from gpubio.io.files.source import Source, decode
    from gpubio.search.programs.building import profile_text
    from gpubio.search.programs.fetching import in_file_order, indexed_keys, write_index
    from gpubio.search.programs.outputs import write_all

    if index:
        if profiles == "-":
            raise Refusal("Can't use - with --index: the index goes beside a file.")
        if key or listed or output or as_key:
            raise click.UsageError("--index takes the name of one file, and no other option.")
        counts = indexed_keys(write_index(profiles))
        click.echo(f"Working...    done.\nIndexed {counts}.\nSSI index written to file {profiles}.ssi")
        return
    if key is None or (as_key and (listed or output)):
        raise click.UsageError("-O cannot be given with -f or -o." if key else "Missing argument 'KEY'.")
    if listed and profiles == key == "-":
        raise Refusal("Either <hmmfile> or <keyfile> can be standard input, but not both.")
    output, keys = key if as_key else output or "-", [key]
    check_outputs([output], [profiles, key if listed else None])
    if listed:
        with Source(key) as file:
            keys = [decode(words[0]) for line in file.lines() if (words := line.partition(b"#")[0].split())]
    if listed and not any(Path(profiles + suffix).exists() for suffix in (".ssi", ".h3i")):
        found = in_file_order(profiles, keys)
    else:
        found = gpubio.hmmfetch(profiles, dict.fromkeys(keys))
    write_all([(output, profile_text(found))])
    if not is_stream(output):
        click.echo(f"\nRetrieved {len(found)} HMMs." if listed else f"\n\nRetrieved HMM {key}.")
