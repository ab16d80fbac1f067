"""The ``gpubio`` command. Each subcommand's module is imported only when that subcommand is used."""

import atexit
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

import gpubio
from gpubio.errors import GpubioError, UsageError

# The module of gpubio.cli in which each command is a function of the same name.
_COMMANDS = {
    "hmmsearch": "search",
    "hmmscan": "search",
    "hmmpress": "search",
    "phmmer": "queries",
    "jackhmmer": "queries",
    "hmmalign": "profiles",
    "hmmbuild": "profiles",
    "hmmfetch": "profiles",
    "annotate": "annotate",
    "dnadist": "phylo",
    "tree": "phylo",
    "correlate": "coabundance",
    "species": "coabundance",
    "align": "msa",
    "clustalw": "clustalw",
    "ingest": "stores",
    "info": "stores",
    "run": "flows",
    "schedule": "flows",
    "runs": "flows",
    "scheduler": "cluster",
    "worker": "cluster",
    "cluster": "cluster",
    "shims": "shims",
    "doctor": "doctor",
    "demo": "demo",
}
# The command that stands in for each program of HMMER and ClustalW.
STAND_INS = {name: name for name in _COMMANDS if "hmm" in name} | {"clustalw": "clustalw", "clustalw2": "clustalw"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"gpubio.cli.{_COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as in `gpubio ... | head`: end quietly, as the signal would have
            return 128 + signal.SIGPIPE


def _say(message: str) -> None:
    with suppress(OSError):  # nobody is listening, which is no reason to lose the result
        click.echo(f"gpubio: {message}", err=True)


class _Messages(logging.Handler):
    """Some pipelines take anything on standard error for a failure, so stand-ins say less where no person reads it."""

    def __init__(self, stands_in: bool, as_shim: bool) -> None:
        unread = stands_in and not os.isatty(2)
        super().__init__(logging.WARNING if unread else logging.INFO)
        self.held: list[str] = []  # until the command fails
        self._say = self.held.append if unread and as_shim else _say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(gpubio.__version__, prog_name="gpubio")
def root() -> None:
    """Heavy sequence analyses on all of a lab's GPUs, CPUs and ARM boards at once."""


def run(arguments: list[str], as_shim: bool = False) -> int:
    """Run one command line and return its exit status: 1 for bad input, 2 for bad usage."""
    handler = _Messages(any(name in STAND_INS for name in arguments[:1]), as_shim)
    loggers = [logging.getLogger(name) for name in ("gpubio", "gpubio_kernels")]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        status = _status_of(arguments, as_shim)
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
    for warning in handler.held if status else ():
        _say(warning)
    return status


def _status_of(arguments: list[str], as_shim: bool) -> int:
    try:
        return int(root.main(arguments, prog_name="gpubio", standalone_mode=False, obj=as_shim) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except GpubioError as error:
        _say(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        _say(f"error: {'' if error.filename is None else f'{error.filename}: '}{error.strerror or error}.")
        return 1
    except MemoryError:
        _say("error: there is not enough memory. Fewer --threads need less.")
        return 1


def main(shim: str | None = None) -> None:
    """The ``gpubio`` program; or, called by a script of ``gpubio shims``, the program of that name."""
    if shim:
        sys.argv[:1] = ["gpubio", STAND_INS[shim]]
    # Dask owns the cores. BLAS threads of its own would compete with it, and starting them costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A polite kill unwinds like Ctrl-C, so that partial outputs and temporary stores are removed.
    for polite in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(polite) is not signal.SIG_IGN:  # as under nohup
            signal.signal(polite, lambda number, _: sys.exit(128 + number))
    # Otherwise the next file to be opened would get a closed stream's number, and with it what libraries print.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(spare)
    # Imports make many objects and no garbage. Collecting among them costs a tenth of a short run.
    gc.set_threshold(200_000)
    # So does taking every module apart at the end. This runs once threads have ended and later handlers have tidied up.
    atexit.register(_leave, finished := list[int]())
    status = run(sys.argv[1:], as_shim=bool(shim))
    finished.append(status)
    sys.exit(status)


def _leave(finished: list[int]) -> None:
    for status in finished:  # none after a bug or a signal, which Python ends as usual
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:
                status = status or int(stream is sys.stdout)
        os._exit(status)
