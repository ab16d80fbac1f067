"""``gpubio shims``: executables under HMMER's and ClustalW's names."""

import os
import shlex
import sys
from pathlib import Path

import click

from gpubio.cli import STAND_INS
from gpubio.errors import UsageError

_START = "#!/bin/sh\n# Written by gpubio shims.\n"


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("programs", nargs=-1, type=click.Choice(list(STAND_INS)), metavar="[PROGRAM]...")
def shims(folder: Path, programs: tuple[str, ...]) -> None:
    """Write executables named hmmsearch, clustalw and so on, which run gpubio.

    With FOLDER at the front of PATH, a pipeline uses gpubio without being changed. Name PROGRAMs to write only those.
    """
    from gpubio.io.files.output import staged

    paths = [folder / name for name in programs or STAND_INS]
    for path in paths:
        if os.path.lexists(path) and not _is_shim(path):
            raise UsageError(f"{path}: another program is there already. Give the shims a folder of their own.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        with staged(path) as unfinished:
            unfinished.write_bytes(os.fsencode(_script(path.name)))
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    click.echo(f'export PATH={shlex.quote(str(folder.absolute()))}:"$PATH"')


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START.encode()


def _script(program: str) -> str:
    """A pipeline may set up a Python of its own, and run in a folder with modules: neither must reach this one."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    search_path = shlex.quote(os.pathsep.join(str(Path(entry).absolute()) for entry in entries))
    call = shlex.join([sys.executable, "-P", "-c", f'from gpubio.cli import main; main("{program}")'])
    return f'{_START}export PYTHONHOME= PYTHONPATH={search_path}\nexec {call} "$@"\n'
