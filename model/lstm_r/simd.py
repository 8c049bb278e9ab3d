"""Numba, and vectors of 16 floats for it. Its own vectoriser cannot keep a tile of sums in registers.

The functions work only in compiled code. `at` counts floats from an array's start, and is not checked.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 16  # One cache line. LLVM splits it into the registers that the CPU has.

_INT, _FLOATS = ir.IntType(32), ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("Vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    # Sums may be reordered and division is unchecked, or the innermost loops would not be vectorised.
    result = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(loop)
    with suppress(RuntimeError):  # Without any folder to write to, each process compiles for itself.
        result.enable_caching()
    return result


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes the arguments' types, and returns a signature and what emits the code."""
    return intrinsic(definition)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), _FLOATS.as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values)


@_operation
def zeros(_typing: Any) -> Any:
    return _VECTOR(), lambda *_: _FLOATS(None)


@_operation
def load(_typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _VECTOR(array, types.intp), emit


@_operation
def store(_typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _VECTOR), emit


@_operation
def prefetch(_typing: Any, array: Any, at: Any) -> Any:
    """Start to fetch a line into the second cache. An address beyond the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.intp), emit


@_operation
def add_product(_typing: Any, sums: Any, factor: Any, vector: Any) -> Any:
    """`sums + factor * vector`, for one float as the factor."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), values[1], _INT(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, factors, values[2], values[0])

    return _VECTOR(_VECTOR, types.float32, _VECTOR), emit
