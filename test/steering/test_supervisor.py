"""What can go wrong on a robot, against the servo with its default settings."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

pytest.importorskip("numba")

from deform_estimator.core.body import Material
from deform_estimator.core.estimate import Status
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Support
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import SteeringError
from deform_estimator.steering.predictor import Goal, Limits, Patch, Predictor
from deform_estimator.steering.servo import Servo, ServoSettings, State
from deform_estimator.steering.supervisor import motions
from rigs.closed_loop import RATE, Plant, finer, freed, noisy_truth
from rigs.solids import block, exact
from rigs.toy import LENGTH, SIDE, toy_model

BAR, USUAL = toy_model(), ServoSettings()
TIP = np.array([LENGTH, SIDE / 2, SIDE / 2])
SPONGE = block([0.12, 0.06, 0.04], material=Material(3e4, 0.3, 30), vertices=80)
CENTRE, TOP = np.array([[0.06, 0.03, 0.02], [0.11, 0.03, 0.04]])
DOWNWARD, TABLE = np.diag([1.0, -1, -1]), Support(np.array([0, 0, 1.0]))


def pinch(model, *places, width=0.06):
    pads = np.outer([-0.5, 0.5], [0, width, 0])
    return Predictor(model, [Patch(place, place + pads, 0.012) for place in places])


def corners(jaws):
    centres, halves = Gripper().boxes(jaws.opening)
    signs = np.array(list(product((-1, 1), repeat=3)))
    return jaws.pose.apply(centres[:, None] + halves[:, None] * signs)


@pytest.fixture(scope="module")
def pinched():
    return pinch(SPONGE, CENTRE)


class Arm:
    """Carries the sponge rigidly, and applies each twist about a `link` of its gripper."""

    def __init__(self, predictor, link=(0, 0, 0), told_link=None, **settings):
        self.time, self.link, self.pivots, self.stuck = 0.0, np.array(link), False, False
        self.start = self.hand = Pose(DOWNWARD, CENTRE)
        self.pose, self.opening = Pose(), 0.06
        links = [link if told_link is None else told_link]
        self.servo = Servo(
            predictor,
            ServoSettings(**settings),
            Limits(force=50),
            links=links,
            clock=lambda: self.time,
        )
        self.servo.enabled = True

    @property
    def jaws(self):
        return Jaws("hand", self.hand, self.opening)

    def step(self, goal, **given):
        given = {"estimate": exact(SPONGE), "pose": self.pose, "age": 1 / RATE} | given
        command = self.servo.update(grippers=[self.jaws], goal=goal, **given)
        self.time += 1 / RATE
        move, turn = command.twists.reshape(2, 3) / RATE * (not self.stuck)
        turn, about = Rotation.from_rotvec(turn).as_matrix(), self.hand.apply(self.link)
        motion, before = Pose(turn, about + move - turn @ about), self.hand.translation
        self.hand = motion @ self.hand
        self.pose = (
            Pose(translation=self.hand.translation - before) if self.pivots else motion
        ) @ self.pose
        return command

    def run(self, goal, seconds, **given):
        return [self.step(goal, **given) for _ in range(round(seconds * RATE))]

    def stays_stopped(self, cause):
        commands = self.run(moved([0, 0.05, 0.05]), 0.2)
        assert not any(command.twists.any() for command in commands)
        assert (commands[-1].state, self.servo.enabled) == (State.STOPPED, False)
        assert cause in commands[-1].halted


def moved(step):
    return Goal(TOP + step, TOP)


def turned(vector, lift=0.0):
    points = SPONGE.body.mesh.vertices - CENTRE
    return Goal(Rotation.from_rotvec(vector).apply(points) + CENTRE + [0, 0, lift])


def test_a_goal_in_millimetres_is_refused_and_a_right_one_may_follow(pinched):
    arm = Arm(pinched)
    command = arm.step(Goal(1000 * TOP, TOP))
    assert not command.twists.any()
    assert "too far" in command.halted
    assert "Is it in metres" in command.halted
    assert arm.step(moved([0, 0, 0.02])).twists.any()


def test_a_goal_that_rides_along_ends_within_max_travel(pinched):
    arm = Arm(pinched)
    for _ in range(10 * RATE):
        arm.step(Goal(arm.pose.apply(TOP) + np.array([0.02, 0, 0]), TOP))
    assert 0.9 < np.linalg.norm(arm.hand.translation - CENTRE) / USUAL.max_travel <= 1
    arm.stays_stopped("max_travel")


def test_the_wrist_turns_no_further_than_max_turn(pinched):
    arm = Arm(pinched)
    arm.run(turned([0, 0, 2.5]), 5)
    assert 0.9 < np.linalg.norm(motions([arm.start], [arm.hand])[0, 1]) / USUAL.max_turn <= 1
    arm.stays_stopped("max_turn")


def test_an_object_that_pivots_between_the_pads_stops_the_wrist(pinched):
    arm = Arm(pinched)
    arm.pivots = True
    arm.run(turned([0, 0.3, 0]), 5)
    assert np.degrees(np.linalg.norm(motions([arm.start], [arm.hand])[0, 1])) < 30
    arm.stays_stopped("no progress")


def test_a_robot_that_is_commanded_but_stands_is_reported_and_not_left_to_lurch(pinched):
    arm = Arm(pinched)
    arm.stuck = True
    assert arm.run(moved([0, 0, 0.02]), 1.5)[-1].state == State.STEERING
    arm.run(moved([0, 0, 0.02]), 1)
    arm.stuck = False
    arm.stays_stopped("commanded but not moving")


@pytest.mark.parametrize(("opening", "cause"), [(0.0, "have shut"), (0.07, "has let go")])
def test_jaws_that_shut_or_open_stop_it_until_it_is_enabled_again(pinched, opening, cause):
    arm = Arm(pinched)
    assert arm.step(moved([0, 0, 0.02])).twists.any()
    arm.opening = opening
    assert not arm.step(moved([0, 0, 0.02])).twists.any()
    arm.opening = 0.06
    arm.stays_stopped(cause)
    arm.servo.enabled = True
    assert arm.step(moved([0, 0, 0.02])).twists.any()


@pytest.mark.parametrize("held_before", [False, True])
def test_enabling_does_not_move_jaws_that_stand_open_around_the_object(pinched, held_before):
    arm = Arm(pinched)
    if held_before:
        assert arm.step(moved([0, 0, 0.02])).twists.any()
    arm.servo.enabled, arm.opening = False, 0.08
    arm.servo.enabled = True
    arm.stays_stopped("open by 80 mm, where the object is 60 mm wide")


def test_an_object_that_slips_away_stops_it(pinched):
    arm = Arm(pinched)
    assert not arm.step(moved([0, 0, 0.02]), pose=Pose(translation=np.full(3, 0.02))).twists.any()
    arm.stays_stopped("slipped or let go")


def test_the_goal_resumes_after_a_short_gap_and_not_after_a_long_one(pinched):
    arm, lost = Arm(pinched), exact(SPONGE, status=Status.LOST)
    gap = arm.run(moved([0, 0, 0.05]), 0.5, estimate=lost)
    assert {(command.state, command.twists.any()) for command in gap} == {(State.PAUSED, False)}
    assert arm.step(moved([0, 0, 0.05])).twists.any()
    arm.run(moved([0, 0, 0.05]), 1.2, estimate=lost)
    arm.stays_stopped("lost")


def test_a_loop_that_has_slept_or_a_stamp_that_has_jumped_stops_it(pinched):
    for sleep, age, cause in ((600, 0.0, "no update for 600"), (0, -600, "stale")):
        arm = Arm(pinched)
        assert arm.step(moved([0, 0, 0.05])).twists.any()
        arm.time += sleep
        assert not arm.step(moved([0, 0, 0.05]), age=age).twists.any()
        arm.stays_stopped(cause)


def test_a_twist_about_a_link_150_mm_back_meets_the_goal_within_the_speed_limit(pinched):
    arm, goal, places = Arm(pinched, link=[0, 0, -0.15]), turned([0.3, 0.4, 0], lift=0.02), []
    for _ in range(5 * RATE):
        places.append([arm.hand.translation, arm.hand.apply(arm.link)])
        arm.step(goal)
    assert np.abs(arm.pose.apply(SPONGE.body.mesh.vertices) - goal.targets).max() < 0.0005
    assert np.linalg.norm(np.diff(places, axis=0), axis=2).max() * RATE < 1.02 * USUAL.speed


@pytest.mark.parametrize("goal", [moved([0, 0, -0.05]), turned([1.2, 0.5, 0], lift=-0.03)])
def test_neither_gripper_nor_held_part_is_driven_into_the_table(pinched, goal):
    arm, unloaded = Arm(pinched, link=[0, 0, -0.15]), SPONGE.body.mesh.vertices
    held = unloaded[np.abs(unloaded[:, 0] - CENTRE[0]) < 0.025]
    for _ in range(3 * RATE):
        command = arm.step(goal, table=TABLE)
        assert corners(arm.jaws)[..., 2].min() > USUAL.clearance - 0.001
        assert arm.pose.apply(held)[:, 2].min() > -0.001
    assert command.limit == "table" or "no progress" in command.halted


@pytest.mark.parametrize(
    ("up", "height", "cause"),
    [
        (1, np.nan, "the table is not finite"),
        (1, -np.inf, "the table is not finite"),
        (np.nan, 0, "the table is not finite"),
        (0, 0, "unit vector"),
        (1000, 0, "unit vector"),
        (-1, 0, "under the table"),
        (1, 750, "under the table"),
    ],
)
def test_a_table_that_cannot_be_meant_keeps_the_robot_still(pinched, up, height, cause):
    arm = Arm(pinched)
    commands = arm.run(moved([0, 0, -0.05]), 1.2, table=Support(up * TABLE.up, height))
    assert not any(command.twists.any() for command in commands)
    arm.stays_stopped(cause)


def test_travel_is_counted_where_a_driver_writes_each_pose_into_the_same_array(pinched):
    servo, hand = Servo(pinched, ServoSettings(max_travel=0.03), clock=float), CENTRE.copy()
    servo.enabled = True
    for _ in range(2 * RATE):
        pose, goal = Pose(translation=hand - CENTRE), Goal(np.add(hand, [0.025, 0, 0]), CENTRE)
        command = servo.update(exact(SPONGE), pose, [Pose(DOWNWARD, hand)], goal, 0.0)
        hand += command.twists[0, :3] / RATE
    assert "max_travel" in command.halted
    assert 0.02 < hand[0] - CENTRE[0] <= 0.03


def test_an_opening_that_is_no_number_is_no_hold(pinched):
    supervisor = Arm(pinched).servo.supervisor
    with pytest.raises(SteeringError, match="opening is not finite"):
        supervisor.require_held(np.array([np.nan]))


def test_a_goal_that_is_not_numbers_is_refused(pinched):
    command = Arm(pinched).step(Goal([[0, 0], [0, 0, 0]], TOP))
    assert (command.state, command.twists.any()) == (State.WAITING, False)


def test_an_object_with_weight_is_taken_to_lie_on_a_table_unless_a_lower_one_is_given():
    pads = CENTRE + np.outer([-0.03, 0.03], [0, 1, 0])
    predictor = Predictor(SPONGE, [Patch(CENTRE, pads, 0.012)], gravity=[0, 0, -9.81])
    for table, lowered in ((None, 0), (Support(TABLE.up, -0.1), 0.03)):
        arm = Arm(predictor)
        arm.run(Goal(CENTRE - [0, 0, 0.03], CENTRE), 2.5, table=table)
        assert CENTRE[2] - arm.hand.translation[2] == pytest.approx(lowered, abs=0.001)


def test_a_robot_that_turns_about_another_link_is_stopped_above_the_table(pinched):
    arm = Arm(pinched, link=[0.15, 0, 0], told_link=[0, 0, 0])
    for _ in range(3 * RATE):
        arm.step(turned([0, -0.5, 0]), table=TABLE)
        assert corners(arm.jaws)[..., 2].min() > 0
    arm.stays_stopped("gripper 1 and the table")


def test_two_grippers_that_bend_the_sponge_keep_their_palms_apart():
    places = np.array([[0.015, 0.03, 0.02], [0.105, 0.03, 0.02]])
    predictor = pinch(SPONGE, *places)
    plant, servo = Plant(predictor), Servo(predictor)
    points = np.array([[0, 0.03, 0.04], [0.06, 0.03, 0.04], [0.12, 0.03, 0.04]])
    bent = predictor.predict(rotations=[[0, 0.3, 0], [0, -0.3, 0]], moves=np.zeros((2, 3)))
    look, goal = noisy_truth(SPONGE, plant, np.random.default_rng(0)), Goal(bent.at(points), points)
    servo.enabled, gaps = True, []
    for _ in range(2 * RATE):
        jaws = [Jaws("", pose @ Pose(DOWNWARD), 0.06) for pose in plant.grippers]
        command = servo.update(*look(), jaws, goal, 0.0)
        plant.follow(command.twists)
        gaps.append(corners(jaws[1])[..., 0].min() - corners(jaws[0])[..., 0].max())
    assert USUAL.clearance - 0.001 < min(gaps) < USUAL.clearance + 0.002
    assert command.limit == "gripper"


def pull(servo, plant, look, sensor=False, seconds=2.0):
    """Return the largest true force, on the way to a goal 50 mm beyond the bar's end."""
    largest, goal = 0.0, Goal(TIP + np.array([0.05, 0, 0]), TIP)
    servo.enabled = True
    for _ in range(round(seconds * RATE)):
        forces = np.linalg.norm(plant.forces, axis=1)
        command = servo.update(*look(), plant.grippers, goal, 0.0, forces=forces * sensor)
        plant.follow(command.twists)
        largest = max(largest, forces.max())
    assert command.limit == "force"
    return largest


def test_the_robots_travel_bounds_the_force_that_a_camera_misses_also_when_enabled_again():
    """The camera sees only a quarter of the stretch, and the bar as 1 % short."""
    ours, truth = (Predictor(m, [Patch.around(m, TIP, 0.04)]) for m in (BAR, finer(BAR, 160)))
    plant, servo = Plant(truth), Servo(ours)  # 50 N by default
    exactly = noisy_truth(BAR, plant, np.random.default_rng(0), noise=0)

    def look():
        shrunk = -0.01 * BAR.body.mesh.vertices * [1, 0, 0]
        return exact(BAR, shrunk + exactly()[0].displacements / 4), Pose()

    assert 40 < pull(servo, plant, look) < 55
    servo.enabled = False
    assert pull(servo, plant, look) < 55


def test_a_measured_wrench_bounds_the_force_on_an_object_three_times_as_stiff_as_its_recipe():
    stiff = replace(BAR, body=replace(BAR.body, material=Material(3e6, 0.4)))
    ours, truth = (Predictor(m, [Patch.around(m, TIP, 0.04)]) for m in (BAR, stiff))
    plant, servo = Plant(truth), Servo(ours, limits=Limits(force=50))
    look = noisy_truth(BAR, plant, np.random.default_rng(0), noise=0.0003)
    assert 45 < pull(servo, plant, look, sensor=True) < 52
    command = servo.update(*look(), plant.grippers, Goal(TIP, TIP), 0.0, forces=[60])
    assert (command.state, command.twists.any()) == (State.STOPPED, False)


def test_the_force_between_two_grippers_follows_their_travel_in_any_frame():
    model, ends = freed(BAR), [TIP, TIP * [0, 1, 1]]
    predictor = Predictor(model, [Patch.around(model, end, 0.04) for end in ends])
    plant, servo = Plant(predictor), Servo(predictor, limits=Limits(force=50))
    frame = Pose(Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix(), np.array([0.3, 0.1, -0.2]))
    goal = Goal(frame.apply(ends + np.outer([0.02, -0.02], [1, 0, 0])), ends)
    servo.enabled = True
    for _ in range(2 * RATE):  # the estimate never shows any stretch
        command = servo.update(exact(model), frame, [frame @ g for g in plant.grippers], goal, 0.0)
        plant.follow(frame.inverse().rotate(command.twists.reshape(2, 2, 3)).reshape(2, 6))
    assert np.linalg.norm(plant.forces, axis=1) == pytest.approx(49, abs=2)


def test_grippers_that_a_far_goal_holds_at_the_force_limit_do_not_swing_along_it():
    ends = np.array([[0.12, 0.03, 0.02], [0, 0.03, 0.02]])
    predictor = Predictor(SPONGE, [Patch.around(SPONGE, end, 0.04) for end in ends])
    plant, servo = Plant(predictor), Servo(predictor, limits=Limits(force=1))
    look = noisy_truth(SPONGE, plant, np.random.default_rng(0))
    goal = Goal(ends + np.array([[0.05, 0.005, 0.005], [-0.05, 0, 0.005]]), ends)
    servo.enabled = True
    for _ in range(2 * RATE):
        command = servo.update(*look(), plant.grippers, goal, 0.0)
        plant.follow(command.twists)
        assert np.abs(command.twists[:, 3:]).max() < 0.1 * USUAL.turn_rate
    assert np.linalg.norm(plant.forces, axis=1) == pytest.approx(1, abs=0.1)


GAPS = ("lost", "unreliable", "stale", "no_shape", "no_pose", "no_force")
STOPS = ("opens", "shuts", "slips", "overload", "sleeps", "jumps", "disabled")
REFUSALS = ("far", "nan_goal", "no_goal")


@pytest.mark.parametrize("seed", range(6))
def test_no_sequence_of_mishaps_brings_a_twist_that_is_not_allowed(pinched, seed):
    """`allowed` is kept here from the mishaps alone, and never from the servo's own state."""
    random, arm = np.random.default_rng(seed), Arm(pinched, link=[0, 0, -0.15])
    allowed, missed, moves = True, 0, 0
    arm.step(None)
    for _ in range(60):
        mishaps = set(random.choice([*GAPS, *STOPS, *REFUSALS], random.choice([0, 0, 1, 1, 2])))
        arm.stuck, arm.pivots = random.random(2) < 0.1
        if random.random() < 0.5:
            arm.servo.enabled, arm.pose, arm.hand = False, Pose(), arm.start
            arm.servo.enabled, allowed, missed = True, True, 0
            arm.step(None)
        goal = turned(random.normal(0, 0.4, 3), random.normal(0, 0.04))
        for _ in range(random.choice([1, 3, 8, 40] if mishaps else [1, 3, 8])):
            given = {"goal": goal, "table": TABLE}
            for mishap in sorted(mishaps):
                given |= befall(arm, mishap)
            command, arm.opening = arm.step(**given), 0.06
            missed = missed + 1 if mishaps & set(GAPS) else 0
            hidden = mishaps & set(GAPS)  # what the servo is not told, it cannot stop for
            stops = mishaps & set(STOPS) - ({"slips", "overload", "jumps"} if hidden else set())
            allowed &= not stops and missed <= RATE + 1
            linear, angular = command.twists.reshape(2, 3)
            assert np.linalg.norm(linear) <= USUAL.speed * (1 + 1e-9)
            assert np.linalg.norm(angular) <= USUAL.turn_rate * (1 + 1e-9)
            assert (allowed and not mishaps) or not command.twists.any(), mishaps
            assert bool(command.halted) == (command.state != State.STEERING)
            assert corners(arm.jaws)[..., 2].min() > 0
            moves += command.twists.any()
    assert moves > 20


def befall(arm, mishap):
    """Let a mishap happen to the arm, or return what it changes of the servo's input."""
    arm.opening = {"opens": 0.07, "shuts": 0.0}.get(mishap, arm.opening)
    arm.time += 5 * (mishap == "sleeps")
    if mishap == "disabled":
        arm.servo.enabled = False
    return {
        "lost": {"estimate": exact(SPONGE, status=Status.LOST)},
        "unreliable": {"estimate": exact(SPONGE, status=Status.UNRELIABLE)},
        "stale": {"age": 0.4},
        "no_shape": {"estimate": exact(SPONGE, np.nan)},
        "no_pose": {"pose": Pose(translation=np.full(3, np.nan))},
        "no_force": {"forces": [np.nan]},
        "slips": {"pose": Pose(translation=np.full(3, 0.03)) @ arm.pose},
        "overload": {"forces": [80]},
        "jumps": {"age": -3600},
        "far": {"goal": moved([30, 0, 0])},
        "nan_goal": {"goal": moved([np.nan, 0, 0])},
        "no_goal": {"goal": None},
    }.get(mishap, {})
