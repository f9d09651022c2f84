"""The executable `vision_node`."""

from deform_estimator.nodes.process import executable

main = executable("vision.node:VisionNode")

if __name__ == "__main__":
    main()
