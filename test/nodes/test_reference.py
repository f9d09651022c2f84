"""docs/nodes.md against the running nodes."""

import json
import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
from rcl_interfaces.srv import DescribeParameters, ListParameters
from sensor_msgs.msg import Image

from deform_estimator.nodes.estimator.collision import CollisionObject
from deform_estimator.nodes.estimator.node import EstimatorNode
from deform_estimator.nodes.simulator.node import SimulatorNode
from deform_estimator.nodes.vision.node import VisionNode

STEERING = []
if find_spec("numba"):
    from deform_estimator.nodes.steering.node import SteeringNode

    STEERING.append(SteeringNode)

pytestmark = pytest.mark.ros

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = (ROOT / "docs/nodes.md").read_text()
TF = {(topic, "out", "TFMessage") for topic in ("/tf", "/tf_static")}
BUILT_IN = re.compile("rosout|parameter|get_type_description|use_sim_time|start_type_description")


def section(heading):
    return REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(node, width):
    text = section(node.NAME) + section("Grippers") * (node in (EstimatorNode, *STEERING))
    cells = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| `")]
    chosen = [row for row in cells if (row[1] in ("in", "out", "service")) == (width == 3)]
    return {
        (row[0].strip("`").replace("_N", number), *row[1:width])
        for row in chosen
        for number in ("_1", "_2")
    }


def test_the_reference_lists_each_launch_argument():
    """The file's tables are read without running it, since that needs `launch`."""
    source = (ROOT / "launch/estimate.launch.py").read_text()
    tables = {"json": json, "partial": partial}
    exec(source[source.index("PACKAGE =") : source.index("def generate_")], tables)
    table = section("Launching").split("| Argument |")[1].split("\n\n")[0]
    names = re.findall("`(.+?)`", " ".join(re.findall(r"^\| (.+?) \|", table, re.MULTILINE)))
    listed = {name.replace("_N", number) for name in names for number in ("_1", "_2")}
    assert listed == set(tables["ARGUMENTS"])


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


@pytest.mark.parametrize("node", [VisionNode, EstimatorNode, SimulatorNode, *STEERING])
def test_the_reference_lists_each_topic_service_and_parameter(graph, node):
    graph.start(node.NAME.removesuffix("_node"), paused=True)
    graph.listen(Image, "overlay")  # without a viewer, the vision node does not hear `status`
    names = graph.call(f"{node.NAME}/list_parameters", kind=ListParameters).result.names
    request = DescribeParameters.Request(names=[n for n in names if not BUILT_IN.search(n)])
    described = graph.call(f"{node.NAME}/describe_parameters", request, DescribeParameters)
    defaults = {parameter.name: str(parameter.default).lower() for parameter in node.PARAMETERS}
    assert sorted(rows(node, 4)) == sorted(
        (each.name, defaults[each.name].strip("()"), each.additional_constraints, each.description)
        for each in described.descriptors
    )

    listed = rows(node, 3) | {("/diagnostics", "out", "DiagnosticArray")}
    listed -= {("observations", "out", "PointCloud2")} if node is SimulatorNode else set()
    listed -= {("/clicked_point", "in", "PointStamped")}  # the bar has markers
    listed -= set() if CollisionObject else {("collision_object", "out", "CollisionObject")}
    graph.wait_for(
        lambda: (node.NAME, graph.namespace) in graph.node.get_node_names_and_namespaces()
    )
    graph.wait_for(lambda: connections(graph, node.NAME) >= listed, "the listed topics")
    assert connections(graph, node.NAME) - TF == listed
