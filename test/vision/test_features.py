import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from studio import CAMERA, Card, finger, layout_of, photograph, pixel_errors

from deform_estimator.errors import CameraError
from deform_estimator.vision.features.patch import RADIUS
from deform_estimator.vision.features.picked import FeatureFinder
from deform_estimator.vision.tags.finder import TagFinder
from deform_estimator.vision.tracker import Tracker

SPOTS = np.array([[-0.025, -0.025, 0], [0.025, -0.02, 0], [0.02, 0.025, 0], [-0.022, 0.02, 0]])
NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200)), (0, 0), 3)
SKIN = cv2.cvtColor((130 + 35 * NOISE / NOISE.std()).clip(0, 255).astype("u1"), cv2.COLOR_GRAY2BGRA)


def posed(at=(0, 0, 0.45), turn=(0, 0, 0)):
    return Card(SKIN, np.array(at), 0.09, turn), Rotation.from_rotvec(turn).apply(SPOTS) + at


@pytest.fixture
def tracker():
    card, places = posed()
    tracker = Tracker(layout_of(places, natural=True))
    tracker.learn(photograph([card])[0], {f"m{i}": p for i, p in enumerate(CAMERA.project(places))})
    return tracker


@pytest.mark.parametrize(
    ("clip", "dictionary"),
    [
        ("multipattern", "DICT_ARUCO_ORIGINAL"),
        ("multipattern", "DICT_4X4_50"),
        ("output", "DICT_4X4_50"),
    ],
)
def test_features_stay_on_the_tag_corners_of_a_real_clip(shared, clip, dictionary):
    video = cv2.VideoCapture(str(shared / "data" / "camera_scikit_surgery_video" / f"{clip}.avi"))
    frames = [cv2.cvtColor(f, cv2.COLOR_BGR2GRAY) for f in iter_frames(video)]
    assert len(frames) >= 10
    corners = [
        {
            4 * n + i: tag.corners[i]
            for n, tag in TagFinder(dictionary).find(f).items()
            for i in range(4)
        }
        for f in frames
    ]
    started = {i: pixel for i, pixel in corners[0].items() if pixel[1] < 479 - RADIUS}
    finder, errors = FeatureFinder(frames[0], started), []
    for frame, truth in zip(frames, corners, strict=True):
        found = finder.find(frame)
        assert found.keys() == started.keys()
        errors += [np.linalg.norm(found[i].pixel - truth[i]) for i in found.keys() & truth.keys()]
    print(f"{len(started)} corners: mean {np.mean(errors):.2f} px, worst {max(errors):.2f} px")
    assert len(errors) > 0.9 * len(started) * len(frames)
    assert max(errors) < 1.5


def iter_frames(video):
    while (read := video.read())[0]:
        yield read[1]


def test_features_do_not_drift_through_turns_zoom_and_changing_light(tracker):
    for step, phase in enumerate(np.sin(np.linspace(0, 2 * np.pi, 41))):
        card, places = posed(
            (0.06 * phase, 0.02 * phase, 0.45 + 0.08 * phase), phase * np.array([0.3, 0.6, 0.7])
        )
        image, depth = photograph([card], seed=step, light=1 - 0.7 * phase**2)
        tracked = tracker.track(image, CAMERA, depth)
        assert len(tracked.pixels) == 4
        assert pixel_errors(tracked, places).max() < 0.4
    assert pixel_errors(tracked, places).max() < 0.1
    assert np.abs(tracked.observation.positions - places).max() < 0.001


def test_a_feature_under_a_sliding_finger_is_hidden_and_returns_and_never_follows_it(tracker):
    seen = []
    for slide in np.arange(-0.03, 0.031, 0.0015):
        card, places = posed((0, 0.03 + slide, 0.45))
        image, depth = photograph([card, finger(places[1] + [slide, 0, 0], 0.025)])
        tracked = tracker.track(image, CAMERA, depth, predicted=places)
        assert pixel_errors(tracked, places).max() < 0.6
        assert np.abs(tracked.observation.positions[:, 2] - 0.45).max() < 0.003
        seen.append(1 in tracked.observation.ids)
    assert (seen[0], seen[len(seen) // 2], seen[-1]) == (True, False, True)


def test_features_are_found_far_from_the_snapshot_without_a_prediction(tracker):
    card, places = posed((0.07, -0.04, 0.46), (0, 0.2, 0.35))
    image, _ = photograph([card])
    for _ in range(20):
        tracked = tracker.track(image, CAMERA)
        assert (pixel_errors(tracked, places) < 0.4).all()
    assert len(tracked.pixels) == 4


def test_another_texture_is_never_taken_for_the_features(tracker):
    card, places = posed()
    image, _ = photograph([Card(SKIN[::-1].copy(), card.at, card.size)])
    assert not any(len(tracker.track(image, CAMERA, predicted=places).pixels) for _ in range(25))


def test_features_are_not_learnt_from_a_prediction_since_the_object_may_be_bent():
    card, places = posed()
    tracked = Tracker(layout_of(places, natural=True)).track(
        photograph([card])[0], CAMERA, predicted=places
    )
    assert not len(tracked.pixels)
    assert "snapshot" in tracked.notices[0]


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        ({"m0": [30, 30]}, "m0 is on a plain area"),
        ({"m0": [2, 30]}, "inside"),
        ({"x": [9, 9]}, "none of"),
    ],
)
def test_a_point_that_cannot_be_followed_is_refused(tracker, pixels, cause):
    with pytest.raises(CameraError, match=cause):
        tracker.learn(photograph([posed()[0]])[0], pixels)
