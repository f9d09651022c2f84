"""Random chunky solids, rods and sheets, as coarse meshes in metres that lie on z = 0."""

from itertools import permutations, product

import numpy as np

from deform_estimator.core.mesh import TetMesh, tet_volumes

KINDS = ("limbs", "pear", "wedge", "bun", "block")


def solid(number):
    """Return the solid of that `number`. The kinds come in turn."""
    random, kind = np.random.default_rng([number, 1]), KINDS[number % len(KINDS)]
    if kind == "limbs":
        return _limbs(random)
    sides = random.uniform([0.08, 0.045, 0.03], [0.13, 0.065, 0.045])
    if kind == "block":
        return block(sides)
    mesh = block(np.full(3, 2.0), (7, 4, 4 if kind == "pear" else 3))
    points = mesh.vertices - [0, 0, 1]
    if kind != "wedge":  # draw the corners in, towards a ball
        second, third = (np.roll(points, shift, axis=1) ** 2 for shift in (1, 2))
        roundness = random.uniform(0.6, 0.85) if kind == "pear" else random.uniform(0.35, 0.6)
        points *= np.sqrt(1 - roundness * ((second + third) / 2 - second * third / 3))
    x, y, z = points.T
    taper, bow = random.uniform(0.2, 0.38, 2), random.uniform(0.25, 0.5) * (kind != "wedge")
    points = np.column_stack(
        [x + 0.15 * y, y * (1 - taper[0] * x) + bow * x**2, (z + 1) * (1 - taper[1] * x)]
    )
    return _laid(points * sides * [1, 1, 1.2] / 2, mesh.tets)


def rod(number):
    """Return a rod of 300 to 450 mm, whose section is between a square and a circle."""
    random = np.random.default_rng([number, 4])
    length, radius, roundness = random.uniform([0.3, 0.009, 0.1], [0.45, 0.014, 0.4])
    mesh = block([length, 2, 2], (28, 2, 2))
    section = mesh.vertices[:, 1:] - [0, 1]
    section *= radius * np.sqrt(1 - roundness * section[:, ::-1] ** 2)
    return _laid(np.column_stack([mesh.vertices[:, 0], section]), mesh.tets)


def sheet(number):
    """Return a mat of about 150 x 100 mm, from 2 to 6 mm thick."""
    random = np.random.default_rng([number, 5])
    thickness = (0.005, 0.002, 0.004, 0.003, 0.006)[number % 5]
    return block([*random.uniform([0.13, 0.08], [0.17, 0.115]), thickness], (15, 10, 1))


def block(sides, counts=(7, 4, 3)):
    """Return a box of `sides` (3,), in `counts` cells."""
    return _of_cells(list(product(*map(range, counts))), np.divide(sides, counts))


def _limbs(random):
    """An L, a T or a U, with unequal arms."""
    length, width, start = random.integers([7, 5, 0], [10, 7, 3])
    second = random.random() < 0.4
    cells = [
        (x, y, z)
        for x, y, z in product(range(length), range(width), range(2))
        if y < 2 or start <= x < start + 2 or (second and x >= length - 2 and y < 3)
    ]
    return _of_cells(cells, random.uniform([0.013, 0.013, 0.013], [0.016, 0.017, 0.018]))


def _of_cells(cells, sides):
    """Cut each cell into six tetrahedra about a diagonal, mirrored so that neighbours match."""
    cells = np.array(cells)
    walks = np.array([np.tri(4, 3, -1)[:, order] for order in permutations(range(3))])
    corners = cells[:, None, None] + np.abs(walks - cells[:, None, None] % 2)
    points, tets = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    tets = tets.reshape(-1, 4)
    flipped = tet_volumes(points, tets) < 0
    tets[flipped] = tets[flipped][:, [1, 0, 2, 3]]
    return _laid(points * sides, tets)


def _laid(points, tets):
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    return TetMesh(points - [*middle[:2], points[:, 2].min()], tets)
