"""A squeeze with a measured force, from a gripper's topics to the modulus and the pads' forces."""

import numpy as np
import pytest

pytest.importorskip("numba")

from geometry_msgs.msg import PoseStamped
from nodes.test_markerless import readings
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Float64MultiArray

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.pose import Pose
from deform_estimator.fem.squeeze import squeeze_curve
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.nodes.clouds import XYZ, make_cloud, read_cloud
from deform_estimator.nodes.messages.conversions import pose_message
from deform_estimator.simulation.stream import MockStream
from rigs.graph import LATCHED, Tracker

pytestmark = pytest.mark.ros


def test_a_sponge_that_is_three_times_as_stiff_as_its_recipe_is_measured_so(graph, sponge):
    stream, body = MockStream(sponge), sponge.body
    story = [(*readings(stream, i), stream.robot(i)[0][0]) for i in (0, 0, *range(42, 76, 3))]
    closed = story[-1][2]
    placed: Pose = rigid_fit(story[0][1], body.mesh.vertices) @ closed.pose
    curve = squeeze_curve(body, Gripper(), placed, 0.95 * closed.opening)
    poses = graph.node.create_publisher(PoseStamped, "gripper_1/pose", 20)
    openings = graph.node.create_publisher(JointState, "gripper_1/opening", 20)
    tracker, pads = Tracker(graph, topic="surface"), graph.listen(PointCloud2, "pad_forces")
    moduli = []
    graph.node.create_subscription(Float64MultiArray, "modulus", moduli.append, LATCHED)

    def show(points, jaws, measured=True):
        def cloud(header):
            effort = [3 * float(curve.at(jaws.opening))] * 2 * measured
            poses.publish(PoseStamped(header=header, pose=pose_message(jaws.pose)))
            openings.publish(JointState(header=header, position=[jaws.opening], effort=effort))
            return make_cloud(header, XYZ, points)

        tracker.send(cloud, every=3)

    def pressing():
        return read_cloud(pads[-1], ("fx", "fy", "fz")) @ closed.pose.rotation[:, 1]

    graph.start("estimator", model="sponge")
    for points, _, jaws in story:
        show(points, jaws)
    force = 3 * curve.at(closed.opening) * np.array([-1, 1])
    graph.repeat(
        lambda: show(story[-1][0], closed),
        lambda: moduli and pads and pads[-1].width and pressing() == pytest.approx(force, rel=1e-4),
        0.2,
    )
    modulus, deviation = moduli[-1].data
    assert modulus == pytest.approx(3 * body.material.young_modulus, rel=0.15)
    assert 0.05 * modulus < deviation < 0.25 * modulus
    assert pressing() == pytest.approx(force, rel=1e-4)

    graph.repeat(
        lambda: show(story[-1][0], closed, measured=False),
        lambda: pressing() != pytest.approx(force, rel=1e-4),
    )
    assert pressing() == pytest.approx(force, rel=0.15)  # from the opening and the new modulus
    assert graph.stop("estimator") == [0]
    assert not graph.says("estimator", "Traceback")
