"""A free object without markers, from the vision node and from sensors that stand in for it."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseStamped, TransformStamped
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.pose import Pose
from deform_estimator.nodes.clouds import UNLOADED, XYZ, make_cloud, read_cloud
from deform_estimator.nodes.local_run import LocalRun
from deform_estimator.nodes.messages.conversions import point, pose_message, report_values
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.workflow.twins import Twins
from rigs.graph import LATCHED, Tracker, rmse, transform

pytestmark = pytest.mark.ros

DETAILS = ("width", "closed_width", "force", "strain")


def listen(run, kind, topic):
    received = []
    run.node.create_subscription(kind, topic, received.append, 50)
    run.wait_for(lambda: run.node.count_publishers(topic))
    return received


def readings(stream, index):
    """Every third pixel of a depth image, with NaN for its holes, and the true vertices."""
    frame = stream.frame(index)
    pixels = np.mgrid[: frame.depth.shape[1] : 3, : frame.depth.shape[0] : 3].reshape(2, -1)
    ranges = frame.depth[pixels[1], pixels[0], None] / 1000
    return stream.camera.rays(pixels.T) * np.where(ranges > 0, ranges, np.nan), frame.vertices


def test_the_sponge_is_followed_while_squeezed_and_lifted_with_grasps_above_the_table(sponge):
    planner = {"grasp_count": 2, "soft_grasps": False}
    with LocalRun("sponge", grasps=True, simulator={"rate": 15}, estimator=planner) as run:
        got = {t: listen(run, PointCloud2, t) for t in ("object_points", "grasp_details", "scene")}
        clouds = listen(run, PointCloud2, "displacements")
        statuses = listen(run, DiagnosticArray, "status")
        frames = list(run.frames(55))
        run.wait_for(lambda: len(statuses) >= len(frames) and all(got.values()))
        assert run.stop("simulator", "vision", "estimator") == [0, 0, 0]
        assert not any("Traceback" in run.output(name) for name in ("vision", "estimator"))
    twins, first, last = Twins(sponge), frames[0], frames[-1]
    assert all(frame.status.usable for frame in frames)
    assert np.linalg.norm((last.truth - first.truth).mean(axis=0)) > 0.02
    errors = [rmse(f.vertices, twins.nearest(f.truth, f.vertices)) for f in frames]
    assert np.sqrt(np.mean(np.square(errors))) < 0.002

    assert [field.name for field in got["object_points"][-1].fields] == [*XYZ]
    assert np.median(cKDTree(last.truth).query(read_cloud(got["object_points"][-1]))[0]) < 0.006
    assert np.ptp(read_cloud(got["scene"][-1])[:, 0]) > 0.3
    total, of_shape = read_cloud(clouds[-1], ("sigma", "sigma_shape")).T
    values = report_values(statuses[-1])
    assert ((of_shape > 0) & (of_shape < total)).all()
    assert 0 < float(values["sigma_place_mm"]) < float(values["sigma_mm"])
    assert (report_values(statuses[3])["held_by"], values["held_by"]) == ("", "gripper_1")

    # Lying flat, only its 80 mm side fits between the jaws, and only from above.
    down = MockStream(sponge).frame(0).down
    assert frames[5].grasps
    assert all(
        abs(g.rotation[:, 1] @ down) < 0.2 < g.rotation[:, 2] @ down for g in frames[5].grasps
    )
    width, *squeeze = read_cloud(got["grasp_details"][5], DETAILS).T
    assert width == pytest.approx(0.08, abs=0.003)
    assert np.isnan(squeeze).all()


def test_with_the_fem_a_grasp_says_how_far_and_how_hard_to_close(graph, sponge):
    pytest.importorskip("numba")
    unloaded = sponge.body.mesh.vertices
    table = np.hstack([unloaded + np.array([0, 0, 0.5]), unloaded])[::4]
    details = graph.listen(PointCloud2, "grasp_details")
    graph.start("estimator", model="sponge", grasp_count=1)
    tracker = Tracker(graph)
    graph.repeat(
        lambda: tracker.send(lambda header: make_cloud(header, (*XYZ, *UNLOADED), table)),
        lambda: details and np.isfinite(read_cloud(details[-1], ["force"])).any(),
        every=0.3,
    )
    ((width, closed, force, strain),) = read_cloud(details[-1], DETAILS)
    weight = 9.81 * sponge.body.material.density * sponge.body.mesh.volume
    assert 2 * Gripper().friction * force > weight
    side = 0.04 * round(width / 0.04)
    assert 0 < (side - closed) / side < strain
    assert graph.stop("estimator") == [0]


def test_a_plain_cloud_on_surface_is_enough_and_a_gripper_may_be_a_topic_or_a_tf_frame(
    graph, sponge, doubles
):
    """The robot reports in its own frame, a step before and a step after each image."""
    stream, twins = MockStream(sponge), Twins(sponge)
    base_from_camera = Pose(Rotation.from_euler("xz", [2, 1]).as_matrix(), np.array([0.3, 0, 0.4]))
    static = graph.node.create_publisher(TransformStamped, "/tf_static", LATCHED)
    static.publish(transform("base", "camera", base_from_camera))
    moving = graph.node.create_publisher(TransformStamped, "/tf", 100)
    poses = graph.node.create_publisher(PoseStamped, "gripper_1/pose", 20)
    openings = graph.node.create_publisher(JointState, "gripper_1/opening", 20)
    tracker = Tracker(graph, topic="surface")

    def send(header, points, jaws):
        for side in (-1, 1):
            sec, nanosec = divmod(header.stamp.nanosec + side * 10**7, 10**9)
            stamped = Header(frame_id="base")
            stamped.stamp.sec, stamped.stamp.nanosec = header.stamp.sec + sec, nanosec
            pose = base_from_camera @ Pose(translation=np.full(3, 0.03 * side)) @ jaws.pose
            poses.publish(PoseStamped(header=stamped, pose=pose_message(pose)))
            moving.publish(transform("base", "hand", pose, stamped.stamp))
            openings.publish(JointState(header=stamped, position=[jaws.opening / 2] * 2))
        return make_cloud(header, XYZ, points)

    story = [(*readings(stream, i), stream.robot(i)[0][0]) for i in (0, 0, *range(44, 76, 2))]
    for parameters in ({}, {"gripper_1.frame": "hand"}):
        graph.start("estimator", model="sponge", **parameters)
        for points, _, jaws in story:
            status = tracker.send(lambda header, p=points, j=jaws: send(header, p, j), every=3)
        assert report_values(status).get("held_by") == "gripper_1", report_values(status)
        graph.wait_for(lambda s=status: tracker.clouds[-1].header.stamp == s.header.stamp)
        vertices = read_cloud(tracker.clouds[-1])
        assert rmse(vertices, twins.nearest(story[-1][1], vertices)) < 0.003
        assert graph.node.count_publishers("observations") == 0
        assert graph.stop("estimator") == [0]
        poses = graph.node.create_publisher(PoseStamped, "unheard", 20)


def test_points_with_unloaded_places_need_no_ids_and_no_depth(graph, sponge):
    stream, unloaded = MockStream(sponge), sponge.body.mesh.vertices
    truth, random = stream.observation(100)[1], np.random.default_rng(0)
    graph.start("estimator", model="sponge")
    tracker = Tracker(graph)

    def send(header):
        chosen = random.choice(np.unique(sponge.body.mesh.triangles), 80, replace=False)
        table = np.hstack([random.normal(truth[chosen], 0.0005), unloaded[chosen]])
        return make_cloud(header, (*XYZ, *UNLOADED), table)

    statuses = [tracker.send(send) for _ in range(5)]
    assert statuses[-1].status[0].message in ("ok", "degraded")
    graph.wait_for(lambda: tracker.clouds[-1].header.stamp == statuses[-1].header.stamp)
    assert rmse(read_cloud(tracker.clouds[-1]), truth) < 0.0015


def test_a_pixel_and_then_a_click_choose_among_lookalikes_and_a_stray_click_is_undone(sponge):
    settings = {
        "lookalike": True,
        "gripper": False,
        "frozen": True,
        "fault_start": 0.0,
        "rate": 3.0,
    }
    stream = MockStream(sponge, StreamSettings(**settings))
    with_copy, truth = readings(stream, 0)
    without, _ = readings(MockStream(sponge, StreamSettings(gripper=False)), 0)
    copy = np.median(with_copy[without[:, 2] - with_copy[:, 2] > 0.02], axis=0)
    own, vision = truth.mean(axis=0), {"near": stream.camera.project(copy).tolist()}
    assert np.linalg.norm(copy - own) > 0.09
    with LocalRun("sponge", simulator=settings, vision=vision) as run:
        clicks = run.node.create_publisher(PointStamped, "/clicked_point", 5)
        run.wait_for(clicks.get_subscription_count)

        def click(place):
            clicks.publish(
                PointStamped(header=Header(frame_id=stream.frame_id), point=point(place))
            )

        def at(frame, place):
            return frame.status.usable and np.linalg.norm(frame.vertices.mean(0) - place) < 0.04

        assert at(list(run.frames(3))[-1], copy)
        click(own)
        assert at(list(run.frames(5))[-1], own)
        click(own + np.array([0, -1, 0]))
        assert "pointed at" in list(run.frames(3))[-1].reason
        assert any(at(frame, own) for frame in run.frames(12))
