"""The length units that recipes, arguments and tables may use."""

from deform_estimator.errors import DeformError

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
TABLE_FRICTION = 0.5  # unless it is stated: about that of foam or plastic on wood


def metres_per(unit: str) -> float:
    """Return the length of one `unit` in metres."""
    try:
        return METRES_PER_UNIT[unit.strip().lower()]
    except KeyError:
        raise DeformError(f"unknown unit {unit!r}; use {', '.join(METRES_PER_UNIT)}") from None
