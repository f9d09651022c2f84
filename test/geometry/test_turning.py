import numpy as np
import pytest

from benchmarks.films.solids import block
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.turning import Turning

ROD, MAT = block([0.4, 0.02, 0.02], (30, 2, 2)), block([0.15, 0.1, 0.004], (24, 8, 1))


def arc(mesh, angle):
    """The exact shape of a body that is bent evenly about y."""
    x, y, z = (mesh.vertices - mesh.vertices.mean(axis=0)).T
    radius = np.ptp(x) / angle
    return np.column_stack(
        [(radius - z) * np.sin(x / radius), y, (z - radius) * np.cos(x / radius)]
    )


def miss(first, second):
    return np.linalg.norm(rigid_fit(first, second).apply(first) - second, axis=1).max()


def test_the_linear_bend_of_a_beam_becomes_a_half_circle():
    x, _, z = (ROD.vertices - ROD.vertices.mean(axis=0)).T
    linear = np.pi / 0.4 * np.column_stack([-x * z, 0 * x, x**2 / 2])
    assert miss(ROD.vertices + Turning(ROD)(linear), arc(ROD, np.pi)) < 0.001
    assert miss(ROD.vertices + linear, arc(ROD, np.pi)) > 0.05


@pytest.mark.parametrize(
    ("mesh", "angle", "limit"), [(ROD, np.pi, 8e-4), (ROD, 7, 3e-3), (MAT, np.pi, 4e-4)]
)
def test_the_inverse_finds_a_shape_again_in_any_pose(mesh, angle, limit):
    turning, shape = Turning(mesh), arc(mesh, angle)[:, [1, 2, 0]] + 1
    linear = turning.inverse((shape - mesh.vertices)[None])[0]
    assert miss(mesh.vertices + turning(linear), shape) < limit


def test_its_slopes_match_finite_differences():
    turning, random = Turning(ROD), np.random.default_rng(0)
    linear = np.sin(ROD.vertices @ random.normal(0, 12, (3, 3))) / 10
    changes = random.normal(size=(*linear.shape, 2))
    slopes = turning.carry(turning.rates(linear), changes)
    for change, slope in zip(changes.T, slopes.T, strict=True):
        ahead, behind = (turning(linear + step * change.T) for step in (1e-7, -1e-7))
        assert (ahead - behind) / 2e-7 == pytest.approx(slope.T, abs=1e-4)


def test_a_linear_rotation_becomes_a_true_one_and_a_small_move_stays_as_it_is():
    arms, turning = ROD.vertices - ROD.vertices.mean(axis=0), Turning(ROD)
    turned = arms + turning(np.cross([0, 0, np.pi / 2], arms))
    assert turned == pytest.approx(arms[:, [1, 0, 2]] * [-1, 1, 1], abs=1e-6)
    small = 1e-6 * (arc(ROD, 1) - ROD.vertices)
    assert turning(small) == pytest.approx(small, abs=1e-10)
