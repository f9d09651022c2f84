"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas and others, 2024).

On small regression networks it needs many times fewer steps than Adam.
"""

import numpy as np

from deform_estimator.core.arrays import Floats

_MOMENTUM, _MEMORY = 0.9, 0.98
_STEPS_PER_BASIS = 40


class Soap:
    """Optimises one matrix, in place."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix
        self._steps = 0
        self._mean, self._square = np.zeros_like(matrix), np.zeros_like(matrix)
        self._bases = [np.eye(side, dtype=matrix.dtype) for side in matrix.shape]
        self._moments = [np.zeros_like(basis) for basis in self._bases]

    def step(self, gradient: Floats, rate: float) -> None:
        """Move the matrix against its `gradient`."""
        if self._steps % 2 == 0:
            for moment, rows in zip(self._moments, (gradient, gradient.T), strict=True):
                moment *= _MEMORY**2
                moment += rows @ rows.T
        if self._steps % _STEPS_PER_BASIS == 0 or self._steps in (4, 10, 20):
            self._refresh_bases()
        self._steps += 1
        left, right = self._bases
        rotated = left.T @ gradient @ right
        self._mean += (1 - _MOMENTUM) * (rotated - self._mean)
        self._square += (1 - _MEMORY) * (rotated * rotated - self._square)
        unbias = (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        direction = rate * unbias * self._mean / (np.sqrt(self._square) + 1e-12)
        self._matrix -= left @ direction @ right.T

    def _refresh_bases(self) -> None:
        """Take one step of subspace iteration, keeping the axes in order of their variance."""
        mean = self._bases[0] @ self._mean @ self._bases[1].T
        for side, (moment, basis) in enumerate(zip(self._moments, self._bases, strict=True)):
            image = moment @ basis + (1e-7 * float(moment.trace()) + 1e-30) * basis
            order = np.argsort(-(basis * image).sum(axis=0))
            self._square = self._square.take(order, axis=side)
            self._bases[side] = np.linalg.qr(image[:, order])[0]
        self._mean = self._bases[0].T @ mean @ self._bases[1]
