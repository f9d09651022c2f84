"""From a few images of an object to its mesh, a picture of it, and a recipe that builds."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.capturing.fusion import fuse
from deform_estimator.capturing.picture import picture
from deform_estimator.capturing.view import DepthImage
from deform_estimator.core.arrays import Pixels
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, CaptureError, FileError
from deform_estimator.estimation.evidence.points import checked
from deform_estimator.meshing.formats.surfaces import ply_bytes
from deform_estimator.meshing.solid import enclosed_volume
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.checks import CameraCheck
from deform_estimator.optics.given import given_camera, given_depth, given_image, given_mask
from deform_estimator.optics.images import depth_in_metres
from deform_estimator.workflow.recipes.starter import captured_recipe

_WIDEST = 1000  # pixels; depth cameras resolve no more, so larger images are thinned
_FAR = 1.2  # metres; few capture from farther, but a camera that counts in 0.25 mm seems to

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Captured:
    """A closed `surface` with colours and deviations, and where it lay in the first image."""

    surface: Surface
    camera_from_object: Pose
    views: int
    picture: Pixels  # BGR

    def save(self, recipe: Path | str, overwrite: bool = False) -> dict[str, Path]:
        """Write the `recipe`, and beside it the mesh and the picture. Return their paths."""
        return save_surface(self.surface, recipe, overwrite, self.picture)

    def summary(self) -> dict[str, Any]:
        """Return what was captured, in mm. The `pose` is as `estimate --pose` takes it."""
        from scipy.spatial.transform import Rotation

        surface, pose = self.surface, self.camera_from_object
        assert surface.colours is not None
        return {
            "unit": "mm",
            "views": self.views,
            "sides": 1e3 * np.ptp(surface.vertices, axis=0),
            "volume": 1e9 * enclosed_volume(surface),
            "seen": float(np.isfinite(surface.colours[:, 0]).mean()),
            "pose": [*1e3 * pose.translation, *Rotation.from_matrix(pose.rotation).as_quat()],
        }


def capture(
    frames: Iterable[tuple[Any, ...]],
    camera: Camera | ArrayLike | Path | str,
    near: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Captured:
    """Capture the object at the first frame's pixel `near` (2,), in its `mask` (h, w), or alone.

    A frame is a BGR or grey image and its aligned depth, in whole millimetres or in metres. It may
    have a mask of its own as a third entry. The `camera` may be a 3 x 3 matrix or a file.
    """
    own_camera = given_camera(camera)
    steps: list[int] = []

    def images() -> Iterator[DepthImage]:
        nonlocal own_camera
        for frame in frames:
            if not isinstance(frame, tuple | list) or len(frame) not in (2, 3):
                raise CaptureError("each frame must be a pair (colour, depth); give a list of them")
            colour, depth, *own = frame
            if depth is not None:
                image = _image(colour, depth, own_camera, next(iter(own), None if steps else mask))
                own_camera = image.camera  # which holds the later frames to this size
                if not steps:
                    _check_camera(image)
                steps.append(ceil(max(image.depth.shape) / _WIDEST))
                yield _thinned(image, steps[0])

    stream = images()
    if (first := next(stream, None)) is None:
        raise CaptureError("there is too little depth: no frame has a depth image; see --depth")
    pixel = None if near is None else checked("near", near, (2,)) / steps[0]
    surface, views = fuse(first, stream, pixel)
    pose = views[0].object_from_camera.inverse()
    if (distance := pose.apply(surface.vertices)[:, 2].mean()) > _FAR:
        _log.warning(
            "the object is %.2g m away and %.0f mm long. If it is not, give the --depth-unit",
            distance,
            1e3 * np.ptp(surface.vertices[:, 0]),
        )
    return Captured(surface, pose, len(views), picture(surface, views[0]))


def files_of(recipe: Path, overwrite: bool, option: str = "overwrite=True") -> dict[str, Path]:
    """Return the paths of a capture. Unless it may `overwrite` them, they must be free."""
    if recipe.suffix.lower() not in (".yaml", ".yml") or recipe.is_dir():
        raise FileError(f"{recipe} is to be the recipe; name a file such as part.yaml")
    files = {
        "recipe": recipe,
        "mesh": recipe.with_suffix(".ply"),
        "picture": recipe.with_suffix(".png"),
    }
    for path in files.values():
        if path.exists() and path.stat().st_size and not overwrite:
            raise FileError(f"{path} exists. Give another name, or {option} to replace it.")
    return files


def save_surface(
    surface: Surface, recipe: Path | str, overwrite: bool = False, drawing: Pixels | None = None
) -> dict[str, Path]:
    """Write a `recipe`, and beside it the surface in mm and any `drawing`: all of them, or none."""
    files = files_of(Path(recipe), overwrite)
    deviations = None if surface.deviations is None else 1e3 * surface.deviations
    scaled = replace(surface, vertices=1e3 * surface.vertices, deviations=deviations)
    contents = {
        "recipe": captured_recipe(scaled, files["mesh"], files["recipe"]).encode(),
        "mesh": ply_bytes(scaled),
    }
    if drawing is not None:
        contents["picture"] = cv2.imencode(".png", drawing)[1].tobytes()
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(whole_file(files[name])).write_bytes(content)
    return {name: files[name] for name in contents}


def _image(colour: Any, depth: Any, camera: Camera, mask: Any) -> DepthImage:
    image = given_image(colour)
    ranges = depth_in_metres(given_depth(depth, image))
    own = None if mask is None else given_mask(mask, image)
    image = np.ascontiguousarray(np.broadcast_to(np.atleast_3d(image), (*ranges.shape, 3)))
    return DepthImage(image, ranges, camera.sized(*ranges.shape[::-1]), own)


def _check_camera(image: DepthImage) -> None:
    if fault := CameraCheck().fault(image.colour, image.depth, image.camera, 0.0):
        if fault.spoils != "nothing":
            raise CameraError(fault.text)
        _log.warning(fault.text)


def _thinned(image: DepthImage, step: int) -> DepthImage:
    if step == 1:
        return image
    colour, depth = image.colour[::step, ::step].copy(), image.depth[::step, ::step].copy()
    matrix = image.camera.matrix / [[step], [step], [1]]
    camera = replace(image.camera, width=depth.shape[1], height=len(depth), matrix=matrix)
    return DepthImage(
        colour, depth, camera, None if image.mask is None else image.mask[::step, ::step]
    )
