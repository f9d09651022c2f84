"""The paper's plots, Figs. 8, 9, 11 and 12, and the files of all its figures."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.stats import binned_statistic

from deform_estimator.core.files import whole_file
from deform_estimator.paper.contenders import CONTENDERS
from deform_estimator.paper.results import Results
from deform_estimator.paper.scoring import rmse
from deform_estimator.paper.shape_figures import (
    error_maps_figure,
    regions_figure,
    samples_figure,
)

_MM_PER_COORDINATE = 1000 / 3**0.5  # from a vertex RMSE in metres


def write_figures(results: Sequence[Results], folder: Path) -> None:
    """Write each figure that the results allow, under its number in the paper."""
    for name, figure in _figures(results):
        with whole_file(folder / f"{name}.png") as draft:
            figure.savefig(draft, dpi=80)


def _figures(results: Sequence[Results]) -> Iterator[tuple[str, Figure]]:
    for prefix, shape, regions, samples in (("RPP", "bar", 3, 6), ("Liver", "liver", 4, 7)):
        if alike := [each for each in results if each.name.startswith(prefix)]:
            yield f"fig{regions:02}_{shape}_regions", regions_figure(alike)
            yield f"fig{samples:02}_{shape}_samples", samples_figure(alike)
    if swept := [each for each in results if each.of("widths", "paper")]:
        yield "fig08_widths", _side_by_side(swept, _widths, 5)
    yield "fig09_learning", _side_by_side(results, _learning)
    yield "fig10_error_maps", error_maps_figure(results)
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
