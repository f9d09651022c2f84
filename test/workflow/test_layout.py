from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pydantic")

from scipy.spatial.distance import pdist

from deform_estimator.core.dataset import Dataset
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import RecipeError
from deform_estimator.geometry.alignment import perspective_fits
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.markers import MarkerPlan
from deform_estimator.workflow.recipes.recipe import parse_recipe
from rigs.toy import LENGTH, SIDE, toy_body, toy_samples

BODY = toy_body()
SAMPLES = toy_samples(BODY, paths=12)
FREE = replace(BODY, fixed=np.zeros(0, int))
RECIPE = """
unit: mm
shape: {box: [[0, 0, 0], [256, 51.2, 51.2]]}
material: {young_modulus_pa: 1e6, poisson_ratio: 0.4}
fixed: {box: [[-1, -1, -1], [1, 60, 60]]}
contacts: anywhere
markers: """


def layout_for(markers, scale=1.0, body=BODY, samples=SAMPLES):
    body = replace(body, mesh=replace(body.mesh, vertices=body.mesh.vertices * scale))
    samples = replace(samples, displacements=samples.displacements * scale)
    dataset = Dataset(body, samples, 0 * body.mesh.vertices)
    return make_layout(parse_recipe(RECIPE + markers, Path("bar.yaml")), dataset, samples)


@pytest.fixture(scope="module")
def advised():
    return layout_for("{count: 8}")


def test_advised_tags_face_the_camera_off_the_edges_and_apart(advised):
    assert [marker.tag for marker in advised.all] == list(range(14))
    for marker in advised.on_object:
        assert marker.size == 0.02
        assert np.dot(marker.normal, advised.view) < -0.5
        position = np.array(marker.position)
        to_faces = np.sort(np.minimum(position, [LENGTH, SIDE, SIDE] - position))
        assert to_faces[0] == pytest.approx(0, abs=1e-9)
        assert to_faces[1] > 0.02 * 2 / 3
    assert pdist(advised.positions).min() > 0.02 * 4 / 3 * 2**0.5


@pytest.mark.parametrize(
    ("view", "normal"),
    [
        ("0, 1, -1", (0, 0, 1)),
        ("0, 0, -1", (0, 0, 1)),
        ("-1, 1, 0", (1, 0, 0)),
        ("0, 1, 0", (0, -1, 0)),
    ],
    ids=["table", "table from above", "clamp's plate", "wall"],
)
def test_the_board_is_flat_in_sight_and_out_of_the_moving_bars_way(view, normal):
    layout = layout_for(f"{{points: {{a: [100, 0, 25]}}, fixture: board, view: [{view}]}}")
    board, swept = layout.board, (BODY.mesh.vertices + SAMPLES.displacements).reshape(-1, 3)
    on_sheet = board.pose.inverse().apply(layout.positions[1:])
    assert on_sheet[:, 2] == pytest.approx(0, abs=1e-9)
    assert board.pose.rotation[:, 2] == pytest.approx(normal)
    assert board.corners[:, 2].min() >= swept[:, 2].min() - 1e-9
    local = board.pose.inverse().apply(swept)
    assert local[:, 2].min() == pytest.approx(0, abs=1e-9)
    sight = board.pose.inverse().rotate(np.array(layout.view))
    shadow = (local - local[:, 2:] / sight[2] * sight)[:, :2]
    assert (np.abs(shadow) > [board.width / 2, board.height / 2]).any(axis=1).all()


@pytest.mark.parametrize("view", ["0, 1, -1", "0, 1, 0"])
def test_the_board_of_a_standing_block_is_never_under_its_table(view):
    standing = replace(BODY, fixed=np.flatnonzero(BODY.mesh.vertices[:, 2] == 0))
    layout = layout_for(f"{{count: 2, view: [{view}]}}", body=standing)
    assert -1e-9 < layout.board.corners[:, 2].min() < 0.02


def test_the_board_gives_the_pose_without_depth(advised):
    towards = -np.array(advised.view)
    rotation = np.vstack([axes_across(towards), towards]) * [[1], [-1], [-1]]
    truth = Pose(rotation, np.array([-0.1, -0.05, 0.5]))
    seen, random = truth.apply(advised.positions[8:]), np.random.default_rng(0)
    for _ in range(20):
        rays = random.normal(seen / seen[:, 2:], [0.1 / 614, 0.1 / 614, 0])  # a tenth of a pixel
        found = perspective_fits(advised.positions[8:], rays)[0]
        assert (
            np.abs(found.apply(BODY.mesh.vertices) - truth.apply(BODY.mesh.vertices)).max() < 0.002
        )


def test_the_boards_tags_avoid_those_of_the_recipe():
    layout = layout_for("{points: {a: {at: [100, 0, 25], tag: 2}}, fixture: board}")
    assert [marker.tag for marker in layout.all] == [2, 1, 3, 4, 5, 6, 7]


def test_a_free_body_has_no_fixture_and_is_seen_from_above():
    layout = layout_for("{count: 4}", body=FREE)
    assert (len(layout.on_object), layout.on_fixture, layout.board) == (4, (), None)
    assert layout.view[2] < 0
    assert np.ptp(layout.positions[:, 0]) > 0.7 * LENGTH
    with pytest.raises(RecipeError, match="a free object has no fixture"):
        layout_for("{count: 4, fixture: board}", body=FREE)


def test_a_plan_without_markers_gives_an_empty_layout():
    recipe = replace(parse_recipe(RECIPE + "{}", Path("bar.yaml")), markers=MarkerPlan())
    layout = make_layout(recipe, Dataset(BODY, SAMPLES, np.zeros((99, 3))), SAMPLES)
    assert (layout.all, layout.board, layout.noise) == ((), None, 0.0005)


def test_advice_reaches_the_livers_thin_left_lobe():
    liver = load_model("liver")
    layout = layout_for("{count: 9}", body=liver.body, samples=liver.unseen)
    assert layout.positions[:9, 0].min() < -0.05  # the lobe runs from x = -40 to -104 mm


def test_the_recipes_view_chooses_the_face():
    assert layout_for("{count: 3, view: [0, 0, 2]}").positions[:3, 2] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_the_defaults_scale_with_the_object(scale):
    layout = layout_for("{count: 2}", scale)
    assert layout.noise == pytest.approx(0.0005 * scale)
    assert layout.on_object[0].size == pytest.approx(0.02 * scale)
    assert layout.positions[:2, 0].min() > 0.1 * scale
    assert layout.board.width < 0.2261
    assert layout.board.height < 0.1801


def test_given_points_are_kept_with_their_kind_and_get_normals():
    layout = layout_for(
        "{points: {a: [100, 25, 51.2], b: {at: [200, 25, 55], tag: 7, size: 10}, "
        "c: {at: [150, 0, 25], colour: [255, 0, 0]}}, fixture: {f: [-50, 0, 0]}, noise: 0.2}"
    )
    a, b, c, f = layout.all
    assert [a.tag, b.tag, c.tag, f.tag] == [0, 7, None, 3]
    assert (b.position, b.size, layout.noise) == (pytest.approx((0.2, 0.025, 0.055)), 0.01, 0.0002)
    assert b.normal + c.normal == pytest.approx((0, 0, 1, 0, -1, 0))
    assert max(np.dot(marker.normal, layout.view) for marker in layout.all) < -0.4


def test_default_tags_shrink_to_fit_with_a_notice(caplog):
    layout = layout_for("{count: 10, view: [0, 0, -1]}")
    assert layout.on_object[0].size < 0.02
    assert "fit only at" in caplog.text


def test_tags_that_cannot_fit_are_refused():
    with pytest.raises(RecipeError, match="8 tags of 90 mm do not fit"):
        layout_for("{count: 8, size: 90}")


@pytest.mark.parametrize(
    ("markers", "message"),
    [
        ("{count: 2, fixture: {m1: [-50, 0, 0]}}", "fixture.m1"),
        ("{count: 45}", "tag 50 is needed"),
        ("{points: {a: {at: [100, 0, 0], tag: 50}}}", "tag 50 is needed"),
    ],
)
def test_a_name_or_a_tag_that_cannot_be_had_is_refused(markers, message):
    with pytest.raises(RecipeError, match=message):
        layout_for(markers)
