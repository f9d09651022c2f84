"""The capture node: a click on the camera's cloud writes a recipe. docs/capture.md describes it."""

from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.errors import CaptureError, DeformError, MissingExtraError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.messages.conversions import report
from deform_estimator.nodes.messages.images import image_message
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.nodes.vision.camera import CAMERA_PARAMETERS, CameraFrame, CameraInput
from deform_estimator.nodes.vision.scene import SceneCloud

_FRAMES = 12  # after each click
_WAITING = "choose Publish Point in RViz, and click on the object"


class CaptureNode(BaseNode):
    """The first click captures the object. Each further one adds a view of it."""

    NAME = "capture_node"
    PARAMETERS = (
        Parameter("output", "part.yaml", "The recipe to write; its mesh and picture go beside it"),
        Parameter("overwrite", False, "Replace an earlier run's files"),
        *CAMERA_PARAMETERS,
    )

    def start(self) -> None:
        try:
            from deform_estimator.workflow import capture
        except ModuleNotFoundError as error:
            raise MissingExtraError(
                f"capturing needs the module {error.name}, which is not installed. "
                "Install the extra [build], as docs/install.md shows"
            ) from error
        self._capture, self._output = capture, Path(self.settings["output"]).expanduser().resolve()
        self._mine = self.settings["overwrite"]  # whether the files may be replaced
        capture.files_of(self._output, self._mine, "overwrite:=true")
        self._scene = SceneCloud(self)
        self._latest: CameraFrame | None = None
        self._taking: list[CameraFrame] | None = None  # the frames since a click
        self._restart()
        self._status = self.publisher(DiagnosticArray, "status")
        self._picture = self.publisher(Image, "overlay")
        CameraInput(self, self._on_frame)
        self.subscribe(PointStamped, "/clicked_point", self._on_click)
        self.service("restart_capture", self._restart)
        self.every(1.0, self._show)
        self.log.info(_WAITING)

    def health(self) -> tuple[bytes, str]:
        return self._news

    def _restart(self) -> str:
        self._kept: list[CameraFrame] = []
        self._near: Floats | None = None
        self._views = 0
        self._drawing: Pixels | None = None
        self._news = DiagnosticStatus.OK, _WAITING
        return "the next click starts anew, and replaces what this run has written"

    def _on_click(self, click: PointStamped) -> None:
        if (frame := self._latest) is None or frame.depth is None:
            raise CaptureError("a click is left out, since no image with depth has arrived")
        if not self._kept:
            pose = self.tf.pose(frame.header.frame_id, Header(frame_id=click.header.frame_id))
            self._near = frame.camera.project(
                pose.apply(np.array([click.point.x, click.point.y, click.point.z]))
            )
        self._taking = []

    def _on_frame(self, frame: CameraFrame) -> None:
        self._latest = frame
        self._scene.add(frame)
        if self._taking is None or frame.depth is None:
            return
        self._taking.append(frame)
        if len(self._taking) == _FRAMES:
            frames, self._taking = self._kept + self._taking, None
            try:
                self._news = DiagnosticStatus.OK, self._written(frames)
                self.log.info(self._news[1])
            except DeformError as error:
                self._news = DiagnosticStatus.WARN, f"nothing is written: {error}"
                self.log.warning(self._news[1])
            self._show()

    def _written(self, frames: list[CameraFrame]) -> str:
        pairs = ((frame.pixels, frame.depth) for frame in frames)
        captured = self._capture.capture(pairs, frames[0].camera, self._near)
        if captured.views <= self._views:
            raise CaptureError(
                "this click adds no view. Turn the object or move the camera first; for another "
                "object, call restart_capture"
            )
        files = captured.save(self._output, self._mine)
        self._kept, self._views, self._mine = frames, captured.views, True
        self._drawing = captured.picture
        return (
            f"wrote {files['recipe']}, with {captured.summary()['seen']:.0%} of the surface seen. "
            "Turn the object and click again to add a view, or build it: "
            f"deform-estimator build {files['recipe']} -o {files['recipe'].with_suffix('.npz')}"
        )

    def _show(self) -> None:
        """RViz opens in the frame of `status`, and shows the picture as the overlay."""
        if self._latest is not None:
            header, (level, text) = self._latest.header, self._news
            self._status.publish(
                report(header, "capture", level, text, {"views": str(self._views)})
            )
            if self._drawing is not None:
                self._picture.publish(image_message(header, self._drawing))
