from dataclasses import replace

import cv2
import numpy as np
import pytest
from watching import Watcher, bar, bar_without_fixture, bent, looking, moved, rest, rms

from deform_estimator.core.markers import Marker
from deform_estimator.core.observation import Observation
from deform_estimator.errors import FileError, RegistrationError
from deform_estimator.estimation.evidence.points import pose_from_points, sightings_of
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.optics.calibration import load_camera
from deform_estimator.storage.archive import read_archive, write_archive
from deform_estimator.vision.tracker import Tracker

DEPTH_OR_RAYS = pytest.mark.parametrize("along", [5e-4, np.inf], ids=["depth", "rays"])
RED, BLUE = (255, 0, 0), (0, 0, 255)
RECTANGLE = [(0, 0, 0), (0.2, 0, 0), (0.2, 0.05, 0), (0, 0.05, 0)]


def register_points(planned, colours=None):
    """Register markers that lie at the `planned` places on the bar's top."""
    places = np.array(planned) + np.array([0.03, 0, 0.0512])
    markers = tuple(
        Marker(f"m{i}", tuple(place), (0, 0, 1), 0.01, *((None, colours[i]) if colours else (i,)))
        for i, place in enumerate(places)
    )
    layout = replace(bar().markers, on_object=markers, on_fixture=(), on_board=False)
    live, sigma = LiveEstimator(replace(bar(), markers=layout)), np.full(len(places), 2e-4)
    live.update(Observation(np.arange(len(places)), looking().apply(places), sigma, sigma))
    return live.register()


def stuck_off(model, distance=0.002):
    """Offsets along each marker's face."""
    normals = np.array([marker.normal for marker in model.markers.all])
    along_face = np.cross(normals, np.random.default_rng(1).normal(size=normals.shape))
    return distance * along_face / np.linalg.norm(along_face, axis=1, keepdims=True)


@pytest.fixture
def saved(tmp_path):
    model = bar_without_fixture()
    live = LiveEstimator(model)
    Watcher(model, stuck=stuck_off(model)).feed(live, rest(model), 20)
    live.register()
    live.save_registration(tmp_path / "registration.npz")
    return tmp_path / "registration.npz"


def test_a_bent_object_is_never_taken_as_straight():
    model = bar_without_fixture()
    for shape in (bent(model), rest(model)):
        result = Watcher(model).feed(LiveEstimator(model), shape, 10)
        assert result.estimate.status == "lost"
        assert "no registration" in result.estimate.reason
        assert result.sensor_from_object is None
        assert np.isnan(result.estimate.vertices).all()


@DEPTH_OR_RAYS
def test_registration_at_rest_gives_later_bends(along):
    model = bar_without_fixture()
    live, watcher = LiveEstimator(model), Watcher(model, along=along)
    watcher.feed(live, rest(model), 30)
    assert live.register()["residual_mm"] < 0.2
    result = watcher.feed(live, bent(model), 10)
    assert result.estimate.status == "ok" if np.isfinite(along) else result.estimate.status.usable
    assert watcher.error(result, bent(model)) < (1e-3 if np.isfinite(along) else 2e-3)


def test_registration_allows_for_sag():
    model = bar_without_fixture()
    sagging = replace(model, rest=bent(model, 0.03) - model.body.mesh.vertices)
    live, watcher = LiveEstimator(sagging), Watcher(sagging)
    watcher.feed(live, rest(sagging), 30)
    live.register()
    result = watcher.feed(live, rest(sagging))
    assert (
        rms(result.sensor_from_object.apply(rest(model)) - watcher.pose.apply(rest(model))) < 5e-4
    )


@DEPTH_OR_RAYS
def test_markers_stuck_2_mm_off_read_as_at_rest_once_registered(along):
    model = bar()
    live, watcher = LiveEstimator(model), Watcher(model, along=along, stuck=stuck_off(model))
    watcher.feed(live, rest(model), 30)
    assert 1 < live.register()["residual_mm"] < 2.2
    result = watcher.feed(live, rest(model), 30)
    assert result.estimate.status == "ok" if np.isfinite(along) else result.estimate.status.usable
    assert rms(result.estimate.displacements) < 3e-4
    watcher.pose = moved((0, 0.03, 0), (0.01, 0, 0)) @ watcher.pose
    result = watcher.feed(live, rest(model), 100)
    assert result.estimate.status == "ok" if np.isfinite(along) else result.estimate.status.usable
    assert rms(result.estimate.displacements) < 1e-3


def test_a_fixture_stuck_2_mm_off_never_gives_a_confident_wrong_shape():
    model = bar()
    stuck = stuck_off(model) * (np.arange(len(model.markers.all)) >= 8)[:, None]
    watcher = Watcher(model, stuck=stuck)
    result = watcher.feed(LiveEstimator(model), bent(model), 20)
    error, sigma = watcher.error(result, bent(model)), rms(result.estimate.sigma[:, None])
    assert result.estimate.status == "unreliable" or error < 2 * sigma


def test_two_cameras_register_together():
    model = bar_without_fixture()
    live, views = LiveEstimator(model), {"left": (1, 2, -1), "right": (-1, 2, -2)}
    watchers = [
        Watcher(model, looking(view), frame=frame, stuck=stuck_off(model))
        for frame, view in views.items()
    ]
    for _ in range(20):
        for watcher in watchers:
            watcher.feed(live, rest(model))
    assert live.register()["frames"] == ["left", "right"]
    result = [watcher.feed(live, bent(model)) for watcher in watchers][-1]
    assert result.estimate.status == "ok"
    assert rms(result.estimate.vertices - bent(model)) < 1e-3


def test_a_saved_registration_serves_a_start_while_bent(saved):
    model = bar_without_fixture()
    watcher = Watcher(model, stuck=stuck_off(model))
    result = watcher.feed(LiveEstimator(model, registration=saved), bent(model))
    assert result.estimate.status == "ok"
    assert rms(result.estimate.vertices - bent(model)) < 1e-3


def test_a_saved_registration_is_tied_to_its_frame_and_its_model(saved):
    model = bar_without_fixture()
    live = LiveEstimator(model, registration=saved)
    estimate = Watcher(model, frame="wrist").feed(live, rest(model)).estimate
    assert estimate.status == "lost"
    assert "is for 'camera'" in estimate.reason
    with pytest.raises(RegistrationError, match="another model"):
        LiveEstimator(bar(), registration=saved)


@pytest.mark.parametrize(("name", "factor"), [("rotations", 2), ("offsets", np.nan)])
def test_a_damaged_registration_is_refused(saved, name, factor):
    header, arrays = read_archive(saved, "registration")
    write_archive(saved, "registration", header, arrays | {name: factor * arrays[name]})
    with pytest.raises(FileError, match="damaged"):
        LiveEstimator(bar_without_fixture(), registration=saved)


def test_a_refusal_keeps_the_earlier_registration(saved):
    model = bar_without_fixture()
    live, watcher = LiveEstimator(model, registration=saved), Watcher(model, stuck=stuck_off(model))
    with pytest.raises(RegistrationError, match="no marker"):
        live.register()
    errors = np.zeros((8, 3))
    errors[2, 0] = 0.025
    Watcher(model).feed(live, rest(model), 10, errors=errors)
    name = model.markers.all[2].name
    with pytest.raises(RegistrationError, match=f"residual .* mm.*marker '{name}'"):
        live.register()
    assert rms(watcher.feed(live, rest(model), 5).estimate.displacements) < 5e-4


def test_fixture_markers_expose_a_registration_of_a_bent_object():
    live = LiveEstimator(bar())
    Watcher(bar()).feed(live, bent(bar(), 0.08), 20)
    with pytest.raises(RegistrationError, match=r"residual .*not at rest"):
        live.register()
    Watcher(bar()).feed(live, bent(bar(), 0.012), 20)
    assert "had read as bent" in live.register()["message"]


def test_markers_in_a_line_are_refused():
    line = [(x, 0.0, 0.0) for x in (0, 0.05, 0.12, 0.2)]
    with pytest.raises(RegistrationError, match="in a line"):
        register_points(line)


def test_symmetric_dots_are_refused_until_one_has_another_colour():
    with pytest.raises(RegistrationError, match="symmetric"):
        register_points(RECTANGLE, [RED] * 4)
    assert register_points(RECTANGLE, [BLUE, RED, RED, RED])["residual_mm"] < 1e-3


def test_a_wrong_tag_size_is_refused():
    model = bar()
    live, watcher = LiveEstimator(model), Watcher(model, along=0.01)
    for _ in range(10):
        seen = watcher.see(rest(model))
        live.update(replace(seen, positions=1.25 * seen.positions))
    with pytest.raises(RegistrationError, match=r"residual .*1\.2\d times.*tag size"):
        live.register()


@pytest.mark.parametrize("size", [0.0256, None], ids=["sized tags", "rays"])
def test_the_photographed_board_reprojects_within_a_pixel(shared, size):
    folder = shared / "data" / "camera_moveit_aruco"
    camera = load_camera(folder / "camera_info.yaml")
    image = cv2.imread(str(folder / "test_aruco_marker_detection.png"))
    tracked = Tracker(None, "DICT_4X4_250", size).track(image, camera)
    places = [(0.0322 * (tag % 3), -0.0322 * (tag // 3), 0.0) for tag in range(12)]
    seen = tracked.observation
    sightings, _ = sightings_of(seen.positions, seen.sigma_across, seen.sigma_along, 5e-4, 0.5)
    in_camera = pose_from_points(np.array(places), sightings, 1e-3)[0].apply(np.array(places))
    error = rms(camera.project(in_camera) - tracked.pixels)
    print(f"reprojection error: {error:.2f} px")
    assert error < 1
    assert 0.39 < in_camera[:, 2].min() < in_camera[:, 2].max() < 0.49
