import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from deform_estimator.core.pose import Pose
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.pairing import DepthPairing, RecordedPairing


@pytest.mark.parametrize(("rate", "offset"), [(30, 0), (15, 0.018), (15, -0.018), (60, 0.001)])
def test_live_and_recorded_streams_give_the_same_pairs(rate, offset):
    stamps = np.arange(40) / rate
    recorded = RecordedPairing((stamp + offset, n) for n, stamp in enumerate(stamps))
    live, pairs = DepthPairing(), []
    live.add_depth(-2 / rate + offset, -2)
    live.add_depth(-1 / rate + offset, -1)
    for n, stamp in enumerate(stamps):
        pairs += [live.add_image(stamp, n), live.add_depth(stamp + offset, n)]
    assert list(filter(None, pairs)) == [(n, n) for n in range(40)]
    assert [recorded.at(stamp) for stamp in stamps] == list(range(40))


@pytest.mark.parametrize(
    ("images", "depths", "partners"),
    [
        ([0, 1, 2], [0.03, 1.03, 2.03], [None] * 3),
        ([0, 50, 51], range(51), [0, 50, None]),
        ([0, 1, 0, 1], [0, 1, 2, 0.001, 1.001], [0, 1, 3, 4]),
        ([0, 0, 0], [0, 0, 0], [0, 1, 2]),
    ],
    ids=["too far apart", "images dropped", "time jumps back", "no stamps"],
)
def test_a_recording_is_paired_through_gaps_and_jumps(images, depths, partners):
    pairing = RecordedPairing((stamp, n) for n, stamp in enumerate(depths))
    assert [pairing.at(stamp) for stamp in images] == partners


def depth_of_a_card_before_a_slope(camera, world_from_camera):
    rays = world_from_camera.rotate(camera.rays(np.indices((camera.width, camera.height)).T))
    origin, normal = world_from_camera.translation, np.array([0.3, 0.1, 1])
    card = (0.3 - origin[2]) / rays[..., 2]
    hit = np.abs(origin + card[..., None] * rays)[..., :2].max(axis=2) < 0.04
    return np.where(hit, card, (0.6 - origin @ normal) / (rays @ normal)).astype(np.float32)


def test_aligned_depth_is_what_the_colour_camera_would_measure():
    depth = Camera(212, 120, [110, 0, 105, 0, 110, 61, 0, 0, 1])
    colour = Camera(320, 240, [300, 0, 163, 0, 301, 118, 0, 0, 1], (-0.1, 0.05))
    turn = Rotation.from_rotvec([0.02, -0.03, 0.01]).as_matrix()
    colour_from_depth = Pose(turn, np.array([0.03, 0.002, -0.004]))
    aligner = DepthAligner(depth, colour, colour_from_depth)
    aligned = aligner.align(depth_of_a_card_before_a_slope(depth, colour_from_depth))
    error = np.abs(aligned - depth_of_a_card_before_a_slope(colour, Pose()))
    assert np.nanmedian(error) < 5e-4
    assert (error < 2e-3).mean() > 0.96
    assert (error[85:152, 130:197] < 1e-4).all()  # the slope never shows through the card
    assert np.isnan(aligned[100:140, 113:119]).all()  # the card's shadow stays a hole
