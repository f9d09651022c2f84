from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.geometry.embedding import embed
from deform_estimator.learning.placement import Placement, ShapeModes
from deform_estimator.learning.placement_sites import find_sites
from rigs.solids import carved
from rigs.toy import toy_body

MESH = toy_body().mesh
NOISE = 0.0005


def smooth_shapes(count, seed):
    """Gaussian mixes of 15 bends and stretches."""
    along = MESH.vertices[:, :1] / 0.256
    profiles = (1 - np.cos(np.pi / 2 * along * np.arange(1, 10, 2))) * 0.02 / np.arange(1, 6) ** 2
    return profiles @ np.random.default_rng(seed).normal(size=(count, 5, 3))


@pytest.fixture(scope="module")
def line():
    points = np.linspace([0.02, 0.02, 0.0512], [0.25, 0.02, 0.0512], 14)
    return points, Placement(
        ShapeModes.fit(toy_body(), smooth_shapes(1500, 0)), embed(MESH, points), NOISE
    )


def test_the_expected_error_is_that_of_a_regression_on_fresh_shapes(line):
    points, placement = line
    chosen, random = [3, 8, 13], np.random.default_rng(1)
    shapes = smooth_shapes(4000, 2)
    seen = random.normal(embed(MESH, points[chosen]).apply(shapes), NOISE).reshape(4000, -1)
    flat = shapes.reshape(4000, -1)
    misses = seen[2000:] @ np.linalg.lstsq(seen[:2000], flat[:2000], rcond=None)[0] - flat[2000:]
    assert placement.error(chosen) == pytest.approx(np.sqrt(3 * (misses**2).mean()), rel=0.05)


def test_the_choice_is_near_the_best_of_all_combinations(line):
    points, placement = line

    def cost(chosen):
        return np.hypot(placement.error(list(chosen)), placement.error_without_one(list(chosen)))

    best = min(map(cost, combinations(range(len(points)), 4)))
    assert cost(placement.choose(4, points, 0.01)) < 1.1 * best


def test_as_many_markers_as_fit_are_placed_and_no_more(line):
    points, placement = line
    assert len(placement.choose(7, points, 0.03)) == 7
    assert placement.choose(8, points, 0.03) is None


def test_a_face_under_an_overhang_is_not_seen():
    hook = carved(
        (0.2, 0.06, 0.1), lambda x, y, z: (z < 0.03) | (x < 0.03) | (z > 0.07) & (x < 0.1)
    )
    mesh = hook.body.mesh
    sites = find_sites(mesh, hook.rest[None], np.array([0, 0, -1.0]), 0.01)
    x, _, z = sites.positions.T
    floor = (z < 0.05) & (sites.normals[:, 2] > 0.99)
    assert x[floor].min() > 0.105  # half a tag past the overhang's end
    assert sites.seen[floor & (x > 0.115)].min() == 1


def test_a_face_that_turns_away_is_seen_only_until_then():
    shapes = np.array([0 * MESH.vertices, MESH.vertices[:, [0, 2, 1]] * [1, -1, 1] - MESH.vertices])
    sites = find_sites(MESH, shapes, np.array([0, 0, -1.0]), 0.02)
    assert set(sites.seen[sites.normals[:, 2] > 0.99]) == {0.5}


def test_hiding_the_most_useful_marker_gives_the_worst_error_of_the_rest(line):
    placement, chosen = line[1], [1, 6, 7, 13]
    worst = max(placement.error(list(rest)) for rest in combinations(chosen, 3))
    assert placement.error_without_one(chosen) == pytest.approx(worst)


def test_how_a_free_body_was_carried_does_not_change_its_modes():
    free, moves = replace(toy_body(), fixed=np.zeros(0, int)), smooth_shapes(60, 0)
    turns = Rotation.random(60, random_state=0).as_matrix()
    carried = (MESH.vertices + moves) @ turns + 1 - MESH.vertices
    still, moved = (np.abs(ShapeModes.fit(free, m).modes[:5]) for m in (moves, carried))
    np.testing.assert_allclose(moved, still, atol=1e-8)
