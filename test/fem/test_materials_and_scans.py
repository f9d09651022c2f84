from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("numba")
pytest.importorskip("pydantic")

from bodies import DEFAULT, DOWN, beam, tip

from deform_estimator.core.body import Material, MaterialRegion
from deform_estimator.core.dataset import Action
from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.resources import shipped
from deform_estimator.core.storage import load_dataset, save_dataset
from deform_estimator.errors import DeformError
from deform_estimator.fem.solver import Solver
from deform_estimator.workflow.generate import generate
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe, parse_recipe

BLOCK = "unit: mm\nshape: {box: [[0, 0, 0], [60, 60, 40]], vertices: 48%s}\n"
SCAN = BLOCK % ", under_gravity: true" + "material: {preset: liver}\n"


def body_of(text):
    return make_body(parse_recipe(text, Path("part.yaml")))


def stiffened(body, where):
    tets = np.flatnonzero(where(body.mesh.vertices[body.mesh.tets].mean(axis=1)))
    return replace(body, regions=(MaterialRegion(tets, Material(1e7, 0.0)),))


def tip_move(body, force):
    solution = Solver(body).solve(Loading((Grip(tip(body), force=np.array(force)),)))
    return solution.displacements[tip(body)].mean(axis=0)


def test_two_materials_in_series_stretch_and_bend_as_beam_theory_says():
    body = stiffened(beam((0.4, 0.02, 0.02), 189, 0.0), lambda at: at[:, 0] < 0.2)
    assert tip_move(body, [0.1, 0, 0])[0] == pytest.approx(0.05 / 0.001 * 1.1e-6, rel=0.002)
    deflection = 1e-3 / (3 * 0.02**4 / 12) * ((0.4**3 - 0.2**3) / 1e7 + 0.2**3 / 1e6)
    assert tip_move(body, [0, 0, 1e-3])[2] == pytest.approx(deflection, rel=0.01)


def test_two_layers_bend_about_the_neutral_axis_of_a_composite_beam():
    body = stiffened(beam((0.4, 0.02, 0.02), 189, 0.0), lambda at: at[:, 2] < 0.01)
    moduli, heights = np.array([1e7, 1e6]), np.array([0.005, 0.015])
    neutral = moduli @ heights / moduli.sum()
    rigidity = moduli @ (0.02 * 0.01**3 / 12 + 0.02 * 0.01 * (heights - neutral) ** 2)
    assert tip_move(body, [0, 0, 1e-3])[2] == pytest.approx(1e-3 * 0.4**3 / 3 / rigidity, rel=0.01)


def test_the_stress_free_shape_of_a_sagged_cantilever_is_the_straight_one():
    straight = beam(vertices=200, modulus=1e5, gravity=DOWN)
    sag = Solver(straight).solve(straight.loading()).displacements
    mesh = TetMesh(straight.mesh.vertices + sag, straight.mesh.tets)
    scan = replace(straight, mesh=mesh, under_gravity=True)
    solver = Solver(scan)
    weightless = solver.solve(Loading())
    assert np.abs(sag).max() > 0.05
    assert np.abs(weightless.displacements + sag).max() < 0.02 * np.abs(sag).max()
    assert np.abs(solver.solve(scan.loading(), weightless).displacements).max() < 1e-6


def test_gravity_gives_the_scan_back_from_the_stress_free_liver():
    liver = make_body(load_recipe(shipped("config", "recipes", "liver.yaml")))
    solver = Solver(liver)
    weightless = solver.solve(replace(liver.loading(), gravity=np.zeros(3), support=None))
    assert np.abs(weightless.displacements).max() > 0.005
    assert np.abs(solver.solve(liver.loading(), weightless).displacements).max() < 1e-6


def test_a_free_scan_stands_on_a_table_and_is_taller_without_its_weight():
    body = body_of(SCAN.replace("liver}", "liver, poisson_ratio: 0}") + "gravity: [0, 0, -9.81]")
    bottom, top = (np.flatnonzero(np.isclose(body.mesh.vertices[:, 2], z)) for z in (0, 0.04))
    np.testing.assert_array_equal(body.supported, bottom)
    dataset = generate(body, DEFAULT, samples=30, jobs=1)
    assert not dataset.samples.displacements[dataset.samples.action == Action.ALONE].any()
    moves = Solver(body).solve(Loading((Grip(bottom),))).displacements
    assert moves[top, 2].mean() == pytest.approx(1060 * 9.81 * 0.04**2 / (2 * 6.4e3), rel=0.05)


def test_regions_override_the_bodys_keys_and_are_stored(tmp_path):
    regions = "[{region: {box: [[0, 0, 0], [20, 60, 40]]}, young_modulus_pa: 64000}]"
    body = body_of(
        SCAN.replace("liver}", f"liver, regions: {regions}}}") + "gravity: [0, 0, -9.81]"
    )
    save_dataset(generate(body, DEFAULT, samples=2, jobs=1), tmp_path / "data.npz")
    stored = load_dataset(tmp_path / "data.npz").body
    (region,) = stored.regions
    assert region.material == replace(body.material, young_modulus=64000)
    assert TetMesh(stored.mesh.vertices, stored.mesh.tets[region.tets]).volume == pytest.approx(
        48e-6
    )
    assert stored.under_gravity
    np.testing.assert_array_equal(stored.supported, body.supported)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SCAN, "under_gravity needs gravity"),
        (SCAN + "gravity: [0, 0, -9.81]\nsupport: {vertices: [0]}", "support cannot hold"),
        (
            BLOCK % "" + "material: {preset: foam, regions: {region: {vertices: [0]}}}",
            r"regions\[0\].region selects no tetrahedron",
        ),
    ],
)
def test_a_scan_or_a_region_that_makes_no_sense_is_refused(text, cause):
    with pytest.raises(DeformError, match=cause):
        Solver(body_of(text))


def test_a_scan_that_could_not_stand_in_its_clamp_is_taken_to_rest_on_its_underside(caplog):
    tower = SCAN.replace("60, 60, 40", "20, 20, 200") + "fixed: {box: [[0, 0, 0], [20, 20, 1]]}\n"
    assert len(body_of(tower + "gravity: [0, 0, 9.81]").supported) == 0
    lying = body_of(tower + "gravity: [9.81, 0, 0]")
    assert np.allclose(lying.mesh.vertices[lying.supported, 0], 0.02)
    assert "whole underside" in caplog.text
