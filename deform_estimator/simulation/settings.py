"""What a mock stream shows, and what is wrong with its camera and its bench."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from deform_estimator.errors import DeformError


def _setting(default: Any, meaning: str, *allowed: float | str) -> Any:
    """Describe a field. `allowed` is its lowest and highest number, or its choices."""
    return field(default=default, metadata={"meaning": meaning, "allowed": allowed})


@dataclass(frozen=True)
class StreamSettings:
    """The defaults give the benchmark stream. Lengths are in metres, and angles in radians."""

    width: int = _setting(640, "Pixels across the image", 64, 3840)
    height: int = _setting(480, "Pixels down the image", 64, 2160)
    rate: float = _setting(30.0, "Frames a second", 0.1, 1000)
    seed: int = _setting(0, "Chooses the paths, the noise and the bench", 0, 2**31)

    # The camera.
    stereo: bool = _setting(True, "Give the depth a stereo camera's error, shadows and holes")
    depth_noise: float = _setting(0.0, "One deviation of independent noise in depth", 0, 0.1)
    colour_noise: float = _setting(2.0, "One deviation of the colours, in grey levels", 0, 50)
    distortion: float = _setting(0.0, "Barrel distortion: minus plumb_bob's k1", 0, 0.2)
    blur: float = _setting(0.0, "One deviation of the blur, in pixels", 0, 10)
    light: float = _setting(0.0, "The fraction by which the light dims, unevenly", 0, 0.9)
    depth_holes: float = _setting(0.0, "The fraction of pixels without depth", 0, 1)
    depth_edges: bool = _setting(False, "Smear the depth across outlines")
    dropped: float = _setting(0.0, "The fraction of frames that never arrive", 0, 0.95)
    sway: float = _setting(0.0, "The angle by which the camera swings about the scene", 0, 0.3)
    distance: float = _setting(0.0, "The least distance from the camera to the object", 0, 10)
    orbit: tuple[float, ...] = _setting(
        (0.0,) * 2, "Move the camera around the scene: right, up", -3.2, 3.2
    )
    camera: int = _setting(1, "The camera's number; each has its own noise and errors", 1, 100)

    # The scene.
    gripper: bool = _setting(True, "Show grippers")
    passing: bool = _setting(True, "Before a clamped object's markers, a gripper only passes by")
    large_gripper: bool = _setting(False, "Give the grippers a housing that hides more")
    plain: bool = _setting(False, "Give the object one colour and no texture")
    clutter: int = _setting(0, "Stray blobs and tags behind the object", 0, 200)
    table: bool = _setting(False, "Put a table under a clamped object; a free one always has one")
    boxes: int = _setting(0, "Boxes on the table", 0, 30)
    neighbour: bool = _setting(False, "Put a box on the table that touches the object")
    lookalike: bool = _setting(False, "Put a copy of the object behind it")

    # Errors of calibration, which last for the whole run.
    bench: bool = _setting(False, "Draw the errors of an uncalibrated bench, and add them")
    focal_error: float = _setting(0.0, "The stated focal length's relative error", -0.5, 0.5)
    depth_scale_error: float = _setting(0.0, "The depth's relative error", -0.5, 0.5)
    depth_tilt: tuple[float, ...] = _setting(
        (0.0,) * 2, "The depth's relative error at the right and the lower edge", -0.2, 0.2
    )
    depth_delay: float = _setting(0.0, "Seconds by which the depth lags the colour", -1, 1)
    wrong_marker: int = _setting(0, "The id of the marker that `marker_offset` moves", 0, 10**4)
    marker_offset: tuple[float, ...] = _setting(
        (0.0,) * 2, "How far that marker is off: right, down", -1, 1
    )
    marker_scatter: float = _setting(0.0, "How far each marker is off, along the object", 0, 1)
    fixture_scatter: float = _setting(0.0, "How far each fixture marker is off, any way", 0, 1)
    hand_eye_shift: tuple[float, ...] = _setting(
        (0.0,) * 3, "The robot's error in the camera's frame", -1, 1
    )
    hand_eye_turn: tuple[float, ...] = _setting((0.0,) * 3, "The same, as a rotation vector", -1, 1)

    # Mishaps, which last from `fault_start` to `fault_end`.
    fault_start: float = _setting(2.0, "The second at which the mishaps begin", 0, 1e9)
    fault_end: float = _setting(1e9, "The second at which the mishaps are undone", 0, 1e9)
    bump_shift: tuple[float, ...] = _setting(
        (0.0,) * 3, "The camera moves, along its own axes", -1, 1
    )
    bump_turn: tuple[float, ...] = _setting(
        (0.0,) * 3, "The camera turns, by a rotation vector", -3.2, 3.2
    )
    fixture_hidden: bool = _setting(False, "The fixture's markers vanish, half a second earlier")
    slip_shift: tuple[float, ...] = _setting(
        (0.0,) * 3, "The object slips, along its own axes", -1, 1
    )
    slip_turn: tuple[float, ...] = _setting((0.0,) * 3, "The object turns in its clamp", -3.2, 3.2)
    covered: bool = _setting(False, "A screen hides the object")
    away: bool = _setting(False, "The object is taken out of view")
    frozen: bool = _setting(False, "The images stand still, under fresh stamps")
    stamps: str = _setting("fresh", "What the stamps do", "fresh", "repeated", "zero")
    stamp_offset: float = _setting(0.0, "Seconds added to the stamps", -1e6, 1e6)

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, allowed = setting.name, setting.metadata["allowed"]
            value = getattr(self, name)
            if isinstance(setting.default, str):
                fits, wanted = value in allowed, ", ".join(allowed)
            else:
                low, high = allowed or (False, True)
                numbers, shape = np.asarray(value), np.shape(getattr(StreamSettings, name))
                fits = numbers.shape == shape and numbers.dtype.kind in "biuf"
                fits = fits and bool(((low <= numbers) & (numbers <= high)).all())
                wanted = f"{shape[0]} numbers from " if shape else ""
                wanted += f"{low} to {high}" if allowed else "true or false"
            if not fits:
                raise DeformError(f"the stream's {name} is {value}; use {wanted}")
            if isinstance(setting.default, tuple):
                object.__setattr__(self, name, tuple(map(float, value)))
        if self.fault_end < self.fault_start:
            raise DeformError("the stream's fault_end comes before its fault_start")

    def faulty(self, time: float) -> bool:
        """Say whether the mishaps are under way, `time` seconds in."""
        return self.fault_start <= time < self.fault_end


HARD = StreamSettings(
    colour_noise=4.0,
    distortion=0.15,
    blur=0.7,
    light=0.5,
    clutter=24,
    depth_holes=0.1,
    depth_edges=True,
    dropped=0.1,
    sway=0.1,
)
"""Every fault of the images at once."""

BENCH_FOCAL, BENCH_SCALE, BENCH_TILT, BENCH_MARKER = 0.005, 0.01, 0.003, 0.0015
"""One deviation of each error of the uncalibrated bench: three fractions, and metres."""


def with_changes(settings: StreamSettings, changes: Iterable[str]) -> StreamSettings:
    """Return the settings with `changes`, such as "bench=true" or "bump_turn=0,0.03,0"."""
    values: dict[str, Any] = {}
    for change in changes:
        name, _, text = (part.strip() for part in change.partition("="))
        if name not in vars(settings):
            (nearest,) = get_close_matches(name, vars(settings), n=1, cutoff=0)
            raise DeformError(f"the stream has no setting {name!r}; did you mean {nearest}?")
        kind = type(getattr(StreamSettings, name))
        try:
            if kind is tuple:
                values[name] = tuple(map(float, text.strip("[]()").split(",")))
            else:
                values[name] = (
                    {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
                )
        except (KeyError, ValueError):
            example = str(getattr(StreamSettings, name)).strip("()").replace(" ", "").lower()
            raise DeformError(f"cannot read {change!r}; write it as {name}={example}") from None
    return replace(settings, **values)


def with_bench_errors(settings: StreamSettings) -> StreamSettings:
    """Return the settings with the errors that `bench` draws for this camera added to its own."""
    draws = settings.bench * np.random.default_rng([settings.seed, settings.camera, 1]).normal(
        size=4
    )
    return replace(
        settings,
        focal_error=float(settings.focal_error + BENCH_FOCAL * draws[0]),
        depth_scale_error=float(settings.depth_scale_error + BENCH_SCALE * draws[1]),
        depth_tilt=tuple((settings.depth_tilt + BENCH_TILT * draws[2:]).tolist()),
    )
