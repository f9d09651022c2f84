import cv2
import numpy as np
import pytest
from studio import CAMERA, PLACES, layout_of, photograph, tag

from deform_estimator.vision.overlay import Drawn, draw_overlay
from deform_estimator.vision.tracker import Tracker

TRIANGLE = np.array([[-0.05, 0.0, 0.5], [-0.05, 0.1, 0.5], [0.0, 0.0, 0.5]])


def test_the_overlay_shows_markers_and_the_faces_towards_the_camera_in_the_status_colour():
    image, depth = photograph([tag(0, PLACES[0])])
    tracked, blank = Tracker(layout_of(PLACES)).track(image, CAMERA, depth), 0 * image[..., 0]
    (u, v), (x, y) = CAMERA.project([PLACES[0], TRIANGLE[:2].mean(axis=0)]).round().astype(int)

    def drawn(vertices, status):
        return draw_overlay(
            blank, CAMERA, tracked, [Drawn(status, vertices, np.array([[0, 1, 2]]))]
        )

    assert drawn(None, "lost")[v, u + 3].any()
    assert drawn(TRIANGLE, "ok")[y, x].argmax() == 1
    assert drawn(TRIANGLE, "unreliable")[y, x].argmax() == 2
    for unseen in (TRIANGLE[::-1], -TRIANGLE, TRIANGLE * np.nan):
        assert not drawn(unseen, "ok")[y, x].any()
    assert not blank.any()


BLANK = np.zeros((CAMERA.height, CAMERA.width), np.uint8)
NOTHING = Tracker(layout_of(PLACES)).track(BLANK, CAMERA)
ON_EDGE = TRIANGLE[0] + [[0, 0.01, 0], [0, 0.05, 0], [0, 0.09, 0]]


def shown_on_edge(vertices, depth=None):
    triangles = np.arange(len(vertices)).reshape(-1, 3)
    picture = draw_overlay(BLANK, CAMERA, NOTHING, [Drawn("ok", vertices, triangles)], depth=depth)
    u, v = CAMERA.project(ON_EDGE).round().astype(int).T
    return picture[v, u].any(axis=1).tolist()


def test_an_edge_is_not_drawn_through_a_nearer_part_of_the_mesh():
    flap = 0.9 * np.array([[-0.07, 0.02, 0.5], [-0.07, 0.08, 0.5], [0.0, 0.05, 0.5]])
    assert shown_on_edge(np.vstack([TRIANGLE, flap])) == [True, False, True]


@pytest.mark.parametrize("surface", [0.5, 0.47, 0.53])
def test_an_edge_is_not_drawn_over_a_gripper_even_if_the_mesh_is_misplaced(surface):
    depth = np.full(BLANK.shape, surface)
    _, middle, low = CAMERA.project(ON_EDGE)[:, 1].astype(int)
    depth[middle - 15 : middle + 15] = 0.44
    depth[low - 15 : low + 15] = np.nan
    assert shown_on_edge(TRIANGLE, depth) == [True, False, True]


def test_labels_leave_the_tags_clear():
    image, depth = photograph([tag(index, place) for index, place in enumerate(PLACES)])
    layout = layout_of(PLACES)
    tracked = Tracker(layout).track(image, CAMERA, depth)
    changed = np.argwhere(draw_overlay(BLANK, CAMERA, tracked).any(axis=2))[:, ::-1]
    gaps = np.abs(changed[:, None] - tracked.pixels).max(axis=2).min(axis=1)
    half_side = CAMERA.matrix[0, 0] * layout.all[0].size / 2 / np.min(np.array(PLACES)[:, 2])
    assert not ((gaps > 6) & (gaps < half_side)).any()
    assert (gaps > half_side).sum() > 100 * len(PLACES)


def test_features_are_drawn_small():
    picture = draw_overlay(BLANK, CAMERA, NOTHING, features=np.array([[100.0, 100], [np.nan, 0]]))
    assert picture[100, 100].any()
    assert picture.any(axis=2).sum() < 60


@pytest.mark.parametrize("colour", [(0, 190, 255), (255, 255, 255), (0, 0, 0)])
def test_the_mesh_stands_out_on_an_object_of_any_colour(colour):
    image = np.full((*BLANK.shape, 3), colour, np.uint8)
    picture = draw_overlay(
        image, CAMERA, NOTHING, [Drawn("degraded", TRIANGLE, np.array([[0, 1, 2]]))]
    )
    u, v = CAMERA.project(ON_EDGE[1]).round().astype(int)
    across = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)[v, u - 4 : u + 5]
    assert np.ptp(across) > 50


def test_only_doubtful_faces_are_hatched():
    vertices = np.vstack([TRIANGLE, TRIANGLE + np.array([0.1, 0, 0])])
    triangles, doubtful = np.arange(6).reshape(2, 3), np.arange(6) > 2
    picture = draw_overlay(BLANK, CAMERA, NOTHING, [Drawn("ok", vertices, triangles, doubtful)])
    middles = CAMERA.project(vertices[triangles].mean(axis=1)).astype(int)
    assert [picture[v, u : u + 8].any() for u, v in middles] == [False, True]


def test_a_long_reason_is_written_whole_within_the_image():
    rows = [
        np.flatnonzero(draw_overlay(BLANK, CAMERA, NOTHING, [Drawn(text)]).any(axis=(1, 2))).max()
        for text in ("lost: why", "lost: " + "why " * 60)
    ]
    assert rows[1] > 2 * rows[0]
