"""What a step's result depends on: its code and its arguments."""

import ast
import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from gpubio.errors import UsageError
from gpubio.flow.digests import digest_of

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def plain(value: Any, of_path: Callable[[Path], Any]) -> Any:
    """`value` as JSON data, with `of_path` of each path. A path for which that gives ``...`` is left out."""
    if isinstance(value, Path):
        return of_path(value.absolute())
    if isinstance(value, BaseModel):
        return plain(dict(value), of_path)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, of_path)
    if isinstance(value, Mapping):
        pairs = [(plain(key, of_path), plain(item, of_path)) for key, item in value.items()]
        return {"mapping": [pair for pair in pairs if ... not in pair]}
    if isinstance(value, list | tuple | set | frozenset):
        items = [item for item in (plain(item, of_path) for item in value) if item is not ...]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if not isinstance(value, Iterator):  # which would be used up
        try:
            return to_jsonable_python(value.item() if getattr(value, "ndim", None) == 0 else value)
        except (PydanticSerializationError, UnicodeError):
            if isinstance(value, str):
                return value
    raise UsageError(
        f"a step cannot take a {type(value).__name__}, because a change in it could not be noticed. "
        "Pass paths, numbers, text, settings, and lists or dictionaries of these."
    )


class Code:
    """A flow's source as it was when it was loaded, so that an edit during a run belongs to the next."""

    def __init__(self, module: ModuleType) -> None:
        self._trees: dict[Path, ast.Module] = {}
        self._digests: dict[Any, str] = {}
        self.digest = digest_of(*map(ast.unparse, self._with_neighbours(module)))

    def digest_for(self, function: Callable[..., Any]) -> str:
        """A hash of a function, of what it uses in its file, and of the neighbouring modules that the file imports.

        Comments, layout and functions that it does not reach do not count, so a report can be edited for free.
        """
        name, module = getattr(function, "__qualname__", ""), sys.modules.get(getattr(function, "__module__", ""))
        if module is None or not hasattr(module, "__file__") or getattr(module, name, None) is not function:
            raise UsageError(
                f"a step must be a function at the top level of a file, not {name or type(function).__name__}: "
                "the values that it carries with it could change unnoticed."
            )
        if function not in self._digests:
            own, *others = self._with_neighbours(module)
            self._digests[function] = digest_of(name, *map(ast.unparse, [*_reached(own, name), *others]))
        return self._digests[function]

    def _with_neighbours(self, module: ModuleType) -> list[ast.Module]:
        """Its file, and those of its package, or else of its folder, that this leads to."""
        package = module.__package__.split(".") if module.__package__ else []
        paths = [Path(module.__file__ or "")]
        for path in paths:  # which grows
            if path not in self._trees:
                self._trees[path] = ast.parse(path.read_bytes())
            imported = _imported(self._trees[path], path, paths[0].parents[len(package)], package[:1])
            paths += [file for file in dict.fromkeys(imported) if file not in paths]
        return [self._trees[path] for path in paths]


def _reached(tree: ast.Module, name: str) -> list[ast.stmt]:
    """A file's statements, less the functions and classes that nothing leads to from `name`."""
    waiting = [x for x in tree.body if not isinstance(x, _DEFINITIONS) or x.name == name or _acts_unnamed(x)]
    reached = set(waiting)
    while waiting:
        used = {node.id for node in ast.walk(waiting.pop()) if isinstance(node, ast.Name)}
        new = [x for x in tree.body if isinstance(x, _DEFINITIONS) and x.name in used and x not in reached]
        reached.update(new)
        waiting += new
    return [statement for statement in tree.body if statement in reached]


def _acts_unnamed(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """A decorator can hand a function on, and methods come with an argument."""
    has_methods = isinstance(definition, ast.ClassDef) and any(isinstance(x, _DEFINITIONS) for x in definition.body)
    return has_methods or bool(definition.decorator_list)


def _imported(tree: ast.Module, path: Path, root: Path, package: list[str]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for name in (module, *(f"{module}.{alias.name}" for alias in node.names)):
                parts = [part for part in name.split(".") if part]
                if parts and (level or parts[: len(package)] == package):
                    stem = (path.parents[level - 1] if level else root).joinpath(*parts)
                    yield from (file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file())
