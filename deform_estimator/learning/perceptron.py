"""A multilayer perceptron with SiLU, and its backward pass.

At this size numpy trains it twice as fast as torch does, which also takes seconds to load.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from deform_estimator.core.arrays import Floats


class Perceptron:
    """Each of the `layers` is a matrix (inputs + 1, outputs), whose last row is the bias."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        self.layers: list[Floats] = [
            rng.normal(0, rows**-0.5, (rows + 1, columns)).astype(np.float32)
            for rows, columns in pairwise(sizes)
        ]
        self.layers[-1] *= 0.01
        self._inputs: list[Floats] = []
        self._gates: list[Floats] = []

    def __call__(self, values: Floats) -> Floats:
        """Return the outputs (n, last size) for inputs (n, first size)."""
        self._inputs, self._gates = [], []
        for index, layer in enumerate(self.layers):
            if index:
                gate = np.tanh(0.5 * values)  # the sigmoid, in a form that cannot overflow
                gate += 1
                gate *= 0.5
                values *= gate
                self._gates.append(gate)
            self._inputs.append(values)
            values = values @ layer[:-1]
            values += layer[-1]
        return values

    def gradients(self, slope: Floats) -> list[Floats]:
        """Return a loss's gradient by each layer, from its `slope` by the latest outputs."""
        gradients = []
        for index in reversed(range(len(self.layers))):
            values = self._inputs[index]
            gradients.append(np.vstack([values.T @ slope, slope.sum(axis=0)]))
            if index:
                gate = self._gates[index - 1]
                slope = slope @ self.layers[index][:-1].T
                slope *= gate + values * (1 - gate)
        return gradients[::-1]
