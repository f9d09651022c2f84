"""One frame's evidence, with the priors that hold for it, fitted from any state."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.rows import Evidence
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.solve import Fit, fit
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, View
from deform_estimator.estimation.finding.finder import Trial
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.picture.sight import PictureEvidence, Sight
from deform_estimator.estimation.tracking.bench import Bench
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.estimation.tracking.handling import Handling, is_kept_bent
from deform_estimator.estimation.tracking.rest_shape import allow_dents
from deform_estimator.estimation.tracking.viewpoints import Viewpoints


class Fitting:
    """Fits the track's own state to a `frame` and its `markers`, or a search's candidates."""

    def __init__(self, frame: Frame, bench: Bench, cameras: Viewpoints, handling: Handling) -> None:
        self.frame, self.markers = frame, frame.markers(bench.sites)
        self._bench, self._cameras, self._handling = bench, cameras, handling
        self._subject, self._stated = bench.subject, frame.sensor.frame in cameras.stated
        # Depth or another viewpoint can still refine a registration, which the same rays cannot.
        self.markers.loose = bench.sites.registered and not (frame.is_plain and self._stated)
        if frame.features:
            frame.features.noise = cameras.feature_noise[frame.sensor.frame]

    def lead(self, state: State) -> None:
        """Let markers that have leapt say where to compare the picture, which knows no names."""
        frame, subject, own = self.frame, self._subject, self.markers.on_object
        if not (frame.has_depth and own.any()):
            return
        expected = self._bench.sites.expected(View(subject, state, frame.sensor))[frame.ids[own]]
        leaps = np.linalg.norm(frame.sightings[own].near(expected, 0.0)[0] - expected, axis=1)
        if (leaps > tuning.UNFORESEEN * subject.size).sum() > 1:
            state.values = self.fit(state, None).state.values

    def compare(self, state: State, sight: Sight, starting: bool) -> PictureEvidence:
        """Return the picture's evidence, and give the `state` the freedoms that it calls for."""
        frame, subject, rest_shape = self.frame, self._subject, self._bench.rest_shape
        view = View(subject, state, frame.sensor)
        picture = PictureEvidence(frame.observation, sight, view)
        if subject.free and not len(frame.ids):
            view = picture.align(state, view, OBJECT)
        picture.take_first_look(view)
        comparison = picture.compare(view)
        if not self._bench.sites.count:
            allow_dents(state, view, comparison.touch)
        picture.left_alone = self._handling.leaves_alone(comparison, frame.stamp, starting)
        starting = starting and not is_kept_bent(view)
        if rest_shape and rest_shape.prepare(state, frame.stamp, picture.left_alone, starting):
            picture.untie(view)
        return picture

    def fit(
        self,
        state: State,
        picture: PictureEvidence | None,
        grips: Sequence[Evidence] = (),
        steady: bool = False,
    ) -> Fit:
        """Run the filter. On a `steady` bench, neither the camera nor the clamp may have moved."""
        frame, subject, loads = self.frame, self._subject, None
        events = [dynamics.shape_jump(subject)]
        if not (steady or (subject.free and self._stated)):
            events.append(dynamics.pose_jump(subject, frame.sensor.pose))
        if subject.free or not (steady or subject.paper):  # the paper's markers show no slip
            events.append(dynamics.pose_jump(subject, OBJECT))
        if picture is not None and not self._bench.sites.count:
            moving = frame.stamp - self._handling.moved < tuning.GAP
            loads = dynamics.loads(subject, not picture.left_alone, moving)
        evidence = [each for each in (picture, frame.features, *grips) if each is not None]
        return fit(subject, state, frame.sensor, self.markers, evidence, events, loads=loads)

    def trial(self, state: State, steady: bool) -> Trial:
        """Fit a candidate's `state` a few times, and learn its look and rest shape in between."""
        known, rest_shape = self._cameras.sights[self.frame.sensor.frame], self._bench.rest_shape
        sight = Sight(known.look, noise=deepcopy(known.noise))
        for _ in range(tuning.FITS_OF_A_CANDIDATE):
            picture = self.compare(state, sight, starting=True)
            fitted = self.fit(state, picture, steady=steady)
            if rest_shape:
                rest_shape.learn(fitted, picture.window.noise)
            state.values, state.prior = fitted.state.values, fitted.state.prior
            score = picture.score(fitted.view, self._is_held(fitted.view))
            comparison = picture.compare(fitted.view)
            if score.value < tuning.HOPELESS:
                break
            for noise in sight.noise.values():
                noise.deviation = max(noise.deviation / 2, noise.latest)
            if not known.look.known:
                sight.look = Comparison(picture.window, fitted.view, known.look).learnt_look()
        fitted.state.information, fitted.state.gradient = state.information, state.gradient
        return Trial(fitted, sight, comparison, score)

    def _is_held(self, view: View) -> bool:
        """Whether the mesh reaches to a gripper's pads. A robot's own arm does not."""
        return any(
            np.linalg.norm(view.skin[0] - jaws.pose.translation, axis=1).min()
            < jaws.opening / 2 + self._bench.gripper.finger_width
            for jaws in self.frame.observation.grippers
        )
