"""How often the estimator is confidently wrong on a faulty bench, against our own simulator.

Each case films a scene with the stereo camera, and scores the meshes against a finer FEM.
"""

from dataclasses import replace
from typing import Annotated

import cv2
import numpy as np
import typer

from benchmarks.scenes import scene
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.live import LiveEstimator
from deform_estimator.geometry.nearest import nearest_point
from deform_estimator.simulation.score import Score
from deform_estimator.simulation.settings import StreamSettings, with_changes
from deform_estimator.simulation.stream import MockStream
from rigs.mock_run import follow, measure

# A case is a model, a scene, and its runs. Each run changes settings; `plain` drops the depth.
FAULTS = {
    "A second camera freezes": (
        "bar",
        "grasps",
        ["second frozen=true", "second frozen=true plain"],
    ),
    "The only camera freezes": ("bar", "grasps", ["frozen=true", "frozen=true plain"]),
    "Stamps repeat, or are zero": ("bar", "grasps", ["stamps=repeated frozen=true", "stamps=zero"]),
    "The focal length is 1 to 3 % off": (
        "bar",
        "grasps",
        [f"focal_error={e}" for e in (0.01, -0.02, 0.03, "0.02 plain", "-0.03 plain")],
    ),
    "The depth is tilted by 1 %": ("bar", "grasps", ["depth_tilt=0.01,0", "depth_tilt=0,-0.01"]),
    "The depth comes 67 ms late": ("bar", "grasps", ["depth_delay=0.067"]),
    "The depth is late while the bare sponge is carried": (
        "sponge",
        "carry",
        ["depth_delay=0.067"],
    ),
    "The camera is bumped while the fixture is hidden": (
        "bar",
        "grasps",
        [f"register fixture_hidden=true bump_turn={t}" for t in ("0,0.035,0", "-0.02,0,0.05")],
    ),
    "A camera without depth is bumped so": (
        "bar",
        "grasps",
        ["register fixture_hidden=true bump_turn=0.035,0,0 plain"],
    ),
    "The liver slips by 10 mm in its clamp": (
        "liver",
        "grasps",
        ["slip_shift=0.01,0,0", "slip_shift=0,0,-0.01"],
    ),
    "The bar turns by 10 degrees in its clamp": (
        "bar",
        "grasps",
        ["slip_turn=0.175,0,0", "slip_turn=0,0,0.175"],
    ),
    "A gripper pinches the bar": ("bar", "pinch", [""]),
    "Two grippers push the bar opposite ways": ("bar", "opposed", ["", "plain"]),
    "The liver's unmarked lobe is lifted by 25 mm": ("liver", "lobe", ["", "plain"]),
    "The sponge lies upside down": ("sponge", "upside_down", [""]),
    "The fixture's tags are stuck 2 mm off": (
        "bar",
        "grasps",
        ["fixture_scatter=0.002", "fixture_scatter=0.002 plain"],
    ),
    "One tag is 10 mm off, and four are hidden": (
        "bar",
        "grasps",
        [
            f"wrong_marker={m} marker_offset={0.01 * np.cos(m)},{0.01 * np.sin(m)} hide4 seed={m}"
            for m in range(8)
        ],
    ),
}
BENCHES = {
    "Uncalibrated: the bar": ("bar", "grasps", ""),
    "Uncalibrated: the bar, without depth": ("bar", "grasps", "plain"),
    "Uncalibrated: the bare bar at a stated pose": ("bar", "grasps", "bare"),
    "Uncalibrated: the liver": ("liver", "grasps", ""),
    "Uncalibrated: the bare sponge": ("sponge", "carry", ""),
}
REGISTERED = {
    "Registered: the bar, with tags as planned": ("bar", "grasps", "register"),
    "Registered: the bar, with tags 10 mm off their plan": ("bar", "grasps", "register anywhere"),
    "Registered: the liver, with tags as planned": ("liver", "grasps", "register"),
    "Registered: the liver, with tags 10 mm off their plan": (
        "liver",
        "grasps",
        "register anywhere",
    ),
}


def misplanned(model, random):
    """Return the model with its tags up to 10 mm from where they are, and its board far away."""
    layout, board = (
        model.markers,
        Pose(cv2.Rodrigues(np.array([0, 0, 0.8]))[0], np.array([0.1, -0.1, 0])),
    )

    def moved(marker):
        along = np.cross(marker.normal, random.normal(size=3))
        shift = 0.01 * random.random() ** 0.5 * along / np.linalg.norm(along)
        place = nearest_point(model.body.mesh.finest_surface, marker.position + shift)
        return replace(marker, position=tuple(place))

    fixture = [
        replace(m, position=tuple(board.apply(np.array(m.position)))) for m in layout.on_fixture
    ]
    layout = replace(
        layout, on_object=tuple(map(moved, layout.on_object)), on_fixture=tuple(fixture)
    )
    return replace(model, markers=layout)


def play(model, name, run, score, frames, every):
    """Add one run to the `score`."""
    words = run.split()
    changes, depth = [word for word in words if "=" in word], "plain" not in words
    if "bare" in words:
        layout = replace(model.markers, on_object=(), on_fixture=(), on_board=False)
        model = replace(model, markers=layout)
    settings = with_changes(StreamSettings(fault_start=1.0), changes)
    stream = scene(name, model, replace(settings, frozen=settings.frozen and "second" not in words))
    random = np.random.default_rng(settings.seed)
    pose = stream.frame(0).camera_from_object if "bare" in words else None
    live = LiveEstimator(misplanned(model, random) if "anywhere" in words else model, pose)
    if "hide4" in words:
        hidden = random.permutation(np.setdiff1d(np.arange(8), [settings.wrong_marker]))[:4]
        live.update = lambda seen, update=live.update: update(without(seen, hidden))
    if "register" in words:
        still = MockStream(model, replace(stream.settings, gripper=False), stream.scene.motion)
        at_rest = [replace(still.frame(i % 3), stamp=i / 30 - 1) for i in range(12)]
        list(follow(still, at_rest, depth, live))
        live.register()
    count = min(frames, stream.cycle)
    steps = follow(stream, stream.frames(count, every), depth, live)
    if "second" in words:
        other = stream.second_camera(frozen=settings.frozen)
        both = zip(steps, follow(other, other.frames(count, every), depth, live), strict=True)
        steps = (replace(a, result=result) for a, b in both for result in (a.result, b.result))
    measure(stream, steps, score)


def without(observation, hidden):
    keep = ~np.isin(observation.ids, hidden)
    names = "ids", "positions", "sigma_across", "sigma_along"
    return replace(observation, **{name: getattr(observation, name)[keep] for name in names})


def main(
    only: Annotated[list[str] | None, typer.Argument(help="Words in the cases' names.")] = None,
    frames: int = 150,
    every: int = 2,
    benches: Annotated[int, typer.Option(help="Draws of the uncalibrated bench.")] = 12,
) -> None:
    """Print a table's row for each case."""
    cv2.setNumThreads(1)
    cases = dict(FAULTS)
    for name, (model, story, run) in BENCHES.items():
        cases[name] = model, story, [f"{run} bench=true seed={seed}" for seed in range(benches)]
    for name, (model, story, run) in REGISTERED.items():
        cases[name] = model, story, [f"{run} seed={seed}" for seed in range(max(benches // 3, 1))]
    print(
        "| Case | Frames | RMSE, mm | Error / sigma | Within 3 sigmas, % "
        "| Usable, % | Confidently wrong, % |"
    )
    for name, (model, story, runs) in cases.items():
        if only and not any(word in name for word in only):
            continue
        model = load_model(model)
        score = Score(model.body.mesh.size)
        for run in runs:
            play(model, story, run, score, frames, every)
        s = score.summary()
        shares = (100 * s[key] for key in ("within_three_sigmas", "usable", "confidently_wrong"))
        cells = [
            f"{s['rmse_vertex_mm']:.2f}",
            f"{s['error_over_sigma']:.2f}",
            *(f"{x:.1f}" for x in shares),
        ]
        print(f"| {name} | {s['frames']} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
