"""Finding the object in a picture: the search proposes, the filter tries, and the score decides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import softmax

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Cause, Code, LostError
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.view import View
from deform_estimator.estimation.finding.score import Score, afloat
from deform_estimator.estimation.finding.search import Candidate, Cloud, Standing, Template
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.look import Look
from deform_estimator.estimation.picture.sight import Sight
from deform_estimator.estimation.picture.window import Window
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame

_BENT_PER_SEARCH = 3
_TRIED = 4  # of a search's candidates are fitted
_SLIDES = np.arange(-8, 9) * 0.03  # of the size
_BYSTANDER = Cause(Code.LOOKALIKE, "it stood beside the object from the start")


@dataclass(frozen=True, eq=False)
class Trial:
    """The filter's fit from one candidate, what the camera would then know, and its score."""

    fit: Fit
    sight: Sight
    comparison: Comparison
    score: Score
    granted: float = 0.0  # for agreeing with what the user said, or with where it was
    rivalry: Floats | float = 0.0  # the variance (n,) among the hypotheses that it beat
    slack: Floats | None = None  # (3,) one deviation of a slide that hidden ends leave open

    @property
    def rank(self) -> float:
        """Its score, with what was believed beforehand, and what a mask and its colours say."""
        shown = self.comparison
        hints = tuning.HINTED * bool(shown.masked) + tuning.PATTERN * shown.likeness
        return self.score.value + self.granted + hints


@dataclass(frozen=True, eq=False)
class Attempts:
    """Two ways to test a candidate: a `glance` at it as it is, and a `fit` that starts from it."""

    glance: Callable[[Candidate], View]
    fit: Callable[[Candidate], Trial]
    look: Look


class Finder:
    """Searches frames for the object, at rest first and then in a few bent shapes at a time.

    If the latest search was no find, `standing` is what it looked at and `refused` its best match.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject, self._searches = subject, 0
        self._templates: dict[int, Template] = {}
        self._first: dict[str, tuple[Observation, Trial]] = {}  # by camera, or the last pointed at
        self.standing: Standing | None = None
        self.refused: Comparison | None = None

    def forget(self) -> None:
        """Forget what stood beside the object."""
        self._first.clear()

    def find(
        self, frame: Frame, attempts: Attempts, hint: Candidate | None, anywhere: bool
    ) -> Trial:
        """Return the best trial of any candidate, or raise LostError.

        A `hint` is tried first. Unless the object may be `anywhere`, so are other shapes there.
        """
        subject, name, self.standing, self.refused = self._subject, frame.sensor.frame, None, None
        self._searches += 1
        self.standing = Standing(frame)
        cloud, pointed = Cloud(self.standing), frame.observation.near is not None
        first = None if pointed else self._first.get(name)

        def tried(candidate: Candidate) -> Trial:
            trial = attempts.fit(candidate)
            if hint is not None and self._agrees(trial, hint):
                return replace(trial, granted=tuning.HINTED * (1 if candidate is hint else 0.75))
            if first and trial.score.value > 0 and _was_beside(trial, *first):
                return replace(trial, score=Score(trial.score.costs | {_BYSTANDER: 1.0}))
            return trial

        trials: list[Trial] = []
        for candidates in self._candidates(frame, cloud, attempts, hint, anywhere):
            for candidate in candidates:
                trials.append(tried(candidate))
            if any(trial.score.value > tuning.CONVINCING for trial in trials):
                break
        best = max(trials, key=lambda trial: trial.rank, default=None)
        if best is not None and anywhere and best.score.value > 0:
            trials += map(tried, self._rivals(best, frame, attempts, hint))
            best = max(trials, key=lambda trial: trial.rank)
        if best is None or best.score.value < self._least(best, frame, attempts.look, not first):
            self.refused = best.comparison if best else None
            raise self._refusal(best, cloud, pointed, anywhere and not attempts.look.known)
        if not subject.free and anywhere and subject.symmetries:
            best = self._held_end(best, attempts, cloud)
        if first is None:
            self._first[name] = frame.observation, best
        self.standing = None
        if subject.free and not best.granted and best.score.value < tuning.CONVINCING + 0.05:
            way, scores = self._slides(best, frame, attempts)
            best = replace(best, slack=way * (softmax(tuning.NATS * scores) @ _SLIDES**2) ** 0.5)
        return replace(best, rivalry=self._rivalry(best, trials))

    def _least(self, best: Trial, frame: Frame, look: Look, new: bool) -> float:
        """Return the score that a trial needs to be a find, of an object that may be `new`."""
        seen, shown = frame.observation, best.comparison
        if seen.near is not None or look.known or best.granted:  # likelier than not is enough
            return tuning.LEAST_SCORE - tuning.HINTED / 2
        # What is held in the air from the start has had no chance to show its rest shape.
        held = self._searches <= tuning.EAGER_SEARCHES and not shown.lying
        return tuning.LEAST_SCORE + best.score.as_stranger * (new and not (held or shown.masked))

    def _refusal(self, best: Trial | None, cloud: Cloud, pointed: bool, new: bool) -> LostError:
        """Say what was seen. The mesh of an object that is `new` may be of the wrong size."""
        where = "where it was pointed at" if pointed else "of about its size"
        code, text = Code.NOT_IN_VIEW, f"there is nothing {where}"
        if best is not None:
            code, flaw = best.score.flaw
            text = _match(best.fit.view.read_vertices.mean(axis=0), flaw)
        if new and 0 in self._templates and (best is None or best.score.value < 0):
            score, size, place = self._templates[0].resized(cloud)
            if score > tuning.OTHER_SIZE and abs(np.log(size)) > 0.12:
                flaw = f"it has the wrong size: about {size:.2g} times the mesh's"
                code, text = Code.OTHER_SIZE, _match(place, flaw)
        return LostError(code, f"the object is not in view: {text}")

    def _candidates(
        self, frame: Frame, cloud: Cloud, attempts: Attempts, hint: Candidate | None, anywhere: bool
    ) -> Iterator[list[Candidate]]:
        subject, examples = self._subject, self._subject.prior.examples
        if hint is not None and not anywhere:
            shapes = [Candidate(hint.pose, np.asarray(shape, float)) for shape in examples]
            yield from ([each] for each in _likeliest([hint, *shapes], frame, attempts, np.inf))
            return
        if hint is not None:
            yield [hint]
        every = 1 if subject.slender else 2  # the bent ones are slow, and rare in a chunky body
        count = 2 * _BENT_PER_SEARCH // every
        turn = self._searches // every * count + np.arange(count)
        bent = np.unique(1 + turn % max(len(examples) - 1, 1)) % len(examples)
        for group in ([0], bent)[: 2 - self._searches % every]:
            found = []
            for index in group:
                if index not in self._templates:
                    self._templates[index] = Template(subject, examples[index])
                found += self._templates[index].find(cloud, frame.observation.near, self._searches)
            found = sorted(found, key=lambda candidate: -candidate.score)[: 4 * _TRIED]
            yield _likeliest(found, frame, attempts, tuning.BEHIND_THE_BEST)

    def _rivals(
        self, best: Trial, frame: Frame, attempts: Attempts, hint: Candidate | None
    ) -> Iterator[Candidate]:
        """Yield the poses that a search mistakes for a find: its twins, and where it may slide."""
        subject, view = self._subject, best.fit.view
        pose = view.sensor_from_object
        if hint is not None and not best.granted:
            poses = [pose, *(pose @ turn for turn in subject.symmetries)]
            nearest = max(poses, key=lambda each: np.vdot(each.rotation, hint.pose.rotation))
            if nearest is not pose:
                yield Candidate(nearest, subject.rest)
        if not best.granted:
            painted = bool(np.isfinite(subject.skin.colours).any())  # which may tell twins apart
            turns = subject.near_symmetries + subject.symmetries * painted
            yield from (Candidate(pose @ turn, subject.rest) for turn in turns)
        if best.score.value < tuning.CONVINCING + 0.05 or not subject.free:
            way, scores = self._slides(best, frame, attempts)
            if slide := _SLIDES[np.argmax(scores - 0.1 * np.abs(_SLIDES))]:
                yield Candidate(Pose(pose.rotation, pose.translation + slide * way), subject.rest)

    def _slides(self, trial: Trial, frame: Frame, attempts: Attempts) -> tuple[Floats, Floats]:
        """Return the way (3,) in which a fit's seen surface slides best, and each slide's score."""
        subject, view, comparison = self._subject, trial.fit.view, trial.comparison
        normals, pose = view.skin[1][comparison.facing[comparison.seen]], view.sensor_from_object
        way = subject.size * np.linalg.eigh(normals.T @ normals)[1][:, 0]
        slid = (Pose(pose.rotation, pose.translation + slide * way) for slide in _SLIDES)
        scores = [
            _glance(Candidate(each, subject.rest), frame, attempts, comparison) for each in slid
        ]
        return way, np.array(scores)

    def _agrees(self, trial: Trial, hint: Candidate) -> bool:
        """Whether a fit is turned as a hint is, and no farther from it than a rough one may be."""
        pose, subject = trial.fit.view.sensor_from_object, self._subject
        apart = np.linalg.norm(pose.apply(subject.centre) - hint.pose.apply(subject.centre))
        return bool(np.vdot(pose.rotation, hint.pose.rotation) > 2.4 and apart < subject.size / 2)

    def _rivalry(self, best: Trial, trials: list[Trial]) -> Floats:
        """Return the variance (n,) of the vertices among all that may be this object."""
        subject, view = self._subject, best.fit.view
        own = view.sensor_from_object.apply(subject.mesh.vertices)
        ranks, squares = [best.rank], [np.zeros(len(own))]
        for trial in trials:
            pose = trial.fit.view.sensor_from_object
            twins = [
                (pose @ turn).apply(subject.mesh.vertices) for turn in (Pose(), *subject.symmetries)
            ]
            gaps = min((np.square(twin - own).sum(axis=1) for twin in twins), key=np.sum)
            if subject.slender:  # its pose says little, but two fits that end apart have slid
                apart = cKDTree(trial.fit.view.skin[0]).query(view.skin[0])[0].max()
                gaps = np.full(len(own), apart**2)
            moved = np.linalg.norm(twins[0].mean(axis=0) - own.mean(axis=0))
            if gaps.mean() > (tuning.SAME_POSE * subject.size) ** 2 and moved < subject.size / 3:
                ranks.append(trial.rank)
                squares.append(gaps)
        odds = softmax(tuning.NATS * np.array(ranks))
        return np.asarray((odds * (odds > 0.01)) @ squares)

    def _held_end(self, best: Trial, attempts: Attempts, cloud: Cloud) -> Trial:
        """Of a symmetric clamped body's poses, return the one whose clamp touches something."""
        subject, view = self._subject, best.fit.view
        clamp = subject.mesh.vertices[subject.model.body.fixed]
        others = cloud.points[cKDTree(view.skin[0]).query(cloud.points)[0] > 0.04 * subject.size]
        poses = [view.sensor_from_object @ turn for turn in (Pose(), *subject.symmetries)]
        reach = 0.12 * subject.size
        touching = np.array(
            [(cKDTree(p.apply(clamp)).query(others)[0] < reach).sum() for p in poses]
        )
        chosen = int(touching.argmax())
        middles = np.array([pose.apply(clamp.mean(axis=0)) for pose in poses])
        elsewhere = np.linalg.norm(middles - middles[chosen], axis=1) > reach
        if elsewhere.any() and touching[chosen] < 2 * touching[elsewhere].max() + 3:
            raise LostError(
                Code.NO_POSE, "the object is symmetric, and its clamp cannot be made out"
            )
        return attempts.fit(Candidate(poses[chosen], subject.rest)) if elsewhere[0] else best


def _match(place: Floats, flaw: str) -> str:
    x, y, z = place
    return f"the best match is at ({x:.2f}, {y:.2f}, {z:.2f}) m, but {flaw}"


def _likeliest(
    candidates: list[Candidate], frame: Frame, attempts: Attempts, behind: float
) -> list[Candidate]:
    """Return the few that are worth a fit, and at a glance at most so far `behind` the best."""
    scores = np.array([_glance(each, frame, attempts) for each in candidates])
    least = (
        max(scores.max(initial=-np.inf), tuning.HOPELESS_AT_A_GLANCE + tuning.BEHIND_THE_BEST)
        - behind
    )
    return [candidates[index] for index in np.argsort(-scores)[:_TRIED] if scores[index] > least]


def _glance(
    candidate: Candidate, frame: Frame, attempts: Attempts, beside: Comparison | None = None
) -> float:
    """Return the score of a candidate as it is, in the window and look of one `beside` it."""
    view, seen = attempts.glance(candidate), frame.observation
    if beside is not None:
        return Score.of(Comparison(beside.window, view, beside.look)).value
    assert seen.picture is not None
    window = Window(seen.picture, view.subject, view.read_vertices, seen.others)
    comparison = Comparison(window, view, attempts.look)
    if not attempts.look.known:
        comparison = Comparison(window, view, comparison.learnt_look())
    if view.subject.slender and candidate.coefficients.any():  # a fit will bend it into place
        return (
            comparison.shares(comparison.seen)
            - comparison.shares(comparison.missing) / 4
            - afloat(comparison)
        )
    return Score.of(comparison).value


def _was_beside(trial: Trial, then: Observation, found: Trial) -> bool:
    """Whether a trial's match was there already when the object was `found` somewhere else."""
    view, earlier = trial.fit.view, found.fit.view
    assert then.picture is not None
    gaps = cKDTree(earlier.skin[0]).query(view.skin[0][::8])[0]
    window = Window(then.picture, view.subject, view.read_vertices)
    comparison = Comparison(window, view, trial.sight.look)
    still = comparison.shares(comparison.seen) > 0.8 * trial.comparison.shares(
        trial.comparison.seen
    )
    return bool(
        np.median(gaps) > 2 * window.gate and still and trial.score.value < found.score.value + 0.15
    )
