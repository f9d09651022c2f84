"""The sensors of one track: their unknowns, what each has learnt, and how far its pose holds."""

from collections import defaultdict

import numpy as np

from deform_estimator.core.loading import Support
from deform_estimator.core.pose import Pose
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import Markers
from deform_estimator.estimation.evidence.rows import Noise
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import Sensor
from deform_estimator.estimation.picture.sight import Sight
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.bench import Bench
from deform_estimator.estimation.tracking.frame import Frame


class Viewpoints:
    """All is kept by the name of the sensor's frame. A `stated` pose was given or registered."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._subject = bench, bench.subject
        self.sensors: dict[str, Sensor] = {}
        self.sights: dict[str, Sight] = {}
        self.feature_noise: dict[str, Noise] = defaultdict(lambda: Noise(1.0, 1.0))
        self.stated = set(bench.registration.cameras if bench.registration else ())
        self._confirmed: dict[str, float] = {}  # when evidence last fixed each pose

    def admit(self, frame: Frame, state: State, primary: bool) -> None:
        """Give a new camera its calibration, and a pose that is stated or defines the world."""
        bench, subject, sensor = self._bench, self._subject, frame.sensor
        new, self.sensors[sensor.frame] = sensor.frame not in self.sensors, sensor
        if new:
            self.sights[sensor.frame] = Sight.of(subject)
        if frame.has_depth and sensor.ties not in state.blocks:
            state.add(sensor.ties, np.diag(subject.twist(tuning.FOUND) ** -2.0))
        if frame.is_camera and sensor.delay not in state.blocks:
            (dynamics.add_calibration if bench.has_reference else dynamics.add_delay)(state, sensor)
        if frame.is_camera and bench.has_reference and len(frame.ids):
            dynamics.set_scale_prior(state, sensor, frame.is_plain)
        if subject.free:
            first = bench.fixed_frame or not self.stated
            pose = Pose() if first and sensor.pose not in state.blocks else None
        else:
            pose = bench.given if new and primary else None
        if pose is not None:
            pivot = sensor.mount.inverse().translation if subject.free else subject.centre
            state.place(sensor.pose, pose, pivot, subject.twist(tuning.STATED_POSE))
            self.stated.add(sensor.frame)

    def confirm(self, frame: Frame, fitted: Fit, markers: Markers, findings: Findings) -> None:
        """Take note of what a frame's fit says of its camera's pose."""
        name, shown = frame.sensor.frame, findings.comparison
        if frame.sensor.pose in fitted.events:
            self.stated.discard(name)
        unchecked = name in self.stated and bool(markers.on_object.all())
        findings.stated = unchecked and self._bench.has_given_clamp
        by_depth = shown and shown.shares(shown.seen) > tuning.SEEN_FOR_POSE
        if by_depth or (~markers.on_object & ~markers.rejected).any():
            self._confirmed[name] = frame.stamp

    def age(self, name: str, now: float) -> float:
        """Return the seconds for which a pose that came from the fixture has gone unconfirmed."""
        ageless = name in self.stated or not self._subject.model.markers.on_fixture
        return 0.0 if ageless else now - self._confirmed.get(name, now)

    def doubt(self, state: State) -> None:
        """Let the cameras find their poses anew, since they disagree: one may have been bumped."""
        for name, sensor in self.sensors.items():
            if name not in self.stated and sensor.pose in state.blocks:
                state.loosen(sensor.pose, self._subject.twist(tuning.CAMERA_JUMP[1][-1]))
        state.velocity[:] = 0

    def support(self, frame: Frame) -> Support | None:
        """Return the table in a camera's latest `frame`, unless it is a wall or a box's side."""
        table = sight.table if (sight := self.sights.get(frame.sensor.frame)) else None
        level = table and (frame.down is None or -table.plane.up @ frame.down > tuning.LEVEL)
        return table.plane if table and level else None
