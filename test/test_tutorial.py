import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytest.importorskip("numba")

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


@pytest.mark.ros
def test_the_tutorial_s_commands_lead_from_an_stl_to_a_live_mesh(tmp_path):
    text = TUTORIAL.read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for commands in re.findall(r"```bash\n(.*?)```", text, re.DOTALL):
        run = subprocess.run(
            ["bash", "-ec", commands],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stderr
    assert set(re.findall(r"wedge\.[a-z.]*[a-z]", text)) <= {f.name for f in tmp_path.iterdir()}
    demo = yaml.safe_load(run.stdout)
    assert demo["rmse_vertex_mm"] < 2
