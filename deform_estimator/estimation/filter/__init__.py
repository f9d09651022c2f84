"""The unknowns, how they age and are seen, and the solve with its test for surprises."""
