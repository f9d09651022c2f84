"""Files of older formats, brought up to the present one as they are read."""

from typing import Any

import numpy as np


def migrate(header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Rewrite `header` and `arrays` in place. The header keeps the version that was read."""
    if header["format_version"] < 2 and "body" in header:
        _body_from_1(header["body"], arrays)
        _samples_from_1(header["body"], arrays)


def _body_from_1(body: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Format 1 has one material, no support, and a mesh that is free of stress."""
    body |= {"regions": [], "under_gravity": False}
    arrays["supported"] = np.empty(0, dtype=np.int64)


def _samples_from_1(body: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Format 1 has the body's own gravity throughout, and names the vertices of contacts only."""
    patches = arrays["samples.patch"]
    grips = np.zeros((len(patches), len(arrays["vertices"])), dtype=np.int8)
    for index in range(len(body["contacts"])):
        grips[np.ix_(patches == index, arrays[f"contact.{index}"])] = 1
    arrays |= {
        "samples.grips": grips,
        "samples.second_motion": np.zeros((len(patches), 6)),
        "samples.second_force": np.zeros((len(patches), 3)),
        "samples.gravity": np.tile(arrays["gravity"], (len(patches), 1)),
        "samples.table": np.zeros((len(patches), 4)),
    }
