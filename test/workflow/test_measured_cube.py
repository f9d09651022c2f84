import json

import numpy as np
import pytest
from filming import run

from rigs.measured import read_positions

pytest.importorskip("numba")


def test_three_beads_predict_the_other_340_to_a_millimetre(shared, tmp_path, capsys):
    def printed(*arguments):
        assert run(*arguments) == 0
        return capsys.readouterr().out

    recipe, model = tmp_path / "cube.yaml", tmp_path / "cube.npz"
    text = (shared / "recipes" / "truth_cube.yaml").read_text()
    recipe.write_text(text + "\ntraining: {samples: 640}\n")
    built = json.loads(printed("build", recipe, "-o", model, "--steps", 300, "--json"))
    assert built["samples"] + built["failed"] == 640

    beads = shared / "data" / "truth_cube" / "beads.csv"
    frames = read_positions(beads, "frame")
    names = sorted(
        frames["0",].keys() - json.loads(printed("info", model, "--json"))["markers"].keys()
    )
    points = tmp_path / "points.csv"
    rows = [",".join([name, *map(str, 1000 * frames["0",][name])]) for name in names]
    points.write_text("\n".join(["point,x,y,z", *rows]))
    table = [
        line.split(",") for line in printed("estimate", model, beads, "--at", points).splitlines()
    ]

    last = [row for row in table if row[0] == "2"]
    misses = [np.array(row[2:5], dtype=float) - 1000 * frames["2",][row[1]] for row in last]
    assert len(misses) == 340
    assert np.sqrt(3 * np.mean(np.square(misses))) <= 1.0
    assert {row[6] for row in table if row[0] in ("0", "1")} == {"ok"}
    ratios = np.linalg.norm(misses, axis=1) / [float(row[5]) for row in last]
    assert 0.7 <= np.sqrt(np.mean(ratios**2)) <= 1.4
