"""Finding printed tags."""
