"""The simulator's `generate_dataset` service."""

from importlib.util import find_spec

import pytest
from diagnostic_msgs.msg import DiagnosticArray

from deform_estimator.core.storage import load_dataset
from deform_estimator.nodes.messages.conversions import report_values

pytestmark = pytest.mark.ros

RECIPE = """
unit: mm
shape: {box: [[0, 0, 0], [60, 20, 20]], vertices: 30}
material: {young_modulus_pa: 1.0e+5, poisson_ratio: 0.4}
fixed: {box: [[-1, -1, -1], [1, 21, 21]]}
contacts: anywhere
markers: {count: 3}
solver: {element: linear}
training: {samples: 200}
"""


def test_a_data_set_is_generated_in_the_background_with_progress(graph, tmp_path):
    recipe, dataset = tmp_path / "a recipe.yaml", tmp_path / "data.npz"
    reports = graph.listen(DiagnosticArray, "generation")
    graph.start("simulator", recipe=recipe, dataset=dataset, observations_only=True, paused=True)
    if find_spec("numba") is None:
        assert "[build]" in graph.call("generate_dataset").message
        return
    assert f"{recipe} does not exist" in graph.call("generate_dataset").message

    def ended():
        return reports and reports[-1].status[0].message != "running"

    recipe.write_text(RECIPE.replace("material", "materiel"))
    assert graph.call("generate_dataset").success
    graph.wait_for(ended)
    assert reports[-1].status[0].message == "failed"
    assert "materiel" in report_values(reports[-1])["reason"]

    reports.clear()
    recipe.write_text(RECIPE)
    assert graph.call("generate_dataset").success
    assert graph.call("step").success
    graph.wait_for(ended)
    values = report_values(reports[-1])
    assert reports[-1].status[0].message == "done"
    assert values["done"] == values["total"]
    assert len(load_dataset(dataset).samples) > 100
