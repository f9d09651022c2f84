"""The sweep of fem_peer.py in FEniCSx or FElupe: python fem_peer_solvers.py PEER TASK RESULT

It runs in the peers' own environment, without this package. Both get extrapolated starts and a
CHOLMOD factor that is analysed once and kept while it serves. The best of their settings counts.
Given those three settings as further arguments, it sweeps once and tries no others.
"""

import sys
import time
from math import comb

import numpy as np
from scipy.sparse import csc_matrix
from scipy.spatial import KDTree
from sksparse import cholmod

ORDERS = (3, 4, 5)  # of the extrapolation
PATIENCES = (2, 3, 4, 6)  # iterations before the factor is renewed
TUNED_PATHS = 170  # at most, on which the settings are tried
APPROACH = 16  # load steps to the grid's first corner
COMPILER = {"cffi_extra_compile_args": ["-O3", "-march=native", "-ffast-math"]}


class Fenicsx:
    def __init__(self, task):
        import basix.ufl
        import ufl
        from dolfinx import fem, mesh
        from mpi4py import MPI

        degree, shear, lame = int(task["degree"]), float(task["shear"]), float(task["lame"])
        geometry = ufl.Mesh(basix.ufl.element("Lagrange", "tetrahedron", 1, shape=(3,)))
        domain = mesh.create_mesh(MPI.COMM_SELF, cells=task["tets"], x=task["vertices"], e=geometry)
        space = fem.functionspace(domain, ("Lagrange", degree, (3,)))
        self.fem, self.field = fem, fem.Function(space)
        self.positions = space.tabulate_dof_coordinates()
        gradient = ufl.Identity(3) + ufl.grad(self.field)
        test, trial = ufl.grad(ufl.TestFunction(space)), ufl.grad(ufl.TrialFunction(space))
        inverse, tension = ufl.inv(gradient), lame * ufl.ln(ufl.det(gradient))
        stress = shear * gradient + (tension - shear) * inverse.T
        stiffness = (
            shear * ufl.inner(trial, test)
            + lame * ufl.tr(trial * inverse) * ufl.tr(test * inverse)
            + (shear - tension) * ufl.tr(trial * inverse * test * inverse)
        )
        volume = ufl.dx(metadata={"quadrature_degree": degree})
        self.residual = fem.form(ufl.inner(stress, test) * volume, jit_options=COMPILER)
        self.jacobian = fem.form(stiffness * volume, jit_options=COMPILER)
        self.constants = fem.pack_constants(self.residual)
        self.matrix = fem.create_matrix(self.jacobian)
        self.u, self.view = self.field.x.array, self.matrix.to_scipy()
        assert np.shares_memory(self.view.data, self.matrix.data)

    def forces(self, u):
        self.u[:], forces = u, np.zeros(len(u))
        self.fem.assemble_vector(forces, self.residual, self.constants)
        return forces

    def tangent(self, u):
        self.u[:], self.matrix.data[:] = u, 0
        self.fem.assemble_matrix(self.matrix, self.jacobian)
        return self.matrix.data

    def structure(self):
        return self.view


class Felupe:
    def __init__(self, task):
        import felupe

        self.positions = task["vertices"]
        region = felupe.RegionTetra(felupe.Mesh(self.positions, task["tets"], "tetra"))
        self.field = felupe.FieldContainer([felupe.Field(region, dim=3)])
        law = felupe.NeoHookeCompressible(mu=float(task["shear"]), lmbda=float(task["lame"]))
        self.solid = felupe.SolidBody(law, self.field)

    def forces(self, u):
        self.field[0].values = u.reshape(-1, 3)
        return self.solid.assemble.vector(self.field).toarray().ravel()

    def tangent(self, u):
        self.field[0].values = u.reshape(-1, 3)
        self.matrix = self.solid.assemble.matrix(self.field)
        return self.matrix.data

    def structure(self):
        return self.matrix


class Sweep:
    """Moves the end of a bar that is clamped at x = 0."""

    def __init__(self, peer, tolerance):
        self.peer, self.tolerance = peer, tolerance
        x = peer.positions[:, 0] / peer.positions[:, 0].max()
        self.tip = np.flatnonzero(x > 1 - 1e-9)
        self.free = np.flatnonzero(np.repeat((x > 1e-9) & (x < 1 - 1e-9), 3))
        self.rest = np.zeros(peer.positions.size)
        count = peer.tangent(self.rest).size
        numbered = peer.structure().copy()
        numbered.data = np.arange(1.0, count + 1).reshape(numbered.data.shape)
        self.matrix = csc_matrix(numbered.tocsr()[self.free][:, self.free])
        self.entries = self.matrix.data.astype(int) - 1

    def factorise(self, u):
        np.take(self.peer.tangent(u), self.entries, out=self.matrix.data)
        self.factor.cholesky_inplace(self.matrix)

    def correct(self, u, forces):
        step = self.factor.solve_A(forces[self.free])
        u[self.free] -= step
        return np.abs(step).max()

    def converge(self, u, patience):
        for count in range(50):
            if count > 0 and count % patience == 0:
                self.factorise(u)
            if self.correct(u, self.peer.forces(u)) < self.tolerance:
                return u
        raise RuntimeError("the peer did not converge")

    def follow(self, start, moves, weights, patience):
        self.factorise(start)
        shapes = np.empty((len(moves), len(start)))
        for index, move in enumerate(moves):
            known, last = min(index, len(weights) - 1), shapes[index - 1] if index else start
            u = weights[known] @ shapes[index - known : index] if known > 1 else last.copy()
            u.reshape(-1, 3)[self.tip] = move
            if known < 2:
                self.correct(u, self.peer.structure() @ (u - last))
            shapes[index] = self.converge(u, patience)
        return shapes

    def run(self, paths, mode, order, patience):
        """Return the CPU seconds that `paths` take, and their shapes."""
        self.factor = cholmod.analyze(self.matrix, mode=mode, ordering_method="best")
        weights = [
            np.array([(-1.0) ** (back + 1) * comb(known, back) for back in range(known, 0, -1)])
            for known in range(order + 1)
        ]
        began, shapes = time.process_time(), []
        approach = np.linspace(0, 1, APPROACH + 1)[1:, None] * paths[0][0]
        start = self.follow(self.rest, approach, weights, 1)[-1]
        for moves in paths:
            shapes.append(self.follow(start, moves, weights, patience))
            start = shapes[-1][0]
        return time.process_time() - began, np.concatenate(shapes)


def tune(sweep, paths):
    """Return the fastest mode of the factor, order and patience."""
    best = ["supernodal", 4, 3]
    for place, choices in enumerate([("supernodal", "simplicial"), ORDERS, PATIENCES]):
        trials = [[*best[:place], choice, *best[place + 1 :]] for choice in choices]
        best = min(trials, key=lambda trial: min(sweep.run(paths, *trial)[0] for _ in range(2)))
    return best


def main(name, task_file, result_file, *given):
    task = np.load(task_file)
    peer = {"FEniCSx": Fenicsx, "FElupe": Felupe}[name](task)
    sweep = Sweep(peer, float(task["tolerance"]))
    paths = np.split(task["moves"], task["ends"][:-1])
    few = paths[: min(len(paths) // 3, TUNED_PATHS)]
    best = [given[0], *map(int, given[1:])] if given else tune(sweep, few)
    runs = (sweep.run(paths, *best) for _ in range(1 if given else task["repeats"]))
    seconds, shapes = min(runs, key=lambda run: run[0])
    vertices = KDTree(peer.positions).query(task["vertices"])[1]
    shapes = shapes.reshape(len(shapes), -1, 3)[:, vertices]
    np.savez(result_file, seconds=seconds, shapes=shapes, settings=[*map(str, best)])


if __name__ == "__main__":
    main(*sys.argv[1:])
