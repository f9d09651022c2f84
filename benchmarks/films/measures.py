"""What counts as right: against a film's truth, or against its depth where it has none."""

import numpy as np

from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.raster import rasterise
from deform_estimator.workflow.twins import Twins

TOLERATED, FAR, WORST_OK, DEFORMED = 0.008, 0.075, 0.0375, 0.015  # of the size
AGREEMENT = 0.02  # metres
_INVERTED = 0.01  # of its elements: with more, MuJoCo's frame is no truth


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def shape_misses(vertices, truth):
    """Return each vertex's distance (n,) from the truth after the best rigid fit."""
    return np.linalg.norm(rigid_fit(vertices, truth).apply(vertices) - truth, axis=1)


def deformation(vertices, reference):
    """Return the RMS distance between two shapes (n, 3) that remains after a rigid fit."""
    return rms(shape_misses(vertices, reference))


def is_wrong(shape, truth, size):
    """Whether a usable `shape` breaks a promise of its sigmas or of its status."""
    misses, bends = (
        np.linalg.norm(shape.vertices - truth, axis=1),
        shape_misses(shape.vertices, truth),
    )
    return bool(
        rms(misses) > max(TOLERATED * size, 3 * rms(shape.sigma))
        or rms(bends) > max(TOLERATED * size, 3 * rms(shape.sigma_shape))
        or (misses > np.maximum(FAR * size, 4 * shape.sigma)).any()
        or (shape.status == "ok" and bends.max() > WORST_OK * size)
    )


def true_vertices(folder, model):
    """Return the film's truth, and the true places (frames, n, 3) of the model's vertices."""
    truth = dict(np.load(folder / "truth.npz"))
    riding = embed(TetMesh(truth["rest"], truth["tets"]), model.body.mesh.vertices)
    return truth, riding.apply(truth["vertices"])


def against_truth(folder, model, shapes):
    """Return a table by column, with a row for each sound frame of a MuJoCo film."""
    (truth, places), mesh, twins = true_vertices(folder, model), model.body.mesh, Twins(model)
    rows = []
    for index, shape in enumerate(shapes):
        if (tet_volumes(truth["vertices"][index], truth["tets"]) < 0).mean() > _INVERTED:
            continue
        true = twins.nearest(places[index], shape.vertices if shape.usable else None)
        moved = deformation(mesh.vertices, true)
        row = {
            "frame": index,
            "time": index / truth["rate"],
            "usable": shape.usable,
            "ok": shape.status == "ok",
            "in_view": truth["in_view"][index],
            "clear": truth["in_view"][index] > 0.95 and not truth["touched"][index],
            "deformed": moved > DEFORMED * mesh.size,
            "rest_error": moved,
            "wrong": shape.usable and is_wrong(shape, true, mesh.size),
            "seconds": shape.seconds,
        }
        errors = [np.nan] * 4
        if shape.usable:
            misses = np.linalg.norm(shape.vertices - true, axis=1)
            bends = shape_misses(shape.vertices, true)
            errors = map(rms, (misses, bends, misses / shape.sigma, bends / shape.sigma_shape))
        rows.append(
            row | dict(zip(("error", "shape_error", "ratio", "shape_ratio"), errors, strict=True))
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def summary(tables):
    """Return the figures of several films' tables together."""
    every = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    usable, bent = every["usable"], every["usable"] & every["deformed"]
    found = [(table["usable"] & (table["time"] <= 1)).any() for table in tables]
    return {
        "frames": len(usable),
        "wrong %": 100 * every["wrong"].mean(),
        "worst scene %": 100 * max(table["wrong"].mean() for table in tables),
        "found %": 100 * np.mean(found),
        "usable %": 100 * usable.mean(),
        "ok when clear %": 100 * every["ok"][every["clear"]].mean(),
        "error mm": 1e3 * rms(every["error"][usable]),
        "deformed mm": 1e3 * rms(every["shape_error"][bent]),
        "over rest": rms(every["shape_error"][bent]) / rms(every["rest_error"][bent]),
        "error / sigma": rms(every["ratio"][usable]),
        "shape / sigma": rms(every["shape_ratio"][usable]),
        "frame ms": 1e3 * np.median(every["seconds"]),
    }


def residual_and_spill(camera, depth, vertices, triangles):
    """Draw a mesh, in metres in the camera's frame, into a `depth` image in metres.

    The residual is the median distance in depth over the drawn pixels that agree within 20 mm.
    The spill is the share of drawn pixels whose reading lies over 20 mm behind the mesh.
    """
    faces, drawn = rasterise(camera.project(vertices), vertices[:, 2], triangles, depth.shape)
    behind = (depth - drawn)[(faces >= 0) & (depth > 0)]
    agreeing = np.abs(behind[np.abs(behind) < AGREEMENT])
    if not len(agreeing):
        return np.inf, 1.0
    return np.median(agreeing), (behind > AGREEMENT).sum() / (faces >= 0).sum()
