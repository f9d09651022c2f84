import json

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
from watching import bar, rms


def position_error(path, tags=50):
    rows = [row for row in rows_of(path) if int(row["marker"]) < tags]
    assert {int(row["frame"]) for row in rows} == set(range(len(film()[1])))
    truth = [film()[1][int(row["frame"])].markers[int(row["marker"])] for row in rows]
    assert rms(numbers(rows, "uv") - film()[0].project(np.array(truth))) < 0.5
    errors = numbers(rows) - truth
    located = np.isfinite(errors[:, 0])  # depth that has just jumped is not believed
    assert located.mean() > 0.8
    return rms(errors[located])


@pytest.mark.parametrize(
    ("image", "dictionary", "tags"),
    [
        ("camera_moveit_aruco/test_aruco_marker_detection.png", "DICT_4X4_250", [*range(12)]),
        (
            "camera_opencv_aruco/singlemarkersoriginal.jpg",
            "DICT_6X6_250",
            [23, 40, 62, 98, 124, 203],
        ),
    ],
)
def test_every_tag_of_a_photograph_is_found_without_a_calibration(
    shared, tmp_path, image, dictionary, tags
):
    table = tmp_path / "tags.csv"
    assert run("track", shared / "data" / image, "--dictionary", dictionary, "-o", table) == 0
    rows = rows_of(table)
    assert list(rows[0]) == ["frame", "marker", "u", "v", "x", "y", "z"]
    assert [int(row["marker"]) for row in rows] == tags
    assert np.isfinite(numbers(rows, "uv")).all()
    assert np.isnan(numbers(rows)).all()


def test_a_real_clip_is_followed_through_every_frame(shared, capsys):
    assert run("track", shared / "data/camera_scikit_surgery_video/output.avi", "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["frames"], summary["detections"], summary["markers"]) == (10, 10, [0])


@pytest.mark.parametrize(
    ("name", "storage", "compressed"),
    [("bag", "mcap", False), ("bag", "sqlite3", True), ("old.bag", "ros1", False)],
)
def test_a_bag_gives_positions_from_its_own_depth_and_calibration(
    tmp_path, name, storage, compressed
):
    pytest.importorskip("rosbags")
    bag = write_bag(tmp_path / name, storage, compressed, stereo=False)
    for source in (bag, *bag.glob("bag*")):  # a ROS 2 bag's file opens without its folder too
        assert run("track", source, "-o", tmp_path / "tags.csv") == 0
        assert position_error(tmp_path / "tags.csv") < 1e-3


def test_a_bags_faults_are_named(tmp_path, capsys, caplog):
    pytest.importorskip("rosbags")
    bag = write_bag(tmp_path / "bag", "mcap", depth_frame="infrared", cameras=("/left", "/right"))
    assert run("track", bag) == 2
    assert "--image-topic: /left/color/image_raw, /right" in capsys.readouterr().err
    assert run("track", bag, "--image-topic", "/image") == 2
    assert "its image topics are" in capsys.readouterr().err
    assert run("track", bag, "--image-topic", "left/color/image_raw", "--json") == 0
    assert json.loads(capsys.readouterr().out)["located"] == 0
    assert "Turn alignment on" in caplog.text
    data = next(bag.glob("*.mcap"))
    data.write_bytes(data.read_bytes()[:100_000])
    assert run("track", bag) == 2
    assert "truncated" in capsys.readouterr().err


def test_folders_are_read_in_counting_order(tmp_path):
    images, depths = write_folders(tmp_path, stereo=False)
    options = "--camera-info", write_calibration(tmp_path / "camera.yaml"), "--depth", depths
    assert run("track", images, *options, "-o", tmp_path / "tags.csv") == 0
    assert position_error(tmp_path / "tags.csv") < 1e-3


def test_a_video_gives_depth_from_the_tags_size_and_an_overlay_at_its_rate(tmp_path):
    video, overlay = write_video(tmp_path / "in.avi"), tmp_path / "out.mp4"
    size = bar().markers.all[0].size
    options = "--camera-info", write_calibration(tmp_path / "camera.yaml"), "--marker-size", size
    assert run("track", video, *options, "--overlay", overlay, "-o", tmp_path / "tags.csv") == 0
    assert position_error(tmp_path / "tags.csv", tags=8) < 0.02  # the board's tags are larger
    written = cv2.VideoCapture(str(overlay))
    assert (written.get(cv2.CAP_PROP_FRAME_COUNT), written.get(cv2.CAP_PROP_FPS)) == (6, 15)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("absent.png", [], "does not exist"),
        ("text.png", [], "not an image"),
        ("text.avi", [], "not a video"),
        ("text.doc", [], "does not end like"),
        ("text.png", ["--marker-size", "20"], "give metres"),
        ("text.png", ["--dictionary", "DICT_9"], "DICT_9"),
        ("text.png", ["--overlay", "text.png"], "overwritten"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(
    tmp_path, monkeypatch, capsys, name, options, cause
):
    monkeypatch.chdir(tmp_path)
    if name.startswith("text"):
        (tmp_path / name).write_text("some text")
    assert run("track", name, *options, "-o", "tags.csv") == 2
    assert cause in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} <= {name}


def test_the_stated_depth_error_is_the_least_deviation_along_the_ray(tmp_path, capsys):
    images, depths = write_folders(tmp_path)
    options = "--camera-info", write_calibration(tmp_path / "camera.yaml"), "--depth", depths
    table = tmp_path / "tags.csv"
    assert run("track", images, *options, "--depth-error", 0.01, "--sigmas", "-o", table) == 0
    rows = numbers(rows_of(table), [*"xyz", "sigma_along"])
    shares = rows[:, 3] / np.linalg.norm(rows[:, :3], axis=1)
    assert np.nanmedian(shares) == pytest.approx(0.01, rel=0.02)
    assert run("track", images, *options, "--depth-error", 2) == 2
    assert "as in 0.003" in capsys.readouterr().err
