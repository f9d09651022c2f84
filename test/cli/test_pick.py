import json
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from filming import numbers, rows_of, run
from watching import rms

from deform_estimator.cli.main import main
from deform_estimator.cli.pick_window import Clicks
from deform_estimator.core.storage import load_model, save_model
from deform_estimator.errors import CameraError
from deform_estimator.geometry.embedding import embed
from deform_estimator.simulation.stream import MockStream, StreamSettings
from deform_estimator.vision.features.snapshot import load_snapshot
from deform_estimator.vision.tracker import Tracker

BLUE = (30, 70, 220)


def painted(model, markers):
    return replace(model, markers=replace(model.markers, on_object=tuple(markers)))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A snapshot of the shipped bar that has two dots and the fixture's tags, but no others."""
    folder, model = tmp_path_factory.mktemp("pick"), load_model("bar")
    dots = [replace(m, tag=None, colour=BLUE, size=0.01) for m in model.markers.on_object[:2]]
    stream = MockStream(painted(model, dots), StreamSettings(stereo=False, depth_noise=0.001))
    frame, camera = stream.frame(0), stream.camera
    cv2.imwrite(str(folder / "rest.png"), frame.image)
    cv2.imwrite(str(folder / "depth.png"), frame.depth)
    (folder / "camera.json").write_text(json.dumps({"k": camera.matrix.tolist()}))
    return folder, stream, frame


@pytest.fixture
def pick(scene, tmp_path, monkeypatch, capsys):
    """Runs `pick`, with five corners as anchors unless told otherwise."""
    corners = np.array([[0, 0, 0], [256, 0, 0], [256, 51.2, 51.2], [0, 51.2, 51.2], [0, 0, 51.2]])
    pixels = scene[1].camera.project(scene[2].camera_from_object.apply(corners / 1000))
    anchors = [f"--anchor={','.join(map(str, row))}" for row in np.hstack([pixels, corners])]

    def call(*options, model="bar", image="rest.png", anchored=True):
        options = [*options, *(anchors if anchored else ())]
        files = (
            scene[0] / image,
            "--camera-info",
            scene[0] / "camera.json",
            "-o",
            tmp_path / "m.yaml",
        )
        monkeypatch.setattr(sys, "argv", ["", "pick", *map(str, (model, *files, *options))])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return call


def written(folder):
    return yaml.safe_load((folder / "m.yaml").read_text())["markers"]


def test_a_click_on_a_dot_gives_its_place_colour_and_size(scene, pick, tmp_path):
    _, stream, frame = scene
    clicks = [f"--dot={u + 2},{v}" for u, v in stream.camera.project(frame.markers[:2])]
    assert pick(*clicks) == (0, "")
    section, layout = written(tmp_path), stream.model.markers
    for point, truth in zip(section["points"].values(), layout.on_object, strict=True):
        assert point["at"] == pytest.approx(1000 * np.array(truth.position), abs=1.5)
        assert point["size"] == pytest.approx(10, abs=1)
        assert np.array(point["colour"]) / max(point["colour"]) == pytest.approx(
            np.array(BLUE) / 220, abs=0.06
        )
    assert [point["tag"] for point in section["fixture"].values()] == [
        m.tag for m in layout.on_fixture
    ]


def test_chosen_features_make_a_recipe_and_are_followed_as_the_object_bends(scene, pick, tmp_path):
    pytest.importorskip("pydantic")
    from deform_estimator.workflow.recipes.recipe import load_recipe

    assert pick("--auto", 6) == (0, "")
    model = scene[1].model
    recipe = {**yaml.safe_load(model.recipe), "markers": written(tmp_path)}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    points = load_recipe(tmp_path / "recipe.yaml").markers.points
    assert [point.natural for point in points] == [True] * 6
    template = model.markers.on_object[0]
    layout = painted(
        model, (replace(template, name=p.name, position=p.position, colour=None) for p in points)
    ).markers
    tracker, riding = Tracker(layout), embed(model.body.mesh, layout.positions[:6])
    tracker.learn(*load_snapshot(tmp_path / "m.snapshot.npz"))
    errors = []
    for frame in scene[1].frames(60, every=2):
        seen = tracker.track(frame.image, scene[1].camera, frame.depth).observation
        ours = seen.ids < 6
        errors += list(seen.positions[ours] - riding.apply(frame.vertices)[seen.ids[ours]])
    assert len(errors) > 140
    assert np.median(np.linalg.norm(errors, axis=1)) < 0.001


def test_picked_markers_train_on_the_old_data_and_follow_a_recording(scene, pick, tmp_path):
    pytest.importorskip("numba")
    folder, stream, frame = scene
    part, data, model = (tmp_path / name for name in ("part.yaml", "data.npz", "part.npz"))
    recipe = {**yaml.safe_load(stream.model.recipe), "solver": {"element": "linear"}}
    part.write_text(yaml.safe_dump(recipe))
    assert run("generate", part, "--samples", 600, "--jobs", 1, "-o", data) == 0
    dot = "--dot={},{}".format(*stream.camera.project(frame.markers[0]))
    assert pick(dot, "--auto", 5)[0] == 0
    part.write_text(yaml.safe_dump({**recipe, "markers": written(tmp_path)}))
    assert run("train", part, data, "--steps", 100, "-o", model) == 0
    if board := stream.model.markers.board:
        np.testing.assert_allclose(
            load_model(model).markers.board.corners, board.corners, atol=1e-4
        )
    options = "--camera-info", folder / "camera.json", "--snapshot", tmp_path / "m.snapshot.npz"
    for kind in ("image", "depth"):
        (tmp_path / kind).mkdir()
        for index in range(4):
            cv2.imwrite(str(tmp_path / kind / f"{index}.png"), getattr(stream.frame(index), kind))
    vertices = stream.model.body.mesh.vertices
    for depth in ("none", tmp_path / "depth"):
        files = tmp_path / "image", "--depth", depth, "-o", tmp_path / "out.csv"
        assert run("estimate", model, *files, *options) == 0
        rows = rows_of(tmp_path / "out.csv")
        # Six rays alone, or a single depth image, leave the tip's hidden corner vague.
        assert {row["status"] for row in rows} <= {"ok", "degraded"}
        for shape in numbers(rows).reshape(4, -1, 3):
            assert rms(shape / 1000 - vertices) < 0.002
    assert rows[-1]["status"] == "ok"


def test_anchors_place_an_object_that_has_no_tags(scene, pick, tmp_path):
    _, stream, frame = scene
    untagged = replace(stream.model.markers, dictionary="DICT_7X7_50")
    save_model(replace(stream.model, markers=untagged), tmp_path / "plain.npz")
    dot = "--dot={},{}".format(*stream.camera.project(frame.markers[0]))
    assert "needs 4 known points" in pick(dot, model=tmp_path / "plain.npz", anchored=False)[1]
    assert pick(dot, model=tmp_path / "plain.npz") == (0, "")
    truth = 1000 * stream.model.markers.positions[0]
    assert written(tmp_path)["points"]["dot0"]["at"] == pytest.approx(truth, abs=0.3)


def test_loose_fixture_tags_place_the_object_but_a_board_never_does(scene, pick, tmp_path):
    _, stream, frame = scene
    model, dot = stream.model, "--dot={},{}".format(*stream.camera.project(frame.markers[0]))
    truth = 1000 * model.markers.positions[0]
    moved = tuple(
        replace(m, position=tuple(np.add(m.position, (0.02, 0, 0))))
        for m in model.markers.on_fixture
    )
    layouts = {
        "loose.npz": replace(model.markers, on_board=False),
        "board.npz": replace(model.markers, on_fixture=moved, on_board=True),
    }
    for name, layout in layouts.items():
        save_model(replace(model, markers=layout), tmp_path / name)
    assert pick(dot, model=tmp_path / "loose.npz", anchored=False) == (0, "")
    assert written(tmp_path)["points"]["dot0"]["at"] == pytest.approx(truth, abs=1.5)
    assert "off the board" in pick(dot, model=tmp_path / "board.npz", anchored=False)[1]
    assert pick(dot, model=tmp_path / "board.npz") == (0, "")
    assert written(tmp_path)["points"]["dot0"]["at"] == pytest.approx(truth, abs=0.3)
    assert written(tmp_path)["on_board"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--feature", "630,5"], "not on the object"),
        (["--dot", "630,5"], "no whole round dot"),
        (["--dot", "12"], "takes U,V"),
        (["--dot", "nan,1"], "takes U,V"),
        (["--auto", "1", "--anchor", "600,400,0,0,0"], "fit the object at rest only to"),
    ],
)
def test_a_bad_pick_names_its_cause_and_writes_nothing(pick, tmp_path, options, cause):
    code, message = pick(*options)
    assert (code, cause in message, list(tmp_path.iterdir())) == (2, True, [])


def test_a_recipe_is_never_overwritten(pick, tmp_path):
    (tmp_path / "m.yaml").write_text("unit: mm")
    assert pick("--auto", 1)[0] == 2
    assert (tmp_path / "m.yaml").read_text() == "unit: mm"


def test_the_window_takes_dots_and_features_refuses_a_bad_click_at_once_and_can_undo():
    pytest.importorskip("matplotlib")
    from matplotlib.backend_bases import KeyEvent, MouseEvent
    from matplotlib.figure import Figure

    def check(dots, features):
        if (features[:, 0] > 50).any():
            raise CameraError("not on the object")

    axes = Figure().subplots()
    axes.imshow(np.zeros((48, 64)))
    axes.apply_aspect()
    clicks, canvas = Clicks(axes, check), axes.figure.canvas
    made = ((10, 20), 1), ((30, 5), 3), ((-9, -9), 1), ((7, 7), 2), ((40, 40), 1), ((60, 5), 3)
    for pixel, button in made:
        event = MouseEvent("button_press_event", canvas, *axes.transData.transform(pixel), button)
        canvas.callbacks.process(event.name, event)
    assert axes.get_xlabel() == "not on the object"
    canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, "u"))
    np.testing.assert_allclose(clicks.pixels, [[[10, 20]], [[30, 5]]], atol=0.2)
    assert len(axes.lines) == 2
