"""The folder beside a configuration file that holds its cluster's certificates, logs and address."""

import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from gpubio.errors import GpubioError
from gpubio.io.files.output import open_output, reporting_write_errors
from gpubio.io.files.scratch import lock


@dataclass(frozen=True)
class Running:
    """A cluster that is up, and the process that keeps it so."""

    address: str
    dashboard: str | None
    host: str
    pid: int
    born: float  # seconds after boot, which tell it from a later process with the same number
    ready: bool = False  # whether every worker has joined or failed

    def process(self) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if abs(birth(process) - self.born) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


def birth(process: psutil.Process) -> float:
    return float(process.create_time() - psutil.boot_time())


class State:
    def __init__(self, configuration: Path) -> None:
        self.configuration = configuration
        self.folder = configuration.absolute().with_suffix(".state")
        self.certificates, self.logs = self.folder / "tls", self.folder / "logs"
        self._record = self.folder / "running.json"

    def create(self) -> None:
        with reporting_write_errors(self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self.logs.mkdir(exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")  # it holds private keys

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the one process that runs this cluster."""
        self.create()
        with (self.folder / "lock").open("w") as file:
            if not lock(file.fileno()):
                raise GpubioError(f"{self.configuration}: this cluster is already up.")
            try:
                yield
            finally:
                self.record(None)

    def running(self) -> Running | None:
        """The running cluster. One that another machine started is taken at its word."""
        with suppress(OSError, ValueError, TypeError):
            running = Running(**json.loads(self._record.read_bytes()))
            if running.host != socket.gethostname() or running.process():
                return running
        return None

    def require_running(self) -> Running:
        if not self.configuration.exists():
            raise GpubioError(f"{self.configuration}: there is no such file.")
        if running := self.running():
            return running
        raise GpubioError(f"{self.configuration}: this cluster is not up. Run: gpubio cluster up {self.configuration}")

    def record(self, running: Running | None) -> None:
        if running is None:
            self._record.unlink(missing_ok=True)
        else:
            with open_output(self._record) as stream:
                stream.write(json.dumps(asdict(running)).encode())
