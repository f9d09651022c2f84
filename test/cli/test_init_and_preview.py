"""From a shape file to a recipe and its picture, on the command line."""

import json
import re
import sys

import pytest

trimesh = pytest.importorskip("trimesh")

from matplotlib.image import imread  # noqa: E402

from deform_estimator.cli.main import main  # noqa: E402
from deform_estimator.workflow.preview import write_preview  # noqa: E402
from deform_estimator.workflow.recipes.recipe import load_recipe, parse_recipe  # noqa: E402
from rigs.solids import carved  # noqa: E402


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["deform-estimator", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return command


def test_a_starter_recipe_works_as_written_and_is_not_overwritten(run, tmp_path):
    shape = 'my "part": #1 {é}.stl'
    trimesh.creation.box(bounds=[[0, 0, 0], [20, 20, 80]]).export(tmp_path / shape)
    init = ("init", shape, "--unit", "mm", "--vertices", 60, "-o", "out/$x^$.yaml")
    assert run(*init)[0] == 0
    recipe = load_recipe("out/$x^$.yaml")
    assert (recipe.written.fixed, recipe.markers.count) == (None, None)
    recipe.path.write_text(recipe.text.replace("# fixed:", "fixed:"), encoding="utf-8")
    status, out, _ = run("preview", "out/$x^$.yaml", "-o", "part.png", "--json")
    assert status == 0
    assert json.loads(out)["volume"] == pytest.approx(32_000, rel=0.01)
    assert load_recipe("out/$x^$.yaml").written.fixed[0].box[1][2] == 9.6
    clamp_blue = abs(imread("part.png")[..., :3] * 255 - [0, 114, 178]).max(axis=2) < 2
    assert clamp_blue.sum() > 200
    (tmp_path / "out/$x^$.yaml").write_text("edited")
    status, _, err = run(*init)
    assert (status, (tmp_path / "out/$x^$.yaml").read_text()) == (2, "edited")
    assert "--force" in err


def test_init_takes_a_group_named_fixed_as_the_clamp(run, shared):
    status, out, _ = run("init", shared / "data/meshes/skfem_beams.msh", "--unit", "m")
    assert status == 0
    assert "\nfixed: {group: fixed}\n" in out


def test_a_misplaced_region_is_still_drawn(run, tmp_path):
    (tmp_path / "part.yaml").write_text(
        "unit: mm\nshape: {box: [[0, 0, 0], [50, 9, 9]]}\nmaterial: {preset: foam}\n"
        "fixed: {box: [[60, 0, 0], [70, 9, 9]]}\nmarkers: {points: {<b>: [50, 0, 9]}}\n"
    )
    status, _, err = run("preview", "part.yaml", "-o", "part.svg")
    assert status == 2
    assert "fixed selects no vertex" in err
    picture = (tmp_path / "part.svg").read_text()
    assert "fixed: 0 vertices" in picture
    assert "<b>" not in picture


def test_the_preview_of_a_free_hollow_body_cuts_through_its_cavity(tmp_path):
    hollow = carved(
        (0.2, 0.06, 0.1),
        lambda x, y, z: (abs(x - 0.15) > 0.02) | (abs(y - 0.03) > 0.01) | (abs(z - 0.07) > 0.02),
    ).body.mesh
    text = "unit: mm\nshape: {box: [[0, 0, 0], [9, 9, 9]]}\nmaterial: {preset: foam}\nmarkers: none"
    write_preview(parse_recipe(text, tmp_path / "part.yaml"), hollow, tmp_path / "part.svg")
    picture = (tmp_path / "part.svg").read_text()
    cuts = dict(re.findall(r"cut at (.) = (\S+) mm", picture))
    assert float(cuts["y"]) == pytest.approx(30, abs=7)  # within half a cell
    assert float(cuts["z"]) == pytest.approx(70, abs=7)
    assert "free (no clamp)" in picture
