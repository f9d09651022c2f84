import json
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("numba")

from deform_estimator.cli.main import main
from deform_estimator.core.storage import load_model

TIP = ("--grip", 256, 25.6, 25.6)
POINT = ("--point", 180, 25.6, 51.2)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["deform-estimator", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return json.loads(printed.out) if stop.value.code == 0 else (printed.out, printed.err)

    return run


def places(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2, 3))


def test_predicting_the_motion_that_steer_gives_ends_at_the_goal(run, tmp_path):
    plan = run("steer", "bar", *TIP, *POINT, "--to", 176, 10, 70)
    assert plan["miss"] < 0.01
    at, output = tmp_path / "at.csv", tmp_path / "shape.csv"
    at.write_text("point,x,y,z\nsteered,180,25.6,51.2\nheld,256,25.6,25.6\n")
    motion = ("--move", *plan["move"], "--rotate", *plan["rotate"])
    run("predict", "bar", *TIP, *motion, "--at", at, "-o", output)
    expected = [[176, 10, 70], np.add(TIP[1:], plan["move"])]
    assert places(output) == pytest.approx(np.array(expected), abs=0.02)


def test_dragging_the_sponge_over_a_table_takes_friction_times_its_weight(run):
    body = load_model("sponge").body
    weight = 9.81 * body.material.density * body.mesh.volume
    on_table = ("sponge", "--grip", 60, 0, 0, "--grip-radius", 6, "--table", 0, 0, 2)
    pull = run("predict", *on_table, "--move", 20, 0, 0, "--friction", 0.8)["force_n"]
    assert pull[0] == pytest.approx(0.8 * (weight - pull[2]), rel=0.03)
    assert pull[2] < 0.5 * weight
    assert run("steer", *on_table, "--point", -60, 0, 0, "--to", -50, 5, 0)["reached"]
    assert "under its table" in run("predict", *on_table, "--move", 1, 0, 0, "--table-height", 9)[1]


def test_the_shape_that_predict_writes_is_a_goal_for_two_grips(run, tmp_path):
    other, shape = ("--grip", 128, 25.6, 51.2), tmp_path / "shape.csv"
    run("predict", "bar", *TIP, "--move", 0, 0, 20, *other, "--move", 0, 5, 0, "-o", shape)
    moves = [grip["move"] for grip in run("steer", "bar", *TIP, *other, "--shape", shape)["grips"]]
    assert moves == pytest.approx(np.array([[0, 0, 20], [0, 5, 0]]), abs=0.05)


def test_a_force_bends_the_bar_as_beam_theory_says_in_another_unit(run):
    grip = ("--grip", 25.6, 2.56, 2.56, "--grip-radius", 2)
    found = run("predict", "bar", "--unit", "cm", *grip, "--force", 0, 1, 0)
    assert found["move"][1] == pytest.approx(100 * 0.256**3 / (3e6 * 0.0512**4 / 12), rel=0.03)


def test_a_goal_out_of_reach_gives_its_miss(run):
    plan = run("steer", "bar", *TIP, *POINT, "--to", 280, 25.6, 51.2, "--max-strain", 0.05)
    assert not plan["reached"]
    assert plan["miss"] == pytest.approx(100 - 0.05 * 180, abs=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict", "--grip", 400, 0, 0, "--move", 0, 0, 1), "off the object"),
        (("predict", "--grip", 0, 0, 0, "--move", 0, 0, 1), "overlaps the clamp"),
        (("predict", *TIP, "--move", -80, 0, 0), "buckles"),
        (("predict", *TIP, "--move", 0, "inf", 0), "the move is not finite"),
        (("predict", *TIP, "--move", 0, 0, 1, "--force", 0, 0, 1), "not both"),
        (("predict", *TIP), "--move"),
        (("steer", *TIP, *POINT, "--to", "nan", 0, 0), "the goal is not finite"),
        (("steer", *TIP, *POINT), "a --to for each --point"),
    ],
)
def test_bad_input_gives_its_cause_and_no_motion(run, arguments, cause):
    printed, message = run(arguments[0], "bar", *arguments[1:])
    assert not printed
    assert cause in message


def test_without_numba_grasps_are_planned_and_steering_names_its_extra():
    code = (
        "import sys; sys.modules['numba'] = None\n"
        "import deform_estimator.grasping.planner\n"
        "from deform_estimator.cli.main import main; main()"
    )
    arguments = ["predict", "bar", *map(str, TIP), "--move", "0", "0", "1"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert "'.[steer]'" in done.stderr
