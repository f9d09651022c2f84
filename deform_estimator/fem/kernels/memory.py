"""Moving SIMD registers to and from C-contiguous arrays. No index is checked.

A register is an array's last axis, so an index names a place on all the others.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once, unpack_tuple

from deform_estimator.fem.kernels.lanes import (
    INT,
    LANES,
    LONG,
    ROW,
    Register,
    instruction,
    shuffled,
    widened,
)

QUAD = 4  # a node's three numbers and a spare one, which move as one


def _address(context: Any, builder: Any, given: Any, values: Any, kind: Register) -> Any:
    """Return a pointer to the register that two arguments name: an array and an index."""
    array, index = context.make_array(given[0])(context, builder, values[0]), [values[1]]
    kinds = [given[1]]
    if isinstance(given[1], types.BaseTuple):
        index, kinds = unpack_tuple(builder, values[1]), given[1]
    place = LONG(0)
    for extent, value, of in zip(
        unpack_tuple(builder, array.shape)[:-1], index, kinds, strict=True
    ):
        value = context.cast(builder, value, of, types.int64)
        place = builder.add(builder.mul(place, extent), value)
    first = builder.bitcast(array.data, context.get_value_type(kind).as_pointer())
    return builder.gep(first, [place])


def _access(count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return `load(array, index)` and `store(array, index, value)` for `count` lanes."""

    def load(_: Any, array: Any, index: Any) -> Any:
        kind = Register(array.dtype, count)

        def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, call.args, values, kind), align=4)

        return kind(array, index), emit

    def store(_: Any, array: Any, index: Any, value: Any) -> Any:
        kind = Register(array.dtype, count)

        def emit(context: Any, builder: Any, call: Any, values: Any) -> None:
            register = widened(context, builder, values[2], value, kind)
            builder.store(register, _address(context, builder, call.args, values, kind), align=4)

        return types.void(array, index, value), emit

    return instruction(load), instruction(store)


load, store = _access(LANES)
load_row, store_row = _access(ROW)


@instruction
def entry(_: Any, array: Any, row: Any, lane: Any) -> Any:
    """Return `array[row, lane]` of an array of rows, whose length the compiler then knows."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        start = _address(context, builder, call.args, values, Register(array.dtype, ROW))
        first = builder.bitcast(start, context.get_value_type(array.dtype).as_pointer())
        return builder.load(builder.gep(first, [values[2]]))

    return array.dtype(array, row, lane), emit


@instruction
def load_square(_: Any, array: Any) -> Any:
    """Return the first ROW rows of `array`, as a tuple that can stay in registers."""
    kind = Register(array.dtype, ROW)

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        given = array, types.int64
        rows = (_address(context, builder, given, (values[0], LONG(k)), kind) for k in range(ROW))
        return context.make_tuple(
            builder, call.return_type, [builder.load(r, align=4) for r in rows]
        )

    return types.UniTuple(kind, ROW)(array), emit


def _quads(context: Any, builder: Any, given: Any, values: Any) -> list[Any]:
    """Return a pointer for each lane, from three arguments: an array, places in it and an index."""
    data = context.make_array(given[0])(context, builder, values[0]).data
    kind = Register(given[1].dtype, LANES)
    first = builder.bitcast(
        _address(context, builder, given[1:], values[1:], kind), INT.as_pointer()
    )
    places = (builder.load(builder.gep(first, [INT(lane)])) for lane in range(LANES))
    quad = context.get_value_type(Register(given[0].dtype, QUAD)).as_pointer()
    return [builder.bitcast(builder.gep(data, [builder.zext(p, LONG)]), quad) for p in places]


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffled(builder, parts[k], parts[k + 1], both) for k in range(0, len(parts), 2)]
    return parts[0]


@instruction
def gather(_: Any, array: Any, places: Any, index: Any) -> Any:
    """Return the x, y and z of the quads that start at the 32-bit `places[index]` of `array`."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        quads = [builder.load(p, align=4) for p in _quads(context, builder, call.args, values)]
        whole = _joined(builder, quads)
        parts = [shuffled(builder, whole, whole, range(c, QUAD * LANES, QUAD)) for c in range(3)]
        return context.make_tuple(builder, call.return_type, parts)

    return types.UniTuple(Register(array.dtype, LANES), 3)(array, places, index), emit


@instruction
def scatter_add(_: Any, array: Any, places: Any, index: Any, vector: Any) -> Any:
    """Add three registers of doubles to the quads that `gather` would read."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> None:
        parts = unpack_tuple(builder, values[3])
        if array.dtype == types.float32:
            parts = [builder.fptrunc(part, ir.VectorType(ir.FloatType(), LANES)) for part in parts]
        whole = _joined(builder, [*parts, parts[0].type(None)])
        for lane, pointer in enumerate(_quads(context, builder, call.args, values)):
            quad = shuffled(builder, whole, whole, range(lane, QUAD * LANES, LANES))
            builder.store(builder.fadd(builder.load(pointer, align=4), quad), pointer, align=4)

    return types.void(array, places, index, vector), emit


@instruction
def vector_room(_: Any, outer: Any, inner: Any) -> Any:
    """Return doubles (len(outer), len(inner), 3, LANES) on the stack of the calling function.

    The arguments are tuples. The compiler keeps in registers what it can of such an array.
    """
    kind, shape = types.Array(types.float64, 4, "C"), (len(outer), len(inner), 3, LANES)

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        from numba.np.arrayobj import populate_array  # slow, and needed only to compile

        data = alloca_once(builder, ir.DoubleType(), size=prod(shape))
        data.align = 8 * LANES
        array, strides = context.make_array(kind)(context, builder), np.empty(shape).strides
        extents, steps = ([LONG(n) for n in numbers] for numbers in (shape, strides))
        populate_array(array, data, extents, steps, LONG(8), meminfo=None)
        return array._getvalue()

    return kind(outer, inner), emit
