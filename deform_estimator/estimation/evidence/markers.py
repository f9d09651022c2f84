"""Markers: tags, dots and motion capture. Each is a named point of the object or of its fixture."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.observation import Observation
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.points import Sightings, checked, sightings_of
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OFFSETS, View
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.embedding import embed, gradient_weights

Reader = Callable[[Floats, float], tuple[Floats, Floats]]
"""From expected points and a further variance, to positions and the roots of their information."""


class MarkerSites:
    """Where a model's markers are: at their plan, plus the `offsets` (all, 3) that were registered.

    What is still unknown of their places is the state's block of offsets.
    """

    def __init__(self, subject: Subject, offsets: Floats | None = None) -> None:
        layout = subject.model.markers
        self.count, self.names = len(layout.on_object), [marker.name for marker in layout.all]
        self.offsets = np.zeros((len(layout.all), 3)) if offsets is None else offsets
        self.registered = bool(self.offsets.any())
        self.places = layout.positions + self.offsets
        self.normals = np.array([marker.normal for marker in layout.all]).reshape(-1, 3)
        embedding = embed(subject.mesh, self.places[: self.count])
        self.points = subject.prior.points(embedding)
        self._corners = embedding.indices
        self._slopes = gradient_weights(subject.mesh, embedding)

    def sticking(self, deviations: Floats) -> Floats:
        """Return the offsets' information, for markers stuck `deviations` (all,) off their plan."""
        outward = self.normals[:, :, None] * self.normals[:, None]
        shapes = np.eye(3) + (tuning.OFF_THE_SURFACE**-2 - 1) * outward
        return np.asarray(block_diag(*(shapes / deviations[:, None, None] ** 2)))

    def local(self, view: View) -> tuple[Floats, Floats | None]:
        """Return the markers (all, 3) in the object's frame, or the world's for the fixture's.

        Where the state has offsets, also return how each marker follows its own (all, 3, 3).
        """
        places = np.concatenate([self.points.at(view.coefficients), self.places[self.count :]])
        if OFFSETS not in view.state.blocks:
            return places, None
        gradients = np.tile(np.eye(3), (len(places), 1, 1))
        gradients[: self.count] = view.vertices[self._corners].transpose(0, 2, 1) @ self._slopes
        return places + (gradients @ view.state[OFFSETS].reshape(-1, 3, 1))[..., 0], gradients

    def expected(self, view: View) -> Floats:
        """Return where the sensor should read each marker (all, 3)."""
        if not len(self.places):
            return self.places
        own, fixed = np.split(self.local(view)[0], [self.count])
        return np.concatenate([view.read(own), view.read(fixed, on_fixture=True)])


class Sticking:
    """Learns how far from their plan the object's markers were stuck, and the fixture's.

    It adds the offsets to a state, and keeps their prior at the most likely width (MacKay, 1992).
    """

    def __init__(self, sites: MarkerSites, state: State) -> None:
        self._groups = (np.arange(len(sites.places)) >= sites.count).repeat(3).astype(int)
        self._unit = sites.sticking(np.ones(len(sites.places)))
        state.add(OFFSETS, self._unit / tuning.STUCK_BY_HAND**2)

    def learn(self, state: State, mean: Floats, root: Floats) -> None:
        """Set the prior's width from a solve's `mean`, and its covariance, which is root' root."""
        span = state.blocks[OFFSETS].span
        offsets, spread = mean[span], root[:, span]
        known = 1 - ((spread @ state.prior[span, span]) * spread).sum(axis=0)
        squares = np.bincount(self._groups, offsets * (self._unit @ offsets))
        counts = np.bincount(self._groups, known.clip(0))
        variances = (squares + tuning.STICKING_BELIEF * tuning.STUCK_BY_HAND**2) / (
            counts + tuning.STICKING_BELIEF
        )
        state.prior[span, span] = self._unit / variances[self._groups]


def read_markers(observation: Observation, subject: Subject) -> tuple[Ints, Sightings]:
    """Return the ids that are seen, in order, and their sightings; or raise ObservationError.

    An unknown id, an id given twice and a position that is not finite count as hidden.
    """
    layout, ids = subject.model.markers, np.asarray(observation.ids)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise ObservationError(f"ids must be a row of integers, not {ids.dtype} of {ids.shape}")
    if not len(ids) + np.size(observation.positions):
        return ids.astype(np.int64), Sightings(np.zeros((0, 3)), *np.zeros((3, 0)))
    sightings, usable = sightings_of(
        checked("positions", observation.positions, (len(ids), 3)),
        checked("sigma_across", observation.sigma_across, ids.shape),
        checked("sigma_along", observation.sigma_along, ids.shape),
        layout.noise,
        2 * subject.size,
    )
    rows = np.flatnonzero(usable & (ids >= 0) & (ids < len(layout.all)))
    known, first, counts = np.unique(ids[rows], return_index=True, return_counts=True)
    return known[counts == 1].astype(np.int64), sightings[rows[first[counts == 1]]]


class Markers:
    """The markers with sorted `ids` (m,). The filter marks its outliers as `rejected`."""

    def __init__(self, sites: MarkerSites, ids: Ints, reader: Reader) -> None:
        self.sites, self.ids, self._reader = sites, ids, reader
        self.on_object: Bools = ids < sites.count
        self.rejected: Bools = np.zeros(len(ids), dtype=bool)
        self.loose = False  # if so, their places are not taken as exact
        self.trusted = False  # if so, none is left out
        self.roots: Floats = np.zeros((len(ids), 3, 3))

    def linearise(self, view: View) -> Rows:
        """Return three rows for each marker. Strain leaves its place open by the model's error."""
        if not len(self.ids):
            return Rows.none(view)
        slack = view.allowance.sum() / view.vertices.size if view.state.values.any() else 0.0
        sites, ids, split = self.sites, self.ids, int(self.on_object.sum())
        local, gradients = sites.local(view)
        own, fixed = local[ids[:split]], local[ids[split:]]
        expected = view.read(own)
        if len(fixed):
            expected = np.concatenate([expected, view.read(fixed, on_fixture=True)])
        positions, roots = self._reader(expected, slack)
        self.roots = roots
        residuals = (roots @ (positions - expected)[..., None])[..., 0]
        modes = sites.points.slopes(view.coefficients)[ids[:split]]
        rows = view.jacobian(own, modes, roots[:split])
        if len(fixed):
            rows = np.concatenate([rows, view.jacobian(fixed, None, roots[split:])])
        if gradients is not None:
            turns = view.sensor_from_object.rotation, view.sensor_from_world.rotation
            slopes = roots @ np.where(self.on_object[:, None, None], *turns) @ gradients[ids]
            columns = view.state.blocks[OFFSETS].span.start + 3 * ids[:, None, None] + np.arange(3)
            np.put_along_axis(rows, columns, slopes, axis=2)
        if view.is_camera and view.state.velocity.any():
            # A late depth image shows where the surface was, which a move along it does not change.
            normals = view.sensor_from_object.rotate(sites.normals[ids[:split]])
            along = roots[:split, 2]
            cosines = np.minimum(
                (normals * positions[:split]).sum(axis=1), -0.3 * np.abs(expected[:split, 2])
            )
            gains = (along * positions[:split]).sum(axis=1) / (cosines - 1e-12)
            late = view.jacobian(own, modes, (normals * gains[:, None])[:, None], true=True)[:, 0]
            residuals[:split, 2] -= view.delay(rows[:split, 2], late)
        return Rows(residuals.ravel(), rows.reshape(-1, rows.shape[2]))
