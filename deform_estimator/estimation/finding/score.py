"""One score for every hypothesis: 1, less all that its fit leaves unexplained or must assume.

An object that lies in full view and is exactly its mesh scores 1. "It is not here" scores
`tuning.LEAST_SCORE`, and the largest cost says what is wrong with a hypothesis that loses to that.
"""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.causes import Cause, Code
from deform_estimator.estimation import tuning
from deform_estimator.estimation.picture.comparison import Comparison


@dataclass(frozen=True, eq=False)
class Score:
    """The `costs` of a hypothesis, by what causes each."""

    costs: dict[Cause, float]
    as_stranger: float = 0.0  # a further cost: almost anything fits a chunky mesh that may bend

    @classmethod
    def of(
        cls, comparison: Comparison, aside: float = 0.0, edges: float = 1.0, held: bool = False
    ) -> "Score":
        """Score a comparison of an object that a robot may have `held`.

        The picture has the share `edges` of the mesh's outline, `aside` by so many metres.
        """
        view, window, shares = comparison.view, comparison.window, comparison.shares
        subject, scales = view.subject, view.scales
        touched = held or not subject.free or subject.slender or comparison.touched
        missing, hidden = (
            shares(comparison.missing),
            1 - shares(comparison.seen | comparison.missing),
        )
        if window.table is not None:
            heights = view.skin[0] @ window.table.plane.up - window.table.plane.height
            missing += float(np.mean(heights < -window.gate / 2))
        rough = tuning.COST_ROUGH * _roughness(comparison, aside) / max(1 - hidden, 0.3)
        # Where the mesh was only guessed, another relief is no surprise.
        known = 1 / np.hypot(1, subject.deviations / (tuning.RELIEF_AT_FIRST * subject.size))
        bend, relief = (
            np.sqrt(3 * np.mean(np.square(moves))) / subject.size * subject.free
            for moves in (view.bending, (view.rest_offsets - view.resizing) * known[:, None])
        )
        if subject.slender:  # it bends far for little strain
            bend = tuning.BEND_PER_STRAIN * subject.prior.strain(
                subject.prior.shaped(view.coefficients)
            )
            # It could hide behind itself, so it must show as much as a body does on average.
            hidden = 1 - (1 - hidden) * min(
                4 * comparison.cosines.sum() / len(subject.skin.places), 1
            )
        changed = tuning.COST_BENT[int(touched)] * bend + tuning.COST_RELIEF * relief
        edgeless = max(1 - edges / tuning.USUAL_EDGES, 0)
        unlike = shares(comparison.unlike) + shares(comparison.recoloured) / 4
        sides = "it has the wrong size: {:.2f} x {:.2f} x {:.2f} of the mesh's".format(
            *(1 + scales)
        )
        costs = [
            (Code.OTHER_SHAPE, "it does not fill the mesh", tuning.COST_MISSING * missing),
            (Code.OTHER_SHAPE, "it goes on beyond the mesh", tuning.COST_EXTRA * comparison.excess),
            (Code.OTHER_SHAPE, "its surface is not the mesh's", rough),
            (Code.OTHER_SHAPE, "it has another shape", changed),
            (Code.OTHER_SIZE, sides, tuning.COST_RESIZED * np.abs(scales).sum()),
            (Code.OTHER_LOOK, "its colours are not the object's", tuning.COST_UNLIKE * unlike),
            (Code.LOOKALIKE, "it hangs in mid-air", 0 if held else afloat(comparison)),
            (Code.COVERED, "its outline is nowhere to be seen", tuning.COST_EDGELESS * edgeless),
            (Code.COVERED, f"{hidden:.0%} of it would be hidden", tuning.COST_HIDDEN * hidden),
        ]
        strange, excused = tuning.COST_STRANGER
        as_stranger = strange * max(bend - excused, 0) * (not (subject.slender or held))
        return cls({Cause(code, text): float(cost) for code, text, cost in costs}, as_stranger)

    @property
    def value(self) -> float:
        """At most 1."""
        return 1 - sum(self.costs.values())

    @property
    def flaw(self) -> Cause:
        """What speaks most against the hypothesis."""
        return max(self.costs, key=lambda cause: self.costs[cause])


def _roughness(comparison: Comparison, aside: float) -> float:
    """Return the share of the near side that is seen, but off the mesh by more than the noise."""
    view, window, seen = comparison.view, comparison.window, comparison.seen
    noise = min(window.noise, window.table.thickness / 2 if window.table else np.inf)
    width = np.hypot(tuning.FIT * view.subject.bulk, noise)
    points, normals = (each[comparison.facing[seen]] for each in view.skin)
    offsets = window.points.reshape(-1, 3)[comparison.cells[seen]] - points
    misses = np.square(np.einsum("pc,pc->p", offsets, normals) / width)
    return float(comparison.share[seen] @ (misses / (1 + misses)) + aside / (8 * width))


def afloat(comparison: Comparison) -> float:
    """Return the cost of a free body that does not lie. What reaches into the picture is an arm."""
    window, (lifted, alone, reaching) = comparison.window, tuning.COST_AFLOAT
    outside = comparison.shares(~window.in_picture.take(comparison.cells))
    if comparison.view.subject.limp and window.table:  # it would sag, wherever it does not lie
        raised = window.table.raised(comparison.view.read_vertices, comparison.view.subject.size)
        return float(raised * (lifted + alone + reaching * (outside > 0.005)))
    if not comparison.view.subject.free or comparison.lying:
        return 0.0
    if not (window.table or _flat(comparison)):
        return 0.0
    return lifted + alone * (not comparison.touched) + reaching * (outside > 0.005)


def _flat(comparison: Comparison) -> bool:
    """Whether all that is seen is one plane, which a sheet of paper would show as well."""
    normals = comparison.view.skin[1][comparison.facing[comparison.seen]]
    return bool(len(normals) and np.linalg.norm(normals.mean(axis=0)) > 0.98)
