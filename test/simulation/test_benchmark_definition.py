"""The default stream of each shipped model is a benchmark stream."""

import numpy as np
import pytest

from deform_estimator.core.storage import load_model
from deform_estimator.simulation.stream import MockStream


@pytest.mark.parametrize(("name", "least_motion"), [("bar", 0.015), ("liver", 0.005)])
def test_the_object_moves_far_and_the_gripper_often_hides_two_markers(name, least_motion):
    model = load_model(name)
    stream = MockStream(model)
    scene = stream.scene
    instants = [scene.at(index / 30) for index in range(0, stream.cycle, 7)]
    moved = np.array([each.vertices for each in instants]) - scene.home.apply(scene.rest)
    hidden = np.array([scene.hidden(each) for each in instants])
    twice = hidden[:, : len(model.markers.on_object)].sum(axis=1) >= 2
    for part in (np.s_[:], np.s_[: 300 // 7]):  # whole, and its first ten seconds
        assert np.sqrt(np.square(moved[part]).sum(axis=2).mean()) >= least_motion
        assert twice[part].mean() >= 0.2
    assert not hidden[0].any()
    pixels = stream.camera.project(np.array([each.vertices for each in instants]))
    assert ((pixels > 0) & (pixels < [640, 480])).all()
