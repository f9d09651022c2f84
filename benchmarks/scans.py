"""How well one partial scan finds the inside of a liver: in simulation, and on a phantom.

    python -m benchmarks.scans shares liver --picture docs/images/scan_shares.png
    python -m benchmarks.scans tumour liver
    python -m benchmarks.scans phantom MODEL ../shared/data/opencas_liver

The simulated truth has eight times the model's tetrahedra, another Poisson's ratio, an uneven
stiffness, and supports and pushes that the model does not know. It is kept in the folder
$DEFORM_TRUTH, or out/truth.
"""

import hashlib
import os
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import typer
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from benchmarks.scenes import finer
from deform_estimator.core.body import MaterialRegion, SolverSettings
from deform_estimator.core.files import whole_file
from deform_estimator.core.loading import Grip, Loading
from deform_estimator.core.mesh import Surface, area_normals, normalised, vertex_normals
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import SolverError
from deform_estimator.estimation.scan import ScanEstimator
from deform_estimator.fem.solver import Solver
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import sample_surface
from deform_estimator.workflow.recordings.scan import read_scan

LINEAR = SolverSettings("linear")  # another element than the model was trained with
FRONT = np.array([0.0, 1.0, 0.0])  # of the shipped liver
SHARES = (0.1, 0.2, 0.3, 0.4, 0.6, 1.0)
UNTUNED = 1000  # the settings were chosen on cases before this one

app = typer.Typer()


def unknown_loading(body, front, random):
    """Two or three patches of the back are held or shifted, and one or two others are pushed."""
    mesh = body.mesh
    free = np.setdiff1d(mesh.surface_vertices, body.fixed)
    normals, grips = vertex_normals(mesh.vertices, mesh.triangles), []

    def patch(among, radius):
        nonlocal free
        centre = random.choice(among)
        gaps = np.linalg.norm(mesh.vertices[free] - mesh.vertices[centre], axis=1)
        own = free[(gaps < radius) & (normals[free] @ normals[centre] > 0)]
        free = free[gaps > radius + 0.03]
        return own, normals[centre]

    for _ in range(random.integers(2, 4) - (not body.is_free)):
        own, _ = patch(free[normals[free] @ front < -0.3], random.uniform(0.015, 0.04))
        grips.append(Grip(own, random.normal(0, 0.003, 3)))
    for _ in range(random.integers(1, 3)):
        own, normal = patch(free, random.uniform(0.015, 0.03))
        direction = normalised(0.5 * random.normal(size=3) - normal)
        grips.append(Grip(own, random.uniform(0.015, 0.035) * direction))
    weight = 0.2 * body.material.young_modulus / body.material.density / mesh.size
    return Loading(tuple(grips), weight * normalised(random.normal(size=3)))


def bending(body, front, random):
    """A broad patch of the back is held, and the far end is moved across by 30 to 60 mm."""
    mesh = body.mesh
    free = np.setdiff1d(mesh.surface_vertices, body.fixed)
    places, normals = mesh.vertices[free], vertex_normals(mesh.vertices, mesh.triangles)[free]
    back = normals @ front < -0.3
    gaps = np.linalg.norm(places - random.choice(places[back]), axis=1)
    end = np.linalg.norm(places - random.choice(places[gaps > 0.8 * gaps.max()]), axis=1) < 0.04
    direction = normalised(random.choice([-1, 1]) * front + 0.4 * random.normal(size=3))
    held = Grip(free[back & (gaps < 0.06) & ~end])
    solver = Solver(body, LINEAR)
    force = 1e-6 * body.material.young_modulus * direction
    moves = solver.solve(Loading((held, Grip(free[end], force=force)))).displacements[free[end]]
    force *= random.uniform(0.03, 0.06) / np.linalg.norm(moves.mean(axis=0))
    return Loading((held, Grip(free[end], force=force)))


def waves(points, length, random):
    """Return a smooth random field (p,) of variance 1, which is alike over `length`."""
    phases = points @ random.normal(0, 1 / length, (3, 32)) + random.uniform(0, 2 * np.pi, 32)
    return np.sin(phases).sum(axis=1) / 4


def uneven(body, random):
    """Return the body with a stiffness that varies from place to place, by a factor of 1.5."""
    mesh, material = body.mesh, body.material
    levels = waves(mesh.vertices[mesh.tets].mean(axis=1), 0.03, random).round()
    regions = [
        MaterialRegion(
            np.flatnonzero(levels == level),
            replace(material, young_modulus=material.young_modulus * 1.5**level),
        )
        for level in np.unique(levels)
    ]
    return replace(body, regions=(*regions, *body.regions))


def truth(body, case, front=FRONT, load=unknown_loading):
    """Return the finer mesh and its deformed vertices. In odd cases the clamp does not hold."""
    fine = replace(finer(body), under_gravity=False, supported=body.fixed[:0])
    if case % 2:
        fine = replace(fine, fixed=body.fixed[:0])
    facts = body.mesh.vertices, body.fixed, [each.young_modulus for each in body.materials]
    digest = hashlib.sha256(np.concatenate([np.ravel(f) for f in facts]).round(7)).hexdigest()[:10]
    path = Path(os.environ.get("DEFORM_TRUTH", "out/truth")) / f"{load.__name__}{case}-{digest}.npy"
    random = np.random.default_rng(case)
    fine = uneven(fine, random)
    while not path.exists():
        try:
            solver = Solver(fine, LINEAR)
            solution = solver.solve(load(fine, front, random), tolerance=1e-6)
        except SolverError:
            continue
        with whole_file(path) as draft, draft.open("wb") as file:
            np.save(file, solution.displacements)
    return fine.mesh, fine.mesh.vertices + np.load(path)


def scan_of(mesh, vertices, share, random, front=FRONT, noise=0.0005):
    """Return a bare cloud of a `share` of the surface, from the front, with holes and strays.

    Beside the `noise` of each point, it has ripples of 0.5 mm, as two segmentations differ.
    """
    skin = mesh.finest_surface
    skin = Surface(embed(mesh, skin.vertices).apply(vertices), skin.triangles)
    samples, faces = sample_surface(skin, 20_000)
    points = samples.apply(skin.vertices)
    normals = normalised(area_normals(skin.vertices, skin.triangles))[faces]
    view = normalised(front + 0.3 * random.normal(size=3))
    eye = points.mean(axis=0) + 0.4 * mesh.size * view
    remoteness = np.linalg.norm(points - eye, axis=1) - 0.25 * mesh.size * normals @ view
    seen = np.argsort(remoteness)[: round(share * len(points))]
    for hole in points[random.choice(seen, 3)]:
        seen = seen[np.linalg.norm(points[seen] - hole, axis=1) > 0.008]
    points, normals = points[seen], normals[seen]
    points = points + 0.0005 * normals * waves(points, 0.012, random)[:, None]
    points += random.normal(0, noise, points.shape)
    strays = random.uniform(points.min(axis=0), points.max(axis=0), (len(points) // 20, 3))
    return np.concatenate([points, strays])


def misplacement(mesh, random, metres=0.02, degrees=20):
    """Return a turn about the object's centre and a shift, each in a random direction."""
    axis, direction = normalised(random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    return Pose(turn, mesh.centroid - turn @ mesh.centroid + metres * direction)


def rigid_icp(mesh, points):
    """Return the pose that point-to-plane ICP finds, on the nearest nine tenths of the points."""
    skin, pose = mesh.finest_surface, Pose()
    samples, faces = sample_surface(skin, 20_000)
    places = samples.apply(skin.vertices) - mesh.centroid
    normals, tree = normalised(area_normals(skin.vertices, skin.triangles))[faces], cKDTree(places)
    points = points[:: 1 + len(points) // 500] - mesh.centroid
    for _ in range(40):
        moved = pose.apply(points)
        gaps, nearest = tree.query(moved)
        kept = gaps <= np.quantile(gaps, 0.9)
        rows = np.hstack([np.cross(moved, normals[nearest]), normals[nearest]])
        misses = ((places[nearest] - moved) * normals[nearest]).sum(axis=1)
        twist = np.linalg.lstsq(rows[kept], misses[kept], rcond=None)[0]
        pose = Pose(Rotation.from_rotvec(twist[:3]).as_matrix(), twist[3:]) @ pose
    centred = Pose(np.eye(3), -mesh.centroid)
    return centred.inverse() @ pose.inverse() @ centred


def trial(body, case, load, share):
    """Return a scan that starts 20 mm and 20 degrees off, and the finer mesh's truth beside it."""
    fine, vertices = truth(body, case, load=load)
    random = np.random.default_rng(case)
    start = misplacement(body.mesh, random) @ rigid_fit(vertices, fine.vertices)
    return start.apply(scan_of(fine, vertices, share, random)), fine, start.apply(vertices)


def errors(estimate, mesh, places, true):
    """Return the errors and the sigmas (p,) in mm of the material points at `places`."""
    riding = embed(mesh, places)
    misses = np.linalg.norm(riding.apply(estimate.vertices) - true, axis=1)
    return 1e3 * misses, 1e3 * riding.spread(estimate.sigma)


@app.command()
def shares(model: str, cases: int = 8, picture: Path | None = None) -> None:
    """The mean error of inner points against the share of the surface that is seen."""
    loaded = load_model(model)
    mesh, estimator, means = loaded.body.mesh, ScanEstimator(loaded), {}
    print("load, share, error mm, worst case mm, error / sigma, unreliable, rigid ICP mm")
    for load, share in product((unknown_loading, bending), SHARES):
        rows = []
        for case in range(UNTUNED, UNTUNED + cases):
            points, fine, true = trial(loaded.body, case, load, share)
            inner = np.setdiff1d(np.arange(len(true)), fine.surface_vertices)
            places, estimate = fine.vertices[inner], estimator.estimate(points).in_scan_frame
            misses, sigma = errors(estimate, mesh, places, true[inner])
            rigid = np.linalg.norm(rigid_icp(mesh, points).apply(places) - true[inner], axis=1)
            ratio = np.mean((misses / sigma) ** 2)
            rows.append((misses.mean(), ratio, not estimate.status.usable, 1e3 * rigid.mean()))
        error, ratio, flagged, rigid = means[load, share] = np.mean(rows, axis=0)
        print(
            f"{load.__name__}, {share:.0%}, {error:.2f}, {max(rows)[0]:.2f}, {ratio**0.5:.2f}, "
            f"{flagged:.0%}, {rigid:.2f}"
        )
    if picture:
        plot(means, picture)


def plot(means, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), dpi=100, layout="constrained")
    titles = {unknown_loading: "Held and dented", bending: "Bent"}
    for axes, load in zip(figure.subplots(1, 2, sharey=True), titles, strict=True):
        rows = np.array([means[load, share] for share in SHARES])
        axes.plot(100 * np.array(SHARES), rows[:, 3], "s--", color="grey", label="rigid ICP")
        axes.plot(100 * np.array(SHARES), rows[:, 0], "o-", label="deform-estimator")
        axes.set(title=titles[load], xlabel="share of the surface that is seen, %")
        axes.grid(alpha=0.3)
    figure.axes[0].set(ylabel="mean error of inner points, mm", ylim=(0, None))
    axes.legend()
    with whole_file(path) as draft:
        figure.savefig(draft)


@app.command()
def tumour(model: str, cases: int = 8, radius: float = 0.02, share: float = 0.3) -> None:
    """The error in a tumour that is ten times stiffer, with and without it in the model."""
    plain = load_model(model)
    mesh, material = plain.body.mesh, plain.body.material
    centre = mesh.centroid + 0.02 * FRONT
    inside = np.linalg.norm(mesh.vertices[mesh.tets].mean(axis=1) - centre, axis=1) < radius
    stiff = replace(material, young_modulus=10 * material.young_modulus)
    body = replace(plain.body, regions=(MaterialRegion(np.flatnonzero(inside), stiff),))
    own = np.unique(mesh.tets[inside])
    for name, each in {"without": plain, "with": replace(plain, body=body)}.items():
        estimator, rows = ScanEstimator(each), []
        for load, case in product((unknown_loading, bending), range(UNTUNED, UNTUNED + cases)):
            points, _, true = trial(body, case, load, share)
            found = estimator.estimate(points).in_scan_frame.vertices[own]
            shapes = found, rigid_fit(found, true[own]).apply(found)
            rows.append([np.linalg.norm(shape - true[own], axis=1).mean() for shape in shapes])
        error, of_shape = 1e3 * np.mean(rows, axis=0)
        print(f"{name} the tumour: error {error:.2f} mm, in its shape alone {of_shape:.2f} mm")


@app.command()
def phantom(model: str, folder: Path) -> None:
    """The six targets of the Open-CAS phantom, and the CPU time of the estimate."""
    loaded = load_model(model)
    points = read_scan(folder / "PartialDeformedSurfaceFromCT.stl") / 1e3
    targets = np.loadtxt(folder / "targets.csv", delimiter=",", skiprows=1, usecols=range(1, 7))
    start = time.process_time()
    estimator = ScanEstimator(loaded)
    ready = time.process_time()
    estimate = estimator.estimate(points).in_scan_frame
    print(f"set-up {ready - start:.2f} s, estimate {time.process_time() - ready:.2f} s")
    misses, sigma = errors(estimate, loaded.body.mesh, *np.hsplit(targets / 1e3, 2))
    print(f"{estimate.status}: {estimate.reason}")
    print(f"errors {misses.round(2)}, sigmas {sigma.round(2)}")
    print(f"mean {misses.mean():.2f} mm, error / sigma {np.mean((misses / sigma) ** 2) ** 0.5:.2f}")


if __name__ == "__main__":
    app()
