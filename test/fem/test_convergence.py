"""A manufactured solution: the load is the one that a chosen smooth displacement needs."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from bodies import DEFAULT, LINEAR, beam

from deform_estimator.fem.newton import advance
from deform_estimator.fem.system import System

AMPLITUDE, WAVE = 1e-6, np.array([2.0, 1.0, 2.0])
ACROSS = np.array([1.0, -2.0, 0.0])  # at a right angle to the wave, so the volume is kept


def error(settings, ratio, cells):
    body = beam((1, 1, 1), (cells + 1) ** 3, ratio)
    system = System(replace(body, fixed=body.fixed[:0]), settings)
    boundary = np.flatnonzero((np.abs(system.positions - 0.5) > 0.5 - 1e-9).any(axis=1))
    system.prepare(boundary)
    exact = AMPLITUDE * np.outer(np.sin(system.positions @ WAVE), ACROSS)
    density = 1e6 / (2 + 2 * ratio) * (WAVE @ WAVE) * exact
    load = system.masses[:, None] / 1000 * density
    state = advance(system, system.unloaded(), exact[boundary], load, 1e-14)
    return np.sqrt(np.mean(np.delete(state.u - exact, boundary, axis=0) ** 2))


@pytest.mark.parametrize(
    ("settings", "ratio", "order"), [(LINEAR, 0.3, 2), (DEFAULT, 0.3, 3), (DEFAULT, 0.499, 3)]
)
def test_the_error_falls_at_the_elements_order(settings, ratio, order):
    coarse, fine = (error(settings, ratio, cells) for cells in (4, 8))
    assert np.log2(coarse / fine) > order - 0.3
