"""A captured thing is built, found by its colours, and saved as the follower has learnt it."""

from functools import cache

import numpy as np
import pytest

pytest.importorskip("trimesh")
pytest.importorskip("numba")

import deform_estimator as de
from deform_estimator.core.pose import Pose
from deform_estimator.meshing.surface import read_surface
from deform_estimator.workflow.capture import save_surface
from rigs import things
from rigs.things import CAMERA, drawn, filmed

EYE, HALVES = things.looking(20), np.array([0.05, 0.025, 0.016])


@cache
def block(length=1.0):
    return things.solid(lambda points: things.box(points, HALVES * [length, 1, 1]))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    captured = de.capture(filmed(*drawn([block()], EYE), 2), CAMERA)
    recipe = captured.save(tmp_path_factory.mktemp("captured") / "part.yaml")["recipe"]
    draft = recipe.read_text().replace("vertices: 250", "vertices: 80").replace("1600", "300")
    recipe.write_text(draft)
    model = de.build_model(recipe, steps=40, jobs=1)
    return model, EYE.inverse() @ captured.camera_from_object


@pytest.mark.parametrize("turn", [1, -1])
def test_its_pattern_tells_a_block_from_the_block_turned_round(made, turn):
    (model, world_from_object), pose = made, Pose(np.diag([turn, turn, 1.0]))
    (images,) = filmed(*drawn([block()], EYE, [pose]), 1, seed=1)
    shape = de.Follower(model, CAMERA).update(*images)
    truth = (EYE @ pose @ world_from_object).apply(model.body.mesh.vertices)
    assert shape.status.usable
    assert np.linalg.norm(shape.vertices - truth, axis=1).max() < 0.006


def test_what_a_follower_learns_of_the_rest_shape_is_saved_with_its_colours(made, tmp_path):
    model = made[0]
    follower = de.Follower(model, CAMERA)
    for images in filmed(*drawn([block(1.15)], EYE), 5, seed=2):
        follower.update(*images)
    saved = read_surface(save_surface(follower.rest_surface, tmp_path / "better.yaml")["mesh"])
    assert np.ptp(saved.vertices[:, 0]) == pytest.approx(115, abs=5)
    assert saved.vertices == pytest.approx(1e3 * follower.rest_surface.vertices)
    assert saved.colours == pytest.approx(model.body.mesh.skin.colours, abs=0.01, nan_ok=True)
    assert saved.deviations == pytest.approx(1e3 * model.body.mesh.skin.deviations, rel=1e-5)
