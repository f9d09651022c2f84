"""The paper's scheme: equal linear steps, with the stiffness assembled again on each new shape.

It carries no stress from one step to the next, so its result is not an equilibrium.
"""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.kernels.assembly import pack, push_forward
from deform_estimator.fem.newton import linearised
from deform_estimator.fem.system import System


def march(system: System, grips: Floats, load: Floats, steps: int) -> LoadedState | None:
    """Go from the unloaded shape to `load`, or return None if an element inverts.

    The gripped nodes pass through `grips` (k, g, 3), which lie evenly along the way.
    """
    unloaded = system.unloaded()
    u, reaction = unloaded.u.copy(), unloaded.residual.copy()
    corners = np.concatenate([np.zeros_like(grips[:1]), grips])
    shares = np.linspace(0, len(grips), steps + 1)
    before = np.minimum(shares.astype(int), len(grips) - 1)
    way = corners[before] + (shares - before)[:, None, None] * np.diff(corners, axis=0)[before]
    usual, ratios = system.equations, np.empty(unloaded.tension.shape)
    packs = pack(system.elements)._replace(moduli=usual.packs.moduli)
    system.equations = usual._replace(packs=packs)
    try:
        for increment in np.diff(way, axis=0):
            step = np.zeros(u.shape)
            step[system.gripped] = increment
            pulled = linearised(system, unloaded, step)
            if pulled is None or not system.factorise(unloaded.u, unloaded.tension):
                return None
            step += system.correction(pulled.residual - load / steps)
            moved = linearised(system, unloaded, step)
            push_forward(packs, step, ratios)
            if moved is None or not ratios.min() > 0:
                return None
            u += step
            reaction += moved.residual
    finally:
        system.equations = usual
    return LoadedState(u, load, reaction - load, unloaded.tension)
