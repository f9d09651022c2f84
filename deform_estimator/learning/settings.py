"""The choices in training a `robust` network. None of them has a unit, so all suit any size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSettings:
    """`batch` shapes make a step, `width` is that of a hidden layer, and `modes` is their most."""

    steps: int = 2000
    batch: int = 768
    width: int = 192
    modes: int = 64
    rate: float = 4e-3
    seed: int = 0
    device: str = "auto"
