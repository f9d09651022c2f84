"""One object's share of a node that serves several: its model, its settings and its names."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deform_estimator.core.model import Model
from deform_estimator.core.storage import load_model
from deform_estimator.errors import DeformError
from deform_estimator.estimation.tracking.neighbours import distinct_names
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.parameters import declare


@dataclass(frozen=True, eq=False)
class Scope:
    """The object of a `model`. Its `name` is empty if it is the `owner`'s only one."""

    owner: BaseNode
    model: Model
    settings: Mapping[str, Any]
    name: str = ""

    def topic(self, name: str) -> str:
        """Return the name of one of this object's topics or services."""
        return f"{self.name}/{name}" if self.name else name

    def publisher(self, kind: type, topic: str) -> Any:
        """Return a publisher of one of this object's topics."""
        return self.owner.publisher(kind, self.topic(topic))

    def named(self, text: str) -> str:
        """Return a text for the log, which must say what object it is about."""
        return f"{self.name}: {text}" if self.name else text


def load_scopes(owner: BaseNode) -> list[Scope]:
    """Load what the parameter `model` names. Of several, each gets parameters of its own."""
    given = owner.settings["model"]
    models = [load_model(each) for each in ([given] if isinstance(given, str) else given)]
    if len(models) == 1:
        return [Scope(owner, models[0], owner.settings)]
    names, own = distinct_names(models), [each for each in owner.PARAMETERS if each.per_object]
    for name in (each.name for each in own if owner.settings[each.name]):
        ways = " or ".join(f"{each}.{name}" for each in names)
        raise DeformError(f"with several models, the parameter {name} needs an object: set {ways}")
    settings = (declare(owner.node, own, f"{name}.") for name in names)
    return [
        Scope(owner, model, ChainMap(values, owner.settings), name)
        for model, values, name in zip(models, settings, names, strict=True)
    ]
