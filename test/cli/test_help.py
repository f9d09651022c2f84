import subprocess
import sys

EVERY_HELP = """
import contextlib, sys
from deform_estimator.cli.main import COMMANDS, main
for name in COMMANDS:
    sys.argv = ["deform-estimator", name, "--help"]
    with contextlib.suppress(SystemExit):
        main()
    slow = {"cv2", "matplotlib", "numba", "pydantic", "rclpy", "scipy", "torch"} & {*sys.modules}
    assert not slow, f"{name} imports {slow}; import them inside its command()"
print(len(COMMANDS))
"""


def test_no_commands_help_waits_for_a_large_library():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Usage:") == int(done.stdout.split()[-1])
