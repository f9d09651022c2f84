from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pydantic")

from scipy.spatial.distance import cdist, pdist
from toy import LENGTH, SIDE, toy_body, toy_samples

from deform_estimator.core.dataset import Dataset
from deform_estimator.errors import RecipeError
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.recipe import parse_recipe

BODY = toy_body()
SAMPLES = toy_samples(BODY, paths=12)
RECIPE = """
unit: mm
shape: {box: [[0, 0, 0], [256, 51.2, 51.2]]}
material: {young_modulus_pa: 1e6, poisson_ratio: 0.4}
fixed: {box: [[-1, -1, -1], [1, 60, 60]]}
contacts: anywhere
markers: """


def layout_for(markers, scale=1.0):
    body = replace(BODY, mesh=replace(BODY.mesh, vertices=BODY.mesh.vertices * scale))
    samples = replace(SAMPLES, displacements=SAMPLES.displacements * scale)
    dataset = Dataset(body, samples, np.zeros((99, 3)))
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


def test_fixture_tags_are_spread_in_depth_and_never_behind_the_moving_bar(advised):
    fixture = advised.positions[8:]
    plane = axes_across(np.array(advised.view)).T
    swept = (BODY.mesh.vertices + SAMPLES.displacements).reshape(-1, 3)
    assert cdist(fixture @ plane, swept @ plane).min() > 0.02
    assert pdist(fixture @ plane).min() > 0.04
    assert np.linalg.svd(fixture - fixture.mean(axis=0))[1][2] > 0.02
    assert np.linalg.norm(fixture - [0, SIDE / 2, SIDE / 2], axis=1).max() < 0.12


def test_the_recipes_view_chooses_the_face():
    assert layout_for("{count: 3, view: [0, 0, 2]}").positions[:3, 2] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_the_defaults_scale_with_the_object(scale):
    layout = layout_for("{count: 2}", scale)
    assert layout.noise == pytest.approx(0.0005 * scale)
    assert layout.on_object[0].size == pytest.approx(0.02 * scale)
    assert layout.positions[:2, 0].min() > 0.1 * scale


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
