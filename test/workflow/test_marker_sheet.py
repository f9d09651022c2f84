import json
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("matplotlib")
pytest.importorskip("pypdfium2")

import pypdfium2 as pdfium

from deform_estimator.cli.main import main
from deform_estimator.core.dataset import Dataset
from deform_estimator.core.markers import Marker
from deform_estimator.core.storage import load_model, save_dataset, save_model
from deform_estimator.optics.tags import tag_detector
from deform_estimator.workflow.report.marker_distances import ruler_distances
from deform_estimator.workflow.report.marker_sheet import write_marker_sheet
from rigs.solids import carved
from rigs.toy import toy_model

MODEL = toy_model()
PIXELS_PER_MM = 6


def printed(model, tmp_path):
    write_marker_sheet(model, tmp_path / "sheet.pdf")
    return pdfium.PdfDocument(tmp_path / "sheet.pdf")


def scanned(page):
    return page.render(PIXELS_PER_MM * 25.4 / 72, rev_byteorder=True).to_numpy()[..., :3]


def with_markers(markers, **changes):
    return replace(
        MODEL, markers=replace(MODEL.markers, on_object=markers, on_fixture=(), **changes)
    )


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["deform-estimator", "markers", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


@pytest.mark.parametrize(
    ("dictionary", "size", "count"),
    [("DICT_4X4_50", 20, 8), ("DICT_APRILTAG_36H11", 70, 3), ("DICT_4X4_50", 180, 1)],
)
def test_each_printed_tag_is_detected_at_its_true_size(tmp_path, dictionary, size, count):
    markers = tuple(replace(m, size=size / 1000) for m in MODEL.markers.on_object[:count])
    *pages, _ = printed(with_markers(markers, dictionary=dictionary), tmp_path)
    found = [tag_detector(dictionary)(scanned(page)[..., 0].copy()) for page in pages]
    tags, corners = map(np.concatenate, zip(*found, strict=True))
    assert sorted(tags) == list(range(count))
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2) / PIXELS_PER_MM
    assert sides == pytest.approx(size, abs=0.4)


def test_a_dot_has_its_colour_and_area_and_a_name_stays_text(tmp_path):
    dot = replace(MODEL.markers.all[0], name=r"$\a$", tag=None, colour=(255, 0, 128), size=0.012)
    sheet, guide = printed(with_markers((dot,)), tmp_path)
    area = (scanned(sheet) == (255, 0, 128)).all(axis=2).sum() / PIXELS_PER_MM**2
    assert area == pytest.approx(np.pi * 6**2, rel=0.05)
    assert r"$\a$" in guide.get_textpage().get_text_range()


def test_the_command_gives_the_error_against_the_count(tmp_path, monkeypatch, capsys):
    model, data, sheet = tmp_path / "toy.npz", tmp_path / "data.npz", tmp_path / "toy.pdf"
    save_model(MODEL, model)
    save_dataset(Dataset(MODEL.body, MODEL.unseen, MODEL.rest), data)
    assert run(monkeypatch, model, "--dataset", data, "-o", sheet, "--json") == 0
    errors = json.loads(capsys.readouterr().out)["expected_rmse"]
    assert errors["8"]["all_seen"] < errors["8"]["one_hidden"] < errors["2"]["one_hidden"]
    assert len(pdfium.PdfDocument(sheet)) == 3


def test_the_command_does_not_write_over_the_model(tmp_path, monkeypatch, capsys):
    model = tmp_path / "toy.npz"
    save_model(MODEL, model)
    stored = model.read_bytes()
    assert run(monkeypatch, model, "-o", model) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert model.read_bytes() == stored
    assert run(monkeypatch, model, "-o", tmp_path / "sheet.npz") == 2
    assert "must end in .pdf" in capsys.readouterr().err


@pytest.mark.parametrize(("size", "across", "down"), [(24, 66, 70), (45, 75.5, 105)])
def test_the_board_is_true_to_scale_not_mirrored_and_fits_letter(tmp_path, size, across, down):
    planned = np.array([(x * across, y * down) for y in (0, -1) for x in range(3)])
    tags = tuple(
        Marker(f"f{tag}", (x, y, -0.1), (0, 0, 1), size / 1000, tag)
        for tag, (x, y) in enumerate(planned / 1000, 8)
    )
    layout = replace(MODEL.markers, on_fixture=tags, on_board=True)
    image = scanned(printed(replace(MODEL, markers=layout), tmp_path)[1])[..., 0].copy()
    found, corners = tag_detector(layout.dictionary)(image)
    assert sorted(found) == list(range(8, 14))
    centres = corners[found.argsort()].mean(axis=1) * [1, -1] / PIXELS_PER_MM
    turn = np.linalg.lstsq(planned - planned.mean(0), centres - centres.mean(0), rcond=None)[0]
    assert turn @ turn.T == pytest.approx(np.eye(2), abs=0.005)
    assert np.linalg.det(turn) > 0
    inked = np.argwhere(image < 255) / PIXELS_PER_MM
    assert (inked.min(axis=0) > [14, 10]).all()
    assert (inked.max(axis=0) < [279.4 - 10, 200]).all()


def test_a_marker_on_a_flat_side_is_measured_from_its_nearest_edges(tmp_path):
    text = printed(MODEL, tmp_path)[1].get_textpage().get_text_range()
    assert "21.0 from the +x edge, 25.6 from the " in text  # 235 mm along a bar of 256 x 51.2
    assert "silicone" in text


def test_the_foot_of_a_wall_counts_as_an_edge():
    step = carved((0.2, 0.06, 0.1), lambda x, y, z: (z < 0.03) | (x < 0.1))
    floor = step.body.mesh.vertices[step.body.mesh.vertices[:, 0] > 0.15, 2].max()
    marker = Marker("a", (0.125, 0.02, floor), (0, 0, 1), 0.01, 0)
    model = replace(step, markers=replace(MODEL.markers, on_object=(marker,)))
    assert ruler_distances(model).phrases == ["25.0 from the -x edge, 20.0 from the -y edge"]


def test_a_marker_on_a_rounded_shape_is_measured_from_three_tips():
    liver = load_model("liver")
    distances = ruler_distances(liver)
    parts = [part.split(" from ") for part in distances.phrases[0].split(", ")]
    assert len(parts) == 3
    for length, tip in parts:
        gap = np.linalg.norm(distances.tips[tip] - liver.markers.positions[0])
        assert float(length) == pytest.approx(1000 * gap, abs=0.05)


def test_a_model_without_markers_has_no_sheet(tmp_path, monkeypatch, capsys):
    save_model(with_markers(()), tmp_path / "bare.npz")
    assert run(monkeypatch, tmp_path / "bare.npz", "-o", tmp_path / "bare.pdf") == 2
    assert "has no markers" in capsys.readouterr().err
    assert not (tmp_path / "bare.pdf").exists()


@pytest.mark.filterwarnings("error")
def test_letters_that_no_font_has_give_one_plain_notice(tmp_path, caplog):
    printed(replace(MODEL, name="肝臓 \U00013000"), tmp_path)
    assert ["drawn as boxes" in message for message in caplog.messages] == [True]
