"""Finding the object in a cluttered cloud, with no hint.

Pairs of oriented points vote for poses (Drost and others, CVPR 2010). The best are refined as rigid
bodies, and ranked by how well they explain the depth. The filter then tries the first few.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import cross, normalised
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.free_space import Agreement
from deform_estimator.estimation.frame import Frame
from deform_estimator.estimation.subject import Subject
from deform_estimator.geometry.sampling import axes_across, spread_out

_MODEL_POINTS = 200
_STEPS = 16  # of distance across the object
_TURNS = 24  # steps of angle in a whole turn
_VOTERS, _PARTNERS, _BUCKET = 240, 96, 24
_SCALES = (0.65, 0.8, 0.88, 1.13, 1.25, 1.5)
_REFINED, _ROUNDS = 64, 7


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `sensor_from_object`, the `coefficients` of the shape that it suits, and its `score`."""

    pose: Pose
    coefficients: Floats
    score: float = 0.0


class Cloud:
    """A frame's readings that may be an object of `size`, thinned, and their normals."""

    def __init__(self, frame: Frame, size: float) -> None:
        # Beyond this, the noise of a stereo camera is as large as the object's own relief.
        farthest = max(
            np.sqrt(tuning.GATE * size / tuning.DEPTH_NOISE), 1.2 * frame.surface[:, 2].min()
        )
        points = frame.surface[frame.surface[:, 2] < farthest + size]
        distance = float(np.quantile(np.linalg.norm(points, axis=1), 0.2))
        self.size, self.gate = (
            size,
            tuning.GATE * size + min(tuning.DEPTH_NOISE * distance**2, tuning.GATE * size),
        )
        self.grid = frame.grid(distance)
        cells = np.floor(points / (size / 20)) @ np.array([1.0, 4096.0, 4096.0**2])
        _, first, self.readings = np.unique(cells, return_index=True, return_counts=True)
        ranks = list(range(1, 1 + min(14, len(points))))
        near = points[cKDTree(points).query(points[first], ranks)[1]]
        near = near - near.mean(axis=1, keepdims=True)
        normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
        self.points = points[first]
        self.normals = normals * np.where((normals * self.points).sum(axis=1) > 0, -1, 1)[:, None]
        self.tree = cKDTree(self.points)


@dataclass(frozen=True)
class Match:
    """How well a placed skin explains a cloud."""

    depth: Agreement  # to half of the gate
    excess: float  # readings that carry the surface smoothly on beyond the mesh, over those on it
    shown: Floats  # (s, 3) the readings on it

    @classmethod
    def of(cls, cloud: Cloud, points: Floats, normals: Floats) -> "Match":
        """Compare the skin's `points` and `normals` (p, 3) with the cloud."""
        gaps = cKDTree(points).query(cloud.points, distance_upper_bound=0.25 * cloud.size)[0]
        near = np.flatnonzero(np.isfinite(gaps))
        on = gaps[near] < 0.7 * cloud.gate + 0.4 * cloud.size / len(points) ** 0.5
        own, beyond = near[on], near[~on]
        excess = 1.0
        if len(own):
            edge = own[cKDTree(cloud.points[own]).query(cloud.points[beyond])[1]]
            lines = normalised(cloud.points[beyond] - cloud.points[edge])
            level = np.abs(np.einsum("pc,pc->p", lines, cloud.normals[edge])) < 0.35
            alike = np.einsum("pc,pc->p", cloud.normals[beyond], cloud.normals[edge]) > 0.85
            excess = float((level & alike).sum() / len(own))
        return cls(
            Agreement.of(cloud.grid, points, normals, cloud.gate, 0.5), excess, cloud.points[own]
        )

    @property
    def score(self) -> float:
        """At most 1, for an object that stands alone and fits."""
        return float(self.depth.seen - 2 * self.depth.spill - self.excess)


class Template:
    """One shape of the object, with a table of its pairs of points."""

    def __init__(self, subject: Subject, coefficients: Floats) -> None:
        self.coefficients, self._size = np.asarray(coefficients, dtype=float), subject.size
        points, normals = subject.skin.on(subject.prior.vertices.at(self.coefficients))
        chosen = spread_out(points, _MODEL_POINTS)
        self.points, self.normals = points[chosen], normals[chosen]
        self._frames = _frames(self.normals)
        pairs = np.random.default_rng(0).permutation(len(chosen) ** 2)
        first, second = np.divmod(pairs, len(chosen))
        keys, turns, _ = self._describe(self.points, self.normals, first, second)
        order = np.argsort(keys, kind="stable")
        self._keys, self._first, self._turns = keys[order], first[order], turns[order]

    def find(self, cloud: Cloud, near: Floats | None, seed: int) -> list[Candidate]:
        """Return distinct poses, best first. With `near` (3,), only those on its ray."""
        odds = cloud.readings.astype(float)
        if near is not None:
            odds *= np.linalg.norm(cross(cloud.points, normalised(near)), axis=1) < self._size / 3
        if not odds.any():
            return []
        random = np.random.default_rng(seed)
        count = min(_VOTERS, int(np.count_nonzero(odds)))
        voters = random.choice(len(odds), count, replace=False, p=odds / odds.sum())
        turns, shifts = self._vote(cloud, voters, random)
        # Each place gets a few tries, so that one large thing cannot crowd out all others.
        order = np.argsort(-self._score(turns, shifts, cloud))
        centres = turns[order] @ self.points.mean(axis=0) + shifts[order]
        crowd = np.tril(cdist(centres, centres) < self._size / 4).sum(axis=1)
        best = order[np.argsort(np.arange(len(order)) + 12 * crowd)[:_REFINED]]
        turns, shifts = refine(cloud, self.points, self.normals, turns[best], shifts[best])
        scores = self._score(turns, shifts, cloud)
        found: list[Candidate] = []
        trees: list[cKDTree] = []
        for index in np.argsort(-scores)[: _REFINED * 3 // 4]:
            pose = Pose(turns[index], shifts[index])
            points = pose.apply(self.points)
            missed = near is not None and (
                np.linalg.norm(cross(points, normalised(near)), axis=1).min() > self._size / 10
            )
            # A symmetric twin covers the same places.
            if not missed and all(t.query(points)[0].max() > self._size / 12 for t in trees):
                match = Match.of(cloud, points, pose.rotate(self.normals))
                found.append(Candidate(pose, self.coefficients, float(match.score)))
                trees.append(cKDTree(points))
            if len(found) == 16:
                break
        return found

    def _describe(
        self, points: Floats, normals: Floats, first: Ints, second: Ints
    ) -> tuple[Ints, Floats, Floats]:
        """Return each pair's key, its turn about the first normal in steps, and its worth."""
        line = points[second] - points[first]
        lengths = np.linalg.norm(line, axis=1)
        line = (_frames(normals)[first] @ line[:, :, None])[:, :, 0] / (lengths[:, None] + 1e-12)
        towards = np.einsum("pc,pc->p", normals[second], normalised(points[second] - points[first]))
        between = np.einsum("pc,pc->p", normals[first], normals[second])
        angles = np.arccos(np.clip([line[:, 2], towards, between], -1, 1))
        bins = np.rint(angles * _TURNS / (2 * np.pi) / np.array([[1], [1], [1.5]])).astype(np.int64)
        keys = (lengths / self._size * _STEPS).astype(np.int64) * _TURNS**3
        keys += np.array([_TURNS**2, _TURNS, 1]) @ bins
        # Any two points of any plane look alike, so they say little.
        worth = np.where((between > 0.9) & (np.abs(towards) < 0.25), 0.15, 1.0)
        turns = np.arctan2(line[:, 1], line[:, 0]) * _TURNS / (2 * np.pi)
        return keys, turns, worth * (lengths > self._size / _STEPS)

    def _vote(
        self, cloud: Cloud, voters: Ints, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the two poses with the most votes of each voter, as turns and shifts."""
        lists = cloud.tree.query_ball_point(cloud.points[voters], 0.6 * self._size)
        partners = [random.permutation(each)[:_PARTNERS] for each in lists]
        voter = np.repeat(np.arange(len(voters)), [len(each) for each in partners])
        keys, turns, worth = self._describe(
            cloud.points, cloud.normals, voters[voter], np.concatenate(partners)
        )
        starts = np.searchsorted(self._keys, keys)
        sizes = np.searchsorted(self._keys, keys, side="right") - starts
        counts = np.minimum(sizes, _BUCKET)
        starts += (random.random(len(keys)) * (sizes - counts)).astype(np.int64)
        pair = np.repeat(np.arange(len(keys)), counts)
        rows = np.arange(len(pair)) + np.repeat(starts - (counts.cumsum() - counts), counts)
        steps = np.rint(turns[pair] - self._turns[rows]).astype(np.int64) % _TURNS
        options = len(self.points) * _TURNS
        cells = voter[pair] * options + self._first[rows] * _TURNS + steps
        votes = np.bincount(cells, worth[pair], len(voters) * options).reshape(len(voters), -1)
        winners = np.argpartition(-votes, 2, axis=1)[:, :2].ravel()
        (point, step), seen = np.divmod(winners, _TURNS), voters.repeat(2)
        spins = Rotation.from_rotvec(np.outer(step * 2 * np.pi / _TURNS, [0, 0, 1])).as_matrix()
        rotations = _frames(cloud.normals[seen]).transpose(0, 2, 1) @ spins @ self._frames[point]
        return rotations, cloud.points[seen] - (rotations @ self.points[point, :, None])[:, :, 0]

    def _placed(self, turns: Floats, shifts: Floats) -> tuple[Floats, Floats]:
        back = turns.transpose(0, 2, 1)
        return self.points @ back + shifts[:, None], self.normals @ back

    def _score(self, turns: Floats, shifts: Floats, cloud: Cloud) -> Floats:
        depth = Agreement.of(cloud.grid, *self._placed(turns, shifts), cloud.gate, 0.5)
        return depth.seen - 2 * depth.spill


def refine(
    cloud: Cloud, own: Floats, own_normals: Floats, turns: Floats, shifts: Floats
) -> tuple[Floats, Floats]:
    """Point-to-plane ICP of many poses at once, from the `own` points that face the camera."""
    for reach in cloud.gate * np.geomspace(3, 1.2, _ROUNDS):
        back = turns.transpose(0, 2, 1)
        points, normals = own @ back + shifts[:, None], own_normals @ back
        facing = np.einsum("hpc,hpc->hp", normals, normalised(points)) < -0.2
        gaps, nearest = np.full(facing.shape, np.inf), np.zeros(facing.shape, dtype=np.intp)
        gaps[facing], nearest[facing] = cloud.tree.query(points[facing], distance_upper_bound=reach)
        nearest[gaps >= reach] = 0
        alike = np.einsum("hpc,hpc->hp", normals, cloud.normals[nearest]) > 0.5
        weights, centres = ((gaps < reach) & alike)[..., None], points.mean(axis=1)
        levers, offsets = (points - centres[:, None]) / cloud.size, cloud.points[nearest] - points
        slopes = np.concatenate([cross(levers, normals), normals], axis=2) * weights
        across = np.einsum("hpc,hpc->hp", normals, offsets)[..., None]
        # A little of point-to-point keeps a flat face from sliding off.
        pulls = (np.concatenate([cross(levers, offsets), offsets], axis=2) * weights).sum(axis=1)
        damping = np.diag([0.01] * 3 + [0.05] * 3) * (1 + weights.sum(axis=1))[:, None]
        back = slopes.transpose(0, 2, 1)
        steps = np.linalg.solve(back @ slopes + damping, back @ across + 0.1 * pulls[..., None])
        spins = Rotation.from_rotvec(steps[:, :3, 0] / cloud.size).as_matrix()
        turns = spins @ turns
        shifts = (spins @ (shifts - centres)[..., None])[..., 0] + centres + steps[:, 3:, 0]
    return turns, shifts


def best_scale(cloud: Cloud, points: Floats, normals: Floats, margin: float) -> float:
    """Return the factor by which a placed skin (p, 3) should grow to explain the cloud, or 1.

    Another size must score better by a `margin`.
    """
    scores = {1.0: Match.of(cloud, points, normals).score + margin}
    few = spread_out(points, _MODEL_POINTS)
    skin, points, normals = (points, normals), points[few], normals[few]
    anchors = np.vstack([points.mean(axis=0), points[:8]])  # the centre, and the corners
    for scale in _SCALES:
        still = np.tile(np.eye(3), (len(anchors), 1, 1))
        turns, shifts = refine(cloud, scale * points, normals, still, (1 - scale) * anchors)
        back = turns.transpose(0, 2, 1)
        placed = scale * points @ back + shifts[:, None], normals @ back
        depth = Agreement.of(cloud.grid, *placed, cloud.gate, 0.5)
        best = int((depth.seen - 2 * depth.spill).argmax())
        pose = Pose(turns[best], shifts[best])
        scores[scale] = Match.of(cloud, pose.apply(scale * skin[0]), pose.rotate(skin[1])).score
    return max(scores, key=lambda scale: scores[scale])


def _frames(normals: Floats) -> Floats:
    """Return rotations (n, 3, 3) that turn each normal into the z axis."""
    return np.concatenate([axes_across(normals), normals[:, None]], axis=1)
