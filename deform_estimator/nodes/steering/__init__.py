"""The steering node, and the client that shows it at work in the simulator."""
