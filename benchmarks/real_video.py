"""Follow a plush toy through a real RGB-D video, with no marker and no hint.

The video is examples/images/imagesInteraction of github.com/agpetit/RGBDTracking at 75aea30e, and
its mesh is examples/mesh/squirrel10.vtu. There is no ground truth, so each estimate is drawn into
its depth image.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.geometry.embedding import embed
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.tracker import Tracker
from deform_estimator.workflow.build import build
from deform_estimator.workflow.recipes.recipe import load_recipe
from deform_estimator.workflow.recordings.shot import USUAL_RATE, Shot
from deform_estimator.workflow.replay.files import overlay_file
from deform_estimator.workflow.replay.run import Replay, ReplayedFrame, follow, overlay_of
from deform_estimator.workflow.replay.tally import Tally

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
from depth_fit import deformation, residual_and_spill

CAMERA = Camera(320, 240, np.array([[275.0, 0, 160], [0, 275, 120], [0, 0, 1]]))


def default_model(mesh):
    """Build the toy as a free body without markers."""
    recipe = {"unit": "m", "shape": {"file": str(mesh.resolve())}, "markers": "none"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "toy.yaml")
        path.write_text(json.dumps(recipe | {"material": {"preset": "foam"}}))
        return build(load_recipe(path), path.with_suffix(".npz")).model


def shots(folder, frames):
    for index in frames:
        image = cv2.imread(str(folder / f"img1{index:06d}.png"))
        depth = np.fromfile(folder / f"depthfile{index:06d}.txt", np.float32, offset=12)
        yield Shot(index, 0, index / USUAL_RATE, "camera", image, depth.reshape(240, 320), CAMERA)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="imagesInteraction")
    parser.add_argument("--model", help="the toy's model; else it is built from its mesh")
    parser.add_argument("--frames", type=int, nargs=3, default=(0, 1000, 1), help="from, to, step")
    parser.add_argument("--overlay", type=Path, help="an .mp4 or .avi to write")
    arguments = parser.parse_args()
    source = arguments.folder / "../../mesh/squirrel10.vtu"
    model = load_model(arguments.model) if arguments.model else default_model(source)
    mesh, skin = model.body.mesh, model.body.mesh.finest_surface
    riding, tracker = embed(mesh, skin.vertices), Tracker(model.markers, mesh=mesh)
    video = shots(arguments.folder, range(*arguments.frames))
    tally, fits, shapes = Tally(model), [], []
    with ExitStack() as stack:
        draw = arguments.overlay and stack.enter_context(overlay_file(arguments.overlay))
        for shot, tracked, result in follow(video, tracker, Replay(LiveEstimator(model))):
            tally.add(ReplayedFrame.of(str(shot.index), result, in_input_frame=True))
            if draw:
                draw(overlay_of(shot, tracked, result, model), shot.stamp)
            if result.estimate.status != "lost":
                shapes.append(result.estimate.vertices)
                surface = result.sensor_from_object.apply(riding.apply(shapes[-1]))
                fits.append(residual_and_spill(CAMERA, shot.depth, surface, skin.triangles))
    print(json.dumps(tally.summary(), indent=1))
    usable = sum(count for status, count in tally.counts.items() if status.usable)
    print(f"usable: {usable / tally.counts.total():.1%} of {tally.counts.total()} frames")
    if fits:
        residual, spill = np.quantile(fits, 0.95, axis=0, method="higher")
        print(f"95th percentiles: residual {1000 * residual:.1f} mm, spill {spill:.1%}")
        print(
            f"the last shape is {1000 * deformation(shapes[-1], shapes[0]):.2f} mm from the first"
        )


if __name__ == "__main__":
    main()
