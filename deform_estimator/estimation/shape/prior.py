"""What shapes a body takes, as a Gaussian over the coefficients of its modes.

    displacements = mean + sum of coefficient[k] * modes[k],    coefficient[k] ~ N(0, 1)

A slender body's sum goes through `Turning`, since it bends too far for a sum to keep its length.
A real object also does what no mode describes. `ShapePrior.allowance` is the variance for that.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.mesh import TetMesh
from deform_estimator.estimation import tuning
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.turning import Turning

_BATCH = 16  # vertices
_EDGES = 200  # on which the strain is measured


@dataclass(frozen=True, eq=False)
class MaterialPoints:
    """p points of the material: their `mean` places (p, 3), and their `modes` (p, 3, k)."""

    mean: Floats
    modes: Floats

    def at(self, coefficients: Floats) -> Floats:
        """Return the places (p, 3) in the shape of `coefficients` (k,)."""
        moves = self.modes.reshape(-1, len(coefficients)) @ coefficients.astype(self.modes.dtype)
        return self.mean + moves.reshape(-1, 3)

    def slopes(self, coefficients: Floats) -> Floats:
        """Return how those places change (p, 3, k) with the `coefficients`."""
        return self.modes

    def __getitem__(self, which: Ints | Bools) -> "MaterialPoints":
        return MaterialPoints(self.mean[which], self.modes[which])


class Tangent:
    """How the vertices of one shape follow its coefficients: by the `modes` (n, 3, k)."""

    def __init__(self, modes: Floats, carry: Callable[[Floats], Floats] | None = None) -> None:
        self.modes, self._carry = modes, carry
        # In single precision, and in batches that BLAS keeps on one thread: waking its other
        # threads can take milliseconds.
        count, _, width = modes.shape
        padded = np.zeros((count + -count % _BATCH, 3, width), np.float32)
        padded[:count] = modes
        self._batches, self.flat = (
            padded.reshape(-1, 3 * _BATCH, width),
            padded[:count].reshape(-1, width),
        )

    def carry(self, fields: Floats) -> Floats:
        """Return what small `fields` (n, 3, b) on the unloaded body are on this shape."""
        return fields if self._carry is None else self._carry(fields)

    def displace(self, coefficients: Floats) -> Floats:
        """Return the vertices' moves (n, 3, c) for `coefficients` (k, c) of the first modes."""
        moves: Floats = self._batches[..., : len(coefficients)] @ coefficients.astype(np.float32)
        return moves.reshape(-1, 3, moves.shape[2])[: len(self.modes)]

    def spread(self, covariance: Floats, first: int = 0) -> Floats:
        """Return the vertices' variances (n,), for a `covariance` (k, k) of the first modes.

        With `first`, return only what the modes from that one on add to the earlier ones.
        """
        shared = covariance[:, first:].copy()
        shared[:first] *= 2
        moves = self.displace(shared).reshape(len(self.modes), 1, -1)
        own = self.flat[:, first : len(covariance)].reshape(len(moves), -1, 1)
        return np.asarray(moves @ own, dtype=float).ravel()


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """The modes of a `mesh`. A model stores the other fields as weights, under their own names."""

    mesh: TetMesh
    mean: Floats  # (n, 3) displacements
    modes: Floats  # (k, n, 3) each one deviation long
    truncation: Floats  # (n,) the variance that the modes leave out, per unit of squared strain
    reach: Floats  # (n,) how far each vertex may move before training no longer covers it
    examples: Floats  # (e, k) unlike shapes, the rest shape first; a search starts from them
    strangest: Floats  # () the largest mean square of the observed coefficients that is trained

    @staticmethod
    def of(mesh: TetMesh, weights: Mapping[str, Floats]) -> "ShapePrior":
        """Read a model's weights, or raise KeyError or ValueError."""
        n, k = len(mesh.vertices), len(weights["modes"])
        shapes = {"mean": (n, 3), "modes": (k, n, 3), "truncation": (n,), "reach": (n,)}
        shapes |= {"examples": (-1, k), "strangest": ()}
        kind = TurningPrior if "turning" in weights else ShapePrior
        return kind(mesh, **{name: weights[name].reshape(shape) for name, shape in shapes.items()})

    @property
    def weights(self) -> dict[str, Floats]:
        """The arrays that `of` reads."""
        names = ("mean", "modes", "truncation", "reach", "examples", "strangest")
        return {name: getattr(self, name) for name in names}

    @property
    def rest(self) -> Floats:
        """The coefficients (k,) of the untouched body."""
        return np.asarray(self.examples[0], dtype=float)

    @cached_property
    def vertices(self) -> MaterialPoints:
        """The mesh's vertices."""
        modes = np.ascontiguousarray(self.modes.transpose(1, 2, 0), dtype=float)
        return MaterialPoints(self.mesh.vertices + self.mean, modes)

    def shaped(self, coefficients: Floats, detail: Floats | float = 0.0) -> Floats:
        """Return the vertices (n, 3) of a shape, with a small `detail` (n, 3) on the body."""
        return self.vertices.at(coefficients) + detail

    def tangent(self, coefficients: Floats) -> Tangent:
        """Return the slopes of the vertices in that shape."""
        return self._at_rest

    def large(self, linear: Floats) -> Floats:
        """Return the displacements (..., n, 3) that sums of the mean and the modes stand for."""
        return linear

    def linear(self, displacements: Floats) -> Floats:
        """Return what such sums must come near to, to stand for `displacements` (s, n, 3)."""
        return displacements

    @cached_property
    def deviations(self) -> Floats:
        """The RMS move (k,) of the vertices for one deviation of each mode."""
        deviations: Floats = np.sqrt(3 * np.square(self.modes, dtype=float).mean(axis=(1, 2)))
        return deviations

    @cached_property
    def variances(self) -> Floats:
        """The expected squared distance (n,) of each vertex from the mean."""
        variances: Floats = np.square(self.modes, dtype=float).sum(axis=(0, 2))
        return variances

    def points(self, embedding: Embedding) -> MaterialPoints:
        """Return points that ride on the mesh."""
        modes = self.vertices.modes.reshape(len(self.mean), -1)[embedding.indices]
        modes = (embedding.weights[:, None] @ modes).reshape(len(modes), 3, len(self.modes))
        return MaterialPoints(embedding.apply(self.vertices.mean), modes)

    def coefficients(self, linear: Floats) -> Floats:
        """Return the coefficients (..., k) that come nearest to `linear` ones (..., n, 3)."""
        flat = (linear - self.mean).reshape(*linear.shape[:-2], -1)
        return flat @ self._inverse

    def load(self, coefficients: Floats) -> float:
        """Return the squared size of a deformation, over that of the prior's average one."""
        moves = coefficients * self.deviations
        return float(moves @ moves / (self.deviations @ self.deviations))

    def fallibility(self, deviation: Floats) -> float:
        """Return the chance that the network errs, after a first solve of this `deviation` (k,).

        The less is observed, the more it only repeats its training.
        """
        return tuning.FALLIBLE + tuning.FALLIBLE_UNSEEN * self.load(deviation)

    @staticmethod
    def strangeness(mean: Floats, deviation: Floats) -> Floats:
        """Return the mean square of the coefficients that a first solve (..., k) has observed."""
        strangeness: Floats = np.square(mean).sum(axis=-1) / (3 + (1 - deviation**2).sum(axis=-1))
        return strangeness

    def strain(self, vertices: Floats) -> Floats:
        """Return the RMS strain (...) of the edges of deformed `vertices` (..., n, 3)."""
        start, end, lengths = self._edges
        edges = vertices.take(end, axis=-2) - vertices.take(start, axis=-2)
        stretch = np.sqrt((edges * edges) @ np.ones(3)) - lengths
        strain: Floats = np.sqrt((stretch * stretch).sum(axis=-1) / (lengths @ lengths))
        return strain

    def allowance(self, vertices: Floats) -> Floats:
        """Return the variance (..., n) of what the modes cannot tell of `vertices` (..., n, 3)."""
        return self.strain(vertices)[..., None] ** 2 * self._per_strain

    @cached_property
    def _at_rest(self) -> Tangent:
        return Tangent(self.vertices.modes)

    @cached_property
    def _per_strain(self) -> Floats:
        per_strain: Floats = (
            self.truncation + (tuning.MODEL_ERROR * self.mesh.volume ** (1 / 3)) ** 2
        )
        return per_strain

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.modes.reshape(len(self.modes), -1).astype(float), 1e-9)

    @cached_property
    def _edges(self) -> tuple[Ints, Ints, Floats]:
        mesh, corner = self.mesh, np.arange(_EDGES)
        tets = np.linspace(0, len(mesh.tets) - 1, _EDGES).astype(int)
        start, end = mesh.tets[tets, corner % 4], mesh.tets[tets, (corner + 1 + corner % 3) % 4]
        return start, end, np.linalg.norm(mesh.vertices[end] - mesh.vertices[start], axis=1)


@dataclass(frozen=True, eq=False)
class TurningPrior(ShapePrior):
    """A free body's modes in rotation-strain coordinates. They are its slopes at rest."""

    _latest: list[tuple[Floats, Tangent]] = field(default_factory=list, init=False, repr=False)

    @property
    def weights(self) -> dict[str, Floats]:
        """The arrays that `of` reads."""
        return super().weights | {"turning": np.ones(())}

    def shaped(self, coefficients: Floats, detail: Floats | float = 0.0) -> Floats:
        """Return the vertices (n, 3) of a shape, with a small `detail` (n, 3) on the body."""
        linear = super().shaped(coefficients, detail) - self.mesh.vertices
        return self.mesh.vertices + self.large(linear)

    def tangent(self, coefficients: Floats) -> Tangent:
        """Return the slopes of the vertices in that shape."""
        for known, tangent in self._latest:
            if (
                np.linalg.norm((coefficients - known) * self.deviations)
                < tuning.STALE * self.mesh.size
            ):
                return tangent
        turning, points = _turning(self.mesh), self.vertices
        carry = partial(turning.carry, turning.rates(points.at(coefficients) - points.mean))
        tangent = Tangent(carry(points.modes), carry)
        self._latest[:] = [(coefficients.copy(), tangent)]
        return tangent

    def large(self, linear: Floats) -> Floats:
        """Return the displacements (..., n, 3) that sums of the mean and the modes stand for."""
        return self.mean + _turning(self.mesh)(linear - self.mean)

    def linear(self, displacements: Floats) -> Floats:
        """Return what such sums must come near to, to stand for `displacements` (s, n, 3)."""
        return self.mean + _turning(self.mesh).inverse(displacements - self.mean)

    def points(self, embedding: Embedding) -> MaterialPoints:
        """Return points that ride on the mesh."""
        at_rest = super().points(embedding)
        return _TurnedPoints(at_rest.mean, at_rest.modes, self, embedding)


@dataclass(frozen=True, eq=False)
class _TurnedPoints(MaterialPoints):
    prior: TurningPrior
    embedding: Embedding

    def at(self, coefficients: Floats) -> Floats:
        return self.embedding.apply(self.prior.shaped(coefficients))

    def slopes(self, coefficients: Floats) -> Floats:
        modes = self.prior.tangent(coefficients).modes[self.embedding.indices]
        return np.asarray(np.einsum("pv,pvck->pck", self.embedding.weights, modes))


_turning = lru_cache(maxsize=8)(Turning)
