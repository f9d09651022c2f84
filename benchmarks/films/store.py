"""A folder of films and models, each made the first time that it is asked for."""

import json

from benchmarks.films.scenes import scene, solid_of
from benchmarks.films.solids import solid
from deform_estimator.core.storage import load_model


class Store:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def film(self, seed):
        """Return the folder of a scene's film."""
        folder = self.folder / f"scene{seed}"
        if not (folder / "truth.npz").exists():
            from benchmarks.films.stage import film

            film(scene(seed), folder)
        return folder

    def model(self, seed):
        """Return a default model of a scene's solid, from its surface alone."""
        number = solid_of(seed)
        path = self.folder / f"solid{number}.npz"
        return load_model(path) if path.exists() else default_model(solid(number), path)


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
