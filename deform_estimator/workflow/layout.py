"""From a recipe's wishes to the markers of a model."""

import logging

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Dataset, Samples
from deform_estimator.core.markers import Marker, MarkerLayout, Vector
from deform_estimator.core.mesh import normalised
from deform_estimator.errors import RecipeError
from deform_estimator.geometry.pca import plane_normal
from deform_estimator.learning.placement import Advice, ShapeModes, advise
from deform_estimator.learning.placement_sites import (
    BOARD_TAGS,
    LARGEST_BOARD_TAG,
    SurfaceCloud,
    default_view,
    find_sites,
    place_board,
)
from deform_estimator.optics.tags import tag_count
from deform_estimator.workflow.recipes.recipe import MarkerPlan, PlannedMarker, Recipe

logger = logging.getLogger(__name__)

# In object sizes. A tag is then about 30 pixels wide when the moving object fills 640 x 480.
_TAG_SIZE = 0.075
_BOARD_TAG_SIZE = 0.09  # larger, as the board lies farther away and aslant
_NOISE = 0.00188
_SHRINKING = (1.0, 0.8, 0.64, 0.5, 0.35, 0.25)
_SWEPT_SHAPES = 400
_BOARD_NAMES = [f"fixture{index}" for index in range(BOARD_TAGS)]


def make_layout(recipe: Recipe, dataset: Dataset, training: Samples) -> MarkerLayout:
    """Return the recipe's markers, or the best `count` places for the `training` shapes.

    Without markers the layout is empty, and only says from where the object is best seen.
    """
    plan, body = recipe.markers, dataset.body
    check_plan(plan, clamped=not body.is_free)
    noise = _rounded(_NOISE * body.mesh.size) if plan.noise is None else plan.noise
    size = plan.size or _rounded(_TAG_SIZE * body.mesh.size)
    view = default_view(body) if plan.view is None else normalised(np.array(plan.view, float))
    markers = []
    if plan.count:
        sizes = [size] if plan.size else [_rounded(size * factor) for factor in _SHRINKING]
        advice, size = _advise(body, training, view, sizes, noise, plan.count)
        markers = [
            Marker(f"m{index}", _vector(position), _vector(advice.normals[index]), size, index)
            for index, position in enumerate(advice.positions)
        ]
    elif plan.points:
        normals = SurfaceCloud(body.mesh).normals(np.array([p.position for p in plan.points]))
        if plan.view is None and np.linalg.norm(normals.mean(axis=0)) > 0.3:
            view = -normalised(normals.mean(axis=0))
        markers = [
            _planned(point, index, normals[index], size) for index, point in enumerate(plan.points)
        ]
    facing = -view
    if plan.on_board:
        places = np.array([point.position for point in plan.fixture])
        facing = plane_normal(places)
        facing *= -np.copysign(1, facing @ view)
    fixture = [
        _planned(point, i, facing, size) for i, point in enumerate(plan.fixture, len(markers))
    ]
    tags = _board_tags(plan, clamped=not body.is_free)
    if tags:
        wanted = _BOARD_TAG_SIZE * max(body.mesh.size, size / _TAG_SIZE)
        size = min(_rounded(wanted), LARGEST_BOARD_TAG)
        if wanted > 1.25 * size:
            logger.warning(
                "the board's tags are only %g mm, to fit a page, so the camera needs more than "
                "640 x 480 pixels. Or give larger tags of your own under markers.fixture",
                size * 1000,
            )
        swept = np.random.default_rng(0).permutation(len(training))[:_SWEPT_SHAPES]
        places, normal = place_board(body, training.displacements[swept], view, size)
        fixture = [
            Marker(name, _vector(place), _vector(normal), size, tag)
            for name, place, tag in zip(_BOARD_NAMES, places, tags, strict=True)
        ]
    return MarkerLayout(
        tuple(markers),
        tuple(fixture),
        noise,
        _vector(view),
        plan.dictionary,
        plan.on_board or bool(tags),
    )


def check_plan(plan: MarkerPlan, clamped: bool) -> None:
    """Refuse markers that would share a name, lack a tag, or need a fixture where none is."""
    if not clamped and (plan.fixture or plan.board):
        raise RecipeError(
            "markers.fixture: a free object has no fixture. Remove this key, or add `fixed`."
        )
    advised, board = plan.count or 0, _board_tags(plan, clamped)
    if taken := {f"m{index}" for index in range(advised)} & {point.name for point in plan.fixture}:
        raise RecipeError(f"markers.fixture.{min(taken)}: an advised marker will have that name.")
    if board and (taken := set(_BOARD_NAMES) & {point.name for point in plan.points}):
        raise RecipeError(f"markers.points.{min(taken)}: a tag of the board will have that name.")
    highest = max([*_own_tags(plan), *board], default=0)
    if highest >= (available := tag_count(plan.dictionary)):
        raise RecipeError(
            f"markers: tag {highest} is needed, but {plan.dictionary} has only tags 0 to "
            f"{available - 1}. Name a larger markers.dictionary, such as DICT_5X5_1000."
        )


def _own_tags(plan: MarkerPlan) -> set[int]:
    """Return the tags of all markers but the board's."""
    advised = plan.count or 0
    given = (_tag(point, index) for index, point in enumerate(plan.points + plan.fixture, advised))
    return {*range(advised), *(tag for tag in given if tag is not None)}


def _board_tags(plan: MarkerPlan, clamped: bool) -> list[int]:
    """Return the board's tags, which are its markers' ids unless taken; none without a board."""
    if not (plan.board or (clamped and plan.count and not plan.fixture)):
        return []
    taken, first = _own_tags(plan), plan.count or len(plan.points)
    return sorted(set(range(first, first + len(taken) + BOARD_TAGS)) - taken)[:BOARD_TAGS]


def _advise(
    body: Body, training: Samples, view: Floats, sizes: list[float], noise: float, count: int
) -> tuple[Advice, float]:
    """Return places for the largest of `sizes` that fits."""
    shapes = ShapeModes.fit(body, training.displacements)
    for size in sizes:
        advice = advise(shapes, find_sites(body.mesh, shapes.examples, view, size), noise, count)
        if advice is None:
            continue
        if size != sizes[0]:
            logger.warning(
                "%d tags fit only at %g mm, so the camera needs more than 640 x 480 pixels",
                count,
                size * 1000,
            )
        if advice.least_seen < 0.7:
            logger.warning(
                "a marker is seen in only %.0f %% of the shapes; try another markers.view",
                100 * advice.least_seen,
            )
        return advice, size
    raise RecipeError(
        f"markers.count: {count} tags of {sizes[-1] * 1000:g} mm do not fit on the flat parts that "
        "the camera sees. Lower markers.count or markers.size, or change markers.view."
    )


def _planned(point: PlannedMarker, index: int, normal: Floats, size: float) -> Marker:
    size, tag = point.size or size, _tag(point, index)
    return Marker(point.name, point.position, _vector(normal), size, tag, point.colour)


def _tag(point: PlannedMarker, index: int) -> int | None:
    if point.colour is not None or point.natural:
        return None
    return index if point.tag is None else point.tag


def _vector(values: Floats) -> Vector:
    x, y, z = (values + 0.0).tolist()
    return x, y, z


def _rounded(length: float) -> float:
    """Keep two digits, so that a tag can be checked with a ruler."""
    return float(f"{length:.2g}")
