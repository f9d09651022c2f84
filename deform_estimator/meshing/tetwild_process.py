"""One run of fTetWild, from `surface.npz` to `mesh.npz` in the current folder.

It has a process of its own because it writes files where it runs, and ignores Ctrl-C.
"""

import ctypes
import sys
from pathlib import Path
from types import ModuleType

import numpy as np


def main() -> None:
    """Mesh the surface, whose size is 1."""
    # pytetwild 0.4 imports its optional PyVista at once, only to add an accessor to it.
    sys.modules["pyvista"] = ModuleType("pyvista")
    from pytetwild import PyfTetWildWrapper
    from pytetwild.pytetwild import tetrahedralize

    _seed_shuffles(Path(PyfTetWildWrapper.__file__).resolve())
    given = np.load("surface.npz")
    vertices, tets = tetrahedralize(
        given["vertices"],
        given["triangles"].astype(np.int32),
        edge_length_fac=float(given["edge"]),
        epsilon=float(given["envelope"]),
        stop_energy=11,
        num_opt_iter=15,
        num_threads=1,
    )
    np.savez("mesh.npz", vertices=vertices, tets=tets)


def _seed_shuffles(library: Path) -> None:
    """Make the library draw from C's `rand`, whose sequence is the same in every process.

    fTetWild and Geogram shuffle their input by `std::random_device`, and take no seed. So that
    function's entry in the library's table of imports is replaced, as a linker's --wrap would.
    """
    if sys.platform != "linux":
        return
    linked = ctypes.CDLL(str(library))
    entropy, repeatable = (
        ctypes.c_size_t.from_buffer(linked[name]).value
        for name in ("_ZNSt13random_device9_M_getvalEv", "rand")
    )
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights = line.split()[:2]
        if line.endswith(str(library)) and "w" in rights:
            start, end = (int(address, 16) for address in span.split("-"))
            memory = (ctypes.c_ubyte * (end - start)).from_address(start)
            words = np.ctypeslib.as_array(memory).view(np.uintp)
            words[words == entropy] = repeatable


if __name__ == "__main__":
    main()
