"""Each vertex's variance: the filter's covariance, and all that the filter cannot know of."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Code
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers
from deform_estimator.estimation.evidence.rows import Rows
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.state import motion_jacobian
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, View
from deform_estimator.estimation.shape.prior import Tangent
from deform_estimator.estimation.status.findings import Findings


@dataclass(frozen=True, eq=False)
class Variances:
    """Of each vertex (n,): in the object's frame, and in the sensor's."""

    shape: Floats
    total: Floats
    linear: Floats  # by the first solve alone
    place: float  # of the object's centre
    fitted_place: float = 0.0  # the same, without the camera's calibration


class _Slopes:
    """How the vertices follow the state's unknowns: the modes, any details, and then the poses."""

    def __init__(self, view: View) -> None:
        blocks, tangent = view.state.blocks, view.tangent
        poses = [name for name in (OBJECT, view.sensor.pose) if name in blocks]
        details = {name: each.fields for name, each in blocks.items() if each.fields is not None}
        self._unknowns = view.state.indices([SHAPE, *details, *poses])
        slopes = [
            tangent.flat.reshape(tangent.modes.shape),
            *map(tangent.carry, details.values()),
            view.moves(poses),
        ]
        self._every = Tangent(np.concatenate(slopes, axis=2, dtype=np.float32))
        # A clamped body's slip belongs to its shape.
        self._own = len(self._unknowns) - 6 * (len(poses) - (not view.subject.free))

    def moves(self, change: Floats) -> Floats:
        """Return each vertex's move (n, 3) for a `change` (d,) of the state."""
        return self._every.displace(change[self._unknowns, None])[..., 0]

    def squared(self, change: Floats) -> Floats:
        """Return the squares (n,) of those."""
        return np.asarray(np.square(self.moves(change), dtype=float).sum(axis=1))

    def variances(self, root: Floats) -> tuple[Floats, Floats, float]:
        """Return those (n,) of the shape, of shape and place, and that of the vertices' mean."""
        root, own = root[:, self._unknowns], self._own
        covariance = root.T @ root
        shape = self._every.spread(covariance[:own, :own])
        if own == len(covariance):
            return shape, shape, 0.0
        centre = root @ self._every.modes.mean(axis=0).T
        return shape, shape + self._every.spread(covariance, own), float(np.vdot(centre, centre))


def variances_of(fit: Fit, view: View, markers: Markers, findings: Findings) -> Variances:
    """Return the variances of a `fit` as a sensor's `view` shows it, and add to the `findings`."""
    subject, slopes = view.subject, _Slopes(view)
    first = fit.first.root[:, view.state.blocks[SHAPE].span]
    covariance = first.T @ first * min(fit.load, 1) ** 2
    linear = view.tangent.spread(covariance)
    bent = view.allowance + findings.variance + _doubt(fit, markers, slopes, linear, findings)
    bent += (1 - tuning.SMOOTH_GUESS) * subject.deviations**2
    if subject.slender:
        bent += tuning.MISBENT**2 * np.square(view.bending).sum(axis=1).mean()
    if fit.proposal is not None:
        fallibility = subject.prior.fallibility(np.sqrt(covariance.diagonal()))
        bent += fallibility * linear + _overreach(view, linear)
    shape, total, place = slopes.variances(fit.second.root)
    shape, total = np.maximum(bent + shape, 0), np.maximum(bent + total, 0)
    if findings.stated:
        bending, moving = _misstatement(fit, slopes)
        shape, total = shape + bending, total + moving
    blur: Floats = np.zeros(len(total))
    if fit.view.is_camera:
        blur, stretch = _miscalibration(fit.view, findings.calibration)
        shape, total = shape + stretch, total + tuning.NOT_EXACT * slopes.squared(fit.drawn)
        if findings.comparison is not None and (delay := fit.state[fit.view.sensor.delay][0]) > 0:
            # A moving object is where the depth had it a moment ago, and that moment is ill known.
            total += slopes.squared(delay * fit.state.velocity) / 2
    total = np.maximum(total + blur, shape * subject.free) + findings.rivalry
    return Variances(shape, total, linear, float(place + blur.mean()), place)


def _overreach(view: View, linear: Floats) -> Floats:
    """A part that is partly guessed, and has moved unusually far, may have moved much farther."""
    prior = view.subject.prior
    moved = np.square(view.vertices - prior.vertices.mean).sum(axis=1)
    guessed = np.minimum(tuning.OVERREACH * linear / (prior.variances + 1e-12), 1)
    return np.asarray(guessed**2 * np.maximum(moved - tuning.USUAL_MOVE * prior.variances, 0))


def _misstatement(fit: Fit, slopes: _Slopes) -> tuple[Floats, Floats]:
    """Return the variances (n,) of shape and of place, as the fit follows a wrong pose."""
    subject, root = fit.view.subject, fit.second.root
    span = fit.state.blocks[fit.view.sensor.pose].span
    pulls = subject.twist(tuning.MISSTATED) / subject.twist(tuning.STATED_POSE) ** 2
    changes = (root[:, span] * pulls).T @ root
    moving = np.sum([slopes.squared(change) for change in changes], axis=0)
    changes[:, span] = 0
    bends = [slopes.moves(change) for change in changes]
    rigid = np.linalg.qr(motion_jacobian(fit.view.vertices).reshape(-1, 6))[0]
    flat = np.reshape(bends, (6, -1))
    return np.square(flat - flat @ rigid @ rigid.T).reshape(6, -1, 3).sum(axis=(0, 2)), moving


def _miscalibration(view: View, stated: float) -> tuple[Floats, Floats]:
    """Return the variances (n,) of place and of shape, from errors that the state does not hold."""
    state, grade = view.state, (stated / tuning.CALIBRATION) ** 2
    along, across = grade * tuning.DEPTH_SCALE**2, grade * tuning.FOCAL_LENGTH**2
    if view.sensor.scale in state.blocks:  # it may be the wrong one of two errors that look alike
        along, across = (tuning.MISJUDGED * state[view.sensor.scale][0]) ** 2, 0.0
    # An object that seems larger all over may as well be read too far away.
    stretch = float(np.median([view.scales.min(), 0, view.scales.max()])) ** 2 / 2
    squares = np.square(view.sensor_from_object.apply(view.vertices))
    arms = np.square(view.vertices - view.subject.centre).sum(axis=1)
    return squares @ (along + stretch + np.array([across, across, 0])), stretch * arms


def _doubt(
    fit: Fit,
    markers: Markers,
    slopes: _Slopes,
    linear: Floats,
    findings: Findings,
) -> Floats | float:
    """Return the variance (n,) from having kept a wrong marker, or left out a right one.

    `linear` (n,) is the first solve's variance without it.
    """
    root = fit.first.root
    variance: Floats | float = 0.0

    def change(rows: Rows, sign: int) -> Floats:
        """Return each vertex's squared move if the `rows` were added, or with -1 taken away."""
        explained = rows.jacobian @ root.T
        inner = (1 + 1e-9) * np.eye(len(explained)) + sign * explained @ explained.T
        return slopes.squared(np.linalg.solve(inner, rows.residuals) @ explained @ root)

    size = fit.view.subject.size
    if markers.rejected.any() and findings.comparison is None:
        # A marker that is far beyond any local load is wrong for sure.
        gaps = fit.misses / (np.linalg.norm(markers.roots, axis=2) + 1e-9)
        near = markers.rejected & (np.linalg.norm(gaps, axis=1) < tuning.LOCAL_LOAD * size)
        # One load is as likely as one such marker, and likelier than two.
        variance = (1.0 if near.sum() > 1 else 0.5) * change(fit.marker_rows(near), 1)
    if not (fit.wrong_odds > tuning.DOUBTFUL).any():
        return variance
    worst = int(fit.wrong_odds.argmax())
    kept: Floats = expit(fit.wrong_odds[worst]) * change(fit.marker_rows([worst]), -1)
    if kept.mean() > max((tuning.TOLERATED * size) ** 2, linear.mean()):
        name = markers.sites.names[markers.ids[worst]]
        few = markers.on_object.sum() - markers.rejected.sum() <= tuning.FEWEST_TO_OUTVOTE + 2
        text = f"marker {name} may be wrong, and too little else is seen to tell"
        findings.note(Code.MARKER_WRONG, text, fault=bool(few))
    return variance + kept
