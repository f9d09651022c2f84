from dataclasses import replace
from functools import cache

import numpy as np
import pytest

pytest.importorskip("numba")

from scanning import liver, misplaced, pushed, scan

from deform_estimator.core.body import MaterialRegion
from deform_estimator.core.mesh import normalised
from deform_estimator.core.storage import load_model
from deform_estimator.errors import ObservationError
from deform_estimator.estimation.scan import ScanEstimator
from deform_estimator.estimation.shape.loads import load_prior
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.clouds import oriented, thinned, without_strays

MESH = liver().body.mesh
INNER = np.setdiff1d(np.arange(len(MESH.vertices)), MESH.surface_vertices)


@cache
def estimator():
    return ScanEstimator(liver())


def errors(vertices, truth):
    return np.linalg.norm(vertices - truth, axis=1)[INNER]


def ball(count=8000):
    return normalised(np.random.default_rng(0).normal(size=(count, 3)))


def from_afar(points):
    """Return the fit from 20 mm and 20 degrees off, its inner errors, and their RMS over sigma."""
    found = estimator().estimate(misplaced().apply(points))
    misses = errors(found.in_scan_frame.vertices, misplaced().apply(pushed()))
    assert found.in_scan_frame.status.usable
    return found, misses, np.sqrt(np.mean((misses / found.in_scan_frame.sigma[INNER]) ** 2))


def test_a_partial_scan_finds_the_inside_better_than_any_rigid_pose_could():
    found, misses, ratio = from_afar(scan(pushed(), 0.3))
    rigid = errors(rigid_fit(MESH.vertices, pushed()).apply(MESH.vertices), pushed())
    assert misses.mean() < rigid.mean()
    assert 0.25 < ratio < 1.5
    assert found.seen == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(("noise", "every"), [(0.002, 1), (0.0005, 20)])
def test_a_noisy_or_a_sparse_scan_errs_within_its_sigma(noise, every):
    _, misses, ratio = from_afar(scan(pushed(), noise=noise)[::every])
    assert misses.mean() < 0.004
    assert ratio < 1.5


def test_more_of_the_surface_leaves_less_error_and_less_sigma():
    part, whole = (estimator().estimate(scan(pushed(), s)).in_scan_frame for s in (0.15, 1))
    assert errors(whole.vertices, pushed()).mean() < errors(part.vertices, pushed()).mean()
    assert whole.sigma.mean() < part.sigma.mean() / 2
    assert (part.status, whole.status) == ("degraded", "ok")


def test_the_object_s_frame_follows_its_clamp():
    found = estimator().estimate(misplaced().apply(scan(MESH.vertices, 0.5)))
    own, clamp = found.in_object_frame, liver().body.fixed
    assert errors(own.vertices, MESH.vertices).mean() < 0.001
    assert np.abs(own.displacements[clamp].mean(axis=0)).max() < 1e-9
    assert found.scan_from_object.apply(own.vertices) == pytest.approx(found.in_scan_frame.vertices)


def test_three_roughly_picked_landmarks_place_a_scan_that_is_far_off():
    far = misplaced(0.5, 150)
    picked = (MESH.vertices @ np.array([[1, 1, 0], [-1, 2, 0], [0, 1, 1]]).T).argmax(axis=0)
    points = far.apply(scan(pushed()))
    with pytest.raises(ObservationError, match="rough pose or three landmarks"):
        estimator().estimate(points)
    on_scan = far.apply(pushed()[picked]) + 0.003 * np.eye(3)
    found = estimator().estimate(points, landmarks=(MESH.vertices[picked], on_scan))
    assert errors(found.in_scan_frame.vertices, far.apply(pushed())).mean() < 0.002


@pytest.mark.parametrize("scale", [1e3, 25.4, 10, 0.1, 1 / 25.4, 1e-3])
def test_a_scan_in_another_unit_is_refused(scale):
    with pytest.raises(ObservationError, match="unit"):
        estimator().estimate(scale * scan(pushed()))


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((99, 3)), np.full((99, 3), np.nan)])
def test_a_scan_without_distinct_points_is_refused(points):
    with pytest.raises(ObservationError, match="needs 30"):
        estimator().estimate(points)


@pytest.mark.parametrize("kind", ["ball", "plane", "mirrored", "small"])
def test_a_scan_of_another_object_or_of_too_little_is_unreliable(kind):
    points = {
        "ball": MESH.centroid + 0.07 * ball()[ball()[:, 1] > 0.3],
        "plane": MESH.centroid + [0.07, 0, 0.07] * ball(),
        "mirrored": MESH.centroid + [-1, 1, 1] * (scan(pushed()) - MESH.centroid),
        "small": scan(pushed(), 0.04),
    }[kind]
    assert estimator().estimate(points).in_scan_frame.status == "unreliable"


@pytest.mark.parametrize("size", [0.8, 1.25])
def test_a_scan_of_another_size_is_named(size):
    points = scan(pushed(), 0.35)
    centre = points.mean(axis=0)
    found = estimator().estimate(centre + size * (points - centre)).in_scan_frame
    assert (found.status, found.code) == ("unreliable", "other_size")
    assert f"{size} times" in found.reason


def test_the_middle_of_a_bar_does_not_say_where_along_it_the_scan_lies():
    model = load_model("bar")
    mesh = model.body.mesh
    points = scan(mesh.vertices, 0.7, mesh=mesh)
    points = points[np.abs(points[:, 0] - mesh.centroid[0]) < 0.06]
    found = ScanEstimator(model).estimate(points + np.array([0.02, 0, 0])).in_scan_frame
    assert found.status == "unreliable"


def test_a_stiffer_region_is_strained_less_by_unknown_loads():
    body, trained = (
        liver().body,
        replace(Subject(liver()).prior, modes=np.zeros((0, *MESH.vertices.shape))),
    )
    inside = np.linalg.norm(MESH.vertices[MESH.tets].mean(axis=1) - MESH.centroid, axis=1) < 0.04
    stiff = replace(body.material, young_modulus=10 * body.material.young_modulus)
    start, end = MESH.tets[inside, :2].T

    def stretch(*regions):
        modes = load_prior(replace(body, regions=regions), trained, liver().rest).modes
        lines = MESH.vertices[end] - MESH.vertices[start]
        return np.linalg.norm(((modes[:, end] - modes[:, start]) * lines).sum(axis=2))

    assert stretch(MaterialRegion(np.flatnonzero(inside), stiff)) < stretch() / 2


def test_a_noisy_ball_is_smoothed_without_shrinking_and_its_normals_point_outward():
    noisy = ball(15_000) * np.random.default_rng(1).normal(1, 0.01, (15_000, 1))
    strays = np.random.default_rng(2).uniform(1.3, 3, (300, 3))
    points, normals, area = thinned(without_strays(np.vstack([noisy, strays])), 0.08, 300)
    radii = np.linalg.norm(points, axis=1)
    assert radii.mean() == pytest.approx(1, abs=0.001)
    assert radii.std() < 0.005
    assert area == pytest.approx(4 * np.pi, rel=0.15)
    assert (oriented(points, normals, np.array([0, 0, 1.2])) * points).sum(axis=1).min() > 0.95
