"""Loads a kernel's machine code and calls it, without Numba.

The code starts at ``int entry(words, results)``. Both point to 8-byte words: one for each number, and for each array
the address of its Python object, whose data, shape and strides the entry reads. `compiler` writes the other side.
"""

import ctypes
import marshal
import pickle
import struct
from collections.abc import Hashable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding

ENTRY = "gpubio_entry"
ALIASES = {"numba_ldexp": "ldexp", "numba_ldexpf": "ldexpf"}  # Numba's functions that only pass on to the C library's

_NUMBERS: dict[type, np.dtype[Any]] = {np.dtype(code).type: np.dtype(code) for code in "?bBhHiIlLqQfd"}
_NUMBERS |= {bool: np.dtype(bool), float: np.dtype(float)}
_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)
_C_ORDER, _F_ORDER, _WRITEABLE = 0x1, 0x2, 0x400  # NumPy's flags


def flatten(values: tuple[Any, ...], words: list[Any]) -> Hashable:
    """Append the words of `values`, and return all about their types that the compiled code depends on."""
    signature: list[Hashable] = [getattr(values, "_fields", None)]
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags.num
            signature.append((value.dtype, value.ndim, flags & _C_ORDER or flags & _F_ORDER, flags & _WRITEABLE))
            words.append(id(value))
        elif type(value) is int:
            signature.append(_INT64 if value < 1 << 63 else _UINT64)
            words.append(value)
        elif (dtype := _NUMBERS.get(type(value))) is not None:
            signature.append(dtype)
            words.append(bool(value) if dtype.kind == "b" else value)
        elif isinstance(value, tuple):
            signature.append(flatten(value, words))
        elif value is None:
            signature.append("None")
        else:
            raise TypeError(f"a kernel takes arrays, numbers, None and tuples of these, not {type(value).__name__}")
    return tuple(signature)


class Code(NamedTuple):
    """One compiled variant of a kernel."""

    objects: list[bytes]  # relocatable object files
    takes: str  # the `struct` format of the words
    gives: str  # and of the results
    gives_tuple: bool
    calls_numba: bool  # some of Numba's functions, such as `math.gamma`, are in its C library

    def to_bytes(self) -> bytes:
        return marshal.dumps(tuple(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Code":
        return cls(*marshal.loads(data))


class _Raised(ctypes.Structure):
    """How Numba's code describes an exception: a pickle of its class, its arguments and its place."""

    _fields_ = (("pickle", ctypes.c_void_p), ("size", ctypes.c_int32))


class Variant:
    """Machine code in memory. Each has a linker of its own, because different processes name their symbols alike."""

    def __init__(self, code: Code) -> None:
        if code.calls_numba:
            import_module("gpubio_kernels.compiler")
        for alias, name in ALIASES.items():
            binding.add_symbol(alias, ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(jit=True)
        engine = binding.create_mcjit_compiler(empty := binding.parse_assembly(""), machine)
        engine.remove_module(empty)  # LLVM takes longer to compile it than to link a kernel
        for file in code.objects:
            engine.add_object_file(binding.ObjectFileRef.from_data(file))
        engine.finalize_object()
        address = engine.get_function_address(ENTRY)
        engine.detach()  # never freed: another thread may still be in the code when Python exits
        self._code, self._pack = code, struct.Struct(code.takes).pack
        self._results = ctypes.c_uint64 * max(len(code.gives), 1)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p)  # which releases the GIL
        self._entry = prototype(address)

    def __call__(self, words: list[Any]) -> Any:
        results = self._results()
        if self._entry(self._pack(*words), results):
            raised = _Raised.from_address(results[0])
            kind, arguments, _ = pickle.loads(ctypes.string_at(raised.pickle, raised.size))
            raise kind(*arguments or ())
        values = struct.unpack_from(self._code.gives, results)
        return values if self._code.gives_tuple else values[0] if values else None
