"""The executable `estimator_node`."""

from deform_estimator.nodes.process import executable

main = executable("estimator.node:EstimatorNode")

if __name__ == "__main__":
    main()
