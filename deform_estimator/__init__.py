"""Follow the whole shape of a soft object through a camera's images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deform_estimator.estimation.estimator import Estimator
    from deform_estimator.following import Follower, Scene
    from deform_estimator.workflow.build import build_model
    from deform_estimator.workflow.capture import capture

__all__ = ["Estimator", "Follower", "Scene", "build_model", "capture"]
__version__ = "0.2.0"

_HOMES = {
    "Estimator": "estimation.estimator",
    "Follower": "following",
    "Scene": "following",
    "build_model": "workflow.build",
    "capture": "workflow.capture",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a node can limit BLAS's threads before numpy loads.
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
