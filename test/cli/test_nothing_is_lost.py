import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from filming import run

from deform_estimator.core.files import guarded, reserved, whole_file
from deform_estimator.core.resources import find_model
from deform_estimator.core.storage import load_model
from deform_estimator.errors import FileError

FAULTS = Path(__file__).parents[1] / "faults"
RECIPE = Path(__file__).parents[2] / "config/recipes/bar.yaml"
COMMAND = sys.executable, "-m", "deform_estimator.cli.main"


@pytest.fixture(autouse=True)
def among_a_users_files(tmp_path, monkeypatch):
    for case in ("kalibr_camchain", "bag_record_all", "mocap_wide_tables", "mocap_zero_for_hidden"):
        shutil.copytree(FAULTS / case, tmp_path, dirs_exist_ok=True)
    shutil.copy(find_model("bar"), tmp_path / "part.npz")
    shutil.copy(RECIPE, tmp_path / "part.yaml")
    (tmp_path / "images").mkdir()
    shutil.copy(tmp_path / "colour.png", tmp_path / "images/0.png")
    (tmp_path / "link.csv").symlink_to("markers.csv")
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "generate part.yaml -o part.npz",
        "estimate bar markers.csv -o bag/bag.mcap",
        "estimate bar markers.csv -o link.csv",
        "estimate bar markers.csv -o vicon.csv",
        "estimate bar markers.csv -o part.yaml",
        "track bag -o bag/metadata.yaml",
        "track colour.png --depth depth.png --overlay depth.png",
        "track colour.png --overlay depth.png",
        "track images --overlay images/0.png --json",
        "track colour.png -o new.png --overlay new.png",
    ],
)
def test_an_input_or_a_file_of_another_kind_is_never_replaced(capsys, line):
    if line.startswith(("generate", "track bag")):
        pytest.importorskip("rosbags")
        pytest.importorskip("numba")
    before = contents()
    assert run(*line.split()) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert contents() == before


def test_a_file_that_is_reached_through_another_is_an_input_too():
    with guarded([Path("part.yaml")]):
        Path("camchain.yaml").read_text()
        with pytest.raises(FileError, match="is an input"), whole_file(Path("camchain.yaml")):
            pass


def test_a_command_replaces_its_own_earlier_results():
    for _ in range(2):
        assert run("track", "images", "-o", "images/tags", "--overlay", "drawn.png") == 0


def test_a_second_run_to_one_name_is_refused_until_the_first_ends(capsys):
    pytest.importorskip("numba")
    with reserved(Path("new.npz"), "model"):
        assert run("generate", "part.yaml", "-o", "new.npz") == 2
    assert "another run is writing" in capsys.readouterr().err
    with reserved(Path("new.npz"), "model"):
        pass


def test_a_full_disk_keeps_the_old_video():
    for number in range(1, 30):
        shutil.copy("colour.png", f"images/{number}.png")
    arguments = "track", "images", "--overlay", "drawn.avi", "--json"
    assert run(*arguments) == 0
    before = contents()
    room = len(before[Path("drawn.avi")]) // 2, resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    done = subprocess.run(
        [*COMMAND, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room),
    )
    assert (done.returncode, contents()) == (2, before)
    assert "cannot write drawn.avi" in done.stderr


def test_a_table_redirected_to_a_full_disk_gives_one_message():
    with open("/dev/full", "w") as full:
        arguments = *COMMAND, "estimate", "bar", "vicon.csv"
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot write: No space left on device\n")


def test_running_out_of_memory_gives_a_message(monkeypatch, capsys):
    monkeypatch.setattr("deform_estimator.core.storage.load_model", lambda _: np.empty(2**55))
    assert run("estimate", "bar", "markers.csv") == 2
    assert "out of memory" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("point,x,y,z\ntip,324,25,25\n", "lies 68 mm outside"),
        ("point,x,y,z\ntip,0.256,0.0256,0.0256\n", "would fit in m."),
        ("point,x (mm),y (mm),z (mm)\ncorner,0.256,0.0256,0.0256\n", ""),
        ("point,x,y,z\norigin,0,0,0\non the skin,100,25,52\n", ""),
    ],
)
def test_points_outside_the_object_or_in_another_unit_are_refused(capsys, table, cause):
    Path("at.csv").write_text(table)
    assert run("estimate", "bar", "vicon.csv", "--at", "at.csv") == (2 if cause else 0)
    assert cause in capsys.readouterr().err


def test_a_report_that_fails_leaves_the_old_model(monkeypatch):
    build = pytest.importorskip("deform_estimator.workflow.build")
    monkeypatch.setattr(build, "write_report", lambda *_: np.empty(2**55))
    before = contents()
    with pytest.raises(MemoryError):
        build.write_model(replace(load_model("bar"), name="new"), None, Path("part.npz"))
    assert contents() == before


def test_a_solution_does_not_replace_its_recipes_shape(capsys):
    corners = [[0, 0, 0], [0, 9, 0], [0, 0, 9], [9, 0, 0.0]]
    pytest.importorskip("meshio").Mesh(corners, [("tetra", [[0, 1, 2, 3]])]).write("part.vtu")
    Path("part.yaml").write_text(
        "{unit: mm, shape: {file: part.vtu}, fixed: {box: [[-1, -1, -1], [0.1, 10, 10]]},"
        " material: {young_modulus_pa: 100000, poisson_ratio: 0.4}}"
    )
    assert run("solve", "part.yaml", "-o", "part.vtu") == 2
    assert "part.vtu is an input" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_command_that_is_told_to_stop_leaves_no_draft(tmp_path, number):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(str(tmp_path / "frames/0.png"), np.zeros((480, 640), np.uint8))
    for index in range(1, 3000):
        os.link(tmp_path / "frames/0.png", tmp_path / f"frames/{index}.png")
    before = set(tmp_path.iterdir())
    line = "-m deform_estimator.cli.main track frames -o tags.csv --overlay tags.avi"
    with subprocess.Popen([sys.executable, *line.split()], cwd=tmp_path) as process:
        while process.poll() is None and len(list(tmp_path.glob(".draft-*/*"))) < 2:
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert set(tmp_path.iterdir()) == before
