"""Reads and checks a cluster's configuration file. docs/cluster.md lists the keys."""

import difflib
import re
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from dask.utils import parse_bytes, parse_timedelta

from gpubio.cluster.addresses import DEFAULT_PORT
from gpubio.errors import InputError
from gpubio.graph.work import DeviceChoice

STARTER = """\
# One worker with all of this machine's cores, and one for each GPU. See cluster-configs/ for more.
workers:
  - name: local
"""


@dataclass(frozen=True)
class SchedulerConfig:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    dashboard: int | None = 8787
    wait_for_workers: float | None = None


@dataclass(frozen=True)
class WorkerConfig:
    name: str
    threads: int | None = None
    memory: int | None = None
    device: DeviceChoice = "auto"
    warm: bool = True
    host: str | None = None
    ssh: str | None = None
    ssh_options: tuple[str, ...] = ()
    python: str | None = None


@dataclass(frozen=True)
class SlurmConfig:
    jobs: int
    cores: int
    memory: int
    name: str = "slurm"
    gpus: int = 0
    partition: str | None = None
    account: str | None = None
    walltime: str = "01:00:00"
    directives: tuple[str, ...] = ()
    prologue: tuple[str, ...] = ()
    python: str | None = None
    warm: bool = True


@dataclass(frozen=True)
class ClusterConfig:
    scheduler: SchedulerConfig = field(default_factory=SchedulerConfig)
    security: str = "auto"
    workers: tuple[WorkerConfig, ...] = ()
    slurm: tuple[SlurmConfig, ...] = ()


class _Mistake(Exception):
    def __init__(self, node: yaml.Node, cause: str) -> None:
        self.line, self.cause = node.start_mark.line + 1, cause


# A reader turns a node into a value. Scalars are read as written, because YAML would take 1:00:00 for a number.
_Reader = Callable[[yaml.Node, str], Any]


def _scalar(expected: str, convert: Callable[[str], Any]) -> _Reader:
    def read(node: yaml.Node, key: str) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            raise _Mistake(node, f"{key} must be {expected}.")
        try:
            return convert(node.value)
        except (ValueError, KeyError, IndexError, OverflowError):
            raise _Mistake(node, f"{key} must be {expected}, not {node.value!r}.") from None

    return read


def _matching(expected: str, pattern: str) -> _Reader:
    return _scalar(expected, lambda text: re.findall(rf"\A(?:{pattern})\Z", text)[0])


def _within(value: Any, least: float, most: float = float("inf")) -> Any:
    if not least <= value <= most:
        raise ValueError
    return value


def _one_of(*choices: str) -> _Reader:
    return _matching(f"one of {', '.join(choices)}", "|".join(choices))


def _list_of(reader: _Reader) -> _Reader:
    def read(node: yaml.Node, key: str) -> tuple[Any, ...]:
        if not isinstance(node, yaml.SequenceNode):
            raise _Mistake(node, f"{key} must be a list, with a dash before each entry.")
        return tuple(reader(item, f"each entry of {key}") for item in node.value)

    return read


def _section(kind: type, readers: Mapping[str, _Reader], required: tuple[str, ...] = ()) -> _Reader:
    def read(node: yaml.Node, section: str) -> Any:
        if not isinstance(node, yaml.MappingNode):
            raise _Mistake(node, f"{section} must consist of `key: value` lines.")
        values = {}
        for key_node, value_node in node.value:
            if (key := str(key_node.value)) not in readers:
                close = difflib.get_close_matches(key, readers, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"The keys here are: {', '.join(readers)}."
                raise _Mistake(key_node, f"{key!r} is not a key. {hint}")
            if key in values:
                raise _Mistake(key_node, f"{key} is given twice.")
            values[key] = readers[key](value_node, key)
        if missing := [key for key in required if key not in values]:
            raise _Mistake(node, f"{section} needs {' and '.join(missing)}.")
        return kind(**{key.replace("-", "_"): value for key, value in values.items()})

    return read


def parse_memory(text: str) -> int:
    """Bytes, from ``2GB`` or ``512MiB``. A bare number that is too small to be bytes is a mistake."""
    return int(_within(parse_bytes(text), 1e7))


_TEXT = _matching("one line of text", r".+")
_NAME = _matching("a name of letters, digits, dots, dashes and underscores", r"\w[\w.-]*")
_HOST = _matching("a host name or an IP address", r"\w[\w.-]*|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*")
_COUNT = _scalar("a whole number of 1 or more", lambda text: _within(int(text), 1))
_MEMORY = _scalar("an amount such as 2GB", parse_memory)
_SWITCH = _scalar("true or false", lambda text: {"true": True, "false": False}[text.lower()])
_SCHEDULER = {
    "host": _HOST,
    "port": _scalar("a port number", lambda text: _within(int(text), 0, 65535)),
    "dashboard": _scalar("a port number or false", lambda t: None if t == "false" else _within(int(t), 0, 65535)),
    "wait-for-workers": _scalar("a time such as 90s or 2h", lambda text: _within(parse_timedelta(text), 0)),
}
_WORKER = {
    "name": _NAME,
    "threads": _COUNT,
    "memory": _MEMORY,
    "device": _one_of("auto", "cpu", "gpu", "opencl"),
    "warm": _SWITCH,
    "host": _HOST,
    "ssh": _matching("HOST or USER@HOST", r"\w[\w.@:-]*"),
    "ssh-options": _list_of(_TEXT),
    "python": _TEXT,
}
_SLURM = {
    "name": _NAME,
    "jobs": _COUNT,
    "cores": _COUNT,
    "memory": _MEMORY,
    "gpus": _scalar("a whole number", lambda text: _within(int(text), 0)),
    "partition": _TEXT,
    "account": _TEXT,
    "walltime": _matching("a time such as 04:00:00", r"(?:\d+-)?\d+(?::\d+){0,2}"),
    "directives": _list_of(_TEXT),
    "prologue": _list_of(_TEXT),
    "python": _TEXT,
    "warm": _SWITCH,
}
_CLUSTER = _section(
    ClusterConfig,
    {
        "scheduler": _section(SchedulerConfig, _SCHEDULER),
        "security": _one_of("auto", "tls", "insecure"),
        "workers": _list_of(_section(WorkerConfig, _WORKER, required=("name",))),
        "slurm": _list_of(_section(SlurmConfig, _SLURM, required=("jobs", "cores", "memory"))),
    },
)


def read_config(path: Path) -> ClusterConfig:
    try:
        if (root := yaml.compose(path.read_bytes(), yaml.SafeLoader)) is None:
            raise InputError(f"{path}: the file is empty. It needs at least `workers`.")
        config: ClusterConfig = _CLUSTER(root, "the file")
        _check_together(config, root)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError.at(str(path), line, f"this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not a YAML text file.") from None
    except _Mistake as mistake:
        raise InputError.at(str(path), mistake.line, mistake.cause) from None
    return config


def _check_together(config: ClusterConfig, root: yaml.Node) -> None:
    nodes = {key.value: value.value for key, value in root.value}
    entries: list[tuple[WorkerConfig | SlurmConfig, yaml.Node]] = [
        *zip(config.workers, nodes.get("workers", ()), strict=True),
        *zip(config.slurm, nodes.get("slurm", ()), strict=True),
    ]
    if not entries:
        raise _Mistake(root, "a cluster needs at least one entry under `workers` or `slurm`.")
    names = set()
    for entry, node in entries:
        if entry.name in names:
            raise _Mistake(node, f"the name {entry.name} is used twice.")
        names.add(entry.name)
        if not isinstance(entry, WorkerConfig):
            continue
        if entry.ssh_options and not entry.ssh:
            raise _Mistake(node, f"{entry.name} has ssh-options, but no ssh host.")
        if entry.ssh and _names_loopback(config.scheduler.host) and not _names_loopback(entry.ssh.rpartition("@")[2]):
            raise _Mistake(
                node,
                f"{entry.name} is on another machine, which cannot reach a scheduler on {config.scheduler.host}. "
                "Set the scheduler's host to this machine's address on their network.",
            )


def _names_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


def scheduler_host(config: ClusterConfig) -> str:
    return socket.gethostname() if config.scheduler.host == "auto" else config.scheduler.host
