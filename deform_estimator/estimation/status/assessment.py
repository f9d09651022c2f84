"""The one policy that turns a fit and its uncertainty into an estimate, a status and a reason."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.causes import Code
from deform_estimator.core.estimate import Estimate, Push, Status
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.view import OFFSETS, View
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.status.parts import part_at
from deform_estimator.estimation.status.uncertainty import Variances, variances_of
from deform_estimator.geometry.alignment import rigid_miss


@dataclass(frozen=True, eq=False)
class Assessment:
    """An estimate whose sigma holds in a sensor's frame, and the two parts of that sigma."""

    estimate: Estimate
    sensor_from_object: Pose
    sigma_in_object: Floats  # (n,) of the shape
    sigma_of_place: float  # of the object's centre in the sensor's frame

    def in_sensor_frame(self) -> Estimate:
        """Return the estimate with its vertices in the sensor's frame, rigid motion included."""
        estimate = self.estimate
        vertices = self.sensor_from_object.apply(estimate.vertices)
        moved = estimate.displacements + vertices - estimate.vertices
        return replace(estimate, vertices=vertices, displacements=moved)


def assess(fit: Fit, markers: Markers, findings: Findings, shown: View | None = None) -> Assessment:
    """Return the estimate of a `fit`, as `shown` to a sensor; by default the one that made it."""
    view = shown or fit.view
    subject, count = view.subject, markers.sites.count
    vertices = view.vertices + findings.detail
    seen, rejected = np.zeros((2, count), dtype=bool)
    seen[np.concatenate([markers.ids[markers.on_object], *findings.seen_by_others])] = True
    rejected[markers.ids[markers.on_object & markers.rejected]] = True
    variances = variances_of(fit, view, markers, findings)
    if subject.paper is not None:
        if not seen.all() or rejected.any() or not markers.roots[markers.on_object, 2].any(1).all():
            lacking = ", ".join(np.array(markers.sites.names[:count])[~seen | rejected]) or "depth"
            reason = f"the paper network needs every marker in 3D, and lacks {lacking}"
            lost = Estimate.lost(len(vertices), count, reason, Code.MARKER_HIDDEN)
            return Assessment(lost, view.sensor_from_object, lost.sigma, np.nan)
        vertices, variance = _by_the_paper(view, markers, findings)
        variances = Variances(variance, variance + variances.place, 0 * variance, variances.place)

    _check_fit(fit, markers, vertices, findings)
    _name_markers(fit, markers, seen, findings)
    if subject.free and subject.model.landmarks and not seen.any() and subject.symmetries:
        findings.note(
            Code.SYMMETRIC, "the shape is symmetric, so its landmarks may have changed places"
        )
    _check_sigma(view, variances, findings)
    sensor_from_object = view.sensor_from_object
    if not subject.free:
        sensor_from_object, vertices = view.sensor_from_world, _slipped(view, vertices, findings)

    problems = findings.faults or findings.notes
    status = Status.UNRELIABLE if findings.faults else Status.DEGRADED if problems else Status.OK
    estimate = Estimate(
        vertices=vertices,
        displacements=vertices - view.rest_offsets - subject.mesh.vertices,
        sigma=np.sqrt(variances.total),
        status=status,
        reason="; ".join(cause.text for cause in problems) or "all that is seen fits",
        seen=seen,
        rejected=rejected,
        push=_push(fit, vertices, variances.shape, findings) if status.usable else None,
        codes=tuple(cause.code for cause in problems) or (Code.CONFIRMED,),
    )
    return Assessment(estimate, sensor_from_object, np.sqrt(variances.shape), variances.place**0.5)


def _slipped(view: View, vertices: Floats, findings: Findings) -> Floats:
    """Return a clamped body's `vertices` in its fixture's frame, and name a slip."""
    fixed, size = view.subject.model.body.fixed, view.subject.size
    slipped = view.world_from_object.apply(vertices)
    slip = float(np.linalg.norm(slipped[fixed] - vertices[fixed], axis=1).max())
    if slip > tuning.TORN * size:
        findings.fault(
            Code.UNREGISTERED,
            f"the object is {1e3 * slip:.0f} mm from its place by the fixture's markers; register",
        )
    elif slip > tuning.SLIPPED * size:
        findings.note(Code.SLIPPED, f"the object has slipped by {1e3 * slip:.0f} mm in its clamp")
    elif slip < 4 * tuning.CLAMPED * size:  # that is play, and the clamp is given as still
        slipped[fixed] = vertices[fixed]
    return slipped


def _by_the_paper(view: View, markers: Markers, findings: Findings) -> tuple[Floats, Floats]:
    """Return the paper network's vertices and variance, from the filter's markers."""
    subject, sites = view.subject, markers.sites
    assert subject.paper is not None
    moves = sites.points.at(view.coefficients) - sites.places[: sites.count]
    displacements = subject.paper.displacements(moves).astype(float)
    vertices = subject.mesh.vertices + displacements
    variance = subject.model.weights["variance"] + subject.prior.allowance(vertices)
    made = sites.points.at(subject.prior.coefficients(displacements))
    miss = np.linalg.norm(made - sites.places[: sites.count] - moves, axis=1).max()
    if miss > 6 * np.sqrt(subject.model.markers.noise**2 + variance.mean()):
        findings.fault(Code.MARKER_WRONG, "the markers fit no trained shape")
    return vertices, variance


def _check_fit(fit: Fit, markers: Markers, vertices: Floats, findings: Findings) -> None:
    """Find whether the evidence contradicts the mesh, or the mesh all that was trained."""
    subject, misses, picture = (
        fit.view.subject,
        fit.misses[~markers.rejected].ravel(),
        findings.comparison,
    )
    confirmed = picture is not None and picture.shares(picture.seen) > 0.5
    # One wrong marker, or two that are swapped, can be told. With more, the few left fit by chance.
    outliers = (markers.rejected & markers.on_object).sum()
    scattered = outliers > max(2, markers.on_object.sum() / 4) and not confirmed
    if scattered or (
        len(misses) and misses @ misses > 2 * chdtri(len(misses), tuning.FALSE_MARKER_ALARM)
    ):
        findings.fault(
            Code.MARKER_WRONG,
            "the markers fit no trained shape: some may be misplaced or swapped, "
            "or the clamp may have moved",
        )
    confirmed &= not outliers  # a twisted prism fills its picture as well as a straight one
    if confirmed and subject.free:
        return
    if fit.strange:
        findings.note(Code.BEYOND_TRAINING, "the load is beyond training", fault=not confirmed)
    elif subject.beyond_reach(vertices - fit.view.rest_offsets):
        text = "the object has moved beyond the trained reach"
        findings.note(Code.BEYOND_TRAINING, text, fault=not confirmed)


def _name_markers(fit: Fit, markers: Markers, seen: Bools, findings: Findings) -> None:
    names = np.array(markers.sites.names, dtype=object)
    for name in names[markers.ids[markers.rejected]]:
        findings.note(Code.MARKER_WRONG, f"marker {name} contradicts the others and is left out")
    unregistered = OFFSETS in fit.state.blocks and not markers.sites.registered
    if unregistered:
        offsets = np.linalg.norm(fit.state[OFFSETS].reshape(-1, 3), axis=1)
        strays = np.flatnonzero(offsets > 4 * tuning.STUCK_BY_HAND)
        # With several, it is no longer known which part of their places is the object's bend.
        for index in strays:
            text = f"marker {names[index]} is {1e3 * offsets[index]:.0f} mm from its plan; register"
            findings.note(Code.UNREGISTERED, text, fault=len(strays) > 1)
    if not seen.all():
        findings.note(Code.MARKER_HIDDEN, f"not seen: {', '.join(names[: len(seen)][~seen])}")


def _check_sigma(view: View, variances: Variances, findings: Findings) -> None:
    """Find whether the shape is too vague to use, or any part of it too vague for `ok`."""
    subject, prior = view.subject, view.subject.prior
    # A camera's calibration is the same in every frame, so it is no news.
    vagueness = (variances.shape.mean() + variances.fitted_place) ** 0.5
    if vagueness > tuning.VAGUEST * subject.size:
        what = "shape" if variances.shape.mean() > variances.fitted_place else "position"
        findings.fault(
            Code.TOO_VAGUE, f"the object's {what} is uncertain by {1e3 * vagueness:.0f} mm"
        )
    if findings.faults or findings.notes:
        return
    # A part must be known from the evidence, and not only guessed; the more so under a large load.
    limit, linear = (tuning.WORST_OK * subject.size) ** 2, variances.linear
    loaded = 4 * linear * max(1.0, tuning.LOADED * prior.load(view.coefficients))
    guessed = (loaded > limit) & (linear > tuning.GUESSED**2 * prior.variances)
    sure = tuning.SURE_BY_CAMERA if view.is_camera else tuning.SURE
    vague = np.where(guessed | (sure**2 * variances.shape > limit), variances.shape, 0)
    if vague.any():
        findings.note(
            Code.PART_UNSEEN,
            f"too little is seen of {part_at(subject.mesh.vertices[vague.argmax()])}",
        )


def _push(fit: Fit, vertices: Floats, variance: Floats, findings: Findings) -> Push | None:
    """Return the push on a clamped body, if it is bent by more than a slip or a bump explains."""
    subject = fit.view.subject
    if fit.proposal is None or subject.free:
        return None
    rest, noise = subject.mesh.vertices + subject.model.rest, variance.sum()
    if np.square(vertices - rest).sum() <= 9 * noise or rigid_miss(rest, vertices) <= noise:
        return None
    picture = findings.comparison
    if picture and not subject.model.markers.on_object and not picture.touched:
        return None  # nothing touches it, so it has bent by itself
    nearest = np.square(subject.mesh.vertices - fit.proposal.contact).sum(axis=1).argmin()
    position = fit.proposal.contact + vertices[nearest] - subject.mesh.vertices[nearest]
    return Push(position.astype(float), fit.proposal.force.astype(float))
