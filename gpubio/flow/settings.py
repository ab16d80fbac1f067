"""The base of every flow's settings, and the types of those that name inputs."""

import glob
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo
from pydantic_core import PydanticCustomError

from gpubio.io.files.output import format_suffix
from gpubio.io.files.settings import ABSENT


class Settings(BaseModel):
    """A pydantic model of what a flow's file may say. The string under a field is its description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, protected_namespaces=()
    )


@dataclass
class Lookup:
    """Where inputs are looked for, and what was found."""

    folder: Path
    excluded: tuple[Path, ...] = ()  # the flow's own results, which a pattern must not pick up
    inputs: list[Path] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)
    from_here: frozenset[str] = frozenset()  # the settings that the command line gave

    def start(self, setting: str | None) -> Path:
        return Path.cwd() if setting in self.from_here else self.folder

    def path(self, value: Any, setting: str | None = None) -> Path:
        if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
            raise ValueError("it must be a path")
        return Path(os.path.normpath(self.start(setting) / os.path.expanduser(value)))  # noqa: PTH111


def _lookup(info: ValidationInfo) -> Lookup:
    if not isinstance(lookup := info.context, Lookup):
        return Lookup(Path.cwd())
    return replace(lookup, folder=lookup.start(info.field_name))  # the two share their lists


def _absent(cause: str) -> PydanticCustomError:
    return PydanticCustomError(ABSENT, "{cause}", {"cause": cause})


def _is_input(path: Path) -> bool:
    return path.is_file() or (path / "zarr.json").is_file()


def _one_file(value: Any, info: ValidationInfo) -> Path:
    lookup = _lookup(info)
    path = lookup.path(value)
    if not _is_input(path):
        raise _absent(f"{path} is not a file or a store" if path.exists() else f"{path} does not exist")
    lookup.inputs.append(path)
    return path


File = Annotated[Path, BeforeValidator(_one_file)]
"""A file or a store that exists. A relative path starts at the flow file's folder."""


def files(*suffixes: str) -> BeforeValidator:
    """Marks a setting as any number of inputs: ``Annotated[list[Path], flow.files(".faa", ".fa")]``.

    The flow's file gives a file, a folder, a pattern such as ``"data/**/*.faa"``, or a list of these. A folder stands
    for its stores and for those of its files that end in one of `suffixes`, compressed or not, in order of name.
    """

    def expand(value: Any, info: ValidationInfo) -> list[Path]:
        lookup = _lookup(info)
        entries = value if isinstance(value, list) else [value]
        found = list(dict.fromkeys(path for entry in entries for path in _matches(entry, suffixes, lookup)))
        if not found:
            endings = f" (a folder's files must end in {', '.join(suffixes)})" if suffixes and entries else ""
            raise _absent(f"there are no inputs in {', '.join(map(str, entries)) or 'an empty list'}{endings}")
        lookup.inputs += found
        return found

    return BeforeValidator(expand)


def _matches(entry: Any, suffixes: tuple[str, ...], lookup: Lookup) -> list[Path]:
    path = lookup.path(entry)
    if _is_input(path):
        return [path]
    if path.is_dir():
        if not os.access(path, os.R_OK | os.X_OK):
            raise _absent(f"the folder {path} cannot be read")
        inside = sorted(each for each in path.iterdir() if not each.name.startswith("."))
        chosen = [x for x in inside if (x / "zarr.json").is_file() or (not x.is_dir() and _ends_in(x, suffixes))]
        lookup.passed_over += sorted({each for each in inside if each.is_file()}.difference(chosen))
        return chosen
    if not glob.has_magic(str(entry)):
        raise _absent(f"{path} is not a file, a store or a folder" if path.exists() else f"{path} does not exist")
    names = glob.glob(os.path.expanduser(entry), root_dir=lookup.folder, recursive=True)  # noqa: PTH111, PTH207
    matched = sorted(map(lookup.path, names))
    return [x for x in matched if _is_input(x) and not any(x.is_relative_to(own) for own in lookup.excluded)]


def _ends_in(path: Path, suffixes: tuple[str, ...]) -> bool:
    return not suffixes or format_suffix(path) in suffixes
