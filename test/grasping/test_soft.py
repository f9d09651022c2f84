import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.core.body import Material
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.grasping.soft import SoftGraspPlanner, simulate_squeeze
from rigs.solids import block, exact

DOWN = np.array([0, 0, -9.81])
SIDES = (0.12, 0.04, 0.04)
WEIGHT = np.prod(SIDES) * 500 * 9.81


def bar(modulus=1e5):
    return block(SIDES, material=Material(modulus, 0.3, density=500), vertices=90)


def across(x):
    return np.array([[x, 0, 0.02], [x, 0.04, 0.02]])


def test_two_pads_at_the_centre_of_mass_press_as_coulomb_friction_needs():
    hold = simulate_squeeze(bar(), Gripper(friction=0.4), across(0.06), DOWN)
    assert hold.force == pytest.approx(1.5 * WEIGHT / (2 * 0.4), rel=0.03)


def test_pads_off_the_centre_of_mass_press_harder_to_resist_its_torque():
    hold = simulate_squeeze(bar(1e7), Gripper(), across(0.08), DOWN)
    twisting = WEIGHT / 2 * 0.02 / (2 / 3 * 0.02 / np.pi**0.5)
    assert hold.force == pytest.approx(1.5 * np.hypot(WEIGHT / 2, twisting) / 0.5, rel=0.05)


def test_an_object_half_as_stiff_is_squeezed_and_strained_twice_as_much():
    stiff, soft = (simulate_squeeze(bar(e), Gripper(), across(0.06), DOWN) for e in (4e5, 2e5))
    assert (0.04 - soft.width) / (0.04 - stiff.width) == pytest.approx(2, rel=0.05)
    assert soft.strain / stiff.strain == pytest.approx(2, rel=0.05)


def test_no_hold_is_given_by_a_weak_gripper_or_for_an_object_that_it_would_crush():
    assert simulate_squeeze(bar(), Gripper(force=WEIGHT), across(0.06), DOWN) is None
    assert simulate_squeeze(bar(500), Gripper(), across(0.06), DOWN) is None


def test_the_first_grasp_on_the_table_is_the_one_nearest_the_centre_of_mass():
    model = bar()
    grasps = SoftGraspPlanner(model, count=3).plan(exact(model), Support(np.array([0, 0, 1.0])))
    levers = [abs(grasp.pose.translation[0] - 0.06) for grasp in grasps]
    assert len(grasps) == 3
    assert levers[0] < 0.01 < levers[-1]
    assert grasps[0].squeeze.force < grasps[-1].squeeze.force
    assert all(0.02 < grasp.squeeze.width < grasp.width for grasp in grasps)


def test_a_measured_modulus_changes_how_far_the_jaws_close():
    model = block((0.05, 0.04, 0.04), material=Material(2e5, 0.3, 400), vertices=60)
    planner = SoftGraspPlanner(model, count=1)
    (guessed,) = planner.plan(exact(model))
    planner.use_modulus(1e5)
    (measured,) = planner.plan(exact(model))
    depths = [grasp.width - grasp.squeeze.width for grasp in (guessed, measured)]
    assert depths[1] == pytest.approx(2 * depths[0], rel=0.15)
