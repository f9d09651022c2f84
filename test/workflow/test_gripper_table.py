import json

import cv2
import numpy as np
import pytest
from filming import run
from scipy.spatial.transform import Rotation

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.storage import load_model
from deform_estimator.errors import FileError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.workflow.recordings.gripper_table import with_grippers
from deform_estimator.workflow.recordings.shot import Shot

SHOTS = [Shot(n, 3, 1e9 + n / 10, "camera", None, None, None, number=200 + n) for n in range(3)]
QUARTER = f"0,0,{0.5**0.5},{0.5**0.5}"


def grippers(tmp_path, text):
    (tmp_path / "grippers.csv").write_text(text)
    return [shot.grippers for shot in with_grippers(SHOTS, tmp_path / "grippers.csv", "mm")]


@pytest.mark.parametrize(
    ("key", "first", "last"),
    [("frame", 0, 2), ("Frame", 200, 202), ("time", 0, 0.2), ("stamp", 1e9, 1e9 + 0.2)],
)
@pytest.mark.parametrize(("x", "mm"), [("x", 1), ("x", 0.001), ("x (cm)", 0.1)])
def test_rows_are_interpolated_at_each_image(tmp_path, key, first, last, x, mm):
    text = f"{key},{x},y,z,qx,qy,qz,qw,opening,force\n{first},0,0,{400 * mm},0,0,0,1,{60 * mm},0\n"
    text += f"{last},{20 * mm},0,{400 * mm},{QUARTER},{40 * mm},3\n"
    (jaws,) = grippers(tmp_path, text)[1]
    assert jaws.pose.translation == pytest.approx([0.01, 0, 0.4], abs=1e-6)
    assert jaws.pose.rotation[:2, 0] == pytest.approx(np.sqrt([0.5, 0.5]), abs=1e-4)
    assert (jaws.opening, jaws.force) == pytest.approx((0.05, 1.5), abs=1e-5)


@pytest.mark.parametrize(("first", "last"), [(0, 300), (198, 204), (150, 202)])
def test_a_clip_takes_its_own_rows_of_a_longer_table(tmp_path, first, last):
    rows = "".join(f"{n},{n},0,400,0,0,0,1,60\n" for n in range(first, last + 1))
    found = grippers(tmp_path, f"frame,x,y,z,qx,qy,qz,qw,opening\n{rows}")
    assert [jaws.pose.translation[0] for (jaws,) in found] == pytest.approx([0.2, 0.201, 0.202])


def test_each_gripper_is_known_only_where_it_has_rows(tmp_path, caplog):
    text = "frame,gripper,x,y,z,qx,qy,qz,qw,opening\n1,right,,,,,,,,\n"
    text += "".join(
        f"{n},{name},0,0,400,0,0,0,1,9\n" for n, name in [(0, "left"), (2, "left"), (2, "right")]
    )
    names = [[jaws.name for jaws in each] for each in grippers(tmp_path, text)]
    assert names == [["left"], ["left"], ["left", "right"]]
    assert "2 of 3 images lack right" in caplog.text


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,0,0,400,0,0,90,0,9", "line 2: .* unit quaternion"),
        ("0,0,0,400,0,0,0,1,9\n0,90,0,400,0,0,0,1,9", "line 3: .* column called gripper"),
        ("0,0,,400,0,0,0,1,9", "line 2: .* lacks a number"),
        ("0,0,0,0.4,0,0,0,1,60", "opens it by 60 m"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(tmp_path, rows, cause):
    with pytest.raises(FileError, match=cause):
        grippers(tmp_path, f"frame,x,y,z,qx,qy,qz,qw,opening\n{rows}\n")


def film(folder, camera, frames, force=None):
    np.savetxt(folder / "cam_K.txt", camera.matrix)
    lines = ["frame,x,y,z,qx,qy,qz,qw,opening" + ",force" * bool(force)]
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"color_{index}.png"), frame.image)
        cv2.imwrite(str(folder / f"depth_{index}.png"), frame.depth)
        (jaws,) = frame.grippers
        turn = Rotation.from_matrix(jaws.pose.rotation).as_quat()
        row = [index, *jaws.pose.translation, *turn, jaws.opening]
        lines.append(",".join(map(str, [*row, force(jaws)] if force else row)))
    (folder / "grippers.csv").write_text("\n".join(lines))


def test_estimate_takes_the_grip_and_the_rate_of_a_folder(tmp_path, capsys):
    stream = MockStream(load_model("sponge"), StreamSettings(rate=6, large_gripper=True))
    film(tmp_path, stream.camera, map(stream.frame, range(13)))
    options = "--rate", 6, "--grippers", tmp_path / "grippers.csv", "--fingers", 61, 20, 9
    assert run("estimate", "sponge", tmp_path, *options, "--json") == 0
    held = json.loads(capsys.readouterr().out)["frames_held_by"]
    assert 3 <= held["gripper_1"] <= 5  # it touches after 1.4 s


def test_fit_modulus_measures_a_squeeze_in_a_folder(tmp_path, capsys):
    """The forces are the FEM's own, so this checks the way from the files, and not the FEM."""
    pytest.importorskip("numba")
    from deform_estimator.fem.squeeze import squeeze_curve

    stream = MockStream(model := load_model("sponge"))
    frames = [stream.frame(index) for index in (0, 1, *range(42, 76, 3))]
    (closed,) = frames[-1].grippers
    placed = rigid_fit(frames[0].vertices, model.body.mesh.vertices) @ closed.pose
    curve = squeeze_curve(model.body, Gripper(), placed, 0.95 * closed.opening)
    film(tmp_path, stream.camera, frames, lambda jaws: 3 * float(curve.at(jaws.opening)))
    options = "--rate", 10, "--grippers", tmp_path / "grippers.csv", "--json"
    assert run("fit-modulus", "sponge", tmp_path, *options) == 0
    modulus = json.loads(capsys.readouterr().out)["young_modulus_pa"]
    assert modulus == pytest.approx(3 * model.body.material.young_modulus, rel=0.15)
    assert run("fit-modulus", "sponge", tmp_path, *options, "--snapshot", tmp_path / "no.npz") == 2
    assert "no.npz" in capsys.readouterr().err
