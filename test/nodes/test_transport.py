"""The shared memory that a node really maps."""

import os
from pathlib import Path

import pytest

from deform_estimator.nodes.process import PROFILE_VARIABLES
from rigs.graph import Graph

pytestmark = pytest.mark.ros

IMAGE_BYTES = 1280 * 720 * 3


def largest_segment(graph):
    """The node also maps the segments of those it talks to, so only new ones count."""
    older = {str(path) for path in Path("/dev/shm").iterdir()}
    graph.start("vision")
    graph.wait_for(lambda: graph.node.count_subscribers("image"))
    maps = Path(f"/proc/{graph.processes['vision'].pid}/maps").read_text().splitlines()
    ranges = [
        line.split()[0].split("-")
        for line in maps
        if "/dev/shm/" in line and line.split()[5] not in older
    ]
    return max((int(end, 16) - int(start, 16) for start, end in ranges), default=0)


@pytest.fixture
def plain(monkeypatch):
    """A graph in which nobody has the shipped profile yet."""
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT")
    with Graph() as graph:
        assert not any(name in os.environ for name in PROFILE_VARIABLES)
        yield graph


def test_shared_memory_holds_images_unless_the_user_chose_the_transports(plain, monkeypatch):
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    assert largest_segment(plain) < IMAGE_BYTES
    plain.stop("vision")
    plain.wait_for(lambda: not plain.node.count_subscribers("image"))
    monkeypatch.delenv("FASTDDS_BUILTIN_TRANSPORTS")
    assert largest_segment(plain) > 2 * IMAGE_BYTES
