"""What a replay can write beside its table: an overlay, surfaces, and files for viewers."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from html import escape
from pathlib import Path
from urllib.parse import quote

import cv2

from deform_estimator.core.arrays import Floats, Ints, Pixels
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import TetMesh
from deform_estimator.errors import FileError
from deform_estimator.geometry.embedding import embed
from deform_estimator.vision.rerun_log import RerunLog
from deform_estimator.workflow.recordings.shot import USUAL_RATE

_CODECS = {".mp4": "mp4v", ".avi": "MJPG"}
_SURFACES = (".ply", ".stl", ".obj", ".vtu")
_PICTURES = (".png", ".jpg")

AddImage = Callable[[Pixels, float], None]
"""Takes a BGR image and its stamp."""

AddMesh = Callable[[float, Floats, dict[str, Floats]], None]
"""Takes a time, the vertices (n, 3), and named values at the vertices."""


@contextmanager
def overlay_file(path: Path) -> Iterator[AddImage]:
    """Write a video at the rate of its first two stamps, or the picture of a single frame."""
    suffix = path.suffix.lower()
    if suffix not in (*_CODECS, *_PICTURES):
        raise FileError(f"the overlay {path} must end in {', '.join((*_CODECS, *_PICTURES))}")
    first: tuple[Pixels, float] | None = None
    video: cv2.VideoWriter | None = None
    added = 0

    def start(image: Pixels, interval: float) -> cv2.VideoWriter:
        if suffix in _PICTURES:
            raise FileError(f"{path} can hold one frame only; name an .mp4 or an .avi")
        rate = round(1 / interval, 2) if 1 / 240 <= interval <= 1 else USUAL_RATE
        codec = cv2.VideoWriter_fourcc(*_CODECS[suffix])
        writer = cv2.VideoWriter(str(draft), codec, rate, image.shape[1::-1])
        if not writer.isOpened():
            raise FileError(f"cannot write {path}: this OpenCV has no {_CODECS[suffix]} encoder")
        writer.write(image)
        return writer

    def add(image: Pixels, stamp: float) -> None:
        nonlocal first, video, added
        added += 1
        if first is None:
            first = image, stamp
            return
        video = video or start(first[0], stamp - first[1])
        video.write(cv2.resize(image, first[0].shape[1::-1]))

    with whole_file(path, "picture" if suffix in _PICTURES else "video") as draft:
        try:
            yield add
            if first is not None and suffix in _PICTURES:
                draft.write_bytes(cv2.imencode(suffix, first[0])[1].tobytes())
            elif first is not None:
                video = video or start(first[0], 0.0)
        finally:
            if video is not None:
                video.release()
        if video is not None and draft.is_file() and not _is_whole(draft, added):
            raise FileError(f"cannot write {path}: the video came out cut short. Is the disk full?")


def _is_whole(video: Path, frames: int) -> bool:
    """Read a video back, because OpenCV's writer reports no failure."""
    capture = cv2.VideoCapture(str(video))
    try:
        stated = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        return bool(stated == frames) and all(capture.grab() for _ in range(frames))
    finally:
        capture.release()


@contextmanager
def rerun_file(path: Path) -> Iterator[RerunLog]:
    """Write a recording for Rerun's viewer."""
    if path.suffix.lower() != ".rrd":
        raise FileError(f"the Rerun recording {path} must end in .rrd")
    with whole_file(path, "Rerun recording") as draft, closing(RerunLog(draft)) as log:
        yield log


@contextmanager
def mesh_series(path: Path, tets: Ints) -> Iterator[AddMesh]:
    """Write the ParaView collection `NAME.pvd`, and its meshes into the folder `NAME_frames`."""
    import meshio

    if path.suffix.lower() != ".pvd":
        raise FileError(f"the mesh series {path} must end in .pvd")
    folder = path.resolve().with_name(f"{path.stem}_frames")
    written = 0

    def add(time: float, vertices: Floats, values: dict[str, Floats]) -> None:
        nonlocal written
        name = f"{written:06d}.vtu"
        meshio.Mesh(vertices, [("tetra", tets)], point_data=values).write(drafts / name)
        index.write(f'<DataSet timestep="{time:.12g}" file="{escape(folder.name)}/{name}"/>\n')
        written += 1

    with whole_file(path) as draft, draft.open("w", encoding="utf-8") as index:
        drafts = draft.parent
        index.write(
            '<?xml version="1.0"?>\n<VTKFile type="Collection" version="0.1"><Collection>\n'
        )
        yield add
        index.write("</Collection></VTKFile>\n")
        folder.mkdir(exist_ok=True)
        for number in range(written):
            os.replace(drafts / f"{number:06d}.vtu", folder / f"{number:06d}.vtu")


@contextmanager
def surface_files(path: Path, mesh: TetMesh) -> Iterator[Callable[[Floats], None]]:
    """Write the surface of the last vertices (n, 3) given, and each structure as `NAME.its.ply`."""
    import meshio

    if path.suffix.lower() not in _SURFACES:
        raise FileError(f"the surface {path} must end in {', '.join(_SURFACES)}")
    surfaces = {path: mesh.finest_surface}
    for name, structure in mesh.structures.items():
        safe = "".join(c if c.isalnum() else quote(c, safe=" ") for c in name)
        surfaces[path.with_name(f"{path.stem}.{safe}{path.suffix}")] = structure
    last: deque[Floats] = deque(maxlen=1)
    yield last.append
    if not last:
        raise FileError(f"every frame is lost, so there is no shape to write to {path}")
    with ExitStack() as stack:
        for file, surface in surfaces.items():
            points = embed(mesh, surface.vertices).apply(last[0])
            cells = [("triangle", surface.triangles.astype("int32"))]
            meshio.Mesh(points, cells).write(stack.enter_context(whole_file(file)))
