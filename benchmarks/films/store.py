"""A folder of films and models, each made the first time that it is asked for."""

import json

from benchmarks.films.kinds import KINDS
from deform_estimator.core.storage import load_model


class Store:
    """Holds the scenes of one `kind`."""

    def __init__(self, folder, kind="chunky"):
        self.folder, self._kind = folder, kind
        folder.mkdir(parents=True, exist_ok=True)

    def film(self, seed):
        """Return the folder of a scene's film."""
        folder = self.folder / f"{self._kind}{seed}"
        if not (folder / "truth.npz").exists():
            from benchmarks.films.stage import film

            film(KINDS[self._kind](seed), folder)
        return folder

    def models(self, seed):
        """Return a default model of each thing in a scene, from its surface alone."""
        things = KINDS[self._kind](seed).things
        paths = ((self.folder / f"{thing.name}.npz", thing.mesh) for thing in things)
        return [
            load_model(path) if path.exists() else default_model(mesh, path) for path, mesh in paths
        ]


def default_model(mesh, path, **training):
    """Build a model of foam at `path`, as a user would from an STL of the `mesh`."""
    import trimesh

    from deform_estimator.workflow.build import build
    from deform_estimator.workflow.recipes.recipe import load_recipe

    trimesh.Trimesh(mesh.vertices, mesh.triangles).export(path.with_suffix(".stl"))
    recipe = {"unit": "m", "shape": {"file": path.with_suffix(".stl").name}, "markers": "none"}
    recipe |= {"material": {"preset": "foam"}, "training": training}
    path.with_suffix(".yaml").write_text(json.dumps(recipe))
    return build(load_recipe(path.with_suffix(".yaml")), path, jobs=1).model
