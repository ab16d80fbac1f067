"""Decorators that compile kernels, with a disk cache that notices edits to helpers in other files."""

import functools
import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from gpubio_kernels.cache import cache_root
from gpubio_kernels.vector.host import VECTOR_BYTES

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parent


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point, to be called from Python. It releases the GIL and is cached on disk.

    It cannot allocate: the caller passes outputs and scratch space, and no reference is ever counted.
    """
    return _cached(numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function))


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_INNER)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Like `routine`, but always inlined, so that vectors passed to it stay in registers."""
    return numba.njit(**_INNER, forceinline=True)(function)


_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}


def _cached(dispatcher: Any) -> Any:
    if cache_root() is not None:
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


@functools.cache
def _fingerprint(folder: Path) -> str:
    """A hash of all that can change the code of a kernel in `folder`, besides the CPU model, which Numba tracks."""
    digest = hashlib.sha256(f"{numba.__version__} {VECTOR_BYTES} {numba.config.BOUNDSCHECK}".encode())
    layouts = folder.parent.glob("*.py") if folder.name == "cpu" else ()  # what a workload's devices share
    for path in sorted({*folder.glob("*.py"), *layouts, *_PACKAGE.glob("*.py"), *_PACKAGE.glob("vector/*.py")}):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = inspect.getfile(function)
        self._folder = Path(self._py_file).parent
        self._line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], _: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        return f"{cache_root()}/kernels/{self._folder.name}-{self.get_source_stamp()}"

    def get_source_stamp(self) -> str:
        return _fingerprint(self._folder)

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Implementation(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Implementation

    def _use_files_of(self, signature: Any, codegen: Any) -> None:
        # Each variant of a function gets files of its own: two processes that add to one index can mix them up.
        variant = hashlib.sha256(repr(self._index_key(signature, codegen)).encode()).hexdigest()[:16]
        name, stamp = f"{self._impl.filename_base}-{variant}", self._impl.locator.get_source_stamp()
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which loading finished code does not need.
        rtsys.initialize(context)
        self._use_files_of(signature, context.codegen())
        compiled = None
        with suppress(Exception):  # a damaged cache file is only a miss
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._use_files_of(signature, compiled.codegen)
        with suppress(OSError):  # a full disk costs the next run time, not this one its result
            try:
                self._save_overload(signature, compiled)
            except Exception:  # the index is damaged
                self.flush()
                self._save_overload(signature, compiled)


@functools.cache
def _announce() -> None:
    log.info("compiling kernels for this CPU; later runs reuse them")
