"""From images to observations: a layout's markers, and with depth a picture and its corners."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.core.estimate import Expected
from deform_estimator.core.markers import DEFAULT_DICTIONARY, MarkerLayout
from deform_estimator.core.mesh import TetMesh
from deform_estimator.core.observation import Corners, Observation
from deform_estimator.errors import CameraError, ObservationError
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.checks import CameraCheck
from deform_estimator.optics.images import Depth, depth_in_metres
from deform_estimator.optics.repeats import Repeats
from deform_estimator.vision.dots.finder import DotFinder
from deform_estimator.vision.features.corners import CornerTracker
from deform_estimator.vision.features.picked import FeatureFinder
from deform_estimator.vision.locator import DEPTH_ERROR, Locator
from deform_estimator.vision.picture import cut_picture, metres
from deform_estimator.vision.sighting import Sighting, centres
from deform_estimator.vision.tags.finder import TagFinder

_LOG = logging.getLogger(__name__)
_MAX_NOTICES = 100
_STALE = 1.5  # seconds after which an estimate no longer says where to look
_GREY_RIPPLE, _DEPTH_RIPPLE = 20, 0.1  # grey levels, and metres: more than any noise
_SOME = np.s_[::11, ::11]  # the pixels that are compared with the last image's
_NO_MARKERS = Observation(np.zeros(0, np.int64), np.zeros((0, 3)), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Tracked:
    """An observation, its markers' `pixels` (n, 2), and what the user should mend."""

    observation: Observation
    pixels: Floats
    notices: tuple[str, ...] = ()
    features: Floats | None = None  # (f, 2) pixels of the texture's features


class Tracker:
    """Follows a layout's markers through one camera's images.

    Without a layout it finds every tag of `dictionary`, of side `marker_size` metres, and an id is
    a tag's number. `depth_error` is the camera's depth error as a fraction of the distance.
    With the object's `mesh`, the observation of a depth image also holds a picture and corners.
    """

    def __init__(
        self,
        layout: MarkerLayout | None = None,
        dictionary: str = DEFAULT_DICTIONARY,
        marker_size: float | None = None,
        depth_error: float = DEPTH_ERROR,
        mesh: TetMesh | None = None,
    ) -> None:
        if marker_size is not None and not 0 < marker_size < np.inf:
            raise CameraError(f"the marker size must be a positive length, not {marker_size}")
        self._markers = markers = layout.all if layout else ()
        self._marker_size, self._depth_error = marker_size or np.nan, depth_error
        self._ids = {m.tag: i for i, m in enumerate(markers) if m.tag is not None}
        self._natural = {m.name: i for i, m in enumerate(markers) if m.tag is None and not m.colour}
        self._sizes = np.array([np.nan if m.name in self._natural else m.size for m in markers])
        self._tags = (
            TagFinder(layout.dictionary, set(self._ids)) if layout else TagFinder(dictionary)
        )
        self._on_object = len(layout.on_object) if layout else 0
        self._bare, self._any_tag = mesh is not None, layout is None
        self._check = CameraCheck(mesh.vertices if mesh else None)
        self._dots = DotFinder(markers, self._on_object)
        self._features: FeatureFinder | None = None
        self._told: set[str] = set()
        self.reset()

    def learn(self, image: Pixels, pixels: Mapping[str, Floats]) -> None:
        """Learn how the natural features look, from an image and their `pixels` (2,) by name."""
        names = {i: name for name, i in self._natural.items() if name in pixels}
        if self._natural and not names:
            raise CameraError(f"the snapshot has none of the features {', '.join(self._natural)}")
        self._features = FeatureFinder(
            _grey(image), {i: pixels[n] for i, n in names.items()}, names
        )

    def reset(self) -> None:
        """Forget the earlier images, but not what `learn` taught."""
        for finder in (self._tags, self._dots, self._features):
            if finder:
                finder.reset()
        self._corners = CornerTracker()
        self._locator = Locator(self._depth_error)
        self._colours, self._depths = Repeats(_GREY_RIPPLE), Repeats(_DEPTH_RIPPLE)
        self._stamp, self._shape = -np.inf, (0, 0)

    def track(
        self,
        image: Pixels,
        camera: Camera | None = None,
        depth: Depth | None = None,
        stamp: float = 0.0,
        frame: str = "",
        predicted: Floats | None = None,
        expected: Expected | None = None,
        near: Floats | None = None,
        mask: Bools | None = None,
    ) -> Tracked:
        """Find the markers in a BGR or grey image. Without a camera, their positions are NaN.

        `depth` is in metres, or in millimetres if it is of integers. `predicted` (markers, 3) is
        where the model puts them in the camera's frame, NaN where it cannot. `expected` is the
        latest estimate of the mesh, which only says what part of the image to keep. `near` (2,) is
        a pixel at which the user points, and `mask` where a segmenter has the object.
        """
        grey = _grey(image)
        _check_sizes(grey, camera, depth, mask)
        if stamp < self._stamp or grey.shape != self._shape:
            self.reset()
        self._stamp, self._shape = stamp, grey.shape
        if predicted is None or camera is None:
            predicted = np.full((len(self._markers), 3), np.nan)
        elif self._markers and predicted.shape != (len(self._markers), 3):
            raise ObservationError(f"the prediction must hold all {len(self._markers)} markers")
        if depth is not None and depth.dtype not in (np.uint16, np.float32):
            depth = depth_in_metres(depth)
        fault = ""
        if depth is not None and self._depths.frozen(metres(depth[_SOME]), stamp):
            depth, fault = None, f"the depth image of {frame!r} has frozen, and is left out"
        if frozen := self._colours.frozen(grey[_SOME], stamp):
            depth, fault = None, f"the camera {frame!r} has frozen, and is left out"
        if camera and (bad := self._check.fault(image, depth, camera, stamp, expected is None)):
            fault, depth = fault or bad.text, depth if bad.spoils == "nothing" else None
            frozen |= bad.spoils == "everything"
        notices = [fault] if fault else []
        observation, pixels = _NO_MARKERS, centres([])
        with np.errstate(all="ignore"):
            sought = not frozen and (self._markers or self._any_tag)
            if sought and (found := self._find(image, grey, camera, predicted, notices)):
                observation, pixels = self._locate(found, camera, depth, predicted)
        notices += filter(None, [self._locator.check.notice])
        for notice in notices:
            if notice not in self._told and len(self._told) < _MAX_NOTICES:
                self._told.add(notice)
                _LOG.warning(notice)
        observation = replace(observation, stamp=stamp, frame=frame, fault=fault)
        if not self._bare or camera is None or depth is None or self._locator.check.wrong_unit:
            return Tracked(observation, pixels, tuple(notices))
        around = expected.vertices if expected and abs(stamp - expected.stamp) < _STALE else None
        with np.errstate(all="ignore"):
            self._corners.track(grey, None if around is None else camera.project(around))
            observation = replace(
                observation,
                picture=cut_picture(camera, image, depth, mask, around),
                corners=Corners(self._corners.ids, camera.rays(self._corners.pixels)),
                near=None if near is None else camera.rays(near),
            )
        features = None if around is None else self._corners.pixels
        return Tracked(observation, pixels, tuple(notices), features)

    def _locate(
        self,
        found: Mapping[int, Sighting],
        camera: Camera | None,
        depth: Depth | None,
        predicted: Floats,
    ) -> tuple[Observation, Floats]:
        """Return the markers in space, and their pixels (n, 2)."""
        ids = np.array(sorted(found), dtype=np.int64)
        sightings, unknown = [found[i] for i in ids.tolist()], np.full(len(ids), np.nan)
        if camera is None:
            nowhere = np.full((len(ids), 3), np.nan)
            return Observation(ids, nowhere, unknown, unknown), centres(sightings)
        sizes = self._sizes[ids] if self._markers else np.full(len(ids), self._marker_size)
        guesses = predicted[ids, 2] if self._markers else unknown
        located = self._locator.locate(ids, sightings, sizes, guesses, camera, depth)
        usable = np.isfinite(located[1])  # else it is beyond what the lens's model covers
        positions, across, along = (each[usable] for each in located)
        return Observation(ids[usable], positions, across, along), centres(sightings)[usable]

    def _find(
        self,
        image: Pixels,
        grey: Pixels,
        camera: Camera | None,
        predicted: Floats,
        notices: list[str],
    ) -> dict[int, Sighting]:
        expected = camera.project(predicted) if camera else predicted[:, :2]
        placed = dict(compress(enumerate(expected), np.isfinite(expected.sum(axis=1)).tolist()))
        found: dict[int, Sighting] = {}
        if self._ids or self._any_tag:
            places = {tag: placed[i] for tag, i in self._ids.items() if i in placed}
            for tag, sighting in self._tags.find(grey, camera, places).items():
                found[self._ids.get(tag, tag)] = sighting
            notices += [
                f"tag {tag} is in view twice; remove the copy" for tag in self._tags.doubled
            ]
        if self._features and self._features.image_shape != grey.shape:
            notices.append("the features' snapshot is of another image size; run pick again")
        elif self._features:
            found |= self._features.find(grey, placed)
        elif self._natural:
            notices.append("natural features need the snapshot that `deform-estimator pick` saves")
        if len(self._ids) + len(self._natural) < len(self._markers):
            if image.ndim == 2:
                notices.append("coloured dots need a colour image, but this one is grey")
                return found
            widths = self._sizes / predicted[:, 2] * (camera.focal if camera else np.nan)
            found |= self._dots.find(image, camera, expected, widths, found)
            if self._dots.unnamed:
                notices.append(
                    "the dots cannot be told apart: their layout is symmetric, partly hidden or "
                    "bent. Let go of the object, or give some dots a colour of their own."
                )
        return found


def _grey(image: Pixels) -> Pixels:
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,))
        or not image.size
    ):
        raise CameraError(f"an image must be 8-bit grey or BGR, not {image.dtype} {image.shape}")
    return image if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def _check_sizes(
    grey: Pixels, camera: Camera | None, depth: Depth | None, mask: Bools | None
) -> None:
    height, width = grey.shape
    if mask is not None and mask.shape != grey.shape:
        raise CameraError(f"the mask has shape {mask.shape}, but the image is {width} x {height}")
    if camera is not None:
        camera.check_size(width, height)
    if depth is not None and depth.shape != grey.shape:
        raise CameraError(
            f"the depth image ({' x '.join(map(str, depth.shape[::-1]))}) is not aligned with the "
            f"colour image ({width} x {height}). Turn alignment on: for a RealSense, set "
            "align_depth.enable:=true and use aligned_depth_to_color/image_raw."
        )
