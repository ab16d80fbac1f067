"""Compiles a kernel with Numba, and adds the entry through which `native` calls it."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

import gpubio_kernels.vector.builtins  # noqa: F401
from gpubio_kernels.native import ALIASES, ENTRY, Code

_WORD, _DOUBLE = ir.IntType(64), ir.DoubleType()
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_CONTEXT = cpu_target.target_context  # making it gives the linker Numba's C library


def dispatcher(function: Callable[..., Any], inlined: bool) -> Any:
    return numba.njit(**_OPTIONS, forceinline=inlined)(function)


def machine_code(kernel: Any, arguments: tuple[Any, ...]) -> Code:
    """The variant of a `dispatcher` for arguments of these types."""
    taken = tuple(numba.typeof(argument) for argument in arguments)
    with global_compiler_lock:
        kernel.compile(taken)
        compiled = kernel.overloads[taken]
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{kernel.__name__} uses a global array that is large or strided: pass it as an argument")
        body = compiled.library.serialize_using_object_code()[2][0]
        entry = _entry(compiled.fndesc)
    given = compiled.signature.return_type
    return Code(
        objects=[body, entry],
        takes="".join(_letter(leaf) for kind in taken for leaf in _leaves(kind)),
        gives="".join(map(_letter, _leaves(given))),
        gives_tuple=isinstance(given, types.BaseTuple),
        calls_numba=not all(hasattr(ctypes.CDLL(None), ALIASES.get(name, name)) for name in _undefined_symbols(body)),
    )


def _leaves(kind: Any) -> list[Any]:
    """The types of a value's words."""
    if isinstance(kind, types.BaseTuple):
        return [leaf for part in kind for leaf in _leaves(part)]
    return [] if kind == types.none else [types.unliteral(kind)]


def _letter(kind: Any) -> str:
    """A word's `struct` format."""
    if isinstance(kind, types.Float):
        return "d"
    if isinstance(kind, types.Boolean):
        return "?7x"
    return "q" if isinstance(kind, types.Integer) and kind.signed else "Q"


def _entry(function: Any) -> bytes:
    """An object file that unpacks the words, calls `function`, and stores what it returns or raises."""
    module = _CONTEXT.create_module(ENTRY)
    entry = ir.Function(module, ir.FunctionType(ir.IntType(32), [_WORD.as_pointer()] * 2), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    words, results = entry.args
    unread = (_word(builder, words, index) for index in itertools.count())
    arguments = [_unpacked(builder, kind, unread) for kind in function.argtypes]
    callee = ir.Function(
        module, _CONTEXT.call_conv.get_function_type(function.restype, function.argtypes), function.llvm_func_name
    )
    status, value = _CONTEXT.call_conv.call_function(builder, callee, function.restype, function.argtypes, arguments)
    with builder.if_then(status.is_error):
        builder.store(builder.ptrtoint(status.excinfoptr, _WORD), results)
        builder.ret(ir.IntType(32)(1))
    if isinstance(function.restype, types.BaseTuple):
        returned = list(zip(function.restype, cgutils.unpack_tuple(builder, value), strict=True))
    else:
        returned = [] if function.restype == types.none else [(function.restype, value)]
    for index, (kind, number) in enumerate(returned):
        builder.store(_packed(builder, types.unliteral(kind), number), cgutils.gep(builder, results, index))
    builder.ret(ir.IntType(32)(0))
    # The CPU's features do not matter here: only numbers and pointers are passed.
    machine = binding.Target.from_triple(module.triple).create_target_machine(opt=0, codemodel="large", jit=True)
    return bytes(machine.emit_object(binding.parse_assembly(str(module))))


def _word(builder: Any, address: Any, index: int) -> Any:
    if address.type == _WORD:
        address = builder.inttoptr(address, _WORD.as_pointer())
    return builder.load(cgutils.gep(builder, address, index))


def _unpacked(builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return _CONTEXT.make_tuple(builder, kind, [_unpacked(builder, part, words) for part in kind])
    if kind == types.none:
        return _CONTEXT.get_dummy_value()
    word = next(words)
    if isinstance(kind, types.Float):
        return _CONTEXT.cast(builder, builder.bitcast(word, _DOUBLE), types.float64, kind)
    if not isinstance(kind, types.Array):
        return builder.trunc(word, _CONTEXT.get_value_type(kind))
    # After the header that every Python object has, NumPy's are: data, number of axes, shape, strides.
    data, _, shape, strides = (_word(builder, word, object.__basicsize__ // 8 + field) for field in range(4))
    array = _CONTEXT.make_array(kind)(_CONTEXT, builder)
    _CONTEXT.populate_array(
        array,
        data=builder.inttoptr(data, array.data.type),
        shape=[_word(builder, shape, axis) for axis in range(kind.ndim)],
        strides=[_word(builder, strides, axis) for axis in range(kind.ndim)],
        itemsize=_CONTEXT.get_abi_sizeof(_CONTEXT.get_data_type(kind.dtype)),
        meminfo=None,
    )
    return array._getvalue()


def _packed(builder: Any, kind: Any, number: Any) -> Any:
    if isinstance(kind, types.Float):
        return builder.bitcast(_CONTEXT.cast(builder, number, kind, types.float64), _WORD)
    if isinstance(kind, types.Integer | types.Boolean):
        return (builder.sext if getattr(kind, "signed", False) else builder.zext)(number, _WORD)
    raise TypeError(f"a kernel returns nothing, a number or a tuple of numbers, not {kind}")


def _undefined_symbols(elf: bytes) -> list[str]:
    """The functions that an object file calls and does not hold."""
    file = binding.ObjectFileRef.from_data(elf)
    sections = {name: part.data() for part in file.sections() if (name := part.name()) in (b".symtab", b".strtab")}
    names = sections[b".strtab"]
    return [
        names[start : names.index(0, start)].decode()
        for start, _, _, section, _, _ in struct.iter_unpack("IBBHQQ", sections[b".symtab"])
        if start and not section
    ]
