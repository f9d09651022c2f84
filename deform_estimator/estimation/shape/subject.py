"""The object that is estimated: a model, with all that the filter looks up in it prepared once."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.mesh import TetMesh, area_normals, cross, normalised, vertex_normals
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.shape.format_1 import upgraded
from deform_estimator.estimation.shape.network import Network
from deform_estimator.estimation.shape.paper_network import PaperNetwork, marker_prior
from deform_estimator.estimation.shape.prior import ShapePrior
from deform_estimator.geometry.embedding import Embedder, Embedding, embed, gradient_weights
from deform_estimator.geometry.sampling import axes_across, sample_surface, spread_out

_MOST_SYMMETRIES = 24  # as a cube has
PARTS = 16
_SAMPLES = 1600
_FIBRE_ENDS, _FIBRES_AT_AN_END, _FIBRE_STEPS = 60, 5, 21
_MOST_DRAWN = 3000  # triangles


class Subject:
    """A model's `prior` and `network`. The network is None where the linear solve is as good.

    Its `bulk` is the length by which a depth or a dent is judged: its size, or less if it is thin.
    A `slender` one bends so easily that a table's friction can keep it bent. If it is also thin,
    it is `limp`: it cannot stand, and it may be knotted or crumpled. A wide one is a `sheet`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.mesh = model, model.body.mesh
        self.size, self.free = self.mesh.size, model.body.is_free
        self.centre = self.mesh.vertices.mean(axis=0)
        areas = np.linalg.norm(area_normals(self.mesh.vertices, self.mesh.triangles), axis=1)
        self.thickness = 2 * self.mesh.volume / float(areas.sum())  # were it a sheet
        self.bulk = min(self.size, (tuning.CHUNKY * self.thickness * self.size) ** 0.5)
        self.slender = "turning" in model.weights
        self.limp = self.slender and self.size > tuning.LIMP * self.thickness
        self.sheet = self.limp and areas.sum() > tuning.SHEET * self.size**2
        self.network: Network | None = None
        self.paper: PaperNetwork | None = None
        try:
            if model.network == "paper":
                self.paper, self.prior = (
                    PaperNetwork(model.weights, model.body),
                    marker_prior(model),
                )
                self.paper.displacements(np.zeros((len(model.markers.on_object), 3)))
                return
            weights = upgraded(model)
            self.prior = ShapePrior.of(self.mesh, weights)
            if model.errors.get("network_used", True):
                self.network = Network(weights, len(self.prior.modes))
                self.network(self.prior.rest, np.ones_like(self.prior.rest))
        except (KeyError, ValueError, IndexError, TypeError) as error:
            raise FileError(
                f"the weights of model {model.name!r} do not fit its mesh ({error}); train it again"
            ) from error

    def gate(self, distance: float) -> float:
        """Return how far from the mesh a reading at that `distance` may be, and still be of it."""
        return tuning.GATE * self.bulk + min(
            tuning.DEPTH_NOISE * distance**2, tuning.GATE * self.bulk
        )

    def touch(self, gaps: Floats) -> Floats:
        """Return how likely something is to press on the skin, from its `gaps` (...) to that."""
        reaches = gaps / (tuning.TOUCH * self.size) / tuning.FLOPPY**self.slender
        return np.asarray(np.exp(-(reaches**4)))

    def with_prior(self, prior: ShapePrior, samples: int) -> "Subject":
        """Return the object under another `prior` and no network, with `samples` skin points."""
        twin = copy(self)
        twin.prior, twin.network, twin.paper = prior, None, None
        twin.skin = Skin(twin, samples)
        return twin

    def beyond_reach(self, vertices: Floats) -> bool:
        """Whether any of the `vertices` (n, 3) is farther from its place than training allows.

        A slender body's modes hold however far they bend it.
        """
        moves = np.linalg.norm(vertices - self.mesh.vertices, axis=1)
        return not self.slender and bool((moves > self.prior.reach).any())

    def twist(self, sizes: float) -> Floats:
        """Return the turn and shift (6,) that each move the object by about so many `sizes`."""
        return np.array([2.0 * sizes] * 3 + [self.size * sizes] * 3)

    def embed(self, places: Floats) -> Embedding:
        """Return the material points at unloaded `places` (p, 3), quickly."""
        return self._embedder(places)

    @cached_property
    def levers(self) -> Floats:
        """How far (6,) its outer parts move for a unit of each turn and shift."""
        arms = np.square(self.mesh.vertices - self.centre).mean(axis=0)
        arms = np.sqrt(arms.sum() - arms)
        return np.append(self.size / 2 * arms / arms.max(), np.ones(3))

    @cached_property
    def rest(self) -> Floats:
        """The coefficients (k,) of the untouched body."""
        return self.prior.coefficients(self.model.rest)

    @cached_property
    def skin(self) -> "Skin":
        """Points spread over the surface."""
        return Skin(self)

    @cached_property
    def parts(self) -> Ints:
        """The part (p,) that each point of the skin belongs to. Parts are of about one size."""
        places = self.skin.places
        return np.asarray(cKDTree(places[spread_out(places, PARTS)]).query(places)[1])

    @cached_property
    def fibres(self) -> Embedding:
        """Short lines between neighbouring points midway through the body, each end less start."""
        middle = self.skin.places - self.thickness / 2 * self.skin.normals
        middle = middle[spread_out(middle, _FIBRE_ENDS)]
        near = cKDTree(middle).query(middle, 1 + _FIBRES_AT_AN_END)[1]
        pairs = np.stack(np.broadcast_arrays(near[:, :1], near[:, 1:]), axis=2).reshape(-1, 2)
        ends = middle[np.unique(np.sort(pairs), axis=0).T]
        # One that leaves the material, as across a slit, would tie two limbs together.
        along = embed(self.mesh, np.linspace(ends[0], ends[1], _FIBRE_STEPS).reshape(-1, 3))
        inside = (along.weights.reshape(_FIBRE_STEPS, -1, 4) > -0.05).all(axis=(0, 2))
        start, end = (embed(self.mesh, each) for each in ends[:, inside])
        return Embedding(
            np.hstack([end.indices, start.indices]), np.hstack([end.weights, -start.weights])
        )

    @cached_property
    def shell(self) -> "Shell":
        """The surface that is drawn."""
        return Shell(self.mesh, self.skin.spacing)

    @cached_property
    def deviations(self) -> Floats:
        """How far (n,) the mesh says that it may be off at each vertex, as where it was guessed."""
        surface = self.mesh.finest_surface
        if surface.deviations is None:
            return np.zeros(len(self.mesh.vertices))
        return np.asarray(
            surface.deviations[cKDTree(surface.vertices).query(self.mesh.vertices)[1]]
        )

    @cached_property
    def symmetries(self) -> list[Pose]:
        """The half and quarter turns that put the surface on itself, and their combinations."""
        exact = [pose for pose, gap in self._turns if gap < tuning.SYMMETRY]
        group = [Pose()]
        for known in group:  # it grows, until one turn after another gives nothing new
            for pose in (known @ turn for turn in exact):
                if len(group) < _MOST_SYMMETRIES and not any(_alike(pose, old) for old in group):
                    group.append(pose)
        return group[1:]

    @cached_property
    def near_symmetries(self) -> list[Pose]:
        """Those that nearly do, so that a search may mistake one pose for the other."""
        return [
            pose
            for pose, gap in self._turns
            if tuning.NEAR_SYMMETRY[0] < gap < tuning.NEAR_SYMMETRY[1]
        ]

    @cached_property
    def _turns(self) -> list[tuple[Pose, float]]:
        """Distinct turns, each with the mean distance in sizes by which the surface then misses."""
        places, normals = self.skin.on(self.mesh.vertices)
        centre, tree = places.mean(axis=0), cKDTree(places)
        axes = np.vstack([np.eye(3), np.linalg.svd(places - centre, full_matrices=False)[2]])
        tried: list[tuple[Pose, float]] = []
        for turn in Rotation.from_rotvec(np.vstack([np.pi * axes, np.pi / 2 * axes])).as_matrix():
            pose = Pose(turn, centre - turn @ centre)
            turned = pose.apply(places[::4])
            gaps, nearest = tree.query(turned)
            across = np.abs(((turned - places[nearest]) * normals[nearest]).sum(axis=1))
            tried.append((pose, np.maximum(across, gaps - self.skin.spacing).mean() / self.size))
        found: list[tuple[Pose, float]] = []
        for pose, gap in sorted(tried, key=lambda each: each[1]):
            if not any(_alike(pose, other) for other, _ in found):
                found.append((pose, gap))
        return found

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self.mesh, candidates=4)


class Skin:
    """Points over the finest surface, about `spacing` apart, at unloaded `places`."""

    def __init__(self, subject: Subject, samples: int = _SAMPLES) -> None:
        mesh, surface = subject.mesh, subject.mesh.finest_surface
        spread, faces = sample_surface(surface, samples)
        self.places = spread.apply(surface.vertices)
        painted = surface.vertices * np.nan if surface.colours is None else surface.colours
        self.colours = spread.apply(painted)  # red, green and blue; NaN where the mesh has none
        areas = area_normals(surface.vertices, surface.triangles)
        self.spacing = float(np.sqrt(np.linalg.norm(areas, axis=1).sum() / samples))
        self.embedding = embedding = embed(mesh, self.places)
        clamp = np.vstack(
            [mesh.vertices[subject.model.body.fixed], mesh.vertices[0] + 9 * mesh.size]
        )
        self.unclamped = cKDTree(clamp).query(self.places)[0] > tuning.BY_THE_CLAMP * mesh.size
        stuck = [m for m in subject.model.markers.on_object if m.tag is not None or m.colour]
        gaps = cdist(self.places, np.reshape([m.position for m in stuck], (-1, 3)))
        self.unmarked = (gaps > tuning.MARKED * np.array([m.size for m in stuck])).all(axis=1)
        self.normals = normalised(areas[faces])
        if subject.slender:  # a round rod's facets would seem to show how it is twisted
            near = cdist(self.places, self.places, "sqeuclidean") / subject.thickness**2
            alike = self.normals @ self.normals.T > tuning.CREASE
            self.normals = normalised((np.exp(-2 * near) * alike) @ self.normals)
        tangents = axes_across(self.normals)
        slopes = (tangents @ gradient_weights(mesh, embedding).transpose(0, 2, 1)).transpose(
            1, 0, 2
        )
        weights = np.concatenate([embedding.weights[None], slopes]).ravel()
        rows = np.tile(embedding.indices, (3, 1)).ravel(), 4 * np.arange(3 * samples + 1)
        self._riding = csr_matrix((weights, *rows), (3 * samples, len(mesh.vertices)))

    def on(self, vertices: Floats) -> tuple[Floats, Floats]:
        """Return the points (p, 3) on the deformed `vertices` (n, 3), and their outward normals."""
        # Laid out by coordinate, on which numpy is much faster.
        points, *tangents = np.asfortranarray(self._riding @ vertices).reshape(3, -1, 3)
        return points, normalised(cross(*tangents))


class Shell:
    """The finest surface, or a coarser one with details of about `spacing`, `riding` on the mesh.

    Its `edges` (e, 2) run in the sense of the first of the triangles at their `sides` (2, e).
    """

    def __init__(self, mesh: TetMesh, spacing: float) -> None:
        vertices, triangles = mesh.finest_surface.vertices, mesh.finest_surface.triangles
        if mesh.skin and len(triangles) > _MOST_DRAWN:
            vertices, triangles = _clustered(vertices, triangles, spacing)
        own = Embedding(np.arange(len(vertices))[:, None], np.ones((len(vertices), 1)))
        self.riding, self.triangles = embed(mesh, vertices) if mesh.skin else own, triangles
        starts, ends = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
        keys = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
        order = np.argsort(keys, kind="stable")
        paired = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
        self.edges = np.column_stack([starts, ends])[order[paired]]
        self.sides = np.array([order[paired], order[paired + 1]]) // 3

    def between(self, corners: Ints, weights: Floats) -> Embedding:
        """Return the points that are sums of its vertices `corners` (p, c) by `weights` (p, c)."""
        shape = len(corners), corners.shape[1] * self.riding.indices.shape[1]
        weights = self.riding.weights[corners] * weights[..., None]
        return Embedding(self.riding.indices[corners].reshape(shape), weights.reshape(shape))


def _clustered(vertices: Floats, triangles: Ints, spacing: float) -> tuple[Floats, Ints]:
    """Merge the vertices of each cell of a grid, but not the two sides of a thin part."""
    normals = vertex_normals(vertices, triangles)
    _, cells = np.unique(np.floor((vertices - vertices[0]) / spacing), axis=0, return_inverse=True)
    cells = cells.ravel()
    leaders = np.zeros(cells.max() + 1, int)
    leaders[cells] = np.arange(len(cells))
    opposed = np.einsum("pc,pc->p", normals, normals[leaders[cells]]) < -0.3
    groups = np.unique(2 * cells + opposed, return_inverse=True)[1]
    sums = np.column_stack([np.bincount(groups, axis) for axis in vertices.T])
    means = sums / np.bincount(groups)[:, None]
    merged = groups[triangles]
    return means, merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]


def _alike(first: Pose, second: Pose) -> bool:
    return bool(np.abs(first.rotation - second.rotation).max() < 0.3)
