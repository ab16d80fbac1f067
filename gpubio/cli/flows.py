"""``gpubio run``, ``gpubio schedule`` and ``gpubio runs``."""

import logging
import shlex
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpubio.cli.options import execution_options
from gpubio.cli.tables import table_text
from gpubio.errors import InputError

if TYPE_CHECKING:
    from gpubio.execution import Execution
    from gpubio.flow.flowfile import FlowFile

log = logging.getLogger(__name__)


@click.command()
@click.argument("flow_file", required=False)
@click.option("--list", "listing", is_flag=True, help="Show the flows that are installed.")
@click.option("--example", metavar="FLOW", help="Write a file for this flow, with data, to ./FLOW-example.")
@click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Use this in place of the file's value. Repeatable."
)
@click.option("--check", is_flag=True, help="Only check the file, and that its inputs are there.")
@click.option("--force", is_flag=True, help="Redo every step.")
@click.option("--wait/--no-wait", default=True, help="If another run has the output: wait, or fail.  [default: wait]")
@execution_options
def run(
    flow_file: str | None,
    listing: bool,
    example: str | None,
    overrides: tuple[str, ...],
    check: bool,
    force: bool,
    wait: bool,
    execution: "Execution",
) -> None:
    """A whole analysis, as a YAML file describes it, with a record and a report.

    Steps whose inputs have not changed are skipped, so repeating the command resumes it or adds what is new. To try
    one: gpubio run --example annotate
    """
    if [flow_file is not None, listing, example is not None].count(True) != 1:
        raise click.UsageError("Give one of FLOW_FILE, --list and --example.")
    if example is not None:
        _write_example(example)
    elif flow_file is None:
        _list_flows()
    else:
        from gpubio.flow.flowfile import FlowFile
        from gpubio.flow.history import REPORT
        from gpubio.flow.page import duration, step_counts
        from gpubio.flow.runner import run_flow

        file = FlowFile.read(flow_file, overrides)
        execution = _merged(execution, file)
        if check:
            inputs = len(file.settings(file.flow())[1].inputs)
            log.info(f"{flow_file} is sound, and has {inputs:,} input{'s' * (inputs != 1)}.")
            return
        attempt = run_flow(file, execution, force=force, wait=wait)
        record, latest = attempt.record, file.output / "latest"
        log.info(f"run {record['run']} is done, in {duration(record['seconds'])}. Steps: {step_counts(record)}.")
        log.info(f"see {_short((latest if latest.exists() else attempt.folder) / REPORT)}")


def _merged(given: "Execution", file: "FlowFile") -> "Execution":
    """The command line's options, and the file's where it has none."""
    from gpubio.execution import Execution
    from gpubio.graph.work import Placement

    common, source = file.common, click.get_current_context().get_parameter_source("device")
    device = common.device if source is click.core.ParameterSource.DEFAULT else given.placement.device
    scheduler, workers = given.scheduler or file.scheduler, given.placement.workers or common.workers
    if workers and not scheduler:
        raise InputError(f"{file.path}: workers names workers of a cluster, so it needs a scheduler.")
    return Execution(
        given.threads or common.threads, scheduler, Placement(device, workers), given.quiet, str(file.path)
    )


def _list_flows() -> None:
    from gpubio.flow import catalogue

    names = catalogue.installed()
    for name in names:
        try:
            click.echo(f"{name:{max(map(len, names))}}  {catalogue.find(name, Path.cwd()).summary}")
        except InputError as error:
            log.warning(str(error))
    log.info("for a file to start from, with data to try it on: gpubio run --example FLOW")


def _write_example(name: str) -> None:
    from gpubio.flow import catalogue
    from gpubio.flow.examples import write_example

    flow = catalogue.find(name, Path.cwd())
    path = write_example(
        flow, str(flow.module.__file__) if name.endswith(".py") else name, Path(f"{flow.name}-example")
    )
    log.info(f"written. Now: gpubio run {shlex.quote(str(path))}")


@click.command()
@click.argument("flow_file")
@click.option("--crontab", is_flag=True, help="Only print a line for crontab -e.")
@click.option("--systemd", is_flag=True, help="Only print a systemd service and timer.")
@click.option("--outdir", metavar="DIR", help="Write the two here, such as to ~/.config/systemd/user.")
def schedule(flow_file: str, crontab: bool, systemd: bool, outdir: str | None) -> None:
    """Run a flow at the times that its file gives, until stopped; or have cron or systemd do it."""
    from gpubio.flow.flowfile import FlowFile
    from gpubio.flow.runner import checked_flow
    from gpubio.flow.schedule import crontab_line, serve, systemd_units

    if (crontab and systemd) or (outdir and not systemd):
        raise click.UsageError("Give --crontab, or --systemd with or without --outdir.")
    file = FlowFile.read(flow_file)
    checked_flow(file)
    if (expression := file.common.schedule) is None:
        raise InputError(f'{flow_file}: it has no schedule. For 02:30 every night, add: schedule: "30 2 * * *"')
    if crontab:
        click.echo(crontab_line(file.path, expression))
    elif systemd:
        _give_units(systemd_units(file.path, expression), outdir)
    else:
        serve(file.path, expression)


def _give_units(units: dict[str, str], outdir: str | None) -> None:
    from gpubio.io.files.output import open_output

    for name, text in units.items():
        if outdir:
            Path(outdir).mkdir(parents=True, exist_ok=True)
            with open_output(Path(outdir, name)) as stream:
                stream.write(text.encode(errors="surrogateescape"))
        else:
            click.echo(f"# ~/.config/systemd/user/{name}\n{text}")
    log.info(f"to start the timer: systemctl --user daemon-reload && systemctl --user enable --now {name}")


@click.command()
@click.argument("places", metavar="[FLOW_FILE_OR_OUTPUT]...", nargs=-1)
@click.option(
    "-n", "--last", type=click.IntRange(min=1), default=20, show_default=True, metavar="N", help="Runs shown."
)
@click.option("--json", "as_json", is_flag=True, help="Print their whole records.")
def runs(places: tuple[str, ...], last: int, as_json: bool) -> None:
    """The history of runs, oldest first: of these flows, or of all that you have run."""
    import json
    from datetime import datetime

    from gpubio.flow.flowfile import FlowFile
    from gpubio.flow.history import History, known_outputs

    histories = [History(Path(x) if Path(x).is_dir() else FlowFile.read(x).output) for x in places] or known_outputs()
    found = [run for history in histories for run in reversed(list(islice(history.records(), last)))]
    found = sorted(found, key=lambda run: datetime.fromisoformat(run[1]["started"]))[-last:]
    if as_json:
        click.echo(json.dumps([record | {"folder": str(folder.absolute())} for folder, record in found], indent=1))
    elif not found:
        log.info("there are no runs yet.")
    else:
        headings = ("run", "flow", "started", "status", "time", "steps", "folder")
        click.echo(table_text([headings, *(_row(*run) for run in found)]))


def _row(folder: Path, record: dict[str, Any]) -> tuple[str, ...]:
    from gpubio.flow.page import duration, step_counts

    work = (duration(record["seconds"]), step_counts(record)) if "seconds" in record else ("", "")
    started = record["started"][:19].replace("T", " ")
    return str(record["run"]), record["flow"], started, record["status"], *work, _short(folder)


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
