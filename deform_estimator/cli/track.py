"""`deform-estimator track`: the markers in a recording, as a table."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deform_estimator.cli import recording_options as shared
from deform_estimator.cli.output import JsonFlag, Output, notice, print_summary, progress_bar
from deform_estimator.errors import DeformError

if TYPE_CHECKING:
    from deform_estimator.workflow.recordings.shot import Reading, Shot

HEADER = ("frame", "marker", "u", "v", "x", "y", "z")
_DEVIATIONS, _RAY = ("sigma_across", "sigma_along"), ("ray_x", "ray_y", "time")


@shared.reads_recordings
def command(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="An image, folder, video or bag.")
    ],
    output: Output = None,
    dictionary: Annotated[
        str | None, typer.Option(help="The tags' dictionary.", show_default="DICT_4X4_50")
    ] = None,
    marker_size: Annotated[
        float | None, typer.Option(metavar="METRES", help="The side of a tag's black square.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Find this model's markers, by name.")] = None,
    sigmas: Annotated[
        bool, typer.Option("--sigmas", help="Write their columns even with no calibration.")
    ] = False,
    overlay: shared.Overlay = None,
    as_json: JsonFlag = False,
    *,
    reading: "Reading",
) -> None:
    """Write frame,marker,u,v,x,y,z: pixels, and metres in the optical frame.

    x, y and z need a calibration, and depth or the markers' size. Otherwise they are empty.
    With a calibration, further columns hold what `estimate` needs: deviations, rays and times.
    """
    import numpy as np

    from deform_estimator.core.markers import DEFAULT_DICTIONARY
    from deform_estimator.core.storage import load_model
    from deform_estimator.vision.locator import DEPTH_ERROR
    from deform_estimator.vision.overlay import draw_overlay
    from deform_estimator.vision.tracker import Tracked, Tracker
    from deform_estimator.workflow.recordings.recording import read_recording
    from deform_estimator.workflow.replay.files import overlay_file
    from deform_estimator.workflow.replay.run import Clock, first_camera, follow, overlay_of, taught
    from deform_estimator.workflow.tables import rows_text

    if marker_size is not None and not 0 < marker_size < 1:
        raise DeformError(f"--marker-size is {marker_size:g}; give metres, as in 0.02 for 20 mm")
    if model and (dictionary or marker_size):
        raise DeformError("--model has its own dictionary and sizes; leave those options out")
    loaded = load_model(model) if model else None
    layout = loaded.markers if loaded else None
    dictionary = layout.dictionary if layout else dictionary or DEFAULT_DICTIONARY
    depth_error = reading.depth_error or DEPTH_ERROR
    tracker = taught(Tracker(layout, dictionary, marker_size, depth_error), reading.snapshot)
    counts = Counter(frames=0, detections=0, located=0)
    found: set[int] = set()

    def name(marker: int) -> str | int:
        return layout.all[marker].name if layout else marker

    def detections() -> Iterator[tuple["Shot", Tracked]]:
        """A model with a camera is followed too, since its shape says where to look."""
        if loaded and camera:
            from deform_estimator.following import Follower, Scene

            follower = Follower(loaded, camera, depth_error=depth_error)
            taught(follower.tracker, reading.snapshot)
            for shot, shapes in follow(shots, scene := Scene([follower], camera)):
                if draw:
                    draw(overlay_of(shot, scene, shapes), shot.stamp)
                yield shot, shapes[0].tracked
            return
        clock = Clock()
        for shot in shots:
            tracked = tracker.track(
                shot.image, shot.camera, shot.depth, clock(shot.stamp), shot.frame
            )
            if draw:
                draw(draw_overlay(shot.image, shot.camera, tracked), shot.stamp)
            yield shot, tracked

    def rows() -> Iterator[str]:
        start = None
        for shot, tracked in detections():
            seen, start = tracked.observation, shot.stamp if start is None else start
            located = np.isfinite(seen.positions[:, 2]) & ~np.isinf(seen.sigma_along)
            rays = seen.positions[:, :2] / seen.positions[:, 2:]
            places = np.column_stack([seen.positions, seen.sigma_across, seen.sigma_along, rays])
            places[~located, 3] /= places[~located, 2]  # a ray's deviation is stated at z = 1
            places[~located, :3] = np.nan
            numbers = np.column_stack([tracked.pixels.round(3), places.round(7)]).tolist()
            time = round(shot.stamp - start, 6)
            yield rows_text(
                [shot.index, name(int(seen.ids[row])), *numbers[row], time][: len(header)]
                for row in np.argsort(seen.ids)
            )
            found.update(seen.ids.tolist())
            counts.update(frames=1, detections=len(seen.ids), located=int(located.sum()))
            if output and shot.total > 1:
                progress("tracking", shot.index + 1, shot.total)

    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar())
        draw = stack.enter_context(overlay_file(overlay)) if overlay else None
        camera, shots = first_camera(read_recording(source, reading))
        header = HEADER + (_DEVIATIONS if camera or sigmas else ()) + (_RAY if camera else ())
        shared.deliver(output, as_json, header, rows())
    if layout and not layout.all:
        notice("the model has no markers, so the table is empty; `estimate` gives its shape")
    elif not found:
        notice(f"no marker was found; are the tags of {dictionary}?")
    elif not counts["located"]:
        notice("x, y and z are empty: they need --camera-info, and depth or --marker-size")
    if output or as_json:
        print_summary({**counts, "markers": [name(marker) for marker in sorted(found)]}, as_json)
