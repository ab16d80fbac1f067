"""Finds flows: those that installed packages register, and Python files."""

import difflib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from gpubio.errors import InputError
from gpubio.flow.fingerprints import Code
from gpubio.flow.settings import Lookup, Settings

_GROUP = "gpubio.flows"


@dataclass(frozen=True)
class Flow:
    """A module that has what a flow needs."""

    name: str
    module: ModuleType
    settings: type[Settings]
    run: Callable[..., Any]
    code: Code

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.module) or "").partition("\n")[0]


def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=_GROUP), key=lambda entry: entry.name)}


def find(name: str, folder: Path) -> Flow:
    """The installed flow of this name, or the one in this Python file, whose path starts at `folder`."""
    if name.endswith(".py"):
        path = Lookup(folder).path(name)
        if not path.is_file():
            raise InputError(f"{path} does not exist.")
        return _loaded(path.stem, lambda: _import_file(path))
    if name not in (known := installed()):
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Is it {close[0]}?" if close else f"Name a .py file, or one of: {', '.join(known)}."
        raise InputError(f'there is no flow "{name}". {hint}')
    return _loaded(name, known[name].load)


def _loaded(name: str, load: Callable[[], ModuleType]) -> Flow:
    try:
        module = load()
    except Exception as error:
        raise InputError(f"the flow {name} cannot be loaded: {describe(error)}") from error
    settings, run = getattr(module, "Settings", None), getattr(module, "run", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings) and callable(run)):
        raise InputError(f"{name} is not a flow: it needs a class Settings(flow.Settings) and a run(settings, run).")
    return Flow(name, module, settings, run, Code(module))


def _import_file(path: Path) -> ModuleType:
    """Import a file so that it can import its neighbours, and so that workers need no copy of it."""
    import cloudpickle

    # Its own name may be a package's. Dask sends a graph's functions whole only if it finds "__main__" in the pickle.
    spec = importlib.util.spec_from_file_location(f"__main__of_{path.stem.replace('.', '_')}", path)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Cached bytecode would miss an edit of equal length within a second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    for loaded in list(sys.modules.values()):
        file = vars(loaded).get("__file__") if type(loaded) is ModuleType else None
        if file and Path(file).parent == path.parent and loaded.__name__ in sys.modules:
            cloudpickle.register_pickle_by_value(loaded)
    return module


def describe(error: BaseException) -> str:
    """An unexpected exception in one line, with the last place outside installed packages that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = ("<", sys.prefix, sys.base_prefix, str(Path(__file__).parent.parent) + "/")
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"
