from pathlib import Path

import pytest

from deform_estimator.core.storage import load_model
from deform_estimator.nodes import loopback
from deform_estimator.simulation.stream import MockStream
from rigs import forking
from rigs.graph import Graph


@pytest.fixture(scope="session")
def bar():
    return load_model("bar")


@pytest.fixture(scope="session")
def sponge():
    return load_model("sponge")


@pytest.fixture(scope="session")
def stream(bar):
    return MockStream(bar)


@pytest.fixture(autouse=True)
def forked(monkeypatch):
    """Nodes skip the libraries' imports. The launch files' tests start each in the usual way."""
    monkeypatch.setattr(loopback, "Popen", forking.popen)


@pytest.fixture
def doubles(monkeypatch):
    """Nodes find the stand-ins for tf2 and MoveIt."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "doubles/optional"), prepend=":")


@pytest.fixture
def graph():
    with Graph() as graph:
        yield graph
