"""How the expected error falls with the number of markers."""

import numpy as np
from matplotlib.axes import Axes

from deform_estimator.core.arrays import Floats
from deform_estimator.core.model import Model
from deform_estimator.core.units import metres_per
from deform_estimator.learning.placement import Advice, ShapeModes, advise
from deform_estimator.learning.placement_sites import find_sites

_COUNTS = (2, 3, 4, 6, 8, 12, 16)


def error_by_count(model: Model, displacements: Floats) -> dict[int, Advice]:
    """Return the best placement for the shapes (s, vertices, 3), for each count that has room."""
    layout = model.markers
    if not layout.on_object:
        return {}
    size = float(np.median([marker.size for marker in layout.on_object]))
    shapes = ShapeModes.fit(model.body, displacements)
    sites = find_sites(model.body.mesh, shapes.examples, np.array(layout.view), size)
    curve = {}
    for count in sorted({*_COUNTS, min(len(layout.on_object), _COUNTS[-1])}):
        advice = advise(shapes, sites, layout.noise, count)
        if advice is None:
            break
        curve[count] = advice
    return curve


def draw_error_by_count(axes: Axes, model: Model, curve: dict[int, Advice]) -> None:
    """Plot the result of `error_by_count`, in the model's unit."""
    scale = metres_per(model.unit)
    errors = np.reshape([(a.error, a.error_without_one) for a in curve.values()], (-1, 2)) / scale
    axes.plot(list(curve), errors[:, 0], "o-", label="every marker seen")
    axes.plot(list(curve), errors[:, 1], "s--", label="the most useful one hidden")
    axes.axvline(len(model.markers.on_object), color="0.6", linestyle=":", label="this model")
    axes.set(xlabel="well placed markers", ylabel=f"expected vertex RMSE ({model.unit})")
    axes.set_xticks(list(curve))
    axes.set_ylim(0, min(axes.get_ylim()[1], 2.5 * errors[:, 0].max(initial=0) or 1))
    axes.grid(alpha=0.3)
    axes.legend()
