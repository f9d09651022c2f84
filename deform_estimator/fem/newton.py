"""Newton's method with a line search, and the halving of load steps that are too long for it."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.system import System

_ITERATIONS = 20
_SHORTEST_LINE_STEP = 1 / 8
_SHORTEST_LOAD_STEP = 1 / 1024
_PROBE = 1e-7  # of the body's size: the length of a finite difference


def advance(
    system: System,
    start: LoadedState,
    grip: Floats,
    load: Floats,
    tolerance: float,
    shortest: float = _SHORTEST_LOAD_STEP,
) -> LoadedState | None:
    """Go from the equilibrium `start` to that with the gripped nodes at `grip`, under `load`.

    Return None where the way buckles or inverts an element, even in steps of `shortest` of it.
    """
    state, done, step = start, 0.0, 1.0
    origin = start.u[system.gripped]
    while done < 1:
        share = min(done + step, 1.0)
        if not system.factorise(state.u, state.tension):
            return None
        goal = origin + share * (grip - origin), start.load + share * (load - start.load)
        guess = predict(system, state, *goal)
        reached = guess and newton(system, guess[0], goal[1], guess[1], tolerance)
        if reached:
            state, done, step = reached, share, 1.5 * step
        else:
            step = (share - done) / 2
            if step < shortest:
                return None
    return state


def predict(
    system: System, state: LoadedState, grip: Floats, load: Floats
) -> tuple[Floats, Floats] | None:
    """Return the displacements and tension at `grip` and `load`, by the factorised tangent."""
    step = np.zeros(state.u.shape)
    step[system.gripped] = grip - state.u[system.gripped]
    moved = linearised(system, state, step)
    if moved is None:
        return None
    step += system.correction(moved.residual + state.load - load)
    moved = linearised(system, state, step)
    return moved and (moved.u, moved.tension)


def linearised(system: System, state: LoadedState, step: Floats) -> LoadedState | None:
    """Return the state after `step` (nodes, 3), to first order."""
    probe = _PROBE * system.size
    scale = probe / max(float(np.abs(step).max()), probe)
    near = system.state(state.u + scale * step, state.load)
    return near and LoadedState(
        state.u + step,
        state.load,
        state.residual + (near.residual - state.residual) / scale,
        state.tension + (near.tension - state.tension) / scale,
    )


def newton(
    system: System, u: Floats, load: Floats, tension: Floats, tolerance: float
) -> LoadedState | None:
    """Return the equilibrium near `u`, to `tolerance` metres; None if the iteration fails."""
    state = system.state(u, load)
    for _ in range(_ITERATIONS):
        if state is None or not system.factorise(state.u, tension):
            return None
        step = system.correction(state.residual)
        if np.abs(step).max() < tolerance:
            return system.state(state.u + step, load)
        found = _line_search(system, state, step)
        if found is None:
            return None
        reached, remainder = found
        if np.abs(remainder).max() < tolerance:
            return system.state(reached.u + remainder, load)
        expected = linearised(system, state, reached.u - state.u)
        state, tension = reached, (expected or reached).tension
    return None


def _line_search(
    system: System, state: LoadedState, step: Floats
) -> tuple[LoadedState, Floats] | None:
    """Shorten `step` until the next correction is smaller; return the state and that correction.

    This is Deuflhard's natural monotonicity test. Unlike the energy, it does not punish a good
    step for the slight change of volume that it causes in a nearly incompressible solid.
    """
    length = 1.0
    while length >= _SHORTEST_LINE_STEP:
        trial = system.state(state.u + length * step, state.load)
        if trial and not np.array_equal(system.touching(trial.u), system.touching(state.u)):
            return trial, step  # The factor knows nothing of the new contacts, so it cannot judge.
        if trial:
            remainder = system.correction(trial.residual)
            if np.vdot(remainder, remainder) < np.vdot(step, step):
                return trial, remainder
        length /= 2
    return None
