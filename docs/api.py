"""Writes api.md from the public names' signatures and docstrings: ``make api``."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import gpubio

TOPICS = {
    "Profile search": ("gpubio.search", "gpubio.io.profiles", "gpubio.io.sequences"),
    "Distances and trees": ("gpubio.phylo",),
    "Co-abundance": ("gpubio.coabundance",),
    "Alignment": ("gpubio.msa",),
    "Running, stores and errors": ("gpubio",),
}
HEAD = """# API reference

`make api` writes this page from the code. `help()` gives each argument's meaning, and the other pages give examples.
Whatever is lazy has `compute()` and `persist()`, as any Dask collection does.
"""


def call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    shown = [each for each in signature.parameters.values() if each.name != "self" and not each.name.startswith("_")]
    bare = signature.replace(
        parameters=[each.replace(annotation=each.empty) for each in shown], return_annotation=signature.empty
    )
    return f"{name}{bare}"


def summary(thing: Any) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def members(kind: type) -> Iterator[str]:
    for name, member in inspect.getmembers(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        if name.startswith(("_", "model_")) or not owner.__module__.startswith("gpubio"):
            continue
        if owner is not kind and owner.__name__ == "Lazy":
            continue
        if inspect.isroutine(member) and callable(member):
            yield f"  - `{call(name, member)}` {summary(member)}".rstrip()
        elif hasattr(member, "fget") or hasattr(member, "func"):
            yield f"  - `{name}` {summary(member)}".rstrip()


def entries(module: ModuleType, names: list[str]) -> Iterator[str]:
    for name in sorted(names, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            yield f"- `{call(name, thing)}`<br>{summary(thing)}"
        elif inspect.isclass(thing):
            yield f"- **`{name}`**: {summary(thing)}"
            yield from members(thing)
        else:
            yield f"- `{name}`: see [the table of flows' names](flows.md#your-own-flow)."


def page() -> str:
    names, parts = [name for name in gpubio.__all__ if name not in ("flow", "plot")], [HEAD]
    for topic, packages in TOPICS.items():
        own = [name for name in names if getattr(gpubio, name).__module__.startswith(packages)]
        names = [name for name in names if name not in own]
        parts += [f"## {topic}\n", *entries(gpubio, own), ""]
    for module in (gpubio.flow, gpubio.plot):
        parts += [f"## {module.__name__}\n", *entries(module, module.__all__), ""]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
