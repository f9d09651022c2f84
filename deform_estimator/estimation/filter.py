"""The filter: it sums the evidence, and solves, asks the network, and solves again.

Evidence with residuals r and slopes J gives the information H = J'J. Added to what the state
carries and to the priors, the first solve gives each mode's mean and deviation. The network turns
those into a sharper prior for the shape, and the second solve gives the estimate.

One test finds whatever happened suddenly. With the first solve's covariance P and residuals e,
let u = J'e and S = H - H P H. The evidence favours a further covariance W in some unknowns by

    log odds = u' (S + W^-1)^-1 u / 2 - log det(I + W S) / 2.

The likeliest event is accepted, and the test is repeated: a jump of the shape, a bump of the
camera, a slip in the clamp, or a marker that is not where it should be.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, softmax

from deform_estimator.core.arrays import Floats
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers
from deform_estimator.estimation.evidence.rows import Evidence, Rows
from deform_estimator.estimation.network import Proposal
from deform_estimator.estimation.state import State, cholesky
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import DENTS, OFFSETS, RELIEF, SCALES, SHAPE, Sensor, View

_MOST_EVENTS = 12  # in one frame
LOADS = np.geomspace(0.03, 2, 12)
"""The sizes that a deformation may have, over the usual one of training."""


@dataclass(frozen=True, eq=False)
class Event:
    """What may happen to a `block`: its prior `log_odds`, and `deviations` (sizes of it, b)."""

    block: str
    log_odds: float
    deviations: Floats


@dataclass(frozen=True, eq=False)
class Solve:
    """A mean (d,), and a `root` (d, d) of the covariance, which is root' root."""

    mean: Floats
    root: Floats

    @classmethod
    def of(cls, information: Floats, gradient: Floats) -> "Solve":
        """Solve the normal equations."""
        root = lapack.dtrtri(cholesky(information), lower=True, overwrite_c=True)[0]
        return cls((root @ gradient) @ root, root)

    def pinned(self, span: slice, value: Floats | float) -> tuple[float, Floats, Floats]:
        """Return the log density of some unknowns at a `value`, but for a constant.

        Also return the gain (b, d) with which all unknowns follow a change of those, and the
        orthonormal axes (d, b) along which the root vanishes once they are known.
        """
        own, gap = self.root[:, span], value - self.mean[span]
        unroot = Solve.of(own.T @ own, gap).root
        whitened, axes = unroot @ gap, own @ unroot.T
        density = np.log(unroot.diagonal()).sum() - whitened @ whitened / 2
        return float(density), unroot.T @ (axes.T @ self.root), axes


@dataclass(eq=False)
class Fit:
    """One frame's result. The `state` holds the second solve's values, but not this evidence."""

    state: State
    view: View
    first: Solve
    second: Solve
    drawn: Floats  # (d,) from the second solve to the state, for what is likely exact or at rest
    proposal: Proposal | None
    evidence: tuple[Floats, Floats]  # its information, and that times its mean
    markers: Rows  # three rows for each that was kept, at the first solve's mean
    left_out: Rows  # the same for those that were rejected
    events: list[str]  # the blocks that jumped
    suspicion: Floats  # the log odds that each kept marker is wrong
    load: float = 1.0  # the size of the deformation, over the usual one of training

    @cached_property
    def strange(self) -> bool:
        """Whether the shape is unlike all that training saw."""
        prior, shape = self.view.subject.prior, self.state.blocks[SHAPE].span
        deviation = np.sqrt(np.square(self.first.root[:, shape]).sum(axis=0))
        return bool(prior.strangeness(self.first.mean[shape], deviation) > prior.strangest)


def log_odds(pull: Floats, curvature: Floats, deviations: Floats) -> Floats:
    """Return the log Bayes factors (...) of further `deviations` (..., b), from u and S."""
    # With u as one more row, a Cholesky factor holds both the quadratic form and the determinant.
    count, pull = pull.shape[-1], pull * deviations
    joined = np.empty((*pull.shape[:-1], count + 1, count + 1))
    joined[..., :-1, :-1] = curvature * deviations[..., None] * deviations[..., None, :]
    joined[..., -1, :-1] = joined[..., :-1, -1] = pull
    joined[..., -1, -1] = 1e300
    diagonal = np.einsum("...ii->...i", joined)[..., :-1]
    diagonal += 1 + 1e-9 * np.abs(diagonal)
    factor = np.linalg.cholesky(joined)
    roots, whitened = np.einsum("...ii->...i", factor)[..., :-1], factor[..., -1, :-1]
    odds: Floats = (whitened * whitened / 2 - np.log(roots)).sum(axis=-1)
    return odds


def fit(
    subject: Subject,
    predicted: State,
    sensor: Sensor,
    markers: Markers,
    evidence: Sequence[Evidence] = (),
    events: Sequence[Event] = (),
    iterations: int = 6,
    loads: Floats | None = None,
) -> Fit:
    """Fit the state to one frame by Gauss-Newton, from the `predicted` state's values.

    With `loads`, the log probabilities of the LOADS beforehand, the load is estimated too.
    """
    view = View(subject, predicted, sensor)
    testing = True
    for iteration in range(iterations):
        state = predicted.copy()
        state.values = view.state.values
        rows = [each.linearise(view) for each in evidence]
        result = _step(view, state, markers, rows, events if testing else (), loads)
        step, view = result.state.values - view.state.values, result.view
        stride = _bend(subject, state, step) / tuning.STRIDE
        if subject.slender and stride > 1 and iteration + 1 < iterations:
            state.values = state.values - (1 - 1 / stride) * step
            view = View(subject, state, sensor)
        # What seemed wrong is tested again, now that the strain and so the model's error are known.
        doubtful = markers.rejected.any() or result.suspicion.max(initial=-np.inf) > tuning.DOUBTFUL
        testing = bool(doubtful or result.events)
        again = iteration == 0 and (doubtful or bool(set(result.events) - {SHAPE}))
        if _settled(subject, state, step, bool(evidence)) and not again:
            break
    return result


def _step(
    view: View,
    state: State,
    markers: Markers,
    others: list[Rows],
    events: Sequence[Event],
    loads: Floats | None,
) -> Fit:
    subject, start = view.subject, state.values
    rows = markers.linearise(
        view, float(view.allowance.mean()) / 3 if len(markers.ids) and start.any() else 0.0
    )
    slopes = rows.jacobian.reshape(-1, 3, len(start))
    targets = (rows.residuals + rows.jacobian @ start).reshape(-1, 3)
    every = np.concatenate([rows.jacobian, *(each.jacobian for each in others)])
    information = every.T @ every
    gradient = np.concatenate([each.residuals for each in (rows, *others)]) @ every
    gradient += information @ start

    # Under a large load every mode is larger than usual, so the tests get a prior as much wider.
    shape = state.blocks[SHAPE].span
    load = subject.prior.load(start[shape])
    wider = np.zeros(len(start))
    wider[shape] = (1 / max(1.0, tuning.LOAD * load) - 1) * state.prior.diagonal()[shape]
    markers.rejected[:] = False
    happened: list[str] = []
    while True:
        known, pull = state.information + state.prior + information, state.gradient + gradient
        first = Solve.of(known + np.diag(wider), pull)
        misses = targets - slopes @ first.mean
        suspicion = _wrong_marker_odds(subject, first, slopes, misses, markers)
        suspect = int(suspicion.argmax()) if len(suspicion) else -1
        doubt = float(suspicion.max(initial=-np.inf))
        odds, block, deviations = _likeliest(events, state, first, information, gradient)
        outvoted = doubt > max(odds, 0) and _outvoted(markers, suspect, bool(others))
        if len(happened) + markers.rejected.sum() >= _MOST_EVENTS or not (outvoted or odds > 0):
            break
        if outvoted:
            markers.rejected[suspect] = True
            information = information - slopes[suspect].T @ slopes[suspect]
            gradient = gradient - targets[suspect] @ slopes[suspect]
        else:
            state.loosen(block, deviations)
            happened.append(block)
            events = [event for event in events if event.block != block]

    if wider.any():
        first = Solve.of(known, pull)
        misses = targets - slopes @ first.mean
    proposal, surprise, second = None, 0.0, first
    load = 1.0 if loads is None else _load(first, shape, subject.rest, loads)
    deviation = np.sqrt(np.einsum("dk,dk->k", first.root[:, shape], first.root[:, shape]))
    mean, precision = np.zeros_like(deviation), np.ones_like(deviation)
    if subject.network is not None:
        dents = view.coefficients - start[shape]  # the network reads the whole shape
        proposal = subject.network(first.mean[shape] + dents, deviation)
        mean, precision = proposal.mean - dents, proposal.precision / max(load, 1) ** 2
    if proposal is not None or loads is not None:
        surprise, slight = float(pull @ first.mean + precision @ mean**2), max(load**-2 - 1, 0)
        known[shape, shape] += np.diag(precision + slight - 1.0)
        pull[shape] += precision * mean + slight * subject.rest
        second = Solve.of(known, pull)
        # By how much the least sum of squares has grown, beyond one for each mode that is observed.
        surprise -= float(pull @ second.mean + (1 - deviation**2).sum())
    state.values = _mostly_exact(state, second, view.sensor, markers.loose)
    for span in (each.span for each in state.blocks.values() if each.held):
        second.mean[span] = state.values[span] = start[span]
    kept, left_out = (
        Rows(misses[which].ravel(), slopes[which].reshape(-1, len(start)))
        for which in (~markers.rejected, markers.rejected)
    )
    view, evidence = View(subject, state, view.sensor), (information, gradient)
    # Markers that only an unlikely shape explains are the more suspect, if nothing else is seen.
    suspicion = suspicion[~markers.rejected] + (not others) * max(surprise, 0) / 2
    solves = first, second, state.values - second.mean
    return Fit(state, view, *solves, proposal, evidence, kept, left_out, happened, suspicion, load)


def _load(first: Solve, shape: slice, rest: Floats, beforehand: Floats) -> float:
    """Return the load, by how likely the evidence is under a shape prior of each of the LOADS.

    Without it, a sensor's ripples would bend an object that nothing touches.
    """
    own = first.root[:, shape]
    variances, axes = np.linalg.eigh(own.T @ own)
    sharpness = np.maximum(1 / variances - 1, 0)
    pull = first.mean[shape] @ axes / variances - sharpness * (rest @ axes)
    widths = LOADS[:, None] ** 2
    odds = (widths * pull**2 / (1 + widths * sharpness) - np.log1p(widths * sharpness)).sum(axis=1)
    return float(np.exp(softmax(odds / 2 + beforehand) @ np.log(LOADS)))


def _mostly_exact(state: State, solve: Solve, sensor: Sensor, loose: bool) -> Floats:
    """Return the solve's mean, averaged with that for a bench without errors.

    Many cameras are well calibrated and many markers exactly placed. Estimating errors that are not
    there only adds noise, so each such block is drawn to zero as far as the evidence allows. The
    odds of zero are the ratio of its densities after and before (Savage and Dickey). The
    markers' places are left alone if they are `loose`.
    """
    for name, block in reversed(state.blocks.items()):
        span = block.span
        learnt = name in (SHAPE, SCALES, RELIEF, DENTS) or name.startswith(Sensor().ties)
        if learnt or (loose and name == OFFSETS) or not state.prior.diagonal()[span].any():
            continue
        density, gain, axes = solve.pinned(span, 0.0)
        before = np.log(cholesky(state.prior[span, span]).diagonal()).sum()
        early = name == sensor.delay and solve.mean[span.start] < 0  # then it is the fit that lags
        exact = 1.0 if early else expit(tuning.EXACT + density - before)
        narrowed = (1 - np.sqrt(1 - exact)) * axes @ (axes.T @ solve.root)
        solve = Solve(solve.mean - exact * solve.mean[span] @ gain, solve.root - narrowed)
    return solve.mean


def _wrong_marker_odds(
    subject: Subject, first: Solve, slopes: Floats, misses: Floats, markers: Markers
) -> Floats:
    """Return each marker's log odds (m,) of being wrong: the test on its leave-one-out residual."""
    prior_odds, sizes = tuning.WRONG_MARKER
    if not len(misses):
        return np.zeros(0)
    explained = (slopes * ~markers.rejected[:, None, None]) @ first.root.T
    curvature = np.eye(3) - explained @ explained.transpose(0, 2, 1)
    shift = np.sqrt(np.einsum("mrc,mrc->mr", markers.roots, markers.roots))
    odds = log_odds(misses, curvature, np.multiply.outer(np.array(sizes) * subject.size, shift))
    return np.where(markers.rejected, -np.inf, odds.max(axis=0) + prior_odds)


def _outvoted(markers: Markers, suspect: int, other_evidence: bool) -> bool:
    """Whether enough is left, on the object or on the fixture, to leave a marker out."""
    peers = (markers.on_object == markers.on_object[suspect]) & ~markers.rejected
    fewest = tuning.FEWEST_TO_OUTVOTE - (not markers.on_object[suspect])
    return not markers.trusted and (other_evidence or bool(peers.sum() > fewest))


def _likeliest(
    events: Sequence[Event], state: State, first: Solve, information: Floats, gradient: Floats
) -> tuple[float, str, Floats]:
    """Return the log odds, the block and the deviations of the likeliest event."""
    best: tuple[float, str, Floats] = -np.inf, "", np.zeros(0)
    for event in events:
        span = state.blocks[event.block].span
        explained = first.root @ information[:, span]
        curvature = information[span, span] - explained.T @ explained
        pull = gradient[span] - information[span] @ first.mean
        odds = event.log_odds + log_odds(pull, curvature, event.deviations)
        if odds.max() > best[0]:
            best = float(odds.max()), event.block, event.deviations[odds.argmax()]
    return best


def _settled(subject: Subject, state: State, step: Floats, searching: bool) -> bool:
    """Whether another step would change little. Known points are linear in all but the turns."""
    poses = [step[block.span] for block in state.blocks.values() if block.anchor is not None]
    moved = max(float(np.abs(twist / subject.twist(1)).max()) for twist in poses)
    if not searching:
        return moved < tuning.LINEAR
    return max(moved, _bend(subject, state, step)) < tuning.SETTLED


def _bend(subject: Subject, state: State, step: Floats) -> float:
    """Return the RMS move, in sizes, that a `step` of the state makes by changing the shape."""
    moves = step[state.blocks[SHAPE].span] * subject.prior.deviations
    return float(np.linalg.norm(moves) / subject.size)
