"""A shipped model's status, contact, and error against a finer mesh of another material."""

import argparse

import numpy as np

from deform_estimator import Estimator
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tuning import MODEL_ERROR
from deform_estimator.learning.evaluation import Evaluator
from rigs.faults import misplaced, observed, outcome, swapped
from rigs.variants import at_twice_the_reach, on_a_finer_mesh


def status(estimator, paths):
    good, far = estimator.model.unseen.displacements, at_twice_the_reach(estimator.model, paths)
    cases = {
        "good": (good, None),
        "swapped": (good, swapped),
        "10 mm off": (good, misplaced(0.01)),
        f"twice the reach ({len(far)} shapes)": (far, None),
    }
    print("hidden, frames: % ok, % unreliable, % within 2 mm or unreliable, % named")
    for hidden in (0, 2, 4):
        for name, (shapes, fault) in cases.items():
            shares = vars(outcome(estimator, shapes, fault, hidden=hidden)).values()
            print(f"  {hidden}, {name}:", ", ".join(f"{100 * share:.1f}" for share in shares))


def contact(estimator):
    model, unseen = estimator.model, estimator.model.unseen
    frames = observed(model, unseen.displacements, np.random.default_rng(0))
    pushes = [estimator.estimate(positions).push for positions in frames]
    found = unseen.take(np.array([push is not None for push in pushes]))
    places, forces = np.array([(p.position, p.force) for p in pushes if p]).swapaxes(0, 1)
    off = np.linalg.norm(places - found.contact - found.motion[:, :3], axis=1)
    wrong = np.linalg.norm(forces - found.force, axis=1) / np.linalg.norm(found.force, axis=1)
    print(
        f"contact: found in {len(found) / len(unseen):.0%}, a median {1000 * np.median(off):.0f} "
        f"mm from the patch's centre, with its force {np.median(wrong):.0%} off"
    )


def finer_mesh(model, paths, poisson_ratio):
    usual, finer = on_a_finer_mesh(model, paths, poisson_ratio)
    gap = np.sqrt(3 * ((finer - usual) ** 2).mean())
    mesh, bench = model.body.mesh, Evaluator(model)
    strain = np.sqrt(np.mean(Subject(model).prior.strain(mesh.vertices + usual) ** 2))
    factor = gap / strain / mesh.volume ** (1 / 3)
    print(f"a mesh twice as fine at nu = {poisson_ratio}, {len(finer)} shapes:")
    print(f"  the meshes differ by {1000 * gap:.3f} mm, or {factor:.3f} x strain x volume^(1/3)")
    print(f"  sigma allows for {MODEL_ERROR}")
    for hidden in (0, 2, 4):
        same, other = (bench.markers(s, model.markers.noise, hidden).row() for s in (usual, finer))
        print(f"  {hidden} hidden: {other}; on the model's own mesh {same['network_mm']}")
    print(f"  {outcome(Estimator(model), finer)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="bar")
    parser.add_argument("--paths", type=int, default=24, help="grasps to solve again")
    parser.add_argument("--poisson-ratio", type=float, default=0.49)
    arguments = parser.parse_args()
    estimator = Estimator.load(arguments.model)
    status(estimator, arguments.paths)
    contact(estimator)
    finer_mesh(estimator.model, arguments.paths, arguments.poisson_ratio)


if __name__ == "__main__":
    main()
