"""The sizes of shape that are accepted."""

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.units import METRES_PER_UNIT
from deform_estimator.errors import ShapeError

DEFAULT_VERTICES = 300
MAX_VERTICES = 50_000
MAX_FILE_VERTICES = 300_000  # of a volume mesh that is then meshed afresh
MAX_TRIANGLES = 2_000_000
MAX_VOXELS = 600_000_000
MAX_FILE_BYTES = 1_500_000_000
SMALLEST_SIZE = 0.001
LARGEST_SIZE = 5.0
DECIMATE = "Decimate it, for example in MeshLab or Blender."


def check_count(count: int, limit: int, things: str, remedy: str) -> None:
    """Refuse a shape that has more than `limit` `things`."""
    if count > limit:
        raise ShapeError(f"it has {count:,} {things}, and the limit is {limit:,}. {remedy}")


def doubt_size(points: Floats, unit: str) -> str | None:
    """Say so if points (n, 3) in `unit` span a size that points to a wrong unit."""
    sides = np.ptp(points, axis=0)
    likely = [
        name
        for name, metres in METRES_PER_UNIT.items()
        if SMALLEST_SIZE <= np.linalg.norm(sides) * metres <= LARGEST_SIZE
    ]
    if unit in likely:
        return None
    size = " x ".join(f"{side:.4g}" for side in sides)
    return (
        f"with `unit: {unit}` the shape measures {size} {unit}, but an object is expected to be "
        f"{SMALLEST_SIZE * 1000:g} mm to {LARGEST_SIZE:g} m across. "
        + (f"Is its unit {' or '.join(likely)}?" if likely else "Rescale it.")
    )
