"""SIMD registers as a numba type, so that compiled code can do plain arithmetic on them.

Where the processor's own registers are narrower, LLVM uses several for one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic, models, overload, register_model

Lanes = Any  # floats side by side; a number that meets them in arithmetic fills every lane

LANES = 8  # elements that are worked on together
ROW = 16  # entries in a row of the factor
INT, LONG = ir.IntType(32), ir.IntType(64)
_ROOT_OF_HALF = 0x3FE6A09E667F3BCD  # its bits
instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Register(types.Type):  # type: ignore[misc]
    """The type of `count` floats."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({count} x {dtype})")


@register_model(Register)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Register) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        super().__init__(manager, kind, vector)


def widened(context: Any, builder: Any, value: Any, given: Any, kind: Register) -> Any:
    """Return `value`, of the type `given`, as a register: a number fills every lane."""
    if given == kind:
        return value
    empty, number = (
        context.get_value_type(kind)(None),
        context.cast(builder, value, given, kind.dtype),
    )
    first = builder.insert_element(empty, number, INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT, kind.count)(None))


def _define(operation: Callable[..., Any], name: str) -> None:
    @instruction
    def apply(_: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Register) else right

        def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
            pairs = zip(values, call.args, strict=True)
            both = (widened(context, builder, *pair, kind) for pair in pairs)
            return getattr(builder, name)(*both, flags=("contract", "nsz"))

        return kind(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if isinstance(left, Register) or isinstance(right, Register):
            return lambda left, right: apply(left, right)
        return None

    overload(operation)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@instruction
def zeros_like(_: Any, lanes: Any) -> Any:
    """Return a register of zeros."""
    return lanes(lanes), lambda context, builder, call, values: values[0].type(None)


def shuffled(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    """Return the lanes `picks` of two registers that are laid end to end."""
    lanes = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(lanes))(lanes))


@instruction
def total(_: Any, lanes: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            halves = (shuffled(builder, vector, vector, range(k, k + half)) for k in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, INT(0))

    return lanes.dtype(lanes), emit


@instruction
def transposed(_: Any, square: Any) -> Any:
    """Return the columns of a tuple of as many registers as each has lanes."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        rows, half = unpack_tuple(builder, values[0]), len(square) // 2
        woven = [k + side for k in range(len(square)) for side in (0, len(square))]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            picks = woven[: len(square)], woven[len(square) :]
            rows = [shuffled(builder, *pair, part) for pair in pairs for part in picks]
        return context.make_tuple(builder, square, rows)

    return square(square), emit


@instruction
def all_positive(_: Any, lanes: Any) -> Any:
    """Return whether every lane is above zero, which a NaN is not."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        above, bits = (
            builder.fcmp_ordered(">", values[0], values[0].type(None)),
            ir.IntType(lanes.count),
        )
        return builder.icmp_signed("==", builder.bitcast(above, bits), bits(-1))

    return types.boolean(lanes), emit


@instruction
def where_positive(_: Any, test: Any, chosen: Any, other: Any) -> Any:
    """Return the lanes of `chosen` where `test` is above zero, and those of `other` elsewhere."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(">", values[0], values[0].type(None))
        return builder.select(above, values[1], values[2])

    return chosen(test, chosen, other), emit


@instruction
def split_exponent(_: Any, lanes: Any) -> Any:
    """Return m and k such that positive doubles equal m 2^k, with m between 0.707 and 1.415."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        floats, longs = values[0].type, ir.VectorType(LONG, lanes.count)
        bits, shift = builder.bitcast(values[0], longs), longs([52] * lanes.count)
        power = builder.ashr(builder.sub(bits, longs([_ROOT_OF_HALF] * lanes.count)), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), floats)
        return context.make_tuple(builder, call.return_type, [rest, builder.sitofp(power, floats)])

    return types.UniTuple(lanes, 2)(lanes), emit
