"""A closed surface, filled with about the asked number of vertices."""

import hashlib
import logging
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np

from deform_estimator.core.mesh import Surface, TetMesh, area_normals, normalised
from deform_estimator.errors import FileError, ShapeError
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import oriented_samples
from deform_estimator.meshing import tetwild_process
from deform_estimator.meshing.bodies import tidy_mesh
from deform_estimator.meshing.fitting import fitted
from deform_estimator.meshing.solid import area_of, enclosed_volume, evened, simplified
from deform_estimator.storage.archive import read_archive, write_archive

_METHOD = 3  # part of a kept mesh's name; raise it when the same surface would give a better mesh
_TRIALS = 5
_CLOSE_ENOUGH = 0.18  # in the logarithm of the count of vertices
_VOLUME_ERROR = 0.008
_SECONDS_A_TRIAL = 900
# The envelope is how far the mesher may stray. A tight one spends vertices on the surface.
_ENVELOPE_IN_EDGES = 0.18
_ENVELOPE_IN_WALLS, _ENVELOPE_IN_SLOTS = 0.25, 0.45
_TIGHTEST_ENVELOPE = 0.04  # in edges
_WALL_SHARE, _SLOT_SHARE = 0.03, 0.1  # of the area; less, as in lettering, sets no envelope
_PARALLEL = np.cos(np.radians(15))


def kept_mesh(surface: Surface, vertices: int) -> TetMesh:
    """Return `fill`'s mesh from the user's cache, making it only if none is kept."""
    key = hashlib.sha256(surface.vertices[surface.triangles].tobytes()).hexdigest()[:32]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "deform_estimator" / "meshes" / f"{key}-{vertices}-{_METHOD}.npz"
    try:
        _, arrays = read_archive(path, "mesh")
        return TetMesh(arrays["vertices"], arrays["tets"])
    except (FileError, KeyError):
        mesh = fill(surface, vertices)
    try:
        write_archive(path, "mesh", {}, {"vertices": mesh.vertices, "tets": mesh.tets})
    except FileError as error:
        logging.getLogger(__name__).warning("%s. The next run will mesh it again.", error)
    return mesh


def fill(surface: Surface, vertices: int) -> TetMesh:
    """Return the best of a few meshes, by its count of vertices and its volume."""
    centre = surface.vertices.mean(axis=0)
    size = float(np.linalg.norm(np.ptp(surface.vertices, axis=0)))
    unit = Surface((surface.vertices - centre) / size, surface.triangles)
    light = simplified(unit, max(3000, 8 * vertices))
    volume, area = enclosed_volume(unit), area_of(light)
    edge = max((3.2 * volume / vertices) ** (1 / 3), (1.4 * area / vertices) ** (1 / 2))
    thin = min(
        _ENVELOPE_IN_WALLS * _narrowest(light, "walls", _WALL_SHARE),
        _ENVELOPE_IN_SLOTS * _narrowest(light, "slots", _SLOT_SHARE),
    )
    tightest = min(max(thin, _TIGHTEST_ENVELOPE * edge), 0.9 * volume / area)
    longest = 1.8 * edge
    too_fine, too_coarse = 0.0, np.inf
    trials: list[tuple[float, TetMesh]] = []
    for _ in range(_TRIALS):
        envelope = min(_ENVELOPE_IN_EDGES * edge, tightest)
        mesh = _run_tetwild(light, min(edge, 1.0), envelope)
        ratio, lost = 0.5, 1.0
        if mesh is not None:
            mesh = fitted(mesh, unit, envelope)
            ratio, lost = len(mesh.vertices) / vertices, abs(mesh.volume / volume - 1)
            trials.append((abs(np.log(ratio)) + 50 * max(lost - _VOLUME_ERROR, 0), mesh))
            if trials[-1][0] < _CLOSE_ENOUGH:
                break
        true_enough = lost < 2 * _VOLUME_ERROR
        if ratio > 1 and true_enough:
            too_fine = edge
        else:
            too_coarse = edge
        if too_fine and np.isfinite(too_coarse):
            edge = np.sqrt(too_fine * too_coarse)
        else:
            edge *= ratio**0.4 if too_fine else min(ratio**0.4, 0.97 if true_enough else 0.8)
        if edge > longest or (too_fine * _ENVELOPE_IN_EDGES > tightest and len(trials) > 1):
            break  # thin walls or details set the count, and longer edges would only be stiffer
    if not trials:
        raise ShapeError("the mesher failed on it. Is it a closed solid? Try more `vertices`.")
    best = min(trials, key=lambda trial: trial[0])[1]
    return TetMesh(best.vertices * size + centre, best.tets)


def _narrowest(surface: Surface, across: Literal["walls", "slots"], share: float) -> float:
    """Return the width below which opposite, parallel faces make up `share` of the area.

    So the sharp rim of a wedge, such as a liver's, is no wall.
    """
    points, normals = oriented_samples(surface, 1000)
    inward = across == "walls"
    hits = cast(surface, points, -normals if inward else normals, leaving=inward)
    facing = normalised(area_normals(surface.vertices, surface.triangles[hits.faces]))
    opposite = np.einsum("ij,ij->i", facing, normals) < -_PARALLEL
    return float(np.quantile(np.where(opposite, hits.distances, np.inf), share, method="lower"))


def _run_tetwild(surface: Surface, edge: float, envelope: float) -> TetMesh | None:
    """Return the largest solid that fTetWild makes, or None if it makes none."""
    # It takes minutes over the long, thin triangles with which CAD programs draw a cylinder.
    surface = evened(surface, edge, envelope / 3) or surface
    with TemporaryDirectory(prefix="deform-estimator-") as folder:
        np.savez(
            Path(folder, "surface.npz"),
            vertices=surface.vertices,
            triangles=surface.triangles,
            edge=edge,
            envelope=envelope,
        )
        command = [sys.executable, "-P", tetwild_process.__file__]
        try:
            run = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=_SECONDS_A_TRIAL
            )
        except subprocess.TimeoutExpired:
            raise ShapeError(
                f"the mesher gave no result in {_SECONDS_A_TRIAL} s. Remove the shape's "
                "thinnest parts, or ask for fewer `vertices`."
            ) from None
        if "ImportError" in run.stderr or "ModuleNotFoundError" in run.stderr:
            raise ShapeError(f"the mesher, pytetwild, cannot start: {run.stderr.splitlines()[-1]}")
        if run.returncode:
            return None
        with np.load(Path(folder, "mesh.npz")) as made:
            vertices, tets = made["vertices"], made["tets"].astype(np.int64)
    return tidy_mesh(vertices, tets, {}, body=0) if len(tets) else None
