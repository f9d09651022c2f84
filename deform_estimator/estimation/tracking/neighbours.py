"""The objects of one scene, as each must know the others."""

import re
from collections import defaultdict
from collections.abc import Sequence

from deform_estimator.core.mesh import Surface
from deform_estimator.core.model import Model
from deform_estimator.estimation.live import Result


class Neighbours:
    """Where each camera last had each object. Objects are known by their numbers."""

    def __init__(self) -> None:
        self._surfaces: dict[str, dict[int, Surface]] = defaultdict(dict)

    def note(self, number: int, camera: str, result: Result | None) -> None:
        """Take an object's `result` from a camera's frame; None if that gave none."""
        self._surfaces[camera].pop(number, None)
        if result and (surface := result.read_surface):
            self._surfaces[camera][number] = surface

    def has(self, number: int, camera: str) -> bool:
        """Whether an object was followed in the camera's last frame."""
        return number in self._surfaces[camera]

    def of(self, number: int, camera: str) -> tuple[Surface, ...]:
        """Return the `others` of an object's next observation."""
        return tuple(each for other, each in self._surfaces[camera].items() if other != number)


def distinct_names(models: Sequence[Model]) -> list[str]:
    """Return the models' names, numbered where they repeat, and fit to be ROS namespaces."""
    names: list[str] = []
    for model in models:
        name = "_".join(re.findall("[A-Za-z0-9]+", model.name))
        name = name if name[:1].isalpha() else f"object_{name}".rstrip("_")
        ways = [name, *(f"{name}_{number + 2}" for number in range(len(models)))]
        names.append(next(way for way in ways if way not in names))
    return names
