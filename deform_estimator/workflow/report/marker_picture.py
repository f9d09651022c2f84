"""A picture of where each marker goes, as the camera sees the unloaded object."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from deform_estimator.core.arrays import Floats
from deform_estimator.core.markers import Marker
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.units import metres_per
from deform_estimator.geometry.raster import rasterise
from deform_estimator.geometry.sampling import axes_across

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_OBJECT, _CLAMP, _FIXTURE = np.array([0.95, 0.8, 0.62]), "#c62828", "#1565c0"
_IMAGE_SIDE = 700


def draw_marker_places(axes: Axes, model: Model, tips: Mapping[str, Floats]) -> None:
    """Draw the surface, the clamp, the board, the axes, the markers' ids and the named `tips`."""
    mesh, layout = model.body.mesh, model.markers
    view = np.array(layout.view)
    plane = axes_across(-view).T
    _draw_surface(axes, mesh.finest_surface, view)
    shown = [mesh.vertices, layout.positions]
    if not model.body.is_free:
        clamp = mesh.vertices[model.body.fixed] @ plane
        axes.plot(*clamp.T, ".", color=_CLAMP, ms=3, label="clamped (also behind)", zorder=2)
    if board := layout.board:
        shown.append(board.corners)
        axes.fill(*(board.corners @ plane).T, fc="#e8f0fb", ec=_FIXTURE, label="board", zorder=0)
    elif layout.on_fixture:
        axes.plot([], [], "s", color=_FIXTURE, markerfacecolor="white", label="on the fixture")
    flat = np.vstack(shown) @ plane
    colours = ["black"] * len(layout.on_object) + [_FIXTURE] * len(layout.on_fixture)
    squares = [
        (m.position + m.size * _CORNERS @ axes_across(np.array(m.normal))) @ plane
        for m in layout.all
    ]
    styles = ["--" if np.dot(marker.normal, view) > 0 else "-" for marker in layout.all]
    axes.add_collection(PolyCollection(squares, fc="white", ec=colours, ls=styles, zorder=3))
    letters = 9 if len(layout.all) < 30 else 5
    for index, ((u, v), colour) in enumerate(zip(layout.positions @ plane, colours, strict=True)):
        axes.text(u, v, str(index), color=colour, size=letters, ha="center", va="center", zorder=4)
    for name, tip in tips.items():
        outward = 9 * normalised((tip - mesh.vertices.mean(axis=0)) @ plane)
        axes.plot(*tip @ plane, "ko", ms=3, zorder=4)
        axes.annotate(
            name,
            tuple(tip @ plane),
            tuple(outward),
            textcoords="offset points",
            ha="center",
            va="center",
        )
    origin = np.array([flat[:, 0].max(), flat[:, 1].min()]) + mesh.size * np.array([0.15, 0.05])
    for direction in plane:
        if np.linalg.norm(direction) > 0.1:
            alike = np.linalg.norm(plane - direction, axis=1) < 0.1
            tip = origin + 0.09 * mesh.size * direction
            u, v = tip + 0.03 * mesh.size * normalised(direction)
            axes.plot(*np.transpose([origin, tip]), color="0.3", linewidth=1)
            name = ", ".join(np.array(["+x", "+y", "+z"])[alike])
            axes.text(u, v, name, color="0.3", size=9, ha="center", va="center")
    axes.use_sticky_edges = False
    axes.autoscale()
    axes.set_axis_off()
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


def _draw_surface(axes: Axes, surface: Surface, view: Floats) -> None:
    plane = axes_across(-view).T
    flat, depths = surface.vertices @ plane, surface.vertices @ view
    (left, bottom), (right, top) = flat.min(axis=0), flat.max(axis=0)
    step = np.ptp(flat, axis=0).max() / _IMAGE_SIDE
    pixels = (flat - [left, top]) * [1, -1] / step - 0.5
    width, height = np.ceil(np.ptp(flat, axis=0) / step).astype(int).tolist()
    depths = depths - depths.min() + 100 * np.ptp(surface.vertices)  # from afar
    faces = rasterise(pixels, depths, surface.triangles, (height, width))[0]
    normals = normalised(area_normals(surface.vertices, surface.triangles))
    light = normalised(plane @ [0.4, 0.6] - view)
    shades = (0.55 + 0.45 * np.clip(normals @ light, 0, 1))[:, None] * _OBJECT
    palette = np.vstack([np.column_stack([shades, np.ones(len(shades))]), [1, 1, 1, 0]])
    picture = (255 * palette).astype(np.uint8)[faces]
    axes.imshow(picture, extent=(left, right, bottom, top), interpolation="none", zorder=1)


def marker_rows(model: Model) -> list[list[str]]:
    """Return a table of the markers in the model's unit, with its header first."""
    scale, unit = metres_per(model.unit), model.unit
    decimals = max(0, round(np.log10(scale)) + 4)  # a tenth of a millimetre
    rows = [["id", "name", "on", "kind", f"size ({unit})", *(f"{c} ({unit})" for c in "xyz")]]
    fixture = "board" if model.markers.board else "fixture"
    for index, marker in enumerate(model.markers.all):
        place = "object" if index < len(model.markers.on_object) else fixture
        lengths = [f"{value / scale:z.{decimals}f}" for value in (marker.size, *marker.position)]
        rows.append([str(index), marker.name, place, marker_kind(marker), *lengths])
    return rows


def marker_kind(marker: Marker) -> str:
    """Say in a word or two what the marker looks like."""
    if marker.tag is not None:
        return f"tag {marker.tag}"
    return "natural" if marker.colour is None else f"dot #{bytes(marker.colour).hex()}"
