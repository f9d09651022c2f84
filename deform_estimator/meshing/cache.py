"""Kept meshes. The mesher is not repeatable, so a shape's first mesh is the one it keeps."""

import hashlib
import logging
import os
from pathlib import Path

from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.errors import FileError
from deform_estimator.meshing.tetrahedra import fill
from deform_estimator.storage.archive import read_archive, write_archive

_KIND = "mesh"


def kept_mesh(surface: Surface, vertices: int) -> TetMesh:
    """Return the mesh of a closed surface, making it only if none is kept."""
    key = hashlib.sha256(surface.vertices[surface.triangles].tobytes()).hexdigest()[:32]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "deform_estimator" / "meshes" / f"{key}-{vertices}.npz"
    try:
        _, arrays = read_archive(path, _KIND)
        return TetMesh(arrays["vertices"], arrays["tets"])
    except (FileError, KeyError):
        mesh = fill(surface, vertices)
    try:
        write_archive(path, _KIND, {}, {"vertices": mesh.vertices, "tets": mesh.tets})
    except FileError as error:
        logging.getLogger(__name__).warning("%s. The next run may make another mesh.", error)
    return mesh
