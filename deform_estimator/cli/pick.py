"""`pick`: dots and natural features from a snapshot of the object at rest, as recipe markers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deform_estimator.cli.arguments import ModelName
from deform_estimator.cli.output import JsonFlag, RequiredOutput, print_summary
from deform_estimator.core.files import start_of, whole_file
from deform_estimator.core.units import metres_per
from deform_estimator.errors import DeformError, FileError

if TYPE_CHECKING:
    from deform_estimator.core.arrays import Floats

_HEADING = b"# From deform-estimator pick. Put this in the recipe in place of its markers.\n"


def _repeated(form: str, text: str) -> Any:
    return typer.Option(default_factory=list, metavar=form, help=text, show_default=False)


def command(
    model: ModelName,
    image: Annotated[Path, typer.Argument(help="A PNG or JPEG of the object at rest.")],
    camera_info: Annotated[Path, typer.Option(help="The camera's calibration file.")],
    output: RequiredOutput,
    dot: Annotated[list[str], _repeated("U,V", "A pixel on a dot.")],
    feature: Annotated[list[str], _repeated("U,V", "A corner or a spot.")],
    anchor: Annotated[list[str], _repeated("U,V,X,Y,Z", "A pixel and its point on the object.")],
    auto: Annotated[int, typer.Option(min=0, max=100, help="Choose this many features.")] = 0,
    rectified: Annotated[bool, typer.Option("--rectified", help="The image is rectified.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a recipe's markers from a snapshot. With no point given, a window asks for clicks."""
    import cv2
    import numpy as np
    import yaml

    from deform_estimator.cli.pick_window import ask_for_clicks
    from deform_estimator.core.arrays import Floats
    from deform_estimator.core.storage import load_model
    from deform_estimator.optics.calibration import load_camera
    from deform_estimator.vision.features.patch import RADIUS, FeaturePatch, smooth
    from deform_estimator.vision.features.snapshot import save_snapshot
    from deform_estimator.vision.picking import best_features
    from deform_estimator.vision.rest_view import RestView
    from deform_estimator.workflow.recipes.picked_markers import picked_markers
    from deform_estimator.workflow.recordings.image_files import read_colour

    if output.is_file() and output.stat().st_size and not start_of(output).startswith(_HEADING):
        raise FileError(f"{output} exists and was not written by pick; choose another name")
    loaded, camera = load_model(model), load_camera(camera_info, rectified)
    picture = read_colour(image, camera)
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    anchors = _numbers(anchor, "--anchor", "U,V,X,Y,Z")
    anchors[:, 2:] *= metres_per(loaded.unit)
    view = RestView(loaded, grey, camera, anchors)
    dots, corners = _numbers(dot, "--dot", "U,V"), _numbers(feature, "--feature", "U,V")

    def markers(dots: Floats, corners: Floats) -> dict[str, Any]:
        section = picked_markers(loaded, view, picture, dots, _named(corners))
        for name, pixel in _named(corners).items():
            FeaturePatch(smooth(grey), pixel, name)  # refuses one that cannot be followed
        return section

    if auto:
        corners = np.concatenate([corners, best_features(grey, view.bare_faces(RADIUS + 2), auto)])
    elif not dot and not feature:
        dots, corners = ask_for_clicks(picture, markers)
    section = markers(dots, corners)
    summary: dict[str, Any] = {"markers": output, "residual_px": view.residual}
    with whole_file(output) as draft:
        text = yaml.safe_dump({"markers": section}, sort_keys=False, default_flow_style=None)
        draft.write_bytes(_HEADING + text.encode())
        if len(corners):
            summary["snapshot"] = output.with_suffix(".snapshot.npz")
            save_snapshot(summary["snapshot"], grey, _named(corners))
    print_summary({**summary, "unit": loaded.unit, "points": section["points"]}, as_json)


def _named(corners: "Floats") -> "dict[str, Floats]":
    return {f"feature{index}": pixel for index, pixel in enumerate(corners)}


def _numbers(texts: list[str], option: str, form: str) -> "Floats":
    import numpy as np

    rows = np.empty((len(texts), form.count(",") + 1))
    for row, text in zip(rows, texts, strict=True):
        try:
            row[:] = np.asarray_chkfinite(text.split(","), dtype=float).reshape(row.shape)
        except ValueError:
            raise DeformError(f"{option} takes {form} as numbers, not {text!r}") from None
    return rows
