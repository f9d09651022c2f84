"""What is known of an object and its bench before any frame, and outlasts a track."""

from dataclasses import dataclass

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.evidence.markers import MarkerSites
from deform_estimator.estimation.finding.finder import Finder
from deform_estimator.estimation.registration.at_rest import Registration
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.rest_shape import RestShape


@dataclass(frozen=True, eq=False)
class Bench:
    """The `given` pose is the object's for the primary camera."""

    subject: Subject
    finder: Finder
    sites: MarkerSites
    registration: Registration | None
    given: Pose | None
    gripper: Gripper
    rest_shape: RestShape | None  # for a free body without markers, whose own shape is learnt
    calibration: float  # the cameras' relative error
    fixed_frame: bool  # whether every camera comes with its pose in one frame

    @property
    def has_given_clamp(self) -> bool:
        """Whether the user has stated where the clamp is."""
        return self.given is not None and not self.subject.free

    @property
    def has_reference(self) -> bool:
        """Whether anything can calibrate a camera. A soft object's own size is too ill known."""
        return len(self.sites.places) > 0 or self.has_given_clamp
