"""The window in which `pick` takes clicks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import DeformError

Check = Callable[[Floats, Floats], object]
"""Raises DeformError for the pixels of dots (n, 2) and of features (m, 2) that cannot be used."""

_HELP = "Left click: a dot. Right click: a feature. U: undo. Then close the window."
_LEFT, _RIGHT = 1, 3


class Clicks:
    """The clicks on `axes`. One that fails the `check` is refused at once, with its cause."""

    def __init__(self, axes: Any, check: Check) -> None:
        self._axes, self._check = axes, check
        self._made: list[tuple[int, list[float]]] = []
        axes.set_title(_HELP)
        axes.figure.canvas.mpl_connect("button_press_event", self._click)
        axes.figure.canvas.mpl_connect("key_press_event", self._key)

    @property
    def pixels(self) -> tuple[Floats, Floats]:
        """The dots (n, 2) and the features (m, 2)."""
        dots, features = (
            np.reshape([pixel for button, pixel in self._made if button == kind], (-1, 2))
            for kind in (_LEFT, _RIGHT)
        )
        return dots, features

    def _click(self, event: Any) -> None:
        zooming = self._axes.figure.canvas.widgetlock.locked()
        if event.inaxes is not self._axes or zooming or event.button not in (_LEFT, _RIGHT):
            return
        self._made.append((event.button, [event.xdata, event.ydata]))
        try:
            self._check(*self.pixels)
        except DeformError as error:
            self._made.pop()
            self._say(str(error))
            return
        style = "mo" if event.button == _LEFT else "c+"
        self._axes.plot(event.xdata, event.ydata, style, fillstyle="none", markersize=14)
        self._say("")

    def _key(self, event: Any) -> None:
        if event.key in ("u", "U") and self._made:
            self._made.pop()
            self._axes.lines[-1].remove()
            self._say("")

    def _say(self, problem: str) -> None:
        self._axes.set_xlabel(problem, color="red", wrap=True, parse_math=False)
        self._axes.figure.canvas.draw_idle()


def ask_for_clicks(picture: Pixels, check: Check) -> tuple[Floats, Floats]:
    """Show a BGR picture until it is closed. Return the dots (n, 2) and the features (m, 2)."""
    from matplotlib import pyplot  # only the window needs it

    figure, axes = pyplot.subplots(num="deform-estimator pick", figsize=(10, 7.5))
    axes.imshow(picture[..., ::-1])
    clicks = Clicks(axes, check)
    if figure.canvas.required_interactive_framework:
        pyplot.show()
    if not any(map(len, clicks.pixels)):
        raise DeformError("nothing was picked. Without a display, give --dot, --feature or --auto.")
    return clicks.pixels
