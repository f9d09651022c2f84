import json

import cv2
import numpy as np
import pytest
from filming import numbers, rows_of, run

from benchmarks.films.measures import deformation, residual_and_spill
from deform_estimator.core.storage import load_model
from deform_estimator.optics.calibration import load_camera

pytest.importorskip("numba")


def test_real_depth_does_not_bend_a_rigid_cube(shared, tmp_path, capsys):
    data, model, table = shared / "data/rgbd_cube", tmp_path / "cube.npz", tmp_path / "out.csv"
    assert run("build", shared / "recipes/rgbd_cube.yaml", "-o", model) == 0
    capsys.readouterr()
    video = data / "colour", "--depth", data / "depth", "--camera-info", data / "camera.yaml"
    assert run("estimate", model, *video, "--in-input-frame", "-o", table, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    files = sorted((data / "depth").iterdir())
    assert summary["frames"] == len(files)
    assert summary["ok"] + summary["degraded"] >= 0.95 * len(files), summary

    mesh, camera = load_model(model).body.mesh, load_camera(data / "camera.yaml")
    rows, count = rows_of(table), len(mesh.vertices)
    shapes, bends, residuals = numbers(rows).reshape(-1, count, 3) / 1000, [], []
    for file, shape, row in zip(files, shapes, rows[::count], strict=True):
        if row["status"] in ("ok", "degraded"):
            depth = cv2.imread(str(file), cv2.IMREAD_UNCHANGED) / 1000
            bends.append(deformation(shape, mesh.vertices))
            residuals.append(residual_and_spill(camera, depth, shape, mesh.triangles)[0])
    bend, residual = 1000 * np.quantile([bends, residuals], 0.95, axis=1)
    print(f"95th percentiles: false deformation {bend:.2f} mm, residual {residual:.2f} mm")
    assert np.mean(np.less(bends, 0.0015) & np.less(residuals, 0.0045)) >= 0.95
