"""The options that every workload takes. Command modules import heavy packages only inside their functions."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import click

_OPTIONS = [
    click.option(
        "--threads", "--cpu", type=click.IntRange(min=0), metavar="N", help="Threads to use.  [default: all cores]"
    ),
    click.option(
        "--device",
        metavar="[auto|cpu|gpu|opencl[:N]]",
        default="auto",
        show_default=True,
        help="What may compute. Results do not depend on it.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the cluster at this address."),
    click.option("--workers", metavar="NAME,...", default="", help="Use only these workers of the cluster."),
    click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors."),
]


def with_options(options: list[Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """One decorator for a list of Click's, which the help then shows in the list's order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _arguments() -> str:
    from gpubio.io.files.paths import shown

    context = click.get_current_context()
    values = [context.params.get(str(each.name)) for each in context.command.params if isinstance(each, click.Argument)]
    return " ".join(shown(x) for value in values for x in (value if isinstance(value, tuple) else [value]) if x)


def execution_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the shared options to a command, which receives them as one argument, `execution`."""

    @functools.wraps(command)
    def with_execution(
        *, threads: int | None, device: Any, scheduler: str | None, workers: str, quiet: bool, **others: Any
    ) -> Any:
        from gpubio.execution import Execution
        from gpubio.graph.work import Placement

        if quiet:
            for name in ("gpubio", "gpubio_kernels"):
                logging.getLogger(name).setLevel(logging.WARNING)
        threads = 1 if threads == 0 else threads  # HMMER's --cpu 0 means no extra threads
        execution = Execution(threads, scheduler, Placement(device, workers), quiet, _arguments() if scheduler else "")
        return command(execution=execution, **others)

    return with_options(_OPTIONS)(with_execution)
