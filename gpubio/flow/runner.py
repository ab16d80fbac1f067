"""Runs a flow's file once, and leaves a record, a log and a report whatever comes of it."""

import logging
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import gpubio
from gpubio.errors import GpubioError
from gpubio.execution import Execution
from gpubio.flow.advice import in_settings
from gpubio.flow.cache import Cache
from gpubio.flow.catalogue import Flow, describe
from gpubio.flow.digests import Digests, files_in
from gpubio.flow.flowfile import FlowFile
from gpubio.flow.history import LOG, REPORT, Attempt, History, drop_results, now
from gpubio.flow.page import announce_failure, write_page
from gpubio.flow.steps import Run, log
from gpubio.io.files.settings import AbsentInputs
from gpubio.runtime.timeline import Timeline

_PACKAGES = ("biopython", "dask", "distributed", "numba", "numpy", "pandas", "pyhmmer", "xarray", "zarr")
_RUNS_THAT_KEEP_STEPS = 3


def checked_flow(file: FlowFile) -> Flow:
    """Find the mistakes that waiting cannot mend. An input that is not there yet is not one."""
    flow = file.flow()
    with suppress(AbsentInputs):
        file.settings(flow)
    return flow


def run_flow(file: FlowFile, execution: Execution, *, force: bool = False, wait: bool = True) -> Attempt:
    flow, history = checked_flow(file), History(file.output)
    facts = {"file": str(file.path), "execution": _execution(execution), "versions": _versions(flow)}
    with history.locked(wait), history.attempt(flow.name, facts) as attempt, _logging_to(attempt):
        started, timeline, steps = time.monotonic(), Timeline(), history.private / "steps"
        digests = Digests(history.private / "digests.json", steps)
        cache = Cache(steps, digests)
        placement = {"device": execution.placement.device, "workers": execution.placement.workers}
        run = Run(attempt, flow.code, cache, digests, placement, force)

        def conclude(status: str, error: str | None = None) -> None:
            digests.save(whole=status == "done")
            attempt.record.update(
                status=status,
                error=error,
                warnings=[in_settings(warning, flow.settings) for warning in attempt.record["warnings"]],
                ended=now(),
                seconds=round(time.monotonic() - started, 3),
                inputs=[{"path": str(path), "sha256": digest} for path, digest in digests.inputs.items()],
                workers=timeline.shares.to_dict("records") if len(timeline) else [],
            )
            write_page(attempt.folder / REPORT, flow.summary, attempt.record, run.report, timeline)
            attempt.save()  # a run has succeeded from this moment, and not before

        log.debug(f"run {attempt.record['run']} of {file.path}: {flow.name}, on gpubio {gpubio.__version__}")
        try:
            settings = _settings(file, flow, attempt, digests)
            with execution.active(flow.name), timeline:
                flow.run(settings, run)
            attempt.record["results"] = [_result(path, attempt.staging) for path in sorted(attempt.staging.iterdir())]
            attempt.bring_out_results()
            conclude("done")
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            message = in_settings(_explain(error, attempt), flow.settings)
            with suppress(OSError, GpubioError):  # the disk may be the trouble
                drop_results(attempt.folder)
                attempt.record["results"] = []
                conclude("interrupted" if stopped else "failed", message)
                if attempt.previous:
                    announce_failure(attempt.previous / REPORT, attempt.folder, attempt.record)
            if stopped and getattr(error, "code", True):
                raise
            raise GpubioError(f"{message}\nThe log is {attempt.folder / LOG}") from error
        history.point_to(attempt.folder)
        log.debug(f"done in {attempt.record['seconds']:.1f} s")
        _tidy(history, cache, file.common.keep)
    return attempt


def _settings(file: FlowFile, flow: Flow, attempt: Attempt, digests: Digests) -> Any:
    settings, lookup = file.settings(flow)
    attempt.record["settings"] = settings.model_dump(mode="json")
    attempt.save()
    if others := [path for path in lookup.passed_over if path != file.path]:
        shown = ", ".join(path.name for path in others[:3]) + f" and {len(others) - 3:,} more" * (len(others) > 3)
        log.warning(f"{others[0].parent}: not taken as inputs, for their suffixes: {shown}. A pattern takes any file.")
    for path in lookup.inputs:
        digests(path)
    return settings


def _explain(error: BaseException, attempt: Attempt) -> str:
    """Put a failure in the log, with a traceback if it is a bug, and return it in one message."""
    expected = True
    if isinstance(error, KeyboardInterrupt | SystemExit):
        message = "the run was stopped. Run it again to resume."
    elif isinstance(error, GpubioError):
        message = str(error)
    elif isinstance(error, OSError) and error.strerror and error.filename:
        message = f"{error.filename}: {error.strerror}."
    else:
        message, expected = describe(error), False
    steps = attempt.record["steps"]
    where = f' in the step "{steps[-1]["name"]}"' if steps and steps[-1]["state"] == "unfinished" else ""
    log.debug(f"error{where}: {message}", exc_info=None if expected else error)
    return message


def _tidy(history: History, cache: Cache, keep: int | None) -> None:
    try:
        recent = islice(history.successes(), min(keep or _RUNS_THAT_KEEP_STEPS, _RUNS_THAT_KEEP_STEPS))
        cache.keep_only({step["key"] for _, record in recent for step in record["steps"]})
        for folder, _ in islice(history.successes(), keep, None) if keep else ():
            if not (folder / REPORT).exists():
                break
            drop_results(folder, also=(REPORT,))
    except OSError as error:
        log.warning(f"{error.filename}: an old result cannot be removed: {error.strerror}.")


def _result(path: Path, folder: Path) -> dict[str, Any]:
    return {"name": str(path.relative_to(folder)), "bytes": sum(file.stat().st_size for file in files_in(path))}


def _execution(execution: Execution) -> dict[str, Any]:
    return {"threads": execution.threads, "scheduler": execution.scheduler, **vars(execution.placement)}


def _versions(flow: Flow) -> dict[str, str]:
    own = {"gpubio": gpubio.__version__, "flow": flow.code.digest[:12], "python": platform.python_version()}
    return own | {name: version(name) for name in _PACKAGES}


class _RunLog(logging.FileHandler):
    """Writes the log, and collects warnings for the record."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt.folder / LOG, encoding="utf-8", errors="backslashreplace")
        self.setFormatter(logging.Formatter("%(asctime)s  %(label)s%(message)s", "%Y-%m-%d %H:%M:%S"))
        self._warnings = attempt.record["warnings"]

    def emit(self, record: logging.LogRecord) -> None:
        record.label = "warning: " if record.levelno >= logging.WARNING else ""
        if record.levelno >= logging.WARNING:
            self._warnings.append(record.getMessage())
        super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the run, and not for each line."""


@contextmanager
def _logging_to(attempt: Attempt) -> Iterator[None]:
    """The log gets every message, while the terminal goes on getting what it did."""
    handler, loggers = _RunLog(attempt), [logging.getLogger(name) for name in ("gpubio", "gpubio_kernels")]
    others = [other for logger in loggers for other in logger.handlers]
    levels: dict[Any, int] = {each: each.level for each in (*loggers, log)}
    levels |= {other: other.level for other in others}
    for other in others:
        other.setLevel(max(other.level, loggers[0].getEffectiveLevel()))
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
        for each, level in levels.items():
            each.setLevel(level)
        with suppress(OSError):
            handler.close()
