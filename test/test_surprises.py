"""Things that the bare sponge's model does not expect: it is right about them, or says so."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

pytest.importorskip("skimage")

from watching import moved

from benchmarks.films.following import Followed
from benchmarks.films.measures import is_wrong, rms
from benchmarks.films.solids import block
from deform_estimator import Follower
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.estimation.filter.state import twisted
from deform_estimator.estimation.picture.sight import PictureEvidence, Sight
from deform_estimator.estimation.tracking.glance import Keyframe
from deform_estimator.simulation.stream import MockStream
from deform_estimator.workflow.twins import Twins
from rigs.things import CAMERA, box, drawn, filmed, looking, solid

VIEW = looking(25, 45, 0.45)
FLESH, BLUE, GREY = (200, 120, 90), (60, 90, 200), (90, 90, 95)
SIDES = np.array([0.12, 0.08, 0.04])
LYING = moved(shift=(0, 0, 0.02))


@cache
def sponge():
    return load_model("sponge")


def brick(sides=SIDES, counts=(1, 1, 1)):
    mesh = block(np.array(sides), counts)
    return Surface(mesh.vertices, mesh.triangles)


def watch(follower, things, frames=1, rate=15, scale=1.0, view=VIEW):
    """Show `things`, each a surface, a colour and a pose, for some frames. Return the shapes."""
    surfaces, colours, poses = zip(*things, strict=True)
    image, depth = drawn(surfaces, view, list(poses), colours)
    first = follower.frames = getattr(follower, "frames", 0)
    follower.frames += frames
    return [
        follower.update(*images, (first + index) / rate)
        for index, images in enumerate(filmed(image, scale * depth, frames, first))
    ]


def truth_for(shape, places, model=None):
    return Twins(model or sponge()).nearest(VIEW.apply(places), shape.vertices)


def wrong(shape, places, model=None):
    """Whether a shape is usable and breaks a promise, if its vertices are truly at `places`."""
    if not shape.status.usable:
        return False
    told = Followed(shape.vertices, shape.sigma, shape.sigma_shape, shape.status, "", 0)
    return is_wrong(told, truth_for(shape, places, model), (model or sponge()).body.mesh.size)


def error(shape, places):
    return rms(np.linalg.norm(shape.vertices - truth_for(shape, places), axis=1))


def lying():
    return LYING.apply(sponge().body.mesh.vertices)


def following(frames=4):
    follower = Follower(sponge(), CAMERA)
    assert watch(follower, [(brick(), FLESH, moved())], frames)[-1].status == "ok"
    return follower


@pytest.mark.parametrize("sides", [(0.14, 0.08, 0.04), SIDES], ids=["longer", "alike"])
def test_a_box_that_replaces_it_under_a_cover_is_not_followed(sides):
    follower = following()
    watch(follower, [(brick((0.3, 0.3, 0.01)), GREY, moved(shift=(0, -0.05, 0.12)))], 6)
    shapes = watch(follower, [(brick(sides), BLUE, moved())], 12)
    assert {(shape.status, shape.code) for shape in shapes[5:]} == {("lost", "other_look")}
    assert not any(shape.status.usable for shape in shapes)


def test_a_twin_of_another_colour_does_not_take_its_place():
    follower, twin = following(), (brick(), BLUE, moved(shift=(0.16, 0, 0)))
    assert error(watch(follower, [(brick(), FLESH, moved()), twin], 3)[-1], lying()) < 0.002
    assert not any(shape.status.usable for shape in watch(follower, [twin], 12))


def test_it_is_found_on_a_box_of_about_its_size():
    up = moved(shift=(0, 0, 0.04))
    things = [(brick((0.125, 0.085, 0.04)), BLUE, moved()), (brick(), FLESH, up)]
    shape = watch(Follower(sponge(), CAMERA), things, 4)[-1]
    assert shape.status.usable
    assert error(shape, up.apply(lying())) < 0.002


@pytest.mark.parametrize(("cut", "end"), [(0.03, 1), (0.03, -1), (0.015, 1)])
def test_an_end_that_is_cut_off_is_named(cut, end):
    short = brick(SIDES - [cut, 0, 0]), FLESH, moved(shift=(-end * cut / 2, 0, 0))
    for shape in watch(following(), [short], 8)[1:]:
        assert shape.status != "ok"
    assert not shape.status.usable or shape.code in ("part_missing", "size_differs")


@pytest.mark.parametrize("place", [(0.0, 0.0), (0.03, -0.015)])
def test_a_poke_is_followed_where_it_is_seen_and_else_covered(place):
    def dented(points, depth):
        gaps = np.square(points[:, :2] - place).sum(axis=1)
        return points - np.outer(depth * np.exp(-gaps / 0.016**2) * points[:, 2] / 0.04, [0, 0, 1])

    follower, fine = following(), brick(counts=(24, 16, 2))
    for depth in (0, 0.004, 0.008, 0.012, 0.014):
        rod = brick((0.008, 0.008, 0.2)), GREY, moved(shift=(*place, 0.04 - depth))
        poked = replace(fine, vertices=dented(fine.vertices, depth)), FLESH, moved()
        shape = watch(follower, [poked, rod], 2)[-1]
        assert shape.status.usable
        assert not wrong(shape, dented(lying(), depth))
    misses = np.linalg.norm(shape.vertices - truth_for(shape, dented(lying(), depth)), axis=1)
    assert misses.max() < 0.007
    assert (misses < 3 * shape.sigma_shape + 0.001).all()


@pytest.mark.parametrize(
    "scales", [(1.05, 1, 1), (1.1, 1, 1), (1.2, 1, 1), (0.9, 1, 1), (1, 1.1, 1)], ids=str
)
def test_other_lengths_than_the_meshs_are_learnt_and_named(scales):
    shape = watch(Follower(sponge(), CAMERA), [(brick(SIDES * scales), FLESH, moved())], 10)[-1]
    assert (shape.status, shape.code) == ("degraded", "size_differs")
    assert error(shape, lying() * scales) < 0.0015
    assert np.abs(shape.result.estimate.displacements).max() < 0.001


def test_it_is_found_with_rounded_edges():
    rounded = solid(lambda points: box(points, SIDES / 2, 0.008))
    shape = watch(Follower(sponge(), CAMERA), [(rounded, FLESH, moved())], 3)[-1]
    assert shape.status.usable
    assert not wrong(shape, lying())


@pytest.mark.parametrize(
    ("speed", "rate", "way"), [(0.5, 30, (1, 0, 0)), (0.3, 10, (1, 0, 0)), (0.3, 10, (0.6, 0.8, 0))]
)
def test_a_sudden_fast_slide_is_followed(speed, rate, way):
    follower, shapes = Follower(sponge(), CAMERA), []
    for step in (0, 0, 0, 1, 2, 3, 4, 5, 5, 5):
        pose = moved(shift=np.multiply(way, step * speed / rate - 0.05))
        shapes += watch(follower, [(brick(), FLESH, pose)], rate=rate)
        assert not wrong(shapes[-1], pose.apply(lying()))
    assert sum(shape.status.usable for shape in shapes) >= 9


def test_sigma_covers_the_roll_of_a_plain_cylinder(monkeypatch):
    mesh = sponge().body.mesh
    x, y, z = (mesh.vertices / mesh.vertices.max(axis=0)).T
    disc = y * np.sqrt(1 - z**2 / 2), z * np.sqrt(1 - y**2 / 2)
    mesh = TetMesh(np.column_stack([x, *disc]) * [0.06, 0.025, 0.025], mesh.tets)
    model = replace(sponge(), body=replace(sponge().body, mesh=mesh))
    follower, surface = Follower(model, CAMERA), Surface(mesh.vertices, mesh.triangles)
    monkeypatch.setattr("rigs.things.MOTTLE", 0)
    own = None
    for turn in np.radians([0, 0, *range(0, 91, 9)]):
        pose = moved((-turn, 0, 0), (0, 0.025 * turn, 0.025))
        (shape,) = watch(follower, [(surface, FLESH, pose)])
        own = (VIEW @ pose).inverse().apply(shape.vertices) if own is None else own
        misses = np.linalg.norm(shape.vertices - (VIEW @ pose).apply(own), axis=1)
        assert rms(misses) < 3 * rms(shape.sigma)


@pytest.mark.parametrize("scale", [1.04, 0.96])
def test_its_size_shows_that_the_depths_scale_is_off(scale):
    shapes = watch(Follower(sponge(), CAMERA), [(brick(), FLESH, moved())], 6, scale=scale)
    assert not any(wrong(shape, lying()) for shape in shapes)
    assert shapes[-1].code == "size_differs"


def covers():
    sheet = brick((0.09, 0.14, 0.004))
    return [(sheet, GREY, moved(shift=(end * 0.075, -0.03, 0.07))) for end in (-1, 1)]


@pytest.mark.parametrize("slide", [0, 0.02])
def test_sigma_covers_the_place_along_a_prism_that_is_found_with_its_ends_hidden(slide):
    pose = moved(shift=(slide, 0, 0))
    shapes = watch(Follower(sponge(), CAMERA), [(brick(), FLESH, pose), *covers()], 6)
    assert not any(wrong(shape, pose.apply(lying())) for shape in shapes)
    assert not any(shape.status == "ok" for shape in shapes)


@pytest.mark.parametrize("speed", [0, 0.001])
def test_texture_holds_a_prism_whose_ends_are_hidden(speed):
    follower, view = Follower(sponge(), CAMERA, pose=looking(0) @ LYING), looking(0)
    places = []
    for step in range(15):
        pose = moved(shift=(speed * step, 0, 0))
        (shape,) = watch(follower, [(brick(), FLESH, pose), *covers()], view=view)
        places.append((view @ pose).inverse().apply(shape.vertices))
    assert np.linalg.norm(places - places[0], axis=2).mean(axis=1).max() < 0.0015


def glanced(shapes):
    """Which of the shapes, after the first, came without a new comparison."""
    return [a.result.comparison is b.result.comparison for a, b in pairwise(shapes)]


def test_a_thing_that_keeps_its_shape_is_followed_by_glances():
    follower, poses = Follower(sponge(), CAMERA), [moved()] * 12
    poses += [moved((0, 0, 0.01 * step), (0.002 * step, -0.001 * step, 0)) for step in range(16)]
    shapes = [watch(follower, [(brick(), FLESH, pose)], rate=30)[0] for pose in poses]
    assert sum(glanced(shapes[11:])) >= 10
    for shape, pose in zip(shapes[12:], poses[12:], strict=True):
        assert shape.status == "ok"
        assert error(shape, pose.apply(lying())) < 0.0015
        apart = shape.result.read_surface.vertices.mean(axis=0) - shape.vertices.mean(axis=0)
        assert np.linalg.norm(apart) < 0.003


@pytest.mark.parametrize("kind", ["corners", "depth", "outline"])
def test_the_slopes_of_a_glance_match_finite_differences(kind):
    stream = MockStream(sponge())
    follower = Follower(sponge(), stream.camera)
    shape = [follower.update(shot.image, shot.depth) for shot in stream.frames(2)][-1]
    seen, comparison = shape.tracked.observation, shape.result.comparison
    evidence = PictureEvidence(seen, Sight(comparison.look), comparison.view)
    key = Keyframe(evidence, comparison.view)
    linearise = key.kinds[["corners", "depth", "outline"].index(kind)].linearise
    slopes = linearise(seen, Pose()).jacobian
    # The pictures are read in whole pixels, so the step is about two of them.
    for twist in np.diag(comparison.view.subject.twist(0.01)):
        behind, ahead = (linearise(seen, twisted(way * twist, key.centre)) for way in (-1, 1))
        change, expected = (behind.residuals - ahead.residuals) / 2, slopes @ twist
        read = np.isfinite(change)
        assert change[read] @ expected[read] == pytest.approx(np.sum(expected[read] ** 2), rel=0.15)


@pytest.mark.parametrize(
    "things",
    [
        [(brick(SIDES - [0.008, 0, 0]), FLESH, moved())],
        [
            (brick(SIDES - [0, 0, 0.008]), FLESH, moved()),
            (brick((0.02,) * 3), FLESH, moved(shift=(0, 0, 0.03))),
        ],
        [(brick(), BLUE, moved())],
        [(brick(), FLESH, moved()), (brick((0.02, 0.02, 0.06)), GREY, moved(shift=(0.075, 0, 0)))],
        [(brick(), FLESH, moved(shift=(0.5, 0, 0)))],
    ],
    ids=["squeezed", "dented", "swapped", "approached", "gone"],
)
def test_a_glance_passes_over_nothing_new(things):
    follower = Follower(sponge(), CAMERA)
    shapes = watch(follower, [(brick(), FLESH, moved())], 16, rate=30)
    while glanced(shapes)[-1]:
        shapes += watch(follower, [(brick(), FLESH, moved())], rate=30)
    shapes += watch(follower, [(brick(), FLESH, moved())], rate=30)
    assert glanced(shapes + watch(follower, things, rate=30))[-2:] == [True, False]


@pytest.mark.parametrize("turn", [(0, 0, 0.5), (0, 0, 1.0), (0, 0, 1.6), (np.pi / 2, 0, 0.7)])
def test_a_pose_that_a_sudden_turn_has_left_wrong_is_sought_anew(turn):
    pose = moved(turn, (0, 0.02, 0.04) if turn[0] else (0, 0, 0))
    shapes = watch(following(6), [(brick(), FLESH, pose)], 8)
    assert not any(wrong(shape, pose.apply(lying())) for shape in shapes)
    assert shapes[-1].status == "ok"
    assert error(shapes[-1], pose.apply(lying())) < 0.002


def test_a_gripper_excuses_hanging_in_the_air_only_what_is_at_its_pads():
    thing, pose = brick(SIDES * [1.12, 1, 0.88]), moved(shift=(0, 0, 0.1))
    images = next(iter(filmed(*drawn([thing], VIEW, [pose], [FLESH]), 1, 0)))

    def found(place):
        from_behind = Pose(np.diag([1.0, -1, -1]), VIEW.apply(np.array(place)))
        jaws = Jaws("gripper", from_behind, 0.03)
        return Follower(sponge(), CAMERA).update(*images, grippers=[jaws]).status != "lost"

    assert [found([0, 0, 0.1]), found([0.6, 0, 0.1])] == [True, False]
