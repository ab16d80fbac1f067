"""Each vector operation, compiled for CPUs that are not at hand, is the instruction that it is meant to be."""

import operator
import re

import pytest
from llvmlite import binding, ir
from numba.core import types
from numba.core.registry import cpu_target

from gpubio_kernels import vector as v
from gpubio_kernels.vector import host, products, quads, rows, scans
from gpubio_kernels.vector.core import Vector
from gpubio_kernels.vector.interleave import interleave

AVX2 = {"ssse3", "avx2"}
AVX512 = AVX2 | {"avx512bw"}
CPUS = {
    "haswell": AVX2,
    "znver3": AVX2,
    "alderlake": AVX2 | {"avxvnni"},
    "skylake-avx512": AVX512,
    "icelake-server": AVX512 | {"avx512vnni", "avx512vbmi"},
    "znver4": AVX512 | {"avx512vnni", "avx512vbmi"},
    "cortex-a72": {"neon"},
    "cortex-a76": {"neon", "dotprod"},
}


@pytest.fixture(params=CPUS)
def cpu(request, monkeypatch):
    monkeypatch.setattr(host, "FEATURES", CPUS[request.param])
    monkeypatch.setattr(host, "X86", "neon" not in host.FEATURES)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple = "x86_64-linux-gnu" if host.X86 else "aarch64-linux-gnu"
    return binding.Target.from_triple(triple).create_target_machine(cpu=request.param, opt=3)


def register(dtype, count=1):
    return Vector(dtype, count * host.register_bytes() * 8 // dtype.bitwidth)


def instructions(cpu, operation, *arguments):
    """The mnemonics of a function that is only this operation."""
    context = cpu_target.target_context
    context.refresh()
    typed = context.typing_context.resolve_value_type(operation)
    signature = context.typing_context.resolve_function_type(typed, arguments, {})
    # Lowered functions are remembered by their types, but an intrinsic looks at the CPU each time that it is emitted.
    emit, module = context.get_function(typed, signature), ir.Module()
    kinds = [context.get_value_type(kind) for kind in (signature.return_type, *signature.args)]
    function = ir.Function(module, ir.FunctionType(kinds[0], kinds[1:]), "operation")
    builder = ir.IRBuilder(function.append_basic_block())
    with context.push_code_library(context.codegen().create_library("unused")):
        builder.ret(emit(builder, function.args))
    compiled = binding.parse_assembly(str(module))
    compiled.triple, compiled.data_layout = cpu.triple, str(cpu.target_data)
    passes = binding.create_pass_builder(cpu, binding.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(compiled, passes)
    found = re.findall(r"^\t(?:\{vex\}\s+)?([a-z]\w*)", cpu.emit_assembly(compiled), re.MULTILINE)
    return [name for name in found if not re.fullmatch(r"retq?|movabsq|vzeroupper|v?mov(aps|dqa(64)?)?", name)]


@pytest.mark.parametrize(
    ("operation", "dtype", "x86", "arm"),
    [
        (v.add_saturating, types.int8, "vpaddsb", "sqadd"),
        (v.add_saturating, types.int16, "vpaddsw", "sqadd"),
        (v.subtract_saturating, types.uint8, "vpsubusb", "uqsub"),
        (v.maximum, types.int8, "vpmaxsb", "smax"),
        (v.maximum, types.uint8, "vpmaxub", "umax"),
        (v.maximum, types.int16, "vpmaxsw", "smax"),
        (v.minimum, types.int32, "vpminsd", "smin"),
        (v.maximum, types.float32, "vmaxps", "fcmgt bif"),  # ARM's own maximum treats NaN otherwise
        (operator.add, types.int16, "vpaddw", "add"),
        (operator.mul, types.uint32, "vpmulld", "mul"),
        (operator.mul, types.float32, "vmulps", "fmul"),
        (products.multiply_high, types.int16, "vpmulhw", "smull2 smull uzp2"),
        (products.multiply_pairs, types.int16, "vpmaddwd", "smull2 smull addp"),
    ],
)
def test_operations_on_two_registers(cpu, operation, dtype, x86, arm):
    found = instructions(cpu, operation, register(dtype), register(dtype))
    assert sorted(found) == sorted((x86 if host.X86 else arm).split())


def test_multiply_add_is_fused(cpu):
    assert instructions(cpu, v.multiply_add, *[register(types.float32)] * 3) == ["vfmadd213ps" if host.X86 else "fmla"]


@pytest.mark.parametrize("registers", [1, 2])
def test_byte_products_take_the_best_instruction(cpu, registers):
    if host.byte_dots():
        meant = ["vpdpbusd" if host.X86 else "sdot"]
    else:
        meant = ["vpmaddubsw", "vpaddw"] if host.X86 else ["smull", "smull2", "addp", "add"]
    found = instructions(cpu, products.add_byte_products, *[register(types.int32, registers)] * 3)
    assert sorted(found) == sorted(meant * registers)


def test_a_look_up_is_a_shuffle(cpu):
    found = instructions(cpu, products.look_up, types.CPointer(types.int8), register(types.uint8))
    meant = ["vpermb"] if "avx512vbmi" in host.FEATURES else ["vpshufb"] * 2 if host.X86 else ["tbl"]
    assert [name for name in found if name in ("vpermb", "vpshufb", "tbl")] == meant
    assert len(found) <= 7


def test_moves_and_reductions_stay_in_vector_registers(cpu):
    """None has one instruction everywhere, but scalar code would take several for each lane."""
    small, floats, one = register(types.int8), register(types.float32), types.literal(1)
    address, eight = types.CPointer(types.float32), Vector(types.int32, 8)
    most = [
        (3, v.shift_up, small, small, one),
        (3, v.shift_down, floats, floats, one),
        (2, v.splat, types.int8, types.literal(small.count)),
        (1, v.load, address, types.literal(floats.count)),
        (1, v.convert, register(types.int32), types.NumberClass(types.float32)),
        (15, v.greatest, small),
        (8, v.total, floats),
        (4, interleave, floats, floats),
        (2, rows.maximum, types.UniTuple(small, 3)),
        (1, quads.load_same, address, floats),
        (2, quads.up, floats, floats),
        (2, quads.down, floats, floats),
        (1, quads.unpack, floats, one),
        (5, quads.total, floats),
        (4, scans.from_earlier, eight, eight, one),
    ]
    for limit, operation, *arguments in most:
        found = instructions(cpu, operation, *arguments)
        assert len(found) <= limit, (operation, found)
