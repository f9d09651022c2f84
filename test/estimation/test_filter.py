"""The filter's algebra against Kalman's, and each kind of evidence against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from watching import Watcher, bar, looking, moved, rest

from deform_estimator.core.loading import Support
from deform_estimator.core.observation import Features
from deform_estimator.estimation.evidence.features import FeatureEvidence
from deform_estimator.estimation.evidence.markers import MarkerSites, Sticking
from deform_estimator.estimation.evidence.matches import Matches
from deform_estimator.estimation.evidence.rows import Noise, Rows
from deform_estimator.estimation.evidence.support import SupportEvidence
from deform_estimator.estimation.evidence.surface import SurfaceEvidence
from deform_estimator.estimation.filter import dynamics
from deform_estimator.estimation.filter.solve import log_odds
from deform_estimator.estimation.filter.state import State
from deform_estimator.estimation.filter.view import OBJECT, SHAPE, Sensor, View
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.estimation.tracking.rest_shape import RestShape, allow_dents

RANDOM = np.random.default_rng(0)
SENSOR = Sensor("camera")


def positive_definite(size):
    root = RANDOM.normal(size=(size, size + 2))
    return root @ root.T


def test_widening_is_kalmans_prediction():
    covariance, mean, roots = (
        positive_definite(5),
        RANDOM.normal(size=5),
        RANDOM.normal(size=(5, 2)),
    )
    state = State()
    state.add("all", np.zeros((5, 5)))
    state.information = np.linalg.inv(covariance)
    state.gradient = state.information @ mean
    state.widen(roots)
    np.testing.assert_allclose(np.linalg.inv(state.information), covariance + roots @ roots.T)
    np.testing.assert_allclose(np.linalg.solve(state.information, state.gradient), mean)


def test_the_odds_of_a_jump_are_the_ratio_of_two_likelihoods():
    covariance, slopes = positive_definite(4), RANDOM.normal(size=(7, 4))
    readings, jump = 3 * RANDOM.normal(size=7), np.array([2.0, 0.5, 0, 0])
    without, with_ = (
        multivariate_normal(cov=np.eye(7) + slopes @ (covariance + np.diag(w**2)) @ slopes.T)
        for w in (0 * jump, jump)
    )
    information = slopes.T @ slopes
    posterior = np.linalg.inv(np.linalg.inv(covariance) + information)
    pull = slopes.T @ (readings - slopes @ posterior @ slopes.T @ readings)
    curvature = information - information @ posterior @ information
    expected = with_.logpdf(readings) - without.logpdf(readings)
    assert log_odds(pull, curvature, jump) == pytest.approx(expected)


def test_rows_that_share_an_error_have_its_covariance():
    errors, slopes = RANDOM.normal(size=(6, 2)), RANDOM.normal(size=(6, 3))
    rows = Rows(slopes[:, 0], slopes).sharing(errors)
    information = slopes.T @ np.linalg.solve(np.eye(6) + errors @ errors.T, slopes)
    np.testing.assert_allclose(rows.jacobian.T @ rows.jacobian, information)
    np.testing.assert_allclose(rows.residuals @ rows.jacobian, information[0])


@pytest.fixture(scope="module")
def bent_and_slipped():
    subject = Subject(bar())
    state, sites = dynamics.initial_state(subject), MarkerSites(subject)
    Sticking(sites, state)
    state.place(OBJECT, moved((0.1, 0.05, 0), (0.002, 0, 0)), subject.centre, np.ones(6))
    state.place(SENSOR.pose, looking(), subject.centre, np.ones(6))
    dynamics.add_calibration(state, SENSOR)
    state.values[state.blocks[SHAPE].span] = subject.prior.examples[3] / 3
    RestShape(subject).start(state)
    allow_dents(state, View(subject, state, SENSOR), np.ones(len(subject.skin.places)))
    return subject, state, sites


def evidence_of(kind, view, sites):
    """Return the residuals and slopes of readings that fit `view`, as a function of a view."""
    subject, (read, normals) = view.subject, view.skin
    facing = np.flatnonzero((read * normals).sum(axis=1) < -0.2)[::9]
    places, points, sigma = subject.skin.places[facing], read[facing], np.full(len(facing), 1e-3)
    if kind == "markers":
        seen = replace(Watcher(bar()).see(rest(bar())), positions=sites.expected(view))
        markers = Frame(subject, seen).markers(sites)
        return markers.linearise
    if kind == "features":
        return FeatureEvidence(subject, Features(places, points, sigma, 3 * sigma)).linearise
    if kind == "matches":  # the form of a picture's depth, outline, pulls and texture
        tied, ways = subject.skin.embedding[facing], RANDOM.normal(size=points.shape)
        matches = Matches(tied, ways, (ways * points).sum(axis=1), sigma)
        return lambda view: Rows(matches.residuals(view), view.slopes(tied, ways))
    if kind == "support":
        height = np.quantile(view.read(view.vertices)[:, 0], 0.05) + 1e-4
        return SupportEvidence(Support(np.array([1.0, 0, 0]), height), 0.01).linearise
    return SurfaceEvidence(points, Noise(1e-3, 1e-3), 0.02, 0.01).linearise


@pytest.mark.parametrize("kind", ["markers", "features", "matches", "support", "surface"])
def test_the_slopes_match_finite_differences(kind, bent_and_slipped):
    subject, state, sites = bent_and_slipped
    view = View(subject, state, SENSOR)
    linearise = evidence_of(kind, view, sites)
    slopes = linearise(view).jacobian
    assert len(slopes) >= 4
    for name, block in state.blocks.items():
        if block.fields is not None and kind not in ("matches", "support"):
            continue  # only a free body without markers has these, and only a picture shows them
        step = np.zeros(len(state.values))
        step[block.span] = RANDOM.normal(size=len(state[name])) * (3e-4 if name == SHAPE else 3e-6)
        ahead, behind = state.copy(), state.copy()
        ahead.values += step
        behind.values -= step
        first, second = (
            linearise(View(subject, each, SENSOR)).residuals for each in (behind, ahead)
        )
        change = (first - second) / 2
        np.testing.assert_allclose(slopes @ step, change, atol=0.02 * np.abs(change).max() + 1e-9)


def test_evidence_that_is_kept_for_good_outlasts_all_that_is_forgotten():
    state = State()
    state.add("kept", np.zeros((3, 3)))
    state.add("other", np.zeros((2, 2)))
    slopes = RANDOM.normal(size=(9, 5))
    state.information = slopes.T @ slopes
    covariance = np.linalg.inv(state.information)
    state.keep_for_good("kept")
    np.testing.assert_allclose(np.linalg.inv(state.information + state.prior), covariance)
    state.widen(1e3 * np.eye(5))
    later = np.linalg.inv(state.information[:3, :3] + state.prior[:3, :3])
    np.testing.assert_allclose(later, covariance[:3, :3], rtol=1e-3, atol=1e-6)
