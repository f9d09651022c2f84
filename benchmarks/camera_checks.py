"""How often one image names a camera's fault: `python -m benchmarks.camera_checks FOLDER...`.

Each folder is a recording from a sound camera. Some of its frames are spoilt in each way.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from deform_estimator.core.pose import Pose
from deform_estimator.optics.alignment import DepthAligner
from deform_estimator.optics.checks import CameraCheck
from deform_estimator.workflow.recordings.recording import read_recording
from deform_estimator.workflow.recordings.shot import Reading

FRAMES = 20  # of each recording
# The depth camera's place beside the colour camera in metres, and its focal length over that one's.
LENSES = {"15 mm aside": (0.015, 1), "and a wider lens": (0.015, 0.67), "50 mm aside": (0.05, 1)}


def spoilt(depth, camera):
    """Yield each fault's name, the depth with it, and words that the message must hold."""
    yield "sound (false alarms)", depth, ""
    for name, (metres, zoom) in LENSES.items():
        lens = replace(camera, matrix=camera.matrix @ np.diag([zoom, zoom, 1]))
        aside = Pose(translation=np.array([-metres, 0, 0]))
        yield name, DepthAligner(camera, lens, aside).align(depth), "not aligned"
    yield "8 pixels aside", np.roll(depth, -8, axis=1), "not aligned"
    yield "mirrored", depth[:, ::-1], "mirrored"
    rays = camera.rays(np.indices(depth.shape[::-1]).T)
    yield "along the ray", depth * np.linalg.norm(rays, axis=2), "curved"


def main(folders):
    for folder in folders:
        named, frames = Counter(), 0
        for shot in read_recording(Path(folder), Reading(rate=30)):
            if shot.index % max(shot.total // FRAMES, 1):
                continue
            frames += 1
            camera = shot.camera.sized(*shot.depth.shape[::-1])
            for name, depth, words in spoilt(shot.depth, camera):
                fault = CameraCheck().fault(shot.image, depth, camera, 0.0)
                named[name] += fault is not None and words in fault.text
        print(f"{folder}, {frames} frames:", ", ".join(f"{n} {k}" for n, k in named.items()))


if __name__ == "__main__":
    main(sys.argv[1:])
