"""The stress-free shape of a body that was scanned while it sagged: inverse elastostatics.

The deformed shape is known, and Newton's method seeks the sag that balances the weight on it.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.errors import SolverError
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.kernels.assembly import push_forward
from deform_estimator.fem.system import System

_TOLERANCE, _PROBE = 1e-8, 1e-8  # of the body's size
_ITERATIONS, _KRYLOV_STEPS = 12, 100
_SHORTEST_LOAD_STEP = 1 / 16
_ADVICE = "Check the modulus, the direction of gravity, and what supports the body."


def make_system(body: Body, settings: SolverSettings) -> System:
    """Return the body's system, prestressed so that a scan under gravity is its equilibrium."""
    system = System(body, settings)
    if body.under_gravity:
        _Inverse(system).solve()
    return system


class _Inverse:
    def __init__(self, system: System) -> None:
        self._system, self._support = system, system.body.loading().support
        self._gradients, self._weights = system.packs.gradients.copy(), system.packs.weights.copy()
        self._zero: Floats = np.zeros(system.positions.shape)
        system.prepare(support=self._support)
        # The tangent of the weightless scan preconditions every step.
        if not system.factorise(self._zero, system.unloaded().tension):
            raise SolverError("the support cannot hold the body. Enlarge it, or add a clamp.")

    def solve(self) -> None:
        """Leave the system with the sag under the whole weight, which is put on in steps."""
        system = self._system
        sag, slope, done, step = self._zero, self._zero, 0.0, 1.0
        while done < 1:
            share = min(done + step, 1.0)
            found = self._newton(sag + (share - done) * slope, share * system.weight)
            if found is not None:
                sag, slope, done = found, (found - sag) / (share - done), share
            elif (step := (share - done) / 2) < _SHORTEST_LOAD_STEP:
                raise SolverError(f"no stress-free shape sags into this one. {_ADVICE}")
        state = self._state(sag, system.weight)
        system.prepare(support=self._support)
        if state is None or not system.factorise(state.u, state.tension):
            raise SolverError(f"this shape would topple or buckle under its weight. {_ADVICE}")

    def _newton(self, sag: Floats, load: Floats) -> Floats | None:
        size = self._system.size
        for _ in range(_ITERATIONS):
            miss = self._miss(sag, load)
            if not np.isfinite(miss).all():
                return None
            if np.abs(miss).max() < _TOLERANCE * size:
                return sag

            def change(way: Floats, sag: Floats = sag, miss: Floats = miss) -> Floats:
                scale = _PROBE * size / max(float(np.abs(way).max()), 1e-300)
                return (miss - self._miss(sag + scale * way.reshape(-1, 3), load)) / scale

            slope = LinearOperator((len(miss), len(miss)), change, dtype=float)
            step = gmres(
                slope, miss, atol=1e-3 * np.linalg.norm(miss), restart=_KRYLOV_STEPS, maxiter=1
            )[0]
            sag = sag + step.reshape(-1, 3)
        return None

    def _miss(self, sag: Floats, load: Floats) -> Floats:
        """Return how far the scan would move (3 nodes,), roughly; NaN if an element inverts."""
        state = self._state(sag, load)
        if state is None:
            return np.full(sag.size, np.nan)
        return self._system.correction(state.residual).ravel()

    def _state(self, sag: Floats, load: Floats) -> LoadedState | None:
        """Give the system the stress-free shape `sag` before the scan; return the scan's state."""
        system = self._system
        packs, springs = system.packs, system.equations.springs
        packs.gradients[:], packs.weights[:], packs.sag[:] = self._gradients, self._weights, 0
        push_forward(packs, -sag, np.empty(packs.weights.shape))
        packs.sag[:], springs.clearance[:] = sag, sag[springs.nodes] @ springs.up
        return system.state(self._zero, load)
