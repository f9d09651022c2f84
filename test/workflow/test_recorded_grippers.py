"""A bag's grippers, from its topics to `estimate`."""

import json

import numpy as np
import pytest
from filming import run
from scipy.spatial.transform import Rotation

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.gripper_file import load_gripper
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading

pytest.importorskip("rosbags")
from bags import new, transform, write

IMAGES = (1.0, 1.125, 2.0)  # stamps; the robot reports at 1.0 and 1.2, and then no more


def header(seconds, frame):
    stamp = new("builtin_interfaces/Time", *divmod(round(seconds * 1e9), 10**9))
    return new("std_msgs/Header", stamp, frame)


def robot(frame, name="/left/gripper_1", opening=True):
    """In 0.2 s it moves by 80 mm along y, turns by 0.8 rad about z, and closes by 8 mm."""
    for seconds, share in ((1.0, 0), (1.1, np.nan), (1.2, 1)):
        turn = -Rotation.from_rotvec([0, 0, 0.8 * (share == 1)]).as_quat() * (-1) ** (share == 1)
        place = new("geometry_msgs/Point", 0, 0.08 * share, 0.5)
        pose = new("geometry_msgs/Pose", place, new("geometry_msgs/Quaternion", *turn))
        yield f"{name}/pose", new("geometry_msgs/PoseStamped", header(seconds, frame), pose)
        fingers, none = np.full(2, 0.02 - 0.004 * share), np.zeros(0)
        joints = new("sensor_msgs/JointState", header(seconds, ""), ["a", "b"], fingers, none, none)
        if opening:
            yield f"{name}/opening", joints


def link(topic, seconds, parent, child, x):
    stamped = new("geometry_msgs/TransformStamped", header(seconds, parent), child, transform(x))
    return topic, new("tf2_msgs/TFMessage", [stamped])


def replayed(path, *messages, gripper=None):
    pixels = np.zeros(16, np.uint8)
    images = [
        ("/image", new("sensor_msgs/Image", header(at, "camera"), 4, 4, "mono8", 0, 4, pixels))
        for at in IMAGES
    ]
    bag = write(path / "bag", [(t, n, m) for n, (t, m) in enumerate([*images, *messages], 1)])
    return [shot.grippers for shot in read_recording(bag, Reading(gripper=gripper or Gripper()))]


@pytest.mark.parametrize(
    ("frame", "links", "x"),
    [
        ("camera", [], 0),
        ("base", [("/tf_static", 0, "base", "camera", 0.3)], -0.3),
        (
            "base",
            [
                ("/tf_static", 0, "wrist", "camera", 0.3),
                ("/tf", 1.0, "base", "wrist", 0.0),
                ("/tf", 1.2, "base", "wrist", 0.16),
            ],
            -0.4,
        ),
    ],
)
def test_a_gripper_is_interpolated_and_placed_at_the_images_stamp(tmp_path, frame, links, x):
    first, (jaws,), late = replayed(tmp_path, *robot(frame), *(link(*each) for each in links))
    assert (first[0].name, first[0].opening, late) == ("left/gripper_1", 0.04, ())
    np.testing.assert_allclose(jaws.pose.translation, [x, 0.05, 0.5], atol=1e-9)
    turn = Rotation.from_matrix(jaws.pose.rotation).as_rotvec()
    np.testing.assert_allclose([*turn, jaws.opening], [0, 0, 0.5, 0.035], atol=1e-9)


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (robot("base"), "do not place base in camera"),
        (robot("camera", opening=False), "a JointState on /left/gripper_1/opening"),
    ],
)
def test_a_gripper_that_cannot_be_used_is_left_out_with_the_cause(
    tmp_path, caplog, messages, cause
):
    assert replayed(tmp_path, *messages) == [()] * len(IMAGES)
    assert cause in caplog.text


def test_a_franka_hand_is_read_from_joint_states_and_tf(tmp_path):
    names, efforts = ["fr3_joint1", "fr3_finger_joint1"], np.array([3.0, -12.0])
    joints = [
        new("sensor_msgs/JointState", header(at, ""), names, np.array([2, x]), np.zeros(0), efforts)
        for at, x in ((1.0, 0.02), (1.2, 0.016))
    ]
    links = [link("/tf", at, "camera", "fr3_hand", x) for at, x in ((1.0, 0.0), (1.2, 0.16))]
    messages = *(("/joint_states", each) for each in joints), *links
    _, (jaws,), late = replayed(tmp_path, *messages, gripper=load_gripper("franka_hand"))
    assert (jaws.name, late) == ("gripper_1", ())
    assert [*jaws.pose.translation, jaws.opening, jaws.force] == pytest.approx(
        [0.1, 0, 0.1034, 0.035, 12]
    )


def test_estimate_takes_the_grip_from_a_simulated_bag(tmp_path, capsys):
    bag, settings = tmp_path / "bag", ("--set", "rate=6", "--set", "large_gripper=true")
    assert run("simulate", "sponge", "-o", bag, "--seconds", 3, *settings) == 0
    summaries = []
    for options in (("--fingers", 61, 20, 9), ("--no-grippers",)):
        capsys.readouterr()
        assert run("estimate", "sponge", bag, *options, "--json") == 0
        summaries.append(json.loads(capsys.readouterr().out))
    assert 8 <= summaries[0]["frames_held_by"]["gripper_1"] <= 10  # it touches after 1.4 s
    assert "frames_held_by" not in summaries[1]
    assert run("estimate", "sponge", bag, "--fingers", 50, 0, 10) == 2
    assert "finger_width must be positive" in capsys.readouterr().err
    assert run("estimate", "sponge", bag, "--gripper", "robotiq") == 2
    assert "the presets are franka_hand, robotiq_2f85" in capsys.readouterr().err
