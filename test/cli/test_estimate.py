import json
from dataclasses import replace
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from filming import (
    film,
    numbers,
    rows_of,
    run,
    write_bag,
    write_calibration,
    write_folders,
    write_video,
)
from scipy.spatial.transform import Rotation
from watching import Watcher, bar, bar_without_fixture, bent, looking, rest, rms

from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import save_model
from deform_estimator.workflow.tables import write_table
from rigs.mock_run import with_marker_kind


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_markers(path, shapes, pose=None, extra=()):
    names = [marker.name for marker in bar().markers.all]
    rows = [
        [frame, name, *place]
        for frame, shape in enumerate(shapes)
        for name, place in zip(
            names, 1e3 * (pose or Pose()).apply(Watcher(bar()).markers(shape)), strict=True
        )
    ]
    write_table(path, ["frame", "marker", *"xyz"], [*rows, *extra])
    return path


def shapes_in(path):
    return numbers(rows_of(path)).reshape(-1, len(bar().rest), 3) / 1e3


def filmed_shapes():
    return np.array([each.camera_from_object.inverse().apply(each.vertices) for each in film()[1]])


def test_a_table_in_the_objects_frame_gives_every_vertex(tmp_path, caplog):
    first = bar().markers.all[0].name
    extra = [
        [0, "stray", 1, 2, 3],
        ["one", first, *1e3 * bar().markers.positions[0]],
        ["none", first, "", "", ""],
    ]
    table = write_markers(tmp_path / "in.csv", [bent(bar())], extra=extra)
    assert run("estimate", "bar", table, "-o", "out.csv") == 0
    rows = rows_of(tmp_path / "out.csv")
    assert list(rows[0]) == ["frame", "point", "x", "y", "z", "sigma", "status"]
    status = {row["frame"]: row["status"] for row in rows}
    assert (status["0"], status["none"]) == ("ok", "lost")
    assert status["one"] != "ok"
    shapes = shapes_in(tmp_path / "out.csv")
    assert rms(shapes[0] - bent(bar())) < 1e-3
    assert np.isnan(shapes[2]).all()
    assert "'stray'" in caplog.text


def test_the_users_points_follow_the_material_in_the_given_unit(tmp_path):
    names = [marker.name for marker in bar().markers.all]
    places = Watcher(bar()).markers(bent(bar()))
    rows = ([0, name.upper(), *100 * place] for name, place in zip(names, places, strict=True))
    write_table(tmp_path / "in.csv", ["frame", "marker", *"xyz"], rows)
    write_table(tmp_path / "at.csv", ["point", *"xyz"], [["tip", *100 * rest(bar())[-1]]])
    assert run("estimate", "bar", "in.csv", "--at", "at.csv", "--unit", "cm", "-o", "out.csv") == 0
    (row,) = rows_of(tmp_path / "out.csv")
    assert row["point"] == "tip"
    assert rms(numbers([row]) / 100 - bent(bar())[-1]) < 2e-3
    assert 0.005 < float(row["sigma"]) < 0.3


def test_each_way_of_registration_places_a_table_from_a_camera(tmp_path):
    save_model(bar_without_fixture(), tmp_path / "bare.npz")
    pose = looking()
    write_markers(tmp_path / "in.csv", [rest(bar()), bent(bar())], pose)
    ways = [
        ["bar", "--from-fixture"],
        ["bare.npz", "--at-rest", "0", "--save-registration", "saved.npz"],
        ["bare.npz", "--registration", "saved.npz"],
        [
            "bare.npz",
            "--pose",
            *1e3 * pose.translation,
            *Rotation.from_matrix(pose.rotation).as_quat(),
        ],
    ]
    for model, *options in ways:
        assert run("estimate", model, "in.csv", *options, "-o", "out.csv") == 0
        assert rms(shapes_in(tmp_path / "out.csv") - [rest(bar()), bent(bar())]) < 1e-3
    assert (
        run("estimate", "bar", "in.csv", "--from-fixture", "--in-input-frame", "-o", "out.csv") == 0
    )
    assert rms(shapes_in(tmp_path / "out.csv")[1] - pose.apply(bent(bar()))) < 1e-3


@pytest.mark.parametrize("options", [[], ["--model", "bar", "--sigmas"]], ids=["tags", "names"])
def test_the_output_of_track_is_understood(tmp_path, options):
    images, depths = write_folders(tmp_path)
    camera = "--camera-info", write_calibration(tmp_path / "camera.yaml")
    assert run("track", images, *camera, "--depth", depths, *options, "-o", "tags.csv") == 0
    assert run("estimate", "bar", "tags.csv", "-o", "out.csv") == 0
    assert rms(shapes_in(tmp_path / "out.csv") - filmed_shapes()) < 1e-3


def test_depth_from_tags_printed_2_percent_off_is_not_taken_for_a_depth_cameras(tmp_path):
    camera = "--camera-info", write_calibration(tmp_path / "camera.yaml")
    layout = bar().markers
    larger = (
        tuple(replace(marker, size=1.02 * marker.size) for marker in markers)
        for markers in (layout.on_object, layout.on_fixture)
    )
    layout = replace(layout, on_object=next(larger), on_fixture=next(larger))
    save_model(replace(bar(), markers=layout), tmp_path / "larger.npz")
    images = write_folders(tmp_path)[0]
    assert run("track", images, *camera, "--model", "larger.npz", "-o", "tags.csv") == 0
    assert run("estimate", "bar", "tags.csv", "-o", "out.csv") == 0
    assert {row["status"] for row in rows_of(tmp_path / "out.csv")} <= {"ok", "degraded"}
    assert rms(shapes_in(tmp_path / "out.csv") - filmed_shapes()) < 2e-3


@pytest.mark.parametrize("source", ["image", "tags.csv"])
def test_a_worse_depth_camera_gives_a_larger_sigma(tmp_path, source):
    images, depths = write_folders(tmp_path, stereo=False)  # so that 0.05 % is true of it
    camera = "--camera-info", write_calibration(tmp_path / "camera.yaml"), "--depth", depths
    assert run("track", images, *camera, "-o", "tags.csv") == 0
    sigmas, rng = [], np.random.default_rng(0)
    for error in (0.0005, 0.02):
        for file in depths.iterdir():  # the error of a whole surface is learnt, not believed
            ripple = cv2.resize(rng.normal(1, error, (40, 53)), (640, 480))
            cv2.imwrite(str(file), np.rint(cv2.imread(str(file), -1) * ripple).astype(np.uint16))
        assert run("estimate", "bar", source, *camera, "--depth-error", error, "-o", "out.csv") == 0
        sigmas.append(rms(numbers(rows_of(tmp_path / "out.csv"), ["sigma"])))
    assert sigmas[1] > 1.3 * sigmas[0]


def test_natural_features_in_a_simulated_bag_are_followed_from_its_snapshot(tmp_path, capsys):
    pytest.importorskip("rosbags")
    save_model(with_marker_kind(bar(), "natural"), tmp_path / "natural.npz")
    assert run("simulate", "natural.npz", "--seconds", 0.1, "-o", "bag", "--json") == 0
    snapshot = "--snapshot", json.loads(capsys.readouterr().out)["snapshot"]
    assert run("track", "bag", "--model", "natural.npz", *snapshot, "-o", "found.csv") == 0
    names = {row["marker"] for row in rows_of(tmp_path / "found.csv")}
    assert names == {marker.name for marker in bar().markers.all}
    assert run("estimate", "natural.npz", "bag", *snapshot, "-o", "out.csv") == 0
    assert rms(shapes_in(tmp_path / "out.csv") - rest(bar())) < 1e-3


def test_bare_pixels_become_rays_with_a_calibration(tmp_path, capsys):
    assert run("track", write_folders(tmp_path)[0], "-o", "tags.csv") == 0
    assert run("estimate", "bar", "tags.csv") == 2
    assert "Give --camera-info" in capsys.readouterr().err
    camera = "--camera-info", write_calibration(tmp_path / "camera.yaml")
    assert run("estimate", "bar", "tags.csv", *camera, "-o", "out.csv") == 0
    assert rms(shapes_in(tmp_path / "out.csv") - filmed_shapes()) < 2e-3


def test_a_bag_gives_a_table_an_overlay_and_a_series(tmp_path, capsys):
    meshio = pytest.importorskip("meshio")
    pytest.importorskip("rosbags")
    files = "-o", "out.csv", "--overlay", "out.avi", "--series", "a & b.pvd"
    assert run("estimate", "bar", write_bag(tmp_path / "bag", "mcap"), *files, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["frames"] == summary["ok"] + summary["degraded"] == 6
    shapes = shapes_in(tmp_path / "out.csv")
    assert rms(shapes - filmed_shapes()) < 1e-3
    assert cv2.VideoCapture("out.avi").get(cv2.CAP_PROP_FRAME_COUNT) == 6
    entries = list(ElementTree.parse("a & b.pvd").iter("DataSet"))
    mesh = meshio.read(entries[5].get("file"))
    np.testing.assert_allclose(mesh.points / 1e3, shapes[5], atol=1e-8)
    unloaded = (mesh.points - mesh.point_data["displacement"]) / 1e3
    np.testing.assert_allclose(unloaded, bar().body.mesh.vertices, atol=1e-8)


@pytest.mark.parametrize("stamps", ["fresh", "repeated"])
def test_a_bag_with_ground_truth_gives_its_error(tmp_path, capsys, stamps):
    pytest.importorskip("rosbags")
    changes = "--set", f"stamps={stamps}", "--set", "fault_start=0"
    assert run("simulate", "bar", "--seconds", 0.1, *changes, "-o", "bag") == 0
    capsys.readouterr()
    assert run("estimate", "bar", "bag", "--in-input-frame", "-o", "out.csv", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    truth = [frame.vertices for frame in film()[1][:3]]
    error = 1e3 * rms(shapes_in(tmp_path / "out.csv") - truth)
    assert summary["rmse_vertex_mm"] == pytest.approx(error, rel=0.05)
    assert summary["ok"] + summary["degraded"] == 3


def test_a_video_needs_a_calibration(tmp_path, capsys):
    video = write_video(tmp_path / "in.avi")
    assert run("estimate", "bar", video) == 2
    assert "--camera-info" in capsys.readouterr().err
    camera = "--camera-info", write_calibration(tmp_path / "camera.yaml")
    assert run("estimate", "bar", video, *camera, "-o", "out.csv") == 0
    assert rms(shapes_in(tmp_path / "out.csv") - filmed_shapes()) < 2e-3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bar", "other.csv"], "none of its markers"),
        (["bar", "absent.csv"], "cannot read"),
        (["bare.npz", "tracked.csv"], "needs a registration"),
        (["bar", "in.csv", "--at-rest", "9"], "no frame '9'"),
        (["bar", "in.csv", "--at", "far.csv"], "Check --unit"),
        (["bar", "in.csv", "--near", 1, 1], "is a table, but --near takes only a recording"),
        (["bar", "in.csv", *["--pose", *"0000001"] * 2], "--pose is given 2 times"),
        (["bar", "in.csv", "--unit", "yd"], "unknown unit"),
        (["bar", "in.csv", "--pose", *"0000000"], "unit quaternion"),
        (["bar", "out.csv"], "overwritten"),
    ],
)
def test_bad_input_exits_with_2_and_keeps_the_old_output(tmp_path, capsys, arguments, cause):
    if "bare.npz" in arguments:
        save_model(bar_without_fixture(), tmp_path / "bare.npz")
    write_markers(tmp_path / "in.csv", [rest(bar())])
    (tmp_path / "other.csv").write_text("frame,marker,x,y,z\n0,nobody,1,2,3\n")
    (tmp_path / "tracked.csv").write_text("frame,marker,u,v,x,y,z\n0,0,5,5,0,0,0.5\n")
    (tmp_path / "far.csv").write_text("point,x,y,z\ntip,2560,0,0\n")
    (tmp_path / "out.csv").write_text("old")
    assert run("estimate", *arguments, "-o", "out.csv") == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_recording_is_registered_at_a_frame_and_that_serves_the_next_run(tmp_path, capsys):
    (colour, depth), saved = write_folders(tmp_path), tmp_path / "registration.npz"
    given = colour, "--depth", depth, "--camera-info", write_calibration(tmp_path / "camera.yaml")
    assert (
        run("estimate", "bar", *given, "--at-rest", 3, "--save-registration", saved, "--json") == 0
    )
    assert json.loads(capsys.readouterr().out)["registration_residual_mm"] < 1
    out = "--in-input-frame", "-o", tmp_path / "placed.csv"
    assert run("estimate", "bar", *given, "--registration", saved, *out) == 0
    truth = film()[1][-1].vertices
    placed = numbers(rows_of(tmp_path / "placed.csv"))[-len(truth) :] / 1000
    assert np.sqrt(np.square(placed - truth).sum(axis=1).mean()) < 0.003
