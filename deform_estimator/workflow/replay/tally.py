"""The summary of a replay: its statuses and their reasons, its sigmas, and its true error."""

import logging
from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np

from deform_estimator.core.causes import Code
from deform_estimator.core.estimate import Status
from deform_estimator.core.model import Model
from deform_estimator.simulation.score import Score
from deform_estimator.workflow.replay.sources import ReplayedFrame
from deform_estimator.workflow.twins import Twins

_COMMONEST = 3
_Kind = tuple[Code, ...]

_log = logging.getLogger(__name__)


class Tally:
    """Counts steps. Reasons with the same codes count as one, quoted as it first came."""

    def __init__(self, model: Model) -> None:
        self.counts = Counter(dict.fromkeys(Status, 0))
        self._reasons: dict[Status, Counter[_Kind]] = {status: Counter() for status in Status}
        self._first: dict[tuple[Status, _Kind], dict[str, str]] = {}
        self._variances: list[list[float]] = []  # of the shape, and in the input's frame
        self._model, self._score = model, Score(model.body.mesh.size)
        self._other_mesh = False
        self._held: Counter[str] = Counter()

    def add(self, step: ReplayedFrame) -> None:
        """Count one frame."""
        estimate, result = step.estimate, step.result
        status, kind = estimate.status, tuple(dict.fromkeys(estimate.codes))
        self.counts[status] += 1
        self._held.update(result.held_by if result else ())
        self._reasons[status][kind] += 1
        told = {"code": estimate.code.value, "reason": estimate.reason, "remedy": estimate.remedy}
        self._first.setdefault((status, kind), {"first": step.label} | told)
        sigmas = [result.sigma_in_object, result.estimate.sigma] if result else [estimate.sigma] * 2
        variances = np.square(sigmas).mean(axis=1).tolist()
        if status.usable:
            self._variances.append(variances)
        if result is None or step.truth is None or self._other_mesh:
            return
        if step.truth.shape != estimate.vertices.shape:
            self._other_mesh = True
            _log.warning("the bag's ground_truth is of another mesh, so no error is given")
            return
        pose = result.sensor_from_object
        vertices = pose.apply(estimate.vertices) if pose else None
        truth = self._twins.nearest(step.truth, vertices)
        self._score.add(vertices, truth, status, result.estimate.sigma, result.sigma_in_object)

    @cached_property
    def _twins(self) -> Twins:
        return Twins(self._model)

    def reasons(self, status: Status) -> list[dict[str, Any]]:
        """Return the commonest reasons, each with its count of `frames` and the `first` of them."""
        commonest = self._reasons[status].most_common(_COMMONEST)
        return [{"frames": frames, **self._first[status, kind]} for kind, frames in commonest]

    def summary(self) -> dict[str, Any]:
        """Return the figures by name. The sigmas are the RMS over the usable frames."""
        summary: dict[str, Any] = {status.value: count for status, count in self.counts.items()}
        flagged = [status for status in Status if status is not Status.OK and self.counts[status]]
        summary["reasons"] = {status.value: self.reasons(status) for status in flagged}
        if self._held:
            summary["frames_held_by"] = dict(self._held)
        if self._variances:
            shape, placed = (1e3 * np.sqrt(np.mean(self._variances, axis=0))).tolist()
            summary |= {"sigma_shape_mm": shape, "sigma_in_input_frame_mm": placed}
        if self._score.honesty:
            score = self._score.summary()
            keys = "rmse_vertex_mm", "worst_frame_mm", "error_over_sigma"
            summary |= {key: score[key] for key in keys}
        return summary
