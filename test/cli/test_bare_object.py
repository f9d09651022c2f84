"""The commands on the shipped sponge, which is free and has no markers."""

import json
import re
from functools import cache

import cv2
import numpy as np
import pytest
import yaml
from filming import numbers, rows_of, run
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from watching import moved, rms

from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.simulation.stream import MockStream, StreamSettings


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def filmed(first=0, **settings):
    """Four frames; or two with a lookalike, where only the choice at the start is tested."""
    stream = MockStream(load_model("sponge"), StreamSettings(**settings))
    count = 2 if settings.get("lookalike") else 4
    return stream.camera, [stream.frame(first + index) for index in range(count)]


def folders(path, **settings):
    """Write the frames, and return the arguments that name them."""
    camera, frames = filmed(**settings)
    for kind, ending in (("image", "bmp"), ("depth", "pgm")):  # which need no compressing
        (path / kind).mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(f"{kind}/{index}.{ending}", getattr(frame, kind))
    (path / "camera.yaml").write_text(yaml.dump({"k": camera.matrix.tolist()}))
    return "image", "--camera-info", "camera.yaml", "--depth", "depth"


def estimate(path, capsys, *arguments):
    """Return the summary, and the last shape in metres."""
    assert run("estimate", "sponge", *arguments, "-o", "out.csv", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    return summary, numbers(rows_of(path / "out.csv"))[-summary["points"] :] / 1000


def test_it_is_found_with_no_hint_and_given_in_either_frame(tmp_path, capsys):
    video = folders(tmp_path)
    summary, own = estimate(tmp_path, capsys, *video, "--overlay", "out.avi")
    assert summary["ok"] + summary["degraded"] == 4
    assert rms(own - load_model("sponge").body.mesh.vertices) < 0.0015
    assert summary["sigma_shape_mm"] < summary["sigma_in_input_frame_mm"]
    assert cv2.VideoCapture("out.avi").get(cv2.CAP_PROP_FRAME_COUNT) == 4
    placed = estimate(tmp_path, capsys, *video, "--in-input-frame")[1]
    gaps = KDTree(filmed()[1][-1].vertices).query(placed)[0]  # any symmetric pose will do
    assert rms(gaps[:, None]) < 0.0015


def test_a_pose_10_mm_and_10_degrees_off_is_only_a_start(tmp_path, capsys):
    truth = filmed()[1][-1]
    pose = truth.camera_from_object @ moved(np.radians([0, 6, 8]), (0.006, 0.008, 0))
    given = *1000 * pose.translation, *Rotation.from_matrix(pose.rotation).as_quat()
    placed = estimate(tmp_path, capsys, *folders(tmp_path), "--pose", *given, "--in-input-frame")[1]
    assert rms(placed - truth.vertices) < 0.0015


def test_a_pixel_chooses_among_lookalikes(tmp_path, capsys):
    video, camera = folders(tmp_path, lookalike=True), filmed(lookalike=True)[0]
    for centre in lookalikes():
        near = "--near", *camera.project(centre)
        placed = estimate(tmp_path, capsys, *video, *near, "--in-input-frame")[1]
        assert np.linalg.norm(placed.mean(axis=0) - centre) < 0.015


@cache
def lookalikes():
    """The centres of the sponge and of its copy, in the camera's frame."""
    first = filmed(lookalike=True)[1][0]
    copy = MockStream(load_model("sponge"), StreamSettings(lookalike=True)).scene.lookalike
    both = first.vertices, first.camera_from_object.apply(copy)
    return [(points.min(axis=0) + points.max(axis=0)) / 2 for points in both]


def test_a_mask_of_the_first_frame_chooses_among_lookalikes(tmp_path, capsys):
    video, camera = folders(tmp_path, lookalike=True), filmed(lookalike=True)[0]
    (tmp_path / "masks").mkdir()
    first = min((tmp_path / "image").iterdir()).name
    # The second is found as the folder's own.
    for centre, given in zip(lookalikes(), ((*video, "--mask", "masks"), ["."]), strict=True):
        pixel = camera.project(centre).astype(int).tolist()
        cv2.imwrite(f"masks/{first}", cv2.circle(np.zeros((480, 640), "u1"), pixel, 70, 255, -1))
        placed = estimate(tmp_path, capsys, *given, "--in-input-frame")[1]
        assert np.linalg.norm(placed.mean(axis=0) - centre) < 0.015


def test_a_further_object_gets_its_own_rows_and_summary(tmp_path, capsys):
    video, centres = folders(tmp_path, lookalike=True), lookalikes()
    near = "--near", *filmed(lookalike=True)[0].project(centres[1])
    summary = estimate(tmp_path, capsys, *video, *near, "--also", "sponge", "--in-input-frame")[0]
    assert summary["lost"] == summary["also"]["sponge_2"]["lost"] == 0
    rows = rows_of(tmp_path / "out.csv")
    assert len(rows) == 2 * 2 * summary["points"]
    for name, centre in zip(("sponge_2", "sponge"), centres, strict=True):
        placed = numbers([row for row in rows if row["object"] == name]) / 1000
        assert np.linalg.norm(placed.mean(axis=0) - centre) < 0.015


@pytest.mark.parametrize("chosen", [0, 1])
def test_a_pixel_chooses_the_further_object_among_lookalikes(tmp_path, capsys, chosen):
    video, centre = folders(tmp_path, lookalike=True), lookalikes()[chosen]
    also = "sponge@{:.0f},{:.1f}".format(*filmed(lookalike=True)[0].project(centre))
    estimate(tmp_path, capsys, *video, "--also", also, "--in-input-frame")
    rows = [row for row in rows_of(tmp_path / "out.csv") if row["object"] == "sponge_2"]
    assert np.linalg.norm(numbers(rows).mean(axis=0) / 1000 - centre) < 0.015


def test_a_second_pose_is_the_further_objects_and_chooses_among_its_symmetries(tmp_path, capsys):
    video, last = folders(tmp_path, lookalike=True), filmed(lookalike=True)[1][-1]
    pose, rest = last.camera_from_object, load_model("sponge").body.mesh.vertices
    centre, half_turn = rest.mean(axis=0), np.diag([1.0, -1, -1])
    turned = pose @ Pose(half_turn, centre - half_turn @ centre)
    beside = Pose(pose.rotation, pose.translation + lookalikes()[1] - lookalikes()[0])
    given = []
    for each in (beside, turned):
        given += [
            "--pose",
            *1000 * each.translation,
            *Rotation.from_matrix(each.rotation).as_quat(),
        ]
    placed = estimate(tmp_path, capsys, *video, "--also", "sponge", *given, "--in-input-frame")[1]
    assert rms(placed - turned.apply(rest)) < 0.002


@pytest.mark.parametrize(("order", "first"), [(1, "a.png"), (-1, "none")])
def test_each_objects_mask_chooses_it_among_lookalikes(tmp_path, capsys, order, first):
    video, centres = folders(tmp_path, lookalike=True), lookalikes()[::order]
    for name, centre in zip("ab", centres, strict=True):
        pixel = filmed(lookalike=True)[0].project(centre).astype(int).tolist()
        cv2.imwrite(f"{name}.png", cv2.circle(np.zeros((480, 640), "u1"), pixel, 70, 255, -1))
    given = "--mask", first, "--also", "sponge", "--mask", "b.png", "--in-input-frame"
    placed = estimate(tmp_path, capsys, *video, *given)[1]
    assert np.linalg.norm(placed.mean(axis=0) - centres[1]) < 0.015


def test_sigma_follows_the_calibration_error(tmp_path, capsys):
    video, distance = folders(tmp_path), np.linalg.norm(filmed()[1][0].vertices.mean(axis=0))
    summary = estimate(tmp_path, capsys, *video, "--calibration-error", 0.03)[0]
    assert summary["sigma_in_input_frame_mm"] == pytest.approx(30 * distance, rel=0.1)
    assert run("estimate", "sponge", *video, "--calibration-error", 3) == 2
    assert "such as 0.01 for 1 %" in capsys.readouterr().err


def test_the_overlay_of_no_find_shows_the_table_what_stood_on_it_and_the_refused_match(tmp_path):
    camera, (frame, *_) = filmed()
    u, v = camera.project(frame.vertices.mean(axis=0)).astype(int)
    folders(tmp_path)
    cv2.imwrite("grey.png", np.full((480, 640), 128, "u1"))
    depth = min((tmp_path / "depth").iterdir())
    cv2.imwrite("far.png", (1.3 * cv2.imread(str(depth), -1)).astype("u2"))  # so it seems too large
    given = "grey.png", "--depth", "far.png", "--camera-info", "camera.yaml"
    assert run("estimate", "sponge", *given, "--overlay", "out.png", "-o", "out.csv") == 0
    assert rows_of(tmp_path / "out.csv")[0]["status"] == "lost"
    blue, green, red = cv2.imread("out.png").astype(int).transpose(2, 0, 1)
    table, standing = (blue > green + 20) & (green > red + 20), green > blue + 50
    assert table[300:].mean() > 0.5
    assert standing[v - 30 : v + 30, u - 30 : u + 30].mean() > 0.3
    assert ((blue > green + 60) & (red > green + 60))[100:].sum() > 200  # the match's edges


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [({}, 3, "no depth"), ({"away": True, "first": 120}, 5, "not in view|shows nothing")],
)
def test_without_evidence_it_is_lost_and_the_summary_says_why(
    tmp_path, capsys, settings, arguments, cause
):
    summary, shape = estimate(tmp_path, capsys, *folders(tmp_path, **settings)[:arguments])
    assert summary["lost"] == summary["frames"] == 4
    assert re.search(cause, summary["reasons"]["lost"][0]["reason"])
    assert np.isnan(shape).all()


def test_a_pixel_outside_the_image_and_a_table_are_refused(tmp_path, capsys):
    assert run("estimate", "sponge", *folders(tmp_path), "--near", 700, 10) == 2
    assert "outside the image of 640 x 480" in capsys.readouterr().err
    (tmp_path / "in.csv").write_text("frame,marker,x,y,z\n0,a,1,2,3\n")
    assert run("estimate", "sponge", "in.csv") == 2
    assert "the model has none" in capsys.readouterr().err


def test_the_other_commands_take_it(tmp_path, capsys):
    assert run("info", "sponge", "--json") == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["free"], info["markers"], info["errors"]["network_used"]) == (True, {}, True)
    assert run("evaluate", "sponge", "--json") == 0
    errors = json.loads(capsys.readouterr().out)["surface"]
    assert errors["rmse_vertex_mm"] < errors["linear_rmse_vertex_mm"]
    assert run("track", *folders(tmp_path), "--model", "sponge", "--overlay", "out.avi") == 0
    assert "the model has no markers" in capsys.readouterr().err


def test_it_has_no_sheet_of_markers(capsys):
    pytest.importorskip("matplotlib")
    assert run("markers", "sponge") == 2
    assert "has no markers" in capsys.readouterr().err


def test_the_error_against_a_bag_s_truth_allows_for_the_sponge_s_symmetry(tmp_path, capsys):
    pytest.importorskip("rosbags")
    assert run("simulate", "sponge", "--seconds", 0.1, "-o", "bag") == 0
    capsys.readouterr()
    for near in ((), ("--near", 320, 260)):
        assert estimate(tmp_path, capsys, "bag", *near)[0]["rmse_vertex_mm"] < 1.5
