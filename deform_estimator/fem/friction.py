"""Sliding on a table with Coulomb friction, one short step at a time.

A node that the table pushes with N dissipates mu N |s| in a slip s. Reweighting minimises that: a
spring of stiffness mu N / |s| draws the node back to where the step began, and is set anew from
each equilibrium. It ends as a force of mu N where the node slides, and very stiff where it sticks.
"""

from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.loading import Loading, RoughPlane
from deform_estimator.fem.solver import Solution, Solver

# These are fractions of the body's size.
LONGEST_SLIDE = 0.04  # of a grip in one step
_STUCK = 1e-4  # a smaller slip is none
_SETTLED = 2e-4  # by which a further pass may still move a node
_TOLERANCE = 2e-5  # of each equilibrium
_MOST_PASSES = 8


def slide(solver: Solver, loading: Loading, start: Solution, taken_at: Solution | None) -> Solution:
    """Return the equilibrium under a `loading` with a rough plane, a short way from `start`."""
    table, size, now = loading.support, solver.system.size, start
    assert isinstance(table, RoughPlane)
    # Sliding turns to sticking within a few passes, and sticking to sliding only slowly.
    slips: Floats | float = LONGEST_SLIDE * size
    for _ in range(_MOST_PASSES):
        before, rough = now.state.u, dragging(solver, table, now, slips)
        loading = replace(loading, support=replace(rough, anchors=start.state.u))
        now = solver.solve(loading, now, taken_at=taken_at, tolerance=_TOLERANCE)
        if np.abs(now.state.u - before).max() < _SETTLED * size:
            break
        moves = np.cross(now.state.u - start.state.u, table.up)
        slips = np.maximum(np.linalg.norm(moves, axis=1), _STUCK * size)
    return now


def dragging(solver: Solver, table: RoughPlane, at: Solution, slips: Floats | float) -> RoughPlane:
    """Return the table whose springs pull as friction does, once its nodes have made `slips`."""
    pushes = solver.system.pushes(table, at.state.u) * isinstance(at.loading.support, RoughPlane)
    return replace(table, footing=table.friction * pushes / slips, anchors=at.state.u)
