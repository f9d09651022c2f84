"""The body: its modes, its network, its skin and its elasticity."""
