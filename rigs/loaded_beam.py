"""The measured silicone beam, predicted from its loads."""

from dataclasses import replace

import numpy as np

from deform_estimator.steering.predictor import Patch, Predictor
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe
from rigs.measured import TIPS, read_positions
from rigs.toy import toy_model


def beam_predictions(shared):
    """Predict how the tip markers move from level to settled, from each load alone.

    The load hangs from the top edge of the free end. Return each load's measured moves (6, 3) in
    its two takes, and their errors (6, 3).
    """
    body = make_body(load_recipe(shared / "recipes" / "silicone_beam.yaml"))
    x, _, z = body.mesh.vertices.T
    edge = Patch(np.array([0.1, 0.015, 0.03]), body.mesh.vertices[(x > 0.0999) & (z > 0.0299)], 0)
    predictor = Predictor(replace(toy_model(), body=body), [edge])
    markers = np.array([[100, 15, 36], [100, -6, 24], [100, 36, 6]]) / 1000
    poses = read_positions(shared / "data/eth_silicone_beam/static_poses.csv", "take", "state")
    results = {}
    for load, newtons in (("gravity", 0.0), ("load52", 0.51012), ("load101", 1.00062)):
        predicted = predictor.predict(forces=[[0, 0, -newtons]]).at(markers) - markers
        takes = [(poses[f"{load}_{t}", "held"], poses[f"{load}_{t}", "settled"]) for t in "ab"]
        moved = np.array([[after[n] - before[n] for n in TIPS] for before, after in takes])
        results[load] = moved.reshape(-1, 3), (predicted - moved).reshape(-1, 3)
    return results
