"""The choices in training a `robust` network. None of them has a unit, so all suit any size."""

from dataclasses import dataclass

LEAST_NOISE = 1e-4
"""The least noise of markers, over the object's size. A status needs some tolerance."""

BARE_STEPS = 700
"""The training steps for an object without markers, whose network gains little from more."""


@dataclass(frozen=True)
class TrainingSettings:
    """`batch` shapes make a step, `width` is that of a hidden layer, and `modes` is their most."""

    steps: int = 1100
    batch: int = 768
    width: int = 192
    modes: int = 64
    rate: float = 8e-3
    seed: int = 0
