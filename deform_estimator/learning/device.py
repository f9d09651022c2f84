"""The device that trains, and a dense layer's product by the fastest route on it."""

import torch
from torch import Tensor
from torch.nn import functional

from deform_estimator.errors import DeformError

_WORTH_CONVERTING = 1_000_000  # multiplications


def choose_device(name: str) -> torch.device:
    """Return the device called `name`; `auto` is CUDA where it is present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present and f"{name}:0" not in present:
        raise DeformError(f"there is no device {name!r}; use auto, {', '.join(present)}")
    return torch.device(name)


def dense(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs` (n, a) times the transposed `weight` (b, a), plus `bias` (b,).

    On AMD processors, oneDNN is twice as fast as the BLAS that torch would use.
    """
    large = len(inputs) * weight.numel() > _WORTH_CONVERTING
    if large and inputs.is_cpu and torch.backends.mkldnn.is_available():
        return functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(inputs, weight, bias)
