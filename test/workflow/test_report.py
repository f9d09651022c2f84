import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

from deform_estimator.core.dataset import Dataset
from deform_estimator.workflow.report.page import write_report
from rigs.toy import toy_model

TEXT = "</script><b>Ünal's</b> {{ 7 * 7 }} & $x$"

# Appended to the page: uses it as a reader would, and reports what the browser shows.
READER = """<script>addEventListener("load", () => {
  const canvas = document.getElementById("mesh"), slider = document.getElementById("shape");
  const column = (x) => [...canvas.getContext("2d").getImageData(x, 0, 1, canvas.height).data];
  const found = { left: column(600), right: column(1020) }, pictures = [canvas.toDataURL()];
  for (const use of [
    () => canvas.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementX: 60 })),
    () => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp" })),
    () => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "+" })),
    () => { slider.value = 1; slider.dispatchEvent(new Event("input")); },
  ]) { use(); pictures.push(canvas.toDataURL()); }
  found.views = new Set(pictures).size;
  found.images = [...document.images].map((image) => image.naturalWidth);
  found.links = [...document.querySelectorAll("[src], [href]")].map((e) => e.src.slice(0, 5));
  for (const part of ["h1", "b", "#hidden", "#failed", "#limits", "#recipe", "#markers"])
    found[part] = document.querySelector(part)?.innerText ?? null;
  document.body.innerHTML = "<output></output>";
  document.querySelector("output").textContent = JSON.stringify(found);
});</script>"""


def reported_model():
    toy = toy_model()
    row = {"hidden": 0, "network_mm": 0.571, "linear_mm": 0.762, "sigma_ratio": 1.03}
    errors = {
        "samples": 72,
        "motions": ["grasp"],
        "noise_mm": 0.5,
        "rms_displacement_mm": 19.0,
        "rmse_vertex_mm": 0.571,
        "by_hidden": [row, row | {"hidden": 2, "network_mm": 0.713, "linear_mm": None}],
        "by_noise": [row | {"noise_mm": noise} for noise in (0.1, 0.5)],
        "by_camera": [row | {"camera": "rgbd"}],
        "by_action": [row | {"action": "grasp"}],
        "by_vertex_mm": (4 * toy.body.mesh.vertices[:, 0]).tolist(),
    }
    markers = (replace(toy.markers.on_object[0], name=TEXT), *toy.markers.on_object[1:])
    layout = replace(toy.markers, on_object=markers)
    return replace(toy, name=TEXT, recipe=TEXT, credit=TEXT, errors=errors, markers=layout)


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("neither chromium nor google-chrome is on PATH")
    folder, model = tmp_path_factory.mktemp("report"), reported_model()
    page = folder / "report.html"
    write_report(model, Dataset(model.body, model.unseen, model.rest, failed=8), page)
    page.write_text(page.read_text(encoding="utf-8") + READER, encoding="utf-8")
    command = [
        browser,
        "--headless",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--dump-dom",
        page.as_uri(),
    ]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    found = re.search("<output>(.+?)</output>", run.stdout)
    assert found, run.stderr
    return json.loads(html.unescape(found[1]))


def test_the_mesh_is_drawn_brighter_where_the_error_is_larger(shown):
    greens = []
    for side in ("left", "right"):
        pixels = np.reshape(shown[side], (-1, 4))
        solid = pixels[pixels[:, 3] == 255]
        assert len(solid) > 100
        greens.append(np.median(solid[:, 1]))
    assert greens[1] > greens[0] + 80


def test_dragging_keys_and_the_slider_each_change_the_view(shown):
    assert shown["views"] == 5


def test_every_picture_is_inside_the_page(shown):
    assert shown["links"] == ["data:"] * 4
    assert min(shown["images"]) > 500


def test_the_baseline_the_failures_and_the_limits_are_shown(shown):
    assert shown["#hidden"].splitlines()[1].split() == ["0", "0.571", "0.762", "1.03"]
    assert "72 samples were solved and 8 failed (10.0 %)" in shown["#failed"]
    assert "the recipe has no gravity" in shown["#limits"]


def test_the_users_text_stays_text(shown):
    assert shown["h1"] == shown["#recipe"] == TEXT
    assert TEXT in shown["#markers"]
    assert shown["b"] is None


def page_text(model, tmp_path):
    write_report(model, Dataset(model.body, model.unseen, model.rest), tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("used", [True, False])
def test_a_free_model_without_markers_is_reported_from_its_depth_view(tmp_path, used):
    toy = toy_model()
    surface = {"rmse_vertex_mm": 0.812, "linear_rmse_vertex_mm": 0.934, "error_over_sigma": 1.1}
    model = replace(
        toy,
        body=replace(toy.body, fixed=np.zeros(0, int)),
        markers=replace(toy.markers, on_object=(), on_fixture=()),
        errors={"surface": surface, "network_used": used},
    )
    text = page_text(model, tmp_path)
    assert "0.812 mm" in text
    assert "0.934 mm" in text
    assert "<h2>Markers" not in text
    assert ("no better than the linear solve" in text) is not used


def test_a_model_without_measurements_still_has_a_report(tmp_path):
    assert "<h2>Markers" in page_text(toy_model(), tmp_path)
