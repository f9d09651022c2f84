"""Rods and sheets, which bend far. The films are MuJoCo's, and the still pictures our own."""

import os
from dataclasses import replace

import numpy as np
import pytest

os.environ.setdefault("MUJOCO_GL", "osmesa")
pytest.importorskip("mujoco")

from benchmarks.films import measures
from benchmarks.films.following import Film, follow
from benchmarks.films.kinds import rods, sheets
from benchmarks.films.solids import block
from benchmarks.films.stage import film
from benchmarks.films.store import default_model
from deform_estimator import Follower
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model, save_model
from deform_estimator.estimation.evidence.layers import layer_rows
from deform_estimator.estimation.evidence.lengths import length_rows
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.view import SHAPE, Sensor, View
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.workflow.twins import Twins
from rigs.things import CAMERA, drawn, filmed, looking

RATE = 10
ROD, MAT = replace(rods(0), rate=RATE), replace(sheets(1), rate=RATE)
VIEW, BLUE = looking(15, 55, 0.55), (60, 90, 200)


@pytest.fixture(scope="module")
def rod(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rod")
    film(ROD, folder)
    return Film(folder), default_model(ROD.mesh, folder / "rod.npz", samples=600, steps=150)


@pytest.fixture(scope="module")
def mat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mat")
    return default_model(MAT.mesh, folder / "mat.npz", samples=600, steps=150)


def scored(clip, model, **options):
    (shapes,) = follow(clip, [model], RATE, **options)
    return measures.summary([measures.against_truth(clip.folder, model, shapes)])


def watched(model, surfaces, view=VIEW):
    follower = Follower(model, CAMERA)
    pictures = (drawn([each], view, [Pose()], [BLUE]) for each in surfaces)
    return [follower.update(*next(iter(filmed(*each, 1, i)))) for i, each in enumerate(pictures)]


@pytest.mark.parametrize("grippers", [False, True])
def test_a_rod_is_followed_into_a_u(rod, grippers):
    figures = scored(*rod, grippers=grippers)
    assert (figures["usable %"], figures["wrong %"]) == (100, 0)
    assert figures["over rest"] < 0.15


def test_a_rod_is_found_while_it_is_bent(rod):
    clip, model = rod
    shape = follow(clip, [model], RATE, range(len(clip) - 4, len(clip)))[0][-1]
    truth = measures.true_vertices(clip.folder, model)[1][-1]
    assert shape.usable
    gaps = np.linalg.norm(shape.vertices[:, None] - truth, axis=2).min(axis=1)
    assert np.median(gaps) < 0.01


def test_a_rod_keeps_its_length_in_every_example_and_on_disk(rod, tmp_path):
    save_model(rod[1], tmp_path / "rod.npz")
    prior = Subject(load_model(tmp_path / "rod.npz")).prior
    most = max(prior.examples, key=prior.load)
    assert measures.deformation(prior.shaped(most), prior.mesh.vertices) > 0.1 * prior.mesh.size
    assert prior.strain(prior.shaped(most)) < 0.15 < 0.4 < prior.strain(prior.vertices.at(most))


def test_a_torn_rod_is_not_usable(rod):
    mesh = ROD.mesh
    sides = np.sign(mesh.vertices[:, 0] + 1e-6)
    whole = mesh.triangles[np.ptp(sides[mesh.triangles], axis=1) == 0]
    gaps = np.append(np.zeros(3), np.linspace(0, 0.04, 9))
    shapes = watched(
        rod[1], [Surface(mesh.vertices + np.outer(gap * sides, [1, 0, 0]), whole) for gap in gaps]
    )
    assert shapes[2].status.usable
    assert not shapes[-1].status.usable
    assert "tangled" in {shape.code for shape in shapes}


def test_a_mat_is_followed_while_it_is_folded_over(mat, tmp_path):
    film(MAT, tmp_path)
    figures = scored(Film(tmp_path), mat)
    assert figures["usable %"] >= 95
    assert figures["wrong %"] == 0
    assert figures["over rest"] < 0.25


def test_a_mat_no_thicker_than_the_noise_is_found_by_its_colour(mat):
    far, mesh = looking(15, 55, 1.05), MAT.mesh
    shape = watched(mat, [Surface(mesh.vertices, mesh.triangles)] * 3, far)[-1]
    assert shape.result.comparison.window.table.thickness > np.ptp(mesh.vertices[:, 2])
    assert shape.status.usable
    truth = Twins(mat).nearest(far.apply(mat.body.mesh.vertices), shape.vertices)
    assert np.linalg.norm(shape.vertices - truth, axis=1).max() < 0.008


def test_a_crumpled_mat_is_not_usable(mat):
    x, y, _ = MAT.mesh.vertices.T
    ridges = np.outer(1 + np.sin(200 * x) * np.sin(200 * y), [0, 0, 0.012])
    shares = np.append(np.zeros(3), np.linspace(0, 1, 5))
    shapes = watched(
        mat, [Surface(MAT.mesh.vertices + each * ridges, MAT.mesh.triangles) for each in shares]
    )
    assert shapes[2].status.usable
    assert not shapes[-1].status.usable
    assert "tangled" in {shape.code for shape in shapes}


def test_a_fibres_strain_has_the_right_slopes_and_only_an_even_pull_is_free(mat):
    subject, random = Subject(mat), np.random.default_rng(0)
    state, rest = dynamics.initial_state(subject), mat.body.mesh.vertices

    def rows(coefficients):
        state[SHAPE][:] = coefficients
        return length_rows(View(subject, state, Sensor()))

    bent, step = subject.prior.examples[1], 1e-4 * random.normal(size=len(subject.rest))
    change = (rows(bent - step).residuals - rows(bent + step).residuals) / 2
    expected = rows(bent).jacobian[:, : len(step)] @ step
    np.testing.assert_allclose(expected, change, atol=0.02 * np.abs(change).max())

    def cost(stretched):
        view = View(subject, dynamics.initial_state(subject), Sensor())
        view.vertices = stretched
        return np.square(length_rows(view).residuals).sum()

    half = np.maximum(rest[:, :1], 0) * [0.1, 0, 0]
    assert cost(rest * [1.1, 1, 1]) < 2 < 100 < cost(rest + half)


def test_no_fibre_crosses_a_slit(mat):
    sheet = block(np.array([0.24, 0.11, 0.005]), (24, 11, 1))
    x, y, _ = sheet.vertices[sheet.tets].mean(axis=1).T
    subject = Subject(mat)
    subject.mesh = TetMesh(sheet.vertices, sheet.tets[(np.abs(y) > 0.005) | (x < -0.06)])
    subject.thickness, subject.model = (
        0.005,
        replace(mat, body=replace(mat.body, mesh=subject.mesh)),
    )
    x, y, _ = sheet.vertices.T
    lifted = np.outer((y > 0) & (x > -0.055), [0, 0, 1.0])
    on_the_prongs = x[subject.fibres.indices].min(axis=1) > -0.055
    assert on_the_prongs.sum() > 50
    np.testing.assert_allclose(subject.fibres.apply(lifted)[on_the_prongs], 0, atol=1e-9)


def test_layers_that_cross_are_pushed_apart_with_the_right_slopes(mat):
    subject, (x, y, z) = Subject(mat), mat.body.mesh.vertices.T
    state, along = dynamics.initial_state(subject), np.linspace(x.min(), x.max(), 200)

    def rows(change=0.0):
        state[SHAPE][:] = folded + change
        return layer_rows(View(subject, state, Sensor()))

    for angle in np.linspace(np.pi, 1.4 * np.pi, 40):  # until the flap dips into the rest
        turns = angle * np.clip(along / 0.04 + 0.5, 0, 1)
        line = np.cumsum(np.exp(1j * turns)) * (along[1] - along[0])
        bent = np.interp(x, along, line) + 1j * z * np.exp(1j * np.interp(x, along, turns))
        moves = np.column_stack([bent.real - x, 0 * y, bent.imag - z])
        folded = subject.prior.coefficients(subject.prior.linear(moves[None]))[0]
        if len(rows().residuals) > 5:
            break
    crossed, step = rows(), 1e-6 * np.random.default_rng(0).normal(size=len(folded))
    assert angle > np.pi
    assert crossed.residuals.min() > 0
    slopes = crossed.jacobian[:, : len(step)] @ step
    # The rows leave out that the normals turn.
    assert np.corrcoef(slopes, crossed.residuals - rows(step).residuals)[0, 1] > 0.9
