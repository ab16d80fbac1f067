"""``gpubio clustalw``."""

from typing import TYPE_CHECKING

import click

import gpubio
from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.execution import Execution

# Wrappers take the first number that the program prints for its version.
_BANNER = f"\n CLUSTAL 2.1 Multiple Sequence Alignments (gpubio {gpubio.__version__})\n"


class _ClustalCommand(click.Command):
    """Keeps ClustalW's flags from click, which would read -quicktree as -q and more."""

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"{_BANNER}\n")
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if [argument.lower() for argument in args] in (["--"], ["-version"], ["--version"]):
            click.echo(_BANNER)
            ctx.exit()
        own, theirs, rest = [], [], iter(args)
        takes_value = {name for option in self.params if not getattr(option, "is_flag", True) for name in option.opts}
        for argument in rest:
            if argument.startswith("--") or argument in ("-q", "-h"):
                own += [argument, next(rest, "")] if argument in takes_value else [argument]
            elif argument.lower() in ("-help", "-check", "-fullhelp", "-options"):
                own.append("--help")
            else:
                own += ["-q"] * (argument.lower() == "-quiet")
                theirs.append(argument)
        return super().parse_args(ctx, [*own, "--", *theirs])


@click.command(cls=_ClustalCommand)
@click.argument("flags", metavar="-INFILE=FILE [-FLAG[=VALUE]]...", nargs=-1, required=True)
@execution_options
def clustalw(flags: tuple[str, ...], execution: "Execution") -> None:
    """Align and build trees with ClustalW 2.1's flags, results and output files.

    Flags take any letter case, and can be shortened.

    \b
    Input     -INFILE=file  -PROFILE1=file  -PROFILE2=file  -TYPE=PROTEIN|DNA
    Jobs      -ALIGN  -PROFILE  -SEQUENCES  -CONVERT  -TREE  -BOOTSTRAP[=n]  -PIM
    Output    -OUTFILE=file  -OUTPUT=CLUSTAL|FASTA|PHYLIP|NEXUS|GCG|PIR|STOCKHOLM  -OUTORDER=ALIGNED|INPUT
              -SEQNOS=ON|OFF  -SEQNO_RANGE=ON|OFF  -RANGE=m,n  -QUIET
    Pairs     -QUICKTREE  -PWMATRIX=GONNET|BLOSUM|PAM|ID|file  -PWDNAMATRIX=IUB|CLUSTALW|file
              -PWGAPOPEN=f  -PWGAPEXT=f
    Words     -KTUPLE=n  -TOPDIAGS=n  -WINDOW=n  -PAIRGAP=n  -SCORE=PERCENT|ABSOLUTE
    Guide     -NEWTREE=file  -USETREE=file  -NEWTREE1=  -NEWTREE2=  -USETREE1=  -USETREE2=  -CLUSTERING=NJ|UPGMA
    Profiles  -MATRIX=  -DNAMATRIX=  -GAPOPEN=f  -GAPEXT=f  -GAPDIST=n  -ENDGAPS  -NOPGAP  -NOHGAP  -NOVGAP
              -HGAPRESIDUES=letters  -MAXDIV=n  -TRANSWEIGHT=f  -NEGATIVE  -NOWEIGHTS
    Trees     -OUTPUTTREE=PHYLIP|NJ|DIST|NEXUS  -KIMURA  -TOSSGAPS  -SEED=n  -BOOTLABELS=BRANCH|NODE
    """
    with execution.active("clustalw"):
        run = gpubio.clustalw(*flags, device=execution.placement.device, workers=execution.placement.workers)
    if not execution.quiet and not {"-", "/dev/stdout"} & set(map(str, run.files)):
        click.echo(_BANNER)
        if run.alignment is not None:
            click.echo(f"Alignment Score {run.score}\n")
        for path, label in run.files.items():
            click.echo(f"{label} file created:   [{path}]")
