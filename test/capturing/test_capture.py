"""Captured surfaces against the true ones, from noisy images of made-up things."""

import json
import sys
from functools import cache

import cv2
import numpy as np
import pytest

pytest.importorskip("trimesh")

from deform_estimator.cli.main import main
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, CaptureError
from deform_estimator.meshing.surface import open_edges
from deform_estimator.workflow.capture import capture
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.recipes.recipe import load_recipe
from rigs import things
from rigs.things import CAMERA, drawn, filmed, gaps, looking, mean_gap

EYE = looking(0)
thing = cache(things.thing)


@cache
def block():
    return things.solid(lambda points: things.box(points, np.array([0.04, 0.025, 0.02])))


@cache
def ball():
    return things.solid(lambda points: things.ball(points, np.full(3, 0.03)))


def at(x, y=0.0):
    return Pose(translation=np.array([x, y, 0.0]))


exact = cache(drawn)


def film(*shapes, poses=None, eye=EYE, frames=2):
    return filmed(*exact(shapes, eye, poses and tuple(poses)), frames)


@cache
def from_one_view(kind):
    return capture(film(thing(kind, 101)), CAMERA.matrix)


def pixel(*point):
    return CAMERA.project(EYE.apply(np.array(point)))


def in_world(captured):
    pose = EYE.inverse() @ captured.camera_from_object
    return Surface(pose.apply(captured.surface.vertices), captured.surface.triangles)


@pytest.mark.parametrize("kind", things.KINDS)
def test_one_view_gives_a_closed_surface_whose_guessed_side_is_within_its_sigma(kind):
    truth, captured = thing(kind, 101), from_one_view(kind)
    surface, found = captured.surface, in_world(captured)
    errors, guessed = gaps(found.vertices, truth), np.isnan(surface.colours[:, 0])
    assert len(open_edges(surface.triangles)) == 0
    assert mean_gap(found, truth) < 0.0025
    assert errors[~guessed].mean() < 0.0006
    assert (errors < 3 * surface.deviations)[guessed].mean() > 0.95
    assert guessed[found.vertices[:, 2] < 0.0005].mean() > 0.8
    assert np.nanmean(surface.colours, axis=0) * 255 == pytest.approx([200, 120, 50], abs=12)


@pytest.mark.parametrize("how", ["the camera goes round", "it is turned over"])
def test_a_further_view_shows_what_was_guessed(how):
    truth = thing("limbs", 101)
    if how == "the camera goes round":
        further = film(truth, eye=looking(130), frames=1)
    else:
        further = film(truth, poses=[things.turned_over(truth, np.random.default_rng(0))])
    one, both = from_one_view("limbs"), capture(film(truth) + further, CAMERA)
    assert (one.views, both.views) == (1, 2)
    assert both.summary()["seen"] > one.summary()["seen"] + 0.15
    assert mean_gap(in_world(both), truth) < min(0.0012, mean_gap(in_world(one), truth))


def test_a_view_of_another_thing_is_left_out(caplog):
    captured = capture(film(block()) + film(ball()), CAMERA)
    assert captured.views == 1
    assert "1 of 2 views are left out" in caplog.text


def test_a_click_or_a_mask_chooses_among_things_that_touch():
    shapes, poses = (block(), ball()), [at(-0.03), at(0.04)]
    frames = film(*shapes, poses=poses)
    with pytest.raises(CaptureError, match=r"2 things stand on the table.*--near"):
        capture(frames, CAMERA)
    blue = frames[0][0][..., 0] > 1.5 * frames[0][0][..., 2]
    ways = [{"near": pixel(-0.03, 0, 0.04)}, {"mask": blue}]
    for shape, pose, way in zip(shapes, poses, ways, strict=True):
        truth = Surface(pose.apply(shape.vertices), shape.triangles)
        assert mean_gap(in_world(capture(frames, CAMERA, **way)), truth) < 0.0015


def test_a_head_and_its_body_are_one_thing_though_each_reaches_the_table():
    truth = thing("limbs", 23)
    image, depth = drawn([truth], EYE)
    rays = CAMERA.rays(np.indices((480, 640))[::-1].transpose(1, 2, 0))
    heights = EYE.inverse().apply(rays * depth[..., None])[..., 2:]
    shaded = (heights > 0.002) & (heights < 0.65 * truth.vertices[:, 2].max())
    frames = filmed(np.where(shaded, 0.7 * image, image).astype(np.uint8), depth, 1)
    assert mean_gap(in_world(capture(frames, CAMERA)), truth) < 0.003


def test_a_thing_that_arrives_later_is_neither_a_rival_nor_a_view(caplog):
    later = film(block(), ball(), poses=[at(0), at(0.09, 0.03)], frames=4)
    captured = capture(film(block()) + later, CAMERA)
    assert captured.views == 1
    assert "--depth-unit" not in caplog.text
    assert mean_gap(in_world(captured), block()) < 0.001


def test_a_large_grey_image_with_depth_in_metres_gives_the_same_thing():
    def doubled(image):
        return cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)

    frames = [(doubled(colour[..., 1]), doubled(depth) / 1e3) for colour, depth in film(block())]
    captured = capture(frames, CAMERA.matrix * [[2], [2], [1]], 2 * pixel(0, 0, 0.04))
    assert mean_gap(in_world(captured), block()) < 0.001


def sliding(step):
    return [film(block(), poses=[at(step * index)], frames=1)[0] for index in range(6)]


def without_depth(share):
    ((colour, depth),) = film(block(), frames=1)
    own = colour[..., 2] > 2 * colour[..., 0].astype(int)
    return [(colour, np.where(own & (np.arange(640) % 20 < 20 * share), 0, depth))]


@pytest.mark.parametrize(
    ("frames", "near", "cause"),
    [
        (lambda: film(block()), (100, 400), "100 400 is on the table"),
        (lambda: film(block()), (700, 10), "outside the image"),
        (lambda: film(), None, "nothing stands on the table"),
        (lambda: film(block(), poses=[at(0.24)]), None, "cut by the image's edge"),
        (lambda: sliding(0.001), None, "the object moves"),
        (lambda: sliding(0.01), (320, 220), "the object moves"),
        (lambda: without_depth(0.7), (320, 220), "too little depth"),
        (lambda: without_depth(1), (320, 220), "too little depth"),
        (lambda: [(colour, None) for colour, _ in film()], None, "too little depth"),
    ],
)
def test_what_cannot_be_captured_is_refused_with_its_cause(frames, near, cause):
    with pytest.raises(CaptureError, match=cause):
        capture(frames(), CAMERA, near)


def test_depth_of_another_size_is_refused():
    with pytest.raises(CameraError, match="must be aligned"):
        capture([(colour, depth[::2]) for colour, depth in film()], CAMERA)


def test_images_are_taken_as_a_follower_takes_them():
    frames = [(colour, depth[::2, ::2, None]) for colour, depth in film(block())]
    assert capture(frames, CAMERA).summary()["sides"] == pytest.approx([80, 50, 40], abs=5)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (lambda colour, depth: (colour, depth), "give a list of them"),
        (lambda colour, depth: [(colour, (depth > 0).astype("u1"))], "picture of depth"),
        (lambda *pair: [pair, [each[::2, ::2] for each in pair]], "another image size"),
    ],
)
def test_frames_that_cannot_be_meant_are_refused(frames, cause):
    with pytest.raises((CameraError, CaptureError), match=cause):
        capture(frames(*film(block())[0]), CAMERA.matrix)


def test_depth_in_a_smaller_unit_gets_a_notice(caplog):
    colour, depth = film(block())[0]
    capture([(colour, 4 * depth)], CAMERA)
    assert "--depth-unit" in caplog.text


def test_the_command_writes_a_recipe_whose_body_keeps_the_colours_and_the_guess(
    tmp_path, monkeypatch, capsys
):
    def run(*options):
        arguments = "capture colour --depth depth --camera-info K.txt -o out/part.yaml --json"
        monkeypatch.setattr(sys, "argv", ["deform-estimator", *arguments.split(), *options])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    np.savetxt("K.txt", CAMERA.matrix)
    for index, images in enumerate(film(block())):
        for folder, image in zip(("colour", "depth"), images, strict=True):
            (tmp_path / folder).mkdir(exist_ok=True)
            cv2.imwrite(f"{folder}/{index}.png", image)
    code, _, message = run("--near", "50", "400")
    assert (code, "is on the table" in message, (tmp_path / "out").exists()) == (2, True, False)
    assert json.loads(run()[1])["sides"] == pytest.approx([80, 50, 40], abs=4)
    assert "--force" in run()[2]
    cv2.imwrite("mask_0.png", np.zeros((48, 64), "u1"))
    assert "the mask is empty" in run("--force", "--mask", "mask_*.png")[2]
    assert run("--force", "--mask", "none")[0] == 0
    assert cv2.imread("out/part.png").shape == (400, 1600, 3)

    mesh = make_body(load_recipe("out/part.yaml")).mesh
    assert mesh.volume == pytest.approx(0.08 * 0.05 * 0.04, rel=0.05)
    (x, y, z), seen = mesh.skin.vertices.T, np.isfinite(mesh.skin.colours[:, 0])
    middle = np.hypot(x - x.mean(), y - y.mean()) < 0.012
    top, underside = middle & (z > 0.03), middle & (z < 0.01)
    assert min(top.sum(), underside.sum()) > 10
    assert (seen[top].all(), seen[underside].any()) == (True, False)
    assert mesh.skin.deviations[top].max() < 0.001 < 0.002 < mesh.skin.deviations[underside].min()
