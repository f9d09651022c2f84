"""The cameras of one object: whose news is fresh, whose pose holds, and whether they agree."""

from collections import deque

import numpy as np

from deform_estimator.core.arrays import Ints
from deform_estimator.core.causes import Code
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.tracking.consistency import Consistency, unchanged
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.optics.repeats import Repeats

MAX_CAMERAS = 16
_RECENT = 24  # frames, for `register`


class Feed:
    """One camera's `recent` frames, and when it last `saw` the object, with which `markers`."""

    def __init__(self, size: float) -> None:
        self.repeats = Repeats(0.02 * size)
        self.stamp = self.saw = -np.inf
        self.refused = np.inf  # the stamp of its last frame, if that was too old
        self.heard = -np.inf  # the stamp of the newest evidence when its last frame came
        self.recent: deque[Frame] = deque(maxlen=_RECENT)
        self.markers: Ints = np.zeros(0, dtype=int)

    def still(self) -> list[Frame]:
        """Return the latest frames in which nothing moved, oldest first."""
        frames = list(self.recent)
        moved = [index for index, frame in enumerate(frames) if not unchanged(frame, frames[-1])]
        return frames[max(moved, default=-1) + 1 :]


class Rig:
    """The `feeds` by frame. The `primary` one is named, or else the first to arrive."""

    def __init__(self, subject: Subject, primary: str) -> None:
        self._subject, self.primary, self.named = subject, primary, bool(primary)
        self.feeds: dict[str, Feed] = {}
        self.restart()

    def restart(self) -> None:
        """Forget all frames, but not the order in which the cameras came."""
        self.feeds = {name: Feed(self._subject.size) for name in self.feeds}
        self.consistency = Consistency(0.003 * self._subject.size)
        self._stamp = -np.inf
        self._newest: str | None = None

    def leap(self, frame: Frame) -> float:
        """Return the seconds by which time has jumped, so that a new scene begins; else zero."""
        name = frame.sensor.frame
        if name not in self.feeds and len(self.feeds) >= MAX_CAMERAS:
            raise ObservationError(f"frame {name!r} is past the limit of {MAX_CAMERAS} cameras")
        if not (self.named or self.feeds):
            self.primary = name
        if name not in self.feeds:
            self.feeds[name] = Feed(self._subject.size)
        step = frame.stamp - self.feeds[name].stamp
        gap = frame.stamp - self._stamp
        if step < -tuning.TIMEOUT:
            return step
        return gap if min(step, gap) > tuning.LONG_GAP and step < np.inf else 0.0

    def refusal(self, frame: Frame) -> str:
        """Take a frame, and say why it is no evidence, if it is none."""
        name, feed = frame.sensor.frame, self.feeds[frame.sensor.frame]
        step, offset = frame.stamp - feed.stamp, frame.stamp - self._stamp
        if step <= 0 and not feed.refused < frame.stamp < feed.stamp:  # unless time runs on anew
            feed.refused = frame.stamp
            return f"the stamp of {name!r} does not advance: its news is old"
        feed.stamp, feed.refused = frame.stamp, np.inf
        # The clocks differ if the newest evidence came since this camera's last frame, a step ago.
        heard, feed.heard = feed.heard, self._stamp
        follower = self._newest not in (None, name) and name != self.primary
        if (
            follower
            and abs(offset) > tuning.TIMEOUT
            and not tuning.TIMEOUT < step < np.inf
            and heard != self._stamp
        ):
            return f"the clock of {name!r} is {offset:+.1f} s from that of {self._newest!r}"
        self._stamp, self._newest = frame.stamp, name
        feed.recent.append(frame)
        # A camera's images are checked before they are tracked.
        repeated = not frame.is_camera and feed.repeats.frozen(
            frame.sightings.positions, frame.stamp
        )
        live = self.consistency.admits(frame) and not repeated
        return "" if live else f"the camera {name!r} has frozen"

    def others_see(self, frame: Frame, within: float) -> bool:
        """Whether another camera has seen the object `within` seconds of the newest evidence."""
        others = (feed for name, feed in self.feeds.items() if name != frame.sensor.frame)
        return any(-tuning.TIMEOUT <= self._stamp - feed.saw <= within for feed in others)

    def describe(self, frame: Frame, ages: dict[str, float], findings: Findings) -> None:
        """Add what the other cameras see, and the `ages` of the poses that the result rests on.

        A bump that the object's markers can pass off as a bend grows likelier with time.
        """
        findings.seen_by_others = [
            feed.markers
            for feed in self.feeds.values()
            if abs(feed.saw - frame.stamp) < tuning.TOGETHER
        ]
        for name, age in ages.items():
            if age > tuning.TIMEOUT:
                drift = (
                    tuning.POSE_DRIFT
                    * self._subject.size
                    * min(age - tuning.TIMEOUT, tuning.UNCONFIRMED)
                )
                findings.variance += drift**2
                text = f"no fixture marker has confirmed the pose in {name!r} for {age:.1f} s"
                findings.note(Code.POSE_UNCONFIRMED, text, fault=age > tuning.UNCONFIRMED)
        for name in self.consistency.frozen(frame.stamp):
            findings.note(Code.CAMERA_FAULT, f"the camera {name!r} has frozen, and is left out")
