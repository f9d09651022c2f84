"""Which triangle each pixel shows, and how far away: a scanline rasteriser with a depth buffer."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints

_OWNER_BITS = 2**24 - 1  # of a float64, which keeps 28 bits of its fraction


def rasterise(
    pixels: Floats, depths: Floats, triangles: Ints, shape: tuple[int, int]
) -> tuple[Ints, Floats]:
    """Draw `triangles` (f, 3) whose vertices are seen at `pixels` (n, 2) and `depths` (n,).

    Return two images of `shape` (height, width): the nearest triangle's index, -1 where there is
    none, and its depth, infinite there. A triangle owns the pixels whose centres it covers, so
    outlines are unbiased, and depth is exact under perspective. Triangles that face away from the
    camera, or that have a corner behind it, are not drawn.
    """
    height, width = shape
    u, v, z = (values.take(triangles.T) for values in (pixels[:, 0], pixels[:, 1], depths))
    areas = (u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0])
    drawn = np.flatnonzero((areas < 0) & (z > 0).all(axis=0))
    downward = v.take(drawn, axis=1).argsort(axis=0) * len(triangles) + drawn
    (u0, u1, u2), (v0, v1, v2) = u.take(downward), v.take(downward)
    n0, n1, n2 = 1 / z.take(downward).astype(float)  # nearness, which is linear across the image

    # One span for each row of each triangle, between its long edge and one of its short edges.
    top = np.ceil(v0).clip(0, height)
    rows = (np.ceil(v2).clip(0, height) - top).astype(np.intp)
    with np.errstate(divide="ignore", invalid="ignore"):  # a level edge bounds no span
        slopes = (u2 - u0) / (v2 - v0), (u1 - u0) / (v1 - v0), (u2 - u1) / (v2 - v1)
        fall = (n2 - n0) / (v2 - v0)
        rise = (n1 - n0 - fall * (v1 - v0)) / (u1 - u0 - slopes[0] * (v1 - v0))
    table = np.array([top - (rows.cumsum() - rows), u0, v0, u1, v1, n0, fall, rise, *slopes])
    row, u0, v0, u1, v1, n0, fall, rise, long, upper, lower = table.repeat(rows, axis=1)
    row += np.arange(len(row))
    on_long = u0 + long * (row - v0)
    above = row < v1
    on_short = np.where(above, u0, u1) + np.where(above, upper, lower) * (
        row - np.where(above, v0, v1)
    )
    left = np.ceil(np.minimum(on_long, on_short)).clip(0, width)
    lengths = (np.ceil(np.maximum(on_long, on_short)).clip(0, width) - left).astype(np.intp)

    # One entry for each pixel of each span.
    offsets = left - (lengths.cumsum() - lengths)
    count = np.arange(lengths.sum())
    where = (row * width + offsets).astype(np.intp).repeat(lengths)
    where += count
    nearness = rise.repeat(lengths)
    nearness *= count
    nearness += (n0 + fall * (row - v0) + rise * (offsets - on_long)).repeat(lengths)

    # Positive floats sort as their bits do, so one maximum carries the owner with the nearness.
    keys = nearness.view(np.int64)
    keys &= ~_OWNER_BITS
    keys |= (drawn + 1).repeat(rows).repeat(lengths)
    nearest = np.zeros(height * width, np.int64)
    np.maximum.at(nearest, where, keys)
    owners = nearest & _OWNER_BITS
    nearest ^= owners
    owners -= 1
    depth = nearest.view(np.float64)
    with np.errstate(divide="ignore"):
        np.reciprocal(depth, out=depth)
    return owners.reshape(shape), depth.reshape(shape)
