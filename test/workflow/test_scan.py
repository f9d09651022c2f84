import numpy as np
import pytest

from deform_estimator.errors import FileError
from deform_estimator.workflow.recordings.scan import is_scan, read_scan

POINTS = [[1.5, 2, 3], [-4, 5.25, 6]]
NORMALS = [[0, 0, 1], [1, 0, 0]]
ROWS = "1.5 2 3 0 0 1\nnan nan nan 0 0 0\n-4 5.25 6 1 0 0\n"
PLY = "ply\nformat ascii 1.0\nelement vertex 3\n%send_header\n"
PLY %= "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))


@pytest.mark.parametrize(
    ("name", "text", "normals"),
    [
        ("a.ply", PLY + ROWS, NORMALS),
        ("a.XYZ", "//X Y Z Nx Ny Nz\n3\n" + ROWS, NORMALS),
        ("a.xyz", "\ufeffx,y,z,r,g,b\r\n1.5,2,3,255,0,0\r\n-4,5.25,6,9,9,9\r\n", None),
        ("a.xyz", "1,5;2;3\n0;0;0\n0;0;0\n-4;5,25;6\n", None),
        ("a.obj", "v 1.5 2 3\nv -4 5.25 6\n", None),
    ],
)
def test_a_cloud_gives_its_points_without_its_holes(tmp_path, name, text, normals):
    if name.endswith((".ply", ".obj")):
        pytest.importorskip("trimesh")
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert is_scan(tmp_path / name)
    found = read_scan(tmp_path / name)
    assert [None if each is None else each.tolist() for each in found] == [POINTS, normals]


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_is_read_in_each_encoding(tmp_path, encoding):
    pypcd4 = pytest.importorskip("pypcd4")
    fields = "x", "y", "z", "normal_x", "normal_y", "normal_z"
    rows = np.tile(np.loadtxt(ROWS.splitlines()), (50, 1))
    cloud = pypcd4.PointCloud.from_points(rows, fields, [np.float32] * 6)
    cloud.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    assert [each.tolist() for each in read_scan(tmp_path / "a.pcd")] == [POINTS * 50, NORMALS * 50]


def test_a_text_pcd_may_be_padded_with_spaces_and_tabs(tmp_path):
    pytest.importorskip("pypcd4")
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\n"
    (tmp_path / "a.pcd").write_text(f"{header}POINTS 2\nDATA ascii\n 1  2 3 \n4\t5\t6\n  \n")
    assert read_scan(tmp_path / "a.pcd")[0].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj"])
def test_a_surface_is_sampled_by_area_with_its_normals(tmp_path, kind):
    box = pytest.importorskip("trimesh").creation.box([1, 2, 4])
    box.export(tmp_path / f"a.{kind[:3]}", kind)
    points, normals = read_scan(tmp_path / f"a.{kind[:3]}")
    assert np.abs(normals).mean(axis=0) == pytest.approx(np.array([8, 4, 2]) / 14, abs=0.002)
    assert np.allclose((points * normals).sum(axis=1), np.abs(normals) @ [0.5, 1, 2])


def test_an_empty_foreign_or_huge_scan_is_refused(tmp_path):
    pytest.importorskip("pypcd4")
    for name, cause in [("a.xyz", "no points"), ("a.pcd", "as PCD"), ("a.ply", "as PLY")]:
        (tmp_path / name).write_text("some text\n")
        with pytest.raises(FileError, match=cause):
            read_scan(tmp_path / name)
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(FileError, match="limit"):
        read_scan(tmp_path / "huge.stl")
