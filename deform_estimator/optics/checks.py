"""Faults of a camera that its own images show, so that the mesh is not blamed for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Pixels
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres

_OFF_CENTRE = 0.1  # of the image's side; of ten public calibrations, none is off by over 0.08
_COLUMNS = 160  # at least, of the reduced images that are examined
_FIRST_LOOKS, _INTERVAL_S = 2, 0.5  # the first images are all examined, and then one now and again
_ENOUGH, _PROOF = 20, 10  # looks without a fault that settle the depth; what a clear one counts

_DISTANCES = 0.03, 30.0  # metres, between which depth cameras work
_UNITS = {4.0: "0.25mm", 5.0: "0.2mm", 10.0: "0.1mm", 0.1: "cm"}  # by how much too far they read
_SIZE_SLACK = 0.25  # the log of the ratio by which a thing in view may differ from its mesh

_FLAT = 0.008  # of the distance: how far from a plane its readings may lie
_SAMPLES, _TRIES = 600, 64

_NOWHERE = 1e6  # metres; stands for no reading
_JUMP = 0.03  # of the distance: a step in depth that is an outline
_FEWEST, _SEARCHED, _MOST = 40, 100, 600  # points of the outlines
_MISALIGNED = 0.02  # radians between the outlines, as 8 mm make at 0.4 m
_ZOOMS = 1.04 ** np.arange(-9, 15)  # the colour's focal length over the depth's
# Tuned, in mean edge strength from 0 to 1: what only aligned outlines reach, and the lead that a
# shifted outline needs over the unshifted one and over any other.
_ON_EDGES, _GAIN, _LEAD = 0.6, 0.08, 0.05
_MOSTLY = 0.52  # more than half of the outlines
_SIGNIFICANT = 3.0  # that gain, times the root of the number of points
_SMALL_GAIN, _DEVIATIONS = 0.06, 4.0  # that a small shift needs, and in its standard errors
_NUDGES = np.indices((5, 5)).T.reshape(-1, 1, 2) / 2 - 1


@dataclass(frozen=True)
class CameraFault:
    """A sentence with the cause and its remedy, and what must be left out because of it.

    A fault that spoils `nothing` is reported only while the object is sought.
    """

    text: str
    spoils: Literal["everything", "depth", "nothing"]


class CameraCheck:
    """Examines one camera's images. `vertices` (n, 3) are those of the object, if it is known."""

    def __init__(self, vertices: Floats | None = None) -> None:
        self._sides = None if vertices is None else _sides(vertices)
        self._restart(None)

    def _restart(self, setup: object) -> None:
        self._setup, self._looks, self._sound, self._looked_at = setup, 0, 0, -np.inf
        self._found: CameraFault | None = None
        self._misaligned: CameraFault | None = None

    def fault(
        self, image: Pixels, depth: Depth | None, camera: Camera, stamp: float, sought: bool = True
    ) -> CameraFault | None:
        """Return what is wrong, if anything. `sought` says that the object is not being followed.

        The `depth` has the `image`'s size, and is in metres, or in millimetres if of integers.
        Once it has proved sound and the object is followed, this costs nothing.
        """
        if (fault := _off_centre(camera, *image.shape[1::-1])) or depth is None:
            return fault
        if (setup := (depth.shape, camera)) != self._setup:
            self._restart(setup)
        if not sought and self._found and self._found.spoils == "nothing":
            self._found = None
        due = self._looks < _FIRST_LOOKS or not 0 < stamp - self._looked_at < _INTERVAL_S
        if due and (sought or self._found or self._sound < _ENOUGH):
            view = _View(image, depth, camera)
            if view.valid.sum() >= _FEWEST:
                self._looks, self._looked_at = self._looks + 1, stamp
                self._found = _out_of_range(view) or self._unsound(view)
                if not self._found and sought and self._sides is not None:
                    self._found = _other_unit(view, self._sides)
        return self._found

    def _unsound(self, view: "_View") -> CameraFault | None:
        """These faults are the driver's, so they neither come nor go by themselves."""
        if self._sound >= _ENOUGH:
            return None
        if fault := _curved(view):
            return fault
        outlines = _Outlines(view)
        if len(outlines.pixels) < _FEWEST:
            self._sound += not self._misaligned
            return self._misaligned
        if fault := outlines.mirrored():
            self._sound, self._misaligned = 0, fault
            return fault
        if (offset := outlines.offset()) is not None:  # else the last finding stands
            self._misaligned = _misaligned(offset, view) if offset > _MISALIGNED else None
        self._sound = 0 if self._misaligned else self._sound + (1 if offset is None else _PROOF)
        if not self._misaligned and (shift := outlines.small_shift()):
            return _misaligned(shift, view)
        return self._misaligned


class _View:
    """An image and its depth, reduced: `ranges` (h, w) in metres, and `rays` (h, w, 3)."""

    def __init__(self, image: Pixels, depth: Depth, camera: Camera) -> None:
        self.stride = stride = max(max(depth.shape) // _COLUMNS, 1)
        height, width = np.array(depth.shape) // stride
        part = depth[stride // 2 :: stride, stride // 2 :: stride][:height, :width]
        ranges = part if part.dtype.kind == "f" else depth_in_metres(part)
        self.rays = camera.rays(np.indices((width, height)).T * stride + stride // 2)
        self.valid: Bools = (ranges > 0) & (ranges < np.inf) & np.isfinite(self.rays[..., 0])
        self.ranges: Floats = np.where(self.valid, ranges, 0).astype(np.float32)
        whole = image[: height * stride, : width * stride]
        self.image = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        self.focal, self.centre = camera.focal / stride, camera.matrix[:2, 2] / stride


def _off_centre(camera: Camera, width: int, height: int) -> CameraFault | None:
    x, y = camera.matrix[:2, 2].tolist()
    offset = max(abs(x + 0.5 - width / 2) / width, abs(y + 0.5 - height / 2) / height)
    if camera.is_cropped or offset <= _OFF_CENTRE:
        return None
    return CameraFault(
        f"the calibration's principal point ({x:.0f}, {y:.0f}) is far from the middle of the "
        f"{width} x {height} image, as if it were for an image size of about {2 * x + 1:.0f} x "
        f"{2 * y + 1:.0f}. Calibrate at this size; if the images are cropped, state their roi",
        "everything",
    )


def _out_of_range(view: _View) -> CameraFault | None:
    near, far = np.quantile(view.ranges[view.valid], [0.02, 0.98])
    if near < _DISTANCES[1] and far > _DISTANCES[0]:
        return None
    return CameraFault(
        f"the depth has the wrong scale: it puts the scene {near:.2g} to {far:.2g} m away. "
        "State its unit with --depth-unit, or the vision node's depth_unit",
        "depth",
    )


def _plane(rays: Floats, ranges: Floats) -> tuple[Floats, float]:
    """Return the largest plane, as p (3,) with `rays @ p = 1 / ranges`, and its share of them."""
    chosen = np.random.default_rng(0).integers(len(rays), size=_SAMPLES)
    points = rays[chosen] * ranges[chosen, None]
    planes = np.linalg.pinv(points[: 3 * _TRIES].reshape(-1, 3, 3)).sum(axis=2)
    plane = planes[(np.abs(planes @ points.T - 1) < _FLAT).sum(axis=1).argmax()]
    for _ in range(3):
        own = points[np.abs(points @ plane - 1) < _FLAT]
        plane = np.linalg.lstsq(own, np.ones(len(own)), rcond=None)[0]
    return plane, float(np.mean(np.abs(points @ plane - 1) < _FLAT))


def _curved(view: _View) -> CameraFault | None:
    """Renderers and some time-of-flight cameras give the range, which bends each plane alike."""
    rays, ranges = view.rays[view.valid], view.ranges[view.valid]
    as_z, as_range = (_plane(rays, ranges / by)[1] for by in (1, np.linalg.norm(rays, axis=1)))
    if as_range < 0.2 or view.valid.mean() < 0.3 or as_range < 1.5 * as_z:
        return None
    return CameraFault(
        "the table is curved in the depth image, and is flat if depth is the distance along each "
        "ray. Depth must be z, along the optical axis; for a recording, give --depth-along-ray",
        "depth",
    )


class _Outlines:
    """The depth's outlines, and how well they lie on the colour's edges after a change."""

    def __init__(self, view: _View) -> None:
        self._view = view
        self.pixels, self._ways, self._nearness = _outlines(view)
        self._least_gain = max(_GAIN, _SIGNIFICANT / max(len(self.pixels), 1) ** 0.5)

    @cached_property
    def _edges(self) -> Floats:
        return _edges(self._view.image)

    def mirrored(self) -> CameraFault | None:
        """Name the flip that puts the outlines on edges, where they were not."""
        needed = self._support(_NUDGES).max() + self._least_gain
        crossed = self._edges[[0, 3, 2, 1]]  # one flip exchanges the diagonals
        flips = {
            "mirrored from left to right": crossed[:, :, ::-1],
            "mirrored from top to bottom": crossed[:, ::-1],
            "turned by 180 degrees": self._edges[:, ::-1, ::-1],
        }
        scores = {how: self._support(_NUDGES, edges).max() for how, edges in flips.items()}
        if scores[how := max(scores, key=scores.__getitem__)] <= needed:
            return None
        return CameraFault(
            f"the depth is not aligned with the colour image: it is {how}. Set the driver to "
            "mirror neither image",
            "depth",
        )

    def offset(self) -> float | None:
        """Return the angle by which the outlines miss the colour's, if the view shows it.

        Depth from another lens is the colour's view, zoomed and shifted by each point's parallax.
        One such change that puts most outlines on edges, where they were not, is evidence of it.
        Where several do so alike, they must do it all the more clearly.
        """
        arms, nearness = (self.pixels - self._view.centre).astype(np.float32), self._nearness
        zooms = (_ZOOMS - 1).astype(np.float32)[:, None, None, None]
        shifts = np.mgrid[-24:25:2, -12:13:2].T.reshape(-1, 1, 2).astype(np.float32)
        # Each candidate gets a little play, within which a camera counts as aligned.
        play = np.vstack([_NUDGES + zoom * (arms - arms.mean(axis=0)) for zoom in (-0.02, 0, 0.02)])
        if (unshifted := self._support(play).max()) > _ON_EDGES:
            return 0.0
        parallaxes = shifts * nearness[:_SEARCHED]
        scores = np.array([self._support(zoom * arms[:_SEARCHED] + parallaxes) for zoom in zooms])

        def refined(scores: Floats) -> tuple[float, Floats]:
            zoom, shift = np.unravel_index(scores.argmax(), scores.shape)
            moves = zooms[zoom] * arms + shifts[shift] * nearness + play
            fine = self._support(moves)
            return fine.max(), moves[fine.argmax()]

        best, moves = refined(scores)
        few = zooms * arms[:12] + shifts * nearness[:12] - moves[:12]
        rival = refined(scores * (np.square(few).sum(axis=-1).mean(axis=-1) > 5**2))[0]
        offset = float(np.median(np.linalg.norm(moves, axis=1))) / self._view.focal
        gain, is_unique, least = best - unshifted, best - rival > _LEAD, self._least_gain
        if offset <= _MISALIGNED:
            return offset if is_unique else None
        # Any frame printed on a card matches two of the card's sides, after one of several shifts.
        clear = gain > least if is_unique else gain > 1.5 * least and best > _MOSTLY
        return offset if clear else None

    def small_shift(self) -> float:
        """Return the angle of a shift too small for `offset` that clearly fits better, or zero."""
        shifts = np.mgrid[-3:4, -3:4].T.reshape(-1, 1, 2)
        found = self._strengths(shifts)
        best = found.mean(axis=1).argmax()
        gains = found[best] - found[len(found) // 2]
        clear = gains.mean() > max(_SMALL_GAIN, _DEVIATIONS * gains.std() / len(gains) ** 0.5)
        angle = float(np.linalg.norm(shifts[best])) / self._view.focal
        return min(angle, _MISALIGNED) if clear else 0.0

    def _support(self, moves: Floats, edges: Floats | None = None) -> Floats:
        """Return the mean (m,) of `_strengths`."""
        found = self._strengths(moves, edges)
        # A wider lens sees outlines that the colour cannot. Few that remain must not win by luck.
        inside = np.count_nonzero(found, axis=1)
        return np.asarray(found.sum(axis=1) / (inside + 0.1 * (found.shape[1] - inside)))

    def _strengths(self, moves: Floats, edges: Floats | None = None) -> Floats:
        """Return the edges (m, p) under the first p pixels after `moves` (m, p, 2), or under all
        after (m, 1, 2).
        """
        edges = self._edges if edges is None else edges
        _, height, width = edges.shape
        some = np.s_[: moves.shape[1] if moves.shape[1] > 1 else None]
        u, v = ((self.pixels[some, k] + 1.5 + moves[..., k]).astype(np.int32) for k in (0, 1))
        rows = self._ways[some] * height + v.clip(0, height - 1)
        return np.asarray(edges.take(rows * width + u.clip(0, width - 1)))


def _outlines(view: _View) -> tuple[Floats, Floats, Floats]:
    """Return pixels (p, 2) where the depth steps, which of four ways (p,), and parallax (p, 1)."""
    # Narrow holes are filled from their far side: beside an outline they are shadows on it.
    ranges = np.where(view.valid, view.ranges, np.float32(_NOWHERE))
    behind = cv2.morphologyEx(ranges, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    filled = cv2.medianBlur(np.where(view.valid, ranges, behind), 3)
    across, down = (cv2.Sobel(np.log(filled), -1, *way, scale=1 / 4) for way in ((1, 0), (0, 1)))
    steps, around = np.hypot(across, down), np.ones((3, 3), np.uint8)
    # A slope steps alike everywhere, and an outline more than its surroundings.
    sharp = cv2.morphologyEx(steps, cv2.MORPH_TOPHAT, np.ones((4, 4), np.uint8))
    near, far = cv2.erode(filled, around), cv2.dilate(filled, around)
    crest = steps > 0.6 * cv2.dilate(steps, around)
    inner = ((sharp > _JUMP) & crest & (far < _NOWHERE))[4:-4, 4:-4]  # the filters need a margin
    v, u = np.argwhere(inner).T + 4
    some = np.random.default_rng(0).permutation(len(u))[:_MOST]
    v, u = v[some], u[some]
    directions = np.rint(np.arctan2(down[v, u], across[v, u]) * 4 / np.pi).astype(np.int32) % 4
    nearness = np.quantile(near[v, u], 0.3) / near[v, u] if len(u) else near[v, u]
    return np.column_stack([u, v]).astype(np.float32), directions, nearness[:, None]


def _edges(image: Pixels) -> Floats:
    """Return how clearly, from 0 to 1, the colour changes each of four ways (4, h + 2, w + 2)."""
    colours = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2LAB)
    smooth = cv2.GaussianBlur(colours.astype(np.float32), (0, 0), 0.8)
    across, down = (np.atleast_3d(cv2.Sobel(smooth, -1, *order)) for order in ((1, 0), (0, 1)))
    # Light and shade change the hue least, so it weighs most.
    weights = np.array([1, 4, 4] if image.ndim == 3 else [1], np.float32)
    ways = across, (across + down) * 0.5**0.5, down, (down - across) * 0.5**0.5
    squares = np.array([np.square(way) @ weights for way in ways])
    usual = cv2.blur(np.sqrt(squares).mean(axis=0), (15, 15))
    strengths = squares / (squares + np.square(1.5 * usual + 8))
    return np.pad(strengths.clip(1e-3), ((0, 0), (1, 1), (1, 1)))  # zero is outside the image


def _misaligned(offset: float, view: _View) -> CameraFault:
    """A small offset leaves the depth in use: it may be no more than the depth's delay."""
    return CameraFault(
        "the depth is not aligned with the colour image: its outlines lie about "
        f"{offset * view.focal * view.stride:.0f} pixels from the colour's. Turn alignment on in "
        "the driver, or give --depth-camera-info and --depth-pose",
        "depth" if offset > _MISALIGNED else "nothing",
    )


def _sides(points: Floats) -> Floats:
    """Return the lengths (3,) of `points` (n, 3) along their principal axes, the longest first."""
    axes = np.linalg.eigh(np.cov(points.T))[1]
    return np.asarray(-np.sort(-np.ptp(points @ axes, axis=0)))


def _other_unit(view: _View, sides: Floats) -> CameraFault | None:
    """Name the unit in which a thing on the table has the object's `sides`, if none has as it is.

    That thing may as well be a box under the object, so the depth stays in use.
    """
    plane, share = _plane(view.rays[view.valid], view.ranges[view.valid])
    points = view.rays * view.ranges[..., None]
    standing = (view.valid & (points @ plane < 1 - 1.5 * _FLAT)).astype(np.uint8)
    standing = cv2.morphologyEx(standing, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, things, boxes, _ = cv2.connectedComponentsWithStats(standing)
    inside = (boxes[:, :2] > 0) & (boxes[:, :2] + boxes[:, 2:4] < standing.shape[::-1])
    whole = [n for n in np.argsort(-boxes[:, 4]) if n and inside[n].all() and boxes[n, 4] > _FEWEST]
    # A view shows the two longer sides, or one of them and the shortest.
    ratios = [np.log(_sides(points[things == n])[:2] / sides[:2]) for n in whole]
    if share < 0.3 or any(abs(ratio[0]) < 2 * _SIZE_SLACK for ratio in ratios):
        return None
    for ratio in (ratio for ratio in ratios if np.ptp(ratio) < 2 * _SIZE_SLACK):
        misses = {unit: abs(ratio.mean() - np.log(factor)) for factor, unit in _UNITS.items()}
        units = sorted(misses, key=misses.__getitem__)
        if units := [unit for unit in units if misses[unit] < _SIZE_SLACK]:
            return CameraFault(
                f"the depth's unit may be wrong: what stands on the table is "
                f"{np.exp(ratio.mean()):.2g} times as large as the mesh, and would fit with "
                f"--depth-unit {' or '.join(units)} (the vision node's depth_unit)",
                "nothing",
            )
    return None
