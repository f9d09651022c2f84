"""Predicting for an object that lies on a table."""

import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.core.body import Material
from deform_estimator.core.loading import Support
from deform_estimator.errors import SteeringError
from deform_estimator.steering.predictor import Goal, Patch, Predictor
from rigs.solids import block, exact

LENGTH, SIDE, MODULUS, DENSITY = 0.25, 0.02, 3e5, 200
ROD = block([LENGTH, SIDE, SIDE], material=Material(MODULUS, 0.3, DENSITY), vertices=60)
TABLE, TIP = Support(np.array([0, 0, 1.0])), [LENGTH, SIDE / 2, SIDE / 2]
LOAD, BENDING = 9.81 * DENSITY * SIDE**2, MODULUS * SIDE**4 / 12  # N/m, and N m2


@pytest.fixture(scope="module")
def rod():
    return Predictor(ROD, [Patch.around(ROD, [0, SIDE / 2, SIDE / 2], 0.0145)])


@pytest.mark.parametrize("friction", [0.0, 0.1, 0.2])
def test_a_rod_that_is_dragged_sideways_bends_as_a_cantilever_under_friction(rod, friction):
    found = rod.predict([0, 0.07, 0], table=TABLE, friction=friction)
    lag = 0.07 + SIDE / 2 - found.at(TIP)[0, 1]
    assert lag == pytest.approx(friction * LOAD * LENGTH**4 / 8 / BENDING, rel=0.15, abs=2e-4)


def test_a_short_move_leaves_the_far_end_stuck_and_the_way_back_leaves_it_bent(rod):
    assert np.abs(rod.predict([0, 0.003, 0], table=TABLE).at(TIP) - TIP).max() < 3e-4
    away = rod.predict([0, 0.07, 0], table=TABLE, friction=0.2)
    back = rod.predict([0, 0, 0], near=away, table=TABLE, friction=0.2)
    lag = 0.07 + SIDE / 2 - away.at(TIP)[0, 1]
    assert back.at(TIP)[0, 1] - SIDE / 2 == pytest.approx(lag, rel=0.1)


def test_steering_on_a_table_allows_for_the_lag(rod):
    target = np.add(TIP, [0, 0.03, 0])
    plan = rod.steer(Goal(target, TIP), turning=False, table=TABLE, friction=0.2)
    assert plan.moves[0, 1] > 0.04
    found = rod.predict(plan.moves, table=TABLE, friction=0.2)
    assert found.at(TIP)[0] == pytest.approx(target, abs=0.001)


def test_a_force_on_a_second_grip_must_overcome_friction(rod):
    both = Predictor(ROD, [*rod.patches, Patch.around(ROD, TIP, 0.0145)])
    pushed = both.predict(forces=[None, [0, 0.04, 0]], table=TABLE, friction=0.2)
    sway = (0.04 * LENGTH**3 / 3 - 0.2 * LOAD * LENGTH**4 / 8) / BENDING
    assert 0.7 * sway < pushed.moves[1, 1] < sway  # by linear theory, which overstates it
    with pytest.raises(SteeringError, match="without end"):
        rod.predict(forces=[[1, 0, 0]], table=TABLE)


def test_a_table_that_is_seen_too_high_adds_no_friction(rod):
    high, right = (
        rod.predict([0.02, 0, 0], estimate=exact(ROD), table=Support(TABLE.up, height)).forces
        for height in (0.003, 0.0)
    )
    np.testing.assert_allclose(high, right, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "friction", "cause"),
    [
        (TABLE, -1, "friction must be"),
        (Support(2 * TABLE.up), 0.5, "unit vector"),
        (Support(TABLE.up, np.nan), 0.5, "not finite"),
        (Support(TABLE.up, 0.5), 0.5, "under its table"),
    ],
)
def test_a_wrong_table_is_named(rod, table, friction, cause):
    with pytest.raises(SteeringError, match=cause):
        rod.predict([0, 0.01, 0], table=table, friction=friction)
