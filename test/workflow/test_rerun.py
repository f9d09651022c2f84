import cv2
import numpy as np
import pytest
from filming import numbers, rows_of, run

import deform_estimator as de
from deform_estimator.core.storage import load_model
from deform_estimator.vision.rerun_log import RerunLog

chunks = pytest.importorskip("rerun.chunk")


def logged(path, entity, column):
    """Return what a recording holds in one column, by frame, and the times of those frames."""
    found = {}
    for chunk in chunks.RrdReader(path).stream():
        if (
            chunk.entity_path == entity
            and column in (table := chunk.to_record_batch()).schema.names
        ):
            for row in table.select(["frame", "time", column]).to_pylist():
                found[row["frame"]] = row[column], row["time"].total_seconds()
    return found


def test_the_recording_holds_the_images_the_cloud_and_the_tables_shapes(
    shared, tmp_path, monkeypatch
):
    monkeypatch.chdir(shared / "everyday/frames_paired_by_position")
    line = "estimate sponge rgb --depth d --camera-info cam.yaml --in-input-frame"
    file = tmp_path / "run.rrd"
    RerunLog(file).close()  # an older recording, which is replaced
    assert file.stat().st_size
    assert run(*line.split(), "-o", tmp_path / "out.csv", "--rerun", file) == 0
    rows, mesh = rows_of(tmp_path / "out.csv"), load_model("sponge").body.mesh
    table = numbers(rows, [*"xyz", "sigma"]).reshape(7, -1, 4)[3]

    images = logged(file, "/world/camera/image", "EncodedImage:blob")
    assert [images[n][1] for n in range(7)] == pytest.approx(np.arange(7) / 30, abs=1e-5)
    assert sorted(logged(file, "/depth", "DepthImage:buffer")) == [0, 1, 2, 3]
    corners = np.array(logged(file, "/world/objects/sponge", "Mesh3D:vertex_positions")[3][0])
    assert corners == pytest.approx(table[mesh.triangles.ravel(), :3] / 1000, abs=1e-6)
    cloud = np.array(logged(file, "/world/camera/cloud", "Points3D:positions")[3][0])
    nearest = corners[corners[:, 2].argmin()]
    assert np.linalg.norm(cloud - nearest, axis=1).min() < 0.006
    (sigma,), _ = logged(file, "/sigma_mm/sponge", "Scalars:scalars")[3]
    assert sigma == pytest.approx(np.sqrt(np.mean(table[:, 3] ** 2)), rel=1e-4)
    assert logged(file, "/status/sponge", "TextLog:text")[0][0][0].startswith(rows[0]["status"])


@pytest.mark.parametrize("several", [False, True])
def test_a_live_loop_logs_its_shapes(shared, tmp_path, several):
    folder, file = shared / "everyday/calibration_bare_matrix", tmp_path / "live.rrd"
    kind, models = (de.Scene, ["sponge", "sponge"]) if several else (de.Follower, "sponge")
    follower = kind(models, folder / "cam_K.txt", rerun=file)
    for paths in zip(*(sorted((folder / name).iterdir()) for name in ("rgb", "d")), strict=True):
        shapes = follower.update(*(cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths))
    follower.close()
    shape = shapes[0] if several else shapes
    corners, time = logged(file, "/world/objects/sponge", "Mesh3D:vertex_positions")[1]
    assert np.array(corners) == pytest.approx(shape.vertices[shape.triangles.ravel()], abs=1e-6)
    assert time == pytest.approx(1 / 30, abs=1e-5)
    if several:
        assert logged(file, "/status/sponge_2", "TextLog:text")[0][0][0].startswith("lost: ")


def test_a_table_has_no_images_to_log(tmp_path, capsys):
    assert run("estimate", "bar", tmp_path / "markers.csv", "--rerun", tmp_path / "a.rrd") == 2
    assert "takes only a recording" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
