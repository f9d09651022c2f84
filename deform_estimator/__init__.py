"""Estimate the whole shape of a soft object from a few observed points."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deform_estimator.estimation.estimator import Estimator

__all__ = ["Estimator"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a node can limit BLAS's threads before numpy loads.
    if name == "Estimator":
        from deform_estimator.estimation.estimator import Estimator

        return Estimator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
