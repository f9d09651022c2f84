"""The force on each grip by the robot's own travel since the grasp.

A robot knows its motion to a tenth of a millimetre, and a camera the shape to a few. Along a stiff
object those few are several times any limit on force.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SolverError
from deform_estimator.steering.predictor import Predictor, Solution
from deform_estimator.steering.supervisor import motions

_LINEAR_RANGE = 0.01  # of the body's size: the travel after which the FEM is solved again


class Travel:
    """An equilibrium whose grips follow the `grippers`, from the one that was `grasped`.

    `pose` is the object's then. The force at that moment is left out, as the camera told it.
    """

    def __init__(
        self, predictor: Predictor, grasped: Solution, pose: Pose, grippers: Sequence[Pose]
    ) -> None:
        self._predictor, self._tare, self._to_object = predictor, grasped.forces, pose.inverse()
        self._solution, self._linear = grasped, predictor.linearise(grasped)
        self._solved = self._tried = grippers

    def forces(self, grippers: Sequence[Pose]) -> tuple[Floats, Floats]:
        """Return the forces (g, 3), and their derivatives (g, 3, g, 2, 3) by a further step.

        The step is in the frame of the `grippers`. Where the FEM finds no equilibrium, the last
        one's first-order model goes on, which overstates the force of a body that has buckled.
        """
        if self._linear.length(self._step(self._tried, grippers)) > _LINEAR_RANGE:
            self._tried, step = grippers, self._step(self._solved, grippers)
            with suppress(SolverError):
                solution = self._predictor.moved(self._solution, step)
                self._linear = self._predictor.linearise(solution)
                self._solution, self._solved = solution, grippers
        linear, count = self._linear, len(grippers)
        forces = linear.forces - self._tare + linear.stiffness @ self._step(self._solved, grippers)
        return forces, linear.stiffness.reshape(count, 3, count, 2, 3) @ self._to_object.rotation

    def _step(self, before: Sequence[Pose], after: Sequence[Pose]) -> Floats:
        return np.ravel(self._to_object.rotate(motions(before, after)))
