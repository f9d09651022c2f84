"""Vectors and matrices in three dimensions, with one in each SIMD lane."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.kernels.compiled import inlined
from deform_estimator.fem.kernels.lanes import Lanes, split_exponent, zeros_like
from deform_estimator.fem.kernels.memory import load, store

Vector = tuple[Lanes, Lanes, Lanes]
Matrix = tuple[Vector, Vector, Vector]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def scaled(p: Lanes, a: Vector) -> Vector:
    return p * a[0], p * a[1], p * a[2]


@inlined
def plus(a: Vector, p: Lanes, b: Vector) -> Vector:
    """Return a + p b."""
    return a[0] + p * b[0], a[1] + p * b[1], a[2] + p * b[2]


@inlined
def inverse_columns(rows: Matrix) -> Matrix:
    x, y, z = rows
    scale = 1.0 / dot(x, cross(y, z))
    return scaled(scale, cross(y, z)), scaled(scale, cross(z, x)), scaled(scale, cross(x, y))


@inlined
def times(rows: Matrix, a: Vector) -> Vector:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inlined
def gram(rows: Matrix) -> Matrix:
    """Return A^T A."""
    x, y, z = rows
    return (
        plus(plus(scaled(x[0], x), y[0], y), z[0], z),
        plus(plus(scaled(x[1], x), y[1], y), z[1], z),
        plus(plus(scaled(x[2], x), y[2], y), z[2], z),
    )


@inlined
def minus(a: Matrix, b: Matrix) -> Matrix:
    sign = zeros_like(a[0][0]) - 1.0
    return plus(a[0], sign, b[0]), plus(a[1], sign, b[1]), plus(a[2], sign, b[2])


@inlined
def load_vector(array: Floats, at: tuple[int, ...]) -> Vector:
    return load(array, (*at, 0)), load(array, (*at, 1)), load(array, (*at, 2))


@inlined
def store_vector(array: Floats, at: tuple[int, ...], vector: Vector) -> None:
    store(array, (*at, 0), vector[0])
    store(array, (*at, 1), vector[1])
    store(array, (*at, 2), vector[2])


@inlined
def logarithm(x: Lanes) -> Lanes:
    """Return ln x of positive numbers, to within rounding."""
    rest, power = split_exponent(x)
    s = (rest - 1.0) / (rest + 1.0)
    # The series of artanh(s) / s, in pairs of terms that do not wait for each other.
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low = (1.0 + s2 * (1 / 3)) + s4 * (1 / 5 + s2 * (1 / 7))
    high = (1 / 9 + s2 * (1 / 11)) + s4 * (1 / 13 + s2 * (1 / 15))
    series = low + s8 * (high + s8 * (1 / 17 + s2 * (1 / 19)))
    return 2.0 * s * series + np.log(2.0) * power


@inlined
def load_matrix(array: Floats, q: int) -> Matrix:
    return load_vector(array, (q, 0)), load_vector(array, (q, 1)), load_vector(array, (q, 2))


@inlined
def store_matrix(array: Floats, q: int, matrix: Matrix) -> None:
    store_vector(array, (q, 0), matrix[0])
    store_vector(array, (q, 1), matrix[1])
    store_vector(array, (q, 2), matrix[2])
