"""The network between the two solves, in numpy. It knows no marker and no camera.

It reads the mean and the deviation of each mode after the first solve, and proposes a sharper prior
for the second: a mean and a precision for each mode. It also says where the object is pushed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats

LAYERS = 3
LOG_VARIANCE_RANGE = (-14.0, 10.0)  # of a proposal, over the first solve's variance


@dataclass(frozen=True, eq=False)
class Proposal:
    """The network's prior, and the push that it reads in the shape."""

    mean: Floats  # (..., k)
    precision: Floats  # (..., k)
    contact: Floats  # (..., 3) unloaded
    force: Floats  # (..., 3) newtons


def network_inputs(mean: Floats, deviation: Floats) -> Floats:
    """Return the inputs (..., 3 k): each mode's mean, significance and log deviation."""
    inputs = [mean, np.arcsinh(mean / deviation), np.log(deviation) + 0 * mean]
    return np.concatenate(inputs, axis=-1, dtype=np.float32)


class Network:
    """Two SiLU layers and a linear output, for `modes` modes.

    The outputs are the change of each mode's mean, the log of its variance over that of the first
    solve, the contact, and the force's inverse hyperbolic sine. A change counts in the first
    solve's deviations raised to `leverage`.
    """

    def __init__(self, weights: Mapping[str, Floats], modes: int) -> None:
        self._layers = [(weights[f"matrix{i}"], weights[f"bias{i}"]) for i in range(LAYERS)]
        self._lowest, self._highest = weights["input_range"]
        self._leverage, self._force = float(weights["leverage"]), float(weights["force_scale"])
        self._modes = modes

    def hidden(self, mean: Floats, deviation: Floats) -> Floats:
        """Return the last hidden layer."""
        values: Floats = np.minimum(network_inputs(mean, deviation), self._highest)
        values = np.maximum(values, self._lowest)
        for matrix, bias in self._layers[:-1]:
            half = 0.5 * (values @ matrix + bias)
            values = half + half * np.tanh(half)  # SiLU, in a form that cannot overflow
        return np.asarray(values)

    def __call__(self, mean: Floats, deviation: Floats) -> Proposal:
        """Read the first solve's `mean` and `deviation` (..., k)."""
        matrix, bias = self._layers[-1]
        outputs, k = self.hidden(mean, deviation) @ matrix + bias, self._modes
        lowest, highest = LOG_VARIANCE_RANGE
        log_variance = np.minimum(np.maximum(outputs[..., k : 2 * k], lowest), highest)
        return Proposal(
            mean + deviation**self._leverage * outputs[..., :k],
            np.exp(-log_variance) / deviation**2,
            outputs[..., -6:-3],
            self._force * np.sinh(np.minimum(np.maximum(outputs[..., -3:], -30), 30)),
        )
