"""The paper's pictures of meshes: Figs. 3, 4, 6, 7 and 10."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from deform_estimator.core.arrays import Floats
from deform_estimator.core.mesh import TetMesh
from deform_estimator.paper.results import Results

_PANEL = 3.2  # inches
_SHOWN = 3


def regions_figure(results: Sequence[Results]) -> Figure:
    """Draw each set's mesh with its fixed, contact and observed vertices."""
    figure = Figure((1.5 * _PANEL * len(results), 1.2 * _PANEL), layout="constrained")
    for column, each in enumerate(results):
        body = each.dataset.body
        axes = _panel(figure, (1, len(results), column + 1), body.mesh, 1.25)
        _surface(axes, body.mesh, body.mesh.vertices, "white", 0.25)
        contacts = np.concatenate([contact.vertices for contact in body.contacts])
        for label, points, style in (
            ("fixed", body.mesh.vertices[body.fixed], "rs"),
            ("contact", body.mesh.vertices[contacts], "bo"),
            ("observed", each.layout.positions, "g^"),
        ):
            axes.plot(*points.T, style, label=label, markersize=4, zorder=5)
        axes.set_title(each.name)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def samples_figure(results: Sequence[Results]) -> Figure:
    """Draw some large deformations of each set, over its unloaded shape."""
    figure = Figure((_PANEL * _SHOWN, 0.8 * _PANEL * len(results)), layout="constrained")
    for row, each in enumerate(results):
        mesh, samples = each.dataset.body.mesh, each.dataset.samples
        large = np.argsort(np.linalg.norm(samples.motion, axis=1))[-len(samples) // 4 :]
        for column, index in enumerate(np.random.default_rng(0).choice(large, _SHOWN)):
            axes = _panel(figure, (len(results), _SHOWN, row * _SHOWN + column + 1), mesh, 1.25)
            _surface(axes, mesh, mesh.vertices, "0.9", 0.1)
            _surface(axes, mesh, mesh.vertices + samples.displacements[index], "wheat", 0.9)
            move = 1000 * np.linalg.norm(samples.motion[index, :3])
            axes.set_title(f"{each.name}, moved {move:.0f} mm")
    return figure


def error_maps_figure(results: Sequence[Results]) -> Figure:
    """Draw test shapes as the paper's network estimates them, coloured by their error."""
    figure = Figure((_PANEL * _SHOWN, 0.7 * _PANEL * len(results)), layout="constrained")
    for row, each in enumerate(results):
        mesh, examples = each.dataset.body.mesh, each.of("folds", "paper")[0].examples
        errors = 1000 * np.linalg.norm(examples[:, 1] - examples[:, 0], axis=2)
        scale = ScalarMappable(Normalize(0, errors.max()), "viridis")
        panels = []
        for column, (_, estimate) in enumerate(examples):
            axes = _panel(figure, (len(results), _SHOWN, row * _SHOWN + column + 1), mesh, 1.25)
            colours = scale.to_rgba(errors[column, mesh.triangles].mean(axis=1))
            _surface(axes, mesh, mesh.vertices + estimate, colours, 1)
            panels.append(axes)
        figure.colorbar(scale, ax=panels, label=f"{each.name} error, mm", shrink=0.8)
    return figure


def _panel(figure: Figure, place: tuple[int, int, int], mesh: TetMesh, zoom: float) -> Any:
    axes: Any = figure.add_subplot(*place, projection="3d", computed_zorder=False)
    lower, upper = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    x, y, z = (lower + upper)[:, None] / 2 + (upper - lower).max() * np.array([-0.5, 0.5])
    axes.set(xlim=x, ylim=y, zlim=z)
    axes.set_box_aspect((1, 1, 1), zoom=zoom)
    axes.set_axis_off()
    return axes


def _surface(axes: Any, mesh: TetMesh, vertices: Floats, colours: Any, alpha: float) -> None:
    faces = axes.plot_trisurf(*vertices.T, triangles=mesh.triangles, shade=False)
    faces.set(facecolor=colours, edgecolor="0.3", linewidth=0.2, alpha=alpha, clip_on=False)
