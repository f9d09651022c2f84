"""The state's first belief, what may suddenly happen to it, and how it ages between frames."""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter.solve import LOADS, Event, Fit
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, OFFSETS, SHAPE, Sensor
from deform_estimator.estimation.shape.subject import Subject


def initial_state(subject: Subject) -> State:
    """Return the state before anything is seen: any shape, in its clamp or anywhere."""
    state = State()
    state.add(SHAPE, np.eye(len(subject.prior.modes)))
    if subject.free:
        state.place(OBJECT, Pose(), subject.centre, subject.twist(tuning.UNKNOWN))
    else:
        clamp = subject.mesh.vertices[subject.model.body.fixed].mean(axis=0)
        state.place(OBJECT, Pose(), clamp, subject.twist(tuning.CLAMPED))
    return state


def shape_jump(subject: Subject) -> Event:
    """The shape changes faster than it has lately."""
    odds, sizes = tuning.SHAPE_JUMP
    return Event(SHAPE, odds, np.outer(sizes, np.ones(len(subject.prior.modes))))


def pose_jump(subject: Subject, block: str) -> Event:
    """A camera is bumped, a free body is jerked, or a clamped one slips."""
    odds, sizes = tuning.SLIP if block == OBJECT and not subject.free else tuning.CAMERA_JUMP
    kinds = np.repeat([[1, 1], [1, 0], [0, 1]], 3, axis=1) * subject.twist(1)  # both, turn, shift
    return Event(block, odds, np.multiply.outer(sizes, kinds).reshape(-1, 6))


def loads(subject: Subject, disturbed: bool, moving: bool) -> Floats:
    """Return the log probabilities of the LOADS, for an object `disturbed` or left alone.

    While it is `moving` in the picture, a depth that lags the colour looks like a load too.
    """
    usual, spread = tuning.DISTURBED
    if disturbed:
        return np.asarray(-(np.log(LOADS / usual) ** 2) / (2 * spread**2))
    return np.asarray(-tuning.CALM[2 if subject.slender else int(moving)] * np.log(LOADS))


def add_calibration(state: State, sensor: Sensor, held: bool = False) -> None:
    """Add a camera's errors of scale and tilt to the state. If `held`, they stay at zero."""
    width = 1e-4 if held else 1.0
    scale = width * np.array([tuning.DEPTH_SCALE, tuning.FOCAL_LENGTH])
    state.add(sensor.scale, np.diag(scale**-2.0))
    state.add(sensor.tilt, np.eye(2) / (width * tuning.DEPTH_TILT) ** 2)
    add_delay(state, sensor)


def set_scale_prior(state: State, sensor: Sensor, plain: bool) -> None:
    """Say how far the scale and the focal length may be off, for a `plain` camera or another."""
    span = state.blocks[sensor.scale].span
    deviations = 2 * [tuning.PLAIN_SCALE] if plain else [tuning.DEPTH_SCALE, tuning.FOCAL_LENGTH]
    state.prior[span, span] = np.diag(np.power(deviations, -2.0))


def add_delay(state: State, sensor: Sensor) -> None:
    """Add the time by which a camera's depth lags its colour."""
    state.add(sensor.delay, np.eye(1) / tuning.DEPTH_DELAY**2)


def age_bench(state: State, sensor: Sensor, root: Floats, seconds: float, held: list[str]) -> None:
    """Let old evidence on the markers' places and a camera's calibration go, as new comes in.

    The model's own small errors never average out. Summed without end, they would pass for
    proof of a crooked bench. The state's covariance is root' root. The `held` blocks, such as
    a clamp, stay as they are known.
    """
    which = state.indices(n for n in (OFFSETS, sensor.scale, sensor.tilt) if n in state.blocks)
    roots = root.T @ np.linalg.qr(root[:, which])[0]
    roots[state.indices(held)] = 0
    state.widen(min(seconds / tuning.BENCH_MEMORY, 1.0) ** 0.5 * roots)


def predict(subject: Subject, state: State, sensor: Sensor, seconds: float, restless: bool) -> None:
    """Age the state by `seconds`. A block that moves steadily gets process noise in step with that.

    So a still object is averaged over many frames, and a moving one is followed without lag.
    A `restless` shape is never taken as quite still, since a depth image's errors partly are.
    """
    state.earlier, state.rates = state.values.copy(), np.zeros(len(state.values))
    if not seconds:
        return
    horizon, marked = min(seconds, 3 * tuning.SPEED_MEMORY), bool(subject.model.markers.on_object)
    deviations, kept = np.zeros(len(state.values)), np.ones(len(state.values))
    strides: list[Floats] = []
    unit: Floats
    for name, block in state.blocks.items():
        span = block.span
        if name == sensor.delay:
            deviations[span] = tuning.DELAY_DRIFT * seconds**0.5
        if name != SHAPE and block.anchor is None:
            continue
        state.rates[span] = 1 / seconds
        if name == SHAPE:
            lengths = subject.prior.deviations / np.linalg.norm(subject.prior.deviations)
            unit, drift = np.ones(1), tuning.RESTLESS[marked] if restless else tuning.SHAPE_DRIFT
        else:
            free = name == OBJECT and subject.free
            lengths = subject.levers / subject.size if free else 1 / subject.twist(1)
            unit, drift = subject.twist(1), tuning.FREE_DRIFT * free
        squared_speed = np.square(state.velocity[span] * lengths).sum()
        steadiness = squared_speed / (state.activity[span] @ lengths**2 + 1e-30)
        trust = float(np.clip(steadiness / tuning.JITTER - 1, 0, 1))
        stray = np.hypot(
            drift * seconds**0.5, tuning.AGILITY * trust * squared_speed**0.5 * horizon
        )
        deviations[span] = min(stray, 0.999) * unit
        if name == SHAPE:
            kept[span] = np.sqrt(1 - deviations[span] ** 2)
        if trust:
            stride = np.zeros(len(kept))
            stride[span] = trust * horizon * state.velocity[span]
            strides.append(tuning.AGILITY * stride)
            state.values = state.values + stride  # where correspondences are first looked for
    state.widen(np.column_stack([np.diag(deviations)[:, deviations > 0], *strides]))
    state.fade(kept)


def speed(subject: Subject, state: State) -> float:
    """Return about how fast the vertices have been moving, in metres a second."""
    bending = state.velocity[state.blocks[SHAPE].span] * subject.prior.deviations
    moving = state.velocity[state.blocks[OBJECT].span] * subject.levers
    return float(np.sqrt(bending @ bending + moving @ moving))


def jolt(subject: Subject, state: State) -> float:
    """Return by how much a free body's speed has lately varied, in metres a second."""
    span = state.blocks[OBJECT].span
    varied = (state.activity[span] - state.velocity[span] ** 2) * subject.levers**2
    return float(max(varied.sum(), 0) ** 0.5)


def absorb(fit: Fit, seconds: float, fresh: Bools) -> State:
    """Return the state that carries a frame's evidence, which came `seconds` after the last.

    Only the markers' `fresh` rows (m, 3) err anew in each frame. All other evidence errs much
    as it did before, so it counts only as far as it is news: once in `tuning.PERSISTENCE`, and less
    the more is known already. Watching a still scene then does not make it certain.
    """
    state, information, gradient = fit.state, fit.equations.information, fit.equations.gradient
    rows, misses = fit.equations.slopes[fresh], fit.misses[fresh]
    new_information, new_gradient = rows.T @ rows, (misses + rows @ fit.first.mean) @ rows
    lasting = fit.first.root @ (information - new_information)
    news = lasting.T @ fit.first.root  # the share of each direction that this frame tells
    news = min(1.0, max(seconds, 0.01) / tuning.PERSISTENCE) * news @ news * state.rates.any()
    information = new_information + news @ (information - new_information)
    information = (information + information.T) / 2
    gradient = new_gradient + news @ (gradient - new_gradient)
    state.information, state.gradient = state.information + information, state.gradient + gradient
    rate, speeds = (state.rates > 0) * seconds / (tuning.SPEED_MEMORY + seconds), state.speeds
    state.velocity += rate * (speeds - state.velocity)
    state.activity += rate * (speeds**2 - state.activity)
    state.recentre()
    return state
