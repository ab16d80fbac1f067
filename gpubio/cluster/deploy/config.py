"""Reads and checks a cluster's configuration file. docs/cluster.md lists the keys."""

import re
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from dask.utils import parse_bytes, parse_timedelta
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gpubio.cluster.addresses import DEFAULT_PORT
from gpubio.errors import InputError
from gpubio.graph.work import device_choice
from gpubio.io.files.settings import Document, Place

STARTER = """\
# One worker with all of this machine's cores, and one for each GPU. See cluster-configs/ for more.
workers:
  - name: local
"""


def parse_memory(text: str) -> int:
    """Bytes, from ``2GB`` or ``512MiB``. A bare number that is too small to be bytes is a mistake."""
    if (size := int(parse_bytes(text))) < 1e7:
        raise ValueError(text)
    return size


def _read_as(expected: str, convert: Callable[[str], Any]) -> BeforeValidator:
    def read(value: Any) -> Any:
        try:
            return convert(str(value) if isinstance(value, int | float) else value)
        except (ValueError, LookupError, OverflowError, TypeError, AttributeError):
            raise ValueError(f"must be {expected}, not {value!r:.60}") from None

    return BeforeValidator(read)


def _matching(expected: str, pattern: str) -> BeforeValidator:
    return _read_as(expected, lambda text: re.findall(rf"\A(?:{pattern})\Z", text)[0])


Text = Annotated[str, _matching("one line of text", r".+")]
Name = Annotated[str, _matching("a name of letters, digits, dots, dashes and underscores", r"\w[\w.-]*")]
Host = Annotated[str, _matching("a host name or an IP address", r"\w[\w.-]*|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*")]
Port = Annotated[int, Field(ge=0, le=65535)]
Count = Annotated[int, Field(ge=1)]
Memory = Annotated[int, _read_as("an amount such as 2GB", parse_memory)]
Seconds = Annotated[float, _read_as("a time such as 90s or 2h", parse_timedelta), Field(ge=0)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True
    )


class SchedulerConfig(_Section):
    host: Host = "127.0.0.1"
    port: Port = DEFAULT_PORT
    dashboard: Annotated[Port | None, BeforeValidator(lambda value: None if value == "false" else value)] = 8787
    wait_for_workers: Seconds | None = None


class WorkerConfig(_Section):
    name: Name
    threads: Count | None = None
    memory: Memory | None = None
    device: Annotated[str, _read_as("one of auto, cpu, gpu, opencl and opencl:N", device_choice)] = "auto"
    warm: bool = True
    host: Host | None = None
    ssh: Annotated[str, _matching("HOST or USER@HOST", r"\w[\w.@:-]*")] | None = None
    ssh_options: tuple[Text, ...] = ()
    python: Text | None = None


class SlurmConfig(_Section):
    jobs: Count
    cores: Count
    memory: Memory
    name: Name = "slurm"
    gpus: int = Field(default=0, ge=0)
    partition: Text | None = None
    account: Text | None = None
    walltime: Annotated[str, _matching("a time such as 04:00:00", r"(?:\d+-)?\d+(?::\d+){0,2}")] = "01:00:00"
    directives: tuple[Text, ...] = ()
    prologue: tuple[Text, ...] = ()
    python: Text | None = None
    warm: bool = True


class ClusterConfig(_Section):
    scheduler: SchedulerConfig = SchedulerConfig()
    security: Literal["auto", "tls", "insecure"] = "auto"
    workers: tuple[WorkerConfig, ...] = ()
    slurm: tuple[SlurmConfig, ...] = ()


def read_config(path: Path) -> ClusterConfig:
    document = Document.read(str(path), "a cluster's file has `key: value` lines, and needs at least `workers`.")
    config = document.check(ClusterConfig, document.values)
    if mistake := _contradiction(config):
        raise InputError(document.at(*mistake))
    return config


def _contradiction(config: ClusterConfig) -> tuple[Place, str] | None:
    entries = {(key, n): entry for key in ("workers", "slurm") for n, entry in enumerate(getattr(config, key))}
    if not entries:
        return (), "a cluster needs at least one entry under `workers` or `slurm`."
    names = set()
    for place, entry in entries.items():
        if entry.name in names:
            return place, f"the name {entry.name} is used twice."
        names.add(entry.name)
        if not isinstance(entry, WorkerConfig):
            continue
        if entry.ssh_options and not entry.ssh:
            return place, f"{entry.name} has ssh-options, but no ssh host."
        if entry.ssh and _names_loopback(config.scheduler.host) and not _names_loopback(entry.ssh.rpartition("@")[2]):
            return place, (
                f"{entry.name} is on another machine, which cannot reach a scheduler on {config.scheduler.host}. "
                "Set the scheduler's host to this machine's address on their network."
            )
    return None


def _names_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


def scheduler_host(config: ClusterConfig) -> str:
    return socket.gethostname() if config.scheduler.host == "auto" else config.scheduler.host
