"""Reads and checks a flow's YAML file, with the line of each mistake."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from gpubio.errors import InputError
from gpubio.flow import catalogue, cron
from gpubio.flow.catalogue import Flow
from gpubio.flow.settings import ABSENT, Lookup, Settings
from gpubio.io.files.source import PathLike, Source, decode

S = TypeVar("S", bound=Settings)
_LARGEST = 4 << 20


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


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
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """What may compute: auto, cpu or gpu."""
    scheduler: str | None = None
    """The address of a cluster to run on, or its configuration file."""
    workers: Annotated[list[str], BeforeValidator(_names)] = Field([])
    """Use only these workers of the cluster."""


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for each setting to convert, where YAML would take 007 for 7 and "no" for false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        first: [pair for pair in pairs if pair[0].endswith(":null")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass(frozen=True)
class Document:
    """The keys of a file, unchecked."""

    name: str  # as the user gave it
    values: dict[str, Any]
    lines: dict[str, int]

    def check(self, model: type[S], values: dict[str, Any], lookup: Lookup | None = None) -> S:
        """Raises `AbsentInputs` if nothing else is wrong."""
        try:
            return model.model_validate(values, context=lookup)
        except ValidationError as error:
            # A value that fits no side of a union has an error for each.
            by_key: dict[str, list[Any]] = {}
            for mistake in error.errors(include_url=False):
                by_key.setdefault(str(mistake["loc"][0]) if mistake["loc"] else "", []).append(mistake)
            by_key = {key: [x for x in found if x["type"] == ABSENT] or found for key, found in by_key.items()}
            absent = all(found[0]["type"] == ABSENT for found in by_key.values())
            ordered = sorted(by_key, key=lambda key: self.lines.get(key, _LARGEST))
            message = "\n".join(self.at(key, _describe(key, by_key[key], model)) for key in ordered)
            raise (AbsentInputs if absent else InputError)(message) from None

    def at(self, key: str, cause: str) -> str:
        return f"{self.name}, line {self.lines[key]}: {cause}" if key in self.lines else f"{self.name}: {cause}"


class AbsentInputs(InputError):
    """The file is sound, but an input that it names is not there now."""


def _describe(key: str, mistakes: list[Any], model: type[Settings]) -> str:
    first = mistakes[0]
    if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
        known = [*model.model_fields, *Common.model_fields]
        close = difflib.get_close_matches(key, known, 1)
        return f'there is no setting "{key}". ' + (f"Is it {close[0]}?" if close else f"There are: {', '.join(known)}.")
    if first["type"] == "missing":
        about = model.model_fields[key].description if len(first["loc"]) == 1 else None
        return f"{'.'.join(map(str, first['loc']))} is missing. {about or ''}".strip()
    if first["type"] in ("value_error", "assertion_error", ABSENT):
        cause = str(first["ctx"].get("error") or first["msg"]).rstrip(".")
        return f"{key}: {cause}." if key else f"{cause}."
    wanted = ", or ".join(mistake["msg"].removeprefix("Input should be ").split(", unable")[0] for mistake in mistakes)
    given = "nothing" if first["input"] is None else f"{first['input']!r:.60}"
    if first["msg"].startswith("Input should be "):
        return f"{key} must be {wanted}, not {given}."
    return f"{key}: {wanted}; it is {given}."


@dataclass(frozen=True)
class FlowFile:
    """A file whose common keys are sound. Its flow's own are checked by `settings`."""

    path: Path
    common: Common
    _document: Document

    @classmethod
    def read(cls, path: PathLike) -> "FlowFile":
        document = _parse(os.fspath(path))
        common = document.check(Common, {k: v for k, v in document.values.items() if k in Common.model_fields})
        return cls(Path(os.path.abspath(path)), common, document)  # noqa: PTH100  a link stays where it is

    @property
    def output(self) -> Path:
        return Lookup(self.path.parent).path(self.common.output or f"{self.path.stem}-results")

    @property
    def scheduler(self) -> str | None:
        given = self.common.scheduler
        is_file = given is not None and given.endswith((".yaml", ".yml"))
        return str(Lookup(self.path.parent).path(given)) if is_file else given

    def flow(self) -> Flow:
        try:
            flow = catalogue.find(self.common.flow, self.path.parent)
        except InputError as error:
            raise InputError(self._document.at("flow", str(error))) from error
        for name in flow.settings.model_fields.keys() & Common.model_fields.keys():
            raise InputError(f'{flow.module.__file__}: every flow has the setting "{name}". Give yours another name.')
        return flow

    def settings(self, flow: Flow) -> tuple[Settings, Lookup]:
        """The flow's own settings, with the inputs that are there now."""
        lookup = Lookup(self.path.parent, (self.output / "runs", self.output / "latest"))
        own = {key: value for key, value in self._document.values.items() if key not in Common.model_fields}
        return self._document.check(flow.settings, own, lookup), lookup


def _parse(name: str) -> Document:
    if name == "-":
        raise InputError("a flow's file cannot be standard input: its paths start from its folder.")
    if not Path(name).is_file() and name in catalogue.installed():
        raise InputError(f"{name} is a flow, but its file is needed here. To get one: gpubio run --example {name}")
    with Source(name) as source:
        data = b""
        for block in source.blocks():
            if len(data := data + block) > _LARGEST:
                raise InputError(f"{name}: this is too large to be a flow's file.")
    try:
        loader = _Loader(decode(data))
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f'{name}: a flow\'s file has lines such as "flow: annotate". See gpubio run --list.')
        lines: dict[str, int] = {}
        for node, _ in root.value:
            key, line = str(node.value), node.start_mark.line + 1
            if key in lines:
                raise InputError.at(name, line, f"{key} is already set, on line {lines[key]}.")
            lines[key] = line
        return Document(name, {str(key): value for key, value in loader.construct_document(root).items()}, lines)
    except yaml.MarkedYAMLError as error:
        hint = " Put a value that starts with * in quotes." if "alias" in f"{error.context} {error.problem}" else ""
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError.at(name, line, f"this is not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name}: this is not valid YAML: {str(error).splitlines()[0]}.") from None
