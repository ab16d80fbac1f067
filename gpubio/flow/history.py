"""A flow's output folder: its lock, its runs, and their records. docs/flows.md describes the layout."""

import json
import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from gpubio.errors import GpubioError, UsageError
from gpubio.io.files.output import open_output, reporting_write_errors
from gpubio.io.files.scratch import flush, lock, remove

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
RECORD, REPORT, LOG = OWN_FILES = ("record.json", "report.html", "log.txt")
_STAGING = ".results"
Record = dict[str, Any]


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


@dataclass(frozen=True)
class Attempt:
    """A run in progress."""

    folder: Path
    record: Record
    previous: Path | None

    @property
    def staging(self) -> Path:
        return self.folder / _STAGING

    def save(self) -> None:
        with open_output(self.folder / RECORD) as stream:
            stream.write(json.dumps(self.record, indent=1).encode() + b"\n")

    def bring_out_results(self) -> None:
        for entry in sorted(self.staging.iterdir()):
            if entry.name in OWN_FILES:
                raise UsageError(f"a result cannot be named {entry.name!r}.")
            flush(entry, tree=entry.is_dir())
            entry.rename(self.folder / entry.name)
        self.staging.rmdir()


class History:
    """An output folder. It may be read at any time, but changed only while it is `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.private, self.latest = folder, folder / ".gpubio", folder / "latest"

    def _runs(self) -> list[tuple[int, Path]]:
        names = (re.fullmatch(r"(\d+)-\d{4}-\d\d-\d\d", path.name) for path in self.folder.glob("runs/*"))
        return sorted(((int(name[1]), self.folder / "runs" / name[0]) for name in names if name), reverse=True)

    def records(self) -> Iterator[tuple[Path, Record]]:
        """Each run's folder and record, the newest first. A run that says it is running, but is not, was killed."""
        for _, folder in self._runs():
            record = _read_record(folder)
            if record and record["status"] == "running" and not _is_held(folder / LOG):
                record = _read_record(folder)  # it may have ended in between
                if record and record["status"] == "running":
                    record["status"] = "killed"
            if record:
                yield folder, record

    def successes(self) -> Iterator[tuple[Path, Record]]:
        return ((folder, record) for folder, record in self.records() if record["status"] == "done")

    @contextmanager
    def locked(self, wait: bool) -> Iterator[None]:
        """The system frees the lock when its holder ends, however that happens."""
        with reporting_write_errors(self.folder):
            self.private.mkdir(parents=True, exist_ok=True)
            file = (self.private / "lock").open("a")
        with file:
            if not lock(file.fileno()):
                if not wait:
                    raise GpubioError(f"{self.folder}: {self._holder()} is using it, so nothing is done.")
                log.warning(f"waiting for {self._holder()}, which is using {self.folder}")
                lock(file.fileno(), wait=True)
            yield

    def _holder(self) -> str:
        for _, record in self.records():
            if record["status"] == "running":
                return f"run {record['run']} (process {record['process']} on {record['host']})"
            break
        return "another run"

    @contextmanager
    def attempt(self, flow: str, facts: Record) -> Iterator[Attempt]:
        """Start the next run. Its log is locked for as long as it lives."""
        previous, record = next(self.successes(), (None, {}))
        if record.get("flow", flow) != flow:
            raise GpubioError(f"{self.folder}: it holds runs of the flow {record['flow']}. Give {flow} another output.")
        if self.latest.exists() and not self.latest.is_symlink():
            raise GpubioError(f"{self.latest}: this is in the way of the link to the latest results. Move it.")
        if previous:  # a run may have been killed between its record and its link
            self.point_to(previous)
        for folder, record in self.records():
            if record["status"] == "done":
                break
            drop_results(folder)
        number = max((number for number, _ in self._runs()), default=0) + 1
        folder = self.folder / "runs" / f"{number:04}-{now()[:10]}"
        record = {"format_version": FORMAT_VERSION, "run": number, "flow": flow, "status": "running", "started": now()}
        record |= {"host": socket.gethostname(), "process": os.getpid(), **facts, "steps": [], "warnings": []}
        starting = Attempt(self.private / "starting", record, previous)  # so that no run is ever without a record
        remove(starting.folder)
        starting.staging.mkdir(parents=True)
        with (starting.folder / LOG).open("a") as life:
            lock(life.fileno(), wait=True)
            starting.save()
            folder.parent.mkdir(exist_ok=True)
            _register(self.folder)
            yield Attempt(starting.folder.rename(folder), record, previous)

    def point_to(self, run: Path) -> None:
        """Replace all of the latest results at once."""
        link = self.private / "latest"
        try:
            link.unlink(missing_ok=True)
            link.symlink_to(run.relative_to(self.folder))
            link.replace(self.latest)
        except OSError as error:
            log.warning(f"{self.latest}: the link cannot be made: {error.strerror}.")


def drop_results(run: Path, also: tuple[str, ...] = ()) -> None:
    """Leave a run only its record, its report and its log."""
    for entry in list(run.iterdir()):
        if entry.name not in OWN_FILES or entry.name in also:
            remove(entry)


def _read_record(folder: Path) -> Record | None:
    try:
        record: Record = json.loads((folder / RECORD).read_bytes())
        version, _ = record["format_version"], (record["status"], record["started"], record["steps"])
    except (OSError, ValueError, KeyError, TypeError):
        log.warning(f"{folder / RECORD}: it cannot be read, so this run is passed over.")
        return None
    if version != FORMAT_VERSION:
        raise GpubioError(f"{folder / RECORD}: it is in format {version}, which needs a newer gpubio.")
    return record


def _is_held(path: Path) -> bool:
    with suppress(OSError), path.open() as file:
        return not lock(file.fileno(), shared=True)
    return False


def _registry() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "gpubio" / "outputs"


def _register(folder: Path) -> None:
    with suppress(OSError, RuntimeError):  # a run needs no home folder
        if folder not in _registered():
            _registry().parent.mkdir(parents=True, exist_ok=True)
            with _registry().open("ab") as registry:
                registry.write(os.fsencode(folder) + b"\n")


def _registered() -> list[Path]:
    with suppress(OSError, RuntimeError):
        return [Path(os.fsdecode(line)) for line in _registry().read_bytes().splitlines()]
    return []


def known_outputs() -> list[History]:
    """The output folders that this user has run flows in, and those in the current folder."""
    nearby = [private.parent for pattern in (".gpubio", "*/.gpubio") for private in Path.cwd().glob(pattern)]
    return [History(folder) for folder in dict.fromkeys(path.resolve() for path in (*_registered(), *nearby))]
