import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.pose import Pose
from deform_estimator.geometry.alignment import perspective_fits, rigid_fit

POINTS = np.random.default_rng(0).uniform(-0.05, 0.05, (8, 3))
TURN = Rotation.from_rotvec([0.5, -0.3, 1.0]).as_matrix()


def test_a_rigid_fit_is_a_rotation_even_to_a_mirror_image():
    truth = Pose(TURN, np.array([1.0, 2, 3]))
    np.testing.assert_allclose(rigid_fit(POINTS, truth.apply(POINTS)).rotation, TURN, atol=1e-9)
    assert np.linalg.det(rigid_fit(POINTS, -POINTS).rotation) == pytest.approx(1)


@pytest.mark.parametrize("place", [(0, 0, 0.5), (0.5, 0, 0), (0.1, -0.2, -0.4)])
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_rays_in_any_direction_give_the_pose(place, scale):
    seen = Pose(TURN, scale * np.array(place)).apply(scale * POINTS)
    found = perspective_fits(scale * POINTS, seen * np.arange(1, 9)[:, None])[0]
    np.testing.assert_allclose(found.apply(scale * POINTS), seen, atol=1e-6 * scale)


def test_a_distant_flat_pattern_has_a_second_pose_tilted_the_other_way():
    flat = POINTS * [1, 1, 0]
    best, other = perspective_fits(flat, Pose(TURN, np.array([0, 0, 2.0])).apply(flat))
    np.testing.assert_allclose(best.rotation, TURN, atol=1e-4)
    np.testing.assert_allclose(other.rotation[:, 2], TURN[:, 2] * [-1, -1, 1], atol=0.05)


@pytest.mark.parametrize("points", [POINTS[:3], POINTS[:0], POINTS * [1, 0, 0]])
def test_too_few_points_or_a_line_give_no_pose(points):
    assert perspective_fits(points, points + np.array([0, 0, 1])) == []
