"""An estimate with the stamp and frame that its messages carry."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

from std_msgs.msg import Header

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.grasping.situation import Situation, Surroundings


@dataclass(frozen=True, eq=False)
class Shape:
    """The `situation` is in the object's frame, whose pose means nothing while it is lost."""

    header: Header
    situation: Situation
    sensor_from_object: Pose
    fixed_from_sensor: Pose | None = None  # with `fixed_frame`
    recorded: bool = False  # from a bag that plays without /clock
    sigma_of_place: float = float("nan")
    grippers: tuple[Jaws, ...] = ()  # all that are reported, in the object's frame
    views: Callable[[], tuple[Surroundings, ...]] = tuple  # worked out only to plan grasps

    @property
    def estimate(self) -> Estimate:
        """The estimate, in the object's frame."""
        return self.situation.estimate

    @property
    def simulated(self) -> bool:
        """Whether the observations came from the simulator. The frame's name survives a bag."""
        return bool(self.header.frame_id.startswith("simulated_camera"))

    def in_frame(self, fixed_frame: str) -> "Shape":
        """Return the same shape as if the sensor stood at `fixed_frame`, if one is named."""
        if not fixed_frame:
            return self
        pose = (self.fixed_from_sensor or Pose()) @ self.sensor_from_object
        header = Header(stamp=self.header.stamp, frame_id=fixed_frame)
        return replace(self, header=header, sensor_from_object=pose, fixed_from_sensor=Pose())


def status_values(model: Model, shape: Shape) -> dict[str, str]:
    """Return the keys and values of a `status` message."""
    estimate, now = shape.estimate, shape.situation
    values = {"reason": estimate.reason, "simulated": str(shape.simulated).lower()}
    values |= {"code": " ".join(dict.fromkeys(estimate.codes)), "remedy": estimate.remedy}
    values["recorded"] = str(shape.recorded).lower()
    if estimate.status != Status.LOST:
        names = [marker.name for marker in model.markers.on_object]
        values["hidden"] = ", ".join(compress(names, (~estimate.seen).tolist()))
        values["rejected"] = ", ".join(compress(names, estimate.rejected.tolist()))
        values["held_by"] = ", ".join(jaws.name for jaws in now.holders)
        if now.support is not None:
            table = now.support.moved(shape.sensor_from_object)
            values["table"] = " ".join(f"{number:.6f}" for number in (*table.up, table.height))
        for key, sigma in (("sigma_mm", estimate.sigma), ("sigma_shape_mm", now.sigma_shape)):
            if sigma is not None:
                values[key] = f"{1e3 * (sigma @ sigma / len(sigma)) ** 0.5:.2f}"
        values["sigma_place_mm"] = f"{1e3 * shape.sigma_of_place:.2f}"
    return values
