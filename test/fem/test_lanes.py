import numpy as np
import pytest

pytest.importorskip("numba")

import numba

from deform_estimator.fem.kernels.algebra import logarithm
from deform_estimator.fem.kernels.lanes import LANES
from deform_estimator.fem.kernels.memory import load, store


def test_the_logarithm_equals_numpys_to_rounding():
    @numba.njit
    def take_logarithms(x):
        for row in range(len(x)):
            store(x, row, logarithm(load(x, row)))

    numbers = np.r_[
        np.geomspace(1e-300, 1e300, 800), np.linspace(0.5, 2, 800), 1 + np.arange(8) * 1e-12
    ]
    found = numbers.reshape(-1, LANES).copy()
    take_logarithms(found)
    np.testing.assert_allclose(found.ravel(), np.log(numbers), rtol=1e-15)
