"""Newton's method, and the halving of load steps that are too long for it."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState, linearise
from deform_estimator.fem.iteration import iterate, move_grips
from deform_estimator.fem.system import System

_FACTORS, _BOLD_FACTORS = 20, 10  # that one solution may take
_SHARES = (1, 1 / 2, 1 / 4, 1 / 8)  # of a step, tried in turn until no element inverts
_CAREFUL_STEP = 1 / 2
SHORTEST_LOAD_STEP = 1 / 1024


def advance(
    system: System,
    start: LoadedState,
    grip: Floats,
    load: Floats,
    tolerance: float,
    shortest: float = SHORTEST_LOAD_STEP,
    factorised: bool = False,
    bold: bool = False,
) -> LoadedState | None:
    """Go from the equilibrium `start` to that with the gripped nodes at `grip`, under `load`.

    Return None where the way buckles or inverts an element, even in steps of `shortest` of it.
    The result is stable and its tangent is factorised, as that of the start may be already.
    A `bold` way may snap through, and its result is not checked for stability.
    """
    state, done, step = start, 0.0, 1.0
    origin = start.u[system.gripped]
    while done < 1:
        share = min(done + step, 1.0)
        if not (factorised or system.is_stable(state)):
            return None
        goal = origin + share * (grip - origin), start.load + share * (load - start.load)
        reached = _step(system, state, *goal, tolerance, step < _CAREFUL_STEP, bold)
        factorised = reached is not None
        if reached:
            state, done, step = reached, share, 1.5 * step
        elif (step := (share - done) / 2) < shortest:
            return None
    return state


def _step(
    system: System,
    state: LoadedState,
    grip: Floats,
    load: Floats,
    tolerance: float,
    careful: bool,
    bold: bool,
) -> LoadedState | None:
    """Reach a stable equilibrium by the factor of `state` alone, or else by Newton's method.

    A `careful` step is Newton's, which stops where the other would creep around a buckling.
    So is a `bold` one, for which the other has been tried.
    """
    equations = system.equations
    reached = LoadedState(state.u.copy(), load, np.empty(load.shape), np.empty(state.tension.shape))
    if not move_grips(equations, system.factor, reached, system.gripped, grip, tolerance):
        return None
    guess = reached.u + system.correction(state.load - load)
    if (
        not (careful or bold)
        and iterate(equations, system.factor, reached, state.u, tolerance)
        and system.is_stable(reached)
    ):
        return reached
    expected = linearised(system, state, guess - state.u)
    found = expected and newton(system, guess, load, expected.tension, tolerance, state.u, bold)
    return found if found and (bold or system.is_stable(found)) else None


def linearised(system: System, state: LoadedState, step: Floats) -> LoadedState | None:
    """Return the state after `step` (nodes, 3), to first order."""
    residual, tension = np.empty(step.shape), np.empty(state.tension.shape)
    valid = linearise(system.equations, state, step, residual, tension)
    return LoadedState(state.u + step, state.load, residual, tension) if valid else None


def newton(
    system: System,
    u: Floats,
    load: Floats,
    tension: Floats,
    tolerance: float,
    before: Floats | None = None,
    bold: bool = False,
) -> LoadedState | None:
    """Return the equilibrium near `u`, to `tolerance` metres; None if the iteration fails.

    Each tangent has the stress that the last step expected; the first step came from `before`.
    Steps are whole unless they invert an element, since neither the energy nor the residual can
    judge one that turns a slender part. A `bold` iteration goes on where a tangent is indefinite.
    """
    state = system.state(u, load)
    left = _BOLD_FACTORS if bold else _FACTORS
    while state and left > 0:
        left -= 1
        if not system.factorise(state.u, tension, True, before):
            if bold:
                left -= 1
                definite = system.factorise(state.u, 0 * tension, True)
            else:  # Single precision can find a soft tangent indefinite.
                definite = system.factorise(state.u, tension, False, before)
            if not definite:
                return None
        step = system.correction(state.residual)
        if np.abs(step).max() < tolerance:
            return system.state(state.u + step, load)
        trials = (system.state(state.u + share * step, load) for share in _SHARES)
        if (reached := next(filter(None, trials), None)) is None:
            return None
        remainder = system.correction(reached.residual)
        # The factor knows nothing of new contacts, so with those it cannot judge.
        same = np.array_equal(system.touching(reached.u), system.touching(state.u))
        if same and np.abs(remainder).max() < tolerance:
            return system.state(reached.u + remainder, load)
        expected = linearised(system, state, reached.u - state.u)
        state, tension, before = reached, (expected or reached).tension, state.u
    return None
