"""What the trained modes do not hold: the object's own rest shape, and local dents.

No mesh is exact. The rest shape may differ from it by its scales, and by a smooth relief along its
normal. How much it differs is learnt too (MacKay, 1992), so a good mesh stays as it is.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import vertex_normals
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.state import State, motion_jacobian
from deform_estimator.estimation.filter.view import DENTS, RELIEF, SCALES, SHAPE, View
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.sampling import spread_out

_PATCHES, _DENTS = 100, 6


class RestShape:
    """Learns two blocks of the state: the SCALES of a box of these `lengths` (3,), and the RELIEF.

    There is a scale along each side, and one for all three. A state lacks the relief if the mesh
    has proved as good as the camera.
    """

    def __init__(self, subject: Subject) -> None:
        mesh, skin, self._size, self._bulk = subject.mesh, subject.skin, subject.size, subject.bulk
        arms, outer = mesh.vertices - subject.centre, mesh.surface_vertices
        principal = np.linalg.svd(skin.places - skin.places.mean(axis=0), full_matrices=False)[2]
        boxes = [np.ptp(arms @ axes.T, axis=0).prod() for axes in (np.eye(3), principal)]
        axes = np.eye(3) if boxes[0] < 1.1 * boxes[1] else principal
        self.lengths = np.ptp(arms @ axes.T, axis=0)
        scales = np.dstack([(arms @ axes.T)[:, None] * axes.T, arms])

        # The normal keeps the two sides of a thin part apart.
        width = skin.spacing * (len(skin.places) / _PATCHES) ** 0.5
        normals = vertex_normals(mesh.vertices, mesh.triangles)[outer]
        places = np.hstack([arms[outer], width / 2 * normals])
        centres = spread_out(places, _PATCHES)
        patches = np.exp(-cdist(places, places[centres], "sqeuclidean") / width**2)
        patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-9
        gaps, nearest = cKDTree(arms[outer]).query(arms, min(6, len(outer)))
        shares = (gaps + 1e-6 * mesh.size) ** -2.0
        shares /= shares.sum(axis=1, keepdims=True)
        relief = np.einsum("nk,nkc,nkb->ncb", shares, normals[nearest], patches[nearest])
        self._fields = {SCALES: _without_rigid(scales, arms), RELIEF: _without_rigid(relief, arms)}
        self._guessed = tuning.SMOOTH_GUESS * subject.deviations[outer[centres]] ** 2
        self._load = 0.0  # of the latest fit
        self._explained = -np.inf  # when that load last had a cause
        self._studied = 0.0  # the seconds for which the relief has been learnt
        self._stamp, self._doubts = -np.inf, 0
        self._first: Floats | float | None = None  # the scales' offsets, when they first fitted

    def start(self, state: State) -> None:
        """Give the state a rest shape of which nothing is known yet, or make it so again."""
        scale, relief = tuning.SCALE_AT_FIRST, tuning.RELIEF_AT_FIRST
        self._first, self._studied, self._doubts = None, 0.0, 0
        variances = np.full(4, scale**2), (relief * self._bulk) ** 2 + self._guessed
        for (name, fields), variance in zip(self._fields.items(), variances, strict=True):
            state.remove(name)
            state.add(name, np.diag(1 / variance), fields)

    @property
    def settled(self) -> bool:
        """Whether it has fitted the resting object, and has not been doubted since."""
        return self._first is not None and not self._doubts

    def prepare(self, state: State, stamp: float, left_alone: bool, starting: bool) -> bool:
        """Hold the rest shape while the object may be deformed. Say whether it is learnt anew.

        That is so once a load has lasted on an object that is `left_alone`: it needs a cause.
        """
        if starting or not left_alone or self._load < tuning.AT_REST:
            self._explained = stamp
        if anew := stamp - self._explained > tuning.UNCAUSED and SCALES in state.blocks:
            for name in (SCALES, SHAPE):
                values = state[name].copy()
                state.forget(name)
                state[name][:] = values
            span = state.blocks[SCALES].span
            state.prior[span, span] = np.eye(4) / tuning.RESIZE**2
            self._load, self._explained, self._studied = 0.0, stamp, 0.0
            self._doubts += 1
        at_rest = left_alone and self._load < tuning.AT_REST
        held = not (at_rest or (starting and not self.settled))
        self._studied += min(stamp - self._stamp, tuning.PATIENCE) * (at_rest and not starting)
        # The camera's own ripples would go on changing the relief, so that is learnt only at first.
        self._stamp, known = stamp, self._studied > tuning.STUDY
        for name in self._fields.keys() & state.blocks.keys():
            state.blocks[name] = replace(
                state.blocks[name], held=held or (known and name == RELIEF)
            )
        return anew

    def finish(self, fit: Fit, comparison: Comparison, left_alone: bool) -> Floats | float:
        """Learn from a frame's last fit. Return the variance (n,) of what has no known cause."""
        view, load, self._load = fit.view, max(self._load, fit.load), fit.load
        if left_alone and load < tuning.AT_REST:
            self.learn(fit, comparison.window.noise)
            _take_at_rest(fit)
            if self._first is None and comparison.excess < 0.01:
                self._first = view.resizing
        # What bends it may be unseen, and what has changed its size may have cut it.
        moves = view.bending * (left_alone and fit.load > tuning.AT_REST)
        change = 0.0 if self._first is None else view.resizing - self._first
        return np.asarray((np.square(moves) + np.square(change)).sum(axis=1))

    def learn(self, fit: Fit, noise: float) -> None:
        """Set how far the rest shape may differ from the mesh, by how far a `fit` finds it to.

        A difference of length that a camera of this `noise` would show anyway does not count.
        """
        state = fit.state
        if SCALES not in state.blocks or state.blocks[SCALES].held:
            return
        span, before, known = _learnt(fit, SCALES)
        # A table or a relief, which a depth camera tells ill, must not make an object thinner.
        needed = np.where(fit.second.mean[span] < 0, *tuning.LENGTH_SEEN)
        vagueness = before * (1 / known - 1) / needed**2
        found = np.square(fit.second.mean[span] / known) / (1 + vagueness**2)
        bias = tuning.LENGTH_BIAS * noise / np.append(self.lengths, self._size)
        state.prior[span, span] = np.diag(1 / np.maximum(found - bias**2, tuning.LEAST_SCALE**2))
        if RELIEF in state.blocks and not state.blocks[RELIEF].held:
            span, before, known = _learnt(fit, RELIEF)
            own = 1 - self._guessed / before  # the share of each width that is being learnt
            found = np.square(own * fit.second.mean[span]).sum() / (own @ known)
            state.prior[span, span] = np.diag(1 / (found + (noise / 10) ** 2 + self._guessed))

    def drop_fine_relief(self, state: State, noise: float) -> None:
        """Take the mesh as exact if its relief is no more than a camera of this `noise` shows."""
        if RELIEF in state.blocks:
            variances = 1 / state.prior.diagonal()[state.blocks[RELIEF].span]
            if variances.mean() < (tuning.RELIEF_BIAS * noise) ** 2:
                state.remove(RELIEF)


def _take_at_rest(fit: Fit) -> None:
    """Let a fit's evidence count for the rest shape alone, and not for a deformation too."""
    information, gradient = fit.equations.information, fit.equations.gradient
    shape = fit.state.blocks[SHAPE].span
    gradient -= information[:, shape] @ fit.state.values[shape]
    information[shape] = information[:, shape] = gradient[shape] = 0
    fit.first = fit.second


def _learnt(fit: Fit, name: str) -> tuple[slice, Floats, Floats]:
    """Return a block's span, its prior variances, and the share of each that a `fit` removes."""
    span = fit.state.blocks[name].span
    before = 1 / fit.state.prior.diagonal()[span]
    return span, before, (1 - np.square(fit.second.root[:, span]).sum(axis=0) / before).clip(1e-6)


def _without_rigid(fields: Floats, arms: Floats) -> Floats:
    flat, rigid = fields.reshape(arms.size, -1), motion_jacobian(arms).reshape(-1, 6)
    flat = flat - rigid @ np.linalg.lstsq(rigid, flat, rcond=None)[0]
    return np.asarray(flat.reshape(fields.shape), dtype=np.float32)


def allow_dents(state: State, view: View, touch: Floats) -> None:
    """Give the state's block DENTS a dent at each place where the skin has a `touch` (p,).

    A dent lasts only as long as its cause, so earlier frames tell nothing of it but where to start.
    """
    subject, skin, width = view.subject, view.subject.skin, tuning.DENT_WIDTH * view.subject.bulk
    if DENTS not in state.blocks:
        state.add(DENTS, np.eye(_DENTS))
    block, touched = state.blocks[DENTS], np.flatnonzero(touch > 0.1)
    if block.fields is None and not len(touched):
        return
    before = np.zeros(view.vertices.size) if block.fields is None else (block.fields @ state[DENTS])
    state.forget(DENTS)
    fields, deviations = None, np.ones(_DENTS)
    if len(touched):
        chances, centres = touch[touched], list[int]()
        while len(centres) < _DENTS and chances.max() > 0.1:  # the likeliest that is left
            centres.append(touched[chances.argmax()])
            gaps = np.square(skin.places[touched] - skin.places[centres[-1]]).sum(axis=1)
            chances = chances * (gaps > 2 * width**2)
        normals = skin.normals[centres]
        gaps = cdist(subject.mesh.vertices, skin.places[centres], "sqeuclidean")
        fields = np.zeros((len(gaps), 3, _DENTS), np.float32)
        fields[..., : len(centres)] = -np.exp(-gaps / (2 * width**2))[:, None] * normals.T
        deviations[: len(centres)] = tuning.DENT_DEPTH * subject.bulk * touch[centres]
        flat = fields.reshape(-1, _DENTS)
        state.values[block.span] = np.linalg.solve(
            flat.T @ flat + 0.01 * np.eye(_DENTS), before.ravel() @ flat
        )
    state.blocks[DENTS] = replace(block, fields=fields)
    state.prior[block.span, block.span] = np.diag(deviations**-2.0)
