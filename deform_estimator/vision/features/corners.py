"""Corners of the image, followed by optical flow under ids that last. They know of no mesh."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels

_MOST = 70  # on the object
_ANYWHERE = 500  # in the whole image, while the object is sought
_WINDOW = 13  # pixels
_FLOW = {"winSize": (_WINDOW, _WINDOW), "maxLevel": 3, "criteria": (3, 12, 0.02)}
_RETURN = 0.6  # pixels within which following a corner back must end where it began
_UNLIKE = 2.5  # times the usual misfit: a corner that goes its own way must match better
_FAINTEST = 1e-4  # the smaller eigenvalue of a corner, as OpenCV scales it; noise stays below
_RENEW_EVERY = 4  # frames, after which corners off the object are dropped and new ones picked


class CornerTracker:
    """The `ids` (f,) and `pixels` (f, 2) of the corners in the latest image."""

    def __init__(self) -> None:
        self.pixels: Floats = np.zeros((0, 2), dtype=np.float32)
        self.ids: Ints = np.zeros(0, dtype=int)
        self._grey: Pixels = np.zeros((0, 0), np.uint8)
        self._made = self._frames = 0

    def track(self, grey: Pixels, around: Floats | None) -> None:
        """Take an image, in which the object is about within the pixels `around` (n, 2)."""
        earlier, self._grey = self._grey, grey.copy()
        if around is None or not np.isfinite(around).all():
            self._keep(self.ids < 0)
            self._frames = 0
            self._pick(np.zeros(2, int), np.ones(grey.shape, np.uint8), _ANYWHERE)
            return
        if self._frames % _RENEW_EVERY:
            self._follow(earlier, grey)
        else:
            hull = cv2.convexHull(around.clip(0, np.array(grey.shape[::-1]) - 1).astype(np.int32))
            depths = [cv2.pointPolygonTest(hull, pixel, True) for pixel in self.pixels.tolist()]
            self._keep(np.array(depths) > -_WINDOW)
            self._follow(earlier, grey)
            if len(self.ids) < 0.85 * _MOST:
                *corner, width, height = cv2.boundingRect(hull)
                inside = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), hull - corner, 1)
                inner = cv2.erode(inside, None, iterations=4, borderValue=0)
                self._pick(np.array(corner), inner, _MOST)
        self._frames += 1

    def _follow(self, earlier: Pixels, grey: Pixels) -> None:
        if not len(self.ids):
            return
        corner = np.maximum(self.pixels.min(axis=0) - 64, 0).astype(int)
        (left, top), (right, bottom) = corner, (self.pixels.max(axis=0) + 64).astype(int)
        old, new = earlier[top:bottom, left:right], grey[top:bottom, left:right]
        start = (self.pixels - corner).astype(np.float32)
        end, found, misfit = _flow(old, new, start)
        # Something that sweeps past drags the coarse levels along, so try the others' way too.
        usual = start + np.sort(end - start, axis=0)[len(end) // 2]
        if (strays := np.abs(end - usual).max(axis=1) > _WINDOW / 4).any():
            other, _, its_misfit = _flow(old, new, start, usual)
            better = its_misfit < misfit
            end[better], found[better], misfit[better] = other[better], True, its_misfit[better]
            found &= ~strays | (misfit < _UNLIKE * (np.median(misfit) + 1))
        back, returned, _ = _flow(new, old, end, start)
        self.pixels = (end + corner).astype(np.float32)
        self._keep(found & returned & (np.abs(back - start).max(1) < _RETURN))

    def _pick(self, corner: Ints, allowed: Pixels, most: int) -> None:
        """Add corners where a mask, whose first pixel is at `corner`, has `allowed` them."""
        if min(allowed.shape) < _WINDOW:
            return
        part = self._grey[corner[1] :, corner[0] :][: allowed.shape[0], : allowed.shape[1]]
        spacing = max(_WINDOW / 2, 0.7 * (cv2.countNonZero(allowed) / most) ** 0.5)
        for pixel in (self.pixels - corner).astype(int).tolist():
            cv2.circle(allowed, pixel, int(spacing), 0, -1)
        found, strengths = cv2.goodFeaturesToTrackWithQuality(
            part, most - len(self.ids), 1e-3, spacing, allowed, blockSize=7
        )
        if found is None:
            return
        new = (found.reshape(-1, 2) + corner)[np.ravel(strengths) > _FAINTEST].astype(np.float32)
        self.pixels = np.concatenate([self.pixels, new])
        self.ids = np.append(self.ids, self._made + np.arange(len(new)))
        self._made += len(new)

    def _keep(self, which: Bools) -> None:
        self.pixels, self.ids = self.pixels[which], self.ids[which]


def _flow(
    old: Pixels, new: Pixels, start: Floats, guess: Floats | None = None
) -> tuple[Floats, Bools, Floats]:
    """Return where pixels (f, 2) have gone, which were found, and how ill each matches.

    With a `guess`, only the finest level is searched.
    """
    near = {} if guess is None else {"maxLevel": 0, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    end, found, misfit = cv2.calcOpticalFlowPyrLK(
        old, new, start, None if guess is None else guess.copy(), **_FLOW | near
    )
    return end, found.ravel() > 0, np.where(found > 0, misfit, np.inf).ravel()
