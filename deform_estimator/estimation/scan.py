"""The whole shape of an object from one scan of a part of its surface.

Nothing says how the object is held or pushed, so the filter runs on the prior of `loads`. It starts
from many poses with a few modes and points, and follows the best with more of both. Then it learns
which patches bear a load (MacKay, 1992). A rival that fits almost as well widens sigma.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree
from scipy.special import softmax

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Code
from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Features
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.features import FeatureEvidence
from deform_estimator.estimation.evidence.markers import Markers, MarkerSites
from deform_estimator.estimation.evidence.points import FARTHEST, checked
from deform_estimator.estimation.evidence.ripples import RippledSurface
from deform_estimator.estimation.evidence.rows import Evidence, Noise
from deform_estimator.estimation.evidence.surface import SurfaceEvidence
from deform_estimator.estimation.filter.solve import Fit, fit
from deform_estimator.estimation.filter.state import State, motion_jacobian
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, WORLD, View
from deform_estimator.estimation.shape.loads import load_prior
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.status.assessment import assess
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.clouds import oriented, thinned, without_strays
from deform_estimator.geometry.pca import in_a_line

_FEWEST_POINTS = 30


@dataclass(frozen=True)
class _Stage:
    """It fits so many `modes` to scan `points` with skin `samples`, a step for each of `noises`."""

    modes: int
    points: int
    samples: int
    noises: tuple[float, ...]
    kept: int = 1


_SEARCH = (
    _Stage(9, 80, 600, (0.02, 0.015, 0.01, 0.007, 0.005, 0.005, 0.005), kept=4),
    _Stage(45, 200, 1600, (0.007, 0.005, 0.004, 0.003, 0.003, 0.003, 0.003, 0.003), kept=3),
)
_POINTS, _SAMPLES, _STEPS = 700, 6000, 10  # of the last stage, which fits every mode


@dataclass(frozen=True, eq=False)
class ScanFit:
    """One shape, both `in_scan_frame` and `in_object_frame`, each with the sigma that holds there.

    The object's frame follows its clamp, or a free object's best rigid fit.
    """

    in_scan_frame: Estimate
    in_object_frame: Estimate
    scan_from_object: Pose
    points: Floats  # (p, 3) the scan, smoothed and thinned
    misses: Floats  # (p,) how far each lies from the fitted surface
    seen: float  # the share of the object's surface that the scan covers

    def refused(self, code: Code, reason: str) -> "ScanFit":
        """Return the fit as unreliable, for one cause."""
        placed, own = (
            replace(each, status=Status.UNRELIABLE, reason=reason, codes=(code,))
            for each in (self.in_scan_frame, self.in_object_frame)
        )
        return replace(self, in_scan_frame=placed, in_object_frame=own)


@dataclass(frozen=True, eq=False)
class _Scan:
    """Thinned `points` (p, 3) of an `area`, the stated pose, and any picked points."""

    points: Floats
    area: float
    pose: Pose
    picked: Features | None

    def shrunk(self, factor: float) -> "_Scan":
        """Return the scan with its lengths over a `factor`. It counts as much as before."""
        centre, picked = self.points.mean(axis=0), self.picked
        if picked is not None:
            picked = replace(picked, positions=centre + (picked.positions - centre) / factor)
        return replace(self, points=centre + (self.points - centre) / factor, picked=picked)


@dataclass(frozen=True, eq=False)
class _Guess:
    """The last stage's `values`, the scan's `normals`, and what a fit made of them."""

    values: Floats
    normals: Floats
    vertices: Floats | None = None  # in the scan's frame
    cost: float = 0.0  # less the log of its probability


class ScanEstimator:
    """Fits a model to scans. It keeps no state between them."""

    def __init__(self, model: Model) -> None:
        self.model, subject = model, Subject(model)
        self._prior = prior = load_prior(model.body, subject.prior, model.rest)
        # A scan shows no marker, and does not say where the clamp is.
        subject.model = replace(model, markers=replace(model.markers, on_object=(), on_fixture=()))
        subject.free = True
        self._subject = subject.with_prior(prior, _SAMPLES)
        self._coarser = [
            (subject.with_prior(coarse, stage.samples), mixes)
            for stage in _SEARCH
            for coarse, mixes in [prior.coarser(stage.modes)]
        ]

    def estimate(
        self,
        points: ArrayLike,
        pose: Pose | None = None,
        landmarks: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> ScanFit:
        """Fit a scan's `points` (n, 3), in metres, or raise ObservationError.

        `pose` is roughly `scan_from_object`. `landmarks` are unloaded places (l, 3), and where they
        were picked on the scan (l, 3). Three that are not in a line need no `pose`.
        """
        scan, normals = self._prepared(points, pose or Pose(), landmarks)
        found, cost = self._fitted(scan, normals)
        own = found.in_object_frame
        moved = np.sqrt(3 * np.mean(own.displacements**2))
        if own.status.usable and moved < tuning.SCAN_SUSPECT * self._subject.size:
            return found
        rivals = [(size, *self._fitted(scan.shrunk(size), normals)) for size in tuning.OTHER_SIZES]
        usable = [each for each in rivals if each[1].in_scan_frame.status.usable]
        size, _, least = min(usable, key=lambda each: each[2], default=(1, found, cost))
        if least < cost - tuning.ODDS_OF_SIZE:
            text = f"the scan fits only if it is about {size} times the mesh's size"
            return found.refused(Code.OTHER_SIZE, text)
        return found

    def _fitted(self, scan: _Scan, normals: Floats) -> tuple[ScanFit, float]:
        """Return the best fit, and less the log of its probability."""
        size = self._subject.size
        twists = np.vstack([np.zeros(6), np.eye(6), -np.eye(6)]) * self._start_deviations
        starts = np.pad(twists, ((0, 0), (len(self._prior.modes), 0)))
        # A hollow scan may have been taken for the inside of the surface.
        guesses = [_Guess(start, normals) for start in starts] + [_Guess(starts[0], -normals)]
        for stage, (subject, mixes) in zip(_SEARCH, self._coarser, strict=True):
            tried = [
                _search(scan, self._state(subject, scan), each, stage, subject, mixes)
                for each in guesses
            ]
            guesses = _distinct(tried, tuning.SCAN_DISTINCT * size)[: stage.kept]
        fitted = self._refined(scan, guesses[0])
        odds = softmax([-each.cost for each in guesses])
        shapes = np.array([each.vertices for each in guesses])
        rivalry = odds @ np.square(shapes - shapes[0]).sum(axis=2)
        return self._result(scan, fitted, rivalry), guesses[0].cost

    @property
    def _start_deviations(self) -> Floats:
        return np.repeat([tuning.SCAN_START[0], tuning.SCAN_START[1] * self._subject.size], 3)

    def _state(self, subject: Subject, scan: _Scan) -> State:
        state = State()
        state.add(SHAPE, np.eye(len(subject.prior.modes)))
        state.place(OBJECT, scan.pose, subject.centre, self._start_deviations)
        return state

    def _prepared(
        self, points: ArrayLike, pose: Pose, landmarks: tuple[ArrayLike, ArrayLike] | None
    ) -> tuple[_Scan, Floats]:
        """Return the scan and its outward normals, or refuse one that cannot be of the object."""
        subject, size, picked = self._subject, self._subject.size, None
        cloud = checked("the scan's points", points, (-1, 3))
        cloud = without_strays(cloud[(np.abs(cloud) < FARTHEST).all(axis=1)])
        if len(cloud) < _FEWEST_POINTS:
            raise ObservationError(f"the scan has {len(cloud)} points, and needs {_FEWEST_POINTS}")
        span = np.linalg.norm(np.ptp(np.quantile(cloud, [0.01, 0.99], axis=0), axis=0))
        if not tuning.SCAN_SPAN[0] < span / size < tuning.SCAN_SPAN[1]:
            other = "show more than the object" if span > size else "be too small to fix the pose"
            raise ObservationError(
                f"the scan spans {1e3 * span:.4g} mm, and the object {1e3 * size:.4g} mm. "
                f"It may be in another unit, or {other}"
            )
        if not pose.is_rigid:
            raise ObservationError("the pose must be a rotation and a finite translation")
        if landmarks is not None:
            places = checked("the landmarks' places", landmarks[0], (-1, 3))
            positions = checked("the landmarks on the scan", landmarks[1], places.shape)
            if not len(places) or not np.isfinite([places, positions]).all():
                raise ObservationError("the landmarks must be finite, and at least one")
            picked = Features(places, positions, *np.full((2, len(places)), tuning.PICKED * size))
            shift = (positions - pose.rotate(places)).mean(axis=0)
            pose = Pose(pose.rotation, shift) if in_a_line(places) else rigid_fit(places, positions)
        gap = np.median(cKDTree(pose.apply(subject.mesh.vertices)).query(cloud[::20])[0])
        if gap > size / 3:
            raise ObservationError(
                f"the scan lies {1e3 * gap:.4g} mm from the object. Check its unit, "
                "and give a rough pose or three landmarks"
            )
        cloud, normals, area = thinned(cloud, tuning.SCAN_CELL * size, _POINTS)
        return _Scan(cloud, area, pose, picked), oriented(
            cloud, normals, pose.apply(subject.centre)
        )

    def _refined(self, scan: _Scan, guess: _Guess) -> Fit:
        """Fit every mode. Each step also learns the noise, and how hard each patch is loaded."""
        subject, size, centres = self._subject, self._subject.size, self._prior.centres
        state = self._state(subject, scan)
        state.values, shape = guess.values, state.blocks[SHAPE].span
        assert guess.vertices is not None
        seen = cKDTree(scan.points).query(guess.vertices[centres])[0] < tuning.SCAN_NEAR * size
        # The trained modes come after the patches, and form one more group.
        groups = np.minimum(np.arange(shape.stop) // 3, len(centres))
        variances = usual = np.append(np.where(seen, tuning.SEEN_LOAD**2, 1.0), 1.0)[groups]
        noise = Noise(_SEARCH[-1].noises[-1] * size, tuning.FINEST_SCAN * size)
        for step in range(_STEPS):
            state.prior[shape, shape] = np.diag(1 / variances)
            noise.deviation = noise.latest
            surface = RippledSurface(
                scan.points, noise, tuning.RIPPLE * size, tuning.SCAN_NEAR * size
            )
            fitted = _step(subject, state, surface, scan)
            if step > 1:
                squares = np.square(state[SHAPE]) / usual
                known = 1 - np.square(fitted.first.root[:, shape]).sum(axis=0) / variances
                # A calm scan does not show that the hidden side is calm too.
                level = max(
                    1.0,
                    (squares.sum() + tuning.COMMON_BELIEF) / (known.sum() + tuning.COMMON_BELIEF),
                )
                own = np.bincount(groups, squares) + tuning.OWN_BELIEF * level
                variances = usual * (own / (np.bincount(groups, known) + tuning.OWN_BELIEF))[groups]
        return fitted

    def _result(self, scan: _Scan, fitted: Fit, rivalry: Floats) -> ScanFit:
        """Return the fit with its status. `rivalry` (n,) is the variance among rival fits."""
        view, size, body = fitted.view, self._subject.size, self.model.body
        misses = _misses(view, scan.points)
        gaps = cKDTree(scan.points).query(view.skin[0])[0]
        spacing = np.sqrt(scan.area / len(scan.points))
        seen = float(np.mean(gaps < max(0.8 * spacing, tuning.SCAN_CELL * size)))
        matched = float(np.mean(misses < 3 * tuning.SCAN_ROUGHEST * size))
        roughness, strain = 1.48 * np.median(misses), float(self._prior.strain(view.vertices))
        findings = Findings()
        if seen < tuning.SCAN_SEEN:
            findings.fault(
                Code.TOO_VAGUE, f"{seen:.0%} of the surface is too little to fix the pose"
            )
        # Another object fits either roughly or under great strain, or with some of both.
        if np.hypot(roughness / (tuning.SCAN_ROUGHEST * size), strain / tuning.SCAN_STRAIN) > 1:
            findings.fault(
                Code.OTHER_SHAPE,
                f"the scan misses by {1e3 * roughness:.1f} mm at {strain:.0%} of strain; "
                "it may be of another object, or start too far off",
            )
        elif matched < tuning.SCAN_MATCHED:
            findings.fault(
                Code.PART_EXTRA, f"{1 - matched:.0%} of the scan is off the object; crop it"
            )
        findings.variance = float(rivalry.mean() + (tuning.SCAN_SLIDING * roughness) ** 2)
        found = assess(fitted, _no_markers(self._subject), findings)
        unseen = np.zeros(len(self.model.markers.on_object), dtype=bool)
        placed = found.in_sensor_frame()
        placed = replace(
            placed, sigma=tuning.SCAN_WIDER * placed.sigma, seen=unseen, rejected=unseen
        )
        vague = np.mean(placed.sigma**2) > (tuning.VAGUEST * size) ** 2
        if placed.status is Status.DEGRADED or (vague and placed.status.usable):
            reason = f"the scan covers {seen:.0%} of the surface, and leaves a part open by "
            placed = replace(placed, reason=f"{reason}{1e3 * placed.sigma.max():.0f} mm")
        if vague and placed.status.usable:
            placed = replace(placed, status=Status.UNRELIABLE, codes=(Code.TOO_VAGUE,))

        rest = body.mesh.vertices
        held = np.arange(len(rest)) if body.is_free else body.fixed
        pose = rigid_fit(rest[held], placed.vertices[held])
        vertices = pose.inverse().apply(placed.vertices)
        rigid, modes = motion_jacobian(view.vertices), view.tangent.modes
        carried = np.linalg.pinv(rigid[held].reshape(-1, 6)) @ np.concatenate(modes[held])
        spread = np.concatenate(modes - rigid @ carried) @ fitted.second.root[:, : modes.shape[2]].T
        variance = np.square(spread).reshape(len(rest), -1).sum(axis=1)
        sigma = tuning.SCAN_WIDER * np.sqrt(variance + view.allowance + findings.variance)
        own = replace(placed, vertices=vertices, displacements=vertices - rest, sigma=sigma)
        return ScanFit(placed, own, pose, scan.points, misses, seen)


def _search(
    scan: _Scan, state: State, guess: _Guess, stage: _Stage, subject: Subject, mixes: Floats
) -> _Guess:
    """Return where a `guess` leads with the few modes of `subject`, which are `mixes` of all."""
    size, points, normals = subject.size, scan.points[: stage.points], guess.normals
    state.values = np.append(mixes @ guess.values[:-6], guess.values[-6:])
    for share in stage.noises:
        noise = Noise(share * size, share * size)
        surface = SurfaceEvidence(
            points, noise, tuning.SCAN_PATCH * size, 10 * noise.deviation, normals
        )
        view = _step(subject, state, surface, scan).view
    # Each patch's miss follows Student's t with four degrees of freedom.
    misfit = 2.5 * np.log1p((_misses(view, points) / noise.deviation) ** 2 / 4).mean()
    cost = misfit * scan.area / (tuning.SCAN_PATCH * size) ** 2
    cost += state.values @ (state.prior + state.information) @ state.values / 2
    if scan.picked is not None:
        cost += np.square(FeatureEvidence(subject, scan.picked).linearise(view).residuals).sum() / 2
    values = np.append(state[SHAPE] @ mixes, state[OBJECT])
    return _Guess(values, normals, view.read(view.vertices), float(cost))


def _step(subject: Subject, state: State, surface: Evidence, scan: _Scan) -> Fit:
    """Move the `state` by one step of the filter."""
    picked = [] if scan.picked is None else [FeatureEvidence(subject, scan.picked)]
    fitted = fit(subject, state, WORLD, _no_markers(subject), [surface, *picked], iterations=1)
    state.values = fitted.state.values
    return fitted


@lru_cache(maxsize=len(_SEARCH) + 1)
def _no_markers(subject: Subject) -> Markers:
    ids = np.zeros(0, dtype=np.int64)
    return Markers(MarkerSites(subject), ids, lambda expected, _: (expected, np.zeros((0, 3, 3))))


def _misses(view: View, points: Floats) -> Floats:
    """Return the distance (p,) of `points` from the skin."""
    read, normals = view.skin
    gaps, nearest = cKDTree(read, balanced_tree=False).query(points)
    across = np.einsum("pc,pc->p", normals[nearest], points - read[nearest])
    return np.asarray(np.maximum(np.abs(across), gaps - view.subject.skin.spacing))


def _distinct(guesses: Sequence[_Guess], apart: float) -> list[_Guess]:
    """Return the best of each group of guesses that led to the same shape, the likeliest first."""
    ranked = sorted(guesses, key=lambda guess: guess.cost)
    shapes = np.array([guess.vertices for guess in ranked])
    alike = np.linalg.norm(shapes[:, None] - shapes, axis=3).mean(axis=2) < apart
    return [guess for rank, guess in enumerate(ranked) if not alike[rank, :rank].any()]
