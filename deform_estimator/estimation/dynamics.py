"""The state's first belief, what may suddenly happen to it, and how it ages between frames."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.filter import Event, Fit
from deform_estimator.estimation.state import State
from deform_estimator.estimation.subject import Subject
from deform_estimator.estimation.view import OBJECT, OFFSETS, SHAPE

_AGILITY = 2.0  # a block may stray from its last value by this many times its recent step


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
    return Event(block, odds, np.outer(sizes, subject.twist(1)))


def predict(subject: Subject, state: State, seconds: float, restless: bool) -> None:
    """Age the state by `seconds`. Each block gets process noise in step with its own speed.

    So a still object is averaged over many frames, and a moving one is followed without lag.
    A `restless` shape is never taken as quite still, since a depth image's errors partly are.
    """
    if not seconds:
        return
    step = state.velocity * min(seconds, 3 * tuning.SPEED_MEMORY)
    deviations, kept = np.zeros(len(step)), np.ones(len(step))
    strides = []
    for name, block in state.blocks.items():
        span = block.span
        if name == OFFSETS:
            continue
        if name != SHAPE and block.anchor is None:
            kept[span] = np.exp(-seconds / tuning.CALIBRATION_MEMORY)
            deviations[span] = np.sqrt(1 - kept[span] ** 2) * tuning.CALIBRATION
            continue
        if name == SHAPE:
            lengths = subject.prior.deviations
            speed = np.linalg.norm(step[span] * lengths) / np.linalg.norm(lengths)
            drift = tuning.SHAPE_DRIFT * (10 if restless else 1)
            deviations[span] = min(np.hypot(drift * seconds**0.5, speed), 0.999)
            kept[span] = np.sqrt(1 - deviations[span] ** 2)
        else:
            speed = np.abs(step[span] / subject.twist(1)).max()
            drift = tuning.FREE_DRIFT if name == OBJECT and subject.free else tuning.POSE_DRIFT
            deviations[span] = subject.twist(np.hypot(drift * seconds**0.5, speed))
        stride = np.zeros(len(step))
        stride[span] = step[span]
        strides.append(_AGILITY * stride)
        state.values = state.values + stride  # where correspondences are first looked for
    state.widen(np.column_stack([np.diag(deviations)[:, deviations > 0], *strides]))
    state.fade(kept)


def absorb(fit: Fit, before: Floats | None, seconds: float, fresh: Floats) -> State:
    """Return the state that carries a frame's evidence, whose values were `before`, `seconds` ago.

    Only the markers' rows that are `fresh` (r,) err anew in each frame. All other evidence counts
    once in `tuning.PERSISTENCE`, so that watching a still scene does not make it certain.
    """
    state, (information, gradient) = fit.state, fit.evidence
    share = 1.0 if before is None else min(1.0, seconds / tuning.PERSISTENCE)
    rows, misses = fit.markers.jacobian[fresh], fit.markers.residuals[fresh]
    state.information = state.information + share * information + (1 - share) * rows.T @ rows
    state.gradient = state.gradient + share * gradient
    state.gradient += (1 - share) * (misses + rows @ fit.first.mean) @ rows
    if before is not None:
        change = state.values - before - state.velocity * seconds
        moving = [name for name, block in state.blocks.items() if name == SHAPE or block.anchor]
        which = state.indices(moving)
        state.velocity[which] += change[which] / (tuning.SPEED_MEMORY + seconds)
    state.recentre()
    return state
