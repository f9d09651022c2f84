"""Recipes as people write them, and the bodies that they describe."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("pydantic")

from deform_estimator.core.resources import shipped
from deform_estimator.errors import DeformError, FileError, RecipeError
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe, parse_recipe

TEXT = """
unit: mm
shape: {box: [[0, 0, 0], [100, 20, 20]], vertices: 99}
material: {young_modulus_pa: 1e6, poisson_ratio: 0.45, density_kg_m3: 900, spread: 0.1}
gravity: [0, 0, -9.81]
fixed: {box: [[0, 0, 0], [0, 20, 20]]}
contacts:
  tip:
    region: [{sphere: {center: [100, 10, 10], radius: 10}}, {vertices: [90]}]
    reach: {spheroid: {along: 5, across: 30, towards: [0, 0, 2]}, spacing: 2}
    rotation_deg: 90
markers:
  points:
    1_1_7: [100, 0, 20]
    010: {at: [50, 0, 20], tag: 12, size: 8}
    no: {at: [70, 0, 20], colour: "#ff8000"}
    spot: {at: [30, 0, 20], natural: true}
  fixture: [[-10, 0, 0]]
  noise: 0.3
  view: [0, 3, -4]
landmarks: {core: [50, 10, 10]}
solver: {element: linear}
training: {samples: 3e4, seed: 7}
"""


KEYS = yaml.load(TEXT, yaml.BaseLoader)


def recipe(**changes):
    return parse_recipe(json.dumps(KEYS | changes), Path("part.yaml"))


def test_every_form_arrives_in_si():
    read = parse_recipe(TEXT, Path("part.yaml"))
    body, plan = make_body(read), read.markers
    (tip,) = body.contacts
    assert (read.name, read.solver.element, read.training.samples) == ("part", "linear", 30_000)
    assert (body.material.young_modulus, body.material.density) == (1e6, 900)
    assert body.gravity == pytest.approx([0, 0, -9.81])
    assert body.fixed.tolist() == list(range(9))
    assert tip.vertices.tolist() == [85, 90, 91, 93, 94, 95, 97]
    assert (tip.reach.along, tip.reach.across, tip.reach.spacing) == (0.005, 0.03, 0.002)
    assert [*tip.reach.towards, tip.rotation] == pytest.approx([0, 0, 1, np.pi / 2])
    assert [point.name for point in plan.points] == ["1_1_7", "010", "no", "spot"]
    _, tag, dot, spot = plan.points
    assert (tag.tag, tag.size, dot.colour, spot.natural) == (12, 0.008, (255, 128, 0), True)
    assert [*plan.view, plan.noise] == pytest.approx([0, 0.6, -0.8, 0.0003])
    assert plan.fixture[0].position == (-0.01, 0, 0)
    assert read.landmarks == {"core": (0.05, 0.01, 0.01)}


@pytest.mark.parametrize(("unit", "metres"), [("m", 1), ("cm", 0.01), ("MM", 1e-3), ("in", 0.0254)])
def test_the_unit_scales_the_body_and_changes_no_region(unit, metres):
    body = make_body(recipe(unit=unit))
    assert body.mesh.vertices.max() == pytest.approx(100 * metres)
    assert (len(body.fixed), len(body.contacts[0].vertices)) == (9, 7)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_from_a_windows_editor_reads_the_same(tmp_path, encoding):
    path = tmp_path / "part.yaml"
    path.write_text(f"---{TEXT}name: Würfel\ncredit:\n", encoding, newline="\r\n")
    assert load_recipe(path).name == "Würfel"
    assert load_recipe(path).markers == parse_recipe(TEXT, path).markers


def test_a_recipe_that_is_copied_from_a_page_reads_the_same():
    pasted, path = "```yaml" + TEXT.replace(" ", "\xa0") + "```", Path("part.yaml")
    assert parse_recipe(pasted, path).written == parse_recipe(TEXT, path).written


def moving(region, box=((0, 0, 0), (1, 1, 1))):
    return {"tip": {"region": region, "reach": {"box": [list(corner) for corner in box]}}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"unit": None}, "unit is required"),
        ({"unit": "ft"}, "unit must be 'm', 'cm', 'mm' or 'in', but is 'ft'"),
        ({"gravty": [0, 0, 1]}, "unknown key 'gravty'. Did you mean 'gravity'"),
        ({"material": {"youngs_modulus": 1}}, "material: .*Did you mean 'young_modulus_pa'"),
        ({"material": {"preset": "foam", "poisson_ratio": 0.5}}, "poisson_ratio: .*give 0.499"),
        ({"material": {"preset": "foam", "poisson_ratio": "0,4"}}, "decimal point.*'0,4'"),
        ({"material": {"preset": "foam", "young_modulus_pa": 0.26}}, "Give pascals"),
        ({"material": {"preset": "jelly"}}, "no preset 'jelly'.*ecoflex_00_30"),
        ({"material": {"poisson_ratio": 0.4}}, "give young_modulus_pa and poisson_ratio"),
        ({"gravity": [0, 0, -9810]}, "m/s2"),
        ({"gravity": [0, "nan", 0]}, r"gravity\[1\] must be a finite number"),
        ({"shape": {"box": [[0, 0, 0], [1, 1, 0]]}}, "no volume"),
        ({"shape": {"file": "a.stl", "vertices": 10**6}}, "shape.vertices .* 50000"),
        ({"fixed": {"box": [[5, 0, 0], [1, 1, 1]]}}, "fixed.box: the lower corner comes first"),
        ({"fixed": {"near_labels": [3]}}, "near_labels and within"),
        ({"markers": {"count": 3, "points": {"a": [0, 0, 0]}}}, "either count or points"),
        ({"markers": {"points": {"a": [0, 0, 0], "b": {"at": [1, 0, 0], "tag": 0}}}}, "tag 0"),
        ({"contacts": moving({"vertices": [98]}, [(0, 0, 0)] * 2)}, "tip never moves"),
    ],
)
def test_a_wrong_recipe_names_its_file_and_key(changes, words):
    with pytest.raises(RecipeError, match=f"^part.yaml: .*{words}"):
        make_body(recipe(**changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"contacts": moving({"box": [[120, 0, 0], [130, 20, 20]]})},
            "tip.region selects no vertex. The box starts at x = 120 mm.*ends at x = 100 mm",
        ),
        ({"contacts": moving({"box": [[0, 0, 0], [10, 20, 20]]})}, "overlaps the clamp"),
        ({"contacts": moving({"vertices": [98]}, [(0, 0, 0), (5000, 1, 1)])}, "Is it in mm"),
        ({"fixed": {"sphere": {"center": [-9, 0, 0], "radius": 1}}}, "nearest vertex is 9 mm"),
        ({"fixed": [{"vertices": [0, 1, 3]}, {"box": [[1, 1, 1], [2, 2, 2]]}]}, r"fixed\[1\]"),
        ({"fixed": {"vertices": [0, 1, 2]}}, "cannot hold the body"),
        ({"fixed": {"vertices": [99]}}, "no vertex 99"),
        ({"fixed": {"group": "base"}}, "no group 'base'"),
        ({"fixed": {"near_labels": [3], "within": 2}}, "needs a label volume"),
        ({"fixed": {"box": [[0, 0, 0], [100, 20, 20]]}}, "nothing can move"),
        ({"markers": {"points": {"a": [400, 0, 0]}}}, "markers.points.a lies 300 mm off"),
    ],
)
def test_a_region_that_does_not_fit_gives_the_bounds(changes, words):
    with pytest.raises(DeformError, match=words) as caught:
        make_body(recipe(**changes))
    assert "from [0, 0, 0] to [100, 20, 20] mm" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "a recipe must hold keys"),
        ("unit: mm\nunit: m", "line 2 .*'unit' is given twice"),
        ("shape:\n\tfile: a", "line 2 .*spaces, not tabs"),
        ("unit: !!python/name:len", "line 1 is not valid YAML"),
        pytest.param("[" * 600, "not valid YAML", id="nested"),
    ],
)
def test_faulty_yaml_is_explained(text, words):
    with pytest.raises(RecipeError, match=words):
        parse_recipe(text, Path("part.yaml"))


def test_a_missing_binary_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(FileError, match=r"part\.yaml"):
        load_recipe(tmp_path / "part.yaml")
    for content, words in ((b"\x89PNG", "UTF-8"), (b"#" * 1_000_001, "1,000,000 characters")):
        (tmp_path / "part.yaml").write_bytes(content)
        with pytest.raises(FileError, match=words):
            load_recipe(tmp_path / "part.yaml")


def test_a_constant_overrides_a_preset_and_a_hardness_gives_a_modulus():
    soft = make_body(recipe(material={"preset": "Ecoflex 00-30", "poisson_ratio": 0.4})).material
    assert (soft.young_modulus, soft.poisson_ratio) == (48e3, 0.4)
    rubber = make_body(recipe(material={"shore_a": 60})).material
    assert rubber.young_modulus == pytest.approx(3.6e6, rel=0.01)


def test_the_shipped_recipes_need_no_other_data():
    bar, liver = (
        make_body(load_recipe(shipped("config", "recipes", f"{name}.yaml")))
        for name in ("bar", "liver")
    )
    assert [len(np.unique(axis)) for axis in bar.mesh.vertices.T] == [11, 3, 3]
    assert bar.mesh.vertices[bar.fixed, 0].tolist() == [0] * 9
    assert liver.mesh.volume == pytest.approx(1023e-6, rel=0.05)
    assert len(liver.mesh.skin.triangles) > 4 * len(liver.mesh.triangles)


def slots(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from slots(value)


ODD_VALUES = [None, "", "x", "\0", -1, 0, 2.5, 1e300, 1e-300, "inf", 10**30, [], {}, [[]], {"a": 1}]


@pytest.mark.filterwarnings("error")
def test_a_mutated_recipe_gives_a_sound_body_or_a_named_error():
    dice, refused = random.Random(0), []
    for _ in range(300):
        changed = copy.deepcopy(KEYS)
        places = list(slots(changed))
        (node, key), (other, other_key) = dice.choice(places), dice.choice(places)
        node[key] = copy.deepcopy(dice.choice([*ODD_VALUES, *[other[other_key]] * 8]))
        try:
            body = make_body(recipe(**changed))
        except DeformError as error:
            refused.append(str(error))
            continue
        assert body.mesh.volume > 0
        assert len(body.free) > 0
        assert not any(set(contact.vertices) & set(body.fixed) for contact in body.contacts)
    assert 100 < len(refused) < 290
    assert all(message.startswith("part.yaml: ") for message in refused)


def test_mutated_text_is_read_or_refused_by_name():
    dice, refused = random.Random(1), []
    for _ in range(300):
        at = dice.randrange(len(TEXT))
        text = TEXT[:at] + dice.choice("[]{}:,&*!?|>'\"%@-\t\n\0") + TEXT[at + dice.randrange(9) :]
        try:
            parse_recipe(text, Path("part.yaml"))
        except RecipeError as error:
            refused.append(str(error))
    assert len(refused) > 150
    assert all(message.startswith("part.yaml: ") for message in refused)
