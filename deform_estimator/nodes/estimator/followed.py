"""One object of the estimator node, from its evidence to its topics."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from deform_estimator.core.estimate import Estimate, Status
from deform_estimator.core.observation import Observation, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.estimation.picture.window import picture_of
from deform_estimator.estimation.tracking.neighbours import Neighbours
from deform_estimator.estimation.tuning import TIMEOUT
from deform_estimator.grasping.situation import Situation, Surroundings
from deform_estimator.nodes.base import QUEUE, BaseNode
from deform_estimator.nodes.clouds import XYZ, make_cloud, read_cloud
from deform_estimator.nodes.estimator.joining import Bundle, Joiner
from deform_estimator.nodes.estimator.planner import PlannerOutputs
from deform_estimator.nodes.estimator.pointing import Pointing
from deform_estimator.nodes.estimator.searches import Search, Searches
from deform_estimator.nodes.estimator.stamps import StampCheck, Timebase
from deform_estimator.nodes.grippers import Grippers
from deform_estimator.nodes.inputs import Input
from deform_estimator.nodes.messages.conversions import LEVELS, report, seconds, wanted
from deform_estimator.nodes.messages.evidence import CUES, MARKERS, PICTURE, TOPICS, read_evidence
from deform_estimator.nodes.messages.shape import Shape, status_values
from deform_estimator.nodes.rviz.view import RvizView
from deform_estimator.nodes.scope import Scope

_SILENCE_S = 5.0
_MOST_MISSED = 20  # frames that are kept while a search runs

_View = Callable[[], Surroundings | None]


class Workspace:
    """What a node's objects share: the robot, each other's places, and the cameras' whole views."""

    def __init__(self, owner: BaseNode) -> None:
        self.grippers, self.neighbours = Grippers(owner), Neighbours()
        # What has only dropped out for a moment must not wait behind a search of the whole view.
        self.searches, self.recoveries = Searches(owner), Searches(owner)
        self._scenes: dict[str, tuple[float, Callable[[], Picture]]] = {}
        owner.subscribe(PointCloud2, "scene", self._on_scene)

    def view(self, seen: Observation, result: Result) -> _View:
        """Return what works out the object's surroundings in a camera, once a grasp needs them."""
        stamp, whole = self._scenes.get(seen.frame, (np.inf, None))
        whole = whole if abs(seen.stamp - stamp) < TIMEOUT else None
        return cache(lambda: Surroundings.of(seen, result, whole() if whole else None))

    def _on_scene(self, cloud: PointCloud2) -> None:
        picture = cache(partial(picture_of, read_cloud(cloud)))
        self._scenes[cloud.header.frame_id] = seconds(cloud.header.stamp), picture


class _Evidence(NamedTuple):
    header: Header
    seen: Observation
    fixed_from_sensor: Pose | None


class _Fork:
    """A copy of the estimator that searches a frame, and then catches up with those it `missed`.

    Otherwise the find would be so old by the next frame that the object had to be sought again.
    """

    def __init__(self, live: LiveEstimator, evidence: _Evidence) -> None:
        self.live, self.first, self._newest = live.fork(), evidence.seen, evidence.seen.stamp
        self._missed, self.began = deque([evidence], _MOST_MISSED), time.monotonic()

    def miss(self, evidence: _Evidence) -> None:
        """Keep enough of the camera's later frames to follow the object through them."""
        if evidence.seen.stamp > self._newest + tuning.GAP / 3:
            self._newest = evidence.seen.stamp
            seen = replace(evidence.seen, others=self.first.others)
            self._missed.append(evidence._replace(seen=seen))

    def run(self) -> tuple[_Evidence, Result]:
        """Return the last frame that it took, and its result."""
        for _ in range(_MOST_MISSED):
            evidence = self._missed.popleft()
            result = self.live.update(evidence.seen, evidence.fixed_from_sensor)
            if not self._missed or self.live.seeks(self._missed[0].seen):
                break
        return evidence, result


class FollowedObject:
    """Joins the object's messages, updates its estimator, and publishes the result."""

    def __init__(
        self, scope: Scope, number: int, live: LiveEstimator, workspace: Workspace
    ) -> None:
        self._scope, self._number, self._live, self._workspace = scope, number, live, workspace
        self._owner, self._model, self._settings = scope.owner, scope.model, scope.settings
        self._planner, self._view = PlannerOutputs(scope), RvizView(scope)
        self._status = scope.publisher(DiagnosticArray, "status")
        self._displacements = scope.publisher(PointCloud2, "displacements")
        self._predicted = scope.publisher(PointCloud2, "predicted_markers")
        self._expected = scope.publisher(PointCloud2, "expected_mesh")
        self._object_points = scope.publisher(PointCloud2, "object_points")
        self._estimate, self._frame = self._lost("no observation yet"), self._settings["frame"]
        self._last_input = self._last_status = time.monotonic()
        self._timed_out = self._refused = self._recorded = False
        self._stamps = StampCheck(scope.owner.node, self._settings["max_delay"])
        self._taken: dict[str, float] = {}  # when each sensor last gave evidence
        self._rests: dict[str, float] = {}  # until when each does not search
        self._fork: _Fork | None = None  # that searches, unless it has been overruled
        self._searches, self._updates = workspace.searches, 0
        self._views: dict[str, tuple[float, _View]] = {}  # by camera, with its stamp
        # Markers leave no choice among lookalikes.
        self._pointing = None if self._model.markers.on_object else Pointing(scope, self._restart)
        self._joiner, self._inputs = Joiner(self._published), {}
        for topic in TOPICS:
            receive = partial(self._on_cloud, topic)
            self._inputs[topic] = Input(
                scope.owner, scope.topic(topic), [PointCloud2], receive, queue=QUEUE
            )
        self._input = self._inputs[MARKERS if self._model.markers.all else PICTURE]  # to name
        scope.owner.service(scope.topic("register"), self._register)
        scope.owner.every(TIMEOUT / 10, self._watch)

    def health(self) -> tuple[bytes, str]:
        """Return the diagnostic level and text of the latest status."""
        status, reason = self._estimate.status, self._estimate.reason
        return LEVELS[status], self._scope.named(f"{status}: {reason}".rstrip(": "))

    def _published(self) -> set[str]:
        count = self._owner.node.count_publishers
        topics = {name for name, each in self._inputs.items() if count(each.topic)}
        # The vision node has nothing to say there of a model without markers.
        return topics - {MARKERS} if PICTURE in topics and not self._model.markers.all else topics

    def _on_cloud(self, topic: str, cloud: PointCloud2) -> None:
        self._joiner.add(topic, cloud)
        if self._joiner.ready:
            self._owner.defer(self._take_next)

    def _take_next(self) -> None:
        started, bundle = time.thread_time(), self._joiner.ready.popleft()
        if self._joiner.ready:
            self._owner.defer(self._take_next)
        if self._pointing and self._pointing.keeps_out(bundle.header):
            return
        self._input = self._inputs[min(bundle.clouds.keys() - {CUES}, key=TOPICS.index)]
        with self._refusing(bundle.header):
            evidence, camera = self._read(bundle), bundle.header.frame_id
            self._last_input = self._taken[camera] = time.monotonic()
            if not self._live.seeks(evidence.seen):
                self._searches.cancel(self._number, camera)
                self._update(evidence)
            elif time.monotonic() > self._rests.get(camera, 0):
                self._seek(evidence)
            self._owner.count_frame(started)

    def _seek(self, evidence: _Evidence) -> None:
        workspace, camera = self._workspace, evidence.seen.frame
        if self._fork and self._fork.first.frame == camera:
            self._fork.miss(evidence)
            return
        due = workspace.searches if self._estimate.status == Status.LOST else workspace.recoveries
        if not self._fork and due is not self._searches:
            self._searches.cancel(self._number)
            self._searches = due
        self._searches.ask(self._number, camera, partial(self._update, evidence))

    def _read(self, bundle: Bundle) -> _Evidence:
        header = bundle.header
        recorded = self._stamps.admit(header) == Timebase.RECORDING
        if recorded and not self._recorded:
            self._owner.warn(
                "the stamps are a recording's, so by default the planner's topics are silent. "
                "To feed a planner, use `ros2 bag play --clock` and use_sim_time:=true"
            )
        self._recorded = recorded
        seen, moved = read_evidence(header, bundle.clouds), self._fixed_from(header)
        seen = replace(seen, grippers=self._workspace.grippers.at(header))
        return _Evidence(header, self._pointing.apply(seen) if self._pointing else seen, moved)

    def _update(self, evidence: _Evidence) -> Search | None:
        """Update the estimator now, or return the search that is to do it on a fork."""
        others = self._workspace.neighbours.of(self._number, evidence.seen.frame)
        evidence = evidence._replace(seen=replace(evidence.seen, others=others))
        with self._refusing(evidence.header):
            if self._live.seeks(evidence.seen):
                self._fork = fork = _Fork(self._live, evidence)
                return Search(
                    fork.run, partial(self._end_search, evidence.header, fork, self._updates)
                )
            self._updates += 1
            self._report(evidence, self._live.update(*evidence[1:]))
        return None

    def _end_search(
        self, header: Header, fork: _Fork, updates: int, outcome: Future[tuple[_Evidence, Result]]
    ) -> None:
        """The fork takes over, unless it found nothing while other frames were of use."""
        if fork is not self._fork:
            return
        self._fork, camera = None, header.frame_id
        with self._refusing(header):
            evidence, result = outcome.result()
            found, alone = not fork.live.seeks(evidence.seen), updates == self._updates
            if not found and (evidence.seen.others or not alone):
                # Rest for as long as it took, to leave time for what is being followed.
                self._rests[camera] = 2 * time.monotonic() - fork.began
            if found or alone:
                self._live = fork.live
            if alone:
                self._report(evidence, result)
            elif not found:
                self._owner.warn(self._scope.named(f"{camera!r} has not found the object"))

    def _restart(self) -> None:
        self._searches.cancel(self._number)
        self._fork = None
        self._live.reset()

    def _report(self, evidence: _Evidence, result: Result) -> None:
        (header, seen, moved), grippers = evidence, evidence.seen.grippers
        self._last_input, self._timed_out, self._refused = time.monotonic(), False, False
        self._workspace.neighbours.note(self._number, seen.frame, result)
        self._guide(header)
        if (shown := result.comparison) and wanted(self._object_points):
            own = shown.readings(shown.own & (result.estimate.status != Status.LOST), 5000)
            self._object_points.publish(make_cloud(header, XYZ, result.since.apply(own)))
        if seen.frame != result.frame:
            header = Header(stamp=header.stamp, frame_id=result.frame)
            moved = self._fixed_from(header) if result.sensor_from_object else None
            grippers = grippers and self._workspace.grippers.at(header)
        pose = result.sensor_from_object or Pose()
        if self._pointing:
            centre = pose.apply(result.estimate.vertices.mean(axis=0))
            self._pointing.note(result.frame, centre if np.isfinite(centre).all() else None)
        self._frame = result.frame
        self._views = {k: v for k, v in self._views.items() if abs(seen.stamp - v[0]) < TIMEOUT}
        if result.comparison and result.estimate.status.usable:
            self._views[seen.frame] = seen.stamp, self._workspace.view(seen, result)
        latest = [view for _, view in self._views.values()]
        now = Situation.of(result, grippers, ())
        robot = tuple(jaws.moved(pose.inverse()) for jaws in grippers)
        shape = Shape(header, now, pose, moved, self._recorded, result.sigma_of_place, robot)
        self._publish(replace(shape, views=lambda: tuple(filter(None, (v() for v in latest)))))

    def _guide(self, header: Header) -> None:
        """Tell the camera that gave an observation where to look in its next image."""
        if self._model.markers.all and wanted(self._predicted):
            self._predicted.publish(make_cloud(header, XYZ, self._live.predicted(header.frame_id)))
        if wanted(self._expected):
            expected = self._live.expected(header.frame_id)
            vertices = np.empty((0, 3)) if expected is None else expected.vertices
            self._expected.publish(make_cloud(header, XYZ, vertices))

    def _fixed_from(self, header: Header) -> Pose | None:
        fixed = self._settings["fixed_frame"]
        return self._owner.tf.camera_pose(fixed, header) if fixed else None

    @contextmanager
    def _refusing(self, header: Header) -> Iterator[None]:
        try:
            yield
        except DeformError as error:
            self._refuse(header, error)
        except Exception as error:  # even a fault of ours must not leave the last status standing
            self._refuse(header, error)
            raise

    def _refuse(self, header: Header, error: Exception) -> None:
        """Name the cause. The estimate is lost, unless another sensor still feeds it."""
        source, now = header.frame_id, time.monotonic()
        reason = f"an observation from {source!r} on {self._input.topic} was refused: {error}"
        self._owner.complain(reason)
        self._expected.publish(make_cloud(header, XYZ, np.empty((0, 3))))
        self._taken.pop(source, None)
        self._workspace.neighbours.note(self._number, source, None)
        if all(now - at > self._settings["timeout"] for at in self._taken.values()):
            self._last_input, self._timed_out, self._refused = now, False, True
            self._searches.cancel(self._number)
            self._fork = None
            self._publish(
                Shape(header, Situation(self._lost(reason)), Pose(), recorded=self._recorded)
            )

    def _publish(self, shape: Shape) -> None:
        estimate, pose, status = shape.estimate, shape.sensor_from_object, shape.estimate.status
        was_usable, self._estimate = self._estimate.status.usable, estimate
        if status.usable != was_usable:
            self._owner.log.info(self.health()[1], throttle_duration_sec=1.0)
        values, self._last_status = status_values(self._model, shape), time.monotonic()
        self._status.publish(report(shape.header, "estimate", LEVELS[status], status.value, values))
        if status != Status.LOST and wanted(self._displacements):
            columns = [pose.apply(estimate.vertices), pose.rotate(estimate.displacements)]
            assert shape.situation.sigma_shape is not None
            table = np.column_stack([*columns, estimate.sigma, shape.situation.sigma_shape])
            names = (*XYZ, "dx", "dy", "dz", "sigma", "sigma_shape")
            self._displacements.publish(make_cloud(shape.header, names, table))
        self._view.draw_mesh(shape)
        self._planner.update(shape, grasps_drawn=self._view.annotating)
        self._view.annotate(shape, self._planner.grasps, self._planner.gripper)

    def _watch(self) -> None:
        self._joiner.tick()
        if self._joiner.ready:
            self._owner.defer(self._take_next)
            return
        now = time.monotonic()
        silent = now - self._last_input
        just_said = self._timed_out and now - self._last_status < TIMEOUT
        if silent < self._settings["timeout"] or just_said:
            return
        self._timed_out = True
        for camera in self._taken:
            self._workspace.neighbours.note(self._number, camera, None)
        reason = f"no input on {self._input.topic} for {silent:.1f} s"
        self._publish(Shape(self._owner.header(self._frame), Situation(self._lost(reason)), Pose()))
        if silent > _SILENCE_S and not self._input.published:
            self._owner.complain(self._input.silence())

    def _lost(self, reason: str) -> Estimate:
        vertices, markers = self._model.body.mesh.vertices, self._model.markers.on_object
        return Estimate.lost(len(vertices), len(markers), reason)

    def _register(self) -> str:
        if self._timed_out or self._refused:
            raise RegistrationError(f"registration refused: {self._estimate.reason}")
        message, self._fork = str(self._live.register()["message"]), None
        self._owner.log.info(self._scope.named(message))
        if not self._settings["registration"]:
            return message
        file = Path(self._settings["registration"]).expanduser()
        try:
            self._live.save_registration(file)
        except DeformError as error:
            raise RegistrationError(f"{message}, but it is not saved: {error}") from error
        return f"{message}; saved to {file}"
