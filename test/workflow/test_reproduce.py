import csv

import numpy as np
import pytest
from filming import run

from rigs.toy import toy_body, toy_layout, toy_samples

pytest.importorskip("torch")

from deform_estimator.core.dataset import Dataset
from deform_estimator.paper import contenders
from deform_estimator.paper.plan import Effort, plan_trials
from deform_estimator.paper.scoring import rmse, run_trial
from deform_estimator.paper.sets import SETS, find_set
from deform_estimator.scenarios.plan import plan_paths
from deform_estimator.workflow.recipes.body import make_body


@pytest.mark.parametrize(
    ("name", "samples", "tolerance", "fixed", "observed", "contacts"),
    [
        ("RPP1", 35_301, 0, 9, 3, 1),
        ("Liver1", 6_089, 0.01, 34, 9, 1),
        ("RPP6", 6 * 4_200, 0.05, 9, 3, 6),
        ("Liver6", 6 * 4_200, 0.05, 34, 9, 6),
    ],
)
def test_the_sets_have_the_paper_s_sizes(name, samples, tolerance, fixed, observed, contacts):
    recipe = find_set(name).recipe()
    body = make_body(recipe)
    paths = plan_paths(body, None, 0, np.zeros_like(body.mesh.vertices))
    assert sum(map(len, paths)) == pytest.approx(samples, rel=tolerance)
    assert len(body.fixed) == fixed
    assert (len(recipe.markers.points), len(body.contacts)) == (observed, contacts)


def test_each_round_tests_every_sample_once_and_rounds_differ():
    samples = toy_samples(toy_body())
    trials = plan_trials(SETS[0], 1, Effort(repeats=2, studies=False))
    tests = np.array([trial.held_out(samples) for trial in trials]).reshape(3, 2, 5, -1)
    assert (tests.sum(axis=2) == 1).all()
    assert (tests == tests[0]).all()
    assert (tests[0, 0] != tests[0, 1]).any()


def test_a_method_of_one_s_own_is_scored_on_a_region_that_it_never_saw(monkeypatch):
    body = toy_body()
    samples, taught = toy_samples(body), []

    def never_moves(lesson):
        taught.extend(lesson.training.patch)
        return lambda moves: np.zeros((len(moves), 99, 3))

    monkeypatch.setitem(contenders.CONTENDERS, "mine", never_moves)
    trials = plan_trials(find_set("rpp6"), 6, Effort(regions_left_out=3))
    (trial,) = [t for t in trials if (t.study, t.network, t.fold) == ("region", "mine", 2)]
    score = run_trial(trial, Dataset(body, samples, np.zeros((99, 3))), toy_layout())
    moved = samples.displacements[samples.patch == 2][:, 9:]
    assert set(taught) == {0, 1, 3, 4, 5}
    assert rmse([score]) == pytest.approx(np.sqrt(3 * np.mean(moved**2)))


def test_a_quick_run_writes_everything_and_resumes(tmp_path):
    assert run("reproduce", "--quick", "--jobs=1", "-o", tmp_path) == 0
    table = (tmp_path / "table.csv").read_text()
    rows = {(row["set"], row["network"]): row for row in csv.DictReader(table.splitlines())}
    assert list(rows) == [(s.name, name) for s in SETS for name in ("paper", "linear", "robust")]
    for each in SETS:
        linear, robust = (rows[each.name, name] for name in ("linear", "robust"))
        assert float(robust["rmse_vertex_mm"]) < float(linear["rmse_vertex_mm"]) < 2
    figures = sorted(int(path.name[3:5]) for path in tmp_path.glob("fig*.png"))
    assert figures == [3, 4, 6, 7, 8, 9, 10, 11, 12]
    assert {path.stem for path in tmp_path.glob("*.csv")} == {
        "table",
        "noise",
        "regions",
        "schemes",
    }

    for network in ("linear", "paper"):
        next(tmp_path.glob(f"work/RPP6-*/folds-{network}-*")).unlink()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/*/*")}
    assert run("reproduce", "--quick", "--jobs=2", "--set", "RPP6", "-o", tmp_path) == 0
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert len(list(tmp_path.glob("work/*/*"))) == len(kept) + 2
    assert set((tmp_path / "table.csv").read_text().splitlines()) < set(table.splitlines())
