"""Training the network through both solves.

For a sensor with information H, a true shape z gives the evidence h = H z + noise. The first solve
has the mean (H + I)^-1 h. With the network's mean m and precision d, the second has

    e = (H + diag(d))^-1 (h + d m).

The loss is the log of the squared distance between the shapes e and z, plus the negative log
likelihood of z under the second solve, which keeps its covariance honest.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.progress import Progress
from deform_estimator.errors import DeformError
from deform_estimator.estimation.shape.network import LOG_VARIANCE_RANGE, network_inputs
from deform_estimator.learning.optimiser import Soap
from deform_estimator.learning.perceptron import Perceptron
from deform_estimator.learning.settings import TrainingSettings

_WARM_UP = 30  # steps
_SENSORS_PER_BATCH = 64
_LIKELIHOOD = 1.0  # its weight for all modes together, beside the log of the squared distance
_PUSH = 0.8  # the weight of the contact and its force
_ONE_SOLVE = 0.7  # the share of the steps, at the start, that skip the costly second solve
_UNTRAINED = 0.15  # of the shapes get a load from the tail


class Batches:
    """Fresh shapes and noise under a pool of sensors, whose first solves are prepared once.

    `shapes` (s, k) are coefficients, and `pushes` (s, 6) is NaN where there is none. `tail` (e, k)
    holds loads that no sample has. Each sensor has its `information` (pool, k, k), and `misstated`
    (pool,) is the deviation of the log of its true noise over the stated. A share `at_rest` of the
    shapes is the rest shape. A share `blended` gets a part of a second shape, which keeps the
    network from learning a few paths by heart.
    """

    def __init__(
        self,
        shapes: Floats,
        pushes: Floats,
        tail: Floats,
        information: Floats,
        misstated: Floats,
        at_rest: float,
        blended: float,
        seed: int,
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.information, self._at_rest, self._blended = information, at_rest, blended
        self._shapes, self._pushes, self._tail, self._misstated = (
            values.astype(np.float32, order="C") for values in (shapes, pushes, tail, misstated)
        )
        # With P = (H + I)^-1, the first solve's error is -P z + P H^(1/2) noise.
        self._covariance, self._noise = np.empty((2, *information.shape), np.float32)
        for sensor, matrix in enumerate(information):
            values, axes = np.linalg.eigh(matrix)
            values = values.clip(0)
            self._covariance[sensor] = axes / (1 + values) @ axes.T
            self._noise[sensor] = (axes * (np.sqrt(values) / (1 + values))).T
        self.deviation = np.sqrt(self._covariance.diagonal(0, 1, 2))

    def draw(
        self, sensors: int, each: int, novel: bool = True
    ) -> tuple[Ints, Floats, Floats, Floats]:
        """Return sensors' numbers (v,), and (v, each, ...) true shapes, first solves and pushes.

        Only `novel` shapes are blended, or get a load from the tail.
        """
        rng, size = self.rng, (sensors, each)
        pool = rng.integers(len(self.information), size=sensors)
        chosen = rng.integers(len(self._shapes), size=size)
        touched = rng.random((*size, 1)) > self._at_rest
        shapes = self._shapes[chosen] * touched
        if novel and self._blended:
            blended = (rng.random(size) < self._blended) & touched[..., 0]
            others = self._shapes[rng.integers(len(self._shapes), size=blended.sum())]
            shapes[blended] += rng.uniform(-1, 1, (len(others), 1)) * others
        strange = rng.random(size) < novel * _UNTRAINED
        loads = rng.standard_normal((strange.sum(), len(self._tail)), np.float32) @ self._tail
        shapes[strange] += 0.01 * 50 ** rng.random((len(loads), 1)) * loads
        noise = rng.standard_normal(shapes.shape, np.float32)
        noise *= np.exp(self._misstated[pool, None] * rng.standard_normal(size))[..., None]
        first = shapes - shapes @ self._covariance[pool] + noise @ self._noise[pool]
        return pool, shapes, first, np.where(touched, self._pushes[chosen], np.nan)


def train_network(
    batches: Batches, deviations: Floats, settings: TrainingSettings, progress: Progress
) -> dict[str, Floats]:
    """Return the weights of a `Network`. `deviations` (k,) turn coefficients into distances."""
    k = len(deviations)
    pool, _, first, _ = batches.draw(1024, 8)
    examples = network_inputs(first, batches.deviation[pool, None]).reshape(-1, 3 * k)
    centre, scale = examples.mean(axis=0), 1 / np.maximum(examples.std(axis=0), 0.05)
    network = Perceptron([3 * k, settings.width, settings.width, 2 * k + 6], batches.rng)
    optimisers = [Soap(layer) for layer in network.layers]
    squares = np.square(deviations / deviations.max(), dtype=np.float32)

    def draw(step: int) -> tuple[Ints, Floats, Floats, Floats, Floats]:
        each = settings.batch // _SENSORS_PER_BATCH // (3 if step >= second_solve else 1)
        pool, shapes, first, pushes = batches.draw(_SENSORS_PER_BATCH, each)
        inputs = (network_inputs(first, batches.deviation[pool, None]) - centre) * scale
        return pool, shapes, first, pushes, inputs

    # BLAS's own threads spin while they wait, which on a busy machine takes five times as long.
    helper, second_solve = ThreadPoolExecutor(1), _ONE_SOLVE * settings.steps
    batch = helper.submit(draw, 0)
    for step in range(settings.steps):
        pool, shapes, first, pushes, inputs = batch.result()
        deviation, each = batches.deviation[pool, None], shapes.shape[1]
        outputs = network(inputs.reshape(-1, 3 * k)).reshape(len(pool), each, -1)

        # All is counted from the first solve, in its deviations.
        wanted, weights = (shapes - first) / deviation, squares * deviation**2
        log_variance = outputs[..., k : 2 * k].clip(*LOG_VARIANCE_RANGE)
        if step >= second_solve:
            information = batches.information[pool]
            information *= deviation
            information *= deviation.transpose(0, 2, 1)
            slopes = second_solve_slopes(
                information, first * deviation, outputs[..., :k], log_variance, wanted, weights,
                batches.rng,
            )  # fmt: skip
        else:
            slopes = _direct_slopes(outputs[..., :k], log_variance, wanted, weights)
        push = _PUSH / 6 * np.nan_to_num(np.tanh(10 * (outputs[..., -6:] - pushes)))
        slope = np.concatenate([*slopes, push], axis=-1, dtype=np.float32) / (len(pool) * each)

        rate = settings.rate * min(1, (step + 1) / _WARM_UP) * (1 - step / settings.steps)
        batch = helper.submit(draw, step + 1)  # only now, so that one seed gives one order of draws
        gradients = network.gradients(slope.reshape(-1, 2 * k + 6))
        first_layer = helper.submit(optimisers[0].step, gradients[0], rate)
        for optimiser, gradient in zip(optimisers[1:], gradients[1:], strict=True):
            optimiser.step(gradient, rate)
        first_layer.result()
        progress("training", step + 1, settings.steps)
    helper.shutdown()

    trained = network.layers
    if not all(np.isfinite(layer).all() for layer in trained):
        raise DeformError("training diverged; check markers.noise against the object's size")
    trained[0][:-1] *= scale[:, None]
    trained[0][-1] -= centre @ trained[0][:-1]
    margin = 0.2 * np.ptp(examples, axis=0)
    found = {
        "input_range": np.array([examples.min(axis=0) - margin, examples.max(axis=0) + margin])
    }
    for index, layer in enumerate(trained):
        found |= {f"matrix{index}": layer[:-1], f"bias{index}": layer[-1]}
    return found | {"leverage": np.array(1.0)}


def _distance_slope(errors: Floats, weights: Floats) -> Floats:
    """Return the slope of the log of each sensor's mean squared distance, by the `errors`."""
    squares = (weights * errors**2).sum(axis=-1, keepdims=True)
    slope: Floats = 2 * weights * errors / squares.mean(axis=1, keepdims=True)
    return slope


def _direct_slopes(
    mean: Floats, log_variance: Floats, wanted: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the loss's slopes as if the network's proposal were the answer."""
    errors, share = mean - wanted, _LIKELIHOOD / mean.shape[-1]
    pull = errors * np.exp(-log_variance)
    surprise = np.minimum(errors * pull, 30)
    return _distance_slope(errors, weights) + share * pull.clip(-30, 30), share * (1 - surprise) / 2


def second_solve_slopes(
    information: Floats,
    shrinkage: Floats,
    mean: Floats,
    log_variance: Floats,
    wanted: Floats,
    weights: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Return the loss's slopes (v, each, k) by the network's `mean` and `log_variance`.

    About the first solve, the evidence h is the `shrinkage` that the unit prior balanced.
    Differentiating the solve implicitly takes one factorisation, and no inverse: the diagonal of
    the covariance is estimated from random probes.
    """
    precision = np.exp(-log_variance.astype(float))
    k = mean.shape[-1]
    factors = np.repeat(information, mean.shape[1], axis=0)
    factors.reshape(-1, k * k)[:, :: k + 1] += precision.reshape(-1, k)
    for factor in factors:  # transposed, it is in LAPACK's order and so is factorised in place
        dpotrf(factor.T, lower=True, clean=False, overwrite_a=True)

    def solve(right: Floats) -> Floats:
        pairs = zip(factors, right.reshape(-1, k), strict=True)
        rows = [dtrsv(f.T, dtrsv(f.T, row, lower=True), lower=True, trans=1) for f, row in pairs]
        return np.reshape(rows, mean.shape)

    probe = rng.choice([-1.0, 1.0], mean.shape) * np.sqrt(precision)
    estimate = solve(shrinkage + precision * mean)
    unshrunk = solve(probe) * probe  # its expectation is d diag(P)
    errors, share = estimate - wanted, _LIKELIHOOD / mean.shape[-1]
    back = solve(_distance_slope(errors, weights)) * precision
    surprise = (precision * ((wanted - mean) ** 2 - (estimate - mean) ** 2)).clip(-30, 30)
    by_mean = back + share * (precision * errors).clip(-30, 30)
    return by_mean, back * (estimate - mean) + share * (unshrunk - surprise) / 2
