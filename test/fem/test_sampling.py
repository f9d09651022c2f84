from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, DOWN, LINEAR, beam, solve, tip, tip_contact

from deform_estimator.core.body import Contact, SolverSettings, SpheroidReach
from deform_estimator.core.dataset import Action
from deform_estimator.errors import RecipeError, SolverError
from deform_estimator.fem.system import System
from deform_estimator.scenarios.plan import plan_paths
from deform_estimator.workflow.generate import generate


def planned_moves(body, samples=None):
    paths = plan_paths(body, samples, 0, np.zeros(body.mesh.vertices.shape))
    return np.concatenate([path.fingers[0].motions[:, :3] for path in paths])


@pytest.fixture(scope="module")
def anywhere():
    return generate(beam(gravity=DOWN, spread=0.2), DEFAULT, samples=400, jobs=1)


def test_anywhere_has_every_action_and_is_two_fifths_grasps(anywhere):
    samples = anywhere.samples
    assert (len(samples), anywhere.failed) == (400, 0)
    assert set(samples.action) == {*range(Action.GRASP, Action.BEND + 1), Action.COMBINED}
    assert np.mean(samples.action == Action.GRASP) == pytest.approx(0.4, abs=0.05)
    assert len(set(samples.patch)) > 8


def test_paths_start_near_rest_and_are_smooth(anywhere):
    """A grasp reaches 0.3 of the size in 8 steps, of which the first is a fifth of the way.

    With 16 steps the limits could be 0.035 and 0.008: they go as the step and as its square.
    """
    samples, size = anywhere.samples, anywhere.body.mesh.size
    for path in np.unique(samples.path[samples.action < Action.ALONE]):
        shapes = samples.displacements[samples.path == path]
        assert np.abs(shapes[0] - anywhere.rest).max() < 0.07 * size
        assert np.abs(np.diff(shapes, n=2, axis=0)).max() < 0.03 * size


def test_an_untouched_sample_is_the_sag_of_its_own_material(anywhere):
    alone = anywhere.samples.take(anywhere.samples.action == Action.ALONE)
    assert len(set(alone.material[:, 0])) == len(alone) > 1
    for shape, (modulus, ratio) in zip(alone.displacements, alone.material, strict=True):
        expected = solve(beam(modulus=modulus, ratio=ratio, gravity=DOWN), DEFAULT).displacements
        np.testing.assert_allclose(shape, expected, atol=1e-6)


def test_grasps_fill_the_benchmark_reach_and_turn_with_the_bend():
    body = beam()
    shares = []
    for path in plan_paths(body, 8000, 0, np.zeros(body.mesh.vertices.shape)):
        if path.action == Action.GRASP:
            (finger,) = path.fingers
            arm = finger.centre - body.mesh.vertices[body.fixed].mean(axis=0)
            bend = np.cross(arm, finger.motions[-1, :3]) / (arm @ arm)
            along = np.abs(finger.motions[:, :3] @ arm).max() / (arm @ arm)
            shares.append((np.linalg.norm(bend) / 0.3, along / 0.05))
            assert bend @ finger.motions[-1, 3:] > 0
    assert np.max(shares, axis=0) == pytest.approx([0.99, 0.99], abs=0.01)


@pytest.mark.parametrize(
    ("settings", "ratio"),
    [(DEFAULT, 0.499), (LINEAR, 0.4), (SolverSettings("linear", "incremental", 5), 0.4)],
)
def test_samples_along_a_path_equal_separate_solutions(settings, ratio):
    body = beam(ratio=ratio, gravity=DOWN)
    turn = 0.4 * (settings.method == "newton")
    contacts = tip_contact(body, [-0.01, -0.04, -0.04], [0.01, 0.04, 0.04], rotation=turn)
    samples = generate(replace(body, contacts=contacts), settings, samples=32, jobs=1).samples
    for index in (9, 31):
        expected = solve(body, settings, tip(body), *samples.motion[index].reshape(2, 3))
        np.testing.assert_allclose(samples.displacements[index], expected.displacements, atol=2e-6)
        scale = np.linalg.norm(expected.forces[0])
        np.testing.assert_allclose(samples.force[index], expected.forces[0], atol=2e-3 * scale)


def test_half_of_a_contact_s_paths_turn_with_the_bend_and_none_past_its_limit():
    body = beam()
    contacts = tip_contact(body, [0, -0.02, -0.02], [0, 0.02, 0.02], rotation=0.4)
    paths = plan_paths(replace(body, contacts=contacts), 3200, 0, 0 * body.mesh.vertices)
    motions = np.array([path.fingers[0].motions for path in paths])
    bends, turns = np.cross([1, 0, 0], motions[..., :3]), motions[..., 3:]
    sizes = np.linalg.norm(bends, axis=(1, 2)) * np.linalg.norm(turns, axis=(1, 2))
    alike = (bends * turns).sum(axis=(1, 2)) / sizes
    assert 0.4 < np.mean(alike > 0.9) < 0.6
    assert np.mean(alike < 0) > 0.15
    assert np.linalg.norm(turns, axis=2).max() <= 0.4 + 1e-12


def test_a_grid_gives_each_of_its_points_once_in_many_paths():
    body = beam()
    contacts = tip_contact(body, [-0.01, -0.02, -0.03], [0.01, 0.02, 0.03], spacing=0.01)
    samples = generate(replace(body, contacts=contacts), LINEAR, jobs=1).samples
    points = np.unique((samples.motion[:, :3] / 0.01).round(6) + 0.0, axis=0)
    np.testing.assert_array_equal(points, np.indices((3, 5, 7)).reshape(3, -1).T - [1, 2, 3])
    assert (len(samples), len(set(samples.path))) == (105, 30)


@pytest.mark.parametrize("spacing", [0.002, None])
def test_half_a_spheroid_is_filled_and_never_left(spacing):
    body = beam()
    reach = SpheroidReach(0.01, 0.04, spacing, np.array([0.0, 0.6, 0.8]))
    moves = planned_moves(replace(body, contacts=(Contact("tip", tip(body), reach),)), 4000)
    assert np.linalg.norm(moves / [0.01, 0.04, 0.04], axis=1).max() == pytest.approx(1, abs=0.01)
    assert (moves @ reach.towards > 0).all()
    assert len(moves) == pytest.approx(2 / 3 * np.pi * 5 * 20**2 if spacing else 4000, rel=0.03)


def test_a_path_ends_where_it_buckles_and_the_rest_is_counted():
    body = beam((0.3, 0.015, 0.015), 100, 0.3)
    euler = 4 * np.pi**2 * 0.015**2 / 12 / 0.3  # the shortening, with both ends clamped
    contacts = tip_contact(body, [0, 0, 0], [0.002, 0, 0], 0.001)
    contacts += tip_contact(body, [-2 * euler, 0, 0], [0, 0, 0], euler / 8)
    dataset = generate(replace(body, contacts=contacts), DEFAULT, jobs=1)
    assert len(dataset.samples) + dataset.failed == 3 + 17
    assert -dataset.samples.motion[:, 0].min() == pytest.approx(euler, rel=0.15)


def test_no_sample_is_unstable_where_lines_start_beyond_buckling():
    body = beam((0.256, 0.0512, 0.0512), 99)
    contacts = tip_contact(body, [-0.0512, -0.01536, -0.1024], [0, 0.01536, 0.1024], 0.00512)
    dataset = generate(replace(body, contacts=contacts), LINEAR, jobs=1)
    assert dataset.failed > 0
    system = System(body, LINEAR)
    system.prepare(tip(body))
    for shape in dataset.samples.displacements.astype(float):
        assert system.factorise(shape, system.state(shape, system.weight).tension)


@pytest.mark.parametrize("spacing", [0.005, None], ids=["grid", "curves"])
def test_every_predicted_sample_is_within_the_tolerance_of_newtons(spacing):
    body = beam()
    contacts = tip_contact(body, [0, -0.005, -0.06], [0.005, 0.005, 0.06], spacing)
    samples = generate(replace(body, contacts=contacts), LINEAR, samples=96, jobs=1).samples
    for shape, motion in zip(samples.displacements, samples.motion, strict=True):
        expected = solve(body, LINEAR, tip(body), motion[:3]).displacements
        assert np.abs(shape - expected).max() < 4e-6 * body.mesh.size


def test_a_contact_that_does_not_move_stays_at_rest():
    body = beam()
    contacts = tip_contact(body, [0, 0, 0], [0, 0, 0])
    samples = generate(replace(body, contacts=contacts), DEFAULT, samples=17, jobs=1).samples
    assert len(samples) == 17
    assert np.abs(samples.displacements).max() < 1e-12


def test_a_reach_in_which_nothing_is_stable_is_an_error():
    body = beam()
    contacts = tip_contact(body, [-0.3, 0, 0], [-0.25, 0, 0], 0.05)
    with pytest.raises(SolverError, match="every sample"):
        generate(replace(body, contacts=contacts), LINEAR, jobs=1)


def test_too_many_samples_are_refused_at_once():
    body = beam()
    with pytest.raises(RecipeError, match="wider spacing"):
        planned_moves(replace(body, contacts=tip_contact(body, [0, 0, 0], [1, 1, 1], 1e-5)))
    with pytest.raises(RecipeError, match="too many"):
        planned_moves(body, 10**10)
