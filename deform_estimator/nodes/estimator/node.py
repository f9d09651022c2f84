"""The estimator node: evidence in, the whole shapes out. docs/nodes.md is its reference."""

from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray

from deform_estimator.core.estimate import Status
from deform_estimator.estimation import tuning
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.estimation.tuning import TIMEOUT
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.estimator.followed import FollowedObject, Workspace
from deform_estimator.nodes.estimator.planner import PLANNER_PARAMETERS
from deform_estimator.nodes.grippers import GRIPPER_PARAMETERS, stated_gripper
from deform_estimator.nodes.messages.conversions import LEVELS, checked_pose, report
from deform_estimator.nodes.parameters import MODELS, Parameter
from deform_estimator.nodes.rviz.view import VIEW_PARAMETERS
from deform_estimator.nodes.scope import Scope, load_scopes


class EstimatorNode(BaseNode):
    """Finds and follows each object, and publishes its shape with a status."""

    NAME = "estimator_node"
    PARAMETERS = (
        MODELS,
        Parameter(
            "frame",
            "",
            "The primary camera's frame, which outputs are in; empty for the first seen",
        ),
        Parameter(
            "pose",
            (),
            "The object's pose in `fixed_frame` if that is set, "
            "else in the primary camera's frame: x y z qx qy qz qw",
            per_object=True,
        ),
        Parameter(
            "registration",
            "",
            "A file that `register` writes, and that a restart reads",
            per_object=True,
        ),
        Parameter(
            "fixed_frame",
            "",
            "A TF frame that stands still with z up, and holds the planner's topics; needs tf2",
        ),
        Parameter(
            "calibration_error",
            tuning.CALIBRATION,
            "The cameras' relative error of scale, which sigma allows for",
            (0, 0.2),
        ),
        Parameter("smooth", True, "Filter jitter over time"),
        Parameter("timeout", TIMEOUT, "Seconds without input that make it `lost`", (0.1, 3600)),
        Parameter(
            "max_delay", 1.0, "Seconds by which a stamp may differ from the clock", (0.01, 3600)
        ),
        *GRIPPER_PARAMETERS,
        *PLANNER_PARAMETERS,
        *VIEW_PARAMETERS,
    )
    _refusals = None
    _workspace: Workspace | None = None

    def start(self) -> None:
        scopes = load_scopes(self)
        estimators = [_estimator(scope) for scope in scopes]
        if self.settings["fixed_frame"] or any(self.settings[p.name] for p in GRIPPER_PARAMETERS):
            self.tf.listen()
        self._workspace = workspace = self._workspace or Workspace(self)
        self._objects = [
            FollowedObject(scope, number, estimators[number], workspace)
            for number, scope in enumerate(scopes)
        ]

    def cannot_start(self, problem: str) -> None:
        super().cannot_start(problem)
        self._refusals = self._refusals or self.publisher(DiagnosticArray, "status")
        level, values = LEVELS[Status.LOST], {"reason": problem}
        self._refusals.publish(report(self.header(), "estimate", level, Status.LOST.value, values))

    def health(self) -> tuple[bytes, str]:
        levels, texts = zip(*(each.health() for each in self._objects), strict=True)
        return max(levels), "; ".join(texts)


def _estimator(scope: Scope) -> LiveEstimator:
    settings = scope.settings
    file = Path(settings["registration"]).expanduser()
    return LiveEstimator(
        scope.model,
        checked_pose(settings["pose"], "the parameter pose") if settings["pose"] else None,
        file if settings["registration"] and file.exists() else None,
        settings["smooth"],
        frame=settings["frame"],
        fixed_frame=settings["fixed_frame"],
        gripper=stated_gripper(settings),
        calibration_error=settings["calibration_error"],
    )
