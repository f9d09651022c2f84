"""The report of a build: one HTML page that needs no other file and no network."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from deform_estimator.core.dataset import Action, Dataset
from deform_estimator.core.files import whole_file
from deform_estimator.core.model import Model
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.geometry.sampling import axes_across, spread_out
from deform_estimator.learning.modes import own_displacements

_SHOWN_SHAPES = 6
_MOST_SHAPES = 1000  # to choose them from


def write_report(model: Model, dataset: Dataset, path: Path) -> None:
    """Write the page for a trained `model` and the `dataset` that it was trained on."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    markers: list[list[str]] = []
    charts: dict[str, str] = {}
    if model.markers.all:  # Matplotlib is slow to import.
        from deform_estimator.workflow.report.charts import draw_charts
        from deform_estimator.workflow.report.marker_picture import marker_rows

        markers, charts = marker_rows(model), draw_charts(model, dataset)
    page = templates.get_template("report.html").render(
        model=model,
        errors=model.errors,
        solved=len(dataset.samples),
        failed=dataset.failed,
        coverage=_coverage(dataset),
        markers=markers,
        charts=charts,
        scene=_scene(model),
    )
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _coverage(dataset: Dataset) -> list[dict[str, Any]]:
    """Return, for each action, how far the samples that were solved go."""
    samples, rows = dataset.samples, []
    for action in np.unique(samples.action):
        chosen = samples.action == action
        motion = samples.motion[chosen]
        rows.append(
            {
                "action": Action(action).name.lower(),
                "samples": int(chosen.sum()),
                "places": len(set(samples.patch[chosen].tolist()) - {-1}),
                "move_mm": 1000 * np.linalg.norm(motion[:, :3], axis=1).max(),
                "turn_deg": np.degrees(np.linalg.norm(motion[:, 3:], axis=1).max()),
                "force_n": np.linalg.norm(samples.force[chosen], axis=1).max(),
            }
        )
    return rows


def _scene(model: Model) -> dict[str, Any]:
    """Return what the viewer draws, in object sizes: x right, y up, z towards the camera."""
    mesh, layout = model.body.mesh, model.markers
    towards = -np.array(layout.view)
    to_screen = np.vstack([axes_across(towards), towards]).T / mesh.size
    used = mesh.surface_vertices
    moves = np.concatenate([model.rest[None], model.unseen.displacements[:_MOST_SHAPES]])
    moves = own_displacements(model.body, moves)
    glimpses = moves[:, used[:: len(used) // 30 + 1]].reshape(len(moves), -1)
    shapes = mesh.vertices + moves[spread_out(glimpses, 1 + _SHOWN_SHAPES)]
    count = len(layout.on_object)
    markers = np.tile(layout.positions, (len(shapes), 1, 1))
    markers[:, :count] = marker_embedding(mesh, layout).apply(shapes)
    errors = np.array(model.errors.get("by_vertex_mm", np.zeros(len(mesh.vertices))))
    board = layout.board.corners if layout.board else np.empty((0, 3))
    everything = np.vstack([shapes[0], layout.positions, board])
    centre = (everything.min(axis=0) + everything.max(axis=0)) / 2
    colours = cv2.applyColorMap(np.linspace(0, 255, 64, dtype=np.uint8), cv2.COLORMAP_VIRIDIS)
    return {
        "shapes": ((shapes[:, used] - centre) @ to_screen).round(4).tolist(),
        "markers": ((markers - centre) @ to_screen).round(4).tolist(),
        "normals": [(m.normal @ to_screen * mesh.size).round(2).tolist() for m in layout.all],
        "triangles": np.searchsorted(used, mesh.triangles).tolist(),
        "clamped": np.isin(used, model.body.fixed).astype(int).tolist(),
        "errors": errors[used].tolist(),
        "board": ((board - centre) @ to_screen).round(4).tolist(),
        "colours": colours.reshape(-1, 3)[:, ::-1].tolist(),
    }
