"""The executable `steering_node`."""

import sys

from deform_estimator.errors import MissingExtraError
from deform_estimator.nodes.process import prepare_process


def main() -> None:
    """Run the node. It is imported late, so that Ctrl-C is quiet from the first moment."""
    stopping = prepare_process()
    try:
        from deform_estimator.nodes.steering.node import SteeringNode
    except MissingExtraError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    SteeringNode.run(stopping)


if __name__ == "__main__":
    main()
