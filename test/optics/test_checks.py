from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.camera import camera_from_info
from deform_estimator.optics.checks import CameraCheck
from deform_estimator.optics.images import depth_in_metres
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading


@cache
def scene(plain=False):
    stream = MockStream(load_model("sponge"), StreamSettings(seed=11, plain=plain, gripper=False))
    frame = stream.frame(0)
    return frame.image, depth_in_metres(frame.depth), stream.camera


def check():
    return CameraCheck(load_model("sponge").body.mesh.vertices)


def from_aside(depth, camera, metres, widening=1.0):
    lens = replace(
        camera, matrix=camera.matrix * [[1 / widening, 1, 1], [1, 1 / widening, 1], [1] * 3]
    )
    return DepthAligner(camera, lens, Pose(translation=np.array([metres, 0, 0]))).align(depth)


def test_real_frames_from_a_sound_camera_have_no_fault(shared):
    for shot in islice(read_recording(shared / "data/rgbd_cube", Reading(rate=30)), 0, None, 6):
        assert CameraCheck().fault(shot.image, shot.depth, shot.camera, 0) is None


def test_an_object_that_colour_does_not_show_is_no_fault():
    image, depth, camera = scene()
    assert check().fault(image * 0 + 99, depth, camera, 0) is None
    assert check().fault(image[..., 0], depth * np.nan, camera, 0) is None


def test_k_of_another_image_size_is_named_unless_the_image_is_a_stated_crop():
    image, _, _ = scene()
    k = [600, 0, 423.5, 0, 600, 239.5, 0, 0, 1]
    fault = check().fault(image, None, camera_from_info(640, 480, k), 0)
    assert "848 x 480" in fault.text
    assert fault.spoils == "everything"
    assert (
        check().fault(image, None, camera_from_info(848, 480, k, roi=(0, 0, 640, 480)), 0) is None
    )


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("metres", "widening"), [(0.015, 1), (-0.015, 1.5), (0.05, 0.9)])
def test_depth_from_another_lens_is_named(plain, metres, widening):
    image, depth, camera = scene(plain)
    assert check().fault(image, depth, camera, 0) is None
    fault = check().fault(image, from_aside(depth, camera, metres, widening), camera, 0)
    assert "not aligned" in fault.text
    assert fault.spoils == "depth"


@pytest.mark.parametrize(
    ("axes", "words"), [(1, "left to right"), (0, "top to bottom"), ((0, 1), "180 degrees")]
)
def test_mirrored_depth_is_named_in_its_first_image(axes, words):
    image, depth, camera = scene()
    fault = check().fault(image, np.flip(depth, axes), camera, 0)
    assert words in fault.text
    assert fault.spoils == "depth"


def test_real_depth_that_is_mirrored_is_named(shared):
    shot = next(iter(read_recording(shared / "data/rgbd_cube", Reading(rate=30))))
    assert "mirrored" in CameraCheck().fault(shot.image, shot.depth[:, ::-1], shot.camera, 0).text


@pytest.mark.parametrize("axis", [0, 1])
def test_depth_that_is_a_few_pixels_off_is_named_and_stays_in_use(axis):
    image, depth, camera = scene()
    fault = check().fault(image, np.roll(depth, 8, axis), camera, 0)
    assert "about 8 pixels" in fault.text
    assert fault.spoils == "nothing"


def test_misalignment_stands_until_an_image_shows_otherwise():
    image, depth, camera = scene()
    own, shifted = check(), from_aside(depth, camera, 0.02)
    assert own.fault(image, shifted, camera, 0)
    assert own.fault(image * 0, shifted, camera, 1)
    assert own.fault(image, depth, camera, 2) is None


def test_depth_that_has_proved_aligned_is_not_blamed_for_lagging_behind_a_jerk():
    image, depth, camera = scene()
    own = check()
    depths = depth, depth, from_aside(depth, camera, 0.02)
    assert not any(own.fault(image, each, camera, stamp) for stamp, each in enumerate(depths))


def test_the_range_in_place_of_z_is_named():
    image, depth, camera = scene()
    ranges = depth * np.linalg.norm(camera.rays(np.indices((640, 480)).T), axis=2)
    assert "along each ray" in check().fault(image, ranges, camera, 0).text


@pytest.mark.parametrize(
    ("factor", "words", "spoils"),
    [(5, "0.2mm", "nothing"), (10, "0.1mm", "nothing"), (0.001, "wrong scale", "depth")],
)
def test_another_depth_unit_is_named(factor, words, spoils):
    image, depth, camera = scene()
    own = check()
    fault = own.fault(image, factor * depth, camera, 0)
    assert words in fault.text
    assert fault.spoils == spoils
    followed = own.fault(image, factor * depth, camera, 0.1, sought=False)
    assert (followed is None) == (spoils == "nothing")
