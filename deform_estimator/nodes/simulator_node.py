"""The executable `simulator_node`."""

from deform_estimator.nodes.process import executable

main = executable("simulator.node:SimulatorNode")

if __name__ == "__main__":
    main()
