"""The stereo camera, the faults of a bench, and the scene's props."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from deform_estimator.core.mesh import Surface
from deform_estimator.errors import DeformError
from deform_estimator.geometry.rays import cast
from deform_estimator.optics.camera import Camera
from deform_estimator.simulation.canvas import Canvas, wrapped
from deform_estimator.simulation.motion import rigid_motion
from deform_estimator.simulation.pictures import plain_picture
from deform_estimator.simulation.sensor import CameraNoise
from deform_estimator.simulation.settings import StreamSettings, with_changes
from deform_estimator.simulation.stream import MockStream
from rigs.toy import LENGTH, SIDE, toy_model

MODEL = toy_model()
BARE = replace(MODEL, markers=replace(MODEL.markers, on_object=(), on_fixture=()))
SMALL = StreamSettings(width=320, height=240, stereo=False, depth_noise=0, colour_noise=0)
CAMERA = Camera(640, 480, np.array([[600, 0, 319.5], [0, 600, 239.5], [0, 0, 1]]))
BEFORE, AFTER = 40, 100  # the mishaps begin at frame 60


def stream(model=MODEL, **changes):
    return MockStream(model, replace(SMALL, **changes))


def ranges(metres, count):
    sensor = CameraNoise(CAMERA, StreamSettings())
    return np.array([sensor.depth(metres, np.random.default_rng(i)) / 1000 for i in range(count)])


@pytest.mark.parametrize("depth", [0.5, 1.0])
def test_stereo_noise_is_as_measured_on_a_real_camera(depth):
    errors = ranges(np.full((480, 640), depth, np.float32), 6) - depth
    variance = np.square(errors).mean()
    assert np.sqrt(variance) == pytest.approx(0.007 * depth**2, rel=0.07)
    assert abs(errors.mean()) < 0.0003
    for gap, measured in [(4, 0.91), (8, 0.75), (12, 0.55), (16, 0.36), (24, 0.09)]:
        found = (errors[..., gap:] * errors[..., :-gap]).mean() / variance
        assert found == pytest.approx(measured, abs=0.07)
    assert (errors[1:] * errors[:-1]).mean() / variance == pytest.approx(0.5, abs=0.08)


def test_a_near_thing_casts_a_shadow_as_wide_as_its_disparity_on_one_side():
    metres = np.full((480, 640), 0.6, np.float32)
    metres[:, 300:400] = 0.4
    lost = (ranges(metres, 1)[0] == 0).mean(axis=0)
    assert (lost > 0.99).sum() == pytest.approx(600 * 0.05 * (1 / 0.4 - 1 / 0.6), abs=1)
    assert (lost[277:300] == 1).all()
    assert lost[398:402] == pytest.approx(0.5, abs=0.2)
    assert not lost[302:398].any()


@pytest.mark.parametrize("turn", [(0, 0, 0), (0.01, 0, 0), (0.4, 0.5, 0.3), (2, -1, 0.8)])
def test_outlines_in_colour_are_where_geometry_puts_them(turn):
    mesh = MODEL.body.mesh
    pose = rigid_motion([0.0013, 0.0007, 0.5], turn)
    vertices = pose.apply(mesh.vertices - mesh.vertices.mean(axis=0))
    canvas = Canvas(CAMERA)
    canvas.draw_surface(
        vertices, wrapped(Surface(mesh.vertices, mesh.triangles), plain_picture((0, 0, 0)), 0)
    )
    canvas.colour[..., 0] = 255 * np.isfinite(canvas.depth)
    canvas.smooth_outlines()
    hull = cv2.convexHull(CAMERA.project(vertices).astype(np.float32))
    drawn, true = cv2.moments(canvas.colour[..., 0] / 255), cv2.moments(hull)
    assert abs(drawn["m00"] - true["m00"]) / cv2.arcLength(hull, True) < 0.02  # pixels outward
    for axis in ("m10", "m01"):
        assert drawn[axis] / drawn["m00"] == pytest.approx(true[axis] / true["m00"], abs=0.05)


def test_the_object_s_depth_and_its_outline_in_depth_are_those_of_rays():
    filmed = stream(BARE, gripper=False, width=160, height=120)
    frame = filmed.frame(AFTER)
    rays = filmed.camera.rays(np.indices((120, 160))[::-1].reshape(2, -1).T)
    true = cast(Surface(frame.vertices, MODEL.body.mesh.triangles), np.zeros(3), rays).distances
    beyond_clamp = rays[:, 0] > -0.2
    seen = frame.depth.ravel()[beyond_clamp] / 1000
    errors = (seen - true[beyond_clamp])[np.isfinite(true[beyond_clamp])]
    assert np.abs(errors).max() < 0.00051
    assert abs(errors.mean()) < 0.00003
    assert (seen < frame.vertices[:, 2].max()).sum() == len(errors)


@pytest.mark.parametrize("orbit", [(0, 0), (3, 0), (0.3, -1.4)])
def test_optical_flow_follows_the_material_from_every_side(orbit):
    filmed = stream(BARE, gripper=False, width=640, height=480, orbit=orbit, colour_noise=2)
    first, second = filmed.frame(40), filmed.frame(43)
    triangles = MODEL.body.mesh.triangles
    centres = first.vertices[triangles].mean(axis=1)
    own = cast(Surface(first.vertices, triangles), np.zeros(3), centres).faces
    along = MODEL.body.mesh.vertices[triangles, 0].mean(axis=1)
    seen = (own == np.arange(len(triangles))) & (abs(along - LENGTH / 2) < 0.4 * LENGTH)
    start, end = (
        filmed.camera.project(f.vertices[triangles[seen]].mean(1)) for f in (first, second)
    )
    found = cv2.calcOpticalFlowPyrLK(
        first.image, second.image, start.astype(np.float32), None, winSize=(11, 11), maxLevel=1
    )[0]
    assert np.median(np.linalg.norm(end - start, axis=1)) > 1
    assert np.median(np.linalg.norm(found - end, axis=1)) < 0.15


def test_calibration_errors_change_what_is_stated_and_measured_but_not_the_truth():
    right = stream()
    wrong = stream(focal_error=0.02, depth_scale_error=0.01, depth_tilt=(0.01, 0))
    a, b = right.frame(BEFORE), wrong.frame(BEFORE)
    np.testing.assert_array_equal(a.image, b.image)
    np.testing.assert_array_equal(a.vertices, b.vertices)
    assert wrong.camera.focal == pytest.approx(1.02 * right.camera.focal)
    ratios = (b.depth / a.depth).mean(axis=0)[[0, 160, -1]]
    assert ratios == pytest.approx([1, 1.01, 1.02], abs=0.002)


def test_the_bench_draws_its_stated_deviations_and_cameras_share_only_the_markers():
    benches = [stream(bench=True, seed=seed, gripper=False) for seed in range(40)]
    errors = np.array([[b.errors.focal_error, b.errors.depth_scale_error] for b in benches])
    assert errors.std(axis=0) == pytest.approx([0.005, 0.01], rel=0.3)
    offsets = np.array([b.scene.layout.positions - MODEL.markers.positions for b in benches])
    assert offsets[:, :4].std(axis=(0, 1)) == pytest.approx([0.0015, 0.0015, 0], abs=0.0003)
    first, second = benches[0], benches[0].second_camera()
    assert second.errors.focal_error != first.errors.focal_error
    a, b = first.frame(AFTER), second.frame(AFTER)
    b_from_a = b.camera_from_object @ a.camera_from_object.inverse()
    np.testing.assert_allclose(b_from_a.apply(a.markers), b.markers, atol=1e-9)
    assert np.arccos((np.trace(b_from_a.rotation) - 1) / 2) == pytest.approx(0.7, abs=0.01)


def test_late_depth_is_that_of_an_earlier_frame():
    late, prompt = stream(depth_delay=2 / 30).frame(BEFORE), stream()
    np.testing.assert_array_equal(late.depth, prompt.frame(BEFORE - 2).depth)
    np.testing.assert_array_equal(late.image, prompt.frame(BEFORE).image)


def test_a_slip_moves_the_object_and_a_bump_everything():
    still = stream().frame(AFTER)
    slipped = stream(slip_shift=(0.01, 0, 0)).frame(AFTER)
    moves = still.camera_from_object.inverse().rotate(slipped.markers - still.markers)
    np.testing.assert_allclose(moves, np.outer(np.arange(12) < 8, [0.01, 0, 0]), atol=1e-9)
    bumped = stream(bump_shift=(0.01, 0, 0), fixture_hidden=True)
    np.testing.assert_allclose(bumped.frame(AFTER).markers, still.markers - [0.01, 0, 0])
    assert bumped.frame(59).hidden[8:].all()
    assert not bumped.frame(BEFORE).hidden[8:].any()


@pytest.mark.parametrize(
    ("changes", "stamp", "stuck"),
    [
        ({"frozen": True}, AFTER / 30, True),
        ({"stamps": "repeated"}, 2, True),
        ({"stamps": "zero"}, 0, False),
        ({"stamp_offset": 3600}, 3600 + AFTER / 30, False),
    ],
)
def test_a_stuck_camera_or_clock_leaves_the_truth_moving(changes, stamp, stuck):
    filmed = stream(colour_noise=2, **changes)
    frame = filmed.frame(AFTER)
    assert (frame.stamp, frame.time) == pytest.approx((stamp, AFTER / 30))
    assert filmed.stamp(AFTER, 10**9) / 1e9 == pytest.approx(stamp and stamp + 1)
    assert np.array_equal(frame.image, filmed.frame(60).image) == stuck
    np.testing.assert_array_equal(frame.vertices, stream().frame(AFTER).vertices)


@pytest.mark.parametrize("mishap", ["covered", "away"])
def test_the_object_vanishes_for_a_while(mishap):
    filmed = stream(BARE, fault_end=4.0, **{mishap: True})
    reddish = [
        (np.diff(filmed.frame(index).image[..., ::2].astype(int)) > 20).sum()
        for index in (BEFORE, AFTER, 160)
    ]
    assert reddish[1] == 0
    assert min(reddish[0], reddish[2]) > 3000


def test_the_robot_reports_its_gripper_through_the_hand_eye_error():
    true, off = stream(BARE).frame(70), stream(BARE, hand_eye_shift=(0.003, 0, 0)).frame(70)
    np.testing.assert_array_equal(true.image, off.image)
    np.testing.assert_allclose(off.grippers[0].contacts - [0.003, 0, 0], true.grippers[0].contacts)
    assert true.grippers[0].opening == pytest.approx(SIDE, rel=0.05)
    np.testing.assert_allclose(true.down, true.camera_from_object.rotate(np.array([0, 0, -1])))


def test_settings_are_read_from_text_or_refused_by_name():
    read = with_changes(SMALL, ["bench=True", "bump_turn=0, 3e-2, 0", "stamps=zero", "boxes=2"])
    assert read == replace(SMALL, bench=True, bump_turn=(0, 0.03, 0), stamps="zero", boxes=2)
    for text, cause in [
        ("bensh=true", "did you mean bench"),
        ("bench", "bench=false"),
        ("bump_turn=1", "3 numbers"),
        ("stamps=old", "repeated"),
        ("fault_end=1", "before"),
    ]:
        with pytest.raises(DeformError, match=cause):
            with_changes(SMALL, [text])
