"""The commands that play the mock stream."""

import json
from dataclasses import replace

import numpy as np
import pytest
from filming import run

from deform_estimator.core.storage import load_model, save_model
from deform_estimator.errors import DeformError
from deform_estimator.simulation.settings import HARD, StreamSettings
from deform_estimator.simulation.stream import MockStream


@pytest.mark.ros
def test_the_demo_registers_prints_the_error_and_saves_an_animation(tmp_path, capfd):
    pytest.importorskip("rclpy")
    image = pytest.importorskip("PIL.Image")
    bar = load_model("bar")
    save_model(replace(bar, markers=replace(bar.markers, on_fixture=())), tmp_path / "bar.npz")
    options = "--frames", 12, "-o", tmp_path / "out/demo.gif", "--model", tmp_path / "bar.npz"
    assert run("demo", "--json", *options) == 0
    summary = json.loads(capfd.readouterr().out)  # in which no node may print
    assert (summary["frames"], summary["frames_without_shape"]) == (12, 0)
    assert 0 < summary["rmse_vertex_mm"] < 1
    with image.open(summary["animation"]) as animation:
        assert animation.n_frames > 3


@pytest.mark.ros
def test_the_default_demo_finds_the_bare_sponge_and_draws_its_grasps(tmp_path, capsys):
    pytest.importorskip("rclpy")
    image = pytest.importorskip("PIL.Image")
    from deform_estimator.cli.demo import command

    command(frames=7, output=tmp_path / "demo.gif", as_json=True)
    summary = json.loads(capsys.readouterr().out)
    assert (summary["model"], summary["frames_without_shape"]) == ("sponge", 0)
    assert 0 < summary["rmse_vertex_mm"] < 1.5
    with image.open(tmp_path / "demo.gif") as animation:
        animation.seek(animation.n_frames - 1)
        above_the_caption = np.array(animation.convert("RGB"))[:320, animation.width // 2 :]
    assert (above_the_caption.min(axis=2) > 230).sum() > 100  # only the best grasp is white


def test_a_simulated_bag_reads_back_as_the_stream(tmp_path, capsys):
    pytest.importorskip("rosbags")
    from deform_estimator.cli.simulate import command
    from deform_estimator.workflow.recordings.recording import read_recording
    from deform_estimator.workflow.recordings.shot import Reading

    command(tmp_path / "bag", "bar", seconds=0.3, hard=True, as_json=True)
    stream = MockStream(load_model("bar"), HARD)
    frames = list(stream.frames(9))
    assert json.loads(capsys.readouterr().out)["frames"] == len(frames) < 9
    for shot, frame in zip(read_recording(tmp_path / "bag", Reading()), frames, strict=True):
        np.testing.assert_array_equal(shot.image, frame.image)
        np.testing.assert_allclose(np.nan_to_num(shot.depth), frame.depth / 1000, atol=1e-6)
        assert shot.camera.distortion == stream.camera.distortion
        assert shot.stamp == pytest.approx(1 + frame.stamp)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "never overwritten"), ({"seconds": np.nan}, "--seconds"), ({"width": 9}, "width")],
)
def test_simulate_refuses_bad_input_and_keeps_what_is_there(tmp_path, options, cause):
    pytest.importorskip("rosbags")
    from deform_estimator.cli.simulate import command

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DeformError, match=cause):
        command(tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bag_holds_the_gripper_and_a_faulty_camera_s_stamps(tmp_path):
    highlevel = pytest.importorskip("rosbags.highlevel")
    from deform_estimator.cli.simulate import command

    changes = ["passing=false", "stamp_offset=-30", "fault_start=0"]
    command(tmp_path / "bag", "bar", seconds=0.1, width=160, height=120, changes=changes)
    with highlevel.AnyReader([tmp_path / "bag"]) as bag:
        last = {c.topic: bag.deserialize(data, c.msgtype) for c, _, data in bag.messages()}
    settings = StreamSettings(width=160, height=120, passing=False)
    (jaws,), _ = MockStream(load_model("bar"), settings).robot(2)
    pose = last["/gripper_1/pose"]
    assert pose.pose.position.z == pytest.approx(jaws.pose.translation[2])
    assert last["/gripper_1/opening"].position[0] == pytest.approx(jaws.opening)
    assert pose.header.stamp.sec - last["/image"].header.stamp.sec == 30
