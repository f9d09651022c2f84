"""The modulus from a recording in which a gripper squeezes the object."""

from collections.abc import Iterable

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, ObservationError
from deform_estimator.fem.squeeze import SqueezeFit
from deform_estimator.following import Scene
from deform_estimator.grasping.stiffness import ModulusGauge
from deform_estimator.vision.locator import DEPTH_ERROR
from deform_estimator.workflow.recordings.shot import Reading, Shot
from deform_estimator.workflow.replay.run import first_camera, follow, taught


def modulus_from(
    model: Model,
    shots: Iterable[Shot],
    gripper: Gripper,
    near: Floats | None = None,
    reading: Reading | None = None,
) -> SqueezeFit:
    """Follow the object from the pixel `near` (2,), and return the surest of its squeezes."""
    camera, shots = first_camera(shots)
    if camera is None:
        raise CameraError("the recording has no calibration; give one with --camera-info")
    reading = reading or Reading()
    scene = Scene([model], camera, gripper=gripper, depth_error=reading.depth_error or DEPTH_ERROR)
    taught(scene.followers[0].tracker, reading.snapshot)
    gauge = ModulusGauge(model, gripper)
    measured, usable, reason = False, False, ""
    for shot, (shape,) in follow(shots, scene, near):
        result = shape.result
        measured |= any(np.isfinite(jaws.force) for jaws in shot.grippers)
        reason = result.estimate.reason
        usable |= result.estimate.status.usable
        object_from_sensor = (result.sensor_from_object or Pose()).inverse()
        for jaws in shot.grippers:
            gauge.add(result.estimate, jaws.moved(object_from_sensor), shot.stamp)
    if not measured:
        raise ObservationError(
            "no gripper's force is recorded. A bag needs an effort in the JointState of the "
            "fingers, and a --grippers table needs the column force"
        )
    if not usable:
        raise ObservationError(f"the object is never followed: {reason}")
    if (fit := gauge.fit()) is None:
        raise ObservationError("no gripper closes on the object with a force while it is followed")
    return fit
