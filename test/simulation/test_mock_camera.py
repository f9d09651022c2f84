"""The rendered images agree with the truth that is published beside them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from deform_estimator.errors import DeformError
from deform_estimator.geometry.embedding import embed
from deform_estimator.optics.tags import tag_detector
from deform_estimator.simulation.settings import HARD, StreamSettings
from deform_estimator.simulation.stream import MockStream
from rigs.toy import toy_model

CLEAN = StreamSettings(stereo=False, colour_noise=0)
BENT, COVERED = 90, 60


@pytest.fixture(scope="module")
def stream():
    return MockStream(toy_model(), StreamSettings(stereo=False, depth_noise=0.001))


@pytest.fixture(scope="module")
def clean():
    return MockStream(toy_model(), CLEAN)


def detect(frame):
    return tag_detector("DICT_4X4_50")(cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY))


def with_markers(**changes):
    model = toy_model()
    markers = tuple(replace(marker, **changes) for marker in model.markers.on_object)
    return replace(model, markers=replace(model.markers, on_object=markers))


def test_markers_ride_on_the_mesh(stream):
    frame, layout = stream.frame(BENT), stream.model.markers
    riding = embed(stream.model.body.mesh, layout.positions[:8]).apply(frame.vertices)
    fixed = frame.camera_from_object.apply(layout.positions[8:])
    np.testing.assert_allclose(frame.markers, np.vstack([riding, fixed]), atol=1e-9)


def test_opencv_reads_every_tag_where_it_truly_is(stream):
    frame = stream.frame(20)
    tags, corners = detect(frame)
    assert sorted(tags) == list(range(12))
    assert np.abs(corners.mean(axis=1) - stream.camera.project(frame.markers[tags])).max() < 1


@pytest.mark.parametrize("distortion", [0, 0.15])
def test_a_dot_is_centred_to_a_twentieth_of_a_pixel(distortion):
    model = with_markers(tag=None, colour=(0, 255, 0), size=0.006)
    stream = MockStream(model, replace(CLEAN, gripper=False, distortion=distortion))
    bare = MockStream(with_markers(tag=None, colour=(0, 0, 0), size=0.006), stream.settings)
    frame = stream.frame(BENT)
    green = frame.image[..., 1].astype(float) - bare.frame(BENT).image[..., 1]
    for true in stream.camera.project(frame.markers[:8]):
        left, top = true.astype(int) - 10
        moments = cv2.moments(green[top : top + 21, left : left + 21])
        found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (left, top)
        assert np.abs(found - true).max() < 0.05


def test_depth_lies_on_the_faces_of_the_bar(clean):
    frame = clean.frame(0)
    grid = np.mgrid[0.02:0.25:0.01, 0.005:0.05:0.01].reshape(2, -1).T
    top = frame.camera_from_object.apply(np.column_stack([grid, np.full(len(grid), 0.0512)]))
    pixels = np.rint(clean.camera.project(top)).astype(int)
    points = clean.camera.rays(pixels) * frame.depth[pixels[:, 1], pixels[:, 0], None] / 1000
    off = frame.camera_from_object.inverse().apply(points)[:, 2] - 0.0512
    assert np.abs(off).max() < 0.0005  # depth is rounded to millimetres
    assert abs(off.mean()) < 0.00006


def test_depth_noise_is_one_millimetre_and_new_in_each_frame(stream, clean):
    first, second = (stream.frame(i).depth.astype(float) for i in (0, 1))
    assert np.std(first - second) / np.sqrt(2) == pytest.approx(np.sqrt(1 + 1 / 12), rel=0.02)
    assert abs(np.mean(first - second)) < 0.02
    assert np.abs(first - clean.frame(0).depth).max() < 7


def test_the_gripper_covers_markers_in_colour_and_in_depth(stream):
    frame = stream.frame(COVERED)
    hidden = np.flatnonzero(frame.hidden)
    assert len(hidden) >= 2
    assert not set(hidden) & set(detect(frame)[0])
    u, v = np.rint(stream.camera.project(frame.markers[hidden])).astype(int).T
    assert (frame.depth[v, u] / 1000 < frame.markers[hidden, 2] - 0.02).all()


def test_the_object_hides_the_markers_on_its_far_side():
    stream = MockStream(with_markers(normal=(0, 1, 0)), CLEAN)
    frame = stream.frame(0)
    assert frame.hidden[:8].all()
    assert sorted(detect(frame)[0]) == [8, 9, 10, 11]


def test_the_motion_starts_at_rest_and_never_jumps(stream):
    shapes = np.array([stream.scene.motion.at(i / 30).vertices for i in range(stream.cycle + 30)])
    np.testing.assert_allclose(shapes[0], stream.model.body.mesh.vertices)
    assert np.abs(np.diff(shapes, axis=0)).max() < 0.003
    assert np.abs(np.diff(shapes, 2, axis=0)).max() < 0.0003


def test_observations_hold_the_visible_markers_with_the_layouts_noise(stream):
    errors = []
    for index in range(0, 300, 3):
        observation, _ = stream.observation(index)
        errors.append(observation.positions - stream.scene.at(index / 30).markers[observation.ids])
    assert np.vstack(errors).std() == pytest.approx(0.0005, rel=0.05)
    seen = stream.observation(COVERED)[0].ids
    np.testing.assert_array_equal(seen, np.flatnonzero(~stream.frame(COVERED).hidden))


def test_a_frame_depends_only_on_its_index(stream):
    first = stream.frame(7)
    stream.frame(COVERED)
    np.testing.assert_array_equal(stream.frame(7).image, first.image)
    np.testing.assert_array_equal(stream.frame(7).depth, first.depth)


def test_the_hard_stream_has_its_faults():
    stream = MockStream(toy_model(), replace(HARD, stereo=False))
    first, later = stream.frame(0), stream.frame(40)
    assert 0.05 < np.mean(later.depth == 0) < 0.2
    assert later.image.mean() < 0.9 * first.image.mean()
    assert np.abs(later.markers[8:] - first.markers[8:]).max() > 0.005
    assert detect(first)[0].max() >= 12
    assert np.mean([stream.dropped(i) for i in range(1000)]) == pytest.approx(0.1, abs=0.03)


def test_a_bad_setting_is_refused_by_name():
    with pytest.raises(DeformError, match="rate is nan"):
        StreamSettings(rate=float("nan"))


def test_a_model_without_paths_is_refused():
    model = toy_model()
    with pytest.raises(DeformError, match="no unseen path"):
        MockStream(replace(model, unseen=model.unseen.take(np.arange(0))))
