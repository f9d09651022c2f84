"""Training the network of arXiv 1711.10157, with its loss, penalty, schedule and batching."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad
from torch.optim import Adam

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.progress import Progress, silent
from deform_estimator.errors import DeformError
from deform_estimator.geometry.embedding import marker_embedding

RATE_DECAY = 50
_WORTH_CONVERTING = 1_000_000  # multiplications


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's for its bar."""

    batch_size: int = 1000
    steps_per_batch: int = 10
    epochs: int = 100
    widths: tuple[int, int] | None = None  # each the number of free vertices, unless given
    penalty: float = 1e-6  # the paper does not give it
    active: tuple[float, float] = (0.1, 0.1)  # of the samples, for each layer's units at the start
    length: float | None = None  # the metres that count as 1; the body's longest side, unless given


Watcher = Callable[[int, Callable[[], dict[str, Floats]]], None]
"""Called after each mini-batch with the steps so far, and a way to get the weights."""


def choose_device(name: str) -> torch.device:
    """Return the device called `name`; `auto` is CUDA where it is present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present and f"{name}:0" not in present:
        raise DeformError(f"there is no device {name!r}; use auto, {', '.join(present)}")
    return torch.device(name)


def train_paper(
    body: Body,
    layout: MarkerLayout,
    training: Samples,
    schedule: Schedule = Schedule(),
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
    watch: Watcher | None = None,
) -> dict[str, Floats]:
    """Return the weights of a PaperNetwork. It is trained without noise or hidden markers."""
    length = schedule.length or float(np.ptp(body.mesh.vertices, axis=0).max())
    markers = marker_embedding(body.mesh, layout)
    inputs, outputs = (
        torch.tensor(values.reshape(len(values), -1) / length, dtype=torch.float32, device=device)
        for values in (markers.apply(training.displacements), training.displacements[:, body.free])
    )
    torch.manual_seed(seed)
    network = paper_layers(inputs.shape[1], schedule.widths, len(body.free)).to(device)
    _initialise(network, inputs, schedule.active)
    size = min(schedule.batch_size, len(inputs))
    rate = torch.tensor(1 / RATE_DECAY, device=device)
    optimiser = paper_optimiser(network, rate, schedule.penalty)
    steps = 0
    for epoch in range(1, schedule.epochs + 1):
        rate.fill_(1 / (RATE_DECAY * epoch))
        order = torch.randperm(len(inputs))[: len(inputs) // size * size].to(device)
        for indices in order.split(size):
            batch = inputs[indices], outputs[indices]
            for _ in range(schedule.steps_per_batch):
                optimiser.zero_grad()
                torch.autograd.backward(paper_loss(network, *batch))
                optimiser.step()
            steps += schedule.steps_per_batch
            if watch:
                watch(steps, lambda: paper_weights(network, length))
        progress("training", epoch, schedule.epochs)
    return paper_weights(network, length)


def paper_layers(inputs: int, widths: tuple[int, int] | None, free: int) -> torch.nn.Sequential:
    """Return the untrained network for so many `free` vertices."""
    first, second = widths or (free, free)
    return torch.nn.Sequential(
        torch.nn.Linear(inputs, first),
        torch.nn.ReLU(),
        torch.nn.Linear(first, second),
        torch.nn.ReLU(),
        torch.nn.Linear(second, 3 * free),
    )


@torch.no_grad()
def _initialise(network: torch.nn.Sequential, inputs: Tensor, active: tuple[float, float]) -> None:
    """Start each hidden unit active on few samples, so that Adam's long first steps spare more."""
    *hidden, last = _linear(network)
    for layer in (*hidden, last):
        layer.weight.copy_(torch.randn(layer.weight.shape) / layer.in_features**0.5)
        layer.bias.zero_()
    values = inputs[:: 1 + len(inputs) // 2000]
    for layer, share in zip(hidden, active, strict=True):
        layer.bias.sub_(layer(values).quantile(1 - share, dim=0))
        values = layer(values).relu()


def paper_loss(network: torch.nn.Sequential, inputs: Tensor, outputs: Tensor) -> Tensor:
    """Return half a sample's squared error, averaged over the batch, less a constant.

    The square is expanded, which spares every array that is as wide as the outputs.
    """
    first, second, last = _linear(network)
    hidden = _dense(*_live(_dense(inputs, first.weight, first.bias), second.weight), second.bias)
    hidden, weight = _live(hidden, last.weight)
    hidden, weight = pad(hidden, (0, 1), value=1.0), torch.column_stack([weight, last.bias])
    squares = ((hidden.T @ hidden) * (weight.T @ weight)).sum()
    return (squares / 2 - (hidden * _dense(outputs, weight.T)).sum()) / len(inputs)


def _dense(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `inputs` (n, a) times the transposed `weight` (b, a), plus `bias` (b,).

    On AMD processors, oneDNN is twice as fast as the BLAS that torch would use.
    """
    large = len(inputs) * weight.numel() > _WORTH_CONVERTING
    if large and inputs.is_cpu and torch.backends.mkldnn.is_available():
        return linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return linear(inputs, weight, bias)


def _live(values: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Apply ReLU, and drop the silent units: at the paper's rate, most of them are."""
    live = (values.detach().amax(dim=0) > 0).nonzero()[:, 0]
    return values.index_select(1, live).relu(), weight.index_select(1, live)


def paper_optimiser(network: torch.nn.Sequential, rate: Tensor, penalty: float) -> Adam:
    """Return Adam, with the gradient of half the `penalty` times each matrix's mean square."""
    layers = _linear(network)
    groups: list[dict[str, Any]] = [
        {"params": [layer.weight], "weight_decay": penalty / layer.weight.numel()}
        for layer in layers
    ]
    groups.append({"params": [layer.bias for layer in layers]})
    return Adam(groups, rate, (0.9, 0.999), 1e-8, fused=True)


def paper_weights(network: torch.nn.Sequential, length: float) -> dict[str, Floats]:
    """Return the network as PaperNetwork reads it."""
    weights: dict[str, Floats] = {"length": np.array(length)}
    for i, layer in enumerate(_linear(network)):
        weights[f"matrix{i}"] = layer.weight.detach().cpu().numpy().T.copy()
        weights[f"bias{i}"] = layer.bias.detach().cpu().numpy().copy()
    return weights


def _linear(network: torch.nn.Sequential) -> list[torch.nn.Linear]:
    return [layer for layer in network if isinstance(layer, torch.nn.Linear)]
