"""A picture of a recipe: its mesh, clamp, contacts and markers, on axes in its unit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deform_estimator.core.arrays import Floats
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import TetMesh, area_normals, normalised
from deform_estimator.core.units import metres_per
from deform_estimator.errors import FileError, ShapeError
from deform_estimator.geometry.labels import place_labels
from deform_estimator.meshing.bodies import place
from deform_estimator.workflow.lettering import lettering
from deform_estimator.workflow.recipes.recipe import Recipe
from deform_estimator.workflow.recipes.regions import select
from deform_estimator.workflow.recipes.schema import RegionSection

# Each view's axes to the right and upward, and the side of the third axis that it is seen from.
_VIEWS = ((0, 2, -1), (1, 2, 1), (0, 1, 1))
_CONTACT_COLOURS = ("#e69f00", "#009e73", "#cc79a7", "#8c564b", "#bcbd22", "#17becf")
_PLATE = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
_TINT = np.array([0.86, 0.89, 0.93])
# The edges that a plane cuts, in order around the cut, with 1, 2 or 3 of the sorted corners below.
_CUT_EDGES = np.array(
    [
        [(0, 1), (0, 2), (0, 3), (0, 3)],
        [(0, 2), (0, 3), (1, 3), (1, 2)],
        [(0, 3), (1, 3), (2, 3), (2, 3)],
    ]
)


@dataclass(frozen=True, eq=False)
class _Layer:
    """Points (n, 3) in the recipe's unit, with the regions that chose them or with their names."""

    label: str
    colour: str
    symbol: str
    points: Floats
    regions: tuple[RegionSection, ...] = ()
    names: tuple[str, ...] = ()


def write_preview(recipe: Recipe, mesh: TetMesh, path: Path) -> None:
    """Draw four views and two sections. A region that misses the mesh is drawn, to be mended."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise FileError(f"cannot write {path}: end its name with .png, .svg or .pdf.")
    points = mesh.vertices / metres_per(recipe.unit)
    layers = list(_layers(recipe, mesh))
    with lettering(), whole_file(path) as draft:
        figure = Figure(figsize=(15, 9.5))
        grid = figure.add_gridspec(
            2, 3, left=0.06, right=0.98, top=0.92, bottom=0.12, hspace=0.25, wspace=0.25
        )
        for column, view in enumerate(_VIEWS):
            _draw_view(figure.add_subplot(grid[0, column]), view, points, mesh, layers, recipe.unit)
        centre = _section_point(points, mesh)
        widest = sorted(_VIEWS, key=lambda view: -np.ptp(points, axis=0)[list(view[:2])].prod())
        for column, view in enumerate(widest[:2]):
            _draw_section(
                figure.add_subplot(grid[1, column]), view, points, mesh, centre, recipe.unit
            )
        oblique = figure.add_subplot(grid[1, 2], projection="3d", computed_zorder=False)
        _draw_oblique(oblique, points, mesh, layers)
        if layers:
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="lower center", ncols=5)
        figure.suptitle(_title(recipe, mesh))
        figure.savefig(draft, dpi=100, format=kind)


def _title(recipe: Recipe, mesh: TetMesh) -> str:
    facts = [f"{len(mesh.vertices)} vertices"]
    if not recipe.written.fixed:
        facts.append("free (no clamp)")
    if any(recipe.written.gravity):
        facts.append(f"gravity {place(np.array(recipe.written.gravity))}")
    if not recipe.written.contacts:
        facts.append("touched anywhere")
    if recipe.markers.count:
        facts.append(f"{recipe.markers.count} markers to be placed by build")
    return f"{recipe.name}: {', '.join(facts)}"


def _layers(recipe: Recipe, mesh: TetMesh) -> Iterator[_Layer]:
    written, scale = recipe.written, metres_per(recipe.unit)
    regions = [("fixed", "#0072b2", written.fixed)] if written.fixed else []
    regions += [
        (f"contact {name}", colour, contact.region)
        for (name, contact), colour in zip(written.contacts.items(), cycle(_CONTACT_COLOURS))
    ]
    for name, colour, parts in regions:
        chosen = np.zeros(len(mesh.vertices), dtype=bool)
        for part in parts:
            with suppress(ShapeError):
                chosen[select(recipe, mesh, name, [part])] = True
        label = f"{name}: {chosen.sum()} vertices"
        yield _Layer(label, colour, "o", mesh.vertices[chosen] / scale, tuple(parts))
    for label, colour, symbol, named in (
        ("markers", "#d7191c", "s", {m.name: m.position for m in recipe.markers.points}),
        ("fixture markers", "black", "s", {m.name: m.position for m in recipe.markers.fixture}),
        ("landmarks", "#7b3294", "*", recipe.landmarks),
    ):
        if named:
            positions = np.array(list(named.values())) / scale
            yield _Layer(label, colour, symbol, positions, names=tuple(named))


def _draw_view(
    axes: Any,
    view: tuple[int, int, int],
    points: Floats,
    mesh: TetMesh,
    layers: list[_Layer],
    unit: str,
) -> None:
    plane, side = list(view[:2]), view[2]
    depth = 3 - sum(plane)
    facing = side * normalised(area_normals(points, mesh.triangles))[:, depth]
    order = np.argsort(side * points[mesh.triangles, depth].mean(axis=1))
    order = order[facing[order] > 0]
    shades = _TINT * (0.6 + 0.4 * facing[order, None])
    faces = list(points[:, plane][mesh.triangles[order]])
    axes.add_collection(PolyCollection(faces, facecolors=shades, edgecolors="0.45", linewidths=0.3))
    for layer in layers:
        flat = layer.points[:, plane]
        axes.scatter(*flat.T, c=layer.colour, marker=layer.symbol, s=24, label=layer.label)
        style: dict[str, Any] = {"fill": False, "color": layer.colour, "linestyle": "--"}
        for part in layer.regions:
            # A box may reach far past the shape to mean "all of it"; it must not shrink the view.
            if part.box:
                margin = np.ptp(points, axis=0).max()
                low, high = np.array(part.box)[:, plane]
                low = np.minimum(np.maximum(low, points.min(axis=0)[plane] - margin / 4), high)
                high = np.maximum(np.minimum(high, points.max(axis=0)[plane] + margin / 4), low)
                axes.add_patch(Rectangle(low, *(high - low), **style))
            if part.sphere:
                x, y = np.array(part.sphere.center)[plane]
                axes.add_patch(Circle((x, y), part.sphere.radius, **style))
    _frame(axes, plane, unit, f"from {'+' if side > 0 else '-'}{'xyz'[depth]}")
    _write_names(axes, plane, [layer for layer in layers if layer.names])


def _frame(axes: Any, plane: list[int], unit: str, title: str) -> None:
    right, up = (f"{'xyz'[axis]} ({unit})" for axis in plane)
    axes.set(xlabel=right, ylabel=up)
    axes.set_title(title, y=1)  # or Matplotlib lays out every tick once more to place it
    axes.margins(0.12)
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(alpha=0.25)


def _write_names(axes: Any, plane: list[int], layers: list[_Layer]) -> None:
    """Write each name where there is room, with a line to its point."""
    if not layers:
        return
    axes.autoscale_view()
    axes.apply_aspect()
    points = np.vstack([layer.points for layer in layers])[:, plane]
    texts = [
        axes.text(0, 0, name, color=layer.colour, size=8, ha="center", va="center", bbox=_PLATE)
        for layer in layers
        for name in layer.names
    ]
    boxes = np.array([text.get_window_extent().size + 4 for text in texts])
    centres = place_labels(axes.transData.transform(points), boxes, 7.0, axes.bbox.get_points())
    for text, point, centre in zip(texts, points, centres, strict=True):
        if np.isnan(centre).any():
            text.remove()
            continue
        text.set_position(axes.transData.inverted().transform(centre))
        line = np.transpose([point, text.get_position()])
        axes.plot(*line, color=text.get_color(), linewidth=0.5, scalex=False, scaley=False)


def _section_point(points: Floats, mesh: TetMesh) -> Floats:
    """Return the middle (3,) of the largest closed cavity, or else of the whole shape."""
    starts, ends = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
    links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(points),) * 2)
    shells = connected_components(links)[1][mesh.triangles[:, 0]]
    cones = np.linalg.det(points[mesh.triangles] - points.mean(axis=0))
    volumes = np.bincount(shells, cones)  # a cavity's wall faces inward, so its volume is negative
    if volumes.min() < 0:
        points = points[np.unique(mesh.triangles[shells == volumes.argmin()])]
    return np.asarray((points.min(axis=0) + points.max(axis=0)) / 2)


def _draw_section(
    axes: Any, view: tuple[int, int, int], points: Floats, mesh: TetMesh, through: Floats, unit: str
) -> None:
    plane = list(view[:2])
    depth = 3 - sum(plane)
    heights = points[:, depth] - through[depth]
    tets = np.take_along_axis(mesh.tets, heights[mesh.tets].argsort(axis=1), axis=1)
    below = (heights[tets] < 0).sum(axis=1)
    cut = np.flatnonzero(below % 4)
    low, high = tets[cut[:, None, None], _CUT_EDGES[below[cut] - 1]].transpose(2, 0, 1)
    share = (heights[low] / (heights[low] - heights[high]))[..., None]
    cells = (points[low] + share * (points[high] - points[low]))[..., plane]
    axes.add_collection(PolyCollection(list(cells), fc="#f2cc9e", ec="0.45", linewidths=0.3))
    place = round(through[depth], 2 - int(np.floor(np.log10(np.ptp(points, axis=0).max()))))
    _frame(axes, plane, unit, f"cut at {'xyz'[depth]} = {place:zg} {unit}")


def _draw_oblique(axes: Any, points: Floats, mesh: TetMesh, layers: list[_Layer]) -> None:
    axes.plot_trisurf(
        *points.T, triangles=mesh.triangles, color=_TINT, edgecolor="0.4", linewidth=0.3, zorder=1
    )
    for layer in layers:
        axes.scatter(*layer.points.T, c=layer.colour, marker=layer.symbol, s=14, zorder=2)
    axes.set(xlabel="x", ylabel="y", zlabel="z", aspect="equal")
    axes.locator_params(nbins=3)
    axes.tick_params(labelsize=7)
