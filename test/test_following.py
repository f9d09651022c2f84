"""`Follower` and `Scene`, as a program with a camera's images calls them."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from watching import rms

import deform_estimator as de
from deform_estimator.core.causes import Code
from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.workflow.twins import Twins


@cache
def filmed(**settings):
    stream = MockStream(load_model("sponge"), StreamSettings(gripper=False, **settings))
    return stream, list(stream.frames(3))


def last_shape(follower, frames, **given):
    return [follower.update(frame.image, frame.depth, **given) for frame in frames][-1]


def miss(shape, truth):
    return rms(shape.vertices - Twins(filmed()[0].model).nearest(truth, shape.vertices))


@pytest.mark.parametrize("kind", ["camera", "matrix", "file"])
def test_the_untouched_sponge_is_ok_in_the_cameras_frame(kind, tmp_path):
    (stream, frames), file = filmed(), tmp_path / "camera.json"
    matrix = stream.camera.matrix
    file.write_text(json.dumps({"width": 640, "height": 480, "k": matrix.ravel().tolist()}))
    camera = {"camera": stream.camera, "matrix": matrix.tolist(), "file": str(file)}[kind]
    shape = last_shape(de.Follower("sponge", camera), frames)
    assert (shape.status, shape.code, shape.remedy) == ("ok", "confirmed", "")
    assert miss(shape, frames[-1].vertices) < 0.001
    assert (shape.sigma_shape < shape.sigma).all()


def test_with_a_fixed_frame_the_vertices_and_material_points_are_in_it():
    stream, frames = filmed()
    fixed = stream.world_from_robot()
    matrix = np.block([[fixed.rotation, fixed.translation[:, None]], [0, 0, 0, 1]])
    shape = last_shape(de.Follower("sponge", stream.camera), frames, fixed_from_camera=matrix)
    assert miss(shape, fixed.apply(frames[-1].vertices)) < 0.001
    places = stream.model.body.mesh.vertices
    np.testing.assert_allclose(shape.at(places[:5]), shape.vertices[:5], atol=1e-6)
    np.testing.assert_allclose(shape.at([0, 0, 0]), shape.vertices.mean(axis=0), atol=0.001)


@pytest.mark.parametrize("channels", [[0, 1, 2, 0], [1]], ids=["bgra", "grey"])
def test_arrays_may_have_alpha_or_one_channel_and_the_first_pose_may_be_a_matrix(channels):
    stream, frames = filmed()
    pose = frames[0].camera_from_object
    matrix = np.block([[pose.rotation, pose.translation[:, None]], [0, 0, 0, 1]])
    follower = de.Follower("sponge", stream.camera, pose=matrix)
    for frame in frames:
        shape = follower.update(frame.image[..., channels], frame.depth[..., None].astype("i4"))
    assert shape.status == "ok"
    assert miss(shape, frames[-1].vertices) < 0.001


def test_a_mesh_whose_origin_is_thousands_of_kilometres_away_is_followed():
    (stream, frames), far = filmed(), np.array([452310.2, 5411020.7, 312.4])
    body = stream.model.body
    mesh = replace(body.mesh, vertices=body.mesh.vertices + far, skin=None)
    model = replace(stream.model, body=replace(body, mesh=mesh))
    shape = last_shape(de.Follower(model, stream.camera), frames)
    assert shape.status == "ok"
    assert miss(shape, frames[-1].vertices) < 0.001
    assert shape.sigma.max() < 0.01
    np.testing.assert_allclose(shape.at(far), shape.vertices.mean(axis=0), atol=0.001)


def test_sigma_follows_the_stated_calibration_and_the_status_does_not():
    stream, frames = filmed()
    fine, rough = (
        last_shape(de.Follower("sponge", stream.camera, calibration_error=error), frames)
        for error in (0.001, 0.03)
    )
    assert fine.status == rough.status == "ok"
    distance = np.linalg.norm(rough.vertices, axis=1)
    np.testing.assert_allclose(rough.sigma, 0.03 * distance, rtol=0.1)
    assert fine.sigma.max() < 0.0015


def test_a_lost_object_has_a_cause_a_remedy_and_no_vertices():
    stream, frames = filmed()
    shape = de.Follower("sponge", stream.camera).update(frames[0].image, 0 * frames[0].depth)
    assert (shape.status, shape.code) == ("lost", "no_depth")
    assert "depth" in shape.remedy
    assert np.isnan(shape.vertices).all()


def test_pointing_moves_the_mesh_to_a_lookalike_and_back():
    stream, frames = filmed(lookalike=True)
    twins = last_shape(scene := de.Scene(["sponge", "sponge"], stream.camera), frames)
    assert [shape.status.usable for shape in twins] == [True, True]
    centres = np.array([shape.vertices.mean(axis=0) for shape in twins])
    assert np.linalg.norm(centres[0] - centres[1]) > 0.08
    again = last_shape(scene, frames)
    np.testing.assert_allclose([each.vertices.mean(axis=0) for each in again], centres, atol=0.002)

    follower = de.Follower("sponge", stream.camera)
    for centre in centres[[1, 0, 1]]:
        shape = last_shape(follower, frames, near=stream.camera.project(centre))
        np.testing.assert_allclose(shape.vertices.mean(axis=0), centre, atol=0.003)


def test_a_mask_of_something_else_is_outvoted():
    stream, frames = filmed()
    mask = np.zeros((480, 640), np.uint8)
    mask[:80, :80] = 255
    shape = last_shape(de.Follower("sponge", stream.camera), frames, mask=mask)
    assert shape.status == "ok"
    assert miss(shape, frames[-1].vertices) < 0.001


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"colour": np.zeros((480, 640, 3))}, "8-bit"),
        ({"stamp": 1.7e12}, "in seconds"),
        ({"stamp": "0.1"}, "must be numbers"),
        ({"grippers": [np.eye(4)]}, "must be a Jaws"),
        ({"depth": np.zeros((480, 640, 3), np.uint16)}, "rows of numbers"),
        ({"depth": np.ones((100, 400), np.uint16)}, "not aligned"),
        ({"colour": None}, "not None"),
        ({"depth": np.zeros((0, 0))}, "rows of numbers"),
        ({"depth": np.ones((480, 640), np.uint8)}, "only a picture of depth"),
        ({"fixed_from_camera": np.eye(4) + np.eye(4, k=-3)}, "transposed"),
        ({"mask": np.ones((4, 4))}, "the mask has shape"),
        ({"near": (900, 10)}, "outside the image"),
        ({"fixed_from_camera": 2 * np.eye(4)}, "not rigid"),
        ({"stamp": np.nan}, "not a time"),
    ],
)
def test_bad_input_is_named_and_the_object_is_still_followed(given, cause):
    stream, frames = filmed()
    follower = de.Follower("sponge", stream.camera, pose=frames[0].camera_from_object)
    follower.update(frames[0].image, frames[0].depth)
    with pytest.raises(DeformError, match=cause):
        follower.update(**{"colour": frames[1].image, "depth": frames[1].depth} | given)
    assert last_shape(follower, frames[1:]).status == "ok"


def test_the_manual_has_every_code_with_its_remedy(request):
    manual = (request.config.rootpath / "docs/estimator.md").read_text()
    for code in Code:
        assert any(f"| `{code}` |" in line and code.remedy in line for line in manual.splitlines())


def test_a_fork_finds_the_object_and_leaves_the_original_seeking():
    stream, frames = filmed()
    follower = de.Follower("sponge", stream.camera)
    seen = follower.update(frames[0].image, frames[0].depth).tracked.observation
    follower.live.reset()
    fork = follower.live.fork()
    assert fork.update(seen).estimate.status.usable
    assert (follower.live.seeks(seen), fork.seeks(seen)) == (True, False)
    assert fork.seeks(replace(seen, frame="side"))
    later = replace(seen, stamp=seen.stamp + 0.03)
    first, second = (each.update(later).estimate.vertices for each in (fork.fork(), fork))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_an_estimator_can_be_forked_while_a_gripper_holds_the_object():
    stream = MockStream(load_model("sponge"))
    follower = de.Follower("sponge", stream.camera)
    for index in (0, 1, *range(44, 76, 3)):
        frame = stream.frame(index)
        shape = follower.update(frame.image, frame.depth, grippers=stream.robot(index)[0])
    assert shape.result.held_by
    later = replace(shape.tracked.observation, stamp=shape.result.stamp + 0.03)
    assert follower.live.fork().update(later).held_by == shape.result.held_by
