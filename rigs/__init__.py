"""What tests and benchmarks share: small models, simulated trials, and a graph of real nodes."""
