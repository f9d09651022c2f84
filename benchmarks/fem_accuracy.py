"""The solver against theory and finer meshes: python -m benchmarks.fem_accuracy"""

import time

import numpy as np
from scipy.integrate import solve_bvp

from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.loading import Grip
from deform_estimator.fem.solver import Solver
from deform_estimator.meshing.box import box_mesh


def beam(size, vertices, ratio):
    mesh = box_mesh(np.zeros(3), np.array(size), vertices)
    x = mesh.vertices[:, 0]
    return Body(mesh, Material(1e6, ratio), np.flatnonzero(x == 0)), np.flatnonzero(x == x.max())


def elastica(load):
    """Return the tip's deflection over the length, for a load P L^2 / EI."""

    def slopes(_, state):
        return np.array([state[1], -load * np.cos(state[0]), np.sin(state[0])])

    def ends(root, tip):
        return np.array([root[0], tip[1], root[2]])

    return solve_bvp(slopes, ends, np.linspace(0, 1, 50), np.zeros((3, 50)), tol=1e-6).y[2, -1]


def main():
    print("A cantilever 30 thicknesses long, against the elastica")
    for ratio in (0.3, 0.499):
        body, tip = beam((0.3, 0.01, 0.01), 300, ratio)
        for load in (0.5, 3):
            force = np.array([0, 0, load * 1e6 * 0.01**4 / 12 / 0.3**2])
            found = (
                Solver(body)
                .solve(body.loading(Grip(tip, force=force)))
                .displacements[tip, 2]
                .mean()
            )
            error = found / 0.3 / elastica(load) - 1
            print(f"  nu {ratio}, deflection {elastica(load):.2f} L: {error:+.2%}", flush=True)
    print("The force that moves the tip of the paper's bar by 50 mm")
    for ratio in (0.4, 0.499):
        for element, vertices in [
            ("linear", 99),
            ("linear", 2997),
            ("default", 99),
            ("default", 525),
        ]:
            body, tip = beam((0.256, 0.0512, 0.0512), vertices, ratio)
            start = time.process_time()
            loading = body.loading(Grip(tip, np.array([0, 0, 0.05])))
            force = Solver(body, SolverSettings(element)).solve(loading).forces[0, 2]
            print(
                f"  nu {ratio}, {element}, {len(body.mesh.vertices)} vertices: {force:.2f} N "
                f"in {time.process_time() - start:.2f} CPU s",
                flush=True,
            )


if __name__ == "__main__":
    main()
