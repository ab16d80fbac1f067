"""Stand-ins for Numba and LLVM, which are imported only when a kernel is compiled.

Take `ir`, `types` and `cgutils` from here, and use them only inside functions.
"""

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any


class _Deferred:
    """A module or class that is imported when it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(pkgutil.resolve_name(self._name), attribute)

    def __call__(self, *arguments: Any) -> Any:
        return pkgutil.resolve_name(self._name)(*arguments)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, pkgutil.resolve_name(self._name))


ir: Any = _Deferred("llvmlite.ir:")
types: Any = _Deferred("numba.core.types:")
cgutils: Any = _Deferred("numba.core.cgutils:")
Vector: Any = _Deferred("gpubio_kernels.vector.builtins:Vector")


class _Operation:
    def __init__(self, define: Callable[..., Any]) -> None:
        self._define, self.__doc__ = define, define.__doc__

    def __repr__(self) -> str:
        return f"<{self._define.__module__}.{self._define.__qualname__}>"

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return import_module("gpubio_kernels.vector.builtins").intrinsic_type(self._define)


def operation(define: Callable[..., Any]) -> Any:
    """A Numba intrinsic whose constant integer arguments, such as lane counts, are known when it is typed."""
    return _Operation(define)
