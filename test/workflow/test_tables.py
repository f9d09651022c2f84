import csv

import numpy as np
import pytest

from deform_estimator.errors import FileError
from deform_estimator.workflow.tables import read_frames, read_points, write_table


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "point,x,y,z\ntip,1.5,-2,30\n007,0,0.25,4\n",
        "point\tx\ty\tz\r\ntip\t1.5\t-2\t30\r\n007\t0\t0.25\t4\r\n".encode("utf-16"),
        "\ufeffPoint;X;Y;Z\r\ntip;1,5;-2;30\r\n;;;\r\n007;0;0,25;4",
        'Beam, take 2\n\nPOINT , x, y, z,\n"tip", "1,5", \u22122, 3E1,\n\n007, 0, "0,25", +4,\n',
        "sep=\t\rz\tname\ty\tx\tnote\r30\ttip\t-2\t1.5\tleft\r4\t007\t.25\t0\r",
        "# point,x (cm),y [mm],z_m\ntip,0.15,-2,0.03\n# checked\n007,0,0.25,0.004\n",
    ],
)
def test_points_read_the_same_however_they_were_saved(table, text):
    names, points = read_points(table(text), "mm")
    assert names == ["tip", "007"]
    np.testing.assert_allclose(points, [[0.0015, -0.002, 0.03], [0, 0.00025, 0.004]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header point,x,y,z"),
        ("a,1,2,3\n", "starts with 'a,1,2,3'"),
        ("point,x,y,z\n", "no rows"),
        ("point,x,y,z,x\na,1,2,3,4\n", "two columns are called x"),
        ("point,x,y,z\na,1,5,2,3\n", "line 2: 5 cells"),
        ("point,x,y,z\na,1,2,3\nb,1,2", "line 3: 3 cells"),
        ("point,x,y,z\na,1,two,3\n", "line 2: y is 'two'"),
        ("point,x,y,z\na,1,inf,3\n", "line 2: y is 'inf'"),
        ("point,x,y,z\na,1,,3\n", "lacks a coordinate"),
        ('point,x,y,z\na,"1,234",2,3\n', "decimals or thousands"),
        ("point;x;y;z\na;1.234;2,5;3\n", "decimals or thousands"),
        ("point,x,y,z\na,1,2,3\n\na,1,2,4\n", "line 4: point 'a' is already on line 2"),
        ("point,x,y,z\né,1,2,3\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_cause(table, text, cause):
    with pytest.raises(FileError, match=cause):
        read_points(table(text), "mm")


def test_rows_are_gathered_by_frame_wherever_they_stand(table):
    text = "frame,marker,x,y,z\n7,a,1,2,3\nlate,a,,,\n7.0,b,4,5,6\n"
    first, second = read_frames(table(text), "cm")
    assert (first.label, first.names, second.label) == ("7", ["a", "b"], "late")
    np.testing.assert_allclose(first.positions[1], [0.04, 0.05, 0.06])
    assert np.isnan(second.positions).all()


def test_tracked_markers_are_in_metres_whatever_the_unit(table):
    (frame,) = read_frames(table("frame,marker,u,v,x,y,z\n0,3,10,20,0.1,0.2,0.5\n"), "mm")
    assert frame.positions.tolist() == [[0.1, 0.2, 0.5]]
    assert frame.pixels.tolist() == [[10, 20]]


def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    ordinary = ["tip", "1_1_7", "-3", "l'angle", 'a "b", c', "Größe", "NA"]
    formulas = ["=1+1", "+x face", "-y", "@SUM(A1)", "'=2"]
    path = tmp_path / "points.csv"
    write_table(path, ["point", *"xyz"], ([name, -1.5, 0.0, 2] for name in ordinary + formulas))
    with path.open(encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    assert [row[0] for row in rows] == ordinary + [f"'{name}" for name in formulas]
    assert rows[0][1:] == ["-1.5", "0", "2"]
    assert read_points(path, "m")[0] == ordinary + formulas


def test_a_failure_while_writing_keeps_the_old_table(table):
    path = table("old")
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["a"], ([1 / n] for n in (1, 0)))
    assert path.read_text() == "old"


def test_a_spreadsheets_row_of_totals_is_no_point(tmp_path):
    for last, names in (("Total,5,7,9", ["a", "b"]), ("Total,5,7,8", ["a", "b", "Total"])):
        (tmp_path / "points.csv").write_text(f"point,x,y,z\na,1,2,3\nb,4,5,6\n{last}\n")
        assert read_points(tmp_path / "points.csv", "mm")[0] == names
