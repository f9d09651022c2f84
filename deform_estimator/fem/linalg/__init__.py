"""A sparse Cholesky factorisation: its ordering, its pattern and its arithmetic."""
