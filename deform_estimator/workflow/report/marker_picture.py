"""A picture of where each marker goes, as the camera sees the unloaded object."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from deform_estimator.core.markers import Marker
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.units import metres_per
from deform_estimator.geometry.sampling import axes_across

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_OBJECT, _CLAMP, _FIXTURE = np.array([0.95, 0.8, 0.62]), "#c62828", "#1565c0"


def draw_marker_places(axes: Axes, model: Model) -> None:
    """Draw the surface, the clamped vertices, the object's axes, and each marker with its id."""
    mesh, layout = model.body.mesh, model.markers
    view = np.array(layout.view)
    plane = axes_across(-view).T
    surface = mesh.skin or Surface(mesh.vertices, mesh.triangles)
    normals = normalised(area_normals(surface.vertices, surface.triangles))
    corners = surface.vertices[surface.triangles]
    shown = np.flatnonzero(normals @ view < 0)
    shown = shown[np.argsort(-corners[shown].mean(axis=1) @ view)]
    light = normalised(plane @ [0.4, 0.6] - view)
    shades = (0.55 + 0.45 * np.clip(normals[shown] @ light, 0, 1))[:, None] * _OBJECT
    polygons = list(corners[shown] @ plane)
    faces = PolyCollection(polygons, color=shades, linewidth=0.3, rasterized=True)
    axes.add_collection(faces)
    clamp = mesh.vertices[model.body.fixed] @ plane
    axes.plot(*clamp.T, ".", color=_CLAMP, label="clamped (also behind)", zorder=2)
    for index, marker in enumerate(layout.all):
        square = marker.position + marker.size * _CORNERS @ axes_across(np.array(marker.normal))
        colour = "black" if index < len(layout.on_object) else _FIXTURE
        turned_away = np.dot(marker.normal, view) > 0
        style = "--" if turned_away else "-"
        axes.fill(*(square @ plane).T, fc=(1, 1, 1, 0.8), ec=colour, linestyle=style, zorder=3)
        u, v = np.array(marker.position) @ plane
        axes.text(u, v, str(index), color=colour, ha="center", va="center", zorder=4)
    if layout.on_fixture:
        axes.plot([], [], "s", color=_FIXTURE, markerfacecolor="white", label="on the fixture")
    flat = np.vstack([mesh.vertices, layout.positions]) @ plane
    origin = np.array([flat[:, 0].max(), flat[:, 1].min()]) + mesh.size * np.array([0.12, -0.05])
    for direction in plane:
        if np.linalg.norm(direction) > 0.1:
            alike = np.linalg.norm(plane - direction, axis=1) < 0.1
            name = ", ".join(np.array(list("xyz"))[alike])
            tip = origin + 0.09 * mesh.size * direction
            axes.plot(*np.transpose([origin, tip]), color="0.3", linewidth=1)
            axes.text(tip[0], tip[1], f" {name}", color="0.3")
    axes.set_aspect("equal")
    axes.set_axis_off()
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)


def marker_rows(model: Model) -> list[list[str]]:
    """Return a table of the markers in the model's unit, with its header first."""
    scale, unit = metres_per(model.unit), model.unit
    decimals = max(0, round(np.log10(scale)) + 4)  # a tenth of a millimetre
    rows = [["id", "name", "on", "kind", f"size ({unit})", *(f"{c} ({unit})" for c in "xyz")]]
    for index, marker in enumerate(model.markers.all):
        place = "object" if index < len(model.markers.on_object) else "fixture"
        lengths = [f"{value / scale:z.{decimals}f}" for value in (marker.size, *marker.position)]
        rows.append([str(index), marker.name, place, marker_kind(marker), *lengths])
    return rows


def marker_kind(marker: Marker) -> str:
    """Say in a word or two what the marker looks like."""
    if marker.tag is not None:
        return f"tag {marker.tag}"
    return "natural" if marker.colour is None else f"dot #{bytes(marker.colour).hex()}"
