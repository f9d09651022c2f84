"""Why an estimate has its status: a short fixed code for programs, and a remedy for people."""

from enum import StrEnum
from typing import NamedTuple, Self

from deform_estimator.errors import RegistrationError


class Code(StrEnum):
    """A kind of cause. It compares equal to its text."""

    remedy: str

    def __new__(cls, text: str, remedy: str = "") -> Self:
        code = str.__new__(cls, text)
        code._value_, code.remedy = text, remedy
        return code

    CONFIRMED = "confirmed", ""

    PART_UNSEEN = "part_unseen", "Uncover that part, or add a camera that sees it."
    PART_MISSING = "part_missing", "Do not rely on that part. Check that the mesh is the object's."
    PART_EXTRA = (
        "part_extra",
        "Move what touches the object there, or check that the mesh is whole.",
    )
    SIZE_DIFFERS = "size_differs", "Check the mesh's size, and the depth camera's scale."
    AMBIGUOUS = "ambiguous", "Turn the object a little, or give its pose."
    MOTION_UNSEEN = "motion_unseen", "Bring an end into view, or give the object some texture."
    SYMMETRIC = "symmetric", "Give the object's pose, or add a marker."
    BEYOND_TRAINING = "beyond_training", "Load the object less, or train it with a longer reach."
    SLIPPED = "slipped", "Tighten the clamp or the grip."
    MARKER_HIDDEN = "marker_hidden", "Uncover the marker."
    MARKER_WRONG = "marker_wrong", "Check that each marker is where the model has it."
    UNREGISTERED = "unregistered", "Let go of the object, and register."
    POSE_UNCONFIRMED = "pose_unconfirmed", "Bring the fixture's markers into view."
    GRIPPER_LEFT_OUT = (
        "gripper_left_out",
        "Check the gripper's frame, size and hand-eye calibration.",
    )
    CAMERA_FAULT = "camera_fault", "Check that camera's driver, calibration and clock."
    CAMERAS_DISAGREE = "cameras_disagree", "Check whether a camera has been moved."
    TABLE_TILTED = "table_tilted", "Check the fixed frame, and that the image's frame is optical."
    CONTRADICTED = "contradicted", "Let the object rest in clear view."
    TANGLED = "tangled", "Lay the object out flat, and check that it is whole."
    TOO_VAGUE = "too_vague", "Bring more of the object into view, or move the camera nearer."

    NOT_IN_VIEW = "not_in_view", "Put the object in front of the camera."
    COVERED = "covered", "Uncover the object."
    OTHER_SHAPE = "other_shape", "Put the object in clear view. If it is there, check its mesh."
    OTHER_SIZE = "other_size", "Check the recipe's unit, and the depth's."
    OTHER_LOOK = "other_look", "If that is the object, point at it."
    LOOKALIKE = "lookalike", "If that is the object, point at it."
    NO_DEPTH = "no_depth", "Give a depth image in which the object has readings, or use markers."
    NO_POSE = "no_pose", "Show more markers, give the object's pose, or register."
    NO_INPUT = "no_input", "Check the topics and the messages on them."


class Cause(NamedTuple):
    """A code, and a sentence that says what happened."""

    code: Code
    text: str


class LostError(RegistrationError):
    """There is no shape in this frame, for a cause that has a code."""

    def __init__(self, code: Code, text: str) -> None:
        super().__init__(text)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[Code, str]]:
        return type(self), (self.code, str(self))
