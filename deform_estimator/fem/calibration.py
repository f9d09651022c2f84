"""Young's modulus from the measured sag of a few points."""

from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.errors import ObservationError, RecipeError, SolverError
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.embedding import embed

_ITERATIONS = 20
_PROBE = 1e-3
_LARGEST_RESIDUAL = 0.5  # of the measured sag


@dataclass(frozen=True)
class ModulusFit:
    """The modulus and its standard error in Pa; the RMS sag and what is left of it, in metres."""

    young_modulus: float
    deviation: float
    sag: float
    residual: float


def fit_modulus(
    body: Body, settings: SolverSettings, unloaded: Floats, sagged: Floats
) -> ModulusFit:
    """Return the modulus with which gravity best carries `unloaded` (p, 3) to `sagged` (p, 3)."""
    if not body.gravity.any():
        raise RecipeError("the recipe has no gravity, so the object does not sag at any modulus")
    embedding, measured = embed(body.mesh, unloaded), (sagged - unloaded).ravel()
    if np.abs(measured).max() > 2 * body.mesh.size:
        raise ObservationError("the sag is far larger than the object. Check the unit and frame.")

    def sag(modulus: float) -> Floats:
        trial = replace(body, material=replace(body.material, young_modulus=modulus))
        return embedding.apply(Solver(trial, settings).solve(trial.loading()).displacements).ravel()

    # Gauss-Newton on the compliance, in which the sag is nearly linear. It starts from a body
    # stiff enough to stand, so the recipe's guess does not matter.
    weight = body.material.density * float(np.linalg.norm(body.gravity))
    modulus = 1e4 * weight * body.mesh.size
    for _ in range(_ITERATIONS):
        predicted = sag(modulus)
        slope = (predicted - sag(modulus * (1 + _PROBE))) / _PROBE
        misfit = measured - predicted
        if not measured @ predicted > 0:
            raise ObservationError(
                "the markers do not sag the way that gravity moves them. "
                "Check the frame of the measurement and the direction of gravity."
            )
        change = float(slope @ misfit / (slope @ slope))
        modulus /= max(1 + change, 0.5)
        if abs(change) < 1e-4:
            break
    else:
        raise SolverError("no modulus gives so large a sag. Check the unit and the frame.")
    size, residual = (float(np.sqrt(x @ x / len(unloaded))) for x in (measured, misfit))
    if residual > _LARGEST_RESIDUAL * size:
        raise ObservationError(
            f"no modulus explains the measurement: {1e3 * residual:.3g} mm of the markers' "
            f"{1e3 * size:.3g} mm remain. Check the frame, the clamp and the markers' names."
        )
    relative = np.sqrt(misfit @ misfit / (len(misfit) - 1) / (slope @ slope))
    return ModulusFit(modulus, float(modulus * relative), size, residual)
