"""What a picture says against a fit, part by part.

A part that is contradicted loses its certainty, whatever the rest of the body does.
"""

import numpy as np
from scipy.spatial.distance import cdist

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.mesh import normalised
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.sight import PictureEvidence
from deform_estimator.estimation.shape.subject import PARTS, Subject
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.rest_shape import RestShape


def part_at(place: Floats) -> str:
    """Name a part by its unloaded `place` (3,)."""
    return "the part at ({:.0f}, {:.0f}, {:.0f}) mm".format(*np.round(1e3 * place) + 0.0)


def check_parts(
    picture: PictureEvidence,
    fit: Fit,
    findings: Findings,
    rest_shape: RestShape | None,
    rivalry: Floats | float,
) -> None:
    """Add to the `findings` the comparison of a `fit` with its picture, and what follows."""
    view, size = fit.view, fit.view.subject.size
    findings.comparison = comparison = picture.compare(view)
    missing, misfit = comparison.shares(comparison.missing), max(picture.misfit(view))
    if view.subject.limp and _tangled(picture, view):
        findings.fault(Code.TANGLED, "no smooth bend fits: it may be knotted, crumpled or torn")
    if missing > tuning.MOST_SPILL:
        findings.fault(
            Code.CONTRADICTED, f"the depth shows empty space at {missing:.0%} of the mesh"
        )
    elif misfit > np.hypot(tuning.ROUGHEST * size, comparison.window.noise):
        findings.fault(Code.CONTRADICTED, f"the depth misses the mesh by {1e3 * misfit:.1f} mm")
    _check_missing(comparison, findings)
    if not view.subject.model.markers.on_object:
        findings.variance += (
            unseen_dents(view.subject, comparison.touch) + (tuning.UNSEEN_SAG * size) ** 2
        )
    if comparison.excess > tuning.MOST_EXTRA and len(comparison.facing):
        extra = comparison.readings(comparison.extra)
        nearest = comparison.nearest_facing(extra)
        gaps = np.linalg.norm(extra - comparison.view.skin[0][nearest], axis=1)
        part = _doubt(comparison, nearest, gaps, findings)
        findings.note(Code.PART_EXTRA, f"the object goes on beyond {part}")
    if not findings.faults and np.mean(findings.variance) > (tuning.VAGUEST * size) ** 2:
        findings.fault(Code.CONTRADICTED, "the picture contradicts too many parts of the mesh")
    if rest_shape:
        scales = view.scales
        if np.abs(scales).max() > max(tuning.RESIZED, 3 * findings.calibration):
            sides = [
                " x ".join(f"{1e3 * side:.0f}" for side in rest_shape.lengths * each)
                for each in (1 + scales, 1)
            ]
            findings.note(
                Code.SIZE_DIFFERS, "the object measures {} mm, and its mesh {} mm".format(*sides)
            )
    _check_hidden(comparison, findings)
    findings.rivalry += rivalry
    if np.any(rivalry):
        findings.note(
            Code.AMBIGUOUS, "the object fits nearly as well when it is turned another way"
        )


def check_motion(picture: PictureEvidence, travel: float, jolt: float, findings: Findings) -> None:
    """Add to the `findings` what a move of `travel` metres, with a `jolt`, may have done unseen.

    A hidden part may have swung, and a prism may have slid along itself.
    """
    comparison, swing = findings.comparison, jolt * tuning.SWING
    assert comparison is not None
    subject = comparison.view.subject
    if subject.limp and not picture.left_alone:  # a flap may also turn about where it is hidden
        swing = np.hypot(swing, tuning.FLAP * subject.size)
    if swing > tuning.UNSEEN_SAG * subject.size and comparison.hidden.any():
        to_seen, to_hidden = (
            cdist(subject.mesh.vertices, subject.skin.places[comparison.facing[which][::4]])
            for which in (comparison.seen, comparison.hidden)
        )
        beyond = to_seen.min(axis=1, initial=subject.size) - to_hidden.min(axis=1)
        findings.variance += np.square(
            swing * np.clip(beyond / (2 * tuning.DOUBT_REACH * subject.size), 0, 1)
        )
    variance = picture.unseen_motion(comparison, travel)
    findings.rivalry += variance
    if (unseen := np.mean(variance) ** 0.5) > tuning.WORST_OK * subject.size:
        text = f"the object may have slid or turned along itself by {1e3 * unseen:.0f} mm"
        findings.note(Code.MOTION_UNSEEN, text)


def check_table(picture: PictureEvidence, down: Floats, findings: Findings) -> None:
    """An untouched body does not lie on a wall, so such a table means that a frame is wrong."""
    if (table := picture.window.table) and picture.left_alone:
        tilt = np.degrees(np.arccos(np.clip(-table.plane.up @ down, -1, 1)))
        if tilt > tuning.STEEPEST:
            text = f"the object's table is {tilt:.0f} degrees from level in the fixed frame"
            findings.fault(Code.TABLE_TILTED, text)


def why_unseen(shown: Comparison, camera: str) -> LostError:
    """Return the cause that holds for the largest part of a mesh that the picture does not show."""
    outside = ~shown.window.in_picture.take(shown.cells)
    covered, unread = shown.hidden & ~shown.unlike, ~outside & np.isnan(shown.behind)
    gone = f"the object is no longer where {camera!r} had it in view"
    causes = [
        (outside, Code.NOT_IN_VIEW, f"the object has left the view of {camera!r}"),
        (shown.missing, Code.NOT_IN_VIEW, gone),
        (
            shown.unlike,
            Code.OTHER_LOOK,
            "something of other colours is in view where the object was",
        ),
        (covered, Code.COVERED, f"the object is covered from the view of {camera!r}"),
        (unread, Code.NO_DEPTH, "the object is in view, but has no depth"),
    ]
    return LostError(*max(causes, key=lambda cause: shown.shares(cause[0]))[1:])


def check_guess(comparison: Comparison, guessed: Floats | float, findings: Findings) -> Floats:
    """Return how far (n,) a body that was found bent may be off, where it has never been seen.

    That was `guessed` so far before. As much of its length may lie at one end as at the other.
    """
    subject = comparison.view.subject
    seen = subject.skin.places[comparison.facing[comparison.seen]]
    gaps = cdist(subject.mesh.vertices, seen).min(axis=1, initial=subject.size)
    guessed = np.minimum(guessed, np.maximum(gaps - 1.3 * subject.thickness, 0))
    findings.variance += guessed**2 / 2
    findings.rivalry += guessed.max() ** 2 / 2
    return np.asarray(guessed)


def _tangled(picture: PictureEvidence, view: View) -> bool:
    """Whether a slender body fits only by stretching, or roughly, or across a gap."""
    comparison, subject = picture.compare(view), view.subject
    strain = subject.prior.strain(view.vertices - view.rest_offsets) / tuning.MOST_STRAIN
    rough = picture.misfit(view)[0] / np.hypot(comparison.window.gate / 3, comparison.window.noise)
    missing = comparison.shares(comparison.missing) / tuning.ASIDE
    return bool(strain**2 + rough**2 + missing**2 > 1)


def unseen_dents(subject: Subject, touch: Floats) -> Floats | float:
    """Return the variance (n,) about a `touch` (p,) of the skin, which hides its own dent."""
    touched = np.flatnonzero(touch > 0.1)
    if not len(touched):
        return 0.0
    depth, reach = np.multiply(tuning.UNSEEN_DENT, (subject.size, subject.bulk))
    depth *= tuning.FLOPPY**subject.slender
    touched = touched[:: 1 + len(touched) // 100]
    gaps = cdist(subject.mesh.vertices, subject.skin.places[touched], "sqeuclidean")
    return np.asarray(depth**2 * (np.exp(-gaps / reach**2) * touch[touched] ** 2).max(axis=1))


def _check_hidden(comparison: Comparison, findings: Findings) -> None:
    """Without markers, only the picture can confirm a part, or a gripper that is known there."""
    window, subject = comparison.window, comparison.view.subject
    unseen = ((comparison.foreign & ~window.claimed) | ~window.in_picture).take(comparison.cells)
    if comparison.shares(unseen) > tuning.MOST_HIDDEN and not subject.model.markers.on_object:
        places = subject.skin.places[comparison.facing[unseen]]
        middle = places[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()]
        findings.note(Code.PART_UNSEEN, f"{part_at(middle)} is hidden")


def _check_missing(comparison: Comparison, findings: Findings) -> None:
    parts = comparison.view.subject.parts[comparison.facing]
    sides, missing = (
        np.bincount(parts, comparison.share * each, PARTS) for each in (1, comparison.missing)
    )
    wrong = (missing > tuning.PART_WRONG * sides) & (sides > tuning.SMALLEST_PART)
    if wrong.any():
        points = comparison.facing[comparison.missing & wrong[parts]]
        own = comparison.readings(comparison.own, 400)
        read = comparison.view.skin[0][points]
        gaps = cdist(normalised(read), normalised(own)).min(axis=1, initial=1) * read[:, 2]
        part = _doubt(comparison, points, gaps, findings)
        findings.note(Code.PART_MISSING, f"the depth shows empty space at {part}")


def _doubt(comparison: Comparison, points: np.ndarray, gaps: Floats, findings: Findings) -> str:
    """Widen sigma about the skin's `points`, which are off by at least `gaps`. Name the worst."""
    subject = comparison.view.subject
    places = subject.skin.places[points]
    nearness = np.exp(
        -cdist(subject.mesh.vertices, places, "sqeuclidean")
        / (tuning.DOUBT_REACH * subject.size) ** 2
    )
    findings.variance += (nearness * gaps**2).max(axis=1)
    return part_at(places[gaps.argmax()])
