"""The object that is estimated: a model, with all that the filter looks up in it prepared once."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import area_normals, cross, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError
from deform_estimator.estimation.format_1 import upgraded
from deform_estimator.estimation.network import Network
from deform_estimator.estimation.paper_network import PaperNetwork, marker_prior
from deform_estimator.estimation.prior import MaterialPoints, ShapePrior
from deform_estimator.geometry.embedding import Embedder, embed, gradient_weights
from deform_estimator.geometry.sampling import axes_across, sample_surface

_MOST_SYMMETRIES = 24  # as a cube has
_SAMPLES = 1600
# Of the size: the mean distance within which a turned surface is the same to a depth camera, and
# the range in which it is a little different.
_SYMMETRY, _NEARLY = 0.007, (0.004, 0.025)


class Subject:
    """A model's `prior` and `network`. The network is None where the linear solve is as good."""

    def __init__(self, model: Model) -> None:
        self.model, self.mesh = model, model.body.mesh
        self.size, self.free = self.mesh.size, model.body.is_free
        self.centre = self.mesh.vertices.mean(axis=0)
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

    def with_prior(self, prior: ShapePrior, samples: int) -> "Subject":
        """Return the object under another `prior` and no network, with `samples` skin points."""
        twin = copy(self)
        twin.prior, twin.network, twin.paper = prior, None, None
        twin.skin = Skin(twin, samples)
        return twin

    def beyond_reach(self, vertices: Floats) -> bool:
        """Whether any of the `vertices` (n, 3) is farther from its place than training allows."""
        moves = np.linalg.norm(vertices - self.mesh.vertices, axis=1)
        return bool((moves > self.prior.reach).any())

    def twist(self, sizes: float) -> Floats:
        """Return the turn and shift (6,) that each move the object by about so many `sizes`."""
        return np.array([2.0 * sizes] * 3 + [self.size * sizes] * 3)

    def tie(self, places: Floats) -> MaterialPoints:
        """Return the material points at unloaded `places` (p, 3), quickly."""
        return self.prior.points(self._embedder(places))

    @cached_property
    def rest(self) -> Floats:
        """The coefficients (k,) of the untouched body."""
        return self.prior.coefficients(self.model.rest)

    @cached_property
    def skin(self) -> "Skin":
        """Points spread over the surface."""
        return Skin(self)

    @cached_property
    def symmetries(self) -> list[Pose]:
        """The half and quarter turns that put the surface on itself, and their combinations."""
        exact = [pose for pose, gap in self._turns if gap < _SYMMETRY]
        group = [Pose()]
        for known in group:  # it grows, until one turn after another gives nothing new
            for pose in (known @ turn for turn in exact):
                if len(group) < _MOST_SYMMETRIES and not any(_alike(pose, old) for old in group):
                    group.append(pose)
        return group[1:]

    @cached_property
    def near_symmetries(self) -> list[Pose]:
        """Those that nearly do, so that a search may mistake one pose for the other."""
        return [pose for pose, gap in self._turns if _NEARLY[0] < gap < _NEARLY[1]]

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
    """Points over the finest surface, about `spacing` apart: unloaded `places`, and `modes`."""

    def __init__(self, subject: Subject, samples: int = _SAMPLES) -> None:
        mesh, surface = subject.mesh, subject.mesh.finest_surface
        spread, faces = sample_surface(surface, samples)
        self.places = spread.apply(surface.vertices)
        areas = area_normals(surface.vertices, surface.triangles)
        self.spacing = float(np.sqrt(np.linalg.norm(areas, axis=1).sum() / samples))
        self.embedding = embedding = embed(mesh, self.places)
        self.modes = subject.prior.points(embedding).modes.astype(np.float32)
        tangents = axes_across(normalised(areas[faces]))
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


def _alike(first: Pose, second: Pose) -> bool:
    return bool(np.abs(first.rotation - second.rotation).max() < 0.3)
