"""A real `colcon build`, and the launch file run on its result through a double of `launch`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from deform_estimator.core.storage import load_model
from deform_estimator.nodes.clouds import observation_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import report_values
from rigs.graph import Tracker

pytest.importorskip("colcon_core")
pytestmark = pytest.mark.ros

ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = Path(__file__).with_name("doubles") / "launcher.py"


def colcon_build(workspace, *options):
    source = workspace / "src" / "deform_estimator"
    for folder in ("deform_estimator", "config", "examples", "launch", "models", "resource"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("package.xml", "setup.py", "setup.cfg", "pyproject.toml"):
        shutil.copy(ROOT / file, source)
    environment = {"AMENT_PREFIX_PATH": sys.prefix, **os.environ}
    command = [sys.executable, "-m", "colcon", "build", *options]
    subprocess.run(command, cwd=workspace, env=environment, check=True)
    return workspace / "install"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    install = colcon_build(workspace)
    shutil.rmtree(workspace / "src")
    # The FEM's kernels take half a minute to compile, so any that the checkout has are reused.
    (package,) = install.glob("*/lib/*/site-packages/deform_estimator")
    for kernel in (ROOT / package.name).rglob("*.nb[ic]"):
        copy = package.parent / kernel.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(kernel, copy)
    return install


@pytest.fixture
def launch(graph, installed, tmp_path):
    """Launches from a sourced workspace, where a script that prints its arguments is `rviz2`."""
    index = tmp_path / "share/ament_index/resource_index/packages"
    program = tmp_path / "lib/rviz2/rviz2"
    for folder in (index, program.parent):
        folder.mkdir(parents=True)
    (index / "rviz2").touch()
    program.write_text('#!/bin/sh\necho rviz2 was given "$@"\n')
    program.chmod(0o755)

    def start(*arguments, display="", rviz=True, installed=installed, name="estimate"):
        file = installed / f"deform_estimator/share/deform_estimator/launch/{name}.launch.py"
        script = 'cd "$0" && . ./local_setup.sh && exec "$@"'
        command = [sys.executable, LAUNCHER, file, f"namespace:={graph.namespace}", *arguments]
        graph.spawn(
            "launch",
            ["sh", "-c", script, installed, *command],
            AMENT_PREFIX_PATH=str(tmp_path) if rviz else "",
            PATH=f"{program.parent}:{os.environ['PATH']}",
            DISPLAY=display,
            WAYLAND_DISPLAY="",
        )

    return start


def test_by_default_the_bar_deforms_in_rviz_and_ctrl_c_ends_all_quietly(graph, launch):
    meshes = graph.listen(Marker, "deformed_mesh")
    notes = graph.listen(MarkerArray, "annotations")
    launch(display=":7")
    graph.wait_for(lambda: notes and any(marker.ns == "grasps" for marker in notes[-1].markers))
    graph.wait_for(lambda: meshes and abs(meshes[-1].points[-1].y - meshes[0].points[-1].y) > 0.005)
    assert graph.stop("launch") == [0]
    assert graph.says("launch", "rviz2 was given -d", f"rviz -f {meshes[0].header.frame_id} ")
    assert not graph.says("launch", "Traceback")


def test_the_capture_launch_waits_for_a_click_and_will_write_where_it_is_told(
    graph, launch, tmp_path
):
    pytest.importorskip("trimesh")
    launch(f"output:={tmp_path / 'bun.yaml'}", "camera:=realsense", name="capture")
    graph.wait_for(lambda: graph.says("launch", "click on the object", "there is no display"))
    assert graph.parameter("capture_node", "output") == str(tmp_path / "bun.yaml")
    assert graph.stop("launch") == [0]
    assert not graph.says("launch", "Traceback")


def test_the_sponge_is_lifted_in_rviz_with_grasps(graph, launch, tmp_path):
    file = tmp_path / "params.yaml"  # frame by frame, however busy the machine is
    file.write_text("/**: {ros__parameters: {timeout: 3600.0, paused: true, rate: 5.0}}")
    notes, clouds = (
        graph.listen(MarkerArray, "annotations"),
        graph.listen(PointCloud2, "object_points"),
    )
    shapes = graph.listen(PointCloud2, "displacements")
    launch("model:=sponge", f"params_file:={file}")
    graph.wait_for(lambda: all(map(graph.node.count_subscribers, ("image", "depth", "picture"))))

    def play_until(happened):
        while not happened():
            count = len(shapes)
            assert count < 200
            graph.repeat(lambda: graph.call("step"), lambda n=count: len(shapes) > n, every=5)

    play_until(lambda: shapes and clouds)
    start = read_cloud(shapes[0]).mean(axis=0)
    play_until(lambda: np.linalg.norm(read_cloud(shapes[-1]).mean(axis=0) - start) > 0.03)
    play_until(lambda: any(marker.ns == "grasps" for each in notes for marker in each.markers))
    assert graph.stop("launch") == [0]
    assert not graph.says("launch", "Traceback")


def test_the_demo_steers_a_point_to_its_goal_through_camera_estimator_and_servo(
    graph, launch, tmp_path
):
    pytest.importorskip("numba")
    file = tmp_path / "params.yaml"  # a busy machine must not make the loop stop
    file.write_text("/**: {ros__parameters: {timeout: 30.0, max_delay: 30.0, rate: 10.0}}")
    reports, goals = (
        graph.listen(DiagnosticArray, "steering_status"),
        graph.listen(PointCloud2, "goal_shape"),
    )
    truth = graph.listen(PointCloud2, "ground_truth")
    launch("steer:=demo", f"params_file:={file}", "rviz:=false")
    graph.wait_for(lambda: goals and truth and reports)
    fields = ("x", "y", "z", "unloaded_x", "unloaded_y", "unloaded_z")
    unloaded = load_model("bar").body.mesh.vertices
    vertex = np.linalg.norm(unloaded - read_cloud(goals[0], fields)[0, 3:], axis=1).argmin()

    def miss(shape):
        return np.linalg.norm(read_cloud(shape)[vertex] - read_cloud(goals[-1])[0])

    assert miss(truth[0]) > 0.015
    graph.wait_for(lambda: miss(truth[-1]) < 0.002)
    assert graph.stop("launch") == [0]
    assert not graph.says("launch", "Traceback")


@pytest.mark.parametrize(("own", "expected"), [("model: bar", 0.004), ("depth_error: 0.01", 0.01)])
def test_a_realsense_is_connected_by_its_name_with_its_depth_error_unless_the_params_file_has_one(
    graph, launch, tmp_path, own, expected
):
    file = tmp_path / "params.yaml"
    file.write_text(f"/**: {{ros__parameters: {{{own}}}}}")
    more = (f"params_file:={file}", "camera_info:=/own/info", "rviz:=True")
    launch("source:=camera", "camera:=realsense", *more)
    assert graph.parameter("vision_node", "depth_error") == expected
    topics = ("color/image_raw", "aligned_depth_to_color/image_raw")
    topics = ("/own/info", *(f"/camera/camera/{topic}" for topic in topics))
    graph.wait_for(lambda: all(map(graph.node.count_subscribers, topics)))
    assert graph.node.count_publishers("ground_truth") == 0
    assert graph.says("launch", "there is no display")


@pytest.mark.parametrize("model", ["liver", "bar"])
def test_an_argument_beats_the_params_file_in_any_order_of_its_sections(
    graph, launch, tmp_path, model
):
    file = tmp_path / "params.yaml"
    file.write_text(
        f"{graph.namespace}/estimator_node: {{ros__parameters: {{grasp_count: 3}}}}\n"
        "/**: {ros__parameters: {model: other, planner_outputs: true}}\n"
    )
    launch("source:=points", f"params_file:={file}", f"model:={model}", "planner_outputs:=false")
    names = ("model", "planner_outputs", "grasp_count")
    assert [graph.parameter("estimator_node", name) for name in names] == [model, "false", 3]


def test_the_robots_page_launches_as_it_is_written(graph, launch, doubles):
    pytest.importorskip("numba")
    page = (ROOT / "docs/robot.md").read_text().replace("\\\n", "")
    line = next(line for line in page.splitlines() if "estimate.launch.py model" in line)
    launch(*shlex.split(line)[4:], "soft_grasps:=false", "remap:=goal=/where", "clearance:=0.02")
    assert graph.parameter("steering_node", "clearance") == 0.02
    names = ("gripper", "fixed_frame", "soft_grasps")
    found = [graph.parameter("estimator_node", name) for name in names]
    assert found == ["franka_hand", "panda_link0", "false"]
    assert graph.parameter("steering_node", "gripper_1.tip_link") == "panda_link8"
    assert list(graph.parameter("steering_node", "point")) == [0.06, 0, 0.02]
    graph.wait_for(lambda: graph.node.count_publishers("/servo_node/delta_twist_cmds"))
    graph.wait_for(lambda: graph.node.count_subscribers("/where"))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("fixed_fram:=base", "did you mean fixed_frame?"),
        ("max_force:=5,5", "max_force:=5,5 cannot be read"),
        ("gripper_1/twist:=/servo", "must not obey a simulated object"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_starts(graph, launch, argument, cause):
    launch(argument)
    assert graph.processes["launch"].wait(timeout=120)
    assert graph.says("launch", cause)


def test_a_misspelt_argument_of_the_capture_launch_is_named(graph, launch):
    launch("ouput:=bun.yaml", name="capture")
    assert graph.processes["launch"].wait(timeout=120)
    assert graph.says("launch", "did you mean output?")


def test_rviz_opens_in_the_frame_of_a_users_tracker(graph, launch, stream):
    points = graph.listen(PointCloud2, "surface_points")
    launch("source:=points", display=":7")
    tracker = Tracker(graph)
    graph.repeat(
        lambda: tracker.observe(stream.observation(0)[0], "mocap"),
        lambda: points and graph.says("launch", "rviz2 was given -f mocap -d"),
    )
    assert graph.node.count_subscribers("image") == 0


def test_a_list_of_models_reaches_each_node_and_rviz_shows_every_object(graph, launch, stream):
    launch("model:=[bar, bar]", "source:=camera", display=":7")
    assert list(graph.parameter("vision_node", "model")) == ["bar", "bar"]
    points = graph.node.create_publisher(PointCloud2, "bar_2/observations", 5)
    graph.repeat(
        lambda: points.publish(observation_cloud(graph.header("mocap"), stream.observation(0)[0])),
        lambda: graph.says("launch", "rviz2 was given -f mocap -d"),
    )
    file = Path(graph.output("launch").split("mocap -d ")[1].split()[0])
    displays = yaml.safe_load(file.read_text())["Visualization Manager"]["Displays"]
    file.unlink()
    topics = {display["Topic"]["Value"] for display in displays}
    assert topics >= {"bar/deformed_mesh", "bar_2/deformed_mesh", "bar_2/annotations", "scene"}


def test_a_params_file_is_not_hidden_by_the_arguments_defaults(graph, launch, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text("/**: {ros__parameters: {model: /absent.npz}}")
    statuses = graph.listen(DiagnosticArray, "status")
    launch("source:=camera", "camera:=usb_cam", f"params_file:={file}", display=":7", rviz=False)
    graph.wait_for(lambda: statuses)
    assert "/absent.npz" in report_values(statuses[0])["reason"]
    assert graph.says("launch", "rviz2 is not installed")


def test_a_symlink_install_finds_the_shipped_model(graph, launch, tmp_path_factory):
    linked = colcon_build(tmp_path_factory.mktemp("linked"), "--symlink-install")
    clouds = graph.listen(PointCloud2, "displacements")
    launch("model:=liver", installed=linked)
    graph.wait_for(lambda: clouds)
    assert clouds[0].width == 347
