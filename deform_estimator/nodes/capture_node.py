"""The executable `capture_node`."""

from deform_estimator.nodes.process import prepare_process


def main() -> None:
    """Run the node. It is imported late, so that Ctrl-C is quiet from the first moment."""
    stopping = prepare_process()
    from deform_estimator.nodes.capture.surface import CaptureNode

    CaptureNode.run(stopping)


if __name__ == "__main__":
    main()
