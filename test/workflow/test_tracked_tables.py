from pathlib import Path

import numpy as np
import pytest
from filming import run

from deform_estimator.optics.camera import Camera
from deform_estimator.workflow.recordings.shot import Reading
from deform_estimator.workflow.replay.table import table_observations
from deform_estimator.workflow.tables import read_frames

CASE = Path(__file__).parents[1] / "faults/kalibr_camchain"


def observed(path, camera=None, **reading):
    table = read_frames(path, "mm")
    return next(table_observations(table, {"0": 0, "1": 1}, camera, Reading(**reading)))[1]


def test_rays_come_back_from_tracks_table_without_a_calibration(tmp_path):
    lens = "--camera-info", CASE / "camchain.yaml"
    assert run("track", CASE / "colour.png", *lens, "-o", tmp_path / "tags.csv") == 0
    seen = observed(tmp_path / "tags.csv")
    rays = [[-0.075 / 0.3, -0.0281 / 0.3, 1], [0.075 / 0.4, 0.0575 / 0.4, 1]]
    np.testing.assert_allclose(seen.positions, rays, atol=0.1 / 160)
    assert np.isinf(seen.sigma_along).all()
    assert (np.abs(160 * seen.sigma_across - 0.25) < 0.24).all()  # a part of a pixel


def test_a_table_of_seven_columns_gets_the_documented_deviations(tmp_path):
    path = tmp_path / "tags.csv"
    path.write_text("frame,marker,u,v,x,y,z\n0,0,320,240,0,0,0.5\n0,1,420,240,,,\n")
    seen = observed(path)
    assert (seen.sigma_across[0], seen.sigma_along[0]) == pytest.approx((0.5 * 0.15 / 600, 0.01))
    assert np.isnan(seen.positions[1]).all()
    seen = observed(path, Camera(640, 480, [500, 0, 320, 0, 500, 240, 0, 0, 1]), depth_error=0.004)
    assert (seen.sigma_across[0], seen.sigma_along[0]) == pytest.approx((0.5 * 0.15 / 500, 0.002))
    assert seen.positions[1].tolist() == [0.2, 0, 1]
