import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from deform_estimator.core.body import BoxReach, Contact, SpheroidReach
from deform_estimator.core.dataset import Dataset
from deform_estimator.core.files import whole_file
from deform_estimator.core.mesh import Surface
from deform_estimator.core.storage import load_dataset, load_model, save_dataset, save_model
from deform_estimator.errors import FileError
from deform_estimator.storage import archive
from rigs.toy import toy_model


@pytest.fixture
def model():
    toy = toy_model()
    mesh = toy.body.mesh
    mesh = replace(mesh, groups={"a/b": np.arange(4)}, skin=Surface(mesh.vertices, mesh.triangles))
    contacts = (
        Contact("tip", np.arange(90, 99), BoxReach(-np.ones(3), np.ones(3), 0.5), 0.1),
        Contact("side", np.arange(50, 53), SpheroidReach(0.1, 0.2, towards=np.ones(3))),
    )
    body = replace(toy.body, mesh=mesh, contacts=contacts)
    return replace(toy, body=body, weights={"w": np.eye(2)}, landmarks={"Öse": (0.1, 0.0, 0.0)})


@pytest.fixture
def saved(model, tmp_path):
    save_model(model, tmp_path / "toy.npz")
    return tmp_path / "toy.npz"


def rewrite(path, **changes):
    with np.load(path) as file:
        np.savez(path, **{**file, **changes})


def test_a_model_comes_back_whole(model, saved):
    loaded = load_model(saved)
    assert (loaded.markers, loaded.landmarks) == (model.markers, model.landmarks)
    assert repr(loaded.body) == repr(model.body)
    np.testing.assert_equal(vars(loaded.unseen), vars(model.unseen))
    np.testing.assert_equal(loaded.weights, model.weights)


def test_a_skin_keeps_its_colours_and_deviations_and_impossible_ones_are_damage(model, tmp_path):
    mesh, path = model.body.mesh, tmp_path / "toy.npz"
    colours = np.where(mesh.vertices[:, 2:] > 0, [1.0, 0.5, 0.0], np.nan)
    skin = replace(mesh.skin, colours=colours, deviations=np.abs(mesh.vertices[:, 0]))
    for damage in ({"skin.colours": 255 * colours}, {"skin.deviations": -skin.deviations}):
        save_model(replace(model, body=replace(model.body, mesh=replace(mesh, skin=skin))), path)
        np.testing.assert_equal(vars(load_model(path).body.mesh.skin), vars(skin))
        rewrite(path, **damage)
        with pytest.raises(FileError, match=next(iter(damage))):
            load_model(path)


def test_a_data_set_comes_back_whole_under_the_name_given(model, tmp_path):
    save_dataset(Dataset(model.body, model.unseen, model.rest + 1, failed=3), tmp_path / "data")
    loaded = load_dataset(tmp_path / "data")
    assert loaded.failed == 3
    np.testing.assert_equal(loaded.rest, model.rest + 1)
    np.testing.assert_equal(vars(loaded.samples), vars(model.unseen))


def test_a_missing_model_is_named():
    with pytest.raises(FileError, match="model lever does not exist"):
        load_model("lever")


def test_a_model_is_not_taken_for_a_data_set(saved):
    with pytest.raises(FileError, match="is a model, but a data set is needed"):
        load_dataset(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    header = json.dumps({"kind": "model", "format_version": 99}).encode()
    rewrite(saved, header=np.frombuffer(header, np.uint8))
    with pytest.raises(FileError, match=r"version 99.*upgrade"):
        load_model(saved)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tets", np.array([[0, 1, 2, 99]])),
        ("rest", np.zeros((5, 3))),
        ("weights.w", np.array([np.nan])),
    ],
)
def test_an_inconsistent_array_is_named(saved, name, value):
    rewrite(saved, **{name: value})
    with pytest.raises(FileError, match=name):
        load_model(saved)


def test_a_pickle_is_never_loaded(saved):
    rewrite(saved, rest=np.array([{}], dtype=object))
    with pytest.raises(FileError, match="allow_pickle"):
        load_model(saved)


def test_random_damage_is_refused_or_harmless(model, saved):
    good, random = saved.read_bytes(), np.random.default_rng(0)
    for _ in range(30):
        saved.write_bytes(good[: random.integers(len(good))])
        with pytest.raises(FileError, match=r"toy\.npz is truncated"):
            load_model(saved)
    refused = 0
    for place in [*random.integers(len(good), size=50), *range(len(good) - 100, len(good))]:
        damaged = bytearray(good)
        damaged[place] ^= 0xFF
        saved.write_bytes(damaged)
        try:
            loaded = load_model(saved)
        except FileError:
            refused += 1
        else:
            np.testing.assert_equal(vars(loaded.unseen), vars(model.unseen))
            np.testing.assert_equal(loaded.weights, model.weights)
    assert refused > 50


def test_an_oversized_model_is_refused(saved, monkeypatch):
    monkeypatch.setitem(archive.MAX_BYTES, "model", 1000)
    with pytest.raises(FileError, match="limit for a model"):
        load_model(saved)


def test_an_array_that_only_claims_to_be_huge_is_not_allocated(saved):
    claim = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(claim, header)
    with zipfile.ZipFile(saved, "w") as file:
        file.writestr("header.npy", claim.getvalue())
    with pytest.raises(FileError, match="declares more data"):
        load_model(saved)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")

    def write():
        with whole_file(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
