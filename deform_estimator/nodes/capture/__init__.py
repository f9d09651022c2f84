"""Nodes that learn an object: its mesh from a click, and its modulus from a squeeze."""
