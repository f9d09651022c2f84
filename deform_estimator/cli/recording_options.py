"""The options that the commands which read recordings share."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from math import hypot, isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deform_estimator.cli.arguments import with_options
from deform_estimator.core.units import METRES_PER_UNIT, metres_per
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.core.gripper import Gripper
    from deform_estimator.core.pose import Pose
    from deform_estimator.workflow.recordings.shot import Reading

Seven = tuple[float, float, float, float, float, float, float] | None
POSE = "X Y Z QX QY QZ QW"


Overlay = Annotated[
    Path | None, typer.Option(help="Draw on the images: an .mp4 or .avi, or a .png of one frame.")
]
Near = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="U V", help="A pixel on the object, at first.", show_default=False),
]
GripperName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="robotiq_2f85, franka_hand or a file: read it from a bag's joint_states and TF.",
    ),
]
Fingers = Annotated[
    tuple[float, float, float] | None,
    typer.Option(
        metavar="LENGTH WIDTH THICKNESS",
        help="The size of the gripper's fingers, if not 50, 20 and 10 mm.",
        show_default=False,
    ),
]


def _reading(
    camera_info: Annotated[
        Path | None, typer.Option(help="A calibration, or only K; else the recording's own.")
    ] = None,
    depth: Annotated[
        str | None,
        typer.Option(help="A bag's depth topic, a depth image, a folder of them, or none."),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="HZ", help="Frames a second, where no stamps say so; 30 by default."),
    ] = None,
    grippers: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="A CSV of frame,x,y,z,qx,qy,qz,qw,opening."),
    ] = None,
    depth_error: Annotated[
        float | None, typer.Option(help="The depth's error as a fraction of the distance.")
    ] = None,
    depth_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="What a depth of 1 means: mm, m, or as in 0.1mm."),
    ] = None,
    depth_along_ray: Annotated[
        bool, typer.Option("--depth-along-ray", help="The depth is the range, and not z.")
    ] = False,
    depth_camera_info: Annotated[
        Path | None, typer.Option(help="The depth camera's calibration, to align its images.")
    ] = None,
    depth_pose: Annotated[
        Seven,
        typer.Option(
            metavar=POSE,
            help="The depth camera's pose in the colour camera's optical frame, in metres.",
            show_default=False,
        ),
    ] = None,
    image_topic: Annotated[
        str | None, typer.Option(help="The topic, in a bag of several cameras.")
    ] = None,
    rectified: Annotated[
        bool, typer.Option("--rectified", help="The images are undistorted already.")
    ] = False,
    snapshot: Annotated[
        Path | None, typer.Option(help="The natural features that `pick` saved.")
    ] = None,
) -> "Reading":
    from deform_estimator.vision.locator import DEPTH_ERROR_RANGE
    from deform_estimator.workflow.recordings.shot import Reading

    low, high = DEPTH_ERROR_RANGE
    if depth_error is not None and not low <= depth_error <= high:
        raise DeformError(
            f"--depth-error is {depth_error:g}; give {low} to {high}, as in 0.003 for 0.3 %"
        )
    if rate is not None and not 0.01 <= rate < 10_000:
        raise DeformError(f"--rate is {rate:g}; give the frames a second, as in 15")
    return Reading(
        camera_info,
        rectified,
        depth,
        image_topic,
        snapshot=snapshot,
        depth_error=depth_error,
        depth_unit=_depth_metres(depth_unit),
        depth_camera_info=depth_camera_info,
        colour_from_depth=given_pose("--depth-pose", depth_pose),
        depth_along_ray=depth_along_ray,
        rate=rate,
        gripper_table=grippers,
    )


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that make its keyword argument `reading`."""
    return with_options("reading", _reading, command)


def _depth_metres(unit: str | None) -> float | None:
    """Return a `--depth-unit` in metres: a unit, a number with a unit, or a number of metres."""
    if unit is None:
        return None
    text = unit.strip().lower()
    name = max((name for name in METRES_PER_UNIT if text.endswith(name)), key=len, default="")
    with suppress(ValueError):
        metres = float(text.removesuffix(name) or 1) * METRES_PER_UNIT.get(name, 1.0)
        if 1e-7 < metres <= 1:
            return metres
    raise DeformError(f"--depth-unit is {unit!r}; give mm, m, or a part of one, as in 0.1mm")


def given_gripper(name: str | None, fingers: Sequence[float] | None, unit: str) -> "Gripper":
    """Return the gripper of `--gripper` and `--fingers`, whose sizes are in `unit`."""
    from deform_estimator.core.gripper import Gripper
    from deform_estimator.core.gripper_file import load_gripper

    gripper = load_gripper(name) if name else Gripper()
    if not fingers:
        return gripper
    length, width, thickness = (metres_per(unit) * each for each in fingers)
    return replace(gripper, finger_length=length, finger_width=width, finger_thickness=thickness)


def given_pose(option: str, numbers: Sequence[float] | None, scale: float = 1.0) -> "Pose | None":
    """Return the pose of an `option`, if it was given. Its position is in `scale` metres."""
    import numpy as np
    from scipy.spatial.transform import Rotation

    from deform_estimator.core.pose import Pose

    if numbers is None:
        return None
    if not all(map(isfinite, numbers)) or abs(hypot(*numbers[3:]) - 1) > 0.01:
        raise DeformError(f"{option} needs a position and a unit quaternion: {POSE}")
    return Pose(Rotation.from_quat(numbers[3:]).as_matrix(), np.array(numbers[:3]) * scale)


def deliver(
    output: Path | None, as_json: bool, header: Sequence[str], texts: Iterable[str]
) -> None:
    """Write the table, unless only the JSON summary is to go to standard output."""
    from deform_estimator.workflow.tables import write_texts

    remaining = iter(texts)
    first = list(islice(remaining, 1))  # bad input is refused before a header is printed
    if output is None and as_json:
        deque(remaining, maxlen=0)
    else:
        write_texts(output, header, chain(first, remaining))
