"""Newton's method with a line search, and the halving of load steps that are too long for it."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState, linearise
from deform_estimator.fem.iteration import iterate, move_grips
from deform_estimator.fem.system import System

_ITERATIONS = 20
_SHORTEST_LINE_STEP = 1 / 8
_CAREFUL_STEP = 1 / 2
_SHORTEST_LOAD_STEP = 1 / 1024


def advance(
    system: System,
    start: LoadedState,
    grip: Floats,
    load: Floats,
    tolerance: float,
    shortest: float = _SHORTEST_LOAD_STEP,
    factorised: bool = False,
) -> LoadedState | None:
    """Go from the equilibrium `start` to that with the gripped nodes at `grip`, under `load`.

    Return None where the way buckles or inverts an element, even in steps of `shortest` of it.
    The result is stable and its tangent is factorised, as that of the start may be already.
    """
    state, done, step = start, 0.0, 1.0
    origin = start.u[system.gripped]
    while done < 1:
        share = min(done + step, 1.0)
        if not (factorised or system.is_stable(state)):
            return None
        goal = origin + share * (grip - origin), start.load + share * (load - start.load)
        reached = _step(system, state, *goal, tolerance, careful=step < _CAREFUL_STEP)
        factorised = reached is not None
        if reached:
            state, done, step = reached, share, 1.5 * step
        elif (step := (share - done) / 2) < shortest:
            return None
    return state


def _step(
    system: System, state: LoadedState, grip: Floats, load: Floats, tolerance: float, careful: bool
) -> LoadedState | None:
    """Reach a stable equilibrium by the factor of `state` alone, or else by Newton's method.

    A `careful` step is Newton's, which stops where the other would creep around a buckling.
    """
    equations = system.equations
    reached = LoadedState(state.u.copy(), load, np.empty(load.shape), np.empty(state.tension.shape))
    if not move_grips(equations, system.factor, reached, system.gripped, grip, tolerance):
        return None
    guess = reached.u.copy()
    converged = not careful and iterate(equations, system.factor, reached, state.u, tolerance)
    if converged and system.is_stable(reached):
        return reached
    expected = linearised(system, state, guess - state.u)
    found = expected and newton(system, guess, load, expected.tension, tolerance)
    return found if found and system.is_stable(found) else None


def linearised(system: System, state: LoadedState, step: Floats) -> LoadedState | None:
    """Return the state after `step` (nodes, 3), to first order."""
    residual, tension = np.empty(step.shape), np.empty(state.tension.shape)
    valid = linearise(system.equations, state, step, residual, tension)
    return LoadedState(state.u + step, state.load, residual, tension) if valid else None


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
