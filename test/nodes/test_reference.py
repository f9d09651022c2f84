"""docs/nodes.md against the running nodes."""

import json
import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from rcl_interfaces.srv import DescribeParameters, ListParameters

from deform_estimator.nodes.capture import CaptureNode
from deform_estimator.nodes.estimator.collision import CollisionObject
from deform_estimator.nodes.estimator.node import EstimatorNode
from deform_estimator.nodes.simulator.node import SimulatorNode
from deform_estimator.nodes.vision.node import VisionNode

STEERING = []
if find_spec("numba"):
    from deform_estimator.nodes.steering.node import SteeringNode

    STEERING.append(SteeringNode)

pytestmark = pytest.mark.ros

NODES = [VisionNode, EstimatorNode, SimulatorNode, CaptureNode, *STEERING]
ROOT = Path(__file__).resolve().parents[2]
REFERENCE = (ROOT / "docs/nodes.md").read_text()
TF = {(topic, "out", "TFMessage") for topic in ("/tf", "/tf_static")}
BUILT_IN = re.compile("rosout|parameter|get_type_description|use_sim_time|start_type_description")


def section(heading):
    return REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(node):
    """The rows of the node's own tables, and of those that it shares."""
    shared = {"Camera": (VisionNode, CaptureNode), "Grippers": (EstimatorNode, *STEERING)}
    return cells("".join(section(n) for n in (node.NAME, *shared) if node in shared.get(n, [node])))


def cells(text):
    """The rows of all tables, with one for each name."""
    lines = (line.strip("|").split("|") for line in text.splitlines() if line.startswith("| `"))
    return {
        (name.replace("_N", number), *map(str.strip, cells))
        for names, *cells in lines
        for name in re.findall("`(.+?)`", names)
        for number in ("_1", "_2")
    }


def row_of(parameter):
    default = str(parameter.default).lower().strip("()")
    others = ", ".join(choice for choice in parameter.choices if choice != default)
    return parameter.name, default + f" (or {others})" * bool(others), parameter.description


@pytest.mark.parametrize("node", NODES)
def test_the_reference_gives_each_parameters_default_choices_and_meaning(node):
    """`model` stands at the top of the page, and the stream's settings on the simulator's."""
    elsewhere = {"model"}
    if node is SimulatorNode:
        elsewhere |= set(re.findall("`(.+?)`", section(node.NAME).split("parameters too:")[1]))
        assert elsewhere <= {each.name for each in node.PARAMETERS}
    declared = {row_of(each) for each in node.PARAMETERS if each.name not in elsewhere}
    assert {row for row in rows(node) if len(row) == 3} == declared


def test_the_reference_names_the_parameters_that_can_change():
    named = re.findall("`(.+?)`", re.search(r"(?s)Only (.+?) can change", REFERENCE)[1])
    live = {each.name for node in NODES for each in node.PARAMETERS if each.live}
    assert set(named) - (set() if STEERING else {"landmark", "point"}) == live


def test_the_reference_lists_each_launch_argument():
    """The file's tables are read without running it, since that needs `launch`."""
    source = (ROOT / "launch/estimate.launch.py").read_text()
    tables = {"json": json, "partial": partial}
    exec(source[source.index("PACKAGE =") : source.index("def generate_")], tables)
    table = section("Launching").split("| Argument |")[1].split("\n\n")[0]
    names = re.findall("`(.+?)`", " ".join(re.findall(r"^\| (.+?) \|", table, re.MULTILINE)))
    listed = {name.replace("_N", number) for name in names for number in ("_1", "_2")}
    assert listed == set(tables["ARGUMENTS"])


def test_the_rviz_view_shows_topics_that_the_reference_lists():
    view = yaml.safe_load((ROOT / "config/estimate.rviz").read_text())
    listed = {row[:3] for row in cells(REFERENCE)}
    for display in view["Visualization Manager"]["Displays"]:
        assert (display["Topic"]["Value"], "out", display["Class"].rpartition("/")[2]) in listed


def connections(graph, name):
    lookups = {
        "in": graph.node.get_subscriber_names_and_types_by_node,
        "out": graph.node.get_publisher_names_and_types_by_node,
        "service": graph.node.get_service_names_and_types_by_node,
    }
    return {
        (topic.removeprefix(f"{graph.namespace}/"), role, kinds[0].rpartition("/")[2])
        for role, lookup in lookups.items()
        for topic, kinds in lookup(name, graph.namespace)
        if not BUILT_IN.search(topic)
    }


@pytest.mark.parametrize("node", NODES)
def test_a_running_node_has_just_the_listed_topics_services_and_parameters(graph, node, tmp_path):
    if node is CaptureNode:
        pytest.importorskip("trimesh")
    graph.start(node.NAME.removesuffix("_node"), paused=True, output=tmp_path / "part.yaml")
    names = graph.call(f"{node.NAME}/list_parameters", kind=ListParameters).result.names
    request = DescribeParameters.Request(names=[n for n in names if not BUILT_IN.search(n)])
    described = graph.call(f"{node.NAME}/describe_parameters", request, DescribeParameters)
    assert {(d.name, d.additional_constraints, d.description) for d in described.descriptors} == {
        (each.name, each.allowed, each.description) for each in node.PARAMETERS
    }

    listed = {row[:3] for row in rows(node) if len(row) == 4}
    listed |= {("/diagnostics", "out", "DiagnosticArray")}
    listed -= {("observations", "out", "PointCloud2")} if node is SimulatorNode else set()
    if node is EstimatorNode:  # the bar has markers
        listed.remove(("/clicked_point", "in", "PointStamped"))
    listed -= set() if CollisionObject else {("collision_object", "out", "CollisionObject")}
    graph.wait_for(
        lambda: (node.NAME, graph.namespace) in graph.node.get_node_names_and_namespaces()
    )
    graph.wait_for(lambda: connections(graph, node.NAME) >= listed, "the listed topics")
    assert connections(graph, node.NAME) - TF == listed
