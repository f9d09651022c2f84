"""Measure the CPU time and memory of `--help`, of a 24 MB table, and of reading frames."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deform_estimator.cli.main import COMMANDS
from deform_estimator.core.pose import Pose
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.camera import Camera
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading
from deform_estimator.workflow.tables import PointRows, rows_text

READ = """
import sys, pathlib
from deform_estimator.workflow.tables import read_frames
for frame in read_frames(pathlib.Path(sys.argv[1]), "mm"): pass
"""


def cost(*arguments: str) -> tuple[float, float]:
    """Return the CPU seconds and the peak MB of a Python process."""
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return round(used.ru_utime + used.ru_stime, 2), round(used.ru_maxrss / 1024)


def milliseconds(work, repeats: int = 10) -> float:
    """Return the CPU time of one call."""
    start = time.process_time()
    for _ in range(repeats):
        work()
    return 1e3 * (time.process_time() - start) / repeats


def main() -> None:
    """Print each figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=Path, help="A folder with colour/ and depth/.")
    frames = parser.parse_args().frames
    helps = {name: cost("-m", "deform_estimator.cli.main", name, "-h")[0] for name in COMMANDS}
    print(f"slowest --help: {max(helps, key=helps.get)}, {max(helps.values())} s")
    with TemporaryDirectory() as folder, Path(folder, "markers.csv").open("w") as file:
        file.write("frame,marker,x,y,z\n")
        file.writelines(f"{n // 8},m{n % 8},159.3361,34.4032,51.2345\n" for n in range(710_000))
        file.flush()
        print(f"a table of {file.tell() / 1e6:.0f} MB (s, MB):", cost("-c", READ, file.name))
    names, numbers = [*map(str, range(1000))], np.random.default_rng(0).random((1000, 4))
    points, rows = PointRows(names), [("7", "1", *row, "ok") for row in numbers.tolist()]
    whole = milliseconds(lambda: points.text("7", numbers, "ok"))
    print(f"1,000 rows out: {whole:.1f} ms; by cell {milliseconds(lambda: rows_text(rows)):.1f} ms")
    camera = Camera(640, 480, np.array([[600, 0, 320], [0, 600, 240], [0, 0, 1.0]]))
    aligner = DepthAligner(camera, camera, Pose(translation=np.array([0.015, 0, 0])))
    depth = np.full((480, 640), 0.5, np.float32)
    print(f"aligning 640 x 480: {milliseconds(lambda: aligner.align(depth)):.1f} ms")
    if frames:
        shots = read_recording(frames / "colour", Reading(depth=str(frames / "depth")))
        print(f"a frame with depth: {milliseconds(lambda: next(shots)):.1f} ms")


if __name__ == "__main__":
    main()
