"""Finding the object in a cluttered cloud, with no hint.

Pairs of oriented points vote for poses (Drost and others, CVPR 2010). The best are refined as rigid
bodies, and ranked by how well they explain the depth. The finder tries the first few.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.causes import Code, LostError
from deform_estimator.core.mesh import cross, normalised
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.picture.look import colours_of, unlike_most
from deform_estimator.estimation.picture.window import lies_flush
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.geometry.pca import plane_normal
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import axes_across, spread_out
from deform_estimator.optics.table import find_table

_MODEL_POINTS = 200
_STEPS = 16  # of distance across the object
_TURNS = 24  # steps of angle in a whole turn
_VOTERS, _PARTNERS, _BUCKET = 240, 96, 24
_CELLS_OF_THE_OBJECT = 300  # of a thinned cloud, at most
_THINGS, _FEWEST = 4, 25  # that are tried in all turns, and the points of the smallest
_ANY_TURNS = Rotation.random(700, 0).as_matrix()
_READINGS = 20_000  # of a picture
_FARTHEST = 100  # sizes, at which an object covers a few pixels
_REFINED, _ROUNDS = 64, 7


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `sensor_from_object`, the `coefficients` of the shape that it suits, and its `score`."""

    pose: Pose
    coefficients: Floats
    score: float = 0.0


class Standing:
    """A picture's readings (s, 3) that are within reach and off its `table`, at `rows`, `columns`.

    `on_table` (t, 3) are the table's own. Raises LostError if none is near enough to be the object.
    """

    def __init__(self, frame: Frame) -> None:
        picture, size = frame.picture, frame.subject.size
        assert picture is not None
        self.picture, self.size, self.subject = picture, size, frame.subject
        self.stride = stride = max(1, round((picture.depth.size / _READINGS) ** 0.5))
        rows, columns = (
            stride * each for each in np.nonzero(picture.depth[::stride, ::stride] > 0)
        )
        points = picture.points(columns, rows, picture.depth[rows, columns]).astype(float)
        if not len(points):
            raise LostError(Code.NO_DEPTH, "the object is not in view: the depth holds no reading")
        if (nearest := points[:, 2].min()) > _FARTHEST * size:
            raise LostError(
                Code.OTHER_SIZE,
                f"the object is not in view: the nearest reading is {nearest:.0f} m away. "
                "Check the depth's unit, and the recipe's",
            )
        # Beyond this, the noise of a stereo camera is as large as the object's own relief.
        used = (
            points[:, 2]
            < max(np.sqrt(tuning.GATE * size / tuning.DEPTH_NOISE), 1.2 * nearest) + size
        )
        for other in frame.observation.others:
            pixels, shape = (
                picture.project(other.vertices) / stride,
                picture.depth[::stride, ::stride].shape,
            )
            drawn = rasterise(pixels, other.vertices[:, 2], other.triangles, shape)[1]
            gaps = np.abs(drawn[rows // stride, columns // stride] - points[:, 2])
            used &= gaps > tuning.GATE * frame.subject.bulk
        self.table = find_table(points[used], size)
        off = used & self.table.stands_out(points) if self.table else used
        if self.table and lies_flush(frame.subject, self.table) and picture.colour is not None:
            colours = colours_of(picture.colour[None, rows, columns])[0]
            off = off | used & unlike_most(colours, used & ~off)
        self.points, self.rows, self.columns = points[off], rows[off], columns[off]
        self.on_table = points[used & ~off]


class Cloud:
    """What is `standing`, thinned, with its normals and its `odds`.

    Raises LostError if it cannot hold the object.
    """

    def __init__(self, standing: Standing) -> None:
        self.picture, self.size, self.table = standing.picture, standing.size, standing.table
        picture, size = self.picture, self.size
        points, rows, columns = standing.points, standing.rows, standing.columns
        if len(points) < 30:
            raise LostError(Code.NOT_IN_VIEW, "the object is not in view: the table is empty")
        odds = np.ones(len(points))
        if picture.mask is not None and (masked := picture.mask[rows, columns]).any():
            odds += 2 * masked / masked.mean()  # a third of the votes are left for a wrong mask
        distance = float(np.quantile(np.linalg.norm(points, axis=1), 0.2))
        self.gate = standing.subject.gate(distance)
        self._stands = np.zeros(picture.depth.shape, np.uint8)
        self._stands[rows, columns] = 1
        self._stands = cv2.dilate(self._stands, np.ones((standing.stride,) * 2)).view(bool)
        self._stands[[0, -1]] = self._stands[:, [0, -1]] = False  # all beyond the picture is there
        cells = np.floor(points / (standing.subject.bulk / 20)) @ np.array([1.0, 4096.0, 4096.0**2])
        _, first, cells = np.unique(cells, return_index=True, return_inverse=True)
        ranks = list(range(1, 1 + min(20, len(points))))
        near = points[cKDTree(points).query(points[first], ranks)[1]]
        near = near - near.mean(axis=1, keepdims=True)
        normals = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
        self.points, self.odds = points[first], np.bincount(cells, odds).astype(float)
        self.normals = normals * np.where((normals * self.points).sum(axis=1) > 0, -1, 1)[:, None]
        self.tree, self._sags = cKDTree(self.points), standing.subject.limp
        colours = np.zeros((len(first), 3))
        if picture.colour is not None:
            colours = colours_of(picture.colour[None, rows[first], columns[first]])[0]
        self.things = self._things(colours, standing.subject.bulk)
        # A wall or a sleeve would otherwise have all the votes.
        self.odds /= 1 + (np.bincount(self.things)[self.things] / _CELLS_OF_THE_OBJECT) ** 2
        depth = np.nan_to_num(picture.depth, nan=np.inf, posinf=np.inf)
        self._nearest = cv2.erode(
            depth, None, iterations=max(1, round(picture.focal * size / distance / 50))
        )

    def _things(self, colours: Floats, bulk: float) -> Ints:
        """Label the points that are joined by steps that are short, of one hue and not concave."""
        first, second = self.tree.query_pairs(bulk / 13, output_type="ndarray").T
        ways = normalised(self.points[second] - self.points[first])
        joined = np.einsum("pc,pc->p", ways, self.normals[first] - self.normals[second]) < 0.25
        joined &= np.square((colours[first] - colours[second]) / [0.8, 0.2, 0.2]).sum(axis=1) < 1
        graph = coo_array((joined[joined], (first[joined], second[joined])), (len(colours),) * 2)
        return np.asarray(connected_components(graph, directed=False)[1])

    def agreement(self, points: Floats, normals: Floats, strictness: float) -> Floats:
        """Return a rough score (h,) of many placings of `points` and `normals` (h, p, 3).

        A point in empty space costs `strictness` times what a confirmed one gains.
        """
        shown = np.maximum(-np.einsum("hpc,hpc->hp", normals, normalised(points)), 0)
        cells = self._cells(points)
        behind = self.picture.depth.take(cells) - points[..., 2]
        seen = self._stands.take(cells) & (np.abs(behind) * np.maximum(shown, 0.5) < self.gate / 2)
        beyond = self._nearest.take(cells) - points[..., 2]
        missing = (beyond > self.gate) & (beyond < np.inf)
        if self.table is not None:
            heights = points @ self.table.plane.up - self.table.plane.height
            missing |= heights < -self.gate
        rims = np.abs(np.einsum("hpc,hpc->hp", normals, normalised(points))) < 0.4
        outside = points + 1.5 * self.gate * normals
        cells = self._cells(outside)
        going_on = np.abs(self.picture.depth.take(cells) - outside[..., 2]) < 1.5 * self.gate
        going_on &= rims & self._stands.take(cells)
        afloat = self.table.raised(points, self.size) if self.table and self._sags else 0.0
        return np.asarray(
            (shown * (seen - strictness * missing)).sum(axis=1) / (shown.sum(axis=1) + 1e-12)
            - going_on.sum(axis=1) / (rims.sum(axis=1) + 1)
            - afloat * sum(tuning.COST_AFLOAT)
        )

    def _cells(self, points: Floats) -> Ints:
        columns, rows = (
            np.rint(self.picture.project(points)).clip(-1, 1e5).astype(np.intp).transpose(2, 0, 1)
        )
        return np.asarray(np.ravel_multi_index((rows, columns), self._nearest.shape, mode="clip"))


class Template:
    """One shape of the object, with a table of its pairs of points."""

    def __init__(self, subject: Subject, coefficients: Floats) -> None:
        self.coefficients, self._size = np.asarray(coefficients, dtype=float), subject.size
        points, normals = subject.skin.on(subject.prior.shaped(self.coefficients))
        # No example of a slender body is bent just as the object is, so much of it lies aside.
        self._strictness = (
            tuning.LENIENT if subject.slender and self.coefficients.any() else tuning.STRICT
        )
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
        odds = cloud.odds.copy()
        if near is not None:
            odds *= np.linalg.norm(cross(cloud.points, normalised(near)), axis=1) < self._size / 3
        if not odds.any():
            return []
        random = np.random.default_rng(seed)
        count = min(_VOTERS, int(np.count_nonzero(odds)))
        voters = random.choice(len(odds), count, replace=False, p=odds / odds.sum())
        turns, shifts = self._vote(cloud, voters, random)
        if near is None:
            laid = [
                self._turned_on(cloud, thing) for thing, _ in self._things(cloud, tuning.SAME_SIZE)
            ]
            turns, shifts = map(np.concatenate, zip((turns, shifts), *laid, strict=True))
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
                found.append(Candidate(pose, self.coefficients, float(scores[index])))
                trees.append(cKDTree(points))
            if len(found) == 16:
                break
        return found

    def resized(self, cloud: Cloud) -> tuple[float, float, Floats]:
        """Return the best score of this shape at any size, with that size and the place (3,)."""
        best = -np.inf, 1.0, np.zeros(3)
        for thing, size in self._things(cloud, tuning.ANY_SIZE):
            turns, shifts = (each[:4] for each in self._turned_on(cloud, thing, size))
            for scale in size * np.geomspace(0.75, 1.15, 7):
                centre, points = self.points.mean(axis=0), scale * self.points
                moved = shifts + (size - scale) * turns @ centre
                turned, moved = refine(cloud, points, self.normals, turns, moved)
                score = float(self._score(turned, moved, cloud, scale).max())
                if score > best[0] + 0.04:  # a little too large fits about as well
                    best = score, float(scale), thing.mean(axis=0)
        return best

    def _things(self, cloud: Cloud, within: float) -> list[tuple[Floats, float]]:
        """Return the points of a few things, and their sizes, whose logs are `within` so much."""
        counts = np.bincount(cloud.things)
        things = [cloud.points[cloud.things == each] for each in np.flatnonzero(counts >= _FEWEST)]
        sizes = [
            float(np.linalg.norm(np.ptp(each, axis=0))) / (0.85 * self._size) for each in things
        ]
        misfits = np.abs(np.log(sizes))
        return [(things[i], sizes[i]) for i in np.argsort(misfits)[:_THINGS] if misfits[i] < within]

    def _turned_on(self, cloud: Cloud, thing: Floats, scale: float = 1.0) -> tuple[Floats, Floats]:
        """Return the best of many turns on a `thing`, whatever its normals say."""
        centre, tried = thing.mean(axis=0), _ANY_TURNS
        if cloud.table is not None:  # it may well lie flat
            tried = np.concatenate([tried, _frames(cloud.table.plane.up[None])[0].T @ self._flat])
        points, normals = (
            each[:80] @ tried.swapaxes(1, 2) for each in (scale * self.points, self.normals)
        )
        shown = np.maximum(-normals @ normalised(centre), 0)[:, None] ** 0.5
        shifts = centre - (shown @ points)[:, 0] / (shown.sum(axis=2) + 1e-9)
        best = np.argsort(-cloud.agreement(points + shifts[:, None], normals, self._strictness))[
            : _REFINED // _THINGS
        ]
        turns, shifts = refine(cloud, scale * self.points, self.normals, tried[best], shifts[best])
        order = np.argsort(-self._score(turns, shifts, cloud, scale))
        return turns[order], shifts[order]

    @cached_property
    def _flat(self) -> Floats:
        """The turns (h, 3, 3) that put its thinnest direction along z."""
        thinnest = plane_normal(self.points)
        spins = Rotation.from_rotvec(np.outer(np.arange(36) * np.pi / 18, [0, 0, 1])).as_matrix()
        return np.concatenate([spins @ frame for frame in _frames(np.array([thinnest, -thinnest]))])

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
        worth *= np.where(
            cloud.things[voters[voter]] == cloud.things[np.concatenate(partners)], 1, 0.3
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

    def _score(self, turns: Floats, shifts: Floats, cloud: Cloud, scale: float = 1.0) -> Floats:
        back = turns.transpose(0, 2, 1)
        return cloud.agreement(
            scale * self.points @ back + shifts[:, None], self.normals @ back, self._strictness
        )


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


def _frames(normals: Floats) -> Floats:
    """Return rotations (n, 3, 3) that turn each normal into the z axis."""
    return np.concatenate([axes_across(normals), normals[:, None]], axis=1)
