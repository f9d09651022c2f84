"""What is being done to the object. A deformation needs a cause: a touch, a lift or a gripper."""

import numpy as np

from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.robot import Robot


class Handling:
    """Knows when the object was last `followed`, when it last `moved`, and what acts on it."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.followed = self.moved = -np.inf
        self._wobbles = -np.inf  # until when it may, from having been handled
        self._rested = Pose()  # where it was last found, or fitted with no load
        self._strained = np.inf  # since when it has lain another way, bent with nothing touching it

    def restart(self) -> None:
        """Take the object as found anew."""
        self._strained = np.inf

    def leaves_alone(self, comparison: Comparison, stamp: float, starting: bool) -> bool:
        """Whether nothing but the table acts on the object, or has just done so."""
        # A finger must approach. What seems to touch in a single frame is a fault of the depth.
        lasting = starting or bool(self._robot.holders) or self._wobbles >= self.followed
        return stamp > self._wobbles and not (lasting and self._disturbs(comparison))

    def note(self, comparison: Comparison, stamp: float, seconds: float) -> None:
        """Take in a finished fit. A load outlasts its cause, the more so after a long one."""
        if self._disturbs(comparison):
            left = max(self._wobbles - stamp + seconds, 0) + seconds / 2
            self._wobbles = stamp + min(left, tuning.WOBBLE)

    def check_tumble(self, fitted: Fit, findings: Findings, stamp: float, starting: bool) -> None:
        """A fast turn can leave a wrong pose, which only a bend then fits to the picture."""
        assert findings.comparison is not None
        view, disturbed = fitted.view, self._disturbs(findings.comparison)
        pose, bent = view.world_from_object, np.square(view.bending).sum(axis=1)
        if starting or (fitted.load < tuning.AT_REST and not disturbed):
            self._rested = pose
        turned = np.vdot(pose.rotation, self._rested.rotation) < 1 + 2 * np.cos(tuning.TUMBLE)
        if disturbed or not (turned or bent.mean() > (tuning.VAGUEST * view.subject.size) ** 2):
            self._strained = np.inf
            return
        self._strained = min(self._strained, stamp)
        findings.variance += bent / 2
        findings.rivalry += bent.max()

    def has_tumbled(self, stamp: float) -> bool:
        """Whether such a bend has lasted too long to be real."""
        return stamp - self._strained > tuning.UNCAUSED

    def _disturbs(self, comparison: Comparison) -> bool:
        view = comparison.view
        lifted = view.subject.free and comparison.window.table and not comparison.lying
        return bool(self._robot.holders or lifted or is_kept_bent(view) or comparison.touched)


def is_kept_bent(view: View) -> bool:
    """Whether a slender body is bent, as the table's friction alone can keep it."""
    subject = view.subject
    return subject.slender and subject.prior.load(view.coefficients) > tuning.AT_REST**2 / 4
