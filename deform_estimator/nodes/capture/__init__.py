"""The node that captures an object by a click."""
