import gzip
import shutil
import sqlite3
import struct
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from filming import numbers, rows_of, run

from deform_estimator.errors import FileError
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading

pytest.importorskip("rosbags")
import zstandard
from bags import new, transform, write
from rosbags.highlevel import AnyReader

FAULTS = Path(__file__).parents[1] / "faults"
PIXELS = [[44.5, 40.5], [114.5, 78.5]]
PLACES = [[-0.075, -0.0281, 0.300], [0.075, 0.0575, 0.400]]
ALIGNED = [0.304, 0.394]  # the tags' z in the RealSense's scene; its depth camera is 15 mm along x
STILL = "--camera-info camera.yaml --depth depth.png"


@pytest.fixture
def track(tmp_path, monkeypatch):
    def tracked(folder, line):
        monkeypatch.chdir(FAULTS / folder)
        assert run("track", *line.split(), "-o", tmp_path / "tags.csv") == 0
        rows = rows_of(tmp_path / "tags.csv")
        assert np.abs(numbers(rows, "uv").reshape(-1, 2, 2) - PIXELS).max() < 0.1
        return numbers(rows).reshape(-1, 2, 3)

    return tracked


def messages_of(case):
    with AnyReader([FAULTS / case]) as bag:
        return [
            (c.topic, time, bag.deserialize(data, c.msgtype)) for c, time, data in bag.messages()
        ]


@pytest.mark.parametrize(
    ("folder", "line", "frames"),
    [
        *(("photo_exif_rotation", f"orientation{n}.jpg {STILL}", 1) for n in (1, 3, 6)),
        ("kalibr_camchain", "colour.png --depth depth.png --camera-info camchain.yaml", 1),
        ("bag_record_all", "bag", 1),
        ("bag_depth_late", "bag", 30),
        ("bag_split_no_metadata", "bag", 6),
        ("bag_mcap_unfinished", "bag", 4),
        ("bag_empty_storage_id", "bag", 4),
        ("camera_info_binning", "bag", 2),
    ],
)
def test_a_recording_as_users_leave_it_gives_the_tags_places(track, folder, line, frames):
    places = track(folder, line)
    assert len(places) == frames
    assert np.abs(places - PLACES).max() < 1e-3


def test_a_photograph_is_turned_upright_for_a_calibration_that_was_made_so(tmp_path):
    (tmp_path / "upright.yaml").write_text("{width: 120, height: 160, k: [9,0,9,0,9,9,0,0,1]}")
    photo = FAULTS / "photo_exif_rotation/orientation6.jpg"
    (shot,) = read_recording(photo, Reading(tmp_path / "upright.yaml"))
    assert np.array_equal(shot.image, cv2.imread(str(photo)))


@pytest.mark.parametrize(("unit", "scale"), [("0.1mm", np.uint16(10)), ("mm", np.float32(1))])
def test_depth_may_be_in_a_stated_unit(track, tmp_path, unit, scale):
    depth = cv2.imread(str(FAULTS / "kalibr_camchain/depth.png"), cv2.IMREAD_UNCHANGED)
    cv2.imwrite(str(tmp_path / "depth.tif"), depth * scale)
    line = (
        f"colour.png --camera-info camchain.yaml --depth {tmp_path}/depth.tif --depth-unit {unit}"
    )
    assert np.abs(track("kalibr_camchain", line) - PLACES).max() < 1e-3


def test_the_viewers_depth_is_not_used_until_its_pose_is_known(track, caplog):
    assert np.isnan(track("realsense_sdk_bag", "viewer.bag")).all()
    assert "give --depth-pose." in caplog.text
    places = track("realsense_sdk_bag", "viewer.bag --depth-pose 0.015 0 0 0 0 0 1")
    assert np.abs(places[..., 2] - ALIGNED).max() < 2e-3


def test_the_viewers_images_may_end_in_a_depth_unit(track):
    places = track("realsense_sdk_bag_depth_units", "viewer.bag --marker-size 0.0675")
    assert np.abs(places[:, 0] - PLACES[0]).max() < 2e-3


def test_the_viewers_extrinsics_and_unit_align_its_depth(track, tmp_path):
    messages = messages_of("realsense_sdk_bag/viewer.bag")
    for topic, _, message in messages:
        if topic.endswith("Depth_0/image/data"):
            message.data = (10 * message.data.view("<u2")).view(np.uint8)
    messages += [
        ("/device_0/sensor_0/Depth_0/tf/0", 1, transform(0)),
        ("/device_0/sensor_1/Color_0/tf/0", 1, transform(0.015)),
        ("/device_0/sensor_0/option/Depth Units/value", 1, new("std_msgs/Float32", 1e-4)),
    ]
    write(tmp_path / "viewer.bag", sorted(messages, key=lambda each: each[1]), "ros1")
    assert np.abs(track(tmp_path, "viewer.bag")[..., 2] - ALIGNED).max() < 2e-3


def test_a_drivers_unaligned_depth_is_aligned_by_its_static_transforms(track, tmp_path):
    def header(frame):
        return new("std_msgs/Header", new("builtin_interfaces/Time", 10, 0), frame)

    template, messages = messages_of("bag_record_all/bag")[0][2], []
    for topic, _, old in messages_of("realsense_sdk_bag/viewer.bag")[:4]:
        name = "depth" if "Depth" in topic else "color"
        if "info" in topic:
            message = replace(template, header=header(name), k=old.K)
        else:
            layout = old.height, old.width, old.encoding, 0, old.step, old.data
            message = new("sensor_msgs/Image", header(name), *layout)
        messages.append(
            (f"/{name}/{'camera_info' if 'info' in topic else 'image_rect_raw'}", 1, message)
        )
    half_turn = 0, 0, 1, 0  # about z, so the colour camera's x is the link's -x
    links = [
        new("geometry_msgs/TransformStamped", header("link"), name, transform(x, half_turn))
        for name, x in (("depth", 0.1), ("color", 0.115))
    ]
    write(tmp_path / "bag", [("/tf_static", 0, new("tf2_msgs/TFMessage", links)), *messages])
    assert np.abs(track(tmp_path, "bag")[..., 2] - ALIGNED).max() < 2e-3


@pytest.mark.parametrize("kept", ["compressed", "zstd"])
def test_a_bag_without_raw_images_is_read_from_another_transport(track, tmp_path, kept):
    messages = []
    for topic, time, m in messages_of("bag_record_all/bag"):
        if not topic.endswith("image_raw"):
            messages += [(topic, time, m)] if kept in topic or "info" in topic else []
            continue
        pack = zstandard.compress if "depth" in topic else gzip.compress  # it has used both
        start = struct.pack("<II?II", m.height, m.width, False, m.step, len(m.encoding))
        packed = start + m.encoding.encode() + pack(m.data.tobytes())
        copies = {"zstd": ("zstd", packed)} if kept == "zstd" else {}
        if "depth" not in topic:
            copies["compressedDepth"] = "rgb8; compressedDepth png", b""
        for transport, (form, data) in copies.items():
            copy = new("sensor_msgs/CompressedImage", m.header, form, np.frombuffer(data, np.uint8))
            messages.append((f"{topic}/{transport}", time, copy))
    write(tmp_path / "bag", messages)
    assert np.abs(track(tmp_path, "bag") - PLACES).max() < 1e-3


@pytest.mark.parametrize(
    ("storage", "compression"), [("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "FILE")]
)
def test_a_compressed_bag_is_read_without_its_metadata(track, tmp_path, storage, compression):
    bag = write(tmp_path / "bag", messages_of("bag_record_all/bag"), storage, compression)
    (bag / "metadata.yaml").unlink()
    assert np.abs(track(tmp_path, "bag") - PLACES).max() < 1e-3


@pytest.mark.parametrize(
    ("storage", "compression"), [("MCAP", None), ("MCAP", "STORAGE"), ("SQLITE3", None)]
)
def test_a_bag_that_a_power_loss_cut_off_is_read_up_to_the_cut(
    tmp_path, caplog, storage, compression
):
    image = next(
        m for t, _, m in messages_of("bag_record_all/bag") if t.endswith("color/image_raw")
    )
    noise = np.random.default_rng(0).integers(0, 256, (40, image.data.size), np.uint8)
    messages = [("/image", n, replace(image, data=data)) for n, data in enumerate(noise)]
    bag = write(tmp_path / "bag", messages, storage, compression)
    (bag / "metadata.yaml").unlink()
    (file,) = bag.iterdir()
    file.write_bytes(file.read_bytes()[: int(0.7 * file.stat().st_size)])
    shots = list(read_recording(bag, Reading()))
    assert 20 <= len(shots) <= 28
    assert np.array_equal([shot.image[..., ::-1].ravel() for shot in shots], noise[: len(shots)])
    assert "truncated" in caplog.text


def test_messages_that_are_still_in_sqlites_log_are_read(tmp_path):
    bag = write(tmp_path / "bag", messages_of("bag_record_all/bag"), "SQLITE3")
    base = sqlite3.connect(bag / "bag.db3", isolation_level=None)
    base.execute("PRAGMA journal_mode = WAL")
    base.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp + 1, data FROM messages")
    shutil.copytree(bag, tmp_path / "left")
    base.close()
    assert len(list(read_recording(tmp_path / "left", Reading()))) == 2


def test_a_valid_bag_that_cannot_be_used_is_told_what_to_do(tmp_path):
    write(tmp_path / "video", [("/image/theora", 1, new("std_msgs/String", "packet"))])
    with pytest.raises(FileError, match="image_transport republish"):
        next(read_recording(tmp_path / "video", Reading()))
    (tmp_path / "a.bag").write_bytes((FAULTS / "realsense_sdk_bag/viewer.bag").read_bytes()[:6000])
    with pytest.raises(FileError, match="rosbag reindex"):
        next(read_recording(tmp_path / "a.bag", Reading()))


def test_a_shot_carries_a_depth_that_is_5_ms_off_and_the_truth(tmp_path):
    messages = messages_of("bag_record_all/bag")
    header, vertices = messages[0][2].header, np.arange(6, dtype="<f4")
    for topic, _, message in messages:
        message.header.stamp.nanosec += 5_000_000 * ("aligned" in topic)
    fields = [new("sensor_msgs/PointField", axis, 4 * n, 7, 1) for n, axis in enumerate("xyz")]
    layout = 1, 2, fields, False, 12, 24, vertices.view(np.uint8), True
    messages.append(("/ground_truth", 10**11, new("sensor_msgs/PointCloud2", header, *layout)))
    (shot,) = read_recording(write(tmp_path / "bag", messages), Reading())
    assert shot.depth is not None
    assert shot.truth.tolist() == [[0, 1, 2], [3, 4, 5]]
