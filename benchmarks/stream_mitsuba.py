"""The bar's stream drawn by a path tracer that shares no drawing code with the mock camera.

It adds shadows, gloss, gamma, and tags that bend with the surface. Needs: pip install mitsuba,
and a recent libLLVM, which DRJIT_LIBLLVM_PATH may name: version 19 works, and 15 crashes.
"""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import mitsuba as mi
import numpy as np
import typer

from deform_estimator.core.storage import load_model
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.optics.tags import tag_image
from deform_estimator.simulation.stream import MockStream
from rigs.mock_run import follow, measure

mi.set_variant("llvm_ad_rgb", "scalar_rgb")  # the first is 20 times faster

GRID = np.indices((9, 9))[::-1].reshape(2, -1).T / 8
CELLS = np.arange(81).reshape(9, 9)[:-1, :-1].reshape(-1, 1, 1)
PATCH = (CELLS + np.array([[0, 9, 1], [1, 9, 10]])).reshape(-1, 3)
PAPER = 5e-5  # its thickness in metres


def shape(vertices, triangles, bsdf, places=None):
    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(bsdf)
    mesh = mi.Mesh("part", len(vertices), len(triangles), properties, False, places is not None)
    parameters = mi.traverse(mesh)
    parameters["vertex_positions"] = vertices.astype(np.float32).ravel()
    parameters["faces"] = triangles.astype(np.uint32).ravel()
    if places is not None:
        parameters["vertex_texcoords"] = places.astype(np.float32).ravel()
    parameters.update()
    return mesh


def plastic(colour):
    return {"type": "roughplastic", "diffuse_reflectance": {"type": "rgb", "value": colour}}


def stickers(model, frame):
    """Yield each tag as a patch that follows the surface under it."""
    layout, pose = model.markers, frame.camera_from_object
    for marker in layout.all:
        normal = np.array(marker.normal)
        across = (GRID - 0.5) * [1, -1] * marker.size * 8 / 6 @ axes_across(normal)
        points = marker.position + across + PAPER * normal
        if marker in layout.on_object:
            points = embed(model.body.mesh, points).apply(frame.vertices)
        else:
            points = pose.apply(points)
        cells = np.pad(tag_image(layout.dictionary, marker.tag), 1, constant_values=255)
        bitmap = mi.Bitmap((0.03 + 0.8 * cells / 255).astype(np.float32))
        ink = {"type": "bitmap", "bitmap": bitmap, "raw": True, "filter_type": "nearest"}
        yield shape(points, PATCH, {"type": "diffuse", "reflectance": ink}, GRID)


def retrace(stream, frame, samples, random):
    """Return the frame with Mitsuba's colour and depth."""
    model, camera, pose = stream.model, stream.camera, frame.camera_from_object
    parts = [shape(frame.vertices, model.body.mesh.triangles, plastic([0.2, 0.45, 0.6]))]
    for part in stream.scene.clamp:
        parts.append(shape(pose.apply(part.vertices), part.triangles, plastic(0.4)))
    for part in stream.scene.at(frame.time).occluders:
        parts.append(shape(part.vertices, part.triangles, plastic(0.05)))
    transform = mi.ScalarTransform4f
    scene = {
        "type": "scene",
        "integrator": {"type": "aov", "aovs": "p:position", "light": {"type": "direct"}},
        "sensor": {
            "type": "perspective",
            "fov": np.degrees(2 * np.arctan(camera.width / 2 / camera.focal)),
            "to_world": transform().look_at([0, 0, 0], [0, 0, 1], [0, -1, 0]),
            "film": {"type": "hdrfilm", "width": 640, "height": 480, "rfilter": {"type": "tent"}},
            "sampler": {"type": "ldsampler", "sample_count": samples},
        },
        "lamp": {"type": "point", "position": [0.25, -0.3, 0], "intensity": 0.5},
        "fill": {"type": "point", "position": [-0.05, 0.05, 0], "intensity": 0.3},
        "wall": {"type": "rectangle", "to_world": transform().translate([0, 0, 0.75]).scale(-1)},
        **{f"part{i}": part for i, part in enumerate([*parts, *stickers(model, frame)])},
    }
    traced = np.array(mi.render(mi.load_dict(scene), seed=int(random.integers(1 << 30))))
    image = 255 * traced[..., 2::-1].clip(0, 1) ** (1 / 2.2) + random.normal(0, 2, (480, 640, 3))
    depth = np.rint(random.normal(1000 * traced[..., -1], 1)).clip(0).astype(np.uint16)
    return replace(frame, image=np.rint(image).clip(0, 255).astype(np.uint8), depth=depth)


def main(frames: int = 48, every: int = 5, samples: int = 16, picture: Path | None = None) -> None:
    """Print the figures of the same instants from both renderers, with and without depth."""
    stream, random = MockStream(load_model("bar")), np.random.default_rng(0)
    ours = list(stream.frames(frames * every, every))
    traced = [retrace(stream, frame, samples, random) for frame in ours]
    if picture:
        cv2.imwrite(str(picture), traced[len(traced) // 2].image)
    for renderer, played in (("mock", ours), ("mitsuba", traced)):
        for depth in (True, False):
            figures = measure(stream, follow(stream, played, depth))
            print(json.dumps({"renderer": renderer, "depth": depth, **figures}))


if __name__ == "__main__":
    typer.run(main)
