"""The executable `steering_demo`."""

from deform_estimator.nodes.process import executable

main = executable("steering.demo:SteeringDemo")

if __name__ == "__main__":
    main()
