"""From a few images of an object to its mesh, a picture of it, and a recipe that builds."""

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
from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, CaptureError, FileError
from deform_estimator.meshing.formats.surfaces import ply_bytes
from deform_estimator.meshing.solid import enclosed_volume
from deform_estimator.optics.calibration import load_camera
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.checks import CameraCheck
from deform_estimator.optics.images import depth_in_metres
from deform_estimator.workflow.recipes.starter import captured_recipe

_WIDEST = 1000  # pixels; depth cameras resolve no more, so larger images are thinned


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
    if isinstance(camera, Path | str):
        camera = load_camera(camera)
    elif not isinstance(camera, Camera):
        camera = Camera(0, 0, np.asarray(camera))
    steps: list[int] = []

    def images() -> Iterator[DepthImage]:
        for colour, depth, *own in frames:
            if depth is not None:
                image = _image(colour, depth, camera, next(iter(own), None if steps else mask))
                if (
                    not steps
                    and (fault := CameraCheck().fault(image.colour, image.depth, image.camera, 0.0))
                    and fault.spoils != "nothing"
                ):
                    raise CameraError(fault.text)
                steps.append(ceil(max(image.depth.shape) / _WIDEST))
                yield _thinned(image, steps[0])

    stream = images()
    if (first := next(stream, None)) is None:
        raise CaptureError("there is too little depth: no frame has a depth image; see --depth")
    pixel: Floats | None = None if near is None else np.asarray(near, float).reshape(2) / steps[0]
    surface, views = fuse(first, stream, pixel)
    return Captured(
        surface, views[0].object_from_camera.inverse(), len(views), picture(surface, views[0])
    )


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
    colour, depth = np.asarray(np.atleast_3d(colour)), np.asarray(depth)
    if colour.dtype != np.uint8 or colour.shape[2] not in (1, 3, 4):
        raise CameraError("a colour image must be 8-bit BGR or grey")
    for name, other in (("depth", depth), ("mask", mask)):
        if other is not None and np.shape(other) != colour.shape[:2]:
            raise CameraError(
                f"the {name} has the shape {np.shape(other)}, but the image {colour.shape[:2]}. "
                "It must be aligned with the image, at the same size"
            )
    colour = np.ascontiguousarray(np.broadcast_to(colour[..., :3], (*depth.shape, 3)))
    own = None if mask is None else np.asarray(mask) > 0
    return DepthImage(colour, depth_in_metres(depth), camera.sized(*depth.shape[::-1]), own)


def _thinned(image: DepthImage, step: int) -> DepthImage:
    if step == 1:
        return image
    colour, depth = image.colour[::step, ::step].copy(), image.depth[::step, ::step].copy()
    matrix = image.camera.matrix / [[step], [step], [1]]
    camera = replace(image.camera, width=depth.shape[1], height=len(depth), matrix=matrix)
    return DepthImage(
        colour, depth, camera, None if image.mask is None else image.mask[::step, ::step]
    )
