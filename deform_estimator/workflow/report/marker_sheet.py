"""A PDF to print: the markers at true size, and where each goes."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Rectangle
from matplotlib.path import Path as Outline

from deform_estimator.core.files import whole_file
from deform_estimator.core.markers import Board, Marker
from deform_estimator.core.model import Model
from deform_estimator.errors import DeformError
from deform_estimator.learning.placement import Advice
from deform_estimator.optics.tags import tag_image
from deform_estimator.workflow.lettering import lettering
from deform_estimator.workflow.report.marker_counts import draw_error_by_count
from deform_estimator.workflow.report.marker_distances import ruler_distances
from deform_estimator.workflow.report.marker_picture import (
    draw_marker_places,
    marker_kind,
    marker_rows,
)

# In millimetres. The page is A4, and what is drawn on it also fits US Letter.
_PAGE = (210.0, 297.0)
_SIDE, _TOP, _BOTTOM = 15.0, 42.0, 30.0
_GAP, _LEAST_COLUMN, _RULER = 10.0, 26.0, 100.0
_CARD = 4 / 3  # with the white margin, in sides
_MM_PER_INCH = 25.4
_LINE, _SMALL = 4.2, 8  # a line of text in millimetres, and its letters in points
_STICKING = (
    "Distances are in mm, from the marker's centre, in a straight line on the unloaded object. "
    "Keep each tag's white margin; a tag may be any way up. A marker may be up to 10 mm from its "
    "place, if you then run register with the object at rest."
)
_SILICONE = (
    "Tape and ordinary glue do not hold on silicone. Clean the spot with isopropyl alcohol, and "
    "bed the tag's centre in a drop of silicone adhesive, so that the rubber around it can "
    "still stretch. Or paint dots of pigmented silicone, and give their colour in the recipe."
)
_BOARD = (
    "Glue the board whole to stiff, flat card. Fix it beside the clamp, where the camera sees all "
    "of it and the object never covers it. Its place here is a suggestion: register learns where "
    "it is. After that it must not move against the clamp."
)


def write_marker_sheet(model: Model, path: Path, curve: dict[int, Advice] | None = None) -> None:
    """Write the sheet. With a `curve` from `error_by_count`, its last page plots that."""
    if not model.markers.all:
        raise DeformError(f"{model.name} has no markers, so there is nothing to print")
    with (
        lettering(),
        whole_file(path) as draft,
        PdfPages(draft, metadata={"CreationDate": None}) as pdf,
    ):
        boards = [_board_page(model, board)] if (board := model.markers.board) else []
        for page in [*_printed_pages(model), *boards, *_guide_pages(model)]:
            pdf.savefig(page)
        if curve:
            page = _titled_page(f"{model.name}: error against the number of markers")
            draw_error_by_count(page.add_axes((0.14, 0.5, 0.76, 0.38)), model, curve)
            pdf.savefig(page)


def _printed_pages(model: Model) -> Iterator[Figure]:
    """Lay the markers out in rows. The page grows for a marker that A4 cannot hold."""
    loose = model.markers.on_object if model.markers.board else model.markers.all
    printed = [(i, m) for i, m in enumerate(loose) if m.tag is not None or m.colour]
    if not printed:
        return
    card = 1000 * _CARD * max(marker.size for _, marker in printed)
    column, row = max(card, _LEAST_COLUMN) + _GAP, card + _GAP
    width, height = max(_PAGE[0], card + 2 * _SIDE), max(_PAGE[1], row + _TOP + _BOTTOM)
    columns = max(1, int((width - 2 * _SIDE + _GAP) // column))
    per_page = columns * max(1, int((height - _TOP - _BOTTOM) // row))
    for first in range(0, len(printed), per_page):
        page, axes = _true_size_page(model, "markers", "Cut on the grey lines.", width, height)
        for slot, (index, marker) in enumerate(printed[first : first + per_page]):
            left, top = _SIDE + slot % columns * column, _TOP + slot // columns * row
            side = 1000 * _CARD * marker.size
            axes.add_patch(Rectangle((left, top), side, side, fill=False, ec="0.8", lw=0.3))
            _draw_marker(axes, marker, model.markers.dictionary, (left + side / 2, top + side / 2))
            label = f"{index}: {marker_kind(marker)}, {marker.size * 1000:g} mm"
            axes.text(left, top + side + 4, label, size=7)
        yield page


def _board_page(model: Model, board: Board) -> Figure:
    """Draw the board as it is seen from the front, or turned on its side if it is too wide."""
    layout = model.markers
    page, axes = _true_size_page(model, "board", "Do not cut its tags apart.", *_PAGE)
    upright = 1000 * board.width <= _PAGE[0] - 2 * _SIDE
    to_page = 1000 * np.array([[1, 0], [0, -1]] if upright else [[0, 1], [1, 0]])
    corners, centres = (
        board.pose.inverse().apply(points)[:, :2] @ to_page
        for points in (board.corners, layout.positions[len(layout.on_object) :])
    )
    shift = np.array([_PAGE[0] / 2, _TOP - corners[:, 1].min()])
    axes.fill(*(corners + shift).T, fill=False, edgecolor="0.8", linewidth=0.3)
    for number, (marker, (x, y)) in enumerate(zip(layout.on_fixture, centres + shift, strict=True)):
        _draw_marker(axes, marker, layout.dictionary, (x, y))
        beside = x + np.sign(shift[0] - x + 1e-6) * (1000 * _CARD * marker.size / 2 + 3)
        axes.text(beside, y, str(len(layout.on_object) + number), size=7, c="0.5", ha="center")
    return page


def _true_size_page(
    model: Model, what: str, cutting: str, width: float, height: float
) -> tuple[Figure, Axes]:
    """Return a page with a bar to check its scale by, and axes in millimetres from its top left."""
    page = _titled_page(f"{model.name}: {what}, {model.markers.dictionary}", width, height)
    axes = page.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    advice = f"Print at 100 % on matt paper: this bar must be {_RULER:g} mm long. {cutting}"
    axes.text(_SIDE, 29, advice, size=9)
    axes.add_patch(Rectangle((_SIDE, 32), _RULER, 1.5, color="black", linewidth=0))
    return page, axes


def _draw_marker(axes: Axes, marker: Marker, dictionary: str, centre: tuple[float, float]) -> None:
    size = 1000 * marker.size
    if marker.tag is None:
        colour = f"#{bytes(marker.colour or ()).hex()}"
        axes.add_patch(Circle(centre, size / 2, color=colour, linewidth=0))
        return
    cells = tag_image(dictionary, marker.tag)
    squares = np.argwhere(cells.T == 0)[:, None] + [[0, 0], [1, 0], [1, 1], [0, 1]]
    # One path for all the cells, since printers leave hairlines between separate ones.
    black = Outline.make_compound_path_from_polys((squares / len(cells) - 0.5) * size + centre)
    axes.add_patch(PathPatch(black, color="black", linewidth=0))


def _guide_pages(model: Model) -> Iterator[Figure]:
    distances = ruler_distances(model)
    page = _titled_page(f"{model.name}: where each marker goes, seen from the camera")
    draw_marker_places(page.add_axes((0.07, 0.53, 0.86, 0.35)), model, distances.tips)
    notes = [_STICKING, _SILICONE, *([_BOARD] if model.markers.board else [])]
    top = 146.0
    for note in notes:
        for line in textwrap.wrap(note, 118):
            _write(page, _SIDE, top, line)
            top += _LINE
        top += _LINE / 2
    rows = marker_rows(model)[1:]
    places = [*distances.phrases, *(f"on the {row[2]}" for row in rows[len(distances.phrases) :])]
    heading = ["id", "name", "kind", f"x, y, z ({model.unit})", "where (mm)"]
    table = [
        [number, name if len(name) <= 14 else name[:13] + "…", kind, ", ".join(position), place]
        for (number, name, _, kind, _, *position), place in zip(rows, places, strict=True)
    ]
    while table:
        room = int((_PAGE[1] - _BOTTOM - top) // _LINE) - 1
        for row, cells in enumerate([heading, *table[:room]], 1):
            for left, cell in zip((0, 8, 33, 54, 94), cells, strict=True):
                _write(page, _SIDE + left, top + row * _LINE, cell, "0.45" if row == 1 else "k")
        yield page
        table, top = table[room:], 28.0
        page = _titled_page(f"{model.name}: markers, continued")


def _write(page: Figure, left: float, top: float, text: str, colour: str = "k") -> None:
    page.text(left / _PAGE[0], 1 - top / _PAGE[1], text, size=_SMALL, color=colour)


def _titled_page(title: str, width: float = _PAGE[0], height: float = _PAGE[1]) -> Figure:
    page = Figure((width / _MM_PER_INCH, height / _MM_PER_INCH))
    page.text(_SIDE / width, 1 - 20 / height, title, size=14)
    return page
