"""The migration of format 1 models and registrations to the filter of today.

Format 1 solved for factors of its own markers' displacements, and corrected that with a perceptron
which read the factors, their log variances, and how sharply each marker was seen. Here the factors
become the first modes, so the first solve gives the same numbers. Each marker's sharpness is a
regression on the log variances, folded into the first layer. The old perceptron then proposes the
mean, and the model's unseen samples give what is left: its variance, and the push.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import block_diag

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.state import motion_jacobian
from deform_estimator.estimation.shape.network import Network
from deform_estimator.estimation.shape.prior import ShapePrior
from deform_estimator.geometry.pca import principal_axes
from deform_estimator.geometry.sampling import spread_out

_VIEWS = 512
_MORE_MODES = 32
_UPPER = [0, 1, 2, 4, 5, 8]  # of a 3 x 3 matrix


def upgraded(model: Model) -> Mapping[str, Floats]:
    """Return the model's weights as this release uses them. The model keeps the stored ones."""
    old = model.weights
    if "loadings" not in old:
        return old
    rng, mesh, loadings = np.random.default_rng(0), model.body.mesh, old["loadings"]
    f, noise = loadings.shape[1], float(old["noise"])
    shapes = np.concatenate([model.rest[None], model.unseen.displacements]).reshape(
        -1, model.rest.size
    )
    shapes = shapes - old["mean"].ravel()
    by_factor = old["linear"] @ old["modes"]

    # Old views of the unseen shapes: trackers and cameras, with some markers hidden.
    information = _views(np.array(model.markers.view), len(loadings) // 3, rng) / noise**2
    weighted = (information @ loadings.reshape(-1, 3, f)).reshape(_VIEWS, -1, f)
    covariance = np.linalg.inv(np.eye(f) + loadings.T @ weighted)
    log_deviations = np.log(covariance.diagonal(0, 1, 2)) / 2
    sharpness = np.linalg.solve(np.eye(3) + 4 * noise**2 * information, 4 * noise**2 * information)
    sharpness = sharpness.reshape(_VIEWS, -1, 9)[..., _UPPER].reshape(_VIEWS, -1)
    to_sharpness = _ridge(log_deviations, sharpness, 1e-5)
    chosen = rng.integers(len(shapes), size=_VIEWS)
    moves = shapes[chosen] @ old["modes"].T @ old["marker_modes"]
    moves += noise * rng.standard_normal(moves.shape)
    factors = (covariance @ (moves[:, None] @ weighted).transpose(0, 2, 1))[..., 0]

    # The further modes span what the markers' moves do not predict.
    exact = np.linalg.lstsq(loadings, (shapes @ old["modes"].T @ old["marker_modes"]).T, rcond=None)
    left = np.vstack([shapes - exact[0].T @ by_factor, 1e-2 * noise * old["modes"]])
    deviations, axes = principal_axes(left, _MORE_MODES)
    modes = np.vstack([by_factor, deviations[:, None] * axes])
    k, count = len(modes), len(model.rest)
    empty = np.zeros(count), old["reach"].reshape(count), np.empty(0), old["surprise_limit"] / f
    prior = ShapePrior(mesh, old["mean"].reshape(count, 3), modes.reshape(k, count, 3), *empty)
    coefficients = prior.coefficients(shapes.reshape(-1, count, 3) + prior.mean)

    first = old["correction.0.weight"] * old["correction.scale"][:, None]
    matrix = np.zeros((3 * k, first.shape[1]))
    matrix[:f] = first[:f]
    matrix[2 * k : 2 * k + f] = 2 * first[-f:] + to_sharpness[:-1] @ first[f:-f]
    bias = (
        old["correction.0.bias"] - old["correction.centre"] @ first + to_sharpness[-1] @ first[f:-f]
    )
    last = np.vstack([old["correction.2.weight"], old["correction.2.bias"]])
    change = prior.coefficients((last @ old["modes"]).reshape(-1, count, 3) + prior.mean)
    limits = np.array([np.full(3 * k, -1e3), np.full(3 * k, 1e3)])
    limits[0, 2 * k : 2 * k + f] = log_deviations.min(axis=0)
    weights = {
        "matrix0": matrix,
        "bias0": bias,
        "matrix1": old["correction.1.weight"],
        "bias1": old["correction.1.bias"],
        "matrix2": change[:-1],
        "bias2": change[-1],
        "input_range": limits,
        "leverage": np.array(0.0),
        "force_scale": old["force_scale"],
    }
    mean, deviation = (np.pad(part, [(0, 0), (0, k - f)]) for part in (factors, log_deviations))
    hidden = Network(weights, k).hidden(mean, np.exp(deviation))
    misses = (mean + hidden @ change[:-1] + change[-1] - coefficients[chosen]) / np.exp(deviation)
    variances = np.zeros((len(last), k))
    variances[-1] = np.log(np.mean(misses**2, axis=0) + 1e-4)
    unseen, touched = model.unseen, chosen > 0
    forces = unseen.force * model.body.material.young_modulus / unseen.material[:, :1]
    pushes = np.hstack([np.nan_to_num(unseen.contact), np.arcsinh(forces / old["force_scale"])])
    last = np.hstack(
        [change, variances, _ridge(hidden[touched], pushes[chosen[touched] - 1], 1e-3)]
    )
    weights |= {"matrix2": last[:-1], "bias2": last[-1]}
    examples = coefficients[spread_out(coefficients * prior.deviations, 9)]
    return (
        prior.weights
        | {"examples": examples}
        | {n: np.asarray(w, np.float32) for n, w in weights.items()}
    )


def registration_evidence(model: Model, covariances: Floats) -> dict[str, Floats]:
    """Return the evidence of a format 1 registration, which kept each pose's covariance (6, 6)."""
    mesh = model.body.mesh
    to_centre = np.eye(6)  # it turned about the origin
    to_centre[3:] = motion_jacobian(mesh.vertices.mean(axis=0)[None])[0]
    least = np.diag((tuning.STATED_POSE * np.repeat([2.0, mesh.size], 3)) ** 2)
    blocks = [np.eye(3 * len(model.markers.all)) / (model.markers.noise / 4) ** 2]
    for covariance in covariances:
        blocks.append(np.linalg.inv(to_centre @ covariance @ to_centre.T + least))
        blocks.append(np.zeros((5, 5)))
    information = block_diag(*blocks)
    return {"information": information, "gradient": np.zeros(len(information))}


def _views(view: Floats, markers: int, rng: np.random.Generator) -> Floats:
    """Return the markers' information (views, markers, 3, 3), for a noise of 1."""
    rays = view + 0.3 * rng.standard_normal((_VIEWS, 1, 3))
    on_ray = rays[..., None] * rays[..., None, :] / np.square(rays).sum(axis=-1)[..., None, None]
    camera = rng.random((_VIEWS, 1, 1, 1)) < 0.35
    across = np.where(camera, np.exp(rng.uniform(0, 2.5, camera.shape)), 1.0)
    along = np.where(camera, rng.choice([0.0, 0.1, 0.5], camera.shape), 1.0)
    seen = rng.random((_VIEWS, markers, 1, 1)) > rng.uniform(-0.1, 0.55, camera.shape)
    information: Floats = seen * (across * (np.eye(3) - on_ray) + along * on_ray)
    return information


def _ridge(inputs: Floats, outputs: Floats, weight: float) -> Floats:
    """Return the linear map from `inputs` to `outputs`; its last row is the constant."""
    rows = np.column_stack([inputs, np.ones(len(inputs))])
    penalty = weight * len(rows) * np.diag(np.append(np.full(inputs.shape[1], inputs.var()), 1e-9))
    return np.linalg.solve(rows.T @ rows + penalty + 1e-12 * np.eye(len(penalty)), rows.T @ outputs)
