"""A source of estimates for the closed loop: the stereo camera, the tracker and the estimator."""

from dataclasses import replace
from itertools import count

import numpy as np

from deform_estimator.core.pose import Pose
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.simulation.motion import Moment, Motion
from deform_estimator.simulation.physics import end_holds
from deform_estimator.simulation.stories import downward
from deform_estimator.simulation.stream import MockStream, StreamSettings
from rigs.mock_run import follow

REACH = 0.06  # metres by which the object may move and stay in view


class Filmed(Motion):
    """The plant as it is now, with a gripper on each end that it holds."""

    def __init__(self, plant):
        body = plant.truth.model.body
        self.mesh, self.down, self.period = body.mesh, downward(body), np.inf
        self._plant, self._ties = plant, plant.truth.tie(None)
        self._holds = end_holds(body)
        shifts = REACH * np.concatenate([np.eye(3), -np.eye(3)])
        self.extremes = self.at(0.0).vertices + shifts[:, None]

    def at(self, time):
        vertices = self._plant.at(self._ties)
        return Moment(vertices, tuple(hold.jaws_on(vertices) for hold in self._holds))


def filming(model, motion, random, **faults):
    """Return the function that films `motion`, and gives the estimate, its pose and the table.

    They are in the motion's frame, as the robot has calibrated that. `faults` are settings of the
    stream. The estimator is told the first pose, since a bare bar looks the same from four sides.
    """
    settings = StreamSettings(seed=int(random.integers(2**31)), **faults)
    bare = replace(model.markers, on_object=(), on_fixture=(), on_board=False)
    stream = MockStream(replace(model, markers=bare), settings, motion)
    estimator = LiveEstimator(stream.model, stream.scene.mount, gripper=stream.gripper)
    steps = follow(stream, map(stream.frame, count()), estimator=estimator, grippers=True)
    world_from_camera = stream.world_from_robot()

    def look():
        result = next(steps).result
        pose = world_from_camera @ (result.sensor_from_object or Pose())
        return result.estimate, pose, result.support and result.support.moved(world_from_camera)

    return look


def from_images(model, plant, random, **faults):
    """Return the function that films the plant, and gives the estimate and pose in its frame."""
    look = filming(model, Filmed(plant), random, **faults)
    return lambda: look()[:2]
