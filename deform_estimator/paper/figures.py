"""The paper's figures: pictures of meshes (3, 4, 6, 7 and 10) and plots (8, 9, 11 and 12)."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from scipy.stats import binned_statistic

from deform_estimator.core.arrays import Floats
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import TetMesh
from deform_estimator.paper.contenders import CONTENDERS
from deform_estimator.paper.scoring import Results, rmse

_MM_PER_COORDINATE = 1000 / 3**0.5  # from a vertex RMSE in metres
_PANEL = 3.2  # inches
_SHOWN = 3


def write_figures(results: Sequence[Results], folder: Path) -> None:
    """Write each figure that the results allow, under its number in the paper."""
    for name, figure in _figures(results):
        with whole_file(folder / f"{name}.png") as draft:
            figure.savefig(draft, dpi=80)


def _figures(results: Sequence[Results]) -> Iterator[tuple[str, Figure]]:
    for prefix, shape, regions, samples in (("RPP", "bar", 3, 6), ("Liver", "liver", 4, 7)):
        if alike := [each for each in results if each.name.startswith(prefix)]:
            yield f"fig{regions:02}_{shape}_regions", _regions_figure(alike)
            yield f"fig{samples:02}_{shape}_samples", _samples_figure(alike)
    if swept := [each for each in results if each.of("widths", "paper")]:
        yield "fig08_widths", _side_by_side(swept, _widths, 5)
    yield "fig09_learning", _side_by_side(results, _learning)
    yield "fig10_error_maps", _error_maps_figure(results)
    yield "fig11_mean_errors", _side_by_side(results, _mean_errors)
    yield "fig12_largest_errors", _side_by_side(results, _largest_errors)


def _side_by_side(
    results: Sequence[Results], draw: Callable[[Axes, Results], None], inches: float = 3.3
) -> Figure:
    figure = Figure((inches * len(results), 0.9 * inches), layout="constrained")
    for column, each in enumerate(results):
        draw(figure.add_subplot(1, len(results), column + 1, title=each.name), each)
    return figure


def _widths(axes: Axes, results: Results) -> None:
    errors = {
        trial.schedule.widths: _MM_PER_COORDINATE * rmse([score])
        for trial, score in results.scores.items()
        if trial.schedule.widths
    }
    widths = sorted({first for first, _ in errors})
    grid = np.array([[errors[first, second] for first in widths] for second in widths])
    axes.imshow(grid, origin="lower", norm=LogNorm(), cmap="YlOrBr", alpha=0.7)
    for (row, column), error in np.ndenumerate(grid):
        axes.text(column, row, f"{error:.2g}", ha="center", va="center", size="small")
    axes.set_xticks(range(len(widths)), map(str, widths))
    axes.set_yticks(range(len(widths)), map(str, widths))
    axes.set(xlabel="first hidden width", ylabel="second hidden width")
    axes.set_title(f"{results.name}: RMSE per coordinate, mm")


def _learning(axes: Axes, results: Results) -> None:
    steps, errors = results.of("folds", "paper")[0].curve.T
    axes.loglog(steps, _MM_PER_COORDINATE * errors)
    axes.set(xlabel="iteration", ylabel="test RMSE per coordinate, mm")


def _mean_errors(axes: Axes, results: Results) -> None:
    errors = [
        np.concatenate([score.mean for score in results.of("folds", network)])
        for network in CONTENDERS
    ]
    axes.boxplot([100 * each / results.largest_move for each in errors], whis=(1, 99), sym="")
    axes.set_xticks(range(1, len(errors) + 1), list(CONTENDERS))
    axes.set(yscale="log", ylabel="mean error, % of the largest move")


def _largest_errors(axes: Axes, results: Results) -> None:
    for network in ("paper", "robust"):
        scores = results.of("folds", network)
        moved = 1000 * np.concatenate([score.largest_moved for score in scores])
        largest = 1000 * np.concatenate([score.largest for score in scores])
        mean, edges, _ = binned_statistic(moved, largest, "mean")
        deviation = binned_statistic(moved, largest, "std")[0]
        axes.errorbar((edges[1:] + edges[:-1]) / 2, mean, deviation, capsize=2, label=network)
    axes.set(xlabel="displacement of that vertex, mm", ylabel="largest error, mm", ylim=(0, None))
    axes.legend()


def _regions_figure(results: Sequence[Results]) -> Figure:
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


def _samples_figure(results: Sequence[Results]) -> Figure:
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


def _error_maps_figure(results: Sequence[Results]) -> Figure:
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
