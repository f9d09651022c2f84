"""Short films from MuJoCo, whose physics and pictures are not our own."""

import os
from dataclasses import replace

import numpy as np
import pytest

os.environ.setdefault("MUJOCO_GL", "osmesa")
pytest.importorskip("mujoco")

from benchmarks.films import measures
from benchmarks.films.following import Film, Followed, contact_sheet, follow
from benchmarks.films.scenes import scene
from benchmarks.films.solids import block
from benchmarks.films.stage import film
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.storage import load_model

RATE = 10


def lying_sponge():
    model = load_model("sponge")
    mesh = TetMesh(model.body.mesh.vertices + np.array([0, 0, 0.02]), model.body.mesh.tets)
    return replace(model, body=replace(model.body, mesh=mesh))


@pytest.mark.parametrize(("seed", "action"), [(20, "poke"), (21, "squeeze")])
def test_a_random_scene_is_found_at_once_and_never_wrong(seed, action, tmp_path):
    film(replace(scene(seed, block([0.12, 0.08, 0.04]), action), rate=RATE), tmp_path)
    model = lying_sponge()
    (shapes,) = follow(Film(tmp_path), [model], RATE)
    figures = measures.summary([measures.against_truth(tmp_path, model, shapes)])
    assert (figures["found %"], figures["wrong %"]) == (100, 0)
    assert figures["usable %"] >= 95
    assert shapes[1].status == "ok"
    assert contact_sheet(Film(tmp_path), shapes, model.body.mesh.triangles).any()


def test_a_thing_of_another_shape_is_not_taken_for_it(tmp_path):
    limbs = scene(15, action="shove")
    film(replace(limbs, rate=3), tmp_path)
    assert {shape.status for shape in follow(Film(tmp_path), [lying_sponge()], 3)[0]} == {"lost"}


def test_the_referee_calls_a_shape_wrong_only_beyond_its_sigma():
    truth = block([0.12, 0.08, 0.04]).vertices
    tight, wide = np.full((2, len(truth)), [[0.001], [0.004]])
    shape = Followed(truth + np.array([0.005, 0, 0]), tight, tight, "ok", "", 0.0)
    assert measures.is_wrong(shape, truth, 0.15)
    assert not measures.is_wrong(replace(shape, sigma=wide), truth, 0.15)
