"""The life of a track: each frame in turn, with its cameras, grippers and handling."""
