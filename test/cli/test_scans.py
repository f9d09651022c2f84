import re
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("numba")

from filming import run
from scanning import liver, misplaced, pushed, scan
from scipy.spatial.transform import Rotation

from deform_estimator.geometry.embedding import embed

meshio = pytest.importorskip("meshio")

PAGE = Path(__file__).parents[2] / "docs" / "scans.md"
TARGET = np.array([[0.06, 0.02, -0.26]])  # as on that page


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(commands):
    """Let bash write the files and split the words, and then run our commands in this process."""
    recorded = f"deform-estimator() {{ printf '%s\\t' \"$@\"; echo; }}\n{commands}"
    for line in subprocess.check_output(["bash", "-ec", recorded], text=True).splitlines():
        assert run(*line.split("\t")[:-1]) == 0


def found():
    """Return the places and the sigmas in found.csv."""
    rows = np.loadtxt("found.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4, 5), ndmin=2)
    return rows[:, :3], rows[:, 3]


def write_points(path, points):
    Path(path).write_text(
        "point,x,y,z\n" + "".join(f"p{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(1e3 * points))
    )


def target_in(pose):
    return 1e3 * pose.apply(embed(liver().body.mesh, TARGET).apply(pushed()))


@pytest.mark.parametrize("way", ["pose", "landmarks"])
def test_a_scan_in_a_frame_of_its_own_is_placed_by_a_pose_or_by_landmarks(way):
    far, rough, mesh = misplaced(0.4, 100), misplaced(0.41, 110), liver().body.mesh
    np.savetxt("scan.xyz", 1e3 * far.apply(scan(pushed())))
    write_points("at.csv", TARGET)
    write_points("ct.csv", mesh.vertices[::70])
    write_points("picked.csv", far.apply(pushed()[::70][:4]) + 0.002)
    seven = [*1e3 * rough.translation, *Rotation.from_matrix(rough.rotation).as_quat()]
    values = " ".join(map(str, seven)) if way == "pose" else "ct.csv picked.csv"
    line = f"estimate liver scan.xyz --{way} {values} --at at.csv --in-input-frame -o found.csv"
    assert run(*line.split()) == 0
    assert np.linalg.norm(found()[0] - target_in(far)) < 2


def test_a_scan_in_metres_gets_a_message_and_writes_nothing(capsys):
    np.savetxt("scan.xyz", scan(pushed()))
    assert run("estimate", "liver", "scan.xyz", "-o", "found.csv", "--surface", "a.ply") == 2
    message = capsys.readouterr().err
    assert "scan.xyz, read in mm" in message
    assert "another unit" in " ".join(message.split())
    assert [path.name for path in Path().iterdir()] == ["scan.xyz"]


def test_the_page_s_commands_lead_from_a_segmentation_and_a_scan_to_the_tumour(shared):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.load(shared / "data" / "liver_ct" / "mask.nii.gz").slicer[::2, ::2]
    labels = np.where(np.asarray(image.dataobj) == 5, 5, 0).astype(np.uint8)
    voxels = np.argwhere(labels)
    gaps = np.linalg.norm(nibabel.affines.apply_affine(image.affine, voxels) - 1e3 * TARGET, axis=1)
    labels[tuple(voxels[gaps < 10].T)] = 7
    nibabel.save(nibabel.Nifti1Image(labels, image.affine), "patient.nii.gz")
    meshio.Mesh(1e3 * misplaced().apply(scan(pushed())), []).write("scan.ply")

    shell("".join(re.findall(r"```bash\n(.*?)```", PAGE.read_text(), re.DOTALL)))
    place, sigma = found()
    assert np.linalg.norm(place - target_in(misplaced())) < min(3, 2 * sigma[0])
    assert np.linalg.norm(meshio.read("liver.tumour.ply").points.mean(axis=0) - place) < 2
    assert (cv2.imread("fit.png") == (255, 0, 255)).all(axis=2).any()  # the tumour's outline


def test_the_phantom_s_six_targets_are_found_within_3_mm_and_their_sigmas(shared):
    data = shared / "data" / "opencas_liver"
    recipe = (shared / "recipes" / "opencas_liver.yaml").read_text()
    recipe = recipe.replace("../data", str(shared / "data")) + "training: {samples: 200}\n"
    Path("phantom.yaml").write_text(recipe)
    shell(
        "deform-estimator build phantom.yaml --steps 50 -o phantom.npz\n"
        f"deform-estimator estimate phantom.npz '{data}/PartialDeformedSurfaceFromCT.stl' "
        f"--at '{data}/targets.csv' --in-input-frame -o found.csv"
    )
    measured = np.loadtxt(data / "targets.csv", delimiter=",", skiprows=1, usecols=(4, 5, 6))
    misses = np.linalg.norm(found()[0] - measured, axis=1)
    assert misses.mean() < 3.0
    assert np.sqrt(np.mean((misses / found()[1]) ** 2)) < 1.5
