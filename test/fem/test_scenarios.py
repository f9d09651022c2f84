from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, DOWN, beam, tip_contact

from deform_estimator.core.dataset import Action
from deform_estimator.core.loading import Grip, Loading, Support
from deform_estimator.core.pose import nearest_rotation
from deform_estimator.fem.solver import Solver
from deform_estimator.fem.sweep import Sweep
from deform_estimator.scenarios.paths import STEPS
from deform_estimator.scenarios.plan import plan_paths
from deform_estimator.workflow.generate import generate


@pytest.fixture(scope="module")
def free():
    body = beam((0.256, 0.0512, 0.0512), 99)
    return generate(replace(body, fixed=body.fixed[:0]), DEFAULT, samples=1200, jobs=1)


def stored_loading(samples, index):
    motions = samples.motion[index], samples.second_motion[index]
    patches = [np.flatnonzero(samples.grips[index] == number) for number in (1, 2)]
    grips = [Grip(p, m[:3], m[3:]) for p, m in zip(patches, motions, strict=True) if len(p)]
    *up, height = samples.table[index]
    table = Support(np.array(up), height) if any(up) else None
    return Loading(tuple(grips), samples.gravity[index], table)


def test_a_free_body_gets_every_free_action_and_has_no_sag(free):
    assert set(free.samples.action) == {Action.ALONE, *range(Action.BEND, Action.LIE + 1)}
    assert free.failed < 60
    assert not free.rest.any()


def test_a_slender_body_is_bent_twisted_and_squeezed_far(free):
    def turn(action):
        motions = free.samples.motion[free.samples.action == action]
        return np.degrees(np.linalg.norm(motions[:, 3:], axis=1).max())

    squeezed = free.samples.take(free.samples.action == Action.SQUEEZE)
    closed = np.abs(squeezed.motion - squeezed.second_motion)[:, 1:3].max()
    assert (turn(Action.BEND) > 100, turn(Action.TWIST) > 50) == (True, True)
    assert closed / 0.0512 > 0.38


@pytest.mark.parametrize(
    ("sides", "clamped"),
    [((0.4, 0.02, 0.02), False), ((0.4, 0.02, 0.02), True), ((0.15, 0.1, 0.005), False)],
    ids=["rod", "clamped rod", "mat"],
)
def test_a_thin_body_is_folded_back_on_itself_and_bent_into_an_s(sides, clamped):
    body = beam(sides, 150)
    body = body if clamped else replace(body, fixed=body.fixed[:0])
    paths = plan_paths(body, 1000 if clamped else 500, 0, 0 * body.mesh.vertices)
    folds = Sweep(body, DEFAULT).run([path for path in paths if len(path) > STEPS])
    points, tets = body.mesh.vertices, body.mesh.tets
    corners = (points + folds.displacements)[:, tets]
    edges = corners[:, :, 1:] - corners[:, :, :1]
    turns = nearest_rotation(np.linalg.solve(points[tets[:, 1:]] - points[tets[:, :1]], edges))
    steepest = np.degrees(
        np.arccos(((np.einsum("stii->st", turns).min(axis=1) - 1) / 2).clip(-1, 1))
    )
    ends = np.degrees(np.linalg.norm(folds.motion[:, 3:], axis=1))
    assert ends.max() > 180
    assert steepest[ends < 1].max() > 110


@pytest.mark.parametrize("action", range(Action.BEND, Action.LIE + 1))
def test_a_stored_loading_gives_its_sample_again(free, action):
    samples = free.samples
    index = np.flatnonzero(samples.action == action)[3]
    solution = Solver(free.body).solve(stored_loading(samples, index))
    np.testing.assert_allclose(solution.displacements, samples.displacements[index], atol=5e-5)
    forces = np.array([samples.force[index], samples.second_force[index]])[: len(solution.forces)]
    np.testing.assert_allclose(
        solution.forces, forces, atol=0.1 + 0.02 * np.abs(forces).max(initial=0)
    )


def test_a_pressed_body_lifts_off_the_table_from_the_first_sample_on(free):
    samples, solver = free.samples, Solver(free.body)
    for path in np.unique(samples.path[samples.action == Action.PRESS]):
        first = np.flatnonzero(samples.path == path)[0]
        expected = solver.solve(stored_loading(samples, first)).displacements
        np.testing.assert_allclose(samples.displacements[first], expected, atol=5e-5)


def test_a_clamped_body_is_turned_over_and_gripped_twice_in_opposite_directions():
    dataset = generate(beam(gravity=DOWN), DEFAULT, samples=1200, jobs=1)
    tilted, pairs = (
        dataset.samples.take(dataset.samples.action == each) for each in (Action.TILT, Action.PAIR)
    )
    index = np.where(tilted.grips.any(axis=1), 0, tilted.gravity[:, 2]).argmax()
    assert tilted.gravity[index, 2] > 5
    expected = Solver(dataset.body).solve(Loading(gravity=tilted.gravity[index])).displacements
    np.testing.assert_allclose(tilted.displacements[index], expected, atol=5e-5)
    assert (pairs.motion[:, 1] * pairs.second_motion[:, 1]).min() < -(0.005**2)


def test_named_contacts_of_a_free_body_move_against_each_other():
    body = beam()
    (end,) = tip_contact(body, [0, 0, 0.01], [0, 0.02, 0.02])
    contacts = end, replace(end, name="root", vertices=body.fixed)
    both = replace(body, fixed=body.fixed[:0], contacts=contacts)
    samples = generate(both, DEFAULT, samples=64, jobs=1).samples
    named = samples.take((samples.action == Action.NAMED) & (samples.patch == 0))
    expected = Solver(body).solve(Loading((Grip(end.vertices, named.motion[-1, :3]),)))
    np.testing.assert_allclose(named.displacements[-1], expected.displacements, atol=2e-6)
    assert (len(named), np.sum(samples.action != Action.NAMED)) == (16, 32)
