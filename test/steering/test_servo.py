from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.core.estimate import Status
from deform_estimator.core.pose import Pose
from deform_estimator.steering.predictor import Goal, Limits, Patch, Predictor
from deform_estimator.steering.servo import Servo, ServoSettings
from rigs.closed_loop import RATE, Plant, finer, freed, noisy_truth, run
from rigs.solids import exact
from rigs.toy import LENGTH, SIDE, toy_model

BAR = toy_model()
ROOT, TIP = np.array([[0, SIDE / 2, SIDE / 2], [LENGTH, SIDE / 2, SIDE / 2]])
POINTS = np.array([[0.18, 0.02, SIDE], [0.12, 0, 0.03], [0.04, 0.04, SIDE]])
UP = Goal(POINTS[0] + [0, 0, 0.03], POINTS[0])


def holding(model, *points):
    return Predictor(model, [Patch.around(model, at, 0.04) for at in points])


def enabled(predictor, **options):
    servo = Servo(predictor, **options)
    servo.enabled = True
    return servo


@pytest.fixture(scope="module")
def clamped():
    return holding(BAR, TIP)


@pytest.mark.parametrize(("model", "grips"), [(BAR, [TIP]), (freed(BAR), [TIP, ROOT])])
def test_another_mesh_and_material_reach_the_goal_through_noise_and_delay(model, grips):
    truth, count = holding(finer(model, 160), *grips), len(grips)
    moves, turns = [[-0.005, 0.02, 0.03], [0, 0.01, -0.01]], [[0.2, -0.1, 0], [0, 0.2, 0.1]]
    points = POINTS[: 2 * count - 1]
    goal, plant = Goal(truth.predict(moves[:count], turns[:count]).at(points), points), Plant(truth)
    look = noisy_truth(model, plant, np.random.default_rng(0))
    assert run(enabled(holding(model, *grips)), plant, look, goal) < 0.0015


def test_estimates_that_come_half_a_second_late_do_not_make_the_servo_overshoot(clamped):
    servo = enabled(clamped, settings=ServoSettings(timeout=1), limits=Limits())
    plant = Plant(clamped)
    truth, heights = noisy_truth(BAR, plant, np.random.default_rng(0), noise=0), []

    def look():
        heights.append(plant.at(clamped.tie(UP.points))[0, 2])
        return truth()

    assert run(servo, plant, look, UP, late_frames=15) < 0.001
    assert max(heights) < UP.targets[2] + 0.0005


def test_the_servo_stops_pulling_at_the_force_limit(clamped):
    plant = Plant(clamped)
    look = noisy_truth(BAR, plant, np.random.default_rng(0))
    goal = Goal(TIP + np.array([0.05, 0, 0]), TIP)
    run(enabled(clamped, limits=Limits(force=100)), plant, look, goal, seconds=3)
    pulled = clamped.predict(plant.grippers[0].translation - TIP)
    assert pulled.forces[0, 0] == pytest.approx(100, rel=0.1)


def test_the_servo_stops_pushing_before_the_bar_buckles_and_can_draw_back(clamped):
    servo, plant = enabled(clamped, limits=Limits()), Plant(holding(finer(BAR, 160), TIP))
    look, goal = (
        noisy_truth(BAR, plant, np.random.default_rng(0)),
        Goal(0.6 * TIP + 0.4 * ROOT, TIP),
    )
    assert run(servo, plant, look, goal, seconds=2) < 0.4 * LENGTH - 0.01
    command = servo.update(*look(), plant.grippers, goal, 0.0)
    assert "would buckle" in command.halted
    assert not command.twists.any()
    assert servo.update(*look(), plant.grippers, Goal(TIP, TIP), 0.0).twists[0, 0] > 0


def test_twists_are_in_the_frame_of_the_poses_and_within_their_bounds(clamped):
    pose = Pose(np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0.0]]), np.array([0.1, 0.2, 0.6]))
    goal, gripper = Goal(pose.apply(UP.targets), UP.points), Pose(translation=pose.apply(TIP))
    servo = enabled(clamped, settings=ServoSettings(speed=0.02, turn_rate=0))
    command = servo.update(exact(BAR), pose, [gripper], goal, 1 / RATE)
    assert command.twists[0] == pytest.approx([0.02, 0, 0, 0, 0, 0], abs=0.003)
    assert np.linalg.norm(command.twists[0, :3]) == pytest.approx(0.02)
    assert command.miss == pytest.approx(0.03)


def test_a_grip_that_is_not_moving_gets_no_twist():
    model = freed(BAR)
    servo = enabled(holding(model, TIP, ROOT), moving=[True, False])
    grippers = [Pose(translation=TIP), Pose(translation=ROOT)]
    twists = servo.update(exact(model), Pose(), grippers, UP, 0).twists
    assert twists[0].any()
    assert not twists[1].any()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"estimate": exact(BAR, status=Status.UNRELIABLE)}, "unreliable"),
        ({"estimate": replace(exact(BAR), vertices=np.zeros((5, 3)))}, "shape"),
        ({"age": 0.3}, "stale"),
        ({"age": np.nan}, "stale"),
        ({"goal": Goal([np.inf, 0, 0], TIP)}, "the goal is not finite"),
        ({"goal": Goal([1e308, 0, 0], TIP)}, "the goal is beyond all reach"),
        ({"pose": Pose(translation=np.full(3, np.nan))}, "pose is not finite"),
        ({"goal": None}, "there is no goal"),
        ({"forces": [np.nan]}, "a force is not finite"),
    ],
)
def test_the_servo_stands_still_and_says_why(clamped, fault, cause):
    good = {"estimate": exact(BAR), "pose": Pose(), "grippers": [Pose(translation=TIP)]}
    good |= {"goal": UP, "age": 0.0}
    assert not Servo(clamped).update(**good).twists.any()
    servo = enabled(clamped)
    assert servo.update(**good).twists.any()
    command = servo.update(**good | fault)
    assert not command.twists.any()
    assert cause in command.halted
    assert servo.update(**good).twists.any()
