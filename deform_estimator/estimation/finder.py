"""Finding the object in the depth: the search proposes, the filter tries, and a score decides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.free_space import Agreement
from deform_estimator.estimation.filter import Fit
from deform_estimator.estimation.frame import Frame, Readings
from deform_estimator.estimation.search import Candidate, Cloud, Match, Template, best_scale
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import SHAPE
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.pca import plane_normal

_BENT_PER_SEARCH = 4

# A find scores the share of the object that is seen, less what speaks against it.
_LEAST_SCORE, _CONVINCING = 0.3, 0.45  # at the second, no other shape is searched for
_BEYOND_DOUBT = 0.75  # for a hint; a mesh that has slid from one still scores fairly well
_CLEARLY_BETTER = 0.12
_SLIDES = np.arange(-6, 7) * 0.03  # of the size
_MOST_SPILL, _MOST_EXCESS = 0.1, 0.35
_MISMATCH = 0.017  # of the size: how far a mesh may be from the real surface
_BYSTANDER = "the only match stood beside it from the start"
_FLAT = "the only match is a flat face in mid-air, as a sheet of paper is"
_FARTHEST = 100  # sizes, at which an object covers a few pixels


@dataclass(frozen=True, eq=False)
class Trial:
    """The filter's fit from one candidate, with its `score`, and its `flaw` if it is no find."""

    fit: Fit
    seen: float  # the share of its near side that the depth shows
    shown: Floats  # (s, 3) the readings that lie on it
    score: float
    flaw: str


@dataclass(frozen=True, eq=False)
class _Find:
    """The `scene` in which the object was found with a `score`, with its `skin` (p, 3) there."""

    scene: Cloud
    skin: Floats
    score: float

    def is_bystander(self, trial: Trial) -> bool:
        """Whether a trial's match was there already, beside the object, and fits no better."""
        points, normals = trial.fit.view.skin
        apart = np.median(cKDTree(self.skin).query(points[::8])[0]) > 2 * self.scene.gate
        then = Agreement.of(self.scene.grid, points, normals, self.scene.gate, 0.5)
        return bool(
            apart and then.seen > 0.8 * trial.seen and trial.score < self.score + _CLEARLY_BETTER
        )


Attempt = Callable[[Candidate], tuple[Fit, Readings]]


class Finder:
    """Searches frames for the object, at rest first and then in a few bent shapes at a time."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._searches = subject, 0
        self._templates: dict[int, Template] = {}
        self._finds: dict[str, _Find] = {}  # each camera's first, or the latest that was pointed at

    def forget(self) -> None:
        """Forget what stood beside the object."""
        self._finds.clear()

    def find(self, frame: Frame, attempt: Attempt, hint: Candidate | None, anywhere: bool) -> Fit:
        """Return the best fit that `attempt` makes of any candidate, or raise RegistrationError.

        A `hint` is tried first. Unless the object may be `anywhere`, so are other shapes there.
        """
        subject, self._searches = self._subject, self._searches + 1
        _check_depth(frame, subject.size)
        cloud, name = Cloud(frame, subject.size), frame.sensor.frame
        earlier = self._finds.get(name) if frame.observation.near is None else None

        def judged(candidate: Candidate) -> Trial:
            return self._try(*attempt(candidate), cloud, frame)

        trials: list[Trial] = []
        for candidates in self._candidates(frame, cloud, hint, anywhere):
            for each in candidates:
                trial = judged(each)
                unaided = anywhere and each is not hint and frame.observation.near is None
                if unaided and not trial.flaw:
                    trial = replace(trial, flaw=_mistakable(trial, frame, earlier))
                trials.append(trial)
            enough = _BEYOND_DOUBT if anywhere and candidates == [hint] else _CONVINCING
            if any(not trial.flaw and trial.score > enough for trial in trials):
                break
        if not trials:
            raise RegistrationError("the depth image shows nothing where it was pointed at")
        best = max(trials, key=_rank)
        if anywhere and not best.flaw:
            best = _polished(best, judged, cloud, subject.near_symmetries if hint is None else [])
        if anywhere and not best.flaw and hint and (twin := _twin_nearest(best.fit, hint)):
            best = min(judged(twin), best, key=lambda trial: bool(trial.flaw))
        if (flaw := best.flaw) in (_BYSTANDER, _FLAT):
            raise RegistrationError(
                f"the object is covered, or not in view: {flaw}. If that is the object, point at it"
            )
        if not flaw and (scale := best_scale(cloud, *best.fit.view.skin, _CLEARLY_BETTER)) != 1:
            flaw = f"the best match is about {scale} times as large as the mesh"
        if flaw:
            raise RegistrationError(
                f"the object is not in view, or its mesh is of the wrong size: {flaw}"
            )
        if earlier is None:
            self._finds[name] = _Find(cloud, best.fit.view.skin[0], best.score)
        if subject.free or not (anywhere and subject.symmetries):
            return best.fit
        return self._held_end(best.fit, attempt, frame)

    def _candidates(
        self, frame: Frame, cloud: Cloud, hint: Candidate | None, anywhere: bool
    ) -> Iterator[list[Candidate]]:
        subject, near = self._subject, frame.observation.near
        examples = subject.prior.examples
        if hint is not None:
            yield [hint]
            if not anywhere:
                yield [Candidate(hint.pose, np.asarray(shape, float)) for shape in examples]
                return
        turn = self._searches * _BENT_PER_SEARCH + np.arange(_BENT_PER_SEARCH)
        for group in ([0], np.unique(1 + turn % max(len(examples) - 1, 1)) % len(examples)):
            found = []
            for index in group:
                if index not in self._templates:
                    self._templates[index] = Template(subject, examples[index])
                found += self._templates[index].find(cloud, near, self._searches)
            yield sorted(found, key=lambda candidate: -candidate.score)[:4]

    def _try(self, fit: Fit, readings: Readings, cloud: Cloud, frame: Frame) -> Trial:
        subject, view = self._subject, fit.view
        match = Match.of(cloud, *view.skin)
        strain = float(subject.prior.strain(view.vertices))
        roughness = readings.roughness(_MISMATCH * subject.size)
        unforced = subject.free and not _touched(view.skin[0], frame, cloud.gate)
        flaws: dict[str, float] = {
            "the best match is smaller than the mesh": 2 * float(match.depth.spill),
            "the best match is larger than the mesh": match.excess,
            "the best match has another shape": (5 if unforced else 2) * strain + 0.2 * roughness,
        }
        score = float(match.depth.seen - sum(flaws.values()))
        found = (
            score >= _LEAST_SCORE
            and roughness <= 1
            and match.depth.spill <= _MOST_SPILL
            and match.excess <= _MOST_EXCESS
        )
        flaw = "" if found else max(flaws, key=lambda flaw: flaws[flaw])
        return Trial(fit, float(match.depth.seen), match.shown, score, flaw)

    def _held_end(self, fit: Fit, attempt: Attempt, frame: Frame) -> Fit:
        """Of a symmetric clamped body's poses, return the one whose clamp touches something."""
        subject = self._subject
        clamp = subject.mesh.vertices[subject.model.body.fixed]
        points = fit.view.skin[0]
        others = frame.surface[cKDTree(points).query(frame.surface)[0] > 0.04 * subject.size]
        poses = [fit.view.sensor_from_object @ turn for turn in (Pose(), *subject.symmetries)]
        reach = 0.12 * subject.size
        touching = np.array(
            [(cKDTree(p.apply(clamp)).query(others)[0] < reach).sum() for p in poses]
        )
        best = int(touching.argmax())
        middles = np.array([pose.apply(clamp.mean(axis=0)) for pose in poses])
        elsewhere = np.linalg.norm(middles - middles[best], axis=1) > reach
        if elsewhere.any() and touching[best] < 2 * touching[elsewhere].max() + 10:
            raise RegistrationError("the object is symmetric, and its clamp cannot be made out")
        return attempt(Candidate(poses[best], subject.rest))[0] if elsewhere[0] else fit


def _polished(
    best: Trial, judged: Callable[[Candidate], Trial], cloud: Cloud, turns: list[Pose]
) -> Trial:
    """Return the best of a find, its near twins by `turns`, and where it may slide to."""
    if turns:
        pose, rest = best.fit.view.sensor_from_object, best.fit.view.subject.rest
        twins = [judged(Candidate(pose @ turn, rest)) for turn in turns]
        best = max([best, *twins], key=_rank_of_twin)
    return max([best, *map(judged, _slid(best.fit, cloud))], key=_rank)


def _twin_nearest(fit: Fit, hint: Candidate) -> Candidate | None:
    """Of a symmetric body's equal poses, return that nearest to the `hint`, if it is another."""
    subject, found = fit.view.subject, fit.view.sensor_from_object
    poses = [found, *(found @ turn for turn in subject.symmetries)]
    nearest = max(poses, key=lambda pose: np.vdot(pose.rotation, hint.pose.rotation))
    return None if nearest is found else Candidate(nearest, hint.coefficients)


def _rank(trial: Trial) -> tuple[bool, float]:
    return not trial.flaw, trial.score


def _rank_of_twin(trial: Trial) -> tuple[bool, float]:
    """Twins cover the same readings, so it also counts which needs the less deformation."""
    fit = trial.fit
    density = fit.first.pinned(fit.state.blocks[SHAPE].span, fit.view.subject.rest)[0]
    return not trial.flaw, trial.score + 0.03 * density


def _slid(fit: Fit, cloud: Cloud) -> Iterator[Candidate]:
    """Yield better places for a fit's shape and the rest shape, along their easiest slide."""
    view, subject = fit.view, fit.view.subject
    found = view.sensor_from_object.apply(view.vertices)
    for shape in (view.coefficients, subject.rest):
        vertices = subject.prior.vertices.at(shape)
        pose = rigid_fit(vertices, found)
        points, normals = (each[::2] for each in subject.skin.on(pose.apply(vertices)))
        facing = normals[np.einsum("pc,pc->p", normals, normalised(points)) < -0.2]
        way = cloud.size * np.linalg.eigh(facing.T @ facing)[1][:, 0]
        scores = [Match.of(cloud, points + share * way, normals).score for share in _SLIDES]
        share = _SLIDES[np.argmax(scores - 0.1 * np.abs(_SLIDES))]
        if np.abs(pose.apply(vertices) + share * way - found).max() > cloud.gate / 2:
            yield Candidate(Pose(pose.rotation, pose.translation + share * way), shape)


def _touched(skin: Floats, frame: Frame, gate: float) -> bool:
    """Whether anything but the table is near enough to the `skin` (p, 3) to deform it."""
    if frame.observation.grippers:
        return True
    points = np.concatenate([frame.surface, frame.surroundings])
    if frame.support is not None:
        points = points[points @ frame.support.up > frame.support.height + gate]
    gaps = cKDTree(skin[::4]).query(points, distance_upper_bound=5 * gate)[0]
    return bool(((gaps > 2 * gate) & (gaps < np.inf)).sum() >= 5)


def _mistakable(trial: Trial, frame: Frame, earlier: _Find | None) -> str:
    """Say why a match that fits well may be something else, if it may."""
    if earlier and earlier.is_bystander(trial):
        return _BYSTANDER
    subject, table, points = frame.subject, frame.support, trial.fit.view.skin[0]
    if not subject.free:
        return ""
    gate, normal = tuning.GATE * subject.size, plane_normal(trial.shown)
    flat = np.std(trial.shown @ normal) < gate / 4 and np.ptp(points @ normal) > 3 * gate
    if table is None:  # then a whole face must do, but only for a first find
        afloat = earlier is not None or trial.seen < 0.85
    else:
        afloat = abs((points @ table.up).min() - table.height) > 2 * gate
    return _FLAT if flat and afloat else ""


def _check_depth(frame: Frame, size: float) -> None:
    """Raise RegistrationError if the depth cannot hold an object of `size`."""
    if not len(frame.surface) + len(frame.surroundings):
        raise RegistrationError("the object is not in view: the depth image holds no reading")
    if len(frame.surface) < 30:
        raise RegistrationError("the object is not in view: nothing in the depth image is like it")
    if (nearest := frame.surface[:, 2].min()) > _FARTHEST * size:
        raise RegistrationError(
            f"the object is not in view: the nearest reading is {nearest:.0f} m away. "
            "Check the depth's unit, and the recipe's"
        )
