"""Folders and files as people bring them, each with its command and its true result."""

import json
import re

import numpy as np
import pytest
from filming import numbers, rows_of, run
from scipy.spatial import KDTree

from deform_estimator.core.estimate import Status
from deform_estimator.errors import FileError, ShapeError
from deform_estimator.workflow.tables import read_frames


@pytest.fixture
def estimate(shared, tmp_path, monkeypatch):
    """Run a case's command. Return what is expected, each frame's status, and its error in mm."""

    def estimated(case, *options):
        monkeypatch.chdir(folder := shared / "everyday" / case)
        expected = json.loads((folder / "expect.json").read_text())
        command = expected["commands"][0].replace("out.csv", str(tmp_path / "out.csv"))
        assert run(*command.split(), *options) == 0
        rows, truth = rows_of(tmp_path / "out.csv"), np.array(expected["truth_mm"])
        count = truth.shape[1]
        errors = [  # the sponge is symmetric, so any corner may stand for another
            np.sqrt(np.mean(KDTree(true).query(np.nan_to_num(found))[0] ** 2))
            for true, found in zip(truth, numbers(rows).reshape(-1, count, 3), strict=False)
        ]
        return expected, [Status(row["status"]) for row in rows[::count]], errors

    return estimated


@pytest.mark.parametrize(
    "line",
    [
        "calibration_bare_matrix",
        "calibration_by_columns",
        "depth_along_ray --depth-along-ray",
        "depth_npy",
        "depth_other_scale --depth-unit 0.2mm",
        "depth_smaller_than_colour",
        "frames_decimal_stamps",
        "frames_one_dropped",
        "frames_one_folder",
        "frames_paired_by_position",
        "scan_faces_to_origin",
        "scan_old_pcd",
        "scan_other_format",
        "scan_pcl_binary_ply",
    ],
)
def test_an_everyday_input_gives_its_true_shapes(estimate, line):
    if line == "scan_other_format":
        pytest.importorskip("trimesh")
    assert_true_shapes(*estimate(*line.split()))


def assert_true_shapes(expected, statuses, errors):
    assert len(errors) == len(expected["truth_mm"])
    assert all(status.usable for status in statuses[: len(errors)])
    assert max(errors) < expected["within_mm"]


@pytest.mark.parametrize(
    "case", ["calibration_other_size", "depth_along_ray", "depth_not_aligned", "depth_other_scale"]
)
def test_a_fault_of_the_camera_is_named_and_gives_no_shape(estimate, capsys, case):
    expected, statuses, _ = estimate(case, "--json")
    assert set(statuses) == {Status.LOST}
    (cause,) = json.loads(capsys.readouterr().out)["reasons"]["lost"]
    assert cause["code"] == "camera_fault"
    assert re.search(expected["or_says"], cause["reason"])


def test_an_object_that_is_larger_than_its_mesh_is_measured(estimate, capsys):
    assert_true_shapes(*estimate("object_larger_than_mesh", "--json"))
    (cause,) = json.loads(capsys.readouterr().out)["reasons"]["degraded"]
    assert cause["code"] == "size_differs"
    sides = [float(side) for side in re.findall(r"\d+", cause["reason"])[:3]]
    # It was enlarged about its centre, so 2 of its 44 mm lie inside the table.
    assert sides == pytest.approx([132, 88, 42], abs=1.5)


@pytest.mark.parametrize(("name", "frames"), [("units_per_point", 3), ("first_frame_zero", 32)])
def test_c3d_is_read_whole_and_in_its_unit(shared, tmp_path, name, frames):
    pytest.importorskip("c3d")
    file = shared / f"everyday/{name}.c3d"
    first = [frame.positions[0] for frame in read_frames(file, "m")]
    assert first == pytest.approx((np.arange(frames)[:, None] + [0, 1, 2]) / 1000)
    (tmp_path / "cut.c3d").write_bytes(file.read_bytes()[: 2048 + 48 * frames - 9])
    with pytest.raises(FileError, match=re.escape(f"after {frames - 1} of {frames} frames")):
        read_frames(tmp_path / "cut.c3d", "m")


def test_a_binary_gmsh_file_that_is_not_read_gets_its_remedy(shared):
    pytest.importorskip("meshio")
    from deform_estimator.meshing.formats.reading import read_cells

    with pytest.raises(ShapeError, match="save it as ASCII"):
        read_cells(shared / "everyday/gmsh41_binary_save_all.msh")
