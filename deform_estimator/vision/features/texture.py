"""Features of the object's own texture: picked, tied to the mesh, followed and renewed unaided."""

from collections import deque

import cv2
import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints, Pixels
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.core.observation import Features
from deform_estimator.geometry.embedding import Embedding
from deform_estimator.geometry.rays import cast
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.surface.segmenter import Segmentation

_MOST = 48
_WINDOW = 13  # pixels
_FLOW = {"winSize": (_WINDOW, _WINDOW), "maxLevel": 3, "criteria": (3, 12, 0.02)}
_RETURN = 0.6  # pixels within which following a feature back must end where it began
_FAINTEST = 2e-4  # the smaller eigenvalue of a corner, as OpenCV scales it; noise stays below
_RENEW_EVERY = 5  # frames
_LEAST_FACING = 0.35
_SIGMA = 0.5  # pixels
_TIE_EVERY = 3  # frames; a new feature is tied at once
_MEMORY = 14  # estimates over which a feature's place is averaged, so that drift heals
_LAG = 8  # frames by which an estimate may come late


class TextureTracker:
    """Follows corners by optical flow. Each estimate of the mesh refines where on it they are."""

    def __init__(self, mesh: TetMesh) -> None:
        self._mesh = mesh
        self.pixels: Floats = np.zeros((0, 2), dtype=np.float32)
        self._ids: Ints = np.zeros(0, dtype=int)
        self._places: Floats = np.zeros((0, 3))
        self._ties: Floats = np.zeros(0)
        self._faces: Ints = np.zeros(0, dtype=int)
        self._weights: Floats = np.zeros((0, 3))
        self._history: deque[tuple[float, Ints, Floats]] = deque(maxlen=_LAG)
        self._grey: Pixels | None = None
        self._made = self._frames = 0

    def tie(self, camera: Camera, vertices: Floats, stamp: float) -> None:
        """Take the `vertices` (n, 3) that were estimated for the image of `stamp`."""
        for index, (taken, ids, pixels) in enumerate(self._history):
            if abs(taken - stamp) < 1e-6:
                del self._history[index]
                if self._frames % _TIE_EVERY and self._ties.all():
                    return None
                _, now, then = np.intersect1d(self._ids, ids, return_indices=True)
                return self._tie(now, camera.rays(pixels[then]), vertices) if len(now) else None
        return None

    def follow(self, grey: Pixels) -> None:
        """Move the features into a new image, and drop those that cannot be followed."""
        earlier, self._grey = self._grey, grey.copy()
        if earlier is None or not len(self.pixels):
            return
        corner = np.maximum(self.pixels.min(axis=0) - 64, 0).astype(int)
        (left, top), (right, bottom) = corner, (self.pixels.max(axis=0) + 64).astype(int)
        old, new = earlier[top:bottom, left:right], grey[top:bottom, left:right]
        start = (self.pixels - corner).astype(np.float32)
        end, found, _ = cv2.calcOpticalFlowPyrLK(old, new, start, None, **_FLOW)
        back, returned, _ = cv2.calcOpticalFlowPyrLK(
            new,
            old,
            end,
            start.copy(),
            **_FLOW | {"maxLevel": 0},
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        self.pixels = (end + corner).astype(np.float32)
        self._keep(
            (found & returned).ravel().astype(bool) & (np.abs(back - start).max(axis=1) < _RETURN)
        )

    def shift(self, camera: Camera, vertices: Floats) -> Floats | None:
        """Return how far (3,) the object has moved sideways from `vertices`, if features tell."""
        tied = self._ties > 0
        if tied.sum() < 6:
            return None
        expected = self._on(vertices)[tied]
        return np.asarray(
            np.median(camera.rays(self.pixels[tied]) * expected[:, 2:] - expected, axis=0)
        )

    def select(
        self, camera: Camera, vertices: Floats, seen: Segmentation, stamp: float
    ) -> Features:
        """Keep the features that are still on the object, add new ones, and return the tied."""
        window = seen.window
        # A hole in the depth is no reason to drop a feature; something else's reading is.
        foreign = ~seen.drawn | (~seen.object & (window.points[..., 2] > 0))
        side = 2 * (_WINDOW // 2 // window.stride) + 1
        clear = ~cv2.dilate(foreign.view(np.uint8), np.ones((max(side, 3),) * 2, np.uint8)).view(
            bool
        )
        expected = self._on(vertices)
        strayed = np.linalg.norm(camera.rays(self.pixels) * expected[:, 2:] - expected, axis=1)
        self._keep(window.look_up(clear, self.pixels) & ~((strayed > seen.gate) & (self._ties > 0)))
        if self._frames % _RENEW_EVERY == 0 and len(self.pixels) < 0.85 * _MOST:
            self._pick(clear & seen.object, seen)
        self._frames += 1
        self._history.append((stamp, self._ids, self.pixels))
        tied = self._ties > 0
        depths = self._on(vertices)[tied, 2]
        positions = camera.rays(self.pixels[tied]) * depths[:, None]
        across = _SIGMA / camera.focal * depths
        return Features(self._places[tied], positions, across, np.full(len(depths), np.inf))

    def _tie(self, which: Ints, rays: Floats, vertices: Floats) -> None:
        mesh = self._mesh
        hits = cast(Surface(vertices, mesh.triangles), np.zeros(3), rays)
        corners = mesh.triangles[hits.faces]
        facing = -(normalised(area_normals(vertices, corners)) * normalised(rays)).sum(axis=1)
        good = (hits.faces >= 0) & (facing > _LEAST_FACING)
        keep, tied = np.ones(len(self._ids), dtype=bool), which[good]
        keep[which[~good]] = False
        places = Embedding(corners[good], hits.weights[good]).apply(mesh.vertices)
        self._ties[tied] = np.minimum(self._ties[tied] + 1, _MEMORY)
        self._places[tied] += (places - self._places[tied]) / self._ties[tied, None]
        self._faces[tied], self._weights[tied] = hits.faces[good], hits.weights[good]
        self._keep(keep)

    def _on(self, vertices: Floats) -> Floats:
        """Return where the features were last found on the mesh (f, 3)."""
        return Embedding(self._mesh.triangles[self._faces], self._weights).apply(vertices)

    def _pick(self, allowed: Bools, seen: Segmentation) -> None:
        assert self._grey is not None
        stride = seen.window.stride
        left, top, width, height = cv2.boundingRect(allowed.view(np.uint8))
        if min(width, height) * stride < _WINDOW // 2:
            return
        corner = seen.window.corner + stride * np.array([left, top])
        part = self._grey[corner[1] :, corner[0] :][: height * stride, : width * stride]
        cells = allowed[top : top + height, left : left + width].view(np.uint8)
        mask = (
            cells.repeat(stride, axis=0).repeat(stride, axis=1)[: len(part), : part.shape[1]].copy()
        )
        spacing = max(_WINDOW / 2, 0.7 * (mask.sum() / _MOST) ** 0.5)
        for pixel in (self.pixels - corner).astype(int).tolist():
            cv2.circle(mask, pixel, int(spacing), 0, -1)
        found, strengths = cv2.goodFeaturesToTrackWithQuality(
            part, _MOST - len(self.pixels), 0.02, spacing, mask, blockSize=7
        )
        if found is None:
            return
        new = (found.reshape(-1, 2) + corner)[np.ravel(strengths) > _FAINTEST].astype(np.float32)
        self.pixels = np.concatenate([self.pixels, new])
        self._ids = np.append(self._ids, self._made + np.arange(len(new)))
        self._made += len(new)
        self._places, self._weights = (
            np.pad(a, [(0, len(new)), (0, 0)]) for a in (self._places, self._weights)
        )
        self._ties, self._faces = (
            np.pad(self._ties, (0, len(new))),
            np.pad(self._faces, (0, len(new))),
        )

    def _keep(self, which: Bools) -> None:
        self.pixels, self._ids, self._places = (
            self.pixels[which],
            self._ids[which],
            self._places[which],
        )
        self._ties, self._faces, self._weights = (
            self._ties[which],
            self._faces[which],
            self._weights[which],
        )
