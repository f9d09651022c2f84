"""A table of markers as a model's observations, and their shapes where no pose is sought."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from deform_estimator.core.estimate import Estimate
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Observation
from deform_estimator.errors import ObservationError
from deform_estimator.estimation.estimator import Estimator
from deform_estimator.optics.camera import Camera
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Reading
from deform_estimator.workflow.replay.run import Clock
from deform_estimator.workflow.tables import MarkerTable

# What holds for tracked markers whose table states no deviations.
_PIXEL_SIGMA = 0.15
_USUAL_FOCAL = 600.0  # pixels, as at 640 x 480
_RANGE_ERROR = 0.02  # as a share of the range: that of a depth from a tag's size

_SHIFTED_FIXTURE = 4.0  # times the markers' noise

_log = logging.getLogger(__name__)


def match_names(path: Path, table: MarkerTable, layout: MarkerLayout) -> dict[str, int]:
    """Return the id of each name that the model has.

    `track` may have written tag numbers, and motion capture a subject's name, as in `Bar:m0`.
    """
    names, own = table.names, [marker.name for marker in layout.all]
    if not own:
        raise ObservationError(
            f"{path} is a table of markers, but the model has none; give a recording with depth"
        )
    ids = _matched(path, names, own, ":") or _matched(path, names, own, "_")
    if table.tracked:
        tags = {f"{m.tag}{end}": n for n, m in enumerate(layout.all) for end in ("", ".0")}
        ids = max(ids, {name: tags[name] for name in names if name in tags}, key=len)
    if not ids:
        raise ObservationError(
            f"{path}: none of its markers ({_some(names)}) is in the model ({_some(own)})"
        )
    if unknown := [name for name in names if name not in ids]:
        _log.warning("ignoring %d names that the model lacks: %s", len(unknown), _some(unknown))
    return ids


def _matched(path: Path, names: Sequence[str], own: Sequence[str], mark: str) -> dict[str, int]:
    """Give each marker its best name: as it is spelt, in another case, or after a prefix."""
    spellings: dict[int, dict[str, str]] = {}
    for index, marker in enumerate(own):
        ending = (mark + marker).casefold()
        free = [marker] if marker in names else [name for name in names if name not in own]
        spellings[index] = {name: "" for name in free if name.casefold() == marker.casefold()} or {
            name: name[: -len(ending)] for name in free if name.casefold().endswith(ending)
        }
    subjects = Counter(subject for each in spellings.values() for subject in each.values())
    ids: dict[str, int] = {}
    for index, each in spellings.items():
        most = max((subjects[subject] for subject in each.values()), default=0)
        best = [name for name, subject in each.items() if subjects[subject] == most]
        if len(best) > 1:
            raise ObservationError(
                f"{path}: marker {own[index]!r} may be any of {_some(best)}; keep only one"
            )
        ids |= dict.fromkeys(best, index)
    return ids


def table_observations(
    table: MarkerTable, ids: dict[str, int], camera: Camera | None, reading: Reading
) -> Iterator[tuple[str, Observation]]:
    """Yield each frame's label and observation. A tracked marker without a position is a ray.

    Its direction is in the table, or comes from its pixel and the `camera`.
    """
    if table.tracked and camera is None:
        stated = (np.isfinite(np.c_[frame.positions, frame.rays]).any() for frame in table)
        if not any(stated):
            raise ObservationError(
                "the tracked markers have pixels but no x,y,z. Give --camera-info to use their rays"
            )
    across_share = _PIXEL_SIGMA / (camera.focal if camera else _USUAL_FOCAL)
    usual = np.array([across_share, reading.depth_error or _RANGE_ERROR])
    clock, rate = Clock(), reading.rate or USUAL_RATE
    for index, frame in enumerate(table):
        positions, sigmas = frame.positions, frame.sigmas
        if frame.pixels is not None and frame.rays is not None:
            rays = np.column_stack([frame.rays, np.ones(len(positions))])
            bare = np.isnan(positions[:, 0])
            unknown = bare & np.isnan(rays[:, 0])
            if unknown.any():
                rays[unknown] = camera.rays(frame.pixels[unknown]) if camera else np.nan
            positions[bare], sigmas[bare, 1] = rays[bare], np.inf
            ranges = np.linalg.norm(positions, axis=1, keepdims=True)
            sigmas = np.where(np.isnan(sigmas), ranges * usual, sigmas)
            sigmas = np.maximum(sigmas, ranges * [0, reading.depth_error or 0])
        rows = [row for row, name in enumerate(frame.names) if name in ids]
        known = np.array([ids[frame.names[row]] for row in rows], dtype=np.int64)
        across, along = sigmas[rows].T
        stamp = clock(index / rate if np.isnan(frame.stamp) else frame.stamp)
        yield frame.label, Observation(known, positions[rows], across, along, stamp, reading.frame)


def estimate_in_place(
    model: Model, frames: Iterable[tuple[str, Observation]]
) -> Iterator[tuple[str, Estimate]]:
    """Estimate labelled frames that are already in the object's frame, each on its own."""
    estimator, layout = Estimator(model), model.markers
    count, planned, shift = len(layout.on_object), layout.positions, 0.0
    for label, observation in frames:
        positions = np.full(planned.shape, np.nan)
        positions[observation.ids] = observation.positions
        shift = np.nanmax(np.linalg.norm(positions - planned, axis=1)[count:], initial=shift)
        yield label, estimator.estimate(positions[:count])
    if shift > _SHIFTED_FIXTURE * layout.noise:
        _log.warning(
            "fixture markers lie up to %.1f mm from their places. "
            "To take the object's pose from them, add --from-fixture",
            1e3 * shift,
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
