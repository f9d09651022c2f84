"""The simulator node: a mock camera, and the truth."""
