"""Declares kernels, and reads their parameters from the source so that launches can be checked against it."""

import functools
import re
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

SOURCES = Path(__file__).parents[1]
FLUSH_DENORMALS = "-DFLUSH_DENORMALS=1"

_TYPES = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "int": np.dtype(np.int32),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
ENTRY = re.compile(r'extern "C" __global__\s+void\s+(?:__launch_bounds__\s*\([^()]*\)\s*)?(\w+)\s*\(([^()]*)\)\s*\{')
_PARAMETER = re.compile(r"\s*(const\s+)?(\w+)\s*(\*)?\s*(?:__restrict__\s+)?\b(\w+)\s*")


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_array: bool
    is_const: bool


class Kernel:
    """One ``extern "C" __global__`` function of a source file, compiled with the given macros.

    Declare kernels when their module is imported, one for each set of macros that can be launched:
    the tests compile everything in `declared` for every supported card.

    Floats round exactly as the source says. The macro ``FLUSH_DENORMALS=1`` also makes subnormal floats zero.
    """

    declared: ClassVar[list["Kernel"]] = []

    def __init__(self, source: str | Path, name: str, **macros: int) -> None:
        self.path, self.name = SOURCES / source, name
        self.macros = tuple(f"-D{macro}={int(value)}" for macro, value in sorted(macros.items()))
        self.declared.append(self)

    def __repr__(self) -> str:
        return " ".join((self.name, *self.macros))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return entry_points(self.path)[self.name]


@functools.cache
def entry_points(path: Path) -> dict[str, tuple[Parameter, ...]]:
    """The kernels of a source file. Parameters are scalars or pointers of the types in common.cuh."""
    text = re.sub(r"//.*", "", path.read_text())
    found = {name: tuple(_parameter(path, each) for each in listed.split(",")) for name, listed in ENTRY.findall(text)}
    if len(found) != text.count("__global__"):
        raise SyntaxError(f"{path.name} declares a kernel in a form that the launcher cannot read")
    return found


def _parameter(path: Path, text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    if not match or match[2] not in _TYPES:
        raise SyntaxError(f"{path.name}: the type of {text.strip()!r} is not one of {', '.join(_TYPES)}")
    return Parameter(match[4], _TYPES[match[2]], bool(match[3]), bool(match[1]))


@functools.cache
def whole_text(path: Path) -> str:
    """A source file with the headers that it includes set in, each once."""
    seen: set[str] = set()

    def expanded(path: Path) -> str:
        lines = [f'#line 1 "{path.name}"']
        for number, line in enumerate(path.read_text().splitlines(), 2):
            if not (header := re.fullmatch('#include "(.+)"', line)):
                lines.append(line)
                continue
            if header[1] not in seen:
                seen.add(header[1])
                lines.append(expanded(SOURCES / header[1]))
            lines.append(f'#line {number} "{path.name}"')
        return "\n".join(lines)

    return expanded(path) + "\n"
