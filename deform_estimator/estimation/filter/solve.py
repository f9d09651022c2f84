"""The filter: it sums the evidence, and solves, asks the network, and solves again.

Evidence with residuals r and slopes J gives the information H = J'J. Added to what the state
carries and to the priors, the first solve gives each mode's mean and deviation. The network turns
those into a sharper prior for the shape, and the second solve gives the estimate.

One test finds whatever happened suddenly. With the first solve's covariance P and residuals e,
let u = J'e and S = H - H P H. The evidence favours a further covariance W in some unknowns by

    log odds = u' (S + W^-1)^-1 u / 2 - log det(I + W S) / 2.

The likeliest event is accepted, and the test is repeated: a jump of the shape, a bump of the
camera, a slip in the clamp, or a marker that is not where it should be. No event can explain more
than the whole innovation, so markers whose innovation is small are not tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit, softmax

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers
from deform_estimator.estimation.evidence.rows import Evidence, Rows
from deform_estimator.estimation.filter.state import State, cholesky
from deform_estimator.estimation.filter.view import (
    DENTS,
    OFFSETS,
    RELIEF,
    SCALES,
    SHAPE,
    WORLD,
    Sensor,
    View,
)
from deform_estimator.estimation.shape.network import Proposal
from deform_estimator.estimation.shape.subject import Subject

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


class Equations:
    """One linearisation of a frame's evidence: its `information`, and that times its mean.

    The markers' own `slopes` (m, 3, d) and `targets` (m, 3) are kept, so that one can be left out.
    """

    def __init__(self, markers: Rows, others: Sequence[Rows], values: Floats) -> None:
        every = Rows.joined([markers, *others]) if others else markers
        self.information: Floats = every.jacobian.T @ every.jacobian
        self.gradient: Floats = every.residuals @ every.jacobian + self.information @ values
        self.slopes = markers.jacobian.reshape(-1, 3, len(values))
        self.targets = markers.residuals.reshape(-1, 3) + self.slopes @ values
        self.only_markers, self._residuals = not others, markers.residuals

    def misses(self, solve: Solve) -> Floats:
        """Return the markers' residuals (m, 3) at a solve's mean."""
        return self.targets - self.slopes @ solve.mean

    def innovation(self, solve: Solve) -> float:
        """Return the markers' chi-square a reading, if the `values` were the prediction."""
        return float(np.vdot(self._residuals, self.misses(solve)) / max(self.targets.size, 1))

    def leave_out(self, slopes: Floats, targets: Floats) -> None:
        """Take some rows out of the sums."""
        self.information -= slopes.T @ slopes
        self.gradient -= targets @ slopes


@dataclass(eq=False)
class Fit:
    """One frame's result. Its `view` has the second solve's values, but not this evidence."""

    view: View
    equations: Equations
    first: Solve
    second: Solve
    drawn: Floats  # (d,) from the second solve to the state, for what is likely exact or at rest
    proposal: Proposal | None
    misses: Floats  # (m, 3) of the markers, at the first solve's mean
    wrong_odds: Floats  # (m,) the log odds that each kept marker is wrong; else minus infinity
    events: list[str]  # the blocks that jumped
    load: float  # the size of the deformation, over the usual one of training
    strange: bool  # whether the shape is unlike all that training saw

    @property
    def state(self) -> State:
        """The state that the view shows."""
        return self.view.state

    def marker_rows(self, which: Bools | list[int]) -> Rows:
        """Return three rows for each of some markers, at the first solve's mean."""
        slopes = self.equations.slopes[which]
        return Rows(self.misses[which].ravel(), slopes.reshape(-1, slopes.shape[2]))


def log_odds(pull: Floats, curvature: Floats, deviations: Floats) -> Floats:
    """Return the log Bayes factors (...) of further `deviations` (..., b), from u and S."""
    # With u as one more row, a Cholesky factor holds both the quadratic form and the determinant.
    count, pull = pull.shape[-1], pull * deviations
    joined = np.empty((*pull.shape[:-1], count + 1, count + 1))
    joined[..., :-1, :-1] = curvature * deviations[..., None] * deviations[..., None, :]
    joined[..., -1, :-1] = joined[..., :-1, -1] = pull
    joined[..., -1, -1] = 1e300
    diagonal = _diagonal(joined)[..., :-1]
    diagonal += 1 + 1e-9 * np.abs(diagonal)
    factor = np.linalg.cholesky(joined)
    roots, whitened = _diagonal(factor)[..., :-1], factor[..., -1, :-1]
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
        others = [each.linearise(view) for each in evidence]
        equations = Equations(markers.linearise(view), others, state.values)
        gated = iteration == 0 and not others
        tested = _first_solve(subject, state, equations, markers, events if testing else (), gated)
        result = _second_solve(view, state, equations, tested, loads, markers)
        step, view = state.values - view.state.values, result.view
        stride = subject.slender and _bend(subject, state, step) / tuning.STRIDE
        if stride > 1 and iteration + 1 < iterations:
            state.values = state.values - (1 - 1 / stride) * step
            view = View(subject, state, sensor)
        # What seemed wrong is tested again, now that the strain and so the model's error are known.
        doubtful = (markers.rejected | (result.wrong_odds > tuning.DOUBTFUL)).any()
        testing = bool(doubtful or result.events)
        again = iteration == 0 and (doubtful or bool(set(result.events) - {SHAPE}))
        if not again and _settled(subject, state, step, bool(evidence)):
            break
    return result


def _first_solve(
    subject: Subject,
    state: State,
    equations: Equations,
    markers: Markers,
    events: Sequence[Event],
    gated: bool,
) -> tuple[Solve, Floats, list[str]]:
    """Accept the likeliest surprise until none is left, and then solve under the plain prior.

    Also return each marker's log odds of being wrong, and the blocks that have jumped. If `gated`,
    a small innovation spares the tests.
    """
    # Under a large load every mode is larger than usual, so the tests get a prior as much wider.
    shape, happened = state.blocks[SHAPE].span, list[str]()
    wider = max(1.0, tuning.LOAD * subject.prior.load(state.values[shape]))
    markers.rejected[:] = False
    while True:
        known, pull = _with_past(state, equations)
        if wider > 1:
            _diagonal(known)[shape] += (1 / wider - 1) * state.prior.diagonal()[shape]
        first, wrong_odds = Solve.of(known, pull), np.full(len(markers.ids), -np.inf)
        if gated and equations.innovation(first) < tuning.CALM_INNOVATION:
            break
        gated = False
        if len(markers.ids):
            wrong_odds = _wrong_marker_odds(subject, first, equations, markers)
        odds, block, deviations = _likeliest(events, state, first, equations)
        doubted = wrong_odds.max(initial=-np.inf) > max(odds, 0)
        if len(happened) + markers.rejected.sum() >= _MOST_EVENTS:
            break
        if doubted and _outvoted(markers, worst := int(wrong_odds.argmax()), equations):
            markers.rejected[worst] = True
            equations.leave_out(equations.slopes[worst], equations.targets[worst])
        elif odds > 0:
            state.loosen(block, deviations)
            happened.append(block)
            events = [event for event in events if event.block != block]
        else:
            break
    return Solve.of(*_with_past(state, equations)) if wider > 1 else first, wrong_odds, happened


def _second_solve(
    view: View,
    state: State,
    equations: Equations,
    tested: tuple[Solve, Floats, list[str]],
    loads: Floats | None,
    markers: Markers,
) -> Fit:
    """Ask the network for a sharper prior, and solve again. The `state` takes the new values."""
    subject, start, shape = view.subject, state.values, state.blocks[SHAPE].span
    first, wrong_odds, happened = tested
    load = 1.0 if loads is None else _load(first, shape, subject.rest, loads)
    variances = np.einsum("dk,dk->k", first.root[:, shape], first.root[:, shape])
    found, deviation = first.mean[shape], np.sqrt(variances)

    proposal, second, mean, precision = None, first, 0 * found, 1.0 + 0 * found
    if subject.network is not None:
        dents = view.coefficients - start[shape]  # the network reads the whole shape
        proposal = subject.network(found + dents, deviation)
        mean, precision = proposal.mean - dents, proposal.precision / max(load, 1) ** 2
    if proposal is not None or loads is not None:
        known, pull = _with_past(state, equations)
        before, slight = pull @ first.mean + precision @ mean**2, max(load**-2 - 1, 0)
        _diagonal(known)[shape] += precision + (slight - 1.0)
        pull[shape] += precision * mean + slight * subject.rest
        second = Solve.of(known, pull)
        if equations.only_markers:  # those that only an unlikely shape explains are more in doubt
            # The least sum of squares is expected to grow by one for each mode that is observed.
            surprise = before - pull @ second.mean - len(found) + variances.sum()
            if surprise > tuning.CALM_SURPRISE and np.isinf(wrong_odds).all():  # not tested yet
                wrong_odds = _wrong_marker_odds(subject, first, equations, markers)
            wrong_odds += max(surprise, 0) / 2

    state.values = _mostly_exact(state, second, view.sensor, markers.loose)
    for span in (each.span for each in state.blocks.values() if each.held):
        second.mean[span] = state.values[span] = start[span]
    strange = bool(subject.prior.strangeness(found, deviation) > subject.prior.strangest)
    view, misses = View(subject, state, view.sensor), equations.misses(first)
    solves = first, second, state.values - second.mean
    return Fit(view, equations, *solves, proposal, misses, wrong_odds, happened, load, strange)


def _with_past(state: State, equations: Equations) -> tuple[Floats, Floats]:
    information = state.information + state.prior
    information += equations.information
    return information, state.gradient + equations.gradient


def _diagonal(matrix: Floats) -> Floats:
    """Return the diagonal as a view that can be written to."""
    return np.asarray(np.einsum("...ii->...i", matrix))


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
        learnt = name in (SHAPE, SCALES, RELIEF, DENTS) or name.startswith(WORLD.ties)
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
    subject: Subject, first: Solve, equations: Equations, markers: Markers
) -> Floats:
    """Return each marker's log odds (m,) of being wrong: the test on its leave-one-out residual."""
    prior_odds, sizes = tuning.WRONG_MARKER
    explained = equations.slopes @ first.root.T
    explained[markers.rejected] = 0
    curvature = np.eye(3) - explained @ explained.transpose(0, 2, 1)
    shift = np.sqrt(np.einsum("mrc,mrc->mr", markers.roots, markers.roots)) * subject.size
    odds = log_odds(equations.misses(first), curvature, np.multiply.outer(sizes, shift))
    return np.where(markers.rejected, -np.inf, odds.max(axis=0) + prior_odds)


def _outvoted(markers: Markers, marker: int, equations: Equations) -> bool:
    """Whether enough is left, on the object or on the fixture, to leave a marker out."""
    peers = (markers.on_object == markers.on_object[marker]) & ~markers.rejected
    fewest = tuning.FEWEST_TO_OUTVOTE - (not markers.on_object[marker])
    return not markers.trusted and (not equations.only_markers or bool(peers.sum() > fewest))


def _likeliest(
    events: Sequence[Event], state: State, first: Solve, equations: Equations
) -> tuple[float, str, Floats]:
    """Return the log odds, the block and the deviations of the likeliest event."""
    best: tuple[float, str, Floats] = -np.inf, "", np.zeros(0)
    for event in events:
        span = state.blocks[event.block].span
        information = equations.information[span]
        explained = information @ first.root.T
        curvature = information[:, span] - explained @ explained.T
        pull = equations.gradient[span] - information @ first.mean
        odds = event.log_odds + log_odds(pull, curvature, event.deviations)
        if odds[size := odds.argmax()] > best[0]:
            best = float(odds[size]), event.block, event.deviations[size]
    return best


def _settled(subject: Subject, state: State, step: Floats, searching: bool) -> bool:
    """Whether another step would change little. Known points are linear in all but the turns."""
    poses = [step[block.span] for block in state.blocks.values() if block.anchor is not None]
    moved = float(np.abs(poses / subject.twist(1)).max())
    if not searching:
        return moved < tuning.LINEAR
    return max(moved, _bend(subject, state, step)) < tuning.SETTLED


def _bend(subject: Subject, state: State, step: Floats) -> float:
    """Return the RMS move, in sizes, that a `step` of the state makes by changing the shape."""
    moves = step[state.blocks[SHAPE].span] * subject.prior.deviations
    return float(np.linalg.norm(moves) / subject.size)
