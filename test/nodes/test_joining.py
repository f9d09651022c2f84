"""One image's messages on several topics become one observation."""

from dataclasses import replace

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.observation import Corners, Observation, Picture
from deform_estimator.errors import ObservationError
from deform_estimator.nodes.clouds import UNLOADED, XYZ, make_cloud, read_observation
from deform_estimator.nodes.estimator.joining import Joiner
from deform_estimator.nodes.messages.evidence import evidence_clouds, read_evidence


def header(number, frame="camera"):
    return Header(stamp=Time(sec=5, nanosec=number * 10**7), frame_id=frame)


def send(joiner, number, *topics, frame="camera"):
    for topic in topics:
        joiner.add(topic, PointCloud2(header=header(number, frame)))


def taken(joiner):
    bundles = [(b.header.stamp.nanosec // 10**7, sorted(b.clouds)) for b in joiner.ready]
    joiner.ready.clear()
    return bundles


@pytest.mark.parametrize("masked", [False, True])
def test_an_observation_comes_back_whole_from_its_clouds(masked):
    random = np.random.default_rng(0)
    points, sigma = random.random((3, 4, 3)), np.array([1, 2, 3, np.inf])
    matrix = np.array([[610, 0, -35.5], [0, 612, 80.25], [0, 0, 1]])
    depth, colour = random.random((5, 7), np.float32), random.integers(0, 256, (5, 7, 3), np.uint8)
    depth[2, 3] = np.nan
    seen = replace(
        Observation(np.arange(4), points[0], sigma / 2, sigma, 5.0, "camera"),
        picture=Picture(matrix, depth, colour, depth > 0.5 if masked else None),
        corners=Corners(np.array([3, 5, 8, 2**25 + 1]), points[1]),
        near=points[2, 0],
    )
    clouds = evidence_clouds(header(0), seen, markers=True)
    back = read_evidence(header(0), clouds)
    assert clouds["observations"].width == 4
    for name in ("ids", "positions", "sigma_along", "stamp", "near"):
        np.testing.assert_allclose(getattr(back, name), getattr(seen, name), rtol=1e-6)
    np.testing.assert_allclose(back.picture.matrix, matrix, rtol=1e-6)
    np.testing.assert_allclose(back.corners.rays, points[1], rtol=1e-6)
    np.testing.assert_array_equal(back.corners.ids, seen.corners.ids)
    for name in ("depth", "colour", "mask"):
        np.testing.assert_array_equal(getattr(back.picture, name), getattr(seen.picture, name))
    clouds["picture"].width += 1
    with pytest.raises(ObservationError, match="no padding"):
        read_evidence(header(0), clouds)


def test_one_cloud_may_hold_markers_and_points_with_a_place():
    rows = np.array([[1, 1, 1, 7, np.nan, np.nan, np.nan], [2, 2, 2, 0, 0.5, 0.25, 0]])
    seen = read_observation(make_cloud(header(0), (*XYZ, "id", *UNLOADED), rows))
    assert (seen.ids.tolist(), seen.positions.tolist()) == ([7], [[1, 1, 1]])
    assert seen.features.places.tolist() == [[0.5, 0.25, 0]]
    with pytest.raises(ObservationError, match="no field unloaded_y, unloaded_z"):
        read_observation(make_cloud(header(0), (*XYZ, "unloaded_x"), rows[:, :4]))


def test_a_bundle_goes_with_its_last_message_in_any_order_and_cameras_stay_apart():
    joiner = Joiner(lambda: {"surface", "cues"})
    send(joiner, 1, "surface")
    send(joiner, 1, "cues", frame="side")
    assert taken(joiner) == []
    send(joiner, 1, "cues")
    assert [bundle.header.frame_id for bundle in joiner.ready] == ["camera"]
    send(joiner, 1, "surface", frame="side")
    assert taken(joiner) == [(1, ["cues", "surface"])] * 2


def test_a_topic_that_stops_is_waited_for_once_and_is_joined_again_when_it_returns():
    joiner = Joiner(lambda: {"observations", "surface"})
    for number in range(3):
        assert taken(joiner) == []
        send(joiner, number, "observations")
        joiner.tick()
    assert taken(joiner) == [(2, ["observations"])]
    send(joiner, 3, "observations", "surface")
    assert taken(joiner) == [(3, ["observations"])]
    send(joiner, 4, "observations", "surface")
    assert taken(joiner) == [(4, ["observations", "surface"])]


def test_a_lost_message_costs_one_image_and_only_the_newest_surface_waits():
    joiner = Joiner(lambda: {"surface", "cues"})
    send(joiner, 1, "cues")
    for number in range(2, 30):
        send(joiner, number, "cues", "surface")
    for _ in range(5):
        joiner.tick()
    assert taken(joiner) == [(29, ["cues", "surface"])]


def test_a_topic_that_always_comes_too_late_is_named_and_holds_nothing_up_for_good():
    joiner, handled = Joiner(lambda: {"observations", "surface"}), []
    for number in range(10, 14):
        send(joiner, number, "observations")
        joiner.tick()
    for number in range(14, 20):
        send(joiner, number, "observations")
        joiner.tick()
        handled += taken(joiner)
        with pytest.raises(ObservationError, match=r"surface .* came too late"):
            send(joiner, number - 12, "surface")
    assert [number for number, _ in handled][-6:] == [*range(14, 20)]
