"""The `generate_dataset` service: `deform-estimator generate` in the background."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from deform_estimator.core.resources import shipped
from deform_estimator.errors import DeformError, FileError
from deform_estimator.nodes.base import BaseNode
from deform_estimator.nodes.messages.conversions import report
from deform_estimator.nodes.parameters import Parameter
from deform_estimator.nodes.process import require_extra

GENERATION_PARAMETERS = (
    Parameter("recipe", "", "The recipe for `generate_dataset`; empty for a shipped model's own"),
    Parameter("dataset", "", "The file that `generate_dataset` writes; empty for a new one here"),
    Parameter("jobs", 1, "Processes that `generate_dataset` uses", limits=(1, 1024)),
)

_PROGRESS = re.compile(r"(.+): (\d+)/(\d+)")


class Generation:
    """Runs one generation at a time, and reports it on `generation` and in the log."""

    def __init__(self, owner: BaseNode) -> None:
        self._owner = owner
        self._publisher = owner.publisher(DiagnosticArray, "generation")
        self._process: subprocess.Popen[bytes] | None = None
        owner.service("generate_dataset", self._begin)
        owner.every(0.5, self._report)
        owner.at_end(self._interrupt)

    def _interrupt(self) -> None:
        if self._process is not None:
            self._process.send_signal(signal.SIGINT)
            try:
                self._process.wait(timeout=4)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _begin(self) -> str:
        if self._process is not None:
            raise DeformError(f"{self._values['dataset']} is still being generated")
        require_extra("build", "generating", "numba", "pydantic", "typer")
        settings, recipe = self._owner.settings, self._recipe()
        name = settings["dataset"] or f"{recipe.stem}-{time.strftime('%Y%m%d-%H%M%S')}.dataset.npz"
        dataset = Path(name).expanduser().resolve()
        command = [sys.executable, "-m", "deform_estimator.cli.main"]
        command += ["generate", str(recipe), "--jobs", str(settings["jobs"]), "-o", str(dataset)]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert self._process.stderr is not None
        self._printed = self._process.stderr
        os.set_blocking(self._printed.fileno(), False)
        self._values: dict[str, str] = {"dataset": str(dataset)}
        self._error, self._unfinished = "", b""
        return f"generating {dataset}; the progress is on {self._publisher.topic_name}"

    def _recipe(self) -> Path:
        given, model = self._owner.settings["recipe"], self._owner.settings["model"]
        recipes = {path.stem: path for path in shipped("config", "recipes").glob("*.yaml")}
        if not given and model not in recipes:
            raise FileError(f"set the parameter recipe to the recipe of {model}")
        recipe = Path(given).expanduser().resolve() if given else recipes[model]
        if not recipe.is_file():
            raise FileError(f"the recipe {recipe} does not exist")
        return recipe

    def _report(self) -> None:
        if self._process is None:
            return
        code = self._process.poll()
        *lines, self._unfinished = (self._unfinished + (self._printed.read() or b"")).split(b"\n")
        for line in (each.decode(errors="replace").strip() for each in lines):
            self._owner.log.info(line)
            if found := _PROGRESS.fullmatch(line):
                self._values.update(zip(("stage", "done", "total"), found.groups(), strict=True))
            elif self._error or line.startswith("error"):
                self._error = f"{self._error} {line}".strip()
        level, state = DiagnosticStatus.OK, "running"
        if code is not None:
            self._printed.close()
            self._process, state = None, "done"
            if code:
                level, state = DiagnosticStatus.ERROR, "failed"
                self._values["reason"] = self._error or f"it ended with the code {code}"
            self._owner.log.info(f"generating {self._values['dataset']}: {state}")
        header = self._owner.header()
        self._publisher.publish(report(header, "generate_dataset", level, state, self._values))
