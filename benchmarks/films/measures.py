"""What counts as right: against a film's truth, or against its depth where it has none."""

from itertools import product

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from deform_estimator.core.mesh import TetMesh, tet_volumes
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.raster import rasterise
from deform_estimator.simulation import score
from deform_estimator.workflow.twins import Twins

DEFORMED = 0.015  # of the size
AGREEMENT = 0.02  # metres
_INVERTED = 0.01  # of its elements: with more, MuJoCo's frame is no truth


def rms(values):
    return float(np.sqrt(np.mean(np.square(values)))) if len(values) else np.nan


def deformation(vertices, reference):
    """Return the RMS distance between two shapes (n, 3) that remains after a rigid fit."""
    return rms(score.shape_misses(vertices, reference))


def is_wrong(shape, truth, size):
    """Whether a followed `shape` is usable, and breaks a promise."""
    return score.is_wrong(shape.vertices, truth, shape.status, shape.sigma, shape.sigma_shape, size)


def true_vertices(folder, model, number=0):
    """Return the truth of a film's thing, and the places (frames, n, 3) of its model's vertices."""
    truth = dict(np.load(folder / f"truth{number or ''}.npz"))
    riding = embed(TetMesh(truth["rest"], truth["tets"]), model.body.mesh.vertices)
    return truth, riding.apply(truth["vertices"])


def assigned(folder, models, followed):
    """Pair each thing's number with estimates. Those of one model go by where each was found."""
    costs = np.full((len(models), len(models)), 1e3)
    for number, model in enumerate(models):
        centres = true_vertices(folder, model, number)[1].mean(axis=1)
        for other, shapes in enumerate(followed):
            first = next((i for i, shape in enumerate(shapes) if shape.usable), None)
            if models[other].name == model.name:
                apart = 1 if first is None else shapes[first].vertices.mean(axis=0) - centres[first]
                costs[number, other] = np.linalg.norm(apart)
    return enumerate(followed[other] for other in linear_sum_assignment(costs)[1])


def against_truth(folder, model, shapes, number=0):
    """Return a table by column, with a row for each sound frame of a MuJoCo film."""
    truth, places = true_vertices(folder, model, number)
    places = _rolled(model.body.mesh, places, shapes)
    mesh, twins, rows = model.body.mesh, Twins(model), []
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
            bends = score.shape_misses(shape.vertices, true)
            errors = map(rms, (misses, bends, misses / shape.sigma, bends / shape.sigma_shape))
        rows.append(
            row | dict(zip(("error", "shape_error", "ratio", "shape_ratio"), errors, strict=True))
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _rolled(mesh, places, shapes):
    """Number a round rod's true `places` as its first estimate does: nobody can tell its roll."""
    length, width, height = np.ptp(mesh.vertices, axis=0)
    first = next((index for index, shape in enumerate(shapes) if shape.usable), None)
    if first is None or length < 8 * width or abs(width / height - 1) > 0.1:
        return places
    middle = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    turns = Rotation.from_euler("xz", list(product(range(0, 360, 3), (0, 180))), degrees=True)
    rolls = [turn.apply(mesh.vertices - middle) + middle for turn in turns]
    pose, found = rigid_fit(mesh.vertices, places[first]), shapes[first].vertices
    return embed(mesh, min(rolls, key=lambda roll: rms(pose.apply(roll) - found))).apply(places)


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
        "ok when clear %": 100
        * (every["ok"] & every["clear"]).sum()
        / max(every["clear"].sum(), 1),
        "error mm": 1e3 * rms(every["error"][usable]),
        "aligned mm": 1e3 * rms(every["shape_error"][usable]),
        "deformed mm": 1e3 * rms(every["shape_error"][bent]),
        "over rest": rms(every["shape_error"][bent]) / rms(every["rest_error"][bent]),
        "error / sigma": rms(every["ratio"][usable]),
        "shape / sigma": rms(every["shape_ratio"][usable]),
        "frame ms": 1e3 * np.median(every["seconds"]),
    }


def overlap(film, index, vertices, triangles):
    """Return the intersection over the union of a drawn mesh and a frame's mask."""
    mask = cv2.imread(str(film.folder / f"mask/{index}.png"), 0) > 0
    drawn = rasterise(film.camera.project(vertices), vertices[:, 2], triangles, mask.shape)[0] >= 0
    return (drawn & mask).sum() / (drawn | mask).sum()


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
