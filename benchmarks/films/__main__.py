"""Score the tracker on random MuJoCo scenes, or on a real film.

python -m benchmarks.films scenes 102 132 [--kind rods] [--grippers | --peer | --absent | --crowd]
python -m benchmarks.films real CLIP MODEL [--rate HZ] [--start FRAME]

Scenes 0 to 101 are for tuning. A CLIP is a folder with colour/, depth/ and camera.yaml, and
perhaps mask/ to score against. `--sheet FILE.png` draws a contact sheet.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from benchmarks.films import measures
from benchmarks.films.following import Film, contact_sheet, follow
from benchmarks.films.kinds import KINDS
from benchmarks.films.scenes import SCENES_PER_SOLID
from benchmarks.films.store import Store
from deform_estimator.core.storage import load_model
from deform_estimator.geometry.embedding import embed


def scenes(arguments):
    store, tables, rows = Store(arguments.store, arguments.kind), [], []
    for seed in range(arguments.first, arguments.end):
        film, models = Film(store.film(seed)), store.models(seed)
        truth, places = measures.true_vertices(film.folder, models[0])
        if arguments.peer:
            from benchmarks.films.peer import drift

            followed = [
                list(drift(film, model.body.mesh, measures.true_vertices(film.folder, model, n)[1]))
                for n, model in enumerate(models)
            ]
        else:
            followed = follow(film, models, truth["rate"], range(len(places)), arguments.grippers)
        for number, shapes in measures.assigned(film.folder, models, followed):
            tables.append(measures.against_truth(film.folder, models[number], shapes, number))
            rows.append(contact_sheet(film, shapes, models[number].body.mesh.triangles))
        _print(f"scene {seed}", measures.summary(tables[-len(models) :]))
    _print("all", measures.summary(tables))
    return rows


def absent(arguments):
    """Seek each solid in the film of the next one, which is about as large but of another kind."""
    store, seeds, rows = Store(arguments.store), range(arguments.first, arguments.end), []
    followed = frames = 0
    for index, seed in enumerate(seeds):
        film, model = Film(store.film(seed)), store.models(seeds[index - SCENES_PER_SOLID])[0]
        (shapes,) = follow(film, [model], np.load(film.folder / "truth.npz")["rate"])
        count = sum(each.usable for each in shapes)
        followed, frames = followed + count, frames + len(shapes)
        print(f"scene {seed}: followed in {count} of {len(shapes)} frames; {shapes[0].reason}")
        rows.append(contact_sheet(film, shapes, model.body.mesh.triangles))
    print(f"all: followed in {followed} of {frames} frames")
    return rows


def crowd(arguments):
    """Time a frame with one, two and three of a bin's things."""
    store = Store(arguments.store, "bins")
    for count in (1, 2, 3):
        seconds = []
        for seed in range(arguments.first, arguments.end):
            film, models = Film(store.film(seed)), store.models(seed)[:count]
            shapes = follow(film, models, np.load(film.folder / "truth.npz")["rate"])[0]
            seconds += [each.seconds for each in shapes if each.usable][1:]
        print(
            f"{count}: median {1e3 * np.median(seconds):.1f}, mean {1e3 * np.mean(seconds):.1f} ms"
        )


def real(arguments):
    film, model = Film(arguments.clip), load_model(arguments.model)
    mesh, skin = model.body.mesh, model.body.mesh.finest_surface
    frames, riding = range(arguments.start, len(film)), embed(mesh, skin.vertices)
    (shapes,) = follow(film, [model], arguments.rate, frames)
    found = {
        i: each.vertices for i, each in zip(frames, shapes, strict=True) if each.status != "lost"
    }
    print(dict(Counter(each.status for each in shapes)))
    if found:
        fits = [
            measures.residual_and_spill(
                film.camera, film.images(index)[1] / 1000, riding.apply(vertices), skin.triangles
            )
            for index, vertices in found.items()
        ]
        residual, spill = np.quantile(fits, 0.95, axis=0, method="higher")
        figures = {
            "found at frame": min(found),
            "usable %": 100 * np.mean([each.usable for each in shapes]),
            "residual mm": 1e3 * residual,
            "spill %": 100 * spill,
            "last from first mm": 1e3 * measures.deformation(found[max(found)], found[min(found)]),
            "frame ms": 1e3 * np.median([each.seconds for each in shapes]),
        }
        if (arguments.clip / "mask").is_dir():
            overlaps = [
                measures.overlap(film, index, riding.apply(found[index]), skin.triangles)
                if index in found
                else 0
                for index in frames
            ]
            figures["median overlap"] = np.median(overlaps)
        _print(arguments.clip.name, figures)
    return [contact_sheet(film, shapes, mesh.triangles, first=arguments.start)]


def _print(title, figures):
    print(f"{title}: " + ", ".join(f"{name} {value:.3g}" for name, value in figures.items()))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    kinds = parser.add_subparsers(required=True)
    made, filmed = kinds.add_parser("scenes"), kinds.add_parser("real")
    made.add_argument("first", type=int)
    made.add_argument("end", type=int)
    made.add_argument(
        "--store", type=Path, default=Path("out/films"), help="keeps films and models"
    )
    made.add_argument("--kind", choices=KINDS, default="chunky")
    made.add_argument("--grippers", action="store_true", help="tell the tracker where they are")
    made.add_argument("--peer", action="store_true", help="score coherent point drift instead")
    made.add_argument("--absent", dest="run", action="store_const", const=absent)
    made.add_argument("--crowd", dest="run", action="store_const", const=crowd)
    filmed.add_argument("clip", type=Path)
    filmed.add_argument("model")
    filmed.add_argument("--rate", type=float, default=30)
    filmed.add_argument("--start", type=int, default=0)
    for each, run in ((made, scenes), (filmed, real)):
        each.add_argument("--sheet", type=Path, help="a contact sheet to write")
        each.set_defaults(run=run)
    arguments = parser.parse_args()
    rows = arguments.run(arguments)
    if arguments.sheet:
        cv2.imwrite(str(arguments.sheet), np.vstack(rows))


if __name__ == "__main__":
    main()
