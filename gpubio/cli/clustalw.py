"""``gpubio clustalw``."""

from typing import TYPE_CHECKING

import click

from gpubio.cli.options import execution_options

if TYPE_CHECKING:
    from gpubio.runtime.execution import Execution


class _ClustalCommand(click.Command):
    """Keeps ClustalW's flags from click, which would read -quicktree as -q and more."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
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
    """Align and build trees with ClustalW 2's flags, method and output files.

    Flags take any letter case, and can be shortened.

    \b
    Input     -INFILE=file  -PROFILE1=file  -PROFILE2=file  -TYPE=PROTEIN|DNA
    Jobs      -ALIGN  -PROFILE  -SEQUENCES  -CONVERT  -TREE  -BOOTSTRAP[=n]  -PIM
    Output    -OUTFILE=file  -OUTPUT=CLUSTAL|FASTA|PHYLIP|NEXUS|GCG|PIR|STOCKHOLM  -OUTORDER=ALIGNED|INPUT
              -SEQNOS=ON|OFF  -SEQNO_RANGE=ON|OFF  -RANGE=m,n  -QUIET
    Pairs     -QUICKTREE  -PWMATRIX=GONNET|BLOSUM|PAM|ID|file  -PWDNAMATRIX=IUB|CLUSTALW|file
              -PWGAPOPEN=f  -PWGAPEXT=f
    Guide     -NEWTREE=file  -USETREE=file  -NEWTREE1=  -NEWTREE2=  -USETREE1=  -USETREE2=  -CLUSTERING=NJ|UPGMA
    Profiles  -MATRIX=  -DNAMATRIX=  -GAPOPEN=f  -GAPEXT=f  -GAPDIST=n  -ENDGAPS  -NOPGAP  -NOHGAP  -NOVGAP
              -HGAPRESIDUES=letters  -MAXDIV=n  -TRANSWEIGHT=f  -NEGATIVE  -NOWEIGHTS
    Trees     -OUTPUTTREE=PHYLIP|NJ|DIST|NEXUS  -KIMURA  -TOSSGAPS  -SEED=n  -BOOTLABELS=BRANCH|NODE
    """
    from gpubio.msa.clustalw.command import run
    from gpubio.msa.clustalw.flags import parse_flags

    given = parse_flags(flags)
    with execution.active("clustalw"):
        run(given, execution.placement, (lambda _: None) if execution.quiet else click.echo)
