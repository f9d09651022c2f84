import json
import sys

import numpy as np
import pytest

pytest.importorskip("numba")
pytest.importorskip("pydantic")

from deform_estimator.cli.main import main
from deform_estimator.core.resources import shipped
from deform_estimator.core.storage import load_dataset


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["deform-estimator", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return json.loads(printed.out) if stop.value.code == 0 else (stop.value.code, printed.err)

    return run


def table(path, columns):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=columns)


@pytest.mark.parametrize("case", range(4))
def test_solve_matches_three_other_codes(run, shared, tmp_path, case):
    data, output = shared / "data/fem_reference", tmp_path / "u.csv"
    move, force = table(data / "reactions.csv", range(1, 7))[case].reshape(2, 3)
    recipe = shared / "recipes/reference_bar.yaml"
    summary = run("solve", recipe, "--contact", "tip", "--move", *move, "-o", output, "--json")
    expected = table(data / f"case{case + 1}.csv", range(4))
    np.testing.assert_allclose(table(output, (0, 4, 5, 6)), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(summary["force_n"], force, rtol=1e-6)


def test_the_silicone_beam_sinks_as_measured(run, shared, tmp_path):
    points, output = tmp_path / "points.csv", tmp_path / "u.csv"
    points.write_text("point,x,y,z\ntip1,100,15,36\ntip2,100,-6,24\ntip3,100,36,6\n")
    run("solve", shared / "recipes/silicone_beam.yaml", "--at", points, "-o", output, "--json")
    np.testing.assert_allclose(table(output, 6), -6.5, rtol=0.1)
    np.testing.assert_allclose(table(output, 3) - table(output, 6), [36, 24, 6])


def test_the_fitted_modulus_agrees_with_the_authors_fit(run, shared):
    take = shared / "data/eth_silicone_beam/gravity_a.csv"
    recipe = shared / "recipes/silicone_beam.yaml"
    summary = run("fit-modulus", recipe, take, "--unloaded", 0, "--json")
    assert summary["young_modulus_pa"] == pytest.approx(263_824, rel=0.1)


def test_a_sag_that_rises_is_refused(run, shared, tmp_path):
    (tmp_path / "up.csv").write_text("frame,marker,x,y,z\n0,tip1,100,15,42\n")
    code, message = run("fit-modulus", shared / "recipes/silicone_beam.yaml", tmp_path / "up.csv")
    assert code == 2
    assert "direction of gravity" in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--contact top --move 0 0 0", "the recipe names tip"),
        ("--move 0 0 0.01", "goes together"),
        ("--contact tip --move 0 0 0 --force 0 0 1", "not both"),
        ("--contact tip --move -0.3 0 0", "no stable equilibrium"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(run, shared, arguments, cause):
    code, message = run("solve", shared / "recipes/reference_bar.yaml", *arguments.split())
    assert code == 2
    assert cause in message


def test_generate_leaves_only_its_data_set(run, tmp_path):
    recipe = shipped("config", "recipes", "bar.yaml")
    summary = run("generate", recipe, "--samples", 40, "-o", tmp_path / "data.npz", "--json")
    assert (summary["samples"], summary["failed"]) == (40, 0)
    (written,) = tmp_path.iterdir()
    assert len(load_dataset(written).samples) == 40


@pytest.mark.parametrize("command", ["solve", "generate"])
def test_a_command_never_replaces_its_recipe(run, tmp_path, command):
    recipe, text = tmp_path / "bar.yaml", shipped("config", "recipes", "bar.yaml").read_text()
    recipe.write_text(text)
    code, message = run(command, recipe, "-o", recipe)
    assert (code, recipe.read_text()) == (2, text)
    assert "would be overwritten" in message


@pytest.mark.parametrize(
    "arguments",
    [
        "--contact tip --move 0 0 10 --rotate 0 0 0 --contact middle --move 0 0 -10",
        "--contact middle --contact tip --move 0 0 -10 --move 0 0 10",
    ],
)
def test_two_contacts_are_both_solved(run, tmp_path, arguments):
    recipe, output = tmp_path / "two.yaml", tmp_path / "u.csv"
    contact = "{region: {box: [[%d, -1, -1], [%d, 53, 53]]}, reach: {box: [[0,0,0], [1,1,1]]}}"
    both = f"contacts: {{tip: {contact % (255, 257)}, middle: {contact % (127, 129)}}}"
    bar = shipped("config", "recipes", "bar.yaml").read_text()
    recipe.write_text(bar.replace("contacts: anywhere", both))
    forces = run("solve", recipe, *arguments.split(), "-o", output, "--json")["forces_n"]
    x, uz = table(output, 1) - table(output, 4), table(output, 6)
    np.testing.assert_allclose(uz[np.isclose(x, 256)], 10)
    np.testing.assert_allclose(uz[np.isclose(x, 128)], -10)
    assert forces["tip"][2] > 0 > forces["middle"][2]
