"""Plans grasps in a process of their own."""

from collections.abc import Callable, Sequence

from scipy import constants

from deform_estimator.core.arrays import Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Support
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.grasping.planner import Grasp, GraspPlanner, Gripper
from deform_estimator.nodes.estimator.worker import Worker


class GraspWorker(Worker[list[Grasp]]):
    """It is offered the arguments of `GraspPlanner.plan`, gravity's direction and the modulus.

    A `soft` worker simulates each grasp's squeeze, which needs numba.
    """

    def __init__(self, model: Model, gripper: Gripper, count: int, soft: bool = False) -> None:
        super().__init__("grasp planner", _planner, soft, model, gripper, count)


def _planner(soft: bool, model: Model, gripper: Gripper, count: int) -> Callable[..., list[Grasp]]:
    if not soft:
        rigid = GraspPlanner(model, gripper, count)
        return lambda *request: rigid.plan(*request[:3])
    from deform_estimator.grasping.soft import SoftGraspPlanner

    planner = SoftGraspPlanner(model, gripper, count)

    def plan(
        estimate: Estimate,
        support: Support | None,
        holders: Sequence[tuple[Pose, float]],
        down: Floats | None,
        young_modulus: float,
    ) -> list[Grasp]:
        planner.use_modulus(young_modulus)
        gravity = None if down is None else constants.g * down
        return planner.plan(estimate, support, holders, gravity)

    return plan
