"""Reads and checks a flow's YAML file, with the line of each mistake."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from gpubio.errors import InputError
from gpubio.flow import catalogue, cron
from gpubio.flow.catalogue import Flow
from gpubio.flow.settings import Lookup, Settings
from gpubio.graph.work import device_choice
from gpubio.io.files.paths import PathLike, expanded
from gpubio.io.files.settings import Document


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _device(text: str) -> str:
    try:
        return device_choice(text)
    except ValueError as error:
        raise ValueError(str(error).removeprefix("device ")) from None


class Common(Settings):
    """The keys of every flow's file."""

    flow: str
    """A name from gpubio run --list, or the path of a Python file."""
    output: str | None = None
    """The folder for results and history. By default NAME-results, beside NAME.yaml."""
    schedule: Annotated[str, AfterValidator(cron.checked)] | None = None
    """When gpubio schedule runs it: a cron expression in quotes, such as "30 2 * * *"."""
    keep: int | None = Field(None, ge=1)
    """How many successful runs keep their results. By default all do."""
    threads: int | None = Field(None, ge=1)
    """By default all cores."""
    device: Annotated[str, AfterValidator(_device)] = "auto"
    """What may compute: auto, cpu, gpu or opencl."""
    scheduler: str | None = None
    """The address of a cluster to run on, or its configuration file."""
    workers: Annotated[list[str], BeforeValidator(_names)] = Field([])
    """Use only these workers of the cluster."""


@dataclass(frozen=True)
class FlowFile:
    """A file whose common keys are sound. Its flow's own are checked by `settings`."""

    path: Path
    common: Common
    _document: Document

    @classmethod
    def read(cls, path: PathLike, overrides: Collection[str] = ()) -> "FlowFile":
        """`overrides` are ``key=value``. Their paths start from the current folder, and the file's from its own."""
        if (name := os.fspath(path)) == "-":
            raise InputError("a flow's file cannot be standard input: its paths start from its folder.")
        if not Path(name).is_file() and name in catalogue.installed():
            raise InputError(f"{name} is a flow, but its file is needed here. To get one: gpubio run --example {name}")
        example = 'a flow\'s file has lines such as "flow: annotate". See gpubio run --list.'
        document = Document.read(name, example).with_overrides(overrides)
        common = document.check(Common, {k: v for k, v in document.values.items() if k in Common.model_fields})
        return cls(Path(os.path.abspath(expanded(path))), common, document)  # noqa: PTH100  a link stays where it is

    def _lookup(self, *excluded: Path) -> Lookup:
        return Lookup(self.path.parent, excluded, from_here=self._document.overridden)

    @property
    def output(self) -> Path:
        return self._lookup().path(self.common.output or f"{self.path.stem}-results", "output")

    @property
    def scheduler(self) -> str | None:
        given = self.common.scheduler
        is_file = given is not None and given.endswith((".yaml", ".yml"))
        return str(self._lookup().path(given, "scheduler")) if is_file else given

    def flow(self) -> Flow:
        try:
            flow = catalogue.find(self.common.flow, self._lookup().start("flow"))
        except InputError as error:
            raise InputError(self._document.at(("flow",), str(error))) from error
        for name in flow.settings.model_fields.keys() & Common.model_fields.keys():
            raise InputError(f'{flow.module.__file__}: every flow has the setting "{name}". Give yours another name.')
        return flow

    def settings(self, flow: Flow) -> tuple[Settings, Lookup]:
        """The flow's own settings, with the inputs that are there now."""
        lookup = self._lookup(self.output / "runs", self.output / "latest")
        own = {key: value for key, value in self._document.values.items() if key not in Common.model_fields}
        return self._document.check(flow.settings, own, lookup, Common.model_fields), lookup
