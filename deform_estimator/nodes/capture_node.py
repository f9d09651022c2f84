"""The executable `capture_node`."""

from deform_estimator.nodes.process import executable

main = executable("capture:CaptureNode")

if __name__ == "__main__":
    main()
