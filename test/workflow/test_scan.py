import struct

import numpy as np
import pytest

from deform_estimator.errors import FileError
from deform_estimator.meshing.formats.ply import read_ply
from deform_estimator.workflow.recordings.scan import is_scan, read_scan

POINTS = [[1.5, 2, 3], [-4, 5.25, 6]]
ROWS = "1.5 2 3 0 0 1\nnan nan nan 0 0 0\n-4 5.25 6 1 0 0\n"
PLY = "ply\nformat ascii 1.0\nelement vertex 3\n%send_header\n"
PLY %= "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ply", PLY + ROWS),
        ("a.ply", PLY + ROWS.replace(".", ",")),
        ("a.XYZ", "//X Y Z Nx Ny Nz\n3\n" + ROWS),
        ("a.xyz", "\ufeffx,y,z,r,g,b\n1.5,2,3,255,0,0\n-4,5.25,6,9,9,9\n"),
        ("a.xyz", "1,5;2;3\n0;0;0\n0;0;0\n-4;5,25;6\n"),
        ("a.xyz", '"1.5","2","3"\n"-4","5.25","6"\n'),
        ("a.xyz", '"1,5","2","3"\n"-4","5,25","6"\n'),
        ("a.xyz", "Id;X (mm);Y (mm);Z (mm)\n1;1,5;2;3\n2;-4;5,25;6\n"),
        ("a.xyz", "# z y x\n3 2 1.5\n6 5.25 -4\n"),
        ("a.obj", "v 1,5 2 3\nv -4 5,25 6\n"),
        ("a.asc", "1.5 2 3 left lobe\n-4 5.25 6\n"),
        ("a.pcd", "# .PCD v.5\nCOLUMNS x y z a b c\nPOINTS 3\nDATA ascii\n" + ROWS),
        ("a.obj", 'v 1.5 2 3\n  v "-4"\t5.25 6\n'),
    ],
)
def test_a_cloud_gives_its_points_without_its_holes(tmp_path, name, text, newline):
    if name.endswith(".obj"):
        pytest.importorskip("trimesh")
    (tmp_path / name).write_text(text, encoding="utf-8", newline=newline)
    assert is_scan(tmp_path / name)
    assert read_scan(tmp_path / name).tolist() == POINTS


@pytest.mark.parametrize("order", ["<", ">"])
def test_ply_may_have_mixed_faces_and_elements_of_its_own(order):
    form = "binary_little_endian" if order == "<" else "binary_big_endian"
    header = f"ply\nformat {form} 1.0\ncomment caf\xe9\nelement camera 1\nproperty float k1\n"
    header += "element empty 0\nelement vertex 5\nproperty uint8 red\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz")
    header += "element face 3\nproperty list uchar int vertex_index\nproperty short flags\n"
    body = bytes(4) + b"".join(struct.pack(f"{order}B3d", n, n, -n, 0.5) for n in range(5))
    for face in ([1, 4, 2], [0, 1, 2, 3], [2, 4, 3]):
        body += struct.pack(f"{order}B{len(face)}ih", len(face), *face, 7)
    vertices, triangles = read_ply(f"{header}end_header\n".encode("latin-1") + body)
    assert (vertices["red"].dtype, vertices["y"].tolist()) == (np.uint8, [0, -1, -2, -3, -4])
    assert sorted(triangles.tolist()) == [[0, 1, 2], [0, 2, 3], [1, 4, 2], [2, 4, 3]]


def test_pcls_padding_is_passed_over(tmp_path):
    header = (
        b"FIELDS _ x y z _\nSIZE 1 4 4 8 1\nTYPE U F F F U\nCOUNT 4 1 1 1 2\nWIDTH 1\nHEIGHT 2\n"
    )
    body = b"".join(struct.pack("<4xffd2x", *point) for point in POINTS)
    (tmp_path / "a.pcd").write_bytes(header + b"DATA binary\n" + body + bytes(99))
    assert read_scan(tmp_path / "a.pcd").tolist() == POINTS


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_is_read_in_each_encoding(tmp_path, encoding):
    pypcd4 = pytest.importorskip("pypcd4")
    fields = "x", "y", "z", "normal_x", "normal_y", "normal_z"
    rows = np.tile(np.loadtxt(ROWS.splitlines()), (50, 1))
    cloud = pypcd4.PointCloud.from_points(rows, fields, [np.float32] * 6)
    cloud.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    assert read_scan(tmp_path / "a.pcd").tolist() == POINTS * 50


def test_a_text_pcd_may_be_padded_with_spaces_and_tabs(tmp_path):
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\n"
    (tmp_path / "a.pcd").write_text(f"{header}POINTS 2\nDATA ascii\n 1  2 3 \n4\t5\t6\n  \n")
    assert read_scan(tmp_path / "a.pcd").tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "ply", "obj", "off", "glb"])
def test_a_surface_is_sampled_by_area_even_with_a_corner_at_the_origin(tmp_path, kind):
    box = pytest.importorskip("trimesh").creation.box(bounds=[[0, 0, 0], [1, 2, 4]])
    box.export(tmp_path / f"a.{kind[:3]}", kind)
    points = read_scan(tmp_path / f"a.{kind[:3]}")
    on_faces = np.isclose(np.abs(points - [0.5, 1, 2]), [0.5, 1, 2])
    assert on_faces.mean(axis=0) == pytest.approx(np.array([8, 4, 2]) / 14, abs=0.002)


def test_a_phones_scene_is_placed_by_its_transforms(tmp_path):
    trimesh = pytest.importorskip("trimesh")
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), transform=np.eye(4) + 5 * np.eye(4, k=3))
    scene.export(tmp_path / "a.glb")
    assert read_scan(tmp_path / "a.glb").mean(axis=0) == pytest.approx([5, 0, 0], abs=0.02)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xyz", "some text", "no points"),
        ("a.xyz", "x y z\n1 2 3\n4 5\n", "line 3 is not a row of 3 numbers"),
        ("a.xyz", "1;2;3\n4,5;6;1.300,5\n", "line 2 may mark decimals or thousands"),
        ("a.pcd", "some text", "no PCD header"),
        ("a.pcd", "FIELDS x y z\nPOINTS 9\nDATA binary\nshort", "cut off"),
        ("a.pcd", "FIELDS x y z\nPOINTS 99000000\nDATA binary_compressed\n", "limit"),
        ("a.ply", "some text", "no PLY header"),
        ("a.ply", PLY + ROWS[:30], "cut off"),
        ("a.ply", PLY + ROWS.replace("\n", " 7\n"), "more numbers"),
        ("a.ply", PLY + ROWS.replace("5.25", "five"), "text where a number"),
        ("a.usdz", "some text", "must be PLY"),
    ],
)
def test_a_damaged_or_foreign_scan_is_refused_in_plain_words(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(FileError, match=cause):
        read_scan(tmp_path / name)


def test_a_huge_scan_is_refused(tmp_path):
    with (tmp_path / "huge.stl").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(FileError, match="limit"):
        read_scan(tmp_path / "huge.stl")


def test_what_old_meshlab_writes_after_a_faces_corners_is_passed_over():
    faces = "element face 1\nproperty list uchar int vertex_indices\nproperty uchar red\nend_header"
    text = PLY.replace("end_header", faces) + ROWS + "3 2 0 1 3 255 255 255\n"
    assert read_ply(text.encode())[1].tolist() == [[2, 0, 1]]
