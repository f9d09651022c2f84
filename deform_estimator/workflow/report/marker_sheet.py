"""A PDF to print: the markers at true size, and where each goes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Rectangle
from matplotlib.path import Path as Outline

from deform_estimator.core.files import whole_file
from deform_estimator.core.markers import Marker
from deform_estimator.core.model import Model
from deform_estimator.learning.placement import Advice
from deform_estimator.optics.tags import tag_image
from deform_estimator.workflow.report.marker_counts import draw_error_by_count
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
_ROWS_PER_PAGE = 45


def write_marker_sheet(model: Model, path: Path, curve: dict[int, Advice] | None = None) -> None:
    """Write the sheet. With a `curve` from `error_by_count`, its last page plots that."""
    with (
        rc_context({"text.parse_math": False, "text.usetex": False, "savefig.bbox": "standard"}),
        whole_file(path) as draft,
        PdfPages(draft, metadata={"CreationDate": None}) as pdf,
    ):
        for page in [*_printed_pages(model), *_guide_pages(model)]:
            pdf.savefig(page, dpi=200)
        if curve:
            page = _titled_page(f"{model.name}: error against the number of markers")
            draw_error_by_count(page.add_axes((0.14, 0.5, 0.76, 0.38)), model, curve)
            pdf.savefig(page)


def _printed_pages(model: Model) -> Iterator[Figure]:
    """Lay the markers out in rows. The page grows for a marker that A4 cannot hold."""
    printed = [(i, m) for i, m in enumerate(model.markers.all) if m.tag is not None or m.colour]
    if not printed:
        return
    card = 1000 * _CARD * max(marker.size for _, marker in printed)
    column, row = max(card, _LEAST_COLUMN) + _GAP, card + _GAP
    width, height = max(_PAGE[0], card + 2 * _SIDE), max(_PAGE[1], row + _TOP + _BOTTOM)
    columns = max(1, int((width - 2 * _SIDE + _GAP) // column))
    per_page = columns * max(1, int((height - _TOP - _BOTTOM) // row))
    for first in range(0, len(printed), per_page):
        page = _titled_page(f"{model.name}: markers, {model.markers.dictionary}", width, height)
        axes = page.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        advice = f"Print at 100 % on matt paper: this bar must be {_RULER:g} mm long. "
        axes.text(_SIDE, 29, advice + "Cut on the grey lines.", size=9)
        axes.add_patch(Rectangle((_SIDE, 32), _RULER, 1.5, color="black", linewidth=0))
        for slot, (index, marker) in enumerate(printed[first : first + per_page]):
            left, top = _SIDE + slot % columns * column, _TOP + slot // columns * row
            _draw_marker(axes, marker, model.markers.dictionary, left, top)
            label = f"{index}: {marker_kind(marker)}, {marker.size * 1000:g} mm"
            axes.text(left, top + 1000 * _CARD * marker.size + 4, label, size=7)
        yield page


def _draw_marker(axes: Axes, marker: Marker, dictionary: str, left: float, top: float) -> None:
    size = 1000 * marker.size
    card = _CARD * size
    axes.add_patch(Rectangle((left, top), card, card, fill=False, edgecolor="0.8", linewidth=0.3))
    centre = (left + card / 2, top + card / 2)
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
    header, *rows = marker_rows(model)
    page = _titled_page(f"{model.name}: where each marker goes, seen from the camera")
    draw_marker_places(page.add_axes((0.07, 0.55, 0.86, 0.33)), model)
    top, room = 0.52, _ROWS_PER_PAGE // 2
    while rows:
        shown, rows = rows[:room], rows[room:]
        height = 0.018 * (len(shown) + 1)
        axes = page.add_axes((0.07, top - height, 0.86, height))
        axes.set_axis_off()
        table = axes.table(shown, colLabels=header, cellLoc="left", colLoc="left", loc="center")
        table.auto_set_column_width(range(len(header)))
        table.auto_set_font_size(False)
        table.set_fontsize(8)
        yield page
        page, top, room = _titled_page(f"{model.name}: markers, continued"), 0.9, _ROWS_PER_PAGE


def _titled_page(title: str, width: float = _PAGE[0], height: float = _PAGE[1]) -> Figure:
    page = Figure((width / _MM_PER_INCH, height / _MM_PER_INCH))
    page.text(_SIDE / width, 1 - 20 / height, title, size=13, weight="bold")
    return page
