"""The whole shape of an object from the positions of its markers, one instant at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.causes import Code
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.model import Model
from deform_estimator.core.storage import load_model
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites
from deform_estimator.estimation.filter.dynamics import initial_state, pose_jump
from deform_estimator.estimation.filter.solve import fit
from deform_estimator.estimation.filter.view import OBJECT, WORLD
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.status.assessment import assess
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.pca import in_a_line

_FARTHEST = 100.0  # object sizes; a marker beyond is as wrong as one there
_FINEST = 1e-7  # of the size: no marker is believed to better than this


class Estimator:
    """Runs the filter on one frame of markers. It keeps no state between estimates."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._subject = subject = Subject(model)
        self._sites = MarkerSites(subject)
        count = self._sites.count
        self._usual: tuple[Floats, Floats] = (
            np.full((count, 3), model.markers.noise**-2.0),
            np.tile(np.eye(3), (count, 1, 1)),
        )
        self._state = initial_state(subject)
        if not subject.free:  # the positions are in the clamp's own frame, so it has no play there
            self._state.information *= 100
        self._events = (
            []
            if subject.free
            else [replace(pose_jump(subject, OBJECT), log_odds=tuning.SLIP_WITHOUT_PAST)]
        )

    @classmethod
    def load(cls, model: str | Path) -> "Estimator":
        """Load a model file, or a shipped model by its name."""
        return cls(load_model(model))

    def estimate(self, positions: ArrayLike, information: ArrayLike | None = None) -> Estimate:
        """Estimate from `positions` (markers, 3): object frame, metres, id order, NaN if unseen.

        `information` (markers, 3, 3) is each position's inverse covariance. It is zero along a
        ray without depth. Without it, the model's own noise holds. A free body may be anywhere,
        and its vertices are given where its markers are.
        """
        subject, count = self._subject, self._sites.count
        places = _array(positions, (count, 3), "positions")
        seen = np.asarray(np.isfinite(places).all(axis=1))
        sharpness, axes = self._usual
        if information is not None:
            sharpness, axes = _principal(_array(information, (count, 3, 3), "information"), seen)
            seen &= sharpness.any(axis=1)
        ids = np.flatnonzero(seen)
        if not len(ids) or (subject.free and in_a_line(self._sites.places[ids])):
            reason = "a free body needs three markers" if len(ids) else "no marker is seen"
            return Estimate.lost(len(self.model.rest), count, reason, Code.MARKER_HIDDEN)
        limit, state = _FARTHEST * subject.size, self._state
        if subject.free:
            places = places[ids].clip(-1e6, 1e6)
            state, pose = state.copy(), rigid_fit(self._sites.places[ids], places)
            state.place(OBJECT, pose, subject.centre, subject.twist(1))
        else:
            places = subject.centre + (places[ids] - subject.centre).clip(-limit, limit)
        axes, sharpness = axes[ids], sharpness[ids]

        def read(expected: Floats, slack: float) -> tuple[Floats, Floats]:
            slack += (_FINEST * subject.size) ** 2
            return places, axes * np.sqrt(sharpness / (1 + slack * sharpness))[..., None]

        markers = Markers(self._sites, ids, read)
        fitted = fit(subject, state, WORLD, markers, events=self._events)
        found = assess(fitted, markers, Findings())
        return found.in_sensor_frame() if subject.free else found.estimate


def _array(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ObservationError(f"{name} must be numbers of shape {shape}: {error}") from error
    if array.shape != shape:
        raise ObservationError(
            f"{name} has shape {array.shape}, but the model's {shape[0]} markers need {shape}; "
            "give NaN for a marker that is not seen, and leave out fixture markers"
        )
    return array


def _principal(information: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """Return the principal values (m, 3) of the `information`, largest first, and their axes."""
    information = np.where(seen[:, None, None], information, 0.0)
    if not np.isfinite(information).all():
        raise ObservationError("the information of a seen marker must be finite")
    values, axes = np.linalg.eigh(information)
    if (values[:, 0] < -1e-6 * values[:, 2]).any():
        raise ObservationError("each marker's information must be positive semi-definite")
    values = np.where(values > 1e-9 * values[:, 2:], values, 0.0)
    return values[:, ::-1], axes.transpose(0, 2, 1)[:, ::-1]
