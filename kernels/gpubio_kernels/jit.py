"""Decorators that compile kernels.

Importing Numba takes longer than a small job, so it is imported only to compile. The machine code is kept on disk,
and later processes load and call it by themselves: see `native`.
"""

import functools
import hashlib
import importlib.util
import inspect
import logging
import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from llvmlite import binding

from gpubio_kernels import cache, native
from gpubio_kernels.vector.host import FEATURES, VECTOR_BYTES

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parent
_NUMBA_SETTINGS = ("BOUNDSCHECK", "CPU_NAME", "DEBUGINFO", "ENABLE_AVX", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point, to be called from Python. It releases the GIL and is cached on disk.

    It takes arrays, numbers, None and tuples of these, named or not, and returns nothing, a number or a tuple of
    numbers. It cannot allocate: the caller passes outputs and scratch space, and no reference is ever counted.
    """
    return Kernel(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return Routine(function)


def inline(function: Callable[..., Any]) -> Any:
    """Like `routine`, but always inlined, so that vectors passed to it stay in registers."""
    return Routine(function, inlined=True)


class Routine:
    """A function that Numba is told about only when it compiles a caller."""

    def __init__(self, function: Callable[..., Any], inlined: bool = False) -> None:
        self.function, self._inlined = function, inlined
        self.__module__, self.__doc__ = function.__module__, function.__doc__

    def __repr__(self) -> str:
        """Tells it from every other function of the same sources, those that one factory makes too."""
        captured = [cell.cell_contents for cell in self.function.__closure__ or () if cell.cell_contents is not self]
        return f"<{self.__module__}.{self.function.__qualname__}:{self.function.__code__.co_firstlineno} {captured}>"

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @functools.cached_property
    def dispatcher(self) -> Any:
        """Numba's own object, whose ``inspect_asm()`` shows the variants that this process has compiled."""
        from gpubio_kernels import compiler

        return compiler.dispatcher(self.function, self._inlined)

    @property
    def _numba_type_(self) -> Any:
        return self.dispatcher._numba_type_


class Kernel(Routine):
    """A routine that Python can call. It has a variant for each signature: the types of a call's arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.signatures: dict[Hashable, native.Variant] = {}
        self._loading = threading.Lock()
        # Hashed now, while the files are as they were imported.
        folder = Path(function.__code__.co_filename).parent
        self._folder = f"kernels/{folder.name}-{_fingerprint(folder)}"

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != self.function.__code__.co_argcount:
            bound = inspect.signature(self.function).bind(*arguments, **named)
            bound.apply_defaults()
            arguments = bound.args
        words: list[Any] = []
        signature = native.flatten(arguments, words)
        return (self.signatures.get(signature) or self._load(signature, arguments))(words)

    def _load(self, signature: Hashable, arguments: tuple[Any, ...]) -> native.Variant:
        def compiled() -> bytes:
            _announce()
            from gpubio_kernels import compiler

            return compiler.machine_code(self.dispatcher, arguments).to_bytes()

        variant = hashlib.sha256(repr((self, signature)).encode()).hexdigest()[:16]
        with self._loading:
            if signature not in self.signatures:
                code = cache.kept(f"{self._folder}/{self.function.__name__}-{variant}", compiled)
                self.signatures[signature] = native.Variant(native.Code.from_bytes(code))
        return self.signatures[signature]


@functools.cache
def _target() -> bytes:
    """The compiler, its settings and the CPU that it compiles for."""
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    settings = [os.environ.get(f"NUMBA_{name}") for name in _NUMBA_SETTINGS]
    cpu = binding.get_process_triple(), binding.get_host_cpu_name(), sorted(FEATURES), VECTOR_BYTES
    return Path(numba.origin).with_name("_version.py").read_bytes() + repr((settings, cpu)).encode()


@functools.cache
def _fingerprint(folder: Path) -> str:
    """A hash of all that can change the code of a kernel in `folder`."""
    digest = hashlib.sha256(_target())
    above = [parent for parent in folder.parents if parent.is_relative_to(_PACKAGE)]  # what devices share is there
    places = {folder, *above, _PACKAGE, _PACKAGE / "vector"}
    for path in sorted(path for place in places for path in place.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _announce() -> None:
    log.info("compiling kernels for this CPU; later runs reuse them")
