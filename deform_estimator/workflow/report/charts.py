"""The report's pictures, as data URLs."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.model import Model
from deform_estimator.workflow.lettering import lettering
from deform_estimator.workflow.report.marker_counts import draw_error_by_count, error_by_count
from deform_estimator.workflow.report.marker_picture import draw_marker_places

Rows = list[dict[str, Any]]


def draw_charts(model: Model, dataset: Dataset) -> dict[str, str]:
    """Return, by name, the pictures for which the model has the markers and the measurements."""
    charts = {}
    with lettering():
        if by_hidden := model.errors.get("by_hidden"):
            charts["hidden"] = _picture(lambda axes: _draw_hidden(axes, by_hidden))
        if by_noise := model.errors.get("by_noise"):
            charts["noise"] = _picture(lambda axes: _draw_noise(axes, by_noise))
        charts["places"] = _picture(lambda axes: draw_marker_places(axes, model, {}), 0.01)
        if curve := error_by_count(model, dataset.samples.displacements):
            charts["count"] = _picture(lambda axes: draw_error_by_count(axes, model, curve))
    return charts


def _draw_hidden(axes: Axes, by_hidden: Rows) -> None:
    _draw_pair(axes, by_hidden, "hidden", "C0", "")
    axes.set_xticks([row["hidden"] for row in by_hidden])
    _label(axes, "hidden markers")


def _draw_noise(axes: Axes, by_noise: Rows) -> None:
    for index, hidden in enumerate(sorted({row["hidden"] for row in by_noise})):
        rows = [row for row in by_noise if row["hidden"] == hidden]
        _draw_pair(axes, rows, "noise_mm", f"C{index}", f", {hidden} hidden")
    _label(axes, "marker noise in each coordinate (mm)")


def _draw_pair(axes: Axes, rows: Rows, key: str, colour: str, note: str) -> None:
    places = [row[key] for row in rows]
    for name, style in (("network", "o-"), ("linear", "x--")):
        values = [row.get(f"{name}_mm") for row in rows]
        if None not in values:
            axes.plot(places, np.array(values), style, color=colour, label=name + note)


def _label(axes: Axes, name: str) -> None:
    axes.set(xlabel=name, ylabel="vertex RMSE (mm)")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def _picture(draw: Callable[[Axes], None], margin: float = 0.13) -> str:
    figure = Figure((5.6, 3.9))
    draw(figure.add_axes((margin, margin, 0.98 - margin, 0.9 - margin)))
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
