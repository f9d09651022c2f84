"""One camera's pictures as evidence: what is remembered of them, and their rows for the filter."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.observation import Corners, Observation
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.depth import depth_matches, nearest_matches, pulls
from deform_estimator.estimation.evidence.layers import layer_rows
from deform_estimator.estimation.evidence.lengths import length_rows
from deform_estimator.estimation.evidence.matches import Matches
from deform_estimator.estimation.evidence.outline import POINTS, outline_matches, rounded
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.evidence.support import SupportEvidence
from deform_estimator.estimation.evidence.texture import Ties, shared_slopes
from deform_estimator.estimation.filter.state import State, adjoint, motion_jacobian, wrenches
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.finding.score import Score
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.look import Look, colours_of
from deform_estimator.estimation.picture.window import Window
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.optics.table import Table

_NO_CORNERS = Corners(np.zeros(0, int), np.zeros((0, 3)))
_ALIGNMENTS = 8  # steps


@dataclass(eq=False)
class Sight:
    """What one camera has learnt: the object's look, its ties, the table, and its own noise."""

    look: Look
    ties: Ties = field(default_factory=Ties)
    table: Table | None = None
    noise: dict[str, Noise] = field(default_factory=dict)
    travelled: float = 0.0  # metres that the object has gone while some motion could not be seen
    blind: Floats = field(default_factory=lambda: np.zeros((6, 0)))  # those, about the object
    taught: float = -np.inf  # when the look was last learnt

    @classmethod
    def of(cls, subject: Subject) -> "Sight":
        """Return what is known before the object has been seen."""
        given = subject.skin.colours
        pixels = (255 * np.nan_to_num(given[None, :, ::-1]).clip(0, 1)).astype(np.uint8)
        return cls(Look(np.where(np.isnan(given), np.float32(np.nan), colours_of(pixels)[0])))


class PictureEvidence:
    """An observation's picture, for an object about where `view` has it.

    The mesh is drawn and matched anew only when it has moved by more than a cell.
    """

    def __init__(self, observation: Observation, sight: Sight, view: View) -> None:
        assert observation.picture is not None
        subject, self.sight = view.subject, sight
        # Markers tell of a new bend, so with them the picture has only to refine it.
        led = subject.model.markers.on_object and len(observation.ids)
        self._slack = tuning.UNFORESEEN * subject.size * (tuning.LED if led else 1)
        self.corners = observation.corners or _NO_CORNERS
        self.window = window = Window(
            observation.picture, subject, view.read_vertices, observation.others, sight.table
        )
        self._noise = sight.noise = sight.noise or {
            "depth": Noise(window.noise, tuning.FINEST_DEPTH * subject.bulk),
            "outline": Noise(2 * tuning.FINEST_OUTLINE, tuning.FINEST_OUTLINE),
            "texture": Noise(tuning.FINEST_OUTLINE, tuning.FINEST_OUTLINE, tuning.ENOUGH_TEXTURE),
        }
        if window.table is not None:  # a mesh that bends can follow the ripples, and a table cannot
            depth = self._noise["depth"]
            depth.deviation = max(depth.deviation, min(window.table.thickness / 2.5, window.noise))
        self._texture, self._tied_at = sight.ties.matches(self.corners, view)
        self._comparison: Comparison | None = None
        self._look = sight.look
        self.left_alone = False  # whether nothing but the table acts on the object
        self._blind: Floats = np.zeros((6, 0))  # the motions that depth and outline do not show

    def compare(self, view: View, within: float = 1.0) -> Comparison:
        """Return a comparison with a mesh that is `within` so many cells of the `view`'s."""
        last = self._comparison
        moved = np.abs(view.read_vertices - last.view.read_vertices).max() if last else np.inf
        if last is None or moved > within * self.window.cell:
            last = self._comparison = Comparison(self.window, view, self._look)
            self._matches: tuple[Matches, Matches] | None = None
            self._pulls: Matches | None = None
        return last

    def take_first_look(self, view: View) -> None:
        """Learn the object's colours from this picture itself, unless they are known."""
        if not self._look.known:
            self._look = self.sight.look = self.compare(view).learnt_look()
            self._comparison = None

    def align(self, state: State, view: View, block: str) -> View:
        """Move a pose to where the picture has the object, so that no jerk is taken for a bend."""
        subject, span = view.subject, state.blocks[block].span

        def moved(rows: Rows, reach: float = tuning.JERK) -> View:
            slopes, damping = rows.jacobian[:, span], np.diag(subject.twist(reach) ** -2.0)
            step = np.linalg.solve(slopes.T @ slopes + damping, rows.residuals @ slopes)
            state.values = state.values.copy()
            state.values[span] += step
            return View(subject, state, view.sensor)

        if self._textured:
            # A few corners leave some motions open, so go about as far as they themselves have.
            far = np.abs(self._texture.residuals(view)).max() * self.window.distance / subject.size
            view = moved(self._texture_rows(view), min(far + 1e-6, tuning.JERK))
        for _ in range(_ALIGNMENTS):
            comparison = self.compare(view)
            if comparison.shares(comparison.missing) + comparison.excess < tuning.ASIDE:
                break
            view = moved(self.linearise(view))
            if self.compare(view) is comparison:
                break
        return view

    def untie(self, view: View) -> None:
        """Drop the corners' ties, which were made on a wrong shape."""
        self.sight.ties = Ties()
        self._texture, self._tied_at = self.sight.ties.matches(self.corners, view)

    def linearise(self, view: View) -> Rows:
        """Return the rows of the depth, the outline, the pulls, the texture and the table."""
        depth, outline = self.matched(view)
        subject, window, noise = view.subject, self.window, self._noise
        slack = self._slack
        slopes = view.slopes(depth.tied, depth.directions, self.seeing)
        misses: Floats = depth.residuals(view) - view.delay(slopes, slopes)
        rows = [
            Rows.weighted(misses, slopes, noise["depth"].weights(misses, slack) * depth.share**0.5)
        ]
        if len(outline):
            misses = outline.residuals(view)
            weights = noise["outline"].weights(misses, slack / window.distance) * outline.share**0.5
            slopes = view.slopes(outline.tied, rounded(outline, view), self.seeing)
            rows.append(
                Rows.weighted(misses, slopes, weights).sharing(tuning.BLUR * weights[:, None])
            )
        if self._pulls is None:  # only a fit needs them
            self._pulls = pulls(self.compare(view))
        if len(pulled := self._pulls):
            misses, slopes = pulled.residuals(view), view.slopes(pulled.tied, pulled.directions)
            weights = pulled.share**0.5 / np.hypot(window.cell, misses / 4)
            rows.append(Rows.weighted(misses, slopes, weights))
        if self._textured:
            rows.append(self._texture_rows(view))
        if window.table is not None and subject.free:
            support = SupportEvidence(
                window.table.plane, window.table.thickness / 2, self.left_alone
            )
            rows.append(support.linearise(view))
        if subject.slender:
            rows.append(layer_rows(view))
        if subject.sheet:
            rows.append(length_rows(view))
        return Rows.joined(rows)

    def misfit(self, view: View) -> tuple[float, float]:
        """Return the deviations of the depth and of the outline from a mesh, in metres."""
        depth, outline = self.matched(view)
        across, aside = (
            1.48 * np.median(np.abs(each.residuals(view))) if len(each) > 5 else 0.0
            for each in (depth, outline)
        )
        return float(across), float(aside * self.window.distance)

    def learn(self, view: View, stamp: float) -> None:
        """Let the camera's memory take in a finished fit."""
        comparison, sight = self.compare(view), self.sight
        sight.table = self.window.table
        sight.blind = adjoint(comparison.view.sensor_from_object.inverse()) @ self._blind
        for noise in self._noise.values():
            noise.learn()
        if abs(stamp - sight.taught) > tuning.LESSONS or not len(self._texture):
            sight.ties.renew(self.corners, comparison, view)
        if abs(stamp - sight.taught) > tuning.LESSONS:
            sight.look, sight.taught = comparison.learnt_look(), stamp

    def unseen_motion(self, comparison: Comparison, travel: float) -> Floats | float:
        """Return the variance (n,) from motions that nothing shows, after `travel` more metres.

        Nothing says that such a motion turns back, so it adds up until the picture shows it. A turn
        comes round again, and a slide would bring an end out of hiding, so each has its limit.
        """
        sight, view = self.sight, comparison.view
        sight.travelled = min(
            sight.travelled + travel * (not self._textured), view.subject.size / 2
        )
        if not self._blind.size:
            sight.travelled *= 0.9
            return 0.0
        points, normals = view.skin
        outward = (normals[::4, None] @ motion_jacobian(points[::4]) @ self._blind)[:, 0]
        hidden = view.subject.size * (1 - comparison.shares(comparison.seen)) / 2
        farthest = np.where(
            np.abs(outward).max(axis=0) > 0.7,
            hidden + self.window.cell,
            1 / (np.linalg.norm(self._blind[:3], axis=0) + 1e-9),
        )
        amounts = np.minimum(sight.travelled, farthest)
        moves = motion_jacobian(view.read_vertices) @ (amounts * self._blind)
        return np.asarray(np.square(moves).sum(axis=(1, 2)))

    def score(self, view: View, held: bool) -> Score:
        """Return the score of a finished fit, of an object that a robot may have `held`."""
        comparison, edges = self.compare(view, 0), len(self.matched(view)[1]) / POINTS
        edges = edges if self.window.colours is not None else 1.0
        return Score.of(comparison, self.misfit(view)[1], edges, held)

    def matched(self, view: View) -> tuple[Matches, Matches]:
        """Return the matches of the depth and of the outline."""
        comparison = self.compare(view)
        if self._matches is None:
            self._matches = (
                (nearest_matches if view.subject.slender else depth_matches)(
                    comparison, self._noise["depth"].deviation
                ),
                outline_matches(comparison, self._noise["outline"].deviation),
            )
            self._blind, self.seeing = _blind_twists(
                comparison.view, self._matches, self.sight.blind
            )
            if len(self._texture) and comparison.shares(comparison.missing) < tuning.ASIDE:
                self.sight.ties.keep_clear(self.corners, comparison)
                self._texture, self._tied_at = self.sight.ties.matches(self.corners, view)
        return self._matches

    @property
    def _textured(self) -> bool:
        """Whether there are enough corners to outvote one that slides along an edge."""
        return len(self._texture) >= tuning.ENOUGH_TEXTURE

    def _texture_rows(self, view: View) -> Rows:
        matches, shared = self._texture, shared_slopes(self._texture, view)
        misses = matches.residuals(view)
        misses -= (shared * (view.state[view.sensor.ties] - self._tied_at)).sum(axis=1)
        slopes = view.slopes(matches.tied, matches.directions)
        slopes[:, view.state.blocks[view.sensor.ties].span] = shared
        lengths = 0.6 * np.hypot(*misses.reshape(-1, 2).T).repeat(2)
        slack = self._slack / self.window.distance
        weights = self._noise["texture"].weights(lengths, slack / 2) * matches.share**0.5
        return Rows.weighted(misses, slopes, weights)


def _blind_twists(view: View, kinds: tuple[Matches, ...], earlier: Floats) -> tuple[Floats, Floats]:
    """Return the rigid motions that slide the seen surface along itself, as a prism's does.

    They are twists (6, b) about the sensor, each of which moves that surface by a metre. The facets
    of a mesh would seem to show them, so also return the projection (6, 6) that takes them out.
    The `earlier` ones, about the object, stay while they serve: two guesses would seem to show it.
    """
    told, moved = np.zeros((6, 6)), 1e-12 * np.eye(6)
    rows: list[Floats] = [np.zeros((0, 6))]
    for matches in filter(len, kinds):
        points = view.read(matches.tied.apply(view.vertices))
        moves, across = motion_jacobian(points), wrenches(points, normalised(matches.directions))
        rows.append(across)
        told += across.T * matches.share @ across
        moved += moves.reshape(-1, 6).T * matches.share.repeat(3) @ moves.reshape(-1, 6)
    total = sum(matches.share.sum() for matches in kinds) + 1e-12
    moved += 1e-9 * total * np.eye(6)
    slopes, twists, _ = lapack.dsygv(told, moved)
    # A small end shows a slide too: in few readings, but squarely.
    square = (np.abs(np.concatenate(rows) @ twists) * total**0.5 > 0.7).sum(axis=0)
    blind = twists[:, (slopes < tuning.FACETS**2) & (square < tuning.AN_END)]
    if blind.size and blind.shape == earlier.shape:
        earlier = adjoint(view.sensor_from_object) @ earlier
        slopes, mixes, _ = lapack.dsygv(earlier.T @ told @ earlier, earlier.T @ moved @ earlier)
        blind = earlier @ mixes if slopes.max() < tuning.FACETS**2 else blind
    return blind * total**0.5, np.eye(6) - blind @ blind.T @ moved
