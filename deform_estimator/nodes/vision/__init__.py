"""The vision node: camera topics in, `observations` out."""
