"""The executable `steering_node`."""

from deform_estimator.nodes.process import executable

main = executable("steering.node:SteeringNode")

if __name__ == "__main__":
    main()
