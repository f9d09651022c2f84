"""Presets and users' files, against the makers' figures."""

import numpy as np
import pytest

from deform_estimator.core.gripper import Gripper
from deform_estimator.core.gripper_file import load_gripper
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError, ObservationError

OWN = """\
joint: slide
link: flange
approach: x
closing: -z
positions: [0.025, 0]
openings: [0, 5e-2]
pads: [0.15, 0, 0]
finger_width: 0.03
"""


@pytest.mark.parametrize("angle", [0, 0.13, 0.5, 0.7929])
def test_a_robotiqs_pads_follow_its_four_bar_linkage_and_close_along_x(angle):
    knuckle, to_tip = 0.0306 + 0.0549j, 0.03716 + 0.04342j  # x + i z, from its URDF
    pad = knuckle + to_tip * np.exp(1j * angle) + (-0.02526 + 0.04002j)
    jaws = load_gripper("Robotiq_2F85").linkage.jaws("", Pose(), angle, effort=3.0)
    expected = [[pad.real, 0, pad.imag], [-pad.real, 0, pad.imag]]
    assert jaws.contacts == pytest.approx(np.array(expected), abs=0.0004)
    assert jaws.pose.is_rigid
    assert np.isnan(jaws.force)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_gripper_takes_a_few_keys(tmp_path, encoding):
    file = tmp_path / "own.yaml"
    file.write_text(OWN.replace("link", "Link").replace("\n", "\r\n"), encoding)
    gripper = load_gripper(file)
    assert (gripper.opening, gripper.finger_width) == (0.05, 0.03)
    jaws = gripper.linkage.jaws("", Pose(), 0.005, np.nan)
    assert jaws.contacts == pytest.approx(np.array([[0.15, 0, -0.02], [0.15, 0, 0.02]]))
    with pytest.raises(ObservationError, match=r"slide is at 12, but it moves from 0 to 0\.025"):
        gripper.linkage.opening(12)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[0.15, 0, 0]", "[150, 0, 0]", "pads holds 150; give lengths in metres"),
        ("0.03", "0,03", "finger_width must be numbers with a decimal point"),
        ("closing", "closeing", "closeing is none of the keys"),
        ("-z", "-x", "two different axes"),
        ("[0, 5e-2]", "[0.05]", "an opening for each"),
        ("joint: slide", "", "it lacks joint"),
        ("0.03", "*alias", "alias"),
        ("0.03", "0.03: 1", r"line 8 is not valid YAML: mapping values are not allowed here$"),
        ("joint: slide", "pads: [0, 0, 0]", "'pads' is given twice"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "own.yaml").write_text(OWN.replace(old, new))
    with pytest.raises(FileError, match=cause):
        load_gripper(tmp_path / "own.yaml")


def test_a_file_that_is_copied_from_a_page_is_read(tmp_path):
    (tmp_path / "own.yaml").write_text("```yaml\n" + OWN.replace(": ", ":\xa0") + "\n```", "utf-8")
    assert load_gripper(tmp_path / "own.yaml").finger_width == 0.03


def test_a_misspelt_preset_is_answered_with_those_that_exist():
    with pytest.raises(FileError, match="franka_hand, robotiq_2f85"):
        load_gripper("robotiq")


@pytest.mark.parametrize("positions", [[0.79], [0.1, -0.2, 0.1, 0, 0, 0, 0, 0.02, 0.02], [np.nan]])
def test_a_knuckles_angle_or_a_whole_arms_joints_are_no_opening(positions):
    with pytest.raises(ObservationError, match="no gap between pads"):
        Gripper().opening_of(positions)
