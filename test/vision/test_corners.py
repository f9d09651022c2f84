import cv2
import numpy as np

from deform_estimator.vision.features.corners import CornerTracker

PATCH = np.array([[240, 200], [400, 200], [400, 330], [240, 330]], float)


def test_a_cover_that_sweeps_past_does_not_drag_the_corners_along():
    noise = np.random.default_rng(0).normal(size=(480, 640))
    still = (60 + 40 * cv2.GaussianBlur(noise, (0, 0), 1.5)).astype(np.uint8)
    first, second = still.copy(), still.copy()
    first[150:190, 200:440] = second[168:208, 200:440] = 255
    tracker = CornerTracker()
    tracker.track(first, PATCH)
    before = dict(zip(tracker.ids, tracker.pixels, strict=True))
    tracker.track(second, PATCH)
    moves = np.array([at - before[i] for i, at in zip(tracker.ids, tracker.pixels, strict=True)])
    assert len(moves) > 0.8 * len(before)
    assert np.abs(moves[tracker.pixels[:, 1] > 216]).max() < 0.5
