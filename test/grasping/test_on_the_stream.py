import numpy as np
import pytest

from deform_estimator.core.mesh import Surface
from deform_estimator.core.storage import load_model
from deform_estimator.simulation.stream import MockStream
from rigs.grasp_trial import holds, try_grasps
from rigs.mock_run import follow
from rigs.toy import SIDE, toy_body


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([0.1, 0.02, SIDE + 0.0019], True),
        ([0.1, 0.02, SIDE + 0.0021], False),
        ([0.1, 0.02, SIDE - 0.0021], False),
        ([0.1 + 0.49 * SIDE, 0.02, SIDE], True),
        ([0.1 + 0.51 * SIDE, 0.02, SIDE], False),
        ([0.1, -0.003, SIDE], False),
    ],
)
def test_a_grasp_holds_within_2_mm_and_the_friction_cone(second, expected):
    mesh = toy_body().mesh
    contacts = np.array([[0.1, 0.02, 0.0], second])
    assert holds(contacts, Surface(mesh.vertices, mesh.triangles), np.arctan(0.5)) == expected


def test_grasps_on_the_bent_bar_hold_where_those_on_its_rest_shape_miss():
    stream = MockStream(load_model("bar"))
    frames = map(stream.frame, range(0, stream.cycle, 37))
    figures = try_grasps(stream.model, follow(stream, frames), least_move=0.05)
    assert figures["frames"] >= 40
    assert figures["best_on_estimate"] >= 0.95
    assert figures["all_on_rest"] < 0.5 < figures["all_on_estimate"]
