"""One frame of a recording, and the settings with which recordings are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera

BAGS = {".bag", ".active", ".mcap", ".db3", ".zstd"}
USUAL_RATE = 30.0  # frames a second, where a recording has no clock


@dataclass(frozen=True, eq=False)
class Shot:
    """Frame `index` of `total` (0 if unknown), taken at `stamp` seconds in the optical `frame`."""

    index: int
    total: int
    stamp: float
    frame: str
    image: Pixels  # (h, w, 3) BGR, or (h, w) grey
    depth: Floats | None  # (h, w) metres, aligned with the image; NaN where there is none
    camera: Camera | None
    truth: Floats | None = None  # (n, 3) the vertices on a bag's `ground_truth`, at this stamp
    grippers: tuple[Jaws, ...] = ()
    number: int | None = None  # that counts the frames in the name of its file
    mask: Bools | None = None  # (h, w) a segmenter's pixels of the object
    further_masks: Sequence[Bools | None] = ()  # the same, of each further object


@dataclass(frozen=True)
class Reading:
    """What a recording may not say itself. A bag's topics are found where they are not given."""

    camera_info: Path | None = None
    rectified: bool = False
    depth: str | None = None  # a bag's topic, a depth image, a folder of them, or "none"
    image_topic: str | None = None
    frame: str = "camera"  # a bag has its own
    snapshot: Path | None = None  # how the natural features look
    depth_error: float | None = None  # as a fraction of the distance
    depth_unit: float | None = None  # metres for a reading of 1
    depth_camera_info: Path | None = None  # for depth that is not aligned with colour
    colour_from_depth: Pose | None = None  # likewise
    gripper: Gripper | None = None  # the size of a bag's grippers; without it they are not read
    depth_along_ray: bool = False  # whether a reading is the range, and not z
    rate: float | None = None  # frames a second, where there are no stamps
    gripper_table: Path | None = None  # their poses and openings, in place of a bag's
    unit: str = "mm"  # of that table, where its headings state none
    mask: Path | None = None  # a folder of masks, for some frames or all
    further_masks: Sequence[Path | None] = ()  # the same, or None, for each further object
    own_masks: bool = False  # whether a layout's own masks serve in place of those

    def camera(self) -> Camera | None:
        """Return the camera of `camera_info`, if that is given."""
        return load_camera(self.camera_info, self.rectified) if self.camera_info else None
