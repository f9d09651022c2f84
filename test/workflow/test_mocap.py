import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from filming import numbers, rows_of, run
from watching import bar

from deform_estimator.errors import FileError, ObservationError
from deform_estimator.workflow.replay.table import match_names
from deform_estimator.workflow.tables import PointRows, read_frames, rows_text

FAULTS = Path(__file__).parents[1] / "faults"
PLACES = [[[0.001, 0.002, 0.003], [0.004, 0.005, 0.006]], [[np.nan] * 3, [0.0045, 0, 0.006]]]
QUALISYS = "NO_OF_FRAMES\t2\nNO_OF_MARKERS\t2\nFREQUENCY\t100\nMARKER_NAMES\tA\tB\n"
VICON = (
    "Trajectories\n100\n,,A,,,B,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n,,mm,mm,mm,mm,mm,mm\n"
    "1,0,1,2,3,4,5,6\n2,0,,,,4.5,0,6\n\n"
)
DEVICES = "Devices\n1000\n,,Plate\nFrame,Sub Frame,Fx,Fy,Fz\n" + "1,0,0,0,9\n" * 99 + "\n"
EXPORTS = {
    "vicon": VICON,
    "vicon among other sections": DEVICES + VICON + DEVICES,
    "vicon with decimal commas": VICON.replace(",", ";").replace(".", ","),
    "motive": (
        "Format Version,1.23,Capture Frame Rate,200,Export Frame Rate,100,Length Units,Meters\n\n"
        ",Type," + "Rigid Body," * 4 + "Rigid Body Marker," * 3 + "Marker," * 5 + "Marker\n"
        ",Name,Bar,Bar,Bar,Bar,A,A,A,A,A,A,B,B,B\n,ID,1,1,1,1,2,2,2,3,3,3,4,4,4\n"
        ",," + "Rotation," * 4 + "Position," * 8 + "Position\n"
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z,X,Y,Z,X,Y,Z\n"
        "0,0,0,0,0,1,9,9,9,0.001,0.002,0.003,0.004,0.005,0.006\n"
        "1,0.01,0,0,0,1,9,9,9,,,,0.0045,0,0.006\n"
    ),
    "qualisys": QUALISYS + "1\t2\t3\t4\t5\t6\n0.000\t0.000\t0.000\t4.5\t0\t6\n",
    "qualisys with times": QUALISYS
    + "1\t0\t1\t2\t3\t4\t5\t6\n2\t0.01\tNULL\tNULL\tNULL\t4.5\t0\t6",
    "qualisys with headings": (
        QUALISYS + "Frame\tTime\tA X\tA Y\tA Z\tA Type\tB X\tB Y\tB Z\tB Type\t\n"
        "1\t0\t1\t2\t3\tMeasured\t4\t5\t6\tMeasured\n2\t0.01\t0\t0\t0\tGap\t4.5\t0\t6\tMeasured\n"
    ),
    "trc": (
        "PathFileType\t4\t(X/Y/Z)\ta.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n"
        "100\t100\t2\t2\tcm\nFrame#\tTime\tA\t\t\tB\n\t\tX1\tY1\tZ1\tX2\tY2\tZ2\n\n"
        "1\t0\t.1\t.2\t.3\t.4\t.5\t.6\t\n2\t0.01\t\t\t\t.45\t0\t.6\t\n"
    ),
}


def check(table):
    assert table.names == ["A", "B"]
    np.testing.assert_allclose([frame.positions for frame in table], PLACES, rtol=1e-6)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_markers_in_its_own_unit_and_rate(tmp_path, name):
    (tmp_path / "take.csv").write_text(EXPORTS[name])
    table = read_frames(tmp_path / "take.csv", "in")
    check(table)
    assert [frame.stamp for frame in table] == [0, 0.01]


@pytest.mark.parametrize(
    "text",
    [
        "frame,A_x,A_y,A_z,B_x,B_y,B_z\n0,1,2,3,4,5,6\n1,,,,4.5,0,6\n",
        "frame,marker,x,y,z\n,,cm,cm,cm\n0,A,.1,.2,.3\n1,A,0,0,0\n0,B,.4,.5,.6\n1,B,.45,0,.6\n",
    ],
)
def test_a_plain_table_may_be_wide_or_have_a_row_of_units(tmp_path, text):
    (tmp_path / "take.csv").write_text(text)
    check(read_frames(tmp_path / "take.csv", "mm"))


@pytest.mark.filterwarnings("ignore:No analog data")
def test_c3d_is_read_with_its_gaps_and_refused_when_cut_off(tmp_path):
    c3d = pytest.importorskip("c3d")
    writer, path = c3d.Writer(point_rate=100, point_units="mm  "), tmp_path / "take.c3d"
    points = np.zeros((2, 2, 5), np.float32)
    points[..., :3] = np.nan_to_num(1e3 * np.array(PLACES), nan=7)
    points[1, 0, 3:] = -1
    writer.add_frames([(frame, np.zeros((0, 0))) for frame in points])
    writer.set_point_labels(["A", "B"])
    with path.open("wb") as file:
        writer.write(file)
    check(read_frames(path, "in"))
    path.write_bytes(path.read_bytes()[: -512 + 40])
    with pytest.raises(FileError, match="cut off after 1 of 2"):
        read_frames(path, "mm")


def test_no_row_of_an_export_is_passed_over(tmp_path):
    path = tmp_path / "take.csv"
    path.write_text(VICON.replace("\n1,0,", "\nstart,0,"))
    assert [frame.label for frame in read_frames(path, "mm")] == ["start", "2"]
    path.write_text(VICON.replace("\n2,0,", "\nsome words\n2,0,"))
    with pytest.raises(FileError, match="line 7"):
        read_frames(path, "mm")


def test_a_subjects_prefix_is_dropped_unless_two_subjects_fit(tmp_path):
    def matched(*names):
        rows = "".join(f"0,{name},1,2,3\n" for name in names)
        (tmp_path / "take.csv").write_text("frame,marker,x,y,z\n" + rows)
        return match_names(tmp_path, read_frames(tmp_path / "take.csv", "mm"), bar().markers)

    assert matched("Bar:m0", "Bar:m1", "Wand:m1") == {"Bar:m0": 0, "Bar:m1": 1}
    assert matched("Bar_m0", "Bar_M1") == {"Bar_m0": 0, "Bar_M1": 1}
    assert matched("m0", "planned_m1") == {"m0": 0}
    with pytest.raises(ObservationError, match="keep only one"):
        matched("Left:m0", "Right:m0")


@pytest.mark.parametrize(
    ("name", "frames", "within"),
    [
        ("mocap_wide_tables/vicon.csv", 3, 0.5),
        ("mocap_wide_tables/bar.trc", 3, 0.5),
        ("mocap_zero_for_hidden/markers.csv", 5, 1.0),
    ],
)
def test_motion_capture_of_the_bar_at_rest_leaves_its_tip_in_place(tmp_path, name, frames, within):
    table, output = FAULTS / name, tmp_path / "tip.csv"
    assert run("estimate", "bar", table, "--at", table.with_name("tip.csv"), "-o", output) == 0
    errors = np.linalg.norm(numbers(rows_of(output)) - [256, 25.6, 25.6], axis=1)
    assert len(errors) == frames
    assert errors.max() < within
    assert rows_of(output)[0]["status"] == "ok"


def test_a_long_table_takes_less_memory_than_its_text(tmp_path):
    path = tmp_path / "long.csv"
    rows = (f"{row // 20},marker{row % 20},{row:.9f},{1:.12f},{2:.12f}\n" for row in range(40_000))
    path.write_text("frame,marker,x,y,z\n" + "".join(rows))
    tracemalloc.start()
    assert sum(frame.positions[:, 0].sum() for frame in read_frames(path, "m")) == 39_999 * 20_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size


@pytest.mark.parametrize("hidden", [slice(0), slice(1), slice(None)])
def test_a_frame_of_points_is_formatted_as_its_rows_would_be(hidden):
    names, values = ["50 %", "=a,b"], np.array([[1.5, -0.0], [1e-12, 123456.789]])
    values[hidden] = np.nan
    rows = [["%s", name, *row, "ok"] for name, row in zip(names, values, strict=True)]
    assert PointRows(names).text("%s", values, "ok") == rows_text(rows)
