import json

import numpy as np
import pytest
import yaml
from filming import numbers, rows_of, run
from watching import moved, rms

from deform_estimator import Estimator
from deform_estimator.core.observation import Observation
from deform_estimator.core.pose import Pose
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.workflow.tables import write_table

RECIPE = """
unit: cm
shape: {box: [[0, 0, 0], [10, 2, 2]], vertices: 24}
material: {young_modulus_pa: 1e6, poisson_ratio: 0.4}
solver: {element: linear}
fixed: {box: [[-1, -1, -1], [0.1, 3, 3]]}
contacts:
  tip: {region: {box: [[9.9, -1, -1], [11, 3, 3]]}, reach: {box: [[-0.1, -2, -2], [0.1, 2, 2]]}}
markers: {points: {end: [10, 1, 2], middle: [6, 0, 1]}}
training: {samples: 800}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("numba")
    folder = tmp_path_factory.mktemp("rod")
    (folder / "rod.yaml").write_text(RECIPE)
    assert (
        run("build", folder / "rod.yaml", "-o", folder / "rod.npz", "--steps=60", "--jobs=1") == 0
    )
    return folder


def retrain(folder, tmp_path, old, new):
    (tmp_path / "new.yaml").write_text(RECIPE.replace(old, new))
    dataset = folder / "rod.dataset.npz"
    return run("train", tmp_path / "new.yaml", dataset, "-o", tmp_path / "new.npz", "--steps=60")


def test_info_gives_the_shipped_bars_markers_in_id_order(capsys):
    assert run("info", "bar", "--json") == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["unit"], info["vertices"], len(info["markers"])) == ("mm", 99, 8)
    positions = [*info["markers"].values(), *info["fixture_markers"].values()]
    np.testing.assert_allclose(positions, 1000 * Estimator.load("bar").model.markers.positions)


def test_evaluate_measures_a_larger_error_with_more_noise(capsys):
    errors = []
    for noise in (0.1, 2):
        assert run("evaluate", "bar", "--noise", noise, "--json") == 0
        errors.append(json.loads(capsys.readouterr().out)["rmse_vertex_mm"])
    assert errors[1] > 2 * errors[0]


def test_build_writes_a_model_with_its_report_sheet_and_data_set(folder):
    names = {"rod.yaml", "rod.npz", "rod.report.html", "rod.markers.pdf", "rod.dataset.npz"}
    assert {path.name for path in folder.iterdir()} == names
    model = Estimator.load(folder / "rod.npz").model
    assert model.errors["rmse_vertex_mm"] < 0.05 * model.errors["rms_displacement_mm"]


def test_a_moved_marker_needs_no_new_fem(folder, tmp_path):
    assert retrain(folder, tmp_path, "[6, 0, 1]", "[4, 1, 2]") == 0
    assert Estimator.load(tmp_path / "new.npz").model.markers.on_object[1].position[0] == 0.04


def test_a_network_that_does_not_help_is_named_and_left_unused(
    folder, tmp_path, monkeypatch, capsys
):
    from deform_estimator.workflow import training

    def poorly(*arguments, train=training.train_robust):
        weights = train(*arguments)
        return weights | {"bias2": weights["bias2"] + 3}

    monkeypatch.setattr(training, "train_robust", poorly)
    assert retrain(folder, tmp_path, "", "") == 0
    assert run("info", tmp_path / "new.npz") == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.count("no better than the linear solve") == 2
    assert "no better than the linear solve" in (tmp_path / "new.report.html").read_text()
    estimator = Estimator.load(tmp_path / "new.npz")
    row = estimator.model.errors["by_hidden"][0]
    assert row["network_mm"] == row["linear_mm"]
    assert np.abs(estimator.estimate(estimator.model.markers.positions).displacements).max() < 1e-6


def test_the_paper_network_needs_every_marker(folder, tmp_path):
    pytest.importorskip("torch")
    assert retrain(folder, tmp_path, "samples: 800", "network: paper") == 0
    estimator = Estimator.load(tmp_path / "new.npz")
    positions = estimator.model.markers.positions + np.array([[0, 0.01, 0], [0, 0.0064, 0]])
    estimate = estimator.estimate(positions)
    assert estimate.status == "ok"
    assert estimate.displacements[:, 1].max() == pytest.approx(0.01, abs=0.001)
    live, unstated = LiveEstimator(estimator.model, Pose()), np.full(2, np.nan)
    for stamp in (0.0, 0.1):
        followed = live.update(Observation(np.arange(2), positions, unstated, unstated, stamp))
    assert followed.estimate.status == "ok"
    np.testing.assert_allclose(followed.estimate.vertices, estimate.vertices, atol=5e-4)
    assert estimator.estimate(positions + np.array([0, 0.1, 0])).status == "unreliable"
    positions[1] = np.nan
    assert estimator.estimate(positions).status == "lost"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.4}", "0.45}", "differs in its material"),
        ("[10, 2, 2]]", "[10, 4, 2]]", "differs in its shape"),
        ("[6, 0, 1]", "[60, 0, 10]", "markers.points.middle lies 50.64 cm"),
        ("end: [10, 1, 2], middle: [6, 0, 1]", "base: [0, 1, 1]", "no marker moves"),
    ],
)
def test_a_recipe_that_does_not_suit_the_data_is_refused(folder, tmp_path, capsys, old, new, cause):
    assert retrain(folder, tmp_path, old, new) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "new.npz").exists()


def test_a_free_objects_markers_give_its_shape_in_its_own_frame_or_in_theirs(tmp_path):
    pytest.importorskip("numba")
    recipe = {key: yaml.safe_load(RECIPE)[key] for key in ("unit", "shape", "material", "solver")}
    points = {"a": [1, 1, 2], "b": [4, 0, 1], "c": [6, 1, 2], "d": [9, 0, 1]}
    recipe |= {"markers": {"points": points}, "training": {"samples": 300}}
    part, model, table, out = (tmp_path / n for n in ("f.yaml", "f.npz", "in.csv", "out.csv"))
    part.write_text(yaml.safe_dump(recipe))
    assert run("build", part, "-o", model, "--steps=60", "--jobs=1") == 0
    assert run("markers", model, "-o", tmp_path / "sheet.pdf") == 0
    pose = moved((0.3, -1.0, 0.5), (20, -10, 50))  # in the recipe's centimetres
    rows = ([0, name, *pose.apply(np.array(point))] for name, point in points.items())
    write_table(table, ["frame", "marker", *"xyz"], rows)
    rest = 100 * Estimator.load(model).model.body.mesh.vertices
    for options, expected in (([], rest), (["--in-input-frame"], pose.apply(rest))):
        assert run("estimate", model, table, *options, "-o", out) == 0
        assert rms(numbers(rows_of(out)) - expected) < 0.05


def test_training_never_replaces_its_data_set(folder, capsys):
    dataset = folder / "rod.dataset.npz"
    assert run("train", folder / "rod.yaml", dataset, "-o", dataset) == 2
    assert "would be overwritten" in capsys.readouterr().err
